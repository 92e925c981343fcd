"""`RobustRegressor` beside its peers, R's `lmrob` among them."""

import itertools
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


def _coef(model: object, X: Array, y: Array) -> Array:
    return getattr(model.fit(X, y), "estimator_", model).coef_


def regression(options: Namespace) -> None:
    """2,000 x 10 with unit noise: the distance to the true coefficients, as medians of 5 draws."""
    models = {
        "`RobustRegressor()`": rr.RobustRegressor(random_state=0),
        "`AoRRRegressor(m=0.45, alpha=0)`": rr.AoRRRegressor(m=0.45, alpha=0, random_state=0),
        "RANSAC": RANSACRegressor(max_trials=TRIALS, stop_probability=1, random_state=0),
        "Huber": HuberRegressor(max_iter=1000),
        "Theil-Sen": TheilSenRegressor(random_state=0),
        "least squares": LinearRegression(),
    }
    with_r = has_robustbase()
    print("| outliers | share | good rows alone |", " | ".join([*models, *["`lmrob`"] * with_r]), "|")
    for kind, share in [("none", 0.0), *itertools.product(("in y", "leverage"), (0.2, 0.4))]:
        errors = []
        for seed in SEEDS:
            rng, bad = np.random.default_rng(seed), int(2000 * share)
            X, w = rng.normal(size=(2000, 10)), rng.normal(size=10)
            y = X @ w + rng.normal(size=2000)
            if kind == "leverage":
                X[:bad] += 10 * w / np.linalg.norm(w)
            else:
                y[:bad] += rng.normal(30, 10, size=bad)
            found = [_coef(LinearRegression(), X[bad:], y[bad:])]
            found += [_coef(model, X, y) for model in models.values()]
            found += [lmrob(X, y).coef] if with_r else []
            errors.append(np.linalg.norm(np.array(found) - w, axis=1))
        cells = " | ".join(f"{error:.3f}" for error in np.median(errors, axis=0))
        print(f"| {kind} | {share:.0%} | {cells} |", flush=True)


def _spoil(kind: str, X: Array, y: Array, rng: np.random.Generator) -> None:
    tenth = len(y) // 10
    if kind == "y + 5 in 10%":
        y[:tenth] += 5
    elif kind == "y shuffled in 20%":
        y[: 2 * tenth] = rng.permutation(y[: 2 * tenth])
    elif kind == "a feature times 3 in 10%":
        X[:tenth, 0] *= 3
    else:
        X[:tenth] *= 10


def mild_outliers(options: Namespace) -> None:
    """Mild outliers, with 3 features: the mean distance to the true coefficients in 10 draws."""
    with_r, w = has_robustbase(), np.array([2, -1, 1])
    print("| bad rows | rows | features' mean | ours | least squares |", "`lmrob` |" * with_r)
    for kind, n, mean in (
        ("y + 5 in 10%", 500, 0),
        ("y shuffled in 20%", 500, 0),
        ("all features times 10 in 10%", 500, 0),
        ("a feature times 3 in 10%", 500, 0),
        ("a feature times 3 in 10%", 500, 1),
        ("a feature times 3 in 10%", 150, 0),
    ):
        errors = []
        for seed in range(SEEDS[0], SEEDS[0] + 10):
            rng = np.random.default_rng(seed)
            X = rng.normal(mean, size=(n, 3))
            y = X @ w + rng.normal(size=n)
            _spoil(kind, X, y, rng)
            found = [
                model.fit(X, y).coef_ for model in (rr.RobustRegressor(random_state=0), LinearRegression())
            ]
            errors.append(
                np.linalg.norm(np.array(found + ([lmrob(X, y).coef] if with_r else [])) - w, axis=1)
            )
        cells = " | ".join(f"{error:.2f}" for error in np.mean(errors, axis=0))
        print(f"| {kind} | {n} | {mean} | {cells} |", flush=True)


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


CASES = {case.__name__: case for case in (regression, mild_outliers, classics)} | uncertainty.CASES
