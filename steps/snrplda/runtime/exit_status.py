"""Running a command's work, and turning the errors that a user can correct into one message and an exit status."""

import json
import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from snrplda.errors import InputError

log = logging.getLogger(__name__)

EXIT_INTERRUPTED = 130


def run_and_report_errors(action: Callable[[], None], prints_json: bool = False) -> int:
    """Run `action` and return an exit status.

    An error in the input or the environment is logged as one message, and with `prints_json` also printed as JSON. Any
    other exception is a bug, and propagates.
    """
    signal.signal(signal.SIGTERM, _raise_interrupt_once)
    sys.unraisablehook = _reschedule_lost_interrupt
    try:
        action()
        sys.stdout.flush()
    except (InputError, OSError, ModuleNotFoundError, MemoryError, KeyboardInterrupt) as error:
        if isinstance(error, BrokenPipeError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # otherwise the flush at exit fails again
        log.error("%s", _format_error(error))
        if prints_json:
            print(json.dumps(describe_error(error)))
        return EXIT_INTERRUPTED if isinstance(error, KeyboardInterrupt) else getattr(error, "exit_status", 1)
    return 0


def describe_error(error: BaseException) -> dict[str, str]:
    """Return the keys that --json prints for `error`."""
    return {"error": _format_error(error), "error_type": type(error).__name__}


def _format_error(error: BaseException) -> str:
    match error:
        case BrokenPipeError():
            return "broken pipe: the program that reads our output stopped early"
        case OSError() if error.filename:
            return f"{error.filename}: {error.strerror}"
        case ModuleNotFoundError():
            package = str(error.name).partition(".")[0]
            return f"this needs the package {package}; install it: python3 -m pip install {package}"
        case MemoryError():
            return "out of memory; lower --nj or the model sizes"
        case KeyboardInterrupt():
            return "interrupted"
    return str(error)


def _raise_interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # a second SIGTERM would abort the cleanup
    raise KeyboardInterrupt


def _reschedule_lost_interrupt(unraisable: Any) -> None:
    """Raise a KeyboardInterrupt again shortly, if Python discarded it in a fork hook or a finalizer."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        signal.signal(signal.SIGALRM, _raise_interrupt_once)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
    else:
        sys.__unraisablehook__(unraisable)
