"""Fits to Dask data, on a cluster of two worker processes on this machine."""

import resource
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression as InMemory
from timing import SEED, race, ratio

import rankedrange as rr

BLOCK, FEATURES = 100_000, 50


def _client(**options: Any) -> Any:
    from distributed import Client

    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, **options)


def _read(path: Path) -> Any:
    with open(path.with_suffix(".reads"), "a") as tally:
        tally.write(".")
    return np.load(path)


def _on_disk(folder: Path, blocks: int) -> tuple[Any, Any]:
    """Lazy X and y, from one file for each block. Each read of a file leaves a mark."""
    import dask
    import dask.array as da

    weights, parts = np.random.default_rng(SEED).normal(size=FEATURES), []
    for number in range(blocks):
        rng, path = np.random.default_rng([SEED, number]), folder / f"{number}.npy"
        X = rng.normal(size=(BLOCK, FEATURES))
        np.save(path, np.c_[X, (X @ weights > 0) ^ (rng.random(BLOCK) < 0.1)])
        parts.append(da.from_delayed(dask.delayed(_read)(path), (BLOCK, FEATURES + 1), float))
    table = da.concatenate(parts)
    return table[:, :-1], table[:, -1].astype(int)


def out_of_core(options: Namespace) -> None:
    """More data than the workers' combined memory limit. Run it alone: memory is this process's peak, on Linux."""
    with tempfile.TemporaryDirectory() as name, _client(memory_limit="800MB"):
        folder = Path(name)
        X, y = _on_disk(folder, 50)
        model = rr.AoRRClassifier(m=0.12, alpha=1e-4, random_state=SEED)
        model.fit(X[:BLOCK], y[:BLOCK])  # compiles
        for path in folder.glob("*.reads"):
            path.unlink()
        began = time.perf_counter()
        result = model.fit(X, y).result_
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        passes = sum(path.stat().st_size for path in folder.glob("*.reads")) * BLOCK / len(y)
        print(
            f"{len(y):,} rows, {X.nbytes / 1e9:.1f} GB: {passes:g} passes, {time.perf_counter() - began:.0f} s, "
            f"{peak / 1e6:.0f} MB on the client; {result.message}"
        )


def dask_ml(options: Namespace) -> None:
    """1,000,000 x 50, held in the workers' memory."""
    import dask
    from dask_ml.linear_model import LogisticRegression
    from distributed import wait

    with tempfile.TemporaryDirectory() as name, _client(memory_limit="8GB"):
        X, y = _on_disk(Path(name), 10)
        X, y = dask.persist(X.map_blocks(np.ascontiguousarray), y)
        wait([X, y])
        contestants = {
            "alpha=1e-4": lambda seed: rr.AoRRClassifier(m=0.12, alpha=1e-4, random_state=seed).fit(X, y),
            "alpha='auto'": lambda seed: rr.AoRRClassifier(m=0.12, random_state=seed).fit(X, y),
            "dask-ml, lbfgs": lambda _: LogisticRegression(solver="lbfgs").fit(X, y),
        }
        rr.AoRRClassifier(m=0.12, alpha=1e-4).fit(X[: 2 * BLOCK], y[: 2 * BLOCK])  # compiles
        seconds, answers = race(contestants, options.repeats)
        for name, models in answers.items():
            print(f"{ratio(seconds, name, 'dask-ml, lbfgs')}; accuracy {float(models[0].score(X, y)):.2%}")
        minimiser = InMemory(tol=1e-8).fit(X.compute(), y.compute()).coef_[0]
        error = np.abs(answers["dask-ml, lbfgs"][0].coef_ - minimiser).max()
        print(f"dask-ml's coefficients are within {error:.0e} of the minimiser's", flush=True)


CASES = {case.__name__: case for case in (out_of_core, dask_ml)}
