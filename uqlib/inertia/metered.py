"""Inertia from a machine's own meters, with no model of the network, or the reason why they give none."""

from dataclasses import dataclass, replace

import numpy as np

from uqlib.inertia.constants import TINY
from uqlib.inertia.frames import Frames
from uqlib.inertia.hypotheses import Posterior
from uqlib.inertia.record import SwingRecord, check_seconds
from uqlib.inertia.regression import TYPICAL_RATE, Regression
from uqlib.inertia.result import MODEL_ERROR, UNDETERMINED, SwingFit, estimate, inertia_estimate, notes_on
from uqlib.inertia.terminal import REACTANCE_STEPS, Terminal
from uqlib.swing.estimate import Estimate

ADVICE = "Check the units (radians, radians per second), and that all channels are of one machine."
SMOOTHED = (
    "The power is smoothed more than the angle or speed, which lowers the inertia. Use the raw power, or put "
    "every channel through the same filter. A step in mechanical power can look the same: give it as power."
)
AT_TERMINAL = (
    "The angle or speed moves with the power at once, as a terminal's does and a rotor's cannot. If it is a "
    "PMU's, give it as terminal_angle or terminal_frequency, with voltage and reactive_power."
)
WRONG_DATA = (
    "The machine's data do not explain how the terminal's angle moves with the power. Give them on the base "
    "of the powers, or leave them out. Otherwise a channel is smoothed or delayed."
)
SPEED_UNIT = (
    "The inertia is large for the output, as it is if speed is in hertz or per unit. Say speed_unit='Hz' or "
    "'rad/s'. Per unit is first multiplied by 2 pi f, for a grid of f hertz."
)
# These thresholds were chosen, not derived.
FEWEST_FRAMES = 13
SLOWEST_SWING_STEP = 0.5  # seconds between frames, at which an ordinary swing is no longer seen
WIDEST_SWING = 2.0  # radians to each side; a rotor falls out of step well before
LEAST_INERTIA = 0.4 / (60 * np.pi)  # for each unit of output: H = 0.4 s at 60 Hz
# Without a stated unit, a speed must give H under 12.5 s on the output. Hertz give that from H = 2 s upwards.
MOST_INERTIA = 12.5 / (60 * np.pi)
# A flaw is named if it is this probable, and large enough to move the inertia by a percent or two.
NAMING_PROBABILITY, LEAST_DELAY, LEAST_SMOOTHING = 0.9, 0.01, 3e-4
USUAL_DELAYS = 3  # a delay must also be this many times the usual one between such channels
DELAY_PROBABILITY = 0.5  # past it a delay is named, whatever the smoothing
DELAY_SMOOTHING = 0.6  # the most smoothing that a delay explains, over its square: a half, and some room
NONLINEARITY = 1.15  # widens a terminal's error, which is only linearised in the machine's data
WITHOUT_DATA = 0.015  # added to it if some are unknown
STATOR_LOSSES = 0.008  # they lower H by 2 ra P; twice this error covers ra = 0.01 at a loading of 0.8
SIGNIFICANT_ERRORS = 4.0  # standard errors
CLEAR_MOVEMENT = 12  # the power's range over its noise
REAL_NOISE = 1e-4  # of the power's range; less may be a simulator's rounding


@dataclass(frozen=True)
class Terminals:
    """What was measured and is known at the machines' terminals. Arrays are like the record's power."""

    voltage: np.ndarray
    reactive_power: np.ndarray
    data: list[dict[str, float]]


@dataclass(frozen=True)
class ChannelFit:
    """One channel of one machine over one trajectory."""

    inertia: float
    relative_error: float
    damping: float
    damping_error: float
    misfit: float
    causes: list[str]


