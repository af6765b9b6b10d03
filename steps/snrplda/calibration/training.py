"""Training a quality-aware calibration, from scratch or from an initial one."""

from dataclasses import dataclass, replace

from snrplda.arrays import Array
from snrplda.calibration.logistic import fit_logistic_regression, has_both_classes
from snrplda.calibration.population import Population
from snrplda.calibration.quality_aware import MIN_CALIBRATION_SPEAKERS, TERM_COUNT, Calibration, iterate_term_blocks
from snrplda.calibration.quality_features import QUALITY_FEATURES, TrialQuality, compute_max_quality_features
from snrplda.calibration.shared_distortion import SharedDistortion
from snrplda.options import option

import numpy as np

EFFECTIVE_TRIALS_PER_SPEAKER = 30  # independent trials that one speaker is equivalent to
_MAX_INHERITED_SPEAKERS = 40  # weight of an initial calibration, relative to the new speakers


@dataclass(frozen=True)
class CalibrationOptions:
    prior: float = option(0.05, "target prior that training weights the trials by", low=1e-6, high=1 - 1e-6)
    prior_std: float = option(
        2.0, "prior standard deviation of the weights of the quality features", low=1e-3, flag="spread"
    )
    shared_prior_std: float = option(
        0.0,
        "prior standard deviation of the offsets for degradations that model and test share; 0 for --spread",
        low=0,
        flag="shared-spread",
    )
    distortion_probability: float = option(
        0.3,
        "assumed probability that both sides of a trial share a severe distortion; 0 ignores that",
        low=0,
        high=0.99,
        flag="distortion-prior",
    )


def estimate_standardization(scores: Array, is_target: Array) -> tuple[float, float]:
    """Return the impostor scores' mean and standard deviation. The latter is floored relative to all `scores`."""
    impostor_scores = scores[~is_target]
    return float(impostor_scores.mean()), max(float(impostor_scores.std()), 0.2 * float(scores.std()), 1e-10)


def train_calibration(
    scores: Array,
    quality: TrialQuality,
    is_target: Array,
    counts: tuple[int, int],
    options: CalibrationOptions,
    initial: Calibration | None = None,
    is_distorted: Array | None = None,
    population: Population | None = None,
) -> Calibration:
    """Return the MAP calibration for trials that all have speech.

    `counts` are the number of speakers with target trials, and that of speaker pairs with impostor trials.
    The prior of the weights is centered on those of `initial` if that has speakers, or else on 0, which gives LLRs of
    0. The trials that `is_distorted` marks train only the allowance for a shared distortion. `population` is the one
    that measured the unfamiliarity in `quality`.
    """
    speaker_count, speaker_pair_count = counts
    if is_distorted is None or not has_both_classes(is_target[~is_distorted]):
        is_distorted = np.zeros(len(scores), bool)
    is_undistorted = ~is_distorted
    calibration = _fit_weights(
        scores[is_undistorted], quality.select_rows(is_undistorted), is_target[is_undistorted], counts, options, initial
    )
    calibration = replace(calibration, population=population)
    if not calibration.has_enough_speakers:
        # Other speakers may need another offset. Small LLRs then keep a Cllr below 1, and saturated ones do not.
        shrinkage_factor = (calibration.speaker_count / MIN_CALIBRATION_SPEAKERS) ** 2
        calibration = replace(calibration, weights=shrinkage_factor * calibration.weights)
    elif not options.distortion_probability:
        calibration = replace(calibration, shared_distortion=None)
    elif has_both_classes(is_target[is_distorted]):
        llrs = calibration.compute_unbounded_llrs(scores[is_distorted], quality.select_rows(is_distorted))
        trial_count = _count_effective_trials(speaker_count, options)
        distortion = SharedDistortion.from_trials(
            options.distortion_probability, llrs, is_target[is_distorted], options.prior, trial_count
        )
        if initial and initial.shared_distortion:
            inherited_count = min(_MAX_INHERITED_SPEAKERS, initial.speaker_count)
            distortion = distortion.interpolate(
                initial.shared_distortion, inherited_count / (inherited_count + speaker_count)
            )
        calibration = replace(calibration, shared_distortion=distortion)
    is_impostor = is_undistorted & ~is_target
    if is_impostor.sum() < calibration.impostor_count:  # `initial` has the larger sample of impostors
        return calibration
    return calibration.replace_impostors(calibration.compute_llrs(scores, quality)[is_impostor], speaker_pair_count)


def _count_effective_trials(speaker_count: int, options: CalibrationOptions) -> float:
    return EFFECTIVE_TRIALS_PER_SPEAKER * speaker_count / min(options.prior, 1 - options.prior)


def _fit_weights(
    scores: Array,
    quality: TrialQuality,
    is_target: Array,
    counts: tuple[int, int],
    options: CalibrationOptions,
    initial: Calibration | None,
) -> Calibration:
    speaker_count, speaker_pair_count = counts
    max_features = compute_max_quality_features(quality)
    if initial and initial.speaker_count:
        inherited_fraction = min(_MAX_INHERITED_SPEAKERS / initial.speaker_count, 1)
        base = replace(
            initial,
            precision=inherited_fraction * initial.precision,
            max_quality_features=np.maximum(max_features, initial.max_quality_features),
            speaker_count=initial.speaker_count + speaker_count,
            speaker_pair_count=initial.speaker_pair_count + speaker_pair_count,
        )
    else:
        score_mean, score_std = estimate_standardization(scores, is_target)
        weights = np.zeros((2, TERM_COUNT))
        precision = _make_prior_precision(options)
        base = Calibration(weights, precision, score_mean, score_std, max_features, speaker_count, speaker_pair_count)

    design = np.empty((len(scores), base.weights.size), np.float32)
    for block, terms in iterate_term_blocks(quality, base.max_quality_features):
        standardized_scores = (scores[block] - base.score_mean) / base.score_std
        design[block] = np.hstack((terms, terms * standardized_scores[:, None]))
    effective_trial_count = _count_effective_trials(speaker_count, options)
    weights, hessian = fit_logistic_regression(
        design, is_target, options.prior, base.precision / effective_trial_count, base.weights.ravel()
    )
    return replace(base, weights=weights.reshape(base.weights.shape), precision=hessian * effective_trial_count)


def _make_prior_precision(options: CalibrationOptions) -> Array:
    """Return the diagonal precision matrix of the flattened weights."""
    term_stds = np.r_[1, np.full(TERM_COUNT - 1, options.prior_std / 4)]
    stds = term_stds * np.array([[8], [2]])  # of b and of a
    stds[0, -len(QUALITY_FEATURES) :] = 2 * (options.shared_prior_std or options.prior_std)
    return np.diag(stds.ravel() ** -2.0)
