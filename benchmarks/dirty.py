"""`RobustClassifier` beside its peers, on spoilt labels. `spoil.py` has the recipe."""

import importlib.util
import itertools
import time
import warnings
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import data
import numpy as np
import spoil
from data import Array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss
from spoil import Split

import rankedrange as rr

SEEDS = (101, 102, 103)  # the method was developed on seeds below 10
OURS = "`RobustClassifier()`"
PLAIN = "logistic regression"
CLEANLAB = "cleanlab"
LIMIT = "knowing the bad rows"
Method = Callable[[Split], tuple[Any, Array]]  # a fitted model, and a mask of the rows that it flags


def logistic(**settings: Any) -> LogisticRegression:
    return LogisticRegression(max_iter=5000, **settings)  # the default of 100 steps does not always converge


def _without(split: Split, rows: Array) -> tuple[Any, Array]:
    return logistic().fit(split.X[~rows], split.y[~rows]), rows


def _far(split: Split) -> Array:
    """Rows more than 3 robust standard deviations farther from the median than is usual."""
    distances = np.linalg.norm(split.X - np.median(split.X, axis=0), axis=1)
    excess = distances - np.median(distances)
    return excess > 3 * 1.4826 * np.median(np.abs(excess))


def _flagging(model: Any, split: Split) -> tuple[Any, Array]:
    return model.fit(split.X, split.y), model.outlier_mask_


def _cleanlab(**settings: Any) -> Method:
    from cleanlab.classification import CleanLearning

    def method(split: Split) -> tuple[Any, Array]:
        # One process: on data this small, starting its pool takes longer than the work.
        model = CleanLearning(logistic(**settings), seed=0, find_label_issues_kwargs={"n_jobs": 1})
        return model.fit(split.X, split.y), model.label_issues_mask

    return method


def _with_cleanlab(**settings: Any) -> dict[str, Method]:
    if importlib.util.find_spec("cleanlab") is None:
        print("cleanlab is skipped: it is not installed")
        return {}
    return {CLEANLAB: _cleanlab(**settings)}


def _run(methods: dict[str, Method], splits: Iterable[tuple[str, Split]]) -> dict[Any, Any]:
    """Lists of figures, by method, group of splits and measure. The methods take turns."""
    figures, warned, warm = defaultdict(list), defaultdict(int), False
    for group, split in splits:
        for name, method in methods.items():
            with warnings.catch_warnings(record=True, action="always") as caught:
                if not warm:
                    method(split)  # imports and compilation
                began = time.perf_counter()
                model, flagged = method(split)
                seconds = time.perf_counter() - began
            for category in {note.category for note in caught}:
                warned[name, category] += 1
            predicted, genuine = model.predict(split.X_test), (split.y == 1) & ~split.bad
            probabilities = np.zeros((len(predicted), split.y_test.max() + 1))  # a peer may have lost a class
            probabilities[:, getattr(model, "clf", model).classes_] = model.predict_proba(split.X_test)
            measures = {
                "error": 100 * np.mean(predicted != split.y_test),
                "balanced": 100 * balanced_accuracy_score(split.y_test, predicted),
                "log loss": log_loss(split.y_test, probabilities),
                "flagged": 100 * flagged.mean(),
                "lost": 100 * flagged[genuine].mean(),
                "F1": f1_score(split.bad, flagged, zero_division=0),
                "ms": 1000 * seconds,
            }
            for measure, value in measures.items():
                figures[name, group, measure].append(value)
        warm = True
    for (name, category), count in warned.items():
        if issubclass(category, ConvergenceWarning | rr.RankedRangeWarning):
            print(f"{name}: {category.__name__} in {count} fits")
    return figures


