"""What studies and paths share: checking options beforehand, and never losing a finished solve."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from tqdm import tqdm

from ..._problems.base import Problem
from ..._support import checks
from ..._support.warnings import RankedRangeWarning
from ..options import Options
from ..result import Result
from ..solve import quiet_solve


def check_options(problem: Problem, settings: Mapping[str, Any]) -> None:
    """Raise whatever `solve` would raise about its arguments."""
    for name in settings:
        checks.choice("option", name, [option.name for option in fields(Options)])
    options = Options(**settings)
    problem.check_surrogate(options.surrogate)
    options.backend_for(problem.function)
    checks.generator(options.random_state)
    if not isinstance(options.init, str):
        problem.function.given("init", options.init)
    if options.validation is not None:
        problem.held_out(*options.validation)


class Run(NamedTuple):
    """A solve's result, or else what went wrong."""

    key: Hashable
    result: Result | None
    notes: list[RankedRangeWarning]
    failure: str = ""


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def attempt(key: Hashable, problem: Problem, settings: Mapping[str, Any]) -> Run:
    try:
        return Run(key, *quiet_solve(problem, **settings))
    except Exception as error:  # a user's backend or callback may raise anything
        return Run(key, None, [], _describe(error))


@dataclass
class Outcomes:
    """The runs that gave a result, and why each of the others did not."""

    results: dict[Any, Result] = field(default_factory=dict)
    failures: dict[Any, str] = field(default_factory=dict)
    notes: dict[Any, list[RankedRangeWarning]] = field(default_factory=dict)

    def warn(self, name: Callable[[Any], str]) -> None:
        """One warning of each kind, however many runs gave it. `name` puts a run's key into words."""
        total = len(self.results) + len(self.failures)
        kinds: dict[type[Warning], dict[Any, str]] = defaultdict(dict)
        for key, notes in self.notes.items():
            for note in notes:
                kinds[type(note)].setdefault(key, str(note))
        for key, failure in self.failures.items():
            kinds[RankedRangeWarning][key] = f"No result, as `failures` records: {failure}"
        for kind, texts in kinds.items():
            key, text = next(iter(texts.items()))
            warnings.warn(
                kind(f"In {len(texts)} of {total} runs, first for {name(key)}: {text}"), stacklevel=3
            )


def gather(runs: Iterable[Run], keys: list[Any], title: str, verbose: bool) -> Outcomes:
    """In the order of `keys`, whatever the order in which the runs finish, and however they are cut short."""
    finished, outcomes, cut_short = {}, Outcomes(), ""
    try:
        for run in tqdm(runs, title, len(keys), unit="run", disable=not verbose):
            finished[run.key] = run
    except KeyboardInterrupt:
        cut_short = "interrupted"
    except Exception as error:  # a worker died, or something could not be sent to it
        cut_short = _describe(error)
    for key in keys:
        run = finished.get(key, Run(key, None, [], cut_short))
        if run.result is None:
            outcomes.failures[key] = run.failure
        else:
            outcomes.results[key], outcomes.notes[key] = run.result, run.notes
    return outcomes
