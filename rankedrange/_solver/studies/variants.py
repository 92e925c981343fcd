"""`study`: one problem, solved by several variants over several seeds."""

import copy
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np

from ..._problems.base import Problem, check_problem, objective_of
from ..._problems.custom import CustomProblem
from ..._support import checks
from ..._support.columns import frame, names_of, rows_of
from ..._support.warnings import RankedRangeWarning
from ..result import History, Result
from ..solve import quiet_solve
from .rates import linear_rate
from .runs import Run, Settings, attempt, check_options, gather, portable

if TYPE_CHECKING:
    from pandas import DataFrame

Variant = Settings | Callable[[Problem, int], Result]
_warm: set[tuple[uuid.UUID, str]] = set()  # the studies' variants that this process has run
_SUMMARY = ("runs", "converged", "best", "objective", "steps", "passes", "seconds", "rate")


def _median(values: Iterable[float]) -> float:
    known = [value for value in values if not np.isnan(value)]
    return float(np.median(known)) if known else np.nan


def _figures(runs: list[Result]) -> tuple[float, ...]:
    return (
        len(runs),
        sum(run.status == "converged" for run in runs),
        min((run.objective for run in runs), default=np.nan),
        _median(run.objective for run in runs),
        _median(run.n_iter for run in runs),
        _median(run.history.passes.sum() for run in runs),
        _median(run.history.seconds[-1] for run in runs),
        _median(linear_rate(run) for run in runs),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What `study` returns.

    Attributes
    ----------
    variants : tuple of str
        Their names.
    seeds : tuple of int
        Each run's `random_state`.
    results : dict from (variant, seed) to Result
        The finished solves.
    failures : dict from (variant, seed) to str
        For each run that has no result, its error or "interrupted".

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> study = rr.study(problem, {"newton": {"backend": "newton"}}, seeds=2)
    >>> len(study.summary())
    1
    """

    variants: tuple[str, ...]
    seeds: tuple[int, ...]
    results: dict[tuple[str, int], Result]
    failures: dict[tuple[str, int], str]

    def runs(self, variant: str) -> list[Result]:
        """One variant's results, by seed."""
        checks.choice("variant", variant, self.variants)
        return [result for (name, _), result in self.results.items() if name == variant]

    def to_frame(self) -> "DataFrame":
        """A DataFrame with a row for each outer step of each run: variant, seed, step, and the history."""
        rows = [
            (*key, step, *row)
            for key, result in self.results.items()
            for step, row in enumerate(rows_of(result.history))
        ]
        names = ["variant", "seed", "step", *names_of(History)]
        return frame({name: [row[i] for row in rows] for i, name in enumerate(names)})

    def summary(self) -> "DataFrame":
        """A DataFrame with a row for each variant.

        `runs` finished, of which `converged` did; `best` is their lowest F. The rest are medians over
        the seeds: the final `objective`, outer `steps`, `passes` over X, `seconds`, and the
        `rate`, the median factor by which a step shrinks the gap to the run's own limit. A run that stalls has none.
        """
        table = frame([dict(zip(_SUMMARY, _figures(self.runs(name)), strict=True)) for name in self.variants])
        return table.set_axis(self.variants).rename_axis("variant")

    def __repr__(self) -> str:
        width = max(map(len, self.variants))
        lines = [
            f"Study of {len(self.results)} runs"
            + f", and {len(self.failures)} failures" * bool(self.failures)
        ]
        lines.append(" " * (width + 2) + "".join(f"{name:>11}" for name in _SUMMARY))
        for name in self.variants:
            lines.append(
                f"  {name:<{width}}" + "".join(f"{value:>11.5g}" for value in _figures(self.runs(name)))
            )
        return "\n".join(lines)


def _seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    if not isinstance(seeds, Iterable):
        return tuple(range(checks.integer("seeds", seeds, 1)))
    listed = tuple(checks.integer(f"seeds[{i}]", seed, 0) for i, seed in enumerate(seeds))
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(
            f"seeds={list(listed)} is not allowed: it must hold at least one seed, and none twice."
        )
    return listed


def _checked(problem: Problem, variants: Mapping[str, Variant], shared: Settings) -> dict[str, Variant]:
    """Each variant's function, or its options for `solve` with the `shared` ones."""
    if not isinstance(variants, Mapping) or not variants:
        raise ValueError(f"variants={variants!r} is not allowed: it must map names to options of solve.")
    checked = dict(variants)
    for name, variant in variants.items():
        if not isinstance(name, str) or not (isinstance(variant, Mapping) or callable(variant)):
            raise ValueError(
                f"variants holds {name!r}: {variant!r}: each entry must be a name and a dict of solve's options, "
                "or a function of (problem, seed)."
            )
        if not isinstance(variant, Mapping):
            continue
        settings = checked[name] = {**shared, **variant}
        if "random_state" in settings:
            raise ValueError(f"Variant {name!r}: random_state is not allowed, since `seeds` sets it.")
        try:
            check_options(problem, settings)
        except ValueError as error:
            raise ValueError(f"Variant {name!r}: {error}") from None
    return checked


def _solve(problem: Problem, variant: Variant, seed: int) -> tuple[Result, Sequence[Warning]]:
    """Whatever a solve may change is copied, as it would be for another process."""
    if isinstance(problem, CustomProblem):
        problem = pickle.loads(pickle.dumps(problem))
    if isinstance(variant, Mapping):
        own = {name: copy.deepcopy(variant[name]) for name in ("backend", "update") if name in variant}
        return quiet_solve(problem, **{**variant, **own}, random_state=seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RankedRangeWarning)
        result = variant(problem, seed)
    if not isinstance(result, Result):
        raise TypeError(f"the function returned a {type(result).__name__}, not an rr.Result")
    return result, [portable(note.message) for note in caught if isinstance(note.message, Warning)]


def _run(name: str, seed: int, problem: Problem, variant: Variant, study_id: uuid.UUID | None) -> Run:
    """With a `study_id`, a process first runs each variant once unseen, to load and compile what that needs."""
    if study_id is not None and (study_id, name) not in _warm:
        _warm.add((study_id, name))
        unseen = {**variant, "callback": None, "verbose": False} if isinstance(variant, Mapping) else variant
        attempt(name, partial(_solve, problem, unseen, seed))
    return attempt((name, seed), partial(_solve, problem, variant, seed))


def study(
    problem: Problem,
    variants: Mapping[str, Variant],
    seeds: int | Iterable[int] = 10,
    n_jobs: int | None = None,
    *,
    verbose: bool = True,
    warm_up: bool = True,
    **shared: Any,
) -> Study:
    """Solve one problem with each variant and each seed.

    All options are checked before the first run. If a run fails, or you interrupt the study, the
    finished runs are returned with a warning.

    Parameters
    ----------
    problem : AoRRProblem, TKMLProblem, CustomProblem or FunctionProblem
        What is minimised.
    variants : mapping
        From a name to a mapping of `solve`'s options, or to any function `(problem, seed) -> Result`.
    seeds : int, or a sequence of them
        Each run's `random_state`. A count means 0, 1, and so on.
    n_jobs : int, optional
        Processes, as in joblib. Only the times depend on it.
    verbose : bool
        Show a progress bar.
    warm_up : bool
        Run each variant once more beforehand, in each process, so that no time includes compilation.
    **shared
        Options of `solve` for every variant of options that does not set them itself.

    Returns
    -------
    Study
        One solve for each variant and seed.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> study = rr.study(problem, {"newton": {"backend": "newton"}}, seeds=2)
    >>> len(study.runs("newton"))
    2
    """
    check_problem(problem)
    if n_jobs not in (None, 1):
        objective_of(problem).require_rows(
            f"n_jobs={n_jobs}", "Its runs are parallel already: leave it None."
        )
    variants = _checked(problem, variants, shared)
    seeds = _seeds(seeds)
    verbose = checks.flag("verbose", verbose)
    study_id = uuid.uuid4() if checks.flag("warm_up", warm_up) else None
    if n_jobs is not None and (not checks.is_count(n_jobs) or n_jobs == 0):
        raise ValueError(f"n_jobs={n_jobs!r} is not allowed: it must be None, or an integer other than 0.")

    def runs() -> Iterator[Run]:
        # Seed by seed, so that a study cut short can still compare all its variants.
        jobs = (
            joblib.delayed(_run)(name, seed, problem, variants[name], study_id)
            for seed in seeds
            for name in variants
        )
        yield from joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(jobs)

    outcomes = gather(runs(), [(name, seed) for name in variants for seed in seeds], "study", verbose)
    outcomes.warn(lambda key: f"{key[0]!r} with seed {key[1]}")
    return Study(tuple(variants), seeds, outcomes.results, outcomes.failures)
