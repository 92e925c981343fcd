"""Table 2: top-k multi-label accuracy on three sets. Settings are chosen on validation rows alone."""

import itertools
from typing import Any

import numpy as np
from sklearn.preprocessing import MinMaxScaler

from .._problems.tkml import TKMLProblem
from .._ranking.operators import top_k_accuracy
from .._solver.solve import quiet_solve
from .._support.types import Array
from . import baselines
from .runner import Part, Runner, Settings, collect, split

DATA = ("emotions", "scene", "yeast")
KS = range(1, 6)
_ALPHAS = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3)


def accuracy(model: baselines.Model, part: Part, k: int) -> float:
    return 100 * top_k_accuracy(part.y, part.X @ model[0].T.astype(part.X.dtype) + model[1], k)


def report_starts(cells: list[Any]) -> None:
    kept = [flag for cell in cells for flag in cell["kept_start"]]
    print(f"In {sum(kept)} of {len(kept)} chosen TKML models, validation kept the start itself.")


def _cell(X: Array, Y: Array, settings: Settings, run: int) -> dict[str, Any]:
    parts, rng = split(X, Y, settings, run), settings.random(run, 1)
    scaler = MinMaxScaler((-1, 1)).fit(parts[0].X)
    train, validation, test = (Part(scaler.transform(part.X), part.y) for part in parts)
    alphas = _ALPHAS[2:3] if settings.quick else _ALPHAS
    models = {
        "lr": [baselines.per_label_logistic(*train, alpha) for alpha in alphas],
        "lsep": [baselines.lsep(*train, alpha) for alpha in alphas],
    }
    starts, scores, kept_start = models["lr"], {}, []
    for k in KS:
        options: dict[str, Any] = {"tol": 1e-2, "max_iter": 8, "validation": validation, "random_state": rng}
        problems = (TKMLProblem(*train, k, alpha) for alpha in alphas)
        results = [
            quiet_solve(p, "sgd", init=start, **options)[0] for p, start in zip(problems, starts, strict=True)
        ]
        models["tkml"] = [(result.coef, result.intercept) for result in results]
        # Not in the paper. It draws no random numbers, so the other columns do not depend on it.
        smooth = (TKMLProblem(*train, k, alpha, loss="smooth") for alpha in alphas)
        results = [
            quiet_solve(p, "lbfgs", init=start, validation=validation)[0]
            for p, start in zip(smooth, starts, strict=True)
        ]
        models["smooth"] = [(result.coef, result.intercept) for result in results]
        for method, candidates in models.items():
            best = int(np.argmax([accuracy(model, validation, k) for model in candidates]))
            scores[f"{k}/{method}"] = accuracy(candidates[best], test, k)
            if method == "tkml":
                kept_start.append(np.array_equal(candidates[best][0], starts[best][0]))
    return {"scores": scores, "kept_start": kept_start}


def table2(runner: Runner) -> None:
    keys = list(itertools.product(DATA, runner.settings.runs(10)))
    cells = runner.cells("table2", _cell, keys)
    scores = collect([key[:1] for key in keys], [cell["scores"] for cell in cells])
    runner.table("table2", "Table 2, top-k multi-label accuracy (%)", scores, "tkml")
    report_starts(cells)
