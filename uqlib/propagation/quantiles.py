"""Quantiles of a response at each time, with the surrogate's error and the data's."""

import numpy as np
from scipy.special import ndtri

from uqlib.propagation.intervals import EffectiveSize, combine
from uqlib.propagation.response import Response

# All rows are moved the same way by their local error, which overstates what errors of both signs do.
# The share kept is chosen; benchmarks/propagate_intervals.py measures the coverage that it gives.
COHERENT_SHARE = 0.5


def quantiles(response: Response, levels: np.ndarray) -> np.ndarray:
    """(levels, time)."""
    if not response.defined:
        return np.full((len(levels), len(response.offset)), np.nan)
    blocks = response.bounded_blocks()
    return np.hstack([_read(_sorted(response, block), levels[:, None]) for _, block in blocks])


def quantile_intervals(response: Response, levels: np.ndarray, tail: float, source: str) -> np.ndarray:
    """(2, levels, time). The data's part inverts the interval of the share of rows below (Woodruff)."""
    bounds = np.full((2, len(levels), len(response.offset)), np.nan)
    if not response.defined:
        return bounds
    evidence, population, levels = response.evidence, response.evidence.population, levels[:, None]
    critical = -ndtri(tail)
    cell_errors = COHERENT_SHARE * critical * response.local_error(response.residuals).T
    # Rows wrongly taken to fail, or to survive, shift the ranks: at worst they all lie on one side.
    level_error = critical * np.linalg.norm(response.survival_errors) * np.maximum(levels, 1 - levels)
    for times, block in response.bounded_blocks():
        ordered = _sorted(response, block)
        value = _read(ordered, levels)
        sizes = [population.effective_size(block <= line[:, None], evidence.survives) for line in value]
        size = EffectiveSize(np.array([each.rows for each in sizes]), sizes[0].degrees_of_freedom)
        low, high = (_read(ordered, level) for level in size.interval(levels, tail))
        if population.counted.all():  # the data cannot bound a quantile that may lie beyond all its rows
            varies = ordered[:, 0] < ordered[:, -1]
            low[varies & ((1 - levels) ** size.rows > 2 * tail)] = -np.inf
            high[varies & (levels**size.rows > 2 * tail)] = np.inf
        row_errors = cell_errors[times][:, response.cells] * evidence.predicted
        least, most = (
            _read(_sorted(response, block + sign * row_errors), np.clip(levels + sign * level_error, 0, 1))
            for sign in (-1, 1)
        )
        bounds[:, :, times] = combine(value, (least, most), (low, high), source, population.stated)
    return bounds


def _sorted(response: Response, block: np.ndarray) -> np.ndarray:
    return np.sort(block.compress(response.counted, axis=1), axis=1)


def _read(ordered: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Quantiles of sorted rows, where each row may have its own `levels` (k, 1 or rows)."""
    position, rows = levels * (ordered.shape[1] - 1), np.arange(len(ordered))
    below = ordered[rows, np.floor(position).astype(int)]
    above = ordered[rows, np.ceil(position).astype(int)]
    return below + (position - np.floor(position)) * (above - below)
