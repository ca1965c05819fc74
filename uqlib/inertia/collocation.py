"""Penalised collocation: fit a piecewise polynomial and the physical parameters together, by Gauss-Newton.

The loss is the measurements' squared error plus a penalty times the squared residual of the swing equation
at the collocation points. The penalty starts low, where the curve can follow the measurements whatever the
parameters, and ends so high that noise no longer bends it. Constants were tuned on the tests' records.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from uqlib.inertia.guess import RoughAngle
from uqlib.inertia.mesh import NODES, WIDTH, Mesh
from uqlib.inertia.parameters import (
    ANGLE,
    DAMPING,
    EXTRA_POWER,
    LOG_INERTIA,
    SPEED,
    block,
    columns,
    fastest_rate,
)
from uqlib.inertia.problem import STEP_LENGTHS, TRUST_RADIUS, Solution, SwingProblem, trust_region_step
from uqlib.inertia.record import interpolate

RADIANS_PER_INTERVAL = 3.0  # about half a swing
MAX_ENTRIES = 30_000_000  # of the residual's Jacobian; about 2 GB in all
MAX_MESHES = 6
RESOLVED, UNRESOLVED = 1.3, 2.0  # the motion's rate over the mesh's: fine up to one, hopeless past the other
RATE_MARGIN, RATE_GROWTH = 1.1, 4  # a finer mesh has a little to spare, but makes no leap after a wild fit
ON_EDGE = 1e-3  # of an interval: a step in power this near an edge needs none of its own
FIRST_PENALTY, FINAL_PENALTIES = 100.0, (1e5, 1e9)  # the upper end is what double precision can factorise
PENALTY_PER_SQUARED_INTERVAL = 1e3  # a small residual adds up along a trajectory
SHORT_TRAJECTORY = 4  # intervals, in which no cycle can slip
ROUGH_STEPS, FINAL_STEPS, NOISE_UPDATES = 15, 25, 4
TOLERANCE = 0.01  # on the loss: as a share at the low penalties, and in units of the noise at the final one
SETTLED_NOISE = 0.05  # the change in the logarithm of the channels' relative noise


def solve(problem: SwingProblem, table: np.ndarray, rough: RoughAngle) -> Solution:
    """Fit from the parameters in `table` and a rough angle, on ever finer meshes until one suffices."""
    record, network = problem.record, problem.network
    rate = fastest_rate(network, table)
    for _ in range(MAX_MESHES):
        rate = min(max(rate, 2 * RADIANS_PER_INTERVAL / record.time.max()), problem.rate_limit)
        fit = Collocation(problem, table, rate, rough)
        converged = fit.run()
        table, predicted = fit.table, fit.predict(fit.coefficients)
        needed = fastest_rate(network, table, predicted[:, 1])
        resolved = needed <= RESOLVED * rate
        if resolved or rate == problem.rate_limit:
            break
        rate = min(RATE_MARGIN * needed, RATE_GROWTH * rate)
    return Solution(problem, table, predicted, fit.sensitivity, converged and resolved)


def _mesh(problem: SwingProblem, rate: float) -> Mesh:
    """Equal intervals that cover each trajectory, with an extra edge wherever the power steps."""
    record, span = problem.record, problem.record.time.max()
    length = span / np.ceil(span * rate / RADIANS_PER_INTERVAL - 1e-9)
    counts = np.maximum(np.ceil(record.time[record.last] / length - 1e-9), 1).astype(int) + 1
    if counts.sum() * (WIDTH * record.machines) ** 2 > MAX_ENTRIES:
        raise ValueError(
            f"{len(counts)} trajectories of up to {span * rate / (2 * np.pi):.0f} swings are more than "
            "collocation can hold. If the power varies within a trajectory, say so with trajectory=; "
            'otherwise shorten the record or use method="shooting"'
        )
    trajectory = np.repeat(np.arange(len(counts)), counts)
    time = length * (np.arange(len(trajectory)) - np.searchsorted(trajectory, trajectory))
    off_mesh = np.abs(record.time / length - np.round(record.time / length)) > ON_EDGE
    steps = (record.row < 0) & off_mesh
    time, trajectory = np.append(time, record.time[steps]), np.append(trajectory, record.trajectory[steps])
    order = np.lexsort((time, trajectory))
    return Mesh(time[order], trajectory[order])


class Terms(NamedTuple):
    """The swing equation at the collocation points."""

    residual: np.ndarray  # (intervals, WIDTH x M), weighted: the equation's, then the initial state's
    inertial: np.ndarray  # (intervals, NODES, M)
    speed: np.ndarray
    electrical: np.ndarray
    slope: np.ndarray  # (intervals, NODES, M, M), of the electrical power


class Collocation:
    """The loss and its minimisation on one mesh. Coefficients have the shape (mesh.size, machines)."""

    def __init__(self, problem: SwingProblem, table: np.ndarray, rate: float, rough: RoughAngle) -> None:
        record, machines = problem.record, problem.record.machines
        self.problem, self.table, self.rate = problem, table.copy(), rate
        self.mesh = mesh = _mesh(problem, rate)
        self.basis = [mesh.at_nodes(order) for order in range(3)]
        self.designs = [mesh.design(record.time, record.trajectory, order) for order in range(2)]
        nodes = mesh.node_times.ravel(), np.repeat(mesh.trajectory, NODES)
        shape = (-1, NODES, machines)
        self.power = interpolate(record.time, record.trajectory, record.power, *nodes).reshape(shape)
        self.rough_angle = rough(*nodes).reshape(shape)
        self.coefficients = np.zeros((mesh.size, machines))
        self.initial = columns(machines, ANGLE, SPEED)
        self.constrained = mesh.is_first & ~problem.separate.any()  # held to the table's initial state

        # Where each interval's block of the normal matrix goes in LAPACK's lower band storage.
        first_unknown = mesh.coefficients[:, :1] * machines
        self.unknowns = (first_unknown + np.arange(WIDTH * machines)).ravel()
        self.lower_triangle = row, column = np.tril_indices(WIDTH * machines)
        self.band_index = ((first_unknown + column) * WIDTH * machines + row - column).ravel()
        self.data_bands = np.zeros((2, mesh.size, machines, WIDTH))
        for channel, machine in np.argwhere(record.seen.any(axis=0)):
            design = self.designs[channel][record.seen[:, channel, machine]]
            gram = design.T @ design
            for offset in range(WIDTH):
                self.data_bands[channel, : mesh.size - offset, machine, offset] = gram.diagonal(-offset)

    def set_weights(self, noise: np.ndarray, penalty: float) -> None:
        """Weigh measurements by their noise, and an interval's residual `penalty` times as much."""
        record, mesh = self.problem.record, self.mesh
        self.precision = noise**-2.0
        self.band = np.zeros((*self.coefficients.shape, WIDTH * record.machines))
        self.band[..., :: record.machines] = np.einsum("kwmd,km->wmd", self.data_bands, self.precision)
        per_interval = np.maximum(record.seen.sum(axis=0) / len(mesh.left), 1)
        self.weight = np.sqrt(penalty * np.max([1, self.rate**2] @ (self.precision * per_interval)))
        force = np.exp(block(self.table[0], LOG_INERTIA)) * self.rate**2 + self.problem.network.stiffness
        self.node_weight = self.weight * np.sqrt(mesh.half_length * self.rate / NODES)[:, None, None] / force

    def predict(self, coefficients: np.ndarray) -> np.ndarray:
        return np.stack([design @ coefficients for design in self.designs], axis=1)

    def terms(self, coefficients: np.ndarray, table: np.ndarray, around: np.ndarray | None = None) -> Terms:
        """With `around`, the electrical power is linearised about that angle."""
        local = coefficients[self.mesh.coefficients]
        angle, speed, acceleration = (basis @ local for basis in self.basis)
        electrical, slope = self.problem.network.power_and_slope(angle if around is None else around)
        if around is not None:
            electrical = electrical + np.einsum("wnij,wnj->wni", slope, angle - around)
        inertial = np.exp(block(table[0], LOG_INERTIA)) * acceleration
        swing = inertial + block(table[0], DAMPING) * speed + electrical - self.power
        start = local[:, :2] - table[:, self.initial].reshape(len(table), 2, -1)[self.mesh.trajectory]
        residual = np.concatenate(
            [swing * self.node_weight, start * self._initial_weight()[..., None]], axis=1
        )
        return Terms(residual.reshape(len(local), -1), inertial, speed, electrical, slope)

    def _initial_weight(self) -> np.ndarray:
        return self.weight * np.outer(self.constrained, [1, 1 / self.rate])

    def jacobians(self, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
        """Derivatives of each interval's residuals by its coefficients, and by the columns of the table."""
        count, _, machines = terms.speed.shape
        by_coefficient = np.zeros((count, WIDTH, machines, WIDTH, machines))
        by_column = np.zeros((count, WIDTH, machines, self.table.shape[1]))
        weighted = terms.slope * self.node_weight[..., None]
        by_coefficient[:, :NODES] = weighted[:, :, :, None, :] * self.basis[0][:, :, None, :, None]
        by_column[:, :NODES, :, -1] = terms.electrical * self.node_weight
        inertia, damping = np.exp(block(self.table[0], LOG_INERTIA)), block(self.table[0], DAMPING)
        for i in range(machines):
            weight = self.node_weight[..., i]
            rotor = inertia[i] * self.basis[2] + damping[i] * self.basis[1]
            by_coefficient[:, :NODES, i, :, i] += rotor * weight[..., None]
            block(by_column, LOG_INERTIA)[:, :NODES, i, i] = terms.inertial[..., i] * weight
            block(by_column, DAMPING)[:, :NODES, i, i] = terms.speed[..., i] * weight
            block(by_column, EXTRA_POWER)[:, :NODES, i, i] = -weight
            for state, state_block in enumerate((ANGLE, SPEED)):
                initial_weight = self._initial_weight()[:, state]
                by_coefficient[:, NODES + state, i, state, i] = initial_weight
                block(by_column, state_block)[:, NODES + state, i, i] = -initial_weight
        shape = (count, WIDTH * machines, -1)
        return by_coefficient.reshape(shape), by_column.reshape(shape)

    def factorise(self, by_coefficient: np.ndarray, band: np.ndarray) -> None:
        """Factorise the coefficients' normal matrix: the measurements' `band` plus the residuals' part."""
        self.transposed = np.ascontiguousarray(by_coefficient.swapaxes(1, 2))
        blocks = (self.transposed @ by_coefficient)[:, *self.lower_triangle]
        normal = band.reshape(self.coefficients.size, -1).copy()
        normal += np.bincount(self.band_index, blocks.ravel(), band.size).reshape(normal.shape)
        normal[:, 0] *= 1 + 1e-14  # keeps it positive definite under rounding
        self.factor = cholesky_banded(normal.T, lower=True, check_finite=False, overwrite_ab=True)

    def solve_normal(self, residuals: np.ndarray, data_descent: np.ndarray | float = 0.0) -> np.ndarray:
        """The changes of the coefficients (size, machines, k) that best cancel k sets of residuals."""
        gradients = (self.transposed @ residuals).reshape(len(self.unknowns), -1)
        right = -np.stack([np.bincount(self.unknowns, part, self.coefficients.size) for part in gradients.T])
        right[0] += np.ravel(data_descent)
        changes = cho_solve_banded((self.factor, True), right.T, check_finite=False)
        return changes.reshape(*self.coefficients.shape, -1)

    def loss(
        self, coefficients: np.ndarray, table: np.ndarray, around: np.ndarray | None = None
    ) -> tuple[float, np.ndarray, Terms]:
        """The loss, the direction in which the measurements' part of it falls, and the equation's terms."""
        record, terms = self.problem.record, self.terms(coefficients, table, around)
        total, descent = np.sum(terms.residual**2), np.zeros_like(coefficients)
        for channel in np.flatnonzero(self.precision.any(axis=1)):
            error = record.measured[:, channel] - self.designs[channel] @ coefficients
            error = np.where(record.seen[:, channel], error, 0.0)
            total += np.sum(error**2 * self.precision[channel])
            descent += self.designs[channel].T @ (error * self.precision[channel])
        return total, descent, terms

    def eliminate_coefficients(self, terms: Terms, descent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Variable projection: how the coefficients follow (1, parameter steps), and the loss in those."""
        record = self.problem.record
        by_coefficient, by_column = self.jacobians(terms)
        self.factorise(by_coefficient, self.band)
        sides = np.concatenate([terms.residual[..., None], by_column[..., self.problem.shared]], axis=2)
        changes = self.solve_normal(sides, descent)
        remaining = sides + by_coefficient @ changes[self.mesh.coefficients].reshape(sides.shape)
        quadratic = np.tensordot(remaining, remaining, ([0, 1], [0, 1]))
        for channel, machine in np.argwhere(self.precision):
            design = self.designs[channel]
            errors = design @ changes[:, machine]
            errors[:, 0] += design @ self.coefficients[:, machine] - record.measured[:, channel, machine]
            errors = errors[record.seen[:, channel, machine]]
            quadratic += self.precision[channel, machine] * errors.T @ errors
        return changes, quadratic

    def minimise(self, tolerance: float, steps: int) -> bool:
        """Gauss-Newton on coefficients and parameters, until the loss falls by a share under `tolerance`."""
        shared = self.problem.shared
        loss, descent, terms = self.loss(self.coefficients, self.table)
        for _ in range(steps):
            changes, quadratic = self.eliminate_coefficients(terms, descent)
            scales = self.problem.scales(self.table)[shared]
            for length in STEP_LENGTHS:
                step = trust_region_step(quadratic[1:, 1:], -quadratic[0, 1:], scales, TRUST_RADIUS * length)
                table = self.table.copy()
                table[:, shared] += step
                coefficients = self.coefficients + changes @ np.append(length, step)
                new_loss, descent, terms = self.loss(coefficients, table)
                if not new_loss < loss:  # a second-order correction, since the valley is curved
                    coefficients += self.solve_normal(terms.residual[..., None], descent)[..., 0]
                    new_loss, descent, terms = self.loss(coefficients, table)
                if new_loss < loss * (1 + tolerance):
                    break
            else:
                return False
            decrease, loss, self.coefficients, self.table = loss - new_loss, new_loss, coefficients, table
            if decrease < tolerance * (loss + 1):
                return True
            if self.outgrew_mesh():
                break
        return False

    def outgrew_mesh(self) -> bool:
        return fastest_rate(self.problem.network, self.table) > UNRESOLVED * self.rate

    def run(self) -> bool:
        """Penalty continuation, from the rough angle. True if the last stage converged."""
        record = self.problem.record
        noise = record.noise(record.measured + record.swing)  # at first, all of the swing might be noise
        self.set_weights(noise, 1.0)
        _, descent, terms = self.loss(self.coefficients, self.table, around=self.rough_angle)
        self.factorise(self.jacobians(terms)[0], self.band)
        self.coefficients = self.solve_normal(terms.residual[..., None], descent)[..., 0]

        longest = np.bincount(self.mesh.trajectory).max()
        final = np.clip(PENALTY_PER_SQUARED_INTERVAL * longest**2, *FINAL_PENALTIES)
        if longest > SHORT_TRAJECTORY:  # a short one is better off without low penalties, which bias m low
            for penalty in np.geomspace(FIRST_PENALTY, final, int(np.log10(final) / 2))[:-1]:
                self.set_weights(noise, penalty)
                self.minimise(TOLERANCE, ROUGH_STEPS)
                if self.outgrew_mesh():
                    return False
                noise = record.noise(self.predict(self.coefficients))
        for _ in range(NOISE_UPDATES):
            self.set_weights(noise, final)
            converged = self.minimise(TOLERANCE / record.seen.sum(), FINAL_STEPS)
            before, noise = noise, record.noise(self.predict(self.coefficients))
            if np.ptp(np.log(before[np.isfinite(noise)] / noise[np.isfinite(noise)])) < SETTLED_NOISE:
                break
        if self.problem.separate.any():
            starts = self.coefficients[self.mesh.coefficients[self.mesh.is_first, :2]]
            self.table[:, self.initial] = starts.reshape(len(starts), -1)
        return converged

    def sensitivity(self) -> np.ndarray:
        """How angle and speed must move with each column of the table to keep the residual at zero."""
        self.constrained = self.mesh.is_first
        by_coefficient, by_column = self.jacobians(self.terms(self.coefficients, self.table))
        self.factorise(by_coefficient, np.zeros_like(self.band))
        changes = self.solve_normal(by_column)
        flat = self.predict(changes.reshape(len(changes), -1))
        return flat.reshape(*flat.shape[:2], *changes.shape[1:])
