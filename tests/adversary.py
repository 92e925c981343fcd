"""Try to fool `verify` on tiny problems, against enumeration: python tests/adversary.py [PROBLEMS [FIRST_SEED]].

F is the least of its pieces, one convex function for each choice of m rows, and cvxpy minimises each. A point has a way
down if a piece that equals F there has a lower minimum. Odd seeds draw from a few integers, so that losses tie heavily.
"""

import itertools
import sys
import warnings
from collections import Counter

import cvxpy as cp
import numpy as np

import rankedrange as rr

LOSSES = {
    "squared": lambda f, y: cp.square(f - y),
    "absolute": lambda f, y: cp.abs(f - y),
    "huber": lambda f, y: cp.huber(f - y),
    "hinge": lambda f, y: cp.pos(1 - cp.multiply(2 * y - 1, f)),
    "logistic": lambda f, y: cp.logistic(-cp.multiply(2 * y - 1, f)),
}
DOWN = 1.1e-3  # just above the verifier's default tolerance
ZERO = 1e-6  # what cvxpy resolves


class Case:
    """A problem, posed plainly, with weights or with limits by class, and its pieces."""

    def __init__(self, seed):
        rng, tied = np.random.default_rng(seed), seed % 2
        n, d, loss = rng.integers(5, 9), rng.integers(1, 3), str(rng.choice(list(LOSSES)))
        X = rng.integers(-1, 2, size=(n, d)) * 1.0 if tied else rng.normal(size=(n, d))
        y = rng.integers(3, size=n) * 1.0 if tied else X.sum(axis=1) + rng.standard_t(2, size=n)
        classifies, form = loss in ("hinge", "logistic"), rng.choice(["plain", "weights", "classes"])
        if classifies:
            y = rng.permutation(np.r_[0, 0, 1, 1, rng.integers(2, size=n - 4)])
        repeats = 1 + (np.arange(n) < 2) * (form == "weights")
        rows, m = np.repeat(np.arange(n), repeats), int(rng.integers(1, 3))
        limits = {0: 1, 1: m - 1} if classifies and form == "classes" else None
        k = int(rng.choice([len(rows), rng.integers(m + 1, len(rows) + 1)]))
        alpha, intercept = rng.choice([0.1, 0.01 * classifies]), bool(rng.integers(2))
        weights = repeats if form == "weights" else None
        self.rng = rng
        self.problem = rr.AoRRProblem(X, y, k, limits or m, loss, alpha, intercept, sample_weight=weights)

        self.size, self.theta = k - m, cp.Variable(d + intercept)
        self.losses = LOSSES[loss](
            np.column_stack([X, np.ones((n, int(intercept)))])[rows] @ self.theta, y[rows]
        )
        self.penalty = alpha / 2 * cp.sum_squares(self.theta[:d])
        asides = map(list, itertools.combinations(range(len(rows)), m))
        self.kept = [
            ~np.isin(np.arange(len(rows)), S) for S in asides if not limits or y[rows][S].sum() == m - 1
        ]
        kept, lam = cp.Parameter(len(rows), nonneg=True), cp.Variable(nonneg=True)
        piece = cp.Problem(cp.Minimize(lam + kept @ cp.pos(self.losses - lam) / self.size + self.penalty))
        self.minimisers = []
        for mask in self.kept:
            kept.value = mask * 1.0
            piece.solve("CLARABEL")
            self.minimisers.append(self.theta.value.copy())
        self.minima = np.array([self.pieces(theta)[i] for i, theta in enumerate(self.minimisers)])

    def pieces(self, theta):
        self.theta.value = theta
        losses, penalty = self.losses.value, self.penalty.value
        return np.array([np.sort(losses[kept])[-self.size :].mean() + penalty for kept in self.kept])

    def way_down(self, theta):
        """By which of the pieces that equal F: "none", "some" or "all"."""
        pieces = self.pieces(theta)
        F = pieces.min()
        lower = self.minima[pieces <= F * (1 + 1e-7)] < F * (1 - DOWN) - ZERO
        return "all" if lower.all() else "some" if lower.any() else "none"

    def verify(self, theta):
        d = self.problem.d
        return rr.verify(self.problem, (theta[:d], theta[d:].sum()))

    def reports_on_the_minimum(self):
        """On enumeration's, unless F is 0, which cvxpy misses by all of its F; and on that of `global_minimum`."""
        if self.minima.min() > ZERO:
            yield self.verify(self.minimisers[self.minima.argmin()])
        if self.problem.sample_weight is None and self.problem.class_m is None:
            best = rr.theory.global_minimum(self.problem, search="rows", verbose=False)
            assert best.status == "converged" and abs(best.objective - self.minima.min()) <= 10 * ZERO
            yield rr.verify(self.problem, best)

    def traps(self):
        """The points that a DCA can end at, which minimise a piece that equals F there. Those with a way down first."""
        ends = [
            t
            for t, least in zip(self.minimisers, self.minima, strict=True)
            if self.pieces(t).min() > least - ZERO
        ]
        return sorted(ends, key=lambda theta: self.way_down(theta) == "none")


def attack(seed):
    """Counts of what was tried. The keys that begin with FAULT must not occur."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        case, tally = Case(seed), Counter(problems=1)
        result = rr.solve(case.problem, "newton", init="random", random_state=seed)
    answer = np.append(result.coef, [result.intercept] * case.problem.fit_intercept)
    trap, sizes = case.traps()[0], 10.0 ** np.array([case.rng.uniform(-10, -7), case.rng.uniform(-7, 0)])
    perturbed = [
        base + size * case.rng.normal(size=len(base))
        for base, size in zip((trap, answer), sizes, strict=True)
    ]
    for theta in (trap, answer, *perturbed):
        report, down = case.verify(theta), case.way_down(theta)
        tally[
            f"way down by {down}: {'proved' if report.proved else 'unproved' if report.ok else 'fails'}"
        ] += 1
        tally["FAULT: proved, with a way down"] += report.proved and down != "none"
    if result.status == "converged":
        tally["FAULT: solve ends with a way down"] += case.way_down(answer) != "none"
        whole, bare = rr.verify(case.problem, result), case.verify(answer)
        tally["FAULT: two verdicts"] += (whole.ok, whole.proved) != (bare.ok, bare.proved)
    for report in case.reports_on_the_minimum():
        tally["FAULT: a global minimum is not ok"] += not report.ok
        tally[f"global minimum: {'proved' if report.proved else 'unproved'}"] += 1
    return +tally


if __name__ == "__main__":
    count, first = (int(word) for word in [*sys.argv[1:], *["1000", "0"][len(sys.argv) - 1 :]])
    total = Counter()
    for seed in range(first, first + count):
        total += (tally := attack(seed))
        if faults := [name for name in tally if name.startswith("FAULT")]:
            print(seed, *faults, flush=True)
    print(*(f"{number:6} {name}" for name, number in sorted(total.items())), sep="\n")
