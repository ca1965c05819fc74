"""The probability of crossing a limit, settled by simulating the rows that the surrogate cannot call."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from uqlib.propagation.classifier import fit_classifier
from uqlib.propagation.evidence import Evidence
from uqlib.propagation.fits import Fits
from uqlib.propagation.intervals import Probability
from uqlib.propagation.limits import Limit
from uqlib.propagation.response import Response, fitted_runs
from uqlib.propagation.runs import Runs
from uqlib.propagation.saturation import PLATEAU_RUNS

# These are chosen, not derived; benchmarks/propagate_intervals.py measures the coverage that they give.
ROUNDS = 4  # of simulating and refitting, over which a budget is spread
FIRST_CHECK = 16  # rows closest to a limit are simulated even where the surrogate is sure of them
PRECISION = 0.02  # runs stop once the surrogate's 95% interval is this share of the probability
SURE = 1e-3  # a row whose outcome has a smaller standard deviation is not worth a run
ERROR_INFLATION = 1.5  # of held-out residuals, for their heavy tails
ROUNDING = 1e-12  # of a prediction, relative to its size
LEAST_ERROR = 1e-100  # so that a margin over it is still finite
EXACT_FIT = 1e-6  # an error under this share of the peaks' range is rounding too
ROUNDING_MARGIN = 10  # errors by which a peak on a plateau is taken to stay short of the limit


def z_scores(fits: Fits, limit: Limit) -> np.ndarray:
    """How far past the limit each row goes, in standard errors of the surrogate there. Runs are certain."""
    evidence, threshold = fits.evidence, limit.sign * limit.value
    peaks, _ = limit.worst(evidence.runs)
    crossed = peaks > threshold
    z = np.where(crossed[evidence.run_at], np.inf, -np.inf)
    if evidence.predicted.any() and not fits.severity(limit).defined:  # too few runs succeeded
        return np.where(evidence.predicted, np.nan, z)
    # A device that is dead in all runs crosses nothing.
    if evidence.predicted.any() and np.isfinite(peaks).any():
        predicted = _predicted_z_scores(fits.severity(limit), threshold, crossed[fitted_runs(evidence)])
        z = np.where(evidence.predicted, predicted, z)
    return z


def _predicted_z_scores(response: Response, threshold: float, crossed: np.ndarray) -> np.ndarray:
    true = response.values[fitted_runs(response.evidence)]
    peak_residuals = true.max(1) - (true - response.residuals).max(1)
    rounding = ROUNDING * np.abs(true).max() + LEAST_ERROR
    beyond = response.peaks - threshold
    # Where many runs share a peak, as at a floor or a cap, the surrogate ripples about it, and cannot
    # tell which side of a limit nearby a row is on. Whether each run crossed can.
    levels, counts = np.unique(true.max(1) - threshold, return_counts=True)
    ripple = 2 * np.abs(peak_residuals).max() + rounding
    if len(levels) > 1 and not (np.abs(levels[counts >= PLATEAU_RUNS]) <= ripple).any():
        return beyond / (ERROR_INFLATION * (response.local_error(peak_residuals)[response.cells] + rounding))
    if ripple < EXACT_FIT * np.ptp(levels):
        return (beyond / ripple - ROUNDING_MARGIN) / ERROR_INFLATION
    if crossed.all() or not crossed.any():  # an edge may still hide between the runs
        agresti_coull = (crossed.sum() + 2) / (len(crossed) + 4)
        return np.full(len(beyond), ndtri(agresti_coull))
    return ndtri(fit_classifier(response.fitted_points, crossed)(response.evidence.population.points))


class RiskAssessment(NamedTuple):
    """The share of rows that cross; and for each row, whether it does and how much a run there would tell."""

    share: Probability
    event: np.ndarray
    std: np.ndarray


def joint_z_scores(fits: Fits, limits: list[Limit]) -> np.ndarray:
    return np.max([z_scores(fits, limit) for limit in limits], axis=0)


def assess_risk(evidence: Evidence, z: np.ndarray, count_failed: bool) -> RiskAssessment:
    """From each row's z-score against the limits."""
    succeeds = 1 - evidence.not_ok
    if np.isnan(z).any():  # no row can be predicted: only the failures are known
        std, nothing = evidence.not_ok_std + succeeds, np.zeros(len(z))
        if count_failed:
            return RiskAssessment(evidence.share_of_all(evidence.fails, std), evidence.fails, nothing)
        return RiskAssessment(evidence.share_of_survivors(np.full(len(z), np.nan), std), nothing, nothing)

    crosses, misjudged = (z > 0).astype(float), ndtr(-np.abs(z))
    crossing_std = np.sqrt(misjudged * (1 - misjudged) * succeeds)
    # Whether a row fails matters too: if it would cross, or, where failing counts, if it would not.
    failing_matters = 1 - crosses if count_failed else crosses
    std = np.hypot(crossing_std, evidence.not_ok_std * failing_matters)
    if count_failed:
        event = evidence.fails + succeeds * crosses
        return RiskAssessment(evidence.share_of_all(event, std), event, std)
    return RiskAssessment(evidence.share_of_survivors(crosses, crossing_std), crosses, std)


def refine(
    fits: Fits,
    limits: list[Limit],
    count_failed: bool,
    simulate: Callable[[np.ndarray], Runs],
    budget: int,
    precision: float = PRECISION,
) -> Fits:
    """The fits after up to `budget` more runs, made where the share that crosses `limits` is in doubt."""
    population, spent = fits.evidence.population, 0
    while spent < budget:
        evidence, z = fits.evidence, joint_z_scores(fits, limits)
        share, _, std = assess_risk(evidence, z, count_failed)
        if spent and 2 * share.errors.surrogate.size <= precision * share:
            break
        count = min(budget - spent, math.ceil(budget / ROUNDS))
        eligible = population.counted & evidence.predicted
        rows = population.weighted_sample(eligible * std * (std > SURE), count, len(evidence.runs))
        if not spent and (lacking := min(count, FIRST_CHECK) - len(rows)) > 0:
            distance = np.where(eligible & evidence.survives, np.abs(z), np.inf)
            closest = np.argsort(distance)[:lacking]
            rows = np.union1d(rows, closest[np.isfinite(distance[closest])])
        if not len(rows):
            break
        spent += len(rows)
        runs = simulate(population.rows[rows]) + evidence.runs  # the new ones first, so that they are fitted
        fits = Fits(Evidence.of(population, runs))
    return fits
