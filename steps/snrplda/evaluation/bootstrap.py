"""Confidence intervals for the EER, by resampling speakers with replacement on both sides of the trials."""

from snrplda.arrays import Array, make_rng, split_range
from snrplda.trials import Trials

import numpy as np

_MAX_TRIALS_PER_CLASS = 300_000  # beyond this, the choice of trials matters far less than the choice of speakers
_VALUES_PER_BLOCK = 1 << 20


class SpeakerBootstrap:
    """A fixed set of speaker resamplings. Every call uses the same, so two systems' replicates can be subtracted.

    `known_test_speakers` (test_count,) are speaker indices of the tests, if more is known than the labels imply.
    """

    def __init__(self, trials: Trials, replicate_count: int, known_test_speakers: Array | None = None) -> None:
        self.trials = trials
        self.model_speakers, self.test_speakers = trials.infer_speakers(known_test_speakers)
        target_speakers = self.model_speakers[trials.model_indices[trials.is_target]]
        self.speaker_count = len(np.unique(target_speakers))  # of those who have a target trial

        population_size = int(max(self.model_speakers.max(), self.test_speakers.max())) + 1
        rng = make_rng("bootstrap")
        self.draw_counts = np.empty((population_size, replicate_count), np.uint8)
        for replicate_index in range(replicate_count):
            drawn_speakers = rng.integers(population_size, size=population_size)
            self.draw_counts[:, replicate_index] = np.bincount(drawn_speakers, minlength=population_size)

    def compute_eers(self, scores: Array, rows: Array, eer: float) -> Array:
        """Return (replicate_count,) EERs in percent; NaN for a replicate that lacks targets or non-targets.

        `scores` (trial_count,) covers all trials. `rows` selects those to evaluate, and `eer` is theirs in percent.
        """
        is_target = self.trials.is_target[rows]
        target_rows = _subsample_rows(rows[is_target])
        nontarget_rows = _subsample_rows(rows[~is_target])

        # A replicate's EER threshold lies near the original one, so the grid is fine there and coarse elsewhere.
        central_error_rate = max(eer / 100, 1 / len(target_rows))
        error_rates = np.clip(central_error_rate * np.exp2(np.linspace(-2, 2, 81) ** 3), 0, 1)
        target_quantiles = np.quantile(scores[target_rows], error_rates)
        nontarget_quantiles = np.quantile(scores[nontarget_rows], 1 - error_rates)
        thresholds = np.unique(np.r_[target_quantiles, nontarget_quantiles])

        miss_rates = self.compute_rejection_rates(thresholds, scores, target_rows)
        true_rejection_rates = self.compute_rejection_rates(thresholds, scores, nontarget_rows)
        return 100 * np.array(list(map(_interpolate_eer, miss_rates, true_rejection_rates, strict=True)))

    def compute_rejection_rates(self, thresholds: Array, scores: Array, rows: Array) -> Array:
        """Return the weighted fraction of `rows` that score below each threshold, and below -inf and +inf.

        The shape is (replicate_count, threshold_count + 2).
        """
        from scipy.sparse import csc_array

        population_size, replicate_count = self.draw_counts.shape
        model_speakers = self.model_speakers[self.trials.model_indices[rows]]
        test_speakers = self.test_speakers[self.trials.test_indices[rows]]
        pair_keys, pair_indices = np.unique(model_speakers * population_size + test_speakers, return_inverse=True)
        model_speakers, test_speakers = np.divmod(pair_keys, population_size)  # now one for each pair of speakers

        bin_count = len(thresholds) + 2
        bin_indices = 1 + np.searchsorted(thresholds, scores[rows], side="right")
        pair_histograms = csc_array(
            (np.ones(len(rows), np.float32), (bin_indices, pair_indices)), (bin_count, len(pair_keys))
        )
        histograms = np.zeros((bin_count, replicate_count))
        for block in split_range(len(pair_keys), _VALUES_PER_BLOCK // replicate_count):
            # A target trial counts once for each draw of its speaker, and a non-target trial for each pair of draws.
            test_draw_counts = self.draw_counts[test_speakers[block]]
            test_draw_counts[model_speakers[block] == test_speakers[block]] = 1
            pair_weights = np.multiply(self.draw_counts[model_speakers[block]], test_draw_counts, dtype=np.float32)
            histograms += pair_histograms[:, block] @ pair_weights

        cumulative_counts = np.cumsum(histograms.T, axis=1)
        with np.errstate(invalid="ignore"):
            return cumulative_counts / cumulative_counts[:, -1:]


def compute_confidence_interval(replicates: Array) -> list[float]:
    """Return [lower, upper], the central 95% of the finite `replicates`, or [] if none is finite."""
    finite_replicates = replicates[np.isfinite(replicates)]
    if not len(finite_replicates):
        return []
    return np.quantile(finite_replicates, (0.025, 0.975)).tolist()


def compute_error_interval(replicates: Array, trial_count: int, max_percent: float = 100) -> list[float]:
    """Return the confidence interval of an error rate in percent, which was measured on `trial_count` trials."""
    interval = compute_confidence_interval(replicates)
    if interval:
        # If the trials have no errors, neither has any replicate. The rule of three bounds the unobserved errors.
        interval[1] = max(interval[1], min(300 / trial_count, max_percent))
    return interval


def compute_eer_interval(replicates: Array, smaller_class_size: int) -> list[float]:
    """Return the confidence interval of an EER in percent, whose smaller class has this many trials."""
    return compute_error_interval(replicates, 2 * smaller_class_size, max_percent=50)


def _interpolate_eer(miss_rates: Array, true_rejection_rates: Array) -> float:
    if not np.isfinite(miss_rates[-1] + true_rejection_rates[-1]):
        return np.nan
    return float(np.interp(0, miss_rates + true_rejection_rates - 1, miss_rates))


def _subsample_rows(rows: Array) -> Array:
    if len(rows) <= _MAX_TRIALS_PER_CLASS:
        return rows
    return rows[make_rng("thinning").integers(len(rows), size=_MAX_TRIALS_PER_CLASS)]
