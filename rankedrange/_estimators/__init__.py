"""scikit-learn estimators. They are thin: check the input, call `solve`, store the result."""

from .aorr import AoRRClassifier, AoRRRegressor
from .cv import AoRRClassifierCV
from .scorers import precision_at_k_scorer, top_k_scorer
from .tkml import TKMLClassifier

__all__ = [
    "AoRRClassifier",
    "AoRRClassifierCV",
    "AoRRRegressor",
    "TKMLClassifier",
    "precision_at_k_scorer",
    "top_k_scorer",
]

for _public in (
    AoRRClassifier,
    AoRRClassifierCV,
    AoRRRegressor,
    TKMLClassifier,
    precision_at_k_scorer,
    top_k_scorer,
):
    _public.__module__ = "rankedrange"  # the name that pickles store
