"""The plan: every job of an experiment, from its conf and its data. Nothing else knows the experiment's structure."""

from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from pathlib import Path

from snrplda.options import format_value
from snrplda.recipe.planning import layout
from snrplda.recipe.planning.builder import PlanBuilder
from snrplda.recipe.planning.job import Job, is_nonempty_file
from snrplda.recipe.planning.layout import CALIBRATION_TRIALS, MAIN_TRIALS
from snrplda.recipe.planning.quality_jobs import plan_quality_measures
from snrplda.recipe.planning.recipe_options import FINAL, RecipeOptions
from snrplda.recipe.planning.scoring_jobs import plan_scores, plan_speaker_rescoring
from snrplda.recipe.planning.speech_jobs import plan_speech_sets
from snrplda.recipe.planning.stream_jobs import plan_streams
from snrplda.reporting.report import PLOTS_DIRECTORY, REPORT_FILE, RESULTS_FILE, SUMMARY_FILE
from snrplda.runtime.conf import Conf
from snrplda.streams.kinds import get_stream_class
from snrplda.streams.network import NetworkStream


class Plan:
    """A directed acyclic graph of jobs, in which a job's parents are the producers of its inputs."""

    def __init__(
        self, conf: Conf, data_root: Path, experiment_dir: Path, corpus: Path | None = None, is_synthetic: bool = False
    ) -> None:
        """Plan an experiment. With a `corpus`, or if `is_synthetic`, the first job creates `data_root`."""
        self.conf = conf
        self.data_root = data_root
        self.experiment_dir = experiment_dir
        self.recipe = conf.options(RecipeOptions, "recipe")
        genders = ["f", "m"] if self.recipe.gender_dependent else [""]
        self.builders = [self._make_builder(gender) for gender in genders]
        for builder in self.builders:
            _plan_systems(builder, experiment_dir)
        system_jobs = [job for builder in self.builders for job in builder.jobs.values()]
        self.jobs = [*self._plan_data_jobs(corpus, is_synthetic, system_jobs), *system_jobs]
        self.jobs += self._result_jobs(self.jobs)
        self.producers = {path: job for job in self.jobs for path in job.output_paths}
        self.parents = {job: set(filter(None, map(self.find_producer, job.input_paths))) for job in self.jobs}

    def check_data_tables(self) -> None:
        """Raise InputError if the conf selects by a table or a label that the data, as it is now, lacks.

        Planning checks that only for directories that exist, which a gender's and a prepared corpus do not at first.
        """
        _plan_systems(self._make_builder(), self.experiment_dir)

    def _make_builder(self, gender: str = "") -> PlanBuilder:
        directory = self.experiment_dir / "gender" / gender if gender else self.experiment_dir
        return PlanBuilder(self.conf, self.recipe, directory, self.data_root, gender)

    def _plan_data_jobs(self, corpus: Path | None, is_synthetic: bool, system_jobs: Sequence[Job]) -> list[Job]:
        """Return the jobs that create the data, check it for what `system_jobs` need, and split it by gender."""
        builder = self._make_builder()
        if corpus:
            builder.add("prepare_folder", "", {"corpus": corpus}, {"out": self.data_root})
        elif is_synthetic:
            builder.add("make_synthetic_corpus", "", {}, {"out": self.data_root})

        requirements = {"needs-noise": format_value(any(map(self.adds_noise, system_jobs)))}
        reads_train = any(self.data_root / "train" in job.input_paths for job in system_jobs)
        if not reads_train and not self.recipe.gender_dependent:
            requirements["needs-train"] = "false"
        report_path = self.experiment_dir / layout.DATA_CHECK
        builder.add("check_data", "", {"data": self.data_root}, {"report": report_path}, planned_options=requirements)

        if self.recipe.gender_dependent:
            gender_roots = [gender_builder.input_root for gender_builder in self.builders]
            output_dir = self.experiment_dir / "gender"
            builder.add("split_by_gender", "", {"data": self.data_root}, {"out": str(output_dir), "made": gender_roots})
        return list(builder.jobs.values())

    def _result_jobs(self, earlier_jobs: Sequence[Job]) -> list[Job]:
        """Return the jobs that write what users read or deploy.

        docs/extending.md relies on this method's name, and on those of `top` and `exp`.
        """
        top = self._make_builder()
        exp = self.experiment_dir
        published_scores = self.map_published_scores(self.builders, _get_evaluation_trial_sets(self.builders[0]))
        working_scores = [path for paths in published_scores.values() for path in paths]
        top.add(
            "publish_scores",
            "",
            {"trials": self.data_root / "trials", "scores": working_scores},
            {"exp": str(exp), "made": list(published_scores)},
        )

        # The report lists the warnings of every job, so it depends on all of them.
        earlier_outputs = [path for job in earlier_jobs for path in job.output_paths]
        report_names = (RESULTS_FILE, SUMMARY_FILE, REPORT_FILE, PLOTS_DIRECTORY, layout.TRIALS_WITHOUT_SPEECH)
        top.add(
            "report",
            "",
            {"data": self.data_root, "noted": [*published_scores, *earlier_outputs]},
            {"exp": str(exp), "made": [exp / name for name in report_names]},
            consulted_steps=("evaluate",),
        )

        final_scores = published_scores[layout.get_published_scores_path(exp, MAIN_TRIALS, FINAL)]
        top.add(
            "make_bundle",
            "",
            {"noise": self.data_root / "noise", "scores": final_scores},
            {"exp": str(exp), "made": exp / layout.BUNDLE},
            consulted_steps=("measure_snr",),
        )
        return list(top.jobs.values())

    def map_published_scores(
        self, builders: Sequence[PlanBuilder], trial_sets: Iterable[str]
    ) -> dict[Path, list[Path]]:
        """Return, for each published score file, the score files of `builders` that it joins."""
        systems_by_file_name = {system: system for system in self.recipe.systems}
        systems_by_file_name[FINAL] = self.recipe.final_system
        sources = {}
        for trial_set in trial_sets:
            for file_name, system in systems_by_file_name.items():
                published_path = layout.get_published_scores_path(self.experiment_dir, trial_set, file_name)
                sources[published_path] = [builder.get_final_scores_path(trial_set, system) for builder in builders]
        return sources

    def adds_noise(self, job: Job) -> bool:
        """Return whether `job` mixes the user's noise recordings into speech."""
        if job.step_name == NetworkStream.TRAINING_STEP:
            return True
        return "noise" in job.inputs and bool(self.conf.compute_fingerprint(job.step_name, job.section).get("snr"))

    def find_producer(self, path: Path) -> Job | None:
        """Return the job that writes `path` or a directory that contains it, or None if there is none."""
        for candidate in (path, *path.parents):
            if job := self.producers.get(candidate):
                return job
        return None

    def get_upstream_jobs(self, output_path: Path) -> list[Job]:
        """Return the producer of `output_path` and its ancestors, in topological order.

        A job that creates `data_root` is left out, so that the order does not depend on where the data came from.
        """
        data_job = self.producers.get(self.data_root)
        graph = {}
        pending = [self.producers[output_path]]
        while pending:
            job = pending.pop()
            graph[job] = sorted(self.parents[job] - {data_job}, key=self.jobs.index)
            pending += [parent for parent in graph[job] if parent not in graph]
        return list(TopologicalSorter(graph).static_order())

    def get_downstream_jobs(self, jobs: Iterable[Job]) -> set[Job]:
        """Return `jobs` and all their descendants."""
        downstream = set(jobs)
        while True:
            children = {job for job, parents in self.parents.items() if parents & downstream}
            if children <= downstream:
                return downstream
            downstream |= children

    def get_builders_with_trials(self) -> list[PlanBuilder]:
        """Return the builders whose main trial list is not empty. Valid once the data jobs have run."""
        return [builder for builder in self.builders if is_nonempty_file(builder.trial_sets[MAIN_TRIALS].trials_path)]

    def get_variants_with_trials(self) -> list[str]:
        """Return the durations and test variants that have trials for every gender that has any.

        Valid once the trial lists are written.
        """

        def has_trials(variant: str) -> bool:
            builders = self.get_builders_with_trials()
            return all(is_nonempty_file(builder.trial_sets[variant].trials_path) for builder in builders)

        return list(filter(has_trials, (*self.recipe.duration_names, *self.recipe.test_variants)))


