"""The checks `critical` and `stationary`: does some way of breaking a point's ties gain nothing, and does every way?"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from .._problems.aorr import AoRRProblem
from .._problems.points import Point, RowPoint
from .._solver.ties import FEWEST_CHOICES, affordable, nudged, nudges
from . import _tie_rule as tie_rule
from ._examiner import BlockView, Examiner, Finding
from ._ranks import Ranked
from ._report import Check, judged, skipped
from ._ties import ranks_at, ties_at

_SEARCHES = 16  # the most directions in a search
_MOST_EFFORT = 100  # times the default work on ties, however large `max_size` is
DEFAULT_SIZE = 300_000  # of `max_size`


class _Choices(NamedTuple):
    """What was found on the other subproblems at a point with ties."""

    findings: list[Finding]
    covered: str = ""  # the choices in words, if the findings cover them all
    advice: str = ""  # what to try if they do not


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
        if not cast(BlockView, examiner.own).has_ties(list(probes), examiner.window):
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
    advice = "Raise max_size to allow more work on them, or break them with slight noise on X and solve again"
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
    reason = f"The ties leave too many choices, and a search of {len(choices.findings)} found no way down."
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
