"""The training labels, with their weights, who gave them, and which were checked."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._support import checks, reading
from ..._support.reading import RowKeys
from ..._support.types import Array

UNCHECKED = -1  # in place of a class, for a row that nobody has looked at
NO_SOURCE, FAR, FIRST_SOURCE = range(3)  # rows far from the rest count as a source of their own
TINY_CLASS = 5  # rows; fewer say nothing about their own labels, so they are trusted
LEAST_ROWS = 30  # to estimate anything from
_LEAST_SAMPLED = 500  # rows of a class or a source, so that a rare one has a rate of its own


class Labels(NamedTuple):
    """Arrays with one entry for each row. Classes and sources are numbered."""

    given: Array
    weights: Array  # with a mean of 1 over the rows that have any
    sources: Array
    by_rule: Array  # whether the row's source only ever gives one label
    checked: Array  # the confirmed class, or UNCHECKED
    classes: int

    @classmethod
    def plain(cls, given: Array, classes: int) -> "Labels":
        n = len(given)
        return cls(
            given, np.ones(n), np.full(n, NO_SOURCE), np.zeros(n, bool), np.full(n, UNCHECKED), classes
        )

    @property
    def is_checked(self) -> Array:
        return self.checked != UNCHECKED

    @property
    def corrected(self) -> Array:
        return np.where(self.is_checked, self.checked, self.given)

    @property
    def marks(self) -> Array:
        """(L, n): 1 at each given label."""
        return one_hot(self.given, self.classes)

    def take(self, rows: Array) -> "Labels":
        *arrays, classes = self
        return Labels._make([*(each[rows] for each in arrays), classes])

    def weighted(self, factors: Array) -> "Labels":
        return self._replace(weights=self.weights * factors)

    def with_far(self, far: Array) -> "Labels":
        return self._replace(sources=np.where(far, FAR, self.sources), by_rule=self.by_rule & ~far)

    def with_sources(self, index: Array) -> "Labels":
        pairs = np.unique((index * self.classes + self.given)[self.weights > 0])
        labels_given = np.bincount(pairs // self.classes, minlength=index.max() + 1)
        return self._replace(sources=FIRST_SOURCE + index, by_rule=(labels_given == 1)[index])

    def sampled(self, size: float, rng: np.random.Generator) -> "Labels":
        """Give weight 0 to all but about `size` rows. Rare classes and sources are favoured, and weigh less for it."""
        counted = self.weights > 0
        if size >= counted.sum():
            return self
        rarity = np.minimum(*(np.bincount(each, counted)[each] for each in (self.given, self.sources)))
        chance = np.clip(_LEAST_SAMPLED / rarity.clip(1), size / counted.sum(), 1)
        chance[self.is_checked] = 1
        drawn = np.zeros(len(counted), dtype=bool)
        drawn[counted] = rng.random(counted.sum()) < chance[counted]
        return self._replace(weights=relative(self.weights * drawn / chance))

    def possible_flips(self) -> Array:
        """(L, L) of bool: whether the true class j can have been given the label k."""
        large = np.bincount(self.given[self.weights > 0], minlength=self.classes) >= TINY_CLASS
        return np.outer(large, large) & ~np.eye(self.classes, dtype=bool)

    def of_given(self, table: Array) -> Array:
        """Each row's entry for its given label, from an (L, n) array."""
        return table[self.given, np.arange(len(self.given))]

    def doubt(self, posterior: Array) -> Array:
        """The probability that each given label is wrong, from the (L, n) probabilities of the true class."""
        return 1 - self.of_given(posterior)

    def most_doubted(self, doubt: Array, candidates: Array, most: float) -> Array:
        """The candidates, but only the most doubted of a label where they weigh more than the share `most` of it."""
        chosen = candidates & (self.weights > 0)
        limits = most * np.bincount(self.given, self.weights)
        for label in np.flatnonzero(np.bincount(self.given, self.weights * chosen) > limits):
            rows = np.flatnonzero(chosen & (self.given == label))
            rows = rows[np.argsort(-doubt[rows], kind="stable")]
            chosen[rows] = self.weights[rows].cumsum() <= limits[label]
        return chosen


def one_hot(index: Array, classes: int) -> Array:
    """A dense (L, n) array with 1 at each row's class."""
    return (np.arange(classes)[:, None] == index).astype(np.float64)


def relative(weights: Array) -> Array:
    """The weights, scaled so that those above 0 have a mean of 1."""
    return weights / weights[weights > 0].mean()


def checked_classes(checked: object, classes: Array, rows: RowKeys) -> Array:
    """Each row's confirmed class as a position among the `classes`, or `UNCHECKED`."""
    places, answers = reading.some_rows("checked", checked, rows)
    could_be_labels = classes.dtype == bool and (len(places) < rows.n or isinstance(checked, Mapping))
    if answers.dtype == bool and not could_be_labels:
        raise ValueError(
            "checked looks like a mask of the rows that were checked. It must hold their labels: give a dict "
            "from row to label, or a label for each row with None where nobody has looked."
        )
    index = np.full(rows.n, UNCHECKED)
    index[places] = checks.class_indices("checked", answers, classes)
    return index