def _row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _compare(names: str) -> None:
    methods: dict[str, Method] = {
        PLAIN: lambda split: _without(split, np.zeros_like(split.bad)),
        "the same, without far rows": lambda split: _without(split, _far(split)),
        **_with_cleanlab(),
        "`AoRRClassifier()`": lambda split: _flagging(rr.AoRRClassifier(random_state=0), split),
        OURS: lambda split: _flagging(rr.RobustClassifier(random_state=0), split),
        LIMIT: lambda split: _without(split, split.bad),
    }
    cases = list(itertools.product(names.split(), SEEDS, spoil.KINDS))
    figures = _run(
        methods, ((kind, spoil.spoilt(spoil.split(name, seed), kind, seed)) for name, seed, kind in cases)
    )

    def mean(name: str, measure: str, kinds: Iterable[str] = spoil.KINDS) -> float:
        return np.mean([figures[name, kind, measure] for kind in kinds])

    _row("test error, %", *spoil.KINDS, "mean")
    for name in methods:
        _row(
            name,
            *(f"{mean(name, 'error', [kind]):.1f}" for kind in spoil.KINDS),
            f"{mean(name, 'error'):.1f}",
        )
    _row("", "log loss, clean", "log loss, spoilt", "clean rows flagged, %", "F1 of the flags", "ms")
    for name in methods:
        losses = (f"{mean(name, 'log loss', kinds):.3f}" for kinds in (["clean"], spoil.KINDS[1:]))
        flags = f"{mean(name, 'flagged', ['clean']):.1f}", f"{mean(name, 'F1', spoil.LABELS_ONLY):.3f}"
        _row(name, *losses, *flags, f"{mean(name, 'ms'):.0f}")
    _row("mean test error, %", *methods, "clean rows that we flag, %")
    for i, name in enumerate(names.split()):
        own = slice(i * len(SEEDS), (i + 1) * len(SEEDS))
        errors = (
            np.mean([figures[method, kind, "error"][own] for kind in spoil.KINDS]) for method in methods
        )
        _row(
            name,
            *(f"{error:.1f}" for error in errors),
            f"{np.mean(figures[OURS, 'clean', 'flagged'][own]):.1f}",
        )


def dirty(options: Namespace) -> None:
    """Eleven tables, spoilt in six ways."""
    _compare(spoil.TABLES)


def dirty_others(options: Namespace) -> None:
    """The same on scikit-learn's sets and the paper's."""
    _compare(spoil.OTHERS)


def _flipped(name: str, seed: int, share: float) -> Split:
    return spoil.flipped(spoil.split(name, seed, most=None), share, np.random.default_rng(seed))


def rare(options: Namespace) -> None:
    """A rare class, with 3% of all labels flipped. Every method has balanced class weights."""
    balanced = {"class_weight": "balanced"}
    methods: dict[str, Method] = {
        PLAIN: lambda split: (logistic(**balanced).fit(split.X, split.y), np.zeros_like(split.bad)),
        **_with_cleanlab(**balanced),
        OURS: lambda split: _flagging(rr.RobustClassifier(**balanced, random_state=0), split),
    }
    names = spoil.RARE.split()
    figures = _run(methods, ((name, _flipped(name, seed, 0.03)) for name in names for seed in SEEDS))
    for measure, title in (("balanced", "balanced accuracy, %"), ("lost", "genuine positives set aside, %")):
        _row(title, *names, "mean")
        for method in methods:
            means = [np.mean(figures[method, name, measure]) for name in names]
            _row(method, *(f"{value:.1f}" for value in [*means, np.mean(means)]))


def _letter(seed: int) -> Split:
    """Three test rows, with their features shuffled, join the training rows as a 27th class."""
    split, rng = _flipped("letter", seed, 0.2), np.random.default_rng(seed)
    X = np.vstack([split.X, rng.permuted(split.X_test[:3], axis=1)])
    return split._replace(X=X, y=np.append(split.y, [26] * 3), bad=np.append(split.bad, [False] * 3))


def letter(options: Namespace) -> None:
    """26 classes with 20% of 12,000 labels flipped, and a class of three rows."""
    _row("seed", PLAIN, "`AoRRClassifier`, told m", OURS, "seconds, each")
    for seed in SEEDS:
        split, errors, seconds = _letter(seed), [], []
        told = rr.AoRRClassifier(m=int(split.bad.sum()), random_state=0)
        for model in (logistic(), told, rr.RobustClassifier(random_state=0)):
            began = time.perf_counter()
            model.fit(split.X, split.y)
            seconds.append(f"{time.perf_counter() - began:.1f}")
            errors.append(f"{100 * (1 - model.score(split.X_test, split.y_test)):.1f}")
        _row(seed, *errors, ", ".join(seconds))


def robust_speed(options: Namespace) -> None:
    """Seconds on 1,000,000 x 100 synthetic rows with 10% of the labels flipped; medians of the turns."""
    X, y = data.dense(1_000_000)
    models = {PLAIN: LogisticRegression(), OURS: rr.RobustClassifier(random_state=0)}
    seconds = defaultdict(list)
    models[OURS].fit(X[:100_000], y[:100_000])  # compilation
    for _, (name, model) in itertools.product(range(options.repeats), models.items()):
        began = time.perf_counter()
        model.fit(X, y)
        seconds[name].append(time.perf_counter() - began)
    for name in models:
        _row(name, f"{np.median(seconds[name]):.2f} s")
    print(f"set aside: {models[OURS].outlier_mask_.mean():.2%}")


CASES = {case.__name__: case for case in (dirty, dirty_others, rare, letter, robust_speed)}
