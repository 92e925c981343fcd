import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import rankedrange as rr

pytestmark = pytest.mark.filterwarnings("error::rankedrange.RankedRangeWarning")
REASON = "only the ratios of the weights matter, and a repeated row vouches for its own label"
WEIGHTS = {f"check_sample_weight_equivalence_on_{kind}_data": REASON for kind in ("dense", "sparse")}


def draw(n=1000, classes=2, d=5, sharpness=8.0, seed=0):
    """Rows, labels from a softmax model, and its probabilities. The model does not depend on the seed."""
    W = np.linalg.qr(np.random.default_rng(99).normal(size=(d, classes)))[0] * sharpness
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, (X @ W + rng.gumbel(size=(n, classes))).argmax(axis=1), softmax(X @ W, axis=1)


def flipped(y, share, seed=0):
    rng, classes = np.random.default_rng(seed + 1000), y.max() + 1
    return (y + (rng.random(len(y)) < share) * rng.integers(1, classes, len(y))) % classes


def fit(X, y, sample_weight=None, **settings):
    return rr.RobustClassifier(random_state=0, **settings).fit(X, y, sample_weight)


def verified(model, *data):
    report = rr.verify(model.problem(*data), model.result_)
    return report.ok and report.complete


@parametrize_with_checks([rr.RobustClassifier()], expected_failed_checks=lambda estimator: WEIGHTS)
def test_scikit_learn_conventions(estimator, check):
    # The checks' data are tiny or random.
    with warnings.catch_warnings(action="ignore", category=rr.RankedRangeWarning):
        check(estimator)


@pytest.mark.parametrize(("classes", "sharpness"), [(2, 1.5), (2, 8.0), (4, 3.0)])
def test_clean_labels_are_left_alone(classes, sharpness):
    (X, y, _), (X_test, y_test, _) = (draw(2000, classes, sharpness=sharpness, seed=seed) for seed in (0, 1))
    model, plain = fit(X, y), LogisticRegression().fit(X, y)
    assert model.outlier_mask_.mean() <= 0.02
    assert log_loss(y_test, model.predict_proba(X_test)) < 1.05 * log_loss(
        y_test, plain.predict_proba(X_test)
    )


@pytest.mark.parametrize("classes", [2, 5])
def test_uniform_flips_are_counted_and_found(classes):
    X, y, _ = draw(2000, classes)
    given = flipped(y, 0.2)
    model = fit(X, given)
    shares = [np.mean(y[given == c] != c) for c in range(classes)]
    np.testing.assert_allclose(model.wrong_share_, shares, atol=0.05)
    np.testing.assert_allclose(model.flips_.sum(axis=0), np.bincount(given))
    assert f1_score(given != y, model.outlier_mask_) > 0.85
    assert model.m_ == dict(enumerate(np.bincount(given[model.outlier_mask_])))
    assert model.problem(X, given).class_m == model.m_ and verified(model, X, given)


def test_one_class_mislabelled_as_another():
    X, y, _ = draw(2000, 3)
    given = np.where((y == 1) & (np.random.default_rng(1).random(2000) < 0.35), 0, y)
    model, (X_test, y_test, _) = fit(X, given), draw(5000, 3, seed=1)
    assert model.flips_[1, 0] == pytest.approx((given != y).sum(), rel=0.15)
    assert model.m_[1] + model.m_[2] < 15
    assert model.score(X_test, y_test) > LogisticRegression().fit(X, y).score(X_test, y_test) - 0.01


def test_probabilities_are_those_of_the_true_class():
    X, y, _ = draw(4000, sharpness=4.0)
    given, (X_test, y_test, truth) = flipped(y, 0.2), draw(20_000, sharpness=4.0, seed=1)
    probabilities = fit(X, given).predict_proba(X_test)
    assert np.abs(probabilities - truth).mean() < 0.03
    assert log_loss(y_test, probabilities) < 1.08 * log_loss(y_test, truth)


@pytest.mark.parametrize("kind", ["cluster", "junk"])
def test_far_rows_do_not_capture_the_fit(kind):
    (X, y, _), (X_test, y_test, _) = draw(), draw(5000, seed=1)
    clean = LogisticRegression().fit(X, y)
    if kind == "cluster":
        X[:150], y[:150] = X[:150] + 10 * clean.coef_ / np.linalg.norm(clean.coef_), 0
    else:
        X[:150] = 1e4 * np.random.default_rng(2).normal(size=(150, 5))
    assert fit(X, y).score(X_test, y_test) > clean.score(X_test, y_test) - 0.01
    assert LogisticRegression().fit(X, y).score(X_test, y_test) < 0.8


