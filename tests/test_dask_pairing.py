"""On Dask, X and y are paired rightly or refused."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import rankedrange as rr

NAMES, SLOPES = list("abc"), [1.0, 2.0, 3.0]
X = np.random.default_rng(0).normal(size=(200, 3))
FRAME = pd.DataFrame(X, columns=NAMES).assign(y=X @ SLOPES, id=np.arange(200), key=np.arange(200) % 7)
EXACT = rr.AoRRRegressor(m=0).fit(FRAME[NAMES].to_numpy(), FRAME.y)
MOVES = {
    "deduplicated": lambda rows: rows.drop_duplicates("id"),
    "sorted": lambda rows: rows.sort_values("key"),
    "merged": lambda rows: rows.merge(dd.from_pandas(FRAME[["id"]], npartitions=2), broadcast=False),
}


@pytest.mark.parametrize("move", MOVES)
def test_what_was_shuffled_apart_is_refused(move):
    rows = MOVES[move](dd.from_pandas(FRAME, npartitions=3))
    features = rows[NAMES].to_dask_array()
    for y in (rows.y.to_dask_array(), rows.y, rows.y.compute()):
        for call in (rr.AoRRRegressor().fit, EXACT.score, rr.AoRRProblem):
            with pytest.raises(ValueError, match="persist the frame"):
                call(features, y)


@pytest.mark.parametrize("move", MOVES)
def test_the_remedy_works_and_so_does_one_array(move):
    rows = MOVES[move](dd.from_pandas(FRAME, npartitions=3))
    held, joint = rows.persist(), rows[[*NAMES, "y"]].to_dask_array()
    assert EXACT.score(held[NAMES].to_dask_array(), held.y.to_dask_array()) > 0.9999
    assert EXACT.score(joint[:, :3], joint[:, 3]) > 0.9999


def test_frames_that_were_persisted_apart_are_known_by_their_index():
    rows = dd.from_pandas(FRAME, npartitions=2)
    y = rows.y.map_partitions(lambda part: part[::-1]).persist()
    with pytest.raises(ValueError, match="another order.*persist"):
        rr.AoRRRegressor().fit(rows[NAMES].persist(), y)


@pytest.mark.filterwarnings("ignore:The model is stored without")
def test_an_array_that_a_pickle_left_out_raises_when_read(tmp_path):
    rows = dd.from_pandas(FRAME, npartitions=2)
    model = pickle.loads(pickle.dumps(rr.AoRRRegressor(m=0).fit(rows[NAMES], rows.y)))
    np.testing.assert_allclose(model.coef_, SLOPES, rtol=1e-3)
    model.result_.save(tmp_path / "fit.npz")
    holders = [model, model, model.result_, rr.load_result(tmp_path / "fit.npz")]
    for holder, name in zip(holders, ("losses_", "outlier_mask_", "losses", "set_aside"), strict=True):
        with pytest.raises(AttributeError, match="left out"):
            getattr(holder, name)
