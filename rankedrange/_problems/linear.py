"""Linear problems: data, an individual loss, a range over rows and a ridge penalty.

    F(W, b) = mean of the losses ranked m + 1 to k  +  (alpha / 2) |W|^2,     scores = X W' + b

X is (n, d). Inside, W and b are one (L, d + 1) array `theta`, and scores are (n, L), with L = 1 for
two classes and for regression. The intercept is never penalised.
"""

import copy
import math
from functools import cached_property
from typing import Any

import numpy as np

from .._base import checks
from .._base.design import Design
from .._base.ranking import nonzero_medians, select
from .._base.types import Array
from .._losses.base import Loss
from .._losses.regression import Residual
from .base import Model, Point, Problem, Subproblem, top_sum


class LinearProblem(Problem):
    classes: Array | None = None

    def __init__(self, design: Design, loss: Loss, k: int, m: int, alpha: float, fit_intercept: bool) -> None:
        self.alpha = checks.number("alpha", alpha)
        self.fit_intercept = checks.flag("fit_intercept", fit_intercept)
        self._bind(design, loss, k, m)
        if not loss.regression:
            self._floor = 1e-9

    def _bind(self, design: Design, loss: Loss, k: int, m: int) -> None:
        self._design, self._loss, self._k, self._m = design, loss, k, m
        self.n, self.d = design.n, design.d
        self._size = design.n * design.row_size * loss.width
        self.__dict__.pop("_constant", None)

    @property
    def X(self) -> Any:
        """The features, as a read-only view."""
        return self._design.matrix

    def _variant(self, loss: Loss, k: int, m: int, design: Design | None = None) -> "LinearProblem":
        other = copy.copy(self)
        other._bind(design or self._design, loss, k, m)
        return other

    def _on_rows(self, rows: Array) -> "LinearProblem":
        """The same shares of fewer rows."""
        m = min(math.ceil(self._m * len(rows) / self.n), len(rows) - 1)
        k = max(math.ceil(self._k * len(rows) / self.n), m + 1)
        return self._variant(self._loss.subset(rows), k, m, self._design.subset(rows))

    def _averaged(self) -> "LinearProblem":
        """The ordinary convex model of the same rows."""
        return self._variant(self._loss.plain(), self.n, 0)

    def _held_out(self, y: Any, name: str) -> Loss:
        """This problem's loss on other targets."""
        raise NotImplementedError

    def _class_indices(self, y: Any, name: str) -> Array:
        assert self.classes is not None
        labels = checks.vector(name, y)
        matches = labels[:, None] == self.classes
        if not matches.any(axis=1).all():
            stranger = labels[~matches.any(axis=1)].tolist()[0]
            raise ValueError(f"{name} holds {stranger!r}: the classes are {self.classes.tolist()}.")
        return matches.argmax(axis=1)

    @property
    def _convex(self) -> bool:
        return self._m == 0 and self._loss.convex

    def _zeros(self) -> Array:
        return np.zeros((self._loss.width, self.d + 1))

    def _pack(self, coef: Any, intercept: Any) -> Array:
        theta, width = self._zeros(), self._loss.width
        W, b = checks.finite("coef", coef), checks.finite("intercept", intercept)
        shape = (self.d,) if width == 1 else (width, self.d)
        if W.shape not in (shape, (width, self.d)):
            raise ValueError(f"coef has shape {W.shape}: it must have shape {shape}.")
        if b.shape not in ((), (width,)):
            raise ValueError(f"intercept has shape {b.shape}: it must be a number or have shape {(width,)}.")
        if not self.fit_intercept and b.any():
            raise ValueError(
                f"intercept={intercept!r} is not allowed: with fit_intercept=False it must be 0."
            )
        theta[:, :-1], theta[:, -1] = W, b
        return theta

    def _unpack(self, theta: Array) -> tuple[Array, Any]:
        if len(theta) == 1:
            return theta[0, :-1].copy(), float(theta[0, -1])
        return theta[:, :-1].copy(), theta[:, -1].copy()

    def _scores(self, theta: Array) -> Array:
        return self._design.scores(theta)

    def _penalty(self, theta: Array) -> float:
        return self.alpha / 2 * float(np.square(theta[:, :-1]).sum())

    def _point(self, theta: Array, scores: Array | None = None) -> Point:
        scores = self._scores(theta) if scores is None else scores
        losses = self._loss.values(scores)
        total, lam, lam_hat = select(losses, self._k, self._m)
        objective = float(total) / (self._k - self._m) + self._penalty(theta)
        return Point(theta, scores, losses, objective, float(lam), float(lam_hat), self._m)

    def _along(self, start: Point, end: Point, t: float) -> Point:
        scores = end.scores - start.scores  # scores are linear, so no pass over X is needed
        scores *= t
        scores += start.scores
        return self._point(start.theta + t * (end.theta - start.theta), scores)

    def _entered(self, before: Point, after: Point) -> Array:
        entered, labels = super()._entered(before, after), self._loss.ignored(before.scores)
        return (
            entered if labels is None else entered | (labels != self._loss.ignored(after.scores)).any(axis=1)
        )

    def _subproblem(self, anchor: Point, surrogate: str) -> "LinearSubproblem":
        return LinearSubproblem(self, anchor, surrogate)

    def _flat(self, intercept: Array) -> Point:
        """The model with zero weights."""
        theta = self._zeros()
        theta[:, -1] = intercept
        return self._point(theta, np.broadcast_to(theta[:, -1], (self.n, len(theta))))

    @cached_property
    def _constant(self) -> Array:
        """The best intercepts for zero weights, among those that set no whole class aside."""
        candidates = [np.zeros(self._loss.width)]
        if self.fit_intercept:
            candidates += self._loss.constants(self._k, self._m)
        points = map(self._flat, candidates)
        ranks = [(self._class_aside(point) is not None, point.objective) for point in points]
        return candidates[ranks.index(min(ranks))]

    def _class_aside(self, point: Point) -> int | None:
        classes = self._loss.classes() if self._m else None
        if classes is None:
            return None
        sizes = np.bincount(classes)
        small = np.flatnonzero((sizes > 0) & (sizes <= self._m))
        if len(small) == 0:
            return None
        highest_kept = point.losses[~point.aside].max()
        return next((int(c) for c in small if point.losses[classes == c].min() > highest_kept), None)


