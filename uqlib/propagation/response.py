"""One output at every row of a population: simulated where it was run, predicted elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uqlib.propagation.control_variate import control_variate
from uqlib.propagation.evidence import Evidence
from uqlib.propagation.kernels import nearest, squared_distances
from uqlib.propagation.saturation import floor_and_cap
from uqlib.propagation.surrogate import MAX_FITTED_RUNS, Surrogate, fit_surrogate

MIN_RUNS = 3  # with fewer, nothing can be both fitted and held out
VALUES_AT_ONCE = 2**20  # 8 MB
NEIGHBOURS = 4  # runs whose residuals make a local error: one alone may be small by luck


def fitted_runs(evidence: Evidence) -> np.ndarray:
    """The numbers of the runs that surrogates are fitted to."""
    return np.flatnonzero(~evidence.runs.failed)[:MAX_FITTED_RUNS]


def fit_output(evidence: Evidence, values: np.ndarray) -> Surrogate:
    population, used = evidence.population, fitted_runs(evidence)
    if len(used) < MIN_RUNS:
        return _constant(np.full(values.shape[1], np.nan), len(used))
    points = population.standardise(evidence.runs.samples[used])
    return fit_surrogate(population.points, points, values[used], population.polynomials)


def bounds_of(evidence: Evidence, values: np.ndarray) -> np.ndarray:
    """An output's floor and cap at each time, (2, T)."""
    succeeded = ~evidence.runs.failed
    points = evidence.population.standardise(evidence.runs.samples[succeeded])
    return np.array(floor_and_cap(points, values[succeeded]))


def _constant(offset: np.ndarray, runs: int) -> Surrogate:
    """A surrogate with no error, or with an unknown one where `offset` is unknown."""
    residual = np.where(np.isfinite(offset), 0.0, np.nan)
    return Surrogate(offset, np.empty((0, len(offset))), np.tile(residual, (runs, 1)))


@dataclass(frozen=True, eq=False)
class Response:
    """Rows not run are `offset + scores @ modes`; `residuals` are the held-out errors at the fitted runs.

    Each fitted run stands for the rows nearest to it, its cell. A cell's rows are taken to err together,
    by as much as that run's residual, and different cells independently. `control` is a `control_variate`.
    """

    evidence: Evidence
    values: np.ndarray
    offset: np.ndarray
    modes: np.ndarray
    scores: np.ndarray
    residuals: np.ndarray
    control: np.ndarray | None = None

    @classmethod
    def of(cls, evidence: Evidence, values: np.ndarray, surrogate: Surrogate) -> Response:
        scores, control = surrogate.scores(evidence.population.points), None
        if not evidence.runs.failed.any():  # the closed forms would also cover the rows that fail
            control = control_variate(surrogate, scores, evidence.population)
        return cls(evidence, values, surrogate.offset, surrogate.modes, scores, surrogate.residuals, control)

    @classmethod
    def exact(cls, evidence: Evidence, values: np.ndarray) -> Response:
        """Where every row was run, nothing is fitted."""
        used = fitted_runs(evidence)
        offset = values[used[0]] if len(used) else np.full(values.shape[1], np.nan)
        return cls.of(evidence, values, _constant(offset, min(1, len(used))))  # one cell, with no error

    @cached_property
    def counted(self) -> np.ndarray:
        return self.evidence.population.counted & self.evidence.survives

    @property
    def defined(self) -> bool:
        return bool(self.counted.any() and np.isfinite(self.offset).all())

    @cached_property
    def fitted_points(self) -> np.ndarray:
        return self.evidence.population.standardise(self.evidence.runs.samples[fitted_runs(self.evidence)])

    @cached_property
    def cells(self) -> np.ndarray:
        if not self.evidence.predicted.any():  # no row has an error to take from its cell
            return np.zeros(len(self.counted), int)
        return nearest(self.evidence.population.points, self.fitted_points)

    @cached_property
    def survival_errors(self) -> np.ndarray:
        """For each cell, the standard deviation of its share of the rows that survive."""
        std = self.evidence.not_ok_std * self.evidence.population.counted
        return np.bincount(self.cells, std, len(self.residuals)) / self.counted.sum()

    @cached_property
    def bounds(self) -> np.ndarray:
        return bounds_of(self.evidence, self.values)

    def local_error(self, residuals: np.ndarray) -> np.ndarray:
        """The root mean square of each fitted run's residual and its neighbours'."""
        if not residuals.any():
            return residuals
        distances = squared_distances(self.fitted_points, self.fitted_points)
        around = np.argsort(distances, axis=1)[:, :NEIGHBOURS].T
        return np.sqrt(sum(residuals[neighbour] ** 2 for neighbour in around) / len(around))

    def at(self, times: slice) -> np.ndarray:
        """The value of every row at these times: (times, rows)."""
        run_at = self.evidence.run_at
        if not self.evidence.predicted.any():
            block = np.ascontiguousarray(self.values[run_at, times].T)
            block[:, ~self.evidence.survives] = self.offset[times, None]
            return block
        simulated = np.flatnonzero((run_at >= 0) & self.evidence.survives)
        block = self.modes[:, times].T @ self.scores.T
        block += self.offset[times, None]
        block[:, simulated] = self.values[run_at[simulated], times].T
        return block

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """All times, a few at once."""
        step = max(1, VALUES_AT_ONCE // len(self.scores))
        for start in range(0, len(self.offset), step):
            yield slice(start, start + step), self.at(slice(start, start + step))

    def bounded_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The same within the floor and cap. Moments do without: errors of both signs cancel in them."""
        for times, block in self.blocks():
            if self.evidence.predicted.any() and np.isfinite(self.bounds[:, times]).any():
                np.clip(block, *self.bounds[:, times, None], out=block)
            yield times, block

    @cached_property
    def peaks(self) -> np.ndarray:
        """Each row's highest value over time."""
        return np.max([block.max(0) for _, block in self.bounded_blocks()], axis=0)
