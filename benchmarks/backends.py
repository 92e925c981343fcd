"""The backends against each other, and the parts that they are made of."""

import math
from argparse import Namespace
from functools import partial

import data
import numpy as np
import peers
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.preprocessing import scale
from timing import SEED, Contestant, race, ratio, solver

import rankedrange as rr

BACKENDS = ("exact", "newton", "sgd")


def backends(options: Namespace) -> None:
    """Convex problems on real data, at k = 0.7."""
    sets = [(name, True) for name in ("monk", "australian_uci", "phoneme", "titanic", "splice")]
    times, gaps = [], []
    for name, standardised in [*sets, ("australian_uci", False)]:
        X, y = rr.datasets.load(name)
        for loss in ("logistic", "hinge"):
            arguments = scale(X) if standardised else X, y, int(0.7 * len(y)), 0, loss, 1e-3
            problem = rr.AoRRProblem(*arguments)
            fits = {b: lambda seed, b=b, p=problem: rr.solve(p, b, random_state=seed) for b in BACKENDS}
            race(fits, 0 if times else 1)  # compiles and imports
            seconds, answers = race(fits, options.repeats)
            times.append([np.median(seconds[b]) for b in BACKENDS])
            gaps.append([answers[b][0].gap for b in BACKENDS])
    for i, backend in enumerate(BACKENDS):
        own, share = np.median(times, axis=0)[i], np.median([row[i] / row[0] for row in times])
        proven = f"gap median {np.median(gaps, 0)[i]:.0e}, worst {np.max(gaps, 0)[i]:.0e}"
        print(f"{backend}: median {own:.3f} s, {share:.3f} of exact; {proven}")


def verification(options: Namespace) -> None:
    X, y = data.dense(1_000_000)
    for loss in ("logistic", "hinge"):
        problem = rr.AoRRProblem(X, y, 0.5, 0.12, loss)
        result = rr.solve(problem, random_state=SEED)
        contestants: dict[str, Contestant] = {
            f"verify, {loss}": lambda _, problem=problem, result=result: rr.verify(problem, result),
            "LogisticRegression": lambda _: LogisticRegression().fit(X, y),
        }
        seconds, answers = race(contestants, 1)
        report = answers[f"verify, {loss}"][0]
        print(f"{ratio(seconds, *contestants)}; ok {report.ok}, complete {report.complete}", flush=True)


def own_loss(options: Namespace) -> None:
    X, y = data.dense(50_000, 50)
    own = rr.MarginLoss(lambda t: math.pow(max(1 - t, 0.0), 2), lambda t: -2 * max(1 - t, 0.0))
    fits = {
        name: solver(rr.AoRRProblem, X, y, 0.5, 0.12, loss)
        for name, loss in (("own", own), ("built in", "squared_hinge"))
    }
    seconds, answers = race(fits, 3 * options.repeats)
    apart = max(abs(a.objective / b.objective - 1) for a, b in zip(*answers.values(), strict=True))
    print(f"{ratio(seconds, *fits)}; F differs by at most {apart:.0e}")


def kernel(options: Namespace) -> None:
    """One epoch with variance reduction, against one of SGDClassifier. Each is half of what two more epochs take."""
    X, y = data.dense(1_000_000)
    for loss, theirs in (("logistic", "log_loss"), ("hinge", "hinge")):
        subproblem = rr.AoRRProblem(X, y, loss=loss).subproblem((np.zeros(100), 0))
        contestants: dict[str, Contestant] = {"X @ w": lambda _: X @ np.ones(100)}
        for epochs in (1, 3):
            ours, peer = rr.SGD(step=0.1, epochs=epochs), SGDClassifier(theirs, max_iter=epochs, tol=None)
            contestants[f"ours {epochs}"] = partial(ours.solve, subproblem, None)
            contestants[f"peer {epochs}"] = lambda seed, peer=peer: peer.set_params(random_state=seed).fit(
                X, y
            )
        seconds, _ = race(contestants, options.repeats)
        for name, side in ((loss, "ours"), ("SGDClassifier", "peer")):
            seconds[name] = (seconds[f"{side} 3"] - seconds[f"{side} 1"]) / 2
        print(ratio(seconds, "SGDClassifier", loss), ratio(seconds, loss, "X @ w"), sep="; ")


def dccp(options: Namespace) -> None:
    X, y = rr.datasets.load("monk")
    for loss in ("logistic", "hinge"):
        problem = rr.AoRRProblem(scale(X), y, 259, 43, loss, 1e-3)
        start = rr.solve(rr.AoRRProblem(scale(X), y, loss=loss, alpha=1e-3), "sgd", random_state=0)

        def run(name: str, seed: int, problem: rr.AoRRProblem = problem, start: rr.Result = start) -> float:
            if name == "dccp":
                return problem.objective(*peers.dccp(problem, start))
            return rr.solve(problem, name, init=start, random_state=seed).objective

        seconds, answers = race(
            {name: partial(run, name) for name in ("dccp", "exact", "sgd")}, options.repeats
        )
        print(f"Monk, {loss}: {ratio(seconds, 'dccp', 'exact')}; {ratio(seconds, 'dccp', 'sgd')}")
        print("  F:", ", ".join(f"{name} {np.median(values):.5f}" for name, values in answers.items()))


def boundary(options: Namespace) -> None:
    """The exact backend's time around the size at which `backend="auto"` leaves it."""
    for n, d in ((400, 5), (1600, 5), (570, 50), (6400, 5), (2280, 50)):
        X, y = data.dense(n, d)
        problems = {loss: rr.AoRRProblem(X, y, 0.5, 0.12, loss) for loss in ("logistic", "hinge")}
        contestants = {
            loss: lambda seed, p=p: rr.solve(p, "exact", random_state=seed) for loss, p in problems.items()
        }
        seconds, _ = race(contestants, options.repeats)
        print(
            f"{n} x {d}, size {n * (d + 20):,}:",
            ", ".join(f"{loss} {np.median(t):.2f} s" for loss, t in seconds.items()),
        )


CASES = {case.__name__: case for case in (backends, verification, own_loss, kernel, dccp, boundary)}
