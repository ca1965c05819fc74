"""Sparse expansions that grow one term at a time, by orthogonal least squares, so that the degree adapts.

A term is a product of one factor for each input: a polynomial of any degree, a hinge or a step.
Only the neighbours of terms already chosen are tried, which keeps high degrees in many inputs cheap.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uqlib.propagation.kernels import LEADING_COMPONENTS, folds_of

# Pairs of an input and the number of its factor, in the order of the inputs. Factors 1 to DEGREE are the
# polynomials of that degree; hinges and then steps follow.
Term = tuple[tuple[int, int], ...]

DEGREE = 16
MAX_TERMS = 150
MAX_TRIED = 4000  # terms beyond the first ones; each costs a pass over the runs at every step
FIRST_DEGREE = 4  # polynomials in one input are tried from the start up to this degree
PAIRED_INPUTS = 40  # and so are the products of two among this many inputs

# Chosen, not derived; benchmarks/propagate.py measures the accuracy that they give.
PENALTY_PER_DEGREE = 0.1  # of two terms that explain about as much, the simpler is likelier to be real
DEGREE_OF_A_HINGE = 5  # in that penalty
MOST_TERMS_PER_RUN = 0.7
LEAST_IMPROVEMENT = 0.99  # a longer expansion must bring the held-out squared error under this share
PATIENCE_SHARE, PATIENCE_TERMS = 1.3, 10  # growth stops this far past the best size
EXTRA_TERM_EVERY = 8  # the final fit has a quarter more runs than a fold's, and affords an eighth more terms

# Rounding: of a polynomial's norm, of a term's part outside the span of others, and of the error removed.
NO_NORM, COLLINEAR, NO_GAIN = 1e-6, 1e-10, 1e-26


@dataclass(frozen=True, eq=False)
class UnivariateBasis:
    """For each input: orthonormal polynomials, hinges at its `knots`, and steps there if asked for.

    The polynomials obey norms[k + 1] p[k + 1] = (x - shifts[k]) p[k] - norms[k] p[k - 1].
    """

    shifts: np.ndarray
    norms: np.ndarray
    knots: np.ndarray
    steps: bool = False

    @classmethod
    def over(
        cls, rows: np.ndarray, knots: int, steps: bool = False, weights: np.ndarray | None = None
    ) -> UnivariateBasis:
        """Orthonormal over weighted `rows`, by Stieltjes's procedure, with knots at their quantiles."""
        shifts, norms = np.zeros((DEGREE, rows.shape[1])), np.ones((DEGREE + 1, rows.shape[1]))
        previous, current = np.zeros_like(rows), np.ones_like(rows)
        for k in range(DEGREE):
            shifts[k] = np.average(rows * current**2, axis=0, weights=weights)
            following = (rows - shifts[k]) * current - norms[k] * previous
            # An input with few distinct values runs out of polynomials: the rest are left unscaled.
            norm = np.sqrt(np.average(following**2, axis=0, weights=weights))
            norms[k + 1] = np.where(norm > NO_NORM, norm, 1.0)
            previous, current = current, following / norms[k + 1]
        return cls(shifts, norms, np.quantile(rows, (np.arange(knots) + 0.5) / knots, axis=0), steps)

    @property
    def inputs(self) -> int:
        return self.shifts.shape[1]

    def __call__(self, points: np.ndarray, terms: list[Term]) -> np.ndarray:
        """The value of each term at each point, (n, len(terms))."""
        columns = np.ascontiguousarray(points.T)
        polynomials: list[dict] = [{-1: 0.0, 0: 1.0} for _ in columns]  # by degree, made as they are needed
        table = np.ones((len(terms), len(points)))
        for row, term in zip(table, terms, strict=True):
            for j, factor in term:
                if factor > DEGREE:
                    is_step, knot = divmod(factor - DEGREE - 1, len(self.knots))
                    beyond = columns[j] - self.knots[knot, j]
                    row *= beyond > 0 if is_step else np.maximum(beyond, 0)
                    continue
                p = polynomials[j]
                for k in range(max(p), factor):
                    raised = (columns[j] - self.shifts[k, j]) * p[k] - self.norms[k, j] * p[k - 1]
                    p[k + 1] = raised / self.norms[k + 1, j]
                row *= p[factor]
        return table.T

    def singles(self) -> list[Term]:
        """Every term in one input, input by input."""
        count = DEGREE + len(self.knots) * (2 if self.steps else 1)
        return [((j, factor),) for j in range(self.inputs) for factor in range(1, count + 1)]


def _with_factor(term: Term, j: int, factor: int) -> Term:
    return tuple(sorted((dict(term) | {j: factor}).items()))


def _neighbours(term: Term, inputs: int) -> Iterator[Term]:
    """The terms one or two degrees above `term`, and those that it is built on."""
    factors = dict(term)
    for j in range(inputs):
        factor = factors.get(j, 0)
        for raised in (factor + 1, factor + 2) if factor <= DEGREE else (1,):
            if raised <= DEGREE:
                yield _with_factor(term, j, raised)
        if factor and len(term) > 1:
            yield tuple(pair for pair in term if pair[0] != j)


def _penalty(term: Term) -> float:
    degree = sum(factor if factor <= DEGREE else DEGREE_OF_A_HINGE for _, factor in term)
    return 1 + PENALTY_PER_DEGREE * degree


