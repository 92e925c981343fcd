"""`alpha="auto"`: a penalty that does not depend on the units of the features or of y.

The penalty is put on each coefficient times its column's unit, which is a standard deviation with two guards. A few
gross values do not inflate it. And a rare dummy or word is not magnified beyond a dummy that is 1 in half of the
rows: few rows fix its coefficient, so it needs the penalty most.
"""

import re
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._data.design import Design
from .._data.distance import robust_units
from .._data.whitening import column_units
from .._support import checks, reading
from .._support.types import Array, Matrix
from .copies import row_hashes
from .inputs import Rows

_ENTRIES = 3e5  # of the sample of X that gives the units
# In steps, a step being a column's median deviation from its median: 0.67 standard deviations, or 1 for a dummy.
_GROSS, _LEAST_UNIT = 5.0, 0.5
_LEAST_ALPHA = 1e-6  # of a regression: it only chooses among fits that the rows cannot tell apart
_WORDS_RIDGE = 0.5  # alpha times the rows, on texts of unit length; scikit-learn's `Ridge` has 2


class AutoPenalty(NamedTuple):
    """What "auto" chose, under the names of a problem's arguments."""

    alpha: float
    l1_ratio: float
    unit: Array


def multiple(name: str, alpha: str) -> float:
    """The factor on the "auto" penalty: 1 for "auto" itself, and 10 for "10*auto"."""
    if found := re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?) ?\* ?auto", alpha):
        return checks.number(name, float(found[1]))
    checks.choice(name, alpha, ["auto"], "a multiple such as '10*auto', or a number")
    return 1.0


def _spreads(X: Matrix, weights: Array | None) -> tuple[Array, Array]:
    """Each column's unit, or 0 if it is constant; and its variance in that unit, which is 1 unless it is rare."""
    # Copies count once in the medians, so that a weight of 3 does just what three copies do.
    distinct = np.unique(row_hashes(X), return_index=True)[1]
    shares = np.full(X.shape[0], 1 / X.shape[0]) if weights is None else weights / weights.sum()
    parts = [X] if sp.issparse(X) else np.array_split(X, min(int(X.size / _ENTRIES) + 1, X.shape[1]), axis=1)
    step, variances = np.hstack([_in_steps(part.astype(np.float64), distinct, shares) for part in parts])
    squares = variances.clip(_LEAST_UNIT**2)
    return step * np.sqrt(squares), variances / squares


def _centres_and_steps(X: Matrix) -> tuple[Array, Array]:
    """Each column's median and step.

    Where most of a column is one value, the few others are all that it says. So that none of them is taken for gross,
    its step is their root mean square distance from that value.
    """
    (centre, step), (n, d), entries = robust_units(X), X.shape, sp.coo_array(X)
    entries.sum_duplicates()
    apart, zeros = entries.data - centre[entries.col], n - np.bincount(entries.col, minlength=d)
    others = np.bincount(entries.col, apart != 0, d) + zeros * (centre != 0)
    with np.errstate(over="ignore"):  # the problem will refuse such an entry, by its place
        sizes = np.sqrt((np.bincount(entries.col, apart**2, d) + zeros * centre**2) / others.clip(1))
    return centre, np.where((others < n / 2) & (sizes < np.inf), sizes, step)


def _in_steps(X: Matrix, distinct: Array, shares: Array) -> Array:
    """Each column's step, and its variance in steps once the gross values are clipped. X may be overwritten."""
    centre, step = _centres_and_steps(X[distinct])

    def clipped(values: Array | float, columns: Array | slice) -> Array:
        return ((values - centre[columns]) / np.where(step > 0, step, 1)[columns]).clip(-_GROSS, _GROSS)

    if isinstance(X, np.ndarray):
        X = clipped(X, slice(None))
    else:  # measured from 0, which changes no variance and keeps them sparse
        X.sum_duplicates()
        X.data = clipped(X.data, X.indices) - clipped(0.0, X.indices)
    return np.array([step, (shares @ (X * X) - np.square(shares @ X)).clip(0)])


def _completed(unit: Array, rows: Rows) -> Array:
    """The units, with none left at 0.

    A column that is constant, or too rare for the sample, goes by its size in all the rows where it is not 0.
    """
    if not unit.all():
        seen = rows.y.sample.extremes if reading.is_dask(rows.X) else rows.X
        sizes = np.sqrt(column_units(Design(seen, checked=True), centred=False).variances)
        unit = np.where(unit > 0, unit, _LEAST_UNIT * sizes)
    return np.where(unit > 0, unit, 1.0)


def for_classes(rows: Rows, l1_ratio: float) -> AutoPenalty:
    """A classifier's penalty: scikit-learn's C = 1, on the features in their units."""
    X, _, weights, _ = rows.sample(_ENTRIES)
    return AutoPenalty(1 / rows.size, l1_ratio, _completed(_spreads(X, weights)[0], rows))


def for_numbers(rows: Rows, l1_ratio: float, power: int) -> AutoPenalty:
    """Next to no penalty, for a loss that grows as this `power` of y's unit. Both terms of the penalty grow with it.

    Only where rare columns are many beside the rows, as words are, would that fit noise. Their part of a row's
    squared length then brings in a ridge.
    """
    X, y, weights, _ = rows.sample(_ENTRIES)
    unit, variances = _spreads(X, weights)
    rare_length, crowding = variances @ (1 - variances), min(len(unit) / rows.size, 1)
    alpha = _LEAST_ALPHA + _WORDS_RIDGE * rare_length * crowding / rows.size
    of_y = _spreads(y[:, None], weights)[0][0] or 1.0
    lasso, ridge = l1_ratio * of_y ** (power - 1), (1 - l1_ratio) * of_y ** (power - 2)
    return AutoPenalty(float(alpha * (lasso + ridge)), float(lasso / (lasso + ridge)), _completed(unit, rows))
