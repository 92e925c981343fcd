"""Learning by minimising the sum of ranked range: sort the losses, skip the worst and the easiest."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._backends.base import Solution, Trace
from ._backends.exact import Exact
from ._backends.sgd import SGD
from ._base.ranking import aorr, sorr, tkml_loss, top_k_accuracy
from ._base.types import ClassSetAsideWarning, CollapseWarning, ConvergenceWarning, RankedRangeWarning
from ._problems.aorr import AoRRProblem
from ._problems.base import Subproblem
from ._problems.custom import CustomProblem
from ._problems.tkml import TKMLProblem
from ._solver.result import History, Result, Step
from ._solver.solve import solve
from ._solver.storage import load_result

__version__ = "0.1.0"
