"""The record of one check, and a table of them."""

import html
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

_COLOURS = {"holds": "#0072B2", "fails": "#D55E00", "degenerate": "#E69F00", "skipped": "#888888"}

RECOMPUTED = 1e-7  # relative: how far a reported figure may lie from the verifier's own


@dataclass(frozen=True)
class Check:
    """One claim, checked.

    Attributes
    ----------
    name : str
        Its key in a report.
    outcome : {"holds", "fails", "degenerate", "skipped"}
        What was found. "degenerate" means that a claim's premise, such as lam_hat > lam, is not met, which is no
        failure. "skipped" means that the claim was neither proved nor refuted.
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
    return "-" if math.isnan(check.residual) else f"{check.residual:.1e}"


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
    >>> report.proved, report["thresholds"].outcome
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
        """True if no check fails."""
        return all(check.outcome != "fails" for check in self.values())

    @property
    def complete(self) -> bool:
        """True if no check was skipped."""
        return all(check.outcome != "skipped" for check in self.values())

    @property
    def proved(self) -> bool:
        """True if the report is both `ok` and `complete`."""
        return self.ok and self.complete

    def _title(self) -> str:
        def named(outcome: str) -> str:
            return ", ".join(name for name, check in self.items() if check.outcome == outcome)

        title = "NOT ok" if not self.ok else "proved" if self.complete else "no check fails"
        if not self.complete:
            title += f", but incomplete: {named('skipped')} not proved"
        if named("degenerate"):
            title += f"; degenerate: {named('degenerate')}"
        return f"Verification: {title}"

    def __repr__(self) -> str:
        rows = [("check", "outcome", "residual", "reason")]
        rows += [(check.name, check.outcome, _residual(check), check.reason) for check in self.values()]
        width = max(len(row[0]) for row in rows) + 2
        return "\n".join([self._title(), *(f"  {a:<{width}}{b:<12}{c:<10}{d}" for a, b, c, d in rows)])

    def _repr_html_(self) -> str:
        return _table(self._title(), self.values())
