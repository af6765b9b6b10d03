"""The log odds that two clusters of one recording are one speaker.

A threshold on their cosine would split speakers, because the cosine of short clusters is lower. So this is a logistic
regression that also knows their durations, the recording's bandwidth, and what the segmentation network decided.
"""

from dataclasses import dataclass

from snrplda.arrays import Array

import numpy as np

FEATURE_COUNT = 8


@dataclass(frozen=True)
class MergeModel:
    weights: Array  # (FEATURE_COUNT,)

    def compute_log_odds(self, features: Array) -> Array:
        return features @ self.weights


def compute_merge_features(
    cosines: Array, first_seconds: float, second_seconds: Array, link_weights: Array, is_narrowband: bool
) -> Array:
    """Return the (pairs, FEATURE_COUNT) features of one cluster against several others.

    `link_weights` is (2, pairs): how much of their speech has the same local speaker, and how much has different ones.
    """
    first_uncertainty = 1 / np.sqrt(first_seconds + 0.5)
    second_uncertainty = 1 / np.sqrt(second_seconds + 0.5)
    max_uncertainty = np.maximum(first_uncertainty, second_uncertainty)
    min_uncertainty = np.minimum(first_uncertainty, second_uncertainty)
    link_fractions = link_weights / (link_weights.sum(axis=0) + 1)
    constant = np.ones_like(cosines)
    duration_features = (max_uncertainty, min_uncertainty, cosines * max_uncertainty)
    return np.column_stack((constant, cosines, *duration_features, *link_fractions, constant * is_narrowband))
