"""Lists of rows to check: through pipelines and searches."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rankedrange as rr


@pytest.mark.parametrize("kind", [rr.RobustClassifier, rr.RobustRegressor])
def test_review_reaches_through_pipelines_and_searches_and_keeps_the_index(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 2)), [f"id{i}" for i in range(120)], ["a", "b"])
    X.iloc[:3, 0] = -2.0, -1.8, -2.2
    y = X.a.to_numpy() + rng.uniform(-0.1, 0.1, 120) + 5 * (np.arange(120) < 3)
    y = y > 0 if kind is rr.RobustClassifier else y
    pipeline = make_pipeline(StandardScaler(), make_pipeline(kind(random_state=0)))
    search = GridSearchCV(pipeline, {"standardscaler__with_mean": [True]}, cv=2).fit(X, y)
    assert set(rr.review(search, X, y).row[:3]) == {"id0", "id1", "id2"}


def test_review_refuses_other_models():
    X, y = rr.datasets.make_outlier(random_state=0)
    with pytest.raises(ValueError, match="LogisticRegression, which cannot review"):
        rr.review(make_pipeline(LogisticRegression()).fit(X, y), X, y)
    with pytest.raises(ValueError, match="not fitted"):
        rr.review(rr.RobustClassifier(), X, y)