def _bulk_square(X: Array) -> Array:
    """Each column's mean square, with gross entries cut back so that they cannot flatten the rest."""
    squares = np.square(X)
    return np.minimum(squares, 1e4 * nonzero_medians(squares)).mean(axis=0)


class LinearSubproblem(Subproblem):
    """(top-`count` sum of a convex loss over the kept rows - tilt) / (k - m) + the penalty."""

    problem: LinearProblem

    def __init__(self, problem: LinearProblem, anchor: Point, surrogate: str) -> None:
        super().__init__(problem, anchor, surrogate)
        self._loss, self._tilt = problem._loss.majorize(anchor.scores, surrogate)
        self._divisor = problem._k - problem._m
        self._dropped = np.flatnonzero(anchor.aside)
        self._count = self._divisor
        if surrogate == "linearize" and problem._m:
            self._tilt = self._loss.tangent(anchor.scores, self._dropped)
            self._dropped, self._count = self._dropped[:0], problem._k

    def _kept(self) -> Array:
        return np.delete(np.arange(self.problem.n), self._dropped)

    @cached_property
    def _kernel(self) -> tuple[int, float, Array, Array]:
        return self._loss.kernel()

    @cached_property
    def _tilt_gradient(self) -> Array:
        if self._tilt is None:
            return self.problem._zeros()
        return self.problem._design.combine(self._tilt.rows, self._tilt.slopes)

    def _measure(self, theta: Array, scores: Array) -> tuple[float, float, Array]:
        """The value, the best lam, and the losses before clipping at 0, with -inf for rows set aside."""
        unclipped = self._loss.unclipped(scores)
        unclipped[self._dropped] = -np.inf
        total, lam, _ = select(np.maximum(unclipped, 0), self._count, 0)
        if self._tilt is not None:
            total -= self._tilt.offset + (self._tilt.slopes * scores[self._tilt.rows]).sum()
        return float(total) / self._divisor + self.problem._penalty(theta), float(lam), unclipped

    def _value(self, theta: Array, scores: Array) -> float:
        return self._measure(theta, scores)[0]

    def _model(self) -> Model:
        """In centred and scaled variables, so that the solver never sees the data's units."""
        import cvxpy as cp

        problem, anchor = self.problem, self._anchor
        rows = self._kept()
        X, loss = problem._design.dense(rows), self._loss.subset(rows)
        base, unit, size = problem._zeros(), 1.0, 1.0
        if isinstance(loss, Residual):
            # Targets have units too: solve for the change from the anchor, in typical residuals.
            residuals = loss.y - anchor.scores[rows, 0]
            base, unit = anchor.theta, float(np.abs(residuals[~anchor.aside[rows]]).mean()) or 1.0
            loss, size = loss.rescaled(residuals, unit)
        alpha = problem.alpha * unit**2 / size
        centre = np.median(X[~anchor.aside[rows]], axis=0) * problem.fit_intercept
        X = X - centre
        scale = np.sqrt(_bulk_square(X[~anchor.aside[rows]]) + alpha)
        scale[scale == 0] = 1
        X = np.column_stack([X / scale, np.ones((len(X), int(problem.fit_intercept)))])

        V = cp.Variable((X.shape[1], loss.width))
        scores, constraints = X @ V, []
        if loss.width > 1:
            # Several cones use each score; naming the scores keeps X in the program once.
            scores = cp.Variable(scores.shape)
            constraints = [scores == X @ V]
            if problem.fit_intercept:
                constraints.append(cp.sum(V[-1]) == 0)  # a common shift changes no loss
        total = top_sum(loss.expression(scores), self._count)
        offset = 0.0
        if self._tilt is not None:
            tilted, slopes, offset = self._tilt
            total -= cp.sum(cp.multiply(slopes * (unit / size), scores[tilted]))
            offset += (slopes * anchor.scores[tilted]).sum() if loss.regression else 0
        if alpha:
            W = base[:, :-1].T / unit + cp.multiply(1 / scale[:, None], V[: problem.d])
            total += self._divisor / 2 * cp.sum_squares(math.sqrt(alpha) * W)

        def theta() -> Array:
            W = V.value[: problem.d].T / scale
            b = V.value[-1] - (W * centre).sum(axis=1) if problem.fit_intercept else np.zeros(len(W))
            return np.ascontiguousarray(base + unit * np.column_stack([W, b]))

        program = cp.Problem(cp.Minimize(total), constraints)
        return Model(program, theta, size / self._divisor, -offset / self._divisor)
