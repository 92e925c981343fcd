"""scikit-learn estimators. They are thin: check the input, call `solve`, store the result."""

from .aorr import AoRRClassifier, AoRRRegressor
from .cv import AoRRClassifierCV
from .tkml import TKMLClassifier, top_k_scorer

__all__ = ["AoRRClassifier", "AoRRClassifierCV", "AoRRRegressor", "TKMLClassifier", "top_k_scorer"]

for _public in (AoRRClassifier, AoRRClassifierCV, AoRRRegressor, TKMLClassifier, top_k_scorer):
    _public.__module__ = "rankedrange"  # the name that pickles store
