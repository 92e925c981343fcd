"""The backends against each other."""

from argparse import Namespace

import numpy as np
from sklearn.preprocessing import scale
from timing import race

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


CASES = {"backends": backends}
