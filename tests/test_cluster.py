"""Fits on a cluster of two worker processes, which these tests start on the loopback address."""

import _thread
import time
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from helpers import binary

import rankedrange as rr

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as started:
        yield started


def on_disk(folder, X, y, blocks):
    """Each read leaves a mark. Once the file `slow` exists it takes a second, and leaves another."""

    def read(path):
        with open(folder / "reads", "a") as tally:
            tally.write(".")
        if (folder / "slow").exists():
            (folder / "sleeping").touch()
            time.sleep(1)
        return np.load(path)

    parts = []
    for number, rows in enumerate(np.array_split(np.c_[X, y], blocks)):
        np.save(path := folder / f"{number}.npy", rows)
        parts.append(da.from_delayed(dask.delayed(read)(path), (np.nan, X.shape[1] + 1), float))
    rows = da.concatenate(parts)
    return rows[:, :-1], rows[:, -1]


def test_a_killed_worker_changes_nothing(client, tmp_path):
    X, y = binary(2000)
    problem, killed = rr.AoRRProblem(*on_disk(tmp_path, X, y, 5), m=0.12), []

    def kill(step):
        if step.iteration == 1:
            killed.extend(client.restart_workers(list(client.nthreads())[:1]))

    start = np.ones(4), 0
    calm, disturbed = (rr.solve(problem, init=start, callback=callback) for callback in (None, kill))
    assert killed and calm.n_iter > 1 and rr.verify(problem, disturbed).ok
    np.testing.assert_array_equal(disturbed.coef, calm.coef)
    assert calm.objective == pytest.approx(
        rr.solve(rr.AoRRProblem(X, y, m=0.12), "newton", init=start).objective, rel=1e-6
    )


def test_a_shuffled_frame_is_scored_right_and_fitted_once_persisted(client):
    X, y = binary(4000)
    frame, features = pd.DataFrame(X, columns=list("abcd")).assign(y=y), list("abcd")
    model = rr.AoRRClassifier(m=0).fit(frame[features], y)
    expected, coef = model.score(frame[features], y), model.coef_
    rows = dd.from_pandas(frame, npartitions=8).shuffle("a", npartitions=2)
    assert model.score(rows[features], rows.y) == expected
    rows = rows.persist()
    np.testing.assert_allclose(model.fit(rows[features], rows.y).coef_, coef, rtol=1e-3)


def test_a_loose_fit_takes_few_passes(client, tmp_path):
    X, y = binary(200_000, 10)
    found = (
        rr.AoRRClassifier(m=0.12, alpha=1e-4, tol=3e-3, random_state=0)
        .fit(*on_disk(tmp_path, X, y, 4))
        .result_
    )
    assert (tmp_path / "reads").stat().st_size <= 30 * 4
    assert found.objective == pytest.approx(
        rr.solve(rr.AoRRProblem(X, y, m=0.12), "newton", random_state=0).objective, rel=5e-3
    )


@pytest.mark.parametrize("step", [0, 1], ids=["while scoring", "in a Newton pass"])
def test_an_interrupt_leaves_no_tasks(client, tmp_path, step):
    problem = rr.AoRRProblem(*on_disk(tmp_path, *binary(2000), 20), m=0.12)

    def interrupt():
        while not (tmp_path / "sleeping").exists():
            time.sleep(0.01)
        _thread.interrupt_main()

    _thread.start_new_thread(interrupt, ())
    if step == 0:
        (tmp_path / "slow").touch()
    with pytest.raises(KeyboardInterrupt) as caught:  # which keeps the frames alive, as a notebook does
        rr.solve(problem, init=(np.ones(4), 0), callback=lambda _: Path.touch(tmp_path / "slow"))
    time.sleep(2)
    assert caught.traceback and not any(client.processing().values())
