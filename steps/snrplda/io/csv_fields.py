"""Splitting one line of a list into fields. No field spans lines, so an unclosed quote cannot absorb later rows.

A `separator` is a CSV delimiter, WHITESPACE or QUOTED_WHITESPACE.
"""

import csv
import re
from collections.abc import Iterator

from snrplda.errors import InputError
from snrplda.io.input_files import read_text_lines
from snrplda.ledger import PathLike

WHITESPACE = ""  # any whitespace separates fields, and quotes are ordinary characters
QUOTED_WHITESPACE = " "  # any whitespace separates fields, which may be in single or double quotes
UNCLOSED_QUOTE_MESSAGE = "a quoted field is not closed on its line; add the closing quote, or remove the line break"
# The groups are the text of a double-quoted, a single-quoted and an unquoted field.
_FIELD_PATTERN = re.compile(r"""(?:"((?:[^"]|"")*+)"|'([^']*)')(?!\S)|(\S+)""")

csv.field_size_limit(2**31 - 1)  # the default is 131,072 characters, and Arrow's parser has no such limit


def split_fields(line: str, separator: str) -> list[str]:
    """Return the stripped fields of `line`."""
    if separator == WHITESPACE:
        return line.split()
    if separator == QUOTED_WHITESPACE:
        return [
            (double_quoted.replace('""', '"') or single_quoted or unquoted).strip()
            for double_quoted, single_quoted, unquoted in _FIELD_PATTERN.findall(line)
        ]
    return [field.strip() for field in _parse_csv_line(line, separator)]


def count_quoted_fields(line: str) -> int:
    """Return how many of the whitespace-separated fields of `line` are in quotes."""
    return sum(not unquoted for _, _, unquoted in _FIELD_PATTERN.findall(line))


def quote_field(field: str) -> str:
    return '"' + field.replace('"', '""') + '"'


def has_unclosed_quote(line: str, separator: str) -> bool:
    """Whether a CSV field of `line` would continue on the next line."""
    if separator in (WHITESPACE, QUOTED_WHITESPACE) or '"' not in line:
        return False
    fields = _parse_csv_line(line.rstrip("\n") + "\n", separator)
    return fields[-1].endswith("\n")


def read_csv_rows(path: PathLike, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the fields of each row that is not empty."""
    for line_number, line in read_text_lines(path):
        if has_unclosed_quote(line, separator):
            raise InputError(f"{path}:{line_number}: {UNCLOSED_QUOTE_MESSAGE}")
        fields = split_fields(line, separator)
        if any(fields):
            yield line_number, fields


def _parse_csv_line(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator), [])
