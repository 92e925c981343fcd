"""Convex cases, against cvxpy models of our own and scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import TOLERANCE, binary, convex_optimum, multiclass, regression
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from sklearn.metrics import mean_pinball_loss
from sklearn.svm import SVC, LinearSVC

import rankedrange as rr

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def awkward(kind):
    X, y = binary(400, 8)
    rng = np.random.default_rng(1)
    rotation = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    return {
        "unscaled": X * np.logspace(-2, 5, 8) + 1e3,
        "correlated": (X * np.logspace(0, -2, 8)) @ rotation * np.logspace(1, 3, 8),
        "heavy_tailed": np.exp(2 * X),
        "collinear": np.c_[X, X[:, :2], np.full(400, 0.1), np.zeros(400)],
        "rare_categories": np.c_[X, np.eye(30)[np.minimum(rng.geometric(0.3, 400), 29)]],
    }[kind], y


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("kind", ["unscaled", "correlated", "heavy_tailed", "collinear", "rare_categories"])
def test_awkward_features(kind, loss, any_backend):
    X, y = awkward(kind)
    result = rr.solve(rr.AoRRProblem(X, y, 300, 0, loss, 1e-3), any_backend, random_state=0)
    assert result.status == "converged"
    assert result.objective == pytest.approx(
        convex_optimum(X, y, 300, loss, 1e-3), rel=TOLERANCE[any_backend]
    )


@pytest.mark.parametrize(
    ("data", "loss"),
    [
        (multiclass, "logistic"),
        (multiclass, "hinge"),
        *((regression, loss) for loss in ("squared", "absolute", "huber")),
    ],
)
def test_other_losses(data, loss, any_backend):
    if (data, loss, any_backend) == (multiclass, "hinge", "newton"):
        pytest.skip("Newton refuses Crammer-Singer")
    X, y = data()
    X = X * np.logspace(0, 3, X.shape[1])
    result = rr.solve(rr.AoRRProblem(X, y, 80, 0, loss, 1e-3), any_backend, random_state=0)
    assert result.objective == pytest.approx(convex_optimum(X, y, 80, loss, 1e-3), rel=TOLERANCE[any_backend])


def test_no_intercept(any_backend):
    X, y = binary()
    result = rr.solve(rr.AoRRProblem(X + 0.5, y, 180, 0, "hinge", 1e-3, False), any_backend, random_state=0)
    assert result.intercept == 0
    assert result.objective == pytest.approx(
        convex_optimum(X + 0.5, y, 180, "hinge", 1e-3, False), rel=TOLERANCE[any_backend]
    )


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_do_not_matter(scale, any_backend):
    X, y = binary()
    result = rr.solve(
        rr.AoRRProblem(X * scale, y, 150, 0, alpha=1e-3 * scale**2), any_backend, random_state=0
    )
    assert result.objective == pytest.approx(
        convex_optimum(X, y, 150, "logistic", 1e-3), rel=TOLERANCE[any_backend]
    )
    X, y = regression()
    result = rr.solve(rr.AoRRProblem(X, y * scale, 80, 0, "squared", 0), any_backend, random_state=0)
    assert result.objective / scale**2 == pytest.approx(
        convex_optimum(X, y, 80, "squared", 0), rel=TOLERANCE[any_backend]
    )


@pytest.mark.parametrize(
    ("data", "loss", "peer"),
    [
        (binary, "logistic", LogisticRegression(C=1 / (200 * 1e-2), tol=1e-10)),
        (binary, "hinge", SVC(kernel="linear", C=1 / (200 * 1e-2), tol=1e-9)),
        (multiclass, "logistic", LogisticRegression(C=1 / (120 * 1e-2), tol=1e-10)),
        (regression, "squared", Ridge(alpha=100 * 1e-2 / 2)),
    ],
)
def test_the_average_loss_matches_scikit_learn(data, loss, peer, any_backend):
    X, y = data()
    result = rr.solve(rr.AoRRProblem(X, y, loss=loss, alpha=1e-2), any_backend, random_state=0)
    peer.fit(X, y)
    assert np.linalg.norm(result.coef) > 1
    np.testing.assert_allclose(result.coef, peer.coef_.squeeze(), atol=1e-4 if any_backend != "sgd" else 1e-2)


def test_the_absolute_loss_is_median_regression(any_backend):
    X, y = regression()
    best = np.abs(QuantileRegressor(alpha=0).fit(X, y).predict(X) - y).mean()
    result = rr.solve(rr.AoRRProblem(X, y, loss="absolute", alpha=0), any_backend, random_state=0)
    assert result.objective == pytest.approx(best, rel=TOLERANCE[any_backend])


@pytest.mark.parametrize("shape", ["tall", "tall_with_rare_columns", "wide_dense", "wide_sparse"])
@pytest.mark.slow
def test_large_shapes_match_logistic_regression(shape):
    rng = np.random.default_rng(0)
    if shape == "wide_sparse":
        X = sp.random_array((3000, 200_000), density=1e-4, random_state=rng, format="csr")
    else:
        X = rng.normal(size=(300, 1500) if shape == "wide_dense" else (40_000, 12))
    if shape == "tall_with_rare_columns":
        X = np.c_[X, np.eye(25)[np.minimum(rng.geometric(0.4, 40_000), 24)]]
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=X.shape[0]) > 0
    X, y = X[np.argsort(y)], np.sort(y)  # sorted by class, as files often are
    alpha = 1e-6 if shape.startswith("tall") else 1e-3
    solver = "newton-cholesky" if shape.startswith("tall") else "lbfgs"
    problem = rr.AoRRProblem(X, y, alpha=alpha)
    peer = LogisticRegression(C=1 / (alpha * len(y)), tol=1e-8, solver=solver).fit(X, y)
    result = rr.solve(problem, random_state=0)
    assert result.backend == "sgd"
    assert result.objective == pytest.approx(problem.objective(peer.coef_, peer.intercept_), rel=1e-3)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("size", [1e4, 1e6])
def test_one_gross_row_that_is_kept_does_not_spoil_the_rest(size, loss, any_backend):
    X, y = binary()
    far = size * np.linspace(1, 2, 4)  # on its own class's side, so it costs nothing
    problem = rr.AoRRProblem(np.vstack([X, far]), np.append(y, 1), 150, 0, loss, 1e-3)
    assert rr.solve(problem, any_backend, random_state=0).objective == pytest.approx(
        convex_optimum(X, y, 150, loss, 1e-3), rel=TOLERANCE[any_backend]
    )


@pytest.mark.parametrize("data", [binary, multiclass])
def test_the_squared_hinge_matches_linear_svc(data, any_backend):
    X, y = data()
    peer = LinearSVC(C=100 / len(y), intercept_scaling=1000, tol=1e-12, max_iter=10_000).fit(X, y)
    result = rr.solve(rr.AoRRProblem(X, y, loss="squared_hinge", alpha=1e-2), any_backend, random_state=0)
    assert np.linalg.norm(result.coef) > 0.5
    np.testing.assert_allclose(result.coef, peer.coef_.squeeze(), atol=1e-4 if any_backend != "sgd" else 1e-2)


@pytest.mark.parametrize("quantile", [0.1, 0.75])
def test_the_pinball_loss_is_quantile_regression(quantile, any_backend):
    X, y = regression()
    best = mean_pinball_loss(
        y, QuantileRegressor(quantile=quantile, alpha=0).fit(X, y).predict(X), alpha=quantile
    )
    model = rr.AoRRRegressor(
        m=0, loss="pinball", quantile=quantile, alpha=0, backend=any_backend, random_state=0
    )
    assert model.fit(X, y).result_.objective == pytest.approx(best, rel=TOLERANCE[any_backend])
