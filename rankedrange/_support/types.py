"""Names for the types that recur."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Array | sp.csr_array  # once checked
MatrixLike: TypeAlias = ArrayLike | sp.sparray | sp.spmatrix  # as a user gives it; frames are array-like
Indices: TypeAlias = Array | None  # a CSR matrix's `indices` or `indptr` in a kernel; None for dense rows
Intercept: TypeAlias = float | Array  # a number for one score a row, else (L,)
Coefficients: TypeAlias = tuple[Array, Intercept]  # a model as users see it: (coef, intercept)
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Limit: TypeAlias = float | Mapping[Hashable, float]  # m: a count or a share, or one for each class

if TYPE_CHECKING:
    from cvxpy import Expression as Expression
else:
    Expression = object  # cvxpy is slow to import, so only the exact backend does
