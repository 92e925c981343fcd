"""What `solve` returns."""

import html
import os
import warnings
from dataclasses import astuple, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backends.trace import Trace
from .._data.design import Design
from .._support import checks
from .._support.columns import Columnar, Table, from_rows, names_of, rows_of
from .._support.types import Array, Intercept, MatrixLike
from .._support.warnings import RankedRangeWarning
from . import storage

_STATUSES = ("converged", "max_iter", "collapsed", "stopped", "solver_failed", "unproved")
_SAME = 1e-9  # relative: two computations of one figure
_NEWER_COLUMNS = {"inner_gap": np.nan, "passes": np.nan, "monotone": True}  # and what an older history means

# The fields of a stored result, by how they are read.
_NUMBERS = ("coef", "intercept", "objective", "lam", "lam_hat", "losses", "set_aside")
_OPTIONAL = ("validation_score", "gap", "lower_bound")  # version 1 has only the first
_TEXTS = ("status", "message", "backend", "surrogate", "start")


@dataclass(frozen=True, eq=False)
class History(Columnar):
    """Arrays with one entry for each outer step. Entry 0 is the start.

    Attributes
    ----------
    objective
        F.
    surrogate
        The subproblem's value at its solution; it lies between F before and F after.
    lam, lam_hat
        The thresholds. For TKML, their means over the rows.
    step_length
        The distance moved in (coef, intercept).
    entered
        How many rows joined the set-aside group, or for TKML changed their set-aside labels.
    inner_work
        In the backend's own unit: solver iterations, or for SGD passes over the rows.
    seconds
        Time since `solve` was called, so entry 0 is the cost of finding the start.
    inner_gap
        Proven: the step's last subproblem was solved to this share of its value. NaN without a bound.
    passes
        How often X was read in the step, or for entry 0 in finding the start. NaN for cvxpy and Dask data.
    monotone
        Whether F had to be no higher than in the entry before. It is false with `monotone=False`, and
        where a `join` changes the problem.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> result = rr.solve(problem, "newton", init="average")
    >>> bool((np.diff(result.history.objective) <= 0).all())
    True
    """

    objective: Array
    surrogate: Array
    lam: Array
    lam_hat: Array
    step_length: Array
    entered: Array
    inner_work: Array
    seconds: Array
    inner_gap: Array = field(default_factory=lambda: np.empty(0))
    passes: Array = field(default_factory=lambda: np.empty(0))
    monotone: Array = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        for name, unknown in _NEWER_COLUMNS.items():
            if not len(vars(self).get(name, ())):
                vars(self)[name] = np.full(len(self), unknown)

    def __setstate__(self, state: dict[str, Array]) -> None:
        vars(self).update(state)
        self.__post_init__()


@dataclass(frozen=True, eq=False)
class Step:
    """What a callback is given: one entry of the `History`, with its number and its model.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.solve(problem, "newton", init="average", callback=lambda step: step.iteration == 2).n_iter
    2
    """

    objective: float
    surrogate: float
    lam: float
    lam_hat: float
    step_length: float
    entered: int
    inner_work: float
    seconds: float
    iteration: int
    coef: Array
    intercept: Intercept
    inner_gap: float = np.nan
    passes: float = np.nan
    monotone: bool = True


