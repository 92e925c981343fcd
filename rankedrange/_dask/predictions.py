"""Lazy predictions, and measures of them that leave the rows where they are."""

from collections.abc import Callable
from typing import NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike

from .._support.types import Array, MatrixLike
from . import blocks, cluster
from .blocks import Collection, row_blocks
from .cluster import Blocks
from .sources import Source, feature_names
from .table import checked_weights

Finish = Callable[[Array], Array]  # from (rows, L) scores to predictions
# From y and predictions to y, checked, and each row's error.
Errors = Callable[[Array, Array], tuple[Array, Array]]


def _check_features(X: Collection, theta: Array) -> None:
    feature_names(X)
    if X.shape[1] != theta.shape[1] - 1:
        raise ValueError(f"X has {X.shape[1]} features: the model needs {theta.shape[1] - 1}.")


def _predicted(block: MatrixLike, number: int, theta: Array, finish: Finish) -> Array:
    return finish(blocks.scores(blocks.numbers(block), number, theta))


def _predictions(parts: Blocks, theta: Array, finish: Finish) -> Blocks:
    return cluster.each(
        _predicted, parts, range(len(parts)), theta=np.ascontiguousarray(theta), finish=finish
    )


def lazy(X: Collection, theta: Array, finish: Finish) -> da.Array:
    """`finish` of each block's (rows, L) scores, as a Dask array."""
    _check_features(X, theta)
    parts, example = row_blocks(X), finish(np.zeros((1, len(theta))))
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    return blocks.as_array(_predictions(parts, theta, finish), sizes, example.dtype, example.shape[1:])


class Moments(NamedTuple):
    """Weighted, over some rows."""

    weight: float
    error: float  # summed
    mean: float  # of y, and
    spread: float  # its summed squares about that mean


def _moments(predicted: Array, y: Array, given: Array | float, number: int, errors: Errors) -> Moments:
    weights = np.broadcast_to(checked_weights(given, number), y.shape)
    if len(y) == 0:
        return Moments(0, 0, 0, 0)
    try:
        values, wrong = errors(y, predicted)
    except ValueError as error:
        raise ValueError(f"In block {number}, {error}") from None
    mean = values[0] + weights @ (values - values[0]) / (weights.sum() or 1)  # exact if y is constant
    return Moments(weights.sum(), weights @ wrong, mean, weights @ np.square(values - mean))


def _fingerprint(block: MatrixLike) -> int:
    return blocks.fingerprint(blocks.numbers(block))


def moments(
    X: Collection, y: ArrayLike, sample_weight: ArrayLike | None, theta: Array, finish: Finish, errors: Errors
) -> Moments:
    """Of the predictions' errors, and of y."""
    _check_features(X, theta)
    source = Source.of(X, y, sample_weight)
    parts, numbers = source.X, range(len(source.X))
    if not source.paired:  # then only an order that repeats can be y's, which takes a second read to see
        parts = cluster.each(
            blocks.unchanged, parts, numbers, cluster.gathered(cluster.each(_fingerprint, parts))
        )
    predicted, source = source.read_with(_predictions(parts, theta, finish))
    columns = predicted, *source.lined_up(cluster.lengths(predicted)), numbers
    weights, error, means, spreads = np.transpose(
        cluster.gathered(cluster.each(_moments, *columns, errors=errors))
    )
    if not weights.any():
        raise ValueError("No row has any weight: at least one is needed for a score.")
    first = means[weights.argmax()]
    mean = first + np.average(means - first, weights=weights)
    return Moments(weights.sum(), error.sum(), mean, spreads.sum() + weights @ np.square(means - mean))
