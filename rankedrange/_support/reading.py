"""The one door for users' data: whatever holds them, they leave here as NumPy arrays or as a sparse matrix.

Narwhals reads pandas, polars and Arrow. Three rules hold for every container:

- A missing value is NaN among numbers, NaT among dates, and None among anything else.
- Numbers are numbers, whatever type they were stored as.
- Names are never contradicted in silence: neither those of columns, nor the labels of a pandas index.

What the values must then be is for `checks` to say.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from .types import Array, Matrix

_BOOLEANS = bool, np.bool_


def is_dask(values: object) -> bool:
    """Whether these are a Dask array or frame. The module matters, since xarray's objects have a graph too."""
    return hasattr(values, "__dask_graph__") and type(values).__module__.startswith("dask")


def is_pandas(values: object) -> bool:
    """Whether these are a pandas frame or series."""
    return nw.dependencies.is_pandas_dataframe(values) or nw.dependencies.is_pandas_series(values)


def in_memory(name: str, values: object) -> None:
    """Refuse a Dask collection."""
    if is_dask(values):
        raise ValueError(
            f"{name} is a Dask collection, and would have to be loaded whole here. Only AoRRProblem, AoRRClassifier "
            "and AoRRRegressor take those, as training data with a Dask X. If it fits in memory, call .compute() first."
        )


def _wrapped(values: object) -> Any:
    """A frame or a series as Narwhals' own, and anything else as it is."""
    if isinstance(values, np.ndarray) or is_dask(values):
        return values
    if hasattr(values, "__arrow_c_array__") and hasattr(values, "schema"):  # a record batch
        return nw.from_arrow(values, backend="pyarrow")
    return nw.from_native(values, allow_series=True, pass_through=True)


# Values


def _is_missing(value: Any) -> bool:
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except TypeError:  # pandas.NA
        return True
    except ValueError:  # an array
        return False


def missing(values: Array) -> Array:
    """The mask of an array's missing entries."""
    if values.dtype.kind == "O":
        return np.fromiter(map(_is_missing, values.flat), bool, values.size).reshape(values.shape)
    return values != values


def _with_gaps(values: Array, gaps: Array) -> Array:
    """The values, missing where `gaps` says so. Numbers held as objects become plain ones."""
    if values.dtype.kind == "O":
        gaps = gaps | missing(values)
        types = set(map(type, values[~gaps]))
        if all(issubclass(each, (Real, Decimal, *_BOOLEANS)) for each in types):
            present = np.array(values[~gaps].tolist(), dtype=float if Decimal in types else None)
            values = np.zeros(values.shape, present.dtype)
            values[~gaps] = present
    if not gaps.any():
        return values
    kind = values.dtype.kind
    gap: Any = np.nan if kind in "iuf" else values.dtype.type("NaT") if kind in "mM" else None
    return np.where(gaps, gap, values)


class Ragged(ValueError):
    """The rows of an array differ in length."""


def array(name: str, values: object) -> Array:
    """Any container as a dense array. A NumPy array that holds no objects is not copied."""
    in_memory(name, values)
    held = _wrapped(values)
    if isinstance(held, nw.LazyFrame):
        raise ValueError(f"{name} is a lazy frame: collect it first.")
    if isinstance(held, nw.DataFrame):
        parts = [array(name, column) for column in held.iter_columns()]
        are_numbers = all(part.dtype.kind in "biuf" for part in parts)
        return np.array(parts, dtype=None if are_numbers else object).T
    if isinstance(held, nw.Series):
        return _with_gaps(held.to_numpy(), held.is_null().to_numpy())
    if isinstance(held, np.ma.MaskedArray):
        return _with_gaps(np.asarray(held), np.ma.getmaskarray(held))
    try:
        plain = held.toarray() if sp.issparse(held) else np.asarray(held)
    except ValueError:
        raise Ragged(f"{name} must be a rectangular array, but its rows differ in length.") from None
    if plain.dtype.kind == "U" and not isinstance(held, np.ndarray):
        objects = np.asarray(held, dtype=object)  # NumPy spells out any NaN or number among words
        plain = plain if all(isinstance(value, str) for value in objects.flat) else objects
    return _with_gaps(plain, np.zeros(plain.shape, bool)) if plain.dtype.kind == "O" else plain


