"""A ranked range of losses that a Python function computes. Nothing is known of them, so nothing is bounded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.design import read_only
from .._ranking.arguments import checked_ranking
from .._ranking.base import Ranking
from .._ranking.spectrum import Spectrum, checked_spectrum
from .._support import checks, reading
from .._support.types import Array
from .base import Problem
from .objective import UserObjective
from .points import Resolution, RowPoint
from .resolution import ROUNDING, spread_of
from .subproblem import Descent, Evaluation, RowSubproblem

Losses = Callable[[Array], ArrayLike]
Weighted = Callable[[Array, Array], ArrayLike]


class FunctionError(ValueError):
    """A user's function has returned something unusable. Within a step, this ends the solve at the last good point."""


def returned(name: str, value: ArrayLike, shape: tuple[int, ...] | None, finite: bool = True) -> Array:
    """A copy in float64 of what the function of this name gave, since the function may use its array again."""
    array = np.array(reading.numbers(f"What {name} returned", value), dtype=float)
    if shape is not None and array.shape != shape:
        raise FunctionError(f"{name} returned shape {array.shape}, where {shape} is needed")
    if finite and not np.isfinite(array).all():
        raise FunctionError(f"{name} returned NaN or an infinity")
    return array


class FunctionProblem(Problem):
    """Minimise the average of the losses ranked m + 1 to k, for any model that you give as functions.

    The model `theta` is an array of any shape, and becomes `result.coef`. No bound is known, so a result has no gap.

    Parameters
    ----------
    losses : function (theta) -> (n,)
        They may be negative, and need not be convex. Add any penalty to each.
    start : array, or function (rng) -> array
        The first theta. `n_starts` draws further ones from a function.
    k, m : int or float
        Counts when integers, shares of n when floats.
    refit : function (theta, weights) -> theta, optional
        Gives a theta that lowers `weights @ losses(theta)`. A step is one call, so it may keep to any constraints.
        It is enough where only the largest losses are left out or weigh less.
    gradient : function (theta, weights) -> array like theta, optional
        The gradient of `weights @ losses(theta)`, for L-BFGS. It serves any range or spectrum.
    sample_weight : array of shape (n,), optional
        A row of weight 3 counts as three rows.
    spectrum : Spectrum, optional
        Weights on the ranks m + 1 to k.

    Attributes
    ----------
    n, k, m : int
        The number of losses, and k and m as counts, or with weights as amounts.
    loss_function : function
        The argument `losses`.
    groups : None
        It ranks single losses.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> x = np.array([1.0, 2, 3, 50])
    >>> mean = lambda centre, weights: np.average(x, weights=weights)
    >>> float(rr.solve(rr.FunctionProblem(lambda centre: (x - centre) ** 2, 0, m=1, refit=mean)).coef)
    2.0
    """

    k: float
    m: float
    loss_function: Losses
    sample_weight: Array | None

    def __init__(
        self,
        losses: Losses,
        start: ArrayLike | Callable[[np.random.Generator], ArrayLike],
        k: float = 1.0,
        m: float = 0,
        *,
        refit: Weighted | None = None,
        gradient: Weighted | None = None,
        sample_weight: ArrayLike | None = None,
        spectrum: Spectrum | None = None,
    ) -> None:
        for name, function in {"losses": losses, "refit": refit, "gradient": gradient}.items():
            if not (callable(function) or (function is None and name != "losses")):
                raise ValueError(f"{name} is a {type(function).__name__}: it must be a function.")
        if refit is None and gradient is None:
            raise ValueError("There is no way to lower the losses: give refit or gradient.")
        first = returned("start", start(np.random.default_rng(0)) if callable(start) else start, None)
        values = returned("losses, at the start,", losses(first.copy()), None)
        if values.ndim != 1 or not values.size:
            raise ValueError(f"losses returned shape {values.shape}: it must return one number for each row.")
        weights = checks.row_weights("sample_weight", sample_weight, len(values))
        ranking = checked_ranking(len(values), k, m, weights, None, checked_spectrum(spectrum), "")
        if gradient is None and not ranking.fixes_shares:
            raise ValueError(
                "refit cannot serve this range: it lowers a sum with fixed weights, which leaves the losses past "
                "rank k free to rise. Use k=1.0 and no spectrum that favours the large losses, or give gradient."
            )
        usable, draw = refit if ranking.fixes_shares else None, start if callable(start) else None
        self._freeze(
            FunctionObjective(losses, usable, gradient, first, draw, ranking),
            k=ranking.k,
            m=ranking.m,
            loss_function=losses,
            start=draw or read_only(first),
            refit=refit,
            gradient=gradient,
            sample_weight=None if weights is None else read_only(weights),
            spectrum=spectrum,
        )

    def __repr__(self) -> str:
        sizes = f"n={self.n}, k={self.k}, m={self.m}, shape={self._function.first.shape}"
        return f"FunctionProblem({sizes}{self._spectrum_text()})"