def identify(
    record: SwingRecord,
    electrical: np.ndarray,
    terminals: Terminals | None,
    damping: np.ndarray,
    power_known: bool,
    unit_in_doubt: bool,
    losses_known: bool,
) -> SwingFit:
    """Fit each machine alone. The record's power is mechanical less `electrical`."""
    angle, angle_std = np.full(record.power.shape, np.nan), np.full(record.power.shape, np.inf)
    initial, initial_std = np.full((2, record.machines), np.nan), np.full((2, record.machines), np.inf)
    noise, fits = np.full((2, record.machines), np.nan), []
    for machine in range(record.machines):
        parts = []
        for channel, rows in _usable_rows(record, terminals, machine):
            time, active = record.time[rows], electrical[rows, machine]
            if terminals:
                voltage, reactive = terminals.voltage[rows, machine], terminals.reactive_power[rows, machine]
                frames = Frames(time, [active, reactive])
                terminal = Terminal(frames, voltage, active + 1j * reactive, terminals.data[machine])
            else:
                frames, terminal = Frames(time, [record.power[rows, machine]]), None
            motion, net = record.measured[rows, channel, machine], record.power[rows, machine]
            is_speed = channel == 1
            regression = Regression(frames, motion, is_speed, net, damping[machine], power_known, terminal)
            if regression.widest_swing > WIDEST_SWING:
                raise ValueError(
                    f"the angle swings by {regression.widest_swing:.3g} to each side, which no rotor does in "
                    "radians. If angle or speed is in degrees, give np.radians of it"
                )
            posterior = regression.solve()
            parts.append(_summarise(regression, posterior, active))
            if terminal and terminal.given.keys() & REACTANCE_STEPS and not parts[-1].causes:
                # Wrong data can pass for a drift, so ask what the record says without them.
                unaided = Terminal(frames, voltage, active + 1j * reactive, {})
                check = Regression(frames, motion, is_speed, net, damping[machine], power_known, unaided)
                if _disagree(parts[-1], _summarise(check, check.solve(), active)):
                    parts[-1].causes.append(WRONG_DATA)
            noise[channel, machine] = regression.motion_noise
            if not is_speed:
                value, std = regression.smoothed_rotor(posterior)
                angle[rows, machine], angle_std[rows, machine] = value, std
                if np.isnan(initial[0, machine]):
                    initial[:, machine] = value[0], frames.slope(value)[0]
                    initial_std[:, machine] = std[0], np.hypot(std[0], std[1]) / frames.step
        fit = _pooled(parts)
        if not losses_known:
            fit = replace(fit, relative_error=np.hypot(fit.relative_error, STATOR_LOSSES))
        fits.append(fit)
        heavy = fit.inertia > MOST_INERTIA * abs(np.nanmedian(electrical[:, machine]))
        if unit_in_doubt and heavy and fit.relative_error < UNDETERMINED and np.isnan(noise[0, machine]):
            fit.causes.append(SPEED_UNIT)
    return _result(fits, Estimate(initial, initial_std), Estimate(angle, angle_std), noise)


def _usable_rows(
    record: SwingRecord, terminals: Terminals | None, machine: int
) -> list[tuple[int, np.ndarray]]:
    """For each channel and trajectory that has enough of them, the rows with all the powers."""
    complete = np.isfinite(record.power[:, machine])
    if terminals:
        complete &= (terminals.voltage[:, machine] > 0) & np.isfinite(terminals.reactive_power[:, machine])
    found = []
    for rows in np.split(np.arange(len(complete)), record.first[1:]):
        rows = rows[complete[rows]]
        copies = (np.diff(record.time[rows]) == 0) & (np.diff(record.power[rows, machine]) == 0)
        rows = np.delete(rows, np.flatnonzero(copies) + 1)
        for channel in range(2):
            seen = np.flatnonzero(record.seen[rows, channel, machine])
            if len(np.unique(record.time[rows[seen]])) >= FEWEST_FRAMES:
                check_seconds(record.time[rows], SLOWEST_SWING_STEP)
                found.append((channel, rows[seen[0] : seen[-1] + 1]))
    if not found:
        raise ValueError(
            f"column {machine} has all its measurements at too few times: {FEWEST_FRAMES} are the least. If "
            "the rows are one trajectory, say trajectory=0; if they are several events, label them"
        )
    return found


def _summarise(regression: Regression, posterior: Posterior, active: np.ndarray) -> ChannelFit:
    inverse_inertia, inflation = posterior.mean[0], regression.inflation(posterior)
    inertia = 1 / max(abs(inverse_inertia), TINY)
    error = np.sqrt(inflation * posterior.covariance[0, 0])
    relative_error = np.hypot(error * inertia, MODEL_ERROR) if np.ptp(active) > 0 else np.inf
    if terminal := regression.terminal:
        relative_error = np.hypot(NONLINEARITY * relative_error, 0 if terminal.complete else WITHOUT_DATA)
    if np.isnan(regression.damping):
        weights = regression.fast_damping()
        damping = max(weights @ posterior.mean, 0.0) * inertia
        damping_error = np.sqrt(inflation * weights @ posterior.covariance @ weights) * inertia
    else:
        damping, damping_error = regression.damping, 0.0
    causes = _flaws(regression, posterior, active)
    if relative_error < UNDETERMINED and not causes:
        if inverse_inertia < 0:
            causes.append(
                "The rotor speeds up as its electrical power rises: one channel has the wrong sign."
            )
        elif inertia < LEAST_INERTIA * abs(np.median(active)):
            causes.append(
                "No machine so light makes so much power. Is the angle in degrees, or time in minutes?"
            )
    return ChannelFit(inertia, relative_error, damping, damping_error, regression.misfit(), causes)


