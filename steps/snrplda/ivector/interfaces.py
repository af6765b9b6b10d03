"""What i-vector training needs from the layers above it: feature readers, parallel execution and scratch storage."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from snrplda.arrays import Array

type FrameSource = Callable[[], Array]  # returns (frames, dim) on demand, so that the corpus is never all in memory


class FeatureReader(Protocol):
    """The features of one utterance, which are read on demand."""

    @property
    def key(self) -> str:
        """The utterance id."""

    @property
    def fingerprint(self) -> object:
        """A value whose repr changes when the features do."""

    def count_frames(self) -> int:
        """Return the frame count of `read_frames`, without reading the features."""

    def read_frames(self) -> Array:
        """Return the (frames, dim) features."""


class Executor(Protocol):
    """Runs tasks in parallel, and yields their results in order. `runtime.jobs.Jobs` implements it."""

    @property
    def concurrency(self) -> int:
        """The number of tasks that `map` runs at once."""

    @property
    def local(self) -> Executor:
        """An executor that uses this machine only."""

    def map[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str = ""
    ) -> Iterator[Result]:
        """Yield `function(task)` for each task, from worker processes or a cluster."""

    def map_threaded[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str = ""
    ) -> Iterator[Result]:
        """Yield `function(task)` for each task, from threads of this process."""

    def limit_by_memory(self, shared_bytes: float, bytes_per_worker: float, description: str, /) -> Executor:
        """Return an executor whose workers fit in memory. Raise InputError if not even one does."""
