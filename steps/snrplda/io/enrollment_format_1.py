"""Reading format 1 of the enrollment database, which has no checksums and stores names as they were typed.

Its name index is a second copy of the names, so a comparison with it detects a missing or renamed row. A changed
value is detected only if it is out of range.
"""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any

from snrplda.io.enrollment_rows import (
    VALUE_DTYPE,
    CorruptDatabaseError,
    SpeakerRow,
    check_column_types,
    drop_repeated_recordings,
    has_valid_values,
)
from snrplda.io.speaker_names import compute_name_key, normalize_name

import numpy as np

SCHEMA = (
    "CREATE TABLE model (description TEXT NOT NULL)",
    "CREATE TABLE people (name TEXT PRIMARY KEY, recordings INTEGER NOT NULL, numbers BLOB NOT NULL)",
)
_SELECT_INDEXED_NAMES = "SELECT name FROM people INDEXED BY sqlite_autoindex_people_1 ORDER BY name"
_QUALITY_MEASURE_COUNT = 5  # stored after the vectors of each augmentation
_ROWS_PER_FETCH = 1000


def read_description(connection: sqlite3.Connection) -> dict[str, Any]:
    """Return the model description, after checking the keys that determine the width of a row."""
    try:
        [(description_json,)] = connection.execute("SELECT description FROM model").fetchall()
        description: dict[str, Any] = json.loads(description_json)
        stream_values = np.concatenate(list(description["streams"].values()))
        is_valid = description["copies"] and has_valid_values(stream_values)
    except ValueError, TypeError, KeyError, AttributeError:
        is_valid = False
    if not is_valid:
        raise CorruptDatabaseError("the model description is malformed")
    return description


def read_rows(connection: sqlite3.Connection) -> dict[str, SpeakerRow]:
    """Return each speaker's row by name key. Rows whose names have the same key are merged."""
    width = _compute_row_width(read_description(connection))
    rows_by_key: dict[str, SpeakerRow] = {}
    for name, recording_count, blob in _select_rows(connection):
        if recording_count < 1 or len(blob) != VALUE_DTYPE.itemsize * width * recording_count:
            raise CorruptDatabaseError(f"{name!r} has {len(blob)} bytes for {recording_count} recordings")
        key = compute_name_key(name)
        if key in rows_by_key:
            rows_by_key[key] = _merge_rows(rows_by_key[key], blob, width)
        else:
            rows_by_key[key] = (normalize_name(name), recording_count, blob)
    return rows_by_key


def _compute_row_width(description: dict[str, Any]) -> int:
    """Return the number of values that are stored for one recording."""
    augmentation_count = len(description["copies"])
    total_embedding_dim = sum(map(len, description["streams"].values()))
    return augmentation_count * (total_embedding_dim + _QUALITY_MEASURE_COUNT)


def _select_rows(connection: sqlite3.Connection) -> Iterator[SpeakerRow]:
    """Yield the table's rows, and then check that their names are those of the index."""
    names: list[str] = []
    cursor = connection.execute("SELECT name, recordings, numbers FROM people")
    while rows := cursor.fetchmany(_ROWS_PER_FETCH):
        check_column_types(rows, (str, int, bytes))
        names += [name for name, _, _ in rows]
        yield from rows
    indexed_names = {name for (name,) in connection.execute(_SELECT_INDEXED_NAMES)}
    if len(names) != len(indexed_names) or set(names) != indexed_names:
        raise CorruptDatabaseError("the names in the table differ from those in its index")


def _merge_rows(row: SpeakerRow, other_blob: bytes, width: int) -> SpeakerRow:
    """Return `row` extended by those recordings of `other_blob` that it lacks."""
    name, _, blob = row
    vectors = np.frombuffer(blob + other_blob, VALUE_DTYPE).reshape(-1, width)
    if has_valid_values(vectors):  # invalid values are left for decode_rows to report
        vectors = drop_repeated_recordings(vectors)
    return name, len(vectors), vectors.tobytes()
