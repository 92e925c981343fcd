"""Lists of rows to check: from a fitted model, however it is wrapped, or from the user's own probabilities."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..._support import checks, reading
from ..._support.types import Array, MatrixLike
from .base import suspects
from .blend import log_scores
from .judgement import shows_flips, unaccused
from .labels import Labels
from .noise import fit_noise

if TYPE_CHECKING:
    import pandas as pd


_ROUNDING = 0.01  # by which a row's probabilities may miss a sum of 1


class Verdicts(NamedTuple):
    """One entry for each row under review."""

    doubt: Array
    suggested: Array  # a position among the classes
    suspect: Array  # whether the row is listed when no number is asked for
    losses: Array  # they order equal doubts
    checked: Array  # such rows are never listed

    def listed(self, X: object, y: ArrayLike, classes: Array, given: Array, n: int | None) -> "pd.DataFrame":
        order = np.lexsort((-self.losses, -self.doubt))
        order = order[~self.checked[order]]
        order = order[self.suspect[order]] if n is None else order[: checks.integer("n", n, 0)]
        return suspects(X, y, order, classes[given], classes[self.suggested], self.doubt)


def likeliest_other(scores: Array, given: Array) -> Array:
    """Each row's best class other than its given one, from (L, n) scores or probabilities."""
    return np.where(np.arange(len(scores))[:, None] == given, -np.inf, scores).argmax(axis=0)


def review_labels(
    y: ArrayLike, probabilities: ArrayLike, n: int | None = None, classes: ArrayLike | None = None
) -> "pd.DataFrame":
    """The labels that look wrong, worst first, by your own model's held-out probabilities.

    As `RobustClassifier` does, it calls labels wrong only if flips explain them better than the probabilities alone.
    Otherwise every score is small, and the rows whose label is least likely come first.

    Parameters
    ----------
    y : array_like of shape (rows,)
        The labels as they came.
    probabilities : array_like of shape (rows, L)
        From models that did not see the row, as `cross_val_predict(..., method="predict_proba")` gives them.
    n : int, optional
        How many rows to list. By default, those whose label is more likely wrong than right.
    classes : array_like of shape (L,), optional
        The class of each column. By default a frame's column names if they include the labels, or else the
        sorted labels of y. A frame whose names are the classes is matched by name.

    Returns
    -------
    DataFrame
        `row`, `given`, `suggested` and `score`, as from `RobustClassifier.review`.

    Examples
    --------
    >>> import rankedrange as rr
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_predict
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> y[7] = 2  # a wrong label
    >>> probabilities = cross_val_predict(LogisticRegression(max_iter=1000), X, y, method="predict_proba")
    >>> rr.review_labels(y, probabilities, n=1).row.item()
    7
    """
    targets, table = checks.vector("y", y), checks.finite("probabilities", probabilities)
    names = _column_classes(targets, probabilities, classes)
    if table.shape != (len(targets), len(names)):
        raise ValueError(
            f"probabilities has shape {table.shape}: it must have a row for each of the {len(targets)} labels, "
            f"and a column for each of the {len(names)} classes. Name the columns with classes."
        )
    order = reading.column_order(
        "probabilities", reading.column_names(probabilities), names.tolist(), "the classes"
    )
    table = table if order is None else table[:, order]
    improper = (table < 0).any(axis=1) | (np.abs(table.sum(axis=1) - 1) > _ROUNDING)
    if improper.any():
        raise ValueError(f"Row {improper.argmax()} of probabilities must be non-negative and sum to 1.")
    given = checks.class_indices("y", targets, names)
    labels, scores = Labels.plain(given, len(names)), log_scores(table.T)[None]
    noise = fit_noise(scores, labels)
    is_evident = shows_flips(noise, scores, labels)
    posterior = noise.posterior(scores, labels) if is_evident else unaccused(scores[0], labels)
    doubt, losses = labels.doubt(posterior), -table[np.arange(len(given)), given]
    verdicts = Verdicts(doubt, likeliest_other(posterior, given), doubt > 0.5, losses, labels.is_checked)
    return verdicts.listed(y, probabilities, names, given, n)


def _column_classes(y: Array, probabilities: ArrayLike, classes: ArrayLike | None) -> Array:
    if classes is not None:
        names = checks.vector("classes", classes)
        if len(checks.class_labels("classes", names)[0]) < len(names):
            raise ValueError(f"classes={names.tolist()} names a class twice.")
        return names
    present, columns = checks.class_labels("y", y)[0], reading.column_names(probabilities)
    if not {*map(str, present.tolist())} <= {*map(str, columns)}:
        return present
    by_text = {str(label): label for label in present.tolist()}  # polars and Arrow have only text for names
    return np.array(
        [by_text.get(str(name), name) for name in columns],
        dtype=object if len(columns) > len(present) else None,
    )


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
    index = reading.RowKeys.of(0, X).labels
    if index is not None:  # a step may drop the index, so y carries it past them
        import pandas as pd

        targets = checks.vector("y", y)
        checks.same_rows("y", len(targets), len(index))
        y = pd.Series(targets, index)
    return model.review(features, y, n)
