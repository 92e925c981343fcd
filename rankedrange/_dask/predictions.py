"""Lazy predictions, and measures of them that leave the rows where they are."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from .._support.types import Array
from . import blocks, cluster


def _predicted(block: Any, number: int, theta: Array, finish: Callable[[Array], Array]) -> Array:
    return finish(blocks.scores(block, number, theta))


def lazy(X: Any, theta: Array, finish: Callable[[Array], Array]) -> Any:
    """`finish` of each block's (rows, L) scores, as a Dask array."""
    parts, d, _ = blocks.feature_blocks(X)
    if d != theta.shape[1] - 1:
        raise ValueError(f"X has {d} features: the model needs {theta.shape[1] - 1}.")
    example = finish(np.zeros((1, len(theta))))
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    predicted = cluster.each(
        _predicted, parts, range(len(parts)), theta=np.ascontiguousarray(theta), finish=finish
    )
    return blocks.as_array(predicted, sizes, example.dtype, example.shape[1:])


def _moments(predicted: Array, y: Array, weights: Any, classify: bool) -> tuple[float, ...]:
    """The weight; and that of the right rows, or else the sums of squared errors, y's mean, and y's spread."""
    weights = np.broadcast_to(weights, y.shape)
    if classify or not weights.any():
        return weights.sum(), weights @ (predicted == y), 0.0, 0.0
    mean = np.average(y, weights=weights)
    return weights.sum(), weights @ np.square(y - predicted), mean, weights @ np.square(y - mean)


def score(predicted: Any, y: Any, sample_weight: Any, classify: bool) -> float:
    """Accuracy, or the coefficient of determination."""
    parts, sizes = cluster.measured(blocks.vector_blocks("the predictions", predicted))

    def lined_up(name: str, values: Any) -> cluster.Blocks:
        return blocks.aligned(name, *cluster.measured(blocks.vector_blocks(name, values)), sizes)

    weights = [1.0] * len(parts) if sample_weight is None else lined_up("sample_weight", sample_weight)
    total, errors, means, spreads = np.transpose(
        cluster.gathered(cluster.each(_moments, parts, lined_up("y", y), weights, classify=classify))
    )
    if classify:
        return float(errors.sum() / total.sum())
    spread = spreads.sum() + total @ np.square(means - np.average(means, weights=total))
    return float(1 - errors.sum() / spread) if spread else float(errors.sum() == 0)
