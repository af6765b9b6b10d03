"""Linear and logistic-regression fusion (Pang and Mak, section 4)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from snrplda.arrays import Array, split_range
from snrplda.calibration.logistic import TRIALS_PER_BLOCK, fit_logistic_regression
from snrplda.calibration.routing import Router
from snrplda.errors import InputError
from snrplda.options import option
from snrplda.trials import Scores

import numpy as np

_MAX_STANDARDIZATION_TRIALS = 100_000  # sampled for the mean and the standard deviation of quality features


@dataclass(frozen=True)
class FusionOptions:
    method: Literal["logistic", "linear"] = option(
        "logistic", "logistic: Eq. 12; linear: Eq. 10, weights that sum to 1"
    )
    weights: tuple[float, ...] = option((), "linear weights, the last of which may be omitted; by default trained")
    prior: float = option(0.5, "target prior that training weights the trials by", low=1e-6, high=1 - 1e-6)
    penalty: float = option(1e-5, "L2 penalty on standardized weights, which keeps separable scores finite", low=1e-12)
    quality_tables: tuple[Literal["utt2snr", "utt2speech"], ...] = option(
        (), "quality measures of the test on which the offset and the weights may depend", flag="side-info"
    )
    use_quality_offsets: bool = option(
        True, "if false, --side-info changes only the weights: a score's magnitude, not its sign", flag="side-offsets"
    )


@dataclass(frozen=True)
class Fusion:
    """score = qᵀ W s, where s is 1 and the systems' scores, and q is 1 and the test's quality features."""

    weights: Array  # (1 + quality features, 1 + systems): W
    quality_tables: tuple[str, ...] = ()
    quality_ranges: tuple[tuple[float, ...], ...] = ()  # (low, high) in training; measures are clipped to it

    @property
    def system_count(self) -> int:
        return self.weights.shape[1] - 1

    def compute_quality_features(self, quality_measures: Mapping[str, Array], test_count: int) -> Array:
        """Return q for each test, as a (tests, 1 + quality features) array."""
        columns = [np.ones(test_count)]
        for table, (low, high) in zip(self.quality_tables, self.quality_ranges):
            values = np.clip(quality_measures[table], low, high)
            columns.append(np.log(values + 0.1) if table == "utt2speech" else values)
        return np.column_stack(columns)

    def compute_coefficients(self, quality_measures: Mapping[str, Array], test_count: int) -> Array:
        """Return a (tests, 1 + systems) array: the offset, and the weight of each system."""
        return self.compute_quality_features(quality_measures, test_count) @ self.weights


Combiner = Fusion | Router


def fuse_scores(
    combiner: Combiner, system_scores: Sequence[Scores], test_indices: Array, quality_measures: Mapping[str, Array]
) -> Scores:
    """Return one score per trial. `test_indices` gives each trial's row in the arrays of `quality_measures`."""
    if len(system_scores) != combiner.system_count:
        raise InputError(
            f"the model combines {combiner.system_count} systems, and {len(system_scores)} score files are given"
        )
    coefficients = combiner.compute_coefficients(quality_measures, _count_tests(test_indices, quality_measures))
    fused = coefficients[test_indices, 0]
    for column, scores in enumerate(system_scores, 1):
        fused += coefficients[test_indices, column] * scores.values
    return Scores.from_unmasked(fused, _has_speech_in_any(system_scores))


def make_linear_fusion(weights: tuple[float, ...], system_count: int) -> Fusion:
    """Return the fusion of Eq. 10. If the last weight is omitted, it makes the weights sum to 1."""
    if len(weights) not in (system_count, system_count - 1):
        raise InputError(f"{system_count} systems need {system_count} --weights, or one fewer, not {len(weights)}")
    if len(weights) < system_count:
        weights = (*weights, 1 - sum(weights))
    return Fusion(np.array([[0, *weights]], float))


