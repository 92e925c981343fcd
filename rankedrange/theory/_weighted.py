"""The verifier's arithmetic for weighted rows and for limits by class, by sorting and cumulative sums."""

from typing import Any, NamedTuple

import numpy as np

from .._support.types import Array


class Top(NamedTuple):
    """One top sum in the objective: that of the largest `amount` of weight among some rows."""

    name: str
    rows: Array
    weights: Array
    amount: float

    def taken(self, losses: Array) -> Array:
        order, taken = np.argsort(-losses[self.rows], kind="stable"), np.empty(len(self.rows))
        reach = np.minimum(self.weights[order].cumsum(), self.amount)
        taken[order] = np.diff(reach, prepend=0)
        return np.where(taken > 1e-12 * self.weights.sum(), taken, 0)

    def minimisers(self, losses: Array) -> tuple[float, float]:
        """Lemma 1's form is least for lam from the largest loss left out to the least one taken."""
        taken, values = self.taken(losses), losses[self.rows]
        left = self.weights - taken > 1e-12 * self.weights.sum()
        return values[left].max(initial=-np.inf), values[taken > 0].min(initial=np.inf)


class Layout(NamedTuple):
    aside: list[Top]  # one, or one for each class with a limit
    trimmed: Array  # the weight that those take from each row
    range: Top  # of the weight that is left


def is_weighted(problem: Any) -> bool:
    return problem.function.ranking.weights is not None


def layout(problem: Any, losses: Array) -> Layout:
    rows, everyone = problem.function.ranking, np.arange(problem.n)
    weights = np.ones(problem.n) if problem.sample_weight is None else problem.sample_weight
    aside = [Top("", everyone, weights, rows.m)] * (rows.m > 0)
    if problem.class_m is not None:
        members = {
            label: np.flatnonzero(rows.classes == c) for c, label in enumerate(problem.classes.tolist())
        }
        aside = [
            Top(f" of class {c!r}", members[c], weights[members[c]], m)
            for c, m in problem.class_m.items()
            if m
        ]
    trimmed = np.zeros(problem.n)
    for top in aside:
        trimmed[top.rows] = top.taken(losses)
    return Layout(aside, trimmed, Top("", everyone, np.maximum(weights - trimmed, 0), rows.k - rows.m))
