"""The first fall of a system's frequency: where it starts, and the stretch around it that is fitted."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation, median_filter

from uqlib.inertia.constants import NORMAL_MAD, TINY

# These thresholds were chosen, not derived.
SLOWEST_TRACE_STEP = 0.25  # seconds; governors and loads act within two or three such frames
STEP_ROUNDING = 1.01
BEFORE, AFTER = 2.5, 3.0  # seconds that are fitted on each side of the onset
SCAN = 0.5  # seconds in each of the three windows that find the event
EVENT_BEND, FIRST_BEND = 6.0, 0.3  # an event's bend in times the noise's, and as a share of the largest
SHARP_BEND = 0.75  # the share of a sudden change of slope that those windows see
LEAST_BEND = 1e-9  # hertz a second; less is rounding
LEVEL_FRAMES = 5  # the first frames, which give the level before the trace
SPIKE, SPIKE_REACH = 5.0, 0.08  # a spike is so many times the noise, off the median of so many seconds around
LEAST_SPIKE = 0.01  # as a share of the trace's range
LEAST_NOISE = 2e-3  # seconds of the rough slope
CALM_FRAMES = 20  # the fewest before the event from which the noise's correlation is measured
CORRELATIONS = (-0.5, 0.8)  # the range that is believed, between one frame's noise and the next's


class NoEstimate(Exception):
    """Why the trace gives no slope."""


@dataclass(frozen=True)
class Event:
    """The frames around an event. The fall and its noise are in units of the rough slope, so in seconds."""

    rows: np.ndarray
    time: np.ndarray  # from the rough onset
    fall: np.ndarray  # from the level before
    noise: float
    slope: float  # the rough one, in hertz a second
    spike: tuple[float, float] | None  # the frames on each side of a jump in phase, which is left out

    @property
    def calm(self) -> np.ndarray:
        return _calm(self.time)


def find_event(time: np.ndarray, fall: np.ndarray) -> Event:
    """`time` is sorted, and `fall` is in hertz."""
    step = float(np.median(np.diff(time)))
    if step > SLOWEST_TRACE_STEP * STEP_ROUNDING:
        raise NoEstimate(
            f"The sampling is too slow: frames are {step:.3g} s apart, and governors and loads act within a "
            f"second. At least {1 / SLOWEST_TRACE_STEP:g} frames a second are needed, with time in seconds."
        )
    white = np.median(np.abs(np.diff(fall, 3))) / NORMAL_MAD / np.sqrt(20)  # 1 + 3^2 + 3^2 + 1
    # A bus's phase jumps at the trip, which puts a spike in its frequency. A median passes a steady fall.
    smooth = median_filter(fall, 2 * max(round(SPIKE_REACH / step), 1) + 1, mode="nearest")
    spikes = np.abs(fall - smooth) > SPIKE * white + LEAST_SPIKE * np.ptp(smooth)
    rows = np.flatnonzero(~spikes)
    middle, slope = _first_bend(time[rows] - time[0], fall[rows], white * np.sqrt(step / SCAN) / SCAN, step)
    time = time - time[0] - middle
    near = np.flatnonzero(binary_dilation(spikes & (np.abs(time) < 2 * SCAN)))
    rows = rows[(time[rows] > -BEFORE) & (time[rows] < AFTER)]
    calm = rows[_calm(time[rows])]
    level = fall[calm[time[calm] > time[calm[-1]] - 2 * SCAN]].mean()
    noise = np.hypot(_slow_noise(time[calm], fall[calm], white) / slope, LEAST_NOISE)
    spike = (time[near[0]], time[near[1]]) if len(near) else None
    return Event(rows, time[rows], (fall[rows] - level) / slope, float(noise), slope, spike)


def _calm(time: np.ndarray) -> np.ndarray:
    return time <= max(-1.5 * SCAN, time[0])


def _first_bend(time: np.ndarray, fall: np.ndarray, noise: float, step: float) -> tuple[float, float]:
    """The rough time and slope of the first strong bend, from second differences of running means."""
    integral = np.append(0, np.cumsum(np.diff(time) * (fall[1:] + fall[:-1]) / 2))
    # The trace is taken as level before its start, so that an early event is found too.
    edges = time[:, None] + SCAN * np.arange(-1.5, 2)
    areas = np.interp(edges, time, integral) + np.minimum(edges, 0) * np.median(fall[:LEVEL_FRAMES])
    bend = np.diff(areas, 3, axis=1)[edges[:, -1] <= time[-1], 0] / SCAN**2
    noise *= np.sqrt(6)  # 1 + 2^2 + 1
    if not len(bend) or not bend.max() > EVENT_BEND * noise + LEAST_BEND:
        raise NoEstimate(
            "No event stands out from the noise, in the direction that the sign of loss implies."
        )
    first = np.argmax(np.abs(bend) > max(FIRST_BEND * np.abs(bend).max(), EVENT_BEND * noise))
    peak = first + np.argmax(np.diff(np.abs(bend[first:]), append=0) < -noise * step / SCAN)
    nearby = bend[first : np.searchsorted(time, time[first] + 2 * SCAN)]
    if bend[peak] < 0 and nearby.max() < -nearby.min() / 2:
        raise NoEstimate("The frequency first moves the other way. A loss of load is a negative loss.")
    return time[first] + SCAN / 2, float(np.abs(nearby).max() / SHARP_BEND)


def _slow_noise(time: np.ndarray, fall: np.ndarray, white: float) -> float:
    """The white noise that has the slow content of the real one, whose frames may be correlated."""
    if len(time) < CALM_FRAMES:
        return white
    residual = fall - np.polyval(np.polyfit(time, fall, 1), time)
    correlation = np.clip(residual[1:] @ residual[:-1] / (residual @ residual + TINY), *CORRELATIONS)
    if abs(correlation) < 2 / np.sqrt(len(time)):
        return white
    return residual.std() * np.sqrt((1 + correlation) / (1 - correlation))
