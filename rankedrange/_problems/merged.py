"""A subproblem on merged rows: each *cell* of rows is replaced by one row, their weighted mean.

A loss is convex, so the loss of a mean row is at most the mean of the losses. A merged subproblem therefore lies below
the whole one, and its bound holds for both. Where each loss is made of straight pieces, the two are equal at any point
at which all rows of a cell lie on the same piece of Lemma 1's [loss - lam]+. Few cells are needed for that.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from .._data.design import Design
from .._losses.base import Tangents
from .._ranking.rows import RowRanking
from .._support.types import Array
from .expressions import CustomObjective, CustomSubproblem
from .linear import LinearObjective, LinearSubproblem
from .objective import Objective
from .subproblem import Evaluation

Mergeable = LinearSubproblem | CustomSubproblem

_CELLS = 200  # for each variable: about what a proof needs, however many the rows are


def usual_cells(objective: Objective) -> int | None:
    """About how many a solve ends with. None if the rows cannot be merged, or are too few to gain by it."""
    if isinstance(objective, LinearObjective) and objective.loss.is_piecewise_linear:
        variables, rows = (
            objective.variables,
            objective.design.n * objective.design.row_size / objective.design.d,
        )
    elif isinstance(objective, CustomObjective) and objective.losses.is_affine():
        variables, rows = objective.dimension, objective.ranking.n
    else:
        return None
    return _CELLS * variables if objective.ranking.has_top_sums and 2 * _CELLS * variables < rows else None


def kinds(whole: Mergeable) -> Array:
    """A small number for each row. Rows of different kinds never share a cell.

    Classes differ in their loss. Rows whose tangent is subtracted stay apart, so that the losses still outweigh that.
    """
    linearized, kind = whole.majorant.linearized, np.zeros(len(whole.top.weights), dtype=np.int8)
    rows = np.flatnonzero(linearized)
    kind[rows] = np.where(linearized[rows] == whole.top.weights[rows], 1, 2)
    if isinstance(whole, CustomSubproblem):
        return kind
    if whole.tangents is not None:
        kind[whole.tangents.rows] += np.sign(whole.tangents.slopes[:, 0]).astype(np.int8) % 3 * 3
    classes = whole.loss.classes()
    return kind if classes is None else 2 * kind + classes


def pieces(whole: Mergeable, at: Evaluation, lam: float) -> Array:
    """On which piece of [loss - lam]+ each row lies: 0 on the flat one, and otherwise 1 or 2."""
    if isinstance(whole, CustomSubproblem):
        return (at.unclipped > lam).view(np.int8)
    targets = whole.loss.numeric_targets()
    is_above = (at.unclipped > max(lam, 0)).view(np.int8)
    return is_above if targets is None else is_above << (at.scores > targets)[:, 0]


class _Means:
    """Takes the weighted mean of each cell."""

    def __init__(self, whole: Mergeable, cells: Array) -> None:
        self._rows, self._cells, self._weights = whole.top.rows, cells, whole.top.kept_weights
        self.sizes = np.bincount(cells, self._weights)
        total = float(self.sizes.sum())
        self.ranking = RowRanking(len(self.sizes), total, min(whole.count, total), 0, None, self.sizes, None)

    def of_rows(self, design: Design) -> Array:
        sums = design.combine_entries(self._rows, self._cells, self._weights, len(self.sizes))
        return sums[:, :-1] / sums[:, -1:]

    def of(self, values: Array) -> Array:
        return np.bincount(self._cells, self._weights * values[self._rows]) / self.sizes


class MergedLinear(LinearSubproblem):
    """It sets out from `theta`. The whole subproblem's tangents become its `pull`."""

    def __init__(self, whole: LinearSubproblem, means: _Means, theta: Array) -> None:
        loss = whole.loss.subset(slice(0))
        loss.y = means.of(whole.loss.y[:, 0])[:, None]
        design = Design(means.of_rows(whole.objective.design), checked=True)
        objective = whole.objective.replace(design=design, loss=loss, ranking=means.ranking)
        super().__init__(objective, objective.point(theta), "trim", None)
        self.divisor, self.first, self.row_share = whole.divisor, theta, whole.row_share
        if whole.tangents is not None:
            self.pull = whole.linear_term
            self.tangents = Tangents(np.empty(0, dtype=int), np.empty((0, 1)), whole.tangents.offset)
        scores = self.anchor.scores
        self.anchor = replace(
            self.anchor, objective=self._at_scores(theta, scores, loss.unclipped(scores)).value
        )


class MergedCustom(CustomSubproblem):
    def __init__(self, whole: CustomSubproblem, means: _Means, theta: Array) -> None:
        slopes, constants = whole.objective.affine
        losses = means.of_rows(slopes) @ whole.objective.flattened() + means.of(constants)
        objective = replace(whole.objective, losses=losses, ranking=means.ranking)
        self._whole = whole
        super().__init__(objective, objective.point(theta), "trim", None)
        self.divisor, self.offset = whole.divisor, whole.offset

    @cached_property
    def linear_term(self) -> Array:
        return self._whole.linear_term

    def confine(self, radius: float) -> None:
        """To a box, so that it has a minimum. Losses that can be negative may have none until cells are split."""
        flat = self.objective.flattened()
        self.objective = replace(
            self.objective, constraints=[*self.objective.constraints, flat <= radius, flat >= -radius]
        )


def merged(whole: Mergeable, cells: Array, theta: Array) -> MergedLinear | MergedCustom:
    """`cells` numbers those of the kept rows, from 0."""
    if isinstance(whole, LinearSubproblem):
        return MergedLinear(whole, _Means(whole, cells), theta)
    return MergedCustom(whole, _Means(whole, cells), theta)
