"""The mean and standard deviation of a response, with the surrogate's error and the data's."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from uqlib.propagation.intervals import Interval, StandardError, combine
from uqlib.propagation.kernels import TINY
from uqlib.propagation.response import Response, fitted_runs

ROUNDING = 1e-13  # of a prediction, relative to its size
FEWEST_SPARE_RUNS = 100  # whose mean residual is near enough to normal
FEWEST_DEGREES_OF_FREEDOM = 4  # where one cell holds nearly all rows

# Held-out runs lie further from the others than rows do, so their residuals overstate what the rows lack.
# We take half to be lacking, give or take a quarter; of pure noise, all is. Both shares are chosen, and
# benchmarks/propagate_intervals.py measures the coverage that they give.
LACKING_SHARE, LACKING_SHARE_ERROR = 0.5, 0.25


class Moment(NamedTuple):
    """A statistic over time, with its two errors."""

    value: np.ndarray
    surrogate: StandardError
    sampling: StandardError


class Moments(NamedTuple):
    mean: Moment
    std: Moment
    held_out_error: float  # the root mean square residual over the rows, as a share of the standard deviation
    stated: bool

    def mean_interval(self, tail: float, source: str) -> Interval:
        value, surrogate, sampling = self.mean
        return combine(
            value, surrogate.around(value, tail), sampling.around(value, tail), source, self.stated
        )

    def std_interval(self, tail: float, source: str) -> Interval:
        value, surrogate, sampling = self.std
        # A sample's standard deviation is skewed to the right, and so is its interval.
        relative = (sampling.around(value, tail)[1] - value) / np.where(value > 0, value, np.inf)
        skewed = value / (1 + relative), value * (1 + relative + relative**2)
        low, high = combine(value, surrogate.around(value, tail), skewed, source, self.stated)
        return np.maximum(low, 0), high


def moments_of(response: Response) -> Moments:
    """Arrays of shape (2, T) here hold something of the mean, and the same of the variance."""
    evidence, population = response.evidence, response.evidence.population
    if not response.defined:
        unknown = np.full(len(response.offset), np.nan)
        moment = Moment(unknown, StandardError(unknown, 1), StandardError(unknown, 1))
        return Moments(moment, moment, np.nan, population.stated)

    # by_cell @ x is each cell's part of the mean of x over the rows, from those that are predicted.
    weights = response.counted / response.counted.sum()
    predicted = np.flatnonzero(response.counted & evidence.predicted)
    shape = len(response.residuals), len(weights)
    by_cell = csr_array((weights[predicted], (response.cells[predicted], predicted)), shape)
    over_rows, sampling_errors, variance_by_cell = _over_rows(response, weights, by_cell)
    mean, variance = over_rows

    # A surrogate is smoother than the response, and lacks the variance of its residuals.
    shares, squared = by_cell.sum(1), response.residuals**2
    held_out = shares @ squared
    noise = held_out / (variance + held_out + TINY)
    moments = np.array([mean, variance + held_out * np.minimum(1, LACKING_SHARE + noise)])
    # A residual r in a cell moves the mean by its share times r, and the variance by 2 (y - mean) times that.
    of_variance = 4 * shares @ (variance_by_cell * squared) + (LACKING_SHARE_ERROR * held_out) ** 2
    of_variance += 2 * shares**2 @ squared**2  # one squared residual is a poor measure of its cell's
    squared_errors = np.array([shares**2 @ squared, of_variance])
    moments, squared_errors = _with_spare_runs(response, moments, squared_errors, variance)

    if len(predicted):
        deviations = response.values[fitted_runs(evidence)] - mean
        squared_errors += response.survival_errors**2 @ np.array([deviations, deviations**2 - variance]) ** 2
        squared_errors += (ROUNDING * np.array([np.sqrt(variance + mean**2), variance])) ** 2
    if response.control is not None:
        shifts, sampling_errors = response.control
        moments = moments + shifts

    if len(predicted):
        moments[0] = np.clip(moments[0], *response.bounds)

    std = np.sqrt(np.maximum(moments[1], 0))
    slopes = np.array([np.ones_like(std), 0.5 / np.where(std > 0, std, np.inf)])  # the delta method
    satterthwaite = max(FEWEST_DEGREES_OF_FREEDOM, (shares**2).sum() ** 2 / ((shares**4).sum() + TINY))
    blocks = len(population.block_starts)
    estimates = [
        Moment(value, StandardError(surrogate, satterthwaite), StandardError(sampling, blocks - 1))
        for value, surrogate, sampling in zip(
            (moments[0], std), slopes * np.sqrt(squared_errors), slopes * sampling_errors, strict=True
        )
    ]
    squared_residual = squared.sum(1)[response.cells[response.counted]].mean()
    held_out_error = float(np.sqrt(squared_residual / ((std**2).sum() + TINY)))
    return Moments(estimates[0], estimates[1], held_out_error, population.stated)


def _over_rows(
    response: Response, weights: np.ndarray, by_cell: csr_array
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows' mean and variance, the sampling errors of those, and each cell's part of the variance."""
    evidence = response.evidence
    moments, errors = np.empty((2, 2, len(response.offset)))
    variance_by_cell = np.empty(response.residuals.shape)
    for times, block in response.blocks():
        block -= response.offset[times, None]  # a constant output then stays exact
        shift = block @ weights
        block -= shift[:, None]
        squares = block**2
        moments[:, times] = response.offset[times] + shift, squares @ weights
        variance_by_cell[:, times] = by_cell @ squares.T
        for row, series in enumerate((block, squares)):
            errors[row, times] = evidence.population.sampling_error(series, evidence.survives).size
    return moments, errors, variance_by_cell


def _with_spare_runs(
    response: Response, moments: np.ndarray, squared_errors: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Runs beyond the fit are a random sample of rows, so their residuals measure the moments' bias.

    That measurement and the estimate so far are averaged by inverse variance.
    """
    evidence = response.evidence
    spare = np.flatnonzero(response.counted & (evidence.run_at > fitted_runs(evidence)[-1]))
    if len(spare) < FEWEST_SPARE_RUNS or not evidence.predicted.any():
        return moments, squared_errors
    true = response.values[evidence.run_at[spare]] - moments[0]
    predicted = response.offset + response.scores[spare] @ response.modes - moments[0]
    gaps = evidence.predicted[response.counted].mean() * np.array([true - predicted, true**2 - predicted**2])
    corrected, noise = np.array([moments[0], variance]) + gaps.mean(1), gaps.var(1) / len(spare)
    weight = squared_errors / (squared_errors + noise + TINY)
    return moments + weight * (corrected - moments), weight * noise
