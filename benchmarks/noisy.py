"""`RobustClassifier` on labels that people and rules got wrong. The true labels only judge, and play the reviewer."""

import os
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from data import Array
from scipy.stats import sem
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict

import rankedrange as rr

SETS = ("music", "hausa", "trec", "trec_embedded")
SEEDS = (101, 102, 103)  # the method was developed on seeds below 10
SEED = SEEDS[0]
CHECKS, LISTED = 150, 200
_ANSWER_DRAWS = 10


class Noisy(NamedTuple):
    X: Any
    given: Array
    true: Array
    X_test: Any
    y_test: Array

    def error(self, model: Any) -> float:
        return 100 * (1 - model.score(self.X_test, self.y_test))


def _open(name: str) -> Any:
    if not (folder := os.environ.get("RANKEDRANGE_DATA")):
        raise FileNotFoundError(f"RANKEDRANGE_DATA is not set, so {name} is not available")
    return np.load(Path(folder) / "noisy" / f"{name}.npz")


def _matrix(file: Any, key: str) -> Any:
    if key in file:
        return file[key].astype(float)
    parts = tuple(file[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
    return sp.csr_array(parts, shape=tuple(file[f"{key}_shape"]), dtype=float)


def load(name: str) -> Noisy:
    with _open(name) as file:
        given, true, y_test = (file[key].astype(int) for key in ("given", "true", "y_test"))
        return Noisy(_matrix(file, "X_train"), given, true, _matrix(file, "X_test"), y_test)


def tuned(X: Any, y: Array, **settings: Any) -> LogisticRegression:
    """Unfitted, with C chosen by cross-validated log loss."""
    cv = StratifiedKFold(5, shuffle=True, random_state=SEED)
    options = {"max_iter": 5000, **settings}  # the default of 100 steps does not always converge
    search = LogisticRegressionCV(Cs=np.logspace(-3, 1.5, 10), cv=cv, scoring="neg_log_loss", **options)
    return LogisticRegression(C=float(np.ravel(search.fit(X, y).C_)[0]), **options)


def _tuned_on_few(X: Any, y: Array) -> LogisticRegression:
    """Fitted. The search leaves out classes that are too small for its folds."""
    common = np.flatnonzero(np.bincount(y)[y] >= 5)
    return tuned(X[common], y[common]).fit(X, y)


def row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _sorted(peer: LogisticRegression, X: Any, given: Array) -> Array:
    """The rows in order of the held-out probability of their label."""
    cv = StratifiedKFold(5, shuffle=True, random_state=SEED)
    return np.argsort(
        cross_val_predict(peer, X, given, cv=cv, method="predict_proba")[np.arange(len(given)), given]
    )


def _figures(data: Noisy) -> dict[str, list[float]]:
    X, given, true = data[:3]
    figures, wrong, n = defaultdict(list), given != true, len(given)
    peer = tuned(X, given)
    figures["wrong labels, %"].append(100 * wrong.mean())
    figures["no checks: tuned logistic regression"].append(data.error(peer.fit(X, given)))
    figures["found: sorting by held-out probability"].append(wrong[_sorted(peer, X, given)[:LISTED]].sum())
    for seed in SEEDS:
        ours = rr.RobustClassifier(random_state=seed).fit(X, given)
        listed = ours.review(X, given, LISTED).row.to_numpy()
        figures["no checks: ours"].append(data.error(ours))
        figures["found: ours"].append(wrong[listed].sum())
        drawn = np.random.default_rng(seed).choice(n, CHECKS, replace=False)
        for kind, rows in (("random", drawn), ("most doubted", listed[:CHECKS])):
            looked = np.isin(np.arange(n), rows)
            corrected = np.where(looked, true, given)
            ours.fit(X, given, checked=np.where(looked, true, np.nan))
            for name, error in {
                "corrected in place": data.error(peer.fit(X, corrected)),
                "corrected, with weight 5": data.error(peer.fit(X, corrected, 1 + 4 * looked)),
                "the checked rows alone": data.error(_tuned_on_few(X[rows], true[rows])),
                "ours": data.error(ours),
                "our error in the wrong share": 100 * abs(ours.doubt_.mean() - wrong.mean()),
            }.items():
                figures[f"{kind}: {name}"].append(error)
    return figures


def real_noise(options: Namespace) -> None:
    """Test error without and with checked rows, and the wrong labels that a list finds."""
    figures = [_figures(load(name)) for name in SETS]
    row("", *SETS, "mean")
    for measure in figures[0]:
        means = [np.mean(each[measure]) for each in figures]
        row(measure, *(f"{value:.1f}" for value in [*means, np.mean(means)]))


def cause(options: Namespace) -> None:
    """Wrong labels among the first 100 listed rows whose truth is known. This set has no test rows."""
    with _open("cause") as file:
        X, given, true = _matrix(file, "X_train"), file["given"].astype(int), file["true"].astype(int)
    models = (rr.RobustClassifier(random_state=seed).fit(X, given) for seed in SEEDS)
    for name, orders in {
        "sorting by held-out probability": [_sorted(tuned(X, given), X, given)],
        "ours": [model.review(X, given, len(given)).row.to_numpy() for model in models],
    }.items():
        row(
            name, f"{np.mean([(given != true)[order[true[order] >= 0][:100]].sum() for order in orders]):.1f}"
        )


def _answers() -> tuple[Array, ...]:
    with _open("music_answers") as file:
        return tuple(file[key].astype(int) for key in ("row", "given", "annotator"))


def music_again(options: Namespace) -> None:
    """Two more measures of music without checks, since it has only 300 test rows."""
    data, (rows, answers, _) = load("music"), _answers()
    folds = KFold(5, shuffle=True, random_state=SEED).split(data.X)
    orders = (np.random.default_rng(SEED + draw).permutation(len(rows)) for draw in range(_ANSWER_DRAWS))
    cases = {
        "five folds of the training rows": [
            Noisy(data.X[train], data.given[train], data.true[train], data.X[test], data.true[test])
            for train, test in folds
        ],
        "other draws of one answer a song": [
            data._replace(given=answers[order[np.unique(rows[order], return_index=True)[1]]])
            for order in orders
        ],
    }
    row("error, %", "tuned logistic regression", "ours", "standard error of the difference")
    for name, parts in cases.items():
        errors = np.array(
            [
                [
                    part.error(model.fit(*part[:2]))
                    for model in (tuned(*part[:2]), rr.RobustClassifier(random_state=SEED))
                ]
                for part in parts
            ]
        )
        row(name, *(f"{value:.1f}" for value in [*errors.mean(axis=0), sem(errors[:, 0] - errors[:, 1])]))


def annotators(options: Namespace) -> None:
    """Every crowd worker's answers on music, with and without their names."""
    data, (rows, given, who) = load("music"), _answers()
    for name, sources in (("without sources", None), ("with sources", who)):
        models = [
            rr.RobustClassifier(random_state=seed).fit(data.X[rows], given, sources=sources) for seed in SEEDS
        ]
        row(name, f"{np.mean([data.error(model) for model in models]):.1f}")
    model = models[0]
    row("annotator", "answers", "estimated wrong, %", "wrong, %")
    for name in sorted(model.source_error_, key=model.source_error_.get, reverse=True)[:5]:
        wrong = (given != data.true[rows])[who == name]
        row(name, len(wrong), f"{100 * model.source_error_[name]:.0f}", f"{100 * wrong.mean():.0f}")


CASES = {case.__name__: case for case in (real_noise, cause, music_again, annotators)}
