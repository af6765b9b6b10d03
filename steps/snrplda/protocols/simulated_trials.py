"""Calibration trials whose enrollment and test audio is labeled speech in simulated acoustic conditions."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import Array, make_rng
from snrplda.augmentation.acoustic_conditions import AcousticCondition
from snrplda.augmentation.additive_noise import NoiseBank
from snrplda.augmentation.distortions import DISTORTIONS
from snrplda.data.selection import read_column
from snrplda.data.subsetting import subset_tables
from snrplda.data.trial_quality import DISTORTION_TABLE, UNDISTORTED_LABEL
from snrplda.dsp.waveform import Audio
from snrplda.errors import prefix_errors
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_tables import Tables
from snrplda.io.datadir_writer import make_audio_filename, open_data_dir_writer
from snrplda.io.wav_writer import write_wav
from snrplda.protocols.simulation_design import SimulationOptions, SpeakerAssignment, design_simulation
from snrplda.protocols.trial_building import build_trials_from_pairs, read_utterance_labels
from snrplda.runtime.jobs import Jobs
from snrplda.trials import NONTARGET, TARGET, Trials
from snrplda.vad.crosstalk import remove_crosstalk

import numpy as np

_MATCHED_PROBABILITY = 0.5  # that enrollment and test have the same acoustics
_UNMODIFIED_TEST_PROBABILITY = 0.15
_DISTORTED_MATCHED_PROBABILITY = 0.85
_DISTORTION_ONLY_PROBABILITY = 0.7  # that a distorted test has no other degradation
_UNMODIFIED_ENROLLMENT_PROBABILITY = 0.6  # where the acoustics are mismatched
# The duration limits of a condition are log-uniform in this range. The lower bound for enrollment is about doubled.
_MIN_SECONDS = 1.5
_MAX_SECONDS = 12.0
_ENROLLMENT_LOG_OFFSET = 0.7


class RecordingSetup(NamedTuple):
    """How the enrollment or the test utterances of one condition are recorded."""

    acoustics: AcousticCondition
    max_seconds: float


class SimulatedUtterance(NamedTuple):
    """An excerpt of `source` in simulated acoustics, not yet rendered."""

    id: str
    speaker: str  # its value in utt2spk: the model id for enrollment, and the speaker id for a test
    source: Utterance
    setup: RecordingSetup

    def render_audio(self, noise_bank: NoiseBank) -> Audio:
        samples, sample_rate = remove_crosstalk(self.source.read_channel_pair())
        rng = make_rng("take", self.id)
        length = round(self.setup.max_seconds * sample_rate)
        start = int(rng.integers(max(len(samples) - length, 0) + 1))
        with prefix_errors(self.source.id):
            return self.setup.acoustics(Audio(samples[start : start + length], sample_rate), noise_bank, rng)


class SimulatedProtocol(NamedTuple):
    enrollments: list[SimulatedUtterance]
    tests: list[SimulatedUtterance]
    trials: Trials
    held_out_sources: set[str]  # the utt2uniq values of the held-out speakers, which no back end may train on


def build_simulated_protocol(
    data_dir: DataDir, options: SimulationOptions, audio_options: AudioOptions
) -> SimulatedProtocol:
    """Return the utterances of all simulated conditions, and every trial within each condition."""
    utterances = data_dir.utterances(audio_options)
    utterance_ids = [utterance.id for utterance in utterances]
    speaker_ids = read_column(data_dir, "utt2spk", utterance_ids)
    labels = read_utterance_labels(data_dir, utterance_ids)
    with prefix_errors(data_dir.path):
        design = design_simulation(labels, options)
    enrollments, tests, trials = _simulate_conditions(design.conditions, utterances, speaker_ids, options)
    utt2uniq = data_dir.read_optional_table("utt2uniq")
    held_out_ids = compress(utterance_ids, design.is_held_out[labels.speakers])
    held_out_sources = {utt2uniq.get(utterance_id, utterance_id) for utterance_id in held_out_ids}
    return SimulatedProtocol(enrollments, tests, trials, held_out_sources)


def _simulate_conditions(
    conditions: Sequence[Sequence[SpeakerAssignment]],
    utterances: Sequence[Utterance],
    speaker_ids: Sequence[str],
    options: SimulationOptions,
) -> tuple[list[SimulatedUtterance], list[SimulatedUtterance], Trials]:
    """Return (enrollments, tests, trials). The rows in `conditions` index `utterances` and `speaker_ids`."""

    def simulate_rows(rows: Array, model_id: str, speaker: str, setup: RecordingSetup) -> Iterator[SimulatedUtterance]:
        for row in rows.tolist():
            yield SimulatedUtterance(f"{model_id}-{row:07d}", speaker, utterances[row], setup)

    enrollments: list[SimulatedUtterance] = []
    tests: list[SimulatedUtterance] = []
    id_pairs: list[tuple[str, str]] = []
    trial_labels: list[int] = []
    for index, assignments in enumerate(conditions):
        enrollment_setup, test_setup, is_matched = _draw_setups(
            make_rng("scene", options.seed, index), _choose_distortion(index, options)
        )
        speakers = [speaker_ids[assignment.enrollment_rows[0]] for assignment in assignments]
        model_ids = [f"scene{index:03d}-{speaker}" for speaker in speakers]
        for assignment, speaker, model_id in zip(assignments, speakers, model_ids):
            enrollments += simulate_rows(assignment.enrollment_rows, model_id, model_id, enrollment_setup)
            needs_new_session = not is_matched and not assignment.is_cross_session
            acoustics = replace(test_setup.acoustics, simulates_new_session=needs_new_session)
            for test in simulate_rows(
                assignment.test_rows, model_id, speaker, test_setup._replace(acoustics=acoustics)
            ):
                tests.append(test)
                id_pairs += [(claimed_id, test.id) for claimed_id in model_ids]
                trial_labels += [TARGET if claimed_id == model_id else NONTARGET for claimed_id in model_ids]
    return enrollments, tests, build_trials_from_pairs(id_pairs, trial_labels)


def _choose_distortion(condition_index: int, options: SimulationOptions) -> str:
    """Return the name of a condition's distortion, or "". The distorted conditions take the types in turn."""
    earlier_count = int(condition_index * options.distorted_fraction)
    if int((condition_index + 1) * options.distorted_fraction) == earlier_count:
        return ""
    return list(DISTORTIONS)[(earlier_count + options.seed) % len(DISTORTIONS)]


