"""Choosing the figures of an experiment's report, and reading their data."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from snrplda.arrays import Array
from snrplda.backend.plda import Plda
from snrplda.backend.plda_training import PldaOptions
from snrplda.calibration.routing import Router
from snrplda.data.selection import SubsetOptions, read_quality_measures, select_class_keys
from snrplda.evaluation.breakdown import ALL
from snrplda.io import models
from snrplda.io.datadir import CLEAN_LABEL, DataDir
from snrplda.io.files import read_float_table
from snrplda.recipe.analysis.fusion_sweeps import HARD
from snrplda.recipe.analysis.scored_experiment import ScoredExperiment
from snrplda.recipe.planning.builder import PlanBuilder
from snrplda.reporting import plots, snr_plots
from snrplda.reporting.report_files import FigureSpec, list_decision_figures
from snrplda.reporting.results import Results

import numpy as np

_MAX_DET_SYSTEMS = 4
_MAX_DET_CONDITIONS = 5


def list_experiment_figures(experiment: ScoredExperiment, results: Results) -> list[FigureSpec]:
    """Return every figure that the experiment has the data for, in the report's order."""
    figure_specs: list[FigureSpec] = []
    if results.systems:
        figure_specs += _list_score_figures(experiment, results)
    figure_specs += _list_snr_figures(experiment, results.conditions)
    figure_specs += _list_likelihood_curves(experiment)
    return figure_specs


def _list_score_figures(experiment: ScoredExperiment, results: Results) -> Iterator[FigureSpec]:
    labels = experiment.trials.labels
    assert labels is not None
    colors = plots.assign_colors(experiment.scores)
    compared_systems = list(dict.fromkeys((results.final, results.baseline)))
    best_systems = sorted(experiment.scores, key=lambda system: results.systems[system][ALL]["eer"])
    plotted_systems = list(dict.fromkeys((*compared_systems, *best_systems)))[:_MAX_DET_SYSTEMS]
    curves = {system: (experiment.scores[system], labels) for system in plotted_systems}
    yield FigureSpec("det", "DET curves of all trials.", partial(plots.plot_det_curves, curves, colors))
    plot_function = partial(plots.plot_metric_bars, results.systems, [*results.conditions, ALL], ["eer"], colors)
    yield FigureSpec("eer", "EER, with 95% intervals.", plot_function)

    if len(results.conditions) > 1:
        curves_by_condition = {}
        for condition in results.conditions[:_MAX_DET_CONDITIONS]:
            rows = experiment.groups.rows[condition]
            curves_by_condition[condition] = {
                system: (experiment.scores[system][rows], labels[rows]) for system in compared_systems
            }
        yield _make_grouped_det_figure("det_by_condition", "DET curves by condition.", curves_by_condition)
    yield from list_decision_figures(experiment.scores[results.final], labels, results)
    yield from _list_scatter_plots(experiment, results)
    trials, duration_scores = experiment.read_duration_scores(experiment.durations)
    if duration_scores:
        curves_by_duration = {
            duration: {system: (scores[system], trials.is_target) for system in compared_systems}
            for duration, scores in duration_scores.items()
        }
        yield _make_grouped_det_figure("det_by_duration", "DET curves by seconds of speech.", curves_by_duration)


def _make_grouped_det_figure(name: str, caption: str, curves_by_group: Mapping[str, plots.DetCurves]) -> FigureSpec:
    """Return a figure with a color for each group, and a line style for each system."""
    group_colors = plots.assign_colors(curves_by_group, plots.CONDITION_PALETTE)
    curves = {}
    colors = {}
    for group, group_curves in curves_by_group.items():
        for system, curve in group_curves.items():
            curves[f"{group}, {system}"] = curve
            colors[f"{group}, {system}"] = group_colors[group]
    return FigureSpec(name, caption, partial(plots.plot_det_curves, curves, colors))


def _list_scatter_plots(experiment: ScoredExperiment, results: Results) -> Iterator[FigureSpec]:
    """Yield the baseline's scores against the hard decision's (Pang and Mak's Fig. 4), or else another system's."""
    scores = experiment.scores
    routed_systems = [job.section for _, job in experiment.find_jobs("train_router") if job.section in scores]
    routed_systems.sort(key=lambda system: system != HARD)
    candidates = [system for system in (*routed_systems, results.final, *scores) if system != results.baseline]
    if not candidates:
        return
    systems = [results.baseline, candidates[0]]
    plot_function = partial(
        plots.plot_score_scatter, systems, scores[systems[0]], scores[systems[1]], experiment.trials.is_target
    )
    yield FigureSpec("scatter", f"Scores of {systems[0]} and {systems[1]}, for a sample of the trials.", plot_function)