def vector(name: str, values: Any) -> Array:
    """A 1-D array, also from a table of one column."""
    is_wide = sp.issparse(values) and values.shape[1:] not in ((), (1,))  # too large to make dense
    found = values if is_wide else array(name, values)
    if found.shape[1:] == (1,):
        found = found[:, 0]
    if found.ndim != 1:
        raise ValueError(f"{name} has shape {found.shape}: it must be 1-D, with one value for each row.")
    return found


def _floats(subject: str, values: Array) -> Array:
    """The values in float32 or float64. An error begins with the `subject`."""
    if values.dtype in (np.float32, np.float64):
        return values
    if values.dtype.kind in "mM":
        raise ValueError(f"{subject} holds dates or durations: convert it to numbers.")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {subject} must hold real numbers.")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        for place, value in np.ndenumerate(values):
            if value is not None:
                _check_number(subject, value, place)
        raise


class _NotANumber(TypeError, ValueError):
    """NumPy and scikit-learn raise the first of these for an object that is no number, and we the second."""


def _check_number(subject: str, value: Any, place: tuple[int, ...]) -> None:
    subject = f"Column {place[1]} of {subject}" if len(place) == 2 else subject
    row = f" in row {place[0]}" if place else ""
    try:
        float(value)
    except ValueError:
        raise ValueError(
            f"{subject} holds text ({str(value)!r}{row}): encode it as real numbers, for example with OneHotEncoder."
        ) from None
    except TypeError as error:
        raise _NotANumber(f"{subject} holds {value!r}{row}, which is no real number: {error}.") from None


def numbers(name: str, values: object) -> Array:
    """Any container as a dense array of floats, with NaN where a value is missing. Floats are not copied."""
    held = _wrapped(values)
    if not isinstance(held, nw.DataFrame):
        return _floats(name, array(name, held))
    kinds = set(held.schema.dtypes())
    if len(kinds) == 1 and kinds.pop().is_numeric():  # one block, which need not be copied
        return numbers(name, held.to_numpy())
    table = np.empty(held.shape)
    for place, column in enumerate(held.iter_columns()):
        table[:, place] = _floats(f"Column {column.name!r} of {name}", array(name, column))
    return table


def matrix(name: str, X: Any) -> Matrix:
    """`numbers`, except that sparse data stay sparse, as CSR. So does a frame whose columns all leave out 0."""
    is_frame = nw.dependencies.is_pandas_dataframe(X)
    if is_frame and {getattr(each, "fill_value", 1) for each in X.dtypes} == {0}:
        X = X.sparse.to_coo()
    if not sp.issparse(X):
        return numbers(name, X)
    rows = X.tocsr()
    return sp.csr_array((_floats(name, rows.data), rows.indices, rows.indptr), rows.shape)


# Columns


class Column(NamedTuple):
    """One column of a table that may hold more than numbers."""

    values: Array
    is_category: bool  # it holds no numbers, or its owner has declared them to be categories


def columns(name: str, table: object) -> list[Column]:
    """Each column of a frame, a 2-D array or a list of rows, in a type of its own."""
    held = _wrapped(table)
    if isinstance(held, nw.DataFrame):
        parts = [(part, part.dtype in (nw.Categorical, nw.Enum)) for part in held.iter_columns()]
    else:
        parts = [(part, False) for part in array(name, held).T]
    read = [(array(name, part), declared) for part, declared in parts]
    return [Column(values, declared or not _holds_numbers(values)) for values, declared in read]


def _holds_numbers(values: Array) -> bool:
    """Whether a column that has been read holds only numbers or booleans, apart from its gaps."""
    if values.dtype.kind == "O":
        return all(isinstance(value, _BOOLEANS) for value in values[~missing(values)])
    return values.dtype.kind in "biuf"


def column_names(table: object) -> list[Any]:
    """The names of a frame's columns. Anything else has none."""
    held = _wrapped(table)
    is_frame = isinstance(held, nw.DataFrame) or (is_dask(held) and hasattr(held, "columns"))
    return list(held.columns) if is_frame else []


def column_order(name: str, given: Sequence[object], wanted: Sequence[object], owner: str) -> Array | None:
    """Where each of the `wanted` names stands among the `given` ones; or None, if columns go by position.

    They go by position only where no name contradicts that. Names are compared as text, since polars and Arrow
    have no others. `owner` says whose the wanted names are.
    """
    ours, theirs = [str(each) for each in given], [str(each) for each in wanted]
    places = {each: place for place, each in enumerate(ours)}
    if all(places.get(each, place) == place for place, each in enumerate(theirs)) or ours == theirs:
        return None
    if sorted(ours) != sorted(theirs) or len(places) < len(ours):
        raise ValueError(
            f"{name} has the columns {list(given)}: they must be those of {owner}, {list(wanted)}, in any order."
        )
    return np.array([places[each] for each in theirs])


