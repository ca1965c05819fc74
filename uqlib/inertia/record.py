"""A user's measurements, checked and sorted into trajectories."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uqlib.arguments import numbers
from uqlib.inertia.constants import TINY_SIGNAL

MAX_MACHINES = 30
MAX_SIZE = 5_000_000  # rows x machines squared, to which the memory of the sensitivities is proportional
SYNCHRONOUS = {1: "per unit", 50: "hertz", 60: "hertz", 1500: "rpm", 1800: "rpm", 3000: "rpm", 3600: "rpm"}
SPEED_UNITS = {"rad/s": 1.0, "Hz": 2 * np.pi}
SHORTEST_RECORD = 0.2  # seconds: a fifth of an ordinary swing
WHOLE_FREQUENCY = 25  # hertz; no deviation is so large
NEAR_SYNCHRONOUS = 0.03  # protection trips a machine before its speed is this far off
# The solvers' own error, under which no noise is believed: as shares of the swing and of the values' size.
INTEGRATION_ERROR, ROUNDING_ERROR = 1e-6, 1e-9
# Chosen: so many changes of power on a regular clock are a measured signal, not a list of trajectories.
MANY_CHANGES, CLOCK_JITTER, REGULAR_SHARE = 30, 0.1, 0.8
BULK = 0.9  # the quantile that stands for nearly all of a signal's values, without its outliers
# Chosen: an angle is unwrapped if it leaps, stays within a turn, and is sampled closely enough to follow.
WRAPPING_LEAP, NOISY_TURN = 1.5 * np.pi, 7  # radians; the second is 2 pi and some noise
CLOSE_ROWS, CLOSE_STEP = 10, 1.5  # the fewest rows, and the radians that most steps stay under


@dataclass(frozen=True)
class SwingRecord:
    """Rows sorted by trajectory, then by time. A missing measurement is NaN."""

    time: np.ndarray  # (N,)
    trajectory: np.ndarray  # (N,), numbered from 0
    power: np.ndarray  # (N, M)
    measured: np.ndarray  # (N, 2, M): angle and speed
    row: np.ndarray  # (N,): the place in the user's arrays, or -1 for a row that we added

    @property
    def machines(self) -> int:
        return self.power.shape[1]

    @cached_property
    def first(self) -> np.ndarray:
        """The first row of each trajectory."""
        return np.flatnonzero(np.diff(self.trajectory, prepend=-1))

    @cached_property
    def last(self) -> np.ndarray:
        return np.append(self.first[1:], len(self.time)) - 1

    @cached_property
    def seen(self) -> np.ndarray:
        return np.isfinite(self.measured)

    @cached_property
    def swing(self) -> np.ndarray:
        """Standard deviation (2, M) of each channel; 0 where it was not measured."""
        mean = np.nansum(self.measured, axis=0) / np.maximum(self.seen.sum(axis=0), 1)
        return self.rms(self.measured - mean)

    def rms(self, residual: np.ndarray) -> np.ndarray:
        """Root mean square (2, M) of residuals over the measured entries."""
        squares = np.where(self.seen, residual, 0.0) ** 2
        return np.sqrt(np.einsum("nkm->km", squares) / np.maximum(self.seen.sum(axis=0), 1))

    def noise(self, predicted: np.ndarray) -> np.ndarray:
        """Noise level (2, M) of each channel: never below the solvers' own error, infinite if unmeasured."""
        floor = INTEGRATION_ERROR * self.swing + ROUNDING_ERROR * self.rms(self.measured)
        floor = floor.max(axis=1, keepdims=True) + TINY_SIGNAL
        return np.where(self.seen.any(axis=0), np.maximum(self.rms(self.measured - predicted), floor), np.inf)

    def take(self, rows: np.ndarray) -> SwingRecord:
        """Some of the rows, with their trajectories numbered afresh."""
        trajectory = np.cumsum(np.diff(self.trajectory[rows], prepend=-1) > 0) - 1
        return SwingRecord(self.time[rows], trajectory, self.power[rows], self.measured[rows], self.row[rows])

    def from_time(self, start: ArrayLike) -> SwingRecord:
        """The same rows, with time counted from one start for all trajectories, or from one for each."""
        return replace(self, time=self.time - np.broadcast_to(start, self.first.shape)[self.trajectory])