def _list_snr_figures(experiment: ScoredExperiment, conditions: Sequence[str]) -> Iterator[FigureSpec]:
    """Yield the histograms, and each gender's SNR mixture: that of the hard decision, or else of the first router."""
    train_paths = [builder.get_data_dir("train") for builder in experiment.builders]
    test_paths = [builder.get_data_dir("test") for builder in experiment.builders]
    panels = {}
    if train_snrs := read_snrs_by_label(train_paths, "utt2copy", CLEAN_LABEL):
        panels["Training"] = train_snrs
    if test_snrs := read_snrs_by_label(test_paths, "utt2condition", ALL):
        panels["Test"] = test_snrs
    labels = [*conditions, *train_snrs, *test_snrs]
    if panels:
        colors = plots.assign_colors(labels, plots.CONDITION_PALETTE)
        yield FigureSpec("snr", "Measured SNR.", partial(snr_plots.plot_snr_histograms, panels, colors))

    router_jobs = sorted(experiment.find_jobs("train_router"), key=lambda item: item[1].section != HARD)
    for builder, job in router_jobs:
        if job.section == router_jobs[0][1].section:
            router = models.load(job.output_paths[0], Router)
            colors = plots.assign_colors([*labels, *router.classes], plots.CONDITION_PALETTE)
            name = f"snr_mixture_{builder.gender}" if builder.gender else "snr_mixture"
            subject = f"{job.section} ({builder.gender})" if builder.gender else job.section
            plot_function = partial(
                snr_plots.plot_snr_mixture, router, read_class_snrs(builder, job.section, router), colors
            )
            yield FigureSpec(name, f"The SNR mixture of {subject}, and its posteriors.", plot_function)


def read_snrs_by_label(data_dir_paths: list[Path], label_table: str, default_label: str) -> dict[str, Array]:
    """Return the measured SNRs of the utterances with each label, in order of increasing mean SNR."""
    snrs_by_label = defaultdict(list)
    for path in filter(Path.is_dir, data_dir_paths):
        data_dir = DataDir(path)
        labels = data_dir.read_optional_table(label_table)
        if data_dir.has_table("utt2snr"):
            for utterance_id, snr in read_float_table(data_dir.path / "utt2snr").items():
                snrs_by_label[labels.get(utterance_id, default_label)].append(snr)
    sorted_labels = sorted(snrs_by_label, key=lambda label: np.mean(snrs_by_label[label]))
    return {label: np.array(snrs_by_label[label]) for label in sorted_labels}


def read_class_snrs(builder: PlanBuilder, section: str, router: Router) -> dict[str, Array]:
    """Return, by class, the measured SNRs that the `router` of [train_router:`section`] was fitted on."""
    train_dir = DataDir(builder.get_data_dir("train"))
    subset = builder.conf.options(SubsetOptions, "train_router", section).subset
    snrs_by_class = {}
    for class_name in router.classes:
        keys = select_class_keys(train_dir, class_name, subset)
        snrs_by_class[class_name] = read_quality_measures(str(train_dir.path), ["utt2snr"], keys)["utt2snr"]
    return snrs_by_class


def _list_likelihood_curves(experiment: ScoredExperiment) -> Iterator[FigureSpec]:
    """Yield the training curves of all PLDAs, if any of them follows a curriculum."""
    # In reverse order, so that the first gender's model replaces the other's.
    model_paths = {
        job.section: job.output_paths[0]
        for _, job in reversed(experiment.find_jobs("train_plda"))
        if job.output_paths[0].stem == job.section
    }
    conf = experiment.plan.conf
    if any(conf.options(PldaOptions, "train_plda", system).difficulty_table for system in model_paths):
        histories = {system: models.load(model_paths[system], Plda).log_likelihoods for system in reversed(model_paths)}
        plot_function = partial(
            plots.plot_likelihood_curves, histories, plots.assign_colors([*experiment.scores, *histories])
        )
        yield FigureSpec("likelihood", "PLDA likelihood against EM iteration.", plot_function)
