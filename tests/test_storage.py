"""The files in `fixtures` were written by the version that they name. Never regenerate them: add new ones."""

import lzma
import pickle
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import PROBLEMS, binary
from sklearn.base import clone
from stored import answers, assert_same, plain, rebuilt

import rankedrange as rr

FIXTURES = Path(__file__).parent / "fixtures"
SAVED = FIXTURES / "result-v1.npz"
# Plain data, with each object as a pickle of its own, so that one that fails to open takes no other with it.
ESTIMATORS = pickle.loads(lzma.decompress((FIXTURES / "estimators-a58ebfd.pickle.xz").read_bytes()))
RESULTS = pickle.loads(lzma.decompress((FIXTURES / "results-a58ebfd.pickle.xz").read_bytes()))


@pytest.mark.parametrize("name", ["hinge", "tkml"])
def test_a_result_comes_back_whole(name, tmp_path):
    problem = PROBLEMS[name]()
    held = (problem.X, problem.y) if name == "hinge" else None
    result = rr.solve(problem, rr.SGD(trace=name == "tkml"), init="average", validation=held, random_state=0)
    result.save(tmp_path / "model")
    loaded = rr.load_result(tmp_path / "model")
    np.testing.assert_equal(asdict(loaded), asdict(result))
    assert type(loaded.intercept) is type(result.intercept) and [
        path.name for path in tmp_path.iterdir()
    ] == ["model"]


@pytest.mark.parametrize(
    "labels",
    [
        lambda names: np.array(names, dtype=np.dtypes.StringDType()),
        lambda names: np.array(names, dtype=object),
        lambda names: np.array(names, dtype=bytes),
        lambda names: np.array(names, dtype="datetime64[D]"),
        lambda names: pd.Series(names, dtype="string"),
        pd.Categorical,
    ],
    ids=["StringDType", "objects", "bytes", "dates", "pandas strings", "categories"],
)
def test_the_groups_set_aside_come_back_whatever_their_type(labels, tmp_path):
    groups = labels([f"2020-01-{10 + row % 8}" for row in range(200)])
    result = rr.solve(rr.AoRRProblem(*binary(), m=2, groups=groups), "newton", init="average")
    result.save(tmp_path / "fit.npz")
    stored = rr.load_result(tmp_path / "fit.npz").groups_set_aside
    assert len(stored) == 2 and stored.tolist() == result.groups_set_aside.tolist()


def test_version_1_results_still_open():
    result = rr.load_result(SAVED)
    problem = rr.AoRRProblem(*rr.datasets.load("monk"), 259, 43, "hinge", 1e-3)
    assert rr.verify(problem, result).ok and result.set_aside.sum() == 43 and len(result.trace) > 0
    assert np.isnan(result.gap) and result.lower_bound == -np.inf


def test_pickled_estimators_still_open():
    X, y = rr.datasets.load("monk")
    stored = pickle.loads((FIXTURES / "estimators-0.1.0.pickle").read_bytes())
    assert len(stored) == 4
    for model, predictions in stored:
        np.testing.assert_allclose(model.predict(X), predictions)
        assert (
            "random_state=0" in repr(model) and clone(model).get_params().keys() == model.get_params().keys()
        )
        assert model.result_.status == "converged" and model.fit(X, y).n_features_in_ == 6


