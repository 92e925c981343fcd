"""The record of one check, and a table of them."""

import html
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_COLOURS = {"holds": "#0072B2", "fails": "#D55E00", "degenerate": "#E69F00", "skipped": "#888888"}

RECOMPUTED = 1e-7  # relative: how far a reported figure may lie from the verifier's own
TIE = 1e-7  # and how close two thresholds may lie before they count as one


@dataclass(frozen=True)
class Check:
    """One claim, checked.

    Attributes
    ----------
    name : str
        Its key in a report.
    outcome : {"holds", "fails", "degenerate", "skipped"}
        What was found.
    residual : float
        The measured quantity that decided the outcome; NaN if nothing was measured.
    reason : str
        The same, in words.

    Examples
    --------
    >>> import rankedrange as rr
    >>> check = rr.theory.lemma1([3.0, 1, 2], k=2, lam=5)
    >>> check.name, check.outcome
    ('lemma1', 'fails')
    """

    name: str
    outcome: str
    residual: float
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.outcome} (residual {self.residual:.3g}). {self.reason}"

    def _repr_html_(self) -> str:
        return _table("", [self])


def judged(name: str, holds: object, residual: float, reason: str) -> Check:
    return Check(name, "holds" if holds else "fails", float(residual), reason)


def skipped(name: str, reason: str) -> Check:
    return Check(name, "skipped", float("nan"), reason)


def _residual(check: Check) -> str:
    return "-" if check.residual != check.residual else f"{check.residual:.1e}"


def _table(caption: str, checks: Iterable[Check]) -> str:
    cell = '<td style="text-align:left">'
    head = "".join(
        f'<th style="text-align:left">{name}</th>' for name in ("check", "outcome", "residual", "reason")
    )
    rows = "".join(
        f'<tr>{cell}{html.escape(check.name)}</td>{cell}<b style="color:{_COLOURS[check.outcome]}">'
        f"{check.outcome}</b></td>{cell}{_residual(check)}</td>{cell}{html.escape(check.reason)}</td></tr>"
        for check in checks
    )
    return f'<table><caption style="text-align:left"><b>{caption}</b></caption><tr>{head}</tr>{rows}</table>'


class Report(Mapping[str, Check]):
    """The verifier's checks, by name.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> result = rr.solve(problem, "newton", init="average")
    >>> report = rr.verify(problem, result)
    >>> report.complete, report["thresholds"].outcome
    (True, 'holds')
    """

    def __init__(self, checks: Iterable[Check]) -> None:
        self._checks = {check.name: check for check in checks}

    def __getitem__(self, name: str) -> Check:
        return self._checks[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._checks)

    def __len__(self) -> int:
        return len(self._checks)

    @property
    def ok(self) -> bool:
        """True if no check fails or is degenerate."""
        return all(check.outcome in ("holds", "skipped") for check in self.values())

    @property
    def complete(self) -> bool:
        """True if no check was skipped."""
        return all(check.outcome != "skipped" for check in self.values())

    def _title(self) -> str:
        missing = ", ".join(name for name, check in self.items() if check.outcome == "skipped")
        verdict = "NOT ok" if not self.ok else "ok" if self.complete else "no check fails"
        return f"Verification: {verdict}" + (f", but incomplete: {missing} not checked" if missing else "")

    def __repr__(self) -> str:
        rows = [("check", "outcome", "residual", "reason")]
        rows += [(check.name, check.outcome, _residual(check), check.reason) for check in self.values()]
        width = max(len(row[0]) for row in rows) + 2
        return "\n".join([self._title(), *(f"  {a:<{width}}{b:<12}{c:<10}{d}" for a, b, c, d in rows)])

    def _repr_html_(self) -> str:
        return _table(self._title(), self.values())


def misplaced(residual: float) -> Check:
    return judged(
        "thresholds", False, residual, "The reported lam or lam_hat does not minimise Lemma 1's form."
    )


def outside_minimisers(reported: Iterable[tuple[float, Any]], objective: float, noise: float) -> float:
    """How far any threshold lies outside the interval that comes with it, relatively. NaN if one is."""
    typical = abs(objective) + 10 * noise / RECOMPUTED
    pairs = ((value, np.clip(value, *ends)) for value, ends in reported)
    return float(
        np.max([0 if value == near else abs(value - near) / (abs(near) + typical) for value, near in pairs])
    )
