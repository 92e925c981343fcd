"""A million rows: time, memory and proof. And what the first fit costs."""

import itertools
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from functools import partial

import data
import numpy as np
from sklearn.linear_model import LogisticRegression, SGDClassifier
from timing import SEED, Contestant, excess, peak_memory, race, ratio, solver

import rankedrange as rr

LOSSES, BACKENDS = ("logistic", "hinge"), ("sgd", "fastest")


def million(options: Namespace, correlated: bool = False, by_class: bool = False) -> None:
    X, y = data.dense(1_020_000, correlated=correlated)
    X, y, X_test, y_test = X[:-20_000], y[:-20_000], X[-20_000:], y[-20_000:]
    if by_class:
        X, y = X[np.argsort(y, kind="stable")], np.sort(y)
    contestants: dict[str, Contestant] = {
        f"{loss} by {backend}": solver(rr.AoRRProblem, X, y, 0.5, 0.12, loss, backend=backend)
        for loss, backend in itertools.product(LOSSES, BACKENDS)
    }
    if not (correlated or by_class):
        contestants |= {
            "AoRRClassifier()": lambda seed: rr.AoRRClassifier(random_state=seed).fit(X, y),
            "RobustClassifier()": lambda seed: rr.RobustClassifier(random_state=seed).fit(X, y),
            "SGDClassifier": lambda seed: SGDClassifier("log_loss", random_state=seed).fit(X, y),
            "one pass": lambda _: X @ np.ones(X.shape[1]),
        }
        rr.RobustClassifier(random_state=0).fit(X[:100_000], y[:100_000])  # compiles
    method = "newton-cholesky" if correlated else "lbfgs"  # the peer's quickest
    contestants["peer"] = lambda _: LogisticRegression(solver=method).fit(X, y)
    seconds, answers = race(contestants, options.repeats)
    for name, models in answers.items():
        print(ratio(seconds, name, "peer"), end="")
        if name != "one pass":
            right = [np.mean((model.decision_function(X_test) > 0) == y_test) for model in models]
            print(f"; accuracy {np.median(right):.1%}", end="")
        print(flush=True)
    for loss in LOSSES:
        results = {backend: answers[f"{loss} by {backend}"] for backend in BACKENDS}
        print(f"{loss}: {excess(rr.AoRRProblem(X, y, 0.5, 0.12, loss), **results)}", flush=True)


def verification(options: Namespace) -> None:
    X, y = data.dense(1_000_000)
    for loss in LOSSES:
        problem = rr.AoRRProblem(X, y, 0.5, 0.12, loss)
        check = partial(rr.verify, problem, rr.solve(problem, random_state=SEED))
        contestants: dict[str, Contestant] = {
            loss: lambda _, check=check: check(),
            "LogisticRegression": lambda _: LogisticRegression().fit(X, y),
        }
        seconds, answers = race(contestants, options.repeats)
        print(f"{ratio(seconds, *contestants)}; proved: {answers[loss][0].proved}", flush=True)


def memory(options: Namespace) -> None:
    X, y = data.dense(1_000_000)
    X = X.astype(np.float32)
    for loss, backend in itertools.product(LOSSES, BACKENDS):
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


CASES = {
    "dense": million,
    "sorted": partial(million, by_class=True),
    "correlated": partial(million, correlated=True),
    **{case.__name__: case for case in (verification, memory, compilation)},
}
