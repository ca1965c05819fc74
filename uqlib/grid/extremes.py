"""An output's extremes between its output times, from a simulator's own steps."""

import numpy as np

from uqlib.grid.job import SAME_INSTANT


def with_extremes(values: np.ndarray, times: np.ndarray, rows: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(3R, T): the resampled values, and the lowest and highest of them and of the steps in each interval.

    `values` are (R, T) on the `grid`, and `rows` are (steps, R) at `times`, which end within it.
    """
    following = np.searchsorted(times, grid - SAME_INSTANT).clip(max=len(times) - 1)
    lowest = np.where(np.isnan(rows[following]), np.nan, values.T)
    highest, intervals = lowest.copy(), np.searchsorted(grid, times - SAME_INSTANT)
    np.fmin.at(lowest, intervals, rows)
    np.fmax.at(highest, intervals, rows)
    return np.concatenate([values, lowest.T, highest.T])
