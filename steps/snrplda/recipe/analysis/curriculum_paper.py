"""Ranjan, Misra and Hansen's tables and figure, under the paper's numbers, and the controls that it lacks."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product

from snrplda.arrays import Array, Mapper
from snrplda.evaluation.breakdown import ALL, CLEAN
from snrplda.recipe.analysis.curriculum_sweeps import (
    BASELINE,
    CONVERGED,
    CURRICULUM,
    ITERATION_COUNTS,
    CurriculumExperiment,
    estimate_difference,
    format_duration,
    sweep_iterations,
    sweep_stages,
)
from snrplda.reporting import plots
from snrplda.reporting.paper_tables import NO_VALUE, Field, PaperTable
from snrplda.reporting.report_files import FigureSpec

import numpy as np

TITLE = "Curriculum learning for PLDA"
_LABELS = {BASELINE: "PLDA", CURRICULUM: "CL-PLDA", CONVERGED: "Converged PLDA"}


def list_notes(experiment: CurriculumExperiment) -> list[str]:
    notes = [
        *experiment.list_notes(CLEAN if experiment.omits_noisy_tests else ALL),
        "Each duration has the trials whose recordings are long enough for it.",
    ]
    if experiment.omits_noisy_tests:
        notes.append("These tables and the figure have only the tests of the condition clean.")
    return notes


def list_tables_and_figures(experiment: CurriculumExperiment, mapper: Mapper) -> Iterator[PaperTable | FigureSpec]:
    durations = list(experiment.trials_by_duration)
    scores = {
        duration: {system: experiment.read_scores(system, duration) for system in _LABELS} for duration in durations
    }
    eers = {
        duration: {system: experiment.compute_eers(values, duration) for system, values in scores[duration].items()}
        for duration in reversed(durations)
    }
    yield _tabulate_reduction(experiment, "table1", "EER of PLDA and CL-PLDA.", eers, BASELINE)
    caption = "Not in the paper: the same against a PLDA with as many EM iterations as the curriculum has."
    yield _tabulate_reduction(experiment, "table1_control", caption, eers, CONVERGED)
    yield sweep_stages(experiment, mapper)
    yield sweep_iterations(experiment, ITERATION_COUNTS, mapper)
    panels = {
        format_duration(duration): {
            _LABELS[system]: (scores[duration][system], trials.is_target) for system in (BASELINE, CURRICULUM)
        }
        for duration, trials in experiment.trials_by_duration.items()
    }
    plot_function = partial(plots.plot_det_panels, panels, plots.assign_colors(_LABELS.values()))
    yield FigureSpec("figure1", "DET curves of CL-PLDA and PLDA, by duration.", plot_function)


def _tabulate_reduction(
    experiment: CurriculumExperiment, name: str, caption: str, eers: Mapping[str, Mapping[str, Array]], baseline: str
) -> PaperTable:
    """`eers` has each result of `compute_eers`, by duration and system."""
    rows: list[list[Field]] = []
    for duration, system_eers in eers.items():
        baseline_eers = system_eers[baseline]
        with np.errstate(divide="ignore", invalid="ignore"):
            reductions = 100 * (1 - system_eers[CURRICULUM] / baseline_eers)
        reduction = estimate_difference(reductions) if baseline_eers[0] else NO_VALUE
        rows.append(
            [
                format_duration(duration),
                experiment.estimate_eer(baseline_eers, duration),
                experiment.estimate_eer(system_eers[CURRICULUM], duration),
                reduction,
            ]
        )
    eer_columns = product(["EER (%)"], (_LABELS[baseline], _LABELS[CURRICULUM]))
    columns = [("Enrollment-test duration",), *eer_columns, ("Relative reduction in EER (%)",)]
    return PaperTable(name, caption, columns, rows, marks_minimum=False)
