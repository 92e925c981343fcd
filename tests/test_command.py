import csv
import re
import subprocess
import sys
from importlib import resources

import numpy as np
import pytest
from helpers import binary, multiclass, multilabel
from scipy.optimize import minimize

import rankedrange as rr
from rankedrange._command import main
from rankedrange._paper import baselines, runner
from rankedrange._paper import binary as table1


@pytest.mark.slow
def test_the_demo(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "rankedrange", "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "Verification: proved" in done.stdout and "skipped  " not in done.stdout
    exact, sgd = map(float, re.findall(r"(\d\.\d{6}) +[\d.]+  converged", done.stdout))
    steps = [float(F) for F in re.findall(r"^ +\d+ +(\d\.\d{6})$", done.stdout, re.MULTILINE)]
    assert (
        sgd == pytest.approx(exact, rel=1e-3)
        and steps == sorted(steps, reverse=True)
        and steps[0] > steps[-1]
    )


def rows(text):
    return list(csv.reader(text.splitlines()))


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
def test_the_quick_reproduction_writes_everything_and_resumes(tmp_path, capsys):
    def run(name, *more):
        assert main(["reproduce", name, "--quick", "--jobs", "1", "--out", str(tmp_path), *more]) == 0
        return capsys.readouterr()

    assert "(12.69)" in run("all").out
    for name in ("table1", "table2", "table3"):
        ours = rows((tmp_path / f"{name}.csv").read_text())
        published = rows((resources.files("rankedrange._paper") / "published" / f"{name}.csv").read_text())
        assert ours[0] == published[0] and [row[:3] for row in ours] == [row[:3] for row in published]
        assert all(0 < float(row[3]) <= 100 for row in ours[1:])
    assert all(
        (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG") for name in ("figure1", "synthetic")
    )

    before = (tmp_path / "table2.csv").read_text()
    (lost, damaged, *_) = sorted(tmp_path.glob("cells/table2-*"))
    lost.unlink()
    damaged.write_text('{"sco')
    assert "4 reused" in run("table2").err and (tmp_path / "table2.csv").read_text() == before
    assert " 0 reused" in run("table2", "--seed", "1").err


def test_missing_data_get_a_message_and_no_traceback(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RANKEDRANGE_DATA", str(tmp_path))
    assert main(["reproduce", "table2", "--out", str(tmp_path / "out")]) == 1
    assert "emotions.npz does not exist" in capsys.readouterr().err


def test_splits_are_disjoint_and_stratified():
    y = np.arange(400) < 100
    parts = runner.split(np.arange(400), y, runner.Settings(0, False), 3)
    assert sorted(np.concatenate([part.X for part in parts])) == list(range(400))
    assert [(len(part.y), part.y.sum()) for part in parts] == [(200, 50), (100, 25), (100, 25)]


@pytest.mark.slow
def test_test_labels_influence_no_choice(monkeypatch):
    arguments = *binary(400), runner.Settings(0, True), "hinge", 0
    honest = table1._cell(*arguments)

    def inverted(*given):
        *others, test = runner.split(*given)
        return *others, test._replace(y=1 - test.y)

    monkeypatch.setattr(table1, "split", inverted)
    assert table1._cell(*arguments) == pytest.approx(
        {method: 100 - error for method, error in honest.items()}
    )


def test_lsep_minimises_its_definition():
    X, Y = multilabel(30, 4, 3)

    def objective(flat):
        W, b = flat[:12].reshape(3, 4), flat[12:]
        sums = [
            np.exp(f[true == 0, None] - f[true == 1]).sum() for f, true in zip(X @ W.T + b, Y, strict=True)
        ]
        return np.log1p(sums).mean() + 0.05 * (W**2).sum()

    assert objective(np.append(*baselines.lsep(X, Y, 0.1))) == pytest.approx(
        minimize(objective, np.zeros(15)).fun, rel=1e-5
    )


@pytest.mark.slow
def test_the_top_k_svm_minimises_its_definition():
    X, y = multiclass(60, 5, 5)
    Y = np.eye(5, dtype=bool)[y]
    exact, sgd = (
        rr.solve(baselines.TopKSVM(X, Y, 2, 0.1), backend, random_state=0) for backend in ("exact", "sgd")
    )
    f = sgd.decision_function(X)
    hinges = np.sort((1 + f - f[Y][:, None])[~Y].reshape(60, 4))[:, -2:]
    assert np.maximum(hinges.mean(axis=1), 0).mean() + 0.05 * (sgd.coef**2).sum() == pytest.approx(
        exact.objective, rel=1e-3
    )
