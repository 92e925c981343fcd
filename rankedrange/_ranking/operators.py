"""The ranked-range operators on arrays that users call, and the top-k measures."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._support import checks, reading
from .._support.types import Array, MatrixLike
from .selection import largest, select
from .spectrum import Spectrum, checked_spectrum


def label_losses(Y: Array, scores: Array) -> Array:
    """s_j = [1 + f_j - min over true y of f_y]+, all 0 in a row with no true label."""
    return np.maximum(1 + (scores - np.where(Y, scores, np.inf).min(axis=-1, keepdims=True)), 0)


def top_k_hits(Y: Array, scores: Array, k: int) -> Array:
    return (largest(scores, k) & Y).sum(axis=-1) == np.minimum(Y.sum(axis=-1), k)


def _axis_last(name: str, array: Array, axis: int) -> Array:
    if not checks.is_count(axis) or not -array.ndim <= axis < array.ndim:
        raise ValueError(f"axis={axis!r} is not an axis of {name}, which has shape {array.shape}.")
    if array.shape[axis] == 0:
        raise ValueError(f"{name} has shape {array.shape}: it needs at least one value along axis {axis}.")
    return np.moveaxis(array, axis, -1)


def _checked_range(values: ArrayLike, k: float, m: float, axis: int) -> tuple[Array, int, int]:
    array = _axis_last("values", checks.finite("values", values), axis)
    return array, *checks.rank_range(k, m, array.shape[-1])


def labels_and_scores(Y: MatrixLike, scores: ArrayLike, axis: int = -1) -> tuple[Array, Array]:
    """A boolean label array and float scores of one shape, with labels on the last axis."""
    given = checks.finite("scores", scores)
    f = _axis_last("scores", given, axis)
    if f.size == 0:
        raise ValueError(f"scores has shape {given.shape}: it needs at least one row.")
    Y = reading.matched("Y", Y, reading.column_names(scores), "the scores")
    shape = np.shape(Y)
    if shape == given.shape:
        return np.moveaxis(checks.label_matrix("Y", Y), axis, -1), f
    if shape != f.shape[:-1]:
        raise ValueError(
            f"Y has shape {shape}: it must be a 0/1 array of the scores' shape, {given.shape}, "
            f"or class indices of shape {f.shape[:-1]}."
        )
    index = checks.finite("Y", Y)
    truth = index[..., None] == np.arange(f.shape[-1])
    if not truth.any(axis=-1).all():
        raise ValueError(
            f"Y holds {index[~truth.any(axis=-1)][0]:g}: class indices must be integers "
            f"from 0 to {f.shape[-1] - 1}."
        )
    return truth, f


def sorr(values: ArrayLike, k: float, m: float = 0, axis: int = -1) -> Any:
    """Sum of ranked range: the (m+1)-th to the k-th largest values.

    Parameters
    ----------
    values : array_like
        Finite numbers.
    k, m : int or float
        Counts when integers, shares of the axis when floats. 0 <= m < k <= n.
    axis : int
        The axis to rank along; the result lacks it.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import rankedrange as rr
    >>> float(rr.sorr([5, 100, 1, 3], k=3, m=1))
    8.0
    """
    return select(*_checked_range(values, k, m, axis))[0]


def aorr(
    values: ArrayLike, k: float, m: float = 0, axis: int = -1, *, spectrum: Spectrum | None = None
) -> Any:
    """Average of ranked range: `sorr` divided by k - m. With a `Spectrum`, its weighted average of those ranks.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import rankedrange as rr
    >>> float(rr.aorr([5, 100, 1, 3], k=1.0, m=0.25))
    3.0
    """
    array, k, m = _checked_range(values, k, m, axis)
    if (shape := checked_spectrum(spectrum)) is None:
        return select(array, k, m)[0] / (k - m)
    return np.sort(array)[..., ::-1][..., m:k] @ shape.weights(k - m)


def tkml_loss(Y: MatrixLike, scores: ArrayLike, k: int, axis: int = -1) -> Any:
    """The top-k multi-label loss of each row: the (k+1)-th largest of [1 + f_j - min_y f_y]+.

    Parameters
    ----------
    Y : array_like or sparse matrix
        0/1 labels of the shape of `scores`, or one class index for each row.
    scores : array_like of shape (n, L)
        One for each label.
    k : int
        1 <= k < L.
    axis : int
        The axis of `scores` that runs over labels.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.tkml_loss([0, 2], [[3.0, 1.0, 0.0], [3.0, 1.0, 0.0]], k=1)
    array([0., 2.])
    """
    truth, f = labels_and_scores(Y, scores, axis)
    k = checks.label_count(k, f.shape[-1], f.shape[-1] - 1)
    return select(label_losses(truth, f), k + 1, k)[0]


def top_k_accuracy(Y: MatrixLike, scores: ArrayLike, k: int, axis: int = -1) -> float:
    """The share of rows whose top k labels are all true, or include all the true ones.

    Arguments are as for `tkml_loss`, and k may equal L. Exactly k labels are predicted: among
    tied scores the lower index wins, so a constant model earns nothing from its ties.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.top_k_accuracy([0, 2], [[3.0, 1.0, 0.0], [3.0, 1.0, 0.0]], k=2)
    0.5
    """
    truth, f = labels_and_scores(Y, scores, axis)
    return float(top_k_hits(truth, f, checks.label_count(k, f.shape[-1], f.shape[-1])).mean())


def precision_at_k(Y: MatrixLike, scores: ArrayLike, k: int, axis: int = -1) -> float:
    """The share of the rows' top k labels that are true. Arguments and ties are as for `top_k_accuracy`.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.precision_at_k([[1, 0, 1], [0, 0, 1]], [[3.0, 1.0, 2.0], [3.0, 1.0, 2.0]], k=2)
    0.75
    """
    truth, f = labels_and_scores(Y, scores, axis)
    return float(
        (largest(f, checks.label_count(k, f.shape[-1], f.shape[-1])) & truth).sum(axis=-1).mean() / k
    )
