"""Parallel passes whose results do not depend on the number of threads.

Work is cut into blocks by the size of the data alone, and partial results are combined in block
order. Plain threads run the GIL-free kernels and end with the pass. Numba's own threading layers
are avoided because some abort after a fork, or when called from several threads.
"""

import contextvars
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TypeVar

import numba
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
_BLOCK_WORK = 4_000_000  # multiplications: a few milliseconds, so Ctrl-C is seen at once
_alone = contextvars.ContextVar("alone", default=False)


def in_one_thread(function: Callable[[], T]) -> T:
    """For work that a scheduler has already shared out."""
    token = _alone.set(True)
    try:
        return function()
    finally:
        _alone.reset(token)


def map_blocks(
    task: Callable[[slice], T], rows: int, row_work: float = 1, least_work: float = 0, size: int = 0
) -> Iterator[T]:
    """`task` on consecutive slices of the rows, in order. Their `size` follows from the work, unless it is given."""
    size = size or max(1, int(max(_BLOCK_WORK, least_work) / max(row_work, 1)))
    blocks = [slice(start, start + size) for start in range(0, max(rows, 1), size)]
    workers = 1 if _alone.get() else min(numba.config.NUMBA_NUM_THREADS, len(blocks))
    if workers == 1:
        yield from map(task, blocks)
        return
    pool = ThreadPoolExecutor(workers)
    try:
        context = contextvars.copy_context()  # carries np.errstate
        yield from pool.map(lambda block: context.copy().run(task, block), blocks)
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """The limit is global, and threadpoolctl lets only the thread that set it lift it. So threads take turns."""

    def __init__(self) -> None:
        self._lock, self._held = threading.RLock(), False

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._held:
                yield
                return
            self._held = True
            try:
                with _controller().limit(limits=1):
                    yield
            finally:
                self._held = False


_serial = _SerialBlas()


def serial_blas() -> AbstractContextManager[None]:
    """Threaded BLAS and LAPACK round differently for each thread count. Apple's Accelerate cannot be limited.

    It covers the tasks of a `map_blocks` inside it. They must not ask again, or they would wait for ever.
    """
    return nullcontext() if _alone.get() else _serial()  # a scheduler's tasks must not take turns


def _renew() -> None:
    global _serial
    _serial = _SerialBlas()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
