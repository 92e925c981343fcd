"""Trying a user's loss on a grid, so that a mistake in it is named before any fit goes wrong."""

from collections.abc import Callable

import numpy as np

from .._support.types import Array, Expression

Vectorised = Callable[[Array], Array]

# Fine where margins lie, and on to where exp(z) is still a number.
_SIZES = np.concatenate([np.arange(1, 251) / 50, np.geomspace(5.1, 300, 50)])
GRID = np.concatenate([-_SIZES[::-1], [0], _SIZES])
_FINITE_WITHIN = 20  # further out, a loss may overflow
_SLACK = 1e-7  # for the rounding in a user's formula
_MOST_KINKS = 100  # each costs every row of every Newton step
_NUDGE = 1e-5  # the half-width of the difference quotient that a curvature is held against


def _refuse(faulty: Array, z: Array, fault: Callable[[int], str]) -> None:
    """Raise for the faulty point nearest to 0, if there is one."""
    if faulty.any():
        raise ValueError(f"The loss {fault(int(np.where(faulty, np.abs(z), np.inf).argmin()))}.")


def check(
    value: Vectorised,
    slope: Vectorised,
    curvature: Vectorised | None,
    expression: Callable[[Expression], Expression] | None,
) -> None:
    with np.errstate(all="ignore"):
        s, a = value(GRID), slope(GRID)
        usable = np.isfinite(s) & np.isfinite(a)
        _refuse(
            ~usable & (np.abs(GRID) <= _FINITE_WITHIN),
            GRID,
            lambda i: f"is not finite: at {GRID[i]:g} its value is {s[i]:g} and its slope {a[i]:g}",
        )
        z, s, a = GRID[usable], s[usable], a[usable]
        _refuse(
            s < -1e-12,
            z,
            lambda i: f"is negative: value({z[i]:g}) = {s[i]:g}. Add a constant, or clip it at 0",
        )
        _check_shape(z, s, a)
        if curvature is not None:
            _check_curvature(z, slope, curvature)
        if expression is not None:
            _check_expression(z, s, expression)


def _check_shape(z: Array, s: Array, a: Array) -> None:
    """A convex function's chords get steeper, and each lies between the slopes at its ends."""
    chords = np.diff(s) / np.diff(z)
    slack = _SLACK * (np.abs(chords) + np.minimum(s[1:], s[:-1]) + np.abs(chords[np.abs(z[1:]) < 2]).max())
    _refuse(
        chords[:-1] - chords[1:] > slack[1:] + slack[:-1],
        z[1:-1],
        lambda i: (
            f"is not convex: it bends downwards at {z[i + 1]:g}. A range over a convex loss already caps it"
        ),
    )
    _refuse(
        (a[:-1] > chords + slack) | (a[1:] < chords - slack),
        z[1:],
        lambda i: (
            f"is at odds with its slope: from {z[i]:g} to {z[i + 1]:g} its value changes at the rate "
            f"{chords[i]:.4g}, but slope gives {a[i]:.4g} and {a[i + 1]:.4g}"
        ),
    )


def _check_curvature(z: Array, slope: Vectorised, curvature: Vectorised) -> None:
    z = z[:-1] + np.diff(z) / np.pi  # off the round numbers, where kinks lie
    given, measured = curvature(z), (slope(z + _NUDGE) - slope(z - _NUDGE)) / (2 * _NUDGE)
    _refuse(
        ~np.isclose(given, measured, rtol=1e-2, atol=1e-6 * (np.abs(slope(z)) + 1))
        & (np.abs(z) <= _FINITE_WITHIN),
        z,
        lambda i: (
            f"is at odds with its curvature: at {z[i]:.4g} its slope grows by {measured[i]:.4g}, not {given[i]:.4g}"
        ),
    )


def _check_expression(z: Array, s: Array, expression: Callable[[Expression], Expression]) -> None:
    import cvxpy as cp

    try:
        made = expression(cp.Variable(len(z), value=z))
        convex, given = made.is_convex(), np.asarray(made.value, dtype=float)
    except Exception as error:  # it is the user's code
        raise ValueError(f"The loss's expression fails on a cvxpy vector: {error!r}") from error
    if given.shape != z.shape or not convex:
        raise ValueError(
            "The loss's expression must give one loss for each entry, and be convex by cvxpy's rules."
        )
    _refuse(
        ~np.isclose(given, s, rtol=1e-6, atol=1e-9) & (np.abs(z) <= _FINITE_WITHIN),
        z,
        lambda i: (
            f"is at odds with its expression: at {z[i]:g}, value gives {s[i]:.6g} and expression {given[i]:.6g}"
        ),
    )


def kinks(slope: Vectorised) -> Array:
    """For each jump in the slope, the last argument before it and its size. They are found by bisection."""
    sizes = np.append(np.finfo(float).tiny, np.geomspace(1e-9, 1e15, 97))
    edges = np.concatenate([-sizes[::-1], [0], sizes])
    found: list[tuple[float, float]] = []
    left, right = edges[:-1], edges[1:]
    with np.errstate(all="ignore"):
        while len(left) and len(found) < _MOST_KINKS:
            low, high = left, right
            for _ in range(64):  # a jump makes its half rise the more
                middle = low + (high - low) / 2
                upper = slope(high) - slope(middle) > slope(middle) - slope(low)
                low, high = np.where(upper, middle, low), np.where(upper, high, middle)
            jump = slope(high) - slope(low)
            real = jump > _SLACK * (np.abs(slope(high)) + np.abs(slope(np.array([-1.0, 1.0]))).sum())
            found += list(zip(low[real], jump[real], strict=True))
            left, right = np.append(left[real], high[real]), np.append(low[real], right[real])
    return np.array(found).reshape(-1, 2)
