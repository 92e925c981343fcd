"""Which rows are held out, for every estimator.

A model must not be judged on a row whose copy it has seen. So equal rows of X, and the rows of one group,
form a *unit* that is never divided. Units are sorted by class and size, at random among equals, and dealt
out in turn. That gives each fold about the same share of each class.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import check_cv

from .._support import checks
from .._support.compiling import compiled, inner
from .._support.threads import map_blocks
from .._support.types import Array, Matrix, MatrixLike


class Split(NamedTuple):
    """Positions of rows."""

    train: Array
    test: Array


class Splitter(Protocol):
    def split(self, X: MatrixLike, y: Array | None, groups: ArrayLike | None) -> Iterator[Split]: ...


Folding: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]  # a user's `cv`


def scrambled(bits: Array) -> Array:
    """Multiplying spreads low bits upwards, and shifting spreads high ones down."""
    half, odd = np.uint64(32), np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ (bits >> half)) * odd
    return bits ^ (bits >> half)


_scrambled = inner(scrambled)


@compiled
def _hash_rows(bits: Array, indices: Array | None, indptr: Array, of_column: Array, out: Array) -> None:
    """The rows are dense if `indices` is None. Shifting the sign away finds both 0.0 and -0.0."""
    for row in range(len(out)):
        start, total = np.uint64(indptr[row]), np.uint64(0)
        for p in range(start, np.uint64(indptr[row + 1])):
            if bits[p] << np.uint64(1):
                total += _scrambled(
                    bits[p] + of_column[p - start if indices is None else np.uint64(indices[p])]
                )
        out[row] = total


def row_hashes(X: Matrix) -> Array:
    """64 bits for each row of a dense or CSR matrix, which depend only on its non-zeros and their columns."""
    n, d = X.shape
    of_column, hashes = scrambled(np.arange(1, d + 1, dtype=np.uint64)), np.empty(n, dtype=np.uint64)

    def fill(rows: slice) -> None:
        if sp.issparse(X):
            block = sp.csr_array(X[rows], dtype=np.float64, copy=True)
            block.sum_duplicates()
            values, indices, indptr = block.data, block.indices, block.indptr
        else:
            values, indices = np.ascontiguousarray(X[rows], dtype=np.float64).ravel(), None
            indptr = d * np.arange(len(hashes[rows]) + 1)
        _hash_rows(values.view(np.uint64), indices, indptr, of_column, hashes[rows])

    list(map_blocks(fill, n, X.size / max(n, 1)))
    return hashes


def _listed_rows(rows: Sequence[object]) -> Array:
    """Numbers as a matrix. Anything else stays as it is: NumPy would pad all texts to the longest."""
    with suppress(ValueError):  # rows of several lengths
        if np.asarray(rows[:1]).dtype.kind in "biuf":
            return np.asarray(rows)
    return np.fromiter(rows, dtype="O")


def row_keys(X: MatrixLike) -> Array:
    """`row_hashes`, for an X that may hold anything, such as text. A row has the same key in every process."""
    if sp.issparse(X):
        return row_hashes(sp.csr_array(X))
    table = np.asarray(X) if hasattr(X, "shape") else _listed_rows(X)  # type: ignore[arg-type]
    if table.dtype.kind in "biuf":
        return row_hashes(table.reshape(len(table), -1))
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):  # a row may be an array
        digests = [blake2b(repr(row).encode(), digest_size=8).digest() for row in table.tolist()]
    return np.frombuffer(b"".join(digests), dtype="<u8")


def _numbered(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _incidence(first: Array, second: Array) -> sp.csr_array:
    """How many rows have each pair of numbers."""
    return sp.csr_array((np.ones(len(first), dtype=int), (first, second)))


class _Units:
    """The rows of non-zero weight, as units numbered in the order in which they are dealt out."""

    def __init__(
        self,
        X: MatrixLike,
        classes: Array | None,
        weights: Array | None,
        groups: ArrayLike | None,
        rng: np.random.Generator,
    ) -> None:
        keys = row_keys(X)
        self.rows = np.arange(len(keys)) if weights is None else np.flatnonzero(weights)
        label = np.zeros(len(self.rows), dtype=int) if classes is None else _numbered(classes[self.rows])
        unit = _numbered(keys[self.rows])

        # A class whose rows are all equal could never be on both sides, so there each row stands alone.
        alone = (np.diff(_incidence(label, unit).indptr) == 1)[label]
        unit = _numbered(np.where(alone, -1 - np.arange(len(unit)), unit))
        if groups is not None:
            links = _incidence(unit, _group_numbers(groups, len(keys))[self.rows])
            unit = connected_components(sp.block_array([[None, links], [links.T, None]]))[1][unit]
            unit = _numbered(unit)

        units_of_class = np.diff(_incidence(label, unit).indptr)
        self.count, self.fewest_of_a_class = int(unit.max()) + 1, int(units_of_class.min())
        rarity = np.argsort(np.argsort(units_of_class, kind="stable"))
        stratum = np.full(self.count, len(rarity))
        np.minimum.at(stratum, unit, rarity[label])  # a unit of several classes counts for the rarest
        order = np.lexsort((rng.permutation(self.count), -np.bincount(unit), stratum))
        self.of_row, self.strata = np.argsort(order)[unit], stratum[order]

    def split(self, held_out: Array) -> Split:
        """From a mask of the units."""
        mask = held_out[self.of_row]
        return Split(self.rows[~mask], self.rows[mask])


def _group_numbers(groups: ArrayLike, n: int) -> Array:
    names = checks.vector("groups", groups)
    checks.same_rows("groups", len(names), n)
    return np.searchsorted(checks.present_labels("groups", names), names)


def splits(
    cv: Folding,
    X: MatrixLike,
    classes: Array | None,
    rng: np.random.Generator,
    *,
    weights: Array | None = None,
    groups: ArrayLike | None = None,
    every_class: bool = False,
) -> list[Split]:
    """The folds of a user's `cv`, without the rows of weight 0. X is only read, and may be a frame or text.

    `classes` is each row's class, or None for no stratification. An integer gives that many folds, or
    fewer if there are fewer units. With `every_class`, it gives no more than the rarest class can fill.
    A splitter or an iterable of splits decides alone which rows stay together.
    """
    if not checks.is_count(cv):
        given = check_cv(cv, classes, classifier=classes is not None).split(X, classes, groups)
        rows = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))  # type: ignore[arg-type]
        counted = np.ones(len(rows), dtype=bool) if weights is None else weights > 0
        return [Split(rows[train][counted[train]], rows[test][counted[test]]) for train, test in given]
    units = _Units(X, classes, weights, groups, rng)
    count = min(checks.integer("cv", cv, 2), units.fewest_of_a_class if every_class else units.count)
    if count < 2:
        subject, unit = "A class has" if every_class else "There is", "sample" if groups is None else "group"
        raise ValueError(f"{subject} only 1 {unit}, too few to cross-validate.")
    fold = np.arange(units.count) % count
    return [units.split(fold == held) for held in range(count)]


def hold_out(
    share: float,
    X: MatrixLike,
    classes: Array | None,
    rng: np.random.Generator,
    *,
    weights: Array | None = None,
    groups: ArrayLike | None = None,
) -> Split:
    """One split that holds out `share` of the units, rounded up, but never the largest of a class."""
    units = _Units(X, classes, weights, groups, rng)
    still_due = np.ceil((share * np.arange(units.count, -1, -1)).round(6))
    leads_its_class = np.diff(units.strata, prepend=-1) > 0
    return units.split((np.diff(still_due) < 0) & ~leads_its_class)
