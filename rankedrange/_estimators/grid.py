"""The grid of `AoRRClassifierCV`: its cells, one fold's path along them, and the table of their scores."""

import inspect
import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import check_scoring

from .._problems.aorr import AoRRProblem
from .._problems.base import objective_of
from .._solver.result import Result
from .._support import checks
from .._support.types import Array, Intercept, Limit
from .._support.warnings import RankedRangeWarning
from . import units
from .aorr import AoRRClassifier
from .folds import Split
from .inputs import Rows
from .weights import ClassTotals, auto_m

_SHARES = 0.0, 0.05, 0.1, 0.2  # of the rows: ms="auto", as documented
_ALPHAS = "auto", "10*auto"  # alphas="auto", as documented
# Folds only compare cells, so they do less than the refit. On five tables, each of these saved 30% of the time.
_SCREENED = 8  # subset starts in a fold
_TOL = 1e-3

Scoring: TypeAlias = str | Callable[..., float] | None
Alphas: TypeAlias = Sequence[float | str] | str
T = TypeVar("T")


def _same_share(m: float, whole: ClassTotals, part: ClassTotals) -> float:
    return min(part.amount("m", m / whole.total), part.below(part.total))


class Cell(NamedTuple):
    """A point of the grid. k and m are counts on all rows, or amounts of their weight. m may be a dict by class."""

    k: float
    m: Limit
    alpha: float
    auto: str = ""  # the user's words, such as "10*auto", if alpha is on the features in their units

    @property
    def total_m(self) -> float:
        return sum(self.m.values()) if isinstance(self.m, Mapping) else self.m

    def arguments(self, whole: ClassTotals, part: ClassTotals) -> tuple[float, Limit]:
        """k and m for a problem on a `part` of the rows, which takes the same shares."""
        m: Limit
        if isinstance(self.m, Mapping):
            classes = {c: part.of_class(c) for c in self.m if part.sizes.get(c)}
            amounts = {c: _same_share(self.m[c], whole.of_class(c), rows) for c, rows in classes.items()}
            aside, m = sum(amounts.values()), {c: classes[c].argument(amounts[c]) for c in classes}
        else:
            aside = _same_share(self.m, whole, part)
            m = part.argument(aside)
        top = part.amount("k", min(self.k / whole.total, 1.0))
        return part.argument(max(top, aside + part.whole)), m  # rounding must leave a row in the range

    def parameters(self, totals: ClassTotals) -> dict[str, Any]:
        """The arguments of the `AoRRClassifier` that fits this cell to all rows."""
        k, m = self.arguments(totals, totals)
        return {"k": k, "m": m, "alpha": self.auto or self.alpha}


class CellFit(NamedTuple):
    score: float
    collapsed: bool
    seconds: float
    coef: Array
    intercept: Intercept


def _listed(name: str, values: Iterable[T]) -> list[T]:
    """The values of one axis of the grid. A lone value is a list of one."""
    listed = list(values) if np.iterable(values) and not isinstance(values, str | Mapping) else [values]
    if not listed:
        raise ValueError(f"{name}={values!r} is empty: it must hold at least one value.")
    return cast(list[T], listed)


def _amounts(m: Limit, totals: ClassTotals) -> Limit:
    if isinstance(m, Mapping):
        return {c: totals.of_class(c).amount(f"ms[{c!r}]", value) for c, value in m.items()}
    return totals.amount("ms", m)


def _limits(ms: Sequence[Limit | str] | str, totals: ClassTotals) -> list[Limit]:
    if not isinstance(ms, str):
        return [_amounts(auto_m(m, 1.0, totals), totals) for m in _listed("ms", ms)]
    checks.choice("ms", ms, ["auto"], "a sequence of counts or shares")
    if not totals.is_near_zero(totals.of_rarest(0.25)):
        return [min(totals.amount("ms", share), totals.of_rarest(0.5)) for share in _SHARES]
    return [0, *(_amounts(dict.fromkeys(totals.sizes, share), totals) for share in _SHARES[1:])]


def penalties(alphas: Alphas, rows: Rows) -> tuple[list[tuple[float, str]], Array | None]:
    """Each alpha with its `Cell.auto`, "auto" itself first and then the largest; and the units, if any needs them."""
    listed = _listed("alphas", _ALPHAS if isinstance(alphas, str) and alphas == "auto" else alphas)
    found = {(checks.number("alphas", alpha), "") for alpha in listed if not isinstance(alpha, str)}
    factors, unit = (
        {str(alpha): units.multiple("alphas", alpha) for alpha in listed if isinstance(alpha, str)},
        None,
    )
    if factors:
        auto, _, unit = units.for_classes(rows, 0.0)
        found |= {(factor * auto, words) for words, factor in factors.items()}
    return sorted(found, key=lambda pair: (pair[1] == "auto", pair), reverse=True), unit


