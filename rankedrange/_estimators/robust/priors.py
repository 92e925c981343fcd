"""The most probable parameters of a small model, under independent normal priors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from ..._support.types import Array

_SEARCH = {"maxiter": 100, "gtol": 0.05, "ftol": 1e-7}  # to about a twentieth of a standard error
_LEAST_EXPONENT = -50.0  # smaller powers would lead to subnormal numbers in float32, which are slow


class Prior(NamedTuple):
    """A normal prior on an array of parameters, which has the shape of `mean`."""

    mean: Array
    sd: Array | float
    information: Array | float = 0.0  # roughly the loss's curvature in each; it only scales the search
    least: float = -np.inf


def most_probable(
    loss: Callable[..., tuple[float, Sequence[Array]]], priors: Sequence[Prior]
) -> tuple[list[Array], float]:
    """The parameters, and their log likelihood less the priors' penalty.

    `loss` takes one array for each prior, and gives the negative log likelihood and its gradient in each.
    """
    mean, sd, information, least = (
        np.concatenate([np.broadcast_to(prior[field], prior.mean.shape).ravel() for prior in priors])
        for field in range(len(Prior._fields))
    )
    unit, ends = (information + sd**-2) ** -0.5, np.cumsum([prior.mean.size for prior in priors])

    def parameters(point: Array) -> list[Array]:
        parts = np.split(mean + unit * point, ends[:-1])
        return [part.reshape(prior.mean.shape) for part, prior in zip(parts, priors, strict=True)]

    def objective(point: Array) -> tuple[float, Array]:
        value, gradients = loss(*parameters(point))
        deviations = point * unit / sd
        gradient = np.concatenate([np.ravel(each) for each in gradients]) + deviations / sd
        return value + deviations @ deviations / 2, gradient * unit

    bounds = Bounds((least - mean) / unit)
    found = minimize(objective, 0 * mean, jac=True, method="L-BFGS-B", bounds=bounds, options=_SEARCH)
    return parameters(found.x), -found.fun


def softmax(scores: Array, out: Array | None = None) -> Array:
    """The softmax over the classes, in (..., L, n) scores. SciPy's is slower, and cannot work in place."""
    powers = np.subtract(scores, scores.max(axis=-2, keepdims=True), out=out)
    np.exp(powers.clip(_LEAST_EXPONENT, 0, out=powers), out=powers)
    powers /= powers.sum(axis=-2, keepdims=True)
    return powers
