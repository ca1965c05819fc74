"""Which rows of a contingency are simulated: all of them where that is cheap, or else those that matter."""

import math
import warnings
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from uqlib.propagation.design import design_order
from uqlib.propagation.evidence import Evidence
from uqlib.propagation.fits import Fits
from uqlib.propagation.methods import propagate
from uqlib.propagation.risk import z_scores
from uqlib.propagation.runs import OK, FailedRunsWarning, Runs
from uqlib.study.assembly import Study
from uqlib.study.outputs import ReducedModel
from uqlib.study.peaks import PeakFits
from uqlib.study.spec import RunSettings
from uqlib.study.survey import Survey

BUDGET, LIMIT_RUNS = 200, 100  # chosen: runs spread over the rows, and runs added near each limit

# The ensemble engine takes about 0.1 µs for each bus and step of a run. So these are half a minute for each
# contingency, against five to twenty seconds for fitting surrogates, which leave an error.
CHEAP_BUS_STEPS = 3e8
MAX_VALUES = 1e8  # rows times steps, where every row is simulated: each output then takes 800 MB

# These are chosen; benchmarks/screen_wecc.py measures the share of insecure rows that they find.
SCREENED_SHARE = 0.1  # of the rows: the most that a screen simulates, if it is given no budget
STARTS_PER_RUN = 25  # a row's power flow and start cost about a run over this, on WECC 179
ROUNDS, LEAST_BATCH = 7, 16  # of simulating and refitting; runs in each
SEVEREST_SHARE = 0.2  # of a batch goes to the severest rows that are called secure, however sure that seems
FALSE_ALARM_DISCOUNT = 2  # a row called secure is checked as soon as one called insecure at half its margin
SURE = 4.0  # standard errors: the least margin at which a screen may stop


def spread_runs(run: RunSettings) -> int:
    """How many runs a screen spreads over the rows, before it adds any near the limits."""
    return run.budget if isinstance(run.budget, int) else BUDGET


def simulates_every_row(study: Study, model: ReducedModel, options: dict[str, Any]) -> bool:
    run, rows, steps = study.spec.run, len(study.data), len(model.grid.time)
    if run.budget == "all" and rows * steps > MAX_VALUES:
        raise ValueError(
            f'budget = "all" is limited to {MAX_VALUES:,.0f} rows times steps. Give a number of runs.'
        )
    if run.budget is not None or run.tolerance or study.input_model:
        return run.budget == "all"
    if rows <= BUDGET + LIMIT_RUNS * len(study.outputs.limits):
        return True
    if rows * steps * len(study.case.members("Bus")) > CHEAP_BUS_STEPS or rows * steps > MAX_VALUES:
        return False
    return _on_ensemble_engine(study, model, options)


def _on_ensemble_engine(study: Study, model: ReducedModel, options: dict[str, Any]) -> bool:
    return "ensemble" in model.simulate(study.population.rows[:1], **options).engines


def simulate_every_row(study: Study, model: ReducedModel, options: dict[str, Any]) -> Fits:
    return Fits(Evidence.of(study.population, model.simulate(study.population.rows, **options)))


