"""Spectra and groups: their time against scikit-learn and cvxpy, and the bad annotators of a real crowd."""

import os
from argparse import Namespace
from pathlib import Path

import cvxpy as cp
import numpy as np
import spoil
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from timing import race, ratio

import rankedrange as rr

TABLES = "chess", "german", "heart", "housevotes", "ionosphere", "mushroom", "twonorm", "wisconsin"
SPECTRA = rr.Spectrum.extremile(2.5), rr.Spectrum.exponential(2)
ALPHA = 1e-3


def _newton(X, y, spectrum):
    return lambda seed: rr.solve(rr.AoRRProblem(X, y, alpha=ALPHA, spectrum=spectrum), "newton", tol=1e-7)


def _logistic(X, y, alpha):
    return lambda seed: LogisticRegression(C=1 / (alpha * len(y)), max_iter=1000).fit(X, y)


def _dotsort(X, y, spectrum):
    def run(seed):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        losses = cp.logistic(-cp.multiply(2.0 * y - 1, X @ w + b))
        total = cp.dotsort(losses, spectrum.weights(len(y))) + ALPHA / 2 * cp.sum_squares(w)
        return cp.Problem(cp.Minimize(total)).solve(
            "CLARABEL", max_step_fraction=0.8
        )  # it fails at its default

    return run


def _outcome(result):
    return f"{result.status}, proven gap {result.gap:.1e}, {result.history.passes.sum():.0f} passes"


def _table(name):
    X, y = spoil.load(name)
    return scale(X), y


def on_tables(options: Namespace) -> None:
    """Newton to a gap of 1e-7, against the plain logistic regression with the same penalty."""
    for name in TABLES:
        X, y = _table(name)
        for spectrum in SPECTRA:
            contestants = {"newton": _newton(X, y, spectrum), "sklearn": _logistic(X, y, ALPHA)}
            race(contestants, 1)  # compiles
            seconds, answers = race(contestants, options.repeats)
            found = answers["newton"][0]
            print(f"{name} {X.shape}, {spectrum}: {ratio(seconds, 'newton', 'sklearn')}, {_outcome(found)}")


def against_cvxpy(options: Namespace) -> None:
    """On 300 rows, in one turn."""
    X, y = (part[:300] for part in _table("wisconsin"))
    _newton(X, y, SPECTRA[0])(0)
    seconds, answers = race({"dotsort": _dotsort(X, y, SPECTRA[0]), "newton": _newton(X, y, SPECTRA[0])}, 1)
    print(ratio(seconds, "dotsort", "newton"))
    print(f"F {answers['dotsort'][0]:.8f} and {answers['newton'][0].objective:.8f}")


def annotators(options: Namespace) -> None:
    """Rodrigues, Pereira and Ribeiro's crowd labels of songs. Each answer is a row."""
    folder = Path(os.environ.get("RANKEDRANGE_DATA", "")) / "noisy"
    with np.load(folder / "music.npz") as songs, np.load(folder / "music_answers.npz") as answers:
        X, true = songs["X_train"][answers["row"]], songs["true"][answers["row"]]
        given, who, X_test, y_test = answers["given"], answers["annotator"], songs["X_test"], songs["y_test"]
    wrong = np.bincount(who, given != true)
    worst = np.sort(np.argsort(-wrong)[:3])
    print(
        f"most wrong answers: annotators {worst}, wrong in {(wrong[worst] / np.bincount(who)[worst]).round(2)}"
    )
    for name, m, groups in (
        ("all answers", 0, None),
        ("trimming rows", 0.45, None),
        ("trimming annotators", 0.45, who),
    ):
        model = rr.AoRRClassifier(m=m, alpha=0.01, group_weight="size", random_state=100)
        model.fit(X, given, rank_groups=groups)
        print(
            f"{name}: test error {1 - model.score(X_test, y_test):.1%}, groups aside {model.result_.groups_set_aside}"
        )


CASES = {
    "spectra-tables": on_tables,
    "spectra-cvxpy": against_cvxpy,
    "spectra-groups": annotators,
}
