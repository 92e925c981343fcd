"""The L1 penalty, against scikit-learn and cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import TOLERANCE, multiclass
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression

import rankedrange as rr


def few_matter(n=200, d=30, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X[:, :5] @ [3, -2, 2, 1.5, -3] + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("shape", "l1_ratio"), [((200, 30), 1), ((200, 30), 0.6), ((60, 150), 1)])
def test_least_squares_matches_the_elastic_net(shape, l1_ratio, convert, any_backend):
    X, y = few_matter(*shape)
    X = X * np.linspace(1, 2, shape[1]) + 3
    # The peer's loss is half of ours.
    peer = ElasticNet(0.4, l1_ratio=l1_ratio, tol=1e-12, max_iter=10_000).fit(X, y)
    problem = rr.AoRRProblem(convert(X), y, loss="squared", alpha=0.8, l1_ratio=l1_ratio)
    result = rr.solve(problem, any_backend, random_state=0)
    assert result.objective == pytest.approx(
        problem.objective(peer.coef_, peer.intercept_), rel=TOLERANCE[any_backend]
    )
    np.testing.assert_array_equal(result.coef != 0, peer.coef_ != 0)
    report = rr.verify(problem, result)
    assert report.ok and report.complete and "last steps" not in result.message


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_matches_scikit_learn(classes, any_backend):
    X, y = multiclass(200, 12, classes)
    peer = LogisticRegression(C=1 / (200 * 0.03), l1_ratio=1, solver="saga", tol=1e-10, max_iter=10_000)
    if peer.get_params().get("penalty") == "l2":  # scikit-learn before 1.8, which would ignore l1_ratio
        peer.set_params(penalty="elasticnet")
    peer.fit(X, y)
    model = rr.AoRRClassifier(m=0, alpha=0.03, l1_ratio=1, backend=any_backend, random_state=0).fit(X, y)
    best = rr.AoRRProblem(X, y, alpha=0.03, l1_ratio=1).objective(peer.coef_, peer.intercept_)
    assert model.result_.objective == pytest.approx(best, rel=TOLERANCE[any_backend])
    np.testing.assert_array_equal(model.coef_ != 0, peer.coef_ != 0)


def test_the_top_k_hinge_matches_cvxpy(any_backend):
    (X, y), w, b = few_matter(), cp.Variable(30), cp.Variable()
    losses = cp.pos(1 - cp.multiply(np.sign(y), X @ w + b))
    best = cp.Problem(cp.Minimize(cp.sum_largest(losses, 150) / 150 + 0.08 * cp.norm1(w))).solve("CLARABEL")
    result = rr.solve(
        rr.AoRRProblem(X, y > 0, 150, 0, "hinge", 0.08, l1_ratio=1), any_backend, random_state=0
    )
    assert result.objective == pytest.approx(best, rel=TOLERANCE[any_backend])
    assert not result.coef[np.abs(w.value) < 1e-6].any() and result.coef[:5].all()


def test_tkml_gets_exact_zeros(backend):
    X, y = multiclass(150, 12)
    model = rr.TKMLClassifier(1, 0.05, l1_ratio=1, backend=backend, n_starts=64, random_state=0).fit(X, y)
    assert (model.coef_[:, 3:] == 0).mean() > 0.7 and model.score(X, y) > 0.7


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("backend", ["auto", "sgd"])
def test_sparse_least_trimmed_squares_finds_what_the_lasso_misses(seed, backend):
    X, y = few_matter(100, 500, seed)
    X[:10], y[:10] = X[:10] + 5, y[:10] - 40
    model = rr.AoRRRegressor(m=0.15, alpha=0.6, l1_ratio=1, backend=backend, random_state=0).fit(X, y)
    assert model.outlier_mask_[:10].all() and np.count_nonzero(model.coef_) < 25
    assert set(np.argsort(-np.abs(model.coef_))[:5]) == set(range(5))
    assert np.count_nonzero(Lasso(0.3).fit(X, y).coef_[5:]) > 25


def test_the_global_search_bounds_an_l1_penalty():
    X, y = few_matter(14, 5)
    problem = rr.AoRRProblem(X[:, :2], y, 1.0, 2, "squared", 3.0, l1_ratio=1)
    boxes, rows = (rr.theory.global_minimum(problem, search=search, tol=1e-4) for search in ("boxes", "rows"))
    assert boxes.lower_bound <= rows.objective <= boxes.lower_bound * 1.001


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n", "backend"), [(40_000, "auto"), (40_000, "sgd"), (2000, "sgd")])
@pytest.mark.slow
def test_correlated_columns_are_not_left_to_a_diagonal_preconditioner(n, backend):
    rng = np.random.default_rng(0)
    start, duration = rng.uniform(0, 1e4, n), rng.uniform(0, 100, n)
    X, y = np.c_[start, start + duration], duration / 10 + rng.normal(size=n)
    model = rr.AoRRRegressor(m=0, l1_ratio=0.5, backend=backend, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.coef_, [-0.1, 0.1], rtol=0.03)
