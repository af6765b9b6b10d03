"""Parsing trial and score lists with Arrow, in blocks and on several threads."""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import IO, Any

from snrplda.arrays import map_on_threads
from snrplda.errors import InputError, prefix_errors
from snrplda.io.csv_fields import (
    QUOTED_WHITESPACE,
    UNCLOSED_QUOTE_MESSAGE,
    WHITESPACE,
    has_unclosed_quote,
    quote_field,
    split_fields,
)
from snrplda.io.input_files import open_text
from snrplda.io.list_columns import NO_SPEECH_SCORE, CategoricalColumn
from snrplda.io.list_layout import IGNORED_ROLE, ListLayout, detect_layout
from snrplda.ledger import PathLike
from snrplda.trials import Scores

import numpy as np

type ColumnsByRole = dict[str, CategoricalColumn]

_EMPTY_ROW_PATTERN = re.compile(rb'\n[,;" \t]+(?=[\r\n])')
_MAX_EXCERPT_LENGTH = 200
_BYTES_PER_BLOCK = 1 << 22


def read_list(path: PathLike, column_orders: Sequence[str], thread_count: int) -> tuple[ColumnsByRole, Scores]:
    """Return the text columns of a list, and its scores, which are empty if it has no score column.

    `column_orders` is TRIAL_COLUMN_ORDERS or SCORE_COLUMN_ORDERS.
    """
    with open_text(path) as file:
        with prefix_errors(path):
            layout = detect_layout(file, column_orders)
        if not layout:
            raise InputError(f"{path} is empty; expected lines of {column_orders[0].upper()}")
        return _read_columns(file, path, layout, thread_count)


def _read_columns(file: IO[str], path: PathLike, layout: ListLayout, thread_count: int) -> tuple[ColumnsByRole, Scores]:
    """Parse `file`. If that fails, retry with a separator that fits the first invalid line, or report that line."""
    import pyarrow as pa

    try:
        return _parse_columns(file, layout, thread_count)
    except pa.ArrowInvalid:
        invalid_line, error = _find_invalid_line(file, path, layout)
    if layout.separator == WHITESPACE:  # the first id with a space may follow the lines that detect_layout samples
        for separator in (QUOTED_WHITESPACE, "\t"):
            if layout.is_valid_row(split_fields(invalid_line, separator)):
                return _read_columns(file, path, layout._replace(separator=separator), thread_count)
    raise error


def _parse_columns(file: IO[str], layout: ListLayout, thread_count: int) -> tuple[ColumnsByRole, Scores]:
    """Return the text columns and the scores. Raise ArrowInvalid if any line is invalid."""
    import pyarrow as pa

    blocks = list(map_on_threads(partial(_parse_block, layout), _read_blocks(file, layout), thread_count))
    score_blocks = [block.pop("score") for block in blocks if "score" in block]

    def encode_column(role: str) -> CategoricalColumn:
        return _encode_categories([block.pop(role) for block in blocks])  # pop, so that the text is freed

    text_roles = list(blocks[0])
    columns = dict(zip(text_roles, map_on_threads(encode_column, text_roles, thread_count)))
    for role, column in columns.items():
        if not all(_is_parsable_field(layout, role, category) for category in column.categories):
            raise pa.ArrowInvalid(f"invalid {role}")
    return columns, _concatenate_scores(score_blocks)


def _is_parsable_field(layout: ListLayout, role: str, field: str) -> bool:
    """Whether `field` can have the role `role`. The caller of `read_list` checks the labels and sides that it uses.

    A score list's label is unused, but an invalid one shows that the columns are not what `layout` says.
    """
    if role == "score" or (role == "label" and "score" in layout.roles):
        return layout.is_valid_field(role, field)
    return bool(field) or role == IGNORED_ROLE


def _read_blocks(file: IO[str], layout: ListLayout) -> Iterator[bytes]:
    """Yield the data lines of `file` in blocks of whole lines."""
    with open(file.fileno(), "rb", closefd=False) as binary_file:
        binary_file.seek(0)
        lines_to_skip = layout.first_data_line - 1
        while block := binary_file.read(_BYTES_PER_BLOCK) + binary_file.readline():
            block = block.removeprefix(codecs.BOM_UTF8)
            if lines_to_skip:
                lines = block.splitlines(keepends=True)
                block = b"".join(lines[lines_to_skip:])
                lines_to_skip = max(lines_to_skip - len(lines), 0)
            yield block


def _parse_block(layout: ListLayout, text: bytes) -> dict[str, Any]:
    """Return an Arrow string array for each role, except that the score column is a Scores."""
    from pyarrow import compute

    table = _parse_csv(layout, _normalize_block(text, layout.separator))
    columns = {role: table[role].combine_chunks() for role in layout.roles if role != IGNORED_ROLE}
    if layout.separator != WHITESPACE:  # spreadsheets pad their fields
        columns = {role: compute.utf8_trim_whitespace(column) for role, column in columns.items()}
    if "score" in columns:
        columns["score"] = _parse_scores(columns["score"], layout.has_decimal_commas)
    return columns


