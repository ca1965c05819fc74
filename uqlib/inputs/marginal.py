"""The distribution of one input, as a monotone map between its values and standard normal scores.

Three steps lead from a value to its score. A reference distribution (uniform between two bounds, exponential
beside one, logistic without any) sends the support to the whole line; a spline through the data's quantiles
makes the result normal; and each point mass gets its own interval of scores. Its value is called an atom.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import log_expit, log_ndtr, ndtr, ndtri, ndtri_exp

from uqlib.inputs.spline import rational_quadratic

# Down to TAIL_STRETCH these are chosen, not derived. test_awkward_data.py holds them to awkward columns.
MIN_LEVELS = 10  # a column with fewer distinct values is discrete
ATOM_COUNT, ATOM_SHARE = 5, 0.002  # a point mass holds at least this many values, and this share of all,
ATOM_RATIO, NEIGHBOURS = 3, 4  # and repeats this many times as often as these neighbours on each side
KNOTS, KNOTS_POWER = 3, 0.2  # N values get 3 N^0.2 knots: the rate of a kernel estimate's bandwidth
LIGHT_BIN = 0.01  # the density of a bin with less probability is mostly noise
THINNING = 4  # knots lie on every fourth order statistic, as neighbouring ones would give wild slopes
PROBABILITY_WEIGHT = 0.5  # of probability beside arc length: more knots where the data can pay for them
TAIL_STRETCH = 0.7  # the span of scores over which a tail's slope is measured
ROUNDING = 1e-10  # of a column's mean deviation: far above double precision, far below any measurement
MAX_SCORE = 37  # the normal tail beyond it underflows double precision
EDGE = 1e-14  # how far inside a bound a value on it is taken to be, where the bound has no point mass


def log_normal(score: np.ndarray) -> np.ndarray:
    return -0.5 * (score * score + np.log(2 * np.pi))


def _score(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The normal quantile, taken from the smaller tail so that both tails keep their digits."""
    return np.copysign(ndtri(np.minimum(below, above)), below - above)


