"""One call of a conic solver through cvxpy: scaled, silent, and with its dual value checked by us."""

from typing import Any, NamedTuple

import numpy as np

from .._support.types import Array

_WELL_SCALED = 1e-2, 1e2  # typical right-hand sides that the solvers' absolute tolerances suit
_DUAL_RESIDUAL = 1e-6  # of the largest term in the dual equations, for a dual point to be believed
_POINTS = {"CLARABEL": lambda raw: (raw.x, raw.z), "SCS": lambda raw: (raw["x"], raw["y"])}


class Attempt(NamedTuple):
    solver: str
    status: str
    iterations: int = 0
    value: float = np.nan
    lower_bound: float = -np.inf


def _dual_shortfall(data: dict[str, Any], x: Array, z: Array) -> float:
    """How far the optimum of min c'x + x'Px / 2 with b - Ax in a cone can lie below the value at x."""
    curved = data["P"] @ x if "P" in data else 0 * x
    residual = curved + data["c"] + data["A"].T @ z
    terms = np.abs(curved) + np.abs(data["c"]) + abs(data["A"]).T @ np.abs(z)
    if not np.abs(residual).max() <= _DUAL_RESIDUAL * terms.max():
        return np.inf
    limits = np.where(np.isfinite(data["b"]), data["b"], 0)  # an infinite one has no multiplier
    return float(max(x @ curved + data["c"] @ x + limits @ z, 0) + np.abs(residual) @ np.abs(x))


def _solve(program: Any, solver: str, options: dict[str, float], rescale: bool) -> Attempt:
    """Takes the place of cvxpy's own `solve`, whose warning only a global filter could silence.

    Cones are homogeneous, so dividing b by a number divides all variables by it, the hidden ones too.
    """
    import cvxpy as cp

    data, chain, inverse = program.get_problem_data(solver, solver_opts=options)
    sizes, unit = np.abs(data["b"]) if solver in _POINTS else np.zeros(0), 1.0
    sizes = sizes[np.isfinite(sizes)]
    if rescale and sizes.any() and not _WELL_SCALED[0] < np.median(sizes[sizes > 0]) < _WELL_SCALED[1]:
        unit = float(np.median(sizes[sizes > 0]))
        data = data | {"b": data["b"] / unit} | ({"P": data["P"] * unit} if "P" in data else {})
    raw = chain.solve_via_data(program, data, solver_opts=dict(options))
    solution = chain.invert(raw, inverse)
    if solution.status not in cp.settings.SOLUTION_PRESENT:
        return Attempt(solver, solution.status)
    for variable in program.variables():
        variable.save_value(solution.primal_vars[variable.id] * unit)
    value, shortfall = solution.opt_val, np.inf
    if solver in _POINTS:
        x, z = map(np.asarray, _POINTS[solver](raw))
        varying = data["c"] @ x + (x @ (data["P"] @ x) / 2 if "P" in data else 0)
        value, shortfall = value + (unit - 1) * varying, unit * _dual_shortfall(data, x, z)
    return Attempt(solver, solution.status, solution.attr.get("num_iters") or 0, value, value - shortfall)


def attempt(program: Any, solver: str, options: dict[str, float], rescale: bool) -> Attempt:
    """If there is a solution, it is left in the program's variables."""
    import cvxpy as cp

    try:
        with np.errstate(all="ignore"):
            return _solve(program, solver, options, rescale)
    except cp.SolverError:
        return Attempt(solver, cp.SOLVER_ERROR)
