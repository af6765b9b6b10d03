"""Tables of records with named fields, as JSON Lines or as CSV."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from snrplda.errors import InputError
from snrplda.io.input_files import read_text_lines
from snrplda.io.output_files import open_output
from snrplda.ledger import PathLike

type Record = Mapping[str, Any]

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# What a spreadsheet reads as a formula, a number, a date or a boolean; and a leading apostrophe, which is the escape.
_NON_TEXT_PATTERN = re.compile(
    rf"[\s=+\-@'＝＋－＠].*|true|false|(?=.*\d)(?:[\d\s.,:/%$()+\-]|(?<=[\d.])e(?=[\d+\-])|[ap]m|{_MONTH})+",
    re.IGNORECASE | re.DOTALL,
)


def escape_csv_text(text: str) -> str:
    """Return `text`, after an apostrophe if a spreadsheet would evaluate or convert it."""
    return f"'{text}" if _NON_TEXT_PATTERN.fullmatch(text) else text


def write_csv(path: PathLike, rows: Iterable[Sequence[object]]) -> None:
    """Write `rows` as UTF-8. The caller applies `escape_csv_text` to users' text."""
    with open_output(path) as file:
        csv.writer(codecs.getwriter("utf-8")(file, "surrogateescape")).writerows(rows)


def write_json_lines(path: PathLike, records: Iterable[Record]) -> None:
    with open_output(path) as file:
        file.writelines(f"{json.dumps(record, allow_nan=False)}\n".encode() for record in records)


def read_json_lines(path: PathLike) -> Iterator[dict[str, Any]]:
    for line_number, line in read_text_lines(path):
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{path}:{line_number}: expected a JSON object; check the path")
        yield record
