"""The built-in corpus: synthetic speakers with several sessions each, babble and machine noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from snrplda.corpora import synthetic
from snrplda.corpora.corpus_writer import Corpus, invalidate_corpus, write_corpus
from snrplda.corpora.noise_sets import NoiseSet, NoiseSplit, make_babble_sets
from snrplda.data.experiment_data import SYNTHETIC_MARKER
from snrplda.data.recordings import Recording, build_recording_tables
from snrplda.io.datadir_writer import DataDirWriter, make_audio_filename, open_data_dir_writer
from snrplda.io.files import write_text
from snrplda.io.wav_writer import write_wav
from snrplda.options import option
from snrplda.protocols.corpus_trials import CorpusTrialOptions, build_evaluation_protocol
from snrplda.runtime.jobs import Jobs

_MACHINE_NOISES_PER_SET = 3
_MARKER_TEXT = "These voices are generated; results on them say nothing about real speech.\n"


@dataclass(frozen=True)
class SyntheticCorpusOptions:
    train_speaker_count: int = option(40, "training speakers", low=2, flag="train-speakers")
    eval_speaker_count: int = option(12, "evaluation speakers", low=2, flag="eval-speakers")
    session_count: int = option(3, "sessions per speaker", low=1, flag="sessions")
    train_session_size: int = option(3, "recordings per training session", low=1, flag="train-recordings")
    eval_session_size: int = option(
        4, "recordings per evaluation session; half are enrolled, and half are tests", low=2, flag="eval-recordings"
    )
    mean_seconds: float = option(3.0, "mean duration of a recording", low=0.5, high=600, flag="seconds")


def write_synthetic_corpus(
    output_directory: Path, options: SyntheticCorpusOptions, test_snrs: Sequence[float], jobs: Jobs
) -> None:
    """Synthesize the audio into `output_directory`/speech, and write the corpus that refers to it."""
    invalidate_corpus(output_directory)
    with open_data_dir_writer(output_directory / "speech") as writer:
        write_audio = partial(_write_audio, writer.create_audio_directory(), options.mean_seconds)
        list_recordings = partial(_list_recordings, writer, options.session_count)
        train = list_recordings("train", options.train_speaker_count, options.train_session_size)
        evaluation = list_recordings("eval", options.eval_speaker_count, options.eval_session_size)
        list(jobs.local.each(write_audio, train + evaluation, "generating speech"))
        writer.tables.update(build_recording_tables(train + evaluation))
    babble = make_babble_sets(train)
    noises = NoiseSplit(babble.train | _make_machine_noises("train"), babble.test | _make_machine_noises("test"))
    corpus = Corpus(train, build_evaluation_protocol(evaluation, CorpusTrialOptions()))
    write_corpus(output_directory, corpus, noises, test_snrs, jobs)
    write_text(output_directory / SYNTHETIC_MARKER, _MARKER_TEXT)


def _list_recordings(
    writer: DataDirWriter, session_count: int, id_prefix: str, speaker_count: int, session_size: int
) -> list[Recording]:
    """Return the recordings of one set, whose audio is not yet written. Speakers alternate in gender."""
    recordings = []
    for speaker_index in range(speaker_count):
        speaker_id = f"{id_prefix}{speaker_index:03d}"
        gender = "fm"[speaker_index % 2]
        for session_index in range(session_count):
            session_id = f"{speaker_id}-s{session_index + 1}"
            for recording_index in range(session_size):
                recording_id = f"{session_id}-{recording_index + 1:02d}"
                audio_path = writer.get_audio_path(recording_id)
                recordings.append(Recording(recording_id, speaker_id, audio_path, session_id, gender))
    return recordings


def _write_audio(audio_directory: Path, mean_seconds: float, recording: Recording) -> None:
    speaker_voice = synthetic.make_speaker_voice(recording.speaker, recording.gender)
    session_voice = synthetic.make_session_voice(speaker_voice, recording.session)
    audio = synthetic.synthesize_utterance(session_voice, recording.id, mean_seconds)
    write_wav(audio_directory / make_audio_filename(recording.id), audio)


def _make_machine_noises(set_name: str) -> NoiseSet:
    noise_ids = [f"{set_name}-machine-{index + 1}" for index in range(_MACHINE_NOISES_PER_SET)]
    return {noise_id: synthetic.synthesize_machine_noise(noise_id) for noise_id in noise_ids}
