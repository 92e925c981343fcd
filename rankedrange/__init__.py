"""Learning by minimising the sum of ranked range: sort the losses, skip the worst and the easiest."""

import importlib as _importlib
import typing as _typing

from . import theory, updates
from ._backends.base import Backend, Solution
from ._backends.exact import Exact
from ._backends.lbfgs import LBFGS
from ._backends.newton import Newton
from ._backends.sgd import SGD
from ._backends.trace import Trace
from ._losses.user import MarginLoss, ResidualLoss
from ._problems.aorr import AoRRProblem
from ._problems.custom import CustomProblem
from ._problems.subproblem import Subproblem
from ._problems.tkml import TKMLProblem
from ._ranking.operators import aorr, precision_at_k, sorr, tkml_loss, top_k_accuracy
from ._ranking.spectrum import Spectrum
from ._solver.result import History, Iterates, Result, Step, load_result
from ._solver.solve import solve
from ._solver.studies import Path, Study, path, study
from ._support.warnings import ClassSetAsideWarning, CollapseWarning, ConvergenceWarning, RankedRangeWarning
from .theory import verify

if _typing.TYPE_CHECKING:
    from . import datasets as datasets
    from . import plot as plot
    from ._estimators import (
        AoRRClassifier,
        AoRRClassifierCV,
        AoRRRegressor,
        RobustClassifier,
        RobustRegressor,
        TKMLClassifier,
        TopKClassifier,
        precision_at_k_scorer,
        review,
        review_labels,
        top_k_scorer,
    )

__version__ = "0.4.0"
__all__ = [
    "LBFGS",
    "SGD",
    "AoRRClassifier",
    "AoRRClassifierCV",
    "AoRRProblem",
    "AoRRRegressor",
    "Backend",
    "ClassSetAsideWarning",
    "CollapseWarning",
    "ConvergenceWarning",
    "CustomProblem",
    "Exact",
    "History",
    "Iterates",
    "MarginLoss",
    "Newton",
    "Path",
    "RankedRangeWarning",
    "ResidualLoss",
    "Result",
    "RobustClassifier",
    "RobustRegressor",
    "Solution",
    "Spectrum",
    "Step",
    "Study",
    "Subproblem",
    "TKMLClassifier",
    "TKMLProblem",
    "TopKClassifier",
    "Trace",
    "aorr",
    "load_result",
    "path",
    "precision_at_k",
    "precision_at_k_scorer",
    "review",
    "review_labels",
    "solve",
    "sorr",
    "study",
    "theory",
    "tkml_loss",
    "top_k_accuracy",
    "top_k_scorer",
    "updates",
    "verify",
]

# Pickles name a class by its module. Give them the public one, so that they outlive any reshuffle inside.
for _public in (
    LBFGS,
    SGD,
    Exact,
    Newton,
    Result,
    History,
    Iterates,
    Trace,
    Solution,
    Spectrum,
    Step,
    Study,
    Path,
    MarginLoss,
    ResidualLoss,
    RankedRangeWarning,
    CollapseWarning,
    ConvergenceWarning,
    ClassSetAsideWarning,
):
    _public.__module__ = __name__


def __getattr__(name: str) -> _typing.Any:
    """The parts that need scikit-learn or matplotlib are imported on first use."""
    if name in ("datasets", "plot"):
        return _importlib.import_module(f".{name}", __name__)
    if name in __all__:
        return getattr(_importlib.import_module("._estimators", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, "__version__", "datasets", "plot"})
