"""Choosing k, m and alpha, with warm starts along the grid."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from .._backends.base import Backend
from .._losses.user import MarginLoss
from .._problems.aorr import AoRRProblem
from .._problems.base import objective_of
from .._support import checks, reading
from .._support.types import Array, Limit, Matrix, MatrixLike, Seed
from .._support.warnings import CollapseWarning, RankedRangeWarning
from . import folds, grid
from .aorr import AoRRClassifier, Predictions
from .inputs import Rows
from .single import Init
from .weights import ClassTotals, ClassWeight, RangeSolved, posing

# What the warnings call the remedies.
_WORDS = {
    "k": "ks",
    "m": "ms",
    "alpha": "alphas",
    "validate": "use AoRRClassifier(early_stopping=True)",
    "resume": "fit again with init=result_",
}


class AoRRClassifierCV(Predictions):
    """`AoRRClassifier` with k, m and alpha chosen by cross-validation, or on a clean validation set.

    Parameters
    ----------
    ks, ms : sequence of int or float
        Counts or shares of all the rows given to `fit`; each fold uses the same shares. Cells with
        m >= k are left out. `ms="auto"` is 0, 5, 10 and 20% of the rows, each at most half of the
        rarest class; if that class is tiny, it is those shares of each class. An m may be a dict by class.
    alphas : sequence of float or str, or "auto"
        The strengths of the penalty to try, each as `AoRRClassifier`'s alpha. `alphas="auto"` is "auto" and
        "10*auto", which do not depend on the features' units.
    loss : {"logistic", "hinge", "squared_hinge"} or MarginLoss
        The same in every cell.
    cv : int, splitter or iterable of splits
        An integer gives shuffled, stratified folds. Equal rows of X share a fold, as do the rows of one
        of `groups`.
    scoring : str or callable, optional
        Accuracy by default. Of equal cells, the one nearest the ordinary model wins: the least m,
        then the largest k, then the alpha "auto" or else the largest.
    n_jobs : int, optional
        Folds run through joblib, so `joblib.parallel_config(backend="dask")` moves them to a cluster.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    k_, m_, alpha_, unit_
        The choice, with k and m as counts. `alpha_` is a number, and is on `coef_ * unit_` unless that is None.
    best_params_, best_index_, best_score_
        As in `GridSearchCV`. `best_params_` are arguments of `AoRRClassifier`, so its alpha may be "auto".
    cv_results_ : dict of arrays
        As in `GridSearchCV`, plus `collapsed`: whether the cell collapsed on any fold. Such a cell
        is chosen only if all are. `param_alpha` holds numbers, as `alpha_` does.

    Notes
    -----
    The other parameters are those of `AoRRClassifier`. Within the grid, `tol` is 1e-3 by default.
    The other attributes are those of `AoRRClassifier`, refitted on all rows.

    Examples
    --------
    >>> import rankedrange as rr
    >>> search = rr.AoRRClassifierCV(ks=[1.0], ms=[0, 0.1], alphas=[1e-2], cv=3, random_state=0)
    >>> sorted(search.fit(*rr.datasets.load("monk")).best_params_)
    ['alpha', 'k', 'm']
    """

    ks: Sequence[float]
    ms: Sequence[Limit | str] | str
    alphas: grid.Alphas
    unit_: Array | None
    cv: folds.Folding
    scoring: grid.Scoring
    n_jobs: int | None
    verbose: bool
    random_state: Seed
    __metadata_request__fit: ClassVar = {"groups": True}  # as scikit-learn's own group splitters ask

    def __init__(
        self,
        ks: Sequence[float] = (1.0, 0.5),
        ms: Sequence[Limit | str] | str = "auto",
        alphas: grid.Alphas = "auto",
        loss: str | MarginLoss = "logistic",
        *,
        cv: folds.Folding = 5,
        scoring: grid.Scoring = None,
        n_jobs: int | None = None,
        fit_intercept: bool = True,
        backend: str | Backend = "auto",
        surrogate: str = "trim",
        init: Init = "auto",
        n_starts: int | None = None,
        extrapolate: bool = True,
        tol: float | None = None,
        max_iter: int = 500,
        verbose: bool = False,
        random_state: Seed = None,
        guard: bool | None = None,
        l1_ratio: float = 0.0,
        class_weight: ClassWeight = None,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        validation: Sequence[MatrixLike] | None = None,
        groups: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        X_val: MatrixLike | None = None,
        y_val: MatrixLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Fit to X and y. Cells are scored on `X_val` and `y_val` if given, and otherwise on folds.

        `validation=(X_val, y_val)` is the same, except that a pipeline cannot transform it. The rows of
        one of `groups` share a fold; a splitter is given them. Weights count in the fits and in the scores.
        """
        held_out: tuple[MatrixLike | None, ...] = X_val, y_val, sample_weight_val
        if validation is not None:
            checks.validation_pair(validation)
            if any(part is not None for part in held_out):
                raise ValueError("validation and X_val are two ways to say one thing: give only one.")
            held_out = (*validation, None)[:3]
        return self._fit_whole(X, y, weights=sample_weight, held_out=held_out, groups=groups, given=X)

    def problem(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> AoRRProblem:
        """The problem that `result_` solves, rebuilt from the arguments of `fit`; for `rr.verify`."""
        rows = self._training_rows_again(X, y, sample_weight)
        model = self._single(alpha=self.alpha_).set_params(**self._posed)
        model.unit_ = self.unit_
        return RangeSolved.of(self._range_solved).problem(model.problem_on, rows, self.classes_)

    def _single(self, alpha: float) -> grid.AoRRCellClassifier:
        """The estimator that fits the cells, with the parameters that it shares with the search."""
        shared = AoRRClassifier().get_params().keys() & self.get_params(deep=False).keys()
        return grid.AoRRCellClassifier(alpha=alpha, **{name: getattr(self, name) for name in shared})

    def _fit(self, X: Matrix, y: MatrixLike, **arguments: Any) -> list[RankedRangeWarning]:
        rows, rng = self._rows(X, y, arguments["weights"]), checks.generator(self.random_state)
        model = self._single(alpha=0.0)
        objective = objective_of(model.problem_on(rows, 1.0, 0))  # the data's faults, before any work
        totals, held = ClassTotals.of(rows.y, rows.weights, True), self._held_out(*arguments["held_out"])
        alphas, unit = grid.penalties(self.alphas, rows)
        cells = grid.cells(self.ks, self.ms, alphas, totals)
        groups = arguments["groups"]
        if groups is not None:
            groups = reading.per_row("groups", groups, arguments["keys"])
        splits: Sequence[folds.Split | Rows] = (
            [held]
            if held
            else folds.splits(
                self.cv,
                rows.X if self.cv is None or checks.is_count(self.cv) else indexable(arguments["given"])[0],
                rows.y,
                rng,
                weights=rows.weights,
                groups=groups,
                every_class=True,
            )
        )
        fits = self._search(model, rows, splits, cells, unit, rng)

        self.cv_results_ = grid.tabulate(cells, fits, totals)
        if np.isnan(self.cv_results_["mean_test_score"]).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN for every cell: none can be chosen.")
        notes: list[RankedRangeWarning] = []
        if self.cv_results_["collapsed"].all():
            notes.append(
                CollapseWarning("Every cell of the grid collapsed. Try larger ks or ms, or smaller alphas.")
            )
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        best = cells[self.best_index_]
        self.k_, self.m_, self.alpha_ = best.k, best.m, best.alpha
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])

        shape = objective.unpack(objective.zeros())[0].shape  # a fold may lack a class
        known = [
            fit
            for fit in fits[self.best_index_ :: len(cells)]
            if not fit.collapsed and fit.coef.shape == shape
        ]
        model.move_to(best, *best.arguments(totals, totals), unit)
        refit_notes, self._range_solved = model.refit(
            rows, verbose=False, random_state=rng, known=known, words=_WORDS
        )
        self._store(model.result_)
        self.classes_, self.unit_, self._posed = model.classes_, model.unit_, posing(vars(self))
        self._calibrate_on(rows)
        return notes + refit_notes

    def _search(
        self,
        model: grid.AoRRCellClassifier,
        rows: Rows,
        splits: Sequence[folds.Split | Rows],
        cells: list[grid.Cell],
        unit: Array | None,
        rng: np.random.Generator,
    ) -> list[grid.CellFit]:
        # A lone validation set gives no folds to share out, so there each m is a path of its own.
        paths = (
            [cells]
            if len(splits) > 1
            else [list(group) for _, group in itertools.groupby(cells, lambda c: c.m)]
        )
        jobs = [
            delayed(clone(model).fit_path)(rows, split, path, unit, self.scoring, int(rng.integers(2**63)))
            for split in splits
            for path in paths
        ]
        fits: list[grid.CellFit] = []
        with tqdm(total=len(splits) * len(cells), desc="Cells", disable=not self.verbose) as bar:
            for done in _in_parallel(jobs, self.n_jobs):
                fits += done
                bar.update(len(done))
        return fits


def _in_parallel(jobs: Iterable[object], n_jobs: int | None) -> Iterable[list[grid.CellFit]]:
    """The jobs' results in order, each as soon as it is ready where the joblib backend allows that."""
    try:
        parallel = Parallel(n_jobs, return_as="generator")
    except ValueError:
        parallel = Parallel(n_jobs)
    return parallel(jobs)
