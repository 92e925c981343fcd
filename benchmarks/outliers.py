"""`RobustRegressor` beside its peers, R's `lmrob` among them."""

import itertools
import time
from argparse import Namespace

import numpy as np
import uncertainty
from data import Array
from lmrob import lmrob
from peers import has_robustbase, run_r
from sklearn.linear_model import HuberRegressor, LinearRegression, RANSACRegressor, TheilSenRegressor

import rankedrange as rr

SEEDS = range(101, 106)  # the method was not developed on these draws
TRIALS = 1152  # the most subsets that our search draws
_KNOWN = {
    "hbk": "1-10",
    "starsCYG": "11, 20, 30, 34",
    "wood": "4, 6, 8, 19",
    "telef": "15-20; 14 and 21 in part",
}


def _timed(model: object, X: Array, y: Array) -> tuple[Array, float]:
    began = time.process_time()
    model.fit(X, y)
    return getattr(model, "estimator_", model).coef_, time.process_time() - began


def regression(options: Namespace) -> None:
    """2,000 x 10 with unit noise: the distance to the true coefficients, and the CPU time; medians of 5 draws."""
    models = {
        "`RobustRegressor()`": rr.RobustRegressor(random_state=0),
        "`AoRRRegressor(m=0.45, alpha=0)`": rr.AoRRRegressor(m=0.45, alpha=0, random_state=0),
        "RANSAC": RANSACRegressor(max_trials=TRIALS, stop_probability=1, random_state=0),
        "Huber": HuberRegressor(max_iter=1000),
        "Theil-Sen": TheilSenRegressor(random_state=0),
        "least squares": LinearRegression(),
    }
    with_r, times = has_robustbase(), []
    print(
        "| outliers | share | good rows alone |",
        " | ".join([*models, *["`lmrob`"] * with_r]),
        "| our ratio |",
    )
    for kind, share in [("none", 0.0), *itertools.product(("in y", "leverage"), (0.1, 0.2, 0.3, 0.4))]:
        errors = []
        for seed in SEEDS:
            rng, bad = np.random.default_rng(seed), int(2000 * share)
            X, w = rng.normal(size=(2000, 10)), rng.normal(size=10)
            y = X @ w + rng.normal(size=2000)
            if kind == "leverage":
                X[:bad] += 10 * w / np.linalg.norm(w)
            else:
                y[:bad] += rng.normal(30, 10, size=bad)
            fits = [
                _timed(LinearRegression(), X[bad:], y[bad:]),
                *(_timed(model, X, y) for model in models.values()),
            ]
            fits += [lmrob(X, y)[1:]] if with_r else []
            errors.append([np.linalg.norm(coef - w) for coef, _ in fits])
            times.append([seconds for _, seconds in fits])
        medians = np.median(errors, axis=0)
        cells = " | ".join(f"{error:.3f}" for error in medians)
        print(f"| {kind} | {share:.0%} | {cells} | {medians[1] / medians[0]:.2f} |", flush=True)
    print(
        "| *time, ms* | |", " | ".join(f"{1000 * seconds:.0f}" for seconds in np.median(times, axis=0)), "| |"
    )


def _spoil(kind: str, X: Array, y: Array, rng: np.random.Generator) -> None:
    if kind == "y + 5 in 10%":
        y[:50] += 5
    elif kind == "y shuffled in 20%":
        y[:100] = rng.permutation(y[:100])
    elif kind == "a feature times 3 in 10%":
        X[:50, 0] *= 3
    else:
        X[:50] *= 10


def shading(options: Namespace) -> None:
    """Bad rows that shade into the good ones, on 500 x 3: the mean distance to the true coefficients in 10 draws."""
    with_r, w = has_robustbase(), np.array([2, -1, 1])
    print("| bad rows | ours | least squares |", "`lmrob` |" * with_r)
    for kind in (
        "y + 5 in 10%",
        "y shuffled in 20%",
        "a feature times 3 in 10%",
        "all features times 10 in 10%",
    ):
        errors = []
        for seed in range(SEEDS[0], SEEDS[0] + 10):
            rng = np.random.default_rng(seed)
            X = rng.normal(size=(500, 3))
            y = X @ w + rng.normal(size=500)
            _spoil(kind, X, y, rng)
            found = [
                model.fit(X, y).coef_ for model in (rr.RobustRegressor(random_state=0), LinearRegression())
            ]
            errors.append(
                np.linalg.norm(np.array(found + ([lmrob(X, y).coef] if with_r else [])) - w, axis=1)
            )
        print(f"| {kind} |", " | ".join(f"{error:.2f}" for error in np.mean(errors, axis=0)), "|", flush=True)


def classics(options: Namespace) -> None:
    """Four of robustbase's data sets, whose outliers are known. Rows count from 1."""
    if not has_robustbase():
        return
    print("| data | known outliers | set aside |")
    for name, known in _KNOWN.items():
        text = run_r(f"write.csv(robustbase::{name}, row.names = FALSE)")
        table = np.loadtxt(text.splitlines(), delimiter=",", skiprows=1)
        model = rr.RobustRegressor(random_state=0).fit(table[:, :-1], table[:, -1])
        print(f"| `{name}` | {known} | {', '.join(map(str, np.flatnonzero(model.outlier_mask_) + 1))} |")


CASES = {case.__name__: case for case in (regression, shading, classics)} | uncertainty.CASES
