"""`RobustClassifier` with checked labels and with sources."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from test_robust_classifier import draw, flipped, verified

import rankedrange as rr

pytestmark = pytest.mark.filterwarnings("error::rankedrange.RankedRangeWarning")
MODELS = pytest.mark.parametrize("estimator", [None, LogisticRegression()], ids=["linear", "estimator"])


def by_a_bad_rule(n=1200, seed=0):
    """The given labels follow a line of their own, so nothing in them looks wrong."""
    X = np.random.default_rng(seed).normal(size=(n, 6))
    return X, (X[:, 0] > 0).astype(int), (X[:, 0] + 1.2 * X[:, 1] > 0.3).astype(int)


def looked_at(rows, true):
    return np.where(np.isin(np.arange(len(true)), rows), true, np.nan)


@MODELS
def test_checks_teach_what_the_labels_cannot(estimator):
    (X, y, given), (X_test, y_test, _) = by_a_bad_rule(), by_a_bad_rule(seed=1)
    model = rr.RobustClassifier(estimator, random_state=0)
    blind, listed = model.fit(X, given).score(X_test, y_test), model.review(X, given, n=100).row
    for rows, lead in ((listed, 0.05), (np.arange(100), 0.15)):
        model.fit(X, given, checked=looked_at(rows, y))
        in_place = np.where(np.isin(np.arange(1200), rows), y, given)
        peer = LogisticRegression().fit(X, in_place).score(X_test, y_test)
        assert model.score(X_test, y_test) > max(blind, peer) + lead
        assert not model.outlier_mask_[rows].any() and not model.review(X, given, n=1200).row.isin(rows).any()
        np.testing.assert_array_equal(model.doubt_[rows], (given != y)[rows])
        assert model.m_ == dict(enumerate(np.bincount(given[model.outlier_mask_])))
    assert model.doubt_.mean() == pytest.approx(np.mean(given != y), abs=0.04)  # the rows drawn at random
    assert estimator or verified(model, X, given)


def test_a_confirmed_label_is_kept_however_odd_and_a_few_checks_do_no_harm():
    X, y, _ = draw(400)
    names, given = np.array(["no", "yes"]), flipped(y, 0.1)
    plain = rr.RobustClassifier(random_state=0).fit(X, names[given])
    oddest = plain.doubt_.argmax()
    for blank in (None, np.nan, pd.NA):
        checked = [names[given[row]] if row == oddest else blank for row in range(400)]
        model = rr.RobustClassifier(random_state=0).fit(X, names[given], checked=checked)
        assert model.doubt_[oddest] == 0 and not model.outlier_mask_[oddest]
    assert model.score(X, names[y]) > plain.score(X, names[y]) - 0.03
    unchecked = rr.RobustClassifier(random_state=0).fit(X, names[given], checked=[None] * 400)
    np.testing.assert_array_equal(unchecked.coef_, plain.coef_)


def test_answers_keyed_as_the_list_was_reach_their_rows():
    X, y, _ = draw(300)
    index = np.random.default_rng(0).permutation(300)
    frame, given, true = pd.DataFrame(X, index), pd.Series(flipped(y, 0.15), index), pd.Series(y, index)
    model = rr.RobustClassifier(random_state=0)
    answers = true[model.fit(frame, given).review(frame, given, n=60).row]
    expected = model.fit(X, given.to_numpy(), checked=answers.reindex(index).to_numpy()).doubt_
    for checked in answers, answers.to_dict():
        np.testing.assert_array_equal(model.fit(frame, given, checked=checked).doubt_, expected)
    for name in "checked", "sources", "groups":
        with pytest.raises(ValueError, match=f"{name} has X's index in another order"):
            model.fit(frame, given, **{name: true.sort_index()})


def test_answers_that_are_all_corrections_do_not_inflate_the_share():
    X, y, _ = draw(600)
    given = flipped(y, 0.12)
    answers = {row: y[row] for row in np.flatnonzero(given != y)[:35].tolist()}
    model = rr.RobustClassifier(random_state=0).fit(X, given, checked=answers)
    assert model.doubt_.mean() == pytest.approx(np.mean(given != y), abs=0.04)
    assert (model.doubt_[list(answers)] == 1).all()


def test_checks_may_empty_a_class():
    X, y, _ = draw(200)
    given = np.where(np.arange(200) < 2, 2, y)
    model = rr.RobustClassifier(class_weight="balanced", random_state=0).fit(
        X, given, checked=looked_at([0, 1], y)
    )
    assert model.coef_.shape == (3, 5) and model.losses_.shape == (200,) and 2 not in model.predict(X)


@MODELS
def test_sources_are_rated_and_inform_the_doubt(estimator):
    X, y, _ = draw(1200, 3, sharpness=4.0)
    rates, sources = {"ann": 0.02, "bob": 0.1, "cy": 0.6}, np.resize(["ann", "bob", "cy"], 1200)
    given = np.select([sources == name for name in rates], [flipped(y, rate) for rate in rates.values()])
    model = rr.RobustClassifier(estimator, random_state=0)
    blind = model.fit(X, given).doubt_
    assert model.source_error_ == {}
    model.fit(X, given, sources=sources)
    assert model.source_error_ == pytest.approx(rates, abs=0.06)
    assert np.mean((model.doubt_ - (given != y)) ** 2) < 0.8 * np.mean((blind - (given != y)) ** 2)
    assert estimator or verified(model, X, given)


@pytest.mark.parametrize("annotators", [0, 2])
def test_a_source_that_gives_one_label_gets_its_error_rate_and_one_without_weight_gets_none(annotators):
    rng = np.random.default_rng(0)
    sources = rng.integers(5 + annotators, size=2000)
    given = np.where(sources < 5, sources % 2, rng.integers(2, size=2000))
    wrong = rng.random(2000) < np.array([0.02, 0.1, 0.45, 0.3, 1, 0.1, 0.25])[sources]
    X = rng.normal(size=(2000, 4)) + 1.5 * (given ^ wrong)[:, None]
    model = rr.RobustClassifier(random_state=0).fit(X, given, 1.0 * (sources != 4), sources=sources)
    truth = {source: wrong[sources == source].mean() for source in set(sources) - {4}}
    assert model.source_error_ == pytest.approx(truth, abs=0.06)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"checked": [7] + [None] * 99}, "checked holds 7.*: the classes are"),
        ({"checked": [0] * 99}, "checked has 99 rows and X has 100"),
        ({"sources": [0] * 99}, "sources has 99 rows"),
        ({"sources": [None] + ["a"] * 99}, "sources has a missing value"),
        ({"groups": [0] * 99}, "groups has 99 rows"),
        ({"groups": [0] * 100}, "only 1 group"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    X, y, _ = draw(100)
    with pytest.raises(ValueError, match=message):
        rr.RobustClassifier().fit(X, y, **arguments)
