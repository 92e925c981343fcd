"""From the `loss` argument to a loss on given targets. A new built-in loss is one more entry here."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._support import checks
from .._support.types import Array
from .base import ConvexLoss
from .labels import RivalHinge, Softmax
from .margin import Hinge, Logistic, SquaredHinge, signs
from .residual import Absolute, Huber, Pinball
from .user import MarginLoss, ResidualLoss, UserLoss, bound_to_classes, bound_to_numbers


class Parameters(NamedTuple):
    delta: float
    quantile: float


OnClasses = Callable[[Array, int], ConvexLoss]  # of each row's class index, and the number of classes
OnNumbers = Callable[[Array, Parameters], ConvexLoss]  # of (n, 1) targets


def _logistic(index: Array, classes: int) -> ConvexLoss:
    return Logistic(signs(index, 2)) if classes == 2 else Softmax(index[:, None] == np.arange(classes))


def _hinge(index: Array, classes: int) -> ConvexLoss:
    if classes == 2:
        return Hinge(signs(index, 2))
    own = index[:, None] == np.arange(classes)
    return RivalHinge(own, own)


CLASSIFICATION: dict[str, OnClasses] = {
    "logistic": _logistic,
    "hinge": _hinge,
    "squared_hinge": lambda index, classes: SquaredHinge(signs(index, classes)),
}
REGRESSION: dict[str, OnNumbers] = {
    "squared": lambda y, given: Huber(y, np.inf),
    "absolute": lambda y, given: Absolute(y),
    "huber": lambda y, given: Huber(y, given.delta),
    "pinball": lambda y, given: Pinball(y, given.quantile),
}


def on_classes(loss: str | UserLoss) -> OnClasses:
    if isinstance(loss, MarginLoss):
        return lambda index, classes: bound_to_classes(loss, index, classes)
    return CLASSIFICATION[checks.choice("loss", loss, CLASSIFICATION, "an rr.MarginLoss")]


def on_numbers(loss: str | UserLoss) -> OnNumbers:
    if isinstance(loss, ResidualLoss):
        return lambda y, given: bound_to_numbers(loss, y)
    return REGRESSION[checks.choice("loss", loss, REGRESSION, "an rr.ResidualLoss")]


def classifies(loss: str | UserLoss) -> bool:
    if isinstance(loss, UserLoss):
        return isinstance(loss, MarginLoss)
    names = [*CLASSIFICATION, *REGRESSION]
    return checks.choice("loss", loss, names, "an rr.MarginLoss or rr.ResidualLoss") in CLASSIFICATION


def on_targets(loss: str | UserLoss, classes: int | None, given: Parameters, y: Array) -> ConvexLoss:
    """Of indices among this many `classes`, or else of numbers."""
    return on_numbers(loss)(y[:, None].copy(), given) if classes is None else on_classes(loss)(y, classes)
