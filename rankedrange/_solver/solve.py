"""`solve`: check the arguments, find the starts, descend from each, and report the best honestly."""

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from .._backends.base import Backend
from .._backends.exact import Exact, exact_size
from .._backends.sgd import SGD
from .._base import checks
from .._base.types import RankedRangeWarning
from .._problems.base import Point, Problem
from .._problems.custom import CustomProblem
from .._problems.linear import LinearProblem
from . import endings, starts
from .custom_starts import custom_starts
from .dca import Ending, Rules, descend
from .record import Recorder
from .result import Result, Step
from .search import Search, Start, rank
from .validation import Keeper

_INITS = ("auto", "average", "central", "random", "zeros")
_AUTO_EXACT = 40_000  # the `exact_size` at which an exact solve takes about a second
_FINALISTS = 3
_MESSAGES = {
    "converged": "Reached a critical point, which need not be the global minimum.",
    "stopped": "Stopped by the callback.",
}


def choose_backend(problem: Problem, backend: Any) -> Backend:
    if not isinstance(backend, Backend):
        checks.choice("backend", backend, ("auto", "exact", "sgd"), "an rr.Exact(...) or rr.SGD(...)")
        small = backend == "auto" and exact_size(problem) <= _AUTO_EXACT
        backend = Exact() if backend == "exact" or small else SGD()
    backend._check(problem)
    return backend


def _linear_starts(
    search: Search,
    init: str | Start,
    n_starts: int | None,
    backend: Backend,
    known: Sequence[Start],
    screened: int,
) -> list[Start]:
    problem = search.problem
    if isinstance(init, Start):
        first = init
    elif init == "auto":
        return search.auto(n_starts, _FINALISTS if n_starts else 1, known, screened)
    elif init == "zeros":
        first = Start(init, problem._zeros())
    elif init == "random":
        first = Start(init, starts.random_point(problem, search.rng))
    else:
        rows = problem
        if init == "central":
            rows = starts.nearest(problem, starts.by_centrality(problem, search.rng), problem.n - problem._m)
        first = Start(init, search.plain_fit(rows, backend))
    if not n_starts or problem._convex:
        return [first]
    return [first, *search.from_subsets(n_starts, _FINALISTS)]


def _progress_bar(verbose: bool) -> Any:
    if not verbose:
        return nullcontext()
    from tqdm import tqdm

    return tqdm(desc="DCA", unit=" steps")


def _conclude(
    problem: Problem, ending: Ending, record: Recorder, keeper: Keeper | None, rules: Rules
) -> tuple[Point, str, str, list[RankedRangeWarning]]:
    """The point to return, its status and message, and the warnings to issue."""
    point, status, notes = (
        problem._point(ending.point.theta),
        ending.status,
        endings.run_warnings(ending, rules),
    )
    message = _MESSAGES.get(status, "")
    if status == "converged" and problem._convex:
        message = "Reached the minimum: this problem is convex."
    if keeper is not None and keeper.informative and keeper.theta is not None:
        point, message = (
            problem._point(keeper.theta),
            "Kept the iterate that scored best on the validation data.",
        )
    elif status in ("converged", "max_iter") and (constant := endings.constant_instead(problem, point)):
        if constant.objective < ending.point.objective:
            record.add(ending.point, constant, constant.objective, 0.0)
        point, status, message = constant, "collapsed", ""
        notes.append(endings.collapse_warning(problem, constant, keeper is not None))
    notes += endings.model_warnings(problem, point)
    return point, status, " ".join([message, *map(str, notes)]).strip(), notes


def build_result(
    problem: Problem,
    point: Point,
    record: Recorder,
    status: str,
    message: str,
    backend: str,
    surrogate: str,
    start: str,
    validation_score: float | None = None,
) -> Result:
    (coef, intercept), (lam, lam_hat) = problem._unpack(point.theta), problem._thresholds(point)
    figures = point.objective, lam, lam_hat, point.losses, point.aside
    texts = status, message, backend, surrogate, start
    return Result(coef, intercept, *figures, *texts, record.history(), record.trace(), validation_score)


