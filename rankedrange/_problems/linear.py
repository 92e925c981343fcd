"""The objective of a linear model, made of four parts: a design, a loss, a range over rows and a penalty.

    F(W, b) = the range's mean of loss(scores)  +  penalty(W),     scores = X W' + b

X is (n, d). W and b are one (L, d + 1) array `theta`, and scores are (n, L), with L = 1 for two
classes and for regression.
"""

import copy
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from .._data.design import Design
from .._data.distance import Distance, robust_distance, sample_size
from .._data.penalty import Penalty
from .._data.scores import Scores, score_blocks, spread
from .._data.whitened import Whitened
from .._data.whitening import Whitening, is_diagonal
from .._losses.base import Loss
from .._losses.tkml import UNSEEN, TopK
from .._ranking.base import Majorant, Ranking
from .._ranking.convex import fixed_sum
from .._ranking.rows import RowRanking
from .._support import checks, memory, reading
from .._support.sizes import SCORE_WORK
from .._support.types import Array, Coefficients
from . import conic
from .objective import Objective
from .points import Resolution, RowPoint
from .resolution import ROUNDING, resolution_at
from .subproblem import Descent, Evaluation, Model, RowSubproblem

_CONE_FEATURES = 20  # a score's cones cost a conic solver about as much as this many features
_BULK = 16  # times the median squared distance: no row shapes a whitening more than one that far out
_FLAT = 1e-3  # class scores that vary less than this are a constant model in all but name


