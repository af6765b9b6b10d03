"""Running shell commands that the user supplies, such as the pipes in wav.scp and in table specifiers."""

import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from snrplda.errors import InputError
from snrplda.input_guard import input_guard
from snrplda.io.wav_scp import list_source_files
from snrplda.ledger import ledger

_SIGPIPE_EXIT_STATUS = 141  # as bash reports it
_LOG_TAIL_LINE_COUNT = 20
_QUOTED_LINE_COUNT = 3  # of the log, in an error message


def run_shell(command: str, stdout: IO[bytes] | None, on_log_line: Callable[[str], None] = lambda _: None) -> None:
    """Run `command` to its end, and record the files that it names as inputs. Raise InputError if it fails.

    `on_log_line` receives each line of standard error as it arrives, and of standard output too if `stdout` is None.
    """
    input_paths = list_source_files(f"{command} |")
    ledger.read(input_paths)
    input_guard.add(input_paths)
    log_tail: deque[str] = deque(maxlen=_LOG_TAIL_LINE_COUNT)
    with start_command(
        command,
        log_tail,
        stdin=subprocess.DEVNULL,
        stdout=stdout or subprocess.PIPE,
        stderr=subprocess.PIPE if stdout else subprocess.STDOUT,
    ) as process:
        log_stream = process.stderr or process.stdout
        assert log_stream
        for raw_line in log_stream:
            if line := raw_line.decode(errors="replace").strip():
                log_tail.append(line)
                on_log_line(line)


@contextmanager
def start_command(command: str, log_tail: Iterable[str] = (), **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the bash process of `command`, and wait for it when the `with` block ends.

    Raise InputError if any program of the pipeline fails, unless a later program only stopped reading from it.
    `log_tail` is read after the block, which may fill it with the last log lines. `streams` are passed to Popen.
    """
    with tempfile.TemporaryFile() as status_file:
        script = _build_script(command, status_file.fileno())
        with subprocess.Popen(["bash", "-c", script], pass_fds=[status_file.fileno()], **streams) as process:
            try:
                yield process
            except KeyboardInterrupt:
                process.kill()
                raise
        status_file.seek(0)
        producer_statuses = [int(token) for token in status_file.read().split()[:-1]]
    log_lines = list(log_tail)
    if exit_status := process.returncode or _find_producer_failure(producer_statuses, log_lines):
        message = f"the command `{command.strip()}` ended with status {exit_status}"
        if log_lines:
            message += ": " + " / ".join(log_lines[-_QUOTED_LINE_COUNT:])
        raise InputError(message)


def _build_script(command: str, status_descriptor: int) -> str:
    """Return a script that runs `command`, and writes the exit statuses of its pipeline to `status_descriptor`."""
    if "|" not in command:
        return command  # without a trap, bash execs the program, so a kill reaches it
    return f"""trap 'echo "${{PIPESTATUS[*]}}" >&{status_descriptor}' EXIT\n{command}"""


def _find_producer_failure(producer_statuses: list[int], log_lines: list[str]) -> int:
    """Return the first nonzero exit status that a closed pipe does not explain, or 0."""
    if any("broken pipe" in line.lower() for line in log_lines):
        # A program that ignores SIGPIPE, such as FFmpeg, logs this and exits with a status of its choice.
        last_failure_index = max((index for index, status in enumerate(producer_statuses) if status), default=0)
        producer_statuses = producer_statuses[:last_failure_index]
    return next((status for status in producer_statuses if status not in (0, _SIGPIPE_EXIT_STATUS)), 0)
