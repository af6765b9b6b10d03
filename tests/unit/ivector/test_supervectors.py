"""The PCA extractor, guided alignment and frame weights, compared with dense float64 formulas."""

from functools import partial

from snrplda.ivector.extractor import Extractor, IvectorEstimator
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.statistics import StatisticsCollector, StatisticsOptions
from snrplda.ivector.total_variability import ExtractorOptions, compute_pca_loadings

import numpy as np
from scipy.special import softmax
from scipy.stats import norm

RELEVANCE = 3.0
RANK = 4
OPTIONS = StatisticsOptions(temperature=2, variance_weight=0.5)


def compute_map_supervector(gmm, frames):
    """Return the supervector of frames whose columns 0 and 1 align, 2 to 4 describe the speaker, and 5 is a weight."""
    whitened = (frames[:, None] - gmm.means) / np.sqrt(gmm.covariances)
    log_densities = norm.logpdf(whitened) - np.log(gmm.covariances) / 2
    log_joint = np.log(gmm.weights) + log_densities[:, :, :2].sum(axis=2)
    posteriors = (softmax(log_joint / OPTIONS.temperature, axis=1) * frames[:, 5:])[:, :, None]
    first_order = whitened[:, :, 2:5]
    second_order = OPTIONS.variance_weight * (first_order**2 - 1)
    sums = (posteriors * np.concatenate((first_order, second_order), axis=2)).sum(axis=0)
    return (sums * np.sqrt(gmm.weights)[:, None] / (posteriors.sum(axis=0) + RELEVANCE)).ravel()


def test_vectors_are_principal_components_of_map_supervectors():
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.full(4, 9))
    gmm = Gmm(weights, 5 + rng.standard_normal((4, 6)), rng.uniform(0.5, 2, (4, 6)), guide_dim=2, is_weighted=True)
    utterances = 5 + rng.standard_normal((60, 80, 6)) + rng.standard_normal((60, 1, 6)) * [0, 0, 3, 2, 0, 0]
    utterances[:, :, 5] = rng.uniform(0.1, 1, (60, 80))
    sources = [partial(np.asarray, frames, np.float32) for frames in utterances]
    collector = StatisticsCollector(gmm, gmm, OPTIONS)
    batches = [partial(collector, sources[start : start + 20]) for start in (0, 20, 40)]
    loadings = compute_pca_loadings(batches, gmm.weights, RANK, ExtractorOptions(iterations=30, relevance=RELEVANCE))
    actual = IvectorEstimator(Extractor(gmm, loadings, OPTIONS, relevance=RELEVANCE))(sources)

    supervectors = [compute_map_supervector(gmm, frames) for frames in utterances]
    left_vectors, singular_values, _ = np.linalg.svd(supervectors, full_matrices=False)
    expected = left_vectors[:, :RANK] * singular_values[:RANK]
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=1e-3 * singular_values[0] ** 2 / 60)