def train_fusion(
    system_scores: Sequence[Scores],
    is_target: Array,
    test_indices: Array,
    quality_measures: Mapping[str, Array],
    options: FusionOptions,
) -> Fusion:
    """Return the fusion fitted on the trials that have speech.

    `is_target` and `test_indices` are (trials,). The latter gives each trial's row in the arrays of `quality_measures`.
    """
    rows = np.flatnonzero(_has_speech_in_any(system_scores))
    if is_target[rows].all() or not is_target[rows].any():
        raise InputError(
            f"fusion needs both target and non-target trials, and {is_target[rows].sum()} of the {len(rows)} "
            "with speech are targets"
        )
    score_columns = [scores.values for scores in system_scores]
    tables = options.quality_tables if options.method == "logistic" else ()
    ranges = tuple(_estimate_range(quality_measures[table][test_indices[rows]]) for table in tables)
    fusion = Fusion(np.zeros((1 + len(tables), 1 + len(score_columns))), tables, ranges)
    quality_features = fusion.compute_quality_features(quality_measures, _count_tests(test_indices, quality_measures))

    # With standardized inputs, the penalty has the same effect at any scale of scores.
    sampled_rows = rows[:: len(rows) // _MAX_STANDARDIZATION_TRIALS + 1]
    quality_transform = _fit_standardization(quality_features[test_indices[sampled_rows], 1:].T)
    score_transform = _fit_standardization(score_columns)
    is_trainable = np.ones(fusion.weights.shape, bool)
    if tables and not options.use_quality_offsets:
        score_transform[0, 1:] = 0  # the scores stay uncentered, so that they are scaled about 0
        is_trainable[1:, 0] = False
    quality_features = quality_features @ quality_transform

    design = np.empty((len(rows), is_trainable.sum()), np.float32)
    for block in split_range(len(rows), TRIALS_PER_BLOCK):
        block_rows = rows[block]
        block_columns = [np.ones(len(block_rows)), *(column[block_rows] for column in score_columns)]
        block_scores = np.column_stack(block_columns) @ score_transform
        products = quality_features[test_indices[block_rows], :, None] * block_scores[:, None]
        design[block] = products[:, is_trainable]

    weights = np.zeros(is_trainable.shape)
    weights[is_trainable] = _fit_weights(design, is_target[rows], options)
    weights = quality_transform @ weights @ score_transform.T
    if options.method == "logistic":
        return replace(fusion, weights=weights)
    positive_weights = np.maximum(weights[0, 1:], 1e-12)
    return make_linear_fusion(tuple(positive_weights / positive_weights.sum()), len(score_columns))


def _fit_weights(design: Array, is_target: Array, options: FusionOptions) -> Array:
    """Return the weight of each column of `design`. The first is the offset, which has almost no penalty."""
    weight_count = design.shape[1]
    relative_penalties = np.diag(np.r_[1e-6, np.ones(weight_count - 1)])
    penalty = options.penalty * min(options.prior, 1 - options.prior) * relative_penalties
    return fit_logistic_regression(design, is_target, options.prior, penalty, np.zeros(weight_count))[0]


def _fit_standardization(variables: Sequence[Array] | Array) -> Array:
    """Return the matrix that maps rows [1, x] to [1, (x - mean) / std]. A constant variable maps to 0."""
    matrix = np.eye(1 + len(variables))
    for column, values in enumerate(variables, 1):
        scale = 1 / values.std() if np.ptp(values) else 0
        matrix[0, column] = -values.mean() * scale
        matrix[column, column] = scale
    return matrix


def _estimate_range(values: Array) -> tuple[float, ...]:
    """Return the 1st and the 99th percentile."""
    return tuple(np.quantile(values, (0.01, 0.99)).tolist())


def _count_tests(test_indices: Array, quality_measures: Mapping[str, Array]) -> int:
    if quality_measures:
        return len(next(iter(quality_measures.values())))
    return int(test_indices.max()) + 1


def _has_speech_in_any(system_scores: Sequence[Scores]) -> Array:
    return np.logical_or.reduce([scores.has_speech for scores in system_scores])
