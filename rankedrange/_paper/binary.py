"""Table 1: five aggregate losses on five binary sets. Settings are chosen on validation rows alone."""

import itertools
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from .._problems.aorr import AoRRProblem
from .._solver.result import Result
from .._solver.solve import quiet_solve
from .._support.types import Array
from .runner import Part, Runner, Settings, collect, split

DATA = ("monk", "australian", "phoneme", "titanic", "splice")
LOSSES = ("logistic", "hinge")
_ALPHAS = (1e-2, 1e-4)
_KS = (1.0, 0.8, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_MS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25)
_REMOVALS = 20


def error(result: Result, part: Part) -> float:
    return 100 * float(np.mean((result.decision_function(part.X) > 0) != part.y))


class Split:
    """One standardised split, and fits to its training rows."""

    def __init__(self, X: Array, y: Array, settings: Settings, loss: str, run: int) -> None:
        parts = split(X, y, settings, run)
        scaler = StandardScaler().fit(parts[0].X)
        self.train, self.validation, self.test = (Part(scaler.transform(part.X), part.y) for part in parts)
        self.loss, self.rng = loss, settings.random(run, 1)

    def solve(
        self, k: float, m: float, alpha: float, rows: Array | slice = slice(None), **options: Any
    ) -> Result:
        problem = AoRRProblem(self.train.X[rows], self.train.y[rows], k, m, self.loss, alpha)
        # The paper stops at any critical point. Trying to leave each collapse would take ten times as long.
        return quiet_solve(problem, "sgd", tol=1e-3, leave_ties=False, random_state=self.rng, **options)[0]

    def fit(self, k: float, m: float, alpha: float, fallback: Result, **options: Any) -> Result:
        """The minimiser; or, if that collapses, the best iterate on the way there from `fallback`."""
        result = self.solve(k, m, alpha, **options)
        if result.status != "collapsed":
            return result
        return self.solve(k, m, alpha, init=fallback, validation=self.validation)

    def best(self, results: list[Result]) -> Result:
        """Of equals, the first: each list starts nearest the ordinary model."""
        return min(results, key=lambda result: error(result, self.validation))

    def robust_max(self, alpha: float, removals: int) -> list[Result]:
        """The maximum loss, refitted after each removal of the worst row."""
        rows, results = np.arange(len(self.train.y)), []
        for _ in range(removals + 1):
            # Its minimiser collapses. Starting at the average-loss model would pass that off as this one.
            results.append(self.solve(1, 0, alpha, rows, init="random", validation=self.validation))
            rows = np.delete(rows, results[-1].losses.argmax())
        return results

    def aorr(
        self, averages: dict[float, Result], ks: tuple[float, ...], ms: tuple[float, ...]
    ) -> list[Result]:
        """Each m gets a search over starts at its widest range, and then narrows from there."""
        results: list[Result] = []
        for m in ms:
            start = self.solve(
                ks[0], m, _ALPHAS[-1], n_starts=8 + 4000 // len(self.train.y), known=results[-1:]
            )
            for alpha, average in averages.items():
                results += [self.fit(k, m, alpha, average, init=start) for k in ks if k > m]
        return results


def _cell(X: Array, y: Array, settings: Settings, loss: str, run: int) -> dict[str, float]:
    data, quick = Split(X, y, settings, loss, run), settings.quick
    alphas, ks = (_ALPHAS[-1:], (1.0, 0.5)) if quick else (_ALPHAS, _KS)
    averages = {alpha: data.solve(1.0, 0, alpha) for alpha in alphas}
    paths = [data.robust_max(alpha, 1 if quick else _REMOVALS) for alpha in alphas]
    candidates = {
        "maximum": [path[0] for path in paths],
        "robust_max": [result for path in paths for result in path],
        "average": list(averages.values()),
        "atk": [data.fit(k, 0, alpha, start, init=start) for alpha, start in averages.items() for k in ks],
        "aorr": data.aorr(averages, ks[::2], (0.1,) if quick else _MS),
    }
    return {method: error(data.best(results), data.test) for method, results in candidates.items()}


def table1(runner: Runner) -> None:
    keys = list(itertools.product(DATA, LOSSES, runner.settings.runs(10)))
    scores = collect([key[:2] for key in keys], runner.cells("table1", _cell, keys))
    runner.table("table1", "Table 1, test error (%)", scores, "aorr", lower_is_better=True)
