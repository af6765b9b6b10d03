"""Scoring trials with a back end, and normalizing the scores against a cohort."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from snrplda.arrays import Array, Mapper, make_rng, map_serially, split_range
from snrplda.backend.cosine import Cosine
from snrplda.backend.interface import BackEnd
from snrplda.backend.kinds import AnyBackEnd
from snrplda.backend.pair_scoring import SCORES_PER_BLOCK, score_pairs
from snrplda.embeddings import LabeledEmbeddings, has_speech
from snrplda.errors import InputError
from snrplda.options import option
from snrplda.trials import Scores

import numpy as np

_MIN_STD = 1e-10


@dataclass(frozen=True)
class ScoreOptions:
    method: Literal["plda", "cosine"] = option(
        "plda", "cosine uses only the PLDA's projections, and PLDA may then be `none`"
    )
    enrollment_mode: Literal["exact", "mean", "scores"] = option(
        "exact",
        "exact: the likelihood of all of a model's recordings; mean: their mean as one vector; "
        "scores: the mean of their scores",
        flag="enrolment",
    )
    enrollment_augmentations: tuple[str, ...] = option(
        (), "enroll on these utt2copy labels only; empty for all", flag="enroll-copies"
    )
    norm: Literal["none", "znorm", "speaker-znorm", "snorm"] = option(
        "none", "znorm: one mean and standard deviation for the PLDA; speaker-znorm: one per model; snorm: per test too"
    )
    cohort_size: int = option(3000, "maximum number of cohort vectors", low=2)
    cohort_top: int = option(300, "number of highest cohort scores that adaptive S-norm uses; 0 for all", low=0)
    projection: str = option(
        "", "if PLDA is `none`: `pretrained` discounts what whole groups of recordings share, in CAM++'s vectors"
    )


@dataclass(frozen=True)
class Scorer:
    back_end: AnyBackEnd
    options: ScoreOptions
    cohort: Array | None = None  # (cohort, dim), projected; for speaker-znorm and snorm
    impostor_mean: float = 0.0  # for znorm: μ and σ of Pang and Mak's Eq. 11
    impostor_std: float = 1.0
    cohort_quality_measures: dict[str, Array] = field(default_factory=dict)

    def fit_cohort(self, cohort: LabeledEmbeddings) -> Scorer:
        """Return a scorer with what `options.norm` needs: a sample of `cohort`, or its impostor statistics."""
        cohort = cohort.select_rows(has_speech(cohort.vectors))
        if cohort.speaker_count < 2:
            raise InputError(f"the cohort needs at least two speakers with speech, and has {cohort.speaker_count}")
        sampled_rows = make_rng("cohort").permutation(len(cohort))[: self.options.cohort_size]
        vectors = self.back_end.project(cohort.vectors[sampled_rows])
        quality_measures = {name: values[sampled_rows] for name, values in cohort.qualities.items()}
        if self.options.norm != "znorm":
            return replace(self, cohort=vectors, cohort_quality_measures=quality_measures)
        sampled_speakers = make_rng("cohort").permutation(cohort.speaker_count)[: self.options.cohort_size]
        tests = LabeledEmbeddings.from_unlabeled(vectors, quality_measures)
        model_rows, test_rows = self._compute_rows(self._project_embeddings(cohort), tests)
        is_impostor = sampled_speakers[:, None] != cohort.speaker_indices[sampled_rows]
        scores = self._compare_rows(model_rows[sampled_speakers], test_rows)[is_impostor]
        return replace(self, impostor_mean=float(scores.mean()), impostor_std=max(float(scores.std()), _MIN_STD))

    def __call__(
        self,
        enrollment: LabeledEmbeddings,
        tests: LabeledEmbeddings,
        model_indices: Array,
        test_indices: Array,
        mapper: Mapper = map_serially,
    ) -> Scores:
        """Return the normalized score of each trial.

        Trial i pairs the speaker `model_indices[i]` of `enrollment` with the row `test_indices[i]` of `tests`.
        Enrollment vectors without speech, and duplicates, are ignored.
        """
        row_has_speech = has_speech(enrollment.vectors)
        model_has_speech = np.bincount(enrollment.speaker_indices, row_has_speech) > 0
        trial_has_speech = model_has_speech[model_indices] & has_speech(tests.vectors)[test_indices]
        # A model without any speech keeps its rows, so that no speaker index changes.
        is_used = (row_has_speech | ~model_has_speech[enrollment.speaker_indices]) & enrollment.is_first_occurrence()
        enrollment = self._project_embeddings(enrollment.select_rows(is_used))
        tests = self._project_embeddings(tests)
        scores = score_pairs(
            self._compare_rows, *self._compute_rows(enrollment, tests), model_indices, test_indices, mapper
        )
        if self.cohort is None:
            scores -= self.impostor_mean
            scores /= self.impostor_std
            return Scores.from_unmasked(scores, trial_has_speech)
        cohort = LabeledEmbeddings.from_unlabeled(self.cohort, self.cohort_quality_measures)
        normalized = self._apply_z_norm(scores, enrollment, model_indices, cohort)
        if self.options.norm == "snorm":
            normalized += self._apply_t_norm(scores, tests, test_indices, cohort)
            normalized /= 2
        return Scores.from_unmasked(normalized, trial_has_speech)

    def _project_embeddings(self, embeddings: LabeledEmbeddings) -> LabeledEmbeddings:
        return embeddings.replace_vectors(self.back_end.project(embeddings.vectors))

    def _compute_rows(self, enrollment: LabeledEmbeddings, tests: LabeledEmbeddings) -> tuple[Array, Array]:
        """Return the model rows and the test rows for `_compare_rows`, from projected embeddings."""
        is_cosine = self.options.method == "cosine"
        back_end = Cosine() if is_cosine else self.back_end
        if self.options.enrollment_mode == "scores":
            if type(self.back_end).compare is not BackEnd.compare:
                raise InputError("--enrolment=scores needs a back end whose scores are dot products; use exact or mean")
            # A dot product is linear in the model's row, so averaging the rows averages the scores.
            recordings = LabeledEmbeddings.from_unlabeled(enrollment.vectors, enrollment.qualities)
            recording_rows, test_rows = back_end.sides(recordings, tests)
            return enrollment.replace_vectors(recording_rows).averaged().vectors, test_rows
        if self.options.enrollment_mode == "mean" and not is_cosine:  # Cosine always averages
            enrollment = enrollment.averaged()
        return back_end.sides(enrollment, tests)

    def _compare_rows(self, model_rows: Array, test_rows: Array) -> Array:
        if self.options.method == "cosine":
            return model_rows @ test_rows.mT
        return self.back_end.compare(model_rows, test_rows)

    def _apply_z_norm(
        self, scores: Array, enrollment: LabeledEmbeddings, model_indices: Array, cohort: LabeledEmbeddings
    ) -> Array:
        """Return each score standardized by its model's scores against the cohort."""
        model_rows, cohort_rows = self._compute_rows(enrollment, cohort)

        def score_cohort(block: slice) -> Array:
            return self._compare_rows(model_rows[block], cohort_rows)

        means, stds = self._compute_cohort_statistics(score_cohort, len(model_rows), len(cohort))
        return (scores - means[model_indices]) / stds[model_indices]

    def _apply_t_norm(
        self, scores: Array, tests: LabeledEmbeddings, test_indices: Array, cohort: LabeledEmbeddings
    ) -> Array:
        """Return each score standardized by its test's scores against the cohort."""
        cohort_rows, test_rows = self._compute_rows(cohort, tests)

        def score_cohort(block: slice) -> Array:
            return self._compare_rows(cohort_rows, test_rows[block]).T.copy()

        means, stds = self._compute_cohort_statistics(score_cohort, len(test_rows), len(cohort))
        return (scores - means[test_indices]) / stds[test_indices]

    def _compute_cohort_statistics(
        self, score_cohort: Callable[[slice], Array], row_count: int, cohort_size: int
    ) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of each row's cohort scores; for S-norm, of its highest ones.

        `score_cohort` returns the (rows, cohort) scores of a slice of rows.
        """
        top_count = self.options.cohort_top if self.options.norm == "snorm" else 0
        means = np.empty(row_count)
        stds = np.empty(row_count)
        for block in split_range(row_count, SCORES_PER_BLOCK // cohort_size):
            cohort_scores = score_cohort(block)
            if 1 < top_count < cohort_size:
                cohort_scores = np.partition(cohort_scores, -top_count, axis=1)[:, -top_count:]
            means[block] = cohort_scores.mean(axis=1)
            stds[block] = cohort_scores.std(axis=1)
        return means, np.maximum(stds, _MIN_STD)
