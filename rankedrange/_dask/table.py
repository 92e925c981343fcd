"""X, y and the weights, lined up and checked in one pass, which also draws a sample from every block."""

import copy
from collections.abc import Hashable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.design import Design
from .._support import checks
from .._support.sizes import BLOCK_ENTRIES
from .._support.types import Array, Matrix, MatrixLike
from . import blocks, cluster
from .blocks import Collection
from .sources import Source, feature_names

MOST_VARIABLES = 2100  # every block sends its Hessian, which then takes 35 MB
# The sample gives the start, so a larger one saves passes: 6 from 50,000 rows against 23 from 5,000, in one trial.
_SAMPLE_ENTRIES = 2_000_000  # 16 MB to send to the client
_SAMPLE_ROWS = 5000, 50_000  # at least twice the most coefficients, and few enough to search in seconds


class Targets(NamedTuple):
    """Of one block."""

    y: Array  # class indices, or numbers
    weights: Array


class Sample(NamedTuple):
    X: Array
    targets: Targets
    extremes: Array  # for each column, the rows in which it is least and greatest


def _labels(y: Array, number: int, classify: bool) -> Array:
    """The distinct labels of a block, once it has been checked. One more than a fit can take is enough."""
    try:
        return checks.present_labels("y", y)[: MOST_VARIABLES + 1] if classify else checks.finite("y", y)[:0]
    except ValueError as error:
        raise ValueError(f"In block {number}, {error}") from None


def _union(*labels: Array) -> Array:
    return np.unique(blocks.joined(*labels))[: MOST_VARIABLES + 1]


def checked_weights(weights: Array | float, number: int) -> Array:
    values = checks.finite(f"block {number} of sample_weight", weights)
    if values.min(initial=0) < 0:
        raise ValueError(f"sample_weight is {values.min():g} in block {number}: no weight may be negative.")
    return values


def _targets(y: Array, weights: Array | float, number: int, classes: Array | None) -> Targets:
    coded = y.astype(float) if classes is None else checks.class_indices("y", y, classes).astype(np.int16)
    return Targets(coded, checked_weights(weights, number))


def weights_of(targets: Targets, factors: Array | None = None) -> Array:
    weights = np.broadcast_to(targets.weights, targets.y.shape)
    return weights if factors is None else weights * factors[targets.y]


def _class_totals(targets: Targets, classes: int, factors: Array | None = None) -> tuple[Array, int, int]:
    """The weight of each class, or of all rows; and the rows whose weight is not 0, and not whole."""
    weights = weights_of(targets, factors)
    sizes = np.bincount(targets.y, weights, classes) if classes else weights.sum(keepdims=True)
    return sizes, int(np.count_nonzero(weights)), int(np.count_nonzero(weights % 1))


class _Scan(NamedTuple):
    """Of some consecutive blocks."""

    sizes: list[int]
    fingerprints: list[int]
    places: list[Array]  # of the sampled rows in each
    drawn: list[Array]
    extremes: list[Array]  # the rows in which some column is least or greatest


def _scan(block: MatrixLike, number: int, names: list[object] | None, rate: float) -> _Scan:
    X = blocks.numbers(block)
    design, fingerprint = blocks.design(X, number, names), blocks.fingerprint(X)
    if design is None:
        return _Scan([0], [fingerprint], [np.empty(0, dtype=int)], [], [])
    rng = np.random.default_rng(number)
    rows = np.sort(rng.choice(design.n, min(int(rate * design.n + rng.random()), design.n), replace=False))
    return _Scan(
        [design.n], [fingerprint], [rows], [design.dense(rows)], [design.dense(_extreme_rows(design.matrix))]
    )


