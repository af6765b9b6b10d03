"""Adapting a calibration to a new domain from a few speakers: a new slope and offset, if cross-validation agrees."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from snrplda.arrays import Array, make_rng
from snrplda.calibration.logistic import compute_cllr, fit_logistic_regression, has_both_classes
from snrplda.calibration.quality_aware import (
    MIN_CALIBRATION_SPEAKERS,
    TERM_COUNT,
    Calibration,
)
from snrplda.calibration.quality_features import TrialQuality, compute_max_quality_features
from snrplda.calibration.training import EFFECTIVE_TRIALS_PER_SPEAKER, estimate_standardization

import numpy as np

_SPLIT_COUNT = 24
_HELD_OUT_FRACTION = 0.3  # of the speakers
_MIN_CROSS_VALIDATION_SPEAKERS = 6
_MIN_IMPROVED_FRACTION = 0.75  # of the splits, in which the new calibration must have the lower Cllr
_HARD_IMPOSTOR_FRACTION = 0.7


class InDomainTrials(NamedTuple):
    """Labeled trials from the domain to calibrate for, all with speech."""

    scores: Array  # (trials,) before any calibration
    quality: TrialQuality
    is_target: Array  # (trials,)
    model_speakers: Array  # (trials,) speaker indices
    test_speakers: Array  # (trials,)

    @property
    def has_both_classes(self) -> bool:
        return has_both_classes(self.is_target)

    @property
    def speaker_pair_count(self) -> int:
        return self.count_speakers()[1]

    def count_speakers(self) -> tuple[int, int]:
        """Return the number of speakers with target trials, and that of speaker pairs with impostor trials."""
        pair_keys = self._encode_speaker_pairs()
        return len(np.unique(self.model_speakers[self.is_target])), len(np.unique(pair_keys[~self.is_target]))

    def select_rows(self, rows: Array) -> InDomainTrials:
        return InDomainTrials(
            self.scores[rows],
            self.quality.select_rows(rows),
            self.is_target[rows],
            self.model_speakers[rows],
            self.test_speakers[rows],
        )

    def compute_llrs(self, calibration: Calibration | None) -> Array:
        """Return the calibrated scores, or the raw ones if `calibration` is None."""
        return calibration.compute_llrs(self.scores, self.quality) if calibration else self.scores

    def find_hard_trials(self) -> Array:
        """Return a mask without the least similar speaker pairs, which are mostly cross-gender and too easy."""
        pair_indices = np.unique(self._encode_speaker_pairs(), return_inverse=True)[1]
        mean_pair_scores = np.bincount(pair_indices, self.scores) / np.bincount(pair_indices)
        similarities = mean_pair_scores[pair_indices]
        min_similarity = np.quantile(similarities[~self.is_target], 1 - _HARD_IMPOSTOR_FRACTION)
        return self.is_target | (similarities >= min_similarity)

    def _encode_speaker_pairs(self) -> Array:
        """Return a (trials,) integer that identifies each trial's unordered pair of speakers."""
        stride = max(self.model_speakers.max(), self.test_speakers.max()) + 1
        lower_speakers = np.minimum(self.model_speakers, self.test_speakers).astype(np.int64)
        return lower_speakers * stride + np.maximum(self.model_speakers, self.test_speakers)


class RecalibrationResult(NamedTuple):
    calibration: Calibration | None  # None if the old one should stay
    reason: str  # why it should stay
    is_target: Array  # of the trials among held-out speakers
    llrs_before: Array  # their LLRs with the old calibration
    llrs_after: Array  # and with the one to use


class _HeldOutLlrs(NamedTuple):
    """The LLRs of held-out trials, with the old calibration and with the one fitted on the other speakers."""

    is_target: Array
    before: Array
    after: Array
    is_fitted: Array  # whether the trial is of the type that the fit uses

    @property
    def is_improved(self) -> bool:
        is_impostor = ~self.is_target & self.is_fitted
        cllr_before = compute_cllr(self.before[self.is_target], self.before[is_impostor])
        cllr_after = compute_cllr(self.after[self.is_target], self.after[is_impostor])
        return cllr_after < cllr_before


