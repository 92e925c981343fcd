"""`Spectrum`: the shape of the weights inside the range, as a user gives it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._support import checks
from .._support.types import Array

# Of the table that stands for G where the ranks are not known. A smooth G is then right to about 1e-10.
_CELLS = 2**16
_PROBE = 1024  # cells on which G is checked at once. A problem checks it again, at its own ranks
_ENDS = 1e-9  # how far rounding may leave G from 0 and 1, or let it fall


def _extremile(t: Array, r: float) -> Array:
    return 1 - (1 - t) ** r


def _exponential(t: Array, rho: float) -> Array:
    if rho < 0:  # the mirror image, which cannot overflow
        return 1 - _exponential(1 - t, -rho)
    return np.expm1(-rho * t) / math.expm1(-rho) if rho else t


def _prospect(t: Array, gamma: float) -> Array:
    return t**gamma / (t**gamma + (1 - t) ** gamma) ** (1 / gamma)


def _from_weights(t: Array, weights: tuple[float, ...]) -> Array:
    sums = np.cumsum([0.0, *weights])
    return np.interp(t, np.linspace(0, 1, len(sums)), sums / sums[-1])


@dataclass(frozen=True)
class _Family:
    """A G that a constructor has made."""

    name: str  # the constructor's
    formula: Callable[..., Array]
    parameter: float | tuple[float, ...]

    def __call__(self, t: Array) -> Array:
        return self.formula(t, self.parameter)


class Spectrum:
    """Weights on the ranks of a range: the share t of it with the largest losses weighs G(t) in all.

    Of N ranks, the i-th largest loss has the weight G(i / N) - G((i - 1) / N). G(t) = t is the plain mean. A
    concave G stresses the largest losses and keeps a convex problem convex, and a convex G fades them out.

    Parameters
    ----------
    G : callable
        It rises from G(0) = 0 to G(1) = 1, and never falls. It may take an array of shares, or one.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.Spectrum(lambda t: 1 - (1 - t) ** 2).weights(4)
    array([0.4375, 0.3125, 0.1875, 0.0625])
    >>> float(rr.aorr([100, 4, 0], k=1.0, m=1, spectrum=rr.Spectrum.extremile(2)))
    3.0
    """

    def __init__(self, G: Callable[..., ArrayLike]) -> None:
        if not callable(G):
            raise ValueError(f"G={G!r} is not a function. For a list of weights use Spectrum.from_weights.")
        self._function = G
        self.table(_PROBE)

    @classmethod
    def extremile(cls, r: float) -> Self:
        """G(t) = 1 - (1 - t)^r. For a whole r, the mean of the largest of r random losses. r = 1 is flat."""
        return cls(_Family("extremile", _extremile, checks.number("r", r, positive=True)))

    @classmethod
    def exponential(cls, rho: float) -> Self:
        """G(t) = (1 - e^(-rho t)) / (1 - e^(-rho)). rho > 0 stresses the largest losses, and rho < 0 fades them out."""
        if isinstance(rho, bool) or not isinstance(rho, Real) or not math.isfinite(rho):
            raise ValueError(f"rho={rho!r} is not allowed: it must be a finite number.")
        return cls(_Family("exponential", _exponential, float(rho)))

    @classmethod
    def prospect(cls, gamma: float) -> Self:
        """G(t) = t^gamma / (t^gamma + (1 - t)^gamma)^(1 / gamma). From 0.28 to 1, it stresses both ends."""
        return cls(_Family("prospect", _prospect, checks.number("gamma", gamma, positive=True)))

    @classmethod
    def from_weights(cls, weights: ArrayLike) -> Self:
        """From the largest loss down. They are stretched over the range, and scaled to a sum of 1."""
        given = checks.finite("weights", weights)
        if given.ndim != 1:
            raise ValueError(f"weights has shape {given.shape}: it must be 1-D.")
        if (given < 0).any():
            raise ValueError(f"weights holds {given.min():g}: no weight may be negative.")
        if not given.any():
            raise ValueError("weights holds nothing above 0: at least one rank must count.")
        return cls(_Family("from_weights", _from_weights, tuple(given.tolist())))

    def __call__(self, t: ArrayLike) -> Array:
        """G at these shares."""
        shares = np.asarray(t, dtype=float)
        try:
            return np.asarray(self._function(shares.copy()), dtype=float)
        except (TypeError, ValueError):  # a function of one number
            return np.vectorize(self._function, otypes=[float])(shares)

    def weights(self, n: int) -> Array:
        """Those of n ranks, from the largest loss down. They sum to 1."""
        return np.diff(self.table(checks.integer("n", n, 1)))

    def table(self, cells: int | None = None) -> Array:
        """G at the ends of equal `cells`, checked. By default they are so many that lines between them will do."""
        if cells is None:
            # Each step of `from_weights` ends where a cell does.
            steps = np.size(self._function.parameter) if isinstance(self._function, _Family) else 1
            cells = steps * math.ceil(_CELLS / steps)
        t = np.arange(cells + 1) / cells
        with np.errstate(all="ignore"):
            values = self(t)
        if fault := _fault(t, values):
            raise ValueError(f"{self!r} is not allowed: G must rise from G(0) = 0 to G(1) = 1, but {fault}.")
        values = np.maximum.accumulate(values.clip(0, 1))
        values[0], values[-1] = 0, 1
        return values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spectrum) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self._function)

    def __reduce__(self) -> tuple[Callable[..., "Spectrum"], tuple[object]]:
        """As a call of its constructor, so that a pickle names no private function."""
        if isinstance(G := self._function, _Family):
            return getattr(type(self), G.name), (G.parameter,)
        return type(self), (G,)

    def __repr__(self) -> str:
        if not isinstance(G := self._function, _Family):
            return f"Spectrum({getattr(G, '__name__', G)})"
        shown = np.array2string(
            np.array(G.parameter), separator=", ", threshold=6, formatter={"float": "{:g}".format}
        )
        return f"Spectrum.{G.name}({shown})"


def _fault(t: Array, values: Array) -> str | None:
    if values.shape != t.shape:
        return "it does not give one number for each share"
    wrong = ~np.isfinite(values)
    wrong[[0, -1]] |= np.abs(values[[0, -1]] - [0, 1]) > _ENDS
    if wrong.any():
        return f"G({t[wrong][0]:.4g}) is {values[wrong][0]:.10g}"
    falls = values < np.maximum.accumulate(values) - _ENDS
    return f"it falls at {t[falls][0]:.4g}" if falls.any() else None


def checked_spectrum(spectrum: object) -> Spectrum | None:
    if spectrum is None or isinstance(spectrum, Spectrum):
        return spectrum
    raise ValueError(
        f"spectrum={spectrum!r} is not allowed: it must be None or an rr.Spectrum, such as rr.Spectrum.extremile(2)."
    )
