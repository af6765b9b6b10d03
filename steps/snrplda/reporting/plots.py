"""The report's figures, sized for one column of a paper. Importing this module sets matplotlib's style."""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from statistics import NormalDist
from typing import Any

from snrplda.arrays import Array, make_rng
from snrplda.evaluation.breakdown import SystemMetrics
from snrplda.evaluation.metrics import compute_act_dcf, compute_roc, split_scores

import matplotlib
import numpy as np
from matplotlib.figure import Figure

STYLE: dict[Any, Any] = {
    "font.size": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "text.parse_math": False,  # the name of a system or condition may contain $
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}
COLUMN_WIDTH_INCHES = 3.5
SYSTEM_PALETTE = (*(f"C{index}" for index in range(10)), "black", "navy", "gold", "lime")
CONDITION_PALETTE = ("#882255", "#ddaa33", "#117733", "#332288", "#44aa99", "#aa4499", "#999933", "#661100", "#6699cc")
_CLASS_COLORS = {"impostors": "0.45", "targets": "#cc3311"}
_DET_TICKS_PERCENT = (0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 90, 95)
_DET_MARGIN_PROBITS = 1.4  # on each side of the EERs
_MIN_DET_RATE = 1e-4
_AXIS_TITLES = {"eer": "EER (%)", "min_c_primary": "minDCF"}
_LINE_STYLES = ("-", "--", "-.", ":")
_MAX_SCATTER_POINTS_PER_CLASS = 1500

matplotlib.rcParams.update(STYLE)

type Colors = Mapping[str, str]  # by label
type DetCurves = Mapping[str, tuple[Array, Array]]  # (scores, labels) by name


def assign_colors(labels: Iterable[str], palette: Sequence[str] = SYSTEM_PALETTE) -> Colors:
    """Return a color for each distinct label, so that several figures can show it alike."""
    return dict(zip(dict.fromkeys(labels), cycle(palette)))


def encode_figure(figure: Figure, image_format: str) -> bytes:
    """Return the content of an image file. `image_format` is "png" or "pdf"."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=image_format)
    return buffer.getvalue()


def plot_det_curves(curves: DetCurves, colors: Colors | None = None) -> Figure:
    """Plot each of `curves`, on axes that fit their EERs. Curves with one color differ in line style."""
    figure, axes = create_figure(3.3 + 0.14 * (len(curves) // 2))
    _draw_det_curves(axes, curves, colors or assign_colors(curves))
    has_short_names = max(map(len, curves)) < 13
    _add_top_legend(figure, len(curves), max_column_count=3 if has_short_names else 2)
    return figure


def plot_det_panels(panels: Mapping[str, DetCurves], colors: Colors) -> Figure:
    """Plot a titled panel for each of `panels`, in rows of two. All have the same systems."""
    column_count = min(len(panels), 2)
    row_count = math.ceil(len(panels) / column_count)
    figure = Figure((0.9 * COLUMN_WIDTH_INCHES * column_count, 0.3 + 2.7 * row_count), layout="constrained")
    for number, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(row_count, column_count, number, title=title)
        _draw_det_curves(axes, curves, colors)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(curves))
    return figure


def _draw_det_curves(axes: Any, curves: DetCurves, colors: Colors) -> None:
    curve_colors = [colors[name] for name in curves]
    has_shared_colors = len(set(curve_colors)) < len(curves)
    eers = []
    for index, (name, (scores, labels)) in enumerate(curves.items()):
        curve = compute_roc(*split_scores(scores, labels))
        points = _select_det_points(len(curve.thresholds))
        axes.plot(
            _compute_probits(curve.false_alarm_rates[points]),
            _compute_probits(curve.miss_rates[points]),
            _get_line_style(curve_colors[:index].count(colors[name]) if has_shared_colors else index),
            color=colors[name],
            label=name,
        )
        eers.append(curve.compute_eer())

    min_probit, low_probit, high_probit = _compute_probits(np.clip([0, min(eers), max(eers)], _MIN_DET_RATE, 1))
    limits = (max(low_probit - _DET_MARGIN_PROBITS, min_probit), high_probit + _DET_MARGIN_PROBITS)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(
            _compute_probits(np.divide(_DET_TICKS_PERCENT, 100)), [f"{tick:g}" for tick in _DET_TICKS_PERCENT]
        )
    axes.plot(limits, limits, color="0.8", linewidth=0.6, zorder=0)  # the line of equal error rates
    axes.set(xlim=limits, ylim=limits, aspect="equal", xlabel="False alarms (%)", ylabel="Misses (%)")
    axes.grid(color="0.92", linewidth=0.5)


def plot_metric_bars(
    system_metrics: SystemMetrics, groups: Sequence[str], metrics: Sequence[str], colors: Colors
) -> Figure:
    """Plot a panel for each of `metrics`, with a bar for each system in each group, and its interval if it has one."""
    system_count = len(system_metrics)
    is_wide = system_count * len(groups) > 12
    width_inches = (1.9 if is_wide else 1) * COLUMN_WIDTH_INCHES
    figure, panel_axes = create_figure(0.8 + 1.8 * len(metrics), width_inches, len(metrics))
    bar_width = 0.85 / system_count
    for axes, metric in zip(np.atleast_1d(panel_axes), metrics):
        for index, (system, group_metrics) in enumerate(system_metrics.items()):
            positions = np.arange(len(groups)) + (index - (system_count - 1) / 2) * bar_width
            heights = [group_metrics[group][metric] for group in groups]
            axes.bar(
                positions, heights, bar_width, color=colors[system], label=system if metric == metrics[0] else None
            )
            intervals = [group_metrics[group].get(f"{metric}_interval") or [np.nan, np.nan] for group in groups]
            axes.vlines(positions, *np.transpose(intervals), color="0.2", linewidth=0.6)
        axes.set_xticks(range(len(groups)), groups)
        axes.set(ylabel=_AXIS_TITLES[metric])
    _add_top_legend(figure, system_count, max_column_count=4 if is_wide else 2)
    return figure


def plot_score_scatter(system_names: Sequence[str], x_scores: Array, y_scores: Array, is_target: Array) -> Figure:
    """Plot two systems' (trial_count,) scores against each other, for a random sample of each class of trials."""
    figure, axes = create_figure(3.3)
    for label, mask in zip(_CLASS_COLORS, (~is_target, is_target)):
        rows = make_rng("scatter").permutation(np.flatnonzero(mask))[:_MAX_SCATTER_POINTS_PER_CLASS]
        axes.plot(
            x_scores[rows],
            y_scores[rows],
            ".",
            markersize=3,
            alpha=0.6,
            markeredgewidth=0,
            color=_CLASS_COLORS[label],
            label=label,
            rasterized=True,
        )
    axes.set(xlabel=f"Score of {system_names[0]}", ylabel=f"Score of {system_names[1]}")
    axes.legend(markerscale=3)
    return figure


