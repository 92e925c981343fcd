"""`estimator="auto"`: a line, boosted trees and a Gaussian kernel. They err in different places, so they blend well.

Each is held back, since it must learn from wrong labels, and the blend's slopes restore its confidence.
"""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, OneHotEncoder, StandardScaler
from sklearn.utils import check_array

from ..._support import reading
from ..._support.types import Array, Matrix, MatrixLike
from ..copies import row_keys
from .blend import Models

_TREES = {"max_depth": 4, "learning_rate": 0.15}
_BOOSTS = 50
_LANDMARKS = 400  # rows that span the kernel's features; the cost grows as their cube
_MOST_CATEGORIES = 50  # of a column; rarer ones are pooled
_STEPS = 1000  # for logistic regression, whose default does not always converge
_LEAST_SPACES = 0.05  # of the characters, in text that has words; English has a sixth


def is_text(X: MatrixLike) -> bool:
    """Whether X is a sequence of documents."""
    return len(getattr(X, "shape", [0])) == 1 and isinstance(next(iter(X), None), str)  # type: ignore[arg-type]


def column_count(X: Any) -> int | None:
    """How many columns a matrix, a frame or a list of rows has. Anything else gives None."""
    shape = X.shape if hasattr(X, "shape") else np.array(X[:1], dtype=object).shape
    return shape[1] if len(shape) == 2 else None


def is_table(X: MatrixLike) -> bool:
    """Whether X is a dense table."""
    return column_count(X) is not None and not sp.issparse(X)


def _codes(values: Array) -> Array:
    """A float for each category, in any container: a number is itself, and anything else a hash of its text."""
    codes, gaps = np.full(len(values), np.nan), reading.missing(values)
    is_number = np.array(
        [isinstance(value, int | float | np.number | np.bool_) for value in values], dtype=bool
    )
    codes[is_number] = values[is_number]
    codes[~is_number] = row_keys([str(value) for value in values[~is_number]]) >> np.uint64(11)
    return np.where(gaps, np.nan, codes)


def encoded(X: MatrixLike, categories: Array | None = None) -> tuple[Array, Array]:
    """A table as floats, and the mask of its columns of categories. That is the fit's, if it is given."""
    if column_count(X) is None or (isinstance(X, np.ndarray) and X.dtype.kind in "fc"):
        check_array(X, ensure_all_finite="allow-nan")  # it names what is wrong with the shape or the numbers
    columns = reading.columns("X", X)
    if categories is None:
        categories = np.array([column.is_category for column in columns])
    names = reading.column_names(X) or range(len(columns))
    parts = [
        _codes(column.values) if is_category else reading.numbers(f"Column {name!r} of X", column.values)
        for column, is_category, name in zip(columns, categories, names, strict=True)
    ]
    return np.column_stack(parts), categories


def _steps(X: MatrixLike, categories: Array | None) -> list[BaseEstimator]:
    """From text, a sparse matrix or an `encoded` table to standardised numbers, with nothing missing."""
    if sp.issparse(X):
        return [MaxAbsScaler(), Normalizer()]
    if categories is None:
        texts = list(map(str, X))  # type: ignore[arg-type]
        has_words = sum(len(text.split()) - 1 for text in texts) >= _LEAST_SPACES * sum(map(len, texts))
        terms = {} if has_words else {"analyzer": "char_wb", "ngram_range": (1, 3)}
        return [TfidfVectorizer(sublinear_tf=True, **terms)]
    numbers = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True), StandardScaler()
    levels = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES, sparse_output=False
    )
    return [make_column_transformer((make_pipeline(*numbers), ~categories), (levels, categories))]


def _pipeline(*steps: BaseEstimator) -> Pipeline:
    """A pipeline whose steps pass on arrays, whatever scikit-learn's global setting."""
    return make_pipeline(
        *(s.set_output(transform="default") if hasattr(s, "set_output") else s for s in steps)
    )


def standard_numbers(X: MatrixLike) -> Matrix:
    """Text, a sparse matrix or a table as the models of "auto" see it."""
    X, categories = encoded(X) if is_table(X) else (X, None)
    numbers = _pipeline(*_steps(X, categories)).fit_transform(X)
    return sp.csr_array(numbers) if sp.issparse(numbers) else numbers


def auto_models(X: MatrixLike, categories: Array | None) -> Models:
    """The three models: for an `encoded` table with these `categories`, or without them for sparse X or texts."""
    if categories is None:  # rows of unit length lie about 1.4 apart
        line, gamma = LogisticRegression(C=3.0, max_iter=_STEPS), 1.0
        trees = GradientBoostingClassifier(n_estimators=_BOOSTS, max_features="sqrt", **_TREES)
    else:
        line, gamma = LogisticRegression(C=0.1, max_iter=_STEPS), None
        trees = HistGradientBoostingClassifier(max_iter=_BOOSTS, max_bins=63, early_stopping=False, **_TREES)
    ending_in = partial(_pipeline, *_steps(X, categories))

    def models(rows: int) -> list[BaseEstimator]:
        kernel = Nystroem(gamma=gamma, n_components=min(rows, _LANDMARKS))
        return [ending_in(line), ending_in(trees), ending_in(kernel, RidgeClassifier())]

    return models