def test_damaged_foreign_and_newer_files(tmp_path):
    path, whole = tmp_path / "result.npz", SAVED.read_bytes()
    for content in (b"", b"text", whole[: len(whole) // 2], whole[:100] + bytes(400) + whole[500:]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="result.npz is damaged"):
            rr.load_result(path)
    with np.load(SAVED) as file:
        arrays = dict(file)
    for changed, message in [
        ({"X": np.ones(3)}, "not written by Result.save"),
        (arrays | {"version": 3}, "version 3, which is newer"),
        ({name: array for name, array in arrays.items() if name != "coef"}, "lacks 'coef'"),
        (arrays | {"coef": np.array([{}])}, "damaged"),
    ]:
        np.savez(path, **changed)
        with pytest.raises(ValueError, match=message):
            rr.load_result(path)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    path, result = tmp_path / "result.npz", rr.load_result(SAVED)
    result.save(path)
    monkeypatch.setattr(np, "savez_compressed", full_disk)
    with pytest.raises(OSError, match="No space"):
        result.save(path)
    assert rr.load_result(path).objective == result.objective and list(tmp_path.iterdir()) == [path]


def test_the_files_of_version_0_2_still_open():
    (X, y), result = rr.datasets.load("monk"), rr.load_result(FIXTURES / "result-v2.npz")
    report = rr.verify(rr.AoRRProblem(X, y, 259, 43, "hinge", 1e-3), result)
    assert report.ok and report["history"].outcome == "holds" and result.gap < 1e-7
    for model, predictions in pickle.loads((FIXTURES / "estimators-0.2.0.pickle").read_bytes()):
        np.testing.assert_allclose(model.predict(X), predictions)
        assert "random_state=0" in repr(model) and model.fit(X, y).n_features_in_ == 6


def test_the_estimators_of_version_0_3_still_open():
    X, y = rr.datasets.load("monk")
    stored = pickle.loads((FIXTURES / "estimators-0.3.0.pickle").read_bytes())
    assert [type(model) for model, _ in stored] == [rr.TopKClassifier, rr.TKMLClassifier, rr.AoRRClassifier]
    for model, scores in stored:
        np.testing.assert_allclose(model.decision_function(X), scores)
        assert "random_state=0" in repr(model) and model.fit(X, y).n_features_in_ == 6


@pytest.mark.parametrize("number", range(12))
def test_every_estimator_of_release_df620e6_still_answers_as_it_did(number):
    X, _ = rr.datasets.load("monk")
    entry = pickle.loads((FIXTURES / "estimators-df620e6.pickle").read_bytes())[number]
    model, y, weights = entry["model"], entry["y"], entry["sample_weight"]
    for method, answer in entry["answers"].items():
        np.testing.assert_allclose(getattr(model, method)(X), answer, atol=1e-12)
    assert model.score(X, y) == pytest.approx(entry["score"])
    if "review" in entry:
        listed = model.review(X, y)
        for name, column in entry["review"].items():
            np.testing.assert_allclose(listed[name], column)
        assert model.problem(X, y, weights).objective(
            model.result_.coef, model.result_.intercept
        ) == pytest.approx(model.result_.objective)
    assert clone(model).get_params().keys() == model.get_params().keys()


def test_the_results_of_release_df620e6_still_open():
    problem = rr.AoRRProblem(*rr.datasets.load("monk"), 259, 43, "hinge", 1e-3)
    stored = pickle.loads((FIXTURES / "results-df620e6.pickle").read_bytes())
    for result in stored["result"], rr.load_result(FIXTURES / "result-df620e6.npz"):
        assert rr.verify(problem, result)["history"].outcome == "holds"
        assert len(result.history.to_frame()) == result.n_iter + 1 and len(result.trace) > 0
    assert stored["report"].ok and stored["solution"].lower_bound <= stored["result"].objective
    assert stored["study"].summary().runs.tolist() == [2] and len(stored["study"].to_frame()) > 2
    assert stored["path"].to_frame().m.tolist() == [20, 43]


def opened(name):
    entry = ESTIMATORS[name]
    if name == "robust auto" and sklearn.__version__.split(".")[:2] != entry["scikit-learn"].split(".")[:2]:
        pytest.skip("it holds scikit-learn's trees, which open only in the version that made them")
    return pickle.loads(entry["pickle"]), entry


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_of_release_a58ebfd_still_answers_as_it_did(name):
    model, entry = opened(name)
    for copy in model, pickle.loads(pickle.dumps(model)):
        for rows, stored in entry["answers"].items():
            assert_same(answers(copy, *map(rebuilt, entry[rows])), stored, rows)
        assert_same({key: getattr(copy, key) for key in entry["attributes"]}, entry["attributes"])
    assert "random_state=0" in repr(model) and clone(model).get_params().keys() == model.get_params().keys()


@pytest.mark.parametrize(
    "name",
    [name for name, entry in ESTIMATORS.items() if {"unit_", "validation_score_"} & {*entry["attributes"]}],
)
def test_an_estimator_of_release_a58ebfd_rebuilds_the_problem_that_it_solved(name):
    model, entry = opened(name)
    problem = model.problem(*map(rebuilt, entry["training"]), entry["fit"].get("sample_weight"))
    result = model.result_
    assert problem.objective(result.coef, result.intercept) == pytest.approx(result.objective)


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name.startswith(("aorr", "tkml", "cv"))])
def test_a_plain_estimator_of_release_a58ebfd_gives_its_problem_or_says_why_not(name):
    model, entry = opened(name)
    arguments = {key: entry["fit"][key] for key in ("sample_weight", "rank_groups") if key in entry["fit"]}
    try:
        problem = model.problem(*map(rebuilt, entry["training"]), **arguments)
    except ValueError as error:
        assert "fit it again" in str(error)
        assert getattr(model, "class_weight", None) or model.early_stopping or isinstance(model.m_, float)
    else:
        assert problem.objective(model.coef_, model.intercept_) == pytest.approx(model.result_.objective)


