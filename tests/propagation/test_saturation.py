import numpy as np
import pytest

import uqlib as uq
from uqlib.propagation.saturation import floor_and_cap

ROWS = np.random.default_rng(0).normal(size=(2000, 3))


def valve(x):
    return np.clip((x[:, :1] + 0.5 * x[:, 1:2] * x[:, 2:]) * [0, 0.45, 1, 2], -0.8, 1)


def test_no_statistic_passes_a_floor_or_a_cap():
    result = uq.propagate(valve, ROWS, budget=60)
    for values in (result.quantile([0, 0.01, 0.99, 1]), result.predict(ROWS)):
        assert (values.min(), values.max()) == (-0.8, 1)
    np.testing.assert_array_equal(result.quantile([0.01, 0.99])[:, 2:], [[-0.8, -0.8], [1, 1]])
    low, high = result.quantile_interval(0.99)
    assert (low[2:] <= 1).all() and (high[2:] >= 1).all()


def test_a_cap_seen_at_one_time_holds_at_a_time_when_no_run_reaches_it():
    floor, cap = floor_and_cap(ROWS[:60], np.minimum(ROWS[:60, :1] * [0.1, 5], 1))
    assert floor.tolist() == [-np.inf, -np.inf] and cap.tolist() == [1, 1]


@pytest.mark.parametrize(
    "values",
    [ROWS[:60, :1] ** 2, np.abs(ROWS[:60, :1]) * [0, 1], np.full((60, 1), 3.0)],
    ids=["smooth", "starts at rest", "constant"],
)
def test_runs_without_a_plateau_show_no_bound(values):
    assert np.isinf(floor_and_cap(ROWS[:60], values)).all()


def test_runs_that_tie_on_a_discrete_input_are_no_plateau():
    points = np.column_stack([np.arange(60) % 5, ROWS[:60, 0]])
    assert np.isinf(floor_and_cap(points, points[:, :1] ** 2)).all()
