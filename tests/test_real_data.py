"""Figures to meet on public data. All but Monk's need RANKEDRANGE_DATA."""

import numpy as np
import pytest
from helpers import error
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

import rankedrange as rr

# At alpha = 1e-3: convex optima from cvxpy with Clarabel, and the lowest values known.
OPTIMA = [
    ("monk", True, "logistic", 302, 0.5306853),
    ("monk", True, "hinge", 302, 0.5836518),
    ("australian_uci", True, "logistic", 482, 0.4338235),
    ("australian_uci", True, "hinge", 482, 0.4125838),
    ("phoneme", True, "logistic", 3782, 0.6292715),
    ("phoneme", True, "hinge", 3782, 0.7462120),
    ("titanic", True, "logistic", 1540, 0.6271573),
    ("titanic", True, "hinge", 1540, 0.6405956),
    ("splice", True, "logistic", 2222, 0.4652233),
    ("splice", True, "hinge", 2222, 0.4895905),
    ("australian_uci", False, "logistic", 482, 0.4357320),
    ("australian_uci", False, "hinge", 482, 0.4140998),
]
BEST_KNOWN = [
    ("monk", "logistic", 259, 43, 0.2440254),
    ("monk", "hinge", 259, 43, 0.1145926),
    ("australian_uci", "logistic", 414, 69, 0.0982526),
    ("australian_uci", "hinge", 414, 69, 0.0672366),
    ("phoneme", "logistic", 3242, 540, 0.4936258),
    ("phoneme", "hinge", 3242, 540, 0.5479650),
    ("titanic", "logistic", 1320, 220, 0.5216602),
    ("titanic", "hinge", 1320, 220, 0.4966995),
    ("splice", "logistic", 1905, 317, 0.1513933),
    ("splice", "hinge", 1905, 317, 0.1229574),
]


@pytest.mark.parametrize(("name", "standardised", "loss", "k", "optimum"), OPTIMA)
@pytest.mark.slow
def test_convex_optima(shared, name, standardised, loss, k, optimum, backend):
    result = rr.solve(rr.AoRRProblem(*shared(name, standardised), k, 0, loss, 1e-3), backend, random_state=0)
    assert result.objective == pytest.approx(optimum, rel=1e-6 if backend == "exact" else 1e-3)


@pytest.mark.parametrize(("name", "standardised", "loss", "k", "optimum"), OPTIMA)
def test_newton_proves_the_convex_optima(shared, name, standardised, loss, k, optimum):
    result = rr.solve(rr.AoRRProblem(*shared(name, standardised), k, 0, loss, 1e-3), "newton")
    assert result.gap < 1e-7 and result.lower_bound == pytest.approx(optimum, abs=1e-7)


@pytest.mark.slow
def test_fifty_starts_reach_the_best_known_values(shared):
    excess = []
    for name, loss, k, m, best in BEST_KNOWN:
        problem = rr.AoRRProblem(*shared(name, True), k, m, loss, 1e-3)
        excess.append(rr.solve(problem, n_starts=50, random_state=0).objective / best - 1)
    assert max(excess) < 0.005 and np.mean(np.array(excess) < 1e-3) > 0.5


@pytest.mark.slow
def test_the_default_start_comes_near_the_best_known_values(shared):
    problems = (
        (rr.AoRRProblem(*shared(name, True), k, m, loss, 1e-3), best) for name, loss, k, m, best in BEST_KNOWN
    )
    assert sum(rr.solve(p, "newton", random_state=0).objective < 1.01 * best for p, best in problems) >= 9


def monk_splits():
    X, y = rr.datasets.load("monk")
    return [train_test_split(scale(X), y, test_size=0.5, stratify=y, random_state=seed) for seed in range(10)]


@pytest.mark.slow
def test_aorr_beats_the_average_loss_on_monk(backend):
    errors = []
    for X, X_test, y, y_test in monk_splits():
        problems = rr.AoRRProblem(X, y, 108, 22, "hinge"), rr.AoRRProblem(X, y, loss="hinge")
        errors.append(
            [error(rr.solve(p, backend, n_starts=30, random_state=0), X_test, y_test) for p in problems]
        )
    ours, average = np.mean(errors, axis=0)
    assert ours <= 0.14 and average > 0.18


@pytest.mark.slow
def test_cross_validation_on_monk():
    scores = [
        rr.AoRRClassifierCV(random_state=0).fit(X, y).score(X_test, y_test)
        for X, X_test, y, y_test in monk_splits()
    ]
    assert 1 - np.mean(scores) <= 0.15


@pytest.mark.parametrize("init", ["auto", "average"])
@pytest.mark.parametrize("name", ["outlier_balanced", "outlier_imbalanced"])
def test_one_outlier_is_the_only_training_error(shared, name, init, backend):
    X, y = shared(name)
    result = rr.solve(rr.AoRRProblem(X, y, 10, 1), backend, init=init, random_state=0)
    assert result.status == "converged" and error(result, X, y) == 1 / 200


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.slow
def test_australian_collapses_and_validation_rescues_it(shared, loss, backend):
    X, y = shared("australian", True)
    train, held, test = np.split(np.random.RandomState(0).permutation(690), [345, 517])
    problem = rr.AoRRProblem(X[train], y[train], 80, 3, loss)
    with pytest.warns(rr.CollapseWarning):
        result = rr.solve(problem, backend, random_state=0)
    assert result.status == "collapsed" and not result.coef.any()
    rescued = rr.solve(problem, backend, validation=(X[held], y[held]), random_state=0)
    assert error(rescued, X[test], y[test]) < 0.2 and rr.verify(problem, rescued).ok


@pytest.mark.slow
def test_tkml_on_emotions(shared, backend):
    X, Y = shared("emotions", True)
    assert rr.solve(rr.TKMLProblem(X[:300], Y[:300], 2, 0.01), backend, random_state=0).objective < 0.40


def test_tkml_collapses_on_yeast_at_k_1(shared):
    with pytest.warns(rr.CollapseWarning, match="99% of the rows have more than k"):
        rr.solve(rr.TKMLProblem(*shared("yeast"), 1), random_state=0)


@pytest.mark.usefixtures("shared")
@pytest.mark.slow
def test_tkml_on_noisy_mnist():
    X, y = rr.datasets.load("mnist")
    X = X.astype(np.float32) / 255
    problem = rr.TKMLProblem(X[:60_000], rr.datasets.flip_digits(y[:60_000], 0.4, 0), 1)
    result = rr.solve(problem, "sgd", random_state=0)
    assert rr.top_k_accuracy(y[60_000:], result.decision_function(X[60_000:]), 1) >= 0.89


@pytest.mark.parametrize(
    "name",
    [
        "monk",
        "australian",
        "australian_uci",
        "phoneme",
        "titanic",
        "splice",
        "outlier_balanced",
        "outlier_imbalanced",
    ],
)
def test_the_default_classifier_does_not_collapse(shared, name):
    assert rr.AoRRClassifier(random_state=0).fit(*shared(name)).result_.status == "converged"
