#!/usr/bin/env python3
"""Pang and Mak's sweeps, from the stored scores of a run of conf/snr_fusion.conf.

SWEEP is weight (Table 4), thresholds (Table 5) or znorm (Fig. 13, also plotted in EXP/plots).
DATA is by default the experiment's. local/report_fusion.py writes all of the paper's tables and figures.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.arrays import Array
from snrplda.errors import InputError
from snrplda.io.output_files import write_bytes
from snrplda.options import option
from snrplda.recipe.analysis.fusion_sweeps import (
    FusionExperiment,
    sweep_thresholds,
    sweep_weights,
    sweep_znorm_means,
    tabulate_sweep,
)
from snrplda.reporting.report import PLOTS_DIRECTORY
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

SWEEPS = ("weight", "thresholds", "znorm")


@dataclass(frozen=True)
class SweepOptions:
    weights: tuple[float, ...] = option((0.3, 0.4, 0.5, 0.6, 0.7), "values of w, the pooled system's weight")
    weight: float = option(0.7, "w in the sweep of thresholds")
    thresholds: tuple[str, ...] = option(
        ("3/15", "3/20", "3/25", "5/25"), "sets of SNR thresholds in dB, each as LOW/HIGH"
    )
    mean_shift: float = option(0.1, "standard deviations by which a Z-norm mean is shifted", flag="deviations")


def main(
    *,
    sweep: str,
    data_name: Annotated[str, "DATA"] = "",
    experiment_dir: Annotated[Path, "EXP"],
    options: SweepOptions,
    jobs: Jobs,
) -> None:
    if sweep not in SWEEPS:
        raise InputError(f"SWEEP={sweep} is unknown; give one of {', '.join(SWEEPS)}")
    experiment = FusionExperiment(experiment_dir, data_name)
    if sweep == "weight":
        scores = sweep_weights(experiment, options.weights)
    elif sweep == "thresholds":
        threshold_sets = {text: parse_thresholds(text) for text in options.thresholds}
        scores = sweep_thresholds(experiment, threshold_sets, options.weight)
    else:
        scores = sweep_znorm_means(experiment, options.mean_shift)
    for table in tabulate_sweep(experiment, scores, jobs.local.map):
        print(f"{table.title}\n\n{table.to_markdown()}\n")
    if sweep == "znorm":
        assert experiment.trials.labels is not None
        write_det_curves(experiment_dir / PLOTS_DIRECTORY, scores, experiment.trials.labels)


def parse_thresholds(text: str) -> tuple[float, ...]:
    """Return the numbers of LOW/HIGH, in increasing order."""
    try:
        return tuple(sorted(map(float, text.split("/"))))
    except ValueError:
        raise InputError(f"--thresholds has {text}; give numbers joined by /, such as 3/20,-inf/10") from None


def write_det_curves(output_directory: Path, scores: dict[str, Array], labels: Array) -> None:
    from snrplda.reporting.plots import encode_figure, plot_det_curves  # imports matplotlib, which is slow

    figure = plot_det_curves({name: (values, labels) for name, values in scores.items()})
    for image_format in ("png", "pdf"):
        write_bytes(output_directory / f"znorm_sweep.{image_format}", encode_figure(figure, image_format))


if __name__ == "__main__":
    run(main)
