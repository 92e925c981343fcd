import cvxpy as cp
import numpy as np
import pytest
from helpers import multiclass, regression
from packaging.version import Version

import rankedrange as rr

RETURNS = np.random.default_rng(0).standard_t(3, size=(120, 4)) * 0.02 + 0.003


def portfolio(k=0.2, m=0.05):
    w = cp.Variable(4, nonneg=True)
    return w, rr.CustomProblem(-RETURNS @ w, k, m, constraints=[cp.sum(w) == 1])


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("init", ["auto", "zeros", "random"])
def test_a_constrained_portfolio(init, surrogate):
    w, problem = portfolio()
    result = rr.solve(problem, init=init, surrogate=surrogate, random_state=0)
    assert rr.verify(problem, result).ok
    np.testing.assert_array_equal(w.value, result.coef)
    assert w.value.min() > -1e-7 and w.value.sum() == pytest.approx(1)
    assert result.objective == pytest.approx(np.sort(-RETURNS @ w.value)[::-1][6:24].mean())
    assert result.objective < result.history.objective[0]


def test_without_trimming_it_is_cvar():
    w, problem = portfolio(24, 0)
    best = cp.Problem(cp.Minimize(cp.sum_largest(-RETURNS @ w, 24) / 24), [cp.sum(w) == 1]).solve("CLARABEL")
    w.value = None
    assert rr.solve(problem).objective == pytest.approx(best, rel=1e-6)


OLD_CVXPY_REFUSES = pytest.mark.xfail(
    Version(cp.__version__) < Version("1.9.3"), reason="it lacks this gradient", raises=ValueError
)


@pytest.mark.parametrize("surrogate", ["trim", pytest.param("linearize", marks=OLD_CVXPY_REFUSES)])
def test_it_follows_the_built_in_problem_with_matrix_variables(surrogate):
    X, y = multiclass(50)
    W = cp.Variable((3, 4))
    losses = cp.log_sum_exp(X @ W.T, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], X @ W.T), axis=1)
    problems = (
        rr.CustomProblem(losses, 40, 4, 0.05 * cp.sum_squares(W)),
        rr.AoRRProblem(X, y, 40, 4, alpha=0.1, fit_intercept=False),
    )
    custom, built_in = (rr.solve(p, "exact", init="average", surrogate=surrogate) for p in problems)
    np.testing.assert_allclose(custom.history.objective[:2], built_in.history.objective[:2], rtol=1e-4)
    np.testing.assert_allclose(W.value, built_in.coef, atol=5e-3)


def test_it_starts_from_init_and_never_from_the_variables():
    w, problem = portfolio()
    w.value = np.full(4, 0.25)
    assert rr.solve(problem).start == "average"
    first = rr.solve(problem, init=(np.full(4, 0.25), 0)).history.objective[0]
    assert first == pytest.approx(rr.aorr(-RETURNS.mean(axis=1), 24, 6))


def test_subset_starts_escape_leverage_points():
    X, y = regression(40, 1)
    X[:8], y[:8] = 20, -50
    w, b = cp.Variable(1), cp.Variable()
    problem = rr.CustomProblem(cp.square(X @ w + b - y), 1.0, 10)
    assert rr.solve(problem, init="average", n_starts=10, random_state=0).set_aside[:8].all()


def test_an_unbounded_average_is_no_obstacle():
    x = cp.Variable()
    result = rr.solve(rr.CustomProblem(np.array([1, 2, -1, -2, -100.0]) * x + 1, 2, 1))
    assert result.objective == pytest.approx(1, abs=1e-6)


