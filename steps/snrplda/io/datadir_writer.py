"""Writing a Kaldi data directory, so that an interrupted write never leaves a directory that appears valid."""

import hashlib
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from snrplda.errors import InputError
from snrplda.input_guard import input_guard
from snrplda.io.datadir_tables import ESSENTIAL_TABLES, Tables, finalize_tables, is_table_name
from snrplda.io.files import format_table
from snrplda.io.output_lock import lock_output
from snrplda.ledger import PathLike

AUDIO_DIRECTORY_NAME = "audio"
BACKUP_DIRECTORY_NAME = ".backup"
OWNERSHIP_MARKER = ".snrplda"  # a file that marks an audio directory as generated, and therefore replaceable


def make_audio_filename(key: str) -> str:
    """Return a safe file name for the id `key`, which may contain any character, and is unique even without case."""
    readable_prefix = re.sub(r"[^A-Za-z0-9_-]+", "_", key)[:80]
    digest = hashlib.sha1(key.encode()).hexdigest()[:10]
    return f"{readable_prefix}-{digest}.wav"


class DataDirWriter:
    """Collects `tables` and audio files in a staging directory. Create it with `open_data_dir_writer`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.audio_directory = directory / AUDIO_DIRECTORY_NAME
        self.staging_directory = directory / ".partial"
        self.tables: Tables = defaultdict(dict)
        self._staged_audio_directory = self.staging_directory / AUDIO_DIRECTORY_NAME

    def create_audio_directory(self) -> Path:
        """Return the directory in which to write audio files. `commit` moves it to `audio_directory`."""
        if self.audio_directory.exists() and not (self.audio_directory / OWNERSHIP_MARKER).exists():
            raise InputError(
                f"{self.audio_directory} exists and was not written by snrplda; choose another output directory"
            )
        self._staged_audio_directory.mkdir(exist_ok=True)
        (self._staged_audio_directory / OWNERSHIP_MARKER).touch()
        return self._staged_audio_directory

    def get_audio_path(self, key: str) -> str:
        """Return the path that the audio file of the id `key` has after `commit`."""
        return f"{self.audio_directory}/{make_audio_filename(key)}"

    def check_replaced_files(self) -> None:
        """Raise InputError if `commit` would replace an input of this command."""
        replaced_paths = self._list_existing_tables()
        if self._staged_audio_directory.exists():
            replaced_paths.extend(self.audio_directory.glob("*"))
        for path in replaced_paths:
            input_guard.check_output(path)

    def commit(self) -> None:
        """Replace the directory's audio and tables with the staged ones."""
        if self._staged_audio_directory.exists():
            (self.directory / "wav.scp").unlink(missing_ok=True)
            shutil.rmtree(self.audio_directory, ignore_errors=True)
            self._staged_audio_directory.rename(self.audio_directory)
        tables = finalize_tables(self.tables, self.directory)
        for name, rows in tables.items():
            (self.staging_directory / name).write_bytes(format_table(rows).encode())
        # The essential tables are removed first and restored last, so that readers reject the directory in between.
        for name in ESSENTIAL_TABLES:
            (self.directory / name).unlink(missing_ok=True)
        for path in self._list_existing_tables():
            if path.name not in tables:  # it describes the previous contents
                backup_directory = self.directory / BACKUP_DIRECTORY_NAME
                backup_directory.mkdir(exist_ok=True)
                path.replace(backup_directory / path.name)
        for name in sorted(tables, key=lambda name: name in ESSENTIAL_TABLES):
            (self.staging_directory / name).replace(self.directory / name)

    def _list_existing_tables(self) -> list[Path]:
        return [path for path in self.directory.iterdir() if is_table_name(path.name)]


@contextmanager
def open_data_dir_writer(path: PathLike, has_backup: bool = False) -> Iterator[DataDirWriter]:
    """Yield a writer for the data directory `path`, and commit it unless the block raises an exception.

    It may replace files that this command has read only if the caller `has_backup` of them.
    """
    directory = Path(os.path.abspath(path))
    directory.mkdir(parents=True, exist_ok=True)
    with lock_output(directory / ".lock", directory):
        writer = DataDirWriter(directory)
        shutil.rmtree(writer.staging_directory, ignore_errors=True)
        writer.staging_directory.mkdir()
        try:
            yield writer
            if not has_backup:
                writer.check_replaced_files()
            writer.commit()
        finally:
            shutil.rmtree(writer.staging_directory, ignore_errors=True)


def write_data_dir(path: PathLike, tables: Mapping[str, dict[str, str]]) -> None:
    """Write a data directory that has `tables` and no audio files."""
    with open_data_dir_writer(path) as writer:
        writer.tables.update(tables)
