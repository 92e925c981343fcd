"""Is there a way down? No if bounds show that no subproblem at the point can gain; yes if a backend gains on one.

Every subproblem here is "trim", the tightest surrogate, whichever made the model. A backend only proposes. Its point
counts by the verifier's own F, and its cuts by the verifier's own bound.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from .._backends.base import Backend, BuiltIn
from .._backends.choice import default_gap, fastest, surest
from .._backends.exact import Exact
from .._backends.sgd import SGD
from .._problems.aorr import AoRRProblem
from .._problems.base import Problem
from .._problems.expressions import CustomObjective
from .._problems.linear import LinearObjective, LinearSubproblem
from .._problems.objective import Objective
from .._problems.points import Point, RowPoint
from .._solver.ties import FEWEST_CHOICES, affordable, nudged, nudges, window_for
from .._support.types import Array, Intercept
from . import _tie_rule as tie_rule
from ._bound import lower_bound
from ._ranks import Ranked
from ._reference import Value
from ._report import Check, judged, skipped
from ._ties import ranks_at, ties_at

_CHEAP = 1e6  # the cost of a pass, up to which the gap is found closely and not just to the tolerance
_MARGIN = 2  # a subproblem that has to decide on a gap is solved this much more finely
_SEARCHES = 16  # the most directions in a search
_MOST_EFFORT = 100  # times the default work on ties, however large `max_size` is
DEFAULT_SIZE = 300_000  # of `max_size`


class View(Protocol):
    """The verifier's own arithmetic at one model."""

    value: Value
    ranks: Ranked | None  # for rows in memory

    def objective_at(self, coef: Array, intercept: Intercept) -> float: ...


def tolerance_for(objective: Objective) -> float:
    """The loosest gap that `solve` promises for this problem by default. It cannot depend on who made the model."""
    loosest = SGD() if isinstance(objective, LinearObjective) else fastest(objective)
    return max(Backend.accuracy, default_gap(objective, loosest))


def _searchers(objective: Objective, max_size: float) -> list[BuiltIn]:
    """In the order in which they are tried, until one decides. cvxpy proposes no cuts, so it comes last."""
    if isinstance(objective, CustomObjective):
        return [Exact(max_size=np.inf)]
    first = surest(objective, 0)
    if not isinstance(objective, LinearObjective) or (
        objective.loss.in_blocks and objective.conic_size > max_size
    ):
        return [first]
    is_small = objective.loss.has_expression and objective.conic_size <= max_size
    others: list[BuiltIn] = [SGD(), Exact(max_size=np.inf)] if is_small else [SGD()]
    return [first, *(backend for backend in others if backend.name != first.name)]


class Finding(NamedTuple):
    """What one subproblem can gain."""

    outcome: str  # of the claim that this is within the tolerance
    gain: float  # at most this if the claim holds, and at least this if it fails
    source: str  # of the bound, or of the gain; or else what was tried
    theta: Array  # the lowest point found
    reached: float  # the subproblem's value there
    lowest: float  # and F's


