"""Formatting trial and score lists with Arrow, in blocks and on several threads."""

import re
from collections.abc import Sequence
from typing import Any

from snrplda.arrays import map_on_threads, split_range
from snrplda.io.csv_fields import quote_field
from snrplda.io.list_columns import NO_SPEECH_SCORE, CategoricalColumn
from snrplda.io.output_files import open_output
from snrplda.ledger import PathLike
from snrplda.trials import Scores

import numpy as np

_AMBIGUOUS_ID_PATTERN = re.compile(r"\s|^[,;]|[,;]$|^#$")  # unquoted, it would be read as a separator or a comment
_QUOTES = ("'", '"')
_LINES_PER_BLOCK = 1 << 17


def write_list(path: PathLike, columns: Sequence[CategoricalColumn], scores: Scores | None, thread_count: int) -> None:
    """Write a line for each row: the model id, the test id, any further `columns`, and the score if there is one."""
    import pyarrow as pa
    from pyarrow import compute

    columns = _quote_ids_if_needed(columns)
    categories = [pa.array(column.categories, pa.string()) for column in columns]
    # Each model id carries the line break before it, which saves a pass over the text.
    categories[0] = compute.binary_join_element_wise("\n", categories[0], "")

    def format_block(rows: slice) -> Any:
        """Return an Arrow buffer of the lines, with line breaks only between them."""
        fields = [strings.take(column.codes[rows]) for strings, column in zip(categories, columns)]
        if scores is not None:
            fields.append(_format_scores(scores, rows))
        lines = compute.binary_join_element_wise(*fields, " ")
        _, _, character_buffer = lines.buffers()
        byte_count = compute.binary_length(lines).sum().as_py()
        return character_buffer[1:byte_count]

    blocks = split_range(len(columns[0].codes), _LINES_PER_BLOCK)
    with open_output(path) as file:
        for text in map_on_threads(format_block, blocks, thread_count):
            file.writelines((text, b"\n"))


def _quote_ids_if_needed(columns: Sequence[CategoricalColumn]) -> Sequence[CategoricalColumn]:
    """Quote every model and test id, if unquoted lines would be read back as other ids."""
    models, tests, *other_columns = columns
    all_start_with_quote = all(model_id.startswith(_QUOTES) for model_id in models.categories)
    looks_quoted = all_start_with_quote and all(test_id.endswith(_QUOTES) for test_id in tests.categories)
    if looks_quoted or any(map(_AMBIGUOUS_ID_PATTERN.search, models.categories + tests.categories)):
        return [_quote_column(models), _quote_column(tests), *other_columns]
    return columns


def _quote_column(column: CategoricalColumn) -> CategoricalColumn:
    return CategoricalColumn([quote_field(category) for category in column.categories], column.codes)


def _format_scores(scores: Scores, rows: slice) -> Any:
    """Return an Arrow string array of the scores in `rows`, in single precision."""
    import pyarrow as pa
    from pyarrow import compute

    fields = pa.array(scores.values[rows].astype(np.float32)).cast(pa.string())
    has_speech = scores.has_speech[rows]
    return fields if has_speech.all() else compute.if_else(has_speech, fields, NO_SPEECH_SCORE)
