"""The global searches, against enumeration and against F itself."""

import itertools
import time

import cvxpy as cp
import numpy as np
import pytest
from helpers import binary, convex_optimum, multiclass, regression

import rankedrange as rr
from rankedrange.theory import global_minimum

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

CLASSIFY = ("hinge", "logistic", "squared_hinge")
FAR = np.array([-7.0, 9.0]), 4.0  # no good point to begin with


def data(loss, n, d=2):
    return binary(n, d, noise=2, seed=3) if loss in CLASSIFY else regression(n, d)


def enumerated(n, m, optimum):
    return min(optimum(list(rows)) for rows in itertools.combinations(range(n), n - m))


def assert_certifies(result, least, tol=1e-4):
    assert result.status == "converged"
    assert result.objective == pytest.approx(least, rel=tol)
    # The search over rows also allows for its convex solver, which the reference shares.
    assert least * (1 - tol - 1e-6) - 2e-8 <= result.lower_bound <= least * (1 + 1e-7)


@pytest.mark.parametrize(
    ("loss", "k", "alpha", "fit_intercept"),
    [
        ("hinge", 8, 1e-2, True),
        ("hinge", 5, 1e-2, False),
        ("logistic", 7, 1e-2, True),
        ("squared", 8, 0, True),
        ("huber", 7, 1e-2, False),
        ("absolute", 6, 1e-2, True),
    ],
)
@pytest.mark.slow
def test_both_searches_match_enumeration_from_a_bad_point(loss, k, alpha, fit_intercept):
    X, y = data(loss, 8)
    least = enumerated(8, 2, lambda rows: convex_optimum(X[rows], y[rows], k - 2, loss, alpha, fit_intercept))
    problem = rr.AoRRProblem(X, y, k, 2, loss, alpha, fit_intercept)
    for search in ("boxes", "rows"):
        init = FAR[0], FAR[1] * fit_intercept
        assert_certifies(global_minimum(problem, tol=1e-5, search=search, init=init), least, 1e-5)


def test_boxes_find_a_minimum_that_no_descent_from_the_start_does():
    X, y = regression(12, 2)
    X[:2] += 30  # far rows, and an intercept that no bound on the weights would hold
    A, y = np.c_[X, np.ones(12)], y + 1e4
    least = enumerated(12, 4, lambda rows: np.linalg.lstsq(A[rows], y[rows])[1][0] / 8)
    problem = rr.AoRRProblem(X, y, 1.0, 4, "squared", 0)
    stuck = rr.solve(problem, "newton", init="average")
    assert stuck.objective > 1.5 * least
    assert_certifies(global_minimum(problem, tol=1e-4, search="boxes", init=stuck), least)


@pytest.mark.parametrize("name", ["squared_hinge", "pinball", "exponential"])
def test_other_losses_match_enumeration(name):
    X, y = data("hinge" if name == "exponential" else name, 9)
    w, b = cp.Variable(2), cp.Variable()
    f = X @ w + b
    losses = {
        "squared_hinge": cp.square(cp.pos(1 - cp.multiply(2 * y - 1, f))),
        "pinball": cp.maximum(0.7 * (y - f), 0.3 * (f - y)),
        "exponential": cp.exp(-cp.multiply(2 * y - 1, f)),
    }[name]

    def optimum(rows):
        return cp.Problem(cp.Minimize(cp.mean(losses[rows]) + 0.05 * cp.sum_squares(w))).solve("CLARABEL")

    own = name == "exponential"  # it has no cvxpy form, and overflows far away
    loss = rr.MarginLoss(lambda t: np.exp(-t), lambda t: -np.exp(-t)) if own else name
    problem = rr.AoRRProblem(X, y, 1.0, 1, loss, 0.1, quantile=0.7)
    result = global_minimum(problem, tol=1e-4, search="auto" if own else "boxes", init=FAR)
    assert_certifies(result, enumerated(9, 1, optimum))


@pytest.mark.parametrize("loss", [*CLASSIFY, "squared", "absolute", "pinball"])
def test_no_bound_is_above_f_in_its_box_or_behind_it(loss, monkeypatch):
    """A result cannot show a false bound on a box that does not hold the minimum, so this asks the search's own."""
    from rankedrange.theory._global.bounds import Bounds, Boxes

    rng = np.random.default_rng(0)
    X, y = data(loss, 30)
    problem = rr.AoRRProblem(X @ [[3, 1], [0, 0.2]] + 5, y, 22, 4, loss, 0.1, quantile=0.7)

    def hand_over(self, *_):
        raise LookupError(self)

    with monkeypatch.context() as patch, pytest.raises(LookupError) as caught:
        patch.setattr(Bounds, "within", hand_over)
        global_minimum(problem, search="boxes", init=(rng.normal(size=2), rng.normal()))
    (bounds,) = caught.value.args
    boxes = Boxes(3 * rng.normal(size=(40, 3)), 10 ** rng.uniform(-3, 1, (40, 1)) * rng.random((40, 3)))
    (within, centres), beyond = bounds.within(boxes, np.inf), bounds.beyond(boxes)

    def F(z):
        theta = bounds.theta(z).ravel()
        return problem.objective(theta[:-1], theta[-1])

    np.testing.assert_allclose(centres, [F(z) for z in boxes.centre])
    assert np.median(within / centres) > 0.5 and beyond.max() > 0  # they do say something
    for centre, half, inner, outer in zip(*boxes, within, beyond, strict=True):
        points = centre + half * rng.uniform(-2, 2, (12, 3)).clip(-1, 1)
        assert inner <= min(map(F, points)) * (1 + 1e-12)
        assert outer <= min(map(F, points * (1 + rng.exponential(size=(12, 1)) ** 4))) * (1 + 1e-12)


