"""From a fitted solution to intervals, and to a verdict on whether they deserve trust."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.special import chdtri

from uqlib.inertia.constants import TINY_NORM
from uqlib.inertia.guess import spectral_peak
from uqlib.inertia.parameters import ANGLE, DAMPING, LOG_INERTIA, SPEED, block, columns
from uqlib.inertia.problem import Linearised, Solution, deviance
from uqlib.inertia.result import UNDETERMINED, SwingFit, estimate, inertia_estimate, notes_on

FALSE_ALARM = 1e-4  # the chance that white noise fails any one test
# Chosen so that the tests' records with white noise raise no alarm, and those with a wrong model do.
DIFFERENCE_ROWS, DIFFERENCE_MARGIN = 30, 1.15  # to estimate white noise from successive differences
WHITE_DIVISOR = 3  # that estimate is at most this many times below the residuals' size
PEAK_THRESHOLD = 0.75  # of the chi-squared quantile, as a periodogram's ordinate has two degrees of freedom
MESH_ERROR = 1e-5  # a systematic residual under this share of the swing may be the solver's own
RIVAL_DEVIANCE = 10  # a solution this close to the best cannot be ruled out


class Structure(NamedTuple):
    """What residuals hold beyond white noise."""

    inflation: float  # the factor by which a variance may be too small
    misfit: float  # their systematic part, as a share of the swing


def band_test(residual: np.ndarray) -> tuple[float, float]:
    """Whether residuals that should be unit white noise hold too much power in some band of frequency.

    Returns the worst band's power, by which a variance may be too small, and the surplus mean square of all
    such bands. White noise gives (1, 0).
    """
    power = dct(residual, norm="ortho") ** 2
    worst, surplus = 1.0, np.zeros(len(power), bool)
    widths = 4 ** np.arange(max(np.log2(len(power)) / 2 - 0.5, 1)).astype(int)
    for width in widths:
        count = len(power) // width
        bands = power[: count * width].reshape(count, width).mean(axis=1)
        significant = bands > chdtri(width, FALSE_ALARM / count / len(widths)) / width
        surplus[: count * width] |= np.repeat(significant, width)
        worst = max(worst, bands[significant].max(initial=1.0))
    return worst, float(np.sum(power[surplus] - 1) / len(power))


def residual_structure(solution: Solution) -> Structure:
    """That of the worst channel.

    Rows are read along each trajectory and also in order of time, which suits a few measurements on many.
    """
    record = solution.problem.record
    inflation, share = 1.0, 0.0
    for channel, machine in np.argwhere(record.seen.any(axis=0)):
        rows = np.flatnonzero(record.seen[:, channel, machine])
        residual = (record.measured - solution.predicted)[rows, channel, machine]
        noise = solution.noise[channel, machine]
        swing = max(record.swing[channel, machine], noise)
        for order in (slice(None), np.argsort(record.time[rows], kind="stable")):
            ordered = residual[order]
            # A misfit adds to the residuals' size but little to their differences.
            white = DIFFERENCE_MARGIN * np.sqrt(np.sum(np.diff(ordered) ** 2) / (2 * len(rows)))
            white = np.clip(white, noise / WHITE_DIVISOR, noise) if len(rows) >= DIFFERENCE_ROWS else noise
            if solution.converged or white < noise:  # an unfinished fit leaves a pattern of its own
                worst, surplus = band_test(ordered / white)
                inflation = max(inflation, worst * (white / noise) ** 2)
                share = max(share, white * np.sqrt(surplus) / swing)
        # A swing that is too fast for the time stamps passes for white noise in any order of rows.
        peak = spectral_peak(record.time[rows], residual / noise)[1]
        if solution.converged and peak > chdtri(1, FALSE_ALARM / len(rows)) * PEAK_THRESHOLD:
            inflation, share = max(inflation, peak), max(share, noise * np.sqrt(2 * peak / len(rows)) / swing)
    return Structure(inflation, share if share > MESH_ERROR else 0.0)


def swing_evidence(solution: Solution) -> float:
    """The likelihood-ratio statistic against standing still, over its critical value in pure noise."""
    problem, record = solution.problem, solution.problem.record
    group = record.trajectory if problem.separate.any() else np.zeros_like(record.trajectory)
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    counts = np.add.reduceat(record.seen.astype(int), starts)
    still = (np.add.reduceat(np.nan_to_num(record.measured), starts) / np.maximum(counts, 1))[group]
    count, extra = record.seen.sum(), max(problem.unknowns - np.count_nonzero(counts), 1)
    decrease = (deviance(record, still) - solution.deviance) * (1 - problem.unknowns / count)
    return decrease / chdtri(extra, FALSE_ALARM / count)


def score_statistic(linear: Linearised, free: np.ndarray) -> float:
    """The sum of squares that would go if these columns were estimated."""
    jacobian = linear.jacobian[:, free]
    descent = linear.residual @ jacobian
    size = np.linalg.norm(jacobian, axis=0) + TINY_NORM
    information = jacobian.T @ jacobian / size / size[:, None] + 1e-8 * np.eye(len(size))
    return float(descent / size @ np.linalg.solve(information, descent / size))


def assess(solution: Solution, rivals: Sequence[Solution], advice: str) -> SwingFit:
    """Estimates at the record's sorted rows. `rivals` are other solutions, which may fit about as well."""
    problem, table = solution.problem, solution.table
    record, count = problem.record, int(problem.record.seen.sum())
    freedom = count - problem.unknowns
    sensitivity = solution.sensitivity()
    linear = Linearised(problem, solution.predicted, sensitivity, solution.noise)
    inflation, misfit = residual_structure(solution)

    # A wrong coupling, power, damping or initial state can hide in the noise and still shift the inertia.
    decrease, fixed = score_statistic(linear, ~problem.separate), np.sum(~problem.separate & ~problem.shared)
    if solution.converged and decrease * (freedom - fixed) / count > chdtri(fixed, FALSE_ALARM):
        inflation, misfit = (
            max(inflation, decrease),
            max(misfit, solution.unexplained * np.sqrt(decrease / count)),
        )

    factor = inflation * count / freedom
    each_column = np.tile(np.eye(table.shape[1]), (len(table), 1, 1))
    std = np.sqrt(factor * linear.variance(each_column, np.arange(len(table))))
    for rival in rivals:
        if (rival.deviance - solution.deviance) / factor < RIVAL_DEVIANCE:
            std = np.maximum(std, np.abs(rival.table - table) / 2)
    if not (solution.converged and swing_evidence(solution) > 1):
        std[:, problem.shared | problem.separate] = np.inf

    values, errors, scales = table[0], std[0], problem.scales(table)
    inertia = inertia_estimate(
        np.exp(block(values, LOG_INERTIA)), block(errors, LOG_INERTIA), misfit, freedom
    )
    critical = np.where(np.isfinite(inertia.value), 2 * block(scales, DAMPING), 0.0)  # damping
    limit = UNDETERMINED * np.maximum(critical, np.abs(block(values, DAMPING)))
    damping = estimate(block(values, DAMPING), block(errors, DAMPING), limit, misfit, freedom)
    states = np.flatnonzero(columns(record.machines, ANGLE, SPEED)).reshape(2, -1)
    initial = estimate(table[:, states], std[:, states], 2 * scales[states], misfit, freedom)
    angle_std = np.sqrt(factor * linear.variance(sensitivity[:, 0], record.trajectory))
    angle_limit = 10 * scales[states[0]] if solution.converged else 0.0
    return SwingFit(
        inertia,
        damping,
        initial[0] if np.all(table == values) else initial,
        estimate(solution.predicted[:, 0], angle_std, angle_limit, misfit, freedom),
        np.where(np.isfinite(solution.noise), solution.noise, np.nan) * np.sqrt(count / freedom),
        misfit,
        notes_on(misfit, advice, inertia=inertia, damping=damping),
    )