def adapt_calibration(
    trials: InDomainTrials, old_calibration: Calibration | None, has_genders: bool = True
) -> RecalibrationResult:
    """Return a calibration fitted on `trials`, with its cross-validated LLRs.

    An `old_calibration` that has enough speakers is replaced only if the Cllr of held-out speakers clearly falls.
    Unless the trials are known to stay within a gender, the fit leaves out the easiest impostors.
    """
    is_fitted = np.ones(len(trials.scores), bool) if has_genders else trials.find_hard_trials()
    speakers = np.unique(trials.model_speakers[trials.is_target])
    splits = list(_cross_validate_calibration(trials, is_fitted, speakers, old_calibration))
    if not splits:
        reason = (
            f"{len(speakers)} speakers are too few to fit on some and judge on others; "
            f"give {MIN_CALIBRATION_SPEAKERS} or more"
        )
        llrs = trials.compute_llrs(old_calibration)
        return RecalibrationResult(None, reason, trials.is_target, llrs, llrs)
    pooled = _HeldOutLlrs(*map(np.concatenate, zip(*splits)))
    improved_fraction = np.mean([split.is_improved for split in splits])
    is_clearly_better = improved_fraction >= _MIN_IMPROVED_FRACTION and pooled.is_improved
    if old_calibration and old_calibration.has_enough_speakers and not is_clearly_better:
        reason = "a new calibration would not clearly help on these speakers"
        return RecalibrationResult(None, reason, pooled.is_target, pooled.before, pooled.before)
    trials = trials.select_rows(is_fitted)
    calibration = _fit_slope_and_offset(trials, old_calibration)
    impostor_llrs = trials.compute_llrs(calibration)[~trials.is_target]
    calibration = calibration.replace_impostors(impostor_llrs, trials.speaker_pair_count)
    return RecalibrationResult(calibration, "", pooled.is_target, pooled.before, pooled.after)


def _cross_validate_calibration(
    trials: InDomainTrials, is_fitted: Array, speakers: Array, old_calibration: Calibration | None
) -> Iterator[_HeldOutLlrs]:
    """Yield the result of each random split of `speakers` that has both classes of trials on either side."""
    if len(speakers) < _MIN_CROSS_VALIDATION_SPEAKERS:
        return
    rng = make_rng("recalibration")
    held_out_count = max(round(_HELD_OUT_FRACTION * len(speakers)), 2)
    for _ in range(_SPLIT_COUNT):
        held_out_speakers = rng.permutation(speakers)[:held_out_count]
        is_model_held_out = np.isin(trials.model_speakers, held_out_speakers)
        is_test_held_out = np.isin(trials.test_speakers, held_out_speakers)
        training = trials.select_rows(~is_model_held_out & ~is_test_held_out & is_fitted)
        is_held_out = is_model_held_out & is_test_held_out
        held_out = trials.select_rows(is_held_out)
        if training.has_both_classes and trials.select_rows(is_held_out & is_fitted).has_both_classes:
            calibration = _fit_slope_and_offset(training, old_calibration)
            yield _HeldOutLlrs(
                held_out.is_target,
                held_out.compute_llrs(old_calibration),
                held_out.compute_llrs(calibration),
                is_fitted[is_held_out],
            )


def _fit_slope_and_offset(trials: InDomainTrials, old_calibration: Calibration | None) -> Calibration:
    """Return an affine map of the old LLRs, which keeps their dependence on the quality features.

    The allowance for a shared distortion stays, unless it would reject most of the targets that pass without it.
    """
    speaker_count, speaker_pair_count = trials.count_speakers()
    max_features = compute_max_quality_features(trials.quality)
    if old_calibration and old_calibration.has_enough_speakers:
        base = replace(
            old_calibration,
            max_quality_features=np.maximum(old_calibration.max_quality_features, max_features),
            speaker_count=old_calibration.speaker_count + speaker_count,
            speaker_pair_count=old_calibration.speaker_pair_count + speaker_pair_count,
            false_accept_rate=0,  # its threshold depends on the old LLRs
        )
    else:
        identity_weights = np.zeros((2, TERM_COUNT))
        identity_weights[1, 0] = 1
        precision = np.eye(2 * TERM_COUNT)
        base = Calibration(identity_weights, precision, 0.0, 1.0, max_features, speaker_count, speaker_pair_count)
        if old_calibration:
            base = replace(base, population=old_calibration.population, system_id=old_calibration.system_id)
    llrs = base.compute_unbounded_llrs(trials.scores, trials.quality)
    llr_mean, llr_std = estimate_standardization(llrs, trials.is_target)
    design = np.column_stack((np.ones(len(llrs)), (llrs - llr_mean) / llr_std))
    penalty = np.diag([8.0**-2, 2.0**-2]) / (2 * EFFECTIVE_TRIALS_PER_SPEAKER * speaker_count)
    offset, standardized_slope = fit_logistic_regression(design, trials.is_target, 0.5, penalty, np.zeros(2))[0]
    slope = max(standardized_slope, 1e-3) / llr_std
    weights = base.weights * slope
    weights[0, 0] += offset - slope * llr_mean
    calibration = replace(base, weights=weights).raise_unfamiliarity_threshold(trials.quality)
    without_allowance = replace(calibration, shared_distortion=None)
    targets = trials.select_rows(trials.is_target)
    accepted_count, max_accepted_count = (
        np.sum(targets.compute_llrs(candidate) >= candidate.threshold) for candidate in (calibration, without_allowance)
    )
    return calibration if 2 * accepted_count > max_accepted_count else without_allowance