def matched(name: str, table: Any, wanted: Sequence[object], owner: str) -> Any:
    """The table, with its columns in the order of the `wanted` names. It is read only if they must move."""
    order = column_order(name, column_names(table), wanted, owner)
    return table if order is None else matrix(name, table)[:, order]


# Rows


class RowKeys(NamedTuple):
    """How the user knows the rows: by the labels of a pandas index if there is one, and otherwise by position."""

    n: int
    labels: Any = None

    @classmethod
    def of(cls, n: int, *data: object) -> "RowKeys":
        """From the first of `data` that has an index. Give X and then y, which keeps its own through a pipeline."""
        return cls(n, next((index for index in map(_index, data) if index is not None), None))

    def at(self, positions: Array) -> Any:
        """The keys of the rows at these positions."""
        return positions if self.labels is None else self.labels[positions].to_flat_index()

    def positions(self, name: str, keys: Sequence[object]) -> Array:
        """The position of the one row that each key names."""
        known = range(self.n) if self.labels is None else self.labels
        places: dict[object, int | None] = {}
        for place, key in enumerate(known):
            places[key] = None if key in places else place
        for key in keys:
            if key not in places:
                kind = "a position in X" if self.labels is None else "a label of X's index"
                raise ValueError(f"{name} names the row {key!r}, which is not {kind}.")
            if places[key] is None:
                raise ValueError(
                    f"{name} names the row {key!r}, but several have that label: reset X's index."
                )
        return np.array([places[key] for key in keys], dtype=int)


def _index(values: Any) -> Any:
    return values.index if is_pandas(values) else None


def same_rows(name: str, rows: int, n: int) -> None:
    """Refuse an argument that does not have X's n rows."""
    if rows != n:
        raise ValueError(f"{name} has {rows} rows and X has {n}: they must have the same number.")


def is_reordered(values: object, labels: Any) -> bool:
    """Whether the values have a pandas index that holds these labels, but in another order."""
    index = _index(values)
    if index is None or labels is None or len(index) != len(labels):
        return False
    return not index.equals(labels) and set(index) == set(labels) and list(index) != list(labels)


def check_order(name: str, values: object, labels: Any) -> None:
    """Refuse an index that has X's `labels` in another order: position and label would pair the rows differently."""
    if is_reordered(values, labels):
        raise ValueError(
            f"{name} has X's index in another order, so its rows could be paired in two ways. To pair them by "
            f"label, pass {name}.loc[X.index]; by position, {name}.to_numpy()."
        )


def per_row(name: str, values: object, rows: RowKeys) -> Array:
    """An argument with one value for each row, in the rows' order."""
    check_order(name, values, rows.labels)
    found = vector(name, values)
    same_rows(name, len(found), rows.n)
    return found


def some_rows(name: str, values: Any, rows: RowKeys) -> tuple[Array, Array]:
    """The positions of the rows that have a value, in order, and those values.

    The argument has an entry for each row, missing where it has no value. Or else it is keyed as the rows are:
    a dict, or a pandas Series of another length.
    """
    index = _index(values)
    if isinstance(values, Mapping):
        keys, found = list(values), vector(name, np.fromiter(values.values(), object))
    elif index is not None and len(index) != rows.n:
        keys, found = list(index), vector(name, values)
        if keys and index.name is None and hasattr(index, "step") and keys == list(range(len(keys))):
            raise ValueError(
                f"{name} has {len(keys)} rows for X's {rows.n}, and only pandas' default index to say which they "
                f"are. Index it by the `row` of the review; or, if X's first rows are meant, pass {name}.to_dict()."
            )
    else:
        check_order(name, values, np.arange(rows.n) if rows.labels is None else None)
        found = per_row(name, values, rows)
        return np.flatnonzero(~missing(found)), array(name, found[~missing(found)])
    present = np.flatnonzero(~missing(found))
    places = rows.positions(name, [keys[each] for each in present])
    once, first, copies = np.unique(places, return_index=True, return_inverse=True)
    if (differs := found[present] != found[present[first][copies]]).any():
        raise ValueError(f"{name} has two different values for the row {keys[present[differs.argmax()]]!r}.")
    return once, array(name, found[present[first]])
