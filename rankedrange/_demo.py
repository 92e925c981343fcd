"""`rankedrange demo`: both applications, the three backends and the verifier, on data that need no download."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from . import AoRRProblem, TKMLProblem, datasets, solve, top_k_accuracy, verify

_BACKENDS = ("exact", "newton", "sgd")


def _monk() -> None:
    X, y = datasets.load("monk")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    print("Monk, hinge loss, one split of 216 training and 216 test rows")
    print("(The first run compiles the kernels, which takes a few seconds.)\n", flush=True)
    for backend in _BACKENDS:  # so that the times below hold no compilation or imports
        solve(AoRRProblem(X, y), backend, random_state=0)
    print(
        f"  {'aggregate':<20}{'backend':<9}{'test error':>10}{'objective':>12}{'gap':>9}{'seconds':>9}  status"
    )
    reports = {}
    for name, k, m in (("average", 216, 0), ("AoRR, k=108, m=22", 108, 22)):
        problem = AoRRProblem(X, y, k, m, loss="hinge")
        for backend in _BACKENDS:
            result = solve(problem, backend, n_starts=30, random_state=0)
            error, report = np.mean((result.decision_function(X_test) > 0) != y_test), verify(problem, result)
            gap, seconds = report["critical"].residual, result.history.seconds[-1]
            figures = f"{error:>10.1%}{result.objective:>12.6f}{gap:>9.0e}{seconds:>9.2f}"
            print(f"  {name:<20}{backend:<9}{figures}  {result.status}", flush=True)
            if m and backend != "newton":
                reports[backend] = report
    print("\n  The gap is the most that one more subproblem could gain, as a share of F; `verify` proves it.")
    for backend, report in reports.items():
        print(f"\nAoRR, {backend} backend. {report}")


def _digits() -> None:
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, test_size=0.3, stratify=y, random_state=0)
    noisy = datasets.flip_digits(y, 0.3, random_state=0)
    print("\nDigits, with 30% of the training labels 7, 2, 3, 5 and 6 flipped; clean test labels\n")
    baseline = LogisticRegression(max_iter=1000).fit(X, noisy).decision_function(X_test)
    print(f"  {'k':<4}{'logistic regression':>20}{'TKML':>9}{'objective':>12}{'seconds':>9}  status")
    for k in (1, 2):
        result = solve(TKMLProblem(X, noisy, k, alpha=1e-2), "sgd", random_state=0)
        plain, ours = (top_k_accuracy(y_test, f, k) for f in (baseline, result.decision_function(X_test)))
        figures = f"{plain:>20.1%}{ours:>9.1%}{result.objective:>12.6f}{result.history.seconds[-1]:>9.2f}"
        print(f"  {k:<4}{figures}  {result.status}", flush=True)
    print("\n  Percentages are top-k accuracy.")


def demo() -> None:
    _monk()
    _digits()
