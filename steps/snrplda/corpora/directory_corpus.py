"""A user's own corpus, laid out as CORPUS/SPEAKER/[SESSION/]FILE."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from snrplda.corpora.corpus_writer import Corpus, NoiseSourceOptions
from snrplda.corpora.speaker_directories import (
    NOISE_DIRECTORY_NAME,
    PathComponents,
    index_corpus_audio,
    label_recordings,
    read_gender_list,
)
from snrplda.data.recordings import Recording
from snrplda.data.validation import ValidationErrors, map_collecting_errors
from snrplda.errors import format_truncated_list, prefix_errors
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.path_checks import is_inside_directory
from snrplda.options import option
from snrplda.protocols.corpus_trials import (
    CorpusTrialOptions,
    SpeakerSplitOptions,
    build_evaluation_protocol,
    split_speakers,
)
from snrplda.runtime.jobs import Jobs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DirectoryCorpusOptions(NoiseSourceOptions):
    gender_path: str = option(
        "", "file of SPEAKER m|f lines; by default CORPUS/spk2gender, if it exists", flag="genders"
    )

    def fill_default_paths(self, corpus_directory: Path) -> DirectoryCorpusOptions:
        """Return these options with each empty path set to its default in `corpus_directory`, if that exists."""
        options = self
        if not self.noise_path and (corpus_directory / NOISE_DIRECTORY_NAME).is_dir():
            options = replace(options, noise_path=str(corpus_directory / NOISE_DIRECTORY_NAME))
        if not self.gender_path and (corpus_directory / "spk2gender").exists():
            options = replace(options, gender_path=str(corpus_directory / "spk2gender"))
        return options


def read_directory_corpus(
    corpus_directory: Path,
    options: DirectoryCorpusOptions,
    split_options: SpeakerSplitOptions,
    trial_options: CorpusTrialOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> Corpus:
    """Return the training set and the evaluation trials. Genders are used only if every speaker has one."""
    genders = read_gender_list(options.gender_path) if options.gender_path else {}
    speech_paths = _find_speech_files(corpus_directory, options.noise_path)
    recordings = list(label_recordings(speech_paths, genders).values())
    speakers_without_gender = sorted({recording.speaker for recording in recordings if not recording.gender})
    if options.gender_path and speakers_without_gender:
        log.warning(
            "%s lacks %s, so no gender is used", options.gender_path, format_truncated_list(speakers_without_gender)
        )
        recordings = [recording._replace(gender="") for recording in recordings]
    recordings = _select_channels(recordings, audio_options.channel, corpus_directory, jobs)
    with prefix_errors(f"{corpus_directory} (read as SPEAKER/[SESSION/]FILE)"):
        train, evaluation = split_speakers(recordings, split_options)
    return Corpus(train, build_evaluation_protocol(evaluation, trial_options))


def _find_speech_files(corpus_directory: Path, noise_path: str) -> dict[PathComponents, Path]:
    """Return the audio files that are inside a speaker directory and are not noise."""
    paths = index_corpus_audio(corpus_directory)
    noise_names = {NOISE_DIRECTORY_NAME}
    if noise_path:
        top_level_names = {components[0] for components in paths}
        noise_names.update(
            name for name in top_level_names if is_inside_directory(corpus_directory / name, Path(noise_path))
        )
    paths = {components: path for components, path in paths.items() if components[0] not in noise_names}
    if unlabeled_names := [components[0] for components in paths if len(components) == 1]:
        log.warning(
            "%d files are left out, since no speaker's folder holds them: %s",
            len(unlabeled_names),
            format_truncated_list(unlabeled_names, 3),
        )
    return {components: path for components, path in paths.items() if len(components) > 1}


def _select_channels(
    recordings: Sequence[Recording], channel: int, corpus_directory: Path, jobs: Jobs
) -> list[Recording]:
    """Return `recordings`, with the multichannel ones set to `channel`, or to the first if it is negative.

    This reads every header, so that all unreadable files are reported before any work starts.
    """
    errors = ValidationErrors()
    utterances = [recording.utterance for recording in recordings]
    headers = map_collecting_errors(Utterance.read_header, utterances, errors, jobs)
    errors.raise_if_any(corpus_directory, "Repair or remove these files.")
    selected_recordings = []
    multichannel_paths = []
    for recording, header in zip(recordings, headers):
        if header.channel_count > 1:
            multichannel_paths.append(recording.source)
            selected_recordings.append(recording._replace(channel=max(channel, 0)))
        else:
            selected_recordings.append(recording)
    if channel < 0 and multichannel_paths:
        log.warning(
            "%d recordings, such as %s, have several channels; the first is used, unless --channel names another",
            len(multichannel_paths),
            multichannel_paths[0],
        )
    return selected_recordings
