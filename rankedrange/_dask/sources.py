"""From a user's Dask collections to blocks of rows, so that X, y and the weights come from one read.

A shuffle or a merge may order its rows differently each time it runs. Dask optimises each collection apart,
and would then run it once for X and again for y, which pairs rows with the wrong targets. So they are
read in one graph; and where they no longer share their shuffles, as after `to_dask_array`, they are refused.
"""

import re
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import dask.array as da
from numpy.typing import ArrayLike

from .._support import checks, reading
from . import cluster
from .blocks import Collection, aligned, row_blocks, vector_blocks
from .cluster import Blocks

_SHUFFLE = re.compile(
    r"(disk|task|p2p)shuffle|shuffle.(p2p|transfer)|hash.?join"
)  # Dask's names for such tasks
_REMEDY = (
    "A shuffle, a sort or a merge can order its rows differently each time: persist the frame, or write it to disk, "
    "before taking X and y from it."
)


def feature_names(X: Collection) -> list[object] | None:
    """Those of a frame. It also checks that X can be a matrix of numbers."""
    if getattr(X, "ndim", None) != 2 or not X.shape[1] > 0:
        raise ValueError(
            f"X is a {type(X).__name__} with {getattr(X, 'ndim', 0)} axes: it must be a 2-D Dask array or frame."
        )
    if isinstance(X, da.Array):
        return None
    for name, kind in X.dtypes.items():
        if kind.kind not in "biuf":
            raise ValueError(f"Column {name!r} of X holds {kind}: encode it as numbers.")
    return list(X.columns)


def _bundle(*partitions: object) -> tuple[object, ...]:
    return partitions


def _in_one_graph(collections: Sequence[Collection]) -> tuple[list[Blocks], bool]:
    """The blocks of each, in which a task that they share is one task. And whether the first two share any."""
    plain = [row_blocks(each, optimise=False) for each in collections]
    tasks = [set(each[0].dask) for each in plain]
    if len(set().union(*tasks)) == sum(map(len, tasks)):
        return [row_blocks(each) for each in collections], False
    related = [not tasks[0].isdisjoint(other) for other in tasks[1:]]
    are_frames = not any(isinstance(each, da.Array) for each in collections)
    if not (are_frames and all(related) and len(set(map(len, plain))) == 1):
        return plain, related[0]
    # As one frame they can be optimised, so that only the columns in use are read.
    X, *others = collections
    joint = X.map_partitions(_bundle, *others, meta={}, enforce_metadata=False, align_dataframes=False)
    bundles = joint.to_delayed()
    return [[bundle[place] for bundle in bundles] for place in range(len(collections))], True


def _shuffles(parts: Blocks) -> set[object]:
    """The keys of the tasks that reorder rows on the way to these blocks."""
    return {key for key in parts[0].dask if _SHUFFLE.search(str(key))}


def _check_order(X: object, values: object, name: str) -> None:
    if reading.is_reordered(values, reading.RowKeys.of(0, X).labels):
        raise ValueError(f"{name} has X's rows in another order. {_REMEDY}")


class Source(NamedTuple):
    """Lazy blocks. Those of y and the weights need not have the sizes of X's."""

    X: Blocks
    y: Blocks
    weights: Blocks | float
    paired: bool  # whether y is computed from the same tasks as X
    orders: Blocks  # they raise where the indexes of frames show that rows have moved

    @classmethod
    def of(cls, X: Collection, y: Collection | ArrayLike, weights: Collection | ArrayLike | None) -> "Source":
        if y is None:
            raise ValueError("The fit requires y to be passed, but the target y is None.")
        given = {"X": X, "y": y, "sample_weight": weights}
        lazy = {name: values for name, values in given.items() if checks.is_dask(values)}
        parts, related = _in_one_graph(list(lazy.values()))
        found = dict(zip(lazy, parts, strict=True))
        plain = {name: row_blocks(values, optimise=False) for name, values in lazy.items()}
        orders: list[object] = []
        for name in ("y", "sample_weight")[: 1 if weights is None or isinstance(weights, Real) else 2]:
            if _shuffles(plain["X"]) != (_shuffles(plain[name]) if name in lazy else set()):
                raise ValueError(
                    f"X and {name} are not shuffled together, so their rows may not pair. {_REMEDY}"
                )
            if not related and len(found.get(name, ())) == len(found["X"]) and not isinstance(X, da.Array):
                orders += cluster.each(_check_order, found["X"], found[name], name=name)
        if weights is None or isinstance(weights, Real):
            row_weights: Blocks | float = 1.0 if weights is None else checks.number("sample_weight", weights)
        else:
            row_weights = vector_blocks("sample_weight", weights, found.get("sample_weight"))
        targets = vector_blocks("y", y, found.get("y"))
        return cls(found["X"], targets, row_weights, related and "y" in lazy, orders)

    def read_with(self, of_X: Blocks) -> tuple[Blocks, "Source"]:
        """Compute something of X, and y and the weights, all at once, and hold them on the workers."""
        weights = () if isinstance(self.weights, float) else self.weights
        of_X, y, weights, orders = cluster.held_together(of_X, self.y, weights, self.orders)
        cluster.gathered(orders)
        return of_X, self._replace(y=y, weights=weights or self.weights)

    def lined_up(self, sizes: list[int]) -> tuple[Blocks, Blocks]:
        """y and the weights, once held, in blocks of X's `sizes`."""
        y = aligned("y", self.y, cluster.lengths(self.y), sizes)
        if isinstance(self.weights, float):
            return y, [self.weights] * len(sizes)
        return y, aligned("sample_weight", self.weights, cluster.lengths(self.weights), sizes)
