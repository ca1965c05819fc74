"""A problem recorded as the routines that `stepping` calls."""

from typing import NamedTuple

import numpy as np

from uqlib.grid.ensemble import newton
from uqlib.grid.ensemble import symbols as s
from uqlib.grid.ensemble.assembler import assemble
from uqlib.grid.ensemble.derivatives import Differentiator
from uqlib.grid.ensemble.elimination import prune
from uqlib.grid.ensemble.interpreter import Tape
from uqlib.grid.ensemble.layout import HISTORY, Routine
from uqlib.grid.ensemble.problem import Problem
from uqlib.grid.ensemble.reduction import reduced
from uqlib.grid.ensemble.trapezoid import Trapezoid
from uqlib.grid.ensemble.trials import trial_matrices


class Program(NamedTuple):
    """A tape whose pinned rows are those that `layout` names."""

    tape: Tape
    first_parameter: int  # counted from the first output's row
    nominal_parameters: np.ndarray


def record(whole: Problem) -> Program:
    problem, leaf = reduced(whole), whole.graph.leaf
    share, size, network_size, weights = leaf(), leaf(), leaf(), [leaf() for _ in range(HISTORY)]
    observed = [(leaf(), value) for value in (*problem.outputs, *problem.rotors)]

    gradient, rule = Differentiator(problem.graph, problem.variables), Trapezoid(problem)
    buses = {*problem.angles, *problem.voltages}
    read = problem.graph.leaves(value for _, value in (*observed, *problem.memory))
    watched = {k for k, variable in enumerate(problem.variables) if variable.node in read}
    flow_matrix = newton.jacobian(whole, whole.flow, gradient)
    matrix = prune(newton.jacobian(problem, rule.residuals, gradient), buses | watched)
    newton.balance_currents(problem, matrix, rule.residuals)
    initial = [*problem.initial, *rule.initial]
    flow_trials, trials = trial_matrices(problem, initial, flow_matrix, matrix)
    # With the devices eliminated first, what is left is like an admittance matrix with their Norton
    # equivalents. Its diagonal makes sound pivots whichever lines are open and wherever a fault is.
    factor_flow, flow_correction = newton.factor_and_solve(
        whole, whole.flow, flow_matrix, flow_trials, last={*whole.angles, *whole.voltages}
    )
    factor, correction = newton.factor_and_solve(problem, rule.residuals, matrix, trials, last=buses)
    mark, retake = newton.retake_as_phasors(problem, list(correction), rule.last, share)

    routines = rule.history(list(correction), matrix, weights, share) | {
        Routine.GUESS: problem.guess,
        Routine.FACTOR_FLOW: factor_flow,
        Routine.CORRECT_FLOW: newton.correct_flow(whole, flow_correction, size),
        Routine.INITIALISE: [*initial, (size, s.peak(x * x for x in problem.mismatches))],
        Routine.CONNECT: problem.connect,
        Routine.FACTOR: factor,
        Routine.CORRECT: newton.correct_step(problem, correction, size, network_size),
        Routine.MARK: mark,
        Routine.RETAKE: retake,
        Routine.OBSERVE: observed,
    }
    # Assembling needs the most memory, and none of these.
    del gradient, flow_matrix, matrix, flow_trials, trials
    problem.graph.numbers.clear()
    pinned = [problem.time, problem.rate, share, size, network_size, *weights]
    pinned += [*(row for row, _ in observed), *problem.switches, *problem.parameters]
    return Program(
        assemble(problem.graph, [routines[number] for number in range(Routine.KEEP + HISTORY)], pinned),
        len(observed) + len(problem.switches),
        np.array(problem.nominal_parameters, float),
    )
