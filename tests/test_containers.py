"""The same data in every container, through every entry point that takes data: the same answer, or a refusal."""

from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import sklearn
from sklearn.model_selection import KFold

import rankedrange as rr

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # such as arrays after a fit to frames

N = 60
rng = np.random.default_rng(0)
X = (4 * rng.normal(size=(N, 3))).round()
CLASS = (X[:, 0] + X[:, 1] + rng.normal(size=N) > 0).astype(int)
SCORES = X + rng.normal(size=(N, 3))
WORDS = np.array(["no", "yes"])[CLASS]
DATA = {
    "X": X,
    "tags": (X > 0) * 1,
    "scores": SCORES,
    "chances": np.column_stack([1 / (1 + np.exp(SCORES[:, 0])), 1 / (1 + np.exp(-SCORES[:, 0]))]),
    "labels": WORDS,
    "target": (X @ [1, 2, 3] + rng.normal(size=N)).round(1),
    "weights": 1 + np.arange(N) % 3,
    "groups": np.array(list("uvwxyz"))[np.arange(N) % 6],
}
NAMES = {"X": list("abc"), "tags": list("pqr"), "scores": list("pqr"), "chances": ["no", "yes"]}


COLUMNS = {
    "list": list,
    "objects": lambda v: np.array(v, dtype=object),
    "masked": lambda v: np.ma.array([v[-1] if x is None else x for x in v], mask=[x is None for x in v]),
    "pandas": pd.Series,
    "pandas objects": lambda v: pd.Series(v, dtype=object),
    "pandas nullable": lambda v: pd.Series(v).convert_dtypes(),
    "pandas on Arrow": lambda v: pd.Series(pa.array(v), dtype=pd.ArrowDtype(pa.array(v).type)),
    "pandas categories": lambda v: pd.Series(v, dtype="category"),
    "polars": pl.Series,
    "Arrow": pa.array,
    "Arrow dictionary": lambda v: pa.chunked_array([pa.array(v).dictionary_encode()]),
}


def held(form, key, values, order=slice(None)):
    """A vector or a table in this form. Named columns come in this order."""
    if values.ndim == 1:
        return COLUMNS[form](values.tolist())
    columns = {name: COLUMNS[form](part.tolist()) for name, part in zip(NAMES[key], values.T, strict=True)}
    if form in ("list", "objects", "masked"):
        table = np.ma.column_stack(list(columns.values())) if form == "masked" else values.astype(object)
        return table.tolist() if form == "list" else table
    make = pd.DataFrame if "pandas" in form else pl.DataFrame if form == "polars" else pa.table
    return make({name: columns[name] for name in NAMES[key][order]})


def fitted(kind, y, **settings):
    def answer(d, **arguments):
        model = kind(random_state=0, **settings).fit(d["X"], d[y], sample_weight=d["weights"], **arguments)
        return np.append(model.coef_, model.score(d["X"], d[y], d["weights"]))

    return answer


def solved(problem, *validation):
    result = rr.solve(problem, "newton", init="average", validation=validation, random_state=0)
    return np.append(result.coef, result.validation_score)


def reviewed(kind, y):
    return lambda d: rr.review(kind(random_state=0).fit(d["X"], d[y]), d["X"], d[y], 5)[["row", "score"]]


def drawn(ax):
    return np.vstack(
        [line.get_xydata() for line in ax.lines] + [dots.get_offsets() for dots in ax.collections]
    )


