"""Pang and Mak's Figures 4 to 13, except the diagram. A suffix a is for male speakers, and b for female ones."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from snrplda.arrays import Array
from snrplda.io.datadir import CLEAN_LABEL
from snrplda.recipe.analysis.figures import read_class_snrs, read_snrs_by_label
from snrplda.recipe.analysis.fusion_study import LINEAR_SYSTEMS, LOGISTIC_SYSTEMS, FusionStudy, GenderTrials
from snrplda.recipe.analysis.fusion_sweeps import HARD, POOLED, SOFT
from snrplda.reporting import plots, snr_plots
from snrplda.reporting.report_files import FigureSpec

from matplotlib.figure import Figure

_SUBSYSTEMS = {"SNR-independent": POOLED, "Hard decision": HARD, "Soft decision": SOFT}
_INDEPENDENT, _HARD_DECISION, _SOFT_DECISION = _SUBSYSTEMS
_MEAN_SHIFT = 0.1  # in standard deviations
_SHIFT_LABELS = {f"Hard, μ {sign} {_MEAN_SHIFT}σ": shift for sign, shift in (("−", -_MEAN_SHIFT), ("+", _MEAN_SHIFT))}
_COLORS = plots.assign_colors(
    [
        *_SUBSYSTEMS,
        *(f"Linear {name}" for name in LINEAR_SYSTEMS),
        *(f"LR {name}" for name in LOGISTIC_SYSTEMS),
        *_SHIFT_LABELS,
    ]
)

type _NumberedFigure = tuple[int, str, Callable[[], Figure]]  # its number, caption and plot function


def list_figures(study: FusionStudy) -> list[FigureSpec]:
    """Return the figures in the order of their numbers."""
    numbered_specs = []
    for subset in study.subsets:
        for number, caption, plot_function in (*_list_score_figures(study, subset), *_list_snr_figures(study, subset)):
            figure_spec = FigureSpec(
                f"figure{number}{subset.suffix}", f"{subset.description.capitalize()}: {caption}", plot_function
            )
            numbered_specs.append((number, figure_spec))
    return [figure_spec for _, figure_spec in sorted(numbered_specs, key=lambda item: item[0])]


def _list_score_figures(study: FusionStudy, subset: GenderTrials) -> Iterator[_NumberedFigure]:
    experiment = study.experiment
    rows = subset.noisy_rows
    is_target = experiment.trials.is_target[rows]
    tests = f"Tests: {subset.noisy_title}."

    def make_det_plot(scores: Mapping[str, Array], *labels: str) -> Callable[[], Figure]:
        return partial(plots.plot_det_curves, {label: (scores[label][rows], is_target) for label in labels}, _COLORS)

    scores = _collect_scores(study, weight=0.5)
    axis_labels = ("SNR-independent PLDA", "hard-decision PLDA")
    plot_scatter = partial(
        plots.plot_score_scatter, axis_labels, scores[_INDEPENDENT][rows], scores[_HARD_DECISION][rows], is_target
    )
    yield (
        4,
        f"scores of the SNR-independent and the hard-decision PLDA, for a sample of the trials. {tests}",
        plot_scatter,
    )
    metrics = study.evaluate_scores(scores, subset.condition_rows)
    plot_bars = partial(plots.plot_metric_bars, metrics, list(subset.condition_rows), ("eer", "min_c_primary"), _COLORS)
    yield 10, "the subsystems and their fusions, at w = 0.5. The lines are 95% intervals.", plot_bars
    caption = f"linear fusion at w = 0.5 and logistic regression, with the hard decision. {tests}"
    yield 11, caption, make_det_plot(scores, _INDEPENDENT, _HARD_DECISION, "Linear Sys1", "LR Sys1")

    scores = _collect_scores(study, weight=0.7)
    caption = f"the hard and the soft decision, and their linear fusions at w = 0.7. {tests}"
    yield 12, caption, make_det_plot(scores, *_SUBSYSTEMS, "Linear Sys1", "Linear Sys2")
    cleanest_system = experiment.snr_dependent_systems[-1]
    for label, shift in _SHIFT_LABELS.items():
        scores[label] = experiment.compute_hard_scores(shifted_system=cleanest_system, mean_shift=shift)
    caption = f"the hard decision, with the Z-norm mean μ of the {cleanest_system} PLDA shifted. {tests}"
    yield 13, caption, make_det_plot(scores, _INDEPENDENT, _HARD_DECISION, *_SHIFT_LABELS)


def _collect_scores(study: FusionStudy, weight: float) -> dict[str, Array]:
    """Return the scores of the subsystems and their fusions, by label."""
    scores = {label: study.experiment.scores[system] for label, system in _SUBSYSTEMS.items()}
    scores |= {f"Linear {name}": study.compute_linear_scores(name, weight) for name in LINEAR_SYSTEMS}
    return scores | {f"LR {name}": study.experiment.scores[system] for name, system in LOGISTIC_SYSTEMS.items()}


def _list_snr_figures(study: FusionStudy, subset: GenderTrials) -> Iterator[_NumberedFigure]:
    builder = study.experiment.get_builder(subset.gender)
    router = study.experiment.get_router(subset.gender)
    train_snrs = read_snrs_by_label([builder.get_data_dir("train")], "utt2copy", CLEAN_LABEL)
    test_snrs = {title: study.select_test_snrs(rows) for title, rows in subset.condition_rows.items()}
    titles = [title for other in study.subsets for title in other.condition_rows]
    colors = plots.assign_colors([*titles, *router.classes, *sorted(train_snrs)], plots.CONDITION_PALETTE)
    if (
        builder.gender == subset.gender or subset is study.subsets[0]
    ):  # a gender-independent system has one training set
        scope = "" if builder.gender == subset.gender else " of both genders"
        plot_histograms = partial(snr_plots.plot_snr_histograms, {"Training": train_snrs}, colors)
        yield 5, f"measured SNR of the training utterances{scope}.", plot_histograms
        plot_mixture = partial(snr_plots.plot_snr_mixture, router, read_class_snrs(builder, HARD, router), colors)
        yield 9 if study.is_interview else 8, f"density and posteriors of the training SNR{scope}.", plot_mixture
    yield 6, "measured SNR of the tests.", partial(snr_plots.plot_snr_histograms, {"Test": test_snrs}, colors)
