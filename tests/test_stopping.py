"""A default run stops at the bottom, and its gap is true, whatever the size and the units of F."""

import cvxpy as cp
import numpy as np
import pytest
from helpers import binary, objective_by_definition, rank_shares, regression
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.svm import SVC

import rankedrange as rr


def further_down(problem, result):
    """Where SciPy's L-BFGS gets from a logistic model, with the rows sorted again at every point."""
    signed = (2.0 * problem.y - 1)[:, None] * np.c_[problem.X, np.ones(problem.n)]
    ridge = np.append(np.full(problem.d, problem.alpha), 0)

    def value_and_gradient(theta):
        margins = signed @ theta
        shares = rank_shares(problem, losses := np.logaddexp(0, -margins))
        return shares @ losses + ridge @ theta**2 / 2, ridge * theta - (shares * expit(-margins)) @ signed

    start = np.append(result.coef, result.intercept)
    return minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxfun": 20}).fun


@pytest.mark.parametrize("backend", ["auto", "fastest"])
@pytest.mark.parametrize(("k", "m"), [(0.3, 0.28), (0.28, 0.27)])
@pytest.mark.slow
def test_a_narrow_range_of_many_rows_ends_at_the_bottom(k, m, backend):
    """With many rows near rank m, each subproblem gains little although F has far to fall."""
    problem = rr.AoRRProblem(*binary(100_000, 12, noise=1), k, m, alpha=1e-3)
    for seed in range(2):
        result = rr.solve(problem, backend, random_state=seed)
        assert result.status == "converged" and result.objective <= 1.015 * further_down(problem, result), (
            seed
        )


@pytest.mark.parametrize(
    ("loss", "backend"), [("logistic", "sgd"), ("hinge", "sgd"), ("logistic", "fastest")]
)
@pytest.mark.slow
def test_a_random_start_does_not_collapse_where_a_model_is_far_better(loss, backend):
    problem = rr.AoRRProblem(*binary(100_000, 8, noise=1), 0.5, 0.3, loss, 1e-3)
    known = objective_by_definition(problem, np.linspace(1, 2, 8), -0.8)
    assert known < objective_by_definition(problem, np.zeros(8), 0.0) / 4
    for seed in range(6):
        result = rr.solve(problem, backend, init="random", random_state=seed)
        assert result.status == "converged" and result.objective <= 1.1 * known, seed


