"""Integrate the swing equation, and fit it by least squares on the integrated trajectories."""

from functools import partial

import numpy as np

from uqlib.inertia.guess import RoughAngle
from uqlib.inertia.parameters import ANGLE, DAMPING, EXTRA_POWER, LOG_INERTIA, SPEED, fastest_rate
from uqlib.inertia.problem import (
    STEP_LENGTHS,
    TRUST_RADIUS,
    Linearised,
    Solution,
    SwingProblem,
    trust_region_step,
)
from uqlib.jit import cached_jit

RADIANS_PER_STEP = 0.1  # Runge-Kutta's error in a swing's frequency is then under 1e-6
RUNGE_KUTTA = ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0))  # each stage's place in the step, and weight
NEGLIGIBLE_DECREASE = 0.01  # in the sum of squares: a tenth of a standard error
OVERFLOW = 1e50
MAX_STEPS = 60  # of Levenberg-Marquardt
FEWEST_RADIANS = 3  # the steps are sized as if the record held at least this much swing; chosen
INCREMENT = 1e-7  # of a forward difference, as a share of the parameter's scale


@cached_jit(sources=["parameters.py"])
def integrate(
    time: np.ndarray,
    trajectory: np.ndarray,
    power: np.ndarray,
    transfer: np.ndarray,
    table: np.ndarray,
    step: float,
) -> np.ndarray:
    """Angle and speed (N, 2, M) at sorted rows, by Runge-Kutta from time 0; power is linear between rows."""
    machines = power.shape[1]
    result = np.empty((len(time), 2, machines))
    state, stage, slope = np.zeros((2, machines)), np.zeros((2, machines)), np.zeros((2, machines))
    inverse_inertia, phasor = np.empty(machines), np.ones(machines + 1, np.complex128)
    origin = np.empty((2, machines))
    now, previous, factor = 0.0, 0, 1.0
    for row in range(len(time)):
        own = table[trajectory[row]]
        if row == 0 or trajectory[row] != trajectory[row - 1]:
            now, previous, factor = 0.0, row, np.exp(own[-1])
            for i in range(machines):
                inverse_inertia[i] = np.exp(-own[LOG_INERTIA * machines + i])
                state[0, i], state[1, i] = own[ANGLE * machines + i], own[SPEED * machines + i]
        count = int(np.ceil((time[row] - now) / step))
        for done in range(count):
            h = (time[row] - now) / count
            for ahead, weight in RUNGE_KUTTA:
                for i in range(machines):
                    for part in range(2):
                        if ahead == 0:
                            origin[part, i], slope[part, i] = state[part, i], 0.0
                        stage[part, i] = origin[part, i] + ahead * h * slope[part, i]
                    phasor[i] = complex(np.cos(stage[0, i]), np.sin(stage[0, i]))
                for i in range(machines):
                    force = power[previous, i] + (power[row, i] - power[previous, i]) * (done + ahead) / count
                    force += own[EXTRA_POWER * machines + i] - own[DAMPING * machines + i] * stage[1, i]
                    for n in range(machines + 1):
                        force -= factor * (transfer[i, n] * phasor[i] * phasor[n].conjugate()).real
                    slope[0, i], slope[1, i] = stage[1, i], force * inverse_inertia[i]
                    for part in range(2):
                        state[part, i] += weight * h / 6 * slope[part, i]
        for i in range(machines):
            result[row, 0, i], result[row, 1, i] = state[0, i], state[1, i]
        now, previous = time[row], row
    return result


def _predict(problem: SwingProblem, table: np.ndarray, rate: float) -> np.ndarray:
    record = problem.record
    arrays = record.time, record.trajectory, record.power, problem.network.transfer, table
    time, trajectory, power, transfer, table = map(np.ascontiguousarray, arrays)
    return integrate(time, trajectory, power, transfer, table, RADIANS_PER_STEP / rate)


def _sensitivity(problem: SwingProblem, table: np.ndarray, rate: float, wanted: np.ndarray) -> np.ndarray:
    """Forward differences, which are smooth because every run takes the same steps."""
    base = _predict(problem, table, rate)
    sensitivity = np.zeros((*base.shape, len(wanted)))
    increments = np.diag(INCREMENT * problem.scales(table))
    for column in np.flatnonzero(wanted):
        increment = increments[column]
        sensitivity[..., column] = (_predict(problem, table + increment, rate) - base) / increment[column]
    return sensitivity


def solve(problem: SwingProblem, table: np.ndarray, rough: RoughAngle | None = None) -> Solution:
    """Levenberg-Marquardt from the parameters in `table`."""
    record, shared, own = problem.record, problem.shared, problem.separate
    speed, converged, stalled = np.zeros(1), False, False
    for iteration in range(MAX_STEPS + 1):
        needed = max(fastest_rate(problem.network, table, speed), FEWEST_RADIANS / record.time.max())
        rate = 2 ** (np.ceil(2 * np.log2(needed)) / 2)  # in half octaves, to keep the loss steady
        predicted = _predict(problem, table, min(rate, problem.rate_limit))
        wild = needed > problem.rate_limit or not np.abs(predicted).max() < OVERFLOW
        if converged or stalled or wild or iteration == MAX_STEPS:
            break
        noise = record.noise(predicted)
        linear = Linearised(problem, predicted, _sensitivity(problem, table, rate, shared | own), noise)
        jacobian, scales = linear.jacobian[:, shared], problem.scales(table)
        loss = np.nansum(((record.measured - predicted) / noise) ** 2)
        for length in STEP_LENGTHS:
            step = trust_region_step(
                jacobian.T @ jacobian, linear.residual @ jacobian, scales[shared], TRUST_RADIUS * length
            )
            own_step = length * linear.own_step - linear.own_slope[..., shared] @ step
            trial = table.copy()
            trial[:, shared] += step
            size = np.abs(own_step / scales[own]).max(axis=1, initial=0, keepdims=True)
            trial[:, own] += own_step / np.maximum(size / 2, 1)  # by two scales at most
            moved = _predict(problem, trial, rate)
            decrease = loss - np.sum(((record.measured - moved) / noise)[record.seen] ** 2)
            if decrease > -NEGLIGIBLE_DECREASE:
                table, speed, converged = trial, moved[:, 1], decrease < NEGLIGIBLE_DECREASE
                break
        else:
            stalled = True
    everything = partial(_sensitivity, problem, table, min(rate, problem.rate_limit), np.ones_like(shared))
    return Solution(
        problem,
        table,
        np.clip(np.nan_to_num(predicted, nan=OVERFLOW), -OVERFLOW, OVERFLOW),
        everything,
        converged,
    )
