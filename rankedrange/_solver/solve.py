"""`solve`: check the arguments, find the starts, descend from each, and report the best honestly."""

import copy
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import updates
from .._backends.base import LOOSEST_GAP, Backend
from .._backends.choice import backend_for, fastest
from .._backends.exact import Exact
from .._data import passes
from .._problems.base import Problem, check_problem, objective_of
from .._problems.expressions import CustomObjective
from .._problems.functions import FunctionObjective
from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .._problems.samples import sampling_error
from .._problems.validation import held_out
from .._support import checks
from .._support.threads import serial_blas
from .._support.types import Seed
from .._support.warnings import RankedRangeWarning
from ..updates import Update
from . import endings
from .inner import Rules, Schedule
from .loop import Ending, Run, passes_read
from .options import Options, Validation
from .record import Recorder
from .result import Result, Step
from .starts.custom import custom_starts
from .starts.functions import function_starts
from .starts.search import Request, Start, linear_starts
from .validation import BestIterate

if TYPE_CHECKING:
    from tqdm import tqdm


class _Finished(NamedTuple):
    start: str
    ending: Ending
    record: Recorder


def _starts(
    objective: Objective,
    request: Request,
    backend: Backend,
    rng: np.random.Generator,
    observe: BestIterate | None,
) -> list[Start]:
    if isinstance(objective, CustomObjective):
        exact = backend if isinstance(backend, Exact) else Exact()
        return custom_starts(objective, request.init, request.n_starts, exact, rng)
    if isinstance(objective, FunctionObjective):
        return function_starts(objective, request.init, request.n_starts, rng)
    sample = objective.in_memory
    assert isinstance(sample, LinearObjective)
    starts = linear_starts(sample, request, rng, observe)
    if sample is objective or (len(starts) == 1 and request.init != "auto"):
        return starts
    # For Dask data, a step on the sample costs nothing beside a pass. So each start is taken to its end there.
    rules = Rules(min(sampling_error(sample), LOOSEST_GAP) / 10, Options.max_iter, looks_further=True)
    runs = (Run(sample, fastest(sample), updates.extrapolated(), rules, rng) for _ in starts)
    ends = [
        run.descend(sample.point(start.theta)).point.theta for run, start in zip(runs, starts, strict=True)
    ]
    best = min(range(len(ends)), key=lambda i: sample.sort_key(sample.point(ends[i])))
    return [Start(starts[best].name, ends[best])]


def _progress_bar(verbose: bool) -> "AbstractContextManager[tqdm | None]":
    if not verbose:
        return nullcontext()
    from tqdm import tqdm

    return tqdm(desc="DCA", unit=" steps")


def quiet_solve(
    problem: Problem,
    backend: str | Backend = "auto",
    *,
    known: Sequence[object] = (),
    screened: int = 32,
    words: Mapping[str, str] | None = None,
    **settings: Any,
) -> tuple[Result, list[RankedRangeWarning]]:
    """`solve`, returning its warnings, since catching them is not thread-safe.

    `init="auto"` also tries the `known` models, and on small data `screened` random subsets. The
    warnings call the remedies by these `words`.
    """
    began = time.perf_counter()
    check_problem(problem)
    options, objective = Options(backend, **settings), objective_of(problem).compacted()
    objective.check_surrogate(options.surrogate)
    if options.keep_iterates:
        objective.require_rows(
            "keep_iterates, which holds a mask of all rows,", "A callback sees each step's model."
        )
    backend, rng = backend_for(options.backend, objective), checks.generator(options.random_state)
    rules, update = options.rules(objective, backend), options.update_for(objective)
    init = (
        options.init
        if isinstance(options.init, str)
        else Start("given", objective.given("init", options.init))
    )
    others = [Start("given", objective.given("init", model)) for model in known]
    request = Request(init, options.n_starts, options.guarded, others, screened)
    words, validation = endings.WORDS | dict(words or {}), None
    if options.validation is not None:
        validation = BestIterate(objective.in_memory, held_out(problem, *options.validation))
        words["validate"] = "name another init"

    with _progress_bar(options.verbose) as bar, objective.solving(bar), serial_blas():
        # Each descent gets a copy, so that none depends on the other starts.
        best, unused = None, copy.deepcopy(rng)
        with passes.metered() as meter:
            starts = _starts(objective, request, backend, rng, validation)
        rng.random()  # a generator that the user shares between solves moves on
        for name, theta in starts:
            record = Recorder(
                objective, began, options.callback, validation, bar, options.keep_iterates, rules.monotone
            )
            run = Run(objective, backend, update, rules, copy.deepcopy(unused), record, validation)
            ending = run.descend(record.start(theta, passes_read(meter, objective)))
            if best is None or objective.sort_key(ending.point) < objective.sort_key(best.ending.point):
                best = _Finished(name, ending, record)
            if ending.status == "stopped":
                best = best._replace(ending=best.ending._replace(status="stopped"))
                break
        assert best is not None
        chosen = validation if validation is not None and validation.informative else None
        point, found = endings.examine(
            objective, best.ending, rules, None if chosen is None else objective.point(chosen.theta)
        )

    verdict = endings.verdict(found, problem, rules, options.tol, words)
    if chosen is None:
        best.record.end_at(best.ending.point, point, rules.max_iter)
    objective.publish(point.theta)
    result = best.record.result(
        point,
        status=verdict.status,
        message=verdict.message,
        backend=" then ".join(found.backends),
        surrogate=rules.surrogate,
        start=best.start,
        validation_score=chosen and chosen.score,
        gap=found.gap,
        lower_bound=found.lower_bound,
    )
    return result, verdict.notes