def plot_cost_curves(scores: Array, labels: Array, p_target: float) -> Figure:
    """Plot actDCF and minDCF against the target prior, and mark `p_target`.

    A gap between the curves is calibration loss. Above 1, the scores decide worse than the prior alone.
    """
    figure, axes = create_figure(2.6)
    target_scores, nontarget_scores = split_scores(scores, labels)
    curve = compute_roc(target_scores, nontarget_scores)
    priors = 1 / (1 + np.exp(np.linspace(7, -2, 60)))
    axes.plot(
        priors, [compute_act_dcf(prior, target_scores, nontarget_scores) for prior in priors], "k", label="actual"
    )
    axes.plot(priors, [curve.compute_min_dcf(prior) for prior in priors], "--", color="0.45", label="minimum")
    axes.axhline(1, color="0.7", linewidth=0.6)
    axes.axvline(p_target, color="0.5", linestyle=":", linewidth=0.8)
    axes.set(
        xscale="logit", ylim=(0, 1.3), xlabel="Prior of a target; dotted: the shipped one", ylabel="Normalised cost"
    )
    axes.set_xticks([0.001, 0.01, 0.1, 0.5], ["0.001", "0.01", "0.1", "0.5"])
    axes.minorticks_off()
    _add_top_legend(figure, 2)
    return figure


def plot_score_distributions(scores: Array, labels: Array, threshold: float | None) -> Figure:
    """Plot the densities of target and non-target scores. `threshold` is None for uncalibrated scores."""
    figure, axes = create_figure(2.6)
    bin_edges = np.histogram_bin_edges(np.quantile(scores, (0.0005, 0.9999)), 70)
    target_scores, nontarget_scores = split_scores(scores, labels)
    for label, class_scores in (("impostors", nontarget_scores), ("targets", target_scores)):
        densities = np.histogram(class_scores, bin_edges)[0] / len(class_scores) / np.diff(bin_edges)
        axes.stairs(densities, bin_edges, fill=True, alpha=0.5, color=_CLASS_COLORS[label], label=label)
    if threshold is not None:
        axes.axvline(threshold, color="0.3", linestyle=":", linewidth=0.8)
    axes.set(xlabel="Score" if threshold is None else "Log-likelihood ratio; dotted: the threshold", ylabel="Density")
    _add_top_legend(figure, 2)
    return figure


def plot_likelihood_curves(histories: Mapping[str, Sequence[float]], colors: Colors) -> Figure:
    """Plot each model's log-likelihood after each EM iteration, omitting the initial value of its history."""
    figure, axes = create_figure(2.7)
    for index, (name, history) in enumerate(histories.items()):
        iterations = range(1, len(history))
        axes.plot(
            iterations, history[1:], _get_line_style(index), marker=".", markersize=2.5, color=colors[name], label=name
        )
    axes.set(xlabel="EM iteration", ylabel="Log-likelihood per vector, all data")
    _add_top_legend(figure, len(histories), max_column_count=2)
    return figure


def create_figure(
    height_inches: float, width_inches: float = COLUMN_WIDTH_INCHES, panel_count: int = 1
) -> tuple[Figure, Any]:
    """Return a figure and its axes; with several panels, an array of vertically stacked axes."""
    figure = Figure((width_inches, height_inches), layout="constrained")
    return figure, figure.subplots(panel_count, sharex=True)


def _add_top_legend(figure: Figure, entry_count: int, max_column_count: int = 3) -> None:
    figure.legend(loc="outside upper center", ncols=min(entry_count, max_column_count), columnspacing=1.2)


def _get_line_style(index: int) -> str:
    return _LINE_STYLES[index % len(_LINE_STYLES)]


def _compute_probits(error_rates: Array) -> Array:
    return np.array([NormalDist().inv_cdf(error_rate) for error_rate in np.clip(error_rates, 1e-7, 1 - 1e-7)])


def _select_det_points(point_count: int) -> Array:
    """Return at most 600 sorted indices, densest at both ends of the curve, which probit axes stretch."""
    offsets = np.geomspace(1, point_count, 300).astype(int)
    return np.unique(np.r_[offsets - 1, point_count - offsets])
