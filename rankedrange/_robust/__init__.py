"""The estimators with nothing to tune. Each estimates m from the data, and ends in an AoRR fit."""

from .classifier import RobustClassifier
from .regressor import RobustRegressor

__all__ = ["RobustClassifier", "RobustRegressor"]

for _public in (RobustClassifier, RobustRegressor):
    _public.__module__ = "rankedrange"  # the name that pickles store
