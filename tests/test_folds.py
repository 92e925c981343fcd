import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.model_selection import GroupKFold

from rankedrange._estimators.copies import row_hashes, row_keys
from rankedrange._estimators.folds import hold_out, splits


def fold_of(found, n):
    folds = np.full(n, -1)
    for number, (train, test) in enumerate(found):
        assert (folds[test] == -1).all() and not np.intersect1d(train, test).size
        folds[test] = number
    assert all(len(train) + len(test) == (folds >= 0).sum() for train, test in found)
    return folds


def test_folds_are_stratified_seeded_and_leave_out_rows_of_weight_0():
    rng = np.random.default_rng(0)
    X, y, weights = (
        rng.normal(size=(203, 3)),
        rng.choice(3, 203, p=[0.8, 0.15, 0.05]),
        rng.integers(4, size=203),
    )
    first, again, other = (
        fold_of(splits(4, X, y, np.random.default_rng(seed), weights=weights), 203) for seed in (1, 1, 2)
    )
    assert ((first == -1) == (weights == 0)).all() and (first == again).all() and (first != other).any()
    assert np.ptp(pd.crosstab(y[first >= 0], first[first >= 0]).to_numpy(), axis=1).max() <= 1


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        sp.coo_matrix,
        np.ndarray.tolist,
        lambda X: pd.DataFrame(X).assign(word="a", gap=np.nan),
        lambda X: [f"text {row}" for row in X],
        lambda X: [{"row": np.pad(row, 600)} for row in X],
    ],
)
def test_equal_rows_share_a_fold(form):
    rng = np.random.default_rng(0)
    source = rng.integers(40, size=100)
    folds = fold_of(splits(5, form(rng.normal(size=(40, 3))[source]), rng.integers(2, size=100), rng), 100)
    assert all(len(set(folds[source == row])) == 1 for row in source) and np.bincount(folds).min() >= 12


def test_groups_and_equal_rows_chain():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(60, 2)), np.repeat(list("abcdefghijkl"), 5)
    X[5], X[10] = X[0], X[6]
    folds = fold_of(splits(10, X, None, rng, groups=groups), 60)
    assert len(set(folds[:15])) == 1 and sorted(np.bincount(folds)) == [5] * 9 + [15]
    with pytest.raises(ValueError, match="only 1 group"):
        splits(3, X, None, rng, groups=np.zeros(60))
    with pytest.raises(ValueError, match="groups has 59 rows"):
        splits(3, X, None, rng, groups=groups[1:])


def test_a_class_of_equal_rows_is_still_divided():
    X, y = np.r_[np.zeros(3), np.arange(1.0, 21)][:, None], np.arange(23) < 3
    found = splits(5, X, y, np.random.default_rng(0), every_class=True)
    assert [y[test].sum() for _, test in found] == [1, 1, 1]


@pytest.mark.parametrize(
    "form",
    [lambda level: np.eye(40)[level], lambda level: pd.DataFrame({"city": level.astype(str)}), np.vstack],
    ids=["dummies", "words", "codes"],
)
def test_rows_that_only_share_a_category_are_divided(form):
    rng = np.random.default_rng(0)
    level = rng.permutation(np.repeat(np.arange(40), 10))
    folds = fold_of(splits(5, form(level), level % 2, rng), 400)
    assert all(len(set(folds[level == each])) > 1 for each in range(40))


def test_many_copies_of_a_record_stay_together_unless_their_labels_differ():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), np.arange(200) % 2
    X[:30], X[30:60], y[:30] = X[0], X[30], 0
    folds = fold_of(splits(5, X, y, rng), 200)
    assert len(set(folds[:30])) == 1 and len(set(folds[30:60])) > 1


def test_folds_do_not_depend_on_units_and_none_means_five_that_keep_groups():
    X, groups = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 20
    first, second = (
        fold_of(splits(None, each, None, np.random.default_rng(1), groups=groups), 60)
        for each in (X, 3 * X + 1)
    )
    assert (first == second).all() and first.max() == 4 and (first[:20] == first[40:]).all()


def test_a_users_splitter_or_splits_are_followed_but_may_not_divide_a_group():
    X, groups, weights, rng = ["a"] * 6, [0, 0, 1, 1, 2, 2], np.arange(6), np.random.default_rng(0)
    found = splits(GroupKFold(3), X, None, rng, weights=weights, groups=groups)
    assert sorted(test.tolist() for _, test in found) == [[1], [2, 3], [4, 5]]
    [(train, test)] = splits(iter([(np.arange(6) < 4, [4, 5])]), X, None, rng, weights=weights)
    assert (train.tolist(), test.tolist()) == ([1, 2, 3], [4, 5])
    with pytest.raises(ValueError, match="groups on both sides"):
        splits([([0, 1, 2], [3, 4, 5])], X, None, rng, groups=groups)


def test_a_share_is_held_out_and_every_class_stays_in_training():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(301, 2)), np.repeat([0, 1, 2], [200, 100, 1])
    train, test = hold_out(0.3, X, y, rng)
    assert np.bincount(y[test]).tolist() == [60, 30] and len(train) == 211


def test_hashes_see_values_and_not_their_storage():
    X = np.array([[0.0, 1, 2], [-0.0, 1, 2], [1, 0, 2], [0, 0, 0]])
    hashes = row_hashes(X)
    assert (hashes == row_hashes(sp.csr_array(X.astype(np.float32)))).all()
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3
    assert (row_keys(X.tolist()) == hashes).all() and (row_keys(pd.DataFrame(X)) == hashes).all()
    assert row_keys(["a", "b"])[1] == row_keys(np.array(["b"]))[0] != row_keys(["a"])[0]
