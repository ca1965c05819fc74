"""Swing systems with known parameters: to simulate, to draw noisy records from, and to bound estimates on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import solve_ivp

from uqlib.swing.equations import Network

Grid = tuple[np.ndarray, np.ndarray, np.ndarray]  # time, power and angle, one trajectory after another
RELATIVE_STEP = 1e-5  # of central differences: chosen small, yet far above the integrator's tolerance


@dataclass(frozen=True)
class SwingSystem:
    """Machines that all start from one state, with one trajectory for each row of `power`."""

    inertia: np.ndarray  # (M,)
    damping: np.ndarray  # (M,)
    coupling: Any  # as for `identify_swing`
    initial: np.ndarray  # (2, M): angle and speed at time 0
    power: np.ndarray  # (trajectories, M): mechanical power less local load
    time: np.ndarray  # (T,), increasing

    def simulate(self, inertia: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Angle and speed, each (trajectories, T, M), by SciPy's integrator."""
        network = Network.of(self.coupling, len(self.inertia))
        inertia = self.inertia if inertia is None else inertia

        def slope(_: float, state: np.ndarray) -> np.ndarray:
            angle, speed = state.reshape(2, *self.power.shape)
            return np.append(speed, (self.power - network.power(angle) - self.damping * speed) / inertia)

        start = np.repeat(np.asarray(self.initial, float)[:, None], len(self.power), axis=1).ravel()
        states = solve_ivp(slope, (0, self.time[-1]), start, "DOP853", self.time, rtol=1e-11, atol=1e-13).y
        angle, speed = states.reshape(2, *self.power.shape, -1).swapaxes(2, 3)
        return angle, speed

    def grid(self) -> Grid:
        """Time (N,), power (N, M) and the exact angle (N, M) at every step of every trajectory."""
        time, power = np.tile(self.time, len(self.power)), np.repeat(self.power, len(self.time), axis=0)
        return time, power, self.simulate()[0].reshape(power.shape)

    def cramer_rao(self, labels: int, noise: float) -> np.ndarray:
        """The least relative standard error (M,) of unbiased inertias from `labels` random rows of the grid.

        The other parameters are known, and `noise` is a share of each angle's root mean square.
        """
        nudges = RELATIVE_STEP * np.diag(self.inertia)
        changes = [self.simulate(self.inertia + h)[0] - self.simulate(self.inertia - h)[0] for h in nudges]
        slopes = np.array(changes) / (2 * RELATIVE_STEP) / (noise * root_mean_square(self.grid()[2]))
        slopes = slopes.reshape(len(nudges), -1)
        fisher_information = slopes @ slopes.T * labels / (len(self.power) * len(self.time))
        return np.sqrt(np.diag(np.linalg.inv(fisher_information)))


def root_mean_square(angle: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(angle**2, axis=0))


def noisy_record(
    grid: Grid, labels: int, noise: float, seed: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Time, angle and power at random rows of a grid, with Gaussian noise as a share of the angle's size."""
    time, power, angle = grid
    generator = np.random.default_rng(seed)
    rows = generator.choice(len(time), labels, replace=False)
    errors = noise * root_mean_square(angle) * generator.standard_normal(angle[rows].shape)
    return time[rows], angle[rows] + errors, power[rows]


def one_bus() -> SwingSystem:
    """The machine on an infinite bus of arXiv 2311.12947, with 100 powers; see notebook 06."""
    power, time = np.linspace(0.08, 0.18, 100)[:, None], np.linspace(0, 20, 201)
    return SwingSystem(np.array([0.4]), np.array([0.15]), 0.2, np.full((2, 1), 0.1), power, time)


def two_bus() -> SwingSystem:
    """Its two machines, with 100 loads at bus 2. Notebook 07 says which values are ours."""
    power = np.column_stack([np.full(100, 0.10), 0.91 - np.linspace(0.51, 1.51, 100)])
    inertia, initial = np.array([0.4, 50 / (120 * np.pi)]), np.array([[np.pi / 6, 0.0], [0.0, 0.0]])
    return SwingSystem(inertia, np.full(2, 0.15), 0.2, initial, power, np.linspace(0, 1, 201))
