"""Fits that take milliseconds, where Python's share matters, and TKML on MNIST."""

from argparse import Namespace

import data
import numpy as np
import peers
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from timing import race, ratio, solver

import rankedrange as rr

SETS = ("monk", "australian_uci", "titanic", "splice", "phoneme")


def small(options: Namespace) -> None:
    """The paper's sets, standardised, and then synthetic ones."""
    real = {name: rr.datasets.load(name) for name in SETS}
    sets = {name: (scale(X), y) for name, (X, y) in real.items()}
    sets |= {"synthetic": data.dense(500, 30)}
    for name, (X, y) in sets.items():
        contestants = {
            f"{name}, {len(X)} x {X.shape[1]}": lambda seed, X=X, y=y: rr.AoRRClassifier(
                random_state=seed
            ).fit(X, y),
            "LogisticRegression": lambda _, X=X, y=y: LogisticRegression().fit(X, y),
        }
        race(contestants, 1)
        print(ratio(race(contestants, 5 * options.repeats)[0], *contestants), flush=True)


def lts(options: Namespace) -> None:
    """robustbase's sets. R times itself."""
    ratios, sums = [], []
    for X, y, h, their_sum, their_seconds in peers.lts_reg():
        fit = {
            "ours": lambda seed, X=X, y=y, h=h: rr.AoRRRegressor(
                m=len(y) - h, alpha=0, random_state=seed
            ).fit(X, y)
        }
        race(fit, 1)
        seconds, answers = race(fit, 3)
        ratios.append(np.median(seconds["ours"]) / their_seconds)
        sums.append([model.result_.objective * h / their_sum for model in answers["ours"]])
    print(f"ours / ltsReg: median {np.median(ratios):.2f} over {len(ratios)} sets")
    print(f"within 1.001 of its sum: {(np.array(sums) <= 1.001).sum(0)}; worst {np.max(sums, 0).round(4)}")


def mnist(options: Namespace) -> None:
    X, y, X_test, y_test = data.noisy_mnist()
    contestants = {
        "TKML": solver(rr.TKMLProblem, X, y, 1),
        "LogisticRegression": lambda _: LogisticRegression().fit(
            X, y
        ),  # which warns that it has not converged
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


CASES = {case.__name__: case for case in (small, lts, mnist)}
