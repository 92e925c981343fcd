"""A seeded generator of awkward problems, and what must hold of every backend's answers to them.

python tests/awkward.py FIRST LAST     runs those seeds, and counts the faults
"""

import collections
import signal
import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from helpers import losses_of_scores, rank_shares, zero_point

import rankedrange as rr

LOSSES = ["logistic", "hinge", "squared_hinge", "squared", "absolute", "huber", "pinball", "tkml"]
LAYOUTS = [np.asarray, np.asarray, np.asfortranarray, np.float32, sp.csr_array]


def _features(n, d, rng):
    """X as a user would have it, and tame columns that the target depends on."""
    U = rng.normal(size=(n, d))
    X = U.copy()
    for kind in rng.choice(11, rng.integers(4), replace=False):
        i, j = rng.integers(d, size=2)
        if kind == 0:  # heavy tails
            X[:, i] = np.exp(3 * U[:, i]) if rng.random() < 0.5 else U[:, i] / rng.normal(size=n)
        elif kind == 1:  # a rare dummy
            X[:, i] = U[:, i] = np.arange(n) < rng.integers(1, 4)
        elif kind == 2:  # start and end times
            X[:, i] = 1.7e9 + 1e8 * rng.random(n)
            X[:, j] = X[:, i] + 10 * U[:, j]
        elif kind == 3:  # ids
            X[:, i] = 10.0 ** rng.integers(3, 13) + np.arange(n)
        elif kind == 4:  # a code for "missing"
            X[rng.random(n) < rng.choice([0.01, 0.1]), i] = rng.choice([-999, 999_999, 99_999_999])
        elif kind == 5:  # duplicate rows
            rows = rng.integers(max(n // 5, 2), size=n)
            X, U = X[rows], U[rows]
        elif kind == 6:  # collinear, or constant
            X[:, i] = 3 * X[:, j] + 1 if i != j else 7.7
        elif kind == 7:  # powers of a year
            year = rng.uniform(1990, 2025, (n, 1))
            powers = np.arange(1, min(d, 4) + 1)
            X[:, powers - 1], U[:, powers - 1] = year**powers, ((year - 2007) / 17) ** powers
        elif kind == 8:  # units
            X = X * 10.0 ** rng.uniform(-6, 6, d)
        elif kind == 9:  # mostly zeros
            mask = rng.random((n, d)) < 0.3
            X, U = X * mask, U * mask
        else:  # one-hot, with every level
            X[:, :3] = U[:, :3] = np.eye(3)[rng.integers(3, size=n)][:, :d]
    return X, U


def _words(n, d, rng):
    """TF-IDF rows whose words follow Zipf's law."""
    lengths = rng.integers(3, 30, size=n)
    words = (d ** rng.random(lengths.sum())).astype(int) - 1
    X = sp.csr_array((np.ones(len(words)), (np.repeat(np.arange(n), lengths), words)), (n, d))
    X = X * (1 + np.log((n + 1) / ((X > 0).sum(axis=0) + 1)))
    return sp.csr_array(X / np.sqrt((X * X).sum(axis=1))[:, None])


def _large_features(rng):
    """Tall, wide, sparse or of low rank. Sizes are even on a log scale, up to 200,000 rows or 20,000 columns."""
    kind = rng.choice(["tall", "wide", "square", "words"])
    if kind == "tall":
        n = int(2000 * 100 ** rng.random())
        return _features(n, int((4e5 / n) ** rng.random()) + 1, rng)
    if kind == "words":
        X = _words(int(100 * 100 ** rng.random()), int(200 * 100 ** rng.random()), rng)
        return X, 3 * X
    d = int(50 * (400 if kind == "wide" else 10) ** rng.random())
    n = d + rng.integers(-20, 20) if kind == "square" else int(15 * min(d / 20, 3e4 / d + 1) ** rng.random())
    rank, noise = rng.choice([3, 10, 30]), rng.choice([0, 0.05, 1])
    smooth = rng.normal(size=(rank, d)).cumsum(axis=1) / np.sqrt(d)  # as spectra are
    U = rng.normal(size=(n, rank)) @ smooth / np.sqrt(rank) + noise * rng.normal(size=(n, d))
    return U * 10.0 ** rng.integers(-1, 3) + rng.choice([0, 8]), U / np.sqrt(d)


def _large(rng):
    (X, U), loss = _large_features(rng), rng.choice(LOSSES[:-1]).item()
    (n, d), classes = X.shape, rng.choice([2, 2, 2, 3, 8])
    scores = U @ rng.normal(size=(d, classes)) + rng.choice([0.01, 1]) * rng.standard_t(3, size=(n, classes))
    if loss not in LOSSES[:3]:
        y = scores[:, 0]
    else:
        y = np.append([0, 1], scores[2:, : classes if n * classes < 50_000 else 2].argmax(axis=1))
    if rng.random() < 0.2:  # sorted by the target
        X, y = X[np.argsort(y)], np.sort(y)
    k, m, alpha = rng.choice([1, 1, 0.7]), rng.choice([0, 0, 0.05]), rng.choice([1e-6, 1e-4, 1e-4, 1e-2])
    weights = rng.gamma(2, size=n) if rng.random() < 0.15 else None
    return rr.AoRRProblem(
        X, y, k, m, loss, alpha, l1_ratio=rng.choice([0, 0, 0, 0.5, 1]), sample_weight=weights
    )


def generate(seed):
    """Every fifth problem is large."""
    rng = np.random.default_rng(seed)
    if seed % 5 == 4:
        return _large(rng)
    n, loss = int(5 * 400 ** rng.random()), rng.choice(LOSSES).item()
    d = n + rng.integers(1, 30) if n < 60 and rng.random() < 0.25 else int(25 ** rng.random())
    X, U = _features(n, d, rng)
    X, classes = LAYOUTS[rng.integers(len(LAYOUTS))](X), 3 if loss == "tkml" or rng.random() < 0.2 else 2
    scores = U @ rng.normal(size=(d, classes)) + rng.choice([0, 0.01, 1]) * rng.standard_t(
        3, size=(n, classes)
    )
    m = 0 if rng.random() < 0.6 else int(rng.choice([1, 0.1 * n, 0.4 * n]))
    k = int(rng.choice([n, n, n, m + 1, (m + n + 1) // 2, n - 1]))
    alpha, fit_intercept = rng.choice([0, 0, 1e-8, 1e-4, 1e-4, 1e-2, 1]), rng.random() < 0.85
    if loss == "tkml":
        Y = scores > 0.3
        Y[0, 0] = True
        return rr.TKMLProblem(X, Y, rng.integers(1, 3), alpha, fit_intercept, row_m=m)
    if loss in LOSSES[:3]:
        y = np.append([0, 1], scores.argmax(axis=1)[2:])
    else:
        y = scores[:, 0] * rng.choice([1e-6, 1, 1, 1e6]) + rng.choice([0, 0, 1e3, 1e9]) * fit_intercept
    return rr.AoRRProblem(
        X, y, k, m, loss, alpha, fit_intercept, quantile=0.8, l1_ratio=rng.choice([0] * 5 + [0.5, 1])
    )


class Fit(NamedTuple):
    result: rr.Result
    warned: bool
    seconds: float


def is_convex(problem):
    return isinstance(problem, rr.AoRRProblem) and problem.m == 0


def backends(problem):
    """On a small problem, all that take it."""
    scores = zero_point(problem)[1].size
    if problem.n * scores * (problem.d + 20) > 100_000 or problem.d > 100:
        return "fastest", "sgd"
    has_kinks = (
        problem.loss in ("hinge", "absolute", "huber", "pinball") or problem.alpha * problem.l1_ratio > 0
    )
    newton = [] if problem.loss == "hinge" and scores > 1 else ["newton"]
    return "exact", *newton, "sgd", *([] if has_kinks else ["lbfgs"])


def fits(problem, seed):
    """By backend. Any warning but the package's own is an error."""
    found = {}
    for backend in backends(problem):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("error")
            warnings.simplefilter("always", rr.RankedRangeWarning)
            began = time.process_time()
            found[backend] = Fit(
                rr.solve(problem, backend, random_state=seed), bool(said), time.process_time() - began
            )
    return found


def rounding(problem, result):
    """The change in F if each score is off by 1e-15 of the terms that it sums."""
    X, coef, intercept = problem.X.astype(float), result.coef, result.intercept
    scores, error = X @ coef.T + intercept, 1e-15 * (abs(X) @ abs(coef.T) + abs(intercept))
    if coef.ndim == 2:
        error[:, 1::2] *= -1  # a common shift may change nothing
    losses, *moved = (losses_of_scores(problem, scores + sign * error) for sign in (0, 1, -1))
    return rank_shares(problem, losses) @ abs(moved - losses).max(axis=0)


def floor(problem, results):
    """Differences in F that mean nothing: rounding, and 1e-9 where no penalty keeps F from nearing 0 for ever."""
    may_vanish = problem.loss in LOSSES[:3] and problem.alpha == 0
    return 4 * max(rounding(problem, result) for result in results) + (1e-9 if may_vanish else 1e-100)


def faults(problem, found):
    results = [fit.result for fit in found.values()]
    noise, best = floor(problem, results), min(result.objective for result in results)
    for backend, (result, warned, _) in found.items():
        if result.history.objective[-1] != result.objective or (np.diff(result.history.objective) > 0).any():
            yield f"{backend}: a false history"
        if is_convex(problem) and not warned and result.objective > 1.01 * best + noise:
            yield f"{backend}: too high, in silence"
        if "returned a worse point" in result.message:
            yield f"{backend}: a step up"
        if result.status == "converged" and not warned and not result.gap <= 0.01:
            yield f"{backend}: unproved, in silence"
        if not np.isnan(result.gap):
            subproblem = problem.subproblem(result)
            reached = min(subproblem.value(other.coef, other.intercept) for other in results)
            if result.objective * (1 - result.gap) > reached * (1 + 1e-9) + noise:
                yield f"{backend}: a false bound"


def _give_up(*_):
    raise TimeoutError("a minute of processor time")


def main(first, last):
    counts = collections.Counter()
    signal.signal(signal.SIGVTALRM, _give_up)
    for seed in range(first, last):
        problem = generate(seed)
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, 60)
            found = fits(problem, seed)
        except Exception as error:
            print(seed, problem, repr(error), flush=True)
            counts["exception"] += 1
            continue
        events = list(faults(problem, found))
        for backend, (result, warned, seconds) in found.items():
            counts[f"{backend}: fits"] += 1
            counts[f"{backend}: any warning"] += warned
            counts[f"{backend}: seconds"] += seconds
            counts[f"{backend}: proven"] += result.gap <= 1e-6
            counts[f"{backend}: relieved"] += "took the last steps" in result.message
            events += [f"{backend}: {result.status}"] * (result.status in ("solver_failed", "max_iter"))
            events += [f"{backend}: unproved"] * ("unproved" in result.message)
            events += [f"{backend}: over 10 s"] * (seconds > 10)
        if events:
            values = " ".join(f"{fit.result.objective:.6g}" for fit in found.values())
            print(seed, problem, events, values, flush=True)
        counts.update(events)
    print(*(f"{name}: {count:.0f}" for name, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
