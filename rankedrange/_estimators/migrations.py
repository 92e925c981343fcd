"""Opening estimators that an earlier release pickled. Every migration is here, and is tested on the fixtures."""

import inspect
from functools import cache

State = dict[str, object]

# What a fitted estimator has stored since its first release, and what stands in for that in an older pickle.
_ADDED: dict[str, State] = {
    "RobustRegressor": {"_shape": None, "_estimates": None, "_errors": None},  # one scale, and no uncertainty
}


@cache  # every fit copies its estimator, and so comes through here
def _defaults(kind: type) -> State:
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def migrated(kind: type, state: State) -> State:
    """A pickle lacks the parameters and attributes added since it was made. They take their defaults."""
    defaults = dict(_defaults(kind))
    for ancestor in kind.__mro__ if "result_" in state else ():
        defaults |= _ADDED.get(ancestor.__name__, {})
    return defaults | state
