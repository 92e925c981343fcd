"""Certified global minima of AoRR problems, by branch and bound over rows or over boxes of coefficients.

A search is a generator. It offers the points that it meets to an `Incumbent`, and after each short piece
of work yields a lower bound on F. When nothing is left it returns its final bound. Whoever drives it
keeps the clock.
"""

from .minimum import global_minimum, global_rate

__all__ = ["global_minimum", "global_rate"]
