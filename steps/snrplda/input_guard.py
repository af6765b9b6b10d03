"""Keeps a command from writing over a file that it reads.

Python reports each file that is opened. One that only a worker, a C library or a shell command opens needs `add`.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from snrplda.errors import InputError
from snrplda.ledger import PathLike

_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


class InputGuard:
    def __init__(self) -> None:
        self._is_active = False
        self._pending: list[Iterable[PathLike]] = []  # examined only once an output turns out to exist
        self._path_by_inode: dict[tuple[int, int], PathLike] = {}

    def activate(self) -> None:
        self._is_active = True
        sys.addaudithook(self._record_audit_event)

    def _record_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike) and not arguments[2] & _WRITE_FLAGS:
            self.add([arguments[0]])

    def add(self, input_paths: Iterable[PathLike]) -> None:
        if self._is_active:
            self._pending.append(input_paths)

    @contextmanager
    def suspend(self) -> Iterator[None]:
        """For inspecting an earlier output, which is no input."""
        was_active = self._is_active
        self._is_active = False
        try:
            yield
        finally:
            self._is_active = was_active

    def check_output(self, output_path: PathLike) -> None:
        """Raise InputError if `output_path` is an input, under any name."""
        if not self._is_active or not os.path.isfile(output_path):
            return
        while self._pending:
            for path in self._pending.pop():
                with suppress(OSError, ValueError):
                    self._path_by_inode[_get_inode(path)] = path
        input_path = self._path_by_inode.get(_get_inode(output_path))
        # The inode of a deleted temporary file may have been reused.
        if input_path and os.path.exists(input_path) and os.path.samefile(input_path, output_path):
            raise InputError(f"the output {output_path} is also an input, and would be lost; name another output")


def _get_inode(path: PathLike) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


input_guard = InputGuard()
