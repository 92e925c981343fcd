"""The passes over X of a whole SGD solve, start and proof included, so that a slowdown shows without timing.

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


# name: the problem, the most passes, and the F to reach
CASES = {
    "logistic": (lambda: rr.AoRRProblem(*binary(20_000, 20), 0.5, 0.1), 70, 0.1809),
    "hinge": (lambda: rr.AoRRProblem(*binary(20_000, 20), 0.5, 0.1, "hinge"), 90, 0.1970),
    "correlated": (lambda: rr.AoRRProblem(*correlated(), 0.7), 83, 0.4969),
    "sparse": (lambda: rr.AoRRProblem(*sparse(), 1.0, 0.05, "hinge", 1e-3), 320, 0.2950),
    "softmax": (lambda: rr.AoRRProblem(*multiclass(5000, 10, 5), 0.8, 0.05), 210, 0.5365),
    "tkml": (lambda: rr.TKMLProblem(*multilabel(3000, 10, 6), 3, 1e-2), 210, 0.3757),
    "squared": (lambda: rr.AoRRProblem(*regression(10_000, 10), 0.8, 0.1, "squared"), 100, 1.2692),
}


@pytest.mark.parametrize(("make", "budget", "goal"), CASES.values(), ids=CASES)
def test_sgd_stays_within_its_budget(make, budget, goal):
    results = [rr.solve(make(), "sgd", tol=1e-4, random_state=seed) for seed in range(3)]
    assert np.mean([result.history.passes.sum() for result in results]) <= budget
    assert np.mean([result.objective for result in results]) <= goal


@pytest.mark.parametrize(("loss", "budget"), [("logistic", 7), ("hinge", 7)])
def test_the_fastest_fit_of_tall_data_takes_few_passes_and_its_proof_at_most_two(loss, budget):
    problem = rr.AoRRProblem(*binary(400_000, 20), 0.5, 0.1, loss)
    result = rr.solve(problem, "fastest", random_state=0)
    assert result.gap <= 0.01 and result.history.passes.sum() <= budget
    close = rr.solve(problem, "fastest", init=result, tol=1e-3, random_state=0)
    proof = rr.solve(problem, "fastest", init=close, tol=1e-2, random_state=0)
    assert (
        proof.gap <= 0.01 and proof.history.passes[-1] <= 2
    )  # the last subproblem is the one that is proved


def test_sgd_proves_a_tall_subproblem_in_few_stages():
    """A stage visits a sixth of the working rows. With the others' cuts left at its start, a proof takes one more."""
    problem = rr.AoRRProblem(*binary(200_000, 20), 0.5, 0.1)
    near = rr.solve(problem, "fastest", max_iter=1, tol=0.1, random_state=0)
    subproblem = problem.subproblem(near)
    found = [rr.SGD().solve(subproblem, 1e-3, seed) for seed in range(3)]
    least = rr.Newton().solve(subproblem, 1e-5)
    assert all(each.settled and each.lower_bound <= least.value for each in found)
    assert np.mean([each.work for each in found]) < 4


@pytest.mark.parametrize("weighted", [False, True])
def test_the_start_of_a_narrow_range_on_tall_data_is_nearly_the_answer(weighted):
    """Random samples alone hold too few rows of the range, and end some tenths of a per cent higher."""
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(100_000, 9)), rng.uniform(0, 2e-5, 100_000) if weighted else None
    problem = rr.AoRRProblem(
        X, X.sum(axis=1) + rng.normal(size=len(X)), 0.05, 0, "squared", sample_weight=weights
    )
    least = rr.solve(problem, "newton", init="zeros", tol=1e-6).objective
    starts = [rr.solve(problem, "fastest", random_state=seed).history.objective[0] for seed in range(3)]
    assert np.median(starts) < least * (1 + 3e-4)


def test_coordinate_steps_prove_a_good_start_sooner_than_they_solve_from_zero():
    X, y = sparse()
    problem = rr.AoRRProblem(X, y, loss="logistic", alpha=1e-5)
    near = rr.solve(problem, "newton")
    cold, warm = (rr.SGD().solve(problem.subproblem(at), 1e-4, 0) for at in ((np.zeros(2000), 0), near))
    assert cold.settled and warm.settled and warm.work <= 3 < cold.work / 3
