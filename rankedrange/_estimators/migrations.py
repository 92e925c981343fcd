"""Opening estimators that an earlier release pickled. Every migration is here, and is tested on the fixtures."""

import inspect
from functools import cache
from typing import Any

import numpy as np

from .weights import posing

State = dict[str, object]

# What a fitted estimator has stored since its first release, and what stands in for that in an older pickle.
_ADDED: dict[str, State] = {
    "AoRRClassifierCV": {"unit_": None},
    "RobustClassifier": {"_solved_standardised": True},
    # One scale, no uncertainty, and nothing known of a row but its X and y.
    "RobustRegressor": {"_shape": None, "_estimates": None, "_errors": None, "_seen": None},
}


@cache  # every fit copies its estimator, and so comes through here
def _defaults(kind: type) -> State:
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _earlier_classifier(state: dict[str, Any]) -> State:
    """Up to a58ebfd a `RobustClassifier` was calibrated by a temperature and an even floor, and hashed in float64."""
    state, classes = dict(state), len(state["classes_"])
    if {"_temperature", "_hedge"} & state.keys():
        slope, floor = 1 / state.pop("_temperature", 1.0), state.pop("_hedge", 0.0) / classes
        state["_link"] = np.array([slope]), np.zeros(classes), np.full(classes, floor)
    if state.get("_seen"):
        state["_seen"] = {"precision": np.array("float64"), "given": np.zeros(0, int)} | state["_seen"]
    return state


def _earlier_plain_fit(state: dict[str, Any]) -> State:
    """Up to a58ebfd an AoRR or TKML fit did not record its range, and stored a Dask fit's rows as empty arrays."""
    if state["result_"].lacks_rows:
        state = {name: value for name, value in state.items() if name not in ("losses_", "outlier_mask_")}
    if "row_k" in state:
        state, k, m = state | {"loss_": state["loss"]}, state["row_k"], state["row_m"]
    else:
        k, m = (state.get("best_params_", state)[name] for name in "km")
    if state.get("class_weight") or state.get("early_stopping"):  # what those did is lost
        return state
    if isinstance(m, str):
        m = state["m_"]
        if not isinstance(m, int):  # the total of fractional weights is lost too
            return state
    return state | {"_range_solved": (k, m, False)}


def _root(covariance: Any) -> Any:
    if covariance.ndim == 0:
        return np.sqrt(covariance)
    sizes = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    variances, axes = np.linalg.eigh(covariance / sizes / sizes[:, None])
    return sizes[:, None] * axes * np.sqrt(variances.clip(0))


def _earlier_regressor(state: dict[str, Any]) -> State:
    """Up to a58ebfd a `RobustRegressor` stored a covariance, not its root, and a quiet row's weight had no limit."""
    errors, shape = state["_errors"], state["_shape"]
    return state | {"_errors": errors and (_root(errors[0]), *errors[1:]), "_shape": shape and (*shape, 0.0)}


def migrated(kind: type, state: State) -> State:
    """A pickle lacks the parameters and attributes added since it was made. They take their defaults."""
    defaults = dict(_defaults(kind))
    ancestors = [ancestor.__name__ for ancestor in kind.__mro__]
    for name in ancestors if "result_" in state else ():
        defaults |= _ADDED.get(name, {})
    if "TKMLClassifier" in ancestors:  # the only loss, before there was a choice
        defaults["loss"] = "hinge"
    if "classes_" in state and "RobustClassifier" in ancestors:
        state = _earlier_classifier(state)
    if "RobustRegressor" in ancestors and "_errors" in state and "_seen" not in state:
        state = _earlier_regressor(state)
    records_its_range = "SingleFit" in ancestors or "AoRRClassifierCV" in ancestors
    if records_its_range and "result_" in state and "_range_solved" not in state:
        state = _earlier_plain_fit(defaults | state)
    if records_its_range and "result_" in state and "_posed" not in state:
        state = state | {"_posed": posing(defaults | state)}
    return defaults | state
