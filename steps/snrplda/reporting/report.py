"""The text and tables of the report, built from an experiment's results."""

import re
from collections.abc import Iterable, Sequence

from snrplda.evaluation.breakdown import ALL, GENDERS, MIN_BOOTSTRAP_SPEAKERS, NOISY, Metrics, SystemMetrics
from snrplda.reporting.document import Block, BulletList, CodeBlock, Heading, Paragraph, RenderedFigure
from snrplda.reporting.results import Results
from snrplda.reporting.text_tables import (
    METRIC_TITLES,
    Table,
    escape_markdown,
    format_metric,
    tabulate_by_group,
    tabulate_by_metric,
    tabulate_thresholds,
)

RESULTS_FILE = "results.json"
SUMMARY_FILE = "RESULTS.md"
REPORT_FILE = "report.html"
PLOTS_DIRECTORY = "plots"

_DECISION_METRICS = ("false_accept", "miss", "act_dcf", "min_dcf", "act_c_primary", "cllr", "min_cllr")
_RANKING_METRICS = ("eer", "min_dcf", "min_c_primary", "min_cllr", "miss_at_4_fa", "miss_at_2.5_fa", "fa_at_10_miss")
_SYNTHETIC_WARNING = (
    "The speech is synthetic: these figures show that the recipe runs, and say nothing of its accuracy."
)
_WARNING_HEADING = "Read these results with care"


def truncate_summary(summary: str, printed_warnings: Iterable[str] = ()) -> str:
    """Return the beginning of RESULTS.md for the terminal, without images and the notes that it has shown."""
    text = re.split(r"^## (?:Figures|More tables)", summary, flags=re.MULTILINE)[0]
    for note in printed_warnings:
        text = text.replace(f"- {escape_markdown(note)}\n", "")
    text = text.replace(f"## {_WARNING_HEADING}\n\n\n", "")
    return re.sub(r"^!\[.*\n\n?|(?<=\n\n)\n", "", text, flags=re.MULTILINE)


def build_report_blocks(results: Results, figures: Sequence[RenderedFigure]) -> list[Block]:
    """Return the report's content, in reading order. If there are metrics, the first of `figures` is the DET plot."""
    blocks: list[Block] = [BulletList(results.data_warnings)] if results.data_warnings else []
    if results.synthetic:
        blocks.append(Paragraph(_SYNTHETIC_WARNING))
    blocks.append(Paragraph(_format_conclusion(results)))
    if results.systems:
        blocks += figures[:1]
        figures = figures[1:]
    blocks += _build_warning_section(results)
    if results.systems:
        blocks += [Heading("Accuracy"), *_tabulate_main_groups(results)]
    if figures:
        blocks += [Heading("Figures"), *figures]
    if results.systems:
        blocks += [Heading("More tables"), *_tabulate_details(results)]
    if notes := [note for note in results.notes if note not in results.caveats]:
        blocks += [Heading("Notes"), BulletList(notes)]
    blocks += _build_run_section(results)
    return blocks


def _build_warning_section(results: Results) -> list[Block]:
    blocks: list[Block] = []
    if warnings := [caveat for caveat in results.caveats if caveat not in results.data_warnings]:
        blocks += [Heading(_WARNING_HEADING), BulletList(warnings)]
    if results.synthetic:
        warning = "A bundle of synthetic speech accepts nobody. For real speech, run one of:"
        blocks += [Paragraph(warning), CodeBlock("./run.sh --corpus AUDIO_DIRECTORY\n./run.sh --data KALDI_DATA")]
    return blocks


def _format_conclusion(results: Results) -> str:
    if not results.systems:
        return "The trials have no labels, so there are scores in scores/ and no metrics."
    metrics = results.systems[results.final][ALL]
    subject = "This system" if results.final == "final" else f"The final system, {results.final},"
    sentences = [f"{subject} has an EER of {format_metric(metrics, 'eer')}% on {_format_trial_counts(metrics)}."]
    if "eer_difference" in metrics:
        sentences.append(_compare_with_baseline(metrics, results.baseline))
    sentences.append(_describe_decisions(metrics, results.calibrated))
    return " ".join(sentences)


def _compare_with_baseline(metrics: Metrics, baseline: str) -> str:
    difference = metrics["eer_difference"]
    if abs(difference) < 0.005:
        return f"That equals the EER of {baseline}."
    comparison = f"That is {abs(difference):.2f} points {'higher' if difference > 0 else 'lower'} than {baseline}"
    if not (interval := metrics.get("eer_difference_interval")):
        return f"{comparison}."
    relation = "includes" if interval[0] <= 0 <= interval[1] else "excludes"
    return f"{comparison}, and the 95% interval of the difference {relation} 0."


def _describe_decisions(metrics: Metrics, is_calibrated: bool) -> str:
    if is_calibrated:
        return (
            f"At its threshold, it accepts {100 - metrics['miss']:.0f}% of the true claims on these trials, "
            f"and {metrics['false_accept']:.2f}% of the impostors."
        )
    return "It is not calibrated, so it gives scores, and no decisions."


