"""A linear problem's objective on validation rows."""

import numpy as np
from numpy.typing import ArrayLike

from .._data.design import Design
from .._losses import catalogue
from .._losses.base import Loss
from .._losses.tkml import LOSSES
from .._ranking.rows import RowRanking
from .._ranking.selection import unit_weights
from .._support import checks, reading
from .._support.types import MatrixLike
from .aorr import AoRRProblem, numeric_targets
from .base import Problem, names_of_columns, objective_of
from .linear import LinearObjective
from .tkml import TKMLProblem, is_label_matrix


def _aorr_loss(problem: AoRRProblem, y: MatrixLike, name: str) -> Loss:
    if problem.classes is not None:
        index = checks.class_indices(name, y, problem.classes)
        return catalogue.on_classes(problem.loss)(index, len(problem.classes))
    shape = catalogue.Parameters(problem.delta, problem.quantile)
    return catalogue.on_numbers(problem.loss)(numeric_targets(y, name), shape)


def _tkml_loss(problem: TKMLProblem, y: MatrixLike, name: str) -> Loss:
    labels, kind = problem.labels.shape[1], LOSSES[problem.loss]
    if problem.classes is not None and not is_label_matrix(y):
        return kind(checks.one_hot(checks.class_indices(name, y, problem.classes), labels), problem.k)
    if np.shape(y)[1:] != (labels,):
        raise ValueError(f"{name} has shape {np.shape(y)}: it must be a 0/1 matrix with {labels} columns.")
    matched = reading.matched(name, y, names_of_columns(problem).labels, "Y")
    return kind(checks.sparse_labels(name, matched), problem.k)


def held_out(
    problem: Problem, X: MatrixLike, y: MatrixLike, weights: ArrayLike | None = None
) -> LinearObjective:
    """The problem's objective on these rows. Their columns are matched to its own by name."""
    if not isinstance(problem, AoRRProblem | TKMLProblem):
        raise ValueError(f"validation is not allowed with a {type(problem).__name__}: it must be None.")
    design = Design(
        reading.matched("validation X", X, names_of_columns(problem).features, "X"), "validation X"
    )
    if design.d != problem.d:
        raise ValueError(f"validation X has {design.d} features: it must have {problem.d}, as X does.")
    name = "validation y"
    loss = _aorr_loss(problem, y, name) if isinstance(problem, AoRRProblem) else _tkml_loss(problem, y, name)
    checks.same_rows(name, loss.shape[0], design.n)
    sample = objective_of(problem).in_memory
    weights = checks.row_weights("validation weights", weights, reading.RowKeys.of(design.n, X, y))
    weights = unit_weights(design.n) if weights is None else weights
    # The ranking has one m for all classes, and no groups.
    ranking = RowRanking.like(sample.ranking, weights, problem.spectrum)
    return sample.replace(design=design, loss=loss, ranking=ranking)
