"""Shapley effects of dependent inputs, from rows of inputs and the response at each.

The value of a set of inputs is the variance that they explain, Var(E[Y | X_set]). It is found by least
squares on the terms that involve only those inputs. With the terms sorted by the input that completes
them, one Cholesky factor gives the gain of every input in one order of arrival.
"""

from itertools import permutations
from math import comb

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from uqlib.chaos.basis import total_degree
from uqlib.propagation.greedy import DEGREE, ForwardSelection, Term, UnivariateBasis
from uqlib.propagation.transforms import subsample

# These sizes are chosen to bound the time. The tests hold the effects that they give to closed forms.
MAX_TERMS, ROWS_PER_TERM = 260, 8
INTERACTIONS_SHARE, HIGHEST_DEGREE = 0.75, 10  # of the terms are those of a total degree, up to this
KNOTS = 8
GROWN_TERMS, GROWING_ROWS = 60, 1500
ALL_ORDERS_UP_TO, SAMPLED_ORDERS = 5, 240  # inputs, which have 120 orders

# Rounding: the ridge that keeps a Gram matrix definite, a pivot of a collinear term, and a constant term.
RIDGE, COLLINEAR, CONSTANT = 1e-9, 1e-7, 1e-12


def _terms(factors: UnivariateBasis, rows: np.ndarray, values: np.ndarray) -> list[Term]:
    """Curves in each input, all interactions of low degree, and those that the response itself asks for."""
    inputs = rows.shape[1]
    room = min(MAX_TERMS, len(rows) // ROWS_PER_TERM)
    affordable = [p for p in range(1, HIGHEST_DEGREE + 1) if comb(inputs + p, p) <= INTERACTIONS_SHARE * room]
    degree = max(affordable, default=1)
    terms = [tuple((j, int(k)) for j, k in enumerate(index) if k) for index in total_degree(inputs, degree)]
    curves = (2, 3, *range(DEGREE + 1, DEGREE + 1 + len(factors.knots)))
    terms += [((j, factor),) for factor in curves[: room // (2 * inputs)] for j in range(inputs)]
    few = subsample(np.arange(len(rows)), GROWING_ROWS)
    selection = ForwardSelection(factors, rows[few], values[few])
    terms += [term for term, _ in selection.path(np.ones(len(few), bool), min(GROWN_TERMS, room // 2))]
    return list(dict.fromkeys(terms))[1:]  # without the constant


def _orders(inputs: int, seed: int) -> np.ndarray:
    """Each input's place in every order of arrival, or in Latin squares and their reverses."""
    if inputs <= ALL_ORDERS_UP_TO:
        return np.array(list(permutations(range(inputs))))
    rng = np.random.default_rng(seed)
    latin = [
        rng.permutation(inputs)[(np.arange(inputs)[:, None] + rng.permutation(inputs)) % inputs]
        for _ in range(max(1, SAMPLED_ORDERS // (2 * inputs)))
    ]
    return np.vstack([*latin, *(inputs - 1 - square for square in latin)])


class ShapleyRegression:
    """Splits the variance of any response over standardised `rows`, with terms chosen to fit `values`."""

    def __init__(self, rows: np.ndarray, values: np.ndarray, seed: int = 0) -> None:
        factors = UnivariateBasis.over(rows, KNOTS, steps=True)
        terms = _terms(factors, rows, values / np.sqrt(values.var(0).sum()))
        table = factors(rows, terms)
        self.table = (table - table.mean(0)) / np.maximum(table.std(0), CONSTANT)
        self.sums, self.products = self.table.sum(0), self.table.T @ self.table
        self.involves = np.zeros((len(terms), rows.shape[1]), bool)
        for row, term in zip(self.involves, terms, strict=True):
            row[[j for j, _ in term]] = True
        self.orders = _orders(rows.shape[1], seed)

    def __call__(self, values: np.ndarray, left_out: slice = slice(0)) -> np.ndarray:
        """Each input's part, (..., M, r, r), of the covariance of `values`, (..., rows, r), less some rows.

        The parts add up to the covariance that the terms explain, which may be short of the whole.
        """
        unused, (terms, inputs) = self.table[left_out], self.involves.shape
        count = len(self.table) - len(unused)
        means = (self.sums - unused.sum(0)) / count
        gram = (self.products - unused.T @ unused) / count - np.outer(means, means) + RIDGE * np.eye(terms)
        values = values - np.delete(values, left_out, axis=-2).mean(-2, keepdims=True)
        values[..., left_out, :] = 0
        overlap = np.moveaxis(self.table.T @ values / count, -2, 0)
        covariance = values.mT @ values / count
        parts = np.zeros((inputs, *covariance.shape))
        for places in self.orders:
            completed = (self.involves * places).max(1)
            order = np.argsort(completed, kind="stable")
            factor = cholesky(gram[order][:, order], lower=True, check_finite=False)
            gains = solve_triangular(
                factor, overlap[order].reshape(terms, -1), lower=True, check_finite=False
            )
            gains = np.moveaxis(gains.reshape(overlap.shape), 0, -2)
            ends = np.searchsorted(completed[order], np.arange(inputs + 1))
            independent = np.append(0, np.cumsum(factor.diagonal() ** 2 > COLLINEAR))
            unexplained, before = covariance, covariance
            for j, start, end in zip(np.argsort(places), ends, ends[1:], strict=False):
                unexplained = unexplained - gains[..., start:end, :].mT @ gains[..., start:end, :]
                # Every term explains a little by chance, which the adjusted R-squared takes out.
                after = unexplained * ((count - 1) / max(1, count - 1 - independent[end]))
                parts[j] += before - after
                before = after
        return np.moveaxis(parts, 0, -3) / len(self.orders)
