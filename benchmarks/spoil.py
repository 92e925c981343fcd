"""Real tables, split and then spoilt in known ways. Only training rows are spoilt."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from data import Array
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

TABLES = "chess german heart housevotes ionosphere mushroom penbased segment twonorm vehicle wisconsin"
KINDS = ("clean", "uniform", "one-sided", "confident", "cluster", "scattered")
LABELS_ONLY = KINDS[1:4]


class Split(NamedTuple):
    X: Array
    y: Array
    bad: Array  # a mask of the spoilt training rows
    X_test: Array
    y_test: Array


def load(name: str) -> tuple[Array, Array]:
    """One of those in RANKEDRANGE_DATA's tables/."""
    if not (folder := os.environ.get("RANKEDRANGE_DATA")):
        raise FileNotFoundError(f"RANKEDRANGE_DATA is not set, so {name} is not available")
    with np.load(Path(folder) / "tables" / f"{name}.npz") as file:
        return file["X"].astype(float), file["y"].astype(int)


def split(name: str, seed: int, most: int | None = 1500) -> Split:
    """60% of the rows, but at most `most`, for training; standardised on those."""
    X, y = load(name)
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=min(int(0.6 * len(y)), most or len(y)), stratify=y, random_state=seed
    )
    scaler = StandardScaler().fit(X)
    return Split(scaler.transform(X), y, np.zeros(len(y), dtype=bool), scaler.transform(X_test), y_test)


def flipped(clean: Split, share: float, rng: np.random.Generator) -> Split:
    """Each label, with this probability, becomes another at random."""
    n, classes = len(clean.y), clean.y.max() + 1
    bad = rng.random(n) < share
    return clean._replace(y=(clean.y + bad * rng.integers(1, classes, n)) % classes, bad=bad)


def spoilt(clean: Split, kind: str, seed: int) -> Split:
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    if kind == "clean":
        return clean
    if kind == "uniform":
        return flipped(clean, 0.2, rng)
    X, y, n = clean.X.copy(), clean.y.copy(), len(clean.y)
    model, rows = LogisticRegression(max_iter=5000).fit(X, y), rng.choice(n, n // 10, replace=False)
    if kind == "one-sided":
        rows = np.flatnonzero((y % 2 == 1) & (rng.random(n) < 0.3))
        y[rows] -= 1
    elif kind == "confident":
        scores = model.decision_function(X)
        scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
        margins = scores[np.arange(n), y] - scores.min(axis=1)
        rows = rng.choice(np.argsort(-margins)[: int(0.3 * n)], n // 10, replace=False)
        y[rows] = scores[rows].argmin(axis=1)
    elif kind == "cluster":
        X[rows] += 8 * model.coef_[-1] / np.linalg.norm(model.coef_[-1])
        y[rows] = 0
    else:
        X[rows] = 10 * rng.standard_t(3, X[rows].shape)
        y[rows] = rng.integers(y.max() + 1, size=len(rows))
    return clean._replace(X=X, y=y, bad=np.isin(np.arange(n), rows))
