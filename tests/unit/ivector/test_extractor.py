"""Total variability, compared with the dense float64 formulas and with a known subspace."""

import logging
from functools import cache, partial
from types import SimpleNamespace

from snrplda.errors import InputError
from snrplda.io import models, tables
from snrplda.io.checkpoint import open_scratch_directory
from snrplda.ivector.extractor import Extractor, IvectorEstimator
from snrplda.ivector.extractor_training import ExtractorTrainer
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.statistics import StatisticsCollector, StatisticsOptions
from snrplda.ivector.total_variability import ExtractorOptions, choose_rank, initialize_loadings, run_em_iteration
from snrplda.runtime.jobs import Jobs

import numpy as np
import pytest
from helpers import run_step
from scipy.linalg import block_diag
from scipy.special import softmax
from scipy.stats import multivariate_normal

COMPONENT_COUNT = 5
DIM = 3
SUPERVECTOR_DIM = COMPONENT_COUNT * DIM

for_both_covariance_types = pytest.mark.parametrize("is_full", [False, True], ids=["diag", "full"])


def make_random_gmm(rng, is_full, mean_std):
    factors = rng.normal(size=(COMPONENT_COUNT, DIM, 12)) / np.sqrt(12)
    weights = rng.dirichlet(np.full(COMPONENT_COUNT, 9))
    gmm = Gmm(weights, mean_std * rng.normal(size=(COMPONENT_COUNT, DIM)), factors @ factors.mT)
    return gmm if is_full else gmm.to_diagonal()


def draw_utterances(rng, gmm, matrix, frame_counts):
    """Return a frame source for each frame count, drawn from the supervector m + Tw, where T is `matrix`."""
    factors = np.linalg.cholesky(gmm.to_full().covariances)
    sources = []
    for frame_count in frame_counts:
        means = gmm.means + (matrix @ rng.normal(size=matrix.shape[1])).reshape(COMPONENT_COUNT, DIM)
        component_indices = rng.choice(COMPONENT_COUNT, frame_count, p=gmm.weights)
        noise = (factors[component_indices] @ rng.normal(size=(frame_count, DIM, 1)))[:, :, 0]
        frames = (means[component_indices] + noise).astype(np.float32)
        sources.append(frames.copy)
    return sources


def unwhiten_loadings(gmm, loadings):
    """Return T in the feature space, as a (SUPERVECTOR_DIM, rank) matrix."""
    whiteners = gmm.compute_whiteners()
    if not gmm.is_full:
        whiteners = whiteners[:, None] * np.eye(DIM)
    return np.linalg.solve(block_diag(*whiteners).T, loadings.reshape(SUPERVECTOR_DIM, -1))


def compute_dense_posterior(gmm, matrix, frames, posterior_scale=1.0):
    """Return the precision of w, and the product of that precision with its mean."""
    covariances = gmm.to_full().covariances
    log_densities = np.array(
        [multivariate_normal(mean, cov).logpdf(frames) for mean, cov in zip(gmm.means, covariances)]
    )
    log_joint = np.log(gmm.weights)[:, None] + log_densities.reshape(COMPONENT_COUNT, -1)
    posteriors = posterior_scale * softmax(log_joint, axis=0)
    counts = posteriors.sum(axis=1)
    sums = posteriors @ frames - counts[:, None] * gmm.means
    projection = matrix.T @ np.linalg.inv(block_diag(*covariances))
    precision = np.eye(matrix.shape[1]) + projection * np.repeat(counts, DIM) @ matrix
    return precision, projection @ sums.ravel()


def collect_batches(gmm, sources):
    """Return three sources of statistics, which together cover `sources`."""
    collector = StatisticsCollector(gmm, gmm, StatisticsOptions())
    return [cache(partial(collector, sources[start::3])) for start in range(3)]


def run_em(batches, loadings, iteration_count):
    """Return the final loadings, and the objective before each iteration."""
    objectives = []
    for _ in range(iteration_count):
        loadings, objective = run_em_iteration(loadings, [batches[:1], batches[1:]])
        objectives.append(objective)
    return loadings, np.array(objectives)


def assert_similar_covariance(actual_matrix, expected_matrix):
    """Compare TTᵀ, since T is determined only up to a rotation."""
    expected = expected_matrix @ expected_matrix.T
    assert np.linalg.norm(actual_matrix @ actual_matrix.T - expected) < 0.1 * np.linalg.norm(expected)


@for_both_covariance_types
@pytest.mark.parametrize(("rank", "posterior_scale"), [(1, 1.0), (4, 1.0), (7, 0.3)])  # odd ranks pack differently
def test_ivectors_match_dense_formula(is_full, rank, posterior_scale):
    rng = np.random.default_rng(0)
    gmm = make_random_gmm(rng, is_full, mean_std=1.5)
    loadings = rng.normal(size=(COMPONENT_COUNT, DIM, rank)) / 3
    matrix = unwhiten_loadings(gmm, loadings)
    sources = draw_utterances(rng, gmm, matrix, [0, 1, 40, 5000])
    actual = IvectorEstimator(Extractor(gmm, loadings, StatisticsOptions(posterior_scale=posterior_scale)))(sources)
    assert not actual[0].any()
    for ivector, read_frames in zip(actual[1:], sources[1:], strict=True):
        precision, linear_term = compute_dense_posterior(gmm, matrix, read_frames(), posterior_scale)
        np.testing.assert_allclose(ivector, np.linalg.solve(precision, linear_term), atol=1e-3)


