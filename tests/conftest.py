import itertools
import os
import signal
from pathlib import Path

import numpy as np
import pytest


def pytest_configure():
    """A shell starts background jobs with SIGINT ignored, and the tests of Ctrl-C would then never see theirs."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    """A fit with no `random_state` draws another seed each time, but the same ones in every run of a test."""
    make, seeds = np.random.default_rng, itertools.count()
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed=None: make(next(seeds) if seed is None else seed)
    )


@pytest.fixture(scope="session")
def shared():
    """Reads a public data set from the folder in RANKEDRANGE_DATA, as stored."""
    folder = os.environ.get("RANKEDRANGE_DATA")
    if not folder:
        pytest.skip("RANKEDRANGE_DATA is not set, so the public data sets are not available")

    def load(name, standardised=False):
        with np.load(Path(folder) / f"{name}.npz") as file:
            X, y = file["X"].astype(float), file["y" if "y" in file else "Y"].astype(int)
        return ((X - X.mean(0)) / X.std(0) if standardised else X), y

    return load


@pytest.fixture(params=["exact", "sgd"])
def backend(request):
    """The backends that take every loss."""
    return request.param


@pytest.fixture(params=["exact", "newton", "sgd"])
def any_backend(request):
    return request.param
