"""One descent as the user sees it: its history, its trace, the callback and the progress bar."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._backends.trace import Trace
from .._data import passes
from .._problems.objective import Objective
from .._problems.points import Point
from .._problems.subproblem import Observer
from .._ranking.groups import GroupRanking
from .._support.columns import from_rows, rows_of
from .._support.types import Array, Intercept
from .inner import proven_share
from .loop import Move
from .result import History, Iterates, Result, Step

if TYPE_CHECKING:
    from tqdm import tqdm


class _Entry(NamedTuple):
    """Of the `History`."""

    objective: float
    surrogate: float
    lam: float
    lam_hat: float
    step_length: float
    entered: int
    inner_work: float
    seconds: float
    inner_gap: float
    passes: float
    monotone: bool


class Recorder:
    def __init__(
        self,
        objective: Objective,
        began: float,
        callback: Callable[[Step], object] | None = None,
        observe: Observer | None = None,
        bar: "tqdm | None" = None,
        keep_iterates: bool = False,
        monotone: bool = True,
    ) -> None:
        self._objective, self._began, self._monotone = objective, began, monotone
        self._callback, self.observe, self._bar = callback, observe, bar
        self._entries: list[_Entry] = []
        self._epochs: list[tuple[float, ...]] = []
        self._iterates: list[tuple[Array, Intercept, Array]] | None = [] if keep_iterates else None

    def start(self, theta: Array, passes: float = np.nan) -> Point:
        """`passes` are those that it took to find."""
        point = self._objective.point(theta)
        if not np.isfinite(point.objective):
            raise ValueError(f"init is not a usable start: the objective there is {point.objective}.")
        self.add(point, point, point.objective, 0.0, passes=passes)
        return point

    def add(
        self,
        before: Point,
        after: Point,
        surrogate: float,
        work: float,
        inner_gap: float = np.nan,
        passes: float = np.nan,
    ) -> None:
        lam, lam_hat = (float(np.mean(value)) for value in self._objective.thresholds(after))
        length = float(np.sqrt(np.square(after.theta - before.theta).sum()))
        entered = 0 if after is before else self._objective.entered(before, after)
        effort = float(work), time.perf_counter() - self._began, inner_gap, passes
        self._entries.append(
            _Entry(after.objective, surrogate, lam, lam_hat, length, entered, *effort, self._monotone)
        )
        if self._iterates is not None:
            self._iterates.append((*self._objective.unpack(after.theta), np.packbits(after.aside)))
        if self.observe is not None:
            self.observe(after.theta)

    def __call__(self, move: Move) -> bool:
        """Record a step, and say whether the callback wants to stop."""
        before, after, answers = move.before, move.after, move.answers
        surrogate = answers[-1].value if answers and after is not before else after.objective
        work = sum(answer.work for answer in answers)
        self.add(
            before, after, surrogate, work, proven_share(answers[-1]) if answers else np.nan, move.passes
        )
        for trace in (answer.trace for answer in answers if answer.trace is not None):
            self._epochs += [(self.steps, *row[1:]) for row in rows_of(trace)]
        if self._bar is not None:
            self._bar.set_postfix_str(f"F={after.objective:.6g}", refresh=False)
            self._bar.update()
        if self._callback is None:
            return False
        (coef, intercept), entry = self._objective.unpack(after.theta), self._entries[-1]._asdict()
        with passes.unmetered():
            return bool(self._callback(Step(**entry, iteration=self.steps, coef=coef, intercept=intercept)))

    @property
    def steps(self) -> int:
        return len(self._entries) - 1

    def end_at(self, last: Point, answer: Point, max_iter: int) -> None:
        """Make the history end at a constant that replaces the last point.

        Steps that beat it by a hair go, and so does the last if there is no room for one more.
        """
        if answer is last:
            return
        kept = min(sum(entry.objective >= answer.objective for entry in self._entries), max_iter)
        passes = 0 * self._entries[-1].passes  # NaN where they are not counted
        self._entries, self._iterates = self._entries[:kept], self._iterates and self._iterates[:kept]
        if not kept or self._entries[-1].objective > answer.objective:
            self.add(last if kept else answer, answer, answer.objective, 0.0, passes=passes)

    def result(self, point: Point, **report: Any) -> Result:
        """The `Result` at `point`, with this history. `report` holds its other fields."""
        coef, intercept = self._objective.unpack(point.theta)
        lam, lam_hat = self._objective.thresholds(point)
        history = from_rows(History, self._entries)
        trace = from_rows(Trace, self._epochs) if self._epochs else None
        if self._iterates is not None:
            coefs, intercepts, packed = map(np.array, zip(*self._iterates, strict=True))
            report["iterates"] = Iterates(coefs, intercepts, packed, len(point.losses))
        figures = point.objective, lam, lam_hat, point.losses, point.aside
        if isinstance(ranking := self._objective.ranking, GroupRanking):
            report["groups_set_aside"] = ranking.labels_of(point.aside)
        if (spectrum := getattr(self._objective.problem, "spectrum", None)) is not None:
            report["spectrum"] = repr(spectrum)
        return Result(coef, intercept, *figures, history=history, trace=trace, **report)
