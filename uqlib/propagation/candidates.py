"""The surrogates that compete for a response: sparse expansions and Gaussian processes.

Rows and points are standardised, and scores have unit total variance. The counts and starting values here
are chosen, not derived; benchmarks/propagate.py measures the accuracy that they give.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from uqlib.propagation.greedy import UnivariateBasis, fit_sparse
from uqlib.propagation.kernels import (
    TUNING_RUNS,
    Candidate,
    Features,
    Kernel,
    Map,
    Radial,
    gaussian,
    identity,
    matern,
)
from uqlib.propagation.transforms import output_tail_width, subsample, tail_transform

SPARSE = "sparse polynomial"

# Knots are shared out among the inputs: (over all inputs, fewest for one, most for one).
HINGE_KNOTS, SPLINE_KNOTS = (400, 4, 48), (200, 4, 16)
SPLINE_RANGE = (0.04, 0.96)  # the quantiles of the outermost knots
SPLINE_ROUNDING = 0.1  # the width over which a spline's corner is rounded
POOR_FIT = 0.2  # the relative held-out error above which steps are tried too
EXTRAPOLATION = 0.2  # how far a polynomial in transformed inputs runs on beyond the last run

# Where each kernel's optimiser starts: an inverse length, and weights beside the main part's 1.
INVERSE_LENGTH = 0.5
TREND_WEIGHT, SPLINE_WEIGHT, BESIDE_SPLINE, BESIDE_DIRECTIONS = 0.3, 0.1, 0.1, 0.05

GRADIENT_POINTS, GRADIENT_STEP = 64, 0.05  # of the central differences that find the active subspace
RUNS_PER_PARAMETER = 2  # of a kernel's learnt directions

MAX_LOGARITHMS = 8  # columns: a trajectory's logarithm has no few components
WIDE_RANGE = 1.0  # of the logarithm; over less, it is nearly linear and gains nothing
ARCSINH_WIDTH = 0.25  # of the usual distance from the median: beyond it, the arcsinh is like a logarithm
LOG_EXTRAPOLATION = 1.0  # a prediction is at most e times the largest run


def _share_out(knots: tuple[int, int, int], inputs: int) -> int:
    total, fewest, most = knots
    return min(most, max(fewest, total // inputs))


def _quadratic_trend(inputs: int) -> Features:
    return Features(lambda x: np.hstack([x, (x / 2) ** 2]), np.repeat([0, 1], inputs), TREND_WEIGHT / inputs)


def _additive_spline(rows: np.ndarray) -> Features:
    """Multiquadrics of one input each, with one weight for each input."""
    inputs = rows.shape[1]
    knots = np.quantile(rows, np.linspace(*SPLINE_RANGE, _share_out(SPLINE_KNOTS, inputs)), axis=0)
    return Features(
        lambda x: np.hypot(x[:, None] - knots, SPLINE_ROUNDING).reshape(len(x), -1),
        np.tile(np.arange(inputs), len(knots)),
        SPLINE_WEIGHT / knots.size,
    )


def _active_directions(predict: Map, points: np.ndarray) -> np.ndarray:
    """The eigenvectors of the gradient's mean outer product, as columns, the most active first."""
    points, steps = points[:GRADIENT_POINTS], GRADIENT_STEP * np.eye(points.shape[1])
    differences = np.array([predict(points + step) - predict(points - step) for step in steps])
    gradients = differences.reshape(len(steps), -1) / (2 * GRADIENT_STEP)
    return np.linalg.eigh(gradients @ gradients.T / len(points))[1][:, ::-1]


def _sparse(factors: UnivariateBasis, points: np.ndarray, scores: np.ndarray) -> Candidate:
    expansion = fit_sparse(factors, points, scores)
    return Candidate(expansion.predict, expansion.residuals)


def _sparse_transformed(
    transform: Map, rows: np.ndarray, points: np.ndarray, scores: np.ndarray
) -> Candidate:
    """The transform stretches a short tail, where a polynomial must not run on far beyond the last run."""
    points, hinges = transform(points), _share_out(HINGE_KNOTS, rows.shape[1])
    fit = fit_sparse(UnivariateBasis.over(transform(rows), hinges), points, scores)
    low, high = points.min(0) - EXTRAPOLATION, points.max(0) + EXTRAPOLATION
    return Candidate(lambda x: fit.predict(np.clip(transform(x), low, high)), fit.residuals)


