"""VoxCeleb1 (Nagrani et al., 2017), laid out as SPEAKER/VIDEO/CLIP, with its official trial lists."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from snrplda.corpora.corpus_writer import Corpus
from snrplda.corpora.speaker_directories import PathComponents, find_corpus_audio, label_recordings, read_gender_column
from snrplda.data.recordings import Recording
from snrplda.errors import InputError, make_missing_ids_error
from snrplda.io.trial_lists import read_trials
from snrplda.protocols.corpus_trials import EvaluationProtocol
from snrplda.protocols.trial_building import MIN_SPEAKER_COUNT


def read_voxceleb1(directory: Path, trials_path: Path, excluded_directory: Path) -> Corpus:
    """Return the listed trials with recording ids for paths, and all unlisted speakers as the training set.

    Each enrollment recording is a model. Audio below `excluded_directory` is ignored.
    """
    trials = read_trials(trials_path)
    paths = {
        path.parts[-3:]: path
        for path in find_corpus_audio(directory)
        if not path.is_relative_to(excluded_directory.absolute())
    }
    genders = read_gender_column(directory / "vox1_meta.csv", "\t", column_index=2)
    recordings = label_recordings(paths, genders)
    listed_recordings = _match_listed_paths([*trials.model_ids, *trials.test_ids], recordings, directory)

    evaluation_speakers = {recording.speaker for recording in listed_recordings.values()}
    train = [recording for recording in recordings.values() if recording.speaker not in evaluation_speakers]
    if len({recording.speaker for recording in train}) < MIN_SPEAKER_COUNT:
        raise InputError(
            f"{trials_path} names nearly every speaker below {directory}, so too few are left for training; "
            "put the development set there too, and use the list of the test set (veri_test2.txt)"
        )

    models = [listed_recordings[path] for path in trials.model_ids]
    tests = [listed_recordings[path] for path in trials.test_ids]
    enrollments = [model._replace(speaker=model.id) for model in models]
    trials = replace(trials, model_ids=[model.id for model in models], test_ids=[test.id for test in tests])
    return Corpus(train, EvaluationProtocol(enrollments, tests, trials))


def _match_listed_paths(
    listed_paths: Sequence[str], recordings: Mapping[PathComponents, Recording], directory: Path
) -> dict[str, Recording]:
    """Return the recording of each of `listed_paths`.

    Extensions are ignored, since the lists name .wav files even if the audio was converted to another format.
    """
    by_stem = {"/".join(components).rpartition(".")[0]: recording for components, recording in recordings.items()}
    stems = {path: path.removesuffix(".wav") for path in listed_paths}
    if missing_paths := [path for path, stem in stems.items() if stem not in by_stem]:
        raise make_missing_ids_error("file", missing_paths, directory, map("/".join, recordings))
    return {path: by_stem[stem] for path, stem in stems.items()}
