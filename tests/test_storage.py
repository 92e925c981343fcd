"""The files in `fixtures` were written by the version that they name. Never regenerate them: add new ones."""

import pickle
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from helpers import PROBLEMS
from sklearn.base import clone

import rankedrange as rr

FIXTURES = Path(__file__).parent / "fixtures"
SAVED = FIXTURES / "result-v1.npz"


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
