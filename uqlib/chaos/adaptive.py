"""A surrogate in the physical inputs: several candidates, blended by their held-out errors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtri

from uqlib.chaos.greedy import Factors, fit_sparse
from uqlib.chaos.kernels import Candidate, Features, Kernel, Map, Radial, gaussian, in_chunks, matern

MAX_RUNS = 2000
"""A fit costs the number of runs cubed, so it takes no more than these."""


@dataclass(frozen=True)
class Surrogate:
    """Trajectories as `offset + scores @ modes`, with the scores regressed on standardised inputs."""

    offset: np.ndarray
    modes: np.ndarray
    candidates: dict[str, Candidate]
    weights: dict[str, float]
    residuals: np.ndarray
    """(n, T): what the blend gets wrong at each run when that run is held out."""

    def scores(self, points: np.ndarray) -> np.ndarray:
        def blend(block: np.ndarray) -> np.ndarray:
            shares = (weight * self.candidates[name].predict(block) for name, weight in self.weights.items())
            return sum(shares, np.zeros((len(block), len(self.modes))))

        return in_chunks(blend, points, len(self.residuals))

    def ranking(self) -> dict[str, tuple[float, float]]:
        """Each candidate's held-out error over the runs, as a share of their spread, and its weight."""
        errors = {name: np.sqrt((c.residuals**2).sum(1).mean()) for name, c in self.candidates.items()}
        return {
            name: (float(errors[name]), self.weights.get(name, 0.0))
            for name in sorted(errors, key=errors.__getitem__)
        }

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.offset + self.scores(points) @ self.modes


