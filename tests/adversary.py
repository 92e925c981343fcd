"""Try to fool `verify` on tiny problems, against enumeration: python tests/adversary.py [PROBLEMS [FIRST_SEED]].

F is the least of its pieces, one convex function for each choice of m rows, and cvxpy minimises each. A point has a way
down if a piece that equals F there has a lower minimum. Odd seeds draw from a few integers, so that losses tie heavily.

Some forms hide their problem. One adds a constant to the losses, and one a huge constant to a loss that stays in the
range. The pieces are those of the plain problem, so neither can loosen what counts as a way down.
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
FORMS = ("plain", "weights", "classes", "spectrum", "groups", "custom", "offset", "gross")
DOWN = 1.1e-3  # just above the verifier's default tolerance
ZERO = 1e-6  # what cvxpy resolves
GROSS = 1e6


class Case:
    """A problem in one of the forms, and its pieces."""

    def __init__(self, seed):
        rng, tied, form = np.random.default_rng(seed), seed % 2, FORMS[seed // 2 % len(FORMS)]
        names = {"classes": ["hinge", "logistic"], "gross": ["absolute", "huber"]}.get(form, list(LOSSES))
        n, d, loss = rng.integers(5, 8), rng.integers(1, 3), str(rng.choice(names))
        X = rng.integers(-1, 2, size=(n, d)) * 1.0 if tied else rng.normal(size=(n, d))
        y = rng.integers(3, size=n) * 1.0 if tied else X.sum(axis=1) + rng.standard_t(2, size=n)
        if classifies := loss in ("hinge", "logistic"):
            y = rng.permutation(np.r_[0, 0, 1, 1, rng.integers(2, size=n - 4)])
        repeats = 1 + (np.arange(n) < 2) * (form == "weights")
        groups = np.r_[0:4, rng.integers(4, size=n - 4)] if form == "groups" else np.arange(n)
        means = np.eye(groups.max() + 1)[groups].T
        means = np.repeat(means / means.sum(axis=1, keepdims=True), repeats[: len(means)], axis=0)
        count, m = len(means), int(rng.integers(1, 3))
        k = int(rng.choice([count, rng.integers(m + 1, count + 1)]))
        alpha, intercept = rng.choice([0.1, 0.01 * classifies]), bool(rng.integers(2))
        self.rng, self.form, self.d, self.size = rng, form, d, k - m
        self.ranks = np.sort(rng.random(k - m) + 0.1)[::-1] if form == "spectrum" else np.ones(k - m)
        self.ranks /= self.ranks.sum()
        design = np.column_stack([X, np.ones((n, int(intercept)))])

        def terms(theta):
            return LOSSES[loss](design @ theta, y), alpha / 2 * cp.sum_squares(theta[:d])

        self.theta = cp.Variable(d + intercept)
        self.losses, self.penalty = terms(self.theta)
        self.losses = means @ self.losses
        asides = [[]] if form == "gross" else map(list, itertools.combinations(range(count), m))
        self.kept = [
            ~np.isin(np.arange(count), S) for S in asides if form != "classes" or y[S].sum() == m - 1
        ]
        if form in ("custom", "offset"):
            losses, penalty = terms(cp.Variable(d + intercept))
            unit, offset = (10 ** rng.uniform(-2, 2), rng.choice([-1e3, 1e3])) if form == "offset" else (1, 0)
            self.problem = rr.CustomProblem(unit * (losses + offset), k, m, unit * penalty)
        elif form == "gross":  # two rows whose losses add up to a constant, below m that are set aside
            far = GROSS * np.r_[1, -1, [10] * m]
            X, y = np.vstack([X, X[[0] * len(far)]]), np.r_[y, far]
            self.problem = rr.AoRRProblem(X, y, k + 2, m, loss, alpha * (k - m) / (k - m + 2), intercept)
        else:
            options = {
                "weights": {"sample_weight": repeats},
                "spectrum": {"spectrum": rr.Spectrum.from_weights(self.ranks)},
                "groups": {"groups": groups},
            }.get(form, {})
            limits = {0: 1, 1: m - 1} if form == "classes" else m
            self.problem = rr.AoRRProblem(X, y, k, limits, loss, alpha, intercept, **options)
        self.minimisers = list(self._minimisers())
        self.minima = np.array([self.pieces(theta)[i] for i, theta in enumerate(self.minimisers)])

    def _minimisers(self):
        """A falling spectrum is a sum of top sums."""
        kept, drops = cp.Parameter(len(self.kept[0]), nonneg=True), -np.diff(self.ranks, append=0)
        lams = {place: cp.Variable(nonneg=True) for place in np.flatnonzero(drops > 1e-12)}
        tops = [drops[i] * ((i + 1) * lam + kept @ cp.pos(self.losses - lam)) for i, lam in lams.items()]
        piece = cp.Problem(cp.Minimize(sum(tops) + self.penalty))
        for mask in self.kept:
            kept.value = mask * 1.0
            piece.solve("CLARABEL")
            yield self.theta.value.copy()

    def pieces(self, theta):
        self.theta.value = theta
        losses, penalty = self.losses.value, self.penalty.value
        return np.array(
            [np.sort(losses[kept])[::-1][: self.size] @ self.ranks + penalty for kept in self.kept]
        )

    def way_down(self, theta):
        """By which of the pieces that equal F: "none", "some" or "all".

        Where `verify` cannot know the losses' zero, or the usual loss, its scale may be a few times their F.
        """
        pieces = self.pieces(theta)
        F, down = pieces.min(), DOWN * (20 if self.form in ("custom", "offset", "gross") else 1)
        lower = self.minima[pieces <= F * (1 + 1e-7)] < F * (1 - down) - ZERO
        return "all" if lower.all() else "some" if lower.any() else "none"

    def verify(self, theta):
        is_custom = isinstance(self.problem, rr.CustomProblem)
        return rr.verify(self.problem, (theta, 0) if is_custom else (theta[: self.d], theta[self.d :].sum()))

    def reports_on_the_minimum(self):
        """On enumeration's, unless F is 0, which cvxpy misses by all of its F; and on that of `global_minimum`."""
        if self.minima.min() > ZERO:
            yield self.verify(self.minimisers[self.minima.argmin()])
        if self.form == "plain":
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
        result = rr.solve(case.problem, "fastest", init="random", random_state=seed)
    answer = np.append(result.coef, result.intercept)[: case.theta.size]
    trap, sizes = case.traps()[0], 10.0 ** np.array([case.rng.uniform(-10, -7), case.rng.uniform(-4, 0)])
    perturbed = [
        base + size * case.rng.normal(size=len(base))
        for base, size in zip((trap, answer), sizes, strict=True)
    ]
    for theta in (trap, *perturbed, answer):
        report, down = case.verify(theta), case.way_down(theta)
        tally[
            f"way down by {down}: {'proved' if report.proved else 'unproved' if report.ok else 'fails'}"
        ] += 1
        tally["FAULT: proved, with a way down"] += report.proved and down != "none"
    if result.status == "converged":
        tally["FAULT: solve ends with a way down"] += down != "none"
        whole = rr.verify(case.problem, result)
        tally["FAULT: two verdicts"] += (whole.ok, whole.proved) != (report.ok, report.proved)
    for report in case.reports_on_the_minimum():
        tally["global minimum: proved" if report.proved else "FAULT: a global minimum is not proved"] += 1
    return +tally


if __name__ == "__main__":
    count, first = (int(word) for word in [*sys.argv[1:], *["1000", "0"][len(sys.argv) - 1 :]])
    total = Counter()
    for seed in range(first, first + count):
        total += (tally := attack(seed))
        if faults := [name for name in tally if name.startswith("FAULT")]:
            print(seed, *faults, flush=True)
    print(*(f"{number:6} {name}" for name, number in sorted(total.items())), sep="\n")
