"""`estimator="auto"`: a line, boosted trees and a Gaussian kernel. They err in different places, so they blend well.

Each is held back, since it must learn from wrong labels, and the blend's slopes restore its confidence.
"""

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, OneHotEncoder, StandardScaler

from ..._support.types import MatrixLike
from .blend import Models

_TREES = {"max_depth": 4, "learning_rate": 0.15}
_BOOSTS = 50
_LANDMARKS = 400  # rows that span the kernel's features; the cost grows as their cube
_MOST_CATEGORIES = 50  # of a column; rarer ones are pooled
_STEPS = 1000  # for logistic regression, whose default does not always converge


def _is_numeric(dtype: np.dtype) -> bool:
    """Of a pandas or a polars column."""
    return dtype.is_numeric() if hasattr(dtype, "is_numeric") else dtype.kind in "biuf"


def _table_steps(X: MatrixLike) -> list[BaseEstimator]:
    """To standardised numbers, with nothing missing."""
    numbers = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    kinds = [_is_numeric(dtype) for dtype in getattr(X, "dtypes", ())]
    if all(kinds):
        return [numbers, StandardScaler()]
    categories = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES, sparse_output=False
    )
    return [make_column_transformer((make_pipeline(numbers, StandardScaler()), kinds), remainder=categories)]


def _is_text(X: MatrixLike) -> bool:
    return not hasattr(X, "columns") and not sp.issparse(X) and isinstance(next(iter(X), None), str)  # type: ignore[arg-type]


def auto_models(X: MatrixLike) -> Models:
    """For a table, which may have categories and missing values, a sparse matrix, or a list of texts."""
    text = _is_text(X)
    if text or sp.issparse(X):  # rows of unit length lie about 1.4 apart
        steps = [TfidfVectorizer(sublinear_tf=True)] if text else [MaxAbsScaler(), Normalizer()]
        line, gamma = LogisticRegression(C=3.0, max_iter=_STEPS), 1.0
        trees = GradientBoostingClassifier(n_estimators=_BOOSTS, max_features="sqrt", **_TREES)
    else:
        steps = _table_steps(X)
        line, gamma = LogisticRegression(C=0.1, max_iter=_STEPS), None
        trees = HistGradientBoostingClassifier(max_iter=_BOOSTS, max_bins=63, early_stopping=False, **_TREES)

    def models(rows: int) -> list[BaseEstimator]:
        kernel = Nystroem(gamma=gamma, n_components=min(rows, _LANDMARKS)), RidgeClassifier()
        return [make_pipeline(*steps, line), make_pipeline(*steps, trees), make_pipeline(*steps, *kernel)]

    return models
