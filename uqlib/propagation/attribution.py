"""Which input drives an output: Shapley effects over a population, with their errors."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from uqlib.propagation.intervals import Interval, StandardError, combine
from uqlib.propagation.kernels import TINY
from uqlib.propagation.moments import LACKING_SHARE
from uqlib.propagation.response import Response
from uqlib.propagation.shapley import ShapleyRegression
from uqlib.propagation.surrogate import principal_components

# These four are chosen to bound the time.
MAX_ROWS = 20_000
MAX_MODES = 48
REPLICAS = 12  # of the wild bootstrap
MAX_BLOCKS = 10  # of the jackknife

NEGLIGIBLE = 1e-6  # of the largest variance over time: below it, shares are masked


def as_shares(variances: np.ndarray, total: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """Each input's share of `total`: 0 for one that is constant, and NaN where the total is negligible."""
    of_all_inputs = np.zeros((len(varies), *variances.shape[1:]))
    of_all_inputs[varies] = variances
    return of_all_inputs / np.where(total > NEGLIGIBLE * total.max(), total, np.nan)


def variances_over_time(covariances: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """From covariances of scores, (..., r, r), to variances at each time, (..., T)."""
    return np.maximum(((covariances @ modes) * modes).sum(-2), 0)


class ShapleyEffects:
    """Shares of one output's variance, (inputs,) when summed over time, or (inputs, time)."""

    def __init__(self, response: Response, std: np.ndarray) -> None:
        self.response, self.population, self.variance = response, response.evidence.population, std**2
        self.rows = self.population.subsample(np.flatnonzero(response.counted), MAX_ROWS)
        scores, modes = response.scores, response.modes
        if response.defined and not response.evidence.predicted.any():  # no surrogate has found any
            survives = response.evidence.survives
            values = response.values[response.evidence.run_at[survives]]
            _, own, modes = principal_components(values, len(survives))
            scores = np.zeros((len(survives), len(modes)))
            scores[survives] = own
        self.scores, self.modes = scores[:, :MAX_MODES], modes[:MAX_MODES]
        enough_rows = len(self.rows) > 2 * len(self.population.varies)
        self.defined = response.defined and len(self.modes) > 0 and enough_rows

    def _regression_on(self, rows: np.ndarray) -> ShapleyRegression:
        return ShapleyRegression(self.population.points[rows], self.scores[rows], self.population.seed)

    @cached_property
    def _regression(self) -> ShapleyRegression:
        return self._regression_on(self.rows)

    @cached_property
    def _parts(self) -> np.ndarray:
        return self._regression(self.scores[self.rows])

    def _variances(self, covariances: np.ndarray, over_time: bool) -> np.ndarray:
        variances = variances_over_time(covariances, self.modes)
        return variances if over_time else variances.sum(-1)

    def _shares(self, parts: np.ndarray, over_time: bool) -> np.ndarray:
        variances = self._variances(parts, over_time)
        return as_shares(variances, variances.sum(0), self.population.varies)

    def shares(self, over_time: bool) -> np.ndarray:
        if self.defined:
            return self._shares(self._parts, over_time)
        inputs, times = len(self.population.varies), self.modes.shape[1]
        return np.full((inputs, times) if over_time else inputs, np.nan)

    @cached_property
    def _bootstrap(self) -> np.ndarray:
        """The parts again, with each cell's residual added to its rows under a random sign."""
        response = self.response
        residuals = response.residuals @ self.modes.T / (self.modes**2).sum(1)
        signs = np.random.default_rng(self.population.seed).choice([-1, 1], (REPLICAS, len(residuals), 1))
        return self._regression(self.scores[self.rows] + (signs * residuals)[:, response.cells[self.rows]])

    @cached_property
    def _jackknife(self) -> np.ndarray:
        """The parts again, with each block of the record left out in turn."""
        population, record = self.population, self.population.record
        rows = record[population.subsample(np.flatnonzero(self.response.evidence.survives[record]), MAX_ROWS)]
        regression = self._regression if np.array_equal(rows, self.rows) else self._regression_on(rows)
        blocks = min(MAX_BLOCKS, len(population.block_starts))
        starts = np.searchsorted(np.arange(len(rows)) * blocks // len(rows), np.arange(blocks + 1))
        return np.array([regression(self.scores[rows], slice(*ends)) for ends in pairwise(starts)])

    def _surrogate_interval(self, value: np.ndarray, over_time: bool, tail: float) -> Interval:
        response, (low, high) = self.response, (value, value)
        if response.residuals.any():
            replicas = np.array([self._shares(parts, over_time) for parts in self._bootstrap])
            low, high = StandardError(np.sqrt(((replicas - value) ** 2).mean(0)), REPLICAS).around(
                value, tail
            )
        # Variance that neither the surrogate nor the regression's terms explain could belong to any input.
        explained = self._variances(self._parts, over_time).sum(0)
        covariance = np.atleast_2d(np.cov(self.scores[self.rows].T, bias=True))
        beyond_terms = np.maximum(1 - explained / (self._variances(covariance, over_time) + TINY), 0)
        cell_shares = np.bincount(response.cells[self.rows], minlength=len(response.residuals)) / len(
            self.rows
        )
        held_out, variance = cell_shares @ response.residuals**2, self.variance
        if not over_time:
            held_out, variance = held_out.sum(), variance.sum()
        unassigned = np.clip(beyond_terms + LACKING_SHARE * held_out / (variance + TINY), 0, 1)
        return low - unassigned * value, high + unassigned * (1 - value)

    def _sampling_interval(self, value: np.ndarray, over_time: bool, tail: float) -> Interval:
        replicas = np.array([self._shares(parts, over_time) for parts in self._jackknife])
        return StandardError(replicas.std(0) * np.sqrt(len(replicas) - 1), len(replicas) - 1).around(
            value, tail
        )

    def interval(self, over_time: bool, tail: float, source: str) -> np.ndarray:
        value, stated = self.shares(over_time), self.population.stated
        surrogate = sampling = value, value
        if self.defined and source != "data":
            surrogate = self._surrogate_interval(value, over_time, tail)
        if self.defined and (source != "surrogate" or stated):
            sampling = self._sampling_interval(value, over_time, tail)
        return np.clip(combine(value, surrogate, sampling, source, stated), 0, 1)