def _tabulate_main_groups(results: Results) -> list[Table]:
    """Return the tables of EER, decisions (if calibrated), and EER differences (with several systems)."""
    systems = results.systems
    groups = _list_main_groups(systems, results.conditions)
    caption = "In brackets: 95% intervals, by bootstrap over the speakers on both sides of the trials."
    if not systems[results.final][ALL].get("eer_interval"):
        caption = f"There are no intervals, which need {MIN_BOOTSTRAP_SPEAKERS} speakers and --bootstrap."
    if NOISY in groups:
        caption += ' "noisy" is the mean of the conditions other than clean, and "all" is the pooled EER of all trials.'
    tables = [tabulate_by_group("EER %", systems, groups, "eer", with_interval=True, caption=caption)]
    if results.calibrated:
        title = f"Decisions of {results.final} at a prior of {results.p_target:g}"
        final_metrics = {group: systems[results.final][group] for group in groups}
        tables.append(tabulate_by_metric(title, "trials", final_metrics, _DECISION_METRICS))
    if results.thresholds:
        tables.append(tabulate_thresholds(results.thresholds))
    if len(systems) > 1:
        title = f"EER minus that of {results.baseline}"
        caption = "Negative is better. An interval that holds 0 leaves the sign open."
        tables.append(tabulate_by_group(title, systems, groups, "eer_difference", with_interval=True, caption=caption))
    return tables


def _tabulate_details(results: Results) -> list[Table]:
    groups = _list_main_groups(results.systems, results.conditions)
    tables = [tabulate_by_group(f"minDCF at P_target {results.p_target:g}", results.systems, groups, "min_dcf")]
    tables += _tabulate_genders(results)
    tables += _tabulate_trial_lists(results)
    tables += map(_tabulate_durations, filter(None, (results.durations, *results.each_duration.values())))
    for variant, system_metrics in results.variants.items():
        title = f"EER %, with the tests changed by {variant}"
        variant_groups = _list_main_groups(system_metrics, results.conditions)
        tables.append(tabulate_by_group(title, system_metrics, variant_groups, "eer", with_interval=True))
    return tables + _tabulate_ranking_metrics(results)


def _tabulate_genders(results: Results) -> list[Table]:
    tables = []
    for gender in GENDERS.values():
        candidate_groups = [*(f"{gender} {condition}" for condition in results.conditions), gender]
        if groups := [group for group in candidate_groups if group in results.systems[results.final]]:
            title = f"EER %, {gender} speakers"
            tables.append(tabulate_by_group(title, results.systems, groups, "eer", with_interval=True))
    return tables


def _tabulate_trial_lists(results: Results) -> list[Table]:
    tables = []
    if groups := [group for group in results.systems[results.final] if group.startswith("trials.")]:
        for metric in ("eer", "min_c_primary"):
            title = f"{METRIC_TITLES[metric]} by trial list"
            tables.append(tabulate_by_group(title, results.systems, groups, metric, with_interval=True))
    return tables


def _tabulate_ranking_metrics(results: Results) -> list[Table]:
    """Return the metrics that need no calibration."""
    pooled_metrics = {system: group_metrics[ALL] for system, group_metrics in results.systems.items()}
    tables = [tabulate_by_metric("Other metrics, on all trials", "system", pooled_metrics, _RANKING_METRICS)]
    groups = _list_main_groups(results.systems, results.conditions)
    if len(groups) > 1:
        final_metrics = {group: results.systems[results.final][group] for group in groups}
        tables.append(
            tabulate_by_metric(f"Other metrics of {results.final}", "trials", final_metrics, _RANKING_METRICS)
        )
    return tables


def _tabulate_durations(system_metrics: SystemMetrics) -> Table:
    duration_metrics = next(iter(system_metrics.values()))
    durations = list(duration_metrics)
    title = f"EER % by seconds of speech: {', '.join(durations)}"
    caption = f"One model, on the {_format_trial_counts(duration_metrics[durations[0]])} that these durations share."
    return tabulate_by_group(title, system_metrics, durations, "eer", with_interval=True, caption=caption)


def _build_run_section(results: Results) -> list[Block]:
    blocks: list[Block] = [Heading("The run"), Paragraph(results.basis)]
    if stream_sizes := results.sizes["streams"]:
        header = ["stream", "features", "components", "vector dimension", "EM iterations"]
        rows = [[stream, *map(str, sizes.values())] for stream, sizes in stream_sizes.items()]
        blocks.append(Table("Sizes used", header, rows))
    versions = ", ".join(f"{package} {version}" for package, version in results.versions.items())
    blocks.append(Paragraph(f"Every figure is in {RESULTS_FILE}. Versions: {versions}."))
    return blocks


def _format_trial_counts(metrics: Metrics) -> str:
    return f"{metrics['targets']:,} target and {metrics['nontargets']:,} non-target trials"


def _list_main_groups(system_metrics: SystemMetrics, conditions: Sequence[str]) -> list[str]:
    """Return those of `conditions`, NOISY and ALL that were evaluated."""
    evaluated_groups = next(iter(system_metrics.values()))
    return [group for group in (*conditions, NOISY, ALL) if group in evaluated_groups]