@dataclass(frozen=True, eq=False)
class LinearObjective(Objective[RowPoint]):
    design: Design
    loss: Loss
    ranking: Ranking
    penalty: Penalty
    fit_intercept: bool
    problem: Any = None
    columns: Array | None = None  # the user's number for each of the design's, if empty ones were left out
    all_columns: int = 0  # and how many the user has
    whole: "LinearObjective | None" = None  # of which its rows are a random sample

    def replace(self, **parts: Any) -> "LinearObjective":
        parts = {"problem": None, "whole": None, **parts}
        return dataclasses.replace(self, **parts)

    @cached_property
    def class_sizes(self) -> Array:
        classes = self.loss.classes()
        return np.empty(0) if classes is None else np.bincount(classes, self.ranking.weights)

    def on_rows(self, rows: Array) -> "LinearObjective":
        """The same shares of fewer rows."""
        return self.replace(
            design=self.design.subset(rows), loss=self.loss.subset(rows), ranking=self.ranking.subset(rows)
        )

    def compacted(self) -> "LinearObjective":
        """Without the columns that are empty, if those are most. Only the penalty sees them, so their weights are 0."""
        used = self.design.used_columns()
        if used is None:
            return self
        return dataclasses.replace(
            self.on_columns(used), problem=self.problem, columns=used, all_columns=self.design.d
        )

    def on_columns(self, columns: Array) -> "LinearObjective":
        return self.replace(design=self.design.on_columns(columns), penalty=self.penalty.on_columns(columns))

    def with_penalty(self, gradient: Array, theta: Array) -> Array:
        """A gradient of the losses at theta, made one of the objective in place."""
        gradient[:, :-1] += self.penalty.gradient(theta[:, :-1])
        gradient[:, -1] *= self.fit_intercept
        return gradient

    def averaged(self) -> "LinearObjective":
        """The ordinary convex model of the same rows."""
        return self.replace(loss=self.loss.plain(), ranking=self.ranking.averaged())

    @property
    def convex(self) -> bool:
        return super().convex and self.loss.convex

    @property
    def floor(self) -> float:
        """Under a penalty F has a minimum, which may be far below any fixed number."""
        return self.loss.underflow if self.penalty else max(self.loss.solved, self.loss.underflow)

    def is_solved(self, point: RowPoint) -> bool:
        return super().is_solved(point) or (point.objective <= self.loss.solved and self._intercept_solves)

    @cached_property
    def _intercept_solves(self) -> bool:
        """If so, no penalty keeps F from 0, and a smooth loss would be chased there for ever."""
        candidates = self.loss.constants(self.ranking, 0.0) if self.fit_intercept else []
        return any(self.flat(b).objective <= self.loss.solved for b in candidates)

    @property
    def pass_cost(self) -> float:
        return self.design.n * self.loss.width * (self.design.row_size + SCORE_WORK)

    @property
    def variables(self) -> int:
        return self.loss.width * (self.design.d + 1)

    @property
    def rows_per_variable(self) -> float:
        """In the range. Where they are many, a small part of the rows already fixes the weights roughly."""
        return self.ranking.range_share * self.design.n / self.variables

    @property
    def conic_size(self) -> int:
        """What limits the exact backend."""
        return self.design.n * self.loss.width * (self.design.d + _CONE_FEATURES) + self.ranking.conic_size

    @cached_property
    def counted(self) -> Array:
        """Mask of the rows whose weight is not 0."""
        return self.ranking.weights > 0

    @cached_property
    def distance(self) -> Distance:
        """Of a row from the bulk. Its threshold is where the bulk ends."""
        if self.whole is not None:
            return self.whole.distance
        design = self.design
        sample = design.subset(self.ranking.representatives(min(design.n, sample_size(design.row_size))))
        found = robust_distance(sample.take(slice(None)))
        return found._replace(threshold=np.sqrt(_BULK * np.median(found.squares(sample))) or np.inf)

    def nearness(self, design: Design) -> Array:
        """Weights that draw these rows in to the edge of the bulk. A far cluster would flatten a whitening."""
        return 1 / np.clip(self.distance.squares(design) / self.distance.threshold**2, 1, 1e100)

    @cached_property
    def whitened(self) -> Whitened:
        """All rows, for the methods that solve equations in them."""
        design, diagonal = self.design, is_diagonal(self.design, self.penalty, self.loss.width)
        # A far row may or may not shape a Hessian, so it is drawn in halfway, on a log scale. Else, all the way.
        nearness = 1.0 if diagonal else self.nearness(design) ** (0.5 if self.loss.has_hessian else 1)
        rows, weights = np.arange(design.n), self.counted * nearness
        return Whitened(
            design, Whitening.of(design, rows, weights, self.penalty.ridge, self.fit_intercept, diagonal)
        )

    def resolution(self, point: RowPoint) -> Resolution:
        if point not in self._resolutions:
            penalty = self.penalty.value(point.theta[:, :-1])
            self._resolutions[point] = resolution_at(point, self.design, self.loss, self.ranking, penalty)
        return self._resolutions[point]

    @cached_property
    def _resolutions(self) -> "WeakKeyDictionary[RowPoint, Resolution]":
        return WeakKeyDictionary()

    def zeros(self) -> Array:
        return np.zeros((self.loss.width, self.design.d + 1), order="F" if self.loss.in_blocks else "C")

    def origin(self) -> Array:
        """Zero weights, with intercepts in the midst of the targets."""
        theta = self.zeros()
        theta[:, -1] = self.loss.neutral() if self.fit_intercept else 0
        return theta

    def plain_origin(self, binary: bool = False) -> Array:
        """Where a plain fit sets out. With rare labels, it would spend most of its passes on learning that they are."""
        theta = self.origin()
        if isinstance(self.loss, TopK) and self.fit_intercept:
            shares, unseen = self.loss.frequencies(self.ranking), UNSEEN / self.ranking.n
            theta[:, -1] = np.log((shares + unseen) / (1 - binary * shares + unseen))
        return theta

    def pack(self, coef: ArrayLike, intercept: ArrayLike) -> Array:
        theta, width = self.zeros(), self.loss.width
        d = self.all_columns or self.design.d
        W, b = reading.numbers("coef", coef), checks.finite("intercept", intercept)
        shape = (d,) if width == 1 else (width, d)
        if W.shape not in (shape, (width, d)):
            raise ValueError(f"coef has shape {W.shape}: it must have shape {shape}.")
        if b.shape not in ((), (width,)):
            raise ValueError(f"intercept has shape {b.shape}: it must be a number or have shape {(width,)}.")
        if not self.fit_intercept and b.any():
            raise ValueError(
                f"intercept={intercept!r} is not allowed: with fit_intercept=False it must be 0."
            )
        theta[:, :-1] = checks.finite("coef", W if self.columns is None else W[..., self.columns])
        theta[:, -1] = b
        return theta

    def unpack(self, theta: Array) -> Coefficients:
        W = theta[:, :-1].copy()
        if self.columns is not None:
            W = np.zeros((len(theta), self.all_columns))
            W[:, self.columns] = theta[:, :-1]
        return (W[0], float(theta[0, -1])) if len(theta) == 1 else (W, theta[:, -1].copy())

    def canonical(self, theta: Array) -> Array:
        """Where a common shift of the intercepts changes no loss, they sum to 0."""
        shift = theta[:, -1].mean() if self.loss.shift_invariant else 0
        if not abs(shift) > len(theta) * ROUNDING * np.abs(theta[:, -1]).max():
            return theta
        centred = theta.copy()
        centred[:, -1] -= shift
        return self.canonical(centred)

    def scores(self, theta: Array) -> Any:
        return Scores(self.design, theta) if self.loss.in_blocks else self.design.scores(theta)

    def check_scores_fit(self, backend: str) -> None:
        """For a backend that holds every score, whatever the loss does."""
        advice = (
            f"backend={backend!r} holds every score for this problem. With backend='fastest' they are made in blocks, "
            "unless the smooth loss has an L1 penalty, or the hinge a row_k or surrogate='linearize'"
        )
        if self.loss.in_blocks:
            memory.check_fits(self.design.n, self.design.d, self.loss.width, self.design.d, advice=advice)

    def point(self, theta: Array, scores: Array | None = None) -> RowPoint:
        if scores is None:
            theta = self.canonical(theta)
            scores = self.scores(theta)
        losses = self.loss.values(scores)
        mean, lam, lam_hat = self.ranking.rank(losses)
        return RowPoint(
            theta, scores, losses, mean + self.penalty.value(theta[:, :-1]), lam, lam_hat, self.ranking
        )

    def along(self, start: RowPoint, end: RowPoint, t: float) -> RowPoint:
        if self.penalty.has_lasso:  # a weight that has reached 0 stays there
            return self.point(np.where(end.theta == 0, 0, start.theta + t * (end.theta - start.theta)))
        if self.loss.in_blocks:
            return self.point(start.theta + t * (end.theta - start.theta))
        scores = end.scores - start.scores  # scores are linear, so no pass over X is needed
        scores *= t
        scores += start.scores
        return self.point(start.theta + t * (end.theta - start.theta), scores)

    def check_surrogate(self, surrogate: str) -> None:
        super().check_surrogate(surrogate)
        if surrogate != "trim" and isinstance(self.loss, TopK) and not self.ranking.is_average:
            raise ValueError(
                f"surrogate={surrogate!r} is not allowed with row_k={self.ranking.k}, row_m={self.ranking.m}: "
                "TKML's row losses are not convex, so a range over rows needs surrogate='trim'."
            )

    def subproblem(
        self, anchor: RowPoint, surrogate: str = "trim", descent: Descent | None = None
    ) -> "LinearSubproblem":
        return LinearSubproblem(self, anchor, surrogate, descent)

    def thresholds(self, point: RowPoint) -> tuple[Array | float, Array | float]:
        return self.loss.thresholds(point.scores) or super().thresholds(point)

    def entered(self, before: RowPoint, after: RowPoint) -> int:
        entered = self.ranking.entered(before.trimmed, after.trimmed)
        regrouped = self.loss.regrouped(before.scores, after.scores)
        return int(np.count_nonzero(entered if regrouped is None else entered | regrouped))

    @cached_property
    def _small_classes(self) -> dict[int, Array]:
        """The rows of each class that could be set aside whole."""
        classes = self.loss.classes() if self.ranking.trims and self.ranking.limits is None else None
        if classes is None:
            return {}
        sizes = self.class_sizes
        return {
            int(c): np.flatnonzero((classes == c) & self.counted)
            for c in np.flatnonzero((sizes > 0) & (sizes <= self.ranking.m))
        }

    def class_aside(self, point: RowPoint) -> int | None:
        if not self._small_classes:
            return None
        highest_kept = point.losses[~point.aside & self.counted].max()
        return next(
            (c for c, rows in self._small_classes.items() if point.losses[rows].min() > highest_kept), None
        )

    def by_class(self, point: RowPoint) -> tuple[Array, Array]:
        if (classes := self.loss.classes()) is None:
            return super().by_class(point)
        return self.class_sizes, np.bincount(classes, point.trimmed)

    def flat(self, intercept: Array) -> RowPoint:
        """The model with zero weights."""
        theta = self.zeros()
        theta[:, -1] = intercept
        theta = self.canonical(theta)
        return self.point(theta, None if self.loss.in_blocks else np.tile(theta[:, -1], (self.design.n, 1)))

    def constants(self, near: RowPoint) -> Iterator[RowPoint]:
        # A constant that sets a class aside never displaces a real model. But the answer may be one itself.
        # So may one that the losses' `constants` miss, since those are for a flat range of rows.
        is_missed = self.class_aside(near) is not None or not self.ranking.is_flat
        if self.fit_intercept and is_missed and spread(near.scores) < _FLAT:
            yield self.flat(sum(f.sum(axis=0) for _, f in score_blocks(near.scores)) / self.design.n)
        candidates = self.loss.constants(self.ranking, near.objective) if self.fit_intercept else []
        if self.loss.convex or not candidates:  # a top-k loss's own is never worse, and orders the labels
            candidates = [np.zeros(self.loss.width), *candidates]
        if self._least_by_class(candidates) * (1 - _FLAT) > near.objective + self.floor:
            return
        yield min(map(self.flat, candidates), key=self.sort_key)

    def _least_by_class(self, intercepts: list[Array]) -> float:
        """The least F of these constants, from one row of each class, which spares passes. 0 without classes."""
        classes, ranking, sizes = self.loss.classes(), self.ranking, self.class_sizes
        if classes is None or not isinstance(ranking, RowRanking) or self.loss.in_blocks:
            return 0.0
        present = np.flatnonzero(sizes)
        one_each = self.loss.subset(np.array([(classes == c).argmax() for c in present]))
        rows = RowRanking.like(ranking, sizes[present], ranking.spectrum, (present, sizes))
        return min(rows.rank(one_each.values(np.tile(b, (len(present), 1)))).mean for b in intercepts)

    def is_separated(self, point: RowPoint) -> bool:
        if self.penalty or self.loss.numeric_targets() is not None:
            return False
        return (
            bool((self.loss.correct(point.scores) | point.aside | ~self.counted).all())
            and point.objective < 0.5
        )


