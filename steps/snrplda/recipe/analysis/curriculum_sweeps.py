"""Ranjan, Misra and Hansen's sweeps, which retrain PLDAs on the stored vectors of a run of conf/curriculum.conf."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import Array, Mapper, encode_labels
from snrplda.backend.curriculum import assign_stage_indices
from snrplda.backend.plda_training import PldaOptions, train_plda
from snrplda.backend.scoring import ScoreOptions, Scorer
from snrplda.calibration.logistic import has_both_classes
from snrplda.data.enrollment_tables import join_enrollment
from snrplda.data.evaluation_groups import read_groups
from snrplda.data.selection import SelectionOptions, read_column, read_labeled_embeddings, select_keys
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import InputError
from snrplda.evaluation.bootstrap import compute_confidence_interval, compute_eer_interval
from snrplda.evaluation.breakdown import CLEAN, make_bootstrap
from snrplda.evaluation.metrics import compute_roc, split_scores
from snrplda.io import tables
from snrplda.io.datadir import DataDir
from snrplda.io.trial_lists import read_aligned_scores, read_trials
from snrplda.recipe.analysis.finished_experiment import FinishedExperiment
from snrplda.recipe.analysis.scored_experiment import FULL_LENGTH
from snrplda.recipe.planning.layout import MAIN_TRIALS, get_published_scores_path
from snrplda.reporting.paper_tables import Estimate, Field, PaperTable
from snrplda.reporting.text_tables import Table
from snrplda.trials import Trials

import numpy as np

CURRICULUM = "cl-plda"
CONVERGED = "plda-converged"
BASELINE = "plda"
ITERATION_COUNTS = (1, 2, 3, 4, 5)


class _TrialEmbeddings(NamedTuple):
    enrollments: LabeledEmbeddings
    tests: LabeledEmbeddings


class CurriculumExperiment(FinishedExperiment):
    """The training, enrollment and test vectors of the system CURRICULUM."""

    def __init__(self, experiment_dir: Path, data_name: str, *other_systems: str) -> None:
        super().__init__(experiment_dir, data_name, CURRICULUM, CONVERGED, *other_systems)
        if len(self.builders) > 1:
            raise InputError(
                f"EXP={experiment_dir} is gender-dependent; this needs a run with --gender-dependent=false"
            )
        self.builder = self.builders[0]
        groups = read_groups(self.trials, self.plan.data_root)
        # The paper's tests are degraded by the channels alone.
        self.omits_noisy_tests = CLEAN in groups.conditions and len(groups.conditions) > 1
        if self.omits_noisy_tests:
            self.trials = self.trials.select_rows(groups.rows[CLEAN])
        job = self.find_job("train_plda", CURRICULUM)
        selection_options = self.plan.conf.options(SelectionOptions, job.step_name, CURRICULUM)
        subset = job.adjusted_options.get("subset", selection_options.subset)
        self._train_dir = DataDir(self.builder.get_data_dir("train"))
        self._train_keys = select_keys(self._train_dir, sorted(self._train_dir.utt2spk), subset)
        speakers = encode_labels(map(self._train_dir.utt2spk.get, self._train_keys))
        self._train_embeddings = read_labeled_embeddings(
            str(job.inputs["vectors"]), self._train_dir, self._train_keys, speakers
        )
        self._embedding_cache: dict[str, _TrialEmbeddings] = {}

    @cached_property
    def trials_by_duration(self) -> dict[str, Trials]:
        """The trials of each duration that has both classes, longest first; FULL_LENGTH has all."""
        trials_by_duration = {FULL_LENGTH: self.trials}
        variants = self.plan.get_variants_with_trials()
        for _, duration in sorted(zip(self.plan.recipe.durations, self.plan.recipe.duration_names), reverse=True):
            if duration in variants:
                has_duration = read_trials(self.builder.get_trials_path(duration)).find_rows(self.trials) >= 0
                if has_both_classes(self.trials.is_target[has_duration]):
                    trials_by_duration[duration] = self.trials.select_rows(np.flatnonzero(has_duration))
        return trials_by_duration

    def read_scores(self, system: str, duration: str = FULL_LENGTH) -> Array:
        path = get_published_scores_path(self.plan.experiment_dir, _get_trial_set(duration), system)
        return read_aligned_scores(self.trials_by_duration[duration], path).values

    def compute_eers(self, scores: Array, duration: str = FULL_LENGTH) -> Array:
        """Return the EER in percent, followed by its bootstrap replicates if there are enough speakers."""
        trials = self.trials_by_duration[duration]
        eer = _compute_eer_percent(scores, trials.is_target)
        bootstrap = make_bootstrap(trials, self.evaluation_options.bootstrap, None)
        return np.r_[eer, bootstrap.compute_eers(scores, np.arange(len(trials)), eer) if bootstrap else []]

    def estimate_eer(self, eers: Array, duration: str = FULL_LENGTH) -> Estimate:
        """Return a result of `compute_eers` with its interval."""
        class_counts = np.bincount(self.trials_by_duration[duration].is_target)
        return Estimate(float(eers[0]), compute_eer_interval(eers[1:], int(class_counts.min())))

    def get_plda_options(self, system: str) -> PldaOptions:
        return self.plan.conf.options(PldaOptions, "train_plda", system)

    def read_stage_indices(self, options: PldaOptions) -> Array | None:
        """Return the curriculum stage of each training vector, or None if `options` has no curriculum."""
        if not options.difficulty_table:
            return None
        return assign_stage_indices(read_column(self._train_dir, options.difficulty_table, self._train_keys), options)

    def train_and_score(self, options: PldaOptions, durations: Sequence[str]) -> dict[str, Array]:
        """Train a PLDA with `options`, and return its scores for the trials of each of `durations`."""
        plda = train_plda(self._train_embeddings, options, self.read_stage_indices(options))
        scorer = Scorer(plda, self.plan.conf.options(ScoreOptions, "score_plda", CURRICULUM))
        scores = {}
        for duration in durations:
            if duration not in self._embedding_cache:
                self._embedding_cache[duration] = self._read_embeddings(duration)
            enrollments, tests = self._embedding_cache[duration]
            trials = self.trials_by_duration[duration]
            scores[duration] = scorer(enrollments, tests, trials.model_indices, trials.test_indices).values
        return scores

    def _read_embeddings(self, duration: str) -> _TrialEmbeddings:
        trials = self.trials_by_duration[duration]
        trial_set = _get_trial_set(duration)
        inputs = self.plan.producers[self.builder.get_scores_path(trial_set, CURRICULUM)].inputs
        enrollment_dir = DataDir(self.builder.trial_sets[trial_set].enrollment_dir)
        keys, model_indices = join_enrollment(enrollment_dir.utt2spk, trials.model_ids, enrollment_dir.path / "utt2spk")
        enrollments = read_labeled_embeddings(str(inputs["enroll"]), enrollment_dir, keys, model_indices)
        _, test_vectors = tables.read_vectors(str(inputs["test"]), trials.test_ids)
        return _TrialEmbeddings(enrollments, LabeledEmbeddings.from_unlabeled(test_vectors, {}))


def sweep_stages(experiment: CurriculumExperiment, mapper: Mapper) -> PaperTable:
    """Return Table 2: the EERs when the curriculum stops after each of its stages."""
    options = experiment.get_plda_options(CURRICULUM)
    stage_indices = experiment.read_stage_indices(options)
    stage_count = 0 if stage_indices is None else int(stage_indices.max())
    has_stage_names = len(options.order) == stage_count + 1
    row_options = {}
    for index in range(stage_count):
        stage_name = options.order[index] if has_stage_names else f"subset {index + 1}"
        label = f"+{stage_name}" if index else stage_name
        row_options[label] = replace(options, stop_after=index + 1, last_iterations=1)
    caption = "EER of CL-PLDA when its curriculum stops after each channel."
    return PaperTable("table2", caption, *_tabulate_by_duration(experiment, "Channels", row_options, mapper))


def sweep_iterations(experiment: CurriculumExperiment, iteration_counts: Sequence[int], mapper: Mapper) -> PaperTable:
    """Return Table 3: the EERs with each number of EM iterations, the paper's n."""
    options = experiment.get_plda_options(CURRICULUM)
    row_options = {str(count): replace(options, iterations=count) for count in iteration_counts}
    caption = "EER of CL-PLDA with n EM iterations for each channel."
    return PaperTable("table3", caption, *_tabulate_by_duration(experiment, "n", row_options, mapper))