def _normalize_block(text: bytes, separator: str) -> bytes:
    """Return `text` in a form that Arrow's CSV parser accepts, which is never empty."""
    if separator == WHITESPACE:
        return _collapse_whitespace(text) or b"\n"
    if separator == QUOTED_WHITESPACE:
        text = _quote_all_fields(text)
    return _EMPTY_ROW_PATTERN.sub(b"\n", b"\n%b\n" % text)


def _collapse_whitespace(text: bytes) -> bytes:
    """Return `text` with one space between the fields of a line, and none at its ends."""
    if ord("\r") in text or ord("\t") in text:
        text = text.translate(bytes.maketrans(b"\r\t", b"\n "))
    # This vectorized test saves most lists the slower replacements.
    is_whitespace = np.frombuffer(b"\n%b\n" % text.removesuffix(b"\n"), np.uint8) <= ord(" ")
    if (is_whitespace[1:] & is_whitespace[:-1]).any():
        while b"  " in text:
            text = text.replace(b"  ", b" ")
        text = text.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")
    return text


def _quote_all_fields(text: bytes) -> bytes:
    """Rewrite quoted fields in the one form that Arrow parses: double quotes, and one space between fields."""
    rows = (split_fields(line.decode(), QUOTED_WHITESPACE) for line in text.splitlines())
    return "\n".join(" ".join(map(quote_field, row)) for row in rows).encode()


def _parse_csv(layout: ListLayout, text: bytes) -> Any:
    """Return an Arrow table of strings whose columns are named by their roles."""
    import pyarrow as pa
    from pyarrow import csv

    column_names = [role or f"ignored{index}" for index, role in enumerate(layout.roles)]
    if layout.separator == WHITESPACE:
        parse_options = csv.ParseOptions(delimiter=" ", quote_char=False)
    else:
        parse_options = csv.ParseOptions(delimiter=layout.separator, quote_char='"')
    # A copy in Arrow's own memory, which its threads can free while the interpreter shuts down.
    stream = pa.BufferOutputStream()
    stream.write(text)
    table = csv.read_csv(
        stream.getvalue(),
        csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=column_names),
        parse_options,
        csv.ConvertOptions(column_types=dict.fromkeys(column_names, pa.string())),
    )
    has_quoted_fields = layout.separator != WHITESPACE and b'"' in text
    if has_quoted_fields and any(_has_line_break(column) for column in table.columns):
        raise pa.ArrowInvalid(UNCLOSED_QUOTE_MESSAGE)
    return table


def _has_line_break(column: Any) -> bool:
    _, _, character_buffer = column.combine_chunks().buffers()
    characters = character_buffer.to_pybytes()
    return b"\n" in characters or b"\r" in characters


def _parse_scores(fields: Any, has_decimal_commas: bool) -> Scores:
    """Convert an Arrow string array to float64 scores."""
    import pyarrow as pa
    from pyarrow import compute

    if has_decimal_commas:
        fields = compute.replace_substring(fields, ",", ".")
    has_speech = compute.not_equal(fields, NO_SPEECH_SCORE).to_numpy(zero_copy_only=False)
    return Scores(fields.cast(pa.float64()).to_numpy(), has_speech)


def _concatenate_scores(score_blocks: list[Scores]) -> Scores:
    if not score_blocks:
        return Scores(np.zeros(0), np.zeros(0, bool))
    values = np.concatenate([block.values for block in score_blocks])
    has_speech = np.concatenate([block.has_speech for block in score_blocks])
    return Scores(values, has_speech)


def _encode_categories(string_arrays: list[Any]) -> CategoricalColumn:
    """Return the concatenation of Arrow string arrays as one column."""
    import pyarrow as pa

    chunks = pa.chunked_array(string_arrays).dictionary_encode().chunks
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
    return CategoricalColumn(chunks[-1].dictionary.to_pylist(), codes)


def _find_invalid_line(file: IO[str], path: PathLike, layout: ListLayout) -> tuple[str, InputError]:
    """Return the first line that does not match `layout`, and an error that gives its line number."""
    file.seek(0)
    expected = " ".join(role.upper() or "OTHER" for role in layout.roles)
    is_parsable_field = partial(_is_parsable_field, layout)
    valid_example = ""
    for line_number, line in islice(enumerate(file, 1), layout.first_data_line - 1, None):
        if has_unclosed_quote(line, layout.separator):
            return line, InputError(f"{path}:{line_number}: {UNCLOSED_QUOTE_MESSAGE}")
        row = split_fields(line, layout.separator)
        if not any(row):
            continue
        if len(row) != len(layout.roles) or not all(map(is_parsable_field, layout.roles, row, strict=False)):
            message = f"{path}:{line_number}: expected {expected}, found: {_format_excerpt(line)}{valid_example}"
            return line, InputError(message)
        if not valid_example:
            valid_example = f" (line {line_number} has: {_format_excerpt(line)})"
    return "", InputError(f"{path}: expected lines of {expected}, with spaces, tabs, commas or semicolons between them")


def _format_excerpt(line: str) -> str:
    line = line.strip()
    return line if len(line) <= _MAX_EXCERPT_LENGTH else f"{line[:_MAX_EXCERPT_LENGTH]}... ({len(line)} characters)"
