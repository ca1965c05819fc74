"""What collocation and shooting share: the question, the form of the answer, and its linear algebra."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uqlib.inertia.constants import TINY_NORM
from uqlib.inertia.parameters import ANGLE, DAMPING, EXTRA_POWER, LOG_INERTIA, SPEED, block, fastest_rate
from uqlib.inertia.record import SwingRecord
from uqlib.swing.equations import Network

# Tuned on the tests' random machines.
TRUST_RADIUS = 0.7  # the longest step, as a share of each parameter's scale
STEP_LENGTHS = 0.4 ** np.arange(8)  # backtracking
RADIANS_PER_TIME_STAMP = 12  # irregular stamps can show motion of up to about two cycles between them
EXTRA_STAMPS = 10  # added to their count, so that a very sparse record may still swing

DAMPING_FACTORS = 2.0 ** np.arange(-44, 60)  # Levenberg-Marquardt's, over the largest curvature: none to all
LEAST_EIGENVALUE = 1e-14  # of an information matrix with a unit diagonal; less is rounding


@dataclass(frozen=True)
class SwingProblem:
    """A record whose trajectories start at time 0, and which columns of the parameter table to estimate."""

    record: SwingRecord
    network: Network
    given: np.ndarray  # the parameter table, read where a column is not estimated
    shared: np.ndarray  # columns with one unknown value for all trajectories
    separate: np.ndarray  # columns with an unknown value for each

    @property
    def unknowns(self) -> int:
        return int(self.shared.sum() + self.separate.sum() * len(self.given))

    @cached_property
    def rate_limit(self) -> float:
        """The rate past which a solver gives up, because the time stamps could not show such motion."""
        return (
            RADIANS_PER_TIME_STAMP
            * (len(np.unique(self.record.time)) + EXTRA_STAMPS)
            / self.record.time.max()
        )

    def scales(self, table: np.ndarray) -> np.ndarray:
        """For each column, a change that would be large. They make the solvers indifferent to units."""
        rate = max(fastest_rate(self.network, table), 1 / self.record.time.max())
        inertia = np.exp(block(table[0], LOG_INERTIA))
        angle = max(self.record.swing[0].max(), self.record.swing[1].max() / rate, 1e-9)
        scales = np.ones(table.shape[1])
        block(scales, DAMPING)[:] = inertia * rate
        block(scales, ANGLE)[:] = angle
        block(scales, SPEED)[:] = angle * rate
        block(scales, EXTRA_POWER)[:] = inertia * angle * rate**2
        return scales


@dataclass(frozen=True)
class Solution:
    problem: SwingProblem
    table: np.ndarray
    predicted: np.ndarray  # (N, 2, M), like the record's measurements
    sensitivity: Callable[[], np.ndarray]  # (N, 2, M, columns): derivatives of `predicted`
    converged: bool

    @cached_property
    def noise(self) -> np.ndarray:
        return self.problem.record.noise(self.predicted)

    @property
    def unexplained(self) -> float:
        """The residuals as a share of the swing, in the channel where that is least."""
        swing = self.problem.record.swing
        return float(np.min(self.noise[swing > 0] / swing[swing > 0], initial=1.0))

    @property
    def deviance(self) -> float:
        """Minus twice the log-likelihood, up to a constant."""
        return deviance(self.problem.record, self.predicted)


def deviance(record: SwingRecord, predicted: np.ndarray) -> float:
    counts = record.seen.sum(axis=0)
    return float(2 * counts[counts > 0] @ np.log(record.noise(predicted)[counts > 0]))


def trust_region_step(
    information: np.ndarray, descent: np.ndarray, scales: np.ndarray, radius: float
) -> np.ndarray:
    """The least damped Levenberg-Marquardt step that moves nothing by more than `radius` of its scale."""
    curvature, axes = np.linalg.eigh(information * np.outer(scales, scales))
    damping = (np.abs(curvature).max() + 1e-30) * DAMPING_FACTORS
    steps = (axes.T @ (descent * scales) / (np.abs(curvature) + damping[:, None])) @ axes.T
    allowed = np.abs(steps).max(axis=1) <= radius
    return steps[allowed.argmax()] * scales if allowed.any() else np.zeros_like(scales)


class Linearised:
    """The weighted least-squares problem near a solution, with each trajectory's own unknowns eliminated."""

    def __init__(
        self, problem: SwingProblem, predicted: np.ndarray, sensitivity: np.ndarray, noise: np.ndarray
    ):
        record = problem.record
        rows, channels, machines = np.nonzero(record.seen)
        residual = (record.measured - predicted)[record.seen]
        system = np.column_stack([sensitivity[record.seen], residual]) / noise[channels, machines][:, None]
        self.trajectory = record.trajectory[rows]
        own = system[:, :-1][:, problem.separate]
        products = np.zeros((len(problem.given), own.shape[1], system.shape[1]))
        for index, column in enumerate(own.T):
            np.add.at(products[:, index], self.trajectory, column[:, None] * system)
        self.own_covariance = covariance(products[:, :, :-1][:, :, problem.separate])
        follows = self.own_covariance @ products  # how own unknowns make up for a change in each column
        for index, column in enumerate(own.T):
            system -= column[:, None] * follows[self.trajectory, index]
        self.jacobian, self.residual = system[:, :-1], system[:, -1]
        self.own_slope, self.own_step = follows[:, :, :-1], follows[:, :, -1]
        self.shared, self.separate = problem.shared, problem.separate

    def variance(self, slopes: np.ndarray, trajectory: np.ndarray) -> np.ndarray:
        """Variances of quantities (rows, k), from their derivatives (rows, k, columns) and trajectories."""
        jacobian, own = self.jacobian[:, self.shared], slopes[..., self.separate]
        classical = covariance(jacobian.T @ jacobian)
        # Stretch the classical covariance where the sandwich form shows that the noise is uneven.
        sandwich = np.sum((jacobian @ classical * self.residual[:, None]) ** 2, axis=0)
        stretch = np.sqrt(np.maximum(sandwich / np.diag(classical), 1))
        net = (slopes[..., self.shared] - own @ self.own_slope[..., self.shared][trajectory]) * stretch
        through_own = np.einsum("rki,rij,rkj->rk", own, self.own_covariance[trajectory], own)
        return np.abs(np.einsum("rki,ij,rkj->rk", net, classical, net) + through_own)


def covariance(information: np.ndarray) -> np.ndarray:
    """The inverse of information matrices; huge, and never zero, along directions that they leave open."""
    size = np.sqrt(np.abs(np.einsum("...ii->...i", information))) + TINY_NORM
    scale = size[..., :, None] * size[..., None, :]
    values, axes = np.linalg.eigh(information / scale)
    return (axes / np.maximum(values, LEAST_EIGENVALUE)[..., None, :]) @ axes.swapaxes(-1, -2) / scale
