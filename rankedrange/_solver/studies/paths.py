"""`path`: one problem along a sequence of k, m or alpha, each solve starting where the last one ended."""

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._problems.base import LinearProblem, inherit_names, objective_of
from ..._problems.functions import FunctionProblem
from ..._problems.tkml import TKMLProblem
from ..._support import checks
from ..._support.columns import frame
from ..._support.types import Array, Limit
from ..result import Result
from ..solve import quiet_solve
from .runs import Run, Settings, attempt, check_options, gather

if TYPE_CHECKING:
    from pandas import DataFrame

Varied = LinearProblem | FunctionProblem
_KEPT_AS = {"Y": "labels", "losses": "loss_function"}  # arguments whose attribute has another name


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """What `path` returns.

    Attributes
    ----------
    parameter : str
        The problem's argument that varies.
    values : ndarray
        Its value for each result. Shares have become counts.
    results : list of Result
        The finished solves.
    failures : dict from a value to str
        For each value that has no result, its error or "interrupted".

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> len(rr.path(problem, alphas=[1e-2, 1e-3], backend="newton").to_frame())
    2
    """

    parameter: str
    values: Array
    results: list[Result]
    failures: dict[float, str]

    @property
    def objective(self) -> Array:
        """The results' values of F."""
        return np.array([result.objective for result in self.results])

    @property
    def coef(self) -> Array:
        """The results' coefficients, stacked along a first axis."""
        return np.array([result.coef for result in self.results])

    @property
    def intercept(self) -> Array:
        """The results' intercepts, stacked along a first axis."""
        return np.array([result.intercept for result in self.results])

    def to_frame(self) -> "DataFrame":
        """A DataFrame with a row for each value: F, the status, outer steps, seconds, and the model."""
        columns: dict[str, object] = {
            self.parameter: self.values,
            "objective": self.objective,
            "status": [result.status for result in self.results],
            "steps": [result.n_iter for result in self.results],
            "seconds": [result.history.seconds[-1] for result in self.results],
        }
        for name, array in (("intercept", self.intercept), ("coef", self.coef)):
            for index in np.ndindex(array.shape[1:]):
                columns["_".join([name, *map(str, index)])] = array[:, *index]
        return frame(columns)

    def __repr__(self) -> str:
        lines = [
            f"  {self.parameter} = {value:<10.6g}F = {result.objective:<14.8g}{result.status}"
            for value, result in zip(self.values, self.results, strict=True)
        ]
        return "\n".join(["Path" + f", with {len(self.failures)} failures" * bool(self.failures), *lines])


def _range_arguments(problem: Varied) -> tuple[float, Limit]:
    """The k and m that give its range over rows again: counts where they are whole, and otherwise shares."""
    if isinstance(problem, LinearProblem) and problem.class_m is not None:
        return objective_of(problem).ranking.arguments(problem.classes, problem.class_sizes)
    return objective_of(problem).ranking.arguments(None, np.empty(0))


def _changed(problem: Varied, parameter: str, value: Limit) -> Varied:
    """The problem with one argument changed. The others are read from the attributes of their names."""
    arguments = {
        name: getattr(problem, _KEPT_AS.get(name, name))
        for name in inspect.signature(type(problem)).parameters
    }
    ends = ("row_k", "row_m") if "row_m" in arguments else ("k", "m")
    arguments |= zip(ends, _range_arguments(problem), strict=True)
    if isinstance(problem, TKMLProblem) and problem.classes is not None:
        arguments["Y"] = problem.classes[problem.labels.indices]
    if isinstance(problem, LinearProblem) and checks.is_dask(problem.X):  # its rows have been checked already
        arguments["y"] = objective_of(problem).table
    changed = type(problem)(**{**arguments, parameter: value})
    if isinstance(changed, LinearProblem) and isinstance(problem, LinearProblem):
        inherit_names(changed, problem)
    return changed


def _varied(problem: Varied, **sequences: Iterable[Limit] | None) -> tuple[str, list[Limit]]:
    given = [name for name, values in sequences.items() if values is not None]
    if len(given) != 1:
        raise ValueError(f"path takes exactly one of ks, ms and alphas, and was given {given or 'none'}.")
    name, values = given[0], sequences[given[0]]
    if not isinstance(values, Iterable) or not (listed := list(values)):
        raise ValueError(f"{name}={values!r} is not allowed: it must be a sequence of at least one value.")
    if name == "alphas" and isinstance(problem, FunctionProblem):
        raise ValueError(
            "alphas is not allowed: a FunctionProblem has no alpha, since its losses hold any penalty."
        )
    parameter = "row_m" if name == "ms" and isinstance(problem, TKMLProblem) else name.removesuffix("s")
    return parameter, listed


def _runs(problem: Varied, parameter: str, values: list[Limit], settings: Settings) -> Iterator[Run]:
    warm: dict[str, Result] = {}
    for place, value in enumerate(values):
        run = attempt(
            place, partial(quiet_solve, _changed(problem, parameter, value), **{**settings, **warm})
        )
        if run.result is not None:
            # DCA rarely leaves a constant model, so after a collapse it starts afresh.
            warm = {} if run.result.status == "collapsed" else {"init": run.result}
        yield run


def path(
    problem: Varied,
    ks: Iterable[float] | None = None,
    ms: Iterable[float] | None = None,
    alphas: Iterable[float] | None = None,
    *,
    verbose: bool = True,
    **options: Any,
) -> Path:
    """Solve a problem for each of a sequence of k, m or alpha, starting each solve from the one before.

    F is not convex, so the order matters: the path follows one critical point as far as it lasts.
    All values and options are checked before the first solve. If one fails, or you interrupt the
    path, the finished ones are returned with a warning.

    Parameters
    ----------
    problem : AoRRProblem, TKMLProblem or FunctionProblem
        Everything else stays as it is here.
    ks, ms, alphas : sequence
        Give exactly one. For a `TKMLProblem`, `ks` are numbers of labels, and `ms` sets `row_m`.
    verbose : bool
        Show a progress bar.
    **options
        Options of `solve`. `init` is used for the first value, and after a collapse.

    Returns
    -------
    Path
        One solve for each value.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> rr.path(problem, ms=[1, 2, 3], backend="newton").coef.shape
    (3, 2)
    """
    if not isinstance(problem, Varied):
        raise ValueError(
            f"problem is a {type(problem).__name__}: path takes an AoRRProblem, a TKMLProblem or a FunctionProblem."
        )
    parameter, values = _varied(problem, ks=ks, ms=ms, alphas=alphas)
    verbose, counts = checks.flag("verbose", verbose), []
    for value in values:  # each is made again for its solve, so that only one is in memory at a time
        changed = _changed(problem, parameter, value)
        check_options(changed, options)
        counts.append(getattr(changed, parameter))
    outcomes = gather(_runs(problem, parameter, values, options), list(range(len(values))), "path", verbose)
    outcomes.warn(lambda place: f"{parameter}={values[place]}")
    return Path(
        parameter,
        np.array([counts[place] for place in outcomes.results]),
        list(outcomes.results.values()),
        {counts[place]: failure for place, failure in outcomes.failures.items()},
    )