class LinearSubproblem(RowSubproblem):
    """Its `loss` is convex, and its `tangents` is the linear term as a function of the scores."""

    objective: LinearObjective
    pull: Array | None = None  # a part of `linear_term` that comes from no row, as a proximal term's does

    def __init__(
        self, objective: LinearObjective, anchor: RowPoint, surrogate: str, descent: Descent | None
    ) -> None:
        super().__init__(objective, anchor, surrogate, descent)
        self.loss, self.tangents = objective.loss.majorize(anchor.scores, surrogate, self.top.weights)
        if self.majorant.linearized.any():
            self.tangents = self.loss.tangent(
                anchor.scores, np.flatnonzero(self.majorant.linearized), self.majorant.linearized
            )

    @cached_property
    def linear_term(self) -> Array:
        if self.tangents is None:
            return self.objective.zeros()
        of_rows = self.objective.design.combine(self.tangents.rows, self.tangents.slopes)
        return of_rows if self.pull is None else of_rows + self.pull

    @cached_property
    def row_share(self) -> float:
        """The factor on a usual row's loss."""
        return float(self.top.kept_weights.mean() / self.divisor)

    @property
    def has_linear_term(self) -> bool:
        return self.tangents is not None

    def on_columns(self, columns: Array) -> "LinearSubproblem":
        """With all other weights held at 0, and left out of theta."""
        part, entries = copy.copy(self), np.append(columns, self.objective.design.d)
        part.objective = self.objective.on_columns(columns)
        part.linear_term, part._lowest = self.linear_term[:, entries], None
        part.pull = None if self.pull is None else self.pull[:, entries]
        return part

    def with_shares(self, shares: Array) -> "LinearSubproblem":
        """With the ranking held at these shares. If it allows them, that lies below this subproblem."""
        part = copy.copy(self)
        part.majorant, part._lowest = Majorant(fixed_sum(shares), self.majorant.linearized), None
        return part

    def rescored(self, at: Evaluation) -> Evaluation:
        """At a point whose scores another subproblem has found."""
        return self._at_scores(at.theta, at.scores, self.loss.unclipped(at.scores))

    def tangents_at(self, theta: Array) -> float:
        return (
            0.0 if self.tangents is None else self.tangents.offset + float(np.vdot(self.linear_term, theta))
        )

    def _evaluate(self, theta: Array) -> Evaluation:
        at_anchor, same_loss = theta is self.anchor.theta, self.loss is self.objective.loss
        scores = self.anchor.scores if at_anchor else self.objective.scores(theta)
        known = at_anchor and same_loss and self.anchor.losses.all()  # nothing was clipped
        unclipped = self.anchor.losses.copy() if known else self.loss.unclipped(scores)
        if at_anchor and (self.tangents is None or same_loss):  # it touches F there
            unclipped[self.top.dropped] = -np.inf
            return Evaluation(
                theta,
                scores,
                self.anchor.objective,
                0.0 if self.top.takes_all else self.anchor.lam,
                unclipped,
            )
        return self._at_scores(theta, scores, unclipped)

    def _at_scores(self, theta: Array, scores: Array, unclipped: Array) -> Evaluation:
        total, lam = self.top.of(unclipped, 0)
        unclipped[self.top.dropped] = -np.inf
        if self.tangents is not None:
            total -= self.tangents.at(scores) + (0 if self.pull is None else np.vdot(self.pull, theta))
        value = total / self.divisor + self.objective.penalty.value(theta[:, :-1])
        return Evaluation(theta, scores, value, lam, unclipped)

    def subgradient(self, theta: Array) -> Array:
        at = self.evaluate(theta)
        gradient = self.loss_gradient(at, self.top.shares(at.unclipped)) - self.linear_term
        return self.objective.with_penalty(gradient / self.divisor, theta)

    def loss_gradient(self, at: Evaluation, shares: Array, rows: Array | None = None) -> Array:
        """A subgradient of the sum of the losses of `rows` times their `shares`. Rows without a slope are not read."""
        sloping = (shares > 0) & (at.unclipped > 0)
        rows = np.flatnonzero(sloping) if rows is None else rows[sloping[rows]]
        slopes = self.loss.subset(rows).gradient(at.scores[rows])
        slopes *= shares[rows, None]
        return self.objective.design.combine(rows, slopes)

    def model(self) -> Model:
        parts = self.objective.whitened, self.loss, self.top, self.tangents, self.objective.penalty
        return conic.linear_model(*parts, self.anchor, self.divisor, self.pull)
