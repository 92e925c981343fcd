"""Keeping the iterate that does best on held-out rows."""

import numpy as np

from .._data import passes
from .._problems.linear import LinearObjective
from .._support.types import Array


class BestIterate:
    """Called with each iterate. A constant classifier, whose predictions are rounding noise, is not `informative`."""

    def __init__(self, training: LinearObjective, held_out: LinearObjective) -> None:
        if training.columns is not None:
            held_out = held_out.replace(design=held_out.design.on_columns(training.columns))
        self._training, self._held_out = training, held_out
        self.theta: Array | None = None
        self.score, self.informative = -np.inf, False

    def __call__(self, theta: Array) -> None:
        with passes.unmetered():
            self._consider(theta)

    def _consider(self, theta: Array) -> None:
        loss, scores = self._held_out.loss, self._held_out.scores(theta)
        if not np.isfinite(theta if loss.in_blocks else scores).all():
            return
        with np.errstate(all="ignore"):
            score = loss.merit(scores, self._held_out.ranking)
        informative = not (loss.is_constant(scores) and loss.is_constant(self._training.scores(theta)))
        if self.theta is None or (informative, score) > (self.informative, self.score):
            self.theta, self.score, self.informative = theta, score, informative
