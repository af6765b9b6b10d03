"""The enrollment database: an SQLite file with one row of vectors for each speaker, and no audio."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import batched
from pathlib import Path
from typing import Any

from snrplda.arrays import Array
from snrplda.errors import InputError, format_suggestion
from snrplda.io import enrollment_format_1, enrollment_format_2
from snrplda.io.enrollment_rows import (
    VALUE_DTYPE,
    CorruptDatabaseError,
    CorruptRowError,
    EnrollmentBlock,
    SpeakerRow,
    check_integrity,
    decode_rows,
    drop_repeated_recordings,
    has_valid_values,
)
from snrplda.io.speaker_names import compute_name_key, normalize_name, validate_name
from snrplda.ledger import PathLike

import numpy as np

FORMAT_VERSION = 2
_SCHEMA_BY_VERSION = {1: enrollment_format_1.SCHEMA, 2: enrollment_format_2.SCHEMA}
_APPLICATION_ID = 0x736E7270  # "snrp"
_SQLITE_MAGIC = b"SQLite format 3\0"
_FILE_MODE = 0o600  # the vectors are biometric data
_LOCK_TIMEOUT_SECONDS = 60
_SPEAKERS_PER_BLOCK = 1000


class EnrollmentFile:
    """Access to one database. Each method is one transaction, so a kill or a concurrent writer loses no data.

    Reads leave a file of format 1 unchanged. The first `add_recordings` or `remove_speaker` migrates it.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    def get_model_description(self, initial_description: dict[str, Any] | None = None) -> dict[str, Any]:
        """Return the description of the model that produced the stored vectors.

        If the database does not exist and `initial_description` is given, it is created with that description.
        """
        if initial_description is not None:
            self._create_database(initial_description)
        with self._begin_transaction() as (connection, version):
            if version == 1:
                return enrollment_format_1.read_description(connection)
            return enrollment_format_2.read_description(connection)

    def add_recordings(self, name: str, vectors: Array) -> int:
        """Add the (recording_count, width) `vectors`, skipping duplicates. Return the speaker's new recording count."""
        validate_name(name)
        if not has_valid_values(vectors):
            raise InputError(f"the vectors of {name!r} are not finite or out of range; check the model's extractor")
        key = compute_name_key(name)
        with self._begin_transaction(is_write=True) as (connection, _):
            if old_row := enrollment_format_2.find_row(connection, key):
                name = old_row[0]  # the first spelling stays
                vectors = np.vstack((decode_rows([old_row]).vectors, vectors))
                enrollment_format_2.delete_row(connection, key)
            vectors = drop_repeated_recordings(vectors.astype(VALUE_DTYPE))
            new_row = (normalize_name(name), len(vectors), vectors.tobytes())
            enrollment_format_2.insert_rows(connection, {key: new_row})
        return len(vectors)

    def count_recordings(self) -> dict[str, int]:
        """Return each speaker's recording count, sorted by name."""
        recording_counts: dict[str, int] = {}
        for block in self.read_all_speakers():
            recording_counts.update(zip(block.names, block.recording_counts.tolist()))
        return {name: recording_counts[name] for name in sorted(recording_counts)}

    def find_speaker(self, name: str) -> EnrollmentBlock | None:
        """Return a block that holds only the speaker `name`, or None if that speaker is not enrolled."""
        validate_name(name)
        key = compute_name_key(name)
        with self._begin_transaction() as (connection, version):
            if version == 1:
                row = enrollment_format_1.read_rows(connection).get(key)
            else:
                row = enrollment_format_2.find_row(connection, key)
            return decode_rows([row]) if row else None

    def read_speaker(self, name: str) -> EnrollmentBlock:
        """Return the result of `find_speaker`. Raise InputError if that speaker is not enrolled."""
        if block := self.find_speaker(name):
            return block
        raise self._make_unknown_speaker_error(name)

    def remove_speaker(self, name: str, recording_number: int | None = None) -> None:
        """Delete a speaker, or only their recording `recording_number`, which counts from 1.

        The file is then rewritten, because SQLite leaves copies of moved rows in its pages. That happens even if
        `name` is not enrolled, which completes an earlier or interrupted removal.
        """
        validate_name(name)
        key = compute_name_key(name)
        with self._begin_transaction(is_write=True) as (connection, _):
            check_integrity(connection)
            row = None if recording_number is None else enrollment_format_2.find_row(connection, key)
            was_enrolled = enrollment_format_2.delete_row(connection, key)
            if not was_enrolled:
                connection.rollback()  # undoes the migration
            elif row and recording_number is not None and (new_row := _drop_recording(row, recording_number)):
                enrollment_format_2.insert_rows(connection, {key: new_row})
        with self._open_connection() as connection:
            connection.execute("PRAGMA temp_store = MEMORY")  # no copy of the vectors in the temporary directory
            connection.execute("VACUUM")
            is_blocked = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        if is_blocked:
            raise InputError(f"another program is reading {self.path}-wal, which holds {name!r}; repeat the removal")
        if not was_enrolled:
            raise self._make_unknown_speaker_error(name)

    def read_all_speakers(self) -> Iterator[EnrollmentBlock]:
        """Yield all speakers, in blocks that fit the CPU cache. The checks are complete only after the last block."""
        row_blocks: Iterable[Sequence[SpeakerRow]]
        with self._begin_transaction() as (connection, version):
            if version == 1:
                rows_by_key = enrollment_format_1.read_rows(connection)
                row_blocks = batched(rows_by_key.values(), _SPEAKERS_PER_BLOCK, strict=False)
            else:
                row_blocks = enrollment_format_2.read_blocks(connection, _SPEAKERS_PER_BLOCK)
            yield from map(decode_rows, row_blocks)

    def _create_database(self, description: dict[str, Any]) -> None:
        """Create the file and its tables, unless it has a schema already."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # O_EXCL, because closing a descriptor of an existing file would release another thread's POSIX lock on it.
        with suppress(FileExistsError):
            os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _FILE_MODE))
        with self._open_connection() as connection:
            connection.execute("BEGIN IMMEDIATE")
            if not _read_pragma(connection, "schema_version"):
                self.path.chmod(_FILE_MODE)
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                enrollment_format_2.create_tables(connection, description)
            connection.commit()

    @contextmanager
    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        """Open the file, and convert the database errors of the `with` block to InputError."""
        if not self.path.is_file():
            raise InputError(f"there is no file {self.path}; `snrplda enroll` makes one")
        try:
            connection = sqlite3.connect(self.path.absolute(), timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None)
            with closing(connection):
                connection.execute("PRAGMA secure_delete = ON")  # deleted content is overwritten
                connection.execute("PRAGMA cell_size_check = ON")
                yield connection
        except CorruptRowError as error:
            raise InputError(
                f"{self.path} is damaged in the row of {error.args[0]!r}; "
                "restore it from a backup, or remove that speaker and enroll them again"
            ) from None
        except (CorruptDatabaseError, UnicodeDecodeError) as error:  # SQLite's messages quote a corrupt schema
            raise InputError(f"{self.path} is damaged: {error}; restore it from a backup") from None
        except sqlite3.Error as error:
            raise InputError(f"{self.path} cannot be used as an enrollment database: {error}") from None

    @contextmanager
    def _begin_transaction(self, is_write: bool = False) -> Iterator[tuple[sqlite3.Connection, int]]:
        """Yield the connection and the format version, and commit on success. A write first migrates the file."""
        with self._open_connection() as connection:
            connection.execute("BEGIN IMMEDIATE" if is_write else "BEGIN")
            version = self._read_format_version(connection)
            if is_write and version == 1:
                _migrate_format_1(connection)
                version = FORMAT_VERSION
            yield connection, version
            connection.commit()

    def _read_format_version(self, connection: sqlite3.Connection) -> int:
        """Return the format version, after checking that the file is ours and has that version's schema."""
        if not _read_pragma(connection, "schema_version"):
            raise self.make_empty_database_error()
        if _read_pragma(connection, "application_id") != _APPLICATION_ID:
            raise InputError(f"{self.path} is another program's database; name an enrollment database, or a new file")
        version = _read_pragma(connection, "user_version")
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a later snrplda, in format {version}; upgrade to read it")
        schema = {statement for (statement,) in connection.execute("SELECT sql FROM sqlite_master")}
        if version not in _SCHEMA_BY_VERSION or not schema.issuperset(_SCHEMA_BY_VERSION[version]):
            raise CorruptDatabaseError(f"its schema is not that of format {version}")
        return version

    def make_empty_database_error(self) -> InputError:
        return InputError(f"nobody is enrolled in {self.path}; `snrplda enroll` adds a speaker")

    def _make_unknown_speaker_error(self, name: str) -> InputError:
        return InputError(f"{name} is not enrolled in {self.path}.{format_suggestion(name, self.count_recordings())}")


def is_database_file(path: PathLike) -> bool:
    """Return whether `path` is an SQLite file."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


def _read_pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _drop_recording(row: SpeakerRow, recording_number: int) -> SpeakerRow | None:
    """Return `row` without that recording, or None if it has no other."""
    name, recording_count, _ = row
    if not 1 <= recording_number <= recording_count:
        raise InputError(f"{name} has no recording {recording_number}; the numbers are 1 to {recording_count}")
    vectors = np.delete(decode_rows([row]).vectors, recording_number - 1, axis=0)
    return (name, len(vectors), vectors.tobytes()) if len(vectors) else None


def _migrate_format_1(connection: sqlite3.Connection) -> None:
    """Rewrite the tables in format 2, inside the caller's transaction."""
    check_integrity(connection)
    description = enrollment_format_1.read_description(connection)
    rows_by_key = enrollment_format_1.read_rows(connection)
    connection.execute("DROP TABLE model")
    connection.execute("DROP TABLE people")
    enrollment_format_2.create_tables(connection, description)
    enrollment_format_2.insert_rows(connection, rows_by_key)