def _tamer(rows: np.ndarray) -> Map | None:
    """A map that draws in the long tails of `rows`, or None if they have none.

    For each input it is the arcsinh((x - centre) / width) whose quantiles are closest to a normal law's.
    """
    levels = (np.arange(400) + 0.5) / 400
    quantiles, normal = np.quantile(rows, levels, axis=0), ndtri(levels)
    widths = np.array([1e3, 2.0, 0.7, 0.25, 0.08, 0.02])[:, None, None]
    centres = quantiles[[200, 0, 40, 360, 399]]
    warped = np.arcsinh((quantiles[:, None, None] - centres) / widths).reshape(400, -1, rows.shape[1])
    misfit = 1 - np.tensordot(normal, warped, 1) / (400 * normal.std() * warped.std(0) + 1e-300)
    long_tailed = (np.abs(quantiles).max(0) > 3.6) & (misfit.min(0) < 0.5 * misfit[0])
    if not long_tailed.any():
        return None
    best, each = misfit.argmin(0) * long_tailed, np.arange(rows.shape[1])
    centre, width = centres[best % len(centres), each], widths.ravel()[best // len(centres)]
    shift, scale = warped[:, best, each].mean(0), warped[:, best, each].std(0) + 1e-12
    return lambda points: (np.arcsinh((points - centre) / width) - shift) / scale


def _slopes(candidate: Candidate, points: np.ndarray) -> np.ndarray:
    """The mean outer product of the candidate's gradient, whose leading eigenvectors matter most."""
    points = points[:64]
    steps = 0.05 * np.eye(points.shape[1])
    slopes = np.array([candidate.predict(points + step) - candidate.predict(points - step) for step in steps])
    slopes = slopes.reshape(len(steps), -1) / 0.1
    return slopes @ slopes.T / len(points)


def _candidates(rows: np.ndarray, points: np.ndarray, scores: np.ndarray) -> Iterator[tuple[str, Candidate]]:
    runs, inputs = points.shape
    hinges = min(48, max(4, 400 // inputs))
    yield "sparse polynomial", fit_sparse(Factors(rows, hinges), points, scores)

    def trend() -> Features:
        return Features(lambda x: np.hstack([x, x * x / 4]), np.repeat([0, 1], inputs), 0.3 / inputs)

    scales = np.full(inputs, 0.5 / np.sqrt(inputs))
    smooth = Kernel(Radial(gaussian, scales), trend()).fit(points, scores)
    yield "smooth kernel", smooth
    tame = _tamer(rows)
    yield "rough kernel", Kernel(Radial(matern, scales, warp=tame or np.asarray), trend()).fit(points, scores)
    if tame is not None:
        sparse = fit_sparse(Factors(tame(rows), hinges), tame(points), scores)
        yield "sparse polynomial, tails tamed", Candidate(lambda x: sparse.predict(tame(x)), sparse.residuals)
        yield (
            "smooth kernel, tails tamed",
            Kernel(Radial(gaussian, scales, warp=tame), trend()).fit(points, scores),
        )
    if inputs == 1:
        return

    knots = np.quantile(rows, np.linspace(0.04, 0.96, min(16, max(4, 200 // inputs))), axis=0)
    spline = Features(
        lambda x: (np.hypot(x[:, None] - knots, 0.1)).reshape(len(x), -1),
        np.tile(np.arange(inputs), len(knots)),
        0.1 / knots.size,
    )
    yield (
        "additive spline",
        Kernel(Radial(gaussian, scales, 0.1, tame or np.asarray), spline, trend()).fit(points, scores),
    )

    directions = np.linalg.eigh(_slopes(smooth, points))[1][:, ::-1]
    for name, profile, count in (("one direction", matern, 1), ("two directions", gaussian, 2)):
        if runs >= 2 * count * inputs:
            ridge = Radial(profile, 0.5 * directions[:, :count])
            yield name, Kernel(ridge, Radial(gaussian, scales, 0.05), trend()).fit(points, scores)


def _blend(residuals: np.ndarray) -> np.ndarray:
    """Non-negative weights that sum to 1 and give the least held-out error; `residuals` is (k, n r)."""
    errors = np.linalg.norm(residuals, axis=1) + 1e-300
    fit = errors < 5 * errors.min()
    scaled = residuals[fit].T / errors.min()
    system = np.vstack([scaled, 0.3 * np.diag(errors[fit] / errors.min()), np.ones(fit.sum())])
    weights = np.zeros(len(errors))
    weights[fit] = nnls(system, np.r_[np.zeros(len(system) - 1), 1.0])[0]
    weights[weights < 0.15 * weights.max()] = 0  # not worth its cost over every row
    return weights / weights.sum()


def fit_surrogate(rows: np.ndarray, points: np.ndarray, values: np.ndarray) -> Surrogate:
    """Fit `values` (n, T) at `points` (n, M), for use over `rows` (N, M). Both are standardised."""
    offset = np.where(np.ptp(values, axis=0) == 0, values[0], values.mean(0))
    centred = values - offset
    left, singular, right = np.linalg.svd(centred, full_matrices=False)
    room = np.clip(2**25 // len(rows), 32, 256)  # the scores of every row have to fit in memory
    rank = min(room, int((singular > 1e-9 * singular[0]).sum()))
    if rank == 0 or points.shape[1] == 0:
        return Surrogate(offset, right[:0], {}, {}, centred)
    scale = np.linalg.norm(singular) / np.sqrt(len(values))
    scores, modes = left[:, :rank] * singular[:rank] / scale, right[:rank] * scale

    candidates = {}
    for name, candidate in _candidates(rows[:: max(1, len(rows) // 4096)], points, scores):
        candidates[name] = candidate
        if np.linalg.norm(candidate.residuals) < 1e-9 * np.linalg.norm(scores):
            break
    blend = _blend(np.array([candidate.residuals.ravel() for candidate in candidates.values()]))
    weights = {name: float(weight) for name, weight in zip(candidates, blend, strict=True) if weight}
    residuals = sum(weight * candidates[name].residuals for name, weight in weights.items())
    return Surrogate(offset, modes, candidates, weights, centred - (scores - residuals) @ modes)
