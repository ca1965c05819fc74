"""An order in which to simulate the rows of a data set, of which every beginning is a good design."""

from collections.abc import Iterator

import numpy as np

from uqlib.chaos.kernels import matern, squared_distances

POOL = 2048
TRIALS = 12
CHOSEN_WITH_CARE = 512
LENGTH = 1.5
POLY = 0.05
TAIL = 1.0


def _covariance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """What is expected of a response before any run: a quadratic trend, and bends at every scale."""
    inputs = a.shape[1]
    return matern(squared_distances(a, b) / (LENGTH * inputs))[0] + POLY * (1 + a @ b.T / inputs) ** 2


def spread_order(rows: np.ndarray, seed: int) -> Iterator[int]:
    """Yield the number of each distinct row of standardised `rows` once, the most informative first.

    Each step draws a few rows in proportion to the variance that earlier runs leave at them, and keeps
    the one that removes most variance over the data. Far rows count extra, as they weigh on the
    standard deviation and on the tails. Later rows follow in random order.
    """
    if not rows.shape[1]:
        yield 0
        return
    rng = np.random.default_rng(seed)
    reach = 1 + TAIL * (rows**2).mean(1)
    chance = reach**2 / (reach**2).sum()
    pool = np.argsort(rng.exponential(size=len(rows)) / chance)[:POOL]
    points, weights = rows[pool], reach[pool] / np.minimum(1, POOL * chance[pool])
    variance = 1 + POLY * (1 + (points**2).mean(1)) ** 2
    floor = 1e-9 * variance
    factor = np.empty((min(CHOSEN_WITH_CARE, len(pool)), len(pool)))
    seen = set()
    for k in range(len(factor)):
        odds = np.cumsum(weights * variance * (variance > floor))
        if odds[-1] == 0:
            break
        trials = np.searchsorted(odds, rng.random(TRIALS) * odds[-1], side="right")
        columns = _covariance(points[trials], points) - factor[:k, trials].T @ factor[:k]
        best = (columns**2 @ weights / variance[trials]).argmax()
        factor[k] = columns[best] / np.sqrt(variance[trials[best]])
        variance = variance - factor[k] ** 2
        seen.add(points[trials[best]].tobytes())
        yield int(pool[trials[best]])
    for row in rng.permutation(len(rows)):
        if (key := rows[row].tobytes()) not in seen:
            seen.add(key)
            yield int(row)
