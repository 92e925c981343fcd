"""A second opinion on a run that stopped without a proof: can another backend still gain on its last subproblem?"""

from typing import Any

import numpy as np

from .._backends.base import Backend
from .._backends.choice import newton_is_cheap
from .._backends.exact import Exact
from .._backends.lbfgs import LBFGS
from .._backends.newton import Newton
from .._backends.sgd import SGD
from .._problems.linear import LinearObjective
from .._problems.objective import Observer
from .loop import Ending, Rules, descend
from .record import Recorder

_CHEAP_CONIC = 200_000  # a few seconds. Only for convex problems, where nothing but the minimum will do
_MANY_STEPS = 100  # a lower max_iter is a budget that the user set, and running out of it is no stall
_MARGIN = 10  # times tol: a run may stop this far short, since tol bounds its last gain and not what is left


def _auditor(objective: Any, backend: Backend) -> Backend | None:
    if not isinstance(objective, LinearObjective):
        return None if backend.self_tuning else Exact()
    if isinstance(backend, LBFGS) and not objective.loss.convex:  # Newton would cost many times the fit
        return None
    if newton_is_cheap(objective):
        return Newton()
    if objective.convex and not objective.loss.has_hessian and objective.conic_size <= _CHEAP_CONIC:
        return Exact()
    return None if backend.self_tuning else SGD()


def audited(
    objective: Any,
    ending: Ending,
    backend: Backend,
    rules: Rules,
    rng: np.random.Generator,
    record: Recorder,
    observe: Observer | None,
) -> tuple[Ending, str]:
    """The ending that stands, and a remark on it.

    A backend that tunes itself is relieved by the auditor. One that the user set is reported: its
    behaviour is what they are studying.
    """
    point, allowed = ending.point, max(backend.accuracy, _MARGIN * rules.tol)
    gave_up = ending.status in ("solver_failed", "max_iter") and objective.makes_zeros and backend.self_tuning
    crawled = gave_up and rules.monotone and (ending.failure is not None or rules.max_iter >= _MANY_STEPS)
    if (
        not (ending.status == "converged" or crawled)
        or ending.proof is not None
        or point.objective <= objective.floor
    ):
        return ending, ""
    auditor = _auditor(objective, backend)
    if auditor is None or auditor.name == backend.name != "sgd":
        return ending, ""
    subproblem = objective.subproblem(point, rules.surrogate)
    reachable = auditor.solve(subproblem, allowed / _MARGIN, rng).value
    if point.objective - reachable <= allowed * abs(point.objective) + objective.rounding(
        point.theta, point.scores
    ):
        return ending, ""
    values = f"at {point.objective:.4g}, where the surrogate can reach {reachable:.4g}"
    if not backend.self_tuning:
        return Ending(point, "solver_failed", failure=backend.stall_report(values)), ""
    if record.steps >= rules.max_iter:  # the crawl has used them all
        record.shorten(rules.max_iter // 2)
        values += f" (the history omits its steps past {record.steps})"
    remark = (
        f"The {backend.name} backend stalled {values}, so the {auditor.name} backend took the last steps."
    )
    return descend(
        objective,
        point,
        auditor,
        rules._replace(max_iter=rules.max_iter - record.steps),
        rng,
        record,
        observe,
    ), remark
