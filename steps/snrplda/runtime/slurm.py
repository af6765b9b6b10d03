"""A parallel map on Slurm: tasks are sharded over the jobs of one array, and each result returns as a file.

submitit submits the jobs. Their states come from squeue, because sacct, which submitit uses, needs an accounting
database.
"""

import atexit
import logging
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from snrplda.errors import InputError
from snrplda.ledger import ledger
from snrplda.options import option
from snrplda.runtime import log_output
from snrplda.runtime.machine import THREAD_VARIABLES
from snrplda.runtime.slurm_worker import (
    FAILURE_FILENAME,
    FUNCTION_FILENAME,
    RESULT_FILENAME,
    TASKS_FILENAME,
    ShardFailure,
    TaskOutput,
    read_pickle,
    run_shard,
    write_pickle,
)

log = logging.getLogger(__name__)

_FAILED_STATES = {"BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
_REMEDIES = {"OUT_OF_MEMORY": "; raise --slurm-memory", "TIMEOUT": "; raise --slurm-minutes or --nj"}
# Per-job limits, which no other job's end can lift. The limits of a group or a user are temporary.
_PERMANENT_PENDING_REASON = re.compile(
    r"(Assoc|QOS)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+|MaxMemPerLimit|Partition(Config|\w+Limit|M(in|ax)Nodes)"
    r"|BadConstraints|Invalid(QOS|Account)|(QOS|Account)NotAllowed|DependencyNeverSatisfied|ReservationDeleted"
)
_FILE_VISIBILITY_TIMEOUT_SECONDS = 60  # NFS may hide a file that another machine wrote for this long
_SQUEUE_TIMEOUT_SECONDS = 600  # squeue may keep failing for this long
_JOB_EXIT_TIMEOUT_SECONDS = 2
_LOG_TAIL_LINE_COUNT = 25


@dataclass(frozen=True)
class SlurmOptions:
    slurm_partition: str = option("", "Slurm partition; empty for the cluster's default")
    slurm_memory: float = option(4.0, "GB for each Slurm job", low=0.1)
    slurm_minutes: int = option(240, "time limit of each Slurm job", low=1)
    slurm_retries: int = option(2, "maximum number of resubmissions of a killed Slurm job", low=0)
    slurm_directory: str = option(
        ".slurm", "directory for Slurm jobs' inputs, results and logs, shared by all nodes", flag="slurm-folder"
    )


def map_on_slurm[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], max_job_count: int, options: SlurmOptions
) -> Iterator[Result]:
    """Yield `function(task)` for each task, in order. Unfinished jobs are canceled when the generator closes."""
    _check_requirements()
    job_array = _JobArray(options, len(tasks), shard_count=min(max_job_count, len(tasks)))
    atexit.register(job_array.close)  # for a caller that fails while it holds this generator
    try:
        job_array.submit_tasks(function, tasks)
        for task_index in range(len(tasks)):
            yield job_array.collect_result(task_index)
    finally:
        job_array.close()
        atexit.unregister(job_array.close)


def _check_requirements() -> None:
    for program in ("sbatch", "squeue", "scancel", "srun"):
        if not shutil.which(program):
            raise InputError(f"--cluster=slurm needs {program} on PATH; run on a submit node, or use --cluster=none")
    if not find_spec("submitit"):
        raise InputError(f"--cluster=slurm needs submitit; install it: {sys.executable} -m pip install submitit")


def _create_work_directory(options: SlurmOptions) -> Path:
    """Create and return a directory under --slurm-folder that only this user can access."""
    parent = Path(options.slurm_directory).absolute()
    if "%" in str(parent):
        raise InputError(f"Slurm interprets the % in {parent} as a filename pattern; choose another --slurm-folder")
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="snrplda-", dir=parent))


@dataclass
class _Shard:
    """The tasks of one job. They are strided, so that results arrive roughly in the order of their collection."""

    index: int
    task_indices: range
    job: Any = None  # submitit's handle of the latest attempt
    attempt_count: int = 0
    completion_time: float = math.inf  # when squeue first showed the job as completed, or no longer listed it


