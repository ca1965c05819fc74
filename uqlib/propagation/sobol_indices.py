"""Sobol indices of a surrogate, for independent inputs, by pick-and-freeze sampling."""

from itertools import combinations

import numpy as np
from scipy.special import chdtrc, ndtri
lazy from scipy.stats import rankdata  # slow to import

from uqlib.propagation.attribution import as_shares, variances_over_time
from uqlib.propagation.greedy import SparseExpansion
from uqlib.propagation.kernels import Map
from uqlib.propagation.population import Population
from uqlib.propagation.surrogate import Surrogate
from uqlib.sobol import sobol_points

POINTS = 2**15  # their own error in an index is then about 1e-4 for a smooth response, and 1e-3 for a jump
BINS = 4  # of each input, in the test of independence
SIGNIFICANCE = 1e-3  # the share of truly independent data sets that the test refuses
FINITE_SCORE = 0.5  # ranks are moved this far in from the ends


def require_independent(population: Population, names: list[str]) -> None:
    """A stated distribution says so itself. Observations must pass two tests of each pair of columns."""
    advice = "Sobol indices need independent inputs; result.shapley() allows for dependence"
    if population.stated:
        if population.nodes is None:
            raise ValueError(f"the distribution's inputs depend on each other. {advice}")
        return

    names = [name for name, varies in zip(names, population.varies, strict=True) if varies]
    levels = (rankdata(population.points[: population.observed], axis=0) - FINITE_SCORE) / population.observed
    pairs = list(combinations(range(len(names)), 2))
    for i, j in pairs:
        p_value = min(_p_values(levels[:, i], levels[:, j], population.effective_rows))
        if p_value < SIGNIFICANCE / (2 * len(pairs)):  # Bonferroni's correction
            raise ValueError(f"in the data, {names[i]} and {names[j]} depend on each other. {advice}")


def _p_values(u: np.ndarray, v: np.ndarray, rows: float) -> tuple[float, float]:
    """Of the normal scores' correlation, and of Pearson's chi-squared, which sees other shapes too."""
    correlation = np.corrcoef(ndtri(u), ndtri(v))[0, 1]
    observed = np.histogram2d(u, v, BINS, [(0, 1), (0, 1)])[0] / len(u)
    expected = np.outer(observed.sum(1), observed.sum(0))
    used = expected > 0
    chi_squared = rows * ((observed - expected)[used] ** 2 / expected[used]).sum()
    freedom = max(1, (used.any(0).sum() - 1) * (used.any(1).sum() - 1))
    return chdtrc(1, rows * correlation**2), chdtrc(freedom, chi_squared)


def sobol_indices(surrogate: Surrogate, population: Population, controlled: bool) -> np.ndarray:
    """(2, M, T): first-order and total indices. If `controlled`, the expansion is a control variate."""
    if not len(surrogate.modes):
        return np.full((2, len(population.varies), len(surrogate.offset)), np.nan)
    ordered = np.sort(population.points[population.counted], axis=0)
    inputs = ordered.shape[1]
    ranks = (sobol_points(POINTS, 2 * inputs, population.seed) * len(ordered)).astype(int)
    a, b = (np.take_along_axis(ordered, half, axis=0) for half in (ranks[:, :inputs], ranks[:, inputs:]))
    parts = _pick_and_freeze(surrogate.scores, a, b)
    if controlled and surrogate.expansion:
        parts += _closed_form(surrogate.expansion) - _pick_and_freeze(surrogate.expansion.predict, a, b)
    first, total, whole = variances_over_time(parts, surrogate.modes)
    return np.clip([as_shares(part, whole[0], population.varies) for part in (first, total)], 0, 1)


def _pick_and_freeze(function: Map, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(3, M, r, r): each input's covariance alone (by Saltelli) and in total (by Jansen), and the whole."""
    at_a, at_b = function(a), function(b)
    both = np.vstack([at_a, at_b])
    whole = np.atleast_2d(np.cov(both.T, bias=True))
    parts = []
    for j in range(a.shape[1]):
        mixed = a.copy()
        mixed[:, j] = b[:, j]
        change = function(mixed) - at_a
        parts.append([(at_b - both.mean(0)).T @ change / len(a), change.T @ change / (2 * len(a)), whole])
    return np.swapaxes(parts, 0, 1)


def _closed_form(expansion: SparseExpansion) -> np.ndarray:
    """The same from the coefficients, as each orthonormal term adds the square of its own."""
    terms, coefficients = expansion.terms[1:], expansion.coefficients[1:]
    inputs = range(expansion.factors.inputs)
    involves = np.array([[j in dict(term) for term in terms] for j in inputs], bool)
    alone = involves & (involves.sum(0) == 1)
    counted = np.array([alone, involves, np.ones_like(involves)])
    return (counted[..., None] * coefficients).mT @ coefficients
