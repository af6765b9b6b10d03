"""This process's environment: its CPU and memory limits, runtime tuning, its parent, and package versions."""

import gc
import math
import os
import platform
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager
from functools import cached_property
from pathlib import Path

from snrplda.installation import VERSION

from threadpoolctl import OpenBLASController, ThreadpoolController, threadpool_limits

THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PACKAGES = ("numpy", "scipy", "soundfile", "soxr", "kaldiio", "onnxruntime", "matplotlib", "threadpoolctl")
_PARENT_POLL_INTERVAL_SECONDS = 0.1


def count_cores() -> int:
    """Return the number of cores that the CPU affinity and the cgroup quotas allow."""
    quota_core_counts = [math.ceil(quota / period) for quota, period in _read_cgroup_limits("cpu.max")]
    return min([os.process_cpu_count() or 1, *quota_core_counts])


def get_memory_limit() -> float:
    """Return the physical memory or the lowest cgroup limit, whichever is less, in bytes."""
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cgroup_limits = [limit for (limit,) in _read_cgroup_limits("memory.max")]
    return min([physical_bytes, *cgroup_limits])


def _read_cgroup_limits(filename: str) -> list[list[float]]:
    """Return the fields of `filename` in this process's cgroup and its ancestors, except where it sets no limit."""
    membership_path = Path("/proc/self/cgroup")
    cgroup_directory = _CGROUP_ROOT
    if membership_path.exists():
        cgroup_directory /= membership_path.read_text().rpartition("0::/")[2].strip()
    limits = []
    for directory in (cgroup_directory, *cgroup_directory.parents):
        path = directory / filename
        if path.is_file():
            fields = path.read_text().split()
            if fields[0] != "max":
                limits.append([float(field) for field in fields])
    return limits


def use_one_blas_thread() -> None:
    """Limit BLAS to one thread, since work is parallelized over processes.

    Threaded sums would round differently for each --nj, which EM amplifies. BLAS threads also busy-wait, which is very
    slow on a loaded machine.
    """
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))  # for libraries that load later, such as scipy's
    threadpool_limits(1)


@contextmanager
def _control_blas_threads() -> Iterator[None]:
    """Let this thread set OpenBLAS's thread count. threadpoolctl silently ignores all but the first thread that did."""
    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread()


class _SingleThreadedBlas(ContextDecorator):
    """Limits BLAS to one thread while any thread is inside, and then restores a host program's setting.

    The verifier's Python API then rounds as its commands do. The network's 8-bit arithmetic amplifies any difference.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_count = 0

    @cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_count:
                with _control_blas_threads():
                    self._limiter = self._controller.limit(limits=1, user_api="blas")
            self._entry_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if not self._entry_count:
                with _control_blas_threads():
                    self._limiter.restore_original_limits()


single_threaded_blas = _SingleThreadedBlas()


def raise_malloc_thresholds() -> None:
    """Make glibc reuse the memory of temporary arrays, instead of unmapping it and taking page faults again.

    Freeing one mapped block raises glibc's mmap and trim thresholds to that block's size, up to 32 MiB.
    """
    bytes(31 << 20)


def raise_gc_threshold() -> None:
    """Make garbage collections rare: tables hold many objects and no cycles, so collections only cost time."""
    gc.set_threshold(200_000)


def signal_on_parent_exit(parent_pid: int, signal_number: signal.Signals) -> None:
    """Send `signal_number` to this process when `parent_pid` has exited, even through SIGKILL."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_INTERVAL_SECONDS)
        os.kill(os.getpid(), signal_number)

    threading.Thread(target=poll_parent, daemon=True).start()


def get_package_versions() -> dict[str, str]:
    """Return the versions of snrplda, Python and the main dependencies that are installed, by name."""
    from importlib import metadata

    versions = {"snrplda": VERSION, "python": platform.python_version()}
    for name in _PACKAGES:
        distribution = next(iter(metadata.distributions(name=name)), None)
        if distribution is not None:
            versions[name] = distribution.version
    return versions