def interpolate(
    time: np.ndarray, group: np.ndarray, values: np.ndarray, new_time: np.ndarray, new_group: np.ndarray
) -> np.ndarray:
    """Interpolate the columns of `values` within each group of sorted rows; flat past a group's ends."""
    first, last = np.searchsorted(group, new_group), np.searchsorted(group, new_group, "right") - 1
    inside = np.clip(new_time, time[np.minimum(first, last)], time[last])
    stride = 2 * np.ptp(time) or 1.0  # lays the groups end to end, so that one interpolation serves all
    known, wanted = time + stride * group, inside + stride * new_group
    return np.stack([np.interp(wanted, known, column) for column in values.T], axis=-1)


def seconds_of(time: ArrayLike) -> np.ndarray:
    """Numbers as they are; time stamps as seconds from the earliest."""
    if np.ndim(time) != 1:
        raise ValueError(f"time must have one entry per measurement, not the shape {np.shape(time)}")
    index = pd.Index(time)
    if index.dtype.kind == "M":
        index = index - index.min()
    return numbers("time", index.total_seconds() if index.dtype.kind == "m" else time)


def check_seconds(time: np.ndarray, slowest_step: float) -> None:
    """Refuse sorted times that cannot be a recorder's seconds."""
    step, span = np.median(np.diff(np.unique(time))), np.ptp(time)
    if step > slowest_step:
        raise ValueError(
            f"time goes in steps of {step:.3g} s, which is too slow to see a swing. If it is in milliseconds "
            "or frames, give seconds"
        )
    if span < SHORTEST_RECORD:
        raise ValueError(
            f"time spans only {span:.3g} s. If it is in days, as spreadsheets keep it, multiply it by 86400"
        )


def start_of(time: ArrayLike, start: Any) -> float:
    """A moment on the scale of `seconds_of(time)`."""
    index = pd.Index(time)
    try:
        if index.dtype.kind == "M" and not isinstance(start, Real):
            start = pd.Timestamp(start) - index.min()
        return float(seconds_of([start])[0])
    except TypeError, ValueError:
        raise ValueError(
            f"start must be one time, of the same kind as those in time, not {start!r}"
        ) from None


def _on_one_clock(seconds: np.ndarray, power: np.ndarray) -> bool:
    """Whether these are a recorder's frames, one for each tick, with a power that keeps changing."""
    order = np.argsort(seconds)
    steps = np.diff(seconds[order])
    if np.diff(power[order], axis=0).any(axis=1).sum() < MANY_CHANGES:
        return False
    return bool(np.mean(np.abs(steps - np.median(steps)) < CLOCK_JITTER * np.median(steps)) > REGULAR_SHARE)


def nominal_frequency(name: str, hertz: np.ndarray) -> float:
    """50 or 60, whichever these frequencies are near."""
    seen = hertz[np.isfinite(hertz)]
    for nominal in (50.0, 60.0):
        if len(seen) and abs(np.median(seen) / nominal - 1) < 2 * NEAR_SYNCHRONOUS:
            return nominal
    raise ValueError(f"{name} must be in hertz, near 50 or 60, and not a deviation or in per unit")


def radians_a_second(speed: np.ndarray, unit: str) -> np.ndarray:
    """Off synchronous speed. Hertz may be a deviation, or the whole frequency."""
    if unit == "Hz" and np.nanmedian(speed) > WHOLE_FREQUENCY:
        speed = speed - nominal_frequency("speed", speed)
    return SPEED_UNITS[unit] * speed


def _check_speed(speed: np.ndarray) -> None:
    """Refuse a frequency or a whole speed, which would scale a metered inertia and leave no residual."""
    seen = speed[np.isfinite(speed)]
    for nominal, unit in SYNCHRONOUS.items():
        if len(seen) and np.quantile(np.abs(seen / nominal - 1), BULK) < NEAR_SYNCHRONOUS:
            raise ValueError(
                f"speed stays near {nominal}, as if in {unit}. Give radians per second off synchronous "
                f"speed: 2 pi f (speed / {nominal} - 1) for a grid of f hertz"
            )


def by_machine(
    name: str, values: ArrayLike | None, rows: int, machines: int, constant: bool = False
) -> np.ndarray:
    array = numbers(name, values)
    if constant and array.shape in ((), (machines,)):
        return np.broadcast_to(array, (rows, machines))
    if array.shape != (rows, machines) and (machines, array.shape) != (1, (rows,)):
        raise ValueError(
            f"{name} has the shape {array.shape}, but there are {rows} times and {machines} machine(s): "
            "give one row per time and one column per machine"
        )
    return array.reshape(rows, machines)


