"""Scoring tests that may have several speakers. A test is a target if the enrolled speaker is one of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.inference.embedder import concatenate_embeddings
from snrplda.inference.recording_analysis import AnalyzedRecording
from snrplda.inference.system import EmbeddedTrials, RecordingEmbeddings, System
from snrplda.trials import Scores

import numpy as np


class EnrolledModels(NamedTuple):
    recordings: RecordingEmbeddings
    model_indices: Array  # (recordings,)
    source_indices: Array  # (recordings,) equal for segments of one source recording

    @classmethod
    def from_speakers(cls, speakers: Sequence[RecordingEmbeddings]) -> EnrolledModels:
        """Return a model for each of `speakers`, in which every recording is a source of its own."""
        model_indices = np.repeat(np.arange(len(speakers)), [speaker.recording_count for speaker in speakers])
        return cls(concatenate_embeddings(speakers), model_indices, np.arange(len(model_indices)))

    def pair_with_all(self, tests: Sequence[RecordingEmbeddings]) -> EmbeddedTrials:
        """Return the trials of each model against each test, in the row-major order of a (models, tests) matrix."""
        model_count = int(self.model_indices.max()) + 1
        model_indices, test_indices = np.divmod(np.arange(model_count * len(tests)), len(tests))
        return EmbeddedTrials(*self, concatenate_tests(tests), model_indices, test_indices)


class HypothesisTrials(NamedTuple):
    """Trials, each expanded into consecutive rows: one for each hypothesis about which voice of its test is claimed."""

    expanded: EmbeddedTrials
    hypothesis_counts: Array  # (trials,)
    tests: Sequence[AnalyzedRecording]
    model_indices: Array  # (trials,)
    test_indices: Array  # (trials,)
    model_refusals: Mapping[int, str]  # by model index: why its enrollment was refused

    @classmethod
    def from_tests(
        cls, models: EnrolledModels, tests: Sequence[AnalyzedRecording], model_indices: Array, test_indices: Array
    ) -> HypothesisTrials:
        counts_by_test = np.array([len(test.hypotheses) for test in tests])
        counts = counts_by_test[test_indices]
        offsets = _compute_starts(counts_by_test)[test_indices] - _compute_starts(counts)
        voice_indices = np.repeat(offsets, counts) + np.arange(counts.sum())
        voices = concatenate_tests([voice.embeddings for test in tests for voice in test.hypotheses])
        expanded = EmbeddedTrials(*models, voices, np.repeat(model_indices, counts), voice_indices)
        return cls(expanded, counts, tests, model_indices, test_indices, {})

    @property
    def is_consistent(self) -> Array:
        """The (trials,) mask that is false where one side failed a check, which limits the LLR."""
        is_consistent_test = np.array([test.is_consistent for test in self.tests])[self.test_indices]
        return is_consistent_test & ~np.isin(self.model_indices, list(self.model_refusals))

    def describe_refusal(self, row: int) -> str:
        """Return why `is_consistent` is false for a trial, or else ""."""
        model_refusal = self.model_refusals.get(self.model_indices[row])
        return model_refusal or self.tests[self.test_indices[row]].describe_inconsistency()

    def compute_scores(self, system: System) -> Scores:
        """Return each trial's final score."""
        return self.combine_scores(system, system.score_trials(self.expanded))

    def combine_scores(self, system: System, scores: Scores) -> Scores:
        """Return each trial's score, from those of the `expanded` rows."""
        llrs = combine_hypotheses(system, scores.values, self.hypothesis_counts, self.is_consistent)
        return Scores.from_unmasked(llrs, scores.has_speech[_compute_starts(self.hypothesis_counts)])

    def select_best_hypotheses(self, scores: Array) -> EmbeddedTrials:
        """Return one row for each trial: the one with the highest of the `expanded` rows' `scores`."""
        trial_indices = np.repeat(np.arange(len(self.hypothesis_counts)), self.hypothesis_counts)
        rows = np.lexsort((-scores, trial_indices))[_compute_starts(self.hypothesis_counts)]
        return self.expanded.select_rows(rows)


def combine_hypotheses(system: System, llrs: Array, hypothesis_counts: Array, is_consistent: Array | bool) -> Array:
    """Return one LLR for each group of `hypothesis_counts` consecutive `llrs`.

    The likelihood ratio is a weighted mean, so more voices give an impostor no more chances. The whole recording, which
    comes first, weighs as much as its speakers together. An inconsistent trial keeps any evidence against the claim,
    and too little for it to be accepted.
    """
    starts = _compute_starts(hypothesis_counts)
    weights = np.repeat(1 / np.maximum(hypothesis_counts - 1, 1), hypothesis_counts)
    weights[starts] = 1
    combined = np.logaddexp.reduceat(llrs + np.log(weights), starts) - np.log(np.add.reduceat(weights, starts))
    if np.all(is_consistent) or not system.calibration:
        return combined
    return np.where(is_consistent, combined, np.minimum(combined, system.calibration.llr_limit))


def concatenate_tests(recordings: Sequence[RecordingEmbeddings]) -> RecordingEmbeddings:
    """Return the rows of `recordings` without their augmentations."""
    return concatenate_embeddings(recording.drop_augmentations() for recording in recordings)


def _compute_starts(counts: Array) -> Array:
    return np.cumsum(counts) - counts
