"""The work directory of a long training run: its checkpoint and, for an extractor, its statistics."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from snrplda.arrays import GB, Array
from snrplda.errors import InputError
from snrplda.input_guard import input_guard
from snrplda.io import models
from snrplda.io.output_lock import lock_output
from snrplda.ivector.statistics import Statistics
from snrplda.ledger import ledger

import numpy as np

_STATISTICS_DIRECTORY_NAME = "statistics"
_CHECKPOINT_FILE_NAME = "checkpoint"


class Fingerprinted(Protocol):
    @property
    def fingerprint(self) -> str: ...


@dataclass(frozen=True)
class CheckpointFile[State: Fingerprinted]:
    """The checkpoint, in `directory`, of the training run with this fingerprint."""

    directory: Path
    fingerprint: str
    state_type: type[State]

    def load_checkpoint(self) -> State | None:
        """Return the checkpoint, or None if it is missing, unreadable, or has another fingerprint."""
        try:
            with input_guard.suspend():  # it is not a user's input, and `save_checkpoint` must be able to replace it
                checkpoint = models.load(self.directory / _CHECKPOINT_FILE_NAME, self.state_type)
        except InputError, OSError:
            return None
        return checkpoint if checkpoint.fingerprint == self.fingerprint else None

    def save_checkpoint(self, checkpoint: State) -> None:
        models.save(self.directory / _CHECKPOINT_FILE_NAME, checkpoint)


@dataclass(frozen=True)
class Checkpoint:
    fingerprint: str  # of the inputs and options, so that a run with different ones does not resume from it
    iteration_count: int
    loadings: Array


@dataclass(frozen=True)
class StoredStatistics:
    """The file that holds one batch of statistics. Calling it reads them."""

    path: Path

    def write_statistics(self, statistics: Statistics) -> None:
        with open(self.path, "wb") as file:
            np.save(file, statistics.counts)
            np.save(file, statistics.sums)

    def __call__(self) -> Statistics:
        with open(self.path, "rb") as file:
            counts = np.load(file)
            sums = np.load(file)
        return Statistics(counts, sums)


@dataclass(frozen=True)
class ScratchDirectory:
    """The `TrainingStore` of the training run with this fingerprint."""

    path: Path
    fingerprint: str

    def get_stored_batch(self, index: int) -> StoredStatistics:
        return StoredStatistics(self.path / _STATISTICS_DIRECTORY_NAME / str(index))

    def load_checkpoint(self) -> Checkpoint | None:
        return self._checkpoint_file.load_checkpoint()

    def save_checkpoint(self, iteration_count: int, loadings: Array) -> None:
        self._checkpoint_file.save_checkpoint(Checkpoint(self.fingerprint, iteration_count, loadings))

    @property
    def _checkpoint_file(self) -> CheckpointFile[Checkpoint]:
        return CheckpointFile(self.path, self.fingerprint, Checkpoint)


@contextmanager
def open_work_directory(output_path: Path) -> Iterator[Path]:
    """Yield a locked, hidden directory beside `output_path`. It is deleted on success, and remains after a failure."""
    directory = output_path.absolute().with_name(f".{output_path.name}.work")
    ledger.ignore_path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    with lock_output(directory / "lock", output_path):
        yield directory
    shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def open_scratch_directory(output_path: Path, fingerprint: str, statistics_bytes: float) -> Iterator[ScratchDirectory]:
    """Yield a work directory with room for `statistics_bytes`. The statistics are deleted even after a failure."""
    with open_work_directory(output_path) as directory:
        statistics_directory = directory / _STATISTICS_DIRECTORY_NAME
        shutil.rmtree(statistics_directory, ignore_errors=True)  # a killed run may have left it
        free_bytes = shutil.disk_usage(directory).free
        if statistics_bytes > free_bytes:
            raise InputError(
                f"the statistics need {statistics_bytes / GB:.1f} GB in {directory.parent}, "
                f"which has {free_bytes / GB:.1f} GB free; free some space, or write the extractor to another disk"
            )
        statistics_directory.mkdir()
        try:
            yield ScratchDirectory(directory, fingerprint)
        finally:
            shutil.rmtree(statistics_directory, ignore_errors=True)
