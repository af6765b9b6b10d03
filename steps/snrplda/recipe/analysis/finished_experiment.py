"""The base of the papers' sweeps, tables and figures, which reuse what a finished experiment has stored."""

from dataclasses import dataclass
from pathlib import Path

from snrplda.data.evaluation_groups import read_evaluation_trials
from snrplda.errors import InputError, prefix_errors
from snrplda.evaluation.breakdown import ALL, EvaluationOptions
from snrplda.io.trial_lists import read_aligned_scores
from snrplda.options import option
from snrplda.recipe.execution.experiment_sources import load_plan
from snrplda.recipe.planning.builder import PlanBuilder
from snrplda.recipe.planning.job import Job
from snrplda.recipe.planning.layout import MAIN_TRIALS, SETTINGS, get_published_scores_path
from snrplda.recipe.planning.recipe_options import FINAL
from snrplda.reporting.report import RESULTS_FILE
from snrplda.reporting.results import find_sample_warnings
from snrplda.reporting.side_by_side import read_results
from snrplda.runtime.conf import Conf


@dataclass(frozen=True)
class DataOptions:
    data_name: str = option("", "the experiment's data directory, if that has moved", flag="data")


class FinishedExperiment:
    """An experiment that has run, with the plan of the settings that it ran with."""

    def __init__(self, experiment_dir: Path, data_name: str, *required_systems: str) -> None:
        """`data_name`, unless it is empty, replaces the data directory that the experiment recorded."""
        experiment_dir = experiment_dir.resolve()
        data_root = Path(data_name).resolve() if data_name else None
        if not (experiment_dir / SETTINGS).is_file():
            raise InputError(f"EXP={experiment_dir} has no {SETTINGS}; give the --exp of a run of ./run.sh")
        self.plan = load_plan(Conf.from_file(experiment_dir / SETTINGS), experiment_dir, data_root)
        self.evaluation_options = self.plan.conf.options(EvaluationOptions, "evaluate")
        if not (self.plan.data_root / "trials").is_file():
            raise InputError(f"there is no {self.plan.data_root}/trials; if it has moved, give DATA or --data")
        self.trials = read_evaluation_trials(self.plan.data_root)
        self.builders = self.plan.get_builders_with_trials()
        if not self.builders or not (experiment_dir / RESULTS_FILE).is_file():
            raise InputError(f"EXP={experiment_dir} has not run to its end; finish it with ./run.sh")
        with prefix_errors(f"{self.plan.data_root}/trials has changed since the run"):
            final_scores_path = get_published_scores_path(experiment_dir, MAIN_TRIALS, FINAL)
            read_aligned_scores(self.trials, final_scores_path, require_same_trials=True)
        for system in required_systems:
            if self.builders[0].get_scores_path(MAIN_TRIALS, system) not in self.plan.producers:
                raise InputError(f"EXP={experiment_dir} has no system {system}; this needs a run of its paper's conf")

    def get_builder(self, gender: str = "") -> PlanBuilder:
        """Return the builder of `gender`, or else the first."""
        return next((builder for builder in self.builders if builder.gender == gender), self.builders[0])

    def find_job(self, step_name: str, section: str, gender: str = "") -> Job:
        """Return the job of [`step_name`:`section`] in the result of `get_builder`."""
        jobs = self.get_builder(gender).jobs.values()
        return next(job for job in jobs if job.step_name == step_name and job.section == section)

    def list_notes(self, group: str = ALL) -> list[str]:
        """Return what a reader of tables of the trials in `group` must know: the data, and what limits the results."""
        results = read_results(str(self.plan.experiment_dir))
        notes = [results.basis]
        if results.systems[results.final][ALL].get("eer_interval"):
            notes.append("In brackets: 95% intervals, by bootstrap over speakers.")
        if results.synthetic:
            notes.append("The speech is synthetic, so these figures say nothing of accuracy.")
        return notes + results.data_warnings + find_sample_warnings(results, group)
