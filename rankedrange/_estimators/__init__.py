"""scikit-learn estimators.

Those with a given objective check the input, call `solve` and store the result. `RobustClassifier`, `RobustRegressor`
and `TopKClassifier` first choose their problem from the data.
"""

from .aorr import AoRRClassifier, AoRRRegressor
from .cv import AoRRClassifierCV
from .robust.classifier import RobustClassifier
from .robust.regressor import RobustRegressor
from .robust.review import review, review_labels
from .tagging.scorers import precision_at_k_scorer, top_k_scorer
from .tagging.tkml import TKMLClassifier
from .tagging.topk import TopKClassifier

__all__ = [
    "AoRRClassifier",
    "AoRRClassifierCV",
    "AoRRRegressor",
    "RobustClassifier",
    "RobustRegressor",
    "TKMLClassifier",
    "TopKClassifier",
    "precision_at_k_scorer",
    "review",
    "review_labels",
    "top_k_scorer",
]

for _name in __all__:
    globals()[_name].__module__ = "rankedrange"  # the name that pickles store