@dataclass(frozen=True)
class Examiner:
    problem: Problem
    objective: Objective
    own: View
    tolerance: float
    max_size: float

    @property
    def allowed(self) -> float:
        """The gain that the tolerance stands for."""
        return self.tolerance * self.own.value.scale(self.tolerance)

    @property
    def window(self) -> float:
        return window_for(self.own.value.size, self.problem.n) + 10 * self.own.value.noise

    def _inner_tol(self, backend: Backend, anchor: Point) -> float:
        """Backends take theirs as a share of their own measure of F, which can be far from the verifier's."""
        objective = self.objective
        wanted = min(self.tolerance, self.allowed / (objective.resolution(anchor).scale or 1)) / _MARGIN
        return min(wanted, default_gap(objective, backend)) if objective.pass_cost <= _CHEAP else wanted

    def examine(self, anchor: Point) -> Finding:
        """The subproblem at this point."""
        objective, F, ranks, tried = self.objective, self.own.value.objective, self.own.ranks, []
        subproblem = objective.subproblem(anchor)
        for backend in _searchers(objective, self.max_size):
            found, cuts = backend.solve_with_cuts(subproblem, self._inner_tol(backend, anchor), 0)
            point = found.coef, found.intercept
            lowest = self.own.objective_at(*point)
            end = objective.pack(*point), max(found.value, lowest), lowest
            if F - end[1] > self.allowed:
                return Finding("fails", F - end[1], f"the {backend.name} backend", *end)
            bound, source = (
                found.lower_bound,
                f"{found.bound_source}, which the verifier cannot add up itself",
            )
            if cuts is not None:
                source = f"the {backend.name} backend's bound, which the verifier cannot add up itself"
            if isinstance(subproblem, LinearSubproblem) and ranks is not None and not objective.ranking.rises:
                if (dual := cuts and cuts.dual_point(subproblem)) is not None:
                    bound = max(lower_bound(ranks, subproblem, dual, point, self.window), 0)
                    source = "cuts that the verifier checked and added up"
            if F - bound <= self.allowed:
                return Finding("holds", max(F - bound, 0), source, *end)
            tried.append(f"{backend.name} ({found.failure})" if found.failure else backend.name)
        advice = "Pass a larger tol"
        if isinstance(objective, LinearObjective) and objective.conic_size > self.max_size:
            advice += f", or max_size={objective.conic_size} for an exact solve"
        return Finding(
            "skipped", np.nan, f"{' or '.join(tried)}, but no bound proves that there is none. {advice}", *end
        )

    def amount(self, gain: float) -> str:
        """A gain in words, as a share of what it is measured against."""
        value = self.own.value
        scale = value.scale(self.tolerance)
        whole = (
            "F"
            if np.isclose(scale, value.objective, 1e-3, 0)
            else f"{scale:.3g}, the part of F that a model can change"
        )
        return f"{gain / scale:.1e} of {whole}"

    def check(self, name: str, subject: str, finding: Finding) -> Check:
        """`subject` says which subproblems the finding is about."""
        if finding.outcome == "skipped":
            return skipped(name, f"{subject} showed no gain by {finding.source}.")
        gains = "gains at most" if finding.outcome == "holds" else "gains"
        reason = f"{subject} {gains} {self.amount(finding.gain)}, by {finding.source}. The tolerance is {self.tolerance:.2g}."
        return Check(name, finding.outcome, self.own.value.share(finding.gain, self.tolerance), reason)


class _Choices(NamedTuple):
    """What was found on the other subproblems at a point with ties."""

    findings: list[Finding]
    covered: str = ""  # in words, if they cover every choice
    advice: str = ""  # and if not


def _examined(examiner: Examiner, anchors: Iterable[Point], own: Finding) -> list[Finding]:
    """Until one subproblem is known to gain and one not to, which settles both checks."""
    findings: list[Finding] = []
    for anchor in anchors:
        findings.append(examiner.examine(anchor))
        if {"holds", "fails"} <= {found.outcome for found in (own, *findings)}:
            break
    return findings


def _searched(examiner: Examiner, point: Point, own: Finding, advice: str) -> _Choices:
    """The choices that are right for a move in some random directions."""
    count = int(np.clip(affordable(examiner.objective), FEWEST_CHOICES, _SEARCHES))
    return _Choices(
        _examined(examiner, nudged(examiner.objective, point, examiner.window, count), own), "", advice
    )


