"""Whole fits against other tools, and how their cost grows."""

import itertools
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from functools import partial
from typing import Any

import data
import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC
from timing import excess, peak_memory, race, ratio, solver

import rankedrange as rr


def million(options: Namespace, correlated: bool = False, by_class: bool = False) -> None:
    X, y = data.dense(1_020_000, correlated=correlated)
    X, y, X_test, y_test = X[:-20_000], y[:-20_000], X[-20_000:], y[-20_000:]
    if by_class:
        X, y = X[np.argsort(y, kind="stable")], np.sort(y)
    ranges = {"logistic": (0.5, 0.12, "logistic"), "hinge": (0.5, 0.12, "hinge"), "estimator": (1.0, 0.12)}
    contestants = {
        name: solver(rr.AoRRProblem, X, y, *ranges[name], backend="fastest") for name in ("logistic", "hinge")
    }
    for loss in ("logistic", "hinge"):
        ranges[f"{loss} by SGD"] = ranges[loss]
        contestants[f"{loss} by SGD"] = solver(rr.AoRRProblem, X, y, *ranges[loss])
    contestants["estimator"] = lambda seed: (
        rr.AoRRClassifier(m=0.12, alpha=1e-4, random_state=seed).fit(X, y).result_
    )
    if correlated:  # scikit-learn's C = 1 is a far weaker penalty than our default
        ranges["alpha as the peer's"] = 0.5, 0.12, "logistic", 1 / len(y)
        contestants["alpha as the peer's"] = solver(
            rr.AoRRProblem, X, y, *ranges["alpha as the peer's"], backend="fastest"
        )
    peer = LogisticRegression(solver="newton-cholesky" if correlated else "lbfgs")
    seconds, answers = race({**contestants, "peer": lambda _: peer.fit(X, y)}, options.repeats)
    for name in contestants:
        accuracy = np.median([np.mean((r.decision_function(X_test) > 0) == y_test) for r in answers[name]])
        print(
            f"{ratio(seconds, name, 'peer')}; accuracy {accuracy:.1%} against {peer.score(X_test, y_test):.1%}"
        )
        print(" ", excess(rr.AoRRProblem(X, y, *ranges[name]), answers[name]), flush=True)


def wide(options: Namespace) -> None:
    for d in (1000, 5000):
        X, y = data.dense(5000, d)
        contestants = {
            f"5000 x {d}": solver(rr.AoRRProblem, X, y, 0.5, 0.12),
            "LogisticRegression": lambda _, X=X, y=y: LogisticRegression().fit(X, y),
        }
        seconds, answers = race(contestants, options.repeats)
        print(
            ratio(seconds, *contestants),
            excess(rr.AoRRProblem(X, y, 0.5, 0.12), answers[f"5000 x {d}"]),
            sep="; ",
        )


def sparse(options: Namespace) -> None:
    X, y, X_test, y_test = data.sparse(200_000, 50_000, 20_000)
    svms = {
        "LinearSVC()": LinearSVC(),
        "LinearSVC(hinge, same penalty)": LinearSVC(loss="hinge", C=1 / (1e-3 * len(y))),
    }
    contestants = {name: lambda _, svm=svm: svm.fit(X, y) for name, svm in svms.items()}
    seconds, answers = race(
        {"ours": solver(rr.AoRRProblem, X, y, 1.0, 0.12, "hinge", 1e-3), **contestants}, options.repeats
    )
    accuracy = np.median(
        [np.mean((result.decision_function(X_test) > 0) == y_test) for result in answers["ours"]]
    )
    for name, svm in svms.items():
        print(
            f"{ratio(seconds, 'ours', name)}; accuracy {accuracy:.1%} against {svm.score(X_test, y_test):.1%}"
        )
    print(excess(rr.AoRRProblem(X, y, 1.0, 0.12, "hinge", 1e-3), answers["ours"]))


