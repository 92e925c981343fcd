"""What the robust estimators found: wrong labels by class, and residuals against leverage and fitted values."""

from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._estimators import RobustClassifier, RobustRegressor
from .._estimators.inputs import innermost
from .._estimators.robust.review import unwrapped
from .._support import checks
from .._support.reading import RowKeys
from .._support.types import Array, MatrixLike
from ._style import BLUE, RED, axes_or_new

Model = TypeVar("Model", bound=BaseEstimator)
_MOST_WRITTEN = 12  # classes whose figures fit in the cells
_MOST_NAMED = 30  # classes whose names fit along an axis
_LEAST_TOP = 5.0  # percent at the top of the colour scale, so that clean labels look clean
_BAND_POINTS = 25  # stretches of the fitted values, each with one point of the band
_CRUSHING = 3  # times the bulk's extent: an axis that long leaves the bulk too little room
_LABELLED = 5  # of the worst rows
_MOST_BOLD = 2000  # rows; more are drawn smaller, so that their density shows


def _inner(model: BaseEstimator, kind: type[Model]) -> Model:
    model = innermost(model)
    if not isinstance(model, kind):
        raise ValueError(
            f"model is a {type(model).__name__}: it must be a fitted {kind.__name__}, "
            "alone or in a pipeline or a search."
        )
    check_is_fitted(model)
    return model


def flips(model: BaseEstimator, ax: Axes | None = None) -> Axes:
    """The estimated percentage of each true class that was given each other label.

    `model` is a fitted `RobustClassifier`, or a pipeline or search that holds one.

    Examples
    --------
    >>> import rankedrange as rr
    >>> X, y = rr.datasets.make_outlier(random_state=0)  # the last row is the outlier
    >>> ax = rr.plot.flips(rr.RobustClassifier(random_state=0).fit(X, y))
    """
    model = _inner(model, RobustClassifier)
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


def _rows(ax: Axes, across: Array, up: Array, suspect: Array) -> None:
    size = 6 * min(_MOST_BOLD / len(up), 1) ** 0.4
    for name, rows, marker, colour in (("fits", ~suspect, ".", BLUE), ("suspect", suspect, "x", RED)):
        ax.plot(across[rows], up[rows], marker, color=colour, markersize=size, label=f"{name} ({rows.sum()})")


def _label(ax: Axes, across: Array, up: Array, names: Sequence[object]) -> None:
    """Write each name towards the middle of the axes, a line further in than the last: the rows may lie together."""
    ax.autoscale_view()
    for turn, (name, *point) in enumerate(zip(names, across, up, strict=True)):
        inwards = np.where((ax.transScale + ax.transLimits).transform(point) > 0.5, -1, 1)
        ax.annotate(
            str(name),
            tuple(point),
            tuple(inwards * [14, 10 * turn]),
            textcoords="offset points",
            ha="left" if inwards[0] > 0 else "right",
            va="center",
            size="small",
            bbox={"color": "white", "alpha": 0.7, "pad": 0},
            arrowprops={"arrowstyle": "-", "color": "grey", "linewidth": 0.5},
        )


def _spare_the_bulk(ax: Axes, which: Literal["x", "y"], values: Array, bulk: float) -> None:
    """If some values would crush those within `bulk` of 0, make the axis logarithmic beyond, on half of its length."""
    farthest, axis = np.abs(values).max(), getattr(ax, f"{which}axis")
    if not farthest > _CRUSHING * bulk > 0:
        ax.locator_params(which, nbins=6)
        return
    getattr(ax, f"set_{which}scale")("symlog", linthresh=bulk, linscale=np.log10(farthest / bulk))
    ticks = np.array([float(f"{tick:.1g}") for tick in (bulk / 2, *np.geomspace(bulk, farthest, 4))])
    axis.set_major_locator(FixedLocator(np.unique([*-ticks, 0, *ticks]).tolist()))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(FixedLocator([]))


def _reviewed(model: RobustRegressor, X: Any, y: Array) -> tuple[Array, Array, Array]:
    """The rows' positions from the worst on, each row's score, and a mask of those that `review` lists."""
    X = X.reset_index(drop=True) if hasattr(X, "iloc") else X
    table = model.review(X, y, len(y))
    ranks = np.argsort(table.row.to_numpy())
    return table.row.to_numpy(), table.score.to_numpy()[ranks], ranks < len(model.review(X, y))