def _choices(examiner: Examiner, point: Point, own: Finding, ranks: Ranked | None) -> _Choices | None:
    """By one rule for all choices; else one by one; else by a search. None if nothing ties."""
    problem, objective, F = examiner.problem, examiner.objective, examiner.own.value.objective
    if ranks is None or not isinstance(point, RowPoint):
        probes = map(objective.unpack, islice(nudges(objective, point.theta, examiner.window), 2))
        if not examiner.own.has_ties(list(probes), examiner.window):  # type: ignore[attr-defined]
            return None
        return _searched(examiner, point, own, "Verify on data in memory, where ties can be proved")
    ties, findings = ties_at(problem, objective, point, ranks, examiner.window), []
    if not ties.exist:
        return None
    effort = float(np.clip(examiner.max_size / DEFAULT_SIZE, 1, _MOST_EFFORT))
    if own.outcome == "holds" and tie_rule.applies(problem):
        assert isinstance(problem, AoRRProblem)
        target, near = F - examiner.allowed, objective.unpack(own.theta)
        bound, rules, worst = tie_rule.ruling(problem, ties, near, own.reached - target, target, effort)
        if bound >= target:
            source = "one rule for all their cuts" if rules == 1 else f"{rules} rules for their cuts"
            tied = sum(len(tie.rows) for tie in ties.rows)
            return _Choices(
                [own._replace(gain=max(F - bound, 0), source=source)],
                f"choice among the {tied} rows that tie at rank m",
            )
        findings = _examined(examiner, worst, own)
        if any(found.outcome == "fails" for found in findings):
            return _Choices(findings)
    most = int(max(affordable(objective), FEWEST_CHOICES) * effort)
    if listed := ties.listed(objective, most):
        return _Choices(_examined(examiner, listed[0], own), f"of the {listed[1]} ways of breaking the ties")
    advice = "Raise max_size to allow more work on them, or add slight noise to the data and solve again, which removes most ties"
    return _searched(examiner, point, own, advice)


def _stationary(examiner: Examiner, own: Finding, choices: _Choices | None) -> Check:
    if choices is None and own.outcome == "holds":
        share = examiner.own.value.share(own.gain, examiner.tolerance)
        return judged("stationary", True, share, "No rows that differ tie at rank m: there is one choice.")
    if choices is None:
        return skipped("stationary", "No rows that differ tie at rank m, so this is the same as critical.")
    worst = min(
        [*choices.findings, own],
        key=lambda found: (["fails", "skipped", "holds"].index(found.outcome), -found.gain),
    )
    if worst.outcome != "holds":
        return examiner.check("stationary", "One way of breaking the ties", worst)
    if choices.covered:
        return examiner.check("stationary", f"Each {choices.covered}", worst)
    reason = f"The ties can be broken in too many ways to try all, and a search of {len(choices.findings)} found no way down."
    return skipped("stationary", f"{reason} {choices.advice}.")


def ways_down(examiner: Examiner, point: Point) -> tuple[Check, Check, list[Finding]]:
    """The checks `critical` and `stationary`, and all findings. The first is for the solver's own subproblem.

    A point is critical if some way of breaking its ties has no gain, and stationary if none has any.
    """
    objective, ranks, F = examiner.objective, examiner.own.ranks, examiner.own.value.objective
    own = examiner.examine(point)

    def near() -> Iterator[_Choices | None]:
        yield _choices(examiner, point, own, ranks)
        # An inexact answer can stop just short of a tie, which its subproblem's minimiser then shows.
        if own.outcome == "holds" and own.reached < F and ranks is not None:
            there = ranks_at(examiner.problem, objective, own.theta)
            yield _choices(examiner, objective.point(own.theta), own, there)

    choices = None if objective.convex else next(filter(None, near()), None)
    findings = [own, *(choices.findings if choices else ())]
    # A subproblem that stays above F is for no true tie, and says nothing of criticality.
    touching = [found for found in findings if found.reached - F <= examiner.allowed]
    best = min(touching, key=lambda found: ["holds", "fails", "skipped"].index(found.outcome), default=own)
    return (
        examiner.check("critical", "One more subproblem", best),
        _stationary(examiner, own, choices),
        findings,
    )
