"""Reading and writing format 2 of the enrollment database.

Every row has a CRC-32. The model's row also holds the sum of the speakers' checksums, so a scan detects a missing or
repeated row. The name key has two indexes, so a lookup detects a corrupt index without a scan.
"""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any
from zlib import crc32

from snrplda.io.enrollment_rows import CorruptDatabaseError, CorruptRowError, SpeakerRow, check_column_types
from snrplda.io.speaker_names import compute_name_key

type _ChecksummedRow = tuple[str, int, bytes, int]  # a SpeakerRow and its checksum

SCHEMA = (
    "CREATE TABLE model (description TEXT NOT NULL, checksum INTEGER NOT NULL, people_checksum INTEGER NOT NULL)",
    "CREATE TABLE people (name_key TEXT NOT NULL, name TEXT NOT NULL, recordings INTEGER NOT NULL, "
    "checksum INTEGER NOT NULL, numbers BLOB NOT NULL)",
    "CREATE UNIQUE INDEX primary_index ON people (name_key)",
    "CREATE UNIQUE INDEX redundant_index ON people (name_key)",
)
_SELECT_ROWS = "SELECT name, recordings, numbers, checksum FROM people"


def create_tables(connection: sqlite3.Connection, description: dict[str, Any]) -> None:
    """Create the schema, and store the model `description` and the format version."""
    for statement in SCHEMA:
        connection.execute(statement)
    description_json = json.dumps(description)
    connection.execute("INSERT INTO model VALUES (?, ?, 0)", (description_json, crc32(description_json.encode())))
    connection.execute("PRAGMA user_version = 2")


def read_description(connection: sqlite3.Connection) -> dict[str, Any]:
    match connection.execute("SELECT description, checksum FROM model").fetchall():
        case [(str(description_json), checksum)] if crc32(description_json.encode()) == checksum:
            return dict(json.loads(description_json))
    raise CorruptDatabaseError("the model description fails its checksum")


def read_blocks(connection: sqlite3.Connection, block_size: int) -> Iterator[list[SpeakerRow]]:
    """Yield all rows, `block_size` at a time. A missing row raises an error only after the last block."""
    checksum_sum = 0
    cursor = connection.execute(_SELECT_ROWS)
    while rows := cursor.fetchmany(block_size):
        yield _verify_rows(rows)
        checksum_sum += sum(row[-1] for row in rows)
    if connection.execute("SELECT people_checksum FROM model").fetchall() != [(checksum_sum,)]:
        raise CorruptDatabaseError("a row is missing or repeated")


def find_row(connection: sqlite3.Connection, key: str) -> SpeakerRow | None:
    """Return the verified row with the name key `key`, or None. Both indexes must give the same result."""
    primary_rows = _select_by_index(connection, "primary_index", key)
    redundant_rows = _select_by_index(connection, "redundant_index", key)
    rows = _verify_rows(primary_rows)
    if primary_rows != redundant_rows or any(compute_name_key(name) != key for name, _, _ in rows):
        raise CorruptDatabaseError(f"the indexes disagree on {key!r}")
    return rows[0] if rows else None


def _select_by_index(connection: sqlite3.Connection, index_name: str, key: str) -> list[_ChecksummedRow]:
    return connection.execute(f"{_SELECT_ROWS} INDEXED BY {index_name} WHERE name_key = ?", (key,)).fetchall()


def insert_rows(connection: sqlite3.Connection, rows_by_key: dict[str, SpeakerRow]) -> None:
    """Insert rows whose name keys are not yet in the table, and update the sum of the checksums."""
    rows = [(key, *row, _compute_checksum(*row)) for key, row in rows_by_key.items()]
    connection.executemany(
        "INSERT INTO people (name_key, name, recordings, numbers, checksum) VALUES (?, ?, ?, ?, ?)", rows
    )
    checksum_sum = sum(row[-1] for row in rows)
    connection.execute("UPDATE model SET people_checksum = people_checksum + ?", (checksum_sum,))


def delete_row(connection: sqlite3.Connection, key: str) -> bool:
    """Return whether `key` had a row. The row is not verified, so that a corrupt one can be deleted."""
    checksums = connection.execute("SELECT checksum FROM people WHERE name_key = ?", (key,)).fetchall()
    connection.executemany("UPDATE model SET people_checksum = people_checksum - ?", checksums)
    connection.execute("DELETE FROM people WHERE name_key = ?", (key,))
    return bool(checksums)


def _compute_checksum(name: str, recording_count: int, blob: bytes) -> int:
    return crc32(blob, crc32(f"{recording_count} {name}".encode()))


def _verify_rows(rows: list[_ChecksummedRow]) -> list[SpeakerRow]:
    """Return `rows` without their checksums, once each has been verified."""
    check_column_types(rows, (str, int, bytes, int))
    for name, recording_count, blob, checksum in rows:
        if _compute_checksum(name, recording_count, blob) != checksum:
            raise CorruptRowError(name)
    return [row[:-1] for row in rows]
