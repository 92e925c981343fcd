"""Which rows are held out, for every estimator.

A model must not be judged on a row whose copy it has seen. So the copies of a record, and the rows of one
group, form a *unit* that is never divided. Rows that are equal only because the features are coarse are not
copies: held out together, their category would never be learnt. Units are sorted by class and size, at random
among equals, and dealt out in turn. That gives each fold about the same share of each class.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import check_cv

from .._support import checks
from .._support.compiling import compiled, inner
from .._support.reading import RowKeys
from .._support.threads import map_blocks
from .._support.types import Array, Matrix, MatrixLike
from .inputs import row_count

_FOLDS = 5  # if `cv` is None, as in scikit-learn
_MOST_COPIES = 20  # more equal rows than this, with different labels, are separate cases
_BY_CHANCE = 0.1  # features are coarse if chance explains this share of the pairs of equal rows
_COMPARED = 2000  # rows, which are enough to find that share


class Split(NamedTuple):
    """Positions of rows."""

    train: Array
    test: Array


class Splitter(Protocol):
    def split(self, X: MatrixLike, y: Array | None, groups: ArrayLike | None) -> Iterator[Split]: ...


Folding: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None  # a user's `cv`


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


def row_hashes(X: Matrix, precision: DTypeLike = np.float64) -> Array:
    """64 bits for each row of a dense or CSR matrix, which depend only on its non-zeros and their columns.

    The values are first rounded to `precision`. Pickles store these hashes, so they must never change.
    """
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
        with np.errstate(over="ignore"):
            values = values.astype(precision, copy=False).astype(np.float64, copy=False)
        _hash_rows(values.view(np.uint64), indices, indptr, of_column, hashes[rows])

    list(map_blocks(fill, n, X.size / max(n, 1)))
    return hashes


def _table(X: MatrixLike) -> Matrix:
    """X as an array or a CSR matrix. Listed texts stay objects: NumPy would pad them all to the longest."""
    if sp.issparse(X):
        return sp.csr_array(X)
    with suppress(ValueError):  # rows of several lengths
        if hasattr(X, "shape") or np.asarray(X[:1]).dtype.kind in "biuf":  # type: ignore[index]
            table = np.asarray(X)
            return table.reshape(len(table), -1) if table.dtype.kind in "biuf" else table
    return np.fromiter(X, dtype="O")  # type: ignore[arg-type]


def row_keys(X: MatrixLike, precision: DTypeLike = np.float64) -> Array:
    """`row_hashes`, for an X that may hold anything, such as text. A row has the same key in every process."""
    table = _table(X)
    if table.dtype.kind in "biuf":
        return row_hashes(table, precision)
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):  # a row may be an array
        digests = [blake2b(repr(row).encode(), digest_size=8).digest() for row in table.tolist()]
    return np.frombuffer(b"".join(digests), dtype="<u8")


def _numbered(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _chance_of_equal_rows(table: Matrix) -> float:
    """The probability that two rows would be equal if the columns were independent."""
    n, d = table.shape
    if table.dtype.kind not in "biuf":
        table = np.column_stack([_numbered(row_keys(column)) for column in table.T])
    entries = sp.coo_array(table, dtype=np.float64)
    (columns, _), counts = np.unique([entries.col, np.nan_to_num(entries.data)], axis=1, return_counts=True)
    zeros = n - np.bincount(entries.col, minlength=d)
    return float(np.prod((np.bincount(columns.astype(int), counts**2, d) + zeros**2) / n**2))


def _is_coarse(table: Matrix, sizes: Array) -> bool:
    """Whether most rows have an equal, and chance explains that. `sizes` counts the rows with each value."""
    n = sizes.sum()
    if table.ndim != 2 or np.count_nonzero(sizes == 1) > n / 2:
        return False
    sample = np.random.default_rng(0).permutation(n)[:_COMPARED]
    return _chance_of_equal_rows(table[sample]) >= _BY_CHANCE * np.sum((sizes / n) ** 2)


def records(X: MatrixLike, rows: Array, classes: Array | None) -> Array:
    """A number for each of these rows, which it shares with its copies. The features' units do not change it."""
    table = _table(X)
    table = table if len(rows) == table.shape[0] else table[rows]
    _, first, value, sizes = np.unique(
        row_keys(table), return_index=True, return_inverse=True, return_counts=True
    )
    label = np.zeros(len(rows), dtype=int) if classes is None else _numbered(classes[rows])
    cases = _incidence(label, value)
    disputed = (np.bincount(cases.indices) > 1) & (sizes > _MOST_COPIES)
    whole_class = np.diff(cases.indptr) == 1  # as copies, its rows could never be on both sides of a split
    separate = disputed[value] | whole_class[label] | _is_coarse(table, sizes)
    return _numbered(np.where(separate, np.arange(len(rows)), first[value]))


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
        n = row_count(X)
        self.rows = np.arange(n) if weights is None else np.flatnonzero(weights)
        label = np.zeros(len(self.rows), dtype=int) if classes is None else _numbered(classes[self.rows])
        unit = records(X, self.rows, classes)
        if groups is not None:
            links = _incidence(unit, checks.numbered("groups", groups, RowKeys(n))[1][self.rows])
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