class _JobArray:
    def __init__(self, options: SlurmOptions, task_count: int, shard_count: int) -> None:
        self.options = options
        self.task_count = task_count
        self.shards = [_Shard(index, range(index, task_count, shard_count)) for index in range(shard_count)]
        self.work_directory = _create_work_directory(options)  # holds submitit's scripts and logs
        self.exchange_directory = self.work_directory / "data"
        ledger.ignore_path(self.work_directory)
        self.job_name = self.work_directory.name
        self.job_filter = [f"--name={self.job_name}", f"--user={os.getuid()}"]  # for squeue and scancel

        self.collected_count = 0
        self.keep_logs = False
        self.logged_pending_reasons: set[str] = set()
        self.start_time = time.monotonic()
        self.last_query_time = self.start_time
        self.last_response_time = self.start_time

    def submit_tasks(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> None:
        self.exchange_directory.mkdir()
        write_pickle(self.exchange_directory / FUNCTION_FILENAME, function)
        for shard in self.shards:
            tasks_by_index = {index: tasks[index] for index in shard.task_indices}
            write_pickle(self.exchange_directory / TASKS_FILENAME.format(shard_index=shard.index), tasks_by_index)
        self._submit_shards(self.shards)

    def collect_result(self, task_index: int) -> Any:
        """Wait for the task's result and return it. Call this in the order of the tasks."""
        path = self.exchange_directory / RESULT_FILENAME.format(task_index=task_index)
        while not path.exists():
            self._raise_reported_failure()
            # Both polling intervals grow with the elapsed time, so the added latency stays relatively small.
            elapsed_seconds = time.monotonic() - self.start_time
            if time.monotonic() - self.last_query_time > min(1 + elapsed_seconds / 10, 30):
                self._resubmit_killed_jobs()
            time.sleep(min(0.02 + elapsed_seconds / 200, 2))
        output: TaskOutput = read_pickle(path)
        ledger.input_fingerprints.update(output.input_fingerprints)
        path.unlink()
        self.collected_count = task_index + 1
        for level, message in output.log_messages:
            log.log(level, "%s", message)
        return output.result

    def close(self) -> None:
        """Cancel the remaining jobs and delete the files, except for logs that an error message refers to."""
        is_complete = self.collected_count == self.task_count
        if is_complete:
            self._wait_for_job_exits()
        if not is_complete or any(shard.attempt_count > 1 for shard in self.shards):
            # A new session keeps a second Ctrl-C from interrupting scancel.
            process = subprocess.run(["scancel", *self.job_filter], capture_output=True, start_new_session=True)
            if process.returncode:
                log.warning("jobs may be left in the queue; run: scancel --name=%s", self.job_name)
        shutil.rmtree(self.exchange_directory if self.keep_logs else self.work_directory, ignore_errors=True)

    def _wait_for_job_exits(self) -> None:
        """Wait for submitit's own result files: Slurm records a job as failed if it cannot write them."""
        deadline = time.monotonic() + _JOB_EXIT_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if all(shard.job.paths.result_pickle.exists() for shard in self.shards):
                return
            time.sleep(0.01)

    def _find_unfinished_tasks(self, shard: _Shard, filenames: set[str]) -> list[int]:
        """Return the shard's task indices whose results are neither collected nor among `filenames`."""
        return [
            index
            for index in shard.task_indices
            if index >= self.collected_count and RESULT_FILENAME.format(task_index=index) not in filenames
        ]

    def _submit_shards(self, shards: list[_Shard]) -> None:
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        executor = self._create_executor(job_count=len(shards))
        filenames = set(os.listdir(self.exchange_directory))
        track_inputs = bool(ledger.tracking_pid)
        job_arguments = [
            (self.exchange_directory, shard.index, self._find_unfinished_tasks(shard, filenames), track_inputs)
            for shard in shards
        ]
        try:
            jobs = executor.map_array(run_shard, *zip(*job_arguments))
        except (FailedJobError, FailedSubmissionError) as error:
            message = " ".join(str(error).split())
            raise InputError(f"Slurm rejected the jobs ({message}); check --nj and the --slurm options") from None
        for shard, job in zip(shards, jobs):
            shard.job = job
            shard.attempt_count += 1
            shard.completion_time = math.inf

    def _create_executor(self, job_count: int) -> Any:
        from submitit import SlurmExecutor

        setup_commands = [f"export PYTHONPATH={shlex.quote(os.pathsep.join(sys.path))}"]
        setup_commands += [f"export {variable}=1" for variable in THREAD_VARIABLES]
        if job_count == 1:  # a single job is no array, and must not inherit the ids of one that this process runs in
            setup_commands.append("unset SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_ID")
        executor = SlurmExecutor(self.work_directory)
        executor.update_parameters(
            job_name=self.job_name,
            partition=self.options.slurm_partition or None,
            mem=f"{math.ceil(self.options.slurm_memory * 1e9 / 2**20)}M",
            time=self.options.slurm_minutes,
            cpus_per_task=1,
            array_parallelism=job_count,
            setup=setup_commands,
            stderr_to_stdout=True,
            use_srun=False,
            wckey=None,  # some clusters reject submitit's default
            additional_parameters={"no-requeue": True, "export": "ALL"},
        )
        return executor

    def _query_job_states(self) -> dict[str, tuple[str, str]] | None:
        """Return {job id: (state, reason)}, or None if squeue fails. A job is listed until minutes after its end."""
        command = ["squeue", *self.job_filter, "--all", "--array", "--states=all", "--noheader", "--format=%i %T %r"]
        process = subprocess.run(command, capture_output=True, text=True)
        self.last_query_time = time.monotonic()
        if process.returncode:
            if self.last_query_time - self.last_response_time > _SQUEUE_TIMEOUT_SECONDS:
                raise InputError(
                    f"squeue has failed for {_SQUEUE_TIMEOUT_SECONDS} s ({process.stderr.strip()}); run again when "
                    "Slurm responds"
                )
            return None
        self.last_response_time = self.last_query_time
        states = {}
        for line in process.stdout.splitlines():
            match line.strip().split(maxsplit=2):
                case [job_id, state, reason]:
                    states[job_id] = (state, reason)
        return states

    def _resubmit_killed_jobs(self) -> None:
        states = self._query_job_states()
        if states is None:
            return
        filenames = set(os.listdir(self.exchange_directory))
        self._raise_reported_failure()  # after the query, so that a job that failed before it is not taken as killed
        killed_shards = []
        for shard in self.shards:
            state, reason = states.get(shard.job.job_id, ("GONE", ""))
            if state == "PENDING":
                self._report_pending_reason(reason)
            if state in ("COMPLETED", "GONE"):
                shard.completion_time = min(shard.completion_time, self.last_query_time)
            is_result_overdue = self.last_query_time - shard.completion_time > _FILE_VISIBILITY_TIMEOUT_SECONDS
            has_ended = state in _FAILED_STATES or is_result_overdue
            if not has_ended or not self._find_unfinished_tasks(shard, filenames):
                continue
            if shard.attempt_count > self.options.slurm_retries:
                remedy = _REMEDIES.get(state, "")
                raise self._make_job_error(shard, f"ended as {state} on attempt {shard.attempt_count}{remedy}")
            log.warning("Slurm job %s ended as %s; its remaining tasks are submitted again", shard.job.job_id, state)
            killed_shards.append(shard)
        if killed_shards:
            self._submit_shards(killed_shards)

    def _report_pending_reason(self, reason: str) -> None:
        """Raise InputError for a permanent `reason`, and log any other once."""
        if _PERMANENT_PENDING_REASON.fullmatch(reason):
            raise InputError(f"Slurm will never start the jobs ({reason}); change the --slurm options")
        if reason != "None" and reason not in self.logged_pending_reasons:
            self.logged_pending_reasons.add(reason)
            log_output.log_status(f"Slurm jobs are pending: {reason}")

    def _raise_reported_failure(self) -> None:
        path = self.exchange_directory / FAILURE_FILENAME
        if path.exists():
            failure: ShardFailure = read_pickle(path)
            raise failure.input_error or self._make_job_error(self.shards[failure.shard_index], "failed")

    def _make_job_error(self, shard: _Shard, outcome: str) -> InputError:
        """Return an error that quotes the end of the job's log, and keep the logs from being deleted."""
        self.keep_logs = True
        log_path = shard.job.paths.stdout
        summary = f"Slurm job {shard.job.job_id} {outcome}."
        if not log_path.exists():
            return InputError(f"{summary} It left no log; check that the nodes can access {self.work_directory}")
        log_tail = "\n  ".join(log_path.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINE_COUNT:])
        return InputError(f"{summary} Its log, {log_path}, ends:\n  {log_tail}")