def candidates(rows: np.ndarray, points: np.ndarray, scores: np.ndarray) -> Iterator[tuple[str, Candidate]]:
    """Each is fitted when it is asked for, the cheapest first."""
    runs, inputs = points.shape
    transform, rows = tail_transform(rows), subsample(rows)
    warp, hinges = transform or identity, _share_out(HINGE_KNOTS, inputs)
    scales = np.full(inputs, INVERSE_LENGTH / np.sqrt(inputs))

    def process(*parts: Radial | Features) -> Candidate:
        return Kernel(*parts, _quadratic_trend(inputs)).fit(points, scores)

    sparse = _sparse(UnivariateBasis.over(rows, hinges), points, scores)
    yield SPARSE, sparse
    if np.linalg.norm(sparse.residuals) > POOR_FIT * np.linalg.norm(scores):
        yield f"{SPARSE} with steps", _sparse(UnivariateBasis.over(rows, hinges, steps=True), points, scores)
    smooth = process(Radial(gaussian, scales))
    yield "smooth kernel", smooth
    yield "rough kernel", process(Radial(matern, scales, warp=warp))
    if transform is not None:
        yield f"{SPARSE}, tails transformed", _sparse_transformed(transform, rows, points, scores)
        yield "smooth kernel, tails transformed", process(Radial(gaussian, scales, warp=transform))
    if inputs == 1:
        return

    yield "additive spline", process(Radial(gaussian, scales, BESIDE_SPLINE, warp), _additive_spline(rows))
    directions = _active_directions(smooth.predict, points)
    for name, profile, count in (("one direction", matern, 1), ("two directions", gaussian, 2)):
        if runs >= RUNS_PER_PARAMETER * count * inputs:
            ridge = Radial(profile, INVERSE_LENGTH * directions[:, :count])
            kernel = Kernel(ridge, Radial(gaussian, scales, BESIDE_DIRECTIONS), _quadratic_trend(inputs))
            # A direction can turn until the runs hide a jump or a kink, which leaving one out never shows.
            refit = partial(kernel.cross_validate, points, scores) if runs <= TUNING_RUNS else None
            yield name, replace(kernel.fit(points, scores), cross_validate=refit)


def compressed_candidates(
    rows: np.ndarray, points: np.ndarray, values: np.ndarray, as_scores: Map
) -> Iterator[tuple[str, Candidate]]:
    """The candidates fitted to a logarithm of an output with a wide range, or else to an arcsinh of it.

    The logarithm needs a few columns of one sign. The arcsinh, of the scores, needs only a long tail.
    """
    signs, scores = np.sign(values[0]), as_scores(values)
    one_signed = values.shape[1] <= MAX_LOGARITHMS and (values * signs > 0).all()
    if one_signed and np.ptp(logs := np.log(values * signs), axis=0).max() >= WIDE_RANGE:
        fits = _through(lambda log: as_scores(signs * np.exp(log)), -np.inf, rows, points, logs)
        yield from ((f"{name}, of the logarithm", fit) for name, fit in fits)
    elif width := ARCSINH_WIDTH * output_tail_width(scores):
        median = np.median(scores, axis=0)
        compressed = np.arcsinh((scores - median) / width)
        least = compressed.min(0) - LOG_EXTRAPOLATION
        fits = _through(lambda each: median + width * np.sinh(each), least, rows, points, compressed)
        yield from ((f"{name}, of the arcsinh", fit) for name, fit in fits)


def _through(
    expand: Map, least: np.ndarray | float, rows: np.ndarray, points: np.ndarray, compressed: np.ndarray
) -> Iterator[tuple[str, Candidate]]:
    """The candidates of `compressed` values, with their predictions and residuals expanded to scores."""
    centre, scale = compressed.mean(0), np.sqrt(compressed.var(0).sum())
    scaled, most = (compressed - centre) / scale, compressed.max(0) + LOG_EXTRAPOLATION

    def restore(guess: np.ndarray) -> np.ndarray:
        return expand(np.clip(centre + scale * guess, least, most))

    def expanded(residuals: np.ndarray) -> np.ndarray:
        return restore(scaled) - restore(scaled - residuals)

    def restored(fit: Candidate) -> Candidate:
        refit = fit.cross_validate
        stricter = (lambda: expanded(refit())) if refit else None
        return Candidate(lambda x: restore(fit.predict(x)), expanded(fit.residuals), stricter)

    for name, candidate in candidates(rows, points, scaled):
        yield name, restored(candidate)
