"""Is there a way down? No if bounds show that no subproblem at the point can gain; yes if a backend gains on one.

Every subproblem here is "trim", the tightest surrogate, whichever made the model.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._backends.base import Backend, BuiltIn
from .._backends.choice import default_gap, fastest, surest
from .._backends.exact import Exact
from .._backends.sgd import SGD
from .._problems.expressions import CustomObjective
from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .._problems.points import Point
from .._problems.subproblem import Subproblem
from .._support.types import Array, Intercept
from . import _ties as ties
from ._reference import Value
from ._report import Check, judged, skipped

_CHEAP = 1e6  # the cost of a pass, up to which the gap is found closely and not just to the tolerance
_MARGIN = 2  # a subproblem that has to decide on a gap is solved this much more finely


def tolerance_for(objective: Objective) -> float:
    """The loosest gap that `solve` promises for this problem by default. It cannot depend on who made the model."""
    loosest = SGD() if isinstance(objective, LinearObjective) else fastest(objective)
    return max(Backend.accuracy, default_gap(objective, loosest))


def _searchers(objective: Objective, max_size: float) -> list[BuiltIn]:
    """In the order in which they are tried, until one decides."""
    if isinstance(objective, CustomObjective):
        return [Exact(max_size=np.inf)]
    first = surest(objective, max_size)
    if not isinstance(objective, LinearObjective) or (
        objective.loss.in_blocks and objective.conic_size > max_size
    ):
        return [first]
    others = (
        [Exact(max_size=np.inf)] if objective.loss.has_expression and objective.conic_size <= max_size else []
    )
    return [first, *(backend for backend in (*others, SGD()) if backend.name != first.name)]


class Finding(NamedTuple):
    """What one subproblem can gain, as a share of F's size."""

    outcome: str  # of the claim that this is within the tolerance
    share: float  # at most this if the claim holds, and at least this if it fails
    reason: str
    theta: Array  # the lowest point found
    reached: float  # and its value there


@dataclass(frozen=True)
class Examiner:
    objective: Objective
    value: Value
    recomputed: Callable[[Array, Intercept], float]  # the verifier's own F
    tolerance: float
    max_size: float

    def _inner_tol(self, backend: Backend) -> float:
        """Backends take theirs as a share of F, which can be far from its size."""
        F, objective = abs(self.value.objective), self.objective
        wanted = self.tolerance / _MARGIN / max(self.value.share(F, self.tolerance), 1)
        is_cheap = objective.pass_cost <= _CHEAP
        return min(wanted, default_gap(objective, backend)) if is_cheap else wanted

    def examine(self, subproblem: Subproblem) -> Finding:
        F, tolerance, tried = self.value.objective, self.tolerance, []
        for backend in _searchers(self.objective, self.max_size):
            found = backend.solve(subproblem, self._inner_tol(backend), 0)
            # The surrogate's gain, confirmed by the independent F: the solver's arithmetic alone decides nothing.
            reached = max(found.value, self.recomputed(found.coef, found.intercept))
            lowest = self.objective.pack(found.coef, found.intercept), reached
            if (gain := self.value.share(F - reached, tolerance)) > tolerance:
                return Finding("fails", gain, f"the {backend.name} backend gains {gain:.1e} of F", *lowest)
            if (gap := self.value.share(max(F - found.lower_bound, 0), tolerance)) <= tolerance:
                return Finding(
                    "holds", gap, f"the gain is at most {gap:.1e} of F, by {found.bound_source}", *lowest
                )
            tried.append(f"{backend.name} ({found.failure})" if found.failure else backend.name)
        reason = f"no gain was found by {' or '.join(tried)}, but no bound proves that there is none"
        if isinstance(self.objective, LinearObjective) and self.objective.conic_size > self.max_size:
            reason += f" (raise max_size to {self.objective.conic_size:,} for an exact solve)"
        return Finding("skipped", np.nan, reason, *lowest)

    def touches(self, finding: Finding) -> bool:
        """A subproblem that stays above F is for no true tie, and says nothing of criticality."""
        return self.value.share(finding.reached - self.value.objective, self.tolerance) <= self.tolerance

    def check(self, name: str, where: str, finding: Finding) -> Check:
        reason = f"{where}, {finding.reason}. The tolerance is {self.tolerance:g}."
        return Check(name, finding.outcome, float(finding.share), reason)


def _stationary(examiner: Examiner, findings: list[Finding], met: list[ties.Choices]) -> Check:
    """The first finding is for the solver's own choice."""
    worst = min(
        findings, key=lambda found: (["fails", "skipped", "holds"].index(found.outcome), -found.share)
    )
    count = sum(choices.number for choices in met)
    if not count and worst.outcome == "holds":
        return judged(
            "stationary", True, worst.share, "No rows that differ tie at rank m: there is one choice."
        )
    if not count:
        return skipped("stationary", "No rows that differ tie at rank m, so this is the same as critical.")
    if worst.outcome != "holds":
        return examiner.check("stationary", "With one way of breaking the ties at rank m", worst)
    if all(choices.exhaustive for choices in met):
        return examiner.check(
            "stationary", f"With each of the {count} ways of breaking the ties at rank m", worst
        )
    reason = f"The ties at rank m can be broken in too many ways to try all. A search of {count} found no way down."
    return skipped("stationary", reason)


def ways_down(
    examiner: Examiner, point: Point, choices_at: Callable[[Point], ties.Choices]
) -> tuple[Check, Check, float]:
    """The checks `critical` and `stationary`, and the value that the solver's own subproblem was seen to reach.

    A point is critical if some way of breaking its ties has no gain, and stationary if none has any.
    """
    own = examiner.examine(examiner.objective.subproblem(point))

    def near() -> Iterator[Point]:
        yield point
        # An inexact answer can stop just short of a tie, which its subproblem's minimiser then shows.
        if own.outcome == "holds" and own.reached < examiner.value.objective:
            yield examiner.objective.point(own.theta)

    findings, met = [own], []
    for choices in map(choices_at, near()):
        met.append(choices)
        for subproblem in choices.subproblems:
            findings.append(examiner.examine(subproblem))
            if {"holds", "fails"} <= {found.outcome for found in findings}:
                break
        if choices.number:
            break
    touching = [found for found in findings if examiner.touches(found)]
    best = min(touching, key=lambda found: ["holds", "fails", "skipped"].index(found.outcome), default=own)
    return (
        examiner.check("critical", "On one more subproblem", best),
        _stationary(examiner, findings, met),
        own.reached,
    )
