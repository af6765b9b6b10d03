"""A parallel map on forked workers. They inherit the function and the tasks, so models are not copied.

Results return through a ring of unnamed temporary files. For large arrays this is several times faster than the
pool's pipe and avoids its copies in memory, and the files disappear however the process ends.
"""

import multiprocessing
import os
import pickle
import signal
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import ExitStack
from typing import IO, Any, NamedTuple

from snrplda.errors import InputError
from snrplda.runtime.machine import signal_on_parent_exit

import numpy as np

_PENDING_TASKS_PER_WORKER = 2


class _WorkerState(NamedTuple):
    function: Callable[[Any], Any]
    tasks: Sequence[Any]
    result_files: Sequence[IO[bytes]]


class _ResultLocation(NamedTuple):
    file_descriptor: int
    buffer_sizes: list[int]  # in bytes: of the pickle, then of each out-of-band buffer


_worker_state: _WorkerState  # set only in worker processes


def map_on_workers[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], worker_count: int
) -> Iterator[Result]:
    """Yield `function(task)` for each task, in order. An exception kills all workers."""
    max_pending_count = worker_count * _PENDING_TASKS_PER_WORKER
    with ExitStack() as stack:
        result_files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(max_pending_count)]
        pool = ProcessPoolExecutor(
            worker_count,
            multiprocessing.get_context("fork"),
            initializer=_initialize_worker,
            initargs=(_WorkerState(function, tasks, result_files), os.getpid()),
        )
        stack.enter_context(pool)
        pending: deque[Future[_ResultLocation]] = deque()
        try:
            for task_index in range(len(tasks)):
                if len(pending) == max_pending_count:
                    yield _read_result(pending.popleft().result())
                pending.append(pool.submit(_run_task, task_index))
            while pending:
                yield _read_result(pending.popleft().result())
        except BrokenProcessPool:
            raise InputError("a worker was killed, most often for lack of memory; lower --nj or --max-memory") from None
        except BaseException:
            for worker in multiprocessing.active_children():
                worker.kill()
            raise


def _initialize_worker(state: _WorkerState, parent_pid: int) -> None:
    global _worker_state
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal_on_parent_exit(parent_pid, signal.SIGKILL)
    _worker_state = state


def _run_task(task_index: int) -> _ResultLocation:
    """Compute one result in a worker, and write it to the task's file in the ring."""
    function, tasks, result_files = _worker_state
    result = function(tasks[task_index])
    array_buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(result, protocol=5, buffer_callback=array_buffers.append)
    buffers = [memoryview(pickled), *(buffer.raw() for buffer in array_buffers)]
    file_descriptor = result_files[task_index % len(result_files)].fileno()
    with open(file_descriptor, "r+b", closefd=False) as file:
        file.seek(0)
        file.writelines(buffers)
    return _ResultLocation(file_descriptor, [len(buffer) for buffer in buffers])


def _read_result(location: _ResultLocation) -> Any:
    # numpy allocates huge pages, which fill far faster than the buffers that pickle would allocate.
    buffers = [np.empty(size, np.uint8).data for size in location.buffer_sizes]
    with open(location.file_descriptor, "rb", closefd=False) as file:
        file.seek(0)
        for buffer in buffers:
            file.readinto(buffer)
    return pickle.loads(buffers[0], buffers=buffers[1:])
