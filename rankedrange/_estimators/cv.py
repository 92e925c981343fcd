"""Choosing k, m and alpha, with warm starts along the grid."""

import itertools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import StratifiedKFold, check_cv
from tqdm import tqdm

from .._base import checks
from .._base.types import Array, CollapseWarning, RankedRangeWarning
from .._solver.result import Result
from .._solver.solve import quiet_solve
from . import inputs
from .aorr import AoRRClassifier, Predictions, classification_problem
from .base import auto_m

_SCREENED = 8  # subset starts in a fold; the refit adds its own to the best of every fold
_TOL = 1e-3  # enough to tell cells apart


class Cell(NamedTuple):
    """k and m are counts on all rows; a fold takes the same shares."""

    k: int
    m: int
    alpha: float


class Fit(NamedTuple):
    score: float
    collapsed: bool
    seconds: float
    coef: Array
    intercept: Any


def _fit_path(
    model: AoRRClassifier,
    options: dict[str, Any],
    X: Any,
    y: Array,
    split: Any,
    cells: list[Cell],
    scoring: Any,
    seed: int,
) -> list[Fit]:
    """One fold along the grid. A cell starts from the best, by its own F, of the sound fits so far."""
    train, test = split
    n, (X_test, y_test) = len(y), (test if isinstance(test, tuple) else (X[test], y[test]))
    X, y = (X, y) if train is None else (X[train], y[train])
    options = options | {"verbose": False, "random_state": np.random.default_rng(seed)}
    if options["backend"] in ("fastest", "sgd") and options["tol"] is None:
        options["tol"] = _TOL
    scorer, searched = check_scoring(model, scoring), set()
    sound: list[Result] = []
    fits = []
    for cell in cells:
        began = time.perf_counter()
        m = min(checks.count("m", cell.m / n, len(y)), len(y) - 1)
        k = max(checks.count("k", cell.k / n, len(y)), m + 1)
        problem = classification_problem(model, X, y, k, m, cell.alpha)
        # Which rows to set aside is the hard part, so each m gets one full search of the starts.
        if sound and (m == 0 or m in searched):
            parts = problem.parts
            start = min(sound, key=lambda known: parts.standing(parts.point(parts.given("init", known))))
            warm: dict[str, Any] = {"init": start, "n_starts": 0}
            result = quiet_solve(problem, **options | warm)[0]
        else:
            result = quiet_solve(problem, **options, known=sound[-2:], screened=_SCREENED)[0]
        if result.status != "collapsed":
            sound.append(result)
            searched.add(m)
        model.adopt(problem, result)
        score, seconds = scorer(model, X_test, y_test), time.perf_counter() - began
        fits.append(Fit(score, result.status == "collapsed", seconds, result.coef, result.intercept))
    return fits


def _grid(name: str, values: Any) -> list[Any]:
    listed = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if not listed:
        raise ValueError(f"{name}={values!r} is empty: it must hold at least one value.")
    return listed


