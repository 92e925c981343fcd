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
SEED = 101  # the method was developed on seeds below 10
CHECKS, LISTED = 150, 200
_DRAWS = 3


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


def load(name: str) -> Noisy:
    with _open(name) as file:

        def matrix(key: str) -> Any:
            if key in file:
                return file[key].astype(float)
            parts = tuple(file[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
            return sp.csr_array(parts, shape=tuple(file[f"{key}_shape"]), dtype=float)

        given, true, y_test = (file[key].astype(int) for key in ("given", "true", "y_test"))
        return Noisy(matrix("X_train"), given, true, matrix("X_test"), y_test)


def tuned(X: Any, y: Array, **settings: Any) -> LogisticRegression:
    """Unfitted, with C chosen by cross-validated log loss."""
    cv = StratifiedKFold(5, shuffle=True, random_state=SEED)
    options = {"max_iter": 5000, **settings}  # the default of 100 steps does not always converge
    search = LogisticRegressionCV(Cs=np.logspace(-3, 1.5, 10), cv=cv, scoring="neg_log_loss", **options)
    return LogisticRegression(C=float(np.ravel(search.fit(X, y).C_)[0]), **options)


def row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _figures(data: Noisy) -> dict[str, list[float]]:
    X, given, true = data[:3]
    figures, wrong, n = defaultdict(list), given != true, len(given)
    peer, ours = tuned(X, given), rr.RobustClassifier(random_state=SEED).fit(X, given)
    cv = StratifiedKFold(5, shuffle=True, random_state=SEED)
    own = cross_val_predict(peer, X, given, cv=cv, method="predict_proba")[np.arange(n), given]
    figures["wrong labels, %"].append(100 * wrong.mean())
    figures["no checks: tuned logistic regression"].append(data.error(peer.fit(X, given)))
    figures["no checks: ours"].append(data.error(ours))
    figures["found: sorting by held-out probability"].append(wrong[np.argsort(own)[:LISTED]].sum())
    figures["found: ours"].append(wrong[ours.review(X, given, LISTED).row].sum())
    rng = np.random.default_rng(SEED)
    picks = [("random", rng.choice(n, CHECKS, replace=False)) for _ in range(_DRAWS)]
    for kind, rows in [*picks, ("most doubted", ours.review(X, given, CHECKS).row.to_numpy())]:
        looked = np.isin(np.arange(n), rows)
        corrected = np.where(looked, true, given)
        ours.fit(X, given, checked=np.where(looked, true, np.nan))
        figures[f"{kind}: corrected in place"].append(data.error(peer.fit(X, corrected)))
        figures[f"{kind}: corrected, with weight 5"].append(
            data.error(peer.fit(X, corrected, 1 + 4 * looked))
        )
        figures[f"{kind}: ours"].append(data.error(ours))
        figures[f"{kind}: our error in the wrong share"].append(100 * abs(ours.doubt_.mean() - wrong.mean()))
    return figures


def real_noise(options: Namespace) -> None:
    """Test error without and with checked rows, and the wrong labels that a list finds."""
    figures = [_figures(load(name)) for name in SETS]
    row("", *SETS, "mean")
    for measure in figures[0]:
        means = [np.mean(each[measure]) for each in figures]
        row(measure, *(f"{value:.1f}" for value in [*means, np.mean(means)]))


def annotators(options: Namespace) -> None:
    """Every crowd worker's answers on music, with and without their names."""
    data = load("music")
    with _open("music_answers") as file:
        rows, given, who = (file[key].astype(int) for key in ("row", "given", "annotator"))
    for name, sources in (("without sources", None), ("with sources", who)):
        model = rr.RobustClassifier(random_state=SEED).fit(data.X[rows], given, sources=sources)
        row(name, f"{data.error(model):.1f}")
    row("annotator", "answers", "estimated wrong, %", "wrong, %")
    for name in sorted(model.source_error_, key=model.source_error_.get, reverse=True)[:5]:
        wrong = (given != data.true[rows])[who == name]
        row(name, len(wrong), f"{100 * model.source_error_[name]:.0f}", f"{100 * wrong.mean():.0f}")


CASES = {case.__name__: case for case in (real_noise, annotators)}
