"""Metrics as tables of text, for a terminal, Markdown or HTML."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from snrplda.evaluation.breakdown import Metrics, SystemMetrics

METRIC_TITLES = {
    "eer": "EER %",
    "min_dcf": "minDCF",
    "act_dcf": "actDCF",
    "cllr": "Cllr",
    "min_cllr": "minCllr",
    "false_accept": "Impostors accepted %",
    "miss": "Targets missed %",
    "min_c_primary": "min C_Primary",
    "act_c_primary": "act C_Primary",
    "miss_at_4_fa": "Miss % at 4% FA",
    "miss_at_2.5_fa": "Miss % at 2.5% FA",
    "fa_at_10_miss": "FA % at 10% Miss",
}
_MAIN_METRIC_COUNT = 5  # the leading entries of METRIC_TITLES
_MIN_COLUMN_WIDTH = 3
# Characters that start markup: the ] of a link, an underscore that is not inside a word, and the rest anywhere.
_MARKDOWN_SYNTAX = re.compile(r"([\\`*|$]|\](?=\()|(?<!\w)_|_(?!\w))")


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""

    def to_markdown(self) -> str:
        """Return the header and rows, without title or caption. Columns are padded to line up in a terminal."""
        header = list(map(escape_markdown, self.header))
        rows = [list(map(escape_markdown, row)) for row in self.rows]
        widths = [max(*map(len, column), _MIN_COLUMN_WIDTH) for column in zip(header, *rows)]
        separator = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
        return "\n".join(_format_markdown_row(row, widths) for row in (header, separator, *rows))


def escape_markdown(text: str) -> str:
    """Return `text` with everything escaped that Markdown would interpret as markup or HTML."""
    return _MARKDOWN_SYNTAX.sub(r"\\\1", text).replace("&", "&amp;").replace("<", "&lt;")


def format_metric(metrics: Metrics | None, metric: str, with_interval: bool = False) -> str:
    """Return "VALUE" or "VALUE [LOWER, UPPER]", or "" if `metrics` lacks `metric`."""
    if not metrics or metric not in metrics:
        return ""
    text = format(metrics[metric], _get_format_spec(metric))
    if with_interval and (interval := metrics.get(f"{metric}_interval")):
        return f"{text} {format_interval(interval)}"
    return text


def format_interval(interval: Sequence[float]) -> str:
    """Return "[LOWER, UPPER]". They get a second decimal if both are small, or if one would round to 0."""
    magnitudes = list(map(abs, interval))
    decimals = 2 if max(magnitudes) < 1 or 0 < min(magnitudes) < 0.05 else 1
    return f"[{interval[0]:.{decimals}f}, {interval[1]:.{decimals}f}]"


def tabulate_by_group(
    title: str,
    system_metrics: SystemMetrics,
    groups: Sequence[str],
    metric: str,
    with_interval: bool = False,
    caption: str = "",
) -> Table:
    """Return a table of one metric, with a column for each group and a row for each system that has any value."""
    rows = []
    for system, group_metrics in system_metrics.items():
        values = [format_metric(group_metrics.get(group), metric, with_interval) for group in groups]
        if any(values):
            rows.append([system, *values])
    return Table(title, ["system", *groups], rows, caption)


def tabulate_by_metric(
    title: str, row_header: str, row_metrics: Mapping[str, Metrics], metric_names: Sequence[str]
) -> Table:
    """Return a table with a row for each key of `row_metrics`, and a column for each of `metric_names`."""
    header = [row_header, *(METRIC_TITLES.get(metric, "EER difference") for metric in metric_names)]
    rows = []
    for name, metrics in row_metrics.items():
        values = [format_metric(metrics, metric, with_interval=True) for metric in metric_names]
        rows.append([name, *values])
    return Table(title, header, rows)


def tabulate_thresholds(threshold_errors: Sequence[Metrics]) -> Table:
    """Return the table of a result of `compute_threshold_errors`."""
    metric_names = ("false_accept", "miss")
    rows = []
    for errors in threshold_errors:
        label = f"{errors['threshold']:.2f}{' (default)' if errors['is_default'] else ''}"
        rows.append([label, *(format_metric(errors, metric, with_interval=True) for metric in metric_names)])
    caption = "Give one to --threshold. In brackets: 95% intervals, by bootstrap over speakers."
    return Table("Errors by threshold", ["threshold", *map(METRIC_TITLES.__getitem__, metric_names)], rows, caption)


def format_group_metrics(group_metrics: Mapping[str, Metrics], with_eer_difference: bool) -> str:
    """Return every metric of each group as Markdown, split into two tables to fit a terminal."""
    main_metrics = list(METRIC_TITLES)[:_MAIN_METRIC_COUNT]
    other_metrics = list(METRIC_TITLES)[_MAIN_METRIC_COUNT:]
    if with_eer_difference:
        main_metrics.append("eer_difference")
    tables = [tabulate_by_metric("", "trials", group_metrics, names) for names in (main_metrics, other_metrics)]
    return "\n\n".join(table.to_markdown() for table in tables)


def _get_format_spec(metric: str) -> str:
    if metric == "eer_difference":
        return "+.2f"
    is_percentage = "%" in METRIC_TITLES.get(metric, "%")
    return ".2f" if is_percentage else ".3f"


def _format_markdown_row(fields: Sequence[str], widths: Sequence[int]) -> str:
    """Return one line of a table, with the first column aligned left and the others right."""
    padded_fields = [fields[0].ljust(widths[0]), *map(str.rjust, fields[1:], widths[1:], strict=True)]
    return f"| {' | '.join(padded_fields)} |"
