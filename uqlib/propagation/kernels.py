"""Kernel regression whose length scales, directions and weights maximise the marginal likelihood.

A kernel here is a sum of parts. Each part knows its Gram matrix and how a change in that matrix
moves its parameters, which is all that the optimiser needs. Points are standardised inputs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky, lapack, solve_triangular
from scipy.optimize import minimize

from uqlib.chaos.regression import FOLDS

Map = Callable[[np.ndarray], np.ndarray]
Profile = Callable[[np.ndarray], tuple[np.ndarray, Callable[[], np.ndarray]]]

TINY = np.finfo(float).tiny  # added where a divisor may be zero
TUNING_RUNS = 320  # parameters are tuned on at most this many runs, as each step costs their number cubed
LEADING_COMPONENTS = 16  # principal components come largest first, and only so many steer a fit
MAX_EXPONENT = 60  # exp(-60) is as good as 0, and the subnormal numbers further out are slow
CACHED_NUMBERS = 2**16  # in a block of work: half a megabyte
LEAST_BLOCK = 512  # points in one, chosen to repay a call

# The optimiser's box. It is chosen wide for standardised data, so that a part can all but switch off.
LOG_WEIGHT_BOUNDS = (-25.0, 10.0)
LOG_INVERSE_LENGTH_BOUNDS = (-9.0, 3.5)
DIRECTION_BOUNDS = (-40.0, 40.0)
LOG_NUGGET_BOUNDS = (np.log(1e-14), 1.0)
FIRST_NUGGET, NUGGET_GROWTH = 1e-4, 10  # it grows by this factor until the matrix can be factorised
# L-BFGS-B stops early, by limits that are chosen for speed.
OPTIMISER = {"maxiter": 40, "maxfun": 60, "ftol": 1e-4, "maxls": 8}
MOST_PARAMETERS_PER_RUN = 0.8  # keeps Akaike's correction finite


def identity(points: np.ndarray) -> np.ndarray:
    return points


def folds_of(runs: int) -> list[np.ndarray]:
    """Which runs each fold of a cross-validation holds out."""
    return [np.arange(runs) % FOLDS == fold for fold in range(FOLDS)]


def gaussian(squared: np.ndarray) -> tuple[np.ndarray, Callable[[], np.ndarray]]:
    """The profile of an analytic response, and its slope in the squared distance."""
    value = np.minimum(squared, 2 * MAX_EXPONENT)
    np.exp(np.multiply(value, -0.5, out=value), out=value)
    return value, lambda: -0.5 * value


def matern(squared: np.ndarray) -> tuple[np.ndarray, Callable[[], np.ndarray]]:
    """The Matérn 3/2 profile, which can bend sharply, and its slope in the squared distance."""
    distance = np.sqrt(np.minimum(squared, MAX_EXPONENT**2))
    decay = np.exp(-distance)
    return (1 + distance) * decay, lambda: -0.5 * decay


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """|a|^2 - 2 a.b + |b|^2 for every pair, as one matrix product. Rounding can leave it just below 0."""
    left = np.column_stack([a, (a * a).sum(1), np.ones(len(a))])
    squared = left @ np.column_stack([-2 * b, np.ones(len(b)), (b * b).sum(1)]).T
    return np.abs(squared, out=squared)


def in_chunks(function: Map, points: np.ndarray, width: int) -> np.ndarray:
    """Apply `function`, which needs `width` numbers for each point, to blocks that stay in the cache."""
    step = max(LEAST_BLOCK, CACHED_NUMBERS // (1 + width))
    return np.concatenate([function(block) for block in np.split(points, range(step, len(points), step))])


def nearest(points: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each point, the number of the closest point `among` others."""
    halved = 0.5 * (among**2).sum(1)
    return in_chunks(lambda block: (block @ among.T - halved).argmax(1), points, len(among))


class Part(Protocol):
    start: np.ndarray
    bounds: list[tuple[float, float]]

    def gram(self, theta: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Map]:
        """The Gram matrix, and the map from a derivative in that matrix to one in `theta`."""

    def predictor(self, theta: np.ndarray, points: np.ndarray, dual: np.ndarray) -> Map:
        """This part's share of the prediction, as a function of new points."""


class Radial:
    """A profile of distance. `scales` are (M,) inverse lengths, or (M, k) directions to project on."""

    def __init__(
        self,
        profile: Profile,
        scales: np.ndarray,
        weight: float = 1.0,
        warp: Map = identity,
    ) -> None:
        self.profile, self.warp, self.shape = profile, warp, scales.shape
        self.projects = scales.ndim == 2
        if self.projects:
            start, bounds = scales.ravel(), DIRECTION_BOUNDS
        else:
            start, bounds = np.log(scales), LOG_INVERSE_LENGTH_BOUNDS
        self.start = np.append(np.log(weight), start)
        self.bounds = [LOG_WEIGHT_BOUNDS] + [bounds] * scales.size

    def _scaled(self, theta: np.ndarray, points: np.ndarray) -> np.ndarray:
        warped = self.warp(points)
        return warped @ theta[1:].reshape(self.shape) if self.projects else warped * np.exp(theta[1:])

    def gram(self, theta: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Map]:
        weight, scaled = np.exp(theta[0]), self._scaled(theta, points)
        value, slope = self.profile(squared_distances(scaled, scaled))

        def gradient(by_gram: np.ndarray) -> np.ndarray:
            by_distance = by_gram * slope()
            by_position = 4 * weight * (by_distance.sum(1)[:, None] * scaled - by_distance @ scaled)
            by_scales = (
                (self.warp(points).T @ by_position).ravel()
                if self.projects
                else (by_position * scaled).sum(0)
            )
            return np.concatenate([[weight * np.vdot(by_gram, value)], by_scales])

        return weight * value, gradient

    def predictor(self, theta: np.ndarray, points: np.ndarray, dual: np.ndarray) -> Map:
        centres, weights = self._scaled(theta, points), np.exp(theta[0]) * dual
        return lambda new: self.profile(squared_distances(self._scaled(theta, new), centres))[0] @ weights


