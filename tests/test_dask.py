"""Fits to Dask data against the same fits in memory, on the threaded scheduler."""

import itertools
import pickle
import subprocess
import sys
from dataclasses import replace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import binary, multiclass, regression, result_at

import rankedrange as rr

SIZES = (150, 0, 7, 243)  # uneven, and one empty


def lazy(values, sizes=SIZES):
    return da.from_array(values, (sizes, *(2,) * (values.ndim - 1)))


def by_class(X, y):
    """So that some blocks have one class."""
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


@pytest.mark.parametrize("copies", [1, 300], ids=["few rows", "too many to collect"])
@pytest.mark.parametrize("kind", ["distinct", "tied", "vast"])
def test_ranks_match_sorting(kind, copies):
    rng, n, sizes = np.random.default_rng(0), 400 * copies, tuple(copies * size for size in SIZES)
    losses = {
        "distinct": 1 + 1e-9 * rng.random(n),
        "tied": rng.integers(3, size=n) * 1.0,
        "vast": 10 ** rng.uniform(-300, 100, n),
    }[kind]
    weights, zero = rng.integers(4, size=n), (np.zeros(1), 0.0)
    ranked = np.sort(np.repeat(losses, weights))[::-1]
    for k, m in (len(ranked), 1), (177 * copies, 101 * copies):
        options = {"k": k, "m": m, "loss": "absolute", "sample_weight": weights}
        problem = rr.AoRRProblem(lazy(np.ones((n, 1)), sizes), lazy(losses, sizes), **options)
        assert problem.objective(*zero) == pytest.approx(ranked[m:k].mean(), rel=1e-12, abs=0)
    found, in_memory = (
        result_at(problem, zero),
        result_at(rr.AoRRProblem(np.ones((n, 1)), losses, **options), zero),
    )
    assert (found.lam, found.lam_hat) == (ranked[k - 1], ranked[m - 1])
    np.testing.assert_array_equal(found.set_aside, in_memory.set_aside)


WEIGHTS = np.random.default_rng(0).integers(3, size=400) * 0.7
CASES = {
    "logistic": (by_class(*binary(400)), {"m": 0.12}, {}),
    "more than a sample": (
        by_class(*binary(100_000)),
        {"m": 50},
        {"tol": 1e-11, "inner_tol": 1e-11, "extrapolate": False},
    ),
    "hinge": (by_class(*binary(400)), {"k": 0.7, "m": 0.05, "loss": "hinge", "alpha": 1e-2}, {}),
    "ties": ((binary(400)[0].round(), binary(400)[1]), {"k": 0.8, "m": 0.05, "alpha": 1e-2}, {}),
    "by_class": (
        by_class(*multiclass(400)),
        {"m": {0: 5, 2: 0.1}, "sample_weight": WEIGHTS, "alpha": 1e-2},
        {},
    ),
    "linearize": (binary(400), {"m": 0.03, "alpha": 1e-1}, {"surrogate": "linearize"}),
    "lasso": (regression(400, 5), {"m": 0.05, "loss": "squared", "alpha": 2.5, "l1_ratio": 1}, {}),
    "no_penalty": (regression(400), {"m": 0.1, "loss": "huber", "alpha": 0, "fit_intercept": False}, {}),
}
SLOW = ("hinge", "ties", "linearize", "lasso", "no_penalty")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES]
)
def test_the_same_answer_as_in_memory_from_the_same_start(name):
    (X, y), arguments, options = CASES[name]
    whole = rr.AoRRProblem(X, y, **arguments)
    split = rr.AoRRProblem(lazy(X, (150, 0, 7, len(X) - 157)), lazy(y, (100, len(X) - 100)), **arguments)
    start = rr.solve(rr.AoRRProblem(X, y, **arguments | {"k": 1.0, "m": 0}), "newton")
    expected, found = rr.solve(whole, "newton", init=start, **options), rr.solve(split, init=start, **options)
    assert (found.status, found.backend) == ("converged", "newton") and found.gap < 1e-6
    assert (found.objective, found.lam, found.lam_hat) == pytest.approx(
        (expected.objective, expected.lam, expected.lam_hat), rel=1e-6, abs=1e-7
    )
    assert isinstance(found.losses, da.Array) and ((found.coef == 0) == (expected.coef == 0)).all()
    np.testing.assert_array_equal(found.set_aside, expected.set_aside)
    report = rr.verify(split, found)
    assert report.ok and report.complete, report


