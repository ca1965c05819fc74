"""A surrogate in the physical inputs: several candidates, stacked by their held-out errors."""

from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from scipy.optimize import nnls

from uqlib.propagation.candidates import SPARSE, candidates, compressed_candidates
from uqlib.propagation.greedy import SparseExpansion, UnivariateBasis, fit_sparse
from uqlib.propagation.kernels import TINY, Candidate, in_chunks, nearest
from uqlib.propagation.transforms import subsample

MAX_FITTED_RUNS = 2000  # a fit costs the number of runs cubed, so it takes no more than these
EXACT = 1e-9  # a principal component of this relative size is only rounding
GOOD_ENOUGH = 1e-6  # a relative held-out error under any simulator's own: no further candidate is tried
MAX_SCORES = 2**25  # rows times components: 256 MB
FEWEST_COMPONENTS, MOST_COMPONENTS = 32, 256  # that such a limit leaves

# Stacking. These are chosen, not derived; benchmarks/propagate.py measures the accuracy that they give.
EVEN_SHARE = 0.1  # of the runs' weight, so that a run with few rows near it still counts
FEWEST_FINALISTS, FINALIST_ERROR = 3, 3.0  # the best three, and any within three times the best's error
RIDGE = 0.3  # times a candidate's error: it spreads the weight over candidates that are about as good
TOLERATED_DISAGREEMENT = 2.0  # times the worst finalist's error
ROUGH = 0.02  # the relative error, without learnt directions, above which a jump or a kink is suspected
OUTERMOST_ROWS, TYPICAL_ROWS = 64, 1024  # on which disagreement is measured

# A small weight is not worth a prediction at every row, least of all where that takes over about 0.2 s.
LEAST_WEIGHT, LEAST_WEIGHT_IF_COSTLY = 0.15, 0.7  # as shares of the largest
COSTLY = 2e7  # rows times runs


@dataclass(frozen=True)
class Surrogate:
    """Trajectories as `offset + scores @ modes`, with the scores regressed on standardised inputs.

    `residuals`, (n, T), are what the stack gets wrong at each run when that run is held out. `expansion` is
    the candidate in a stated distribution's own polynomials, whose moments have a closed form.
    """

    offset: np.ndarray
    modes: np.ndarray
    residuals: np.ndarray
    candidates: dict[str, Candidate] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)
    expansion: SparseExpansion | None = None

    def scores(self, points: np.ndarray) -> np.ndarray:
        def stack(block: np.ndarray) -> np.ndarray:
            shares = (weight * self.candidates[name].predict(block) for name, weight in self.weights.items())
            return sum(shares, np.zeros((len(block), len(self.modes))))

        return in_chunks(stack, points, len(self.residuals))

    def ranking(self) -> dict[str, tuple[float, float]]:
        """Each candidate's held-out error over the runs, as a share of their spread, and its weight."""
        errors = {name: np.sqrt((c.residuals**2).sum(1).mean()) for name, c in self.candidates.items()}
        ranked = sorted(errors, key=lambda name: errors[name])
        return {name: (float(errors[name]), self.weights.get(name, 0.0)) for name in ranked}

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.offset + self.scores(points) @ self.modes


