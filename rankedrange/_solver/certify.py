"""A run ends on a proof. Where its backend gave none, or too weak a one, another solves the last subproblem.

That one's bound then proves the answer, or its point shows that the run stopped short. A backend that tunes itself
then hands over the remaining steps. One that the user set is reported instead, since its behaviour is what they study.
"""

from collections.abc import Callable

import numpy as np

from .._backends.base import MARGIN, Backend
from .._backends.choice import prover_for
from .._problems.objective import Objective, Point
from .loop import Ending, Rules

# It takes the remaining steps with another backend, if any are left.
Resume = Callable[[Point, Backend], Ending | None]


def certified(
    objective: Objective,
    ending: Ending,
    backend: Backend,
    rules: Rules,
    rng: np.random.Generator,
    resume: Resume,
) -> tuple[Ending, str]:
    """The ending that stands, and a remark on it."""
    point, aim = ending.point, rules.aim(backend)
    gave_up = ending.status == "solver_failed" and backend.gives_way and rules.monotone
    if not (ending.status == "converged" or gave_up):
        return ending, ""
    bound = -np.inf if ending.proof is None else ending.proof.lower_bound
    if objective.gap(point, bound) <= aim or (prover := prover_for(objective, backend)) is None:
        return ending, ""

    found = prover.solve(objective.subproblem(point, rules.surrogate), aim / MARGIN, rng)
    gain = point.objective - found.value - objective.rounding(point.theta, point.scores)
    values = f"at {point.objective:.4g}, where the surrogate can reach {found.value:.4g}"
    if not backend.self_tuning:
        if gain > rules.resolution(backend) * abs(point.objective):
            return Ending(point, "solver_failed", failure=backend.stall_report(values)), ""
    elif (gave_up or gain > aim / 2 * abs(point.objective)) and (resumed := resume(point, prover)):
        handed_over = f"the {prover.name} backend took the last steps"
        return resumed, f"The {backend.name} backend stalled {values}, so {handed_over}."
    return (ending._replace(proof=found) if found.lower_bound > bound else ending), ""
