"""Top-k tagging on real label sets, against one logistic regression for each label."""

import os
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from timing import SEED

import rankedrange as rr
from rankedrange._support.threads import serial_blas
from rankedrange._support.types import Array, Matrix

T = TypeVar("T")
SETS, KS = ("bibtex", "corel5k", "delicious"), (1, 3, 5)
SMALL = "emotions", "scene", "yeast"


def _given_split(name: str) -> list[Any]:
    with np.load(Path(os.environ.get("RANKEDRANGE_DATA", ".")) / "tags" / f"{name}.npz") as file:
        return [
            sp.csr_array(
                tuple(file[f"{key}_{part}"] for part in ("data", "indices", "indptr")), file[f"{key}_shape"]
            ).astype(float)
            for key in ("X_train", "Y_train", "X_test", "Y_test")
        ]


def load(name: str, seed: int = SEED) -> list[Any]:
    """X and Y for training, then for testing. The paper's sets are split two to one, and standardised."""
    if name in SETS:
        return _given_split(name)
    X, X_test, Y, Y_test = train_test_split(*rr.datasets.load(name), test_size=1 / 3, random_state=seed)
    scaler = StandardScaler().fit(X)
    return [scaler.transform(X), sp.csr_array(Y), scaler.transform(X_test), sp.csr_array(Y_test)]


def per_label(X: Matrix, Y: sp.csr_array, C: float) -> Callable[[Matrix], Array]:
    """The peer, as a function from rows to scores."""
    coef, intercept, dense = np.zeros((Y.shape[1], X.shape[1])), np.full(Y.shape[1], -1e9), Y.toarray()
    with serial_blas():  # its threads only slow such small fits down
        for j in np.flatnonzero(dense.any(axis=0)):
            model = LogisticRegression(C=C, max_iter=1000).fit(X, dense[:, j])
            coef[j], intercept[j] = model.coef_[0], model.intercept_[0]
    return lambda rows: rows @ coef.T + intercept


def _timed(run: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """In CPU seconds, so that neither side gains from a second core."""
    began = time.process_time()
    return run(*arguments), time.process_time() - began


def _tuned_peer(X: Matrix, Y: sp.csr_array, seed: int) -> dict[int, tuple[Callable[[Matrix], Array], float]]:
    """For each k: the peer with the best C on a quarter of the rows, and the seconds that search and refit take."""
    X_fit, X_held, Y_fit, Y_held = train_test_split(X, Y, test_size=0.25, random_state=seed)
    scores, search = _timed(lambda: {C: per_label(X_fit, Y_fit, C)(X_held) for C in (0.1, 1, 10)})
    chosen = {k: max(scores, key=lambda C: rr.top_k_accuracy(Y_held, scores[C], k)) for k in KS}
    refits = {C: _timed(per_label, X, Y, C) for C in set(chosen.values())}
    return {k: (refits[C][0], search + refits[C][1]) for k, C in chosen.items()}


def _turn(name: str, seed: int) -> tuple[Any, list[str]]:
    """For each k: accuracy, precision and seconds, each ours and the peer's. And the losses chosen."""
    (X, Y, X_test, Y_test), figures, losses = load(name, seed), [], []
    for k, (peer, peer_seconds) in _tuned_peer(X, Y, seed).items():
        model, seconds = _timed(rr.TopKClassifier(k, random_state=seed).fit, X, Y)
        both = model.decision_function(X_test), peer(X_test)
        quality = [
            [100 * measure(Y_test, f, k) for f in both] for measure in (rr.top_k_accuracy, rr.precision_at_k)
        ]
        figures.append([*quality, [seconds, peer_seconds]])
        losses.append(model.loss_)
    return figures, losses


def _turns(name: str, count: int) -> tuple[Any, Any]:
    rr.TopKClassifier(random_state=0).fit(*(part[:300] for part in load(name)[:2]))  # compiles
    figures, losses = zip(*(_turn(name, SEED + turn) for turn in range(count)), strict=True)
    return np.array(figures), np.array(losses)


def tags(options: Namespace) -> None:
    """Means over k, and over the splits of the sets that come without one."""
    print(
        "| data | top-k accuracy, % | precision at k, % | seconds | our lead in accuracy, by k | losses chosen |"
    )
    for name in (*SMALL, *SETS):
        figures, losses = _turns(name, options.repeats if name in SMALL else 1)
        cells = " | ".join(f"{ours:.2f} / {theirs:.2f}" for ours, theirs in figures.mean(axis=(0, 1)))
        leads = (figures[:, :, 0, 0] - figures[:, :, 0, 1]).mean(axis=0)
        print(f"| {name} | {cells} | {leads.round(1)} | {' '.join(losses.ravel())} |", flush=True)


def tag_fits(options: Namespace) -> None:
    """One untuned `TKMLClassifier` against one fit of the peer at C = 1."""
    print("| data | k | loss chosen | top-k accuracy, % | the peer's |")
    for name in (*SMALL, *SETS[:2]):
        figures = []
        for seed in range(SEED, SEED + (options.repeats if name in SMALL else 1)):
            X, Y, X_test, Y_test = load(name, seed)
            model = rr.TKMLClassifier(random_state=seed).fit(X, Y)
            peer = rr.top_k_accuracy(Y_test, per_label(X, Y, 1.0)(X_test), model.k_)
            figures.append((model.score(X_test, Y_test), peer))
        ours, theirs = 100 * np.mean(figures, axis=0)
        print(f"| {name} | {model.k_} | {model.loss_} | {ours:.1f} | {theirs:.1f} |", flush=True)


def many_labels(options: Namespace) -> None:
    """Each fit in a process of its own, whose peak memory includes Python and the data."""
    for estimator in ("TKMLClassifier(loss='hinge')", "TKMLClassifier(loss='smooth')"):
        code = (
            "import resource, time, data, rankedrange as rr; X, Y = data.tags(4000, 2000, 5000); "
            f"began = time.process_time(); model = rr.{estimator}.set_params(random_state={SEED}).fit(X, Y); "
            "print(f'{time.process_time() - began:.0f} CPU s, gap {model.result_.gap:.3%},', "
            "f'{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB')"
        )
        print(f"{estimator}: ", end="", flush=True)
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)


CASES = {case.__name__: case for case in (tags, tag_fits, many_labels)}
