"""Time, as ratios within one run. Contestants take turns, and each figure is a median over the turns."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import data
import numpy as np
import peers
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

import rankedrange as rr
from rankedrange._backends.sgd.run import Run

Contestant = Callable[[int], Any]  # given the turn's number, which is its seed


def race(contestants: dict[str, Contestant], repeats: int) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Each contestant's seconds and answers, by turn."""
    seconds, answers = {name: np.empty(repeats) for name in contestants}, {name: [] for name in contestants}
    for turn in range(repeats):
        for name, run in contestants.items():
            began = time.perf_counter()
            answers[name].append(run(turn))
            seconds[name][turn] = time.perf_counter() - began
    return seconds, answers


def ratio(seconds: dict[str, Any], ours: str, peer: str) -> str:
    times = f"{np.median(seconds[ours]):.3g} s / {np.median(seconds[peer]):.3g} s"
    return f"{ours} / {peer} = {np.median(seconds[ours] / seconds[peer]):.3g} ({times})"


def solver(kind: Any, X: Any, y: Any, *arguments: Any) -> Contestant:
    """Builds the problem and solves it at default settings. Compiles first, on a few rows."""
    rr.solve(kind(X[:3000], y[:3000], *arguments), "sgd", tol=0.1, random_state=0)
    return lambda seed: rr.solve(kind(X, y, *arguments), random_state=seed)


def against_long_run(problem: rr.AoRRProblem, results: list[rr.Result]) -> rr.Result:
    long = rr.solve(problem, tol=1e-7, random_state=0)
    excess = [result.objective / long.objective - 1 for result in results]
    print(
        f"  F = {results[0].objective:.5f}, long run {long.objective:.5f}: "
        f"median {np.median(excess):+.2%}, worst {max(excess):+.2%}",
        flush=True,
    )
    return long


def million(options: Namespace, correlated: bool) -> None:
    X, y = data.dense(1_000_000, correlated=correlated)
    ours = {loss: solver(rr.AoRRProblem, X, y, 0.5, 0.12, loss) for loss in ("logistic", "hinge")}
    seconds, answers = race(
        {**ours, "LogisticRegression": lambda _: LogisticRegression().fit(X, y)}, options.repeats
    )
    figure, peer = Figure(figsize=(10, 3.6), layout="constrained"), answers["LogisticRegression"][0]
    for loss, ax in zip(ours, figure.subplots(1, 2), strict=True):
        print(ratio(seconds, loss, "LogisticRegression"))
        problem, results = rr.AoRRProblem(X, y, 0.5, 0.12, loss), answers[loss]
        long, plain = against_long_run(problem, results), problem.objective(peer.coef_, peer.intercept_)
        times, values = peers.lbfgs(problem, np.zeros(101), seconds=30)
        if len(times) == 1:  # it could not leave zero, where all losses tie
            start = np.random.default_rng(0).normal(size=100) / (10 * X[:10_000].std(axis=0))
            times, values = peers.lbfgs(problem, np.append(start, 0), seconds=30)
        goal = 1.01 * min(long.objective, values.min(), *(result.objective for result in results))

        # Our clock includes building the problem, which the history's does not.
        clocks = [
            r.history.seconds + total - r.history.seconds[-1]
            for r, total in zip(results, seconds[loss], strict=True)
        ]
        reached = [
            c[r.history.objective <= goal].min(initial=np.inf) for c, r in zip(clocks, results, strict=True)
        ]
        mine, theirs = np.median(reached), times[values <= goal].min(initial=np.inf)
        verdict = (
            f"{theirs:.3g} s: {theirs / mine:.1f} x"
            if theirs < np.inf
            else f"not in {times[-1]:.3g} s: over {times[-1] / mine:.1f} x"
        )
        print(
            f"  within 1% of the best F: ours {mine:.3g} s, L-BFGS {verdict} (it ends at F = {values.min():.5f})"
        )
        print(f"  LogisticRegression's model has F = {plain:.5f}", flush=True)

        ax.loglog(clocks[0], results[0].history.objective, "o-", color="#0072B2", label="rankedrange")
        ax.loglog(times[1:], values[1:], "--", color="#D55E00", label="L-BFGS on F")
        ax.loglog(
            np.median(seconds["LogisticRegression"]), plain, "s", color="#009E73", label="LogisticRegression"
        )
        ax.axhline(long.objective, color="grey", linewidth=0.7, label="long run")
        ax.set(
            xlim=(0.1, 40),
            xlabel="seconds",
            ylabel="objective F",
            title=f"1,000,000 x 100, {'correlated, ' * correlated}{loss}",
        )
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(options.out / f"objective-{'correlated' if correlated else 'dense'}.png", dpi=90)


