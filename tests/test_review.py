"""Lists of rows to check: their order and scores, through pipelines and searches, and from probabilities."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from test_robust_classifier import draw, fit, flipped

import rankedrange as rr


@pytest.mark.parametrize("kind", [rr.RobustClassifier, rr.RobustRegressor])
def test_review_reaches_through_pipelines_and_searches_and_keeps_the_index(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 2)), [f"id{i}" for i in range(120)], ["a", "b"])
    X.iloc[:3, 0] = -2.0, -1.8, -2.2
    y = X.a.to_numpy() + rng.uniform(-0.1, 0.1, 120) + 5 * (np.arange(120) < 3)
    y = y > 0 if kind is rr.RobustClassifier else y
    pipeline = make_pipeline(StandardScaler(), make_pipeline(kind(random_state=0)))
    search = GridSearchCV(pipeline, {"standardscaler__with_mean": [True]}, cv=2).fit(X, y)
    assert set(rr.review(search, X, y).row[:3]) == {"id0", "id1", "id2"}


def test_training_rows_are_known_behind_a_transformer_that_rounds_differently():
    X, y, _ = draw(300, d=20)
    given, order = flipped(y, 0.1), np.random.default_rng(0).permutation(300)[:200]
    pipeline = make_pipeline(PCA(19, svd_solver="full"), rr.RobustClassifier(random_state=0))
    pipeline.fit(X, given, robustclassifier__checked=dict(enumerate(y[:40])))
    table = rr.review(pipeline, X[order], given[order], n=200)
    assert set(order[table.row]) == set(order[order >= 40])
    np.testing.assert_array_equal(table.score, pipeline[-1].doubt_[order[table.row]])


def test_training_rows_are_known_behind_a_transformer_that_changes_them_but_new_rows_are_not():
    y = np.arange(400) % 2
    X, X_new = (np.random.default_rng(seed).integers(8, size=(400, 8)) + 4 * y[:, None] for seed in (0, 1))
    pipeline = make_pipeline(TargetEncoder(), rr.RobustClassifier(random_state=0))
    pipeline.fit(X, y, robustclassifier__checked=dict(enumerate(y[:10])))
    assert set(rr.review(pipeline, X, y, n=400).row) == set(range(10, 400))
    assert len(rr.review(pipeline, X_new, y, n=400)) == 400


def test_review_refuses_other_models():
    X, y = rr.datasets.make_outlier(random_state=0)
    with pytest.raises(ValueError, match="LogisticRegression, which cannot review"):
        rr.review(make_pipeline(LogisticRegression()).fit(X, y), X, y)
    with pytest.raises(ValueError, match="not fitted"):
        rr.review(rr.RobustClassifier(), X, y)


@pytest.fixture(scope="module")
def fitted():
    X, y, _ = draw(900, 3)
    given = flipped(y, 0.2)
    return X, y, given, fit(X, given)


def test_the_budget_is_spent_on_the_most_doubted_rows_and_the_scores_count_what_is_found(fitted):
    X, y, given, model = fitted
    table = model.review(X, given, n=300)
    np.testing.assert_array_equal(table.score, np.sort(model.doubt_)[::-1][:300])
    np.testing.assert_array_equal(table.score, model.doubt_[table.row])
    assert table.score.sum() == pytest.approx((given != y)[table.row].sum(), rel=0.1)
    assert model.doubt_.sum() == pytest.approx(model.flips_.sum() - np.trace(model.flips_))
    assert len(model.review(X, given, n=10**6)) == 900 and model.review(X, given, n=0).empty
    with pytest.raises(ValueError, match="n=0.5"):
        model.review(X, given, n=0.5)


def test_training_rows_keep_their_held_out_scores_in_any_order_and_among_new_rows(fitted):
    (X, _, given, model), (X_new, y_new, _) = fitted, draw(50, 3, seed=1)
    rows = np.random.default_rng(0).permutation(900)[:100]
    table = model.review(np.vstack([X[rows], X_new]), np.append(given[rows], y_new), n=150).sort_values("row")
    np.testing.assert_array_equal(table.score[:100], model.doubt_[rows])
    np.testing.assert_allclose(table.score[100:], model.review(X_new, y_new, n=50).sort_values("row").score)


def test_review_labels_from_the_users_probabilities(fitted):
    X, y, given, _ = fitted
    names = np.array(["cat", "dog", "eel"])
    labels = pd.Series(names[given], np.arange(900) + 1000)
    probabilities = cross_val_predict(LogisticRegression(), X, labels, method="predict_proba")
    table, wrong = rr.review_labels(labels, probabilities, n=200), given != y
    found = wrong[table.row - 1000].sum()
    assert found >= 0.97 * wrong[np.argsort(probabilities[np.arange(900), given])[:200]].sum()
    assert table.score.sum() == pytest.approx(found, rel=0.1)
    assert np.mean(table.suggested[:100] == names[y][table.row[:100] - 1000]) > 0.9
    assert rr.review_labels(labels, probabilities).score.min() > 0.5

    reversed_columns = probabilities[:, ::-1]
    for other in (
        rr.review_labels(labels, reversed_columns, 200, classes=names[::-1]),
        rr.review_labels(labels, pd.DataFrame(reversed_columns, columns=names[::-1]), 200),
    ):
        np.testing.assert_allclose(other.score, table.score, atol=1e-3)


def test_review_labels_matches_text_names_to_classes_and_without_evidence_only_sorts():
    _, y, truth = draw(500, sharpness=1.0)
    table = rr.review_labels(y, pd.DataFrame({"1": truth[:, 1], "0": truth[:, 0]}), n=50)
    np.testing.assert_array_equal(table.row, np.argsort(truth[np.arange(500), y])[:50])
    assert (table.given == y[table.row]).all() and rr.review_labels(y, truth).empty


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"probabilities": np.full((3, 2), 0.5)}, "each of the 4 labels"),
        ({"probabilities": np.full((4, 4), 0.25)}, "each of the 2 classes"),
        ({"probabilities": np.full((4, 2), 2.0)}, "Row 0 .* sum to 1"),
        ({"probabilities": np.full((4, 2), np.nan)}, "NaN"),
        ({"classes": [0, 2]}, "y holds 1"),
    ],
)
def test_review_labels_names_what_is_wrong(arguments, message):
    with pytest.raises(ValueError, match=message):
        rr.review_labels([0, 1, 0, 1], **{"probabilities": np.full((4, 2), 0.5)} | arguments)