class ForwardSelection:
    """Orthogonal least squares, on any subset of one set of runs."""

    def __init__(self, factors: UnivariateBasis, points: np.ndarray, values: np.ndarray) -> None:
        self.inputs, self.values = factors.inputs, values
        singles = factors.singles()
        pairs = [((i, 1), (j, 1)) for j in range(min(self.inputs, PAIRED_INPUTS)) for i in range(j)]
        self.first = [term for term in singles if not FIRST_DEGREE < term[0][1] <= DEGREE] + pairs
        # The folds ask for much the same terms, so both are kept.
        self._columns: dict[Term, np.ndarray] = dict(zip(singles, factors(points, singles).T, strict=True))
        self._neighbours: dict[Term, list[Term]] = {}

    def columns(self, terms: list[Term]) -> np.ndarray:
        for term in terms:
            if term not in self._columns:
                column = self._columns[term[:1]]
                for pair in term[1:]:
                    column = column * self._columns[(pair,)]
                self._columns[term] = column
        return np.array([self._columns[term] for term in terms]).reshape(len(terms), len(self.values))

    def _opened_by(self, term: Term, factors_used: dict[tuple[int, int], None]) -> list[Term]:
        """Its neighbours, and its products with the factors that the response has used elsewhere."""
        if term not in self._neighbours:
            self._neighbours[term] = list(_neighbours(term, self.inputs))
        own = dict(term)
        products = [
            _with_factor(term, j, factor) for j, factor in factors_used if factor > 2 and j not in own
        ]
        return list(dict.fromkeys(self._neighbours[term] + products))

    def path(self, used: np.ndarray, limit: int) -> Iterator[tuple[Term, np.ndarray]]:
        """Each term as it is chosen on the runs `used`, with the residuals that it leaves at all runs."""
        limit = min(limit, int(MOST_TERMS_PER_RUN * used.sum()))
        room = len(self.first) + MAX_TRIED
        # For each term tried: its values, its squared norm, the part of that outside the span of the terms
        # chosen, its penalty, and its inner products with the residuals.
        columns = np.empty((room, len(used)))
        norm, unspanned, penalty = np.empty((3, room))
        overlap = np.empty((room, min(LEADING_COMPONENTS, self.values.shape[1])))
        basis = np.full((limit + 1, len(used)), used.sum() ** -0.5)  # orthonormal; the first is the constant
        residuals = self.values - self.values[used].mean(0)
        terms: list[Term] = []
        seen: set[Term] = set()
        factors_used: dict[tuple[int, int], None] = {}  # a set that keeps its order
        fresh = self.first
        for k in range(1, limit + 1):
            fresh = fresh[: room - len(terms)]
            new = slice(len(terms), len(terms) + len(fresh))
            terms += fresh
            seen.update(fresh)
            columns[new] = self.columns(fresh)
            masked = columns[new] * used
            norm[new] = (masked**2).sum(1)
            unspanned[new] = norm[new] - ((masked @ basis[:k].T) ** 2).sum(1)
            overlap[new] = masked @ residuals[:, :LEADING_COMPONENTS]
            penalty[new] = [_penalty(term) for term in fresh]

            tried = slice(len(terms))
            usable = unspanned[tried] > COLLINEAR * norm[tried]
            gain = (overlap[tried] ** 2).sum(1) / np.where(usable, unspanned[tried] * penalty[tried], np.inf)
            best = int(gain.argmax())
            if gain[best] < NO_GAIN:
                return
            direction = columns[best]
            for _ in range(2):  # Gram-Schmidt twice is enough to stay orthogonal
                direction = direction - (basis[:k] @ (direction * used)) @ basis[:k]
            basis[k] = direction / np.linalg.norm(direction[used])
            coefficient = (basis[k] * used) @ residuals
            residuals = residuals - np.outer(basis[k], coefficient)
            along = columns[tried] @ (basis[k] * used)
            unspanned[tried] -= along**2
            overlap[tried] -= np.outer(along, coefficient[:LEADING_COMPONENTS])
            yield terms[best], residuals
            factors_used.update(dict.fromkeys(terms[best]))
            fresh = [term for term in self._opened_by(terms[best], factors_used) if term not in seen]


@dataclass(frozen=True, eq=False)
class SparseExpansion:
    """A sum of `terms`, the constant first, with what it gets wrong at each run that is held out."""

    factors: UnivariateBasis
    terms: list[Term]
    coefficients: np.ndarray
    residuals: np.ndarray

    def predict(self, points: np.ndarray) -> np.ndarray:
        return self.factors(points, self.terms) @ self.coefficients


def fit_sparse(factors: UnivariateBasis, points: np.ndarray, values: np.ndarray) -> SparseExpansion:
    """Grow an expansion to the size that predicts held-out folds best. Each fold selects its own terms."""
    selection = ForwardSelection(factors, points, values)
    folds = folds_of(len(points))
    paths = [selection.path(~fold, MAX_TERMS) for fold in folds]
    held_out = values - values.mean(0)
    best, size = held_out.copy(), 0
    for step in range(1, MAX_TERMS + 1):
        advanced = False
        for fold, path in zip(folds, paths, strict=True):
            if chosen := next(path, None):
                held_out[fold], advanced = chosen[1][fold], True
        if np.vdot(held_out, held_out) < LEAST_IMPROVEMENT * np.vdot(best, best):
            best, size = held_out.copy(), step
        if not advanced or step > PATIENCE_SHARE * size + PATIENCE_TERMS:
            break
    final = selection.path(np.ones(len(points), bool), size + size // EXTRA_TERM_EVERY)
    terms = [(), *(term for term, _ in final)]
    table = factors(points, terms)
    scale = np.linalg.norm(table, axis=0)
    coefficients = np.linalg.lstsq(table / scale, values, rcond=None)[0] / scale[:, None]
    return SparseExpansion(factors, terms, coefficients, best)
