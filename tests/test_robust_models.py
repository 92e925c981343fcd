"""`RobustClassifier` around the user's own models."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, log_loss, recall_score
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_robust_classifier import WEIGHTS, draw, fit, flipped

import rankedrange as rr

pytestmark = pytest.mark.filterwarnings("error::rankedrange.RankedRangeWarning")


def conventions(estimator, check):
    with warnings.catch_warnings(action="ignore", category=rr.RankedRangeWarning):
        check(estimator)


@parametrize_with_checks([rr.RobustClassifier(GaussianNB(), cv=2)])
def test_scikit_learn_conventions(estimator, check):
    conventions(estimator, check)


@pytest.mark.slow
@parametrize_with_checks(
    [rr.RobustClassifier(each, cv=2) for each in ("auto", [LogisticRegression(), DecisionTreeClassifier()])],
    expected_failed_checks=lambda _: WEIGHTS,
)
def test_blends_follow_them_too(estimator, check):
    conventions(estimator, check)


def rings(n, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    return X, np.digitize(np.linalg.norm(X, axis=1), [0.62, 0.92])


def test_a_list_is_blended_by_what_each_model_knows():
    (X, y), (X_test, y_test) = rings(600), rings(2000, seed=1)
    given = flipped(y, 0.2)
    model = fit(X, given, estimator=[RidgeClassifier(), SVC(), KNeighborsClassifier(15)])
    best_member = SVC().fit(X, given).score(X_test, y_test)
    assert (
        model.score(X_test, y_test) > best_member - 0.01 and f1_score(given != y, model.outlier_mask_) > 0.85
    )
    clean, noisy = (KNeighborsClassifier(15).fit(X, each).predict_proba(X_test) for each in (y, given))
    assert (
        log_loss(y_test, model.predict_proba(X_test))
        < (log_loss(y_test, clean) + log_loss(y_test, noisy)) / 2
    )
    assert set(model.review(X, given).row) == set(np.flatnonzero(model.outlier_mask_))
    new = flipped(y_test, 0.2, seed=1)
    assert f1_score(new != y_test, np.isin(np.arange(2000), model.review(X_test, new).row)) > 0.8


@pytest.mark.slow
def test_auto_takes_a_frame_with_categories_and_missing_values():
    X, y = rings(500)
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "kind": pd.Categorical(np.resize(["p", "q", None], 500))}
    )
    frame.loc[::25, "a"], y = np.nan, (y == 0) ^ (frame.kind == "q").to_numpy()
    model = pickle.loads(stored := pickle.dumps(fit(frame, flipped(y * 1, 0.1), estimator="auto", cv=3)))
    assert model.score(frame, y) > 0.85 and b"rankedrange._" not in stored
    assert list(model.feature_names_in_) == ["a", "b", "kind"]


@pytest.mark.parametrize("form", ["pipeline", "auto", "sparse"])
def test_text(form):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    texts = [" ".join(f"w{word}" for word in rng.integers(20, size=8) + 12 * label) for label in y]
    X = sp.coo_matrix(CountVectorizer().fit_transform(texts)) if form == "sparse" else texts
    estimator = make_pipeline(CountVectorizer(), MultinomialNB()) if form == "pipeline" else "auto"
    given = flipped(y, 0.15)
    model = fit(X, given, estimator=estimator, cv=2)
    table = model.review(X, given, n=20)
    assert (given != y)[table.row].mean() > 0.85 and model.score(X, y) > 0.95
    np.testing.assert_array_equal(table.score, model.doubt_[table.row])


def test_auto_reads_text_without_spaces():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    texts = ["".join(chr(0x4E00 + sign) for sign in rng.integers(20, size=8) + 12 * label) for label in y]
    assert fit(texts[:100], y[:100], estimator="auto", cv=2).score(texts[100:], y[100:]) > 0.9


def test_auto_reads_a_table_alike_in_every_container_and_under_any_global_setting():
    X, y, _ = draw(90, d=2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.resize(["p", "q", None], 90)})
    weights = 1 + np.arange(90) % 2
    model = fit(frame, y, weights, estimator="auto", cv=2)
    with config_context(transform_output="pandas", enable_metadata_routing=True):
        again = fit(frame.convert_dtypes().astype({"a": object}), y, weights, estimator="auto", cv=2)
        np.testing.assert_allclose(again.predict_proba(frame), model.predict_proba(frame))
    table = pytest.importorskip("pyarrow").Table.from_pandas(frame)
    np.testing.assert_allclose(model.predict_proba(table), model.predict_proba(frame))
    with pytest.raises(ValueError, match="Column 'a' of X holds text"):
        model.predict(frame.assign(a="word"))


def test_pairwise_scores_are_not_taken_for_the_classes():
    X, y, _ = draw(150, 3)
    pairwise, usual = (fit(X, y, estimator=SVC(decision_function_shape=each)) for each in ("ovo", "ovr"))
    np.testing.assert_array_equal(pairwise.predict_proba(X), usual.predict_proba(X))


def test_a_splitter_gets_the_users_features():
    X, y, _ = draw(100)
    frame, seen = pd.DataFrame(3 * X), []

    class Watching(KFold):
        def split(self, X, y=None, groups=None):
            seen.append(X)
            return super().split(X, y, groups)

    fit(frame, y, cv=Watching())
    assert seen and all(each is frame for each in seen)


class Watchful(ClassifierMixin, BaseEstimator):
    """It notes whether it is asked about a value of column 0 that it was fitted on."""

    def __init__(self, most_rows=np.inf):
        self.most_rows = most_rows

    def fit(self, X, y):
        if len(X) > self.most_rows:
            raise RuntimeError("too many rows")
        self.model_, self.classes_, self.known_ = GaussianNB().fit(X[:, 1:], y), np.unique(y), X[:, 0]
        return self

    def predict_proba(self, X):
        self.leaked_ = np.isin(X[:, 0], self.known_).any()
        return self.model_.predict_proba(X[:, 1:])


def test_equal_rows_and_groups_share_a_fold_unless_the_users_splitter_parts_them():
    X, y, _ = draw(120)
    groups = np.arange(120) % 20
    X[:, 0] = groups

    def leaked(*data, cv=None, **arguments):
        model = rr.RobustClassifier(Watchful(), cv=cv, random_state=0).fit(*data, **arguments)
        return any(each.leaked_ for each in model.estimators_)

    assert leaked(X, y) and not leaked(X, y, groups=groups)
    X[:, 0] = np.arange(120)
    copies = np.tile(X, (3, 1)), np.tile(y, 3)
    assert not leaked(*copies) and leaked(*copies, cv=KFold(3).split(copies[0]))


def test_a_fold_that_fails_leaves_the_model_as_it_was_and_a_refit_leaves_nothing_behind():
    X, y, _ = draw(200)
    model = fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(RuntimeError, match="too many rows"):
        model.set_params(estimator=Watchful(most_rows=100)).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    model.set_params(estimator=GaussianNB()).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), fit(X, y, estimator=GaussianNB()).predict_proba(X))
    assert not hasattr(model, "coef_")
    with pytest.raises(ValueError, match="Only the linear model"):
        model.problem(X, y)
    np.testing.assert_array_equal(model.set_params(estimator=None).fit(X, y).predict_proba(X), before)


def test_jobs_and_the_progress_bar_change_nothing(capsys):
    from joblib import parallel_config

    X, y, _ = draw(200, 3)
    tree = DecisionTreeClassifier(max_features=2, min_samples_leaf=10)
    one = fit(X, y, estimator=tree)
    assert not capsys.readouterr().err
    with parallel_config("threading"):
        two = fit(X, y, estimator=tree, n_jobs=2, verbose=True)
    assert "5/5" in capsys.readouterr().err
    np.testing.assert_array_equal(one.doubt_, two.doubt_)
    with parallel_config("multiprocessing", n_jobs=1):
        np.testing.assert_array_equal(one.doubt_, fit(X, y, estimator=tree).doubt_)


def test_weights_and_a_class_that_some_folds_lack():
    X, y, truth = draw(400, sharpness=2.0)
    y = (truth[:, 1] * np.random.default_rng(1).random(400) > 0.6).astype(int)
    plain, balanced = (fit(X, y, estimator=GaussianNB(), class_weight=each) for each in (None, "balanced"))
    assert recall_score(y, balanced.predict(X)) > recall_score(y, plain.predict(X)) + 0.2
    y[0], used = 2, np.arange(400) % 4 < 3
    model = make_pipeline(RidgeClassifier())
    weights = used * (1 + np.arange(400) % 2)
    whole, part = (
        fit(X, y, weights, estimator=model),
        fit(X[used], y[used], weights[used] / 7, estimator=model),
    )
    np.testing.assert_allclose(whole.predict_proba(X), part.predict_proba(X), atol=0.02)
    with pytest.raises(ValueError, match="sample_weight cannot reach estimator's KNeighborsClassifier"):
        fit(X, y, weights, estimator=KNeighborsClassifier())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": LinearRegression()}, "LinearRegression, which gives no scores"),
        ({"estimator": LogisticRegression}, "must be a classifier such as"),
        ({"estimator": []}, "empty list"),
        ({"estimator": "best"}, "estimator='best'"),
        ({"cv": 1}, "cv=1"),
        ({"cv": ShuffleSplit(3, random_state=0)}, "exactly once"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(*draw(100)[:2], **settings)
