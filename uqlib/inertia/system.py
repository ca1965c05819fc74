"""A whole system's kinetic energy, from its frequency after a known loss of infeed.

With s = loss f0 / 2E, the frequency falls at s (1 - r(t)) - g(t). The relief r is the load that follows the
voltage, as a share of the loss, and g is the governors' response to the fall itself. A constant relief would
pass for inertia. But a large relief also moves, as fluxes decay, exciters act and rotors swing, so the shape
of the trace tells its size. The priors are rounded from a fit to the trips that benchmarks/_swing_records.py
lists as shaping.
"""

import warnings
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtr, softmax

from uqlib.arguments import numbers
from uqlib.inertia.onset import SCAN, SLOWEST_TRACE_STEP, Event, NoEstimate, find_event
from uqlib.inertia.record import SHORTEST_RECORD, by_machine, nominal_frequency, seconds_of
from uqlib.inertia.result import SwingWarning
from uqlib.swing.estimate import Estimate
from uqlib.threads import one_thread
lazy from uqlib.inertia.kalman import lagged  # needs numba, which collocation does without

VALID_DEVIATION = 0.2  # from a signal's usual value, as a share; a lost frame may be filled with 0
LONGEST_GAP = 1.5 * SLOWEST_TRACE_STEP  # just after the onset
ONSETS, ONSET_PASSES = 13, 6  # each pass narrows the range of onsets that are tried, until it resolves them
LIKELY, RESOLVED = 1e-3, 0.4  # the probability that keeps an onset in range, and the most that one may have
SPIKE_DELAY = 0.06  # seconds, by which a meter's filter may spread a spike
UNDETERMINED_RANGE = 10.0  # the ratio of the 95% interval's ends past which no number is given
SLOPES = np.geomspace(0.05, 50, 700)  # in units of the rough slope, as are the priors below

# The relief is its size times the sum of a step, three rises and ripples, each with a Gaussian weight.
RELIEF_SIZE, RELIEF_SPREAD = 0.08, 1.5  # the size's median, and the standard deviation of its logarithm
RELIEF_SLOPES = np.geomspace(0.005, 10, 26)  # the values of size times slope that are summed over
RISE_LAGS = np.array([0.05, 0.2, 1.0])  # seconds
RELIEF_MEANS, RELIEF_DEVIATIONS = np.array([0.7, 0.15, 0.45, -0.3]), np.array([0.75, 0.3, 0.3, 0.55])
RIPPLE_RATES, SWING_DECAY = np.geomspace(2, 12, 8), 0.5  # radians a second; per second
RIPPLES = 1.8 / RIPPLE_RATES**2
EXPONENT, EXPONENT_ERROR = 1.3, 0.7  # of the voltage in the demand, which is 0 to 2

# Governors are first-order lags on the fall. In a wide grid, relief also builds up from nothing as areas
# swing apart. A kind has a probability, its gains' means and deviations, and the size of that build-up.
GOVERNOR_LAGS = (0.5, 3.0)  # seconds; the first gain has no lag
RESPONSES = (
    (0.2, (0.05, 0.0, 0.15), (0.08, 0.1, 0.3), 0.0),  # slow
    (0.45, (0.03, 0.55, 0.3), (0.03, 0.25, 0.55), 0.0),
    (0.1, (-0.75, 3.2, -0.6), (0.2, 2.0, 0.8), 0.0),  # fast, with lags in series
    (0.25, (0.03, 0.2, 0.2), (0.05, 0.4, 0.55), 0.15),
)
AREA_RATES = np.array([1.5, 2.1, 3.0, 4.2])  # radians a second
BASELINE = (10, 0.1)  # standard deviations of the level and the slope before the event
# One place swings about the centre of inertia, and its phase settles after its jump.
# A kind of place has a probability, its swings' size in seconds, and a relative error of its slope: at the
# centre, that of network losses; elsewhere, that of swings too slow to tell from the fall.
PLACES = ((0.6, 0.0, 0.04), (0.1, 0.01, 0.12), (0.1, 0.03, 0.2), (0.1, 0.1, 0.28), (0.1, 0.3, 0.35))
SWING_RATES = np.geomspace(1.5, 13, 12)
SWINGS = 1 / (1 + (SWING_RATES / 4.5) ** 3)
SETTLING_LAGS, SETTLING = np.array([0.04, 0.15, 0.5]), np.array([4, 2, 1.5])


@dataclass(frozen=True)
class SkewedEstimate(Estimate):
    """A median, with intervals from the distribution itself. `std` is half the central 68% interval."""

    values: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False, compare=False)
    probabilities: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False, compare=False)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        super().interval(level)  # checks the level
        low, high = np.interp([(1 - level) / 2, (1 + level) / 2], self.probabilities, self.values)
        return low, high


