"""Opening estimators that an earlier release pickled. Every migration is here, and is tested on the fixtures."""

import inspect

State = dict[str, object]


def migrated(kind: type, state: State) -> State:
    """A pickle lacks the parameters added since it was made. They take their defaults."""
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty} | state