def _flaws(regression: Regression, posterior: Posterior, active: np.ndarray) -> list[str]:
    """What the record shows to be wrong with its channels."""
    delay, smoothing = (posterior.mean[regression.index[name]] for name in ("delay", "smoothing"))
    flaws = {name: posterior.probabilities.get(name, 0) for name in ("delay", "smoothing", "terminal")}
    delayed = abs(delay) > max(LEAST_DELAY, USUAL_DELAYS * regression.usual_delay)
    # Where the power hardly moves, its noise mimics these flaws.
    moves = np.ptp(regression.frames.smoothed(active)) > CLEAR_MOVEMENT * regression.power_noise
    if moves and sum(flaws.values()) > NAMING_PROBABILITY and (delayed or abs(smoothing) > LEAST_SMOOTHING):
        # To second order, a delay is also negative smoothing by half its square.
        if delayed and (flaws["delay"] > DELAY_PROBABILITY or abs(smoothing) < DELAY_SMOOTHING * delay**2):
            early, late = ("power", "angle or speed") if delay > 0 else ("angle or speed", "power")
            other = "machine data off the base of the powers" if regression.terminal else "a terminal's angle"
            return [f"The {late} seems delayed against the {early}. Align them, or check for {other}."]
        if regression.terminal:
            return [WRONG_DATA]
        return [SMOOTHED if smoothing > 0 else AT_TERMINAL]
    # A single tone fits any filter, but filtered noise gives it away.
    colour, level = regression.frames.noise_colour(active)
    motion_is_white = regression.frames.noise_colour(regression.motion)[0] < SIGNIFICANT_ERRORS / 2
    filtered = colour > SIGNIFICANT_ERRORS and motion_is_white and level > REAL_NOISE * np.ptp(active)
    return [SMOOTHED] if filtered else []


def _disagree(one: ChannelFit, other: ChannelFit) -> bool:
    error = np.hypot(one.relative_error, other.relative_error)
    return bool(abs(np.log(one.inertia / other.inertia)) > SIGNIFICANT_ERRORS * error)


def _pooled(parts: list[ChannelFit]) -> ChannelFit:
    """The weighted mean, with the least of the errors: they are correlated, by the governor."""
    best = min(parts, key=lambda part: part.relative_error)
    sound = [part for part in parts if part.relative_error < UNDETERMINED] or [best]
    causes = [cause for part in parts for cause in part.causes]
    if len(sound) == 1:
        return ChannelFit(
            best.inertia, best.relative_error, best.damping, best.damping_error, best.misfit, causes
        )
    logs, errors = np.log([part.inertia for part in sound]), np.array([part.relative_error for part in sound])
    mean = np.average(logs, weights=errors**-2)
    if any(_disagree(best, part) for part in sound):
        causes.append(
            f"The channels or trajectories give inertias from {np.exp(logs.min()):.3g} to "
            f"{np.exp(logs.max()):.3g}. {ADVICE}"
        )
    misfit = max(part.misfit for part in sound)
    return ChannelFit(np.exp(mean), best.relative_error, best.damping, best.damping_error, misfit, causes)


def _result(fits: list[ChannelFit], initial: Estimate, angle: Estimate, noise: np.ndarray) -> SwingFit:
    """A machine with a named cause keeps its values, but gets no interval."""
    misfit, flawed = max(fit.misfit for fit in fits), np.array([bool(fit.causes) for fit in fits])
    inertia = inertia_estimate([f.inertia for f in fits], [f.relative_error for f in fits], misfit, np.inf)
    critical = np.where(np.isnan(inertia.value), 0, 2 * TYPICAL_RATE * inertia.value)
    values, errors = [fit.damping for fit in fits], [fit.damping_error for fit in fits]
    damping = estimate(values, errors, UNDETERMINED * critical, misfit, np.inf)
    inertia.std[flawed] = np.inf
    damping.std[flawed & (damping.std > 0)] = np.inf
    causes = [
        f"Column {machine}: {cause}" if len(fits) > 1 else cause
        for machine, fit in enumerate(fits)
        for cause in dict.fromkeys(fit.causes)
    ]
    notes = notes_on(misfit, ADVICE, inertia=inertia, damping=damping)
    return SwingFit(inertia, damping, initial, angle, noise, misfit, (*causes, *notes), bool(causes))