@one_thread()
def system_inertia(
    time: ArrayLike,
    frequency: ArrayLike,
    loss: float,
    *,
    relief: float | None = None,
    voltage: ArrayLike | None = None,
    demand: float | None = None,
) -> Estimate:
    """The kinetic energy in MW s of the machines that stay connected, with its interval.

    Args:
        time: seconds or time stamps, from before the event. Its start is found from the trace.
        frequency: hertz, best of the centre of inertia. Several places' columns are averaged. NaN is missing.
        loss: the infeed that was lost, in MW; negative for a loss of load.
        relief: the share of the loss that loads shed at once as the voltage falls, if it is known.
        voltage, demand: in place of `relief`, voltages near the loads, in columns and in any units, and the
            system's demand in MW.

    A `SwingWarning` says why a trace gives no value.
    """
    seconds, size = seconds_of(time), numbers("loss", loss)
    hertz = _columns("frequency", frequency, len(seconds))
    nominal = nominal_frequency("frequency", hertz[hertz != 0])
    if size.ndim or not 0 < abs(size) < np.inf:
        raise ValueError(f"loss must be one number of MW other than 0, not {loss!r}")
    if relief is not None and not -1 < relief < 1:
        raise ValueError(f"relief is a share of the loss, such as 0.1, not {relief!r}")
    if (voltage is None) != (demand is None) or (voltage is not None and relief is not None):
        raise ValueError("give voltage and demand together, and then no relief")
    if demand is not None and not abs(size) < demand < np.inf:
        raise ValueError(f"demand is the whole system's, in MW, so more than the loss; not {demand!r}")
    levels = hertz / nominal
    if voltage is not None:
        volts = _columns("voltage", voltage, len(seconds))
        levels = np.column_stack([levels, volts / np.nanmedian(volts, axis=0)])
    # A mean over fewer places would jump, so a frame counts only if it is whole.
    valid = np.flatnonzero(np.isfinite(seconds) & (np.abs(levels - 1) < VALID_DEVIATION).all(axis=1))
    seconds, rows = np.unique(seconds[valid], return_index=True)
    hertz, volts = np.hsplit(levels[valid[rows]], [hertz.shape[1]])
    if len(seconds) < 2:
        raise ValueError("no two frames have a time and a sound value in every column")
    if np.ptp(seconds) < SHORTEST_RECORD:
        raise ValueError("time spans too little to hold an event. If it is in days, multiply it by 86400")

    try:
        event = find_event(seconds, np.sign(size) * nominal * (1 - hertz.mean(axis=1)))
        shed = None
        if demand is not None:
            volts = volts[event.rows]
            shed = demand / size * (1 - np.mean(volts / volts[event.calm].mean(axis=0), axis=1))
        below = _slope_distribution(event, relief, shed)
    except NoEstimate as reason:
        warnings.warn(str(reason), SwingWarning, stacklevel=3)
        return Estimate(np.nan, np.inf, positive=True)
    energies, probabilities = abs(size) * nominal / (2 * event.slope * SLOPES[::-1]), 1 - below[::-1]
    low, median, high = np.interp(ndtr([-1, 0, 1]), probabilities, energies).tolist()
    return SkewedEstimate(median, (high - low) / 2, np.inf, True, energies, probabilities)


def _columns(name: str, values: ArrayLike, rows: int) -> np.ndarray:
    return by_machine(name, values, rows, np.shape(values)[1] if np.ndim(values) == 2 else 1)


class _Mixture(NamedTuple):
    """Gaussians for the slope."""

    log_weight: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


def _slope_distribution(event: Event, relief: float | None, shed: np.ndarray | None) -> np.ndarray:
    """The probability that the slope is below each of `SLOPES`."""
    first, last = -2 * SCAN, 2 * SCAN
    if event.spike:
        first, last = event.spike[0] - SPIKE_DELAY / 2, event.spike[1] + SPIKE_DELAY
    for _ in range(ONSET_PASSES):
        onsets, spacing = np.linspace(first, last, ONSETS, retstep=True)
        fits = _given_onsets(event, onsets, relief, shed)
        weights = softmax(fits.log_weight)
        by_onset = weights.sum(axis=(1, 2))
        likely = onsets[by_onset > LIKELY]
        if by_onset.max() < RESOLVED:
            break
        first, last = max(likely[0] - spacing, first), min(likely[-1] + spacing, last)
    time, onset = event.time, by_onset @ onsets
    if np.sum(time < onset) < 2:
        raise NoEstimate("The trace must begin before the event, whose start it does not show.")
    if np.diff(time)[(time[1:] > onset) & (time[:-1] < onset + SCAN)].max(initial=0) > LONGEST_GAP:
        raise NoEstimate("The sampling is too slow just after the event's start, where frames are missing.")
    kept = weights > LIKELY**2
    below = ndtr((SLOPES[:, None] - fits.mean[kept]) / np.sqrt(fits.variance[kept])) @ weights[kept]
    below /= weights[kept].sum()
    low, high = np.interp([0.025, 0.975], below, SLOPES)
    if not high < UNDETERMINED_RANGE * low:
        raise NoEstimate(
            "Noise, swings or relief hide the initial slope. Average several places' frequencies."
        )
    return below


