"""Running a function on every block. Dask schedules, spills and recovers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

from .._support.threads import in_one_thread

try:
    import dask
    from dask.delayed import Delayed
    from distributed import futures_of, wait
except ImportError as error:
    raise ImportError("Dask data need dask.distributed too, which comes with the 'dask' extra.") from error

if TYPE_CHECKING:
    from tqdm import tqdm

Blocks: TypeAlias = Sequence[Delayed]  # one for each block of rows

_FAN_IN = 16  # answers that one task combines, so that no worker has to hold those of all blocks
_on_pass: ContextVar[Callable[[], None] | None] = ContextVar("on_pass", default=None)


class _Opaque:
    """Dask looks inside tuples and dataclasses for tasks. It leaves a plain object alone."""

    def __init__(self, function: Callable[..., object], options: dict[str, object]) -> None:
        self._function, self._options = function, options
        self.__name__ = getattr(function, "__name__", "block").strip("_")  # what the dashboard shows

    def __call__(self, *blocks: object) -> object:
        return in_one_thread(lambda: self._function(*blocks, **self._options))


def each(function: Callable[..., object], *columns: Iterable[object], **options: object) -> Blocks:
    """Lazily, `function` of each block's entries in `columns`, with the same `options`."""
    task = dask.delayed(_Opaque(function, options), pure=False)
    return [task(*blocks) for blocks in zip(*columns, strict=True)]


def added(*parts: Any) -> Any:
    """The sum of numbers, of arrays, or of tuples of those. None is nothing."""
    present = [part for part in parts if part is not None]
    if present and isinstance(present[0], tuple):
        return tuple(map(added, *present))
    return sum(present) if present else None


def gathered(blocks: Blocks) -> list[Any]:
    return list(dask.compute(*blocks))


def tree(blocks: Blocks, combine: Callable[..., object] = added) -> Delayed:
    """Combined in a fixed tree on the workers, so that one value comes back, and always the same."""
    task = dask.delayed(combine, pure=False)
    while len(blocks) > 1:
        blocks = [task(*blocks[first : first + _FAN_IN]) for first in range(0, len(blocks), _FAN_IN)]
    return blocks[0]


def map_reduce(
    function: Callable[..., object],
    *columns: Iterable[object],
    combine: Callable[..., object] = added,
    **options: object,
) -> Any:
    """`each`, combined on the workers. Every sum over the rows is one of these."""
    return tree(each(function, *columns, **options), combine).compute()


def held(blocks: Blocks) -> Blocks:
    """The blocks, kept on the workers for as long as they are referred to."""
    kept = dask.persist(*blocks)
    if futures := futures_of(kept):
        try:
            wait(futures)
        except BaseException:  # a traceback would keep them alive, and running
            for future in futures:
                future.cancel()
            raise
    return kept


def held_together(*columns: Blocks) -> list[Blocks]:
    """`held`, of several columns. A task that they share runs once."""
    kept = held([block for column in columns for block in column])
    return [kept[start:stop] for start, stop in pairwise(accumulate(map(len, columns), initial=0))]


def lengths(blocks: Blocks) -> list[int]:
    return gathered(each(len, blocks))


def measured(blocks: Blocks) -> tuple[Blocks, list[int]]:
    """`held`, and their lengths."""
    kept = held(blocks)
    return kept, lengths(kept)


def count_pass() -> None:
    if (report := _on_pass.get()) is not None:
        report()


@contextmanager
def passes_shown(bar: "tqdm") -> Iterator[None]:
    passes = 0

    def report() -> None:
        nonlocal passes
        passes += 1
        bar.set_description_str(f"DCA, pass {passes} over the data")

    token = _on_pass.set(report)
    try:
        yield
    finally:
        _on_pass.reset(token)
