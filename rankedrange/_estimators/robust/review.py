"""Lists of rows to check, from a model inside a pipeline or a search."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..._support import checks
from ..._support.types import MatrixLike
from .base import pandas_index

if TYPE_CHECKING:
    import pandas as pd


def unwrapped(fitted: BaseEstimator, X: MatrixLike) -> tuple[BaseEstimator, MatrixLike]:
    """The model inside any nest of pipelines and searches, and X as it reaches that model."""
    check_is_fitted(fitted)
    if isinstance(fitted, Pipeline):
        return unwrapped(fitted[-1], fitted[:-1].transform(X) if len(fitted) > 1 else X)
    if hasattr(fitted, "best_estimator_"):
        return unwrapped(fitted.best_estimator_, X)
    return fitted, X


def review(fitted: BaseEstimator, X: MatrixLike, y: ArrayLike, n: int | None = None) -> "pd.DataFrame":
    """The `review` of a `RobustClassifier` or `RobustRegressor`, which may sit in a pipeline or a search.

    Parameters
    ----------
    fitted : estimator
        One of those two, a `Pipeline` that ends in one, or a search such as `GridSearchCV` over either.
    X, y
        The rows, as `fitted` takes them. A pandas index survives the pipeline's steps.
    n : int, optional
        How many rows to list. By default, those that the model would set aside.

    Returns
    -------
    DataFrame
        `row`, `given`, `suggested` and `score`, worst first.

    Examples
    --------
    >>> import rankedrange as rr
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> X, y = rr.datasets.make_outlier(random_state=0)  # the last row is the outlier
    >>> pipeline = make_pipeline(StandardScaler(), rr.RobustClassifier(random_state=0)).fit(X, y)
    >>> rr.review(pipeline, X, y).row[0].item()
    199
    """
    model, features = unwrapped(fitted, X)
    if not hasattr(model, "review"):
        raise ValueError(
            f"fitted holds a {type(model).__name__}, which cannot review rows: it must be a RobustClassifier or a "
            "RobustRegressor, alone, at the end of a Pipeline, or in a search with refit=True."
        )
    if (index := pandas_index(X)) is not None:  # a step may drop the index, so y carries it past them
        import pandas as pd

        targets = checks.vector("y", y)
        checks.same_rows("y", len(targets), len(index))
        y = pd.Series(targets, index)
    return model.review(features, y) if n is None else model.review(features, y, n)