def hashed(options: Namespace) -> None:
    X, y, _, _ = data.sparse(5000, 2000, 0)
    spread = sp.csr_matrix((X.data, X.indices * 524, X.indptr), (5000, 2**20))
    fits = {
        name: lambda seed, X=X: rr.AoRRClassifier(random_state=seed).fit(X, y)
        for name, X in (("2**20 columns", spread), ("2,000", X))
    }
    race(fits, 1)
    more = peak_memory(fits["2**20 columns"]) - peak_memory(fits["2,000"])
    print(
        f"{ratio(race(fits, options.repeats)[0], *fits)}; {more / 2**23:.1f} more copies of the coefficients"
    )


def scaling(options: Namespace) -> None:
    """Ten times as much of one thing."""

    def classes(count: int) -> tuple[Any, Any]:
        X = data.dense(10_000, 30)[0]
        return X, X[:, :count].argmax(axis=1)

    def numbers(n: int) -> tuple[Any, Any]:
        X, flipped = data.dense(n, 20)
        return X, X.sum(axis=1) + np.random.default_rng(0).standard_t(2, size=len(flipped))

    for name, make, size, kind in [
        ("rows", lambda n: data.dense(n), 100_000, rr.AoRRClassifier),
        ("features", lambda d: data.dense(20_000, d), 100, rr.AoRRClassifier),
        ("classes", classes, 3, rr.AoRRClassifier),
        ("non-zeros", lambda per_row: data.sparse(20_000, 5000, 0, per_row)[:2], 10, rr.AoRRClassifier),
        ("regression rows", numbers, 10_000, rr.AoRRRegressor),
    ]:
        fits = {
            f"{count:,} {name}": lambda seed, rows=make(count), kind=kind: kind(random_state=seed).fit(*rows)  # noqa: B008
            for count in (10 * size, size)
        }
        memory = np.divide(*map(peak_memory, fits.values()))
        print(f"{ratio(race(fits, options.repeats)[0], *fits)}; memory {memory:.1f} x", flush=True)


def memory(options: Namespace) -> None:
    X, y = data.dense(1_000_000)
    X = X.astype(np.float32)
    for loss, backend in itertools.product(("logistic", "hinge"), ("fastest", "sgd")):
        peak = peak_memory(solver(rr.AoRRProblem, X, y, 0.5, 0.12, loss, backend=backend))
        print(f"{loss}, {backend}: {peak / X.nbytes:.1%} of a float32 X")


def compilation(options: Namespace) -> None:
    code = (
        "import time, numpy as np, rankedrange as rr; X = np.random.default_rng(0).normal(size=(5000, 20)); "
        "began = time.perf_counter(); rr.solve(rr.AoRRProblem(X, X[:, 0] > 0, 0.5, 0.1), 'sgd'); "
        "print(f'{time.perf_counter() - began:.1f} s')"
    )
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first", "second"):
            print(f"first fit in the {name} process: ", end="", flush=True)
            subprocess.run(
                [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
            )


def grid(options: Namespace) -> None:
    X, y = rr.datasets.load("monk")
    X, _, y, _ = train_test_split(scale(X), y, test_size=0.5, stratify=y, random_state=0)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    cells = {"k": [1.0, 0.5], "m": [0.0, 0.05, 0.1, 0.2], "alpha": [1e-2, 1e-4]}

    def search(seed: int) -> Any:  # at the tolerance and with the starts that our folds have
        return GridSearchCV(rr.AoRRClassifier(tol=1e-3, n_starts=8, random_state=seed), cells, cv=folds).fit(
            X, y
        )

    contestants = {"GridSearchCV": search}
    seconds, _ = race(
        {**contestants, "ours": lambda seed: rr.AoRRClassifierCV(cv=folds, random_state=seed).fit(X, y)},
        options.repeats,
    )
    print(*(ratio(seconds, "ours", name) for name in contestants), sep="\n")


CASES = {
    "dense": million,
    "sorted": partial(million, by_class=True),
    "correlated": partial(million, correlated=True),
    **{case.__name__: case for case in (wide, sparse, hashed, scaling, memory, compilation, grid)},
}
