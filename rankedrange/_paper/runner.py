"""Running cells in parallel, keeping each as it finishes, and writing tables."""

import csv
import hashlib
import io
import json
import sys
import time
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from tqdm import tqdm

from .. import __version__
from .._support.files import replacing
from .._support.types import Array

Scores = dict[tuple[str, ...], list[float]]  # a table's row, by its key columns -> one figure for each run


class Settings(NamedTuple):
    seed: int
    quick: bool

    def runs(self, full: int) -> range:
        return range(2 if self.quick else full)

    def random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])


class Part(NamedTuple):
    X: Array
    y: Array


def split(X: Array, y: Array, settings: Settings, run: int) -> tuple[Part, Part, Part]:
    """50% training, 25% validation and 25% test rows, stratified if y is 1-D. Every method gets the same."""
    order = settings.random(run).permutation(len(y))[: 400 if settings.quick else None]
    if y.ndim == 1:
        order = order[np.argsort(y[order], kind="stable")]
    place = np.arange(len(order)) % 4
    train, validation, test = (
        Part(X[order[rows]], y[order[rows]]) for rows in (place % 2 == 0, place == 1, place == 3)
    )
    return train, validation, test


def _run_cell(path: Path, function: Callable[..., object], *arguments: object) -> None:
    text = json.dumps(function(*arguments))
    with replacing(path) as file:
        file.write(text.encode())


def _read_cell(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


class Runner:
    def __init__(
        self, out: Path, settings: Settings, jobs: int, data: dict[str, tuple[Array, Array]]
    ) -> None:
        self.out, self.settings, self.jobs, self.data = out, settings, jobs, data
        self._digests = {name: joblib.hash(arrays) for name, arrays in data.items()}
        (out / "cells").mkdir(parents=True, exist_ok=True)

    def cells(
        self, title: str, function: Callable[..., object], keys: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        """`function(X, y, settings, *rest)` for each key (data name, *rest), reusing finished cells.

        A cell's file is named for all that decides it: version, settings, key and the data themselves.
        """
        began, paths = time.perf_counter(), []
        for key in keys:
            digest = hashlib.sha256(repr((__version__, self.settings, key, self._digests[key[0]])).encode())
            paths.append(self.out / "cells" / f"{title}-{key[0]}-{digest.hexdigest()[:16]}.json")
        jobs = [
            joblib.delayed(_run_cell)(path, function, *self.data[key[0]], self.settings, *key[1:])
            for key, path in zip(keys, paths, strict=True)
            if _read_cell(path) is None
        ]
        finished = joblib.Parallel(self.jobs, return_as="generator_unordered", batch_size=1)(jobs)
        for _ in tqdm(finished, title, len(keys), initial=len(keys) - len(jobs), unit="cell", mininterval=1):
            pass
        seconds = time.perf_counter() - began
        print(
            f"{title}: {len(jobs)} cells run in {seconds:.0f} s, {len(keys) - len(jobs)} reused",
            file=sys.stderr,
        )
        return [_read_cell(path) for path in paths]

    def write_csv(self, name: str, header: Sequence[str], scores: Scores) -> None:
        text = io.StringIO()
        rows = [(*key, f"{np.mean(runs):.2f}", f"{np.std(runs, ddof=1):.2f}") for key, runs in scores.items()]
        csv.writer(text, lineterminator="\n").writerows([header, *rows])
        with replacing(self.out / f"{name}.csv") as file:
            file.write(text.getvalue().encode())

    def table(
        self, name: str, caption: str, scores: Scores, method: str, lower_is_better: bool = False
    ) -> None:
        """Write the table in the published one's order, and print the two side by side."""
        header, *rows = csv.reader(
            (resources.files(__package__) / "published" / f"{name}.csv").read_text().splitlines()
        )
        published = {tuple(row[:3]): (float(row[3]), float(row[4])) for row in rows}
        self.write_csv(name, header, {key: scores[key] for key in published})
        if extra := {key: runs for key, runs in scores.items() if key not in published}:
            self.write_csv(f"{name}_extra", header, extra)

        methods = list(dict.fromkeys(key[2] for key in [*published, *extra]))
        lines = [[*header[:2], *methods]]
        for group in dict.fromkeys(key[:2] for key in published):
            lines.append(list(group))
            for key in ((*group, each) for each in methods):
                theirs = f" ({published[key][0]:.2f})" if key in published else ""
                lines[-1].append(f"{np.mean(scores[key]):.2f} ± {np.std(scores[key], ddof=1):.2f}{theirs}")
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        quick = " These are --quick figures, not comparable with the paper's." * self.settings.quick
        print(f"\n{caption}: ours ± sd (published).{quick}\n")
        for line in lines:
            print("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())
        cells = {key: (scores[key], *published[key]) for key in published if key[2] == method}
        _compare(method, cells, lower_is_better)


def _compare(
    method: str, cells: dict[tuple[str, ...], tuple[list[float], float, float]], lower_is_better: bool
) -> None:
    """Each cell has our runs, and the published mean and deviation, which come from as many other splits."""
    runs, means, sds = (np.array(column) for column in zip(*cells.values(), strict=True))
    differences, count = runs.mean(axis=1) - means, runs.shape[1]
    errors = np.sqrt((runs.var(axis=1, ddof=1) + sds**2) / count)
    print(f"\n{method}: ours less published, ± its standard error.\n")
    for key, difference, error in zip(cells, differences, errors, strict=True):
        print(f"{' '.join(key[:2]):<22}{difference:+6.2f} ± {error:.2f}")
    # Cells share their splits. The paper's are taken to be as correlated as ours.
    overall = np.sqrt(errors @ _correlations(runs) @ errors) / len(cells)
    met = np.count_nonzero((differences if lower_is_better else -differences) <= sds)
    print(
        f"\n{method}: mean {runs.mean():.2f} (published {means.mean():.2f}), a difference of {differences.mean():+.2f} "
        f"± {overall:.2f}; {met} of {len(cells)} cells are better than the published mean "
        "or within one published sd of it."
    )


def _correlations(runs: Array) -> Array:
    centred = runs - runs.mean(axis=1, keepdims=True)
    units = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
    return units @ units.T


def collect(groups: Sequence[tuple[object, ...]], cells: Sequence[dict[str, float]]) -> Scores:
    """Gather runs. A cell maps the rest of a row's key, its parts joined by "/", to a figure."""
    scores: Scores = {}
    for group, cell in zip(groups, cells, strict=True):
        for rest, figure in cell.items():
            scores.setdefault((*map(str, group), *rest.split("/")), []).append(figure)
    return scores
