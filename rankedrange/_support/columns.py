"""Records that are columns of equal length."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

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

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[object]]) -> Self:
        return cls(*(np.array([row[i] for row in rows]) for i in range(len(cls.columns()))))

    @classmethod
    def columns(cls) -> list[str]:
        return [field.name for field in fields(cls)]  # type: ignore[arg-type]

    def rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*(getattr(self, name) for name in self.columns()), strict=True))

    def __len__(self) -> int:
        return len(getattr(self, self.columns()[0]))

    def to_frame(self) -> "pd.DataFrame":
        """The arrays as the columns of a pandas DataFrame."""
        return frame({name: getattr(self, name) for name in self.columns()})
