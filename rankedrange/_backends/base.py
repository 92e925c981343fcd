"""What a backend is, and what it returns."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from .._base import checks
from .._base.types import Array
from .._problems.base import Problem, Subproblem

Observer = Callable[[Array], None]


class Table:
    """A dataclass of equally long arrays."""

    @classmethod
    def _from_rows(cls, rows: list[Any]) -> Self:
        return cls(*(np.array([row[i] for row in rows]) for i in range(len(cls._names()))))

    @classmethod
    def _names(cls) -> list[str]:
        return [field.name for field in fields(cls)]  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(getattr(self, self._names()[0]))

    def to_frame(self) -> Any:
        """The arrays as the columns of a pandas DataFrame."""
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("to_frame needs pandas, which comes with the 'plot' extra.") from error
        return pd.DataFrame({name: getattr(self, name) for name in self._names()})


@dataclass(frozen=True, eq=False)
class Trace(Table):
    """One entry for each SGD epoch.

    Attributes
    ----------
    iteration : the outer step that the epoch belongs to, from 1.
    epoch : its number within that outer step, from 1.
    step : the step size.
    surrogate : the subproblem's value at the averaged iterate.
    last : its value at the last iterate, without averaging.
    lam : the kernel's own lam.
    seconds : time in the subproblem so far, not counting the tracing.
    """

    iteration: Array
    epoch: Array
    step: Array
    surrogate: Array
    last: Array
    lam: Array
    seconds: Array


@dataclass(frozen=True, eq=False)
class Solution:
    """A backend's answer to one subproblem: the best point that it saw, the start included.

    Attributes
    ----------
    coef, intercept
    value : the surrogate, recomputed at that point.
    work : solver iterations (exact) or passes over the rows (SGD).
    seconds
    failure : None, or why the backend gave up.
    trace : `Trace`, with `SGD(trace=True)`.
    """

    coef: Array
    intercept: Any
    value: float
    work: float
    seconds: float
    failure: str | None = None
    trace: Trace | None = None


class Progress(NamedTuple):
    """A `Solution` as the loop reads it. `settled` means that more work would gain nothing."""

    theta: Array
    scores: Array
    value: float
    work: float
    settled: bool
    failure: str | None = None
    trace: tuple[tuple[float, ...], ...] = ()


class Minimizer(Protocol):
    """Solves the subproblems of one descent in turn, and may learn from each for the next.

    Unless `fully`, it may return once it has most of the gain that the subproblem offers.
    """

    def __call__(self, subproblem: Subproblem, tol: float, fully: bool) -> Progress: ...


class Backend(ABC):
    name: ClassVar[str]

    def solve(self, subproblem: Subproblem, tol: float | None = None, random_state: Any = None) -> Solution:
        """Minimise a subproblem from `problem.subproblem(at)`, to the relative tolerance `tol`."""
        if not isinstance(subproblem, Subproblem):
            raise ValueError(
                f"subproblem={subproblem!r} is not allowed: make one with problem.subproblem(at)."
            )
        problem = subproblem.problem
        self._check(problem)
        tol = self._tolerance(problem) if tol is None else checks.number("tol", tol)
        began = time.perf_counter()
        with problem._solving():
            found = self._minimizer(problem, checks.generator(random_state), None)(subproblem, tol, True)
        trace = Trace._from_rows([(1, *row) for row in found.trace]) if found.trace else None
        seconds = time.perf_counter() - began
        return Solution(*problem._unpack(found.theta), found.value, found.work, seconds, found.failure, trace)

    @abstractmethod
    def _check(self, problem: Problem) -> None:
        """Raise if this backend cannot take the problem."""

    @abstractmethod
    def _tolerance(self, problem: Problem) -> float:
        """The default `tol`."""

    @abstractmethod
    def _minimizer(
        self, problem: Problem, rng: np.random.Generator, observe: Observer | None, step: float = 0.0
    ) -> Minimizer:
        """`observe` is shown the inner iterates. `step` is one that suited the way to the start, or 0."""