def _draw_setups(rng: np.random.Generator, distortion_name: str) -> tuple[RecordingSetup, RecordingSetup, bool]:
    """Return one condition's enrollment setup, its test setup, and whether their acoustics are matched."""
    test_seed, enrollment_seed = rng.integers(1 << 30, size=2).tolist()
    is_matched = rng.random() < (_DISTORTED_MATCHED_PROBABILITY if distortion_name else _MATCHED_PROBABILITY)
    is_unmodified = rng.random() < (_DISTORTION_ONLY_PROBABILITY if distortion_name else _UNMODIFIED_TEST_PROBABILITY)
    test_acoustics = AcousticCondition(test_seed, is_unmodified, distortion_name=distortion_name)
    if is_matched:
        enrollment_acoustics = test_acoustics
    else:
        enrollment_acoustics = AcousticCondition(enrollment_seed, rng.random() < _UNMODIFIED_ENROLLMENT_PROBABILITY)
    min_log_seconds = np.log(_MIN_SECONDS) + np.array([_ENROLLMENT_LOG_OFFSET, 0])
    enrollment_seconds, test_seconds = np.exp(rng.uniform(min_log_seconds, np.log(_MAX_SECONDS)))
    enrollment_setup = RecordingSetup(enrollment_acoustics, enrollment_seconds)
    return enrollment_setup, RecordingSetup(test_acoustics, test_seconds), is_matched


def write_simulated_utterances(
    output_directory: Path, utterances: Sequence[SimulatedUtterance], noise_bank: NoiseBank, jobs: Jobs
) -> None:
    """Render `utterances` to WAV files, and write them as a data directory."""
    with open_data_dir_writer(output_directory) as writer:
        write_audio = partial(_write_audio, writer.create_audio_directory(), noise_bank)
        list(jobs.each(write_audio, utterances, "simulated conditions"))
        writer.tables["wav.scp"] = {utterance.id: writer.get_audio_path(utterance.id) for utterance in utterances}
        writer.tables["utt2spk"] = {utterance.id: utterance.speaker for utterance in utterances}
        writer.tables[DISTORTION_TABLE] = {
            utterance.id: utterance.setup.acoustics.distortion_name or UNDISTORTED_LABEL for utterance in utterances
        }


def _write_audio(audio_directory: Path, noise_bank: NoiseBank, utterance: SimulatedUtterance) -> None:
    write_wav(audio_directory / make_audio_filename(utterance.id), utterance.render_audio(noise_bank))


def select_training_labels(train_dir: DataDir, held_out_sources: Collection[str]) -> Tables:
    """Return the label tables of `train_dir`, without the utterances whose source is in `held_out_sources`."""
    table_names = [name for name in train_dir.list_tables() if name.startswith(("utt2", "spk2g"))]
    tables = {name: train_dir.read_table(name) for name in table_names}
    utt2uniq = tables.get("utt2uniq", {})
    training_ids = {key for key in train_dir.utt2spk if utt2uniq.get(key, key) not in held_out_sources}
    return subset_tables(tables, training_ids)