@dataclass(frozen=True, eq=False)
class Iterates:
    """The model at each entry of the `History`, along the first axis.

    Attributes
    ----------
    coef, intercept
        One model for each entry of the history.
    set_aside : ndarray of bool, shape (steps + 1, n)
        It is stored as `packed` bits, and unpacked on each use.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> result = rr.solve(problem, "newton", init="average", keep_iterates=True)
    >>> np.flatnonzero(result.iterates.set_aside[-1])
    array([199])
    """

    coef: Array
    intercept: Array
    packed: Array
    n: int

    @property
    def set_aside(self) -> Array:
        return np.unpackbits(self.packed, axis=1, count=self.n).astype(bool)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A fitted model. Its figures are recomputed from its coefficients on all rows.

    Attributes
    ----------
    coef, intercept
        (d,) and a float for one score; (L, d) and (L,) for several.
    objective : float
        F at the model.
    lam, lam_hat : float, or for TKML ndarray of shape (n,)
        s[k] and s[m], infinite when m = 0. For TKML, each row's s[k+1] and s[k].
    losses : ndarray of shape (n,)
        Each row's loss at the model.
    set_aside : ndarray of bool, shape (n,)
        The m rows that count as outliers. For Dask data, this and `losses` are lazy Dask arrays.
    status : {"converged", "max_iter", "collapsed", "stopped", "solver_failed", "unproved"}
        "converged" without a warning means a `gap` of at most `tol`, or by default 1%.
        Only `theory.global_minimum` ends "unproved".
    message : str
        What happened, and what to try next.
    backend, surrogate, start : str
        What was used; `start` names the start that won. If another backend took the last steps, `backend`
        names both, as in "sgd then newton".
    history : History
        One entry for the start, and one for each outer step.
    trace : Trace or None
        With `SGD(trace=True)`.
    validation_score : float or None
        Set when the model was chosen on validation data.
    gap : float
        Proven: one more subproblem gains at most this share of F. NaN without a proof.
    lower_bound : float
        Proven: no model has a lower F. Known for convex problems, and from `theory.global_minimum`; else -inf.
    iterates : Iterates or None
        With `keep_iterates=True`.
    problem_from : int
        The first entry of the history that belongs to this result's problem: 0, unless a `join` changed it.
    groups_set_aside : ndarray or None
        With groups, the labels of those that are set aside whole. `lam` and `lam_hat` are then groups' mean losses.
    spectrum : str or None
        The problem's spectrum, as it prints.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> result = rr.solve(problem, "newton", init="average")
    >>> result.status, np.flatnonzero(result.set_aside), bool(result.lam_hat > result.lam)
    ('converged', array([199]), True)
    """

    coef: Array
    intercept: Any  # these three are numbers or arrays, as the problem's shape decides
    objective: float
    lam: Any
    lam_hat: Any
    losses: Array
    set_aside: Array
    status: str
    message: str
    backend: str
    surrogate: str
    start: str
    history: History
    trace: Trace | None = None
    validation_score: float | None = None
    gap: float = np.nan
    lower_bound: float = -np.inf
    iterates: Iterates | None = None
    problem_from: int = 0
    groups_set_aside: Array | None = None
    spectrum: str | None = None

    @property
    def n_iter(self) -> int:
        """The number of outer steps."""
        return len(self.history) - 1

    @property
    def lacks_rows(self) -> bool:
        """Whether `losses` and `set_aside` were left out when a fit to Dask data was stored."""
        return vars(self)["losses"].shape == (0,)

    if not TYPE_CHECKING:  # or any misspelt attribute would pass

        def __getattribute__(self, name: str) -> object:
            if name in ("losses", "set_aside") and self.lacks_rows:
                raise AttributeError(
                    f"{name} was left out when this fit to Dask data was stored: it needs the data."
                )
            return object.__getattribute__(self, name)

    def _storable(self) -> "Result":
        if self.lacks_rows or not checks.is_dask(self.losses):
            return self
        note = "The model is stored without losses and set_aside, which are lazy and need the data."
        warnings.warn(note, RankedRangeWarning, stacklevel=3)
        return replace(
            self, losses=np.empty(0), set_aside=np.empty(0, dtype=bool), message=f"{self.message} {note}"
        )

    def __getstate__(self) -> dict[str, object]:
        return vars(self._storable())

    def decision_function(self, X: MatrixLike) -> Array:
        """A linear model's scores for the rows of X: (n,) for one score, else (n, L). Lazy if X is."""
        theta = np.column_stack([np.atleast_2d(self.coef), np.atleast_1d(self.intercept)])
        if checks.is_dask(X):
            from .._dask.predictions import lazy

            return lazy(X, theta, np.ravel if self.coef.ndim == 1 else np.asarray)
        design = Design(X)
        if design.d != theta.shape[1] - 1:
            raise ValueError(f"X has {design.d} features: the model needs {theta.shape[1] - 1}.")
        scores = design.scores(np.ascontiguousarray(theta))
        return scores[:, 0] if self.coef.ndim == 1 else scores

    def _has_thresholds(self, lam: float, lam_hat: float) -> bool:
        """Whether this model can have these under some k and m. Each is one of its losses, or as a history has it."""
        pairs = (lam, self.history.lam[-1]), (lam_hat, self.history.lam_hat[-1])
        return all(
            value == np.inf
            or np.isclose(value, own, _SAME, 0)
            or np.isclose(self.losses, value, _SAME, 0).any()
            for value, own in pairs
        )

    def join(self, later: "Result") -> "Result":
        """One result for this run and a `later` one that was given it as `init`.

        That one may have another backend, and another k, m or alpha. F then changes its meaning on the way.
        """
        refusal = "join needs a Result that starts where this one ends: solve with init=it."
        if not isinstance(later, Result):
            raise ValueError(refusal)
        same_problem = np.isclose(later.history.objective[0], self.history.objective[-1], _SAME, 0)
        thresholds = later.history.lam[0], later.history.lam_hat[0]
        if not (same_problem or (later.start == "given" and self._has_thresholds(*thresholds))):
            raise ValueError(refusal)
        monotone = later.history.monotone.copy()
        monotone[1:2] &= same_problem
        after = replace(
            later.history, seconds=later.history.seconds + self.history.seconds[-1], monotone=monotone
        )
        changed_at = later.problem_from or int(not same_problem)
        epochs = [] if self.trace is None else rows_of(self.trace)
        if later.trace is not None:
            epochs += rows_of(replace(later.trace, iteration=later.trace.iteration + self.n_iter))
        iterates = None
        if self.iterates is not None and later.iterates is not None:
            pairs = zip(astuple(self.iterates)[:3], astuple(later.iterates)[:3], strict=True)
            coef, intercept, packed = (np.concatenate([first, second[1:]]) for first, second in pairs)
            iterates = Iterates(coef, intercept, packed, self.iterates.n)
        backend = later.backend if later.backend == self.backend else f"{self.backend} then {later.backend}"
        return replace(
            later,
            history=from_rows(History, rows_of(self.history) + rows_of(after)[1:]),
            trace=from_rows(Trace, epochs) if epochs else None,
            iterates=iterates,
            backend=backend,
            start=self.start,
            problem_from=self.n_iter + changed_at if changed_at else self.problem_from,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a versioned `.npz` file at exactly `path`, atomically. `rr.load_result` reads it."""
        storage.write(path, self._storable())

    def _summary(self) -> dict[str, str]:
        def threshold(value: float | Array) -> str:
            return f"{np.mean(value):.6g}" + (" (mean over rows)" if np.ndim(value) else "")

        aside = "not stored" if self.lacks_rows else f"a lazy mask of {len(self.set_aside)} rows"
        if not (self.lacks_rows or checks.is_dask(self.set_aside)):
            aside = f"{self.set_aside.sum()} of {len(self.set_aside)} rows"
        rows = {
            "status": self.status,
            "objective": f"{self.objective:.8g}",
            "lam": threshold(self.lam),
            "lam_hat": threshold(self.lam_hat),
            "set aside": aside,
            "coef": f"shape {self.coef.shape}, norm {np.linalg.norm(self.coef):.4g}",
            "solved by": f"{self.backend}, {self.surrogate}, from the {self.start} start",
            "work": f"{self.n_iter} outer steps in {self.history.seconds[-1]:.3g} s",
        }
        if self.groups_set_aside is not None:
            rows["set aside"] += f", in the groups {np.array2string(self.groups_set_aside, threshold=12)}"
        if self.spectrum is not None:
            rows["spectrum"] = self.spectrum
        if not np.isnan(self.gap):
            rows["proven gap"] = f"{self.gap:.1e}"
        if self.validation_score is not None:
            rows["validation"] = f"{self.validation_score:.6g}"
        return rows | {"message": self.message}

    def __repr__(self) -> str:
        return "\n".join(["Result", *(f"  {name:<11}{text}" for name, text in self._summary().items())])

    def _repr_html_(self) -> str:
        left = 'style="text-align:left"'
        rows = (
            f"<tr><th>{name}</th><td {left}>{html.escape(text)}</td></tr>"
            for name, text in self._summary().items()
        )
        return f"<table><caption {left}><b>Result</b></caption>{''.join(rows)}</table>"


def _build(arrays: dict[str, Array]) -> Result:
    def table(prefix: str, kind: type[Table]) -> Table:
        stored = [
            name for name in names_of(kind) if f"{prefix}.{name}" in arrays or name not in _NEWER_COLUMNS
        ]
        columns = {name: arrays[f"{prefix}.{name}"] for name in stored}
        if any(column.ndim != 1 or column.shape != columns[stored[0]].shape for column in columns.values()):
            raise ValueError(f"the columns of its {prefix} differ in length")
        return kind(**columns)

    numbers = {name: arrays[name] for name in _NUMBERS}
    texts: dict[str, Any] = {name: str(arrays[name]) for name in _TEXTS}
    if any(array.dtype.kind not in "fb" for array in numbers.values()) or texts["status"] not in _STATUSES:
        raise ValueError("a field has the wrong type")
    coef, intercept = numbers.pop("coef"), numbers["intercept"]
    has_no_intercept = intercept.ndim == 0 and intercept == 0  # as a `FunctionProblem`'s model, of any shape
    is_one_model = has_no_intercept or (coef.ndim > 0 and intercept.shape == coef.shape[:-1])
    if not is_one_model or numbers["set_aside"].shape != numbers["losses"].shape:
        raise ValueError("its arrays do not fit together")
    figures: dict[str, Any] = {name: array if array.ndim else float(array) for name, array in numbers.items()}
    figures["coef"] = coef
    figures |= {name: float(arrays[name]) for name in _OPTIONAL if name in arrays}
    figures["problem_from"] = int(arrays.get("problem_from", 0))
    figures["groups_set_aside"] = arrays.get("groups_set_aside")
    figures["spectrum"] = str(arrays["spectrum"]) if "spectrum" in arrays else None
    if "iterates.n" in arrays:
        coef, intercept, packed = (arrays[f"iterates.{name}"] for name in ("coef", "intercept", "packed"))
        figures["iterates"] = Iterates(coef, intercept, packed, int(arrays["iterates.n"]))
    return Result(
        **figures,
        **texts,
        history=table("history", History),
        trace=table("trace", Trace) if "trace.epoch" in arrays else None,
    )


def load_result(path: str | os.PathLike[str]) -> Result:
    """Read a file written by `Result.save`. A damaged, foreign or newer file raises `ValueError`.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> result = rr.solve(problem, "newton", init="average")
    >>> result.save("fit.npz")
    >>> rr.load_result("fit.npz").objective == float(result.objective)
    True
    """
    return storage.read(path, _build)
