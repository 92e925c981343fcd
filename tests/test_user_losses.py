import math
import pickle

import cvxpy as cp
import joblib
import numpy as np
import pytest
from helpers import TOLERANCE, binary, multiclass, regression
from sklearn.base import clone

import rankedrange as rr


def shortfall_squared(t):
    return max(1 - t, 0.0) ** 2


def its_slope(t):
    return -2 * max(1 - t, 0.0)


@pytest.fixture(scope="module")
def squared_hinge():
    return rr.MarginLoss(shortfall_squared, its_slope, expression=lambda t: cp.square(cp.pos(1 - t)))


@pytest.fixture(scope="module")
def insensitive():
    """Lopsided, with two kinks, neither at 0."""
    return rr.ResidualLoss(
        lambda r: max(r - 0.3, 0.0, -2 * (r + 0.55)),
        lambda r: 1.0 if r > 0.3 else -2.0 if r < -0.55 else 0.0,
        expression=lambda r: cp.maximum(r - 0.3, 0, -2 * (r + 0.55)),
    )


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("data", [binary, multiclass])
@pytest.mark.slow
def test_a_user_loss_equals_its_built_in_twin(squared_hinge, data, surrogate, any_backend):
    problems = [rr.AoRRProblem(*data(), 0.8, 0.1, loss, 1e-2) for loss in (squared_hinge, "squared_hinge")]
    own, built_in = (
        rr.solve(p, any_backend, surrogate=surrogate, init="average", random_state=0) for p in problems
    )
    assert own.objective == pytest.approx(built_in.objective, rel=1e-4) and own.coef.any()
    report = rr.verify(problems[0], own)
    assert report.ok and report["critical"].outcome == "holds"


@pytest.mark.parametrize("k", [100, 60])
def test_a_kinked_residual_loss_reaches_the_optimum(insensitive, k, any_backend):
    (X, y), w, b = regression(), cp.Variable(3), cp.Variable()
    losses = insensitive.expression(X @ w + b - y)
    total = cp.sum(losses) if k == 100 else cp.sum_largest(losses, k)
    best = cp.Problem(cp.Minimize(total / k + 0.005 * cp.sum_squares(w))).solve("CLARABEL")
    result = rr.solve(rr.AoRRProblem(X, y, k, 0, insensitive, 0.01), any_backend, random_state=0)
    assert result.objective == pytest.approx(best, rel=TOLERANCE[any_backend])


def test_only_the_exact_backend_needs_an_expression():
    loss = rr.MarginLoss(lambda t: math.exp(-t), lambda t: -math.exp(-t), lambda t: math.exp(-t))
    problem = rr.AoRRProblem(*binary(), 1.0, 0.1, loss)
    result = rr.solve(problem, random_state=0)
    assert result.backend == "sgd" and rr.verify(problem, result).ok
    with pytest.raises(ValueError, match="expression="):
        rr.solve(problem, "exact")


@pytest.mark.slow
def test_estimators_clone_pickle_and_run_in_other_processes(insensitive):
    X, y = binary()
    model = rr.AoRRClassifier(loss=rr.MarginLoss(shortfall_squared, its_slope), random_state=0).fit(X, y)
    assert clone(model).loss is model.loss and not hasattr(model, "predict_proba")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).fit(X, y).coef_, model.coef_)
    regressor = rr.AoRRRegressor(loss=insensitive, random_state=0)
    far, _ = joblib.Parallel(2)([joblib.delayed(regressor.fit)(*regression()), joblib.delayed(int)()])
    assert np.abs(far.coef_ - [1, 2, 3]).max() < 0.5
    for estimator in (rr.AoRRClassifier(loss=insensitive), rr.AoRRRegressor(loss=model.loss)):
        with pytest.raises(ValueError, match="loss=.*Loss"):
            estimator.fit(X, y)


def test_built_in_and_compiled_functions_serve_as_they_are():
    problem = rr.AoRRProblem(*regression(), loss=rr.ResidualLoss(abs, np.sign))
    assert problem.objective(np.zeros(3)) == pytest.approx(np.abs(problem.y).mean())


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ((lambda t: 1 - t, lambda t: -1.0), "is negative"),
        ((lambda t: min(max(1 - t, 0.0), 2.0), lambda t: -1.0 * (-1 < t < 1)), "not convex.* at -1"),
        ((shortfall_squared, lambda t: -max(1 - t, 0.0)), "at odds with its slope"),
        ((shortfall_squared, its_slope, lambda t: 1.0 * (t < 1)), "at odds with its curvature"),
        ((shortfall_squared, its_slope, None, cp.square), "at odds with its expression"),
        ((shortfall_squared, its_slope, None, cp.sum_squares), "one loss for each entry"),
        ((lambda t: -np.log(t), lambda t: -1 / t), "not finite"),
        ((lambda t: shortfall_squared(t), its_slope), "value cannot be compiled"),
        ((shortfall_squared, lambda t, scale: t), "slope cannot be compiled"),
        ((shortfall_squared, 2), "slope=2"),
    ],
)
def test_a_faulty_loss_is_refused_with_the_reason(functions, message):
    with pytest.raises(ValueError, match=message):
        rr.MarginLoss(*functions)
