"""The training labels, with who gave them and which were checked, and the folds that they are judged on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._support import checks, reading
from ..._support.types import Array
from .. import folds

UNCHECKED = -1
NO_SOURCE, FAR, FIRST_SOURCE = range(3)  # rows far from the rest count as a source of their own
TINY_CLASS = 5  # rows; fewer say nothing about their own labels, so they are trusted
_MOST_COPIES = 20  # more equal rows than this, with different labels, are cases that coarse features merge


class Labels(NamedTuple):
    """Arrays with one entry for each row. Classes and sources are numbered."""

    given: Array
    weights: Array  # with a mean of 1 over the rows that have any
    sources: Array
    checked: Array  # the confirmed class, or UNCHECKED
    classes: int

    @classmethod
    def plain(cls, given: Array, classes: int) -> "Labels":
        n = len(given)
        return cls(given, np.ones(n), np.full(n, NO_SOURCE), np.full(n, UNCHECKED), classes)

    @property
    def is_checked(self) -> Array:
        return self.checked != UNCHECKED

    @property
    def corrected(self) -> Array:
        return np.where(self.is_checked, self.checked, self.given)

    def take(self, rows: Array) -> "Labels":
        return Labels(
            self.given[rows], self.weights[rows], self.sources[rows], self.checked[rows], self.classes
        )

    def possible_flips(self) -> Array:
        """(L, L) of bool: whether the true class j can have been given the label k."""
        large = np.bincount(self.given[self.weights > 0], minlength=self.classes) >= TINY_CLASS
        return np.outer(large, large) & ~np.eye(self.classes, dtype=bool)

    def doubt(self, posterior: Array) -> Array:
        """The probability that each given label is wrong, from the (L, n) probabilities of the true class."""
        return 1 - posterior[self.given, np.arange(len(self.given))]


def one_hot(index: Array, classes: int) -> Array:
    return (np.arange(classes)[:, None] == index).astype(np.float64)


def relative(weights: Array) -> Array:
    return weights / weights[weights > 0].mean()


def checked_classes(checked: ArrayLike, classes: Array, n: int) -> Array:
    # As objects, or NumPy would spell NaN out among strings.
    values = checks.vector("checked", np.asarray(checked, dtype=object))
    checks.same_rows("checked", len(values), n)
    looked = ~reading.missing(values)
    index = np.full(n, UNCHECKED)
    index[looked] = checks.class_indices("checked", values[looked], classes)
    return index


def numbered(name: str, values: ArrayLike, n: int) -> tuple[Array, Array]:
    """The distinct values of `sources` or `groups`, and each row's position among them."""
    values = checks.vector(name, values)
    checks.same_rows(name, len(values), n)
    distinct = checks.present_labels(name, values)
    return distinct, np.searchsorted(distinct, values)


class Folds(NamedTuple):
    train: Array  # (folds, n) of bool
    held: Array  # (n,): the fold that holds a row out; -1 if no fold has seen the row or its like

    def held_out(self, fold: int) -> Array:
        return np.flatnonzero(self.held == fold)


def _units(keys: Array, given: Array) -> Array:
    """For each row, the position of the first copy of it. Unlike a key, that does not depend on the features' units."""
    _, first, unit, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    mixed = np.bincount(unit, given != given[first][unit]) > 0
    return np.where((mixed & (sizes > _MOST_COPIES))[unit], np.arange(len(keys)), first[unit])


def distinct_rows(keys: Array, labels: Labels) -> int:
    """How many rows with weight there are, if copies count once."""
    rows = np.flatnonzero(labels.weights)
    return len(np.unique(_units(keys[rows], labels.given[rows])))


def make_folds(
    cv: folds.Folding, keys: Array, labels: Labels, groups: Array | None, rng: np.random.Generator
) -> Folds:
    """Folds of the rows with weight. Any other row goes with one of those that is equal to it or in its group."""
    n, rows = len(keys), np.flatnonzero(labels.weights)
    units = np.zeros((n, 1))
    units[rows, 0] = _units(keys[rows], labels.given[rows])
    splits = folds.splits(cv, units, labels.given, rng, weights=labels.weights, groups=groups)
    train, held = np.zeros((len(splits), n), dtype=bool), np.full(n, -1)
    for fold, split in enumerate(splits):
        train[fold, split.train], held[split.test] = True, fold
    once = sum(len(split.test) for split in splits) == len(rows) and (held[rows] >= 0).all()
    if not once or train[held[rows], rows].any() or not train.any(axis=1).all():
        raise ValueError("cv must hold each row out exactly once, as KFold does, and train on other rows.")
    for names in (keys,) if groups is None else (keys, groups):
        known, first = np.unique(names[rows], return_index=True)
        place = np.searchsorted(known, names).clip(max=len(known) - 1)
        held = np.where((held < 0) & (known[place] == names), held[rows[first]][place], held)
    return Folds(train, held)


def largest_of_each_class(doubt: Array, candidates: Array, labels: Labels, most: float) -> Array:
    """The candidates, but only the most doubted of a label where they weigh more than the share `most` of it."""
    chosen = candidates & (labels.weights > 0)
    limits = most * np.bincount(labels.given, labels.weights)
    for label in np.flatnonzero(np.bincount(labels.given, labels.weights * chosen) > limits):
        rows = np.flatnonzero(chosen & (labels.given == label))
        rows = rows[np.argsort(-doubt[rows], kind="stable")]
        chosen[rows] = labels.weights[rows].cumsum() <= limits[label]
    return chosen
