"""Dependency tracking: the files that a job reads, so that the recipe can tell later whether it is up to date.

Python's audit events report each opened file, listed directory and started program, so a step need not declare its
inputs. Only a file that it merely tests for, or that a C library opens, needs `ledger.read`.
"""

import hashlib
import json
import os
import stat
import sys
import tempfile
from collections.abc import Iterable
from typing import Any

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".sph", ".m4a", ".aac", ".webm", ".amr", ".aif", ".aiff")
MAX_HASHED_BYTES = 1 << 24
ABSENT = "absent"  # the fingerprint of a path that does not exist

PathLike = str | os.PathLike[str]


def compute_fingerprint(path: PathLike) -> str:
    """Return a string that changes when `path` does.

    It is SIZE@MTIME for audio and large files, and a hash of the content or of the entry names for other files and
    for directories.
    """
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            names = sorted(name for name in os.listdir(path) if not name.startswith((".", "__pycache__")))
            return hashlib.sha1(repr(names).encode()).hexdigest()
        if not stat.S_ISREG(status.st_mode):
            return "stream"
        if status.st_size > MAX_HASHED_BYTES or os.fspath(path).lower().endswith(AUDIO_SUFFIXES):
            return f"{status.st_size}@{status.st_mtime_ns}"
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha1").hexdigest()
    except OSError:
        return ABSENT


class DependencyTracker:
    """Records the inputs of this process and of its forked workers."""

    def __init__(self) -> None:
        self.tracking_pid = 0  # of the process that started tracking; 0 while it is off
        self.input_fingerprints: dict[str, str] = {}  # by absolute path, as of the first read
        self.ignored_prefixes: tuple[str, ...] = ("/proc/", "/sys/", "/dev/")
        self.conf_sections: dict[str, dict[str, str]] = {}  # the settings that were read, by section

    def start_tracking(self) -> None:
        self._worker_journal = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.tracking_pid = os.getpid()
        self.conf_sections = {}
        sys.addaudithook(self._record_audit_event)

    def _record_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen":
            command = map(os.fsdecode, arguments[1])
            self.read(filter(os.path.isfile, command))
        elif event in ("open", "os.listdir", "os.scandir") and isinstance(arguments[0], str | bytes | os.PathLike):
            if event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_DIRECTORY):
                return
            is_import = "importlib" in sys._getframe(1).f_code.co_filename
            if not is_import:
                self.read([os.fsdecode(arguments[0])])

    def read(self, paths: Iterable[PathLike]) -> None:
        """Record `paths` as inputs, if tracking is on."""
        if not self.tracking_pid:
            return
        for path in map(os.path.abspath, paths):
            if path in self.input_fingerprints or f"{path}/".startswith(self.ignored_prefixes):
                continue
            self.input_fingerprints[path] = ABSENT  # ends the recursion, since computing the fingerprint opens the file
            self.input_fingerprints[path] = compute_fingerprint(path)
            if os.getpid() != self.tracking_pid:
                self._worker_journal.write(json.dumps({path: self.input_fingerprints[path]}).encode() + b"\n")
                self._worker_journal.flush()

    def ignore_path(self, path: PathLike) -> None:
        """Record neither `path` nor anything below it, as for a scratch directory."""
        self.ignored_prefixes += (f"{os.path.abspath(path)}/",)

    def stop_tracking(self) -> dict[str, str]:
        """Return the fingerprint of each input, without the temporary files that were deleted since."""
        self.tracking_pid = 0
        self._worker_journal.seek(0)
        for line in self._worker_journal.read().splitlines():
            self.input_fingerprints.update(json.loads(line))
        return {
            path: fingerprint
            for path, fingerprint in self.input_fingerprints.items()
            if fingerprint == ABSENT or os.path.exists(path)
        }


ledger = DependencyTracker()
