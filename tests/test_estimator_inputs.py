import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from helpers import binary, multilabel
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import rankedrange as rr

X, y = binary(120)
X, NAMES = (3 * X).round(), list("abcd")


def fit(X, y, kind=rr.AoRRClassifier):
    return kind(alpha=1e-2, backend="sgd", n_starts=0, random_state=0).fit(X, y)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "list": np.ndarray.tolist,
    "int8": np.int8,
    "float32": np.float32,
    "object": lambda X: X.astype(object),
    "fortran": np.asfortranarray,
    "read_only": read_only,
    **{
        name: lambda X, name=name: sp.coo_array(X).asformat(name)
        for name in ("csr", "csc", "coo", "lil", "dok", "bsr")
    },
    "integer_csr_matrix": lambda X: sp.csr_matrix(X.astype(int)),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas_nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype({"a": "Int64", "b": "Float64"}),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
    "pyarrow": lambda X: pa.table(list(X.T), NAMES),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_features_in_any_form_give_the_same_model(form):
    model = fit(FORMS[form](X), y)
    np.testing.assert_allclose(
        model.decision_function(FORMS[form](X)), fit(X, y).decision_function(X), atol=0.02
    )


@pytest.mark.parametrize("form", ["pandas", "pandas_nullable", "polars", "pyarrow"])
def test_column_names_are_kept(form):
    assert fit(FORMS[form](X), y).feature_names_in_.tolist() == NAMES


def test_boolean_features():
    np.testing.assert_array_equal(fit(X > 0, y).coef_, fit(1.0 * (X > 0), y).coef_)


WORDS = np.array(["no", "yes"])[y]


@pytest.mark.parametrize(
    "labels",
    [
        WORDS,
        WORDS.tolist(),
        y == 1,
        2 * y - 1,
        y.astype(float),
        pd.Series(WORDS, dtype="category"),
        pd.Series(WORDS, dtype="string"),
        pd.Series(y, dtype="Int64"),
        pd.Series(y, dtype=object),
        pa.chunked_array([WORDS]),
        pd.Series(y == 1, dtype="boolean"),
        pl.Series(WORDS),
        pl.Series(WORDS, dtype=pl.Categorical),
    ],
)
@pytest.mark.parametrize("kind", [rr.AoRRClassifier, rr.TKMLClassifier])
def test_labels_in_any_form_give_the_same_model(labels, kind):
    model = fit(X, labels, kind)
    np.testing.assert_array_equal(model.coef_, fit(X, y, kind).coef_)
    assert model.score(X, labels) == np.mean(model.predict(X) == np.asarray(labels)) > 0.75


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.bool_,
        lambda Y: 2 * Y - 1,
        sp.csr_matrix,
        sp.csc_array,
        pd.DataFrame,
        pl.DataFrame,
        lambda Y: pa.table(list(Y.T), NAMES),
        lambda Y: pd.DataFrame(Y).astype("boolean"),
    ],
)
@pytest.mark.slow
def test_label_matrices_in_any_form(form):
    X, Y = multilabel()
    model, expected = fit(X, form(Y), rr.TKMLClassifier), fit(X, Y, rr.TKMLClassifier)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))
    assert model.score(X, form(Y)) == expected.score(X, Y)


@pytest.mark.parametrize("kind", [rr.TKMLClassifier, rr.TopKClassifier])
def test_frames_of_tags_are_matched_by_name(kind):
    X, Y = multilabel()
    tags, scorer = pd.DataFrame(Y, columns=NAMES), rr.precision_at_k_scorer(1)
    pipeline = make_pipeline(kind(1, random_state=0)).fit(X, tags)
    model, moved = pipeline[-1], tags[list("bcda")]
    assert model.label_names_in_.tolist() == NAMES and model.score(X, moved.to_numpy()) < model.score(X, Y)
    for same in (moved, pl.DataFrame(moved.to_dict("list")), tags.add_prefix("tag_")):
        assert model.score(X, same) == model.score(X, Y) and scorer(pipeline, X, same) == scorer(model, X, Y)
    with pytest.raises(ValueError, match="must be those of the fit"):
        model.score(X, moved.rename(columns={"a": "e"}))
    assert not hasattr(model.fit(X, Y), "label_names_in_")


def test_held_out_tags_are_matched_by_name():
    X, Y = multilabel()
    tags = pd.DataFrame(Y, columns=NAMES)
    straight, moved = (
        rr.TKMLClassifier(1, random_state=0).fit(X, tags, X_val=X, y_val=tags[list(order)]).result_
        for order in ("abcd", "bcda")
    )
    assert straight.validation_score == moved.validation_score


