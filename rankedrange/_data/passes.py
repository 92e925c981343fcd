"""Counting how much of X is read, which is the one unit of work that all linear backends share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class Meter:
    rows: float = 0.0  # read so far; a row that is read twice counts twice
    lock: threading.Lock = field(default_factory=threading.Lock)


_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def metered() -> Iterator[Meter]:
    """Count the rows that are read inside, by this thread and its blocks."""
    token = _meter.set(meter := Meter())
    try:
        yield meter
    finally:
        _meter.reset(token)
        read(meter.rows)  # for a meter around this one


@contextmanager
def unmetered() -> Iterator[None]:
    """For reading that is no part of the method, such as a trace's."""
    token = _meter.set(None)
    try:
        yield
    finally:
        _meter.reset(token)


def read(rows: float) -> None:
    if (meter := _meter.get()) is not None:
        with meter.lock:
            meter.rows += rows
