"""How far an estimated mean and standard deviation are from a reference."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Nirmse(NamedTuple):
    """Relative errors of the mean and of the standard deviation, and the root of their summed squares."""

    mean: float
    std: float
    total: float

    def __float__(self) -> float:
        return self.total


def nirmse(mean: ArrayLike, std: ArrayLike, reference_mean: ArrayLike, reference_std: ArrayLike) -> Nirmse:
    """The normalised integrated root-mean-square error: eq. 19 of arXiv 2603.20472."""
    parts = _relative_error("mean", mean, reference_mean), _relative_error("std", std, reference_std)
    return Nirmse(*parts, float(np.hypot(*parts)))


def _relative_error(name: str, estimate: ArrayLike, reference: ArrayLike) -> float:
    estimate, reference = np.asarray(estimate, dtype=float), np.asarray(reference, dtype=float)
    if estimate.shape != reference.shape:
        raise ValueError(f"{name} has shape {estimate.shape}, but its reference has {reference.shape}")
    if not (np.isfinite(estimate).all() and np.isfinite(reference).all()):
        raise ValueError(f"{name} or its reference holds NaN or infinity; did some runs fail?")
    if not reference.any():
        raise ValueError(f"the reference {name} is zero throughout, so an error relative to it is undefined")
    return float(np.linalg.norm(estimate - reference) / np.linalg.norm(reference))
