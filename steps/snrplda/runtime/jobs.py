"""One interface for parallel maps, whether tasks run in this process, on forked workers, or on Slurm."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from snrplda.arrays import GB, make_thread_mapper, split_range
from snrplda.errors import InputError
from snrplda.options import option
from snrplda.runtime import machine
from snrplda.runtime.log_output import track_progress
from snrplda.runtime.slurm import SlurmOptions, map_on_slurm
from snrplda.runtime.workers import map_on_workers

log = logging.getLogger(__name__)

_MIN_BATCHES_PER_WORKER = 16


@dataclass(frozen=True)
class Jobs(SlurmOptions):
    SECTION: ClassVar[str] = "jobs"

    nj: int = option(0, "parallel jobs; 0 uses every core that this process may use", low=0)
    max_memory: float = option(
        12.0, "memory limit in GB for the UBM and extractor steps; it may reduce the worker count", low=0.1
    )
    cluster: Literal["none", "slurm"] = option("none", "where the compute-intensive steps run")

    @property
    def core_count(self) -> int:
        """The number of local cores to use."""
        available_count = machine.count_cores()
        return min(self.nj or available_count, available_count)

    @property
    def concurrency(self) -> int:
        """The number of tasks that run at once. On Slurm it may exceed the local core count."""
        if self.cluster == "slurm":
            return self.nj or machine.count_cores()
        return self.core_count

    @property
    def local(self) -> Jobs:
        """These options without the cluster, for work that is too short to queue."""
        return replace(self, cluster="none")

    def limit_by_device(self, device: str) -> Jobs:
        """Return these options, limited to the current process for "cuda": a forked process cannot use the GPU."""
        return replace(self, nj=1, cluster="none") if device == "cuda" else self

    def limit_by_memory(self, shared_bytes: float, bytes_per_worker: float, description: str) -> Jobs:
        """Return these options with at most as many workers as fit in memory.

        If not even one fits, raise an InputError that names the work by `description`.
        """
        required_gb = (shared_bytes + bytes_per_worker) / GB
        limits_gb = {"this machine has": machine.get_memory_limit() / GB, "--max-memory allows": self.max_memory}
        if self.cluster == "slurm":
            limits_gb["--slurm-memory allows"] = self.slurm_memory
        for limit_source, limit_gb in limits_gb.items():
            if required_gb > limit_gb:
                raise InputError(
                    f"{description} needs {required_gb:.1f} GB, and {limit_source} {limit_gb:.1f} GB; lower the model "
                    "sizes or raise that limit"
                )
        max_worker_count = int((min(limits_gb.values()) * GB - shared_bytes) // bytes_per_worker)
        if self.cluster == "slurm" or max_worker_count >= self.core_count:
            return self
        log.info("memory allows %d of %d workers", max_worker_count, self.core_count)
        return replace(self, nj=max(max_worker_count, 1))

    def map[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str = ""
    ) -> Iterator[Result]:
        """Yield `function(task)` for each task, in order. Progress is reported under `label`, if there is one."""
        worker_count = min(self.core_count, len(tasks))
        results: Iterator[Result]
        if self.cluster == "slurm" and tasks:
            results = map_on_slurm(function, tasks, self.concurrency, self)
        elif worker_count > 1 and hasattr(os, "fork"):
            results = map_on_workers(function, tasks, worker_count)
        else:
            results = map(function, tasks)
        return track_progress(results, len(tasks), label)

    def map_threaded[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str = ""
    ) -> Iterator[Result]:
        """Yield `function(task)` for each task, in order, computed on threads.

        This suits short work on large arrays, where forking and copying the results would take longer than the work.
        """
        return track_progress(make_thread_mapper(self.core_count)(function, tasks), len(tasks), label)

    def each[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str = "", max_batch_size: int = 32
    ) -> Iterator[Result]:
        """Yield `function(task)` for each task, in order. This suits short tasks, which go to workers in batches."""
        # If tasks are few they may be long, so the batches shrink until every worker gets several.
        batch_size = min(max_batch_size, max(len(tasks) // (_MIN_BATCHES_PER_WORKER * self.concurrency), 1))
        batches = [tasks[block] for block in split_range(len(tasks), batch_size)]

        def process_batch(batch: Sequence[Task]) -> list[Result]:
            for task in batch:
                if prefetch := getattr(task, "prefetch", None):  # overlaps disk reads with computation
                    prefetch()
            return [function(task) for task in batch]

        for results in self.map(process_batch, batches, label):
            yield from results