def principal_components(values: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`values` as offset + scores @ modes. Scores have unit total variance, and fit in memory for `rows`."""
    offset = np.where(np.ptp(values, axis=0) == 0, values[0], values.mean(0))  # a constant stays exact
    left, singular, right = np.linalg.svd(values - offset, full_matrices=False)
    room = np.clip(MAX_SCORES // rows, FEWEST_COMPONENTS, MOST_COMPONENTS)
    rank = min(room, int((singular > EXACT * singular[0]).sum()))
    scale = np.linalg.norm(singular) / np.sqrt(len(values)) or 1.0
    return offset, left[:, :rank] * singular[:rank] / scale, right[:rank] * scale


def _disagreement(finalists: list[Candidate], rows: np.ndarray) -> np.ndarray:
    """How far each candidate is from their median over the rows, the outermost included.

    Held-out runs cannot show a candidate that runs wild between or beyond them, but the others can.
    """
    furthest = np.argsort((rows**2).sum(1))[-OUTERMOST_ROWS:]
    outermost = rows[np.unique([*rows.argmin(0), *rows.argmax(0), *furthest])]
    typical = subsample(rows, TYPICAL_ROWS)
    shares = np.repeat([1 / len(rows), 1 / len(typical)], [len(outermost), len(typical)])
    predictions = np.array([c.predict(np.vstack([outermost, typical])) for c in finalists])
    return np.sqrt(((predictions - np.median(predictions, axis=0)) ** 2).sum(2) @ shares)


def _stacking_weights(fitted: list[Candidate], rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Non-negative weights that sum to 1 and give the least held-out error over the rows."""
    nearby = np.bincount(nearest(subsample(rows), points), minlength=len(points))
    shares = (1 - EVEN_SHARE) * nearby / nearby.sum() + EVEN_SHARE / len(points)
    residuals = np.array([(np.sqrt(shares)[:, None] * c.residuals).ravel() for c in fitted])
    errors = np.linalg.norm(residuals, axis=1) + TINY
    count = max(FEWEST_FINALISTS, (errors < FINALIST_ERROR * errors.min()).sum())
    finalists = np.argsort(errors)[:count]

    disagreement = _disagreement([fitted[k] for k in finalists], rows)
    excess = np.maximum(0, disagreement - TOLERATED_DISAGREEMENT * errors[finalists].max())
    penalties = np.hypot(RIDGE * errors[finalists], excess)
    # The residuals and penalties should be 0, and the last row, the sum of the weights, should be 1.
    to_zero = np.vstack([residuals[finalists].T, np.diag(penalties)]) / errors.min()
    system, target = np.vstack([to_zero, np.ones(len(finalists))]), np.append(np.zeros(len(to_zero)), 1.0)
    weights = np.zeros(len(errors))
    weights[finalists] = nnls(system, target)[0]

    least = LEAST_WEIGHT if len(rows) * len(points) < COSTLY else LEAST_WEIGHT_IF_COSTLY
    weights[weights < least * weights.max()] = 0
    return weights / weights.sum()


def _strictly_held_out(candidate: Candidate) -> Candidate:
    """With the larger of its two sets of residuals, if it has two."""
    if candidate.cross_validate is None:
        return candidate
    residuals = max(candidate.residuals, candidate.cross_validate(), key=np.linalg.norm)
    return Candidate(candidate.predict, residuals)


def fit_surrogate(
    rows: np.ndarray, points: np.ndarray, values: np.ndarray, polynomials: UnivariateBasis | None = None
) -> Surrogate:
    """Fit `values` (n, T) at `points` (n, M), for use over `rows` (N, M). Both are standardised."""
    offset, scores, modes = principal_components(values, len(rows))
    if not len(modes) or points.shape[1] == 0:
        return Surrogate(offset, modes[:0], values - offset)

    def as_scores(trajectories: np.ndarray) -> np.ndarray:
        return (trajectories - offset) @ modes.T / (modes**2).sum(1)

    fitted: dict[str, Candidate] = {}
    errors: dict[str, float] = {}
    expansion = fit_sparse(polynomials, points, scores) if polynomials else None
    chaos = [("polynomial chaos", Candidate(expansion.predict, expansion.residuals))] if expansion else []
    compressed = compressed_candidates(rows, points, values, as_scores)
    for name, candidate in chain(chaos, candidates(rows, points, scores), compressed):
        fitted[name] = candidate
        errors[name] = float(np.linalg.norm(candidate.residuals) / np.linalg.norm(scores))
        # The sparse polynomial comes first, and shows whether the logarithm is the easier to fit.
        logarithm_is_harder = name == f"{SPARSE}, of the logarithm" and errors[name] > errors[SPARSE]
        if errors[name] < GOOD_ENOUGH or logarithm_is_harder:
            break
    stacked = _stacking_weights(list(fitted.values()), rows, points)
    weights = {name: float(weight) for name, weight in zip(fitted, stacked, strict=True) if weight}
    if min(errors[name] for name in fitted if not fitted[name].cross_validate) > ROUGH:
        fitted |= {name: _strictly_held_out(fitted[name]) for name in weights}
    held_out = scores - sum(weight * fitted[name].residuals for name, weight in weights.items())
    return Surrogate(offset, modes, values - offset - held_out @ modes, fitted, weights, expansion)
