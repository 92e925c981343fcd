"""Keeping the iterate that does best on held-out rows."""

import math
from typing import Any

import numpy as np

from .._base import checks
from .._base.design import Design
from .._base.ranking import select
from .._base.types import Array
from .._problems.base import Problem
from .._problems.linear import LinearProblem

_NOISE = 1e-6  # classification scores that vary less than this are a solver's rounding error


def _varies(scores: Array) -> bool:
    return bool(np.ptp(scores, axis=0).max() > _NOISE)


class Keeper:
    """Called with each iterate. Scores it by accuracy, or in regression by minus the AoRR of the losses."""

    def __init__(self, problem: Problem, validation: Any) -> None:
        if not isinstance(problem, LinearProblem):
            raise ValueError(f"validation is not allowed with a {type(problem).__name__}: it must be None.")
        checks.validation_pair(validation)
        self.design = Design(validation[0], "validation X")
        if self.design.d != problem.d:
            raise ValueError(
                f"validation X has {self.design.d} features: it must have {problem.d}, as X does."
            )
        self.loss = problem._held_out(validation[1], "validation y")
        checks.same_rows("validation y", len(self.loss.y), self.design.n)
        self.m = problem._m * self.design.n // problem.n
        self.k = max(math.ceil(problem._k * self.design.n / problem.n), self.m + 1)
        self.problem = problem
        self.theta: Array | None = None
        self.score, self.informative = -np.inf, False

    def __call__(self, theta: Array) -> None:
        with np.errstate(all="ignore"):
            scores = self.design.scores(theta)
            merits = self.loss.merits(scores)
        if not np.isfinite(scores).all():
            return
        if self.loss.regression:
            score, informative = -float(select(-merits, self.k, self.m)[0]) / (self.k - self.m), True
        else:
            score, informative = float(merits.mean()), _varies(scores) or _varies(self.problem._scores(theta))
        if self.theta is None or (informative, score) > (self.informative, self.score):
            self.theta, self.score, self.informative = theta, score, informative
