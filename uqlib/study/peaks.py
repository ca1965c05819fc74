"""A screen's surrogates: each limit's peak and the chance of failing, from a survey's features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from uqlib.propagation.classifier import fit_classifier
from uqlib.propagation.evidence import Evidence
from uqlib.propagation.fits import Fits
from uqlib.propagation.kernels import Features, Kernel, Map, Radial, identity, in_chunks, matern, nearest
from uqlib.propagation.limits import Limit
from uqlib.propagation.population import Population
from uqlib.propagation.response import MIN_RUNS, Response
from uqlib.propagation.runs import OK, Runs
from uqlib.propagation.surrogate import MAX_FITTED_RUNS
from uqlib.propagation.transforms import subsample
from uqlib.study.survey import Survey, standardised

# These are chosen.
INVERSE_LENGTH, TREND_WEIGHT = 0.5, 0.3  # where a kernel's optimiser starts
# A classifier costs its runs cubed. It takes the first, which are spread over the rows, and those nearest to
# the edge of failure; and then those of the others that it gets wrong.
SPREAD_RUNS, EDGE_RUNS, CORRECTING_RUNS = 150, 200, 100


@dataclass(frozen=True, eq=False, kw_only=True)
class SurveyedEvidence(Evidence):
    """Its causes come from the survey, and from the nearest failed run in the survey's features."""

    survey: Survey
    statuses: np.ndarray

    @cached_property
    def causes(self) -> np.ndarray:
        return self.statuses


class PeakFits(Fits):
    """Fits whose severities are each limit's peak alone, by a Gaussian process. Every run is at a row."""

    def __init__(self, population: Population, survey: Survey, limits: list[Limit], runs: Runs) -> None:
        _, rows = KDTree(population.points, balanced_tree=False).query(population.standardise(runs.samples))
        good = np.flatnonzero(~runs.failed)[:MAX_FITTED_RUNS]
        peaks = {limit: _filled(limit.worst(runs)[0])[:, None] for limit in limits}
        fitted = {limit: _regress(survey.features, rows[good], peaks[limit][good]) for limit in limits}

        # A grid that is about to fail is usually far on its way to a limit too.
        points = standardised(np.hstack([survey.features, *(scores for scores, _ in fitted.values())]))
        not_ok, statuses = _failing(points, survey.starts, rows, runs.status)
        run_at = population.run_at(runs.samples)
        not_ok = np.where(run_at < 0, not_ok, runs.failed[run_at])
        statuses = np.where(run_at < 0, statuses, runs.status[run_at])
        super().__init__(SurveyedEvidence(population, runs, run_at, not_ok, survey=survey, statuses=statuses))

        offset = np.full(1, 0.0 if len(good) >= MIN_RUNS else np.nan)
        self.peaks = {
            limit: Response(self.evidence, peaks[limit], offset, np.ones((1, 1)), *fitted[limit])
            for limit in limits
        }

    def severity(self, limit: Limit) -> Response:
        return self.peaks[limit]


def _filled(peaks: np.ndarray) -> np.ndarray:
    """With the mildest peak where there is nothing to judge."""
    judged = np.isfinite(peaks)
    return np.where(judged, peaks, peaks[judged].min() if judged.any() else 0.0)


def _regress(features: np.ndarray, rows: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the (n, 1) peaks at some rows, those at every row, and the held-out residuals."""
    if len(rows) < MIN_RUNS or not np.ptp(peaks):
        return np.full((len(features), 1), peaks.max() if len(rows) else 0.0), np.zeros_like(peaks)
    size, mean, std = features.shape[1], peaks.mean(), peaks.std()
    kernel = Kernel(
        Radial(matern, np.full(size, INVERSE_LENGTH / np.sqrt(size))),
        Features(identity, np.zeros(size, int), TREND_WEIGHT / size),
    )
    fit = kernel.fit(features[rows], (peaks - mean) / std)
    return mean + std * in_chunks(fit.predict, features, len(rows)), std * fit.residuals


def _failing(
    points: np.ndarray, starts: np.ndarray, rows: np.ndarray, status: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From the `status` at some rows, each row's chance of not being "ok", and its status then."""
    can_start = starts == OK
    at, status = points[rows[can_start[rows]]], status[can_start[rows]]
    if not (failed := status != OK).any():
        return 1.0 - can_start, starts
    chance, causes = _classifier(at, failed)(points), status[failed][nearest(points, at[failed])]
    return np.where(can_start, chance, 1.0), np.where(can_start, causes, starts)


def _classifier(points: np.ndarray, failed: np.ndarray) -> Map:
    if failed.all():
        return fit_classifier(points, failed)
    distance = np.empty(len(points))  # to the nearest run on the other side
    for side in (failed, ~failed):
        distance[side] = KDTree(points[~side]).query(points[side])[0]
    distance[:SPREAD_RUNS] = 0
    used, others = np.split(np.argsort(distance, kind="stable"), [SPREAD_RUNS + EDGE_RUNS])
    classify = fit_classifier(points[used], failed[used])
    wrong = others[(classify(points)[others] > 0.5) != failed[others]]
    if not len(wrong):
        return classify
    used = np.append(used, subsample(wrong, CORRECTING_RUNS))
    return fit_classifier(points[used], failed[used])