def test_one_absurd_row():
    X, y, _ = draw(300)
    given, X[0] = flipped(y, 0.1), 1e30
    assert fit(X, given).score(X[1:], y[1:]) > 0.93


@pytest.mark.parametrize("features", [3, 12])
def test_a_second_region_of_a_class_is_not_accused(features):
    X = np.random.default_rng(0).normal(size=(1000, features))
    y = (X[:, 0] > 0.8) | (X[:, 0] < -1.7)
    with pytest.warns(rr.RankedRangeWarning, match="misfit"):
        model = fit(X, y)
    assert np.sum(model.doubt_ > 0.5) <= 10
    assert model.score(X, y) > 0.93  # no line can fit the region, so the fit still leaves it out


def test_flipped_rows_are_listed_before_a_second_region():
    X = np.random.default_rng(0).normal(size=(1500, 12))
    y = ((X[:, 0] > 0.8) | ((X[:, 1] > 0.8) & (X[:, 2] < -0.5))) * 1
    given = flipped(y, 0.05)
    with pytest.warns(rr.RankedRangeWarning, match="misfit"):
        assert np.mean((given != y)[fit(X, given).review(X, given, 50).row]) > 0.8


def test_copies_of_rows_hide_no_wrong_labels_and_add_no_confidence():
    (X, y, _), (X_test, y_test, _) = draw(200, d=20), draw(2000, d=20, seed=1)
    given = flipped(y, 0.12)
    once, copied = fit(X, given), fit(np.tile(X, (5, 1)), np.tile(given, 5))
    assert copied.outlier_mask_[:200][given != y].sum() >= 0.8 * once.outlier_mask_[given != y].sum() > 10
    assert log_loss(y_test, copied.predict_proba(X_test)) < 1.2 * log_loss(y_test, once.predict_proba(X_test))


def test_coarse_features_are_not_taken_for_copies():
    rng = np.random.default_rng(0)
    level = rng.integers(8, size=800)
    X, y = np.eye(8)[level], level % 2
    model = fit(X, flipped(y, 0.1))
    assert model.score(X, y) == 1 and model.predict_proba(X).max(axis=1).mean() > 0.85


def test_units_and_storage_do_not_matter():
    X, y, _ = draw(600, 3)
    X[:, 4], y = X[:, 4] > 1, flipped(y, 0.15)
    model = fit(X, y)
    for other in (X * [1e-6, 1, 1e5, -3, 40] + [0, 1e6, 0, 5, 0], sp.csr_array(X), X.astype(np.float32)):
        again = fit(other, y)
        np.testing.assert_array_equal(again.outlier_mask_, model.outlier_mask_)
        np.testing.assert_allclose(again.predict_proba(other), model.predict_proba(X), atol=0.01)


def test_wide_sparse_data():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1600)
    X = sp.csr_array((rng.random((1600, 800)) < np.where(np.arange(800) % 8 == y[:, None], 0.08, 0.01)) * 1.0)
    given = flipped(y, 0.2)[:800]
    model = fit(X[:800], given)
    assert f1_score(given != y[:800], model.outlier_mask_) > 0.8
    assert (
        model.score(X[800:], y[800:])
        > LogisticRegression().fit(X[:800], given).score(X[800:], y[800:]) + 0.05
    )


@pytest.mark.slow
def test_large_data_are_sampled_but_every_row_is_judged():
    X, y, _ = draw(100_000, sharpness=30.0)
    given = flipped(y, 0.1)
    model = fit(X, given)
    assert f1_score(given != y, model.outlier_mask_) > 0.93 and verified(model, X, given)


def test_the_problem_reads_x_in_place_and_its_result_is_in_the_users_units():
    X, y, _ = draw(300)
    X = 100 * X + 5
    model = fit(X, y)
    assert np.shares_memory(model.problem(X, y).X, X)
    np.testing.assert_array_equal(model.result_.coef, model.coef_[0])


