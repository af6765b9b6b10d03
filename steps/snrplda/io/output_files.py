"""Opening an output, which is a file, standard output (`-`) or the input of a command (`| COMMAND`)."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from snrplda.input_guard import input_guard
from snrplda.io.output_lock import lock_output
from snrplda.io.shell import start_command
from snrplda.ledger import PathLike

_WRITE_BUFFER_BYTES = 1 << 20  # large writes are up to twice as fast


@contextmanager
def open_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Open an output for writing. A regular file is replaced atomically, and only if the `with` block succeeds."""
    name = os.fspath(path)
    if name == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif name.startswith("|"):
        with start_command(name.removeprefix("|"), stdin=subprocess.PIPE) as process:
            assert process.stdin
            yield process.stdin
    elif _is_device_or_pipe(name):
        with open(name, "ab") as stream:
            yield stream
    else:
        with _replace_atomically(Path(name).resolve()) as file:
            yield file


def write_bytes(path: PathLike, content: bytes) -> None:
    with open_output(path) as file:
        file.write(content)


def _is_device_or_pipe(name: str) -> bool:
    return name.startswith("/dev/std") or (os.path.exists(name) and not os.path.isfile(name))


@contextmanager
def _replace_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file beside `path`, and rename it to `path` on success."""
    input_guard.check_output(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The names are fixed, so that the next run reuses the files that a killed run left.
    partial_path = path.with_name(f".{path.name}.partial")
    lock_path = path.with_name(f".{path.name}.lock")
    with lock_output(lock_path, path):
        try:
            with open(partial_path, "wb", _WRITE_BUFFER_BYTES) as file:
                yield file
            input_guard.check_output(path)  # the `with` block may have opened further inputs
            partial_path.replace(path)
        except BaseException as error:
            partial_path.unlink(missing_ok=True)
            if isinstance(error, OSError) and not error.filename:
                error.filename = str(path)
            raise
