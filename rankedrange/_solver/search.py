"""Choosing among starts, cheaply: a tournament on few rows, whose winner moves on to ever more of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._backends import glide
from .._backends.base import Backend, Observer, Progress
from .._backends.control import Adaptive
from .._backends.metric import score_sizes
from .._backends.sgd import SGD
from .._base.types import Array
from .._problems.base import Point, Problem
from .._problems.linear import LinearProblem
from . import starts
from .dca import Rules, descend

_SMALL = 250_000  # entries of X times scores, up to which `auto` screens random subsets too
_FITS_PER_START = 16  # in regression, where a subset's fit already shows how good a start it is
_GROWTH = 4


class Start(NamedTuple):
    name: str
    theta: Array
    step: float = 0.0  # the SGD step that had been reached on the way here


def rank(problem: Problem, point: Point) -> tuple[bool, float]:
    """Lower is better. A point that sets a whole class aside comes after all that do not."""
    return problem._class_aside(point) is not None, point.objective


def _uncaptured(
    problem: LinearProblem, field: list[tuple[Start, Point]], far: Array
) -> list[tuple[Start, Point]]:
    """The field without the starts that gross outliers have captured.

    A model can lower F by fitting a far, mislabelled cluster and setting honest hard rows aside
    instead. The sign of such a cluster is that a central start sets aside many more of the `far`
    rows than chance would, and gets them wrong by much more than its usual score. A start that fits
    a good part of those rows is then left out.
    """
    gross, plainest, by_chance = far[:0], -np.inf, max((problem._m / problem.n + 0.25) * len(far), 2)
    for start, point in field:
        rows = far[point.aside[far]]
        if start.name != "central" or len(rows) <= by_chance or problem._class_aside(point) is not None:
            continue
        # A central start can be partly captured too. Trust the one whose outliers are most plainly wrong.
        sizes = score_sizes(point.scores)
        plain = np.median(point.losses[point.aside]) / (np.median(sizes) or 1)
        if np.median(sizes[rows]) > 2 * np.median(sizes) and plain > plainest:
            gross, plainest = rows, plain
    if len(gross) == 0:
        return field
    return [(start, point) for start, point in field if point.aside[gross].mean() >= 0.9]


@dataclass
class Search:
    problem: LinearProblem
    rng: np.random.Generator
    observe: Observer | None
    tol: float
    step: float = 0.0

    def levels(self, problem: LinearProblem) -> list[LinearProblem]:
        """Nested subsamples, each `_GROWTH` times the last, ending with `problem` itself."""
        least = max(4000, 20 * problem.d, 2 * problem.d * problem._loss.width)
        sizes, size = [], problem.n // _GROWTH
        while size >= least and size * (problem._k - problem._m) / problem.n >= 2 * problem.d:
            sizes.append(size)
            size //= _GROWTH
        if not sizes:
            return [problem]
        order = starts.sample_order(problem, self.rng, sizes[0])
        return [*(problem._on_rows(np.sort(order[:size])) for size in reversed(sizes)), problem]

    def improve(
        self, problem: LinearProblem, theta: Array, tol: float, steps: int, carry: bool = False
    ) -> Point:
        """Some DCA steps with the SGD kernel, of one short stage each."""

        def watch(before: Point, after: Point, inner: Progress) -> bool:
            if self.observe is not None:
                self.observe(after.theta)
            return before.objective - after.objective <= tol * after.objective and after is not before

        minimize = Adaptive(SGD(), problem, self.rng, self.observe, True, self.step * carry)
        if self.observe is not None:
            self.observe(theta)
        point = descend(
            problem, problem._point(theta), minimize, Rules("trim", True, tol, steps), watch
        ).point
        self.step = minimize.step
        return point

    def grow(self, levels: list[LinearProblem], theta: Array) -> Array:
        """Solve each subsample, no more finely than it represents the whole."""
        whole = levels[-1]
        for level in levels[:-1]:
            point = self.improve(level, theta, self.coarseness(level), 30, carry=True)
            theta = point.theta
            if glide.suits(level, point):
                point, self.step = glide.glide(whole, whole._point(theta), self.step, self.rng)
                return point.theta
        return theta

    def coarseness(self, level: LinearProblem) -> float:
        return max(self.tol, min(4 * level.d * level._loss.width / level.n, 1e-2))

    def origin(self, problem: LinearProblem) -> Array:
        theta = problem._zeros()
        if problem._loss.regression and problem.fit_intercept:
            theta[:, -1] = np.median(problem._loss.y)
        return theta

    def plain_fit(self, problem: LinearProblem, backend: Backend | None = None) -> Array:
        """The average-loss model of the problem's rows; without a backend, a rough one."""
        plain = problem._averaged()
        theta = self.origin(plain)
        if backend is None:
            return self.improve(plain, theta, 0.1, 1).theta
        if isinstance(backend, SGD):  # a researcher's step and epochs are for the descent, not its start
            backend, theta = SGD(), self.grow(self.levels(plain), theta)
        tol = backend._tolerance(plain)
        minimize = backend._minimizer(plain, self.rng, None)
        return minimize(plain._subproblem(plain._point(theta), "trim"), tol, True).theta

    def subsets(self, problem: LinearProblem, count: int) -> list[Start]:
        if not problem._loss.regression:
            return [Start("subset", theta) for theta in starts.subset_fits(problem, count, self.rng)]
        fits = starts.subset_fits(problem, count * _FITS_PER_START, self.rng)
        return self.leaders(
            problem, [(Start("subset", theta), problem._point(theta)) for theta in fits], count
        )

    def leaders(self, problem: LinearProblem, field: list[tuple[Start, Point]], count: int) -> list[Start]:
        """The best `count`, leaving out those that set aside the same rows as a better one."""
        best: dict[bytes, Start] = {}
        for start, point in sorted(field, key=lambda entry: rank(problem, entry[1])):
            labels = problem._loss.ignored(point.scores)
            key = np.packbits(point.aside if labels is None else np.column_stack([labels, point.aside]))
            best.setdefault(key.tobytes(), start._replace(theta=point.theta))
        return list(best.values())[:count]

    def tournament(
        self,
        problem: LinearProblem,
        field: list[Start],
        seeded: list[Start],
        winners: int,
        far: Array | None = None,
    ) -> list[Start]:
        """Two rounds, the second longer and with fewer starts. The `seeded` ones skip the first.

        With `far`, the rows that the central start left out, no start may win by fitting gross outliers.
        """
        if len(field) > winners:
            points = [(start, self.improve(problem, start.theta, 1e-3, 4)) for start in field]
            field = self.leaders(problem, points, max(len(field) // 4, winners))
        field = seeded + field
        if len(field) == 1:
            return field
        tol = 1e-3 if problem is self.problem else 1e-2
        points = [(start, self.improve(problem, start.theta, tol, 20)) for start in field]
        return self.leaders(problem, points if far is None else _uncaptured(problem, points, far), winners)

    def auto(self, n_starts: int | None, winners: int, known: Sequence[Start], screened: int) -> list[Start]:
        """The best of the average, central, `known` and random-subset starts."""
        levels = self.levels(self.problem)
        first = levels[0]
        if self.problem._convex:
            return [Start("zeros", self.grow(levels, self.origin(first)))]
        seeded, far = [*known, Start("average", self.plain_fit(first))], None
        if first._m:
            order, counts = starts.by_centrality(first, self.rng), [first.n - first._m]
            if self.problem._size <= 10 * _SMALL and counts[0] > 0.6 * first.n:
                counts.append(first.n // 2)  # a few outliers left among the n - m can still capture the fit
            seeded += [
                Start("central", self.plain_fit(starts.nearest(first, order, count))) for count in counts
            ]
            if not n_starts and not first._loss.regression:
                far = order[-first._m :]
        if n_starts is None:
            n_starts = screened if self.problem._size <= _SMALL and first._m else 0
        return self.carried(
            levels, self.tournament(first, self.subsets(first, n_starts), seeded, winners, far)
        )

    def carried(self, levels: list[LinearProblem], winners: list[Start]) -> list[Start]:
        """On large data, the descent goes on with the step reached here: finding it again costs passes."""
        large = self.problem._size > _SMALL
        return [Start(start.name, self.grow(levels, start.theta), self.step * large) for start in winners]

    def from_subsets(self, n_starts: int, winners: int) -> list[Start]:
        levels = self.levels(self.problem)
        return self.carried(
            levels, self.tournament(levels[0], self.subsets(levels[0], n_starts), [], winners)
        )
