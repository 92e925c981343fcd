"""Fits to Dask data, on a cluster of two worker processes on this machine."""

import resource
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import data
import numpy as np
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

    weights, parts = np.random.default_rng(0).normal(size=FEATURES), []
    for number in range(blocks):
        rng, path = np.random.default_rng([1, number]), folder / f"{number}.npy"
        X = rng.normal(size=(BLOCK, FEATURES))
        np.save(path, np.c_[X, (X @ weights > 0) ^ (rng.random(BLOCK) < 0.1)])
        parts.append(da.from_delayed(dask.delayed(_read)(path), (BLOCK, FEATURES + 1), float))
    table = da.concatenate(parts)
    return table[:, :-1], table[:, -1].astype(int)


def out_of_core(options: Namespace) -> None:
    """Up to more than the workers' combined memory limit. Run it alone: memory is this process's peak, on Linux."""
    with tempfile.TemporaryDirectory() as name, _client(memory_limit="800MB"):
        folder = Path(name)
        X, y = _on_disk(folder, 50)
        rr.AoRRClassifier(m=0.12).fit(X[:BLOCK], y[:BLOCK])  # compiles
        for n in (1_000_000, len(y)):
            for path in folder.glob("*.reads"):
                path.unlink()
            began = time.perf_counter()
            result = rr.AoRRClassifier(m=0.12, random_state=SEED).fit(X[:n], y[:n]).result_
            peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            passes = sum(path.stat().st_size for path in folder.glob("*.reads")) * BLOCK / n
            print(
                f"{n:,} rows, {X[:n].nbytes / 1e9:.1f} GB: {passes:g} passes, {time.perf_counter() - began:.0f} s, "
                f"{peak / 1e6:.0f} MB on the client; {result.message}",
                flush=True,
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
        X_here, y_here = X.compute(), y.compute()
        contestants = {
            "ours": lambda seed: rr.AoRRClassifier(m=0.12, random_state=seed).fit(X, y),
            "in memory": lambda seed: rr.AoRRClassifier(m=0.12, random_state=seed).fit(X_here, y_here),
            "dask-ml, lbfgs": lambda _: LogisticRegression(solver="lbfgs").fit(X, y),
        }
        rr.AoRRClassifier(m=0.12).fit(X[:BLOCK], y[:BLOCK])  # compiles
        rr.AoRRClassifier(m=0.12).fit(*data.dense(300_000, 5))
        seconds, answers = race(contestants, options.repeats)
        print(*(ratio(seconds, "ours", peer) for peer in ("dask-ml, lbfgs", "in memory")), sep="\n")
        for name, models in answers.items():
            F = f", F = {models[0].result_.objective:.5f}" if hasattr(models[0], "result_") else ""
            print(f"  {name}: accuracy {float(models[0].score(X, y)):.2%}{F}", flush=True)


CASES = {case.__name__: case for case in (out_of_core, dask_ml)}