def _get_evaluation_trial_sets(builder: PlanBuilder) -> list[str]:
    return [name for name in builder.trial_sets if name != CALIBRATION_TRIALS]


def _plan_systems(builder: PlanBuilder, experiment_dir: Path) -> None:
    """Add the jobs from the data to the scores of every system on every evaluation trial set."""
    plan_speech_sets(builder)
    plan_streams(builder)
    for trial_set in _get_evaluation_trial_sets(builder):
        for system in builder.recipe.systems:
            plan_scores(builder, system, trial_set)
        plan_speaker_rescoring(builder, trial_set, experiment_dir)
    plan_quality_measures(builder)
    _remove_unused_jobs(builder)


def _remove_unused_jobs(builder: PlanBuilder) -> None:
    """Keep the jobs that write scores, quality measures or inexpensive vectors, and their ancestors."""
    stream_classes = [get_stream_class(builder.conf, name) for name in builder.recipe.streams]
    required_steps = {stream_class.STEP for stream_class in stream_classes if not stream_class.IS_COSTLY}
    required_steps.add("measure_snr")
    jobs = builder.jobs.values()
    required_jobs = {job for job in jobs if job.step_name in required_steps or "scores" in job.outputs}
    new_jobs = required_jobs
    while new_jobs:
        required_paths: set[Path] = set()
        for job in new_jobs:
            for path in job.input_paths:
                required_paths.update((path, *path.parents))
        new_jobs = {job for job in jobs if required_paths.intersection(job.output_paths)} - required_jobs
        required_jobs |= new_jobs
    builder.jobs = {name: job for name, job in builder.jobs.items() if job in required_jobs}
