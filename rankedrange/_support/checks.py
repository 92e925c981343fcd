"""Argument checks. Each error names the argument, its value and what is allowed. Data come through `reading`."""

import math
from collections.abc import Collection
from contextlib import suppress
from numbers import Integral, Real
from typing import TypeGuard

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from . import reading
from .reading import RowKeys
from .reading import in_memory as in_memory
from .reading import is_dask as is_dask
from .reading import same_rows as same_rows
from .reading import vector as vector
from .types import Array, Matrix, MatrixLike

_FIRST_ROWS = 1000  # enough to show any class that is not rare
_FROM_LISTS = "If it lists each row's tags, convert it with scikit-learn's MultiLabelBinarizer."


class NotFinite(ValueError):
    """A matrix holds NaN or infinity."""


def is_count(value: object) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_real(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


def choice(name: str, value: object, allowed: Collection[str], also: str = "") -> str:
    if not isinstance(value, str) or value not in allowed:
        names = ", ".join(map(repr, allowed))
        raise ValueError(f"{name}={value!r} is unknown: it must be one of {names}{also and ', or ' + also}.")
    return value


def integer(name: str, value: object, least: int) -> int:
    if not is_count(value) or value < least:
        raise ValueError(f"{name}={value!r} is not allowed: it must be an integer, at least {least}.")
    return int(value)


def number(name: str, value: object, *, positive: bool = False) -> float:
    if not _is_real(value) or not 0 <= value < math.inf or (positive and value == 0):
        bound = "above 0" if positive else "at least 0"
        raise ValueError(f"{name}={value!r} is not allowed: it must be a finite number, {bound}.")
    return float(value)


def fraction(name: str, value: object) -> float:
    if not _is_real(value) or not 0 < value < 1:
        raise ValueError(f"{name}={value!r} is not allowed: it must lie between 0 and 1.")
    return float(value)


def ratio(name: str, value: object) -> float:
    if not _is_real(value) or not 0 <= value <= 1:
        raise ValueError(f"{name}={value!r} is not allowed: it must be a number from 0 to 1.")
    return float(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name}={value!r} is not allowed: it must be True or False.")
    return bool(value)


def generator(random_state: object) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    if is_count(random_state) and random_state >= 0:
        return np.random.default_rng(int(random_state))
    raise ValueError(
        f"random_state={random_state!r} is not allowed: it must be None, an integer at least 0, "
        "or a NumPy Generator or RandomState."
    )


def count(name: str, value: object, n: int) -> int:
    """An integer as it is; a float as a share of n, rounded to the nearest count."""
    if is_count(value) and value >= 0:
        return int(value)
    if isinstance(value, float | np.floating) and 0 <= value <= 1:
        return math.floor(round(float(value) * n, 6) + 0.5)
    raise ValueError(
        f"{name}={value!r} is not allowed: it must be a count (an integer, at least 0) "
        "or a share (a float from 0 to 1)."
    )


def amount(name: str, value: object, total: float, whole: bool) -> float:
    """`count`, for rows with weights. A share is rounded only if they are `whole`, and so stand for repeated rows."""
    rounded = count(name, value, round(total))
    return float(value) * total if isinstance(value, float | np.floating) and not whole else rounded


def are_whole(weights: Array) -> bool:
    return bool((weights == np.round(weights)).all())


def row_weights(name: str, values: object, rows: RowKeys | int) -> Array | None:
    """A copy, or None if none are given. One number stands for all rows."""
    if values is None:
        return None
    n, labels = rows if isinstance(rows, RowKeys) else RowKeys(rows)
    reading.check_order(name, values, labels)
    weights = np.array(finite(name, np.full(n, values) if isinstance(values, Real) else values))
    if weights.shape != (n,):
        raise ValueError(
            f"{name} has shape {weights.shape}: it must have one weight for each of the {n} rows."
        )
    if weights.min() < 0:
        raise ValueError(f"{name}[{weights.argmin()}] is {weights.min():g}: no weight may be negative.")
    if not weights.any():
        raise ValueError(f"{name} holds only zeros: at least one weight must be non-zero.")
    return weights


def rank_range(k: object, m: object, n: int, prefix: str = "") -> tuple[int, int]:
    """The counts (k, m), with 0 <= m < k <= n."""
    k_name, m_name = prefix + "k", prefix + "m"
    k_count, m_count = count(k_name, k, n), count(m_name, m, n)
    if m_count < k_count <= n:
        return k_count, m_count
    k_text = f"{k_name}={k}" + ("" if is_count(k) else f" ({k_count} of {n})")
    m_text = f"{m_name}={m}" + ("" if is_count(m) else f" ({m_count} of {n})")
    rule = f"the range needs 0 <= {m_name} < {k_name} <= n = {n}."
    if k_count > n:
        raise ValueError(f"{k_text} is too large: {rule}")
    hint = (
        f" The integer {k_name}=1 is one row; write {k_name}=1.0 for all of them."
        if k == 1 == k_count
        else ""
    )
    raise ValueError(f"{m_text} must be less than {k_text}: {rule}{hint}")


def label_count(k: object, labels: int, most: int) -> int:
    if not is_count(k) or not 1 <= k <= most:
        raise ValueError(
            f"k={k!r} is not allowed: with L = {labels} labels it must be an integer from 1 to {most}."
        )
    return int(k)


def finite(name: str, values: object) -> Array:
    """`values` as float64, without NaN or infinity."""
    array = reading.numbers(name, values).astype(np.float64, copy=False)
    if not np.isfinite(array).all():
        where = tuple(np.argwhere(~np.isfinite(array))[0])
        index = ", ".join(map(str, where))
        raise ValueError(f"{name}[{index}] is {array[where]}: {name} must hold no NaN or infinity.")
    return array


def validation_pair(value: object) -> None:
    if not isinstance(value, tuple | list) or len(value) not in (2, 3):
        raise ValueError(
            f"validation is a {type(value).__name__}: it must be (X, y), (X, y, weights) or None."
        )


def dense(values: MatrixLike) -> Array:
    return values.toarray() if isinstance(values, sp.sparray | sp.spmatrix) else np.asarray(values)


def distinct(labels: Array) -> Array:
    """`np.unique`, without sorting a long vector whose first rows already show every value: ten times as fast."""
    first = np.unique(labels[:_FIRST_ROWS])
    are_few = len(first) <= math.log2(len(labels) + 1)  # so that a pass for each costs less than sorting
    if are_few and sum(np.count_nonzero(labels == label) for label in first) == len(labels):
        return first
    return np.unique(labels)


def complete(name: str, values: Array) -> Array:
    """A vector in which nothing may be missing, or infinite."""
    if values.dtype.kind not in "biuU" and (gaps := reading.missing(values)).any():
        row = gaps.argmax()
        raise ValueError(
            f"{name} has a missing value in row {row} ({name}[{row}] is {values[row]}): drop or fill NaN."
        )
    if values.dtype.kind == "f":
        finite(name, values)
    return values


def present_labels(name: str, labels: Array) -> Array:
    """`distinct`, of labels of which none may be missing."""
    try:
        return distinct(complete(name, labels))
    except TypeError:
        raise ValueError(
            f"{name} holds mixed types, such as text and numbers: use one kind of label."
        ) from None


def numbered(name: str, values: object, rows: RowKeys) -> tuple[Array, Array]:
    """The sorted distinct values of an argument such as `groups`, and each row's position among them."""
    given = reading.per_row(name, values, rows)
    labels = present_labels(name, given)
    return labels, np.searchsorted(labels, given)


def two_classes_weighted(sizes: Array) -> None:
    if np.count_nonzero(sizes) < 2:
        raise ValueError("sample_weight leaves only one class with any weight: at least two are needed.")


def class_labels(name: str, y: ArrayLike) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    labels = vector(name, y)
    classes = present_labels(name, labels)
    if len(classes) < 2:
        raise ValueError(f"{name} has only one class, {classes.tolist()}: at least two are needed.")
    if labels.dtype.kind == "f" and len(classes) > 2 and (classes != np.round(classes)).any():
        raise ValueError(
            f"{name} is continuous ({len(classes)} distinct values, not all whole): it must hold class labels."
        )
    return classes, np.searchsorted(classes, labels)


def class_indices(name: str, y: ArrayLike, classes: Array, allow_unseen: bool = False) -> Array:
    """Each row's position among classes that are known already. With `allow_unseen`, others come one past them."""
    labels = vector(name, y)
    present = present_labels(name, labels)
    places = {label: place for place, label in enumerate(classes.tolist())}
    found = np.array([places.get(label, len(places)) for label in present.tolist()], dtype=int)
    if not allow_unseen and len(places) in found:
        raise ValueError(
            f"{name} holds {present.tolist()[found.argmax()]!r}: the classes are {list(places)}."
        )
    return found[np.searchsorted(present, labels)]


def tags(name: str, Y: MatrixLike) -> Matrix:
    """A class for each row, or a label matrix, as an array or a sparse one. Lists of tags are refused."""
    in_memory(name, Y)
    if sp.issparse(Y):
        return Y
    with suppress(reading.Ragged):
        array = reading.array(name, Y)
        first = array.flat[0] if array.size else None
        holds_lists = np.iterable(first) and not isinstance(first, str | bytes)
        holds_words = isinstance(first, str) and array.size > len(array)
        if not holds_lists and not holds_words:
            return array
    raise ValueError(f"{name} must be one class for each row, or a matrix of 0 and 1. {_FROM_LISTS}")


def sparse_labels(name: str, Y: MatrixLike) -> sp.csr_array:
    """A dense or sparse 0/1 matrix as a CSR mask, a copy with sorted indices."""
    if not sp.issparse(Y):
        return sp.csr_array(label_matrix(name, Y))
    matrix = sp.csr_array(Y, copy=True)
    matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{name} holds NaN or infinity: a label matrix may hold only 0 and 1.")
    matrix = sp.csr_array((label_matrix(name, matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    matrix.eliminate_zeros()
    return matrix


def one_hot(index: Array, classes: int) -> sp.csr_array:
    return sp.csr_array(
        (np.ones(len(index), dtype=bool), index, np.arange(len(index) + 1)), (len(index), classes)
    )


def label_matrix(name: str, Y: MatrixLike) -> Array:
    """A dense or sparse 0/1 array as booleans."""
    array = reading.array(name, Y)
    if array.dtype == bool:
        return array
    if array.dtype.kind not in "iu":
        array = finite(name, array)
    wrong = (array != 0) & (array != 1)
    if wrong.any():
        raise ValueError(
            f"{name} holds the value {array[wrong][0]}: a label matrix may hold only 0 and 1. {_FROM_LISTS}"
        )
    return array == 1
