"""Running one job, with a log and a record, in a fork of the scheduler, which has the library loaded."""

import logging
import multiprocessing
import os
import runpy
import shlex
import signal
import sys
import time
from dataclasses import replace
from functools import cache
from importlib import import_module
from logging.handlers import BufferingHandler
from pathlib import Path

from snrplda.io.renderers import list_renderer_modules
from snrplda.ledger import compute_fingerprint, ledger
from snrplda.recipe.execution.code_dependencies import compute_code_fingerprints
from snrplda.recipe.execution.experiment_directory import ExperimentDirectory, iter_files
from snrplda.recipe.execution.records import JobRecord
from snrplda.recipe.planning.job import Job
from snrplda.runtime import log_output
from snrplda.runtime.exit_status import EXIT_INTERRUPTED, run_and_report_errors
from snrplda.runtime.machine import signal_on_parent_exit, use_one_blas_thread

log = logging.getLogger(__name__)

_COMMON_MODULES = ("pyarrow.compute", "pyarrow.csv", "scipy.linalg", "scipy.sparse")
_REPORT_MODULES = (
    "matplotlib.backends.backend_pdf",
    "matplotlib.backends.backend_agg",
    "fontTools.subset",
    "jinja2",
    "scipy.optimize",
    "scipy.sparse.csgraph",
)


def run_job(
    job: Job,
    argv: list[str],
    record: JobRecord,
    experiment: ExperimentDirectory,
    will_report: bool,
    printed_warnings: set[str],
) -> int:
    """Run the command `argv`, and return its exit status. On success, `record` is completed and written to the log.

    If `will_report`, the modules that the report needs are imported meanwhile. A warning among `printed_warnings`
    goes to the log only.
    """
    record = replace(record, code=compute_code_fingerprints(Path(argv[0])))
    _preload_common_modules()
    child_arguments = (job, argv, record, experiment, os.getpid(), printed_warnings)
    process = multiprocessing.get_context("fork").Process(target=_run_in_child, args=child_arguments)
    try:
        process.start()
        if will_report:
            _preload_report_modules()
        process.join()
    except KeyboardInterrupt:
        if process.is_alive():
            process.terminate()
            process.join()
        return EXIT_INTERRUPTED
    return abs(process.exitcode or 0)


@cache
def _preload_common_modules() -> None:
    """Import once in the scheduler what every forked job would otherwise import again."""
    use_one_blas_thread()
    for name in (*_COMMON_MODULES, *list_renderer_modules()):
        import_module(name)


@cache
def _preload_report_modules() -> None:
    """Import the report's modules. This happens during the first job, which leaves a core idle."""
    for name in _REPORT_MODULES:
        import_module(name)


def _run_in_child(
    job: Job,
    argv: list[str],
    record: JobRecord,
    experiment: ExperimentDirectory,
    scheduler_pid: int,
    printed_warnings: set[str],
) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # the scheduler forwards Ctrl-C as SIGTERM
    logging.raiseExceptions = False  # on a full disk, the step's own error message is enough
    start_time = time.monotonic()
    warning_buffer = BufferingHandler(sys.maxsize)
    log_output.logger.handlers.clear()
    terminal_handler = logging.StreamHandler()
    terminal_handler.addFilter(lambda log_record: log_record.getMessage() not in printed_warnings)
    log_output.attach_handler(terminal_handler, f"  {job.name}", log_output.STATUS)
    log_output.attach_handler(warning_buffer, job.name, logging.WARNING)

    def run_and_record() -> None:
        signal_on_parent_exit(scheduler_pid, signal.SIGTERM)
        log_output.attach_handler(logging.FileHandler(experiment.get_log_path(job), "w", "utf-8"), job.name)
        log.info("%s", shlex.join(argv))
        ledger.start_tracking()
        ledger.read(filter(os.path.isfile, argv[1:]))
        _run_script(argv)
        record.reads = _exclude_outputs(ledger.stop_tracking(), job)
        record.writes = {path: compute_fingerprint(path) for path in iter_files(job.output_paths)}
        record.notes = [warning.getMessage() for warning in warning_buffer.buffer]
        record.sections = ledger.conf_sections
        record.seconds = round(time.monotonic() - start_time, 2)
        record.write_to_log(experiment.path, job.name)
        log.info("done in %.1f s", record.seconds)

    try:
        sys.exit(run_and_report_errors(run_and_record))
    except Exception:
        log.exception("this is a bug in the program")
        sys.exit(1)


def _run_script(argv: list[str]) -> None:
    """Run a Python script in this process, as the interpreter would. Only a failure raises SystemExit."""
    sys.argv = argv
    sys.path[0] = os.path.dirname(argv[0])
    try:
        runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as exit_request:
        if exit_request.code:
            raise


def _exclude_outputs(fingerprints: dict[str, str], job: Job) -> dict[str, str]:
    """Return `fingerprints` without the paths at or below the job's own outputs."""
    prefixes = tuple(f"{path}/" for path in job.output_paths)
    return {path: fingerprint for path, fingerprint in fingerprints.items() if not f"{path}/".startswith(prefixes)}
