"""Every backend proves its answer at any shape, and no threshold changes the answer."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import PROBLEMS, binary, convex_optimum, multiclass, regression, zero_point
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.svm import SVC, LinearSVC

import rankedrange as rr

pytestmark = pytest.mark.filterwarnings("error", "ignore:Solution may be inaccurate")


def spectra(n, d, seed=0):
    """Columns driven by five factors, and a linear target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5)) @ rng.normal(size=(5, d)) + 0.1 * rng.normal(size=(n, d)) + 3
    return X, X[:, :3] @ [2, -1, -1] + 0.1 * rng.normal(size=n)


def words(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = sp.random_array((n, d), density=12 / d, random_state=rng, format="csr")
    return X, X @ rng.normal(size=d) + 0.3 * rng.normal(size=n) > 0


def assert_brackets(result, least, gap):
    """`least` is an independent solver's value."""
    assert result.lower_bound <= least * (1 + 1e-9) and result.objective <= least * (1 + 1.1 * gap)
    assert result.status == "converged" and result.gap <= gap


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_sgd_proves_a_subproblem_from_its_own_cuts(name, surrogate):
    problem = PROBLEMS[name]()
    subproblem = problem.subproblem(
        rr.solve(problem, "fastest", init="average", max_iter=1, monotone=False), surrogate
    )
    found, least = rr.SGD().solve(subproblem, 3e-3, 0), rr.Exact().solve(subproblem).value
    assert found.settled and least * (1 - 3e-3) <= found.lower_bound <= least * (1 + 1e-7)


@pytest.mark.slow
def test_sgd_proves_crammer_singer_with_many_rows_at_kinks():
    X, y = load_digits(return_X_y=True)
    X, y, alpha = X / 16, rr.datasets.flip_digits(y, 0.3, 0), 1e-4
    problem = rr.AoRRProblem(X, y, loss="hinge", alpha=alpha, fit_intercept=False)
    subproblem = problem.subproblem((np.zeros((10, 64)), 0))
    settings = {"C": 1 / (alpha * len(y)), "fit_intercept": False, "tol": 0.01, "max_iter": 10**5}
    peer = LinearSVC(multi_class="crammer_singer", random_state=0, **settings)
    # For this loss liblinear leaves n_iter_ unset, so it warns at random. The bound shows that it converged.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        least = subproblem.value(peer.fit(X, y).coef_)
    for found in (rr.SGD().solve(subproblem, 3e-3, seed) for seed in range(2)):
        assert found.settled and least * (1 - 4e-3) <= found.lower_bound <= least


@pytest.mark.parametrize("epochs", [1, 3, 10])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("data", [binary, multiclass])
def test_an_unfinished_run_gives_no_false_bound(data, l1_ratio, epochs):
    problem = rr.AoRRProblem(*data(), 0.6, 0, "hinge", 0.05, l1_ratio=l1_ratio)
    subproblem = problem.subproblem(zero_point(problem))
    found = rr.SGD(epochs=epochs).solve(subproblem, random_state=0)
    assert -np.inf < found.lower_bound <= rr.Exact().solve(subproblem).value


@pytest.mark.parametrize("backend", ["fastest", "sgd"])
@pytest.mark.parametrize("d", [200, 201, 1024, 1025])
@pytest.mark.slow
def test_wide_ridge_on_correlated_columns(d, backend):
    X, y = spectra(60, d)
    problem, peer = rr.AoRRProblem(X, y, loss="squared"), Ridge(alpha=1e-4 * 30).fit(X, y)
    result = rr.solve(problem, backend, tol=1e-4, random_state=0)
    assert_brackets(result, problem.objective(peer.coef_, peer.intercept_), 1e-4)


def test_a_wide_trimmed_fit_is_ridge_on_its_own_kept_rows():
    X, y = spectra(60, 1500)
    model = rr.AoRRRegressor(alpha=1e-4, tol=1e-11, random_state=0).fit(X, y)
    kept = ~model.outlier_mask_
    np.testing.assert_allclose(
        model.coef_, Ridge(alpha=1e-4 * kept.sum() / 2).fit(X[kept], y[kept]).coef_, atol=1e-6
    )


def test_a_wide_hinge_is_the_support_vector_machine():
    X, y = spectra(80, 1200)
    problem, peer = (
        rr.AoRRProblem(X, y > 0, loss="hinge"),
        SVC(kernel="linear", C=1e4 / 80, tol=1e-8).fit(X, y > 0),
    )
    assert_brackets(rr.solve(problem, "fastest"), problem.objective(peer.coef_, peer.intercept_), 1e-3)


def test_wide_classes_with_one_column_in_huge_units():
    X, y = spectra(40, 600)
    X[:, 7], y = 1e9 * np.arange(40), np.digitize(y, [-1, 1])
    tame = X.copy()
    tame[:, 7] /= 1e6  # its weight is then still as good as unpenalised
    results = [rr.solve(rr.AoRRProblem(features, y, alpha=1e-2), "fastest") for features in (X, tame)]
    assert_brackets(results[0], results[1].objective, 1e-3)


@pytest.mark.parametrize("backend", ["fastest", "sgd"])
@pytest.mark.parametrize("d", [64, 65, 300])
def test_the_lasso_on_correlated_columns(d, backend):
    X, y = spectra(300, d)
    problem = rr.AoRRProblem(X, y, loss="squared", alpha=0.02, l1_ratio=1)
    peer = Lasso(alpha=0.01, tol=1e-10, max_iter=100_000, precompute=True).fit(X, y)
    result = rr.solve(problem, backend, tol=1e-5, random_state=0)
    assert_brackets(result, problem.objective(peer.coef_, peer.intercept_), 1e-5)
    assert np.count_nonzero(result.coef) <= np.count_nonzero(peer.coef_) + 2


@pytest.mark.parametrize("backend", ["newton", "sgd"])
@pytest.mark.parametrize("alpha", [1e-3, 1e-5])
@pytest.mark.slow
def test_sparse_words(alpha, backend):
    X, y = words(800, 2000)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    C = 1 / (alpha * 800)
    peers = {
        "hinge": SVC(kernel="linear", C=C, tol=1e-6),
        "logistic": LogisticRegression(C=C, tol=1e-9, max_iter=5000),
    }
    for loss, peer in peers.items():
        problem, coef = rr.AoRRProblem(X, y, loss=loss, alpha=alpha), peer.fit(X, y).coef_
        result = rr.solve(problem, backend, tol=1e-3, random_state=0)
        assert_brackets(
            result, problem.objective(coef.toarray() if sp.issparse(coef) else coef, peer.intercept_), 1e-3
        )
        assert "last steps" not in result.message


def tall(kind):
    rng = np.random.default_rng(1)
    (X, y), weights = multiclass(24_000, 4) if kind == "classes" else binary(24_000, 6), None
    if kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif kind == "heavy tails":
        X = X / np.sqrt(rng.chisquare(2, size=(len(X), 1)))
    elif kind == "correlated":
        X = (X @ np.triu(np.ones((6, 6)))) * np.logspace(-1, 3, 6) + 50
    elif kind == "rare column":
        X[:, 0] = 30 * (np.arange(len(X)) % 6000 == 5)
    elif kind == "sparse":
        X = sp.csr_array(X * (rng.random(X.shape) < 0.6))
    elif kind == "weights":
        weights = rng.gamma(1, size=len(X))
    return X, y, weights


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize(
    "kind", ["sorted", "heavy tails", "correlated", "rare column", "sparse", "weights", "classes"]
)
@pytest.mark.slow
def test_growing_batches_prove_tall_data_by_themselves(kind, loss):
    X, y, weights = tall(kind)
    loss = "squared_hinge" if (kind, loss) == ("classes", "hinge") else loss
    problem = rr.AoRRProblem(X, y, 0.8, 0.05, loss, sample_weight=weights)
    result = rr.solve(problem, "sgd", random_state=0)
    reachable = rr.Newton().solve(problem.subproblem(result), 1e-5).value
    assert result.objective * (1 - result.gap) <= reachable and result.gap <= 1e-2
    assert "last steps" not in result.message and (np.diff(result.history.objective) <= 0).all()


@pytest.mark.parametrize("n", [9999, 10_000])
@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_either_side_of_growing_batches(n, alpha):
    X, y = regression(n)
    problem, peer = rr.AoRRProblem(X, y, loss="squared", alpha=alpha), Ridge(alpha=alpha * n / 2).fit(X, y)
    result = rr.solve(problem, "sgd", tol=1e-6, random_state=0)
    assert_brackets(result, problem.objective(peer.coef_, peer.intercept_), 1e-6)


def test_a_loose_inner_tol_is_less_work_and_each_is_proved():
    problem = rr.AoRRProblem(*binary(2000, 10), k=0.7, alpha=1e-2)
    loose, tight = (rr.SGD().solve(problem.subproblem((np.ones(10), 0)), tol, 0) for tol in (0.1, 1e-6))
    assert loose.work <= tight.work / 3
    assert loose.lower_bound >= 0.9 * loose.value and tight.lower_bound >= (1 - 1e-6) * tight.value


def test_sgd_on_a_lone_subproblem_finishes_a_fine_proof_itself():
    subproblem = rr.AoRRProblem(*binary(2000, 10), k=0.7, alpha=1e-2).subproblem((np.ones(10), 0))
    assert all(rr.SGD().solve(subproblem, 1e-6, seed).settled for seed in range(19, 30))


def test_sgd_without_a_penalty_is_proved_by_another_backend():
    X, y = binary()
    assert_brackets(
        rr.solve(rr.AoRRProblem(X, y, alpha=0), "sgd", random_state=0),
        convex_optimum(X, y, 200, "logistic", 0),
        1e-3,
    )


@pytest.mark.parametrize("backend", ["newton", "exact"])
def test_no_gap_is_below_rounding(backend):
    X, y = regression()
    far, near = (rr.AoRRProblem(X, offset + 1e-3 * y, loss="squared", alpha=0) for offset in (1e9, 0))
    result = rr.solve(far, backend)
    assert (
        1e-5 < result.gap < 1e-2 and result.objective * (1 - result.gap) <= rr.solve(near, backend).objective
    )
    with pytest.warns(rr.ConvergenceWarning, match="Rounding in the scores"):
        rr.solve(far, backend, tol=1e-8)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("estimator", [rr.AoRRRegressor, rr.AoRRClassifier, rr.TKMLClassifier])
def test_an_entry_that_would_overflow_is_named(estimator, convert):
    X, y = binary()
    X[4, 1] = -1e200
    with pytest.raises(ValueError, match=r"Column 1 of X is too large.*X\[4, 1\]"):
        estimator().fit(convert(X), y)


@pytest.mark.parametrize("entry", [np.nan, np.inf, 1e200])
def test_a_bad_entry_near_the_end_of_large_data_is_named(entry):
    X, y = (np.repeat(each, 550, axis=0) for each in binary(200, 100))
    X[109_000, 2] = entry
    with pytest.raises(ValueError, match=r"X\[109000, 2\] is"):
        rr.solve(rr.AoRRProblem(X, y, 0.8, 0.1), "sgd", random_state=0)


@pytest.mark.parametrize("data", [lambda: words(300, 1500), lambda: binary(12_000), binary])
def test_a_trace_changes_no_method(data):
    problem = rr.AoRRProblem(*data(), 0.9, 0.05, "hinge", 1e-3)
    plain, traced = (rr.solve(problem, rr.SGD(trace=trace), random_state=0) for trace in (False, True))
    np.testing.assert_array_equal(plain.coef, traced.coef)
    assert len(traced.trace) > 0
