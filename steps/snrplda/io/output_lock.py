"""A lock file that keeps two processes from writing the same output."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from snrplda.errors import InputError


@contextmanager
def lock_output(lock_path: Path, output_path: Path) -> Iterator[None]:
    """Hold an exclusive lock on `lock_path` while `output_path` is written, then delete the lock file.

    Raise InputError, without waiting, if another process holds the lock.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(lock_path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is writing {output_path}; wait for it, or write elsewhere") from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
        lock.release()
