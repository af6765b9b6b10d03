"""From scored trials to decisions, each with a reason that names a measure and its value."""

import math
from functools import cached_property
from typing import Literal, NamedTuple

from snrplda.arrays import Array
from snrplda.calibration.quality_aware import (
    DEFAULT_PRIOR,
    MIN_SPEECH_SECONDS,
    NO_MISMATCH,
    UNFAMILIAR,
    compute_bayes_threshold,
)
from snrplda.calibration.quality_features import DURATION_COLUMN, QUALITY_FEATURES, SNR_COLUMN
from snrplda.errors import InputError, UsageError
from snrplda.inference.hypothesis_scoring import HypothesisTrials
from snrplda.inference.recording_analysis import describe_short_speech
from snrplda.inference.system import EmbeddedTrials, System
from snrplda.trials import Scores

import numpy as np

type Decision = Literal["accept", "reject", "inconclusive"]

MIN_PRIOR = 1e-300  # below it, the odds overflow
MAX_REJECTED_LLR = -math.log(2)  # nearer to 0, an LLR is too little evidence of another voice
_MIN_LIMITING_FEATURE = 0.5  # under 3.8 s of speech, or an SNR under 14 dB
_ENROLLMENT, _TEST = range(2)
_SIDE_NAMES = ("enrollment", "test")
_UNCALIBRATED_MESSAGE = (
    "the model is not calibrated, so it gives a score and accepts nobody; "
    "calibrate it on ten real speakers or more with `snrplda calibrate`, or use the model `pretrained`"
)


class OperatingPoint(NamedTuple):
    """Sets the threshold by at most one of its fields. With none, the model's own threshold applies."""

    prior: float | None = None
    false_accept_rate: float | None = None
    threshold: float | None = None

    def check_values(self) -> None:
        if sum(value is not None for value in self) > 1:
            raise UsageError("give only one of --prior, --false-accept and --threshold")
        if self.prior is not None:
            check_prior(self.prior)
        if self.false_accept_rate is not None and not 0 < self.false_accept_rate <= 0.5:
            raise UsageError(
                f"--false-accept={self.false_accept_rate:g} must be a fraction above 0 and up to 0.5, "
                "such as 0.01 for 1%"
            )
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise UsageError(f"--threshold={self.threshold} must be a finite log-likelihood ratio")

    def compute_threshold(self, system: System) -> float:
        self.check_values()
        if self.threshold is not None:
            return float(self.threshold)
        if self.prior is not None:
            return compute_bayes_threshold(self.prior)
        calibration = system.calibration
        if self.false_accept_rate is not None:
            if not calibration:
                raise InputError(_UNCALIBRATED_MESSAGE)
            return calibration.find_threshold(self.false_accept_rate)
        return calibration.threshold if calibration else compute_bayes_threshold(DEFAULT_PRIOR)


def check_prior(prior: float) -> None:
    if not MIN_PRIOR <= prior < 1:
        raise UsageError(f"--prior={prior:g} must be a probability between {MIN_PRIOR} and 1, such as 0.01")


def compute_finite_scores(system: System, trials: EmbeddedTrials) -> Scores:
    """Return the final system's score of each trial. Raise InputError unless all are finite."""
    scores = system.score_trials(trials)
    if not np.isfinite(scores.values).all():
        raise InputError("a score is not finite, so the model or the enrolled vectors are damaged; replace them")
    return scores