class Features:
    """Explicit features, of which those in one of the `groups` share a weight."""

    def __init__(self, features: Map, groups: np.ndarray, weight: float) -> None:
        self.features, self.groups = features, groups
        self.start = np.full(groups.max() + 1, np.log(weight))
        self.bounds = [LOG_WEIGHT_BOUNDS] * len(self.start)
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def gram(self, theta: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Map]:
        if self._last is None or self._last[0] is not points:
            self._last = points, self.features(points)
        scaled = self._last[1] * np.exp(0.5 * theta)[self.groups]

        def gradient(by_gram: np.ndarray) -> np.ndarray:
            return np.bincount(self.groups, (scaled * (by_gram @ scaled)).sum(0))

        return scaled @ scaled.T, gradient

    def predictor(self, theta: np.ndarray, points: np.ndarray, dual: np.ndarray) -> Map:
        coefficients = np.exp(theta)[self.groups, None] * (self.features(points).T @ dual)
        return lambda new: self.features(new) @ coefficients


@dataclass(frozen=True)
class Candidate:
    """A fitted surrogate, with what it gets wrong at each run when that run is held out.

    Where those residuals can be far too small, `cross_validate` gives stricter ones, at the cost of refits.
    """

    predict: Map
    residuals: np.ndarray
    cross_validate: Callable[[], np.ndarray] | None = None


def _cholesky(gram: np.ndarray, nugget: float) -> tuple[np.ndarray, float]:
    """The Cholesky factor with a constant term, and the share of the diagonal added to get it."""
    gram, diagonal = gram + 1.0, gram.diagonal() + 1.0
    while True:
        np.fill_diagonal(gram, diagonal + nugget * diagonal.mean())
        try:
            return cholesky(gram, lower=True, check_finite=False), nugget
        except LinAlgError:
            nugget *= NUGGET_GROWTH


def _inverse(factor: np.ndarray) -> np.ndarray:
    root = lapack.dtrtri(factor, lower=True)[0]
    return root.T @ root


class Kernel:
    """A sum of parts and a nugget, whose logarithm is the last parameter."""

    def __init__(self, *parts: Part) -> None:
        self.parts = parts
        self.start = np.concatenate([*(part.start for part in parts), [np.log(FIRST_NUGGET)]])
        ends = np.cumsum([0, *(len(part.start) for part in parts)])
        self.slices = [slice(*pair) for pair in pairwise(ends)]

    def _grams(self, theta: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, list[Map]]:
        pieces = [part.gram(theta[at], points) for part, at in zip(self.parts, self.slices, strict=True)]
        return sum((gram for gram, _ in pieces[1:]), pieces[0][0]), [gradient for _, gradient in pieces]

    def loss(self, theta: np.ndarray, points: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log marginal likelihood, with one scale for all columns, and its gradient."""
        gram, gradients = self._grams(theta, points)
        factor, nugget = _cholesky(gram, np.exp(theta[-1]))
        inverse = _inverse(factor)
        dual = inverse @ values
        # A sum of squares: through the inverse of a nearly singular matrix, it could round to below 0.
        misfit = (solve_triangular(factor, values, lower=True, check_finite=False) ** 2).sum() + TINY
        by_gram = 0.5 * inverse - (0.5 * len(points) / misfit * dual) @ dual.T
        by_nugget = nugget * np.trace(by_gram)
        by_gram[np.diag_indices_from(by_gram)] += by_nugget / len(points)
        slopes = np.concatenate([gradient(by_gram) for gradient in gradients])
        slopes = np.append(slopes, by_nugget * (gram.diagonal().mean() + 1))
        return 0.5 * len(points) * np.log(misfit) + np.log(factor.diagonal()).sum(), slopes

    def fit(self, points: np.ndarray, values: np.ndarray) -> Candidate:
        """Tune the parameters, then condition on every run. `values` is (n, r), of unit total variance."""
        tuning = np.linspace(0, len(points) - 1, min(len(points), TUNING_RUNS)).astype(int)
        theta = minimize(
            self.loss,
            self.start,
            (points[tuning], values[tuning, :LEADING_COMPONENTS]),
            method="L-BFGS-B",
            jac=True,
            bounds=[*(bound for part in self.parts for bound in part.bounds), LOG_NUGGET_BOUNDS],
            options=OPTIMISER,
        ).x
        factor, _ = _cholesky(self._grams(theta, points)[0], np.exp(theta[-1]))
        dual = cho_solve((factor, True), values)
        predictors = [
            p.predictor(theta[at], points, dual) for p, at in zip(self.parts, self.slices, strict=True)
        ]
        # The parameters have seen the held-out run, so its residual is scaled as in Akaike's
        # final prediction error.
        free = min(len(theta), MOST_PARAMETERS_PER_RUN * len(tuning)) / len(points)
        optimism = np.sqrt((1 + free) / (1 - free))
        return Candidate(
            lambda new: sum((predict(new) for predict in predictors), dual.sum(0)),
            optimism * dual / _inverse(factor).diagonal()[:, None],
        )

    def cross_validate(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each run's residual when the parameters, too, are tuned without its fold."""
        residuals = np.empty_like(values)
        for fold in folds_of(len(points)):
            residuals[fold] = values[fold] - self.fit(points[~fold], values[~fold]).predict(points[fold])
        return residuals