@dataclass(frozen=True, eq=False)
class FunctionObjective(UserObjective):
    """The functions get copies, which they may change."""

    losses: Losses
    refit: Weighted | None
    gradient: Weighted | None
    first: Array
    draw: Callable[[np.random.Generator], ArrayLike] | None
    ranking: Ranking
    problem: Any = None

    has_bounds = False

    @property
    def convex(self) -> bool:
        return False

    @property
    def is_free(self) -> bool:
        return self.refit is None

    @property
    def pass_cost(self) -> float:
        return self.ranking.n * self.first.size

    def pack(self, coef: ArrayLike, intercept: ArrayLike) -> Array:
        theta = np.array(checks.finite("coef", coef), dtype=float)
        if theta.shape != self.first.shape or np.any(intercept):
            raise ValueError(
                f"coef has shape {theta.shape}: it must have shape {self.first.shape}, with intercept 0."
            )
        return theta

    def losses_at(self, theta: Array) -> Array:
        """They may be NaN, since a trial step can leave the model's domain."""
        return returned("losses", self.losses(np.array(theta)), (self.ranking.n,), finite=False)

    def gradient_at(self, theta: Array, weights: Array) -> Array:
        assert self.gradient is not None
        return returned("gradient", self.gradient(np.array(theta), weights.astype(float)), self.first.shape)

    def point(self, theta: Array, scores: Array | None = None) -> RowPoint:
        """The losses stand in for `scores`."""
        losses = self.losses_at(theta) if scores is None else scores
        mean, lam, lam_hat = self.ranking.rank(losses) if np.isfinite(losses).all() else (np.inf,) * 3
        return RowPoint(theta, losses, losses, mean, lam, lam_hat, self.ranking)

    def along(self, start: RowPoint, end: RowPoint, t: float) -> RowPoint:
        with np.errstate(all="ignore"):
            return self.point(start.theta + t * (end.theta - start.theta))

    def resolution(self, point: RowPoint) -> Resolution:
        kept = point.losses[~point.aside & (self.ranking.weights > 0)]
        return Resolution(min(abs(point.objective), spread_of(kept)), ROUNDING * float(np.abs(kept).mean()))

    def is_separated(self, point: RowPoint) -> bool:
        return False

    def pulled_to(self, centre: Array, strength: float) -> "FunctionObjective":
        """With a proximal term, which `refit` knows nothing of."""
        if self.gradient is None:
            raise ValueError(
                "A proximal term needs the losses' gradient: give gradient, or use another update."
            )
        return replace(
            self,
            losses=lambda theta: self.losses_at(theta) + strength / 2 * np.square(theta - centre).sum(),
            gradient=lambda theta, weights: (
                self.gradient_at(theta, weights) + strength * weights.sum() * (theta - centre)
            ),
            refit=None,
        )

    def check_surrogate(self, surrogate: str) -> None:
        super().check_surrogate(surrogate)
        if surrogate == "linearize" and self.gradient is None:
            raise ValueError(
                "surrogate='linearize' needs the losses' tangents: give gradient, or use 'trim'."
            )

    def subproblem(
        self, anchor: RowPoint, surrogate: str = "trim", descent: Descent | None = None
    ) -> "FunctionSubproblem":
        return FunctionSubproblem(self, anchor, surrogate, descent)


class FunctionSubproblem(RowSubproblem):
    """A tangent lies below a loss only if that is convex. So "trim" subtracts the losses themselves in their place."""

    objective: FunctionObjective

    @cached_property
    def _subtracted(self) -> Array:
        return self.majorant.linearized.astype(float)

    @cached_property
    def linear_term(self) -> Array:
        if self.surrogate == "trim":
            return np.zeros(self.anchor.theta.shape)
        return self.objective.gradient_at(self.anchor.theta, self._subtracted)

    def subtracted(self, theta: Array, losses: Array) -> float:
        if self.surrogate == "trim":
            return float(self._subtracted @ losses)
        return float(
            self._subtracted @ self.anchor.losses + np.vdot(self.linear_term, theta - self.anchor.theta)
        )

    def _evaluate(self, theta: Array) -> Evaluation:
        losses = self.anchor.losses if theta is self.anchor.theta else self.objective.losses_at(theta)
        if not np.isfinite(losses).all():
            return Evaluation(theta, losses, np.inf, np.nan, losses)
        total, lam = self.top.of(losses)
        value = (total - self.subtracted(theta, losses)) / self.divisor
        return Evaluation(theta, losses, value, lam, np.where(self.top.kept, losses, -np.inf))

    def gradient_for(self, theta: Array, shares: Array) -> Array:
        """With the ranking held at these shares."""
        weights = shares - self._subtracted if self.surrogate == "trim" else shares
        return (self.objective.gradient_at(theta, weights) - self.linear_term) / self.divisor

    def subgradient(self, theta: Array) -> Array:
        if self.objective.gradient is None:
            raise ValueError("This FunctionProblem was given no gradient.")
        return self.gradient_for(theta, self.top.shares(self.evaluate(theta).unclipped))