def read_record(
    time: ArrayLike,
    angle: ArrayLike | None,
    speed: ArrayLike | None,
    power: ArrayLike,
    drawn: ArrayLike | None,
    trajectory: ArrayLike | None,
    metered: bool,
) -> SwingRecord:
    """Check and sort the arguments of `identify_swing`. The record's power is `power` less `drawn`."""
    if angle is None and speed is None:
        raise ValueError("give angle, speed or both, or else terminal_angle or terminal_frequency")
    given = numbers("angle", angle) if angle is not None else numbers("speed", speed)
    seconds = seconds_of(time)
    rows, machines = len(seconds), given.shape[1] if given.ndim == 2 else 1
    measured = np.stack(
        [
            by_machine(name, np.nan if values is None else values, rows, machines, constant=values is None)
            for name, values in (("angle", angle), ("speed", speed))
        ],
        axis=1,
    )
    if not 0 < machines <= MAX_MACHINES or rows * machines ** (1 if metered else 2) > MAX_SIZE:
        raise ValueError(
            f"{rows} rows of {machines} machines are past the limits: 1 to {MAX_MACHINES} machines, and "
            f"{MAX_SIZE:,} for rows x machines squared. Cut the record to the disturbance, or thin it"
        )
    _check_speed(measured[:, 1])
    mechanical = by_machine("power", power, rows, machines, constant=True)
    name = "electrical_power" if metered else "load"
    net = mechanical - by_machine(name, 0.0 if drawn is None else drawn, rows, machines, constant=not metered)

    usable = np.isfinite(seconds) & (metered | np.isfinite(net).all(axis=1))
    driving, in_order = mechanical if metered else net, (np.diff(seconds[usable]) >= 0).all()
    if trajectory is None and ((metered and in_order) or _on_one_clock(seconds[usable], driving[usable])):
        trajectory = 0
    if trajectory is None:
        keys = pd.DataFrame(driving)
    elif np.shape(trajectory) in ((), (rows,)):
        keys = pd.DataFrame(np.broadcast_to(np.asarray(trajectory), rows))
    else:
        raise ValueError(f"trajectory has the shape {np.shape(trajectory)}, but there are {rows} times")
    kept = np.flatnonzero(usable & keys.notna().to_numpy().all(axis=1))
    if not np.isfinite(measured[kept]).any():
        raise ValueError("no row has a time, a power and a measurement that are all numbers")
    group = keys.iloc[kept].groupby(list(keys.columns)).ngroup().to_numpy()
    order = np.lexsort((seconds[kept], group))
    kept = kept[order]
    record = _cleaned(SwingRecord(seconds[kept], group[order], net[kept], measured[kept], kept))
    return record if metered else _with_sharp_steps(record)


def _cleaned(record: SwingRecord) -> SwingRecord:
    """Count a copied row once, and undo the wrapping of angles at a full turn."""
    measured = record.measured.copy()
    same_stamp = (np.diff(record.time) == 0) & (np.diff(record.trajectory) == 0)
    measured[1:][same_stamp[:, None, None] & (measured[1:] == measured[:-1])] = np.nan
    for angle in measured[:, 0].T:
        seen = np.flatnonzero(np.isfinite(angle))
        group = record.trajectory[seen]
        leaps = (np.abs(np.diff(angle[seen])) > WRAPPING_LEAP) & (np.diff(group) == 0)
        for wrapped in np.unique(group[1:][leaps]):
            rows = seen[slice(*np.searchsorted(group, [wrapped, wrapped + 1]))]
            smooth = np.unwrap(angle[rows])
            within_a_turn = np.ptp(angle[rows]) < NOISY_TURN
            steps = np.abs(np.diff(smooth))
            closely_sampled = len(rows) >= CLOSE_ROWS and np.quantile(steps, BULK) < CLOSE_STEP
            if within_a_turn and closely_sampled:
                angle[rows] = smooth
    return replace(record, measured=measured)


def _with_sharp_steps(record: SwingRecord) -> SwingRecord:
    """Make a step between two constant powers happen at the first row that shows it, not as a ramp."""
    moves = np.pad(np.diff(record.power, axis=0).any(axis=1) & (np.diff(record.trajectory) == 0), 1)
    after = np.flatnonzero(moves[1:-1] & ~moves[:-2] & ~moves[2:]) + 1
    return SwingRecord(
        np.insert(record.time, after, record.time[after]),
        np.insert(record.trajectory, after, record.trajectory[after]),
        np.insert(record.power, after, record.power[after - 1], axis=0),
        np.insert(record.measured, after, np.nan, axis=0),
        np.insert(record.row, after, -1),
    )
