"""The Jacobians as numbers in many states of the grid, from which the order of pivots is chosen."""

from collections.abc import Iterator

import numpy as np

from uqlib.grid.ensemble import symbols as s
from uqlib.grid.ensemble.assembler import FIRST_PINNED, assemble
from uqlib.grid.ensemble.elimination import Matrix, Trials
from uqlib.grid.ensemble.interpreter import execute
from uqlib.grid.ensemble.lanes import LANES, allocate
from uqlib.grid.ensemble.layout import EVENT_STEP
from uqlib.grid.ensemble.problem import Problem
from uqlib.grid.ensemble.symbols import Assignments, Symbol
from uqlib.grid.job import Unsupported

# Chosen so that every limiter of ANDES's shipped cases is passed in some trial.
DEPARTURES = np.geomspace(1e-6, 3, LANES)  # of each lane's variables from the nominal point, per unit
VOLTAGE_FACTORS = (0.3, 1.3)
PAST_ANY_LIMIT = 1e30  # reactive power: on a limit, it is its own pivot; off it, that pivot is only small
STEPS = (1 / 30, 1 / 30, EVENT_STEP)  # seconds: the default step, and the shortest
RETRACING_TOLERANCE = 1e-6  # between our start and ANDES's, whose power flow is solved to this
GUESS_LANE = 1  # tries the power flow at its start, where an entry that is a sine may be 0
FAR_LANES = slice(LANES // 2, None)


def trial_matrices(
    problem: Problem, initial: Assignments, flow_matrix: Matrix, matrix: Matrix
) -> Iterator[Trials]:
    """Both Jacobians: near the nominal point in the first lanes, then ever further from it."""
    entries = [
        {s.operand(entry)[1]: None for row in source.values() for entry in row.values()}
        for source in (flow_matrix, matrix)
    ]
    copies = [[(problem.graph.leaf(), Symbol(problem.graph, 1.0, node)) for node in part] for part in entries]
    groups = [problem.variables, problem.parameters, problem.switches, [problem.rate]]
    groups += [[leaf for leaf, _ in part] for part in copies]
    routines = [initial, problem.guess, problem.connect, *copies]
    tape = assemble(problem.graph, routines, [leaf for group in groups for leaf in group])
    initialise, guess, connect, copy_flow_matrix, copy_matrix = range(len(routines))
    memory, every = allocate(tape.rows), np.ones(LANES, bool)
    ends = np.cumsum([len(group) for group in groups])
    x, parameters, switches, rate, *values, _ = np.split(memory[FIRST_PINNED:], ends)
    random = np.random.default_rng(0)

    def either_way(rows: np.ndarray, chosen: list[int]) -> None:
        """Put each chosen row at 0 in half of the far lanes, and at 1 in the rest."""
        states = np.tile([0.0, 1.0], (len(chosen), LANES // 4))
        rows[chosen, FAR_LANES] = random.permuted(states, axis=1)

    parameters[:] = np.array(problem.nominal_parameters)[:, None]
    either_way(parameters, problem.commitments)
    x[list(problem.nominal_flow)] = np.array(list(problem.nominal_flow.values()))[:, None]
    flow_solution = x.copy()
    execute(tape, guess, memory, np.arange(LANES) == GUESS_LANE)
    x[problem.limited_outputs] = PAST_ANY_LIMIT
    execute(tape, copy_flow_matrix, memory, every)
    x[:] = flow_solution
    execute(tape, initialise, memory, every)
    tolerances = {"rtol": RETRACING_TOLERANCE, "atol": RETRACING_TOLERANCE}
    if not np.allclose(x[:, 0], problem.nominal_start, **tolerances, equal_nan=True):
        raise Unsupported("the case's initialisation could not be retraced")

    network = x[problem.angles + problem.voltages]
    x += random.standard_normal(x.shape) * DEPARTURES
    x[problem.angles + problem.voltages] = network
    x[problem.voltages, FAR_LANES] *= random.uniform(*VOLTAGE_FACTORS, LANES // 2)
    switches[:] = np.array(problem.nominal_switches)[:, None]
    either_way(switches, problem.device_switches)
    rate[:] = 2 / np.resize(STEPS, LANES)
    execute(tape, connect, memory, every)
    execute(tape, copy_matrix, memory, every)

    for source, nodes, numbers in zip((flow_matrix, matrix), entries, values, strict=True):
        by_node = dict(zip(nodes, numbers, strict=True))
        yield {
            k: {column: s.operand(entry)[0] * by_node[s.operand(entry)[1]] for column, entry in row.items()}
            for k, row in source.items()
        }
