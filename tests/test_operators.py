import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import top_k_accuracy_score

import rankedrange as rr


@pytest.mark.parametrize("seed", range(20))
def test_sorr_matches_sorting_along_any_axis(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.integers(1, 8, size=3)).round(seed % 2 * 5)  # with and without ties
    before = values.copy()
    for axis in range(-3, 3):
        k = int(rng.integers(1, values.shape[axis] + 1))
        m = int(rng.integers(k))
        ranked = np.take(-np.sort(-values, axis), np.arange(m, k), axis)
        np.testing.assert_allclose(rr.sorr(values, k, m, axis), ranked.sum(axis), atol=1e-12)
        np.testing.assert_allclose(rr.aorr(values, k, m, axis), ranked.mean(axis), atol=1e-12)
    np.testing.assert_array_equal(values, before)


@pytest.mark.parametrize("kind", ["distinct", "hinge", "few", "equal", "sorted", "periodic"])
def test_long_vectors_match_sorting(kind):
    rng, n = np.random.default_rng(0), 20_000
    z = rng.normal(size=n)
    values = {
        "distinct": z,
        "hinge": np.maximum(z - 1, 0),
        "few": z.round(),
        "equal": np.ones(n),
        "sorted": np.sort(z),
        "periodic": z + 100 * (np.arange(n) % 55 == 0),  # the stride of the sample, which so misleads
    }[kind]
    ranked = np.sort(values)[::-1]
    for k, m in [
        (1, 0),
        (n, 0),
        (n, n - 1),
        (2, 1),
        *(sorted(rng.choice(n, 2, replace=False))[::-1] for _ in range(40)),
    ]:
        assert rr.sorr(values, k, m) == pytest.approx(ranked[m:k].sum(), rel=1e-11, abs=1e-9)


@pytest.mark.parametrize("n", [10, 10_000])
def test_a_huge_outlier_costs_no_precision(n):
    assert rr.aorr(np.r_[1e300, np.full(n, 0.5)], 1.0, 1) == 0.5


def test_floats_are_shares_rounded_to_the_nearest_count():
    assert rr.sorr(np.ones(100), 0.29) == 29
    assert rr.sorr(np.ones(100), 1.0, 0.58) == 42
    assert rr.sorr(np.ones(100), 1) == 1


@pytest.mark.parametrize("seed", range(10))
def test_label_operators_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    scores, Y = rng.normal(size=(60, 5)).round(seed % 2), rng.random((60, 5)) < 0.4
    Y[0], Y[1] = False, True
    for k in range(1, 5):
        losses, hits = [], []
        for f, true in zip(scores, Y, strict=True):
            losses.append(sorted(np.maximum(0, 1 + f - f[true].min()))[-k - 1] if true.any() else 0)
            top, labels = set(sorted(range(5), key=lambda j: -f[j])[:k]), set(np.flatnonzero(true))
            hits.append(top <= labels or labels <= top)
        np.testing.assert_allclose(rr.tkml_loss(Y, scores, k), losses, atol=1e-12)
        np.testing.assert_allclose(rr.tkml_loss(Y.T, scores.T, k, axis=0), losses, atol=1e-12)
        assert rr.top_k_accuracy(Y.astype(int), scores, k) == np.mean(hits)
        assert rr.top_k_accuracy(sp.csr_array(Y), scores, k) == np.mean(hits)


def test_class_indices_match_scikit_learn():
    rng = np.random.default_rng(0)
    scores, y = rng.normal(size=(200, 6)), rng.integers(6, size=200)
    assert rr.top_k_accuracy(y, scores, 2) == top_k_accuracy_score(y, scores, k=2)
    assert rr.top_k_accuracy(y, np.zeros((200, 6)), 1) == np.mean(y == 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rr.sorr([1, np.nan], 1), r"values\[1\] is nan"),
        (lambda: rr.sorr([], 1), "at least one value"),
        (lambda: rr.sorr([1, 2], 3), "k=3 is too large"),
        (lambda: rr.sorr([1, 2], 1, 1), "m=1 must be less than k=1"),
        (lambda: rr.sorr([1, 2], 2.0), "k=2.0"),
        (lambda: rr.sorr([1, 2], True), "k=True"),
        (lambda: rr.sorr([1, 2], 1, axis=1), "axis=1"),
        (lambda: rr.sorr(["a"], 1), "real numbers"),
        (lambda: rr.tkml_loss([0], [[1.0, 2.0]], 2), "k=2"),
        (lambda: rr.tkml_loss([2], [[1.0, 2.0]], 1), "from 0 to 1"),
        (lambda: rr.tkml_loss([[2, 0]], [[1.0, 2.0]], 1), "only 0 and 1"),
        (lambda: rr.top_k_accuracy([0, 1], [[1.0, 2.0]], 1), "shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
