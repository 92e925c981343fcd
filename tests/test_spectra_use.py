"""Spectra and groups as users meet them: arguments, refusals, files, studies, estimators and PyTorch."""

import datetime
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from spectral import S, table

import rankedrange as rr

X, Y, GROUPS, WEIGHTS = table(72)
y = Y["two"]
SPOILT = np.where(np.isin(GROUPS, ["b", "d"]), Y["numbers"] + 20, Y["numbers"])


def test_the_families_have_their_formulas():
    t = np.linspace(0, 1, 8)
    expected = {
        S.extremile(2.5): 1 - (1 - t) ** 2.5,
        S.exponential(3): (1 - np.exp(-3 * t)) / (1 - np.exp(-3)),
        S.exponential(-3): (1 - np.exp(3 * t)) / (1 - np.exp(3)),
        S.prospect(0.6): t**0.6 / (t**0.6 + (1 - t) ** 0.6) ** (1 / 0.6),
        S(math.sqrt): np.sqrt(t),
        S(lambda share: min(2 * share, 1)): np.minimum(2 * t, 1),
    }
    for spectrum, G in expected.items():
        assert spectrum.weights(7) == pytest.approx(np.diff(G))
    assert S.from_weights([3, 1]).weights(3) == pytest.approx([1 / 2, 1 / 3, 1 / 6])
    assert S.exponential(-2000).weights(2) == pytest.approx([0, 1])


