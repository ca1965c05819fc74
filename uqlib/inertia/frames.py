"""A meter's frames: where its signals jump or drop out, their integrals, and their noise."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import make_lsq_spline
from scipy.ndimage import median_filter
from scipy.signal import periodogram

from uqlib.inertia.constants import NORMAL_MAD, TINY

# These thresholds were chosen, not derived.
JUMP, NEARBY = 8, 31  # a jump is this many times the median surprise of so many frames: about 5 sigma
SMALLEST_JUMP = 0.01  # as a share of the signal's range
WIDEST_FILTER = 0.5  # seconds
KNOT_SPACING = 0.12  # seconds, which pass swings of up to 3 Hz
NOISE_BAND = (4.0, 30.0)  # hertz: faster than rotors swing, and where a filter that would matter shows
FEWEST_ORDINATES = 40  # of a periodogram, to judge its shape
SAME_STAMP = 100  # a stamp is repeated if its step is this many times shorter than the usual one
SKIPPED_FRAME = 1.5  # usual steps; frames further apart are not neighbours
SPIKE_WINDOW = 5  # intervals, which give the local slope and must be free of jumps and gaps
LONGEST_REACH = 3  # usual steps, over which a slope is followed: in a long gap, a noisy one would run away

# White noise's log periodogram is Gumbel distributed. This is its interquartile range, and the standard error
# of that range times the root of the count, which was found by simulating tapered white noise.
GUMBEL_RANGE, GUMBEL_RANGE_ERROR = 1.57, 2.3


class Frames:
    """Sorted times. Interval k lies between frames k and k + 1, and is a jump if any signal steps there."""

    def __init__(self, time: np.ndarray, signals: list[np.ndarray]) -> None:
        self.time, self.steps = time, np.diff(time)
        self.step = float(np.median(self.steps[self.steps > 0]))
        self.jumps = np.any([self._jumps_in(signal) for signal in signals], axis=0)
        self.segments = np.split(np.arange(len(time)), np.flatnonzero(self.jumps) + 1)

    def _jumps_in(self, signal: np.ndarray) -> np.ndarray:
        """Changes that the slopes on both sides do not explain, and repeated time stamps."""
        jumps = self.steps < self.step / SAME_STAMP
        steps, changes = self.steps[~jumps], np.diff(signal)[~jumps]
        slopes = np.pad(changes / np.maximum(steps, self.step / 2), 1, "edge")
        surprise = np.abs(changes - steps * (slopes[:-2] + slopes[2:]) / 2)
        usual = median_filter(surprise, NEARBY, mode="mirror")
        jumps[~jumps] = (surprise > JUMP * usual) & (surprise > SMALLEST_JUMP * np.ptp(signal))
        return jumps

    def smear(self, signal: np.ndarray) -> tuple[float, np.ndarray]:
        """The seconds over which a filter has spread the largest jump, and the frames near any jump if so.

        A jump has two opposite corners. They are neighbours unless it was filtered.
        """
        at_jump = np.flatnonzero(self.jumps[:-1] | self.jumps[1:])
        corners, time = np.diff(signal, 2)[at_jump], self.time[at_jump + 1]
        if len(corners):
            sharpest = np.abs(corners).argmax()
            distance = np.abs(time - time[sharpest])
            opposite = (corners * corners[sharpest] < -(corners[sharpest] ** 2) / 2) & (
                distance < WIDEST_FILTER
            )
            if opposite.any() and distance[opposite].min() > SKIPPED_FRAME * self.step:
                # A filtered fault has four corners, of which the nearest may belong to its other jump.
                width = max(distance[opposite].min(), np.ptp(time[distance < WIDEST_FILTER]) / 2)
                nearest = time[np.searchsorted((time[:-1] + time[1:]) / 2, self.time)]
                return float(width), np.abs(self.time - nearest) <= width
        return 0.0, np.zeros(len(self.time), bool)

    def near_jumps(self, since_start: np.ndarray, reach: float) -> np.ndarray:
        """Which of these times are within `reach` of an interval that holds a jump."""
        time = self.time - self.time[0]
        begun = np.searchsorted(time[:-1][self.jumps] - reach, since_start)
        return begun > np.searchsorted(time[1:][self.jumps] + reach, since_start)

    def without_spikes(self, signal: np.ndarray) -> np.ndarray:
        """NaN in place of single frames that leap from both neighbours, away from any jump."""
        local = median_filter(np.nan_to_num(np.diff(signal)), SPIKE_WINDOW)
        changes = np.diff(signal) - self.steps * local / self.step
        broken = self.jumps | (self.steps > SKIPPED_FRAME * self.step)
        changes[np.convolve(broken, np.ones(SPIKE_WINDOW), "same") > 0] = 0
        usual = median_filter(np.abs(np.nan_to_num(np.diff(signal, 2, prepend=signal[0]))), NEARBY)
        leaps = np.abs(changes) > JUMP * usual + SMALLEST_JUMP * np.nanstd(np.diff(signal))
        spikes = leaps[:-1] & leaps[1:] & (changes[:-1] * changes[1:] < 0)
        return np.where(np.pad(spikes, 1), np.nan, signal)

    def slope(self, signal: np.ndarray) -> np.ndarray:
        """Central differences, which do not reach across a jump."""
        changes = np.pad(np.where(self.jumps, 0, np.diff(signal)), 1)
        steps = np.pad(np.where(self.jumps, 0, self.steps), 1)
        return (changes[:-1] + changes[1:]) / np.maximum(steps[:-1] + steps[1:], self.step)

    def integrals(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The running integral of the cubic Hermite interpolant, and the integral of that."""
        h, slope = self.steps, self.slope(signal)
        reach = np.minimum(h, LONGEST_REACH * self.step)
        left, right = reach * slope[:-1], reach * slope[1:]
        once = np.append(0, np.cumsum(h * ((signal[:-1] + signal[1:]) / 2 + (left - right) / 12)))
        bend = (7 * signal[:-1] + 3 * signal[1:]) / 20 + left / 20 - right / 30
        return once, np.append(0, np.cumsum(h * once[:-1] + h**2 * bend))

    def smoothed(self, columns: np.ndarray) -> np.ndarray:
        """Least-squares cubic splines between the jumps, with closer knots in the transient after each."""
        stride, smooth = max(round(KNOT_SPACING / self.step), 2), columns.copy()
        for rows in self.segments:
            if len(rows) > 2 * stride + 6:
                time = self.time[rows]
                inner = np.unique([3, *range(stride + 2, len(rows) - stride - 1, stride)])
                knots = np.pad(time[[0, *inner, -1]], 3, "edge")
                smooth[rows] = make_lsq_spline(time, columns[rows], knots, method="norm-eq")(time)
        return smooth

    def noise(self, signal: np.ndarray) -> float:
        """The standard deviation of white noise, from fourth divided differences away from the jumps."""
        seen = np.flatnonzero(np.isfinite(signal))
        segment = np.append(0, np.cumsum(self.jumps))
        runs = sliding_window_view(seen, 5)
        runs = runs[segment[runs[:, 0]] == segment[runs[:, -1]]]
        if not len(runs):
            return 0.0
        time = self.time[runs] - self.time[runs[:, :1]]
        weights = np.column_stack([1 / np.prod(time[:, [k]] - np.delete(time, k, 1), 1) for k in range(5)])
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        differences = np.sum(weights * (signal[runs] - signal[runs[:, :1]]), axis=1)
        return float(np.median(np.abs(differences)) / NORMAL_MAD)

    def noise_colour(self, signal: np.ndarray) -> tuple[float, float]:
        """How uneven the spectrum above the swings is, in standard errors from white noise, and its level."""
        rows = max(self.segments, key=len)
        if len(rows) < 2 * FEWEST_ORDINATES:
            return 0.0, 0.0
        hertz, density = periodogram(signal[rows], 1 / self.step, "hann", detrend="linear")
        density = density[(hertz > NOISE_BAND[0]) & (hertz < NOISE_BAND[1])] + TINY
        if len(density) < FEWEST_ORDINATES:
            return 0.0, 0.0
        low, high = np.quantile(density, [0.25, 0.75])
        unevenness = (np.log(high / low) - GUMBEL_RANGE) * np.sqrt(len(density)) / GUMBEL_RANGE_ERROR
        return unevenness, np.sqrt(high / (2 * self.step))