def _band(ax: Axes, fitted: Array, cutoffs: Array) -> None:
    """A scale that follows a feature differs among rows with one fitted value, so the band is their median."""
    order = np.argsort(fitted)
    # The stretches are finer at the ends, where rows are sparse.
    ranks = (1 - np.cos(np.linspace(0, np.pi, _BAND_POINTS + 1))) / 2
    stretches = np.split(order, np.unique((len(order) * ranks[1:-1]).astype(int)))
    across, half = np.transpose([np.median([fitted[s], cutoffs[s]], axis=1) for s in stretches if len(s)])
    across, half = np.r_[fitted.min(), across, fitted.max()], np.pad(half, 1, mode="edge")
    ax.fill_between(across, -half, half, color="0.88", label="median cutoff" if np.ptp(cutoffs) else "cutoff")
    ax.axhline(0, color="grey", linewidth=1)


def residuals(
    model: BaseEstimator, X: MatrixLike, y: ArrayLike, ax: Axes | Sequence[Axes] | None = None
) -> Axes:
    """Residuals against leverage, and beside that against the fitted values, each with its cutoffs.

    The first is Rousseeuw and van Zomeren's map of outliers: far rows between the horizontal lines are good
    leverage points, unusual but on the fitted line. In the second, a curve or a lopsided cloud faults the model.
    The five worst rows are labelled as in `review`. An axis that far rows would crush is logarithmic beyond the bulk.

    `model` is a fitted `RobustRegressor`, or a pipeline or search that holds one. `ax` is a pair of axes, or one
    for the map alone. The map's axes are returned.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> y = 2 * X[:, 0] + 0.01 * np.cos(np.arange(40)) + 9 * (np.arange(40) == 7)
    >>> ax = rr.plot.residuals(rr.RobustRegressor(random_state=0).fit(X, y), X, y)
    """
    regressor, features = _inner(model, RobustRegressor), unwrapped(model, X)[1]
    distances, targets = regressor.leverage(features), checks.finite("y", checks.vector("y", y))
    checks.same_rows("y", len(targets), len(distances))
    given = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")[1] if ax is None else ax
    axes = [given] if isinstance(given, Axes) else list(given)
    if len(axes) not in (1, 2):
        raise ValueError(
            "ax must be one axes, or a pair: one for the leverage, and one for the fitted values."
        )
    fitted, cutoff = regressor.predict(features), regressor.residual_cutoff_ / (regressor.scale_ or 1.0)
    errors, (order, scores, suspect) = targets - fitted, _reviewed(regressor, features, targets)
    scores = np.copysign(scores, errors) if regressor.scale_ else errors
    worst = order[: min(_LABELLED, suspect.sum())]
    names = RowKeys.of(len(targets), X, y).at(worst)

    left = axes[0]
    _rows(left, distances, scores, suspect)
    for sign in (-1, 1):
        left.axhline(sign * cutoff, color="grey", linestyle="--", linewidth=1)
    if np.isfinite(regressor.leverage_cutoff_):
        left.axvline(regressor.leverage_cutoff_, color="grey", linestyle="--", linewidth=1)
    _spare_the_bulk(left, "x", distances, min(regressor.leverage_cutoff_, 2 * np.median(distances)))
    _spare_the_bulk(left, "y", scores, cutoff * bool(regressor.scale_))
    _label(left, distances[worst], scores[worst], names)
    left.set(
        xlabel="leverage (robust distance)", ylabel="residual / scale" if regressor.scale_ else "residual"
    )
    left.legend()
    for right in axes[1:]:
        cutoffs = cutoff * (regressor.predict_scale(features) if regressor.scale_ else np.ones(len(fitted)))
        _rows(right, fitted, errors, suspect)
        _band(right, fitted, cutoffs)
        _spare_the_bulk(right, "x", fitted, np.abs(fitted[~suspect]).max(initial=0))
        _spare_the_bulk(right, "y", errors, cutoffs.max() * bool(regressor.scale_))
        _label(right, fitted[worst], errors[worst], names)
        right.set(xlabel="fitted value", ylabel="residual")
        right.legend(handles=right.collections[-1:])
    return left
