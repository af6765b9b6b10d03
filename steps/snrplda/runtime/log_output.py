"""Log lines and progress reports.

A warning is printed as a "note": something that the user should see, such as a model size that was reduced.
"""

import logging
import sys
import time
from collections.abc import Iterable, Iterator

logger = logging.getLogger("snrplda")

STATUS = logging.INFO + 5  # printed wherever a step runs, but not copied to the report as warnings are
PROGRESS_INTERVAL_SECONDS = 10
_LEVEL_PREFIXES = {logging.WARNING: "note: ", logging.ERROR: "error: "}
_BAR_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}"


class _Formatter(logging.Formatter):
    def __init__(self, program_name: str) -> None:
        super().__init__()
        self.program_name = program_name

    def format(self, record: logging.LogRecord) -> str:
        level_prefix = _LEVEL_PREFIXES.get(record.levelno, "")
        return f"{self.program_name}: {level_prefix}{super().format(record)}"


def attach_handler(handler: logging.Handler, program_name: str, level: int = logging.INFO) -> None:
    """Send the package's records of at least `level` to `handler`, prefixed with `program_name`."""
    handler.setFormatter(_Formatter(program_name))
    handler.setLevel(level)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def log_to_stderr(program_name: str) -> None:
    attach_handler(logging.StreamHandler(), program_name)


def log_status(message: str) -> None:
    logger.log(STATUS, "%s", message)


def track_progress[Item](items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """Yield `items`. With a `label`, log the percentage of `total` periodically, and show a bar on a terminal."""
    if label and sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # its monitor thread would not survive a fork
        items = tqdm(items, label, total, leave=False, bar_format=_BAR_FORMAT, dynamic_ncols=True)
    last_log_time = time.monotonic()
    for completed_count, item in enumerate(items, 1):
        yield item
        if label and time.monotonic() - last_log_time > PROGRESS_INTERVAL_SECONDS:
            logger.info("%s: %d%%", label, 100 * completed_count // total)
            last_log_time = time.monotonic()
