"""Figure 1, test error against m at the published k, and the synthetic decision boundaries."""

import itertools
from typing import Any

import numpy as np

from .. import datasets
from .._problems.aorr import AoRRProblem
from .._solver.solve import quiet_solve
from .._support.files import replacing
from .._support.types import Array
from .binary import DATA, LOSSES, Split, error
from .runner import Runner, Settings, collect

_PUBLISHED_K = {"monk": 70, "australian": 80, "phoneme": 1400, "titanic": 500, "splice": 450}
_ALPHA = 1e-4


def _figure(rows: int, columns: int, size: tuple[float, float]) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns)


def _save(runner: Runner, name: str, figure: Any) -> None:
    with replacing(runner.out / name) as file:
        figure.savefig(file, format="png", dpi=100)
    print(f"Wrote {runner.out / name}")


def _cell(X: Array, y: Array, settings: Settings, loss: str, run: int, k: int) -> dict[str, float]:
    data = Split(X, y, settings, loss, run)
    k = round(k * min(2 * len(data.train.y) / len(y), 1))  # fewer rows under --quick
    average = data.solve(1.0, 0, _ALPHA)
    errors = {"0/average": error(average, data.test)}
    for m in np.linspace(0, 0.9 * k, 3 if settings.quick else 10).round().astype(int).tolist():
        errors[f"{m}/aorr"] = error(data.fit(k, m, _ALPHA, average, n_starts=8), data.test)
    return errors


def figure1(runner: Runner) -> None:
    runs = runner.settings.runs(10)
    keys = [(*key, _PUBLISHED_K[key[0]]) for key in itertools.product(DATA, LOSSES, runs)]
    scores = collect([key[:2] for key in keys], runner.cells("figure1", _cell, keys))
    runner.write_csv("figure1", ["data", "loss", "m", "method", "mean", "sd"], scores)
    figure, axes = _figure(2, 5, (15, 6))
    for ax, (loss, name) in zip(axes.flat, itertools.product(LOSSES, DATA), strict=True):
        curve = {
            int(key[2]): errors
            for key, errors in scores.items()
            if (*key[:2], key[3]) == (name, loss, "aorr")
        }
        ms, errors = list(curve), np.array(list(curve.values()))
        mean, sd = errors.mean(axis=1), errors.std(axis=1, ddof=1)
        ax.plot(ms, mean, "o-", color="#0072B2", label="AoRR (± sd)")
        ax.fill_between(ms, mean - sd, mean + sd, color="#0072B2", alpha=0.15)
        ax.axhline(mean[0], color="#009E73", linestyle="-.", label="AT$_k$ (m = 0)")
        ax.axhline(
            np.mean(scores[name, loss, "0", "average"]), color="#D55E00", linestyle="--", label="average"
        )
        setting = "quick" if runner.settings.quick else f"k = {_PUBLISHED_K[name]}"
        ax.set(title=f"{name.capitalize()}, {loss}, {setting}", xlabel="m", ylabel="test error (%)")
    figure.legend(*axes.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    _save(runner, "figure1.png", figure)


def synthetic(runner: Runner) -> None:
    from .. import plot

    ranges = {"AoRR, k = 2, m = 1": (2, 1), "average": (1.0, 0), "AT$_k$, k = 30": (30, 0), "maximum": (1, 0)}
    figure, axes = _figure(2, 2, (12, 10))
    for ax, (loss, balanced) in zip(axes.flat, itertools.product(LOSSES, (True, False)), strict=True):
        X, y = datasets.make_outlier(balanced, runner.settings.seed)
        results = {}
        for name, (k, m) in ranges.items():
            problem = AoRRProblem(X, y, k, m, loss)
            result = quiet_solve(problem, random_state=runner.settings.seed)[0]
            errors = np.count_nonzero((result.decision_function(X) > 0) != y)
            results[name if result.status == "collapsed" else f"{name}: {errors} wrong"] = result
        plot.boundary(problem, results, ax).set_title(f"{'Balanced' if balanced else 'Imbalanced'}, {loss}")
    _save(runner, "synthetic.png", figure)
