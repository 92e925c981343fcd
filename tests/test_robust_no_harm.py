"""`RobustClassifier` on labels that are right: it trims only on evidence, and accuses only on more."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from test_robust_classifier import draw, fit, flipped, verified

pytestmark = pytest.mark.filterwarnings("error::rankedrange.RankedRangeWarning", "ignore:.*misfits these")


def by_log_odds(log_odds, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    return X, (rng.random(n) < expit(log_odds(X))) * 1


@pytest.mark.parametrize("slope", [0.0, 0.1, 1.0])
def test_without_evidence_it_is_logistic_regression_and_says_nothing(slope):
    X, y = by_log_odds(lambda X: slope * X[:, 0] - 2, 1500)
    model = fit(X, y)
    standard = (X - model.offset_) / model.unit_
    plain = LogisticRegression(C=1 / (model.alpha_ * len(y)), tol=1e-9).fit(standard, y)
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(standard), atol=1e-3)
    np.testing.assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_)
    assert model.m_ == {0: 0, 1: 0} and model.doubt_.max() <= 0.01 and model.review(X, y).empty
    assert verified(model, X, y)


@pytest.mark.parametrize("classes", [2, 3])
def test_without_evidence_the_list_is_the_sort_by_held_out_probability(classes):
    y = np.arange(600) % classes
    X = np.random.default_rng(0).normal(size=(600, 5)) + np.eye(5)[y]
    model = fit(X, y, cv=KFold(5))
    peer = LogisticRegression(C=1 / (model.alpha_ * len(y)))
    own = cross_val_predict(peer, X / model.unit_, y, cv=KFold(5), method="predict_proba")[np.arange(600), y]
    assert len(np.intersect1d(model.review(X, y, n=60).row, np.argsort(own)[:60])) >= 56


@pytest.mark.parametrize("estimator", [None, LogisticRegression()], ids=["linear", "estimator"])
def test_a_j_shaped_risk_is_not_accused_and_keeps_its_probabilities(estimator):
    (X, y), (X_test, y_test) = (
        by_log_odds(lambda X: X[:, 0] + 0.7 * X[:, 0] ** 2 - 2, 2000, seed) for seed in (0, 1)
    )
    model, plain = fit(X, y, estimator=estimator), LogisticRegression().fit(X, y)
    probabilities = model.predict_proba(X_test)
    assert model.outlier_mask_.any() and model.doubt_.max() < 0.5 and model.wrong_share_.max() < 0.02
    assert probabilities[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)
    assert log_loss(y_test, probabilities) < log_loss(y_test, plain.predict_proba(X_test))
    np.testing.assert_array_equal(model.predict(X_test), probabilities.argmax(axis=1))
    np.testing.assert_array_equal(model.predict(X_test), model.decision_function(X_test) > 0)


def test_a_class_with_several_causes_is_ranked_as_well_as_by_the_plain_fit():
    (X, y), (X_test, y_test) = (
        by_log_odds(lambda X: 9 * (X[:, 0] > 1.4) + 3 * (X[:, 1:3] > 1.3).any(axis=1) - 4, 2000, seed)
        for seed in (0, 1)
    )
    ours, plain = (
        roc_auc_score(y_test, each.decision_function(X_test))
        for each in (fit(X, y), LogisticRegression().fit(X, y))
    )
    assert ours > plain - 0.05


def test_curved_boundaries_are_not_label_noise(shared):
    X, y = shared("phoneme")
    for data in (X[::3], y[::3]), make_moons(600, noise=0.35, random_state=0):
        assert np.mean(fit(*data).doubt_ > 0.5) <= 0.005


def test_a_category_is_learnt_although_all_its_rows_are_equal():
    level = np.random.default_rng(0).integers(40, size=600)
    X, y = np.eye(40)[level], level % 2
    assert log_loss(y, fit(X, y).predict_proba(X)) < 0.1


def test_a_code_for_missing_values_does_not_set_the_units():
    X, y, _ = draw(500)
    X[:20, 0] = 999_999
    model = fit(X, flipped(y, 0.1))
    np.testing.assert_allclose(model.unit_, X[20:].std(axis=0))
    assert model.score(X[20:], y[20:]) > 0.9
