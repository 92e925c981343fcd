"""The paper's claims, checked numerically.

The solver only proposes: lower points, and the slopes of cuts. The verifier has its own losses, ranks, ties and bounds
to check them with. Where it has to take a backend's bound as it is, its report says so.
"""

from ._checks import calibration, crammer_singer, lemma1, proposition1, top_k_multiclass
from ._consistency import Consistency, consistency, search_consistency
from ._global import global_minimum, global_rate
from ._report import Check, Report
from ._verify import verify

__all__ = [
    "Check",
    "Consistency",
    "Report",
    "calibration",
    "consistency",
    "crammer_singer",
    "global_minimum",
    "global_rate",
    "lemma1",
    "proposition1",
    "search_consistency",
    "top_k_multiclass",
    "verify",
]

for _public in (Check, Consistency, Report):  # the names that pickles store
    _public.__module__ = __name__
