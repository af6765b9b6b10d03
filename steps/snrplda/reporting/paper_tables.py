"""Tables in the layout of a paper, as Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from snrplda.io.record_tables import escape_csv_text
from snrplda.reporting.text_tables import Table, escape_markdown, format_interval

NO_VALUE = "–"
_MAX_INLINE_COLUMN_COUNT = 8  # a wider table has each interval below its value
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # a row break would take them for its argument
    | {"<": "$<$", ">": "$>$", "|": "$|$", "η": r"$\eta$", "μ": r"$\mu$", "σ": r"$\sigma$", "∞": r"$\infty$"}
    | {"₁": "$_1$", "₂": "$_2$", "−": "$-$", "–": "--"}
)
# Scales a table down to the line width, but never up.
_LATEX_FIT_WIDTH = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


class Estimate(NamedTuple):
    value: float
    interval: Sequence[float] = ()  # of 95%; empty if there is none
    format_spec: str = ".2f"

    @property
    def value_text(self) -> str:
        return format(self.value, self.format_spec)

    def __str__(self) -> str:
        return f"{self.value_text} {format_interval(self.interval)}" if self.interval else self.value_text


type Field = str | Estimate


class PaperTable(NamedTuple):
    name: str  # the stem of its files, such as table2a
    caption: str
    columns: list[tuple[str, ...]]  # each column's titles, from the one that it shares with others to its own
    rows: list[list[Field]]
    marks_minimum: bool = True  # sets the lowest estimate of each column in bold, in LaTeX

    def to_text_table(self) -> Table:
        header = [", ".join(titles) for titles in self.columns]
        return Table("", header, [list(map(str, row)) for row in self.rows], self.caption)

    def to_markdown(self) -> str:
        return f"{escape_markdown(self.caption)}\n\n{self.to_text_table().to_markdown()}\n"

    def to_csv(self) -> str:
        """Return numbers at full precision. A column with intervals is followed by their lower and upper bounds."""
        csv_columns: list[list[object]] = []
        for title, fields in zip(self.to_text_table().header, zip(*self.rows)):
            values = [field.value if isinstance(field, Estimate) else _format_csv_label(field) for field in fields]
            csv_columns.append([escape_csv_text(title), *values])
            intervals = [field.interval if isinstance(field, Estimate) else () for field in fields]
            if any(intervals):
                for index, bound in enumerate(("lower", "upper")):
                    bounds = [interval[index] if interval else "" for interval in intervals]
                    csv_columns.append([escape_csv_text(f"{title}, {bound}"), *bounds])
        text = io.StringIO()
        csv.writer(text).writerows(zip(*csv_columns))
        return text.getvalue()

    def to_latex(self) -> str:
        """Return a tabular environment, which needs the packages booktabs and graphicx."""
        minima = [
            min((field.value for field in fields if isinstance(field, Estimate)), default=None)
            for fields in zip(*self.rows)
        ]
        alignments = "".join("l" if minimum is None else "c" for minimum in minima)
        lines = [
            _LATEX_FIT_WIDTH,
            rf"\begin{{tabular}}{{{alignments}}}",
            r"\toprule",
            *self._format_latex_header(),
            r"\midrule",
        ]
        bold_values = minima if self.marks_minimum else [None] * len(minima)
        stacks_intervals = len(self.columns) > _MAX_INLINE_COLUMN_COUNT
        for row in self.rows:
            fields = [_format_latex_field(field, value, stacks_intervals) for field, value in zip(row, bold_values)]
            lines.append(" & ".join(fields) + r" \\")
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", ""])

    def _format_latex_header(self) -> list[str]:
        """Return a row for each level of titles. Adjacent columns share a title, over a rule."""
        level_count = max(map(len, self.columns))
        columns = [("",) * (level_count - len(titles)) + titles for titles in self.columns]
        lines = []
        for level in range(level_count - 1):
            fields = []
            rules = []
            for titles, group in groupby(enumerate(columns, 1), key=lambda item: item[1][: level + 1]):
                numbers = [number for number, _ in group]
                fields.append(rf"\multicolumn{{{len(numbers)}}}{{c}}{{{escape_latex(titles[-1])}}}")
                if titles[-1]:
                    rules.append(rf"\cmidrule(lr){{{numbers[0]}-{numbers[-1]}}}")
            lines += [" & ".join(fields) + r" \\", "".join(rules)]
        return [*lines, " & ".join(escape_latex(titles[-1]) for titles in columns) + r" \\"]


def escape_latex(text: str) -> str:
    """A character beyond Latin-1 that has no escape becomes its code point, since pdflatex would stop at it."""
    return re.sub(r"[^\0-\xff]", lambda match: f"U+{ord(match[0]):04X}", text.translate(_LATEX_ESCAPES))


def _format_csv_label(label: str) -> str:
    """Return a plain decimal number, such as a weight, as it is, and any other label as text."""
    if label == NO_VALUE:
        return ""
    return label if label.replace(".", "", 1).isdecimal() else escape_csv_text(label)


def _format_latex_field(field: Field, bold_value: float | None, stacks_interval: bool) -> str:
    if not isinstance(field, Estimate):
        return escape_latex(field)
    text = field.value_text.replace("-", "$-$")
    if field.value == bold_value:
        text = rf"\textbf{{{text}}}"
    if not field.interval:
        return text
    interval = rf"{{\scriptsize {format_interval(field.interval).replace('-', '$-$')}}}"
    if stacks_interval:
        return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{text}\\[-2pt]{interval}\end{{tabular}}"
    return f"{text} {interval}"
