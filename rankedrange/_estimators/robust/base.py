"""What the two estimators share: their rows, their warnings, and the list of suspect rows."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from ..._support.columns import frame
from ..._support.reading import RowKeys, check_order
from ..._support.types import Array
from ..._support.warnings import RankedRangeWarning
from .. import inputs
from ..base import LinearEstimator
from ..inputs import Rows

MOSTLY_SPOILT = "The data look more than half spoilt, or nearly so, and no method can then tell the good rows"


def too_few_rows(rows: int, needs: str) -> RankedRangeWarning:
    return RankedRangeWarning(
        f"Too few rows ({rows}) to estimate how many are wrong: that takes {needs}. The plain model is fitted."
    )


class RobustEstimator(LinearEstimator):
    random_state: Any

    def _later_rows(self, X: Any, y: Any, weights: Any = None) -> Rows:
        check_is_fitted(self)
        check_order("sample_weight", weights, RowKeys.of(0, X, y).labels)
        return self._rows(inputs.features(self, X, reset=False), y, weights)


def suspects(X: Any, y: Any, order: Array, given: Array, suggested: Array, score: Array) -> Any:
    """The frame that `review` returns, for the rows in `order`. Rows keep the labels of a pandas index."""
    row = RowKeys.of(len(score), X, y).at(order)
    return frame({"row": row, "given": given[order], "suggested": suggested[order], "score": score[order]})
