"""What the runs say about each row of a population: whether it was run, and whether it would fail."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uqlib.propagation.classifier import fit_classifier
from uqlib.propagation.intervals import Probability, ShareErrors, StandardError
from uqlib.propagation.kernels import nearest
from uqlib.propagation.population import Population
from uqlib.propagation.runs import OK, UNSOLVED, Runs

NEGLIGIBLE_STD = 1e-4  # of a row's outcome: such rows add nothing to an interval, and are not looked at
DEGREES_OF_FREEDOM = 10  # of a share's surrogate error, which rests on the few runs near an edge


@dataclass(frozen=True, eq=False)
class Evidence:
    """For each row: the run made there, or -1, and the probability that a run there is not "ok".

    A row whose status is among those `set_aside` counts neither as a failure nor in the shares' denominator.
    """

    population: Population
    runs: Runs
    run_at: np.ndarray
    not_ok: np.ndarray
    set_aside: tuple[str, ...] = ()

    @classmethod
    def of(cls, population: Population, runs: Runs) -> Evidence:
        run_at = population.run_at(runs.samples)
        not_ok = runs.failed[run_at].astype(float)
        if (predicted := run_at < 0).any():
            classify = fit_classifier(population.standardise(runs.samples), runs.failed)
            not_ok[predicted] = classify(population.points[predicted])
        return cls(population, runs, run_at, not_ok)

    @cached_property
    def predicted(self) -> np.ndarray:
        """The rows that were not run."""
        return self.run_at < 0

    @cached_property
    def survives(self) -> np.ndarray:
        """A seeded draw of the rows whose runs succeed, which weighs each row by its probability."""
        return np.random.default_rng(self.population.seed).random(len(self.not_ok)) >= self.not_ok

    @cached_property
    def not_ok_std(self) -> np.ndarray:
        return np.sqrt(self.not_ok * (1 - self.not_ok))

    @cached_property
    def causes(self) -> np.ndarray:
        """Each row's status if it is not "ok": its own run's, or else that of the nearest failed run."""
        runs, population = self.runs, self.population
        causes = np.where(self.predicted, OK, runs.status[self.run_at])
        if runs.failed.any() and self.predicted.any():
            failed_points = population.standardise(runs.samples[runs.failed])
            cells = nearest(population.points[self.predicted], failed_points)
            causes[self.predicted] = runs.status[runs.failed][cells]
        return causes

    @cached_property
    def unsolved(self) -> np.ndarray:
        """The probability that the solver gives up at each row, which says nothing of the grid."""
        return self.not_ok * (self.causes == UNSOLVED)

    @cached_property
    def fails(self) -> np.ndarray:
        """The probability that the grid fails at each row."""
        return self.not_ok * ~np.isin(self.causes, [UNSOLVED, *self.set_aside])

    @cached_property
    def considered(self) -> np.ndarray:
        """The rows that are not set aside."""
        return self.survives | ~np.isin(self.causes, self.set_aside)

    def failure_causes(self) -> dict[str, float]:
        """The share of rows at which the grid fails, by status."""
        counted = self.population.counted & self.considered
        seen = set(self.runs.status.tolist()) - {OK, UNSOLVED, *self.set_aside}
        return {cause: float((self.fails * (self.causes == cause))[counted].mean()) for cause in sorted(seen)}

    def share_of_all(self, event: np.ndarray, std: np.ndarray, open_if_unsolved: bool = True) -> Probability:
        """The share of all rows with an `event` that failing bears on. `std` is each row's own error."""
        population, failed = self.population, self.runs.failed[~np.isin(self.runs.status, self.set_aside)]
        counted, unanimous = population.counted & self.considered, None
        if len(set(failed)) == 1 and self.predicted.any():
            unanimous = float(failed[0]), len(failed)
        rows = max(1, counted.sum())
        errors = ShareErrors(
            self._surrogate_error(std, rows),
            population.effective_size(event, self.considered),
            population.stated,
            unanimous,
            (0.0, self.unsolved[counted].sum() / rows if open_if_unsolved else 0.0),
        )
        return Probability.of(event[counted].mean() if counted.any() else np.nan, errors)

    def share_of_survivors(self, event: np.ndarray, std: np.ndarray) -> Probability:
        """The share with an `event` among the rows whose runs succeed."""
        population = self.population
        counted = self.survives & population.counted
        value = event[counted].mean() if counted.any() else np.nan
        std = np.hypot(std * self.survives, self.not_ok_std * (event - value))
        unsolved = self.unsolved[population.counted].sum()
        unsolved /= max(1, counted.sum() + unsolved)  # as a share of the rows that might survive
        errors = ShareErrors(
            self._surrogate_error(std, counted.sum()),
            population.effective_size(event, self.survives),
            population.stated,
            unsolved=(unsolved * value, unsolved * (1 - value)),
        )
        return Probability.of(value, errors, conditional=bool(self.runs.failed.any()))

    def _surrogate_error(self, std: np.ndarray, rows: int) -> StandardError:
        """Rows nearest to the same run are taken to be misjudged together, and other rows independently."""
        population = self.population
        unsure = np.flatnonzero((std > NEGLIGIBLE_STD) & population.counted)
        cells = nearest(population.points[unsure], population.standardise(self.runs.samples))
        return StandardError(
            np.linalg.norm(np.bincount(cells, std[unsure])) / max(1, rows), DEGREES_OF_FREEDOM
        )
