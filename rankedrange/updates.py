"""Outer steps for `solve(update=...)`. Each is written through the public `State`, as yours would be."""

from collections.abc import Callable

import numpy as np

from ._solver.state import State
from ._support import checks
from ._support.types import Coefficients

__all__ = ["State", "accelerated", "boosted", "extrapolated", "plain", "proximal"]

Update = Callable[[State], Coefficients]
_LONGEST = 1024  # DCA steps. Without a penalty, F can fall along a line for ever


def plain() -> Update:
    """DCA's own step: go to the minimiser of the subproblem. It is what `extrapolate=False` means.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.solve(problem, "newton", update=rr.updates.plain(), init="average").status
    'converged'
    """

    def update(state: State) -> Coefficients:
        found = state.solve()
        return found.coef, found.intercept

    return update


def extrapolated() -> Update:
    """Double DCA's step while F falls. It is the default.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.solve(problem, "newton", update=rr.updates.extrapolated(), init="average").status
    'converged'
    """

    def update(state: State) -> Coefficients:
        found = state.solve()
        best = end = found.coef, found.intercept
        lowest = at_end = state.objective(*end)
        t = 2.0
        while t <= _LONGEST and at_end < state.value:
            value, further = state.along(t)
            if not value < lowest:
                break
            best, lowest, t = further, value, 2 * t
        is_worth_a_pass = best is not end and state.value - lowest > state.tol * abs(state.value)
        return best if is_worth_a_pass and state.objective(*best) < at_end else end

    return update


def boosted(longest: float = 8.0, shrink: float = 0.5, decrease: float = 1e-4) -> Update:
    """Boosted DCA: go on from DCA's point y along its step d, as far as a backtracking line search allows.

    The search tries `longest`, then `shrink` times as much and so on, for a length t with
    F(y + t d) <= F(y) - `decrease` t^2 |d|^2. At a kink there may be none, so it gives up below 0.01.

    References
    ----------
    Aragón Artacho, Fleming and Vuong, "Accelerating the DC algorithm for smooth functions", 2018.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.solve(problem, "newton", update=rr.updates.boosted(), init="average").status
    'converged'
    """
    checks.number("longest", longest, positive=True)
    checks.fraction("shrink", shrink)
    checks.number("decrease", decrease)

    def update(state: State) -> Coefficients:
        found, t = state.solve(), longest
        end = found.coef, found.intercept
        at_end = state.objective(*end)
        length = sum(np.square(new - old).sum() for new, old in zip(end, state.point, strict=True))
        while length and t >= 0.01:
            value, further = state.along(1 + t)
            if value < at_end - decrease * t**2 * length and state.objective(*further) < at_end:
                return further
            t *= shrink
        return end

    return update


def proximal(rho: float) -> Update:
    """Proximal DCA: add (rho / 2) |coef - the current coef|^2 to each subproblem, which makes it easier.

    References
    ----------
    Sun, Sampaio and Candido, "Proximal point algorithm for minimization of DC function", 2003.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.solve(problem, "newton", update=rr.updates.proximal(0.01), init="average").status
    'converged'
    """
    checks.number("rho", rho)

    def update(state: State) -> Coefficients:
        found = state.solve(proximal=rho)
        return found.coef, found.intercept

    return update


def accelerated() -> Update:
    """Accelerated DCA: make the subproblem at Nesterov's extrapolation of the last step, if F is lower there.

    References
    ----------
    Phan, Le and Le Thi, "Accelerated difference of convex functions algorithm and its application to sparse
    binary logistic regression", 2018.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.solve(problem, "newton", update=rr.updates.accelerated(), init="average").status
    'converged'
    """

    def update(state: State) -> Coefficients:
        (coef, intercept), previous, at = state.point, state.previous, None
        if previous is not None:
            momentum = state.iteration / (state.iteration + 3)
            ahead = coef + momentum * (coef - previous[0]), intercept + momentum * (intercept - previous[1])
            if state.objective(*ahead) < state.value:
                at = ahead
        found = state.solve(at)
        return found.coef, found.intercept

    return update