class AoRRClassifierCV(Predictions):
    """`AoRRClassifier` with k, m and alpha chosen by cross-validation, or on a clean validation set.

    Parameters
    ----------
    ks, ms : sequence of int or float
        Counts or shares of all the rows given to `fit`; each fold uses the same shares. Cells with
        m >= k are left out. `ms="auto"` is 0, 5, 10 and 20% of the rows, each at most half of the
        rarest class.
    alphas : sequence of float
    loss : {"logistic", "hinge", "squared_hinge"} or MarginLoss
    cv : int, splitter or iterable of splits
        An integer gives shuffled, stratified folds.
    scoring : str or callable, optional
        Accuracy by default. Of equal cells, the one nearest the ordinary model wins: the least m,
        then the largest k and alpha.
    n_jobs : int, optional
        Folds run through joblib, so `joblib.parallel_config(backend="dask")` moves them to a cluster.
    verbose : bool
        Show a progress bar.

    The other parameters are those of `AoRRClassifier`. Within the grid, `tol` is 1e-3 by default.

    Attributes
    ----------
    k_, m_, alpha_ : the choice, with k and m as counts.
    best_params_, best_index_, best_score_
    cv_results_ : dict of arrays
        As in `GridSearchCV`, plus `collapsed`: whether the cell collapsed on any fold. Such a cell
        is chosen only if all are.

    The other attributes are those of `AoRRClassifier`, refitted on all rows.
    """

    def __init__(
        self,
        ks: Sequence[float] = (1.0, 0.5),
        ms: Sequence[float] | str = "auto",
        alphas: Sequence[float] = (1e-2, 1e-4),
        loss: Any = "logistic",
        *,
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        fit_intercept: bool = True,
        backend: Any = "auto",
        surrogate: str = "trim",
        init: Any = "auto",
        n_starts: int | None = None,
        extrapolate: bool = True,
        tol: float | None = None,
        max_iter: int = 500,
        verbose: bool = False,
        random_state: Any = None,
        guard: bool | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, validation: Any = None, groups: Any = None) -> Self:
        """Fit to X and y. Cells are scored on `validation=(X, y)` if given; `groups` go to the splitter."""
        return self._fit_whole(X, y, validation=validation, groups=groups)

    def _cells(self, n: int, rarest: int) -> list[Cell]:
        if isinstance(self.ms, str):
            checks.choice("ms", self.ms, ["auto"], "a sequence of counts or shares")
            ms = {min(checks.count("ms", share, n), rarest // 2) for share in (0.0, 0.05, 0.1, 0.2)}
        else:
            ms = {checks.count("ms", auto_m(m, n, n, rarest), n) for m in _grid("ms", self.ms)}
        ks = {checks.rank_range(k, 0, n)[0] for k in _grid("ks", self.ks)}
        alphas = {checks.number("alphas", alpha) for alpha in _grid("alphas", self.alphas)}
        grid = itertools.product(sorted(ms), sorted(ks, reverse=True), sorted(alphas, reverse=True))
        cells = [Cell(k, m, alpha) for m, k, alpha in grid if m < k]
        if not cells:
            raise ValueError(f"ks={self.ks!r} and ms={self.ms!r} leave no cell: at least one needs m < k.")
        return cells

    def _splits(
        self, X: Any, y: Array, rarest: int, rng: np.random.Generator, validation: Any, groups: Any
    ) -> list[Any]:
        if validation is not None:
            checks.validation_pair(validation)
            held = (
                inputs.features(self, validation[0], reset=False),
                inputs.labels(self, validation[1], "validation y"),
            )
            checks.same_rows("validation y", len(held[1]), held[0].shape[0])
            return [(None, held)]
        splitter = self.cv
        if checks.is_count(splitter):
            if rarest < 2:
                raise ValueError(
                    "A class has only 1 sample, too few to cross-validate: pass validation=(X, y)."
                )
            folds = min(checks.integer("cv", splitter, 2), rarest)
            splitter = StratifiedKFold(folds, shuffle=True, random_state=int(rng.integers(2**31)))
        return list(check_cv(splitter, y, classifier=True).split(X, y, groups))

    def _fit(self, X: Any, y: Any, **arguments: Any) -> list[RankedRangeWarning]:
        y, rng = inputs.labels(self, y), checks.generator(self.random_state)
        classification_problem(self, X, y, 1.0, 0, 0.0)  # the data's faults, before any work
        rarest = int(np.unique(y, return_counts=True)[1].min())
        cells, splits = self._cells(len(y), rarest), self._splits(X, y, rarest, rng, **arguments)
        options = self._solver_options()
        model = AoRRClassifier(loss=self.loss, fit_intercept=self.fit_intercept, **options)

        # A lone validation set gives no folds to share out, so there each m is a path of its own.
        paths = (
            [cells]
            if len(splits) > 1
            else [list(group) for _, group in itertools.groupby(cells, lambda c: c.m)]
        )
        jobs = [
            delayed(_fit_path)(
                clone(model), options, X, y, split, path, self.scoring, int(rng.integers(2**63))
            )
            for split in splits
            for path in paths
        ]
        fits: list[Fit] = []
        with tqdm(total=len(splits) * len(cells), desc="Cells", disable=not self.verbose) as bar:
            for done in _in_parallel(jobs, self.n_jobs):
                fits += done
                bar.update(len(done))
        self._tabulate(cells, fits)

        self.k_, self.m_, self.alpha_ = cells[self.best_index_]
        problem = classification_problem(self, X, y, self.k_, self.m_, self.alpha_)
        shape = problem.parts.unpack(problem.parts.zeros())[0].shape
        known = [
            fit
            for fit in fits[self.best_index_ :: len(cells)]
            if not fit.collapsed and fit.coef.shape == shape
        ]
        options |= {"verbose": False, "random_state": rng}
        result, notes = quiet_solve(problem, **options, known=known)
        self.adopt(problem, result)
        if self.cv_results_["collapsed"].all():
            notes.insert(
                0,
                CollapseWarning("Every cell of the grid collapsed. Try larger ks or ms, or smaller alphas."),
            )
        return notes

    def _tabulate(self, cells: list[Cell], fits: list[Fit]) -> None:
        scores, collapsed, seconds = (
            np.array([fit[i] for fit in fits]).reshape(-1, len(cells)) for i in range(3)
        )
        means = scores.mean(axis=0)
        if np.isnan(means).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN for every cell: none can be chosen.")
        by_score = rankdata(-np.nan_to_num(means, nan=-np.inf).round(12), method="min")
        ranks = rankdata(by_score + len(cells) * collapsed.any(axis=0), method="min").astype(int)
        self.cv_results_: dict[str, Any] = {
            "params": [cell._asdict() for cell in cells],
            **{f"param_{name}": np.array([cell[i] for cell in cells]) for i, name in enumerate(Cell._fields)},
            **{f"split{i}_test_score": row for i, row in enumerate(scores)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
            "rank_test_score": ranks,
            "mean_fit_time": seconds.mean(axis=0),
            "collapsed": collapsed.any(axis=0),
        }
        self.best_index_ = int(ranks.argmin())
        self.best_params_, self.best_score_ = (
            cells[self.best_index_]._asdict(),
            float(means[self.best_index_]),
        )


def _in_parallel(jobs: list[Any], n_jobs: int | None) -> Any:
    """The jobs' results in order, each as soon as it is ready where the joblib backend allows that."""
    try:
        parallel = Parallel(n_jobs, return_as="generator")
    except ValueError:
        parallel = Parallel(n_jobs)
    return parallel(jobs)
