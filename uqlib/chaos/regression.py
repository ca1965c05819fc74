"""Fit an expansion to simulations: least squares, ridge or LASSO, with an error measured on held-out runs."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from uqlib.arguments import require_finite
from uqlib.chaos.basis import Basis, require_memory
from uqlib.chaos.expansion import Expansion
from uqlib.threads import one_thread
lazy from uqlib.chaos.homotopy import LassoPath  # numba loads only when it is needed

METHODS = ("ols", "ridge", "lasso", "relaxed")
FOLDS = 5  # the customary number; the grids and cut-offs below are chosen, not derived
LASSO_GRID = np.logspace(0, -10, 61)  # thresholds, as shares of the lowest that keeps every term out
RIDGE_GRID = np.logspace(2, -14, 49)  # strengths, as shares of the design's largest variance
PATIENCE = 4  # grid steps past the best held-out error before a LASSO path is abandoned
NEGLIGIBLE = 1e-3  # of a column's held-out squared error: what components left unfitted may add to it
UNRELATED = 0.01  # columns are unrelated if the lesser half of their components holds more of the variance

# One column of values to its coefficients (the intercept first) and its held-out residuals.
Solver = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@one_thread()
def fit_expansion(
    basis: Basis,
    points: ArrayLike,
    values: ArrayLike,
    method: str = "lasso",
    *,
    strength: float | None = None,
) -> Expansion:
    """Fit `values`, (n,) or (n, T), at `points`, (n, M), by minimising mean(residual^2) + strength * penalty.

    `method` is "ols" (no penalty), "ridge" (sum of squared coefficients), "lasso" (sum of absolute
    coefficients) or "relaxed" (LASSO picks the terms, and cross-validation how much shrinkage to undo).
    The constant term is never penalised. Left out, `strength` is chosen by cross-validation.
    """
    points, values = basis.as_points(points), np.asarray(values, dtype=float)
    _check(basis, points, values, method, strength)
    design, columns = basis(points), values.reshape(len(values), -1)
    centre = columns.mean(axis=0)
    varies = np.ptp(columns, axis=0) > 1e-13 * np.abs(centre)
    centred = (columns - centre) * varies

    if method == "ols" or len(basis) == 1:
        coefficients, residuals = _least_squares(design, centred)
    else:
        solve = _ridge(design, strength) if method == "ridge" else _lasso(design, strength, method)
        fit = _fit_components if strength is None else _fit_columns
        coefficients, residuals = np.zeros((len(basis), len(centre))), np.zeros_like(centred)
        if varies.any():
            coefficients[:, varies], residuals[:, varies] = fit(solve, centred[:, varies])
    missed = centred.var(axis=0, ddof=1) - (design @ coefficients).var(axis=0, ddof=1)
    coefficients[0] += centre
    error = np.linalg.norm(residuals) / np.linalg.norm(centred) if varies.any() else 0.0
    coefficients, missed = coefficients.reshape(-1, *values.shape[1:]), missed.reshape(values.shape[1:])
    return Expansion(basis, coefficients, float(error), residuals.reshape(values.shape), missed)


def _check(basis: Basis, points: np.ndarray, values: np.ndarray, method: str, strength: float | None) -> None:
    runs, terms = len(points), len(basis)
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    if strength is not None and (method == "ols" or not 0 < strength < np.inf):
        raise ValueError(f"strength must be positive and needs a penalty; got {strength!r} with {method!r}")
    if values.ndim not in (1, 2) or len(values) != runs or 0 in values.shape[1:]:
        raise ValueError(f"values must have shape ({runs},) or ({runs}, T), not {values.shape}")
    require_finite("values", values)
    if method == "ols" and runs <= terms:
        raise ValueError(
            f"least squares needs more runs than the {terms} terms, and has {runs}; "
            "add runs, lower the degree or use method='lasso'"
        )
    if method != "ols" and runs < FOLDS:
        raise ValueError(f"cross-validation needs at least {FOLDS} runs, and has {runs}")
    rank = min(runs, terms)
    floats = 3 * runs * terms + (FOLDS + 1) * rank * (rank + 2 * terms)  # designs, then each path's factors
    require_memory(floats, f"fitting {terms:,} terms to {runs:,} runs")


def _fit_columns(solve: Solver, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    coefficients, residuals = zip(*map(solve, columns.T), strict=True)
    return np.transpose(coefficients), np.transpose(residuals)


def _fit_components(solve: Solver, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a trajectory through its principal components, of which a few stand for hundreds of time steps.

    Columns are scaled alike first, so that units do not matter. Components are fitted, largest first, until
    those left could not change any column's held-out error.
    """
    scale = np.linalg.norm(columns, axis=0)
    scores, sizes, shapes = linalg.svd(columns / scale, full_matrices=False)
    if np.sum(sizes[len(scale) // 2 :] ** 2) > UNRELATED * len(scale):
        return _fit_columns(solve, columns)  # unrelated columns: mixing them would only cost sparsity
    shapes = sizes[:, None] * shapes
    unfitted = np.cumsum(shapes[::-1] ** 2, axis=0)[::-1]
    fits, error = [], np.zeros(len(scale))
    for score, shape, left in zip(scores.T, shapes, unfitted, strict=True):
        if np.all(left <= NEGLIGIBLE * error + 1e-20):
            break
        fits.append(solve(score))
        error += np.sum(fits[-1][1] ** 2) * shape**2
    coefficients, residuals = (np.transpose(part) for part in zip(*fits, strict=True))
    shapes = shapes[: len(fits)] * scale
    return coefficients @ shapes, columns - (scores[:, : len(fits)] - residuals) @ shapes


def _folds(runs: int) -> np.ndarray:
    """Each run's fold. Shuffled, as runs may be sorted, and every k-th Sobol point is not well spread."""
    return np.random.default_rng(0).permutation(runs) % FOLDS


def _choose(residuals: np.ndarray, folds: np.ndarray) -> tuple[int, np.ndarray]:
    """The best candidate, from (candidates, n) held-out residuals, and residuals that are fair to it.

    The winner's own residuals flatter it, so each fold is scored by the winner of the other folds.
    """
    errors = residuals**2 @ (folds[:, None] != np.arange(FOLDS))
    return int(errors.sum(axis=1).argmin()), residuals[errors.argmin(axis=0)[folds], np.arange(len(folds))]


def _least_squares(design: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and exact leave-one-out residuals, for all columns from one QR factorisation."""
    q, r = linalg.qr(design, mode="economic")
    if np.any(np.abs(np.diag(r)) <= 1e-12 * np.linalg.norm(design, axis=0)):
        raise ValueError(
            "the points cannot tell some terms apart (repeated points, or an input with too few values); "
            "lower the degree or use method='lasso'"
        )
    projected = q.T @ columns
    one_less_leverage = np.maximum(1 - np.einsum("np,np->n", q, q), np.finfo(float).eps)
    return linalg.solve_triangular(r, projected), (columns - q @ projected) / one_less_leverage[:, None]


def _ridge(design: np.ndarray, strength: float | None) -> Solver:
    """One singular value decomposition gives the leave-one-out residuals of every strength."""
    runs, centres, folds = len(design), design[:, 1:].mean(axis=0), _folds(len(design))
    u, singular, vt = linalg.svd(design[:, 1:] - centres, full_matrices=False)
    penalties = RIDGE_GRID * max(singular[0] ** 2, 1.0) if strength is None else np.array([runs * strength])
    gains = singular / (singular**2 + penalties[:, None])
    one_less_leverage = 1 - 1 / runs - (gains * singular) @ (u**2).T
    usable = (one_less_leverage.min(axis=1) > 1e-9) | (strength is not None)  # below, rounding decides
    gains, one_less_leverage = gains[usable], np.maximum(one_less_leverage[usable], np.finfo(float).eps)

    def solve(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        projected = values @ u
        best, residuals = _choose((values - (gains * singular * projected) @ u.T) / one_less_leverage, folds)
        slopes = (gains[best] * projected) @ vt
        return np.append(-centres @ slopes, slopes), residuals

    return solve


def _lasso(design: np.ndarray, strength: float | None, method: str) -> Solver:
    """The folds' paths go down a grid together, and stop soon after their held-out error turns upward."""
    terms, folds = np.ascontiguousarray(design.T[1:]), _folds(len(design))
    path_on = partial(LassoPath, terms, terms @ terms.T if len(terms) <= 2 * len(design) else None)
    whole, paths = path_on(folds >= 0), [path_on(folds != fold) for fold in range(FOLDS)]
    held = [np.flatnonzero(folds == fold) for fold in range(FOLDS)]
    held_terms = [terms.take(held[k], axis=1) - paths[k].centres[:, None] for k in range(FOLDS)]
    relaxations = np.array([0.0, 0.5, 1.0] if method == "relaxed" else [0.0])

    def solve(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for path in (whole, *paths):
            path.start(values)
        thresholds = whole.threshold * LASSO_GRID if strength is None else [strength / 2]
        candidates, errors = [], []
        for threshold in thresholds:
            residuals = np.empty((len(relaxations), len(values)))
            for path, rows, unseen in zip(paths, held, held_terms, strict=True):
                active, slopes, shrinkage = path.advance(threshold)
                predicted = path.offset + (slopes + relaxations[:, None] * shrinkage) @ unseen[active]
                residuals[:, rows] = values[rows] - predicted
            candidates.append(residuals)
            errors.append(np.einsum("rn,rn->r", residuals, residuals))
            # Each relaxation has its say: the full one's error stands still until the next term joins.
            if len(errors) - np.argmin(errors, axis=0).max() > PATIENCE:
                break
        best, residuals = _choose(np.concatenate(candidates), folds)
        step, relaxation = divmod(best, len(relaxations))
        active, slopes, shrinkage = whole.advance(thresholds[step])
        coefficients = np.zeros(len(terms) + 1)
        coefficients[1 + active] = slopes + relaxations[relaxation] * shrinkage
        coefficients[0] = whole.offset - whole.centres @ coefficients[1:]
        return coefficients, residuals

    return solve