def solve(
    problem: Problem,
    backend: str | Backend = "auto",
    *,
    surrogate: str = "trim",
    init: object = "auto",
    n_starts: int | None = None,
    extrapolate: bool = True,
    tol: float | None = None,
    max_iter: int = 500,
    validation: Validation | None = None,
    callback: Callable[[Step], object] | None = None,
    verbose: bool = False,
    random_state: Seed = None,
    guard: bool | None = None,
    inner_tol: float | Schedule | None = None,
    monotone: bool = True,
    keep_iterates: bool = False,
    update: Update | None = None,
    leave_ties: bool = True,
) -> Result:
    """Minimise a ranked-range objective by the difference-of-convex algorithm (DCA).

    Parameters
    ----------
    problem : AoRRProblem, TKMLProblem, CustomProblem or FunctionProblem
        What is minimised.
    backend : {"auto", "fastest", "exact", "newton", "sgd", "lbfgs"} or Backend
        What solves each convex subproblem. "auto" is exact for small problems, and SGD for large ones.
        "fastest" is Newton where a Hessian is cheap, and otherwise SGD. Both mean Newton for Dask data,
        and L-BFGS for the smooth top-k loss ("auto" only with many labels).
    surrogate : {"trim", "linearize"}
        Drop the m largest losses, or subtract their tangents as the paper does.
    init : {"auto", "average", "central", "random", "zeros"}, Result or (coef, intercept)
        "average" is the average-loss model, and "central" that of the n - m rows nearest the
        median. "auto" takes the best of those and of some random starts most of the way down; name a
        start to see the whole descent in the history.
    n_starts : int, optional
        Further starts from fits to random subsets, in rounds of eight, each round with as many
        restarts near the best so far. The lowest F wins. By default up to 32 for `init="auto"` on
        small data, and otherwise none.
    extrapolate : bool
        Double each step while F falls, and look further than one subproblem before stopping. False gives
        plain DCA. An `update` replaces either.
    tol : float, optional
        The gap to prove: go on until one more subproblem can gain at most this share of F, or else warn. Any
        part of F that no model can change is left out of that share. The default goes from 1e-8 for Newton on small
        data to 1% on large data. Steps go on while they gain a tenth of it.
    max_iter : int
        The most outer steps.
    validation : (X, y) or (X, y, weights), optional
        Return the iterate, inner ones included, that scores best on these rows.
    callback : callable, optional
        Called with a `Step` after each outer step; a true return value stops the solve.
    verbose : bool
        Show a progress bar.
    random_state : int, Generator or RandomState, optional
        For the random starts and SGD.
    guard : bool, optional
        Whether `init="auto"` refuses a start that fits a far, mislabelled cluster, even if its F is
        the lowest. By default it does, unless `n_starts` is given.
    inner_tol : float or callable, optional
        Solve each subproblem to this share of its value before the rows are ranked again. A function gives
        the share from the number of steps taken so far. By default a backend may return once it has made a
        clear gain.
    monotone : bool
        False takes whatever the backend returns, even if F rises, for exactly `max_iter` steps. There
        is then no extrapolation, no stopping test and no collapse rule.
    keep_iterates : bool
        Keep every outer step's model and set-aside rows in `result.iterates`.
    update : callable, optional
        The outer step: a function from a `State` to the next `(coef, intercept)`. See `rr.updates`.
    leave_ties : bool
        Where a run converges with losses that tie at rank m, try the other choices of rows to set aside,
        and go on if one leads down.

    Returns
    -------
    Result
        The model, its history, and what is proven of it.

    Warns
    -----
    CollapseWarning, ConvergenceWarning, ClassSetAsideWarning
        `result.message` repeats each.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020, Algorithm 1.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.solve(problem, "newton", random_state=0).status
    'converged'
    """
    result, notes = quiet_solve(**locals())
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return result
