"""Pang and Mak's Tables 1 to 5. A suffix a is for male speakers, and b for female ones."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from snrplda.evaluation.breakdown import ALL, CLEAN, GENDERS, Metrics
from snrplda.recipe.analysis.fusion_study import LINEAR_SYSTEMS, LOGISTIC_SYSTEMS, WEIGHTS, FusionStudy, GenderTrials
from snrplda.recipe.analysis.fusion_sweeps import HARD, POOLED, SOFT
from snrplda.reporting.paper_tables import NO_VALUE, Estimate, Field, PaperTable

_THRESHOLD_SETS_BY_CLASS_COUNT = {2: ((0,), (5,), (10,), (15,)), 3: ((3, 15), (3, 20), (3, 25), (5, 25))}
_METRIC_TITLES = ("EER (%)", "minDCF")


def list_tables(study: FusionStudy) -> Iterator[PaperTable]:
    yield _tabulate_conditions(study)
    for tabulate_subset in (_tabulate_subsystems, _tabulate_weights):
        for subset in study.subsets:
            yield tabulate_subset(study, subset)
    if threshold_sets := _THRESHOLD_SETS_BY_CLASS_COUNT.get(len(study.experiment.snr_dependent_systems)):
        yield _tabulate_thresholds(study, threshold_sets)


def _tabulate_conditions(study: FusionStudy) -> PaperTable:
    rows: list[list[Field]] = []
    for subset in study.subsets:
        for title, trial_rows in subset.condition_rows.items():
            target_count = int(study.experiment.trials.is_target[trial_rows].sum())
            snrs = study.select_test_snrs(trial_rows)
            counts = (len(snrs), target_count, len(trial_rows) - target_count)
            mean_snr = Estimate(float(snrs.mean()), format_spec=".1f")
            rows.append(
                [
                    GENDERS.get(subset.gender, ALL),
                    title,
                    mean_snr,
                    *(Estimate(count, format_spec=",") for count in counts),
                ]
            )
    columns = [
        ("Speakers",),
        ("Condition",),
        ("Mean measured SNR (dB)",),
        ("Tests",),
        *product(["Trials"], ["Target", "Impostor"]),
    ]
    return PaperTable("table1", "Test conditions.", columns, rows, marks_minimum=False)


def _tabulate_subsystems(study: FusionStudy, subset: GenderTrials) -> PaperTable:
    router = study.experiment.get_router(subset.gender)
    all_classes = "+".join(router.classes)
    labels = {
        POOLED: ("PLDA (baseline)", all_classes),
        CLEAN: ("Clean PLDA", CLEAN),
        HARD: ("Hard decision", all_classes),
        SOFT: ("Soft decision", all_classes),
    }
    metrics = study.evaluate_scores(
        {system: study.experiment.scores[system] for system in labels}, subset.condition_rows
    )
    rows: list[list[Field]] = [[*labels[system], *_list_estimates(metrics[system])] for system in labels]
    columns = [("Model",), ("Training data",), *product(subset.condition_rows, _METRIC_TITLES)]
    caption = (
        f"SNR-independent, clean and SNR-dependent PLDA, for {subset.description}. "
        f"The hard decision's thresholds η are {' and '.join(_format_thresholds(router.thresholds))} dB."
    )
    return PaperTable(f"table{3 if study.is_interview else 2}{subset.suffix}", caption, columns, rows)


def _tabulate_weights(study: FusionStudy, subset: GenderTrials) -> PaperTable:
    scores_by_row = {
        ("Linear", f"{weight:g}"): {name: study.compute_linear_scores(name, weight) for name in LINEAR_SYSTEMS}
        for weight in WEIGHTS
    }
    logistic_scores = {name: study.experiment.scores[system] for name, system in LOGISTIC_SYSTEMS.items()}
    scores_by_row["Logistic regression", NO_VALUE] = logistic_scores
    rows: list[list[Field]] = []
    for labels, scores in scores_by_row.items():
        metrics = study.evaluate_scores(scores, {ALL: subset.noisy_rows})
        eers, costs = zip(
            *(_list_estimates(metrics[name]) if name in metrics else 2 * [NO_VALUE] for name in LOGISTIC_SYSTEMS)
        )
        rows.append([*labels, *eers, *costs])
    columns = [("Fusion method",), ("w",), *product(_METRIC_TITLES, LOGISTIC_SYSTEMS)]
    caption = f"Fusion with different weights w, for {subset.description}. Tests: {subset.noisy_title}."
    return PaperTable(f"table4{subset.suffix}", caption, columns, rows)


def _tabulate_thresholds(study: FusionStudy, threshold_sets: Sequence[tuple[float, ...]]) -> PaperTable:
    experiment = study.experiment
    scores = {
        str(thresholds): experiment.compute_linear_scores(0.7, experiment.compute_hard_scores(thresholds))
        for thresholds in threshold_sets
    }
    group_rows = {subset.description.capitalize(): subset.noisy_rows for subset in study.subsets}
    metrics = study.evaluate_scores(scores, group_rows)
    rows: list[list[Field]] = [
        [*_format_thresholds(thresholds), *_list_estimates(metrics[str(thresholds)])] for thresholds in threshold_sets
    ]
    columns = [("η₁",), ("η₂",), *product(group_rows, _METRIC_TITLES)]
    caption = f"Linear Sys1 at w = 0.7, with different thresholds in dB. Tests: {study.subsets[0].noisy_title}."
    return PaperTable("table5", caption, columns, rows)


def _list_estimates(group_metrics: Mapping[str, Metrics]) -> list[Field]:
    """Return the EER and the minDCF of each group in turn."""
    estimates: list[Field] = []
    for metrics in group_metrics.values():
        estimates.append(Estimate(metrics["eer"], metrics.get("eer_interval", ())))
        estimates.append(Estimate(metrics["min_c_primary"], format_spec=".3f"))
    return estimates


def _format_thresholds(thresholds: Sequence[float]) -> list[str]:
    """With two classes, the paper writes a first threshold of −∞."""
    values = [-math.inf, *thresholds] if len(thresholds) == 1 else thresholds
    return [f"{value:g}".replace("-", "−").replace("inf", "∞") for value in values]
