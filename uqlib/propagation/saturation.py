"""Floors and caps of an output, as its runs show them. A smooth surrogate would overshoot them."""

import numpy as np

PLATEAU_RUNS = 3  # with one and the same value
TIE = 1e-6  # of the runs' range: a simulator's limiter is exact only to its solver's rounding


def floor_and_cap(points: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each time, from runs' `points` (n, M) and `values` (n, T); infinite where they show none."""
    return -_cap(points, -values), _cap(points, values)


def _cap(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The highest value is a cap if several runs share it though they share no input."""
    cap = np.full(values.shape[1], np.inf)
    if len(values) < PLATEAU_RUNS:
        return cap
    highest, spread = values.max(0), np.ptp(values, axis=0)
    tied = values >= highest - TIE * spread
    for time in np.flatnonzero((tied.sum(0) >= PLATEAU_RUNS) & (spread > 0)):
        if np.ptp(points[tied[:, time]], axis=0).all():
            cap[time] = highest[time]
    # A cap that no run passes at any time, such as a valve's, holds also when few runs reach it.
    if (cap[np.isfinite(cap)] >= highest.max() - TIE * spread.max()).any():
        cap = np.minimum(cap, highest.max())
    return cap
