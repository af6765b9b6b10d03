"""Figures of measured SNRs. `colors` maps each condition, augmentation or class to its color."""

from collections.abc import Mapping
from typing import Any

from snrplda.arrays import Array
from snrplda.calibration.routing import Router
from snrplda.reporting.plots import Colors, create_figure

import numpy as np
from matplotlib.figure import Figure


def plot_snr_histograms(panels: Mapping[str, Mapping[str, Array]], colors: Colors) -> Figure:
    """Plot one panel for each key of `panels`, with a histogram of each label's SNRs in dB."""
    figure, panel_axes = create_figure(0.4 + 1.5 * len(panels), panel_count=len(panels))
    for axes, (title, snrs_by_label) in zip(np.atleast_1d(panel_axes), panels.items()):
        _draw_snr_histograms(axes, snrs_by_label, colors)
        axes.set(ylabel=f"{title} utterances")
        axes.legend(axes.patches, list(snrs_by_label), ncols=1 + len(snrs_by_label) // 6)
    axes.set(xlabel="Measured SNR (dB)")  # on the bottom panel
    return figure


def plot_snr_mixture(router: Router, snrs_by_class: Mapping[str, Array], colors: Colors) -> Figure:
    """Plot the router's SNR mixture over the training histograms, and below it the posteriors and hard thresholds."""
    figure, (density_axes, posterior_axes) = create_figure(3.3, panel_count=2)
    _draw_snr_histograms(density_axes, snrs_by_class, colors, as_density=True)
    snr_grid = np.linspace(min(density_axes.get_xlim()), max(density_axes.get_xlim()), 400)
    densities = np.exp(router.compute_log_densities(snr_grid)).sum(axis=1)
    density_axes.plot(snr_grid, densities, color="0.15", linewidth=0.9, label="mixture")
    density_axes.set(ylabel="Density")
    density_axes.legend()

    for class_name, posteriors in zip(router.classes, router.compute_posteriors(snr_grid).T):
        posterior_axes.plot(snr_grid, posteriors, color=colors[class_name])
    for threshold in filter(np.isfinite, router.thresholds):
        posterior_axes.axvline(threshold, color="0.5", linestyle=":", linewidth=0.8)
    posterior_axes.set(xlabel="Measured SNR (dB); dotted: hard thresholds", ylabel="Posterior")
    return figure


def _draw_snr_histograms(
    axes: Any, snrs_by_label: Mapping[str, Array], colors: Colors, as_density: bool = False
) -> None:
    """Draw a histogram with 1 dB bins for each label. With `as_density`, they integrate to 1 together."""
    all_snrs = np.concatenate(list(snrs_by_label.values()))
    bin_edges = np.arange(np.floor(all_snrs.min()) - 1, np.quantile(all_snrs, 0.995) + 4)
    normalizer = len(all_snrs) if as_density else 1
    for label, snrs in snrs_by_label.items():
        heights = np.histogram(snrs, bin_edges)[0] / normalizer
        axes.stairs(heights, bin_edges, fill=True, alpha=0.45, color=colors[label], label=label)