def test_aorr_weighs_the_sorted_range_along_any_axis():
    values = np.random.default_rng(0).normal(size=(6, 2))
    expected = np.array([0.5, 0.3, 0.2]) @ -np.sort(-values, axis=0)[1:4]
    assert rr.aorr(values, 4, 1, axis=0, spectrum=S.from_weights([5, 3, 2])) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: S(lambda t: 1 - t), r"G\(0\) is 1"),
        (lambda: S(lambda t: t / 2), r"G\(1\) is 0.5"),
        (lambda: S(lambda t: t + np.sin(2 * np.pi * t)), "it falls at"),
        (lambda: S([1, 2]), "from_weights"),
        (lambda: S.prospect(0.2), "it falls at"),
        (lambda: S.extremile(0), "r=0"),
        (lambda: S.exponential(np.nan), "rho=nan"),
        (lambda: S.from_weights([1, -1]), "negative"),
        (lambda: S.from_weights([0, 0]), "at least one rank"),
        (lambda: rr.AoRRProblem(X, y, spectrum="extremile"), "rr.Spectrum"),
        (lambda: rr.AoRRProblem(X, y, groups=[*GROUPS[1:], None]), "missing value"),
        (lambda: rr.AoRRProblem(X, y, groups=[*GROUPS[1:], np.nan]), "missing value"),
        (lambda: rr.AoRRProblem(X, y, groups=pd.array([*range(71), None])), "missing value"),
        (lambda: rr.AoRRProblem(X, y, groups=GROUPS[1:]), "groups has 71"),
        (lambda: rr.AoRRProblem(X, y, groups=GROUPS, k=8), "count the 7 groups"),
        (lambda: rr.AoRRProblem(X, y, groups=GROUPS, m={0: 1}), "not allowed with groups"),
        (lambda: rr.AoRRProblem(X, y, group_weight="rows"), "group_weight"),
        (
            lambda: rr.AoRRClassifier().fit(X, y, rank_groups=np.full(72, np.nan)),
            "rank_groups has a missing",
        ),
        (
            lambda: rr.theory.global_minimum(rr.AoRRProblem(X, y, m=1, groups=GROUPS)),
            "no spectrum and no groups",
        ),
        (
            lambda: rr.solve(rr.AoRRProblem(X, y, k=1, groups=GROUPS), rr.SGD(epochs=3)),
            "Leave those to adapt",
        ),
        (
            lambda: rr.solve(
                rr.AoRRProblem(np.tile(X, (20, 1)), np.tile(y, 20), spectrum=S.extremile(2)), "exact"
            ),
            "spectrum this large.*newton",
        ),
    ],
)
def test_what_cannot_work_is_refused_by_name(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_dask_is_refused_by_name():
    lazy = pytest.importorskip("dask.array").from_array(X)
    for name, value in (("spectrum", S.extremile(2)), ("groups", GROUPS)):
        with pytest.raises(ValueError, match=f"{name} is not allowed with Dask"):
            rr.AoRRProblem(lazy, y, **{name: value})
    with pytest.raises(ValueError, match="rank_groups is not allowed with Dask"):
        rr.AoRRClassifier().fit(lazy, y, rank_groups=GROUPS)


@pytest.mark.parametrize("form", [np.asarray, list, pd.Series, pd.Categorical])
def test_the_groups_set_aside_are_named_and_stored(form, tmp_path):
    problem = rr.AoRRProblem(X, SPOILT, m=2, loss="squared", groups=form(GROUPS), spectrum=S.extremile(2))
    rr.solve(problem, "newton", random_state=0).save(tmp_path / "fit")
    loaded = rr.load_result(tmp_path / "fit")
    assert loaded.groups_set_aside.tolist() == ["b", "d"] and loaded.spectrum == "Spectrum.extremile(2)"
    assert (loaded.set_aside == np.isin(GROUPS, ["b", "d"])).all() and rr.verify(problem, loaded).proved


def test_labels_that_are_objects_are_stored_as_text(tmp_path):
    days = [datetime.date(2020, 1, ord(label) - 96) for label in GROUPS]
    result = rr.solve(rr.AoRRProblem(X, SPOILT, m=2, loss="squared", groups=days), "newton", random_state=0)
    result.save(tmp_path / "fit")
    assert rr.load_result(tmp_path / "fit").groups_set_aside.tolist() == ["2020-01-02", "2020-01-04"]


@pytest.mark.slow
def test_paths_and_studies_keep_the_spectrum_and_the_groups():
    def problem(k):
        return rr.AoRRProblem(X, y, k=k, alpha=0.01, groups=GROUPS, spectrum=S.extremile(2))

    direct = [rr.solve(problem(k), "newton").objective for k in (7, 3)]
    assert rr.path(problem(5), ks=[7, 3], backend="newton", verbose=False).objective == pytest.approx(direct)
    study = rr.study(problem(3), {name: {"backend": name} for name in ("newton", "sgd")}, verbose=False)
    assert [result.objective for result in study.results.values()] == pytest.approx(
        [direct[1]] * len(study.results), rel=1e-3
    )


@pytest.mark.parametrize(("kind", "target"), [(rr.AoRRClassifier, y), (rr.AoRRRegressor, SPOILT)])
def test_an_estimator_poses_the_same_problem_and_pickles(kind, target):
    ranks = {"k": 0.8, "m": 0, "alpha": 0.01, "spectrum": S.exponential(2), "group_weight": "size"}
    model = clone(kind(**ranks)).fit(X, target, WEIGHTS, rank_groups=GROUPS)
    problem = rr.AoRRProblem(X, target, loss=model.loss, sample_weight=WEIGHTS, groups=GROUPS, **ranks)
    assert model.result_.objective == pytest.approx(rr.solve(problem, "newton").objective, rel=1e-6)
    stored = pickle.dumps(model)
    assert pickle.loads(stored).spectrum == S.exponential(2) and b"_ranking" not in stored


def test_class_weights_act_within_the_groups():
    settings = {"k": 3, "m": 0, "alpha": 0.01}
    by_class = rr.AoRRClassifier(**settings, class_weight={0: 3, 1: 1}).fit(X, y, rank_groups=GROUPS)
    by_row = rr.AoRRClassifier(**settings).fit(X, y, np.where(y, 1, 3), rank_groups=GROUPS)
    assert by_class.coef_ == pytest.approx(by_row.coef_, abs=1e-5)


def test_auto_m_counts_what_is_ranked():
    members = np.arange(72) % 24
    assert rr.AoRRRegressor(random_state=0).fit(X, SPOILT, rank_groups=members).m_ == 1
    assert rr.AoRRRegressor(group_weight="size", random_state=0).fit(X, SPOILT, rank_groups=members).m_ == 4
    assert rr.AoRRRegressor(k=1).fit(X, SPOILT, rank_groups=members).m_ == 0


def test_rank_groups_follow_the_rows_into_folds_and_early_stopping():
    model = rr.AoRRRegressor(m=2, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(clone(model).set_fit_request(rank_groups=True), {"alpha": [1e-3]}, cv=2)
        assert search.fit(
            X, SPOILT, rank_groups=GROUPS
        ).best_estimator_.result_.groups_set_aside.tolist() == ["b", "d"]
    stopped = model.set_params(early_stopping=True, spectrum=S.extremile(2)).fit(
        X, SPOILT, rank_groups=GROUPS
    )
    assert len(stopped.result_.groups_set_aside) == 2 and len(stopped.outlier_mask_) == 72


@pytest.mark.parametrize("spectrum", [S.extremile(2.5), S.prospect(0.6), S.from_weights([1, 3, 0])])
def test_torch_has_the_value_and_the_gradient_of_sorting(spectrum):
    torch = pytest.importorskip("torch")
    from rankedrange.torch import AoRRLoss

    values, weights = np.random.default_rng(0).random(12), np.arange(12) % 3
    losses, criterion = torch.tensor(values, requires_grad=True), AoRRLoss(9, 2, spectrum=spectrum).half()
    criterion(losses).backward()
    assert losses.grad.numpy()[np.argsort(-values)] == pytest.approx(
        [0, 0, *spectrum.weights(7), 0, 0, 0], abs=1e-8
    )
    repeated = rr.aorr(values.repeat(weights), 9, 2, spectrum=spectrum)
    compiled = torch.compile(criterion, fullgraph=True, backend="eager")
    assert compiled(losses, sample_weight=torch.tensor(weights)).item() == pytest.approx(repeated, abs=1e-8)
    assert not criterion.state_dict()


def test_the_plots_show_what_is_ranked():
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("Agg")
    problem = rr.AoRRProblem(X, SPOILT, 6, 2, "squared", groups=GROUPS, spectrum=S.from_weights([3, 1]))
    result = rr.solve(problem, "newton", random_state=0)
    means = pd.Series(result.losses).groupby(GROUPS).mean().sort_values(ascending=False)
    bars = rr.plot.group_losses(problem, result)
    assert [bar.get_height() for bar in bars.patches] == pytest.approx(means.tolist())
    assert [label.get_text() for label in bars.get_xticklabels()] == means.index.tolist()
    assert [len(kind) for kind in bars.containers] == [2, 4, 1]
    losses, weights = (
        ax.patches[0].get_data().values for ax in rr.plot.rank_weights(problem, result).figure.axes
    )
    assert losses == pytest.approx(means.tolist()) and weights == pytest.approx([0, 0, 1.5, 1.5, 0.5, 0.5, 0])
    assert rr.plot.sorted_losses(problem, result).lines[0].get_ydata() == pytest.approx(means.tolist())
    plt.close("all")
