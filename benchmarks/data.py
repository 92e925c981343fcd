"""The benchmarks' data."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

import rankedrange as rr

Array = NDArray[Any]
_SEED = 100  # the solver was developed on data from lower seeds


def _labels(X: Any, rng: np.random.Generator) -> tuple[Array, Array]:
    clean = X @ rng.normal(size=X.shape[1]) > 0
    return clean ^ (rng.random(len(clean)) < 0.1), clean


def dense(n: int, d: int = 100, correlated: bool = False) -> tuple[Array, Array]:
    """Gaussian features and linear labels, 10% flipped. If correlated: condition number 1e4, then scales 0.1 to 10."""
    rng = np.random.default_rng(_SEED)
    X = rng.standard_normal((n, d))
    if correlated:
        X = X @ (np.logspace(0, -2, d)[:, None] * np.linalg.qr(rng.normal(size=(d, d)))[0])
    y = _labels(X, rng)[0]
    if correlated:
        X *= np.logspace(-1, 1, d)
    return X, y


def sparse(n: int, d: int, held_out: int, per_row: int = 50) -> tuple[Any, Array, Any, Array]:
    """Standard normal non-zeros. The held-out labels are not flipped."""
    rng, rows = np.random.default_rng(_SEED), n + held_out
    X = sp.csr_matrix(
        (
            rng.normal(size=per_row * rows),
            rng.integers(d, size=per_row * rows),
            per_row * np.arange(rows + 1),
        ),
        (rows, d),
    )
    X.sum_duplicates()
    y, clean = _labels(X, rng)
    return X[:n], y[:n], X[n:], clean[n:]


def tags(n: int, d: int, labels: int) -> tuple[Any, Any]:
    """Three labels a row, with a long tail. Each brings 4 of its own 10 words, and 8 more words are random."""
    rng, rows = np.random.default_rng(_SEED), np.arange(n)[:, None]
    chances = 1 / (10 + np.arange(labels))
    chosen, own = rng.choice(labels, (n, 3), p=chances / chances.sum()), rng.integers(d, size=(labels, 10))
    words = np.hstack(
        [own[chosen.repeat(4, axis=1), rng.integers(10, size=(n, 12))], rng.integers(d, size=(n, 8))]
    )
    X, Y = (
        sp.csr_array((np.ones(each.size), ((rows + 0 * each).ravel(), each.ravel())), (n, width)).sign()
        for each, width in ((words, d), (chosen, labels))
    )
    return X, Y


def noisy_mnist() -> tuple[Array, Array, Array, Array]:
    """float32, with 40% asymmetric noise in the training labels."""
    X, y = rr.datasets.load("mnist")
    X = X.astype(np.float32) / 255
    return X[:60_000], rr.datasets.flip_digits(y[:60_000], 0.4, _SEED), X[60_000:], y[60_000:]


def spectra(n: int, d: int) -> tuple[Array, Array]:
    """Columns driven by five factors, and a linear target."""
    rng = np.random.default_rng(_SEED)
    X = 0.05 * rng.normal(size=(n, d)) + rng.normal(size=(n, 5)) @ rng.normal(size=(5, d)) / 5**0.5
    return X, X[:, :5] @ [3, -2, 1, 2, -1] + 0.1 * rng.normal(size=n)


def words(name: str) -> tuple[Any, Array]:
    """TF-IDF rows of a set with real wrong labels, and whether each was given the commonest one."""
    with np.load(Path(os.environ.get("RANKEDRANGE_DATA", "")) / "noisy" / f"{name}.npz") as file:
        parts = (file[f"X_train_{part}"] for part in ("data", "indices", "indptr"))
        X, given = sp.csr_matrix(tuple(parts), tuple(file["X_train_shape"]), dtype=float), file["given"]
    return X, given == np.bincount(given).argmax()
