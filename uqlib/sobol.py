"""Scrambled Sobol points, which cover the unit cube far more evenly than random ones."""

import math

import numpy as np
lazy from scipy.stats import qmc  # slow to import

BITS = 30  # SciPy's default: each coordinate is a multiple of 2**-30


def sobol_points(n: int, dim: int, seed: int | np.random.Generator) -> np.ndarray:
    """The first n, (n, dim), moved to the middle of their cells: a corner can be 0, its quantile infinite."""
    exponent = math.ceil(math.log2(max(n, 1)))  # SciPy draws a power of two, which keeps the points balanced
    corners = qmc.Sobol(dim, bits=BITS, seed=seed).random_base2(exponent)[:n]
    return corners + 0.5 / 2**BITS
