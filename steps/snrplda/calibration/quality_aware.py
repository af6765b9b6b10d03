"""Quality-aware calibration: from a system's scores to log-likelihood ratios (LLRs).

    llr = a(q) s + b(q)

where s is the score. a and b are linear in the quality features of the model and of the test (noise, speech duration,
bandwidth, low-band energy and reverberation), and in their products, since a degradation that both have raises
impostor scores. Four limits follow, in this order:

1. The LLR allows for a severe distortion that both sides may share.
2. The number of calibration speakers bounds its magnitude.
3. It shrinks toward 0 for audio whose quality is below any in the calibration data.
4. If positive, it shrinks where both sides are unfamiliar.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from snrplda.arrays import Array, split_range
from snrplda.calibration.logistic import TRIALS_PER_BLOCK
from snrplda.calibration.population import Population
from snrplda.calibration.quality_features import QUALITY_FEATURES, TrialQuality
from snrplda.calibration.shared_distortion import SharedDistortion
from snrplda.errors import InputError
from snrplda.trials import Scores

import numpy as np

MIN_CALIBRATION_SPEAKERS = 10  # for the LLRs to count as calibrated
TERM_COUNT = 1 + 3 * len(QUALITY_FEATURES)  # a constant, the model's features, the test's, and their products
DEFAULT_PRIOR = 0.01
MIN_SPEECH_SECONDS = 0.5
MAX_UNRELIABLE_LLR = math.log(10)  # too little to accept at any prior below 0.09
NO_MISMATCH = -1
UNFAMILIAR = -2
_MIN_RATE_THRESHOLD = 0.02  # for any false-accept rate, so that a trial without evidence is never accepted
_LIMIT_MARGIN = 0.01  # survives the rounding of a score file
_MIN_RELIABILITY = 0.5
_UNFAMILIARITY_SCALE = 5.5  # the excess at which an LLR shrinks to 1/e
_MIN_STORED_IMPOSTORS = 2000
_MIN_RELATIVE_SLOPE = 0.05  # of a(q) to a(0)


@dataclass(frozen=True)
class Calibration:
    weights: Array  # (2, terms): of b and of a, for standardized scores
    precision: Array  # (2 terms, 2 terms): of the flattened weights
    score_mean: float  # of the impostor scores
    score_std: float
    max_quality_features: Array  # (features,) in the calibration data
    speaker_count: int  # with target trials
    speaker_pair_count: int  # with impostor trials
    impostor_count: int = 0  # trials from which `find_threshold` estimates false-accept rates
    impostor_pair_count: int = 0  # speaker pairs in those trials
    top_impostor_llrs: tuple[float, ...] = ()  # of those trials, in descending order
    false_accept_rate: float = 0.0  # sets the default threshold, unless it is 0
    prior: float = DEFAULT_PRIOR  # sets the default threshold otherwise
    shared_distortion: SharedDistortion | None = None
    population: Population | None = None  # measures unfamiliarity, in the vectors that the scores come from
    unfamiliarity_threshold: float = -1.0  # up to which no LLR shrinks
    system_id: str = ""  # identifies the scores that it is for; empty if unknown

    @property
    def has_enough_speakers(self) -> bool:
        return self.speaker_count >= MIN_CALIBRATION_SPEAKERS

    @property
    def threshold(self) -> float:
        """The default threshold: that of `false_accept_rate`, or else the Bayes threshold of `prior`."""
        if self.false_accept_rate:
            return self.find_threshold(self.false_accept_rate)
        return compute_bayes_threshold(self.prior)

    @property
    def llr_limit(self) -> float:
        """The highest LLR of a trial that must not be accepted. It is below `threshold`."""
        return min(MAX_UNRELIABLE_LLR, self.threshold - _LIMIT_MARGIN)

    def __call__(self, scores: Scores, quality: TrialQuality) -> Scores:
        """Return each trial's LLR. It is at most `llr_limit` for a mismatch, or for too little speech."""
        llrs = self.compute_unbounded_llrs(scores.values, quality)
        if self.shared_distortion:
            llrs = self.shared_distortion(llrs)
        bound = 2 * np.log(self.speaker_pair_count + 1)
        llrs /= np.sqrt(np.sqrt(1 + np.square(np.square(llrs / bound))))  # a soft limit, which creates no ties
        model_reliability = self.compute_reliability(quality.model_features).min(axis=1)
        test_reliability = self.compute_reliability(quality.test_features).min(axis=1)
        reliability = np.minimum(model_reliability[quality.model_indices], test_reliability[quality.test_indices])
        llrs *= reliability
        familiarity = self.compute_familiarity(quality)
        llrs *= np.where(llrs > 0, familiarity, 1)  # what both sides share explains only a high score
        is_unreliable = (np.minimum(reliability, familiarity) < _MIN_RELIABILITY) | quality.is_shorter_than(
            MIN_SPEECH_SECONDS
        )
        llrs[is_unreliable] = np.minimum(llrs[is_unreliable], self.llr_limit)
        return Scores.from_unmasked(llrs, scores.has_speech)

    def compute_llrs(self, scores: Array, quality: TrialQuality) -> Array:
        """Return the (trials,) LLRs of trials that all have speech."""
        return self(Scores(scores, np.ones(len(scores), bool)), quality).values

    def compute_unbounded_llrs(self, scores: Array, quality: TrialQuality) -> Array:
        """Return a(q) s + b(q) for each trial."""
        llrs = np.empty(len(scores))
        min_slope = _MIN_RELATIVE_SLOPE * self.weights[1, 0]
        for block, terms in iterate_term_blocks(quality, self.max_quality_features):
            offsets, slopes = self.weights @ terms.T
            llrs[block] = offsets + np.maximum(slopes, min_slope) * (scores[block] - self.score_mean) / self.score_std
        return llrs

    def compute_clean_llrs(self, scores: Array) -> Array:
        """Return a(0) s + b(0): the unbounded LLRs of long, clean, wideband speech."""
        offset, slope = self.weights[:, 0]
        return offset + slope * (scores - self.score_mean) / self.score_std

    def compute_reliability(self, quality_features: Array) -> Array:
        """Return a factor for each of `quality_features`: 1 up to `max_quality_features`, decaying to 0 beyond."""
        excess = np.maximum(quality_features - self.max_quality_features, 0)
        return np.exp(-np.square(excess / (0.1 + 0.2 * self.max_quality_features)))

    def compute_familiarity(self, quality: TrialQuality) -> Array:
        """Return a factor for each trial: 1 up to `unfamiliarity_threshold`, decaying to 0 beyond."""
        unfamiliarity = quality.shared_unfamiliarity
        if not self.population or unfamiliarity is None:
            return np.ones(len(quality.model_indices))
        excess = np.maximum(unfamiliarity - self.unfamiliarity_threshold, 0)
        return np.exp(-np.square(excess / _UNFAMILIARITY_SCALE))

    def raise_unfamiliarity_threshold(self, quality: TrialQuality) -> Calibration:
        """Return a calibration for which the typical trial of `quality` is familiar."""
        if (unfamiliarity := quality.shared_unfamiliarity) is None:
            return self
        typical_unfamiliarity = float(np.median(unfamiliarity))
        return replace(self, unfamiliarity_threshold=max(self.unfamiliarity_threshold, typical_unfamiliarity))

    def find_mismatches(self, quality: TrialQuality) -> Array:
        """Return, for each trial, what shrinks its LLR by more than half.

        That is NO_MISMATCH, UNFAMILIAR, or an index into the model's quality features followed by the test's.
        """
        mismatches = np.where(self.compute_familiarity(quality) < _MIN_RELIABILITY, UNFAMILIAR, NO_MISMATCH)
        for first_index, features, indices in (
            (len(QUALITY_FEATURES), quality.test_features, quality.test_indices),
            (0, quality.model_features, quality.model_indices),
        ):
            reliability = self.compute_reliability(features)
            is_mismatched = reliability.min(axis=1)[indices] < _MIN_RELIABILITY
            mismatches = np.where(is_mismatched, first_index + reliability.argmin(axis=1)[indices], mismatches)
        return mismatches

    def find_threshold(self, false_accept_rate: float) -> float:
        """Return the LLR threshold that accepts at most `false_accept_rate` of the calibration's impostor trials.

        It is always positive, so a high rate may not be reached.
        """
        impostor_count = max(self.impostor_count, 1)
        min_rate = max(10 / impostor_count, 0.25 / max(self.impostor_pair_count, 1))
        max_rate = (len(self.top_impostor_llrs) - 1) / impostor_count
        if self.has_enough_speakers and min_rate <= false_accept_rate <= max_rate:
            rejected_llr = self.top_impostor_llrs[int(false_accept_rate * self.impostor_count)]
            return max(float(np.nextafter(rejected_llr, np.inf)), _MIN_RATE_THRESHOLD)
        supported = "no false-accept rate"
        if self.has_enough_speakers and min_rate <= max_rate:
            supported = f"rates from {min_rate:.2g} to {max_rate:.2g}"
        remedy = "calibrate it on more speakers"
        if self.has_enough_speakers and min_rate <= max_rate < false_accept_rate:
            remedy = "give a lower one"
        raise InputError(
            f"the false-accept rate is {false_accept_rate:g}, and the model's trials support {supported}; {remedy}"
        )

    def replace_impostors(self, impostor_llrs: Array, speaker_pair_count: int) -> Calibration:
        """Return a calibration whose `find_threshold` uses these impostor trials."""
        trial_count = len(impostor_llrs)
        stored_count = min(trial_count // 2, max(_MIN_STORED_IMPOSTORS, trial_count // 10))
        top_llrs = np.sort(impostor_llrs)[::-1][:stored_count]
        return replace(
            self,
            impostor_count=trial_count,
            impostor_pair_count=speaker_pair_count,
            top_impostor_llrs=tuple((np.ceil(top_llrs * 1e4) / 1e4).tolist()),
        )


def compute_bayes_threshold(target_prior: float) -> float:
    return math.log((1 - target_prior) / target_prior)


def compute_target_prior(threshold: float) -> float:
    """Return the prior whose Bayes threshold is `threshold`."""
    return math.exp(-np.logaddexp(0, threshold))


def iterate_term_blocks(quality: TrialQuality, max_features: Array) -> Iterator[tuple[slice, Array]]:
    """Yield each block of trials with its (trials, terms) regressors, from features clipped to `max_features`."""
    model_features = np.minimum(quality.model_features, max_features)
    test_features = np.minimum(quality.test_features, max_features)
    for block in split_range(len(quality.model_indices), TRIALS_PER_BLOCK):
        model_terms = model_features[quality.model_indices[block]]
        test_terms = test_features[quality.test_indices[block]]
        yield block, np.column_stack((np.ones(len(model_terms)), model_terms, test_terms, model_terms * test_terms))
