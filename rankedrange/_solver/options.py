"""The options of `solve`, declared and checked once. Its docstring says what they mean."""

from collections.abc import Callable
from dataclasses import dataclass

from .. import updates
from .._backends.base import Backend
from .._backends.choice import NAMES, default_gap, tunes_itself
from .._problems.objective import Objective
from .._problems.subproblem import SURROGATES
from .._support import checks
from .._support.types import MatrixLike, Seed
from ..updates import Update
from .inner import Rules, Schedule
from .result import Step
from .starts.search import INITS

Validation = tuple[MatrixLike, ...]  # X, y and perhaps weights


@dataclass(frozen=True)
class Options:
    backend: str | Backend = "auto"
    surrogate: str = "trim"
    init: object = "auto"
    n_starts: int | None = None
    extrapolate: bool = True
    tol: float | None = None
    max_iter: int = 500
    validation: Validation | None = None
    callback: Callable[[Step], object] | None = None
    verbose: bool = False
    random_state: Seed = None
    guard: bool | None = None
    inner_tol: float | Schedule | None = None
    monotone: bool = True
    keep_iterates: bool = False
    update: Update | None = None
    leave_ties: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.backend, Backend):
            checks.choice("backend", self.backend, NAMES, "an instance of rr.Backend")
        checks.choice("surrogate", self.surrogate, SURROGATES)
        if isinstance(self.init, str):
            checks.choice("init", self.init, INITS, "a Result or (coef, intercept)")
        if self.n_starts is not None:
            checks.integer("n_starts", self.n_starts, 0)
        for name in ("extrapolate", "monotone", "keep_iterates", "leave_ties"):
            checks.flag(name, getattr(self, name))
        if self.inner_tol is not None and not callable(self.inner_tol):
            checks.number("inner_tol", self.inner_tol, positive=True)
        if self.guard is not None:
            checks.flag("guard", self.guard)
        if self.tol is not None:
            checks.number("tol", self.tol)
        checks.integer("max_iter", self.max_iter, 1)
        if self.validation is not None:
            checks.validation_pair(self.validation)
        for name, takes in (("callback", "Step"), ("update", "State")):
            if (function := getattr(self, name)) is not None and not callable(function):
                raise ValueError(
                    f"{name}={function!r} is not allowed: it must be a function of one {takes}, or None."
                )

    @property
    def guarded(self) -> bool:
        """Asking for more starts is asking for the lowest F, unless `guard` says otherwise."""
        return not self.n_starts if self.guard is None else bool(self.guard)

    def update_for(self, objective: Objective) -> Update:
        extrapolates = self.extrapolate and self.monotone and not objective.convex
        return self.update or (updates.extrapolated() if extrapolates else updates.plain())

    def rules(self, objective: Objective, backend: Backend) -> Rules:
        """Whoever chooses the steps, or sets a backend that does not tune itself, wants to study those steps alone."""
        gap = default_gap(objective, backend) if self.tol is None else float(self.tol)
        is_default = self.update is None and self.extrapolate and tunes_itself(backend)
        return Rules(
            gap, self.max_iter, self.surrogate, self.inner_tol, self.monotone, is_default, self.leave_ties
        )
