"""Rendering the contents of results.json, RESULTS.md, report.html and plots/."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from snrplda.arrays import Array, Mapper
from snrplda.reporting import plots
from snrplda.reporting.document import RenderedFigure, render_html, render_markdown
from snrplda.reporting.report import PLOTS_DIRECTORY, REPORT_FILE, RESULTS_FILE, SUMMARY_FILE, build_report_blocks
from snrplda.reporting.results import Results

from matplotlib.figure import Figure


class FigureSpec(NamedTuple):
    """A figure that has not been plotted yet, so that a worker process can do it."""

    name: str  # the stem of its files in plots/
    caption: str
    plot_function: Callable[[], Figure]

    def render_images(self) -> RenderedFigure:
        figure = self.plot_function()
        png = io.BytesIO()
        figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
        figure.set_layout_engine("none")  # saving the PNG has computed the layout
        pdf = io.BytesIO()
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return RenderedFigure(self.name, self.caption, png.getvalue(), pdf.getvalue(), figure.get_figwidth())


def list_decision_figures(scores: Array, labels: Array, results: Results) -> list[FigureSpec]:
    """Return the final system's score distributions and, if it is calibrated, its cost curves."""
    threshold = math.log((1 - results.p_target) / results.p_target) if results.calibrated else None
    plot_function = partial(plots.plot_score_distributions, scores, labels, threshold)
    figure_specs = [FigureSpec("distributions", f"Scores of {results.final}.", plot_function)]
    if results.calibrated:
        plot_function = partial(plots.plot_cost_curves, scores, labels, results.p_target)
        figure_specs.append(FigureSpec("costs", f"Actual and minimum cost of {results.final}.", plot_function))
    return figure_specs


def render_report_files(
    title: str, results: Results, figure_specs: Sequence[FigureSpec], mapper: Mapper
) -> Iterator[tuple[str, bytes]]:
    """Yield the relative path and the content of each file of the report."""
    figures = list(mapper(FigureSpec.render_images, figure_specs, "figures"))
    for figure in figures:
        yield f"{PLOTS_DIRECTORY}/{figure.name}.png", figure.png
        yield f"{PLOTS_DIRECTORY}/{figure.name}.pdf", figure.pdf
    blocks = build_report_blocks(results, figures)
    yield RESULTS_FILE, results.to_json()
    yield SUMMARY_FILE, render_markdown(title, blocks).encode()
    yield REPORT_FILE, render_html(title, blocks).encode()