def quiet_solve(
    problem: Problem,
    backend: Any = "auto",
    *,
    surrogate: str = "trim",
    init: Any = "auto",
    n_starts: int | None = None,
    extrapolate: bool = True,
    tol: float | None = None,
    max_iter: int = 500,
    validation: Any = None,
    callback: Callable[[Step], Any] | None = None,
    verbose: bool = False,
    random_state: Any = None,
    known: Sequence[Any] = (),
    screened: int = 32,
) -> tuple[Result, list[RankedRangeWarning]]:
    """`solve`, returning its warnings, since catching them is not thread-safe.

    `init="auto"` also tries the `known` models, and on small data `screened` random subsets.
    """
    began = time.perf_counter()
    if not isinstance(problem, LinearProblem | CustomProblem):
        raise ValueError(
            f"problem is a {type(problem).__name__}: it must be an AoRRProblem, a TKMLProblem or a CustomProblem."
        )
    solver: Backend = choose_backend(problem, backend)
    problem._check_surrogate(surrogate)
    tol = solver._tolerance(problem) if tol is None else checks.number("tol", tol)
    rules = Rules(
        surrogate, checks.flag("extrapolate", extrapolate), tol, checks.integer("max_iter", max_iter, 1)
    )
    if isinstance(init, str):
        checks.choice("init", init, _INITS, "a Result or (coef, intercept)")
    else:
        init = Start("given", problem._given("init", init))
    if n_starts is not None:
        checks.integer("n_starts", n_starts, 0)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback={callback!r} is not allowed: it must be a function of one Step, or None.")
    rng = checks.generator(random_state)
    keeper = None if validation is None else Keeper(problem, validation)

    with _progress_bar(verbose) as bar, problem._solving():
        if isinstance(problem, LinearProblem):
            others = [Start("given", problem._given("init", result)) for result in known]
            field = _linear_starts(
                Search(problem, rng, keeper, tol), init, n_starts, solver, others, screened
            )
        else:
            field = custom_starts(problem, init, n_starts, solver, rng)
        best: tuple[Any, str, Ending, Recorder] | None = None
        for name, theta, step in field:
            point = problem._point(theta)
            if not np.isfinite(point.objective):
                raise ValueError(f"init is not a usable start: the objective there is {point.objective}.")
            record = Recorder(problem, point, began, callback, keeper, bar)
            ending = descend(problem, point, solver._minimizer(problem, rng, keeper, step), rules, record)
            standing = rank(problem, ending.point)
            if best is None or standing < best[0]:
                best = standing, name, ending, record
            if ending.status == "stopped":
                best = best[0], best[1], best[2]._replace(status="stopped"), best[3]
                break
        assert best is not None
        _, name, ending, record = best
        point, status, message, notes = _conclude(problem, ending, record, keeper, rules)
    problem._leave(point.theta)
    score = keeper.score if keeper is not None and keeper.informative else None
    return build_result(problem, point, record, status, message, solver.name, surrogate, name, score), notes


def solve(
    problem: Problem,
    backend: Any = "auto",
    *,
    surrogate: str = "trim",
    init: Any = "auto",
    n_starts: int | None = None,
    extrapolate: bool = True,
    tol: float | None = None,
    max_iter: int = 500,
    validation: Any = None,
    callback: Callable[[Step], Any] | None = None,
    verbose: bool = False,
    random_state: Any = None,
) -> Result:
    """Minimise a ranked-range objective by the difference-of-convex algorithm (DCA).

    Parameters
    ----------
    problem : AoRRProblem, TKMLProblem or CustomProblem
    backend : {"auto", "exact", "sgd"}, Exact or SGD
        What solves each convex subproblem. "auto" is exact for small problems.
    surrogate : {"trim", "linearize"}
        Drop the m largest losses, or subtract their tangents as the paper does.
    init : {"auto", "average", "central", "random", "zeros"}, Result or (coef, intercept)
        "average" is the average-loss model, and "central" that of the n - m rows nearest the
        median. "auto" takes the best of those and of the random-subset starts part of the way with
        SGD; name a start to see the whole descent in the history.
    n_starts : int, optional
        Further starts from fits to small random subsets; the lowest F wins. By default 32 for
        `init="auto"` on small data, and otherwise none.
    extrapolate : bool
        Double each step while F falls. False gives plain DCA.
    tol : float, optional
        Stop once a step gains less than this share of F. By default 1e-7 for the exact backend, and
        for SGD from 1e-5 on small problems to 3e-3 on the largest.
    max_iter : int
        The most outer steps.
    validation : (X, y), optional
        Return the iterate, inner ones included, that scores best on these rows.
    callback : callable, optional
        Called with a `Step` after each outer step; a true return value stops the solve.
    verbose : bool
        Show a progress bar.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    Result

    Warns
    -----
    CollapseWarning, ConvergenceWarning, ClassSetAsideWarning
    """
    result, notes = quiet_solve(
        problem,
        backend,
        surrogate=surrogate,
        init=init,
        n_starts=n_starts,
        extrapolate=extrapolate,
        tol=tol,
        max_iter=max_iter,
        validation=validation,
        callback=callback,
        verbose=verbose,
        random_state=random_state,
    )
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return result