def test_the_empty_arrays_that_release_a58ebfd_stored_for_a_dask_fit_now_raise():
    state = vars(opened("aorr default")[0]).copy()
    rows = {"losses": np.empty(0), "set_aside": np.empty(0, dtype=bool)}
    state |= {"result_": replace(state["result_"], **rows), "losses_": rows["losses"]}
    del state["_range_solved"]
    model = rr.AoRRClassifier.__new__(rr.AoRRClassifier)
    model.__setstate__(state)
    with pytest.raises(AttributeError, match="left out"):
        model.losses_.sum()


def assert_has(thing, fields):
    """`fields` is what `asdict` gave."""
    for name, value in fields.items():
        if isinstance(value, dict):
            assert_has(getattr(thing, name), value)
        else:
            np.testing.assert_equal(getattr(thing, name), value, name)


def test_the_unfitted_estimators_of_release_a58ebfd_keep_their_settings():
    for model, settings in pickle.loads((FIXTURES / "unfitted-a58ebfd.pickle").read_bytes()):
        for copy in model, clone(model):
            printed = {
                name: repr(getattr(copy, name)) for name in ("spectrum", "scoring") if settings.get(name)
            }
            assert printed.items() <= settings.items()
            assert_has(copy, {name: value for name, value in settings.items() if name not in printed})


@pytest.mark.parametrize(
    "name",
    [
        "aorr multiclass frame",
        "aorr hinge sgd",
        "aorr published",
        "aorr early stopping",
        "cv multiclass frame",
    ],
)
@pytest.mark.filterwarnings("ignore::rankedrange.ConvergenceWarning")
def test_the_backends_that_release_a58ebfd_stored_still_fit(name):
    model, entry = opened(name)
    X, y = map(rebuilt, entry["training"])
    assert model.fit(X, y, **entry["fit"]).score(X, y) > entry["answers"]["training"]["score"] - 0.1


@pytest.mark.parametrize("name", RESULTS["results"])
def test_the_results_of_release_a58ebfd_come_back_whole(name, tmp_path):
    entry = RESULTS["results"][name]
    copies = [pickle.loads(entry["pickle"])]
    if name in ("traced", "joined", "grouped", "tagging"):
        copies.append(rr.load_result(FIXTURES / f"result-{name}-a58ebfd.npz"))
    copies[0].save(tmp_path / "again.npz")
    for result in *copies, rr.load_result(tmp_path / "again.npz"):
        assert_has(result, entry["fields"])
        assert result.status in repr(result) and len(result.history.to_frame()) == result.n_iter + 1


def test_the_report_study_and_path_of_release_a58ebfd_still_open():
    stored = {name: pickle.loads(content) for name, content in RESULTS["others"].items()}
    tables = {"study summary": stored["study"].summary()} | {
        name: stored[name].to_frame() for name in ("study", "path")
    }
    for name, table in tables.items():
        assert_same(plain(table), RESULTS["shown"][name], name)
    for name in "step", "solution":
        assert_has(stored[name], RESULTS["fields"][name])
    assert [(check.name, check.outcome) for check in stored["report"].values()] == RESULTS["fields"]["report"]
    problem = rr.AoRRProblem(RESULTS["X"], RESULTS["y"], 0.8, 0.1, "hinge", 1e-2)
    assert stored["report"].ok and rr.verify(problem, stored["path"].results[-1]).ok
