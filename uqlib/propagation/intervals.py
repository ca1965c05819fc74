"""The two errors of every statistic: the surrogate's, and that of a finite, autocorrelated record."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

SOURCES = ("both", "surrogate", "data")
NO_VARIANCE = 1e-24  # of a share: only rounding
LEAST_COUNT = 1e-9  # the beta function needs positive parameters, also where its value is not used

Interval = tuple[Any, Any]


def tail_of(level: float, source: str) -> float:
    """The probability left out on each side of an interval."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    if source not in SOURCES:
        raise ValueError(f"unknown source {source!r}; choose from {', '.join(SOURCES)}")
    return (1 - level) / 2


class StandardError(NamedTuple):
    size: Any
    degrees_of_freedom: float

    def around(self, value: Any, tail: float) -> Interval:
        """Student's interval."""
        half_width = stdtrit(self.degrees_of_freedom, 1 - tail) * self.size
        return value - half_width, value + half_width


class EffectiveSize(NamedTuple):
    """The number of independent rows that would give a share the standard error that it has.

    `if_unseen` is that number for an event that the record never shows, which may come in long spells.
    """

    rows: Any
    degrees_of_freedom: float
    if_unseen: float | None = None

    def interval(self, share: Any, tail: float) -> Interval:
        """Clopper and Pearson's interval, with Korn and Graubard's allowance for an estimated size."""
        allowance = (ndtri(tail) / stdtrit(self.degrees_of_freedom, tail)) ** 2
        hits, misses = share * allowance * self.rows, (1 - share) * allowance * self.rows
        low = betaincinv(np.maximum(hits, LEAST_COUNT), misses + 1, tail)
        high = betaincinv(hits + 1, np.maximum(misses, LEAST_COUNT), 1 - tail)
        if self.if_unseen is not None:  # a few lone hits bound the share no better than none would
            of_all_hits = tail ** (1 / (allowance * self.if_unseen))
            low, high = np.minimum(low, of_all_hits), np.maximum(high, 1 - of_all_hits)
        return np.where(hits > 0, low, 0.0), np.where(misses > 0, high, 1.0)


def effective_size(share: Any, error: StandardError, rows: int, otherwise: float) -> EffectiveSize:
    """At most `rows`; and `otherwise` where the share has no variance to tell by."""
    variance = np.asarray(error.size) ** 2
    known = variance > NO_VARIANCE
    size = np.minimum(rows, share * (1 - share) / np.where(known, variance, 1))
    return EffectiveSize(np.where(known, size, otherwise), error.degrees_of_freedom, otherwise)


def batch_means_error(deviations: np.ndarray, starts: np.ndarray, count: int) -> StandardError:
    """The standard error of a mean over `count` rows, from its `deviations` summed over blocks of the record.

    Blocks begin at `starts` on the last axis, and are long enough to be nearly independent.
    """
    blocks, sums = len(starts), np.add.reduceat(deviations, starts, axis=-1) / count
    return StandardError(np.sqrt((sums**2).sum(-1) * blocks / (blocks - 1)), blocks - 1)


def combine(value: Any, surrogate: Interval, sampling: Interval, source: str, stated: bool) -> Interval:
    """The interval of one source, or of both: they are independent, so they add in squares on each side.

    A `stated` distribution has no data to be short of. Its rows are our own draws, so their error is ours.
    """
    if source == "data":
        return (value, value) if stated else sampling
    if source == "surrogate" and not stated:
        return surrogate
    below, above = (np.hypot(a - value, b - value) for a, b in zip(surrogate, sampling, strict=True))
    return value - below, value + above


class ShareErrors(NamedTuple):
    """What a `Probability` makes its intervals from.

    `unanimous` is the failed share, 0 or 1, and the number of runs, where all runs agree on failing or not.
    `unsolved` is how far down and up the share could move, were the unsolved rows known.
    """

    surrogate: StandardError
    sampling: EffectiveSize
    stated: bool
    unanimous: tuple[float, int] | None = None
    unsolved: tuple[float, float] = (0.0, 0.0)


class Probability(float):
    """A share of operating points: a float that also knows how far it can be trusted.

    `runs` counts the simulations spent on it beyond the study's own. It is `conditional` if it is a share of
    only those operating points whose runs do not fail.
    """

    errors: ShareErrors
    conditional: bool
    runs: int

    @classmethod
    def of(cls, value: float, errors: ShareErrors, conditional: bool = False, runs: int = 0) -> Probability:
        self = cls(value)
        self.errors, self.conditional, self.runs = errors, conditional, runs
        return self

    def interval(self, level: float = 0.95, source: str = "both") -> tuple[float, float]:
        """(low, high), for the error of the "surrogate", of the finite "data", or of "both"."""
        tail, value, errors = tail_of(level, source), float(self), self.errors
        if np.isnan(value):
            return np.nan, np.nan
        low, high = errors.surrogate.around(value, tail)
        if errors.unanimous:  # no edge of failure has shown itself, but one may hide between the runs
            share, runs = errors.unanimous
            least, most = EffectiveSize(runs, np.inf).interval(share, tail)
            low, high = low + least - share, high + most - share
        low, high = combine(value, (low, high), errors.sampling.interval(value, tail), source, errors.stated)
        if source != "data":
            low, high = low - errors.unsolved[0], high + errors.unsolved[1]
        return float(np.clip(low, 0, 1)), float(np.clip(high, 0, 1))

    def __repr__(self) -> str:
        low, high = self.interval()
        among = "; among runs that do not fail" if self.conditional else ""
        return f"{self:.3g} (95%: {low:.3g} to {high:.3g}{among})"
