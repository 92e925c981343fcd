import json

import pytest
from pins import CASES, PINS


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_no_fit_ends_worse_than_in_the_last_release(name):
    """F is not convex, so a change of method may end at a neighbouring minimum."""
    now, pin = CASES[name](), json.loads(PINS.read_text())[name]
    assert now["status"] == pin["status"]
    assert now["F"] <= 1.01 * pin["F"]
