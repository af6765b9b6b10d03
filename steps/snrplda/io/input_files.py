"""Opening an input, which is a file, standard input (`-`) or the output of a command (`COMMAND |`)."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from snrplda.errors import InputError
from snrplda.io.shell import run_shell
from snrplda.ledger import PathLike

_COPY_BUFFER_BYTES = 1 << 20


def open_seekable(name: str) -> IO[bytes]:
    """Open an input for random access. A stream is first copied to an anonymous temporary file."""
    if not _is_stream(name):
        return open(name, "rb")
    spool_file = tempfile.TemporaryFile()  # noqa: SIM115
    if name.endswith("|"):
        run_shell(name.removesuffix("|"), spool_file)
    else:
        is_stdin = name == "-"
        with open(sys.stdin.fileno() if is_stdin else name, "rb", closefd=not is_stdin) as stream:
            shutil.copyfileobj(stream, spool_file, _COPY_BUFFER_BYTES)
    spool_file.seek(0)
    return spool_file


def _is_stream(name: str) -> bool:
    """Whether `name` is standard input, a command, or an existing path that is not a regular file."""
    return name == "-" or name.endswith("|") or (not os.path.isfile(name) and os.path.exists(name))


@contextmanager
def open_text(path: PathLike) -> Iterator[IO[str]]:
    """Open an input as seekable UTF-8 text. A byte order mark is skipped."""
    name = os.fspath(path)
    try:
        with (
            open_seekable(name) as binary_file,
            open(binary_file.fileno(), encoding="utf-8-sig", closefd=False) as text_file,
        ):
            yield text_file
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text; check the path, or save the file as UTF-8") from None


def read_text_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """Return the line number, from 1, and the stripped text of each line that is not blank."""
    with open_text(path) as file:
        stripped_lines = map(str.strip, file)
        return iter([(line_number, line) for line_number, line in enumerate(stripped_lines, 1) if line])
