"""Table 3: MNIST with asymmetric label noise. Settings are chosen on held-out noisy training rows."""

import itertools
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from .. import datasets
from .._problems.aorr import AoRRProblem
from .._problems.tkml import TKMLProblem
from .._solver.solve import quiet_solve
from .._support.types import Array
from .baselines import Model, TopKSVM
from .multilabel import KS, accuracy, report_starts
from .runner import Part, Runner, Settings, collect

_NOISES = (0.2, 0.3, 0.4)
_ALPHAS = (1e-2, 1e-3, 1e-4)
_METHODS = ("svm_alpha", "tkml", "multinomial_lr")
_TRAINING, _SEARCH_ROWS = 60_000, 12_000


def _part(X: Array, y: Array, rows: Array | slice, quick: bool) -> Part:
    pixels = X[rows].astype(np.float32) / 255
    if quick:
        pixels = pixels.reshape(-1, 7, 4, 7, 4).mean(axis=(2, 4)).reshape(-1, 49)
    return Part(pixels, y[rows, None] == np.arange(10))


def _noisy(
    X: Array, y: Array, settings: Settings, noise: float, run: int, size: int | None
) -> tuple[Part, Part]:
    """Up to `size` of 50,000 training rows, and the 10,000 held out, all with noisy labels."""
    rng, quick = settings.random(run, round(100 * noise)), settings.quick
    labels, order = datasets.flip_digits(y[:_TRAINING], noise, rng), rng.permutation(_TRAINING)
    held, train = order[: 500 if quick else 10_000], order[10_000:][: 1000 if quick else size]
    return _part(X, labels, train, quick), _part(X, labels, held, quick)


class _Trainer:
    def __init__(self, train: Part, validation: Part, rng: np.random.Generator) -> None:
        self.train, self.validation, self.rng = train, validation, rng
        self.starts: dict[float, Model] = {}
        self.plain: dict[float, Model] = {}

    def fit(self, method: str, k: int, alpha: float) -> Model:
        if method == "multinomial_lr":
            if alpha not in self.plain:
                # Its default 100 iterations, as a user would run it.
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    model = LogisticRegression(C=1 / (alpha * len(self.train.y)))
                    model.fit(self.train.X, self.train.y.argmax(axis=1))
                self.plain[alpha] = model.coef_, model.intercept_
            return self.plain[alpha]
        tkml = TKMLProblem(*self.train, k, alpha)
        if alpha not in self.starts:
            # The `average` start does not depend on k, so one serves all.
            softmax = AoRRProblem(self.train.X, self.train.y.argmax(axis=1), alpha=alpha)
            start = quiet_solve(softmax, "sgd", tol=1e-2, random_state=self.rng)[0]
            self.starts[alpha] = start.coef, start.intercept
        options: dict[str, Any] = {"init": self.starts[alpha], "tol": 1e-2, "random_state": self.rng}
        if method == "tkml":
            result = quiet_solve(tkml, "sgd", validation=self.validation, **options)[0]
        else:
            result = quiet_solve(TopKSVM(*self.train, k, alpha), "sgd", **options)[0]
        return result.coef, result.intercept


def _search(X: Array, y: Array, settings: Settings, noise: float, method: str) -> list[float]:
    """The method's alpha for each k, on a subsample."""
    trainer = _Trainer(*_noisy(X, y, settings, noise, 0, _SEARCH_ROWS), settings.random(0, 2))
    alphas = _ALPHAS[:1] if settings.quick else _ALPHAS
    merits = [
        [accuracy(trainer.fit(method, k, alpha), trainer.validation, k) for alpha in alphas] for k in KS
    ]
    return [alphas[best] for best in np.argmax(merits, axis=1)]


def _cell(
    X: Array, y: Array, settings: Settings, noise: float, run: int, alphas: dict[str, list[float]]
) -> dict[str, Any]:
    trainer = _Trainer(*_noisy(X, y, settings, noise, run, None), settings.random(run, 1))
    test, scores, kept_start = _part(X, y, slice(_TRAINING, None), settings.quick), {}, []
    for method in _METHODS:
        for k, alpha in zip(KS, alphas[method], strict=True):
            model = trainer.fit(method, k, alpha)
            scores[f"{k}/{method}"] = accuracy(model, test, k)
            if method == "tkml":
                kept_start.append(np.array_equal(model[0], trainer.starts[alpha][0]))
    return {"scores": scores, "kept_start": kept_start}


def table3(runner: Runner) -> None:
    searches = list(itertools.product(["mnist"], _NOISES, _METHODS))
    found = dict(zip(searches, runner.cells("table3-search", _search, searches), strict=True))
    keys = [
        ("mnist", noise, run, {method: found["mnist", noise, method] for method in _METHODS})
        for noise, run in itertools.product(_NOISES, runner.settings.runs(5))
    ]
    cells = runner.cells("table3", _cell, keys)
    scores = collect([key[1:2] for key in keys], [cell["scores"] for cell in cells])
    runner.table("table3", "Table 3, top-k accuracy (%) on clean test labels", scores, "tkml")
    report_starts(cells)
