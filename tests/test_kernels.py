"""Each kernel against a slow, obvious twin. The paper's own step is in test_laboratory.py."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import PROBLEMS, losses_of_scores, multiclass, random_point, zero_point
from scipy.special import softmax

import rankedrange as rr

LOSSES = PROBLEMS | {
    "one_versus_rest": lambda: rr.AoRRProblem(*multiclass(), 0.8, 0.05, "squared_hinge", 1e-2)
}


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_its_definition_and_its_slope_matches_differences(name, surrogate):
    problem, rng = LOSSES[name](), np.random.default_rng(1)
    (W, b), (dW, db), anchor = (random_point(problem, rng) for _ in range(3))
    np.testing.assert_allclose(
        problem.losses(W, b), losses_of_scores(problem, problem.X @ W.T + b), atol=1e-12
    )
    subproblem = problem.subproblem(anchor, surrogate)
    ahead, behind = (subproblem.value(W + h * dW, b + h * db) for h in (1e-7, -1e-7))
    slope_W, slope_b = subproblem.gradient(W, b)
    assert np.sum(slope_W * dW) + np.sum(slope_b * db) == pytest.approx((ahead - behind) / 2e-7, abs=1e-6)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_the_same_in_cvxpy_and_the_kernels(name):
    """A cvxpy form or a cut that differed from the loss would leave its backend's bound off the value."""
    problem = LOSSES[name]()
    subproblem = problem.subproblem(random_point(problem, np.random.default_rng(1)))
    exact, sgd = rr.Exact().solve(subproblem), rr.SGD().solve(subproblem, 1e-2, 0)
    least = subproblem.value(exact.coef, exact.intercept)
    assert exact.lower_bound == pytest.approx(least, rel=1e-6)
    assert least * (1 - 1e-2) <= sgd.lower_bound <= least * (1 + 1e-7) and sgd.value >= least * (1 - 1e-6)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("scores", [3, 8, 20])
def test_passes_match_matrix_products(convert, scores):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, size=(60_000, 37)).astype(float)  # several blocks, and exact in float32
    y, weights = rng.integers(scores, size=60_000), rng.integers(3, size=60_000)
    problem = rr.AoRRProblem(convert(X), y, alpha=0, sample_weight=weights)
    W, b = (part / 10 for part in random_point(problem, rng))
    np.testing.assert_allclose(problem.losses(W, b), losses_of_scores(problem, X @ W.T + b), atol=1e-10)
    slopes = (softmax(X @ W.T + b, axis=1) - np.eye(scores)[y]) * weights[:, None] / weights.sum()
    gradient = np.column_stack(problem.subproblem((W, b)).gradient(W, b))
    np.testing.assert_allclose(gradient, slopes.T @ np.c_[X, np.ones(len(X))], atol=1e-10)


def test_an_epoch_visits_every_row_in_a_random_order():
    """Each row has a column of its own, whose averaged weight is the larger the sooner the row is visited."""
    problem = rr.AoRRProblem(
        np.eye(30), np.append(0, np.full(29, 100.0)), loss="absolute", alpha=0, fit_intercept=False
    )
    plain = rr.SGD(step=0.01, epochs=1, batch_size=1, precondition=False, variance_reduction=False)
    first, second = (
        plain.solve(problem.subproblem(zero_point(problem)), None, seed).coef[1:] for seed in (0, 1)
    )
    assert first.min() > 0 and second.min() > 0 and not np.allclose(first, second)


@pytest.mark.parametrize("n", [8, 9, 10, 11])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_that_are_read_four_at_a_time_give_the_products_of_numpy(n, dtype):
    rng = np.random.default_rng(n)
    X, y = rng.normal(size=(n, 37)).astype(dtype), np.arange(n) % 3
    X[-1], y[-1] = X[1], y[1]
    W, b = rng.normal(size=(3, 37)), rng.normal(size=3)
    problem, scores = rr.AoRRProblem(X, y, alpha=0), X @ W.T + b
    logs = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    losses = problem.losses(W, b)
    np.testing.assert_allclose(losses, -logs[np.arange(n), y], rtol=1e-11, atol=1e-13)
    assert losses[-1] == losses[1]  # equal rows tie wherever they stand
    slopes = (np.exp(logs) - np.eye(3)[y]) / n
    of_W, of_b = problem.subproblem((W, b)).gradient(W, b)
    np.testing.assert_allclose(np.c_[of_W, of_b], slopes.T @ np.c_[X, np.ones(n)], atol=1e-12)
