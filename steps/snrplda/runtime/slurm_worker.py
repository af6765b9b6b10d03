"""The code that runs inside a Slurm job, and the files through which it communicates with the submitting process."""

import os
import pickle
import signal
import sys
import tempfile
from contextlib import suppress
from itertools import islice
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

from snrplda.errors import InputError
from snrplda.ledger import ledger
from snrplda.runtime import log_output

FUNCTION_FILENAME = "function"
TASKS_FILENAME = "tasks.{shard_index}"
RESULT_FILENAME = "result.{task_index}"
FAILURE_FILENAME = "failure"


class TaskOutput(NamedTuple):
    result: Any
    log_messages: list[tuple[int, str]]  # (level, message)
    input_fingerprints: dict[str, str]  # of the files that the job first read during this task


class ShardFailure(NamedTuple):
    shard_index: int
    input_error: InputError | None  # None for any other exception, whose traceback is in the job's log


def run_shard(exchange_directory: Path, shard_index: int, task_indices: list[int], track_inputs: bool) -> None:
    """Run the tasks, and write a TaskOutput for each. On an exception, write a ShardFailure and exit."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit's handler would ignore scancel
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # submitit's handler would requeue the job at its time limit
    if track_inputs:
        ledger.ignore_path(exchange_directory.parent)
        ledger.start_tracking()
    try:
        _run_tasks(exchange_directory, shard_index, task_indices)
    except InputError as error:
        write_pickle(exchange_directory / FAILURE_FILENAME, ShardFailure(shard_index, error))
        sys.exit(str(error))
    except Exception:
        sys.excepthook(*sys.exc_info())  # the traceback must be in the log before the failure file appears
        with suppress(OSError):
            write_pickle(exchange_directory / FAILURE_FILENAME, ShardFailure(shard_index, None))
        sys.exit(1)


def _run_tasks(exchange_directory: Path, shard_index: int, task_indices: list[int]) -> None:
    log_handler = BufferingHandler(capacity=sys.maxsize)
    log_output.attach_handler(log_handler, "")
    function = read_pickle(exchange_directory / FUNCTION_FILENAME)
    tasks_by_index = read_pickle(exchange_directory / TASKS_FILENAME.format(shard_index=shard_index))
    for task_index in task_indices:
        previous_input_count = len(ledger.input_fingerprints)
        output = TaskOutput(
            result=function(tasks_by_index.pop(task_index)),
            log_messages=[(record.levelno, record.getMessage()) for record in log_handler.buffer],
            input_fingerprints=dict(islice(ledger.input_fingerprints.items(), previous_input_count, None)),
        )
        write_pickle(exchange_directory / RESULT_FILENAME.format(task_index=task_index), output)
        del output  # frees the result before the next task runs
        log_handler.flush()


def write_pickle(path: Path, value: object) -> None:
    """Write `value` atomically. cloudpickle also serializes closures."""
    import cloudpickle

    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        cloudpickle.dump(value, file, protocol=5)
    os.replace(file.name, path)


def read_pickle(path: Path) -> Any:
    """Load a file from the exchange directory. Only this user can write there, so its pickles are trusted."""
    with open(path, "rb") as file:
        return pickle.load(file)
