"""One machine's inertia from one metered record, by Bayesian regression on the swing equation.

Integrated twice, the equation is linear in 1/m, in the damping and in a governor's gains:

    angle = a + b t + c t^2 + (1/m) II(net power) - sum_k g_k II(speed through lag k) + error.

This file builds the columns and the errors' covariance; the coefficients' priors are in hypotheses.py. The
constants were chosen on the grids that benchmarks/_swing_records.py lists as shaping, and on PSS/E's four-bus
case. Others judge them.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.fft import dct
from scipy.interpolate import CubicSpline
from scipy.linalg import qr

from uqlib.inertia.constants import TINY_SIGNAL
from uqlib.inertia.frames import NOISE_BAND, Frames
from uqlib.inertia.hypotheses import (
    DAMPING_PRIOR,
    FAST_GAIN,
    FAST_LAGS,
    FREQUENCY_DELAY,
    SKEW,
    SLOW_GAINS,
    Hypothesis,
    Posterior,
    flaw_hypotheses,
    gaussian_posterior,
    governor_hypotheses,
    model_average,
    slow_governor,
)
from uqlib.inertia.kalman import Variances, lagged, smooth, whiten
from uqlib.inertia.terminal import Terminal

TYPICAL_RATE = 7.0  # of a swing, in radians per second
DRIFT_LAG = 2 / TYPICAL_RATE  # seconds, of the high-pass filter that separates a swing from a drift
EARLY_SECONDS, EARLY_FRAMES = 0.5, 5  # the least stretch whose straight line is taken out of the angle
VAGUE_PRIOR = 1e6  # the prior standard deviation of 1/m, in times its present value

# The errors.
WEIGHTLESS_ERROR = 10  # an error of so many swings leaves a value without weight
# The least noise that we believe, as a share of the swing. Unknown machine data magnify the model's errors.
RESOLUTION, RESOLUTION_WITHOUT_DATA = 1e-3, 1e-2
# The three integrated noises have least variances this many times below the resolution's own.
WALK_DIVISOR, FORCE_DIVISOR, DRIFT_DIVISOR = 100, 10, 1000
LARGE_JUMP = 0.25  # a jump over this share of the largest may begin or end a fault
LONGEST_FAULT = 0.3  # seconds
FAULT_LOSS = 0.1  # a fault's unmetered losses, as a share of the jump
BRIDGED_GAP = 0.35  # seconds: interpolation's error grows as a gap's fourth power, and here equals the swing
GOVERNOR_MEMORY = 0.1  # seconds, for which a fast governor's state is unknown after a gap
BETWEEN_JUMPS = 0.3  # the load angle's error at a frame that catches a jump halfway, as a share of its step
AFTER_JUMP, SUBTRANSIENT = 0.03, 0.05  # the same just after a jump, and the seconds in which it fades
FEWEST_SLOW_TERMS = 10  # of the residuals' cosine transform, from which the variance's inflation is taken

# The iteration.
MAX_ITERATIONS = 20
SETTLED_ERRORS, SETTLED_SHARE = 0.1, 5e-4  # the last step in 1/m: in standard errors, and as a share of it
ROUGH_ITERATIONS, DAMPED_AFTER = 3, 8  # with the inertia's scale still moving; until steps are halved
SETTLED_DELAY, DELAY_STEP = 0.005, 0.03  # seconds: the last and the largest step in a frequency's delay
LONGEST_DELAY = 0.1  # seconds, assumed near jumps until the delay is roughly known
LARGEST_FACTOR = 5  # by which one step changes 1/m
LEVEL_STRIDES = (3.0, 1.5, 0.75, 0.4)  # of the search for the variances' logarithms, by iteration
LEVEL_REACHES = (3, 3, 1, 1)  # strides that it tries to each side


class Regression:
    """`motion` is an angle, or with `is_speed` its rate: the rotor's, or with `terminal` the voltage's."""

    def __init__(
        self,
        frames: Frames,
        motion: np.ndarray,
        is_speed: bool,
        net_power: np.ndarray,
        damping: float,
        power_known: bool,
        terminal: Terminal | None,
    ) -> None:
        self.frames, self.is_speed, self.terminal = frames, is_speed, terminal
        self.damping, self.power_known = damping, power_known
        motion = frames.without_spikes(motion)
        self.time, self.seen = frames.time - frames.time[0], np.isfinite(motion)
        self.from_frequency = terminal is not None and is_speed
        self.usual_delay = FREQUENCY_DELAY if self.from_frequency else SKEW
        self.delay = frames.step / 2 if self.from_frequency else 0.0  # that has been taken out of the angle
        self.spread = LONGEST_DELAY  # seconds to each side of a jump, over which that frequency may show it
        self.net_power = net_power - np.median(net_power)
        self.motion = np.where(
            self.seen, motion, np.interp(self.time, self.time[self.seen], motion[self.seen])
        )
        self.angle = frames.integrals(self.motion)[0] if is_speed else self.motion
        self.motion_noise, self.power_noise = frames.noise(motion), frames.noise(net_power)
        wiggle = self.angle
        for _ in range(2):  # a high-pass filter, which takes out a drift in frequency
            wiggle = wiggle - wiggle[0] - self.time * np.median(frames.slope(wiggle))
            wiggle = wiggle - lagged(frames.steps, wiggle, DRIFT_LAG)
        self.swing = max(wiggle.std(), TINY_SIGNAL)
        self.widest_swing = max(min(wiggle.max(), -wiggle.min()), TINY_SIGNAL)
        self.inverse_inertia = self.swing * TYPICAL_RATE**2 / max(net_power.std(), TINY_SIGNAL)  # rough
        self.resolution = self.swing * (
            RESOLUTION_WITHOUT_DATA if terminal and not terminal.complete else RESOLUTION
        )
        self.smear, self.smeared = frames.smear(net_power)
        self.scores = np.zeros(terminal.unknowns if terminal else 0)
        self.levels = np.zeros(4)

    def linearise(self) -> None:
        """The columns, their usual priors and the target, at the present 1/m and scores."""
        frames, time = self.frames, self.time
        if self.terminal:
            load_angle, loss = self.terminal.load_angle_and_loss(self.scores)
        else:
            load_angle, loss = np.zeros_like(time), np.zeros_like(time)
        self.rotor, power = self.angle + load_angle, self.net_power - (loss - loss[0])
        if self.from_frequency:
            self.rotor, self.blind = self._bridged_rotor(load_angle)
        early = slice(max(np.searchsorted(time, EARLY_SECONDS), EARLY_FRAMES))
        angle = self.rotor - np.polyval(np.polyfit(time[early], self.rotor[early], 1), time)
        impulse, displacement = frames.integrals(power)
        integral = frames.integrals(angle)[0]
        known = not np.isnan(self.damping)
        forced = displacement - self.damping * integral if known else displacement
        columns = {
            "1/m": (forced, VAGUE_PRIOR * self.inverse_inertia),
            "angle": (np.ones_like(time), np.inf),
            "speed": (time, np.inf),
            "offset": (time**2, np.inf),
            "damping": (-integral, 0.0 if known else DAMPING_PRIOR),
        }
        for lag in sorted({*FAST_LAGS[1:], *SLOW_GAINS}):
            columns[f"lag {lag}"] = (lag * lagged(frames.steps, angle, lag) - integral, 0.0)
        for lag in SLOW_GAINS:  # a governor need not be at rest when the record starts
            columns[f"start {lag}"] = (lag**2 * np.exp(-time / lag), 0.0)
        instruments = frames.smoothed(np.column_stack([power, load_angle]))
        columns["delay"] = (
            frames.slope(instruments[:, 1]) - self.inverse_inertia * impulse,
            self.usual_delay,
        )
        # A simulator that steps from frame to frame by the trapezoidal rule adds a sixth of the step squared.
        # And where the power shows a filter, the angle may or may not have passed through it too.
        columns["smoothing"] = (
            -self.inverse_inertia * instruments[:, 0],
            frames.step**2 / 8 + self.smear**2 / 24,
        )
        target = self.rotor + self.delay * columns["delay"][0]
        if self.terminal:
            slopes = self._score_slopes(self.terminal, load_angle, loss)
            columns |= {f"score {k}": (-slope, 1.0) for k, slope in enumerate(slopes.T)}
            target -= slopes @ self.scores
        self.index = {name: k for k, name in enumerate(columns)}
        self.columns = np.column_stack([*(column for column, _ in columns.values()), target])
        self.deviations = np.array([deviation for _, deviation in columns.values()])
        self.switching = self._switching_variances(load_angle)

    def _bridged_rotor(self, load_angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rotor's angle from a PMU's late frequency, and the intervals where it is interpolated.

        Such a frequency may show a jump in phase, smear it or hide it, so it is not used near one.
        """
        frames, time = self.frames, self.time
        middles = (time[:-1] + time[1:]) / 2
        blind = frames.near_jumps(middles, self.spread + frames.step)
        spoilt = frames.near_jumps(time - self.spread, self.spread + frames.step / 4)
        speed = np.interp(time, time[~spoilt], self.motion[~spoilt]) if not spoilt.all() else self.motion
        times, rows = np.unique(time, return_index=True)
        angle = CubicSpline(times, frames.integrals(speed)[0][rows])(time + self.delay)
        changes, known = np.diff(angle + load_angle), ~blind & (frames.steps > 0)
        if known.any():
            rates = np.interp(middles, middles[known], changes[known] / frames.steps[known])
            changes = np.where(known, changes, rates * frames.steps)
        return np.append(0, np.cumsum(changes)), blind

    def _score_slopes(self, terminal: Terminal, load_angle: np.ndarray, loss: np.ndarray) -> np.ndarray:
        """Smoothed, or least squares would shrink the reactances merely to pass less of the power's noise."""
        angles, displacements, increment = [], [], 1e-4
        for change in increment * np.eye(terminal.unknowns):
            new_angle, new_loss = terminal.load_angle_and_loss(self.scores + change)
            angles.append(new_angle - load_angle)
            displacements.append(self.frames.integrals(new_loss - loss - (new_loss - loss)[0])[1])
        return (
            self.frames.smoothed(np.transpose(angles)) + self.inverse_inertia * np.transpose(displacements)
        ) / increment

    def hypotheses(self, flaws: bool = True) -> list[Hypothesis]:
        slow = slow_governor(self.widest_swing, TYPICAL_RATE)
        found = governor_hypotheses(slow, self.power_known, damping_known=not np.isnan(self.damping))
        if flaws:
            # A terminal's unknown subtransient reactance can mimic smoothing.
            found += flaw_hypotheses(slow, smoothing_shows=not self.terminal or "xq2" in self.terminal.given)
        return found

    def fast_damping(self) -> np.ndarray:
        """The weights that sum the coefficients which act as damping within a swing, per unit of inertia."""
        weights = np.zeros(len(self.deviations))
        weights[self.index["damping"]] = 1
        for lag in FAST_LAGS[1:]:
            weights[self.index[f"lag {lag}"]] = 1 / (1 + (TYPICAL_RATE * lag) ** 2)
        return weights

    def _deviations(self, changes: dict[str, float]) -> np.ndarray:
        deviations = self.deviations.copy()
        deviations[[self.index[name] for name in changes]] = list(changes.values())
        return deviations

    def _switching_variances(self, load_angle: np.ndarray) -> Variances:
        """What jumps and drop-outs add to the errors."""
        frames, h = self.frames, self.frames.steps
        jump = np.where(frames.jumps, self.inverse_inertia * np.diff(self.net_power), 0.0)
        missed = self.inverse_inertia * self.net_power.std() * np.minimum(h / BRIDGED_GAP, 1) ** 4
        # A jump's time is uniform within its interval. A simulator that repeats the stamp still loses a step.
        speed = (jump * np.maximum(h, frames.step)) ** 2 / 12 + (missed * h) ** 2
        large = np.flatnonzero(np.abs(jump) > LARGE_JUMP * np.abs(jump).max())
        for first, last in zip(large, large[1:], strict=False):
            if self.time[last] - self.time[first] < LONGEST_FAULT and jump[first] * jump[last] < 0:
                speed[first:last] += (FAULT_LOSS * jump[first]) ** 2 * h[first:last] * LONGEST_FAULT / 3

        # Where the motion was interpolated, and before the record, the governor's input is not known.
        times = self.time[self.seen]
        gap = np.diff(times)[np.clip(np.searchsorted(times, self.time[1:]) - 1, 0, len(times) - 2)]
        lost = np.append(1.0, np.clip((gap - frames.step) / BRIDGED_GAP, 0, 1) ** 2)
        lost = np.maximum(lost, lagged(h, lost, GOVERNOR_MEMORY))[1:]
        widest_speed = self.widest_swing * TYPICAL_RATE
        speed += (FAST_GAIN * widest_speed * lost) ** 2 * h * GOVERNOR_MEMORY
        angle = np.zeros_like(h)
        if self.is_speed:  # its integral misses what happens between its own frames
            angle = (widest_speed * lost) ** 2 * gap * h + (jump * h**2 / 8) ** 2
            if self.from_frequency:
                angle += self.blind * (WEIGHTLESS_ERROR * self.swing) ** 2

        # Within a smeared jump nothing is trusted, and between two jumps the load angle only roughly.
        unmetered = FAULT_LOSS * self.inverse_inertia * np.ptp(self.net_power)
        speed += self.smeared[1:] * unmetered**2 * h * self.smear
        steps = np.pad(np.where(frames.jumps, np.abs(np.diff(load_angle)), 0), 1)
        frame = (BETWEEN_JUMPS * np.minimum(steps[:-1], steps[1:])) ** 2
        staircase = np.cumsum(steps[:-1])
        frame += (AFTER_JUMP * (staircase - lagged(h, staircase, SUBTRANSIENT))) ** 2
        frame[self.smeared | ~(self.seen | self.is_speed)] = (WEIGHTLESS_ERROR * self.swing) ** 2
        return Variances(frame, angle, speed, np.zeros_like(h))

    def variances(self, levels: np.ndarray, more_noise: float = 0.0) -> Variances:
        """`levels` are the logarithms of the factors by which four variances exceed their least.

        They are of the angle's white noise, of its random walk if it is an integrated speed, of the power's
        white noise, and of a random walk in the mechanical power. Each least value is about what would move
        the angle by its resolution within a radian of swing, plus any noise that the meter shows.
        """
        h, (white, walk, force, drift) = self.frames.steps, np.exp(levels)
        floor, radians = self.resolution**2, TYPICAL_RATE * h
        frame = white * (floor if self.is_speed else floor + self.motion_noise**2 / 2)
        angle = walk * floor * radians / WALK_DIVISOR if self.is_speed else 0.0
        meter = (self.inverse_inertia * self.power_noise * h) ** 2
        speed = (force + more_noise) * meter + force * floor * (TYPICAL_RATE * radians) ** 2 / FORCE_DIVISOR
        acceleration = drift * floor * TYPICAL_RATE**4 * radians / DRIFT_DIVISOR
        fixed = self.switching
        return Variances(fixed.frame + frame, fixed.angle + angle, fixed.speed + speed, acceleration)

    def triangle(self, noise: Variances) -> tuple[np.ndarray, float]:
        """The R factor of the whitened columns, and the logarithm of the errors' determinant."""
        white, variance, _ = whiten(self.frames.steps, noise, self.columns)
        return qr(white, mode="r", check_finite=False)[0][: white.shape[1]], np.log(variance).sum()

    def fit_levels(self, stride: float, reach: int) -> None:
        """A coordinate search for the greatest evidence, under a prior that holds every hypothesis."""
        widest: dict[str, float] = {}
        for hypothesis in self.hypotheses():
            widest |= {name: max(value, widest.get(name, 0)) for name, value in hypothesis.deviations.items()}
        deviations = self._deviations(widest)

        @cache
        def deviance(levels: tuple[float, ...]) -> float:
            triangle, log_determinant = self.triangle(self.variances(np.array(levels)))
            return log_determinant - 2 * gaussian_posterior(triangle, deviations).log_evidence

        white, walk, force, drift = range(4)  # as in `variances`
        for k in (white, walk, force, drift, white) if self.is_speed else (white, force, drift, white):
            trials = np.tile(self.levels, (2 * reach + 1, 1))
            trials[:, k] = np.maximum(self.levels[k] + stride * np.arange(-reach, reach + 1), 0)
            self.levels = np.array(min(map(tuple, trials), key=deviance))

    def average(self, flaws: bool) -> Posterior:
        triangle, hypotheses = self.triangle(self.variances(self.levels))[0], self.hypotheses(flaws)
        parts = [
            gaussian_posterior(triangle, self._deviations(hypothesis.deviations)) for hypothesis in hypotheses
        ]
        return model_average(hypotheses, parts, self.index)

    def solve(self) -> Posterior:
        """Alternate between the noise's levels and Gauss-Newton steps on 1/m and the machine's data."""
        history = []
        for iteration in range(MAX_ITERATIONS):
            if self.terminal and iteration < ROUGH_ITERATIONS:
                self.terminal.guess_base(1 / self.inverse_inertia)
            self.linearise()
            stage = min(iteration, len(LEVEL_STRIDES) - 1)
            self.fit_levels(LEVEL_STRIDES[stage], LEVEL_REACHES[stage])
            fit = self.average(flaws=False)
            history.append(abs(fit.mean[0]))
            tolerance = SETTLED_ERRORS * np.sqrt(fit.covariance[0, 0]) + SETTLED_SHARE * self.inverse_inertia
            late = fit.mean[self.index["delay"]] - self.delay if self.from_frequency else 0.0
            settled = abs(history[-1] - self.inverse_inertia) < tolerance and abs(late) < SETTLED_DELAY
            if iteration >= ROUGH_ITERATIONS and settled:
                break
            length = 1.0 if iteration < DAMPED_AFTER else 0.5
            lowest, highest = self.inverse_inertia / LARGEST_FACTOR, self.inverse_inertia * LARGEST_FACTOR
            self.inverse_inertia += length * (np.clip(history[-1], lowest, highest) - self.inverse_inertia)
            self.delay += length * np.clip(late, -DELAY_STEP, DELAY_STEP)
            if iteration + 1 >= ROUGH_ITERATIONS:
                self.spread = abs(self.delay)
            if self.terminal:
                step = fit.mean[-len(self.scores) :] - self.scores
                self.scores = self.terminal.feasible(self.scores + length * step / max(1, np.abs(step).max()))
        fit = self._without_attenuation(self.average(flaws=True))
        unsettled = history[DAMPED_AFTER:] or history[-1:]  # the late steps' range, if any, is uncertain too
        fit.covariance[0, 0] += np.ptp(unsettled) ** 2
        return fit

    def _without_attenuation(self, fit: Posterior) -> Posterior:
        """Noise in a regressor shrinks its coefficient: by its freedom times the relative variance."""
        increment = 0.01
        plain, noisier = (self.triangle(self.variances(self.levels, more))[1] for more in (0, increment))
        freedom = (noisier - plain) / increment
        relative_bias = min(freedom * fit.covariance[0, 0] / self.inverse_inertia**2, 1.0)
        shift = relative_bias * fit.mean[0] * fit.covariance[0] / fit.covariance[0, 0] / 2
        # Where it matters the formula overshoots, so half is applied and half counted as uncertain.
        return replace(fit, mean=fit.mean + shift, covariance=fit.covariance + np.outer(shift, shift))

    def misfit(self) -> float:
        """What is left on the angle beyond three times its meter's noise, as a share of the swing."""
        if self.is_speed:
            return 0.0
        explained = self.motion_noise + self.resolution
        if self.terminal:  # the load angle passes on the noise of the powers
            explained += self.frames.noise(self.rotor - self.angle)
        return float(
            np.sqrt(max(self.variances(self.levels).frame.min() - (3 * explained) ** 2, 0)) / self.swing
        )

    def inflation(self, fit: Posterior) -> float:
        """The mean square of the whitened residuals at the swings' frequencies, if it is over 1."""
        white = whiten(self.frames.steps, self.variances(self.levels), self.columns)[0]
        power = dct(white @ np.append(-fit.mean, 1), norm="ortho") ** 2
        return max(1.0, power[: max(int(NOISE_BAND[0] * self.time[-1]), FEWEST_SLOW_TERMS)].mean())

    def smoothed_rotor(self, fit: Posterior) -> tuple[np.ndarray, np.ndarray]:
        """The rotor's angle without the frames' noise, and its standard error."""
        noise, variance = smooth(self.frames.steps, self.variances(self.levels), self.columns)
        slopes = noise[:, :-1].copy()
        if self.terminal:  # the machine's data move the angle itself
            slopes[:, -len(self.scores) :] -= self.columns[:, -len(self.scores) - 1 : -1]
        variance = variance + np.sum(slopes @ fit.covariance * slopes, axis=1)
        return self.rotor - noise @ np.append(-fit.mean, 1), np.sqrt(variance)
