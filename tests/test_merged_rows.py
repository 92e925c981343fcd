"""On many rows, the exact backend and Newton merge most of them. Their answers still hold for all rows."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import rankedrange as rr

N = 2000  # enough for three coefficients to be solved on merged rows
LOSSES = {
    "hinge": lambda f, y: cp.pos(1 - cp.multiply(y, f)),
    "absolute": lambda f, y: cp.abs(f - y),
    "pinball": lambda f, y: cp.maximum(0.8 * (y - f), 0.2 * (f - y)),
}


def rows(loss, n=N, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2)) * [1, 5] + 2
    y = X @ [1, -0.3] + 0.5 * rng.standard_t(3, size=n)
    return X, np.sign(y - 1.4) if loss == "hinge" else y, rng.gamma(2, size=n)


def top_sum(losses, weights, count):
    lam = cp.Variable()
    return count * lam + weights @ cp.pos(losses - lam)


def least(cost, constraints=()):
    return cp.Problem(cp.Minimize(cost), list(constraints)).solve("CLARABEL")


@pytest.mark.parametrize("backend", ["exact", "newton"])
@pytest.mark.parametrize(
    ("loss", "surrogate", "alpha", "l1_ratio", "k", "weighted"),
    [
        ("hinge", "trim", 1e-3, 0, 0.4, False),
        ("hinge", "linearize", 0, 0, 0.4, True),
        ("absolute", "trim", 0.05, 1, 1.0, True),
        ("absolute", "linearize", 0, 0, 0.7, False),
        ("pinball", "linearize", 0.05, 0.5, 1.0, True),
    ],
)
def test_a_subproblem_meets_cvxpy_on_all_rows(backend, loss, surrogate, alpha, l1_ratio, k, weighted):
    X, y, weights = rows(loss)
    problem = rr.AoRRProblem(
        X,
        y,
        k,
        0.05,
        loss,
        alpha,
        quantile=0.8,
        l1_ratio=l1_ratio,
        sample_weight=weights if weighted else None,
    )
    start = np.array([0.7, -0.1]), -0.5
    subproblem = problem.subproblem(start, surrogate)

    w, b = cp.Variable(2), cp.Variable()
    losses, (slope, shift) = LOSSES[loss](X @ w + b, y), subproblem.theta_hat
    w.value, b.value = start
    kept = problem.subproblem(start).weights
    tangent = (subproblem.weights - kept) @ losses.value
    tangent += slope @ (w - start[0]) + shift * (b - start[1])
    penalty = alpha * (l1_ratio * cp.norm1(w) + (1 - l1_ratio) * cp.sum_squares(w) / 2)
    expected = least(
        (top_sum(losses, subproblem.weights, subproblem.count) - tangent) / (problem.k - problem.m) + penalty
    )

    found = {"exact": rr.Exact, "newton": rr.Newton}[backend]().solve(subproblem)
    assert found.value == pytest.approx(expected, rel=1e-6)
    assert expected * (1 - 1e-5) <= found.lower_bound <= expected * (1 + 1e-7)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, lambda X: X.round().astype(np.float32)])
def test_rows_too_many_for_cvxpy_are_solved_exactly(form):
    X, y, _ = rows("hinge", 100_000)
    problem = rr.AoRRProblem(form(X), y, k=0.7, m=0, loss="hinge", alpha=1e-3)
    exact, sgd = rr.solve(problem, "exact"), rr.solve(problem, "sgd", random_state=0)
    assert exact.backend == "exact" and exact.gap < 1e-6
    assert sgd.lower_bound <= exact.objective <= sgd.objective * (1 + 1e-7)


def test_a_merged_model_that_is_still_too_large_is_refused():
    X = np.random.default_rng(0).normal(size=(50_000, 100))
    with pytest.raises(ValueError, match="rows merged.*max_size"):
        rr.solve(rr.AoRRProblem(X, X[:, 0] > 0, loss="hinge"), "exact")


@pytest.mark.parametrize("update", [None, rr.updates.proximal(0.1)])
def test_a_descent_on_merged_rows_ends_at_a_critical_point(update):
    X, y, _ = rows("absolute")
    problem = rr.AoRRProblem(X, y, k=0.9, m=0.1, loss="absolute", alpha=0)
    result = rr.solve(problem, "exact", init="average", update=update)
    w, b = cp.Variable(2), cp.Variable()
    kept = np.argsort(abs(X @ result.coef + result.intercept - y))[:1800]
    expected = least(top_sum(cp.abs(X[kept] @ w + b - y[kept]), np.ones(1800), 1600) / 1600)
    assert result.status == "converged" and result.objective == pytest.approx(expected, rel=1e-6)
    report = rr.verify(problem, result)
    assert report.proved and "the verifier checked" in report["critical"].reason


def returns(unit=0.01):
    rng = np.random.default_rng(1)
    return unit * (rng.standard_t(4, size=(N, 4)) + rng.standard_t(4, size=(N, 1)) + np.linspace(0, 0.2, 4))


@pytest.mark.parametrize("long_only", [True, False])
@pytest.mark.parametrize(("m", "surrogate"), [(0, "trim"), (20, "trim"), (20, "linearize")])
def test_a_portfolio_meets_cvxpy_on_all_rows(long_only, m, surrogate):
    """With short sales, the mean loss has no minimum, and neither have the first merged models."""
    w, R = cp.Variable(4, nonneg=long_only), returns()
    constraints = [cp.sum(w) == 1]
    result = rr.solve(rr.CustomProblem(-R @ w, 200, m, constraints=constraints), surrogate=surrogate)
    kept = np.argsort(-R @ result.coef)[: N - m]
    expected = least(100 * top_sum(-R[kept] @ w, np.ones(N - m), 200 - m) / (200 - m), constraints) / 100
    assert result.status == "converged" and "merged rows" in result.message
    assert result.objective == pytest.approx(expected, rel=2e-6)


def test_affine_losses_may_hold_constants_parameters_and_matrices():
    W, shift, R = cp.Variable((2, 2), symmetric=True), cp.Parameter(), returns(1)
    losses, penalty = 1e3 + shift - R @ cp.vec(W, order="F") + R[:, 0] ** 2, 0.1 * cp.sum_squares(W)
    problem = rr.CustomProblem(losses, 100, penalty=penalty)
    for shift.value in (0, 5):
        expected = least(top_sum(losses - 1e3, np.ones(N), 100) / 100 + penalty)
        assert rr.solve(problem).objective - 1e3 == pytest.approx(expected, rel=1e-5)


def test_a_problem_that_is_unbounded_on_all_rows_says_so():
    w = cp.Variable(4)
    with pytest.raises(ValueError, match="unbounded"):
        rr.solve(rr.CustomProblem(-(returns() + 1) @ w, 200))
