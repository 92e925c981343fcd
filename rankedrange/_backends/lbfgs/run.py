"""L-BFGS on one subproblem after another. It stops on the dual bound.

The tangents at a point prove a gap of about |gradient|^2 / (2 alpha), which is known at every step for nothing. The
bound itself costs passes, so it is taken only once that forecast is low enough.
"""

import numpy as np

from ..._problems.linear import LinearObjective, LinearSubproblem
from ..base import Solution, Tolerance, solution_at
from ..bound import SOURCE
from .blockwise import Blockwise
from .metric import Metric
from .surrogate import SmoothSurrogate

_PARTIAL = 12  # passes, after which the rows and labels are ranked again if that is allowed
_PROOF_PASSES = 2
_FINER = 4  # by which the forecast must fall after a bound that was too weak, and the smoothing when it is to blame
_SHORTEST = 1e-6  # of a step: rounding has hidden every way down


class Run:
    """What it has learnt of the curvature lasts from one subproblem to the next. Callers hold `serial_blas`."""

    def __init__(self, objective: LinearObjective) -> None:
        self._metric = Metric(objective, objective.loss.curvatures(objective.ranking))
        self._batch = self._metric.batch()
        self._mu = np.inf

    def _forecast(self, objective: LinearObjective) -> float:
        """Of the gap that the gradient leaves. Without a penalty there is no bound to wait for."""
        if not objective.penalty.curvature:
            return 0.0
        return self._metric.square_in_weights(self._batch.state.gradient[0]) / (
            2 * objective.penalty.curvature
        )

    def minimize(self, subproblem: LinearSubproblem, tolerance: Tolerance, max_passes: int) -> Solution:
        objective, descent, state = subproblem.objective, subproblem.descent, self._batch.state
        start = subproblem.evaluate(subproblem.first)
        if start.value <= max(objective.floor, objective.rounding(start.theta, start.scores)):
            return solution_at(subproblem, start, settled=True, lower_bound=0.0, bound_source=SOURCE)
        # Rounding a ranking over a width mu costs about mu^2.
        surrogate = SmoothSurrogate(subproblem, min(self._mu, np.sqrt(tolerance.gain) * start.value / _FINER))
        function = Blockwise(objective, self._metric, start.theta, surrogate)
        passes, bound, trusted = 0, -np.inf, np.inf

        def solution(settled: bool | None, prove: bool = True) -> Solution:
            nonlocal passes, bound
            theta = function.theta(state.x[0])
            if prove:
                passes, bound = passes + _PROOF_PASSES, max(bound, surrogate.lower_bound(theta))
            best = min(start, subproblem.evaluate(theta), key=lambda found: found.value)
            proof = {"lower_bound": min(bound, best.value), "bound_source": SOURCE}
            return solution_at(subproblem, best, work=passes, settled=settled, **proof)

        state.x[:] = 0
        self._batch.restart()
        while passes < max_passes:
            passes += function.advance(state, np.arange(1), tolerance.gain, 1)
            if descent.observe is not None:
                descent.observe(function.theta(state.x[0]))
            value = state.progress[0].value
            enough, wanted = tolerance.gain * value, tolerance.gap * value
            is_slow = not state.progress[0].gain > enough
            # A gain too small to rank again for may be given up, so the proof must hold for the start.
            gained = max(start.value - value, 0) if descent.partial else 0

            if value <= objective.floor:
                bound = 0.0  # no loss is negative
                return solution(True, prove=False)
            if gained > enough and (is_slow or passes >= _PARTIAL):
                return solution(False, prove=False)
            if state.progress[0].length < _SHORTEST:
                return solution(None)
            if not is_slow:
                continue
            forecast = self._forecast(objective)
            if surrogate.smoothing_gap > max(wanted / 2, forecast):
                self._mu = surrogate.mu = surrogate.mu / _FINER
                self._batch.restart()
            elif forecast <= min(wanted - surrogate.smoothing_gap - gained, trusted):
                found, trusted = solution(True), forecast / _FINER
                if not forecast or found.value + gained - bound <= wanted:
                    return found
        has_gained = start.value - state.progress[0].value > tolerance.gain * start.value
        return solution(False if has_gained else None)  # or else another call would gain no more
