"""Starting values from the measurements alone, with no solution of the differential equation.

The constants only set where a search begins. They were tuned on the tests' random machines.
"""

import numpy as np
from scipy.fft import next_fast_len, rfft, rfftfreq
from scipy.integrate import cumulative_trapezoid

from uqlib.inertia.constants import TINY, TINY_SIGNAL
from uqlib.inertia.parameters import ANGLE, DAMPING, LOG_INERTIA, SPEED, block, fastest_rate
from uqlib.inertia.problem import SwingProblem
from uqlib.inertia.record import SwingRecord, interpolate
from uqlib.swing.equations import Network

POOL_ROWS = 30  # measurements that outline a trajectory
NEWTON_STEPS, LONGEST_NEWTON_STEP = 3, 0.4  # towards an equilibrium; radians
GAP = 8  # median time steps, across which nothing is integrated
SHORTEST_STRETCH = 6  # rows
SLOWEST_GUESS, FASTEST_GUESS = 6, 1 / 8  # radians in the whole record; a share of the problem's rate limit
SLOTS_PER_STAMP, ZERO_PADDING = 4, 3  # of the even grid on which a periodogram is taken
LINE_RADIANS, LINE_POINTS = 0.5, 16  # a line through many points gives the start, as single ones are noisy


class RoughAngle:
    """A rough angle at any time, by linear interpolation.

    Trajectories with few measurements and one initial state are pooled with their neighbours in power.
    """

    def __init__(self, record: SwingRecord, network: Network, pooled: bool) -> None:
        measured = np.flatnonzero(record.seen.any(axis=(1, 2)))
        counts = np.bincount(record.trajectory[measured], minlength=len(record.first))
        self.pool_of = np.arange(len(counts))
        if pooled and np.median(counts) < POOL_ROWS / 2:
            power = record.power[record.first]
            order = np.argsort(power[:, power.std(axis=0).argmax()], kind="stable")
            pools = max(counts.sum() // POOL_ROWS, 1)
            self.pool_of[order] = (np.cumsum(counts[order]) - 1).clip(0) * pools // counts.sum()
        pool = self.pool_of[record.trajectory]
        rows = measured[np.lexsort((record.time[measured], pool[measured]))]
        self.time, self.pool, self.power = record.time[rows], pool[rows], record.power[rows]
        self.angle = np.column_stack([self._joined(channels) for channels in record.measured[rows].T])
        unmeasured = ~record.seen[:, 0].any(axis=0)
        if unmeasured.any() and network.transfer.any():  # place unmeasured angles near an equilibrium
            balance = np.where(unmeasured, 0.0, self.angle.mean(axis=0))
            for _ in range(NEWTON_STEPS):
                electrical, slope = network.power_and_slope(balance)
                shift = np.linalg.lstsq(
                    slope[:, unmeasured], self.power.mean(axis=0) - electrical, rcond=1e-6
                )[0]
                balance[unmeasured] += shift.clip(-LONGEST_NEWTON_STEP, LONGEST_NEWTON_STEP)
            self.angle[:, unmeasured] += balance[unmeasured]

    @classmethod
    def of(cls, problem: SwingProblem) -> RoughAngle:
        return cls(problem.record, problem.network, pooled=not problem.separate.any())

    def _joined(self, channels: np.ndarray) -> np.ndarray:
        """One machine's angle at every row, from its measured angles or else from its integrated speeds."""
        angle, speed = channels
        if np.isfinite(angle).any():
            return self._filled(angle)
        if np.isfinite(speed).any():
            return _centred(self._integral(self._filled(speed)), self.pool)
        return np.zeros(len(self.time))

    def _filled(self, values: np.ndarray) -> np.ndarray:
        seen = np.isfinite(values)
        return interpolate(self.time[seen], self.pool[seen], values[seen, None], self.time, self.pool)[:, 0]

    def _integral(self, values: np.ndarray) -> np.ndarray:
        """The running integral, up to a constant in each pool."""
        return cumulative_trapezoid(values, np.cumsum(np.diff(self.time, prepend=np.inf).clip(0)), initial=0)

    def __call__(self, time: np.ndarray, trajectory: np.ndarray) -> np.ndarray:
        pool = np.clip(self.pool_of[trajectory], self.pool[0], self.pool[-1])
        return interpolate(self.time, self.pool, self.angle, time, pool)

    def regress(self, machine: int, force: np.ndarray, damping: float) -> tuple[float, float]:
        """Inertia and damping (estimated if NaN) from the swing equation integrated twice; NaN if that fails.

        On a stretch of rows, angle = (double integral of force - d x integral of angle) / m + a line.
        Short stretches drown in noise and long ones in its integral, so the most significant length wins.
        """
        angle = _centred(self.angle[:, machine], self.pool)
        force_term, damping_term = (
            self._integral(_centred(self._integral(force), self.pool)),
            -self._integral(angle),
        )
        terms = [force_term, damping_term] if np.isnan(damping) else [force_term + damping * damping_term]
        steps = np.diff(self.time, prepend=np.inf)
        run = np.cumsum(
            (np.diff(self.pool, prepend=-1) > 0) | (steps > GAP * np.median(np.abs(steps[steps != 0])))
        )
        place = np.arange(len(run)) - np.searchsorted(run, run)
        best, result = 0.0, (np.nan, damping)
        doublings = max(np.log2(2 * (place.max() + 1) / SHORTEST_STRETCH), 1)
        for length in SHORTEST_STRETCH * 2 ** np.arange(doublings).astype(int):
            stretch = np.cumsum(place % length == 0) - 1
            time = _centred(self.time, stretch)
            squares = np.bincount(stretch, time**2) + TINY
            detrended = [_centred(term, stretch) for term in (*terms, angle)]
            detrended = [
                term - time * (np.bincount(stretch, term * time) / squares)[stretch] for term in detrended
            ]
            size = np.linalg.norm(detrended, axis=1) + TINY
            gram = np.inner(detrended, detrended) / size / size[:, None]
            inverse = np.linalg.pinv(gram[:-1, :-1], hermitian=True)
            slopes = inverse @ gram[:-1, -1]
            t_statistic = slopes[0] / np.sqrt(inverse[0, 0] * abs(1 - slopes @ gram[:-1, -1]) + 1e-12)
            if t_statistic > best:
                slopes = slopes * size[-1] / size[:-1]
                best, result = (
                    t_statistic,
                    (1 / slopes[0], slopes[1] / slopes[0] if len(terms) == 2 else damping),
                )
        return result


def _centred(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    return values - (np.bincount(group, values) / np.maximum(np.bincount(group), 1))[group]


def spectral_peak(time: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """The angular frequency and power of a periodogram's peak, at any times. Unit white noise has power 1."""
    slots = SLOTS_PER_STAMP * len(np.unique(time))
    step = np.ptp(time) / slots or 1.0
    binned = np.bincount(np.round((time - time.min()) / step).astype(int), values)
    # Regular stamps cannot tell a frequency from its aliases; irregular ones can, up to a point.
    highest = min(np.pi / np.min(np.diff(np.unique(time)), initial=np.inf), np.pi / (2 * step))
    size = next_fast_len(ZERO_PADDING * slots)
    frequencies = 2 * np.pi * rfftfreq(size, step)
    power = np.abs(rfft(binned, size)[: max(np.searchsorted(frequencies, highest), 2)]) ** 2 / len(time)
    peak = power[1:].argmax() + 1
    return frequencies[peak], power[peak]


def inertia_from_spectrum(problem: SwingProblem, rough: RoughAngle) -> tuple[np.ndarray, np.ndarray]:
    """The inertias at which each machine alone swings at its spectrum's peak, and those peaks."""
    frequencies = np.array(
        [spectral_peak(rough.time, _centred(angle, rough.pool))[0] for angle in rough.angle.T]
    )
    slope = np.diag(problem.network.power_and_slope(rough.angle.mean(axis=0))[1])
    return np.maximum(slope, problem.network.stiffness / 10) / frequencies**2, frequencies


def first_guess(problem: SwingProblem, rough: RoughAngle) -> np.ndarray:
    """A parameter table to start from."""
    network, span = problem.network, problem.record.time.max()
    force = rough.power - network.power(rough.angle)
    known = np.where(block(problem.shared, DAMPING), np.nan, block(problem.given[0], DAMPING))
    inertia, damping = np.transpose([rough.regress(i, force[:, i], known[i]) for i in range(len(known))])
    slow = (network.stiffness + np.abs(force).max(axis=0) + TINY_SIGNAL) * (span / SLOWEST_GUESS) ** 2
    inertia = np.where(np.isnan(inertia), slow, inertia)
    fastest = FASTEST_GUESS * problem.rate_limit
    inertia = np.maximum(inertia, network.stiffness / fastest**2)
    return starting_table(problem, rough, inertia, np.clip(np.nan_to_num(damping), 0, inertia * fastest))


def starting_table(
    problem: SwingProblem, rough: RoughAngle, inertia: np.ndarray, damping: np.ndarray
) -> np.ndarray:
    """The table with these inertias and dampings and the rough initial states, where none were given."""
    table = np.zeros_like(problem.given)
    block(table, LOG_INERTIA)[:], block(table, DAMPING)[:] = np.log(inertia), damping
    moment = LINE_RADIANS / max(fastest_rate(problem.network, table), 2 / problem.record.time.max())
    times = np.linspace(0, moment, LINE_POINTS)
    angles = rough(np.repeat(times, len(table)), np.tile(np.arange(len(table)), len(times)))
    line = np.polyfit(times / moment, angles.reshape(len(times), -1), 1).reshape(2, len(table), -1)
    block(table, ANGLE)[:], block(table, SPEED)[:] = line[1], line[0] / moment
    table[:, problem.shared] = np.median(table[:, problem.shared], axis=0)
    return np.where(problem.shared | problem.separate, table, problem.given)
