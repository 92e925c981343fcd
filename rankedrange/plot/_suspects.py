"""What the robust estimators found: wrong labels by class, and residuals against leverage."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._estimators import RobustClassifier, RobustRegressor
from .._support import checks
from ._style import BLUE, RED, axes_or_new

_MOST_WRITTEN = 12  # classes whose figures fit in the cells
_MOST_NAMED = 30  # classes whose names fit along an axis
_LEAST_TOP = 5.0  # percent at the top of the colour scale, so that clean labels look clean


def _check(model: Any, kind: type) -> None:
    if not isinstance(model, kind):
        raise ValueError(f"model is a {type(model).__name__}: it must be a fitted {kind.__name__}.")
    check_is_fitted(model)


def flips(model: RobustClassifier, ax: Any = None) -> Any:
    """The estimated percentage of each true class that was given each other label.

    Examples
    --------
    >>> import rankedrange as rr
    >>> X, y = rr.datasets.make_outlier(random_state=0)  # the last row is the outlier
    >>> ax = rr.plot.flips(rr.RobustClassifier(random_state=0).fit(X, y))
    """
    _check(model, RobustClassifier)
    ax, classes = axes_or_new(ax), len(model.classes_)
    shares = 100 * model.flips_ / model.flips_.sum(axis=1, keepdims=True).clip(1e-300)
    wrong = np.ma.masked_array(shares, np.eye(classes, dtype=bool))
    top = max(wrong.max(), _LEAST_TOP)
    ax.set_facecolor("0.9")
    ax.figure.colorbar(ax.imshow(wrong, cmap="Blues", vmin=0, vmax=top), ax=ax, label="% of the true class")
    if classes <= _MOST_WRITTEN:
        for (true, given), share in np.ndenumerate(shares):
            if true != given and share >= 0.5:
                colour = "white" if share > 0.6 * top else "black"
                ax.text(given, true, f"{share:.0f}", ha="center", va="center", color=colour)
    if classes <= _MOST_NAMED:
        names = list(map(str, model.classes_))
        ax.set_xticks(range(classes), names, rotation=90 if len("".join(names)) > _MOST_NAMED else 0)
        ax.set_yticks(range(classes), names)
    ax.set(xlabel="given label", ylabel="true class")
    ax.set_title(
        f"about {1 - np.trace(model.flips_) / model.flips_.sum():.0%} of the labels are wrong", loc="left"
    )
    return ax


def residuals(model: RobustRegressor, X: Any, y: Any, ax: Any = None) -> Any:
    """Each row's residual against its leverage, with both cut-offs: Rousseeuw and van Zomeren's map of outliers.

    Far rows between the horizontal lines are good leverage points: unusual, but on the fitted line.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> y = 2 * X[:, 0] + 0.01 * np.cos(np.arange(40)) + 9 * (np.arange(40) == 7)
    >>> ax = rr.plot.residuals(rr.RobustRegressor(random_state=0).fit(X, y), X, y)
    """
    _check(model, RobustRegressor)
    distances, targets = model.leverage(X), checks.finite("y", checks.vector("y", y))
    checks.same_rows("y", len(targets), len(distances))
    ax, errors, unit = axes_or_new(ax), targets - model.predict(X), model.scale_ or 1.0
    suspect = np.abs(errors) >= model.residual_cutoff_
    for name, rows, marker, colour in (("fits", ~suspect, ".", BLUE), ("suspect", suspect, "x", RED)):
        ax.plot(distances[rows], errors[rows] / unit, marker, color=colour, label=f"{name} ({rows.sum()})")
    line = {"color": "grey", "linestyle": "--", "linewidth": 1}
    for sign in (-1, 1):
        ax.axhline(sign * model.residual_cutoff_ / unit, **line)
    if np.isfinite(model.leverage_cutoff_):
        ax.axvline(model.leverage_cutoff_, **line)
    ax.set(xlabel="leverage (robust distance)", ylabel="residual / scale" if model.scale_ else "residual")
    ax.legend()
    return ax