@pytest.mark.parametrize(
    "tags",
    [
        [[0], [1, 2]] * 60,
        [{"jazz"}, {"rock", "pop"}] * 60,
        [["jazz", "pop"], ["rock", "pop"]] * 60,
        [[0, 3], [1, 2]] * 60,
        pd.Series([["jazz"], ["rock", "pop"]] * 60),
        pl.Series([["jazz"], ["rock", "pop"]] * 60),
    ],
)
def test_lists_of_tags_are_refused_with_the_remedy(tags):
    for call in (rr.TopKClassifier().fit, rr.TKMLClassifier().fit, fit(X, y, rr.TKMLClassifier).score):
        with pytest.raises(ValueError, match="MultiLabelBinarizer"):
            call(X, tags)


def test_a_weighted_search_takes_our_scorer_among_others():
    scoring = {"ours": rr.top_k_scorer(1), "theirs": "accuracy"}
    search = GridSearchCV(rr.AoRRClassifier(m=0), {"alpha": [1]}, scoring=scoring, refit=False, cv=2)
    found = search.fit(X, y, sample_weight=np.arange(120.0)).cv_results_
    assert found["mean_test_ours"] == pytest.approx(found["mean_test_theirs"])


@pytest.mark.slow
def test_constant_duplicate_and_more_columns_than_rows(backend):
    wide = np.c_[X[:30], X[:30], np.ones(30), np.random.default_rng(0).normal(size=(30, 60))]
    model = rr.AoRRClassifier(alpha=0.1, backend=backend, random_state=0).fit(wide, y[:30])
    np.testing.assert_allclose(model.coef_[0, :4], model.coef_[0, 4:8], atol=1e-3)
    assert abs(model.coef_[0, 8]) < 1e-4 and model.score(wide, y[:30]) > 0.9


def spoiled(value, dtype=object):
    frame = pd.DataFrame(X, columns=NAMES).astype({"c": dtype})
    frame.loc[5, "c"] = value
    return frame


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (spoiled("high"), "Column 'c' of X holds text.*'high' in row 5"),
        (spoiled(np.nan, float), "Column 'c' of X has a missing value.*row 5"),
        (spoiled(pd.NA, "Int64"), "Column 'c' of X has a missing value"),
        (spoiled(None), "Column 'c' of X has a missing value"),
        (spoiled(np.inf, float), "Column 'c' of X holds infinity"),
        (spoiled("high").to_numpy().tolist(), "Column 2 of X holds text"),
        (spoiled(np.nan, float).to_numpy(), "Column 2 of X has a missing"),
        (sp.csc_array(spoiled(np.nan, float).to_numpy()), "Column 2 of X has a missing value.*row 5"),
        (pl.DataFrame({"a": X[:, 0], "town": WORDS}), "Column 'town' of X holds text"),
        (pl.DataFrame({"a": X[:, 0], "age": [None, *range(119)]}), "Column 'age' of X has a missing"),
        (
            pd.DataFrame({"a": X[:, 0], "day": pd.date_range("2020", periods=120)}),
            "Column 'day' of X holds dates",
        ),
        (pl.DataFrame({"a": X[:, 0], "day": y.astype("M8[D]")}), "Column 'day' of X holds dates"),
        (pa.table({"a": X[:, 0], "day": y.astype("M8[D]")}), "Column 'day' of X holds dates"),
        (pa.table({"a": X[:, 0], "town": WORDS}), "Column 'town' of X holds text"),
        (pa.table({"a": X[:, 0], "age": [None, *range(119)]}), "Column 'age' of X has a missing"),
    ],
)
def test_a_bad_column_is_named(bad, message):
    with pytest.raises(ValueError, match=message):
        fit(bad, y)


def test_a_missing_label_is_named():
    with pytest.raises(ValueError, match="y has a missing value.*row 0"):
        fit(X, pd.Series([None, *WORDS[1:]], dtype="string"))


@pytest.mark.parametrize(
    "kind", [rr.AoRRClassifier, rr.TKMLClassifier, rr.AoRRRegressor, rr.AoRRClassifierCV]
)
@pytest.mark.slow
def test_a_failed_fit_changes_nothing(kind):
    model = kind(max_iter=-1, n_starts=0)
    with pytest.raises(ValueError, match="max_iter"):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.set_params(max_iter=500).fit(X, y).predict(X)
    with pytest.raises(ValueError, match="rows"):
        model.fit(pd.DataFrame(X[:, :2], columns=["u", "v"]), y[1:])
    np.testing.assert_array_equal(model.predict(X), before)
    assert not hasattr(model, "feature_names_in_")
