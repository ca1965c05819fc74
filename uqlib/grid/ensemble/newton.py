"""Newton's method, recorded: the Jacobian, its factors, and the ways in which a correction is taken."""

from collections.abc import Collection

import numpy as np

from uqlib.grid.ensemble import symbols as s
from uqlib.grid.ensemble.derivatives import Differentiator
from uqlib.grid.ensemble.elimination import Factors, Matrix, Trials
from uqlib.grid.ensemble.problem import LOOSE, Problem
from uqlib.grid.ensemble.symbols import Assignments, Store, Symbol, Value
from uqlib.grid.job import Unsupported

# In one iteration of the power flow. Chosen to keep voltages positive and angles on their own turn.
MOST_TURN, MOST_FALL = 1.0, 0.9  # radians, and a share of the voltage
NEGATIVE_VOLTAGE = 1e12  # times a negative voltage: a size that no tolerance accepts

Correction = dict[int, Value]  # what to take from each unknown


def jacobian(problem: Problem, residuals: dict[int, Value], gradient: Differentiator) -> Matrix:
    """A variable whose equation is always 0 keeps its starting value, and gets no row or column."""
    rows = {k for k, residual in residuals.items() if s.varies(residual)}
    matrix = {}
    for k in sorted(rows):
        row = {column: entry for column, entry in gradient(residuals[k]).items() if column in rows}
        diagonal = row.get(k, 0.0)
        if k in problem.loose and (s.varies(diagonal) or diagonal == 0):
            row[k] = diagonal + LOOSE
        matrix[k] = row
    return matrix


def balance_currents(problem: Problem, matrix: Matrix, residuals: dict[int, Value]) -> None:
    """Take Newton steps on each bus's current, (P - jQ) exp(ja) / v. Its power balances falsely at 0 V.

    Up to a common factor, the current's differential is dP - j dQ + (P - jQ) (j da - dv / v).
    """
    for a, v in zip(problem.angles, problem.voltages, strict=True):
        active, reactive = residuals[a], residuals[v]
        magnitude = problem.variables[v]
        terms = {
            (a, a): reactive,
            (a, v): -active / magnitude,
            (v, a): -active,
            (v, v): -reactive / magnitude,
        }
        for (row, column), term in terms.items():
            matrix[row][column] = matrix[row].get(column, 0.0) + term


def factor_and_solve(
    problem: Problem, residuals: dict[int, Value], matrix: Matrix, trials: Trials, last: Collection[int]
) -> tuple[Assignments, Correction]:
    """The routine that stores the Jacobian's factors, and the correction in terms of those stored."""
    store = Store(problem.graph)
    try:
        correction = Factors(matrix, trials, store, last).solve(residuals)
    except np.linalg.LinAlgError as error:
        raise Unsupported("the case's equations do not determine all of its variables") from error
    return store.assignments(), correction


def correct_flow(problem: Problem, correction: Correction, size: Symbol) -> Assignments:
    """A damped iteration of the power flow."""
    x = problem.variables
    turns = [(correction[k] / MOST_TURN) ** 2 for k in problem.angles if k in correction]
    falls = [correction[k] / x[k] / MOST_FALL for k in problem.voltages if k in correction]
    damping = 1 / s.peak([s.sqrt(s.peak([1.0, *turns])), *falls])
    largest = s.peak([0.0, *_squared_sizes(problem, correction).values()])
    return [(size, largest), *((x[k], x[k] - damping * change) for k, change in correction.items())]


def correct_step(problem: Problem, correction: Correction, size: Symbol, network_size: Symbol) -> Assignments:
    """An iteration of a step. The variables of a unit that has tripped stay as they are."""
    x = problem.variables
    correction = {k: problem.running.get(k, 1.0) * change for k, change in correction.items()}
    sizes = _squared_sizes(problem, correction)
    network = [sizes.pop(k) for k in problem.angles]
    for k in problem.voltages:  # relative, as a bolted fault leaves 1e-4 per unit
        del sizes[k]
        network += [(correction[k] / x[k]) ** 2, -NEGATIVE_VOLTAGE * x[k]]
    updates = [(x[k], x[k] - change) for k, change in correction.items()]
    return [(network_size, s.peak(network)), (size, s.peak([s.peak(network), *sizes.values()])), *updates]


def retake_as_phasors(
    problem: Problem, unknowns: list[int], last: list[Symbol], relaxation: Symbol
) -> tuple[Assignments, Assignments]:
    """A routine that marks the iterate, and one that takes the correction since then anew.

    It takes the share `relaxation`, and moves each voltage V by exp(ja) (dv + j v da). The new angle is the
    one within half a turn of the `last` accepted.
    """
    x, marked = problem.variables, {k: problem.graph.leaf() for k in unknowns}
    changes = {k: relaxation * (x[k] - marked[k]) for k in unknowns}
    retaken = {k: marked[k] + change for k, change in changes.items()}
    for a, v in zip(problem.angles, problem.voltages, strict=True):
        along, across = retaken[v], marked[v] * changes[a]
        turn = marked[a] - last[a] + s.arctan2(across, along)
        retaken[v] = s.sqrt(along**2 + across**2)
        retaken[a] = last[a] + s.arctan2(s.sin(turn), s.cos(turn))
    return [(marked[k], x[k]) for k in unknowns], [(x[k], retaken[k]) for k in unknowns]


def _squared_sizes(problem: Problem, correction: Correction) -> dict[int, Value]:
    """Per unit, or relative to a larger nominal value."""
    scales = np.fmax(np.abs(problem.nominal_start), 1.0)
    scales[problem.angles] = 1.0
    return {k: (change / scales[k]) ** 2 for k, change in correction.items()}
