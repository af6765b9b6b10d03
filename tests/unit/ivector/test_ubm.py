"""Alignment and UBM training, compared with dense float64 densities and with known mixtures."""

from functools import partial
from types import SimpleNamespace

from snrplda.errors import InputError
from snrplda.ivector.alignment import Aligner, AlignmentOptions, SparsePosteriors
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.ubm import UbmOptions, UbmTrainer, choose_component_count
from snrplda.ivector.ubm_training import FrameSampler, train_ubm
from snrplda.runtime.jobs import Jobs

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

DIM = 4

for_both_covariance_types = pytest.mark.parametrize("is_full", [False, True], ids=["diag", "full"])


def make_random_gmm(component_count, is_full, mean_std):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(component_count, DIM, 4 * DIM)) / np.sqrt(4 * DIM)
    means = 50 + mean_std * rng.normal(size=(component_count, DIM))  # far from zero, as c0 is
    gmm = Gmm(rng.dirichlet(np.full(component_count, 20)), means, factors @ factors.mT)
    return gmm if is_full else gmm.to_diagonal()


def draw_frames(gmm, frame_count):
    rng = np.random.default_rng(1)
    component_indices = rng.choice(gmm.component_count, frame_count, p=gmm.weights)
    factors = np.linalg.cholesky(gmm.to_full().covariances)
    noise = (factors[component_indices] @ rng.normal(size=(frame_count, gmm.dim, 1)))[:, :, 0]
    return (gmm.means[component_indices] + noise).astype(np.float32)


def compute_log_joint(gmm, frames):
    """Return log p(component, frame) as a (components, frames) array."""
    components = zip(gmm.weights, gmm.means, gmm.to_full().covariances)
    return np.array(
        [np.log(weight) + multivariate_normal(mean, cov).logpdf(frames) for weight, mean, cov in components]
    )


def compute_mean_log_likelihood(gmm, frames):
    return logsumexp(compute_log_joint(gmm, frames), axis=0).mean()


def compute_alignment(gmm, frames, **options):
    """Return the aligner's (components, frames) posteriors and (frames,) log-likelihoods."""
    posterior_blocks = []
    log_likelihood_blocks = []
    for block in Aligner(gmm, AlignmentOptions(**options)).align_frames(frames):
        posteriors = block.posteriors
        if isinstance(posteriors, SparsePosteriors):
            coordinates = (posteriors.component_indices, posteriors.frame_indices)
            shape = (gmm.component_count, len(block.normalizers))
            posteriors = coo_array((posteriors.values, coordinates), shape).toarray()
        posterior_blocks.append(posteriors / block.normalizers)
        log_likelihood_blocks.append(block.log_likelihoods)
    return np.hstack(posterior_blocks), np.hstack(log_likelihood_blocks)


def run_em(trainer, gmm, frames, iteration_count):
    """Return the final mixture, and the log-likelihood before each iteration."""
    log_likelihoods = []
    for _ in range(iteration_count):
        gmm, log_likelihood = trainer.run_em_iteration(gmm, [lambda: frames[:700], lambda: frames[700:]])
        log_likelihoods.append(log_likelihood)
    return gmm, np.array(log_likelihoods)


@for_both_covariance_types
def test_posteriors_match_dense_float64(is_full):
    gmm = make_random_gmm(19, is_full, mean_std=1)
    frames = draw_frames(gmm, 5000)
    frames[0] += 30  # an outlier, whose densities all underflow
    log_joint = compute_log_joint(gmm, frames)
    posteriors, log_likelihoods = compute_alignment(gmm, frames)
    np.testing.assert_allclose(posteriors, softmax(log_joint, axis=0), atol=1e-4)
    np.testing.assert_allclose(log_likelihoods, logsumexp(log_joint, axis=0), rtol=1e-4)


def test_posteriors_are_renormalized_after_selection_and_pruning():
    gmm = make_random_gmm(12, is_full=True, mean_std=1)
    frames = draw_frames(gmm, 300)
    diagonal_scores = compute_log_joint(gmm.to_diagonal(), frames)
    is_selected = diagonal_scores >= np.sort(diagonal_scores, axis=0)[-5]
    expected = softmax(np.where(is_selected, compute_log_joint(gmm, frames), -np.inf), axis=0)
    expected[expected < 0.1] = 0
    actual, _ = compute_alignment(gmm, frames, num_gselect=5, min_post=0.1)
    np.testing.assert_allclose(actual, expected / expected.sum(axis=0), atol=1e-4)


def test_min_post_of_one_selects_only_best_component():
    gmm = make_random_gmm(12, is_full=False, mean_std=1)
    frames = draw_frames(gmm, 300)
    scores = compute_log_joint(gmm, frames)
    posteriors, _ = compute_alignment(gmm, frames, min_post=1)
    assert np.array_equal(posteriors, scores == scores.max(axis=0))


@for_both_covariance_types
def test_em_never_lowers_likelihood(is_full):
    frames = draw_frames(make_random_gmm(9, is_full=True, mean_std=1.5), 4000)
    trainer = UbmTrainer(frames, UbmOptions(growth_iterations=1))
    initial_gmm = trainer.grow_mixture(6)
    if is_full:
        initial_gmm = initial_gmm.to_full()
    _, log_likelihoods = run_em(trainer, initial_gmm, frames, 10)
    assert log_likelihoods[0] == pytest.approx(compute_mean_log_likelihood(initial_gmm, frames), rel=1e-3)
    assert np.diff(log_likelihoods).min() > -1e-5
    assert log_likelihoods[-1] > log_likelihoods[0] + 0.01


