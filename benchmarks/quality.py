"""Accuracy on contaminated data. Settings are fixed here in advance; nothing is tuned on the test rows."""

import itertools
import time
import warnings
from argparse import Namespace

import data
import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.linear_model import (
    HuberRegressor,
    LinearRegression,
    LogisticRegression,
    RANSACRegressor,
    TheilSenRegressor,
)
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import rankedrange as rr


def _plant(X: data.Array, y: data.Array, clean: Pipeline, count: int, distance: float) -> None:
    """Move the first rows deep into their own class, in standardised units, and give them the next label."""
    W = clean[1].coef_
    directions = (np.vstack([-W, W]) if len(W) == 1 else W)[y[:count]]
    X[:count] += distance * directions / np.linalg.norm(directions, axis=1, keepdims=True) * clean[0].scale_
    y[:count] = (y[:count] + 1) % len(clean.classes_)


def planted(options: Namespace) -> None:
    """Test error when 10 or 20% of the training rows are moved 10 or 100 units and mislabelled; 2 splits each."""
    X = np.random.default_rng(0).normal(size=(10_000, 20))
    sets = {"synthetic": (X, (X.sum(axis=1) > 0).astype(int))}
    sets |= {name: rr.datasets.load(name) for name in ("australian_uci", "phoneme", "splice")}
    sets |= {
        name: getattr(datasets, f"load_{name}")(return_X_y=True)
        for name in ("breast_cancer", "wine", "digits")
    }
    print("| data | LR, clean | LR | AoRR | worst gap | found |")
    for name, (rows, labels) in sets.items():
        runs = []
        for seed, (_, share, distance) in enumerate(itertools.product(range(2), (0.1, 0.2), (10, 100))):
            X, X_test, y, y_test = train_test_split(
                rows, labels, test_size=0.5, stratify=labels, random_state=seed
            )
            clean, count = (
                make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y),
                int(share * len(y)),
            )
            _plant(X, y, clean, count, distance)
            ours = rr.AoRRClassifier(m=int(1.2 * count), random_state=0).fit(X, y)
            errors = [1 - model.score(X_test, y_test) for model in (clean, clone(clean).fit(X, y), ours)]
            runs.append([*errors, errors[2] - errors[0], ours.outlier_mask_[:count].mean()])
        figures = 100 * np.array(
            [*np.mean(runs, axis=0)[:3], np.max(runs, axis=0)[3], np.mean(runs, axis=0)[4]]
        )
        print(f"| {name} |", " | ".join(f"{figure:.1f}" for figure in figures), "|", flush=True)


def regression(options: Namespace) -> None:
    """2,000 x 10 with unit noise: the distance to the true coefficients, and the time; medians of 5 draws."""
    models = {
        "AoRR, m=0.45": rr.AoRRRegressor(m=0.45, alpha=0, random_state=0),
        "Huber": HuberRegressor(),
        "RANSAC": RANSACRegressor(random_state=0),
        "Theil-Sen": TheilSenRegressor(random_state=0),
        "least squares": LinearRegression(),
    }
    print("| outliers | share |", " | ".join(models), "|")
    for kind, share in [("none", 0.0), *itertools.product(("in y", "leverage"), (0.1, 0.2, 0.3, 0.4))]:
        figures = np.empty((5, len(models), 2))
        for seed, row in enumerate(figures):
            rng, bad = np.random.default_rng(seed), int(2000 * share)
            X, w = rng.normal(size=(2000, 10)), rng.normal(size=10)
            y = X @ w + rng.normal(size=2000)
            if kind == "leverage":
                X[:bad] += 10 * w / np.linalg.norm(w)
            else:
                y[:bad] += rng.normal(30, 10, size=bad)
            for model, cell in zip(models.values(), row, strict=True):
                began = time.perf_counter()
                coef = getattr(model.fit(X, y), "estimator_", model).coef_
                cell[:] = np.linalg.norm(coef - w), time.perf_counter() - began
        cells = (f"{error:.2f} ({1000 * seconds:.0f} ms)" for error, seconds in np.median(figures, axis=0))
        print(f"| {kind} | {share:.0%} |", " | ".join(cells), "|", flush=True)


def trimming(options: Namespace) -> None:
    """Top-k accuracy on clean test rows, over 5 splits, when training rows get the labels of a fair coin."""
    print("| data | k | corrupted | TKML | with early_stopping | with row_m |")
    for (name, k), share in itertools.product((("yeast", 5), ("scene", 2)), (0.1, 0.2, 0.3)):
        scores, collapsed = np.empty((3, 5)), np.zeros(3, dtype=int)
        for seed in range(5):
            X, X_test, Y, Y_test = train_test_split(*rr.datasets.load(name), test_size=0.3, random_state=seed)
            scaler, bad = MinMaxScaler((-1, 1)).fit(X), round(share * len(Y))
            Y[:bad] = np.random.default_rng(seed).random(Y[:bad].shape) < 0.5
            for i, settings in enumerate(({}, {"early_stopping": True}, {"row_m": share})):
                model = rr.TKMLClassifier(k, 1e-2, tol=1e-3, random_state=seed, **settings)
                with warnings.catch_warnings(action="ignore", category=rr.CollapseWarning):
                    model.fit(scaler.transform(X), Y)
                scores[i, seed] = 100 * model.score(scaler.transform(X_test), Y_test)
                collapsed[i] += model.result_.status == "collapsed"
        cells = (
            f"{row.mean():.1f} ± {row.std(ddof=1):.1f}" + f" ({count} collapsed)" * bool(count)
            for row, count in zip(scores, collapsed, strict=True)
        )
        print(f"| {name} | {k} | {share:.0%} |", " | ".join(cells), "|", flush=True)


def network(options: Namespace) -> None:
    """A 784-256-10 network on MNIST with 40% noise: clean test accuracy after 2 + 10 epochs."""
    import torch

    from rankedrange.torch import AoRRLoss, TKMLLoss

    X, y, X_test, y_test = map(torch.as_tensor, data.noisy_mnist())
    entropy = torch.nn.functional.cross_entropy
    losses = {
        "cross-entropy": entropy,
        "AoRR, m=0.2": lambda scores, labels: AoRRLoss(1.0, 0.2)(entropy(scores, labels, reduction="none")),
        "TKML, k=1": TKMLLoss(1),
    }
    for name, loss in losses.items():
        accuracies = []
        for seed in range(options.repeats):
            torch.manual_seed(seed)
            model = torch.nn.Sequential(torch.nn.Linear(784, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10))
            optimiser = torch.optim.Adam(model.parameters(), 1e-3)
            for epoch in range(12):
                for rows in torch.randperm(len(y)).split(256):
                    optimiser.zero_grad()
                    (entropy if epoch < 2 else loss)(model(X[rows]), y[rows]).backward()
                    optimiser.step()
            accuracies.append(100 * (model(X_test).argmax(dim=1) == y_test).float().mean().item())
        print(f"{name}: {np.mean(accuracies):.1f}% (runs: {np.round(accuracies, 1).tolist()})", flush=True)


CASES = {case.__name__: case for case in (planted, regression, trimming, network)}
