"""Which rows are held out, for every estimator.

A model must not be judged on a row whose copy it has seen. So the copies of a record, and the rows of one
group, form a *unit* that is never divided. Rows that are equal only because the features are coarse are not
copies: held out together, their category would never be learnt. Units are sorted by class and size, at random
among equals, and dealt out in turn. That gives each fold about the same share of each class.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import check_cv

from .._support import checks
from .._support.reading import RowKeys
from .._support.types import Array, MatrixLike
from .copies import incidence, records, renumbered
from .inputs import row_count

_FOLDS = 5  # if `cv` is None, as in scikit-learn


class Split(NamedTuple):
    """The positions of the rows that a fold trains on, and of those that it holds out."""

    train: Array
    test: Array


class Splitter(Protocol):
    def split(self, X: MatrixLike, y: Array | None, groups: ArrayLike | None) -> Iterator[Split]: ...


Folding: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None  # a user's `cv`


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
        label = np.zeros(len(self.rows), dtype=int) if classes is None else renumbered(classes[self.rows])
        unit = records(X, self.rows, classes)
        if groups is not None:
            links = incidence(unit, checks.numbered("groups", groups, RowKeys(n))[1][self.rows])
            unit = connected_components(sp.block_array([[None, links], [links.T, None]]))[1][unit]
            unit = renumbered(unit)

        units_of_class = np.diff(incidence(label, unit).indptr)
        self.count, self.fewest_of_a_class = int(unit.max()) + 1, int(units_of_class.min())
        rarity = np.argsort(np.argsort(units_of_class, kind="stable"))
        stratum = np.full(self.count, len(rarity))
        np.minimum.at(stratum, unit, rarity[label])  # a unit of several classes counts for the rarest
        order = np.lexsort((rng.permutation(self.count), -np.bincount(unit), stratum))
        self.of_row, self.strata = np.argsort(order)[unit], stratum[order]

    def split(self, held_out: Array) -> Split:
        """The split that holds out the units of this mask."""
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