def sweep_seeds(experiment: CurriculumExperiment, seed_count: int, mapper: Mapper) -> Table:
    """Return each PLDA system's EER at full length, over `seed_count` random initializations.

    The intervals are those of the mean over the seeds, by bootstrap over speakers.
    """
    conf = experiment.plan.conf
    systems = [system for system in experiment.plan.recipe.systems if conf.has_section("train_plda", system)]

    def compute_eers(task: tuple[str, int]) -> Array:
        system, seed = task
        options = replace(experiment.get_plda_options(system), seed=seed)
        return experiment.compute_eers(experiment.train_and_score(options, [FULL_LENGTH])[FULL_LENGTH])

    tasks = list(product(systems, range(seed_count)))
    all_eers = np.reshape(list(mapper(compute_eers, tasks, "PLDAs")), (len(systems), seed_count, -1))
    eers_by_system = dict(zip(systems, all_eers))  # each (seed_count, 1 + replicate_count)
    rows = []
    for system, eers in eers_by_system.items():
        mean = str(experiment.estimate_eer(eers.mean(axis=0)))
        eer_range = f"{eers[:, 0].min():.2f} to {eers[:, 0].max():.2f}"
        difference = ""
        if system != CONVERGED:
            difference = str(estimate_difference((eers - eers_by_system[CONVERGED]).mean(axis=0)))
        rows.append([system, mean, eer_range, difference])
    return Table("", ["system", f"EER %, mean of {seed_count} seeds", "over the seeds", f"minus {CONVERGED}"], rows)


