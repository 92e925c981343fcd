"""The paper's claims, checked numerically. Nothing here shares arithmetic with the solver that it checks."""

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
