"""Other ways to minimise the same objective, and R's robust regression."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from data import Array

import rankedrange as rr


def run_r(script: str, folder: str = ".") -> str:
    return subprocess.run(
        ["Rscript", "-e", script], cwd=folder, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def has_robustbase() -> bool:
    found = (
        shutil.which("Rscript") and not subprocess.run(["Rscript", "-e", "library(robustbase)"]).returncode
    )
    if not found:
        print("R's robustbase is skipped: it is not installed")
    return bool(found)


def lts_reg() -> Iterator[tuple[Array, Array, int, float, float]]:
    """For each set: X, y, and ltsReg's h, trimmed sum of squares and seconds. Without R, an OSError says so."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            ["Rscript", Path(__file__).with_name("lts.R"), folder], capture_output=True, text=True
        )
        if done.returncode:
            raise OSError(f"R with robustbase is needed: {done.stderr.strip()}")
        for line in done.stdout.splitlines():
            name, h, total, seconds = line.split()
            table = np.loadtxt(Path(folder) / name)
            yield table[:, 1:], table[:, 0], int(h), float(total), float(seconds)


def dccp(problem: rr.AoRRProblem, start: rr.Result) -> tuple[Any, Any]:
    """The dccp package on phi_k - phi_m, from the given start."""
    import dccp as package

    w, b, top = cp.Variable(problem.d, value=start.coef), cp.Variable(value=start.intercept), cp.Variable()
    margins = cp.multiply(2.0 * problem.y - 1, problem.X @ w + b)
    losses = cp.pos(1 - margins) if problem.loss == "hinge" else cp.logistic(-margins)
    largest = cp.sum_largest(losses, problem.m)
    top.value = largest.value
    total = (cp.sum_largest(losses, problem.k) - top) / (problem.k - problem.m)
    package.dccp(
        cp.Problem(cp.Minimize(total + problem.alpha / 2 * cp.sum_squares(w)), [top <= largest]),
        solver="CLARABEL",
    )
    return w.value, b.value