def _given_onsets(
    event: Event, onsets: np.ndarray, relief: float | None, shed: np.ndarray | None
) -> _Mixture:
    """Over (onset, kind of governor and size of local swings, size of the relief)."""
    time, after = event.time, np.maximum(event.time - onsets[:, None], 0)[..., None]

    def integral(signal: np.ndarray) -> np.ndarray:
        return cumulative_trapezoid(signal, time, axis=0, initial=0)

    lags = (lagged(np.diff(time), event.fall, lag) for lag in GOVERNOR_LAGS)
    responses = integral(np.column_stack([event.fall, *lags]))
    ramp, plain = after * (1 - (relief or 0)), np.column_stack([np.ones_like(time), time]) * BASELINE
    rises = np.concatenate([after, after + RISE_LAGS * np.expm1(-after / RISE_LAGS)], axis=-1)
    poles = 1j * RIPPLE_RATES - SWING_DECAY
    ripples = np.expm1(poles * after) / poles
    means, deviations = RELIEF_MEANS.copy(), RELIEF_DEVIATIONS.copy()
    if relief is not None:
        means[:], deviations[0] = 0, 0
    if shed is not None:  # what is left is the error of a few places' voltages, of either sign
        means[:] = 0
        ramp = ramp - EXPONENT * integral(shed)[:, None]
        plain = np.column_stack([plain, EXPONENT_ERROR * integral(shed)])
    shapes = [rises * deviations, (after - ripples.real) * RIPPLES, ripples.imag * RIPPLES]
    area_poles = 1j * AREA_RATES - SWING_DECAY  # the integral of a step response that starts level
    areas = after - (np.expm1(area_poles * after) / area_poles * (1 - 1j * SWING_DECAY / AREA_RATES)).real
    swings = SWINGS * np.exp((1j * SWING_RATES - SWING_DECAY) * after)
    local = (after > 0) * np.concatenate(
        [swings.imag, swings.real, SETTLING * np.exp(-after / SETTLING_LAGS)], -1
    )

    found = []
    for (probability, gains, spreads, build_up), (share, size, error) in product(RESPONSES, PLACES):
        if size or not event.spike:
            shared = np.column_stack([plain, responses * spreads, event.fall + responses @ gains])
            nuisances = [size * local] if size else []
            nuisances += [build_up * areas] if build_up else []
            nuisances.append(np.broadcast_to(shared, (len(onsets), *shared.shape)))
            fit = _over_reliefs(
                np.concatenate([*nuisances, ramp, rises @ means[:, None], *shapes], -1) / event.noise
            )
            variance = fit.variance + (error * fit.mean) ** 2
            found.append((fit.log_weight + np.log(probability * share), fit.mean, variance))
    return _Mixture(*np.stack(found, axis=2))


def _over_reliefs(columns: np.ndarray) -> _Mixture:
    """From whitened columns: nuisances, the fall y, the ramp u, the mean relief v, and the relief's shapes.

    The weights of the nuisances and the shapes are standard normal, and are integrated out exactly.
    """
    gram, amount = columns.mT @ columns, RELIEF_SLOPES
    count = gram.shape[-1] - 3 - len(RELIEF_MEANS) - 2 * len(RIPPLES)
    precision, coupling = gram[:, :count, :count] + np.eye(count), gram[:, :count, count:]
    gram = gram[:, count:, count:] - coupling.mT @ np.linalg.solve(precision, coupling)
    strengths, directions = np.linalg.eigh(gram[:, 3:, 3:])
    overlaps = gram[:, :3, 3:] @ directions
    shrinkage = 1 + amount[:, None] ** 2 * np.maximum(strengths, 0)[:, None]
    explained = (overlaps[:, None] * (amount[:, None] ** 2 / shrinkage)[:, :, None]) @ overlaps.mT[:, None]
    (yy, yu, yv), (_, uu, uv), (_, _, vv) = np.moveaxis(gram[:, None, :3, :3] - explained, (2, 3), (0, 1))
    # The residual y + amount v - slope u is now quadratic in the slope.
    uu = np.maximum(uu, SLOPES[-1] ** -2)  # an onset past the last frame says nothing
    mean = (yu + amount * uv) / uu
    squares = yy + 2 * amount * yv + amount**2 * vv - mean**2 * uu
    volume = np.linalg.slogdet(precision)[1][:, None] + np.log(shrinkage).sum(axis=-1) + np.log(uu)
    slope = np.maximum(mean, SLOPES[0])
    prior = (np.log(amount / slope / RELIEF_SIZE) / RELIEF_SPREAD) ** 2 + (slope - mean) ** 2 * uu
    return _Mixture(-(squares + volume + prior) / 2 - np.log(slope), slope, 1 / uu)