LINE = rr.RobustRegressor(random_state=0).fit(X, DATA["target"])
SEARCH = {"ks": [1.0], "ms": [0.1], "alphas": [0.1], "cv": 2}
# Each takes the data by key, and gives numbers.
ENTRIES = {
    "AoRRProblem": lambda d: solved(
        rr.AoRRProblem(d["X"], d["labels"], m=1, sample_weight=d["weights"], groups=d["groups"]),
        d["X"],
        d["labels"],
    ),
    "TKMLProblem": lambda d: solved(
        rr.TKMLProblem(d["X"], d["tags"], alpha=0.1, loss="smooth"), d["X"], d["tags"]
    ),
    "AoRRClassifier": fitted(rr.AoRRClassifier, "labels", n_starts=0),
    "AoRRRegressor": lambda d: fitted(rr.AoRRRegressor, "target", m=0)(d, rank_groups=d["groups"]),
    "AoRRClassifierCV": lambda d: fitted(rr.AoRRClassifierCV, "labels", n_starts=0, **SEARCH)(
        d, groups=d["groups"]
    ),
    "TKMLClassifier": fitted(rr.TKMLClassifier, "tags", loss="smooth"),
    "TopKClassifier": fitted(rr.TopKClassifier, "tags"),
    "RobustClassifier": lambda d: fitted(rr.RobustClassifier, "labels")(
        d, sources=d["groups"], groups=d["groups"]
    ),
    "RobustRegressor": fitted(rr.RobustRegressor, "target"),
    "review": reviewed(rr.RobustRegressor, "target"),
    "review_labels": lambda d: rr.review_labels(d["labels"], d["chances"], 5)[["row", "score"]],
    "measures": lambda d: np.hstack(
        [f(d["tags"], d["scores"], 2) for f in (rr.tkml_loss, rr.top_k_accuracy, rr.precision_at_k)]
    ),
    "operators": lambda d: np.append(rr.sorr(d["scores"], 2), rr.aorr(d["target"], 9, 2)),
    "plot": lambda d: drawn(rr.plot.residuals(LINE, d["X"], d["target"])),
}


class Used(dict):
    """Notes which of the data an entry point takes."""

    def __missing__(self, key):
        return self.setdefault(key, DATA[key])


@cache
def expected(entry):
    used = Used()
    return ENTRIES[entry](used), sorted(used)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pytest.importorskip("matplotlib.pyplot").close("all")


SLOW = "TopKClassifier", "AoRRClassifierCV"  # they read their data as the other estimators do


@pytest.mark.parametrize("entry", [pytest.param(e, marks=[pytest.mark.slow] * (e in SLOW)) for e in ENTRIES])
@pytest.mark.slow
def test_every_container_gives_the_same_answer(entry):
    answer, keys = expected(entry)
    first = np.random.default_rng(len(entry)).permutation(len(COLUMNS))
    for turn in range(len(COLUMNS)):  # each argument meets each container, and in mixed company
        forms = {key: list(COLUMNS)[first[(turn + i) % len(first)]] for i, key in enumerate(keys)}
        found = ENTRIES[entry]({key: held(forms[key], key, DATA[key]) for key in keys})
        np.testing.assert_allclose(found, answer, rtol=1e-6, atol=1e-9, err_msg=str(forms))


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_missing_value_is_refused_in_every_container(entry):
    for key in expected(entry)[1]:
        values = DATA[key].astype(object)
        values.flat[7] = None
        for form in COLUMNS:
            with pytest.raises(ValueError, match="(?i)missing|nan"):
                ENTRIES[entry](DATA | {key: held(form, key, values)})


@pytest.mark.parametrize("form", ["pandas", "polars", "Arrow"])
def test_named_columns_are_matched_or_refused(form):
    straight, moved = (
        {key: held(form, key, DATA[key], order) for key in NAMES}
        for order in (slice(None), slice(None, None, -1))
    )
    problem = rr.TKMLProblem(straight["X"], straight["tags"], alpha=0.1, loss="smooth")
    np.testing.assert_allclose(solved(problem, moved["X"], moved["tags"]), expected("TKMLProblem")[0])
    for entry, key in (("measures", "tags"), ("review_labels", "chances")):
        np.testing.assert_allclose(
            ENTRIES[entry](DATA | straight | {key: moved[key]}), expected(entry)[0], rtol=1e-5
        )
    with pytest.raises(ValueError, match="order"):
        rr.AoRRClassifier(m=0).fit(straight["X"], WORDS, X_val=moved["X"], y_val=WORDS)


def test_columns_that_are_named_by_numbers_cannot_move_either():
    with pytest.raises(ValueError, match="those of the fit"):
        rr.AoRRClassifier(m=0).fit(pd.DataFrame(X), WORDS).predict(pd.DataFrame(X)[[2, 0, 1]])


@pytest.mark.parametrize("entry", ENTRIES)
def test_an_index_in_another_order_is_refused_with_both_remedies(entry):
    answer, keys = expected(entry)
    index = np.random.default_rng(0).permutation(N)
    for key in {"weights", "groups"} & set(keys):
        data = DATA | {"X": pd.DataFrame(X, index), key: pd.Series(DATA[key], index).sort_index()}
        with pytest.raises(ValueError, match=r"another order.*\.loc\[X.index\].*to_numpy"):
            ENTRIES[entry](data)
        np.testing.assert_allclose(ENTRIES[entry](data | {key: data[key].loc[index]}), answer, rtol=1e-6)


