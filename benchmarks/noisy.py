"""`RobustClassifier` on labels that people and rules got wrong. The true labels only judge, and play the reviewer."""

import os
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from data import Array
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import rankedrange as rr

SETS = ("music", "hausa", "trec", "trec_embedded")
SEEDS = (101, 102, 103)  # the method was developed on seeds below 10
SEED = SEEDS[0]
CHECKS, LISTED = 150, 200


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


def tuned(X: Any, y: Array) -> LogisticRegression:
    """Unfitted, with C chosen by cross-validated log loss."""
    cv = StratifiedKFold(5, shuffle=True, random_state=SEED)
    options = {"max_iter": 5000}  # the default of 100 steps does not always converge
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


CASES = {"real_noise": real_noise}
