"""F, the status and the inner work of a spread of problems, held against those of release df620e6.

python tests/pins.py     prints each case beside its pin. A change that only moves code alters no figure.
"""

import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from helpers import PROBLEMS, binary, multiclass, regression, tags

import rankedrange as rr

PINS = Path(__file__).parent / "fixtures" / "pins-df620e6.json"


def _weights(n):
    return np.random.default_rng(1).gamma(2, size=n)


def _words(n=1500, d=900):
    rng = np.random.default_rng(0)
    X = sp.random_array((n, d), density=0.01, random_state=rng, format="csr")
    return X, X @ rng.normal(size=d) > 0


LARGER = {
    "weighted": lambda: rr.AoRRProblem(*binary(), 0.7, 0.1, alpha=1e-2, sample_weight=_weights(200)),
    "by_class": lambda: rr.AoRRProblem(*binary(), 0.9, {0: 0.1, 1: 4}, "hinge", 1e-2),
    "lasso": lambda: rr.AoRRProblem(*regression(200, 8), 1.0, 0.1, "squared", 0.1, l1_ratio=1),
    "unpenalised": lambda: rr.AoRRProblem(*regression(), 1.0, 0.3, "squared", 0),
    "collapsed": lambda: rr.AoRRProblem(*binary(noise=3), 10, 0),
    "tall": lambda: rr.AoRRProblem(*binary(60_000, 20), 0.5, 0.1),
    "tall_hinge": lambda: rr.AoRRProblem(*binary(60_000, 20), 0.5, 0.1, "hinge"),
    "tall_classes": lambda: rr.AoRRProblem(*multiclass(20_000, 10, 5), 0.8, 0.05),
    "wide": lambda: rr.AoRRProblem(*binary(100, 400), 1.0, 0.05, alpha=1e-2),
    "words": lambda: rr.AoRRProblem(*_words(), 1.0, 0.05, "hinge", 1e-3),
    "tags": lambda: rr.TKMLProblem(*tags(500, 200, 30), 3, 1e-3),
    "smooth_tags": lambda: rr.TKMLProblem(*tags(500, 200, 30), 3, 1e-3, loss="smooth"),
}


def _figures(make, backend):
    with warnings.catch_warnings(action="ignore", category=rr.RankedRangeWarning):
        result = rr.solve(make(), backend, random_state=0)
    return {"F": result.objective, "status": result.status, "work": float(result.history.inner_work.sum())}


CASES = {
    f"{name}, {backend}": partial(_figures, make, backend)
    for problems, backends in ((PROBLEMS, ("exact", "fastest", "sgd")), (LARGER, ("fastest", "sgd")))
    for name, make in problems.items()
    for backend in backends
}


if __name__ == "__main__":
    pins = json.loads(PINS.read_text())
    for name, run in CASES.items():
        now, pin = run(), pins[name]
        change = (
            f"F {now['F'] / pin['F'] - 1:+.1e}, work {pin['work']:.1f} to {now['work']:.1f}, {now['status']}"
        )
        print(f"{name:<26}{'the same' if now == pin else change}")
