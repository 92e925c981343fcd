"""How far to go along a Newton step. Near a kink the function is far from its quadratic model."""

from typing import NamedTuple

import numpy as np

from .smoothed import State, Step

_FLATTENED = 0.5  # of the first slope: Wolfe's condition on the last
_TRIALS = 40  # enough to shorten a step to the rounding of its start


class _Trial(NamedTuple):
    length: float
    value: float
    slope: float


def line_search(state: State, step: Step) -> State:
    """A lower point on the line at which the slope has flattened, or else the lowest one found."""
    first = _Trial(0.0, state.value, state.slope_along(step))
    if not first.slope < 0:
        return state
    best, length, short, long = state, 1.0, first, None
    for _ in range(_TRIALS):
        moved = state.moved(step, length)
        trial, gain = _Trial(length, moved.value, moved.slope_along(step)), state.value - moved.value
        # A gain too small to measure: Newton's own length is then as good as any.
        if abs(gain) <= 1e-14 * abs(state.value):
            return moved if best is state else best
        if gain > 0 and abs(trial.slope) <= -_FLATTENED * first.slope:
            return moved
        best = moved if moved.value < best.value else best
        if trial.slope < 0 and gain > 0:
            short = trial
        else:
            long = trial
        length = 3 * length if long is None else _between(short, long)
    return best


def _between(short: _Trial, long: _Trial) -> float:
    """Where the two trials' tangents meet, which is right at a kink, kept away from both ends."""
    width, chord = long.length - short.length, (long.value - short.value) / (long.length - short.length or 1)
    share = (long.slope - chord) / (long.slope - short.slope) if long.slope > short.slope else np.nan
    rises_like_a_wall = long.slope > -1e3 * short.slope and short.length == 0 and share > 0.3
    if rises_like_a_wall or not np.isfinite(share):
        share = 0.1
    return short.length + width * min(max(share, 1e-6), 0.9)
