"""Wide, sparse and L1 fits against the tools that users would pick for them."""

from argparse import Namespace
from typing import Any

import data
import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC
from timing import race, ratio

import rankedrange as rr


def _against(problem: rr.AoRRProblem, name: str, ours: Any, peer: Any, repeats: int) -> None:
    """Both are unfitted estimators of this problem."""
    X, y = problem.X, problem.y
    contestants = {
        name: lambda seed: ours.set_params(random_state=seed).fit(X, y),
        type(peer).__name__: lambda _: peer.fit(X, y),
    }
    race(contestants, 1)
    print(ratio(race(contestants, repeats)[0], *contestants), end="; ")
    values = (problem.objective(model.coef_, model.intercept_) for model in (ours, peer))
    print(
        "F {:.7g} against {:.7g};".format(*values),
        f"{ours.result_.backend}, gap {ours.result_.gap:.0e}",
        flush=True,
    )


def text(options: Namespace) -> None:
    """Real TF-IDF rows, the largest class against the rest. The peers' F shows that they have converged."""
    for name in ("trec", "hausa"):
        X, y = data.words(name)
        for alpha in (1e-4, 1e-6):
            C = 1 / (alpha * len(y))
            peers = {
                "hinge": LinearSVC(loss="hinge", C=C, max_iter=100_000),
                "logistic": LogisticRegression(C=C, solver="newton-cg"),
            }
            for loss, peer in peers.items():
                problem, ours = (
                    rr.AoRRProblem(X, y, loss=loss, alpha=alpha),
                    rr.AoRRClassifier(m=0, loss=loss, alpha=alpha),
                )
                _against(problem, f"{name}, {loss}, alpha={alpha:g}", ours, peer, 2 * options.repeats + 1)


def ridge(options: Namespace) -> None:
    X, y = data.spectra(200, 5000)
    _against(
        rr.AoRRProblem(X, y, loss="squared"),
        "200 x 5,000",
        rr.AoRRRegressor(m=0, alpha=1e-4),
        Ridge(alpha=1e-2),
        3 * options.repeats,
    )


def lasso(options: Namespace) -> None:
    import skglm

    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 1000))
    cases = {
        "10,000 x 1,000": (X, X[:, :20] @ rng.normal(size=20) + rng.normal(size=10_000), 0.1),
        "2,000 x 300, correlated": (*data.spectra(2000, 300), 1e-3),
    }
    for name, (X, y, alpha) in cases.items():
        problem = rr.AoRRProblem(X, y, loss="squared", alpha=alpha, l1_ratio=1)
        _against(
            problem,
            name,
            rr.AoRRRegressor(m=0, alpha=alpha, l1_ratio=1),
            skglm.Lasso(alpha=alpha / 2),
            options.repeats,
        )


CASES = {case.__name__: case for case in (text, ridge, lasso)}
