"""A user's own loss: plain functions of one float, compiled by Numba and called by the kernels by address."""

import copy
import ctypes
import inspect
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Number
from types import CellType, FunctionType, SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Self

import numba
import numpy as np

from .._support.types import Array, Expression
from . import kernels, probes
from .base import ConvexLoss
from .margin import Margin, signs
from .residual import Residual

Function = Callable[[float], float]


def _compile(name: str, function: object) -> Any:
    if not callable(function):
        raise ValueError(f"{name}={function!r} is not allowed: it must be a function of one float.")
    if numba.config.DISABLE_JIT:
        callback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(function)
        return SimpleNamespace(ctypes=callback, address=ctypes.cast(callback, ctypes.c_void_p).value)
    try:
        inner = numba.njit(error_model="numpy")(function) if inspect.isfunction(function) else function
        return numba.cfunc("float64(float64)", error_model="numpy")(lambda z: inner(z))
    except Exception as error:  # Numba has many kinds
        lines = [line for line in str(error).splitlines() if line.strip() and "pipeline" not in line]
        raise ValueError(
            f"The loss's {name} cannot be compiled by Numba. It must take one float and return one, using only "
            f"arithmetic, math, NumPy and other compiled functions. Numba says: {' '.join(lines[:1])}"
        ) from error


def _constants_of(function: object) -> dict[str, object]:
    """The numbers that a function reads from outside itself, as they are now."""
    if not inspect.isfunction(function):
        return {}
    outside = inspect.getclosurevars(function)
    found = {**outside.globals, **outside.nonlocals}.items()
    return {
        name: copy.copy(value) for name, value in found if isinstance(value, Number | np.ndarray | np.generic)
    }


def _reading(function: Any, constants: dict[str, object]) -> Any:
    """A copy of a function that reads these values."""
    if not constants:
        return function
    pairs = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    cells = tuple(CellType(constants[name]) if name in constants else cell for name, cell in pairs)
    return FunctionType(
        function.__code__, function.__globals__ | constants, None, function.__defaults__, cells
    )


class _Compiled(NamedTuple):
    functions: tuple[Any, ...]  # the value, the slope, and the curvature or None
    kinks: Array
    least: float  # about its minimum


@lru_cache(maxsize=32)
def _compiled_here(identity: uuid.UUID) -> list[_Compiled]:
    """Where a process keeps a loss once compiled. A worker gets a new copy of it with every task."""
    return []


@dataclass(frozen=True, repr=False)
class UserLoss:
    """It keeps the values that its functions' variables had when it was made, also in another process."""

    value: Function
    slope: Function
    curvature: Function | None = None
    expression: Callable[[Expression], Expression] | None = None

    def __post_init__(self) -> None:
        constants = {name: _constants_of(function) for name, function in vars(self).items()}
        vars(self).update(_constants=constants, _identity=uuid.uuid4())
        value, slope, curvature = (f and np.vectorize(f.ctypes) for f in compiled(self).functions)
        probes.check(value, slope, curvature, self.expression)

    def __getstate__(self) -> dict[str, object]:
        """An address means nothing in another process, so what is compiled stays behind."""
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def __deepcopy__(self, memo: object) -> Self:
        return self  # so that scikit-learn's `clone` compiles nothing

    def __repr__(self) -> str:
        return f"{type(self).__name__}({getattr(self.value, '__name__', self.value)})"


def as_made(loss: UserLoss, name: str) -> Any:
    """One of a loss's four functions, reading the values that its variables had when the loss was made."""
    return _reading(getattr(loss, name), vars(loss)["_constants"][name])


def _compile_all(loss: UserLoss) -> _Compiled:
    value, slope = (_compile(name, as_made(loss, name)) for name in ("value", "slope"))
    curvature = None if loss.curvature is None else _compile("curvature", as_made(loss, "curvature"))
    with np.errstate(all="ignore"):
        least = float(np.fmin.reduce(np.vectorize(value.ctypes)(probes.GRID)))
    return _Compiled((value, slope, curvature), probes.kinks(np.vectorize(slope.ctypes)), max(least, 0.0))


def compiled(loss: UserLoss) -> _Compiled:
    """Compile a loss once in each process. It holds on to the code, so that the addresses last as long as it does."""
    state = vars(loss)
    if "_compiled" not in state:
        if not (known := _compiled_here(state["_identity"])):
            known.append(_compile_all(loss))
        state.setdefault("_compiled", known[0])
    return state["_compiled"]


class _Bound(ConvexLoss):
    """A user's loss on given targets."""

    code: ClassVar[int]

    def __init__(self, y: Array, source: UserLoss) -> None:
        self.y, self.source, self.has_expression = y, source, source.expression is not None
        self.least = compiled(source).least * y.shape[1]

    def kernel(self) -> kernels.KernelLoss:
        functions, kinks, _ = compiled(self.source)
        value, slope, curvature = (f.address if f else 0 for f in functions)
        return kernels.KernelLoss(
            self.code,
            y=self.y,
            value_address=value,
            slope_address=slope,
            curvature_address=curvature,
            kinks=kinks,
        )

    def of(self, argument: Expression) -> Expression:
        return as_made(self.source, "expression")(argument)


class _BoundMargin(_Bound, Margin):
    code = kernels.USER_MARGIN


class _BoundResidual(_Bound, Residual):
    code = kernels.USER_RESIDUAL

    def in_units(self, unit: float) -> tuple[Self, float, float]:
        return type(self)(self.y, self.source), 1.0, 1.0  # nothing says how it scales


class MarginLoss(UserLoss):
    """Your own classification loss, as a function of the margin t = y f, with y = -1 or +1.

    With more than two classes, a row's loss is the sum over its one-versus-rest margins.

    Parameters
    ----------
    value : function of one float
        Convex and never negative. It is compiled by Numba, as are the next two.
    slope : function of one float
        Its derivative; at a kink, any value between those on either side.
    curvature : function of one float, optional
        Its second derivative, away from kinks.
    expression : function of a cvxpy vector, optional
        The loss of each entry. Only the exact backend needs it.

    Raises
    ------
    ValueError
        If a function cannot be compiled, or on a grid of arguments the loss is negative, not convex,
        or at odds with the other functions.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> exponential = rr.MarginLoss(lambda t: np.exp(-t), lambda t: -np.exp(-t))
    """


class ResidualLoss(UserLoss):
    """Your own regression loss, as a function of the residual r = f - y. Arguments are as for `MarginLoss`.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> pseudo_huber = rr.ResidualLoss(lambda r: np.hypot(1, r) - 1, lambda r: r / np.hypot(1, r))
    """


def bound_to_classes(loss: MarginLoss, index: Array, classes: int) -> ConvexLoss:
    return _BoundMargin(signs(index, classes), loss)


def bound_to_numbers(loss: ResidualLoss, y: Array) -> ConvexLoss:
    return _BoundResidual(y, loss)
