"""Records that are columns of equal length."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def frame(columns: Mapping[str, object] | Sequence[object]) -> "pd.DataFrame":
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError("to_frame needs pandas, which comes with the 'plot' extra.") from error
    return pd.DataFrame(columns)


class Columnar:
    """A dataclass of equally long arrays."""

    def __len__(self) -> int:
        return len(getattr(self, names_of(type(self))[0]))

    def to_frame(self) -> "pd.DataFrame":
        """The arrays as the columns of a pandas DataFrame."""
        return frame({name: getattr(self, name) for name in names_of(type(self))})


Table = TypeVar("Table", bound=Columnar)


def names_of(kind: type[Columnar]) -> list[str]:
    return [field.name for field in fields(kind)]  # type: ignore[arg-type]


def rows_of(table: Columnar) -> list[tuple[Any, ...]]:
    return list(zip(*(getattr(table, name) for name in names_of(type(table))), strict=True))


def from_rows(kind: type[Table], rows: Sequence[Sequence[object]]) -> Table:
    return kind(*(np.array([row[i] for row in rows]) for i in range(len(names_of(kind)))))
