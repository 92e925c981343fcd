from http.client import IncompleteRead
from urllib.error import URLError

import numpy as np
import pytest
import sklearn.datasets
from sklearn.preprocessing import scale
from sklearn.utils import Bunch

import rankedrange as rr
from rankedrange.datasets import load

pytestmark = pytest.mark.filterwarnings("ignore:.*from OpenML are not coded")  # the stand-ins are made up


@pytest.fixture
def openml(monkeypatch):
    """Puts a stand-in for `fetch_openml` in place: a reply, or an error to raise."""

    def answer(reply):
        def fetch(*, data_id, as_frame, parser):
            if isinstance(reply, Exception):
                raise reply
            return reply

        monkeypatch.delenv("RANKEDRANGE_DATA", raising=False)
        monkeypatch.setattr(sklearn.datasets, "fetch_openml", fetch)

    return answer


def reply(X, target, categories=None):
    return Bunch(
        data=X,
        target=target.astype(object),
        feature_names=[f"f{j}" for j in range(X.shape[1])],
        categories=categories or {},
    )


@pytest.mark.parametrize("name", ["monk", "titanic"])
def test_built_in_sets_equal_the_published_files(shared, name):
    assert sorted(map(tuple, np.column_stack(load(name)))) == sorted(
        map(tuple, np.column_stack(shared(name)))
    )


@pytest.mark.parametrize(
    "name", ["australian", "australian_uci", "phoneme", "splice", "emotions", "scene", "yeast"]
)
def test_sets_from_the_folder(shared, name):
    np.testing.assert_equal(load(name), shared(name))


def test_nominal_columns_from_openml_are_decoded(openml):
    X, y = np.tile([[0.0], [2.0]], (345, 14)), np.repeat(["0", "1"], [383, 307])
    openml(reply(X, y, {"f3": ["1", "2", "3"]}))
    loaded = load("australian")
    assert loaded[0][:2, 2:4].tolist() == [[0, 1], [2, 3]] and loaded[1].tolist() == y.astype(int).tolist()


def test_splice_from_openml_is_recoded(openml):
    X = np.tile([0.0, 1, 3, 5], (3190, 15))
    X[:15, 7] = 4
    openml(
        reply(
            X,
            np.repeat(["IE", "N", "EI", "IE"], [15, 1648, 762, 765]),
            {f"f{j}": list("ACDGNT") for j in range(60)},
        )
    )
    X, y = load("splice")
    assert X[0, :4].tolist() == [1, 3, 2, 4] and (y[0], y[-1]) == (0, 1)


def test_label_matrices_and_class_names_from_openml(openml):
    Y = np.arange(593)[:, None] < [173, 166, 264, 148, 168, 189]
    openml(reply(np.zeros((593, 72)), np.where(Y, "TRUE", "FALSE")))
    np.testing.assert_array_equal(load("emotions")[1], Y)
    openml(reply(np.zeros((5404, 5)), np.repeat(["2", "1"], [1586, 3818])))
    assert load("phoneme")[1][[0, -1]].tolist() == [1, 0]


def test_errors_say_how_to_get_the_data(openml, monkeypatch, tmp_path):
    openml(reply(np.zeros((5404, 5)), np.repeat(["1", "2"], 2702)))
    with pytest.raises(ValueError, match=r"class counts \(2702, 2702\)"):
        load("phoneme")
    openml(URLError("offline"))
    with pytest.raises(OSError, match="offline.*RANKEDRANGE_DATA.*yeast.npz"):
        load("yeast")
    monkeypatch.setenv("RANKEDRANGE_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="scene.npz does not exist"):
        load("scene")
    (tmp_path / "scene.npz").write_text("not an archive")
    with pytest.raises(ValueError, match="cannot be read"):
        load("scene")


@pytest.mark.parametrize(("balanced", "counts"), [(True, [100, 100]), (False, [4, 196])])
def test_synthetic_sets_are_separable_but_for_the_last_row(balanced, counts):
    X, y = rr.datasets.make_outlier(balanced, 0)
    result = rr.solve(rr.AoRRProblem(X, y, 2, 1), random_state=0)
    assert np.bincount(y).tolist() == counts
    assert np.flatnonzero((result.decision_function(X) > 0) != y).tolist() == [199]


def test_flipped_digits():
    assert rr.datasets.flip_digits(range(10), 1).tolist() == [0, 1, 7, 8, 4, 6, 5, 1, 8, 9]
    assert np.mean(rr.datasets.flip_digits(np.full(5000, 7), 0.3, 0) == 1) == pytest.approx(0.3, abs=0.02)


def test_another_coding_is_named(openml):
    rng, y = np.random.default_rng(0), np.repeat(["0", "1"], [383, 307])
    X = rng.integers(2, size=(690, 14)).astype(float)
    X[:, 1], X[:, 13] = np.arange(690) % 350 + 1, np.arange(690) % 240 + 1
    openml(reply(X, y))
    with pytest.warns(rr.RankedRangeWarning, match=r"features \[2, 14\].*rank codes.*RANKEDRANGE_DATA"):
        np.testing.assert_array_equal(load("australian")[0], X)
    openml(reply(scale(rng.normal(size=(5404, 5))), np.repeat(["1", "2"], [3818, 1586])))
    with pytest.warns(rr.RankedRangeWarning, match="z-scored"):
        load("phoneme")


@pytest.mark.filterwarnings("error")
def test_our_own_copies_pass_and_are_told_apart(shared, openml):
    load("yeast"), load("australian")
    X, y = shared("australian_uci")
    openml(reply(X, y))
    with pytest.warns(rr.RankedRangeWarning, match="coded as 'australian_uci'"):
        load("australian")


@pytest.mark.parametrize("error", [IncompleteRead(b"half"), EOFError("Compressed file ended")])
def test_a_cut_download_says_what_to_do(openml, error):
    openml(error)
    with pytest.raises(OSError, match="could not be fetched.*RANKEDRANGE_DATA"):
        load("scene")
