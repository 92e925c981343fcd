"""The Newton backend and its proofs, against cvxpy and scikit-learn."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import PROBLEMS, binary, convex_optimum, multiclass, random_point, regression, zero_point
from sklearn.linear_model import ElasticNet, LogisticRegression

import rankedrange as rr

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
REFUSED = ["crammer_singer", "tkml", "tkml_one_label"]
TAKEN = [name for name in PROBLEMS if name not in REFUSED]


def random_subproblem(name, surrogate="linearize"):
    problem = PROBLEMS[name]()
    return problem.subproblem(random_point(problem, np.random.default_rng(0)), surrogate)


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("name", TAKEN)
def test_the_bound_meets_the_conic_solvers_minimum_in_few_steps(name, surrogate):
    """With a wrong gradient it would miss the minimum, and with a wrong Hessian it would creep."""
    subproblem = random_subproblem(name, surrogate)
    reached, found = rr.Exact().solve(subproblem).value, rr.Newton(max_steps=60).solve(subproblem)
    assert reached * (1 - 1e-6) <= found.lower_bound <= reached and found.settled
    assert found.value == subproblem.value(found.coef, found.intercept) <= found.lower_bound * (1 + 2e-8)


@pytest.mark.parametrize("name", TAKEN)
def test_an_unfinished_run_gives_a_true_bound_or_none(name):
    subproblem = random_subproblem(name)
    runs = [rr.Newton(max_steps=steps).solve(subproblem) for steps in (1, 2, 3, 5, 8, 13, 21)]
    runs += [rr.Newton().solve(subproblem, tol) for tol in (0.5, 1e-2)]
    assert -np.inf < max(run.lower_bound for run in runs) <= rr.Newton().solve(subproblem).value


def reshaped(X, shape):
    """Data of another shape with the same minimum, the copies of each row in them, and the factor on alpha."""
    if shape == "tall":
        return np.tile(X, (300_000 // len(X), 1)), 300_000 // len(X), 1
    if shape == "wide":  # an isometry
        return X @ np.linalg.qr(np.random.default_rng(0).normal(size=(1100, X.shape[1])))[0].T, 1, 1
    if shape == "large and sparse":  # each copy has weights of its own, which by convexity may all be equal
        return sp.block_diag([X] * 60, "csr"), 60, 1 / 60
    return X, 1, 1


@pytest.mark.parametrize(
    ("shape", "convert", "alpha"),
    [
        *itertools.product(["small"], [np.asarray, sp.csr_array], [0, 1e-3]),
        *itertools.product(["wide"], [np.asarray, sp.csr_array], [1e-3]),
        *itertools.product(["large and sparse"], [sp.csr_array], [0, 1e-3]),
        pytest.param("tall", np.asarray, 1e-3, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize(
    ("data", "loss"), [(binary, "hinge"), (multiclass, "logistic"), (regression, "absolute")]
)
@pytest.mark.slow
def test_the_shape_of_the_data_changes_no_answer(data, loss, shape, convert, alpha):
    X, y = data()
    X = X * np.logspace(0, 2, X.shape[1]) + 5
    best, (X, copies, factor) = convex_optimum(X, y, 90, loss, alpha), reshaped(X, shape)
    problem = rr.AoRRProblem(convert(X), np.tile(y, copies), 90 * copies, 0, loss, alpha * factor)
    found = rr.Newton().solve(problem.subproblem(zero_point(problem)), 1e-6)
    assert best * (1 - 2e-6) <= found.lower_bound <= found.value <= best * (1 + 2e-6)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_a_wide_elastic_net_matches_scikit_learn(convert):
    X, y = regression(30, 250)
    y /= 30
    problem = rr.AoRRProblem(convert(X), y, loss="squared", alpha=0.1, l1_ratio=0.5)
    peer = ElasticNet(alpha=0.05, tol=1e-12, max_iter=100_000).fit(X, y)
    found, best = rr.solve(problem, "newton", tol=1e-7), problem.objective(peer.coef_, peer.intercept_)
    assert best * (1 - 2e-7) <= found.lower_bound <= best and found.objective <= best * (1 + 2e-7)


@pytest.mark.parametrize("margin", [-21, -1, 7, 70])
def test_the_logistic_bound_is_tight_with_a_row_at_any_margin(margin):
    """At the ends the row's slope is within 1e-9 of -1, and within 1e-30 of 0."""
    X, y = binary(2000, 1)
    X[0], y[0] = margin / 2.5, 1
    problem, peer = (
        rr.AoRRProblem(X, y),
        LogisticRegression(C=5, solver="newton-cholesky", tol=1e-12).fit(X, y),
    )
    least, found = problem.objective(peer.coef_, peer.intercept_), rr.solve(problem, "newton", tol=1e-9)
    assert least * (1 - 1e-9) <= found.lower_bound <= least * (1 + 1e-12)


def test_wide_sparse_data_match_logistic_regression():
    rng = np.random.default_rng(0)
    X = sp.random_array((2000, 50_000), density=4e-4, random_state=rng, format="csr")
    y = X @ rng.normal(size=50_000) > 0
    problem, peer = rr.AoRRProblem(X, y, alpha=1e-3), LogisticRegression(C=0.5, tol=1e-10).fit(X, y)
    found = rr.Newton().solve(problem.subproblem((np.ones(50_000), 0)))
    assert (
        found.lower_bound <= problem.objective(peer.coef_, peer.intercept_) <= found.lower_bound * (1 + 2e-5)
    )


def test_a_squared_loss_takes_one_step_and_a_warm_start_few():
    subproblem = rr.AoRRProblem(*regression(), loss="squared").subproblem((np.zeros(3), 0))
    assert rr.Newton(max_steps=1).solve(subproblem).value == pytest.approx(
        rr.Newton().solve(subproblem).value
    )
    assert rr.Newton(max_steps=1).solve(subproblem).settled
    problem = rr.AoRRProblem(*binary())
    cold = rr.Newton().solve(problem.subproblem((np.zeros(4), 0)))
    assert rr.Newton().solve(problem.subproblem(cold)).work == 1 < cold.work


@pytest.mark.parametrize("name", REFUSED)
def test_hinges_over_several_scores_are_sent_elsewhere(name):
    with pytest.raises(ValueError, match="backend='sgd' or backend='exact'"):
        rr.solve(PROBLEMS[name](), "newton")


@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_a_loose_tolerance_is_proved_too(alpha):
    problem = rr.AoRRProblem(*binary(20_000, 20, noise=0.1), 0.5, 0.02, "hinge", alpha)
    found = rr.Newton().solve(problem.subproblem((np.linspace(10, 20, 20), -14)), tol=3e-3)
    assert found.settled and found.lower_bound >= found.value * (1 - 3e-3) > 0