def kernel(options: Namespace) -> None:
    """One epoch with variance reduction, against an epoch of SGDClassifier less its fixed costs."""
    X, y = data.dense(1_000_000)
    rows, w = np.arange(len(y)), np.ones(100)
    for loss, theirs in (("logistic", "log_loss"), ("hinge", "hinge")):
        subproblem = rr.AoRRProblem(X, y, loss=loss).subproblem((0 * w, 0))
        run = Run(subproblem.objective, np.random.default_rng(0))
        start = run.begin(subproblem)
        stage = run.stage(start, rows, run.preconditioner(start, rows, 0.1), 0.1)
        stage.advance(1, 0.1)
        contestants: dict[str, Contestant] = {
            loss: lambda _, stage=stage: stage.advance(len(y) // stage.batch, 0.1),
            "one": lambda seed, theirs=theirs: SGDClassifier(
                theirs, max_iter=1, tol=None, random_state=seed
            ).fit(X, y),
            "three": lambda seed, theirs=theirs: SGDClassifier(
                theirs, max_iter=3, tol=None, random_state=seed
            ).fit(X, y),
            "X @ w": lambda _: X @ w,
        }
        seconds, _ = race(contestants, options.repeats)
        seconds["SGDClassifier"] = (seconds["three"] - seconds["one"]) / 2
        print(ratio(seconds, "SGDClassifier", loss), ratio(seconds, loss, "X @ w"), sep="; ")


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
    against_long_run(rr.AoRRProblem(X, y, 1.0, 0.12, "hinge", 1e-3), answers["ours"])


def mnist(options: Namespace) -> None:
    X, y, X_test, y_test = data.noisy_mnist()
    contestants = {
        "TKML": solver(rr.TKMLProblem, X, y, 1),
        "LogisticRegression": lambda _: LogisticRegression().fit(X, y),
    }
    seconds, answers = race(contestants, options.repeats)
    print(ratio(seconds, *contestants), f"F = {answers['TKML'][0].objective:.4f}", sep="; ")
    for name, models in answers.items():
        print(
            f"  {name} top-1:",
            *(f"{rr.top_k_accuracy(y_test, model.decision_function(X_test), 1):.2%}" for model in models),
        )


def phoneme(options: Namespace) -> None:
    X, y = rr.datasets.load("phoneme")
    X = scale(X)
    for backend in ("sgd", "exact"):  # compiles and imports
        start = rr.solve(rr.AoRRProblem(X, y), backend, random_state=0)

    def run(backend: str, seed: int) -> float:
        return rr.solve(rr.AoRRProblem(X, y, 3242, 540), backend, init=start, random_state=seed).objective

    seconds, answers = race({backend: partial(run, backend) for backend in ("exact", "sgd")}, options.repeats)
    print(
        f"{ratio(seconds, 'exact', 'sgd')}; F differs by at most {np.abs(np.subtract(*answers.values())).max():.1e}"
    )


def scaling(options: Namespace) -> None:
    X, y = data.dense(1_000_000)
    for loss in ("logistic", "hinge"):
        sizes = {
            f"{n:,} rows": solver(rr.AoRRProblem, X[:n], y[:n], 0.5, 0.12, loss) for n in (1_000_000, 100_000)
        }
        print(f"{loss}: {ratio(race(sizes, options.repeats)[0], *sizes)}")
        for matrix in (X, X.astype(np.float32)):
            run = solver(rr.AoRRProblem, matrix, y, 0.5, 0.12, loss)
            tracemalloc.start()
            run(0)
            print(
                f"  {matrix.dtype}: peak extra memory is {tracemalloc.get_traced_memory()[1] / matrix.nbytes:.1%} of X"
            )
            tracemalloc.stop()


def compilation(options: Namespace) -> None:
    code = (
        "import time, numpy as np, rankedrange as rr; X = np.random.default_rng(0).normal(size=(5000, 20)); "
        "began = time.perf_counter(); rr.solve(rr.AoRRProblem(X, X[:, 0] > 0, 0.5, 0.1), 'sgd'); "
        "print(f'{time.perf_counter() - began:.1f} s')"
    )
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first", "second"):
            print(f"first fit in the {name} process: ", end="", flush=True)
            subprocess.run(
                [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
            )


def small(options: Namespace) -> None:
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


def grid(options: Namespace) -> None:
    X, y = rr.datasets.load("monk")
    X, _, y, _ = train_test_split(scale(X), y, test_size=0.5, stratify=y, random_state=0)
    folds, cells = (
        StratifiedKFold(5, shuffle=True, random_state=0),
        {"k": [1.0, 0.5], "m": [0.0, 0.05, 0.1, 0.2], "alpha": [1e-2, 1e-4]},
    )

    def search(backend: str, seed: int) -> Any:
        return GridSearchCV(rr.AoRRClassifier(backend=backend, random_state=seed), cells, cv=folds).fit(X, y)

    contestants = {f"GridSearchCV, {backend}": partial(search, backend) for backend in ("auto", "sgd")}
    seconds, _ = race(
        {**contestants, "ours": lambda seed: rr.AoRRClassifierCV(cv=folds, random_state=seed).fit(X, y)},
        options.repeats,
    )
    print(*(ratio(seconds, name, "ours") for name in contestants), sep="\n")


CASES = {
    "dense": partial(million, correlated=False),
    "correlated": partial(million, correlated=True),
    **{
        case.__name__: case
        for case in (kernel, sparse, mnist, phoneme, scaling, compilation, small, boundary, grid)
    },
}