def test_clear_errors_leave_the_variables_alone():
    x, a = cp.Variable(2, value=[3.0, 4.0]), np.array([[1.0, 2], [2, 1], [1, 1]])
    for call, message in [
        (lambda: rr.CustomProblem(cp.sqrt(x), 2), "losses has curvature CONCAVE"),
        (lambda: rr.CustomProblem(x, 2, penalty=-cp.norm(x)), "penalty has curvature"),
        (lambda: rr.CustomProblem(x, 2, constraints=[cp.norm(x) >= 1]), r"constraints\[0\]"),
        (lambda: rr.CustomProblem(np.ones(3), 2), "cvxpy vector"),
        (lambda: rr.CustomProblem(cp.Variable(2, integer=True), 2), "integer"),
        (lambda: rr.solve(rr.CustomProblem(a @ x, 2, 1, constraints=[x >= 1, x <= 0])), "infeasible"),
        (lambda: rr.solve(rr.CustomProblem(a @ x, 2, 1)), "unbounded"),
        (lambda: rr.solve(rr.CustomProblem(a @ x, 2, 1), init="average"), "unbounded"),
        (lambda: rr.solve(rr.CustomProblem(a @ x, 2), "sgd"), "Use backend='exact'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        assert x.value.tolist() == [3, 4]


@pytest.mark.parametrize("unit", [1e-4, 1e3])
def test_the_units_of_the_losses_do_not_matter(unit):
    w, problem = portfolio()
    expected, w.value = rr.solve(problem).objective, None
    scaled = rr.CustomProblem(-unit * RETURNS @ w, 0.2, 0.05, constraints=[cp.sum(w) == 1])
    result = rr.solve(scaled)
    assert result.objective / unit == pytest.approx(expected, rel=1e-5) and rr.verify(scaled, result).ok


@pytest.mark.parametrize("shape", [(), pytest.param((3,), marks=OLD_CVXPY_REFUSES), (1, 3), (20, 1)])
def test_linearize_takes_the_right_gradient_through_a_broadcast(shape):
    rng = np.random.default_rng(0)
    X, Y, W, b = rng.normal(size=(20, 2)), rng.normal(size=(20, 3)), cp.Variable((2, 3)), cp.Variable(shape)
    problem = rr.CustomProblem(cp.sum(cp.square(X @ W + b - Y), axis=1), 1.0, 4)
    at = rng.normal(size=6 + b.size)
    slope, worst = problem.subproblem((at, 0), "linearize").theta_hat[0], np.argsort(-problem.losses(at))[:4]
    steps = 1e-6 * np.eye(len(at))
    expected = [(problem.losses(at + h) - problem.losses(at - h))[worst].sum() / 2e-6 for h in steps]
    np.testing.assert_allclose(slope, expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("init", ["auto", "random"])
@pytest.mark.parametrize(
    "declared",
    [
        {"symmetric": True, "nonneg": True},
        {"diag": True, "nonpos": True},
        {"PSD": True, "nonneg": True},
        {"symmetric": True, "bounds": [-0.5, 1]},
    ],
    ids=" ".join,
)
def test_a_variable_may_have_several_attributes(declared, init):
    target = np.array([[2, -1, 0.5], [-2, -1, 3], [0, 1, 0.7]])
    try:
        M = cp.Variable((3, 3), **declared)
        losses = cp.vec(cp.square(M - target), order="C")
        least = cp.Problem(cp.Minimize(cp.sum_largest(losses, 6) / 6)).solve("CLARABEL")
    except ValueError:
        pytest.skip("this cvxpy does not take these attributes together")
    convex, trimmed = (rr.solve(rr.CustomProblem(losses, 6, m), init=init, random_state=0) for m in (0, 1))
    assert convex.objective == pytest.approx(least, rel=1e-5)
    assert trimmed.status == "converged" and trimmed.objective < least


@pytest.mark.parametrize("init", ["auto", "random"])
@pytest.mark.parametrize(
    "limit",
    [
        lambda w, far: w <= np.array([far, 0.1, far, far]),
        lambda w, far: -w >= -np.array([far, 0.1, far, far]),
        lambda w, far: cp.sum(w[:2]) <= far,
    ],
    ids=["above", "below", "alone"],
)
def test_an_infinite_limit_is_no_limit(limit, init):
    found = []
    for far in 5.0, np.inf:
        w = cp.Variable(4, nonneg=True)
        problem = rr.CustomProblem(-RETURNS @ w, 0.2, 0.05, constraints=[cp.sum(w) == 1, limit(w, far)])
        found.append(rr.solve(problem, init=init, random_state=0))
    assert found[1].status == "converged" and rr.verify(problem, found[1]).ok
    assert found[1].objective == pytest.approx(found[0].objective, rel=1e-5)
