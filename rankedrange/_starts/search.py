"""Choosing among starts, cheaply: a tournament on few rows, whose winner moves on to ever more of them."""

from dataclasses import dataclass

import numpy as np

from .._backends.base import Backend, Solution
from .._base.types import Array
from .._dca.loop import Rules, descend
from .._objective.base import Observer, Point
from .._objective.linear import LinearObjective
from . import centrality, draws, guard
from .base import Plan, Start

_SMALL = 250_000  # entries of X times scores, up to which `auto` screens random subsets too
_FITS_PER_START = 16  # in regression, where a subset's fit already shows how good a start it is
_GROWTH = 4
_FINALISTS = 3


@dataclass
class Search:
    objective: LinearObjective
    backend: Backend
    rng: np.random.Generator
    observe: Observer | None
    tol: float

    def starts(self, plan: Plan) -> list[Start]:
        objective, init = self.objective, plan.init
        if isinstance(init, Start):
            first = init
        elif init == "auto":
            return self.auto(plan)
        elif init == "zeros":
            first = Start(init, objective.zeros())
        elif init == "random":
            first = Start(init, draws.random_point(objective, self.rng))
        else:
            if init == "central":
                order = centrality.by_centrality(objective, self.rng)
                objective = objective.on_rows(
                    centrality.nearest(objective, order, len(order) - objective.range.m)
                )
            plain = objective.averaged()
            theta = self.grow(self.levels(plain), plain.origin())
            rules = Rules(self.backend.default_tol(plain) / 100, 1)
            first = Start(init, descend(plain, plain.point(theta), self.backend, rules, self.rng).point.theta)
        if not plan.n_starts or self.objective.convex:
            return [first]
        levels = self.levels(self.objective)
        winners = self.tournament(levels[0], self.subsets(levels[0], plan.n_starts), [], _FINALISTS)
        return [first, *(Start(start.name, self.grow(levels, start.theta)) for start in winners)]

    def levels(self, objective: LinearObjective) -> list[LinearObjective]:
        """Nested subsamples, each `_GROWTH` times the last, ending with `objective` itself."""
        n, d = objective.design.n, objective.design.d
        least = max(4000, 20 * d, 2 * d * objective.loss.width)
        sizes, size = [], n // _GROWTH
        while size >= least and size * objective.range.size / n >= 2 * d:
            sizes.append(size)
            size //= _GROWTH
        if not sizes:
            return [objective]
        order = draws.sample_order(objective, self.rng, sizes[0])
        return [*(objective.on_rows(np.sort(order[:size])) for size in reversed(sizes)), objective]

    def improve(self, objective: LinearObjective, theta: Array, tol: float, steps: int) -> Point:
        """At most `steps` DCA steps, until one gains less than `tol`."""

        def watch(before: Point, after: Point, inner: Solution) -> bool:
            if self.observe is not None:
                self.observe(after.theta)
            return before.objective - after.objective <= tol * after.objective

        if self.observe is not None:
            self.observe(theta)
        start = objective.point(theta)
        return descend(objective, start, self.backend, Rules(tol, steps), self.rng, watch, self.observe).point

    def grow(self, levels: list[LinearObjective], theta: Array) -> Array:
        """Solve each subsample, no more finely than it represents the whole."""
        for level in levels[:-1]:
            theta = self.improve(
                level, theta, max(self.tol, min(4 * theta.size / level.design.n, 1e-2)), 30
            ).theta
        return theta

    def plain_fit(self, objective: LinearObjective) -> Array:
        plain = objective.averaged()
        return self.improve(plain, plain.origin(), 0.1, 1).theta

    def subsets(self, objective: LinearObjective, count: int) -> list[Start]:
        if objective.loss.numeric_targets() is None:
            return [Start("subset", theta) for theta in draws.subset_fits(objective, count, self.rng)]
        fits = draws.subset_fits(objective, count * _FITS_PER_START, self.rng)
        return self.leaders(objective, [("subset", objective.point(theta)) for theta in fits], count)

    def leaders(self, objective: LinearObjective, field: list[tuple[str, Point]], count: int) -> list[Start]:
        """The best `count`, leaving out those that set aside the same rows as a better one."""
        best: dict[bytes, Start] = {}
        for name, point in sorted(field, key=lambda entry: objective.standing(entry[1])):
            labels = objective.loss.ignored(point.scores)
            key = np.packbits(point.aside if labels is None else np.column_stack([labels, point.aside]))
            best.setdefault(key.tobytes(), Start(name, point.theta))
        return list(best.values())[:count]

    def tournament(
        self,
        objective: LinearObjective,
        field: list[Start],
        seeded: list[Start],
        winners: int,
        far: Array | None = None,
    ) -> list[Start]:
        """Two rounds, the second longer and with fewer starts. The `seeded` ones skip the first."""
        if len(field) > winners:
            points = [(name, self.improve(objective, theta, 1e-3, 4)) for name, theta in field]
            field = self.leaders(objective, points, max(len(field) // 4, winners))
        field = seeded + field
        if len(field) == 1:
            return field
        tol = 1e-3 if objective is self.objective else 1e-2
        points = [(name, self.improve(objective, theta, tol, 20)) for name, theta in field]
        if far is not None:
            gross = guard.gross_rows(objective, (point for name, point in points if name == "central"), far)
            points = [(name, point) for name, point in points if not guard.is_captured(point, gross)]
        return self.leaders(objective, points, winners)

    def auto(self, plan: Plan) -> list[Start]:
        """The best of the average, central, known and random-subset starts."""
        levels, work = self.levels(self.objective), self.objective.pass_work
        first, n_starts = levels[0], plan.n_starts
        if self.objective.convex:
            return [Start("zeros", self.grow(levels, first.origin()))]
        seeded, far, n, m = (
            [*plan.known, Start("average", self.plain_fit(first))],
            None,
            first.range.n,
            first.range.m,
        )
        if m:
            order, counts = centrality.by_centrality(first, self.rng), [n - m]
            if work <= 10 * _SMALL and n - m > 0.6 * n:
                counts.append(n // 2)  # a few outliers left among the n - m can still capture the fit
            for count in counts:
                seeded.append(
                    Start("central", self.plain_fit(first.on_rows(centrality.nearest(first, order, count))))
                )
            far = order[-m:] if plan.guard else None
        if n_starts is None:
            n_starts = plan.screened if work <= _SMALL and m else 0
        winners = self.tournament(
            first, self.subsets(first, n_starts), seeded, _FINALISTS if plan.n_starts else 1, far
        )
        return [Start(start.name, self.grow(levels, start.theta)) for start in winners]
