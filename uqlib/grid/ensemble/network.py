"""The network's equations, and Kron's reduction of the buses at which they are linear."""

import heapq
from collections.abc import Iterator
from itertools import combinations, product

from uqlib.grid.ensemble import symbols as s
from uqlib.grid.ensemble.problem import Admittances, Problem
from uqlib.grid.ensemble.symbols import Complex, Store, Symbol, Value

MOST_ADDED_BRANCHES = 4  # by a bus's removal, beyond those that go with it. Chosen: a bus costs as much.
FLOATING = 1e-100  # beside a squared admittance, so that a bus with nothing connected does not divide by 0


def add_flows(problem: Problem, matrix: Admittances, values: list[Value], balances: list[Value]) -> None:
    """Add the power that each bus of the matrix sends into the network, V conj(Y V), to its balances."""
    phasors = {bus: _phasor(problem, values, bus) for bus in matrix}
    for bus, row in matrix.items():
        angle, voltage = problem.angles[bus], problem.voltages[bus]
        current = sum(entry * phasors[other] for other, entry in row.items() if other != bus)
        power = phasors[bus] * s.conj(current) + s.conj(row[bus]) * values[voltage] ** 2
        balances[angle] += power.real
        balances[voltage] += power.imag


def reduce_network(problem: Problem) -> dict[int, Value]:
    """Add the network to the problem's equations, without the buses that have only impedances on them.

    The reduced matrix is stored by `problem.connect`. Returns the removed buses' voltage magnitudes, by
    variable, in terms of the buses that are left.
    """
    x, store = problem.variables, Store(problem.graph)
    matrix = {bus: dict(row) for bus, row in problem.admittances.items()}
    linear = _absorb_impedances(problem, matrix)
    # Outputs may read a removed bus's magnitude, but not its angle, which has to count whole turns.
    read, shown = problem.graph.leaves(problem.dynamics()), problem.graph.leaves(problem.outputs)
    removable = {
        bus
        for bus in linear - problem.resonant
        if read.isdisjoint((x[problem.angles[bus]].node, x[problem.voltages[bus]].node))
        and x[problem.angles[bus]].node not in shown
    }
    shares = {bus: _eliminate(matrix, bus) for bus in _least_connected(matrix, removable)}
    matrix = {bus: {other: store(entry) for other, entry in row.items()} for bus, row in matrix.items()}
    add_flows(problem, matrix, x, problem.equations)

    phasors = {bus: _phasor(problem, x, bus) for bus in matrix}
    for bus in reversed(shares):
        terms = (store(share) * phasors[other] for other, share in shares[bus].items())
        phasors[bus] = sum(terms, Complex(0.0, 0.0))
    magnitudes = {problem.voltages[bus]: s.absolute(phasors[bus]) for bus in shares}
    problem.connect = store.assignments()
    problem.angles = [problem.angles[bus] for bus in matrix]
    problem.voltages = [problem.voltages[bus] for bus in matrix]
    problem.dead = [problem.dead[bus] for bus in matrix]
    return magnitudes


def _phasor(problem: Problem, values: list[Value], bus: int) -> Complex:
    angle = values[problem.angles[bus]]
    return Complex(s.cos(angle), s.sin(angle)) * values[problem.voltages[bus]]


def _absorb_impedances(problem: Problem, matrix: Admittances) -> set[int]:
    """Move a bus's devices into the matrix if all draw power as the voltage squared. Returns those buses."""
    moving = [*problem.variables, problem.time, problem.rate, *(leaf for leaf, _ in problem.memory)]
    changing, linear = {leaf.node for leaf in moving}, set()
    for bus, (angle, voltage) in enumerate(zip(problem.angles, problem.voltages, strict=True)):
        powers = problem.equations[angle], problem.equations[voltage]
        try:
            parts = [_monomial(power, problem.variables[voltage], changing) for power in powers]
        except _NotMonomial:
            continue
        if all(degree == 2 or s.is_zero(coefficient) for coefficient, degree in parts):
            matrix[bus][bus] += Complex(parts[0][0], -parts[1][0])
            problem.equations[angle] = problem.equations[voltage] = 0.0
            linear.add(bus)
    return linear


class _NotMonomial(Exception):
    pass


def _monomial(value: Value, variable: Symbol, changing: set[int]) -> tuple[Value, int]:
    """(c, n) such that the value is c * variable**n, where c reads none of the `changing` leaves."""
    graph = variable.graph
    if changing.isdisjoint(graph.leaves([value])):
        return value, 0
    if value.node == variable.node:
        return value.scale, 1
    operation = graph.nodes[value.node][0]
    if operation in (s.ADD, s.MULTIPLY):
        (a, m), (b, n) = (_monomial(part, variable, changing) for part in graph.operands(value.node))
        if operation == s.MULTIPLY:
            return value.scale * a * b, m + n
        if m == n:
            return value.scale * (a + b), n
    raise _NotMonomial


def _least_connected(matrix: Admittances, candidates: set[int]) -> Iterator[int]:
    """The buses that are worth removing, each judged on the matrix as the caller has left it."""

    def added_branches(bus: int) -> int:
        neighbours = matrix[bus].keys() - {bus}
        return sum(j not in matrix[i] for i, j in combinations(neighbours, 2)) - len(neighbours)

    queue = sorted((added_branches(bus), bus) for bus in candidates)
    while queue:
        promised, bus = heapq.heappop(queue)
        if promised <= MOST_ADDED_BRANCHES and bus in matrix and promised == added_branches(bus):
            neighbours = matrix[bus].keys() - {bus}
            yield bus
            for other in neighbours & candidates:
                heapq.heappush(queue, (added_branches(other), other))
        elif bus in matrix and added_branches(bus) < promised:
            heapq.heappush(queue, (added_branches(bus), bus))


def _eliminate(matrix: Admittances, bus: int) -> dict[int, Complex]:
    """Take a bus out of the matrix. Returns its voltage as shares of its neighbours'."""
    row = matrix.pop(bus)
    own = row.pop(bus)
    impedance = s.conj(own) / (own.real**2 + own.imag**2 + FLOATING)
    column = {other: matrix[other].pop(bus) for other in row}
    for i, j in product(row, repeat=2):
        matrix[i][j] = matrix[i].get(j, 0.0) - column[i] * row[j] * impedance
    return {other: -entry * impedance for other, entry in row.items()}
