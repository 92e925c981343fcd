"""`RobustRegressor` beside its peers, R's `lmrob` among them."""

import itertools
import time
from argparse import Namespace

import numpy as np
import uncertainty
from data import Array
from peers import has_robustbase, lmrob, run_r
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
    began = time.perf_counter()
    model.fit(X, y)
    return getattr(model, "estimator_", model).coef_, time.perf_counter() - began


def regression(options: Namespace) -> None:
    """2,000 x 10 with unit noise: the distance to the true coefficients, and the time; medians of 5 draws."""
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
            fits += [lmrob(X, y)] if with_r else []
            errors.append([np.linalg.norm(coef - w) for coef, _ in fits])
            times.append([seconds for _, seconds in fits])
        medians = np.median(errors, axis=0)
        cells = " | ".join(f"{error:.3f}" for error in medians)
        print(f"| {kind} | {share:.0%} | {cells} | {medians[1] / medians[0]:.2f} |", flush=True)
    print(
        "| *time, ms* | |", " | ".join(f"{1000 * seconds:.0f}" for seconds in np.median(times, axis=0)), "| |"
    )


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


CASES = {case.__name__: case for case in (regression, classics)} | uncertainty.CASES
