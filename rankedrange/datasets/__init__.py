"""The paper's data sets, and generators for the cases that ranked ranges are meant for."""

from ._load import NAMES, load
from ._synthetic import flip_digits, make_outlier

__all__ = ["NAMES", "flip_digits", "load", "make_outlier"]
