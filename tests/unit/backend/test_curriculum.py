"""Algorithm 1 of Ranjan, Misra and Hansen."""

from dataclasses import replace

from snrplda.backend import em
from snrplda.backend.curriculum import CurriculumOptions, assign_stage_indices
from snrplda.backend.plda_training import PldaOptions, train_plda
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import InputError

import numpy as np
import pytest

RNG = np.random.default_rng(0)
ROWS = np.arange(240)
SPEAKER_INDICES = np.repeat(np.arange(40), 6)
VECTORS = 2 * RNG.normal(size=(40, 8))[SPEAKER_INDICES] + RNG.normal(size=(240, 8))
EMBEDDINGS = LabeledEmbeddings(VECTORS, SPEAKER_INDICES, ROWS)
OPTIONS = PldaOptions(projections=(), init="random", iterations=3)


@pytest.mark.parametrize("init", ["pca", "random"])
def test_single_stage_equals_plain_em(init):
    options = PldaOptions(init=init)
    plain_plda = train_plda(EMBEDDINGS, options)
    curriculum_plda = train_plda(EMBEDDINGS, options, np.zeros_like(ROWS))
    np.testing.assert_array_equal(curriculum_plda.speaker_loadings, plain_plda.speaker_loadings)
    np.testing.assert_array_equal(curriculum_plda.residual_cov, plain_plda.residual_cov)


def test_each_iteration_uses_only_subsets_up_to_its_stage(monkeypatch):
    recorded_statistics = []
    update_parameters = em._update_parameters

    def record_statistics(statistics, *arguments):
        recorded_statistics.append(statistics)
        return update_parameters(statistics, *arguments)

    monkeypatch.setattr(em, "_update_parameters", record_statistics)
    stage_indices = np.random.default_rng(1).integers(3, size=len(ROWS))
    plda = train_plda(EMBEDDINGS, replace(OPTIONS, iterations=2, last_iterations=1), stage_indices)
    assert len(plda.log_likelihoods) == 6
    for statistics, stage_index in zip(recorded_statistics, [0, 0, 1, 1, 2], strict=True):
        vectors = VECTORS[stage_indices <= stage_index] - plda.mean
        speaker_indices = SPEAKER_INDICES[stage_indices <= stage_index]
        sums = np.array([vectors[speaker_indices == speaker].sum(axis=0) for speaker in set(speaker_indices)])
        assert statistics.vector_count == len(vectors)
        assert statistics.speaker_counts.sum() == len(sums)
        np.testing.assert_allclose(statistics.scatter, vectors.T @ vectors)
        np.testing.assert_allclose(statistics.sums.T @ statistics.sums, sums.T @ sums)


@pytest.mark.parametrize("init", ["pca", "random"])
@pytest.mark.parametrize(
    "is_in_first_subset",
    [SPEAKER_INDICES < 3, ROWS % 6 == 0, ROWS == 0],
    ids=["fewer speakers than dimensions", "one vector per speaker", "one vector"],
)
def test_degenerate_first_subset_still_converges(is_in_first_subset, init):
    options = replace(OPTIONS, init=init, last_iterations=10)
    curriculum_plda = train_plda(EMBEDDINGS, options, np.where(is_in_first_subset, 0, 1))
    converged_plda = train_plda(EMBEDDINGS, replace(options, iterations=50))
    assert curriculum_plda.log_likelihoods[-1] == pytest.approx(converged_plda.log_likelihoods[-1], abs=0.01)


@pytest.mark.parametrize(
    ("difficulties", "options", "expected"),
    [
        ("0 30 6 15 -3 20", CurriculumOptions(subset_count=3), [2, 0, 1, 1, 2, 0]),
        ("0 30 6 15 -3 20", CurriculumOptions(subset_count=3, reverse=True), [0, 2, 1, 1, 0, 2]),
        ("5 5 5 5 1 5", CurriculumOptions(subset_count=3), [0, 0, 0, 0, 1, 0]),
        ("A src H B", CurriculumOptions(order=("src", "B", "E", "A", "H")), [2, 0, 3, 1]),
        ("A src H B", CurriculumOptions(order=("src", "B", "A", "H"), stop_after=2), [2, 0, 2, 1]),
    ],
)
def test_stages_are_ordered_from_easy_to_hard(difficulties, options, expected):
    assert assign_stage_indices(difficulties.split(), options).tolist() == expected


@pytest.mark.parametrize(("difficulties", "order"), [(["A", "Z"], ("A", "B")), (["A", "B"], ()), (["1", "nan"], ())])
def test_labels_missing_from_order_are_rejected(difficulties, order):
    with pytest.raises(InputError, match="--order"):
        assign_stage_indices(difficulties, CurriculumOptions(order=order))
