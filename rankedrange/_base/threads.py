"""Parallel passes whose results do not depend on the number of threads.

Work is cut into blocks by the size of the data alone, and partial results are combined in block
order. Plain threads run the GIL-free kernels and end with the pass. Numba's own threading layers
are avoided because some abort after a fork, or when called from several threads.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numba
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
_BLOCK_WORK = 4_000_000  # multiplications: a few milliseconds, so Ctrl-C is seen at once
_blas_lock = threading.Lock()


def map_blocks(task: Callable[[slice], T], rows: int, row_work: float, least_work: float = 0) -> Iterator[T]:
    """`task` on consecutive slices of the rows, in order."""
    size = max(1, int(max(_BLOCK_WORK, least_work) / max(row_work, 1)))
    blocks = [slice(start, start + size) for start in range(0, max(rows, 1), size)]
    workers = min(numba.config.NUMBA_NUM_THREADS, len(blocks))
    if workers == 1:
        yield from map(task, blocks)
        return
    pool = ThreadPoolExecutor(workers)
    try:
        yield from pool.map(task, blocks)
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Threaded LAPACK rounds differently for each thread count. The limit is global, hence the lock."""
    with _blas_lock, _controller().limit(limits=1):
        yield


def _renew_lock() -> None:
    global _blas_lock
    _blas_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