def cells(
    ks: Sequence[float], ms: Sequence[Limit | str] | str, alphas: list[tuple[float, str]], totals: ClassTotals
) -> list[Cell]:
    """The grid's cells, from the ordinary model outwards: the least m first, then the largest k."""
    limits = _limits(ms, totals)
    tops = {totals.amount("ks", k) for k in _listed("ks", ks)}
    if max(tops) > totals.total or min(tops) == 0:
        raise ValueError(
            f"ks={ks!r} is not allowed: each k must be above 0, and at most n = {totals.total:g}."
        )
    distinct = [m for i, m in enumerate(limits) if m not in limits[:i]]
    grid = itertools.product(distinct, sorted(tops, reverse=True), alphas)
    found = sorted((Cell(k, m, *alpha) for m, k, alpha in grid), key=lambda cell: cell.total_m)
    if not (found := [cell for cell in found if cell.total_m < cell.k]):
        raise ValueError(f"ks={ks!r} and ms={ms!r} leave no cell: at least one needs m < k.")
    return found


def _takes_weights(scorer: Callable[..., float]) -> bool:
    parameters = inspect.signature(scorer).parameters.values()
    return any(
        parameter.name == "sample_weight" or parameter.kind == parameter.VAR_KEYWORD
        for parameter in parameters
    )


class AoRRCellClassifier(AoRRClassifier):
    """The `AoRRClassifier` that a search moves from cell to cell. Its own methods take checked rows."""

    unit_: Array | None = None  # of the features, if its alpha, which is always a number, is meant in those

    def _penalty(self) -> dict[str, Any]:
        return super()._penalty() | {"unit": self.unit_}

    def move_to(self, cell: Cell, k: float, m: Limit, unit: Array | None) -> None:
        """Take this range, and the cell's penalty."""
        self.set_params(k=k, m=m, alpha=cell.alpha)
        self.unit_ = unit if cell.auto else None

    def problem_on(self, rows: Rows, k: float, m: Limit) -> AoRRProblem:
        """The problem that it poses on these rows, with this range."""
        return self._make_problem(rows, k, m)

    def refit(self, rows: Rows, **options: object) -> tuple[list[RankedRangeWarning], tuple[Any, ...]]:
        """Fit the chosen cell. It returns the warnings, and the `RangeSolved` as an estimator stores it."""
        return self._fit_checked(rows, **options), self._range_solved

    def fit_path(
        self,
        rows: Rows,
        split: Split | Rows,
        path: list[Cell],
        unit: Array | None,
        scoring: Scoring,
        seed: int,
    ) -> list[CellFit]:
        """Fit and score one fold's cells in turn. Each starts from the best, by its own F, of the sound fits so far."""
        train, test = (
            (rows, split) if isinstance(split, Rows) else (rows.take(split.train), rows.take(split.test))
        )
        whole, part = ClassTotals.of(rows.y, rows.weights, True), ClassTotals.of(train.y, train.weights, True)
        options: dict[str, object] = {"verbose": False, "random_state": np.random.default_rng(seed)}
        if self.backend in ("auto", "fastest", "sgd") and self.tol is None:
            options["tol"] = _TOL
        scorer = check_scoring(self, scoring)
        weighted = {} if test.weights is None else {"sample_weight": test.weights}
        if weighted and not _takes_weights(scorer):
            raise ValueError(
                f"scoring={scoring!r} takes no sample_weight: give it that argument, or use make_scorer."
            )
        sound: list[Result] = []  # the fits that did not collapse
        fits: list[CellFit] = []
        searched: list[Limit] = [0]
        for cell in path:
            began, (k, m) = time.perf_counter(), cell.arguments(whole, part)
            self.move_to(cell, k, m, unit)
            # Which rows to set aside is the hard part, so each m gets one full search of the starts.
            if sound and cell.m in searched:
                function = objective_of(self._make_problem(train, k, m))
                start = min(
                    sound, key=lambda known: function.sort_key(function.point(function.given("init", known)))
                )
                self._fit_checked(train, **options, init=start, n_starts=0)
            else:
                self._fit_checked(train, **options, known=sound[-2:], screened=_SCREENED)
            result = self.result_
            collapsed = result.status == "collapsed"
            if not collapsed:
                sound.append(result)
                searched.append(cell.m)
            if scoring is not None:  # accuracy needs no probabilities
                self._calibrate_on(train)
            score = scorer(self, test.X, test.y, **weighted)
            if np.ndim(score) or isinstance(score, Mapping):
                raise ValueError(
                    f"scoring={scoring!r} gives several scores: the search takes one, so give a single scorer."
                )
            seconds = time.perf_counter() - began
            fits.append(CellFit(score, collapsed, seconds, result.coef, result.intercept))
        return fits


def tabulate(grid: list[Cell], fits: list[CellFit], totals: ClassTotals) -> dict[str, Any]:
    """The table `cv_results_`. A cell that collapsed ranks after all that did not."""
    scores, collapsed, seconds = (np.array([fit[i] for fit in fits]).reshape(-1, len(grid)) for i in range(3))
    means = scores.mean(axis=0)
    by_score = rankdata(-np.nan_to_num(means, nan=-np.inf).round(12), method="min")
    return {
        "params": [cell.parameters(totals) for cell in grid],
        "param_k": np.array([cell.k for cell in grid]),
        "param_m": np.array([cell.total_m for cell in grid]),
        "param_alpha": np.array([cell.alpha for cell in grid]),
        **{f"split{i}_test_score": row for i, row in enumerate(scores)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=0),
        "rank_test_score": rankdata(by_score + len(grid) * collapsed.any(axis=0), method="min").astype(int),
        "mean_fit_time": seconds.mean(axis=0),
        "collapsed": collapsed.any(axis=0),
    }
