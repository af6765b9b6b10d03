#!/usr/bin/env python3
"""Plot the DET curves of any score files on one trial list. Each of CURVES is NAME=SCORES, and PICTURE a PNG or PDF."""

from pathlib import Path
from typing import Annotated

from snrplda.errors import InputError
from snrplda.io.output_files import write_bytes
from snrplda.io.trial_lists import read_aligned_scores, read_labeled_trials
from snrplda.reporting.plots import encode_figure, plot_det_curves
from snrplda.runtime.step import run


def main(
    trials_path: Annotated[str, "TRIALS"],
    curve_specs: Annotated[list[str], "CURVES"],
    image_path: Annotated[Path, "PICTURE"],
) -> None:
    score_paths = dict(map(parse_curve_spec, curve_specs))
    if image_path.suffix not in (".png", ".pdf"):
        raise InputError(f"PICTURE={image_path} must end in .png or .pdf")
    trials = read_labeled_trials(trials_path)
    assert trials.labels is not None
    curves = {name: (read_aligned_scores(trials, path).values, trials.labels) for name, path in score_paths.items()}
    write_bytes(image_path, encode_figure(plot_det_curves(curves), image_path.suffix.removeprefix(".")))


def parse_curve_spec(curve_spec: str) -> tuple[str, str]:
    """Return the name and the score file of NAME=SCORES."""
    name, separator, scores_path = curve_spec.partition("=")
    if not separator:
        raise InputError(f"CURVES has {curve_spec}; give each curve as NAME=SCORES")
    return name, scores_path


if __name__ == "__main__":
    run(main)