def test_the_verifier_fails_what_is_wrong():
    X, y = binary(400)
    problem = rr.AoRRProblem(lazy(X), lazy(y), m=0.1)
    good = rr.solve(problem, random_state=0)
    for name, change in [
        ("objective", {"objective": 0.99 * good.objective}),
        ("objective", {"set_aside": good.set_aside[::-1]}),
        ("thresholds", {"lam_hat": 1.2 * good.lam_hat}),
    ]:
        assert rr.verify(problem, replace(good, **change))[name].outcome == "fails"
    assert rr.verify(problem, (good.coef / 2, good.intercept))["critical"].outcome == "fails"


def test_starts_come_from_every_block_of_sorted_data():
    X, y = by_class(*binary(150_000, noise=0.3))
    X[:7500] += 20
    X[:, 0] = np.arange(150_000) == 100_000  # a column that the sample is likely to lack
    arguments = {"m": 0.08, "alpha": 1e-8, "backend": "newton", "tol": 1e-3, "random_state": 0}
    expected = rr.AoRRClassifier(**arguments).fit(X, y).result_.objective
    found = rr.AoRRClassifier(**arguments).fit(da.from_array(X, 50_000), da.from_array(y, 50_000))
    assert (
        found.result_.objective == pytest.approx(expected, rel=5e-3)
        and found.outlier_mask_[:7500].all().compute()
    )


def test_classes_that_a_sample_would_miss_are_fitted():
    X, y = binary(150_000, 1)
    y[[200, 70_000, 140_000]] = 2, 3, 4
    options = {"backend": "newton", "tol": 1e-3, "random_state": 0}
    expected = rr.solve(rr.AoRRProblem(X, y, alpha=1e-2), **options)
    found = rr.solve(rr.AoRRProblem(da.from_array(X, 50_000), y, alpha=1e-2), **options)
    assert found.coef.shape == (5, 1) and found.objective == pytest.approx(expected.objective, rel=2e-3)


def test_estimators_on_frames_of_unknown_sizes(tmp_path):
    X, y = binary(400)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=np.array(["no", "yes"])[y])
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path / "rows")
    read = dd.read_parquet(tmp_path / "rows")
    read, frame = read[read.a > -1], frame[frame.a > -1]
    features = read[list("abcd")]
    arguments = {"class_weight": "balanced", "m": {"no": 3, "yes": 0.05}, "random_state": 0}
    expected = rr.AoRRClassifier(**arguments).fit(frame[list("abcd")], frame.label)
    model = rr.AoRRClassifier(**arguments).fit(features, read.label)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-3)
    assert model.feature_names_in_.tolist() == list("abcd") and isinstance(model.predict(features), da.Array)
    np.testing.assert_array_equal(model.predict(features).compute(), model.predict(frame[list("abcd")]))
    np.testing.assert_allclose(
        model.predict_proba(features).compute(), model.predict_proba(frame[list("abcd")])
    )
    assert model.score(features, read.label) == model.score(frame[list("abcd")], frame.label)
    line = rr.AoRRRegressor(random_state=0).fit(read[["a", "b"]], read.c + read.a)
    assert line.score(read[["a", "b"]], read.c + read.a) == pytest.approx(
        line.score(frame[["a", "b"]], frame.c + frame.a)
    )