def test_too_many_classes_are_refused_before_any_work():
    with pytest.raises(MemoryError, match="y has 200,000 classes"):
        fit(np.zeros((1_000_000, 1)), np.arange(1_000_000) // 5)


def test_a_tiny_class_is_kept_and_does_not_stop_the_trimming():
    X, y, _ = draw(1000, 4)
    given = flipped(y, 0.2)
    given[:3] = 4
    model = fit(X, given)
    assert model.m_[4] == 0 and f1_score(given != y, model.outlier_mask_) > 0.8


def test_a_rare_class_with_balanced_weights():
    rng = np.random.default_rng(0)
    y = (rng.random(8000) < 0.05).astype(int)
    X, given = rng.normal(size=(8000, 5)) + 1.6 * y[:, None], flipped(y, 0.03)[:3000]
    model = fit(X[:3000], given, class_weight="balanced")
    plain = LogisticRegression(class_weight="balanced").fit(X[:3000], given)
    ours, theirs = (balanced_accuracy_score(y[3000:], each.predict(X[3000:])) for each in (model, plain))
    assert ours > theirs + 0.02 and model.outlier_mask_[(given == 1) & (y[:3000] == 1)].mean() < 0.15
    assert model.m_ == fit(X[:3000], given).m_ and verified(model, X[:3000], given)


def test_sample_weights():
    X, y, _ = draw(600, 3)
    given, weights = flipped(y, 0.15), np.random.default_rng(0).integers(0, 4, 600)
    model, used = fit(X, given, weights), weights > 0
    for other in (fit(X[used], given[used], weights[used]), fit(X, given, weights / 777)):
        np.testing.assert_allclose(other.coef_, model.coef_, atol=1e-3)
    assert verified(model, X, given, weights) and not model.outlier_mask_[~used].any()
    assert sum(model.m_.values()) == pytest.approx(weights[given != y].sum(), rel=0.15)
    without = fit(X, given, given != 1)
    assert 1 not in without.predict(X) and without.m_[1] == 0


def test_review_lists_the_rows_set_aside_by_their_index():
    X, y, _ = draw(600, 3)
    names, index = np.array(["cat", "dog", "eel"]), [f"id{i}" for i in range(600)]
    X, given = pd.DataFrame(X, index, list("abcde")), pd.Series(names[flipped(y, 0.15)], index)
    model = pickle.loads(stored := pickle.dumps(fit(X, given)))
    table = model.review(X, given)
    assert list(table) == ["row", "given", "suggested", "score"] and b"rankedrange._" not in stored
    assert set(table.row) == set(X.index[model.outlier_mask_])
    assert table.score.is_monotonic_decreasing and table.score.between(0, 1).all()
    assert list(table.given) == list(given[table.row]) and (table.given != table.suggested).all()
    assert np.mean(table.suggested.to_numpy() == pd.Series(names[y], index)[table.row].to_numpy()) > 0.85
    with pytest.raises(ValueError, match="'fox'"):
        model.review(X, given.replace("eel", "fox"))


@pytest.mark.parametrize(("share", "least"), [(0.0, 0.7), (0.15, 0.85)])
def test_review_of_new_rows(share, least):
    (X, y, _), (X_new, y_new, _) = draw(), draw(seed=1)
    given = flipped(y_new, 0.15, seed=1)
    rows = fit(X, flipped(y, share)).review(X_new, given).row
    assert f1_score(given != y_new, np.isin(np.arange(1000), rows)) > least


def test_too_few_rows_give_logistic_regression():
    X, y, _ = draw(20)
    with pytest.warns(rr.RankedRangeWarning, match="Too few rows"):
        model = fit(X, y)
    plain = LogisticRegression(tol=1e-10).fit(X / X.std(axis=0), y)
    np.testing.assert_allclose(model.coef_, plain.coef_ / X.std(axis=0), atol=1e-3)
    assert model.m_ == {0: 0, 1: 0} and model.review(X, y).empty


def test_mostly_spoilt_labels_get_a_warning_that_says_what_to_do():
    X, y, _ = draw(1500, 5)
    with pytest.warns(rr.RankedRangeWarning) as caught:
        fit(X, flipped(y, 0.55))
    assert "more than half spoilt" in str(caught[0].message) and "checked" in str(caught[0].message)


def test_bad_input_gets_the_usual_errors_and_changes_nothing():
    X, y, _ = draw(100)
    model, holed = fit(X, y), np.where(np.arange(5) == 3, np.nan, X)
    before = model.coef_
    for arguments in ((holed, y), (X, y[:-1]), (X, 0 * y), (X, X[:, 0]), (X, y, -np.ones(100))):
        with pytest.raises(ValueError) as usual:
            rr.AoRRClassifier().fit(*arguments)
        with pytest.raises(ValueError) as ours:
            model.fit(*arguments)
        assert str(ours.value) == str(usual.value) and model.coef_ is before
    with pytest.raises(ValueError, match="unknown class 7"):
        fit(X, y, class_weight={7: 2})
