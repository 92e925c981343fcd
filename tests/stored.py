"""Rebuilding the inputs of a stored estimator, and asking it everything that it can answer.

Fixtures hold only numpy arrays and built-in types, since pandas and scipy do not promise to open each other's pickles.
"""

import numpy as np
import pandas as pd
import scipy.sparse as sp

OF_X = (
    "predict",
    "decision_function",
    "predict_proba",
    "predict_log_proba",
    "predict_scale",
    "predict_interval",
    "leverage",
    "predict_top_k",
    "top_labels",
)


def rebuilt(value):
    """A dict stands for a sparse matrix or a frame."""
    if not isinstance(value, dict):
        return value
    return (
        sp.csr_array(value["sparse"]) if "sparse" in value else pd.DataFrame(value["columns"], value["index"])
    )


def plain(answer):
    if isinstance(answer, pd.DataFrame):
        return {"index": answer.index.tolist()} | {name: answer[name].tolist() for name in answer}
    return answer.toarray() if sp.issparse(answer) else answer


def answers(model, X, y):
    found = {name: getattr(model, name)(X) for name in OF_X if hasattr(model, name)}
    found["score"] = model.score(X, y)
    if hasattr(model, "review"):
        found |= {"review": model.review(X, y), "review of 12": model.review(X, y, n=12)}
    if hasattr(model, "summary"):
        found["summary"] = model.summary()
    return {name: plain(answer) for name, answer in found.items()}


def assert_same(found, stored, where=""):
    """Numbers agree but for rounding. A dict may have gained keys."""
    if isinstance(stored, dict):
        for key in stored:
            assert_same(found[key], stored[key], f"{where}/{key}")
    elif np.asarray(stored).dtype.kind == "f":
        assert np.shape(found) == np.shape(stored), where
        np.testing.assert_allclose(found, stored, rtol=1e-9, atol=1e-11, err_msg=where)
    else:
        np.testing.assert_array_equal(found, stored, err_msg=where)
