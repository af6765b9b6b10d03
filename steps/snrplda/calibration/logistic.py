"""Prior-weighted logistic regression with a Gaussian prior on the weights."""

from snrplda.arrays import Array, split_range

import numpy as np

TRIALS_PER_BLOCK = 1 << 15
_MAX_NEWTON_STEPS = 100
_MAX_TRIALS_WITHOUT_WARM_START = 1 << 20


def compute_cllr(target_llrs: Array, nontarget_llrs: Array) -> float:
    """Return the cross-entropy of log-likelihood ratios at a prior of 0.5, in bits."""
    target_loss = _compute_softplus(-target_llrs).mean()
    nontarget_loss = _compute_softplus(nontarget_llrs).mean()
    return float((target_loss + nontarget_loss) / (2 * np.log(2)))


def has_both_classes(is_target: Array) -> bool:
    """Return whether there are target and non-target trials, as a fit requires."""
    return bool(is_target.any() and not is_target.all())


def fit_logistic_regression(
    design: Array, is_target: Array, prior: float, penalty: Array, initial_weights: Array
) -> tuple[Array, Array]:
    """Return the w that minimizes the cross-entropy plus (w − w₀)ᵀ penalty (w − w₀) / 2, and the Hessian there.

    `design` is (trials, weights), `prior` is the target prior, and w₀ is `initial_weights`. This is Newton's method,
    which halves any step that does not lower the loss.
    """
    class_weights = np.array([(1 - prior) / (~is_target).sum(), prior / is_target.sum()])
    prior_log_odds = np.log(prior / (1 - prior))

    def evaluate_objective(weights: Array) -> tuple[float, Array, Array]:
        """Return the loss, its gradient and its Hessian."""
        offset = weights - initial_weights
        loss = offset @ penalty @ offset / 2
        gradient = penalty @ offset
        hessian = penalty.copy()
        for block in split_range(len(design), TRIALS_PER_BLOCK):
            features = design[block].T.astype(float, order="C")
            signs = 2.0 * is_target[block] - 1
            trial_weights = class_weights[is_target[block].astype(np.intp)]
            margins = signs * (weights @ features + prior_log_odds)
            losses = _compute_softplus(-margins)
            true_label_posteriors = np.exp(-losses)
            weighted_errors = trial_weights * (1 - true_label_posteriors)
            loss += trial_weights @ losses
            gradient -= features @ (weighted_errors * signs)
            hessian += features * (weighted_errors * true_label_posteriors) @ features.T
        return float(loss), gradient, hessian

    weights = initial_weights
    if len(design) > _MAX_TRIALS_WITHOUT_WARM_START:  # after a fit on a sample, few steps need all of the trials
        rows = np.concatenate([_subsample_rows(is_target), _subsample_rows(~is_target)])
        weights = fit_logistic_regression(design[rows], is_target[rows], prior, penalty, initial_weights)[0]
    loss, gradient, hessian = evaluate_objective(weights)
    step = np.linalg.solve(hessian, gradient)
    for _ in range(_MAX_NEWTON_STEPS):
        if step @ gradient < 1e-13:
            break
        new_weights = weights - step
        new_loss, new_gradient, new_hessian = evaluate_objective(new_weights)
        if new_loss < loss:
            weights = new_weights
            loss = new_loss
            gradient = new_gradient
            hessian = new_hessian
            step = np.linalg.solve(hessian, gradient)
        else:
            step /= 2
    return weights, hessian


def _subsample_rows(mask: Array) -> Array:
    """Return evenly spaced rows where `mask` is true: at most an eighth of `_MAX_TRIALS_WITHOUT_WARM_START`."""
    rows = np.flatnonzero(mask)
    return rows[:: len(rows) * 8 // _MAX_TRIALS_WITHOUT_WARM_START + 1]


def _compute_softplus(values: Array) -> Array:
    """Return log(1 + exp(values)), several times as fast as np.logaddexp."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))
