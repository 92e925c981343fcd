"""`rankedrange demo`: the backends, the descent and the verifier, on data that need no download."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from . import AoRRProblem, Result, TKMLProblem, datasets, solve, top_k_accuracy, verify

_BACKENDS = {"exact": "cvxpy", "sgd": "stochastic"}
_K, _M = 108, 22


def _say(*lines: str) -> None:
    print(*lines, sep="\n", flush=True)


def _agreement(problem: AoRRProblem) -> Result:
    _say(
        "",
        "1. Two backends minimise the same F, and agree.",
        "   (A first run compiles the kernels. The times leave that out.)",
        "",
    )
    _say(f"   {'backend':<20}{'F':>10}{'seconds':>9}  status")
    results = {}
    for backend, kind in _BACKENDS.items():
        for _ in range(2):  # the first compiles and imports all that the second needs
            result = results[backend] = solve(problem, backend, n_starts=30, random_state=0)
        figures = f"{result.objective:>10.6f}{result.history.seconds[-1]:>9.2f}"
        _say(f"   {f'{backend} ({kind})':<20}{figures}  {result.status}")
    return results["exact"]


def _descent(problem: AoRRProblem) -> None:
    _say("", "2. F falls at each step. A step sets the m worst rows aside, and fits the rest.", "")
    history = solve(problem, "exact", init="average", extrapolate=False).history.objective
    _say(f"   {'step':<6}{'F':>10}", *(f"   {step:<6}{F:>10.6f}" for step, F in enumerate(history)))
    _say(
        "", "   This run starts from the ordinary model. F has several minima, so those above try 30 starts."
    )


def _accuracy(problem: AoRRProblem, result: Result, X_test: np.ndarray, y_test: np.ndarray) -> None:
    ordinary = solve(AoRRProblem(problem.X, problem.y, loss=problem.loss, alpha=problem.alpha), "exact")
    monk = [float(np.mean((each.decision_function(X_test) > 0) == y_test)) for each in (ordinary, result)]
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, test_size=0.3, stratify=y, random_state=0)
    noisy = datasets.flip_digits(y, 0.3, random_state=0)
    logistic = LogisticRegression(max_iter=1000).fit(X, noisy)
    table = {"Monk": monk}
    for k in (1, 2):
        tkml = solve(TKMLProblem(X, noisy, k, alpha=1e-2), "sgd", random_state=0)
        table[f"Digits with some labels flipped; TKML, top {k}"] = [
            top_k_accuracy(y_test, each.decision_function(X_test), k) for each in (logistic, tkml)
        ]
    _say("", "3. Accuracy on test rows. TKML ranks each row's labels, in place of the rows.", "")
    _say(f"   {'':<50}{'mean loss':>10}{'ranked range':>14}")
    for name, (plain, ours) in table.items():
        _say(f"   {name:<50}{plain:>10.1%}{ours:>14.1%}")


def demo() -> None:
    X, y = datasets.load("monk")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
    scaler = StandardScaler().fit(X)
    problem = AoRRProblem(scaler.transform(X), y, _K, _M, loss="hinge")
    _say(
        f"A linear classifier on {problem.n} rows of the Monk data. Sort the rows' hinge losses, largest first:",
        "",
        f"   m = {_M:<4} The m largest losses are set aside as outliers.",
        f"   k = {_K:<4} Losses past rank k are skipped, as solved already.",
        "   F        The mean of the losses ranked m + 1 to k, plus a small penalty. It is what is minimised.",
    )
    result = _agreement(problem)
    _descent(problem)
    _accuracy(problem, result, scaler.transform(X_test), y_test)
    _say("", "4. The verifier checks the exact backend's answer, trusting only its coefficients.", "")
    _say(repr(verify(problem, result)))