@for_both_covariance_types
def test_em_recovers_known_mixture(is_full):
    true_gmm = make_random_gmm(4, is_full, mean_std=4)
    frames = draw_frames(true_gmm, 20_000)
    initial_means = true_gmm.means + np.random.default_rng(2).normal(size=(4, DIM))
    initial_gmm = Gmm(np.full(4, 0.25), initial_means, np.full((4, DIM), 4.0))
    if is_full:
        initial_gmm = initial_gmm.to_full()
    gmm, _ = run_em(UbmTrainer(frames, UbmOptions()), initial_gmm, frames, 10)
    np.testing.assert_allclose(gmm.weights, true_gmm.weights, atol=0.015)
    np.testing.assert_allclose(gmm.means, true_gmm.means, atol=0.08)
    np.testing.assert_allclose(gmm.covariances, true_gmm.covariances, atol=0.1)


def test_growth_by_splitting_finds_every_cluster():
    true_gmm = make_random_gmm(4, is_full=False, mean_std=4)
    frames = draw_frames(true_gmm, 10_000)
    gmm = UbmTrainer(frames, UbmOptions()).grow_mixture(8)
    expected = compute_mean_log_likelihood(true_gmm, frames)
    assert compute_mean_log_likelihood(gmm, frames) == pytest.approx(expected, abs=0.02)


@for_both_covariance_types
def test_repeated_frames_and_constant_columns_reach_variance_floor(is_full):
    frames = draw_frames(make_random_gmm(2, is_full, mean_std=3), 3000)
    frames[::3] = 40  # digital silence
    frames = np.column_stack((frames, frames[:, 0], np.full(3000, 7, np.float32)))
    trainer = UbmTrainer(frames, UbmOptions(variance_floor=0.01))
    initial_gmm = trainer.grow_mixture(4)
    if is_full:
        initial_gmm = initial_gmm.to_full()
    gmm, log_likelihoods = run_em(trainer, initial_gmm, frames, 3)
    floor = 0.01 * np.r_[frames[:, :5].var(axis=0), 1]
    relative_eigenvalues = np.linalg.eigvalsh(gmm.to_full().covariances / np.sqrt(np.outer(floor, floor)))
    assert np.isfinite(log_likelihoods).all()
    assert relative_eigenvalues.min() == pytest.approx(1, rel=1e-3)


@for_both_covariance_types
def test_component_without_frames_is_replaced(is_full):
    true_gmm = make_random_gmm(3, is_full, mean_std=4)
    frames = draw_frames(true_gmm, 3000)
    initial_gmm = Gmm(true_gmm.weights, true_gmm.means + np.array([[0], [0], [100]]), true_gmm.covariances)
    gmm, log_likelihoods = run_em(UbmTrainer(frames, UbmOptions()), initial_gmm, frames, 20)
    assert gmm.component_count == 3
    assert gmm.weights.sum() == pytest.approx(1)
    assert log_likelihoods[-1] > compute_mean_log_likelihood(true_gmm, frames) - 0.01


def test_component_count_is_limited_by_frame_count(caplog):
    assert choose_component_count(UbmOptions(num_gauss=500), 100_000, 60) == 500
    assert not caplog.text
    assert choose_component_count(UbmOptions(num_gauss=500, covariance="full"), 100_000, 60) == 32
    assert "32 UBM components, not 500" in caplog.text


def test_too_few_frames_are_rejected():
    with pytest.raises(InputError, match="2 frames"):
        choose_component_count(UbmOptions(), 2, 60)


def test_identical_frames_are_rejected():
    with pytest.raises(InputError, match="every frame is the same"):
        UbmTrainer(np.ones((100, 3), np.float32), UbmOptions())


def test_sample_covers_every_long_utterance():
    utterances = [SimpleNamespace(read_frames=partial(np.full, (20_000, 1), index)) for index in range(200)]
    sources = FrameSampler(utterances, np.full(200, 20_000)).make_sources(10_000)
    sample = np.concatenate([read_frames() for read_frames in sources])
    assert len(sample) == pytest.approx(10_000, rel=0.1)
    assert len(np.unique(sample)) == 200


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_training_loop_fits_mixture_and_skips_empty_utterances(covariance):
    true_gmm = make_random_gmm(4, is_full=covariance == "full", mean_std=4)
    frames = draw_frames(true_gmm, 10_000)
    utterances = [SimpleNamespace(read_frames=chunk.copy, count_frames=chunk.__len__) for chunk in np.split(frames, 20)]
    utterances.append(SimpleNamespace(read_frames=lambda: pytest.fail("it has no frames"), count_frames=lambda: 0))
    gmm = train_ubm(utterances, DIM, UbmOptions(num_gauss=8, covariance=covariance), Jobs(nj=1))
    assert gmm.component_count == 8
    assert gmm.is_full == true_gmm.is_full
    expected = compute_mean_log_likelihood(true_gmm, frames)
    assert compute_mean_log_likelihood(gmm, frames) == pytest.approx(expected, abs=0.03)
