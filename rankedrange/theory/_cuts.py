"""The verifier's own cuts: for given slopes, the highest linear function of a row's scores that lies below its loss.

Any slopes may be asked for. Those that no cut has are moved to some that one has, so a wrong proposal makes a poor
bound and never a false one. Each function returns the cuts' heights at the given scores, and their slopes.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from .._losses.user import compiled
from .._problems.aorr import AoRRProblem
from .._problems.tkml import TKMLProblem
from .._support.types import Array

Cut = tuple[Array, Array]
_STEPS = 1e-9 * 8.0 ** np.arange(16)  # relative: how far a tangent with a given slope is sought
_BISECTIONS = 20


def _slope_range(problem: AoRRProblem) -> tuple[float, float]:
    delta, q = problem.delta, problem.quantile
    return {
        "hinge": (-1, 0),
        "logistic": (-1, 0),
        "squared_hinge": (-np.inf, 0),
        "squared": (-np.inf, np.inf),
        "huber": (-2 * delta, 2 * delta),
        "absolute": (-1, 1),
        "pinball": (-q, 1 - q),
    }[str(problem.loss)]


def _is_quadratic(problem: AoRRProblem) -> bool:
    return problem.loss in ("squared_hinge", "squared", "huber")


def _users_functions(problem: AoRRProblem) -> list[Callable[[Array], Array]]:
    """The value and the slope, as compiled, since Python raises an error where those overflow."""
    assert not isinstance(problem.loss, str)
    return [np.vectorize(f.ctypes, otypes=[float]) for f in compiled(problem.loss).functions[:2]]


def scalar_slopes(problem: AoRRProblem, z: Array) -> Array:
    """A derivative of the loss at these margins or residuals."""
    if not isinstance(problem.loss, str):
        return _users_functions(problem)[1](z)
    if problem.loss == "logistic":
        return -np.exp(-np.logaddexp(0, z))
    (low, high), shifted = _slope_range(problem), z - (problem.classes is not None)
    return (2 * shifted).clip(low, high) if _is_quadratic(problem) else np.where(shifted < 0, 1.0 * low, high)


def _between_tangents(problem: AoRRProblem, z: Array, wanted: Array) -> Cut:
    """For a user's loss: a mixture of two tangents, whose slopes lie on either side of the one wanted."""
    value, slope = _users_functions(problem)
    side, near, far = np.sign(wanted - slope(z)), z.copy(), z.copy()
    for step in _STEPS:
        short = np.flatnonzero(side * (wanted - slope(far)) > 0)
        trial = z[short] + side[short] * step * (1 + np.abs(z[short]))
        short, trial = short[finite := np.isfinite(value(trial))], trial[finite]
        near[short], far[short] = far[short], trial
    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        is_short = side * (wanted - slope(middle)) > 0
        near, far = np.where(is_short, middle, near), np.where(is_short, far, middle)
    first, last = slope(near), slope(far)
    part = np.divide(wanted - first, last - first, out=np.zeros_like(z), where=last != first).clip(0, 1)
    heights = (1 - part) * (value(near) + first * (z - near)) + part * (value(far) + last * (z - far))
    return heights, first + part * (last - first)


def scalar_cuts(problem: AoRRProblem, z: Array, slopes: Array) -> Cut:
    """Below the loss of a margin or a residual z. The height is the slope times z, less the loss's conjugate."""
    if not isinstance(problem.loss, str):
        heights, found = _between_tangents(problem, z.ravel(), slopes.ravel())
        return heights.reshape(z.shape), found.reshape(z.shape)
    slopes = slopes.clip(*_slope_range(problem))
    if problem.loss == "logistic":
        return slopes * z + entr(-slopes) + entr(1 + slopes), slopes
    return slopes * (z - (problem.classes is not None) - _is_quadratic(problem) * slopes / 4), slopes


def arguments(problem: AoRRProblem, y: Array, f: Array) -> tuple[Array, Array]:
    """The margins or residuals of (n, L) scores, and the sign with which each follows its score."""
    if problem.classes is None:
        return f - y.astype(float)[:, None], np.ones_like(f)
    signs = np.where(y[:, None] == problem.classes[-f.shape[1] :], 1.0, -1.0)
    return signs * f, signs


def _flows(slopes: Array, true: Array, rivals: Array) -> tuple[Array, Array, Array]:
    """Slopes as t (p - q), with t from 0 to 1, and with probabilities p on the rivals and q on the true labels."""
    p, q = slopes.clip(0) * rivals, (-slopes).clip(0) * true
    sums = np.array([side.sum(axis=1, keepdims=True) for side in (p, q)])
    p, q = (p, q) / np.maximum(sums, 1e-300)
    return sums.min(axis=0).clip(0, 1), p, q


def _rival_hinge(f: Array, slopes: Array, true: Array, rivals: Array) -> Cut:
    """Below [1 + the best rival's score - the worst true one]+. That is at least 1 if a true label is a rival."""
    t, p, q = _flows(slopes, true, rivals)
    return np.maximum(t[:, 0], (true & rivals).any(axis=1)) + (t * (p - q) * f).sum(axis=1), t * (p - q)


def _pairs(f: Array, slopes: Array, true: Array, rivals: Array) -> Cut:
    """Log-sum-exp is at least the mean plus the entropy, here with t p_j q_y on each pair and 1 - t on none."""
    t, p, q = _flows(slopes, true, rivals)
    return (t * ((p - q) * f + entr(p) + entr(q))).sum(axis=1) + (entr(t) + entr(1 - t))[:, 0], t * (p - q)


def aorr_cuts(problem: AoRRProblem, y: Array, f: Array, slopes: Array) -> Cut:
    if f.shape[1] == 1 or problem.loss not in ("hinge", "logistic"):
        z, signs = arguments(problem, y, f)
        heights, slopes = scalar_cuts(problem, z, signs * slopes)
        return heights.sum(axis=1), signs * slopes
    own, f = y[:, None] == problem.classes, f - f.max(axis=1, keepdims=True)
    if problem.loss == "hinge":
        return _rival_hinge(f, slopes, own, ~own)
    p = (slopes + own).clip(1e-300)
    p /= p.sum(axis=1, keepdims=True)
    return ((p - own) * f + entr(p)).sum(axis=1), p - own


def label_pools(problem: TKMLProblem, Y: Array) -> list[tuple[Array, Array]]:
    """The labels that each row ranks against each other, as masks, and how many of each lead."""
    if problem.loss == "hinge":
        return [(np.ones_like(Y), np.full((len(Y), 1), problem.k))]
    wanted = np.minimum(Y.sum(axis=1, keepdims=True), problem.k)
    return [(Y, wanted), (~Y, problem.k - wanted)]


def leading_labels(problem: TKMLProblem, Y: Array, f: Array) -> Array:
    """Mask of the k labels in each row that a subproblem takes to lead, if it is made at these scores."""
    leading = np.zeros_like(Y)
    for pool, count in label_pools(problem, Y):
        best = np.argsort(np.where(pool, -f, np.inf), axis=1)[:, : problem.k]
        leading[np.arange(len(Y))[:, None], best] |= np.arange(problem.k) < count
    return leading


def tkml_cuts(problem: TKMLProblem, Y: Array, leading: Array, f: Array, slopes: Array) -> Cut:
    """Below the convex loss that is left once the `leading` labels are fixed."""
    f = f - f.max(axis=1, keepdims=True)
    if problem.loss == "hinge":
        return _rival_hinge(f, slopes, Y, ~leading)
    return _pairs(f, slopes, Y & leading, ~Y & ~leading)
