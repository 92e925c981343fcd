"""Records that are columns of equal length."""

from dataclasses import fields
from typing import Any, Self

import numpy as np


def frame(columns: Any) -> Any:
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError("to_frame needs pandas, which comes with the 'plot' extra.") from error
    return pd.DataFrame(columns)


class Columnar:
    """A dataclass of equally long arrays."""

    @classmethod
    def from_rows(cls, rows: list[Any]) -> Self:
        return cls(*(np.array([row[i] for row in rows]) for i in range(len(cls.columns()))))

    @classmethod
    def columns(cls) -> list[str]:
        return [field.name for field in fields(cls)]  # type: ignore[arg-type]

    def rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*(getattr(self, name) for name in self.columns()), strict=True))

    def __len__(self) -> int:
        return len(getattr(self, self.columns()[0]))

    def to_frame(self) -> Any:
        """The arrays as the columns of a pandas DataFrame."""
        return frame({name: getattr(self, name) for name in self.columns()})