def _check_groups_whole(found: list[Split], groups: Array) -> None:
    if any(np.isin(groups[split.test], groups[split.train]).any() for split in found):
        raise ValueError(
            "cv puts rows of one of groups on both sides of a split. Give cv a number of folds, or a splitter "
            "that keeps groups whole, such as GroupKFold."
        )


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
    A splitter or an iterable of splits decides alone which rows stay together, but may not divide a group.
    """
    cv = _FOLDS if cv is None else cv
    if not checks.is_count(cv):
        given = check_cv(cv, classes, classifier=classes is not None).split(X, classes, groups)
        rows = np.arange(row_count(X))
        counted = np.ones(len(rows), dtype=bool) if weights is None else weights > 0
        found = [Split(rows[train][counted[train]], rows[test][counted[test]]) for train, test in given]
        if groups is not None:
            _check_groups_whole(found, checks.numbered("groups", groups, RowKeys(len(rows)))[1])
        return found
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
) -> Split:
    """One split that holds out `share` of the units, rounded up, but never the largest of a class."""
    units = _Units(X, classes, weights, None, rng)
    still_due = np.ceil((share * np.arange(units.count, -1, -1)).round(6))
    leads_its_class = np.diff(units.strata, prepend=-1) > 0
    return units.split((np.diff(still_due) < 0) & ~leads_its_class)


class Partition(NamedTuple):
    """Folds that hold each row out once."""

    train: Array  # (folds, n) of bool
    held: Array  # (n,): the fold that holds a row out; -1 if no fold has seen the row or its like

    def held_out(self, fold: int) -> Array:
        return np.flatnonzero(self.held == fold)

    def take(self, rows: Array) -> "Partition":
        return Partition(self.train[:, rows], self.held[rows])


def partition(found: list[Split], weights: Array, *alike: Array) -> Partition:
    """The `splits` of the rows with weight, checked to hold each out once.

    Each of `alike` has a number for each row, such as its key or its group. A row of weight 0 is held out
    with a row that has its number.
    """
    rows = np.flatnonzero(weights)
    train, held = np.zeros((len(found), len(weights)), dtype=bool), np.full(len(weights), -1)
    for fold, split in enumerate(found):
        train[fold, split.train], held[split.test] = True, fold
    once = sum(len(split.test) for split in found) == len(rows) and (held[rows] >= 0).all()
    if not once or train[held[rows], rows].any() or not train.any(axis=1).all():
        raise ValueError("cv must hold each row out exactly once, as KFold does, and train on other rows.")
    for numbers in alike:
        known, first = np.unique(numbers[rows], return_index=True)
        place = np.searchsorted(known, numbers).clip(max=len(known) - 1)
        held = np.where((held < 0) & (known[place] == numbers), held[rows[first]][place], held)
    return Partition(train, held)
