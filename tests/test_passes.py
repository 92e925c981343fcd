"""SGD's passes over the rows, bounded so that a slowdown shows without timing anything.

Each budget is about 1.5 times the passes needed, and the value to reach keeps stopping early from passing.
"""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import binary, multiclass, multilabel, regression

import rankedrange as rr


def sparse():
    rng = np.random.default_rng(0)
    X = sp.random_array((4000, 2000), density=0.01, random_state=rng, format="csr")
    return X, X @ rng.normal(size=2000) > 0


def correlated():
    X, y = binary(20_000, 20)
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(20, 20)))[0]
    return X @ (np.logspace(0, -2, 20)[:, None] * rotation) * np.logspace(0, 3, 20), y


# name: the problem, its number of scores, the most passes, and the F to reach
CASES = {
    "logistic": (lambda: rr.AoRRProblem(*binary(20_000, 20), 0.5, 0.1), 1, 13, 0.1809),
    "hinge": (lambda: rr.AoRRProblem(*binary(20_000, 20), 0.5, 0.1, "hinge"), 1, 9, 0.1970),
    "correlated": (lambda: rr.AoRRProblem(*correlated(), 0.7), 1, 8, 0.4969),
    "sparse": (lambda: rr.AoRRProblem(*sparse(), 1.0, 0.05, "hinge", 1e-3), 1, 2200, 0.2950),
    "softmax": (lambda: rr.AoRRProblem(*multiclass(5000, 10, 5), 0.8, 0.05), 5, 25, 0.5365),
    "tkml": (lambda: rr.TKMLProblem(*multilabel(3000, 10, 6), 3, 1e-2), 6, 48, 0.3757),
    "squared": (lambda: rr.AoRRProblem(*regression(10_000, 10), 0.8, 0.1, "squared"), 1, 14, 1.2692),
}


@pytest.mark.parametrize(("make", "scores", "budget", "goal"), CASES.values(), ids=CASES)
def test_sgd_stays_within_its_budget(make, scores, budget, goal):
    problem = make()
    start = np.full(problem.d, 0.01) if scores == 1 else 0.1 * np.eye(scores, problem.d)
    results = [rr.solve(problem, "sgd", init=(start, 0), tol=1e-4, random_state=seed) for seed in range(3)]
    assert np.mean([result.history.inner_work.sum() for result in results]) <= budget
    assert np.mean([result.objective for result in results]) <= goal