class Screen:
    """Spreads runs over the rows, then simulates those that it is least sure of, until it is sure of all.

    `model` is any one contingency's, and `options` are those of simulating with no store.
    """

    def __init__(self, study: Study, model: ReducedModel, options: dict[str, Any]) -> None:
        self.study, self._model, self._options = study, model, options
        self.population, self.limits = study.population, study.outputs.reduced_limits

    def _further_runs(self, any_failed: bool) -> int:
        run = self.study.spec.run
        if run.budget is None and run.limit_runs is None:
            return max(LIMIT_RUNS * len(self.limits), int(SCREENED_SHARE * len(self.study.data)) - BUDGET)
        return (LIMIT_RUNS if run.limit_runs is None else run.limit_runs) * (len(self.limits) + any_failed)

    @cached_property
    def survey(self) -> Survey:
        """All contingencies share it. Its power flows may cost as much as one contingency's runs."""
        runs = spread_runs(self.study.spec.run) + self._further_runs(any_failed=True)
        is_cheap = len(self.population.rows) <= STARTS_PER_RUN * runs
        solved = is_cheap and _on_ensemble_engine(self.study, self._model, self._options)
        return Survey.of(self.study, self._options, solved)

    def run(self, model: ReducedModel, options: dict[str, Any]) -> Fits:
        spread, starts = self._spread(model, options), self.survey.starts
        # One run for each reason not to start, so that the result shows them all.
        reasons, rows = np.unique(starts, return_index=True)
        if len(unseen := rows[~np.isin(reasons, [OK, *spread.status])]):
            spread += model.simulate(self.population.rows[unseen], **options)
        if not (self.population.run_at(spread.samples) < 0).any():
            return Fits(Evidence.of(self.population, spread))

        fits = PeakFits(self.population, self.survey, self.limits, spread)
        any_failed = bool((spread.failed & ~np.isin(spread.status, reasons)).any())
        left = self._further_runs(any_failed) if self.limits or any_failed else 0
        batch, margins, surprised = max(LEAST_BATCH, math.ceil(left / ROUNDS)), self._margins(fits), True
        later: list[Runs] = []
        while left:
            rows, least_margin = self._doubtful_rows(fits, margins, min(batch, left))
            if not len(rows) or (least_margin > SURE and not surprised):
                break
            later.insert(0, model.simulate(self.population.rows[rows], **options))  # the newest are fitted
            fits = PeakFits(self.population, self.survey, self.limits, Runs.joined([spread, *later]))
            called, margins = margins[rows] > 0, self._margins(fits)
            left, surprised = left - len(rows), bool((called != (margins[rows] > 0)).any())
        return fits

    def _spread(self, model: ReducedModel, options: dict[str, Any]) -> Runs:
        study, run = self.study, self.study.spec.run
        rows = np.flatnonzero(self.population.counted & (self.survey.starts == OK))
        if not len(rows):
            return model.simulate(self.population.rows[:1], **options)
        if run.budget is None and run.tolerance is None:
            design = list(islice(design_order(self.survey.features[rows], run.seed), BUDGET))
            return model.simulate(self.population.rows[rows[design]], **options)
        with warnings.catch_warnings(action="ignore", category=FailedRunsWarning):  # the report tables them
            return propagate(
                model,
                study.data,
                budget=spread_runs(run),
                tolerance=run.tolerance,
                seed=run.seed,
                input_model=study.input_model,
                independent=study.spec.data.independent,
                **options,
            ).runs

    def _margins(self, fits: PeakFits) -> np.ndarray:
        """How far each row is into insecurity, in standard errors. It is infinite where a row was run."""
        crossing = (z_scores(fits, limit) for limit in self.limits)
        return np.fmax.reduce([ndtri(fits.evidence.not_ok), *crossing])

    def _doubtful_rows(self, fits: PeakFits, margins: np.ndarray, count: int) -> tuple[np.ndarray, float]:
        """The rows to simulate next, and the least margin of any row that is not yet simulated."""
        eligible = self.population.counted & fits.evidence.predicted & (self.survey.starts == OK)
        rows = np.random.default_rng(self.population.seed).permutation(np.flatnonzero(eligible))  # for ties
        distance = np.abs(margins[rows]) * np.where(margins[rows] > 0, FALSE_ALARM_DISCOUNT, 1)
        secure, share = rows[margins[rows] <= 0], int(SEVEREST_SHARE * count / max(1, len(self.limits)))
        severest = [
            secure[np.argsort(-response.peaks[secure], kind="stable")[:share]]
            for response in fits.peaks.values()
        ]
        wanted = pd.unique(np.concatenate([*severest, rows[np.argsort(distance, kind="stable")]]))
        return self.population.distinct(wanted, count), distance.min(initial=np.inf)
