"""What `propagate` returns: statistics of the outputs, each with its errors."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from uqlib.arguments import require_count
from uqlib.chaos import SobolIndices
from uqlib.inputs import InputModel
from uqlib.inputs.rows import as_points
from uqlib.propagation import risk
from uqlib.propagation.archive import write_result
from uqlib.propagation.fits import Fits
from uqlib.propagation.intervals import Interval, Probability, tail_of
from uqlib.propagation.kernels import TINY
from uqlib.propagation.latent import LatentFit
from uqlib.propagation.limits import Limit, require_limits
from uqlib.propagation.population import default_names
from uqlib.propagation.quantiles import quantile_intervals, quantiles
from uqlib.propagation.response import bounds_of
from uqlib.propagation.runs import MAX_RUNS, Simulator
from uqlib.propagation.sobol_indices import require_independent, sobol_indices
from uqlib.threads import one_thread
lazy from uqlib.propagation.figure import draw_result  # matplotlib is slow to import

DEFAULT_METHOD = "adaptive"
MEAN, STD = 0, 1
LEAST_LIMIT_RUNS = 100  # by default, `exceedance` may spend as many runs as the study made, or these
SMALL_MEAN = 0.1  # a mean under this share of the standard deviation is judged against that share


class Result:
    """Statistics are arrays for a function, and Datasets with one variable per output for a GridModel.

    If any run failed, `failure` is the first thing to read: everything else is then `conditional` on a
    run's succeeding. An interval's `source` is "surrogate" (the error of not simulating every row), "data"
    (the error of having a finite, autocorrelated record) or "both".
    """

    def __init__(
        self,
        fits: Fits,
        simulator: Simulator | None = None,
        input_model: InputModel | None = None,
        latent: LatentFit | None = None,
    ) -> None:
        self.fits, self.input_model, self._simulator, self._latent = fits, input_model, simulator, latent
        self._evidence, self.runs, population = fits.evidence, fits.evidence.runs, fits.evidence.population
        self.seed, self.data = population.seed, population.rows[: population.observed]
        self.input_names, self.output_names = self.runs.input_names, list(self.runs.values)
        self.units, self.conditional = self.runs.units, bool(self.runs.failed.any())
        self.method = latent.method if latent else DEFAULT_METHOD
        self.expansion = latent.expansions if latent else {}

    @one_thread()
    def _each(self, statistic: Callable[[str], np.ndarray], over_time: bool = True, **leading: Any) -> Any:
        coordinates = leading | ({"time": self.runs.time} if over_time else {})
        arrays = {name: statistic(name) for name in self.output_names}
        return self.runs.label(arrays, coordinates, self.conditional)

    @one_thread()
    def _pair(self, statistics: Callable[[str], Any], over_time: bool = True, **leading: Any) -> Interval:
        pairs = {name: statistics(name) for name in self.output_names}
        first = self._each(lambda name: pairs[name][0], over_time, **leading)
        return first, self._each(lambda name: pairs[name][1], over_time, **leading)

    def _moment(self, name: str, which: int) -> np.ndarray:
        if self._latent:
            return self._latent.moments[name][which]
        moments = self.fits.moments(name)
        return (moments.mean if which == MEAN else moments.std).value

    def _moment_interval(self, name: str, which: int, tail: float, source: str) -> np.ndarray:
        moments, value = self.fits.moments(name), self._moment(name, which)
        if which == MEAN:
            centre, interval = moments.mean.value, np.array(moments.mean_interval(tail, source))
        else:
            centre, interval = moments.std.value, np.array(moments.std_interval(tail, source))
        # Algorithm 1 cannot see its own bias, so its interval spans the default's on the same runs.
        if source == "data":
            interval += value - centre
        interval = np.array([np.minimum(interval[0], value), np.maximum(interval[1], value)])
        return np.maximum(interval, 0) if which == STD else interval

    @property
    def mean(self) -> Any:
        return self._each(lambda name: self._moment(name, MEAN))

    @property
    def std(self) -> Any:
        return self._each(lambda name: self._moment(name, STD))

    def mean_interval(self, level: float = 0.95, source: str = "both") -> Interval:
        """(low, high) at each time."""
        tail = tail_of(level, source)
        return self._pair(lambda name: self._moment_interval(name, MEAN, tail, source))

    def std_interval(self, level: float = 0.95, source: str = "both") -> Interval:
        """(low, high) at each time."""
        tail = tail_of(level, source)
        return self._pair(lambda name: self._moment_interval(name, STD, tail, source))

    def quantile(self, p: Any) -> Any:
        """What a share `p` of operating points stays under, at each time. A list adds a first axis."""
        levels = _levels(p)
        if np.ndim(p):
            return self._each(lambda name: quantiles(self.fits.response(name), levels), quantile=levels)
        return self._each(lambda name: quantiles(self.fits.response(name), levels)[0])

    def quantile_interval(self, p: Any, level: float = 0.95, source: str = "both") -> Interval:
        """(low, high) at each time; infinite on a side where the data is too short to bound the quantile."""
        levels, tail = _levels(p), tail_of(level, source)

        def intervals(name: str) -> np.ndarray:
            return quantile_intervals(self.fits.response(name), levels, tail, source)

        if np.ndim(p):
            return self._pair(intervals, quantile=levels)
        return self._pair(lambda name: intervals(name)[:, 0])

    def shapley(self, over_time: bool = False) -> Any:
        """Each input's share of the variance summed over time, or at each time (NaN where it is negligible).

        These are Shapley effects of the physical inputs under their dependence, and they sum to 1.
        """
        return self._each(
            lambda name: self.fits.effects(name).shares(over_time), over_time, input=self.input_names
        )

    def shapley_interval(
        self, level: float = 0.95, source: str = "both", over_time: bool = False
    ) -> Interval:
        """(low, high), each shaped like `shapley`."""
        tail = tail_of(level, source)
        return self._pair(
            lambda name: self.fits.effects(name).interval(over_time, tail, source),
            over_time,
            input=self.input_names,
        )

    @one_thread()
    def sobol(self) -> SobolIndices:
        """Each input's share of the variance at each time: alone (`first`), and in all (`total`).

        They exist only for independent inputs, and are refused for others.
        """
        population = self._evidence.population
        require_independent(population, self.input_names)
        if self.conditional:
            raise ValueError(
                "among the runs that do not fail, inputs depend on each other; use result.shapley()"
            )

        def indices(name: str) -> np.ndarray:
            controlled = self.fits.response(name).control is not None
            return sobol_indices(self.fits.surrogate(name), population, controlled)

        return SobolIndices(*self._pair(indices, input=self.input_names))

    def exceedance(
        self,
        limit: float,
        *,
        output: str | None = None,
        direction: str = "above",
        window: tuple[float | None, float | None] | None = None,
        runs: int | None = None,
        count_failed: bool = False,
    ) -> Probability:
        """P(an output's peak goes "above" `limit`), or its nadir "below" it, within a `window` of time.

        Up to `runs` more simulations are spent near the limit: by default as many as the study made, and at
        least 100. Failed operating points are left out, unless `count_failed` counts them as crossings.
        """
        limits = [Limit(limit, output, direction, window)]
        return self.any_exceedance(limits, runs=runs, count_failed=count_failed)

    @one_thread()
    def any_exceedance(
        self, limits: Sequence[Limit], *, runs: int | None = None, count_failed: bool = False
    ) -> Probability:
        """P(at least one of several limits is crossed), with the keywords of `exceedance`."""
        refined = self.refine(limits, runs=runs, count_failed=count_failed)
        share = risk.assess_risk(
            refined.fits.evidence, risk.joint_z_scores(refined.fits, list(limits)), count_failed
        ).share
        return Probability.of(share, share.errors, share.conditional, len(refined.runs) - len(self.runs))

    @one_thread()
    def refine(
        self,
        limits: Sequence[Limit],
        *,
        runs: int | None = None,
        count_failed: bool = False,
        precision: float = risk.PRECISION,
    ) -> Result:
        """A result with this one's model and runs, and those that `any_exceedance` would add near `limits`.

        Runs stop early once the surrogate's 95% interval is within a share `precision` of the probability.
        """
        limits = require_limits(limits)
        budget = max(LEAST_LIMIT_RUNS, len(self.runs)) if runs is None else runs
        require_count("runs", budget, 0, MAX_RUNS)
        if self._simulator is None:
            if runs:
                raise ValueError(
                    "this result has no model to run; pass model= to load_result, or leave out runs="
                )
            return self
        fits = risk.refine(self.fits, limits, count_failed, self._simulator, budget, precision)
        return Result(fits, self._simulator, self.input_model, self._latent)

    @cached_property
    @one_thread()
    def failure(self) -> Probability:
        """The share of operating points that fail: not the share of runs, as those seek out the edges."""
        return self._evidence.share_of_all(self._evidence.fails, self._evidence.not_ok_std)

    @cached_property
    @one_thread()
    def failure_causes(self) -> dict[str, float]:
        """That share, by status."""
        return self._evidence.failure_causes()

    @cached_property
    @one_thread()
    def unsolved(self) -> Probability:
        """The share of operating points at which the solver gives up: neither secure nor insecure."""
        evidence = self._evidence
        std = evidence.not_ok_std * (evidence.unsolved > 0)
        return evidence.share_of_all(evidence.unsolved, std, open_if_unsolved=False)

    @property
    def effective_rows(self) -> float:
        """How many independent rows the data is worth."""
        return self._evidence.population.effective_rows

    @property
    @one_thread()
    def error(self) -> float:
        """A 95% bound on the NIRMSE that the surrogate causes in the worst output's moments."""
        tail, errors = tail_of(0.95, "surrogate"), []
        for name in self.output_names:
            values = np.array([self._moment(name, which) for which in (MEAN, STD)])
            bounds = np.array(
                [self._moment_interval(name, which, tail, "surrogate") for which in (MEAN, STD)]
            )
            sizes = np.linalg.norm(values, axis=1)
            half_widths = np.linalg.norm(np.abs(bounds - values[:, None]).max(1), axis=1)
            errors.append(np.linalg.norm(half_widths / np.maximum(sizes, SMALL_MEAN * sizes[STD] + TINY)))
        return float(np.max(errors))

    @property
    @one_thread()
    def held_out_error(self) -> dict[str, float]:
        """For each output, the error in predicting a run that was held out, over the standard deviation."""
        if self._latent:
            return dict(self._latent.held_out_error)
        return {name: self.fits.moments(name).held_out_error for name in self.output_names}

    @property
    @one_thread()
    def candidates(self) -> dict[str, dict[str, tuple[float, float]]]:
        """For each output, each candidate surrogate's held-out error over the runs, and its weight."""
        return {name: self.fits.surrogate(name).ranking() for name in self.output_names}

    @one_thread()
    def predict(self, samples: Any) -> Any:
        """The surrogate at (n, M) points, shaped like the model's answer. It knows nothing of failures."""
        names = self.input_names
        samples = as_points(samples, len(names), None if names == default_names(len(names)) else names)
        points = self._evidence.population.standardise(samples)

        def predicted(name: str) -> np.ndarray:
            floor, cap = bounds_of(self._evidence, self.runs.values[name])
            return np.clip(self.fits.surrogate(name)(points), floor, cap)

        return self._each(predicted, sample=np.arange(len(points)))

    @one_thread()
    def plot(self, output: str | None = None, direction: str = "above") -> Any:
        """A matplotlib figure with a row for each output: its band over time, its peak, and what drives it.

        With `direction="below"`, the nadir is drawn in place of the peak.
        """
        return draw_result(self.fits, self.output_names if output is None else [output], direction)

    @one_thread()
    def save(self, path: str | os.PathLike) -> None:
        """Write the data, the runs and the fits made so far to one archive; `load_result` reads it."""
        write_result(path, self.method, self.fits, self._latent)

    def __repr__(self) -> str:
        over = "a stated distribution" if self._evidence.population.stated else f"{len(self.data):,} rows"
        lines = [f"Result of {len(self.runs):,} runs over {over} ({self.method})"]
        if self.failure_causes:
            causes = ", ".join(f"{cause} {share:.3g}" for cause, share in self.failure_causes.items())
            lines.append(f"Share that fails: {self.failure!r}: {causes}")
        if self.unsolved:
            lines.append(f"Share left unsolved: {self.unsolved!r}")
        if self.conditional:
            lines.append("All else is conditional on not failing")
        return "\n  ".join([*lines, f"Outputs {', '.join(self.output_names)}; NIRMSE under {self.error:.2g}"])


def _levels(p: Any) -> np.ndarray:
    levels = np.atleast_1d(np.asarray(p, dtype=float))
    if levels.ndim > 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"a quantile's level must lie between 0 and 1, such as 0.99, not {p!r}")
    return levels
