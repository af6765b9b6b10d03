"""The verifier's limit of one BLAS thread, in a host program with several threads."""

from concurrent.futures import ThreadPoolExecutor

from snrplda.runtime.machine import single_threaded_blas

import numpy  # noqa: F401  # loads the BLAS library
from threadpoolctl import threadpool_info, threadpool_limits


def get_numpy_thread_count():
    return next(pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"])


def test_limit_holds_whichever_threads_enter_first_and_exit_last():
    with threadpool_limits(2), ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(single_threaded_blas.__enter__).result()
        assert get_numpy_thread_count() == 1
        second.submit(single_threaded_blas.__enter__).result()
        first.submit(single_threaded_blas.__exit__).result()
        assert get_numpy_thread_count() == 1
        second.submit(single_threaded_blas.__exit__).result()
        assert get_numpy_thread_count() == 2