def tabulate_channel_eers(experiment: CurriculumExperiment) -> Table:
    """Return each system's EER by the test's channel, in the curriculum's order."""
    trials = experiment.trials
    is_target = trials.is_target
    test_dir = DataDir(experiment.plan.builders[0].get_data_dir("test"))
    trial_channels = np.array(read_column(test_dir, "utt2channel", trials.test_ids))[trials.test_indices]
    channel_masks = {}
    for channel in experiment.get_plda_options(CURRICULUM).order:
        mask = trial_channels == channel
        if is_target[mask].any() and not is_target[mask].all():
            channel_masks[channel] = mask

    rows = []
    for system in experiment.plan.recipe.systems:
        scores = experiment.read_scores(system)
        eers = [_compute_eer_percent(scores[mask], is_target[mask]) for mask in channel_masks.values()]
        rows.append([system, *(f"{eer:.1f}" for eer in eers)])
    return Table("", ["EER %", *channel_masks], rows)


def _tabulate_by_duration(
    experiment: CurriculumExperiment, row_header: str, row_options: Mapping[str, PldaOptions], mapper: Mapper
) -> tuple[list[tuple[str, ...]], list[list[Field]]]:
    """Return the columns, and a row for each PLDA of `row_options` with its EER at each duration."""
    durations = list(experiment.trials_by_duration)

    def compute_row(label: str) -> list[Field]:
        scores = experiment.train_and_score(row_options[label], durations)
        eers = {duration: experiment.compute_eers(scores[duration], duration) for duration in durations}
        return [label, *(experiment.estimate_eer(eers[duration], duration) for duration in durations)]

    columns = [(row_header,), *product(["EER (%)"], map(format_duration, durations))]
    return columns, list(mapper(compute_row, list(row_options), "PLDAs"))


def format_duration(duration: str) -> str:
    """Return the paper's label, which gives the duration of both sides of a trial."""
    return duration if duration == FULL_LENGTH else f"{duration}-{duration}"


def _get_trial_set(duration: str) -> str:
    return MAIN_TRIALS if duration == FULL_LENGTH else duration


def _compute_eer_percent(scores: Array, is_target: Array) -> float:
    return 100 * compute_roc(*split_scores(scores, is_target)).compute_eer()


def estimate_difference(values: Array) -> Estimate:
    """`values` is a difference, followed by its bootstrap replicates."""
    return Estimate(float(values[0]), compute_confidence_interval(values[1:]), "+.2f")
