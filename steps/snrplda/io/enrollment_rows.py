"""Rows of the enrollment database: their types, value checks and array form, which all format versions share."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.embeddings import LabeledEmbeddings

import numpy as np

type SpeakerRow = tuple[str, int, bytes]  # name, recording count, values

VALUE_DTYPE = np.dtype("<f4")
_MAX_MAGNITUDE = 2.0**32  # far above any embedding or quality measure; its square fits a float32


class CorruptDatabaseError(Exception):
    """The database fails a consistency check. The message names the check."""


class CorruptRowError(Exception):
    """The row of one speaker fails a check. The argument is the stored name."""


class EnrollmentBlock(NamedTuple):
    """The decoded rows of one or more speakers."""

    names: list[str]
    recording_counts: Array  # (speaker_count,)
    vectors: Array  # (recording_count, width) float32, grouped by speaker


def check_column_types(rows: Sequence[tuple[object, ...]], expected_types: tuple[type, ...]) -> None:
    """Raise CorruptDatabaseError if a value has another type than its column, which SQLite does not enforce."""
    for column, expected_type in zip(zip(*rows), expected_types):
        if set(map(type, column)) != {expected_type}:
            raise CorruptDatabaseError(f"a column of type {expected_type.__name__} holds a value of another type")


def check_integrity(connection: sqlite3.Connection) -> None:
    """Check the page structure, and that every index agrees with its table. This reads the whole file."""
    if connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
        raise CorruptDatabaseError("SQLite's integrity check fails")


def has_valid_values(values: Array) -> bool:
    """False if `values` has a NaN, an infinity or a magnitude that only a corrupt exponent gives."""
    return bool(values.min() > -_MAX_MAGNITUDE and values.max() < _MAX_MAGNITUDE)


def decode_rows(rows: Sequence[SpeakerRow]) -> EnrollmentBlock:
    """Return `rows` as arrays. Raise CorruptRowError for the first row that has an invalid value."""
    names, recording_counts, blobs = zip(*rows)
    vectors = np.frombuffer(b"".join(blobs), VALUE_DTYPE).reshape(sum(recording_counts), -1)
    if not has_valid_values(vectors):
        corrupt_names = (name for name, _, blob in rows if not has_valid_values(np.frombuffer(blob, VALUE_DTYPE)))
        raise CorruptRowError(next(corrupt_names))
    return EnrollmentBlock(list(names), np.array(recording_counts), vectors)


def drop_repeated_recordings(vectors: Array) -> Array:
    """Return the rows of the (recording_count, width) `vectors` that differ from all earlier ones."""
    speaker_indices = np.zeros(len(vectors), int)
    source_indices = np.arange(len(vectors))
    return vectors[LabeledEmbeddings(vectors, speaker_indices, source_indices).is_first_occurrence()]