def doubts(X, checked):
    return rr.RobustClassifier(random_state=0).fit(X, WORDS, checked=checked).doubt_


def test_checked_rows_in_every_form():
    answers = {row: "yes" if row % 2 else "no" for row in (40, 3, 59, 18)}
    column = [answers.get(row) for row in range(N)]
    answer, frame = doubts(X, column), pd.DataFrame(X, index=1000 - np.arange(N))
    assert [answer[row] for row in answers] == [WORDS[row] != answers[row] for row in answers]
    keyed = pd.Series(answers).rename(lambda row: 1000 - row)
    pairs = [(X, form(column)) for form in COLUMNS.values()]
    for pair in [*pairs, (X, answers), (X, pd.Series(answers)), (frame, keyed), (frame, keyed.to_dict())]:
        np.testing.assert_allclose(doubts(*pair), answer)


@pytest.mark.parametrize(
    ("index", "checked", "message"),
    [
        (None, CLASS == 1, "mask"),
        (None, {N: "no"}, "row 60, which is not a position"),
        (None, pd.Series(["no", "yes"]), "default index"),
        (None, pd.Series(["no", "yes"], [4, 4]), "two different values"),
        (None, pd.Series(WORDS)[::-1], "another order"),
        (np.arange(N) // 2, {4: "no"}, "several have that label"),
        (np.arange(N) + 100, {4: "no"}, "not a label of X's index"),
    ],
)
def test_checked_rows_that_cannot_be_placed_are_refused(index, checked, message):
    with pytest.raises(ValueError, match=message):
        doubts(X if index is None else pd.DataFrame(X, index), checked)


def test_a_frame_of_sparse_columns_stays_sparse():
    frame = pd.get_dummies(DATA["groups"], sparse=True)
    model = rr.AoRRRegressor(m=0).fit(frame, DATA["target"])
    assert sp.issparse(model.problem(frame, DATA["target"]).X)
    means = pd.Series(DATA["target"]).groupby(DATA["groups"]).transform("mean")
    np.testing.assert_allclose(model.predict(frame), means, atol=0.05)


def test_a_search_gives_its_splitter_the_users_own_X_under_any_configuration():
    frame, seen = held("pandas", "X", X), []

    class Watching(KFold):
        def split(self, X, y=None, groups=None):
            seen.append(X)
            return super().split(X, y)

    with sklearn.config_context(enable_metadata_routing=True, transform_output="pandas"):
        search = rr.AoRRClassifierCV(**SEARCH | {"cv": Watching(2)}, scoring="neg_log_loss")
        assert search.fit(frame, WORDS, sample_weight=DATA["weights"]).score(frame, WORDS) > 0.8
    assert seen[0] is frame


def test_lazy_tags_are_to_be_collected():
    lazy, model = pl.DataFrame(DATA["tags"]).lazy(), rr.TKMLClassifier(loss="smooth").fit(X, DATA["tags"])
    for call in model.fit, model.score, rr.TopKClassifier().fit, rr.TKMLProblem:
        with pytest.raises(ValueError, match="lazy frame: collect it first"):
            call(X, lazy)


@pytest.mark.parametrize("entry", ["regressor", "classifier", "tagger", "scorer", "validation"])
def test_weights_in_another_order_are_refused_after_the_fit_too(entry):
    frame, y = pd.DataFrame(X, np.arange(N)[::-1]), DATA["labels"]
    call = {
        "regressor": lambda: partial(LINE.problem, frame, DATA["target"]),
        "classifier": lambda: partial(rr.RobustClassifier(random_state=0).fit(X, y).problem, frame, y),
        "tagger": lambda: partial(rr.TKMLClassifier(loss="smooth").fit(X, y).score, frame, y),
        "scorer": lambda: partial(rr.top_k_scorer(1), rr.AoRRClassifier(m=0).fit(X, y), frame, y),
        "validation": lambda: lambda w: rr.solve(rr.AoRRProblem(X, y), "newton", validation=(frame, y, w)),
    }[entry]()
    with pytest.raises(ValueError, match="another order"):
        call(pd.Series(np.ones(N)))
    call(pd.Series(np.ones(N), frame.index))
