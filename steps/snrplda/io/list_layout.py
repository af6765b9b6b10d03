"""Detecting the layout of a trial or score list, as Kaldi, NIST, other toolkits and spreadsheets write them.

Each column has a role: model, test, side (NIST's name for the channel), label or score.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from snrplda.errors import InputError
from snrplda.io.csv_fields import QUOTED_WHITESPACE, WHITESPACE, count_quoted_fields, split_fields
from snrplda.trials import KNOWN_NONTARGET, NONTARGET, TARGET, UNKNOWN_NONTARGET

type _NumberedLine = tuple[int, str]

# The first spelling of each code is the one that is written.
LABEL_CODES = {
    **dict.fromkeys(("target", "tgt", "known_target", "1", "true"), TARGET),
    **dict.fromkeys(("nontarget", "non-target", "non_target", "imp", "impostor", "0", "false"), NONTARGET),
    "known_nontarget": KNOWN_NONTARGET,
    "unknown_nontarget": UNKNOWN_NONTARGET,
}
CHANNEL_LETTERS = ("a", "b")
IGNORED_ROLE = ""

# The first order has exactly the required roles. If the fields fit several orders equally well, the earliest is used.
TRIAL_COLUMN_ORDERS = (
    "model test",
    "model test label",
    "label model test",
    "model test side",
    "model test side label",
)
SCORE_COLUMN_ORDERS = (
    "model test score",
    "score model test",
    "model test score label",
    "model test side score",
    "model test label score",
    "label model test score",
    "score label model test",
    "model test side score label",
)

_COLUMN_NAME_PATTERNS = {
    "model": "model|enroll?(ment)?|speaker|spk",
    "test": "test|segment|probe",
    "side": "side|channel",
    "label": "label|key|(is)?target(type)?|type",
    "score": "score|llr",
    IGNORED_ROLE: "utt(erance)?|file|path|trial|",
}
_COLUMN_NAME_SUFFIX_PATTERN = "(id|path|file|wav|audio|name)?"
_FILE_PAIR_HEADER_PATTERN = re.compile(r"(file|path|wav|audio)_?1 \1_?2")
_COMMENT_PATTERN = re.compile(r"#|sep=.?$")  # Excel writes a line such as sep=;
_NUMBER_PATTERN = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)
_DECIMAL_POINT_PATTERN = re.compile(r"[-+]?\d*\.\d+")
_DECIMAL_COMMA_PATTERN = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_SAMPLE_LINE_COUNT = 200
_SEPARATOR_SAMPLE_LINE_COUNT = 3


class ListLayout(NamedTuple):
    roles: tuple[str, ...]  # one for each column
    separator: str  # as `split_fields` takes it
    first_data_line: int  # from 1
    has_named_roles: bool = False  # whether a header gave the roles

    @property
    def has_decimal_commas(self) -> bool:
        """Whether a score may have a comma in place of its decimal point."""
        return self.separator in (";", "\t")

    def is_valid_field(self, role: str, field: str) -> bool:
        if role == "score":
            number = field.replace(",", ".") if self.has_decimal_commas else field
            return bool(_NUMBER_PATTERN.fullmatch(number))
        if role == "label":
            return field.lower() in LABEL_CODES
        if role == "side":
            return field.lower() in CHANNEL_LETTERS
        return True

    def is_valid_row(self, row: Sequence[str]) -> bool:
        return len(row) == len(self.roles) and all(map(self.is_valid_field, self.roles, row, strict=False))


def detect_layout(lines: Iterable[str], column_orders: Sequence[str]) -> ListLayout | None:
    """Return the layout that the header names, or else that fits the first rows best. None if there are no data rows.

    `column_orders` is TRIAL_COLUMN_ORDERS or SCORE_COLUMN_ORDERS.
    """
    sample = list(islice(_skip_leading_comments(lines), _SAMPLE_LINE_COUNT))
    if not sample:
        return None
    separator = _detect_separator([line for _, line in sample])
    default_layout = _assign_roles(sample, separator, column_orders)
    if not default_layout:
        return None
    layouts = [default_layout]
    if separator == WHITESPACE:
        layouts += _list_layouts_for_ids_with_spaces(sample, column_orders)
    best_layout = min(layouts, key=lambda layout: _count_invalid_rows(layout, sample))
    _check_decimal_commas(best_layout, _split_data_rows(best_layout, sample))
    return best_layout


def _skip_leading_comments(lines: Iterable[str]) -> Iterator[_NumberedLine]:
    """Yield the numbered lines that have a field, from the first one that is not a comment."""
    is_past_comments = False
    for line_number, line in enumerate(lines, 1):
        tokens = line.strip(",; \t\n").split()
        if not tokens:
            continue
        is_trial = len(tokens) == 3 and tokens[0] != "#" and _is_label_or_score(tokens[2])  # an id may be #7
        if is_trial or not _COMMENT_PATTERN.match(line.strip()):
            is_past_comments = True
        if is_past_comments:
            yield line_number, line


def _detect_separator(lines: list[str]) -> str:
    for delimiter in ";,\t":
        if _is_delimited_by(lines[:_SEPARATOR_SAMPLE_LINE_COUNT], delimiter):
            return delimiter
    lines_after_header = lines[1:] or lines
    return QUOTED_WHITESPACE if all(count_quoted_fields(line) >= 2 for line in lines_after_header) else WHITESPACE


def _is_delimited_by(lines: list[str], delimiter: str) -> bool:
    """Whether `delimiter` separates the fields of `lines`, and is not just a character of their ids.

    A tab counts as ordinary whitespace, unless it separates the names in a header of four or more columns.
    """
    masked_rows = [re.sub('"[^"]*"', "_", line).split(delimiter) for line in lines]  # quoted text is replaced
    field_counts = set(map(len, masked_rows))
    if min(field_counts) < 2:
        return False
    rows = [split_fields(line, delimiter) for line in lines]
    if delimiter == "\t":
        return len(field_counts) == 1 and len(rows[0]) > 3 and _has_header(rows)
    if len(rows[0]) > 2 and all(_is_label_or_score(row[-1]) and len(row[0].split()) == 1 for row in rows):
        return True
    return _has_header(rows) or not any(map(_has_inner_whitespace, masked_rows))


def _list_layouts_for_ids_with_spaces(sample: list[_NumberedLine], column_orders: Sequence[str]) -> list[ListLayout]:
    """Return alternatives to splitting at all whitespace. The ids in a list of pairs are paths, which may have some."""
    layouts = []
    for separator in (QUOTED_WHITESPACE, ";", ","):
        if layout := _assign_roles(sample, separator, column_orders):
            layouts.append(layout)
    if tab_layout := _assign_roles(sample, "\t", column_orders):
        valid_rows = filter(tab_layout.is_valid_row, _split_data_rows(tab_layout, sample))
        if any(map(_has_inner_whitespace, valid_rows)):
            layouts.append(tab_layout)
    return layouts


def _assign_roles(sample: list[_NumberedLine], separator: str, column_orders: Sequence[str]) -> ListLayout | None:
    """Return the most likely layout with this `separator`, or None if `sample` is only a header."""
    rows = [split_fields(line, separator) for _, line in sample]
    required_roles = tuple(column_orders[0].split())
    if _has_header(rows):
        header = rows.pop(0)
        if not rows:
            return None
        first_data_line = sample[1][0]
        header_roles = tuple(_find_role(name) or IGNORED_ROLE for name in header)
        expected_roles = {*required_roles, *header_roles} - {IGNORED_ROLE}
        if all(header_roles.count(role) == 1 for role in expected_roles):
            return ListLayout(header_roles, separator, first_data_line, has_named_roles=True)
        is_column_used = [bool(name) for name in header]  # pandas writes its index as an unnamed column
    else:
        first_data_line = sample[0][0]
        is_column_used = [_has_nonempty_field(rows, column_index) for column_index in range(len(rows[0]))]

    layouts = [
        ListLayout(_insert_ignored_roles(roles, is_column_used), separator, first_data_line)
        for roles in map(str.split, column_orders)
        if len(roles) == sum(is_column_used)
    ]
    if not layouts:
        return ListLayout(required_roles, separator, first_data_line)
    return max(layouts, key=lambda layout: _rank_layout(layout, rows))


def _insert_ignored_roles(roles: list[str], is_column_used: list[bool]) -> tuple[str, ...]:
    """Return a role for every column: the next of `roles` if it is used, and IGNORED_ROLE if not."""
    remaining_roles = iter(roles)
    return tuple(next(remaining_roles) if is_used else IGNORED_ROLE for is_used in is_column_used)


def _rank_layout(layout: ListLayout, rows: list[list[str]]) -> tuple[int, int]:
    """Return a sort key that grows with the valid fields, and in a tie falls with the ids that look like scores."""
    valid_field_count = 0
    decimal_id_count = 0
    for row in rows:
        for role, field in zip(layout.roles, row):
            if layout.is_valid_field(role, field):
                valid_field_count += 1
            if role in ("model", "test") and _DECIMAL_POINT_PATTERN.fullmatch(field):
                decimal_id_count += 1
    return valid_field_count, -decimal_id_count


def _check_decimal_commas(layout: ListLayout, rows: list[list[str]]) -> None:
    """Raise InputError if a label and an integer score could be one score with a decimal comma, as in `a,x,0,53`."""
    if layout.separator != "," or layout.has_named_roles or not {"score", "label"} <= set(layout.roles):
        return
    score_index = layout.roles.index("score")
    for start_index in (max(score_index - 1, 0), score_index):
        joined_fields = [",".join(row[start_index : start_index + 2]) for row in rows]
        if all(map(_DECIMAL_COMMA_PATTERN.fullmatch, joined_fields)):
            raise InputError(
                f"line {layout.first_data_line}: `{joined_fields[0]}` could be one score with a decimal comma, "
                "or two columns; write decimal points, or add a header such as model,test,score,label"
            )


def _has_header(rows: list[list[str]]) -> bool:
    """Whether the first row names the columns. `utt1 utt2 label` does, but `spk1 utt1` and `spk1 utt2 -1` are data."""
    names = [field for field in rows[0] if field]
    is_known = [_find_role(name) is not None for name in names]
    if len(names) > 2 and all(is_known[:2]) and names[2] in ("target", "nontarget"):  # a column name or a label
        data_rows = rows[1:]
        has_recurring_id = any(row[0] == names[0] or row[1:2] == names[1:2] for row in data_rows)
        if has_recurring_id:
            return False
        if names[2] == "nontarget" and data_rows and data_rows[0][-1].lower() in ("0", "1", "true", "false"):
            raise InputError("a column named nontarget could mean either label; name it target, with 1 for a target")
    if _FILE_PAIR_HEADER_PATTERN.fullmatch(" ".join(names).lower()):
        return True
    if len(names) > 3 and sum(is_known) >= 3 and not any(map(_is_label_or_score, names)):
        return True  # NIST's keys have further columns
    unknown_names = [name for name in names if _find_role(name) is None]
    if not unknown_names:
        return True
    return len(names) > 2 and any(is_known) and all(map(_is_numbered_column_name, unknown_names))


def _find_role(column_name: str) -> str | None:
    """Return the role that `column_name` stands for, which may be IGNORED_ROLE. None if the name is unknown."""
    normalized_name = re.sub("[-_ ]", "", column_name.lower())
    for role, name_pattern in _COLUMN_NAME_PATTERNS.items():
        if re.fullmatch(f"({name_pattern}){_COLUMN_NAME_SUFFIX_PATTERN}", normalized_name):
            return role
    return None


def _is_numbered_column_name(name: str) -> bool:
    """Whether `name` is a known column name followed by 1 or 2, such as utt1."""
    return name[-1] in "12" and name[0].isalpha() and _find_role(name[:-1]) is not None


def _is_label_or_score(field: str) -> bool:
    return field.lower() in LABEL_CODES or bool(_NUMBER_PATTERN.fullmatch(field))


def _has_inner_whitespace(row: list[str]) -> bool:
    return any(len(field.split()) > 1 for field in row)


def _has_nonempty_field(rows: list[list[str]], column_index: int) -> bool:
    return any(row[column_index] for row in rows if column_index < len(row))


def _split_data_rows(layout: ListLayout, sample: list[_NumberedLine]) -> list[list[str]]:
    data_lines = (line for line_number, line in sample if line_number >= layout.first_data_line)
    return [split_fields(line, layout.separator) for line in data_lines]


def _count_invalid_rows(layout: ListLayout, sample: list[_NumberedLine]) -> int:
    return sum(not layout.is_valid_row(row) for row in _split_data_rows(layout, sample))
