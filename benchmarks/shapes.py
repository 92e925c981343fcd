"""Small, wide, sparse and L1 fits, and MNIST, against the tools that users would pick for them."""

from argparse import Namespace
from typing import Any

import data
import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC
from timing import excess, race, ratio, solver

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


def small(options: Namespace) -> None:
    """The paper's sets, standardised."""
    for name in ("monk", "australian_uci", "titanic", "splice", "phoneme"):
        X, y = rr.datasets.load(name)
        X = scale(X)
        contestants = {
            f"{name}, {len(X)} x {X.shape[1]}": lambda seed, X=X, y=y: rr.AoRRClassifier(
                random_state=seed
            ).fit(X, y),
            "LogisticRegression": lambda _, X=X, y=y: LogisticRegression().fit(X, y),
        }
        race(contestants, 1)
        print(ratio(race(contestants, 5 * options.repeats)[0], *contestants), flush=True)


def wide(options: Namespace) -> None:
    for d in (1000, 5000):
        X, y = data.dense(5000, d)
        contestants = {
            f"5000 x {d}": solver(rr.AoRRProblem, X, y, 0.5, 0.12),
            "LogisticRegression": lambda _, X=X, y=y: LogisticRegression().fit(X, y),
        }
        seconds, answers = race(contestants, options.repeats)
        print(
            ratio(seconds, *contestants),
            excess(rr.AoRRProblem(X, y, 0.5, 0.12), ours=answers[f"5000 x {d}"]),
            sep="; ",
        )


def sparse(options: Namespace) -> None:
    X, y, X_test, y_test = data.sparse(200_000, 50_000, 20_000)
    svms = {
        "LinearSVC()": LinearSVC(),
        "LinearSVC(hinge, same penalty)": LinearSVC(loss="hinge", C=1 / (1e-3 * len(y))),
    }
    contestants = {name: lambda _, svm=svm: svm.fit(X, y) for name, svm in svms.items()}
    seconds, answers = race(
        {"ours": solver(rr.AoRRProblem, X, y, 1.0, 0.12, "hinge", 1e-3), **contestants}, options.repeats
    )
    accuracy = np.median(
        [np.mean((result.decision_function(X_test) > 0) == y_test) for result in answers["ours"]]
    )
    for name, svm in svms.items():
        print(
            f"{ratio(seconds, 'ours', name)}; accuracy {accuracy:.1%} against {svm.score(X_test, y_test):.1%}"
        )
    print(excess(rr.AoRRProblem(X, y, 1.0, 0.12, "hinge", 1e-3), ours=answers["ours"]))


def mnist(options: Namespace) -> None:
    X, y, X_test, y_test = data.noisy_mnist()
    contestants = {
        "TKML": solver(rr.TKMLProblem, X, y, 1),
        "LogisticRegression": lambda _: LogisticRegression().fit(X, y),  # it warns that it has not converged
        "newton-cg": lambda _: LogisticRegression(solver="newton-cg").fit(X, y),
    }
    seconds, answers = race(contestants, options.repeats)
    print(*(ratio(seconds, "TKML", peer) for peer in list(contestants)[1:]), sep="\n")
    print("  F:", [round(result.objective, 4) for result in answers["TKML"]])
    for name, models in answers.items():
        print(
            f"  {name} top-1:",
            *(f"{rr.top_k_accuracy(y_test, model.decision_function(X_test), 1):.2%}" for model in models),
        )


CASES = {case.__name__: case for case in (small, wide, ridge, lasso, text, sparse, mnist)}
