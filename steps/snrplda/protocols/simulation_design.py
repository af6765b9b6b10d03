"""Which speakers and utterances take part in each simulated acoustic condition.

Trials stay within one condition, so that impostors share the test's acoustics exactly as often as targets do.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from snrplda.arrays import Array, make_rng
from snrplda.errors import InputError
from snrplda.options import option
from snrplda.protocols.trial_building import (
    MIN_SPEAKER_COUNT,
    UtteranceLabels,
    find_impostors,
    hold_out_speakers,
    split_enrollment_and_test,
)

import numpy as np

_MEAN_CONDITIONS_PER_SPEAKER = 8
_MIN_CONDITION_COUNT = 24  # fewer may miss a type of condition, such as a very noisy one
_MAX_TESTS_PER_SPEAKER = 2  # in one condition
_ENROLLMENT_COUNTS = (1, 1, 2, 3, 5)  # each condition draws its maximum number of recordings per model from these


@dataclass(frozen=True)
class SimulationOptions:
    hold_out_fraction: float = option(
        0.33,
        "fraction of the speakers excluded from back-end training; 0 if no back end is trained",
        low=0,
        high=1,
        flag="hold-out",
    )
    max_condition_count: int = option(64, "maximum number of simulated conditions", low=1, flag="scenes")
    speakers_per_condition: int = option(
        14, "speakers in a condition, all of one gender if there are enough", low=2, flag="speakers"
    )
    distorted_fraction: float = option(0.25, "fraction of the conditions that have a severe distortion", low=0, high=1)
    seed: int = option(0, "random seed")


class SpeakerAssignment(NamedTuple):
    """One speaker's utterances in one condition, as row indices."""

    enrollment_rows: Array
    test_rows: Array
    is_cross_session: bool


class SimulationDesign(NamedTuple):
    is_held_out: Array  # (speaker_count,)
    conditions: list[list[SpeakerAssignment]]


def design_simulation(labels: UtteranceLabels, options: SimulationOptions) -> SimulationDesign:
    """Hold out speakers and assign them to conditions, each of which gets at least two."""
    rng = make_rng("scenes", options.seed)
    identities, is_held_out = hold_out_speakers(labels, options.hold_out_fraction, rng)
    rows_by_identity = {}  # one speaker per identity, so that nobody is an impostor of a speed-perturbed version
    for speaker, rows in enumerate(labels.group_rows_by_speaker()):
        if is_held_out[speaker] and labels.has_several_sources(rows):
            rows_by_identity[identities[speaker]] = rows
    speaker_rows = list(rows_by_identity.values())
    speaker_count = len(speaker_rows)
    if speaker_count < MIN_SPEAKER_COUNT:
        raise InputError("fewer than two speakers have the two recordings that trials need; check utt2spk")
    speaker_genders = labels.genders[[rows[0] for rows in speaker_rows]]

    conditions = []
    condition_count = _count_conditions(speaker_count, options)
    for index in rng.permutation(max(condition_count, speaker_count))[:condition_count].tolist():
        # A random speaker decides the gender, so each gender gets conditions in proportion to its speakers.
        speaker = index % speaker_count
        impostors = find_impostors(np.arange(speaker_count), speaker_genders, speaker, speaker_genders[speaker])
        candidate_rows = [speaker_rows[candidate] for candidate in np.union1d(impostors, [speaker])]
        assignments = _assign_speakers(labels, candidate_rows, options.speakers_per_condition, rng)
        if len(assignments) >= MIN_SPEAKER_COUNT:
            conditions.append(assignments)
    return SimulationDesign(is_held_out, conditions)


def _count_conditions(speaker_count: int, options: SimulationOptions) -> int:
    required_count = _MEAN_CONDITIONS_PER_SPEAKER * math.ceil(speaker_count / options.speakers_per_condition)
    return min(options.max_condition_count, max(required_count, _MIN_CONDITION_COUNT))


def _assign_speakers(
    labels: UtteranceLabels, candidate_rows: Sequence[Array], max_speaker_count: int, rng: np.random.Generator
) -> list[SpeakerAssignment]:
    """Draw the speakers of one condition from `candidate_rows`, which has the row indices of each candidate."""
    max_enrollment_count = int(rng.choice(_ENROLLMENT_COUNTS))
    assignments = []
    for candidate in rng.permutation(len(candidate_rows))[:max_speaker_count].tolist():
        rows = candidate_rows[candidate]
        is_enrollment, is_test = split_enrollment_and_test(labels.select_rows(rows), max_enrollment_count, rng)
        if is_enrollment.any():
            test_rows = rng.permutation(rows[is_test])[:_MAX_TESTS_PER_SPEAKER]
            assignments.append(SpeakerAssignment(rows[is_enrollment], test_rows, labels.has_several_sessions(rows)))
    return assignments
