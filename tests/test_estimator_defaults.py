"""What "auto" chooses in the plain estimators, and the problem that each says it solved."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import binary, multiclass, multilabel, regression
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, make_multilabel_classification
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize, scale

import rankedrange as rr


def in_other_units(X):
    return (X + 3) * np.geomspace(1e-6, 1e5, X.shape[1])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (rr.AoRRClassifier(), binary),
        (rr.AoRRClassifier(l1_ratio=0.5), multiclass),
        (rr.TKMLClassifier(loss="smooth", tol=1e-6), multilabel),
    ],
)
def test_scores_do_not_depend_on_the_features_units(model, data, form):
    X, y = data()
    first, second = (
        clone(model).set_params(random_state=0).fit(Z, y).decision_function(Z)
        for Z in (X, form(in_other_units(X)))
    )
    first, second = (
        each - each.mean(axis=1, keepdims=True) if each.ndim == 2 else each for each in (first, second)
    )
    np.testing.assert_allclose(first, second, atol=0.02 * first.std())


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize(("loss", "l1_ratio"), [("squared", 0), ("absolute", 0), ("squared", 0.5)])
def test_a_regression_does_not_depend_on_the_units_of_y_either(loss, l1_ratio, unit):
    (X, y), model = regression(60), rr.AoRRRegressor(loss=loss, l1_ratio=l1_ratio, random_state=0)
    other = clone(model).fit(in_other_units(X), unit * (y + 7))
    np.testing.assert_allclose(
        other.predict(in_other_units(X)) / unit - 7, model.fit(X, y).predict(X), atol=0.01
    )
    penalties = [fit.result_.objective - fit.losses_[~fit.outlier_mask_].mean() for fit in (model, other)]
    assert penalties[1] / other.result_.objective == pytest.approx(
        penalties[0] / model.result_.objective, rel=0.02
    )


def test_auto_is_scikit_learns_default_for_classes_and_least_squares_for_numbers():
    X, y = binary()
    Z, peer = in_other_units(X), LogisticRegression(tol=1e-8).fit(scale(X), y)
    np.testing.assert_allclose(
        rr.AoRRClassifier(m=0).fit(Z, y).predict_proba(Z), peer.predict_proba(scale(X)), atol=2e-3
    )
    X, y = regression(30)
    np.testing.assert_allclose(
        rr.AoRRRegressor(m=0).fit(X / 1e3, y).coef_, 1e3 * LinearRegression().fit(X, y).coef_, rtol=1e-4
    )


def test_a_gross_value_does_not_set_its_columns_unit():
    X, y = regression(100)
    X[0, 2] = 1e9
    np.testing.assert_allclose(rr.AoRRRegressor(random_state=0).fit(X, y).coef_, [1, 2, 3], atol=0.5)


def test_a_column_that_a_sample_would_miss_gets_its_unit_too():
    X, y = binary(6000, 100)
    X[:, :20] = np.eye(6000, 20)
    units = [rr.AoRRClassifier(m=0, tol=0.1).fit(factor * X, y).unit_ / factor for factor in (1, 1e-4)]
    np.testing.assert_allclose(*units)
    np.testing.assert_allclose(units[0][:20], 0.5)


def test_words_are_not_fitted_to_noise():
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(5, 505)
    X = normalize(sp.csr_array(1.0 * (rng.multinomial(10, chances / chances.sum(), 1500) > 0)))
    y = X @ rng.normal(size=500) + 0.7 * rng.normal(size=1500)
    ours, peer = (
        model.fit(X[:500], y[:500]).score(X[500:], y[500:]) for model in (rr.AoRRRegressor(m=0), Ridge())
    )
    assert ours > peer - 0.1 and peer > 0.3


def test_a_large_X_is_not_copied():
    X, y = binary(60_000, 100)
    X *= np.geomspace(1e-3, 1e3, 100)
    model = rr.AoRRClassifier(tol=1e-2, random_state=0).fit(X, y)  # compiles
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * X.nbytes


def test_a_rare_class_keeps_its_recall():
    X, y = load_breast_cancer(return_X_y=True)
    X, recalls = scale(X), []
    for rare in np.split(np.flatnonzero(y == 0)[:96], 8):
        rows = np.r_[rare, np.flatnonzero(y == 1)]
        others = np.delete(X, rows, axis=0)
        models = rr.AoRRClassifier(random_state=0), LogisticRegression()
        recalls.append([np.mean(model.fit(X[rows], y[rows]).predict(others) == 0) for model in models])
    ours, peer = np.mean(recalls, axis=0)
    assert ours > peer - 0.01


@pytest.mark.parametrize(
    "model",
    [
        rr.AoRRClassifier(m=0.15),
        rr.AoRRClassifier(k=0.8, m=0),
        rr.AoRRClassifierCV([1.0], [0.15], [1e-4], cv=2),
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_calibrated_and_agree_with_predict(model, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = (1.5 * X[:, :classes] + rng.gumbel(size=(4000, classes))).argmax(axis=1)
    chances = pickle.loads(pickle.dumps(clone(model).set_params(random_state=0).fit(X[:600], y[:600])))
    model, chances = chances, chances.predict_proba(X[600:])
    peer = LogisticRegression().fit(X[:600], y[:600]).predict_proba(X[600:])
    assert log_loss(y[600:], chances) < 1.03 * log_loss(y[600:], peer)
    np.testing.assert_array_equal(chances.argmax(axis=1), model.predict(X[600:]))


def test_gross_rows_do_not_flatten_the_probabilities():
    X, y = binary(2000, noise=0)
    X[:20], y[:20] = X[:20] + 1000, 0
    model = rr.AoRRClassifier(random_state=0).fit(X[:600], y[:600])
    assert log_loss(y[600:], model.predict_proba(X[600:])) < 0.15


@pytest.mark.filterwarnings("error::rankedrange.RankedRangeWarning")
def test_the_hinge_gives_way_only_where_it_collapses():
    X, Y = make_multilabel_classification(1000, n_classes=20, n_labels=3, random_state=0)
    model = rr.TKMLClassifier(random_state=0).fit(X[:700], Y[:700])
    peer = OneVsRestClassifier(LogisticRegression(max_iter=500)).fit(X[:700], Y[:700])
    ours, theirs = (rr.precision_at_k_scorer(3)(each, X[700:], Y[700:]) for each in (model, peer))
    assert model.loss_ == "smooth" and ours > theirs - 0.03
    assert model.fit(*multiclass()).loss_ == "hinge"


WEIGHTS, GROUPS = 1 + np.arange(120) % 3, np.arange(120) % 12


@pytest.mark.parametrize(
    ("model", "data", "arguments"),
    [
        (rr.AoRRClassifier(), multiclass(), {"sample_weight": WEIGHTS}),
        (rr.AoRRClassifier(class_weight={0: 3}, early_stopping=True), binary(120), {}),
        (rr.AoRRClassifier(k=6, m=1, class_weight="balanced"), binary(120), {"rank_groups": GROUPS}),
        (rr.AoRRRegressor(loss="absolute", l1_ratio=0.5), regression(120), {}),
        (rr.AoRRRegressor(alpha=0.1), regression(120), {"rank_groups": GROUPS}),
        (rr.TKMLClassifier(row_m=3), multilabel(120), {"sample_weight": WEIGHTS}),
        (rr.AoRRClassifierCV([0.9], [0.1], [0.1], cv=2, class_weight={0: 3}), binary(120), {}),
    ],
)
def test_problem_gives_what_was_solved(model, data, arguments):
    X, y = 10 * data[0], data[1]
    model = clone(model).set_params(random_state=0).fit(X, y, **arguments)
    problem = model.problem(X, y, **arguments)
    assert problem.objective(model.coef_, model.intercept_) == pytest.approx(
        model.result_.objective, rel=1e-9
    )
    assert rr.verify(problem, model.result_)["objective"].outcome == "holds"


@pytest.mark.parametrize(
    ("model", "data", "later"),
    [
        (
            rr.AoRRClassifier(),
            binary(),
            {"alpha": 1.0, "loss": "hinge", "spectrum": rr.Spectrum.extremile(2)},
        ),
        (rr.AoRRClassifier(alpha=0.1), binary(), {"alpha": "auto", "fit_intercept": False}),
        (rr.AoRRRegressor(loss="huber", alpha=0.1), regression(), {"delta": 0.1, "l1_ratio": 1.0}),
        (rr.TKMLClassifier(alpha=0.1, loss="smooth"), multilabel(), {"alpha": 1.0, "k": 1}),
        (rr.AoRRClassifierCV([1.0], [0.1], [0.1], cv=2), binary(), {"loss": "hinge", "l1_ratio": 1.0}),
    ],
)
def test_problem_is_that_of_the_fit_whatever_is_set_later(model, data, later):
    model = clone(model).set_params(random_state=0).fit(*data).set_params(**later)
    F = model.problem(*data).objective(model.coef_, model.intercept_)
    assert pytest.approx(model.result_.objective, rel=1e-9) == F
    assert later.items() <= model.get_params().items()