def _extreme_rows(X: Matrix) -> Array:
    """Dense rows go in parts, since NumPy copies all of them to search down the columns."""
    if isinstance(X, np.ndarray) and len(X) > (step := max(BLOCK_ENTRIES // X.shape[1], 8 * X.shape[1])):
        rows = np.concatenate(
            [first + _extreme_rows(X[first : first + step]) for first in range(0, len(X), step)]
        )
        return rows[_extreme_rows(X[rows])]
    return np.union1d(np.ravel(X.argmin(axis=0)), np.ravel(X.argmax(axis=0)))


def _merged(*scans: _Scan) -> _Scan:
    whole = _Scan(*([item for part in parts for item in part] for parts in zip(*scans, strict=True)))
    if not whole.extremes:
        return whole
    rows = np.vstack(whole.extremes)
    return whole._replace(extremes=[rows[_extreme_rows(rows)]])


def _picked(targets: Targets, rows: Array) -> Targets:
    return Targets(targets.y[rows], weights_of(targets)[rows])


def _first_rows(targets: Targets, classes: Array) -> Array:
    """One row with any weight of each of these classes, where the block has one."""
    rows = np.flatnonzero(np.isin(targets.y, classes) & (weights_of(targets) > 0))
    return rows[np.unique(targets.y[rows], return_index=True)[1]]


def _fetched(X: Matrix, targets: Targets, rows: Array) -> tuple[Array, Targets]:
    return Design(X).dense(rows), _picked(targets, rows)


class Table:
    """Its `targets` are held on the workers. X is read afresh in every pass, unless the user has persisted it."""

    def __init__(self, X: Collection, y: ArrayLike, weights: ArrayLike | None, classify: bool) -> None:
        self.given, self.weighted = (X, y, weights), weights is not None
        self.factors: Array | None = None
        names, source = feature_names(X), Source.of(X, y, weights)
        self.numbers, self.n = range(len(source.X)), sum(cluster.lengths(source.y))
        if not self.n:
            raise ValueError("y has no rows: at least one is needed.")
        rate = np.clip(_SAMPLE_ENTRIES // X.shape[1], *_SAMPLE_ROWS) / self.n
        scans = cluster.each(_scan, source.X, self.numbers, names=names, rate=rate)
        (merged,), source = source.read_with([cluster.tree(scans, _merged)])
        scan: _Scan = merged.compute()
        self.sizes = scan.sizes
        self.X = cluster.each(blocks.unchanged, source.X, self.numbers, scan.fingerprints)

        found = cluster.map_reduce(_labels, source.y, range(len(source.y)), combine=_union, classify=classify)
        self.classes = checks.class_labels("y", found)[0] if classify else None
        if len(found) > MOST_VARIABLES:
            raise ValueError(f"y has more than {MOST_VARIABLES:,} classes, too many for a fit to Dask data.")
        self.class_count = len(found) if classify else 0
        targets = cluster.each(_targets, *source.lined_up(self.sizes), self.numbers, classes=self.classes)
        self.targets = cluster.held(targets)
        self._count()
        self.sample = self._sample(np.vstack(scan.drawn), scan.places, scan.extremes[0])

    def _count(self) -> None:
        self.class_sizes, self.counted, fractional = cluster.map_reduce(
            _class_totals, self.targets, classes=self.class_count, factors=self.factors
        )
        self.total, self.whole = float(self.class_sizes.sum()), not fractional
        if not self.total:
            raise ValueError("sample_weight holds only zeros: at least one weight must be non-zero.")
        if self.class_count:
            checks.two_classes_weighted(self.class_sizes)

    def _sample(self, X: Array, places: list[Array], extremes: Array) -> Sample:
        """A class that the draw has missed costs one more read of a block that has it."""
        picked = cluster.gathered(cluster.each(_picked, self.targets, places))
        y, weights = map(np.concatenate, zip(*picked, strict=True))
        lacking = np.setdiff1d(np.flatnonzero(self.class_sizes[: self.class_count]), y[weights > 0])
        firsts = cluster.each(_first_rows, self.targets, classes=lacking) if len(lacking) else []
        for b, rows in enumerate(cluster.gathered(firsts)):
            if len(rows) and len(lacking):
                more, targets = cluster.each(_fetched, [self.X[b]], [self.targets[b]], [rows])[0].compute()
                X = np.vstack([X, more])
                y = np.append(y, targets.y)
                weights = np.append(weights, targets.weights)
                lacking = np.setdiff1d(lacking, targets.y)
        if not weights.any():
            raise ValueError(
                "sample_weight is 0 on nearly all rows, so a sample holds none to start from: drop them first."
            )
        return Sample(X, Targets(y, weights), extremes)

    def totals(self) -> tuple[float, bool, dict[Hashable, float]]:
        """The weight of all rows, whether each row's is whole, and the weight of each class."""
        labels = [] if self.classes is None else self.classes.tolist()
        return self.total, self.whole, dict(zip(labels, self.class_sizes.tolist(), strict=False))

    def reweighted(self, factors: Array) -> Self:
        """With a factor on each class's weights."""
        part = copy.copy(self)
        part.factors, part.weighted = factors, True
        part._count()
        return part
