"""The options of `solve`, declared and checked once. Its docstring says what they mean."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._backends.base import DEFAULT_GAP, Backend
from .._backends.choice import BY_NAME, exact_or_sgd, fastest
from .._problems.objective import SURROGATES, Objective
from .._support import checks
from .loop import Rules
from .result import Step
from .starts.base import INITS

_CHOICES: dict[str, Callable[[Objective], Backend]] = {
    "auto": exact_or_sgd,
    "fastest": fastest,
}


@dataclass(frozen=True)
class Options:
    backend: Any = "auto"
    surrogate: str = "trim"
    init: Any = "auto"
    n_starts: int | None = None
    extrapolate: bool = True
    tol: float | None = None
    max_iter: int = 500
    validation: Any = None
    callback: Callable[[Step], Any] | None = None
    verbose: bool = False
    random_state: Any = None
    guard: bool | None = None
    inner_tol: float | None = None
    monotone: bool = True
    keep_iterates: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.backend, Backend):
            checks.choice("backend", self.backend, [*_CHOICES, *BY_NAME], "an instance of rr.Backend")
        checks.choice("surrogate", self.surrogate, SURROGATES)
        if isinstance(self.init, str):
            checks.choice("init", self.init, INITS, "a Result or (coef, intercept)")
        if self.n_starts is not None:
            checks.integer("n_starts", self.n_starts, 0)
        for name in ("extrapolate", "monotone", "keep_iterates"):
            checks.flag(name, getattr(self, name))
        if self.inner_tol is not None:
            checks.number("inner_tol", self.inner_tol, positive=True)
        if self.guard is not None:
            checks.flag("guard", self.guard)
        if self.tol is not None:
            checks.number("tol", self.tol)
        checks.integer("max_iter", self.max_iter, 1)
        if self.validation is not None:
            checks.validation_pair(self.validation)
        if self.callback is not None and not callable(self.callback):
            raise ValueError(
                f"callback={self.callback!r} is not allowed: it must be a function of one Step, or None."
            )

    @property
    def guarded(self) -> bool:
        """Asking for more starts is asking for the lowest F, unless `guard` says otherwise."""
        return not self.n_starts if self.guard is None else bool(self.guard)

    def backend_for(self, objective: Objective) -> Backend:
        backend = self.backend
        if isinstance(backend, str):
            backend = BY_NAME[backend]() if backend in BY_NAME else _CHOICES[backend](objective)
        backend.check_objective(objective)
        return backend

    def rules(self, objective: Objective, backend: Backend) -> Rules:
        tol = backend.default_tol(objective) if self.tol is None else float(self.tol)
        return Rules(
            tol,
            self.max_iter,
            self.surrogate,
            self.extrapolate,
            self.inner_tol,
            self.monotone,
            self.tol or DEFAULT_GAP,
        )
