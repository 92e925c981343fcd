"""What studies and paths share: checking options beforehand, and never losing a finished solve."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Generic, NamedTuple, TypeVar

from tqdm import tqdm

from ..._backends.choice import backend_for
from ..._problems.base import Problem, objective_of
from ..._problems.validation import held_out
from ..._support import checks
from ..._support.warnings import RankedRangeWarning
from ..options import Options
from ..result import Result

Key = TypeVar("Key", bound=Hashable)
Settings = Mapping[str, Any]  # options of `solve`


def check_options(problem: Problem, settings: Settings) -> None:
    """Raise whatever `solve` would raise about its arguments."""
    for name in settings:
        checks.choice("option", name, [option.name for option in fields(Options)])
    options, objective = Options(**settings), objective_of(problem)
    objective.check_surrogate(options.surrogate)
    backend_for(options.backend, objective)
    checks.generator(options.random_state)
    if not isinstance(options.init, str):
        objective.given("init", options.init)
    if options.validation is not None:
        held_out(problem, *options.validation)


class Run(NamedTuple):
    """A solve's result, or else what went wrong."""

    key: Hashable
    result: Result | None
    notes: Sequence[Warning]
    failure: str = ""


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _takes_text(kind: type, text: str) -> bool:
    try:
        return issubclass(kind, Warning) and str(kind(text)) == text
    except Exception:  # another package's constructor may raise anything
        return False


def portable(note: Warning) -> Warning:
    """The warning in the nearest class that is made from a text alone, so that it can be pickled and reworded."""
    kind = next(kind for kind in type(note).__mro__ if _takes_text(kind, str(note)))
    return kind(str(note) if kind is type(note) else _describe(note))


def attempt(key: Hashable, run: Callable[[], tuple[Result, Sequence[Warning]]]) -> Run:
    try:
        return Run(key, *run())
    except Exception as error:  # a user's backend, update or callback may raise anything
        return Run(key, None, [], _describe(error))


@dataclass
class Outcomes(Generic[Key]):
    """The runs that gave a result, and why each of the others did not."""

    results: dict[Key, Result] = field(default_factory=dict)
    failures: dict[Key, str] = field(default_factory=dict)
    notes: dict[Key, Sequence[Warning]] = field(default_factory=dict)

    def warn(self, name: Callable[[Key], str]) -> None:
        """One warning of each kind, however many runs gave it. `name` puts a run's key into words."""
        total = len(self.results) + len(self.failures)
        kinds: dict[type[Warning], dict[Key, str]] = defaultdict(dict)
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


def gather(runs: Iterable[Run], keys: list[Key], title: str, verbose: bool) -> Outcomes[Key]:
    """In the order of `keys`, whatever the order in which the runs finish, and however they are cut short."""
    finished, outcomes, cut_short = {}, Outcomes[Key](), ""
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
