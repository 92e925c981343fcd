"""The Newton backend and its proofs, against cvxpy and finite differences."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import PROBLEMS, binary, convex_optimum, multiclass, random_point, regression
from sklearn.linear_model import ElasticNet, LogisticRegression

import rankedrange as rr
from rankedrange._backends.costs import Plan
from rankedrange._backends.newton import system
from rankedrange._backends.newton.dual import proof_from
from rankedrange._backends.newton.smoothed import smoothed

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
REFUSED = ["crammer_singer", "tkml", "tkml_one_label"]
TAKEN = [name for name in PROBLEMS if name not in REFUSED]


def smoothed_form(name, surrogate="linearize"):
    problem = PROBLEMS[name]()
    subproblem = problem.subproblem(random_point(problem, np.random.default_rng(0)), surrogate)
    return subproblem, smoothed(subproblem, subproblem.evaluate(subproblem.anchor.theta))


@pytest.mark.parametrize("name", TAKEN)
def test_derivatives_match_differences(name):
    _, function = smoothed_form(name)
    state, step = function.start(0.1), function.step(np.random.default_rng(1).normal(size=function.size))
    ahead, behind = state.moved(step, 1e-6), state.moved(step, -1e-6)
    assert state.gradient @ step.x == pytest.approx((ahead.value - behind.value) / 2e-6, rel=1e-6)
    product = state.hessian_times(step)
    np.testing.assert_allclose(product, (ahead.gradient - behind.gradient) / 2e-6, atol=1e-6)
    np.testing.assert_allclose(state.hessian_times(system.solver(state)(product, 0)), product, atol=1e-9)


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("name", TAKEN)
def test_the_bound_meets_the_conic_solvers_minimum(name, surrogate):
    subproblem, _ = smoothed_form(name, surrogate)
    model, found = subproblem.model(), rr.Newton().solve(subproblem)
    model.program.solve("CLARABEL")
    reached = subproblem.evaluate(model.theta()).value
    assert reached * (1 - 1e-6) <= found.lower_bound <= reached and found.settled
    assert found.value == subproblem.value(found.coef, found.intercept) <= found.lower_bound * (1 + 2e-8)


@pytest.mark.parametrize("name", TAKEN)
def test_any_step_gives_a_true_bound_or_none(name):
    (subproblem, function), rng = smoothed_form(name), np.random.default_rng(0)
    least, bounds = rr.Newton().solve(subproblem).value, []
    for mu in (10, 1, 1e-2):
        state = function.start(mu)
        for _ in range(8):
            step = system.solver(state)(-state.gradient, 0)
            bounds += [
                proof_from(state, s, 1e-6).bound
                for s in (step, function.step(rng.normal(size=function.size)))
            ]
            state = min((state.moved(step, t) for t in (0, 0.01, 0.3, 1)), key=lambda at: at.value)
    assert -np.inf < max(bounds) <= least


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("way", "alpha"),
    [("variables", 0), ("variables", 1e-3), ("products", 0), ("products", 1e-3), ("rows", 1e-3)],
)
@pytest.mark.parametrize(
    ("data", "loss"), [(binary, "hinge"), (multiclass, "logistic"), (regression, "absolute")]
)
def test_in_place_with_a_factor_or_with_products(data, loss, way, convert, alpha, monkeypatch):
    monkeypatch.setattr("rankedrange._data.whitened._COPIED", 0)
    monkeypatch.setattr(Plan, "cheapest", lambda objective: Plan(way))
    X, y = data()
    X = X * np.logspace(0, 2, X.shape[1]) + 5
    problem, best = rr.AoRRProblem(convert(X), y, 90, 0, loss, alpha), convex_optimum(X, y, 90, loss, alpha)
    found = rr.Newton().solve(problem.subproblem(problem.function.unpack(problem.function.zeros())), 1e-6)
    assert best * (1 - 2e-6) <= found.lower_bound <= found.value <= best * (1 + 2e-6)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_a_wide_elastic_net_in_the_rows_space_matches_scikit_learn(convert, monkeypatch):
    monkeypatch.setattr(Plan, "cheapest", lambda objective: Plan("rows"))
    X, y = regression(30, 60)
    problem = rr.AoRRProblem(convert(X), y, loss="squared", alpha=0.1, l1_ratio=0.5)
    peer = ElasticNet(alpha=0.05, tol=1e-12, max_iter=100_000).fit(X, y)
    found, best = rr.solve(problem, "newton", tol=1e-7), problem.objective(peer.coef_, peer.intercept_)
    assert best * (1 - 2e-7) <= found.lower_bound <= best and found.objective <= best * (1 + 2e-7)


@pytest.mark.parametrize("slope", [-1 + 1e-9, -0.7, -0.5, -1e-3, -1e-30])
def test_the_line_below_the_logistic_loss_touches_it(slope):
    loss = rr.AoRRProblem(np.eye(2), [0, 1]).function.loss.subset(np.array([1]))
    heights, slopes = loss.minorant(np.array([[0.3]]), np.array([[slope]]), 1e-12)
    z = np.append(np.linspace(-80, 80, 1001), np.log((1 + slope) / -slope))
    room = np.logaddexp(0, -z) - (heights[0] + slopes[0, 0] * (z - 0.3))
    assert slopes[0, 0] == slope and room.min() >= -1e-13 and room[-1] <= 1e-13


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
