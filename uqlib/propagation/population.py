"""The operating points over which statistics are taken."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from uqlib.arguments import require_count
from uqlib.chaos import latent_design
from uqlib.choices import match_columns
from uqlib.inputs import InputModel
from uqlib.inputs.rows import as_observations, correlation_time
from uqlib.propagation.distributions import DRAWS, NODE_WEIGHTS, draw_rows, is_stated
from uqlib.propagation.greedy import UnivariateBasis
from uqlib.propagation.intervals import EffectiveSize, StandardError, batch_means_error, effective_size
from uqlib.propagation.transforms import subsample

MAX_ROWS = 2_000_000
MAX_INPUTS = 100
MAX_VALUES = 50_000_000
SAME_POINT = 1e-6  # in standard deviations: a run this close to a row, as after rounding, is that row's

# Batch means: blocks long enough to be nearly independent, and enough of them to estimate a variance.
FEWEST_BLOCKS, MOST_BLOCKS = 5, 100
CORRELATION_TIMES_IN_A_BLOCK = 10
SOBOL_BLOCKS = 16  # a power of two, so that each block of Sobol points is itself evenly spread
CORRELATED_ROWS = 100_000  # of a long record: plenty to find its correlation time
OVERDRAW = 4  # rows drawn for each one wanted, as some may be copies of each other


@dataclass(frozen=True, eq=False)
class Population:
    """`rows` holds the data in time order, then any draws from an input model, which then stand in for it.

    If `stated`, the rows are instead Sobol points of a distribution that the user gave. Where its inputs are
    independent, `nodes` holds their quantiles at the nodes of a quadrature, and is empty for discrete ones.
    """

    rows: np.ndarray
    observed: int
    unordered: bool  # the order of the data's rows means nothing
    seed: int
    stated: bool = False
    nodes: np.ndarray | None = None

    @cached_property
    def counted(self) -> np.ndarray:
        """Which rows the statistics are taken over."""
        first = self.observed if len(self.rows) > self.observed else 0
        return np.arange(len(self.rows)) >= first

    @cached_property
    def varies(self) -> np.ndarray:
        return np.ptp(self.rows, axis=0) > 0

    @cached_property
    def _mean_and_std(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rows.mean(0)[self.varies], self.rows.std(0)[self.varies]

    def standardise(self, samples: np.ndarray) -> np.ndarray:
        mean, std = self._mean_and_std
        return (samples[:, self.varies] - mean) / std

    @cached_property
    def points(self) -> np.ndarray:
        return self.standardise(self.rows)

    @cached_property
    def polynomials(self) -> UnivariateBasis | None:
        """Those that are orthonormal under a stated distribution of independent, continuous inputs."""
        if self.nodes is None or not len(self.nodes):
            return None
        return UnivariateBasis.over(self.standardise(self.nodes), knots=0, weights=NODE_WEIGHTS)

    @cached_property
    def effective_rows(self) -> float:
        """How many independent rows the data is worth, by its most persistent input or input's square."""
        if self.unordered or self.stated:
            return float(self.observed)
        record = self.points[: min(self.observed, CORRELATED_ROWS)]
        return self.observed / correlation_time(np.hstack([record, record**2]))

    @cached_property
    def record(self) -> np.ndarray:
        """The data's rows in the order in which they are cut into blocks."""
        rows = np.arange(self.observed)
        return np.random.default_rng(self.seed).permutation(rows) if self.unordered else rows

    @cached_property
    def block_starts(self) -> np.ndarray:
        blocks = int(np.clip(self.effective_rows / CORRELATION_TIMES_IN_A_BLOCK, FEWEST_BLOCKS, MOST_BLOCKS))
        if self.stated:
            blocks = SOBOL_BLOCKS
        return np.arange(blocks) * self.observed // blocks

    def sampling_error(self, series: np.ndarray, among: np.ndarray) -> StandardError:
        """The standard error of the mean of `series` (..., rows) over those of the data's rows `among`."""
        series, among = series[..., self.record], among[self.record]
        count = max(1, among.sum())
        deviations = (series - (series @ among.astype(float))[..., None] / count) * among
        return batch_means_error(deviations, self.block_starts, count)

    def effective_size(self, event: np.ndarray, among: np.ndarray) -> EffectiveSize:
        """How many independent rows the data is worth for an event's share; rare events come in spells."""
        error, count = self.sampling_error(event, among), max(1, among[: self.observed].sum())
        share = event[..., : self.observed] @ among[: self.observed].astype(float) / count
        return effective_size(share, error, count, otherwise=self.effective_rows * count / self.observed)

    def subsample(self, rows: np.ndarray, count: int) -> np.ndarray:
        """At most `count` of these rows' numbers. Any beginning of the Sobol points is evenly spread."""
        return rows[:count] if self.stated else subsample(rows, count)

    def run_at(self, samples: np.ndarray) -> np.ndarray:
        """For each row, the number of the sample that is that row, or -1."""
        if not self.varies.any():
            return np.zeros(len(self.rows), int)
        if np.array_equal(samples, self.rows):
            return np.arange(len(samples))
        found = KDTree(self.standardise(samples)).query(self.points, distance_upper_bound=SAME_POINT)[1]
        return np.where(found < len(samples), found, -1)

    def weighted_sample(self, weights: np.ndarray, count: int, step: int) -> np.ndarray:
        """Up to `count` distinct rows, drawn in proportion to `weights`, in the order drawn."""
        eligible = np.flatnonzero(weights > 0)
        # Sorting exponential waiting times draws without replacement.
        waits = np.random.default_rng([self.seed, step]).exponential(size=len(self.rows))
        return self.distinct(eligible[np.argsort(waits[eligible] / weights[eligible])], count)

    def distinct(self, rows: np.ndarray, count: int) -> np.ndarray:
        """The first `count` of these rows' numbers that are no copy of an earlier row."""
        rows = rows[: OVERDRAW * count]
        return rows[np.sort(np.unique(self.rows[rows], axis=0, return_index=True)[1])][:count]

    def with_draws(self, input_model: InputModel) -> Population:
        """The population in which draws from a model of the data stand in for it."""
        if self.stated:
            raise ValueError("an input_model stands in for data; a stated distribution needs none")
        draws = input_model.to_physical(latent_design(DRAWS, input_model.dim, "sobol", self.seed))
        return Population(np.vstack([self.rows, draws]), self.observed, self.unordered, self.seed)