@for_both_covariance_types
def test_em_never_lowers_objective(is_full):
    rng = np.random.default_rng(1)
    gmm = make_random_gmm(rng, is_full, mean_std=2)
    initial_loadings = rng.normal(size=(COMPONENT_COUNT, DIM, 3))
    true_matrix = rng.normal(size=(SUPERVECTOR_DIM, 4)) / 3
    frame_counts = rng.integers(5, 80, 40)
    sources = draw_utterances(rng, gmm, true_matrix, frame_counts)
    _, objectives = run_em(collect_batches(gmm, sources), initial_loadings, 12)

    initial_matrix = unwhiten_loadings(gmm, initial_loadings)
    initial_gain = 0.0
    for read_frames in sources:
        precision, linear_term = compute_dense_posterior(gmm, initial_matrix, read_frames())
        mean = np.linalg.solve(precision, linear_term)
        initial_gain += (linear_term @ mean - np.linalg.slogdet(precision).logabsdet) / 2
    assert objectives[0] == pytest.approx(initial_gain / frame_counts.sum(), abs=1e-4)
    assert np.diff(objectives).min() > -1e-5
    assert objectives[-1] > objectives[0] + 0.1


@for_both_covariance_types
def test_em_recovers_known_subspace_and_its_scale(is_full):
    rng = np.random.default_rng(2)
    gmm = make_random_gmm(rng, is_full, mean_std=15)
    true_matrix = rng.normal(size=(SUPERVECTOR_DIM, 2)) / 2
    batches = collect_batches(gmm, draw_utterances(rng, gmm, true_matrix, [60] * 1200))
    loadings, _ = run_em(batches, initialize_loadings(batches, rank=2, seed=0), 5)
    assert_similar_covariance(unwhiten_loadings(gmm, loadings), true_matrix)


def test_em_tolerates_empty_component_and_rank_above_utterance_count():
    rng = np.random.default_rng(3)
    gmm = make_random_gmm(rng, is_full=False, mean_std=3)
    sources = draw_utterances(rng, gmm, rng.normal(size=(SUPERVECTOR_DIM, 2)), [30] * 6)
    gmm.means[0] += 200
    batches = collect_batches(gmm, sources)
    loadings, objectives = run_em(batches, initialize_loadings(batches, rank=10, seed=0), 4)
    assert np.abs(loadings[0]).max() < 1e-3
    assert 1e-3 < np.abs(loadings[1:]).max() < 100
    assert np.diff(objectives).min() > -1e-4


def test_rank_is_limited_by_utterance_count(caplog):
    assert choose_rank(ExtractorOptions(ivector_dim=600), 100, 10_000) == 50
    assert "50 dimensions, not 600" in caplog.text


def test_single_utterance_is_rejected():
    with pytest.raises(InputError, match="1 utterances"):
        choose_rank(ExtractorOptions(), 1, 10_000)


@pytest.mark.parametrize(("interrupted_seed", "is_resumed"), [(0, True), (1, False)])
def test_training_resumes_only_from_checkpoint_with_same_options(tmp_path, caplog, interrupted_seed, is_resumed):
    caplog.set_level(logging.INFO, "snrplda")
    rng = np.random.default_rng(5)
    gmm = make_random_gmm(rng, is_full=False, mean_std=3)
    sources = draw_utterances(rng, gmm, rng.normal(size=(SUPERVECTOR_DIM, 2)), [30] * 20)
    utterances = [SimpleNamespace(read_frames=source, fingerprint=index) for index, source in enumerate(sources)]

    def train_loadings(iteration_count, seed=0, is_interrupted=False):
        options = ExtractorOptions(ivector_dim=2, iterations=iteration_count, seed=seed)
        trainer = ExtractorTrainer(gmm, utterances, len(utterances), options, StatisticsOptions(), Jobs(nj=1))
        fingerprint = trainer.compute_fingerprint("ubm")
        with open_scratch_directory(tmp_path / "extractor", fingerprint, trainer.statistics_bytes) as scratch:
            extractor = trainer.train_extractor(scratch)
            if is_interrupted:
                raise InterruptedError
        return extractor.loadings

    expected = train_loadings(4)
    with pytest.raises(InterruptedError):
        train_loadings(2, interrupted_seed, is_interrupted=True)
    assert np.array_equal(train_loadings(4), expected)
    assert ("resuming after iteration 2" in caplog.text) == is_resumed
    assert not list(tmp_path.iterdir())


def test_half_iterations_recover_subspace_and_training_vectors_match_extracted_ones(tmp_path):
    rng = np.random.default_rng(4)
    gmm = make_random_gmm(rng, is_full=False, mean_std=15)
    true_matrix = rng.normal(size=(SUPERVECTOR_DIM, 2)) / 2
    sources = draw_utterances(rng, gmm, true_matrix, [60] * 1200)
    models.save(tmp_path / "ubm", gmm)
    tables.write(f"ark:{tmp_path}/feats", ((f"u{index:04d}", source()) for index, source in enumerate(sources)))

    options = ["--ivector-dim=2", "--half-iterations=4", "--vectors=ark:training_vectors"]
    run_step("steps/train_extractor.py", *options, "ubm", "ark:feats", "extractor", cwd=tmp_path)
    extractor = models.load(tmp_path / "extractor", Extractor)
    assert_similar_covariance(unwhiten_loadings(gmm, extractor.loadings), true_matrix)

    run_step("steps/extract_ivectors.py", "extractor", "ark:feats", "ark:extracted_vectors", cwd=tmp_path)
    training_keys, training_vectors = tables.read_vectors(f"ark:{tmp_path}/training_vectors")
    extracted_keys, extracted_vectors = tables.read_vectors(f"ark:{tmp_path}/extracted_vectors")
    assert training_keys == extracted_keys
    assert np.allclose(training_vectors, extracted_vectors, atol=1e-4)
