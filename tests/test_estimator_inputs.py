import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from helpers import binary, multilabel
from sklearn.exceptions import NotFittedError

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
}


@pytest.mark.parametrize("form", FORMS)
def test_features_in_any_form_give_the_same_model(form):
    model = fit(FORMS[form](X), y)
    np.testing.assert_allclose(
        model.decision_function(FORMS[form](X)), fit(X, y).decision_function(X), atol=0.02
    )
    if form.startswith("p"):
        assert model.feature_names_in_.tolist() == NAMES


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
        lambda Y: pd.DataFrame(Y).astype("boolean"),
    ],
)
def test_label_matrices_in_any_form(form):
    X, Y = multilabel()
    model, expected = fit(X, form(Y), rr.TKMLClassifier), fit(X, Y, rr.TKMLClassifier)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))
    assert model.score(X, form(Y)) == expected.score(X, Y)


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
        (sp.csc_array(spoiled(np.nan, float).to_numpy()), "Column 2 of X holds NaN"),
        (pl.DataFrame({"a": X[:, 0], "town": WORDS}), "Column 'town' of X holds text"),
        (pl.DataFrame({"a": X[:, 0], "age": [None, *range(119)]}), "Column 'age' of X has a missing"),
        (
            pd.DataFrame({"a": X[:, 0], "day": pd.date_range("2020", periods=120)}),
            "Column 'day' of X holds dates",
        ),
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