@pytest.mark.parametrize("backend", ["auto", "fastest", "sgd"])
@pytest.mark.parametrize(
    ("loss", "code"), [("huber", 1e6), ("huber", -1e9), ("absolute", 1e7), ("pinball", 1e7)]
)
@pytest.mark.slow
def test_huge_targets_left_in_the_range_do_not_loosen_the_fit(loss, code, backend):
    """These losses grow linearly, so a huge target adds nearly a constant to F, and pulls no harder than any other."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    y = X @ [2, -1, 0.5, 4] + 0.1 * rng.normal(size=6000)
    y[::75] = code
    result = rr.solve(rr.AoRRProblem(X, y, 1.0, 30, loss), backend, random_state=0)
    np.testing.assert_allclose(result.coef, [2, -1, 0.5, 4], atol=0.05)


@pytest.mark.parametrize("backend", ["auto", "fastest", "sgd"])
def test_rows_that_no_model_can_change_do_not_loosen_the_fit(backend):
    """Without an intercept, a row of zeros has the same loss under every model."""
    X, y = regression(6000, 4)
    X[:40], y[:40] = 0, 1e5
    problem = rr.AoRRProblem(X, y - 5, 1.0, 10, "squared", 0, fit_intercept=False)
    result = rr.solve(problem, backend, init="zeros", random_state=0)
    np.testing.assert_allclose(result.coef, np.linalg.lstsq(X, y - 5)[0], atol=0.05)


def test_a_constant_added_to_every_loss_does_not_loosen_the_fit():
    X, y = regression(200, 3)
    y[:50] += 4 * X[:50, 0] + 6

    def least(constant):
        losses = cp.abs(X @ cp.Variable(3) + 5 - y) + constant
        return rr.solve(rr.CustomProblem(losses, 1.0, 0.4), init=(np.zeros(3), 0)).objective - constant

    assert least(1e5) <= 1.005 * least(0)


@pytest.mark.parametrize("backend", ["fastest", "sgd"])
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_units_of_the_targets_do_not_move_the_stop(unit, backend):
    X, y = regression(6000, 4)
    usual, scaled = (
        rr.solve(rr.AoRRProblem(X, each * y, 0.5, 0.2, "squared", 0), backend, init="average", random_state=0)
        for each in (1, unit)
    )
    assert scaled.status == "converged"
    assert scaled.objective / unit**2 == pytest.approx(usual.objective, rel=0.01)


@pytest.mark.filterwarnings("ignore::rankedrange.ConvergenceWarning")
@pytest.mark.parametrize("backend", ["exact", "newton", "sgd"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
@pytest.mark.parametrize(("unit", "alpha"), [(1e4, 1e-4), (1, 1e-13)])
def test_a_gap_is_true_however_small_f_is(unit, alpha, loss, backend):
    """The classes are separable, so F is nearly all penalty, and the widest margin gives a model to beat."""
    X, y = binary(30, 70)
    widest = SVC(kernel="linear", C=1e6, tol=1e-9).fit(X, y)
    problem = rr.AoRRProblem(unit * X, y, loss=loss, alpha=alpha)
    known = min(
        objective_by_definition(problem, length * widest.coef_[0] / unit, length * widest.intercept_[0])
        for length in (1.001, *range(2, 40))
    )
    result = rr.solve(problem, backend, random_state=0)
    assert known < 1e-9 and result.lower_bound <= known
    assert np.isnan(result.gap) or result.objective * (1 - result.gap) <= known


@pytest.mark.parametrize("seed", range(3))
def test_running_out_of_steps_is_not_taken_for_the_bottom(seed):
    problem = rr.AoRRProblem(*binary(500, seed=seed), k=0.5, m=0.1)
    with pytest.warns(rr.RankedRangeWarning) as said:
        short = rr.solve(problem, "newton", init="zeros", max_iter=1)
    assert rr.solve(problem, "newton", init="zeros").objective < 0.99 * short.objective
    assert any("max_iter=1" in str(warning.message) for warning in said)


@pytest.mark.parametrize("backend", ["newton", "sgd"])
def test_a_run_stops_where_the_intercept_alone_takes_f_to_zero(backend):
    """All of one class can be set aside, and the penalty is nothing beside such features, so F has no minimum."""
    X = 1e9 * np.random.default_rng(0).normal(size=(300, 3))
    problem = rr.AoRRProblem(X, np.arange(300) < 10, k=0.5, m=0.1, alpha=1)
    with pytest.warns(rr.RankedRangeWarning, match="set aside"):
        result = rr.solve(problem, backend, init=(np.full(3, 1e-11), -3))
    assert result.objective < 1e-9 and result.n_iter < 20 and result.status != "max_iter"


def test_stuck_outliers_that_fill_the_range_do_not_pass_for_a_collapse():
    X, y = regression(400)
    X[:24], y[:24] = X[0], 1e6 * (-1) ** np.arange(24) * np.where(np.arange(24) < 4, 10, 1)
    problem = rr.AoRRProblem(X, y, 40, 4, "huber")
    result = rr.solve(problem, "newton", init="average")
    assert result.status == "converged" and rr.verify(problem, result)["critical"].outcome == "holds"


def test_a_custom_subproblem_whose_kept_losses_tie_is_solved():
    """At a minimax point they differ only by the solver's error, which is no unit to measure them in."""
    w = cp.Variable()
    problem = rr.CustomProblem(cp.huber(w - np.array([-0.1, 0.1, 5])), k=2, m=1)
    found = rr.Exact().solve(problem.subproblem(([1e-9], 0)))
    assert found.failure is None and found.lower_bound == pytest.approx(0.01, rel=1e-5)