@pytest.mark.parametrize("search", ["boxes", "rows"])
@pytest.mark.slow
def test_the_bound_holds_whenever_time_runs_out(search, monkeypatch):
    problem = rr.AoRRProblem(*binary(14, 2, noise=1.5), 12, 2, "hinge", 1e-2)
    least, bounds = global_minimum(problem).objective, []
    monkeypatch.setattr(time, "perf_counter", itertools.count(0.0).__next__)  # each look takes a second
    for looks in (2**i for i in itertools.count()):
        result = global_minimum(problem, tol=1e-4, time_limit=looks, search=search, init=FAR, verbose=False)
        if result.status != "unproved":
            break
        assert "time_limit" in result.message
        assert 0 <= result.lower_bound <= least <= result.objective * (1 + 1e-7)
        assert result.objective == pytest.approx(problem.objective(result.coef, result.intercept))
        bounds.append(result.lower_bound)
    assert bounds == sorted(bounds) and len(bounds) > 2
    assert search == "rows" or bounds[-1] > 0


def test_the_time_limit_is_kept():
    result = global_minimum(rr.AoRRProblem(*binary(300, 7), 1.0, 40), time_limit=1e-3, init=(np.zeros(7), 0))
    assert result.status == "unproved" and result.gap == 1


def test_many_rows_can_be_set_aside(capsys):
    problem = rr.AoRRProblem(*binary(300, 2), 0.8, 40, "logistic", 1e-2)
    result = global_minimum(problem, verbose=True)
    assert "boxes" in result.message and "global minimum" in capsys.readouterr().err
    assert result.status == "converged" and result.gap <= 1.000001e-4 and rr.verify(problem, result).ok
    assert result.lower_bound <= rr.solve(problem, "sgd", n_starts=20, random_state=0).objective


def test_small_problems_are_certified_more_finely():
    problem = rr.AoRRProblem(*binary(20, 2), 1.0, 2, "logistic", 1e-2)
    assert global_minimum(problem).gap < 2e-6 < global_minimum(problem, max_subsets=10).gap


@pytest.mark.parametrize(
    ("loss", "m", "alpha"), [("logistic", 30, 1e-2), ("hinge", 30, 1e-2), ("logistic", 12, 0)]
)
def test_f_can_vanish_far_away(loss, m, alpha):
    """By setting a class aside, or by separating the rows that are kept."""
    problem = rr.AoRRProblem(*binary(50, 2), 1.0, m, loss, alpha)
    result = global_minimum(problem, init=FAR)
    assert (result.status, result.lower_bound) == ("converged", 0) and result.objective <= 1e-9


def test_rows_take_over_where_boxes_cannot():
    X, y = regression(10, 1)
    twice = rr.AoRRProblem(np.c_[X, X], y, 1.0, 1, "squared", 0)
    once = global_minimum(rr.AoRRProblem(X, y, 1.0, 1, "squared", 0), search="boxes")
    assert global_minimum(twice).objective == pytest.approx(once.objective, rel=1e-6)
    with pytest.raises(ValueError, match="linearly dependent, and alpha=0"):
        global_minimum(twice, max_subsets=5)
    assert "convex problems" in global_minimum(rr.AoRRProblem(*multiclass(10, 3), 1.0, 1, alpha=0.1)).message


def test_a_minimum_at_infinity_is_refused():
    x = np.repeat([-1.0, 0, 1], 20)  # separable but for the ties at 0
    problem = rr.AoRRProblem(x[:, None], x + np.resize([-0.5, 0.5], 60) > 0, 1.0, 5, alpha=0)
    with pytest.raises(ValueError, match="use alpha > 0"):
        global_minimum(problem)


@pytest.mark.parametrize(
    "wrong",
    [{"tol": 0}, {"time_limit": -1}, {"search": "all"}, {"verbose": 2}, {"init": 3}, {"max_subsets": 0}],
)
def test_bad_arguments_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        global_minimum(rr.AoRRProblem(*binary(20, 2), 1.0, 2), **wrong)