class QualityAssessment:
    """What the quality of their audio means for the LLRs of `trials`. A `row` indexes those."""

    def __init__(self, system: System, trials: EmbeddedTrials) -> None:
        self._has_calibrated_system = system.is_calibrated
        quality = system.compute_quality(trials)
        self._measures = (trials.compute_model_measures(), trials.tests.quality_measures)
        self._features = (quality.model_features, quality.test_features)
        self._indices = (trials.model_indices, trials.test_indices)
        self._mismatches = np.full(len(trials.model_indices), NO_MISMATCH)
        if system.calibration:
            self._mismatches = system.calibration.find_mismatches(quality)
        self._unfamiliarity = quality.shared_unfamiliarity
        self._is_short = quality.is_shorter_than(MIN_SPEECH_SECONDS)

    @property
    def is_calibrated(self) -> Array:
        """The (trials,) mask of those for which `describe_mismatch` is empty."""
        return (self._mismatches == NO_MISMATCH) & ~self._is_short & self._has_calibrated_system

    def describe_mismatch(self, row: int) -> str:
        """Return why the trial's score is not a calibrated LLR, and the remedy; or else ""."""
        if not self._has_calibrated_system:
            return _UNCALIBRATED_MESSAGE
        if self._is_short[row]:
            side = max((_ENROLLMENT, _TEST), key=lambda side: self._get_feature(row, side, DURATION_COLUMN))
            return describe_short_speech(f"the {_SIDE_NAMES[side]}", self._get_measure(row, side, DURATION_COLUMN))
        mismatch = self._mismatches[row]
        if mismatch == NO_MISMATCH:
            return ""
        if mismatch == UNFAMILIAR:
            assert self._unfamiliarity is not None
            return (
                "both the enrollment and the test are unlike the voices that the model was trained on (unfamiliarity "
                f"{self._unfamiliarity[row]:.1f}), so what they share may be a distortion; check the sample rate and "
                "the level, or adapt the model with `snrplda calibrate`"
            )
        side, column = divmod(mismatch, len(QUALITY_FEATURES))
        feature = QUALITY_FEATURES[column]
        return (
            f"the {_SIDE_NAMES[side]} {feature.mismatch} than any audio that the model was calibrated on "
            f"({self._format_measure(row, side, column)}), so the evidence is shrunk; {feature.remedy}, "
            "or adapt the model to such audio with `snrplda calibrate`"
        )

    def describe_limiting_measure(self, row: int) -> str:
        """Return the duration or SNR that limits the trial's evidence most, and the remedy."""
        candidates = [(side, column) for side in (_TEST, _ENROLLMENT) for column in (DURATION_COLUMN, SNR_COLUMN)]
        side, column = max(candidates, key=lambda candidate: self._get_feature(row, *candidate))
        if self._get_feature(row, side, column) < _MIN_LIMITING_FEATURE:
            duration, snr = (self._format_measure(row, *candidate) for candidate in candidates[:2])
            return f"the test has {duration} and {snr}; ask for another recording"
        measure = self._format_measure(row, side, column)
        return f"the {_SIDE_NAMES[side]} has only {measure}; {QUALITY_FEATURES[column].remedy}"

    def _get_feature(self, row: int, side: int, column: int) -> float:
        return self._features[side][self._indices[side][row], column]

    def _get_measure(self, row: int, side: int, column: int) -> float:
        return self._measures[side][QUALITY_FEATURES[column].table][self._indices[side][row]]

    def _format_measure(self, row: int, side: int, column: int) -> str:
        return QUALITY_FEATURES[column].value_format.format(self._get_measure(row, side, column))


class ScoredTrials:
    """Trials with their scores under `system`, from which verification and batch scoring both decide."""

    def __init__(self, system: System, trials: HypothesisTrials, has_model: Array | bool = True) -> None:
        """`has_model` is false for trials whose speaker to enroll is ambiguous, so that they give no evidence."""
        self.system = system
        self.trials = trials
        hypothesis_scores = compute_finite_scores(system, trials.expanded)
        self.hypothesis_llrs = hypothesis_scores.values
        scores = trials.combine_scores(system, hypothesis_scores)
        self.scores = Scores.from_unmasked(scores.values, scores.has_speech & has_model)

    @cached_property
    def assessment(self) -> QualityAssessment:
        return QualityAssessment(self.system, self.trials.select_best_hypotheses(self.hypothesis_llrs))

    @cached_property
    def is_calibrated(self) -> Array:
        """The (trials,) mask of those whose score is an LLR that may be accepted."""
        return self.assessment.is_calibrated & self.trials.is_consistent & self.scores.has_speech

    @property
    def acceptable_llrs(self) -> Array:
        """The (trials,) LLRs, with -inf for those that no threshold accepts."""
        return np.where(self.is_calibrated, self.scores.values, -np.inf)

    def decide_trial(self, row: int, threshold: float) -> tuple[Decision, str]:
        """Return the decision on a trial, and the reason for any but `accept`."""
        if not self.is_calibrated[row]:
            reason = self.trials.describe_refusal(row) or self.assessment.describe_mismatch(row)
            return "inconclusive", reason or "the enrollment or the test has 0 s of speech that the model can embed"
        llr = self.scores.values[row]
        if llr >= threshold:
            return "accept", ""
        if llr <= MAX_REJECTED_LLR:
            return "reject", f"the LLR is {llr:.2f}, which is evidence of another voice"
        limitation = self.assessment.describe_limiting_measure(row)
        return "inconclusive", f"the LLR is {llr:.2f}, below the threshold of {threshold:.2f}, and {limitation}"
