"""Wide, sparse and L1 fits against the tools that users would pick for them, and the time either side of thresholds."""

from argparse import Namespace
from functools import partial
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
        rr.AoRRRegressor(m=0),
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


def _last_alike(method: Any, low: int, high: int) -> int | None:
    """The largest size from `low` on that gets the same `method` as `low`, unless `high` does too."""
    first = method(low)
    if method(high) == first:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if method(middle) == first else (low, middle)
    return low


def thresholds(options: Namespace) -> None:
    """Along each range of sizes, every place at which the default fit changes its method."""
    from rankedrange._backends import choice, costs
    from rankedrange._backends.sgd import batches, coordinate
    from rankedrange._data.whitening import is_diagonal

    def method(make: Any, size: int) -> tuple[Any, ...]:
        function = make(size).function
        name, diagonal = choice.fastest(function).name, is_diagonal(function.design, function.penalty)
        if name == "newton":
            return name, costs.Plan.cheapest(function).way, "diagonal" if diagonal else "whitened"
        return name, "batches" if batches.suit(function) else "coordinates" if coordinate.suit(
            function
        ) else "mini-batches"

    wide, tall, (words, labels) = data.spectra(1500, 1500), data.dense(100_000, 30), data.words("trec")
    ranges = {
        "ridge, 100 rows, columns": (
            lambda d: rr.AoRRProblem(wide[0][:100, :d], wide[1][:100], loss="squared"),
            20,
            1500,
        ),
        "ridge, 1,500 rows, columns": (
            lambda d: rr.AoRRProblem(wide[0][:, :d], wide[1], loss="squared"),
            20,
            1500,
        ),
        "hinge, 400 rows, columns": (
            lambda d: rr.AoRRProblem(wide[0][:400, :d], wide[1][:400] > 0, loss="hinge"),
            20,
            1500,
        ),
        "logistic, 30 columns, rows": (lambda n: rr.AoRRProblem(tall[0][:n], tall[1][:n]), 500, 100_000),
        "hinge, 30 columns, rows": (
            lambda n: rr.AoRRProblem(tall[0][:n], tall[1][:n], loss="hinge"),
            500,
            100_000,
        ),
        "hinge on text, rows": (lambda n: rr.AoRRProblem(words[:n], labels[:n], loss="hinge"), 50, 4700),
    }
    for name, (make, size, largest) in ranges.items():
        while (size := _last_alike(partial(method, make), size, largest)) is not None:
            fits = {
                f"{each}: {', '.join(method(make, each))}": lambda seed, each=each, make=make: rr.solve(
                    make(each), "fastest", random_state=seed
                )
                for each in (size + 1, size)
            }
            race(fits, 1)
            seconds, results = race(fits, options.repeats)
            gap = max(result.gap for side in results.values() for result in side)
            print(f"{name} {ratio(seconds, *fits)}; the widest gap {gap:.0e}", flush=True)
            size += 1


CASES = {case.__name__: case for case in (text, ridge, lasso, thresholds)}
