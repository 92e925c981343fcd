import joblib
import numpy as np
import pytest
import sklearn
from helpers import binary
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline

import rankedrange as rr
from rankedrange._estimators import weights

X, y = binary(300)
SMALL = {"ks": [1.0], "ms": [0, 0.1], "alphas": [1e-2], "cv": 3, "random_state": 0}


def test_convex_cells_score_as_in_grid_search(capsys):
    folds = StratifiedKFold(3)
    ours = rr.AoRRClassifierCV(
        [1.0, 0.7], [0], [1, 1e-2], cv=folds, scoring="neg_log_loss", tol=1e-7, verbose=True
    ).fit(X, y)
    grid = [{"k": [k], "alpha": [1, 1e-2]} for k in (1.0, 0.7)]
    theirs = GridSearchCV(rr.AoRRClassifier(m=0), grid, cv=folds, scoring="neg_log_loss").fit(X, y)
    np.testing.assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], rtol=1e-3
    )
    assert ours.best_index_ == theirs.best_index_ and "12/12" in capsys.readouterr().err


def test_a_clean_validation_set_finds_the_contamination():
    dirty, labels = X.copy(), y.copy()
    dirty[:45], labels[:45] = dirty[:45] + 10, 0
    model = rr.AoRRClassifierCV(random_state=0).fit(dirty, labels, validation=binary(seed=1))
    assert model.m_ >= 45 and model.score(*binary(seed=2)) > 0.8
    assert "split1_test_score" not in model.cv_results_


def test_collapsed_cells_are_marked_never_chosen_and_never_a_start(monkeypatch):
    starts, solve = [], weights.quiet_solve

    def spy(problem, **options):
        starts.extend([options["init"], *options.get("known", ())])
        return solve(problem, **options)

    monkeypatch.setattr(weights, "quiet_solve", spy)
    flat_is_best = lambda model, X, y: -np.abs(model.coef_).sum()  # noqa: E731
    model = rr.AoRRClassifierCV([1.0, 12], [0, 3], [1e-2], cv=3, scoring=flat_is_best, random_state=0).fit(
        X, y
    )
    assert model.cv_results_["collapsed"].tolist() == [False, True, False, True] and model.k_ == 300
    warm = [start for start in starts if not isinstance(start, str)]
    assert warm and all(start.coef.any() for start in warm)


@pytest.mark.filterwarnings("ignore:The fit collapsed")
def test_a_grid_that_collapses_everywhere_warns():
    with pytest.warns(rr.CollapseWarning, match="Every cell"):
        rr.AoRRClassifierCV([6, 12], [0], cv=3, random_state=0).fit(X, y)


def test_groups_and_bad_grids():
    model = rr.AoRRClassifierCV(**SMALL | {"cv": GroupKFold(2)}).fit(X, y, groups=np.arange(300) % 4)
    assert "split1_test_score" in model.cv_results_
    for settings, message in [
        ({"ks": []}, "empty"),
        ({"ks": [0.1], "ms": [0.2]}, "no cell"),
        ({"alphas": [-1]}, "alphas=-1"),
    ]:
        with pytest.raises(ValueError, match=message):
            rr.AoRRClassifierCV(**settings).fit(X, y)


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_are_routed_and_share_a_fold(cv):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(60), 4))
    near_copies = rng.normal(size=(60, 50))[groups] + 0.01 * rng.normal(size=(240, 50))
    coin_flips = rng.integers(2, size=60)[groups]
    search = rr.AoRRClassifierCV([1.0], [0], [1e-3], random_state=0)
    assert search.fit(near_copies, coin_flips).best_score_ > 0.9
    with sklearn.config_context(enable_metadata_routing=True):
        make_pipeline(search.set_params(cv=cv)).fit(near_copies, coin_flips, groups=groups)
    assert search.best_score_ < 0.7


@pytest.mark.parametrize("workers", ["threading", "loky", "multiprocessing"])
@pytest.mark.slow
def test_workers_change_nothing(workers):
    with joblib.parallel_config(backend=workers):
        model = rr.AoRRClassifierCV(**SMALL, n_jobs=2).fit(X, y)
    np.testing.assert_array_equal(model.coef_, rr.AoRRClassifierCV(**SMALL).fit(X, y).coef_)


@pytest.mark.slow
def test_on_a_local_dask_cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            model = rr.AoRRClassifierCV(**SMALL, n_jobs=-1).fit(X, y)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 2
    np.testing.assert_array_equal(model.coef_, rr.AoRRClassifierCV(**SMALL).fit(X, y).coef_)


def test_the_default_penalties_do_not_depend_on_units():
    Z = (X + 3) * np.geomspace(1e-6, 1e5, 4)
    plain, other = (
        rr.AoRRClassifierCV([1.0], [0, 0.1], cv=3, random_state=0).fit(each, y) for each in (X, Z)
    )
    assert plain.best_params_ == other.best_params_ and plain.alpha_ == other.alpha_
    scores = other.decision_function(Z)
    np.testing.assert_allclose(plain.decision_function(X), scores, atol=0.02 * scores.std())
    assert other.score(Z, y) > rr.AoRRClassifier(random_state=0).fit(Z, y).score(Z, y) - 0.02
    assert other.problem(Z, y).objective(other.coef_, other.intercept_) == pytest.approx(
        other.result_.objective
    )


@pytest.mark.parametrize(("alphas", "best"), [(["10*auto", 1e12], "10*auto"), (["1e9*auto", 1e-3], 1e-3)])
def test_the_best_parameters_give_the_same_model_again(alphas, best):
    search = rr.AoRRClassifierCV([1.0], [0], alphas, cv=3, random_state=0).fit(100 * X, y)
    again = rr.AoRRClassifier(**search.best_params_).fit(100 * X, y)
    assert search.best_params_["alpha"] == best
    assert search.cv_results_["param_alpha"][search.best_index_] == search.alpha_ == again.alpha_
    np.testing.assert_equal(search.unit_, again.unit_)
    np.testing.assert_allclose(search.coef_, again.coef_, rtol=1e-3)


@pytest.mark.parametrize("wrong", ["scale", "*auto", "-1*auto", "nan*auto", "auto*2", "2"])
def test_other_words_for_a_penalty_are_refused(wrong):
    for model in rr.AoRRClassifierCV(alphas=[wrong]), rr.AoRRClassifier(alpha=wrong):
        with pytest.raises(ValueError, match=r"alphas?=.*'10\*auto'"):
            model.fit(X, y)
