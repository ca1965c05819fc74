"""Orthonormal polynomials of several independent inputs."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import chaospy

from uqlib.arguments import require_count, require_finite

# Limits, each far above what a regression can use: a Gram matrix of 50,000 terms alone takes 20 GB.
MAX_TERMS = 50_000
MAX_INPUTS = 1_000
MAX_DEGREE = 100
MAX_BYTES = 4 * 2**30
ROUNDING = 1e-6  # of a support's width: single precision may put a point on its edge just outside
BLOCK = 2**17  # entries evaluated at a time, so that the factors stay in cache


def require_memory(floats: float, job: str) -> None:
    if 8 * floats > MAX_BYTES:
        raise ValueError(
            f"{job} would take {8 * floats / 2**30:.1f} GiB, and the limit is {MAX_BYTES / 2**30:.0f} GiB; "
            "lower the degree or use fewer points"
        )


def total_degree(dim: int, degree: int) -> np.ndarray:
    """All multi-indices that sum to at most `degree`, lowest degree first: (P, dim)."""
    require_count("the number of inputs", dim, 1, MAX_INPUTS)
    require_count("degree", degree, 0, MAX_DEGREE)
    terms = comb(dim + degree, degree)
    if terms > MAX_TERMS:
        highest = max(p for p in range(degree) if comb(dim + p, p) <= MAX_TERMS)
        raise ValueError(
            f"degree {degree} in {dim} inputs has {terms:,} terms, and the limit is {MAX_TERMS:,}; "
            f"the highest degree within it is {highest}"
        )
    # A term is a choice of `degree` factors from (1, x_1, ..., x_dim).
    factors = np.array(list(combinations_with_replacement(range(dim + 1), degree)), dtype=int)
    indices = np.zeros((terms, dim + 1), dtype=int)
    np.add.at(indices, (np.arange(terms)[:, None], factors), 1)
    return indices[:, 1:]


class Basis:
    """Products of one-dimensional orthonormal polynomials; calling it gives the design matrix.

    `indices` is (P, M): each term's degree in each input, the constant term first. `recurrences` is
    (M, 2, D + 1) for a highest degree D: each input's a and b in the recurrence of its monic polynomials,
    q[k+1] = (x - a[k]) q[k] - b[k] q[k-1], as chaospy gives them. `support` is (M, 2): the range of each
    input's distribution, outside which points are refused. Left out, it is unbounded.
    """

    def __init__(
        self, indices: ArrayLike, recurrences: ArrayLike, support: ArrayLike = (-np.inf, np.inf)
    ) -> None:
        self.indices = np.asarray(indices)
        self.recurrences = np.asarray(recurrences, dtype=float)
        self._check()
        self.support = np.broadcast_to(np.asarray(support, dtype=float), (self.dim, 2))
        # Each term's few non-constant factors, as rows of the table that `_univariate` builds.
        order = max(1, np.count_nonzero(self.indices, axis=1).max())
        inputs = np.argsort(self.indices == 0, axis=1, kind="stable")[:, :order]
        self._factors = (np.take_along_axis(self.indices, inputs, axis=1) * self.dim + inputs).T.copy()

    @classmethod
    def hermite(cls, dim: int, degree: int) -> Basis:
        """The total-degree basis for independent standard normal inputs."""
        indices, k = total_degree(dim, degree), np.arange(degree + 1)
        return cls(indices, [(0 * k, k)] * dim)

    @classmethod
    def legendre(cls, dim: int, degree: int) -> Basis:
        """The total-degree basis for independent inputs, uniform on [-1, 1]."""
        indices, k = total_degree(dim, degree), np.arange(degree + 1)
        return cls(indices, [(0 * k, k**2 / (4 * k**2 - 1))] * dim, (-1, 1))

    @classmethod
    def from_marginals(cls, marginals: Sequence[Any], degree: int) -> Basis:
        """The total-degree basis for independent inputs, each a one-dimensional chaospy distribution."""
        indices = total_degree(len(marginals), degree)
        recurrences = [chaospy.construct_recurrence_coefficients(degree, each)[0] for each in marginals]
        # chaospy ends an unbounded distribution where about 1e-15 of it is left.
        return cls(indices, recurrences, [(each.lower.item(), each.upper.item()) for each in marginals])

    @property
    def dim(self) -> int:
        return self.indices.shape[1]

    @property
    def degree(self) -> int:
        return int(self.indices.sum(axis=1).max())

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"Basis({len(self)} terms, {self.dim} inputs, degree {self.degree})"

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """Every term at every point: (n, M) to (n, P)."""
        points = self.as_points(points)
        require_memory(len(points) * len(self), f"evaluating {len(self):,} terms at {len(points):,} points")
        table = self._univariate(points)
        design = np.empty((len(self), len(points)))
        step = max(1, BLOCK // max(1, len(points)))
        for start in range(0, len(self), step):
            first, *others = self._factors[:, start : start + step]
            block = np.take(table, first, axis=0, out=design[start : start + step], mode="clip")
            for factor in others:
                block *= table[factor]
        return design.T

    def as_points(self, points: ArrayLike) -> np.ndarray:
        """`points` as a finite (n, M) array, or an error that says what is wrong with them."""
        points = np.asarray(points, dtype=float)
        if points.ndim != 2 or points.shape[1] != self.dim:
            raise ValueError(f"points must have shape (n, {self.dim}), one row each, not {points.shape}")
        require_finite("points", points)
        low, high = self.support.T
        slack = ROUNDING * (high - low)
        if (outside := (points < low - slack) | (points > high + slack)).any():
            row, j = np.argwhere(outside)[0]
            raise ValueError(
                f"{points[row, j]:g} in row {row} of input {j} is outside the basis's support, {low[j]:g} to "
                f"{high[j]:g}, where its moments would be another distribution's; scale the points, or use "
                "Basis.from_marginals"
            )
        return points

    def _univariate(self, points: np.ndarray) -> np.ndarray:
        """Row k M + i holds input i's orthonormal polynomial of degree k at each point."""
        highest = self.indices.max()
        a, b = self.recurrences.transpose(1, 2, 0)[..., None]
        table = np.ones((highest + 1, self.dim, len(points)))
        for k in range(highest):
            below = np.sqrt(b[k]) * table[k - 1] if k else 0.0
            table[k + 1] = ((points.T - a[k]) * table[k] - below) / np.sqrt(b[k + 1])
        return table.reshape((highest + 1) * self.dim, len(points))

    def _check(self) -> None:
        indices, recurrences = self.indices, self.recurrences
        if indices.ndim != 2 or not indices.size or indices.dtype.kind not in "iu" or indices.min() < 0:
            raise ValueError("indices must be a (terms, inputs) array of non-negative integers")
        require_count("the number of terms", len(indices), 1, MAX_TERMS)
        self.indices = indices = indices.astype(int, copy=False)
        if indices[0].any() or len({row.tobytes() for row in indices}) < len(indices):
            raise ValueError("indices must start with the constant term, all zeros, and hold no term twice")
        needed = (self.dim, 2, int(indices.max()) + 1)
        if recurrences.ndim != 3 or recurrences.shape[:2] != needed[:2] or recurrences.shape[2] < needed[2]:
            raise ValueError(f"recurrences must have shape {needed}, not {recurrences.shape}")
        used = recurrences[:, :, : needed[2]]
        if not (np.isfinite(used).all() and (used[:, 1, 1:] > 0).all()):
            raise ValueError("recurrences must be finite, with b[k] > 0 for every k >= 1")
