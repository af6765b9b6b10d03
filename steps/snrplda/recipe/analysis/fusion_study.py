"""The trials and scores behind Pang and Mak's tables and figures, by gender and condition."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import Array, Mapper
from snrplda.calibration.logistic import has_both_classes
from snrplda.data.evaluation_groups import read_groups
from snrplda.data.selection import SubsetOptions
from snrplda.evaluation.breakdown import (
    ALL,
    CLEAN,
    GENDERS,
    SystemMetrics,
    TrialGroups,
    evaluate_systems,
)
from snrplda.recipe.analysis.fusion_sweeps import HARD, SOFT, FusionExperiment

import numpy as np

WEIGHTS = (0.3, 0.4, 0.5, 0.6, 0.7)
LINEAR_SYSTEMS = {"Sys1": HARD, "Sys2": SOFT}
LOGISTIC_SYSTEMS = {"Sys1": "lr-hard", "Sys2": "lr-soft", "Sys3": "lr-all"}
TITLE = "Fusion of SNR-independent and SNR-dependent PLDA"
ABBREVIATIONS_NOTE = (
    "minDCF is min C_Primary of NIST SRE12. Sys1 fuses the SNR-independent PLDA with the hard decision, Sys2 with the "
    "soft one, and Sys3 with both. LR is logistic regression. The paper's Figures 1, 2, 3 and 7 are diagrams."
)


class GenderTrials(NamedTuple):
    """The trials of one gender, or all trials if genders are unknown."""

    gender: str  # f, m or ""
    condition_rows: dict[str, Array]  # by title
    noisy_rows: Array  # stands for the paper's CC4
    noisy_title: str

    @property
    def suffix(self) -> str:
        return {"m": "a", "f": "b", "": ""}[self.gender]

    @property
    def description(self) -> str:
        return f"{GENDERS[self.gender]} speakers" if self.gender else "all speakers"


class FusionStudy:
    """A finished experiment, with every fusion that the paper compares."""

    def __init__(self, experiment_dir: Path, data_name: str, mapper: Mapper) -> None:
        experiment = FusionExperiment(experiment_dir, data_name, CLEAN, *LOGISTIC_SYSTEMS.values())
        self.experiment = experiment
        self.is_interview = "utt2source=mic" in experiment.plan.conf.options(SubsetOptions, "train_router", HARD).subset
        self.subsets = list(self._list_subsets())
        self._mapper = mapper

    def compute_linear_scores(self, name: str, weight: float) -> Array:
        """`name` is Sys1 or Sys2."""
        return self.experiment.compute_linear_scores(weight, self.experiment.scores[LINEAR_SYSTEMS[name]])

    def evaluate_scores(self, scores: Mapping[str, Array], group_rows: Mapping[str, Array]) -> SystemMetrics:
        options = self.experiment.evaluation_options
        groups = TrialGroups(dict(group_rows), [])
        return evaluate_systems(self.experiment.trials, scores, groups, options, mapper=self._mapper)

    def select_test_snrs(self, trial_rows: Array) -> Array:
        return self.experiment.test_snrs[np.unique(self.experiment.trials.test_indices[trial_rows])]

    def _list_subsets(self) -> Iterator[GenderTrials]:
        """Yield the male and the female trials. SRE12's common conditions take precedence over the tests' own."""
        trials = self.experiment.trials
        groups = read_groups(trials, self.experiment.plan.data_root)
        list_names = [f"cc{number}" for number in ((1, 3) if self.is_interview else (2, 4, 5))]
        conditions = {
            name.upper(): groups.rows[f"trials.{name}"] for name in list_names if f"trials.{name}" in groups.rows
        }
        noisy_titles = [title for title in conditions if title in ("CC3", "CC4")]
        if not conditions:
            conditions = {name: groups.rows[name] for name in groups.conditions or [ALL]}
        noisy_titles = noisy_titles or [title for title in conditions if title != CLEAN] or list(conditions)
        for gender in [gender for gender in "mf" if GENDERS[gender] in groups.rows] or [""]:
            gender_rows = groups.rows[GENDERS.get(gender, ALL)]
            rows_by_title = {title: np.intersect1d(rows, gender_rows) for title, rows in conditions.items()}
            rows_by_title = {
                title: rows for title, rows in rows_by_title.items() if has_both_classes(trials.is_target[rows])
            }
            if titles := [title for title in noisy_titles if title in rows_by_title] or list(rows_by_title):
                noisy_rows = np.unique(np.concatenate([rows_by_title[title] for title in titles]))
                yield GenderTrials(gender, rows_by_title, noisy_rows, " + ".join(titles))
