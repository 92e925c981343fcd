"""What a backend may ask of a subproblem whose rows lie in blocks elsewhere. `_dask` answers it."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from .._data.design import Design
from .._data.whitening import Whitening
from .._losses.base import ConvexLoss
from .._support.types import Array
from .subproblem import BaseSubproblem, Evaluation

Sum = TypeVar("Sum")


class KeptRows(NamedTuple):
    """Those of one block."""

    design: Design
    loss: ConvexLoss
    weights: Array
    scores: Array


class BlockSubproblem(BaseSubproblem):
    @property
    @abstractmethod
    def whitening(self) -> Whitening: ...

    @abstractmethod
    def tangents_at(self, at: Evaluation) -> float:
        """The value of the linear term and its constant."""

    @abstractmethod
    def map_reduce(self, task: Callable[[KeptRows], Sum], at: Evaluation) -> Sum:
        """The sum over the blocks of `task`, which gives numbers, arrays or a tuple of those. It takes one pass."""