@dataclass(frozen=True)
class Marginal:
    bounds: np.ndarray  # (low, high), infinite where open
    atoms: np.ndarray  # values that hold a point mass, ascending
    masses: np.ndarray  # the probability of each, then that of all other values
    resolution: np.ndarray  # values closer than this differ only by rounding, as 0.1 + 0.2 and 0.3 do
    reference: np.ndarray  # centre and scale of the reference distribution
    knots: np.ndarray  # rows: score, value on the line, slope

    @classmethod
    def fit(cls, column: np.ndarray, bounds: np.ndarray, gaussianise: bool = True) -> Marginal:
        """With gaussianise=False the spline is a straight line, which only standardises."""
        resolution = np.asarray(ROUNDING * np.abs(column - np.median(column)).mean() or 1e-300)
        levels, counts = _levels(column, resolution)
        is_atom = _is_point_mass(counts) | np.isin(levels, bounds)
        if np.count_nonzero(~is_atom) < MIN_LEVELS:
            is_atom[:] = True
        # A pile at the smallest or largest value is a physical limit, whether or not it was stated.
        bounds = np.where(np.isinf(bounds) & is_atom[[0, -1]], levels[[0, -1]], bounds)
        masses = np.append(counts[is_atom], counts[~is_atom].sum()) / len(column)
        marginal = cls(bounds, levels[is_atom], masses, resolution, np.array([0, 1.0]), _straight_knots(0, 1))
        if is_atom.all():
            return marginal
        rest = np.repeat(levels[~is_atom], counts[~is_atom])
        centre = next((bound for bound in bounds if np.isfinite(bound)), rest[len(rest) // 2])
        marginal = replace(marginal, reference=np.array([centre, np.abs(rest - centre).mean()]))
        line, _ = marginal._to_line(rest)
        knots = _quantile_knots(line) if gaussianise else _straight_knots(line.mean(), line.std())
        return replace(marginal, knots=knots)

    def with_valleys_filled(self) -> tuple[Marginal, float]:
        """The map for this density with its valleys filled, and the share of mass that filling them takes.

        It still makes tails and edges normal, but leaves the data's modes apart.
        """
        score, value, slope = self.knots
        mass, width = np.diff(ndtr(score)), np.diff(value)
        crest = np.where(mass > LIGHT_BIN, mass / width, 0)
        filled = np.minimum(np.maximum.accumulate(crest), np.maximum.accumulate(crest[::-1])[::-1])
        added = np.append(0, np.cumsum(np.maximum(filled * width - mass, 0)))
        moved = ndtri((ndtr(score) + added) / (1 + added[-1]))
        squeeze = np.pad(np.diff(score) / np.diff(moved), 1, mode="edge")
        knots = np.array([moved, value, slope * np.sqrt(squeeze[:-1] * squeeze[1:])])
        return replace(self, knots=knots), added[-1] / (1 + added[-1])

    def to_scores(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lowest and highest score of each value, and log d(score)/dx.

        The two scores differ only on a point mass, where the third result is 0. It is -inf off the support.
        """
        if len(self.atoms):
            nearest = self.atoms[np.searchsorted((self.atoms[1:] + self.atoms[:-1]) / 2, x)]
            x = np.where(np.abs(x - nearest) <= self.resolution, nearest, x)
        if self.bounds[0] == self.bounds[1]:
            score = np.zeros_like(x)
            return score, score, np.where(x == self.bounds[0], -log_normal(score), -np.inf)
        score, log_slope = self._continuous_score(x)
        log_slope[(x < self.bounds[0]) | (x > self.bounds[1])] = -np.inf
        if not len(self.atoms):
            return score, score, log_slope
        passed = np.searchsorted(self.atoms, x)
        lower = np.clip(self._add_masses(score, passed), -MAX_SCORE, MAX_SCORE)
        with np.errstate(divide="ignore"):
            log_slope += np.log(self.masses[-1]) + log_normal(score) - log_normal(lower)
        upper, on_atom = lower.copy(), np.isin(x, self.atoms)
        lower[on_atom], upper[on_atom] = self._intervals[passed[on_atom]].T
        log_slope[on_atom] = 0.0
        return lower, upper, log_slope

    def from_scores(self, score: np.ndarray) -> np.ndarray:
        if not len(self.atoms):
            return self._from_line(self._spline(score)[0])
        passed, on_atom = np.divmod(np.searchsorted(self._intervals.ravel(), score, side="right"), 2)
        x, free = self.atoms[np.minimum(passed, len(self.atoms) - 1)], on_atom == 0
        tails = ndtr([score[free], -score[free]]) - self._mass_around[:, passed[free]]
        x[free] = self._from_line(self._spline(_score(*np.maximum(tails / self.masses[-1], 1e-300)))[0])
        return x

    @cached_property
    def _mass_around(self) -> np.ndarray:
        """Point mass below and above a value that has passed 0, 1, ... atoms."""
        below = np.append(0.0, np.cumsum(self.masses[:-1]))
        return np.array([below, below[-1] - below])

    def _add_masses(self, score: np.ndarray, passed: np.ndarray) -> np.ndarray:
        return _score(*(self.masses[-1] * ndtr([score, -score]) + self._mass_around[:, passed]))

    @cached_property
    def _intervals(self) -> np.ndarray:
        """The scores that belong to each atom, (atoms, 2)."""
        score = self._continuous_score(self.atoms)[0] if self.masses[-1] else np.zeros(len(self.atoms))
        score[self.atoms == self.bounds[0]], score[self.atoms == self.bounds[1]] = -np.inf, np.inf
        passed = np.arange(len(self.atoms))
        return np.column_stack([self._add_masses(score, passed), self._add_masses(score, passed + 1)])

    def _continuous_score(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        line, log_density = self._to_line(x)
        score, slope = self._spline(line, inverse=True)
        return score, log_density - log_normal(line) - np.log(slope)

    def _spline(self, value: np.ndarray, inverse: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """From score to line, or back; straight beyond the outer knots."""
        grid = self.knots[1 if inverse else 0]
        inside = np.clip(value, grid[0], grid[-1])
        index = np.searchsorted(grid[1:-1], inside)
        ends = self.knots.take(index, axis=1), self.knots.take(index + 1, axis=1)
        mapped, slope = rational_quadratic(inside, *ends, inverse)
        return mapped + (value - inside) * (1 / slope if inverse else slope), slope

    def _to_line(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """Normal scores under the reference distribution, and its log density."""
        (low, high), (centre, scale) = self.bounds, self.reference
        if np.isfinite(self.bounds).all():
            tails = np.maximum(np.array([x - low, high - x]) / (high - low), EDGE)
            return _score(*tails), -np.log(high - low)
        distance = np.maximum(np.abs(x - centre) / scale, EDGE)
        if np.isfinite(self.bounds).any():
            return ndtri_exp(-distance) * (-1 if np.isfinite(low) else 1), -distance - np.log(scale)
        log_tail = log_expit(-distance)
        return np.copysign(ndtri_exp(log_tail), x - centre), 2 * log_tail + distance - np.log(scale)

    def _from_line(self, line: np.ndarray) -> np.ndarray:
        (low, high), (centre, scale) = self.bounds, self.reference
        if np.isfinite(self.bounds).all():
            return np.minimum(low + (high - low) * ndtr(line), high)
        towards_low = log_ndtr(line) if np.isinf(low) else 0.0
        towards_high = log_ndtr(-line) if np.isinf(high) else 0.0
        return centre + scale * (towards_low - towards_high)


def score_table(marginals: list[Marginal], x: np.ndarray) -> np.ndarray:
    """The three results of to_scores for every column, (3, n, M)."""
    table = np.empty((3, *x.shape))
    for j, marginal in enumerate(marginals):
        table[0, :, j], table[1, :, j], table[2, :, j] = marginal.to_scores(x[:, j])
    return table


def _levels(column: np.ndarray, resolution: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distinct values and their counts; of values within the resolution, the middle one stands for all."""
    ordered = np.sort(column)
    first = np.flatnonzero(np.diff(np.round((ordered - np.median(ordered)) / resolution), prepend=-np.inf))
    counts = np.diff(first, append=len(ordered))
    return ordered[first + counts // 2], counts


def _is_point_mass(counts: np.ndarray) -> np.ndarray:
    """Which distinct values repeat far more often than rounding makes their neighbours repeat."""
    frequent = counts >= max(ATOM_COUNT, ATOM_SHARE * counts.sum())
    neighbours = sliding_window_view(np.pad(counts, NEIGHBOURS, mode="reflect"), 2 * NEIGHBOURS + 1)[frequent]
    frequent[frequent] = counts[frequent] > ATOM_RATIO * np.median(neighbours, axis=1) + ATOM_COUNT
    return frequent


def _straight_knots(mean: float, std: float) -> np.ndarray:
    return np.array([[-1.0, 1.0], [mean - std, mean + std], [std, std]])


def _quantile_knots(line: np.ndarray) -> np.ndarray:
    """Knots evenly spaced along the normal quantile plot of sorted values, so gaps and peaks get some."""
    value = np.unique(line[THINNING // 2 : -(THINNING // 2) : THINNING])
    if len(value) < 3:
        value = np.unique(line)
    rank = (np.searchsorted(line, value) + np.searchsorted(line, value, side="right")) / 2
    score = ndtri(rank / len(line))
    arc = np.append(0, np.cumsum(np.hypot(np.diff(score), np.diff(value) / line.std())))
    length = arc / arc[-1] + PROBABILITY_WEIGHT * rank / len(line)
    targets = np.linspace(length[0], length[-1], round(KNOTS * len(line) ** KNOTS_POWER))
    chosen = np.unique(np.interp(targets, length, np.arange(len(value))).round().astype(int))
    secant = np.diff(value[chosen]) / np.diff(score[chosen])
    # A tail goes on at its mean slope over the outer stretch of scores. One more knot bends it outwards if
    # the most extreme value would otherwise lie more than a stretch beyond the score of its rank.
    side, ends = np.array([-1, 1]), [0, -1]
    tail = np.abs(value[ends] - np.interp(score[ends] - side * TAIL_STRETCH, score, value)) / TAIL_STRETCH
    reach = side * (TAIL_STRETCH - ndtri(0.5 / len(line))) - score[ends]
    steep = np.maximum(tail, (line[ends] - value[ends]) / reach)
    outer = np.array([score[ends] + reach, value[ends] + steep * reach, steep])
    inner = [score[chosen], value[chosen], np.r_[tail[0], np.sqrt(secant[:-1] * secant[1:]), tail[1]]]
    return np.hstack([outer[:, :1], inner, outer[:, 1:]])
