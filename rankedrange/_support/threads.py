"""Parallel passes whose results do not depend on the number of threads.

Work is cut into blocks by the size of the data alone, and partial results are combined in block
order. Plain threads run the GIL-free kernels and end with the pass. Numba's own threading layers
are avoided because some abort after a fork, or when called from several threads.
"""

import contextvars
import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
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


def thread_count() -> int:
    """`NUMBA_NUM_THREADS` if it is set, and otherwise the CPUs that this process may use, quotas included."""
    import joblib  # here, so that small problems never pay for the import

    return numba.config.NUMBA_NUM_THREADS if "NUMBA_NUM_THREADS" in os.environ else joblib.cpu_count()


def _even_size(rows: int, most: int) -> int:
    """Of equal blocks whose number is a power of two, so that the usual numbers of threads finish together."""
    count = 1 << ((rows - 1) // most).bit_length()
    return math.ceil(rows / count)


def map_blocks(
    task: Callable[[slice], T], rows: int, row_work: float = 1, least_work: float = 0, size: int = 0
) -> Iterator[T]:
    """`task` on consecutive slices of the rows, in order. Their `size` follows from the work, unless it is given."""
    most = size or max(1, int(max(_BLOCK_WORK, least_work) / max(row_work, 1)))
    if most >= rows:
        return iter([task(slice(0, rows))])
    size = size or _even_size(rows, most)
    blocks = [slice(start, start + size) for start in range(0, rows, size)]
    workers = 1 if _alone.get() else min(thread_count(), len(blocks))
    return map(task, blocks) if workers == 1 else _in_threads(task, blocks, workers)


def _in_threads(task: Callable[[slice], T], blocks: list[slice], workers: int) -> Iterator[T]:
    pool = ThreadPoolExecutor(workers)
    try:
        context = contextvars.copy_context()  # carries np.errstate
        yield from pool.map(lambda block: context.copy().run(task, block), blocks)
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_controller().lib_controllers, counts, strict=True):
        library.set_num_threads(count)
    # Once a thread has set a count, threadpoolctl ignores all others until that thread leaves a `limit`.
    with _controller().limit():
        pass


class _SerialBlas:
    """Holds BLAS to one thread for as long as any caller is inside. No caller waits for another.

    Most libraries have one count for the process, so whoever leaves last must restore it. Some have a
    count for each thread, which only that thread can restore.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._to_restore: dict[int, list[int]] = {}  # for each thread inside, the earliest first

    @contextmanager
    def __call__(self) -> Iterator[None]:
        thread = threading.get_ident()
        if thread in self._to_restore:
            yield
            return
        try:
            self._enter(thread)
            yield
        finally:
            self._leave(thread)

    def _enter(self, thread: int) -> None:
        with self._lock:
            found = [library.num_threads for library in _controller().lib_controllers]
            self._to_restore[thread] = found
            if max(found, default=1) > 1:
                _set_blas_threads([1] * len(found))

    def _leave(self, thread: int) -> None:
        with self._lock:
            counts = self._to_restore.pop(thread, [])
            successor = next(iter(self._to_restore.values()), [])
            for library, (own, theirs) in enumerate(zip(counts, successor, strict=False)):
                if theirs == 1:  # it found the limit in place, so the count is shared: leave that to it
                    counts[library], successor[library] = 1, own
            if max(counts, default=1) > 1:
                _set_blas_threads(counts)


_serial = _SerialBlas()


def serial_blas() -> AbstractContextManager[None]:
    """Threaded BLAS and LAPACK round differently for each thread count. Apple's Accelerate cannot be limited."""
    return _serial()


def _renew() -> None:
    global _serial
    _serial = _SerialBlas()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
