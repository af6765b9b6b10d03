"""Text files, and Kaldi's text tables of `KEY VALUE` lines, such as utt2spk."""

import math
from collections.abc import Mapping
from typing import Any

from snrplda.errors import InputError
from snrplda.io import input_files, output_files
from snrplda.ledger import PathLike


def read_table(path: PathLike, is_single_token: bool = False, allow_empty_value: bool = False) -> dict[str, str]:
    """Return the table in file order. Raise InputError for the first line that `parse_table` rejects."""
    table, error_messages = parse_table(path, is_single_token, allow_empty_value)
    if error_messages:
        raise InputError(error_messages[0])
    return table


def parse_table(
    path: PathLike, is_single_token: bool = False, allow_empty_value: bool = False
) -> tuple[dict[str, str], list[str]]:
    """Return the valid rows of a table, and an error message for each invalid line.

    A value is the rest of its line. With `is_single_token` it must contain no whitespace, and with
    `allow_empty_value` it may be absent. A key may occur only once.
    """
    table: dict[str, str] = {}
    error_messages = []
    max_split_count = -1 if is_single_token else 1
    for line_number, line in input_files.read_text_lines(path):
        fields = line.split(None, max_split_count)
        key = fields[0]
        has_value = len(fields) == 2
        if not has_value and not allow_empty_value:
            error_messages.append(
                f"{path}:{line_number}: expected an id and one value, separated by white space, found: {line}"
            )
        elif key in table:
            error_messages.append(f"{path}:{line_number}: the id {key} is repeated; keep one of its lines")
        else:
            table[key] = fields[1] if has_value else ""
    return table, error_messages


def read_float_table(path: PathLike) -> dict[str, float]:
    """Return a table whose values are finite numbers, such as utt2dur."""
    table = {}
    for key, text in read_table(path, is_single_token=True).items():
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{path}: {key} has {text}, which is not a finite number")
        table[key] = value
    return table


def format_table(table: Mapping[str, Any]) -> str:
    """Return the table's lines, sorted by key. Code point order equals the UTF-8 byte order that Kaldi requires."""
    return "".join(f"{key} {table[key]}\n" for key in sorted(table))


def write_table(path: PathLike, table: Mapping[str, Any]) -> None:
    write_text(path, format_table(table))


def write_text(path: PathLike, text: str) -> None:
    """Replace `path` atomically with `text` in UTF-8."""
    output_files.write_bytes(path, text.encode())