def read_population(
    data: Any, names: list[str] | None = None, independent: bool = False, seed: int = 0
) -> tuple[Population, list[str]]:
    """Observations or a distribution as rows, in the order of a model's input `names`; and their names."""
    require_count("seed", seed, 0, 2**63 - 1)
    if not is_stated(data):
        rows, names = read_data(data, names)
        return Population(rows, len(rows), bool(independent), int(seed)), names
    drawn = draw_rows(data, names, seed, MAX_INPUTS)
    rows, names = _as_rows(drawn.table, names)
    unordered = bool(independent) and not drawn.stated
    return Population(rows, len(rows), unordered, int(seed), drawn.stated, drawn.nodes), names


def read_data(data: Any, names: list[str] | None = None) -> tuple[np.ndarray, list[str]]:
    """A checked (N, M) copy of the data, in the order of a model's input `names`, and its columns' names."""
    if names and isinstance(data, pd.DataFrame):
        data = data.iloc[:, match_columns(data.columns, names)]
    return _as_rows(data, names)


def _as_rows(data: Any, names: list[str] | None) -> tuple[np.ndarray, list[str]]:
    shape = np.shape(data)
    too_wide = len(shape) == 2 and shape[1] > MAX_INPUTS
    if len(shape) in (1, 2) and (shape[0] > MAX_ROWS or too_wide or np.prod(shape) > MAX_VALUES):
        raise ValueError(
            f"data of shape {shape} is past the limit of {MAX_ROWS:,} rows, {MAX_INPUTS} inputs or "
            f"{MAX_VALUES:,} values; give one row per observation, and keep every k-th row of a long record"
        )
    values, columns = as_observations(data)
    if names and len(names) != values.shape[1]:
        raise ValueError(
            f"the model has the inputs {names}, but the data has {columns or values.shape[1]} as columns"
        )
    return np.array(values, order="C"), names or columns or default_names(values.shape[1])


def default_names(inputs: int) -> list[str]:
    return [f"x{j + 1}" for j in range(inputs)]
