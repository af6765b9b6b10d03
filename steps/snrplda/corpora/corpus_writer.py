"""Writing the directory that `run.sh --data` reads: train, enroll, test, trials and noise."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import make_rng
from snrplda.augmentation.additive_noise import NoiseBank, add_noise
from snrplda.corpora.noise_sets import NoiseSplit, make_babble_sets, split_noises, write_noise_set
from snrplda.data.evaluation_groups import IDENTITY_TABLE
from snrplda.data.experiment_data import SYNTHETIC_MARKER, WARNINGS_FILENAME
from snrplda.data.noise_sources import open_noise_bank
from snrplda.data.recordings import Recording, build_recording_tables
from snrplda.errors import InputError, prefix_errors
from snrplda.input_guard import input_guard
from snrplda.io.datadir import CLEAN_LABEL
from snrplda.io.datadir_writer import make_audio_filename, open_data_dir_writer, write_data_dir
from snrplda.io.files import write_text
from snrplda.io.path_checks import is_inside_directory
from snrplda.io.trial_lists import write_trials
from snrplda.io.wav_writer import write_wav
from snrplda.options import option
from snrplda.protocols.corpus_trials import EvaluationProtocol
from snrplda.runtime.jobs import Jobs
from snrplda.trials import Trials

import numpy as np

log = logging.getLogger(__name__)

_TRAIN_NOISE_NAME = "noise"
_TEST_NOISE_NAME = "test_noise"


@dataclass(frozen=True)
class NoiseSourceOptions:
    noise_path: str = option(
        "", "noise directory or wav.scp, split between training and tests; by default babble is generated", flag="noise"
    )


@dataclass(frozen=True)
class NoisyTestOptions:
    test_snrs: tuple[float, ...] = option(
        (15.0, 6.0, 0.0), "SNRs in dB of the noisy versions of each test", low=-30, high=60
    )


class Corpus(NamedTuple):
    train: list[Recording]
    protocol: EvaluationProtocol


class _TestVersion(NamedTuple):
    """A test recording in one condition."""

    recording: Recording
    condition: str  # for utt2condition
    noise_description: str  # for utt2noise


def prepare_noises(noise_path: str, train: Sequence[Recording], output_directory: Path) -> NoiseSplit:
    """Return the noise at `noise_path`, split in two; or babble of the `train` speakers if `noise_path` is empty."""
    if not noise_path:
        return make_babble_sets(train)
    for name in (_TRAIN_NOISE_NAME, _TEST_NOISE_NAME):
        if is_inside_directory(Path(noise_path), output_directory / name):
            raise InputError(
                f"--noise={noise_path} would be overwritten by the output {output_directory / name}; "
                f"keep the noise outside {output_directory}"
            )
    return split_noises(noise_path)


def write_corpus(
    output_directory: Path, corpus: Corpus, noises: NoiseSplit, test_snrs: Sequence[float], jobs: Jobs
) -> None:
    """Write the training set, the noise and the evaluation set, with a noisy version of each test at each SNR."""
    invalidate_corpus(output_directory)
    write_data_dir(output_directory / "train", build_recording_tables(corpus.train))
    write_noise_set(output_directory / _TRAIN_NOISE_NAME, noises.train)
    noise_bank = None
    if test_snrs:
        write_noise_set(output_directory / _TEST_NOISE_NAME, noises.test)
        noise_bank = open_noise_bank(output_directory / _TEST_NOISE_NAME)
    speaker_count = len({recording.speaker for recording in corpus.train})
    log.info("training: %d recordings of %d speakers", len(corpus.train), speaker_count)
    write_evaluation_set(output_directory, corpus.protocol, jobs, noise_bank, test_snrs)


def invalidate_corpus(output_directory: Path) -> None:
    """Delete the trial list and the markers. The list is written last, so a partly rewritten corpus is rejected."""
    for name in ("trials", SYNTHETIC_MARKER, WARNINGS_FILENAME):
        input_guard.check_output(output_directory / name)
        (output_directory / name).unlink(missing_ok=True)


def write_evaluation_set(
    output_directory: Path,
    protocol: EvaluationProtocol,
    jobs: Jobs,
    noise_bank: NoiseBank | None = None,
    test_snrs: Sequence[float] = (),
) -> None:
    """Write enroll, test and trials. With a `noise_bank`, each test and its trials are repeated at each SNR."""
    enrollment_tables = build_recording_tables(protocol.enrollments)
    if identities := protocol.trials.model_identities:
        enrollment_tables[IDENTITY_TABLE] = {model_id: identities[model_id] for model_id in protocol.trials.model_ids}
    write_data_dir(output_directory / "enroll", enrollment_tables)
    # Each test is its own speaker, so that no table of the test directory reveals the trial labels.
    tests = [test._replace(speaker=test.id, session="") for test in protocol.tests]
    trials = protocol.trials
    if noise_bank:
        snr_by_condition = {f"{snr:g}dB": snr for snr in test_snrs}
        _write_noisy_tests(output_directory / "test", tests, noise_bank, snr_by_condition, jobs)
        trials = _repeat_trials(trials, ["", *(f"-{condition}" for condition in snr_by_condition)])
    else:
        write_data_dir(output_directory / "test", build_recording_tables(tests))
    if protocol.bias_warning:
        write_text(output_directory / WARNINGS_FILENAME, protocol.bias_warning + "\n")
    write_trials(output_directory / "trials", trials)
    log.info("evaluation: %d models, %d tests, %d trials", len(trials.model_ids), len(trials.test_ids), len(trials))


def _write_noisy_tests(
    test_directory: Path,
    tests: Sequence[Recording],
    noise_bank: NoiseBank,
    snr_by_condition: Mapping[str, float],
    jobs: Jobs,
) -> None:
    """Write a data directory with each of `tests` as it is, and with noise in each condition."""
    with open_data_dir_writer(test_directory) as writer:
        audio_directory = writer.create_audio_directory()

        def write_versions(test: Recording) -> list[_TestVersion]:
            audio = test.utterance.read()
            versions = [_TestVersion(test, CLEAN_LABEL, "noise=none")]
            for condition, snr in snr_by_condition.items():
                noisy_id = f"{test.id}-{condition}"
                with prefix_errors(noisy_id):
                    mixture = add_noise(audio, noise_bank, (snr,), make_rng("test", noisy_id))
                write_wav(audio_directory / make_audio_filename(noisy_id), mixture.audio)
                recording = Recording(noisy_id, noisy_id, writer.get_audio_path(noisy_id), gender=test.gender)
                versions.append(_TestVersion(recording, condition, mixture.description))
            return versions

        recordings = []
        for versions, test in zip(jobs.local.each(write_versions, tests, "adding noise"), tests):
            for recording, condition, noise_description in versions:
                recordings.append(recording)
                writer.tables["utt2uniq"][recording.id] = test.id
                writer.tables["utt2condition"][recording.id] = condition
                writer.tables["utt2noise"][recording.id] = noise_description
        writer.tables.update(build_recording_tables(recordings))


def _repeat_trials(trials: Trials, test_suffixes: Sequence[str]) -> Trials:
    """Return each trial once for each of `test_suffixes`, which is appended to its test id."""
    repeat_count = len(test_suffixes)
    return Trials(
        model_ids=trials.model_ids,
        test_ids=[test_id + suffix for test_id in trials.test_ids for suffix in test_suffixes],
        model_indices=np.repeat(trials.model_indices, repeat_count),
        test_indices=(trials.test_indices[:, None] * repeat_count + np.arange(repeat_count)).ravel(),
        labels=None if trials.labels is None else np.repeat(trials.labels, repeat_count),
    )