def test_a_stored_model_says_that_it_lacks_its_rows(tmp_path, capsys):
    X, y = regression(400)
    model = rr.AoRRRegressor(verbose=True, random_state=0).fit(lazy(X), y)
    assert "pass 3 over the data" in capsys.readouterr().err and "lazy" in repr(model.result_)
    with pytest.warns(rr.RankedRangeWarning, match="without losses"):
        copy = pickle.loads(pickle.dumps(model))
    with pytest.warns(rr.RankedRangeWarning, match="without losses"):
        model.result_.save(tmp_path / "model.npz")
    for result in (copy.result_, rr.load_result(tmp_path / "model.npz")):
        assert "without losses" in result.message and result.lacks_rows
        np.testing.assert_allclose(result.decision_function(lazy(X)), copy.predict(X))
        assert rr.verify(copy.problem(X, y), result).ok
    assert not hasattr(copy, "losses_") and len(model.losses_) == 400


def test_a_collapse_is_reported():
    X, y = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) % 3 == 0
    with pytest.warns(rr.CollapseWarning):
        assert not rr.solve(rr.AoRRProblem(lazy(X), y, k=0.3, m=1, loss="hinge"), random_state=0).coef.any()


def test_nothing_is_loaded_in_silence_and_faults_are_named():
    X, y = binary(400)
    broken, problem = X.copy(), rr.AoRRProblem(lazy(X), lazy(y), m=5)
    broken[153, 2] = np.nan
    others = (
        rr.TKMLClassifier(),
        rr.TopKClassifier(),
        rr.RobustClassifier(),
        rr.RobustRegressor(),
        rr.AoRRClassifierCV(),
    )
    for call in (rr.TKMLProblem, *(other.fit for other in others)):
        with pytest.raises(ValueError, match="Dask.*AoRRClassifier"):
            call(lazy(X), lazy(y))
    for call, message in [
        (lambda: rr.AoRRProblem(X, lazy(y)), "y is a Dask"),
        (lambda: rr.AoRRProblem(lazy(broken), y), "Column 2 of X is nan in block 2, row 3"),
        (lambda: rr.AoRRRegressor().fit(lazy(X), lazy(broken[:, 2])), r"block 2, y\[3\] is nan"),
        (lambda: rr.AoRRProblem(lazy(X), lazy(y)[1:]), "399 rows and X has 400"),
        (lambda: rr.AoRRProblem(lazy(X), y, sample_weight=lazy(X[:, 0])), "block.*negative"),
        (lambda: rr.AoRRProblem(lazy(X), np.arange(400) % 3, loss="hinge"), "'logistic' or"),
        (lambda: rr.solve(problem, "sgd"), "Dask.*'newton'"),
        (lambda: rr.solve(problem, "exact"), "Dask.*'newton'"),
        (lambda: rr.solve(problem, keep_iterates=True), "Dask.*callback"),
        (lambda: rr.solve(problem, validation=(lazy(X), y)), "validation X is a Dask"),
        (lambda: rr.theory.global_minimum(problem), "Dask"),
        (lambda: rr.AoRRClassifier(early_stopping=True).fit(lazy(X), y), "X_val"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.slow
def test_the_core_does_not_import_dask():
    fit = "rr.AoRRClassifier().fit(*rr.datasets.load('monk'))"
    code = f"import sys, rankedrange as rr; {fit}; assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_rows_that_come_in_another_order_each_time_are_refused():
    X, y = binary(400)
    shuffled = da.from_array(X, (200, 4)).map_blocks(
        np.random.default_rng(0).permutation, dtype=float, name="shuffled"
    )
    with pytest.raises(ValueError, match="Block . of X has changed.*persist"):
        rr.AoRRClassifier().fit(shuffled, y)


def frame_of(X, y):
    return pd.DataFrame(X, columns=list("abcd")).assign(y=y, w=np.where(y == (X[:, 0] > 0), 1.0, 0.1))


def reordered(frame, reads):
    """As after a shuffle: on these `reads` of a partition, its rows come in a new order."""
    counts = {first: itertools.count() for first in (0, 200)}

    def part(first):
        rows, read = frame.iloc[first : first + 200], next(counts[first])
        return rows.sample(frac=1, random_state=read) if read in reads else rows

    return dd.from_delayed([dask.delayed(part)(first) for first in counts], meta=frame.iloc[:0])


@pytest.mark.parametrize("read", range(4))
def test_whichever_read_is_reordered_the_fit_is_right_or_refused(read):
    X, y = regression(400, 4)
    rows, model = reordered(frame_of(X, y), [read]), rr.AoRRRegressor(m=0, tol=1e-3)
    try:
        found = model.fit(rows[list("abcd")], rows.y).coef_
    except ValueError as error:
        assert read > 0 and "persist" in str(error)
    else:
        np.testing.assert_allclose(found, model.fit(X, y).coef_, rtol=1e-2)


def test_scores_pair_rows_that_never_come_in_the_same_order(tmp_path):
    frame, features = frame_of(*binary(400)), list("abcd")
    model = rr.AoRRClassifier(random_state=0).fit(frame[features], frame.y)
    expected = model.score(frame[features], frame.y, frame.w)
    dd.from_pandas(frame, npartitions=8).to_parquet(tmp_path)
    rows, shuffled = reordered(frame, range(99)), dd.read_parquet(tmp_path).shuffle("a", npartitions=2)
    array = da.from_array(frame.to_numpy(), (200, 6)).map_blocks(
        np.random.default_rng(0).permutation, name="new"
    )
    for data in [
        (rows[features], rows.y, rows.w),
        (rows[features], rows.y.repartition(npartitions=1), rows.w),
        (shuffled[features], shuffled.y, shuffled.w),
        (array[:, :4], array[:, 4], array[:, 5]),
    ]:
        assert model.score(*data) == pytest.approx(expected)
    with pytest.raises(ValueError, match="persist"):
        model.score(rows[features], rows.y.compute())


def test_a_score_checks_y_and_the_weights_as_in_memory():
    X, y = binary(400)
    classifier, line = rr.AoRRClassifier(m=0).fit(X, y), rr.AoRRRegressor(m=0).fit(X, y)
    for model, data, message in [
        (classifier, [np.where(y, np.nan, y)], "block ., y.* is nan"),
        (line, [np.where(y, np.inf, y)], "block ., y.* is inf"),
        (classifier, [y.astype(str)], "Mix of label"),
        (classifier, [X[:, 0]], "continuous"),
        (classifier, [y, X[:, 0]], "negative"),
        (line, [y, 0 * y], "any weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.score(lazy(X), *map(lazy, data))
    assert classifier.score(lazy(X), y.astype(object)) == pytest.approx(classifier.score(X, y))
    assert line.score(lazy(X), lazy(X[:, 0]), y) == pytest.approx(line.score(X, X[:, 0], y))
    assert line.score(lazy(X), np.full(400, 0.1)) == 0


@pytest.mark.parametrize("form", ["COO", "GCXS"])
def test_blocks_of_pydata_sparse(form):
    sparse, (X, y) = pytest.importorskip("sparse"), regression(400, 4)
    X[np.abs(X) < 1] = 0
    blocks = da.from_array(X, (200, 4)).map_blocks(getattr(sparse, form).from_numpy)
    model = rr.AoRRRegressor(m=0).fit(blocks, y)
    np.testing.assert_allclose(model.predict(blocks), rr.AoRRRegressor(m=0).fit(X, y).predict(X), atol=1e-4)


@pytest.mark.slow
def test_sparse_blocks_many_classes_validation_and_paths():
    X, y = multiclass(400, 6, 5)
    problem = rr.AoRRProblem(da.from_array(X, (150, 6)).map_blocks(sp.csr_matrix), y, alpha=0.1)
    options = {"ms": [0, 4], "backend": "newton"}
    expected = rr.path(rr.AoRRProblem(X, y, alpha=0.1), **options).results
    assert [r.objective for r in rr.path(problem, **options).results] == pytest.approx(
        [r.objective for r in expected], rel=5e-3
    )
    held = rr.solve(rr.AoRRProblem(lazy(X), y, m=4), validation=(X, y), tol=1e-3, random_state=0)
    assert held.validation_score == np.mean(held.decision_function(X).argmax(axis=1) == y)
    with pytest.raises(ValueError, match="n_jobs=2"):
        rr.study(problem, {"newton": {}}, n_jobs=2)
