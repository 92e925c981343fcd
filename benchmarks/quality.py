"""Accuracy on contaminated data. Settings are fixed here in advance; nothing is tuned on the test rows."""

import itertools
import warnings
from argparse import Namespace

import data
import dirty
import numpy as np
import outliers
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

import rankedrange as rr


def trimming(options: Namespace) -> None:
    """Top-k accuracy on clean test rows, over 5 splits, when training rows get the labels of a fair coin."""
    print("| data | k | corrupted | TKML | with early_stopping | with row_m |")
    for (name, k), share in itertools.product((("yeast", 5), ("scene", 2)), (0.1, 0.3)):
        scores, collapsed = np.empty((3, 5)), np.zeros(3, dtype=int)
        for seed in range(5):
            X, X_test, Y, Y_test = train_test_split(*rr.datasets.load(name), test_size=0.3, random_state=seed)
            scaler, bad = MinMaxScaler((-1, 1)).fit(X), round(share * len(Y))
            Y[:bad] = np.random.default_rng(seed).random(Y[:bad].shape) < 0.5
            for i, settings in enumerate(({}, {"early_stopping": True}, {"row_m": share})):
                model = rr.TKMLClassifier(k, 1e-2, loss="hinge", tol=1e-3, random_state=seed, **settings)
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


CASES = dirty.CASES | outliers.CASES | {case.__name__: case for case in (trimming, network)}
