"""Fewer unknowns for Newton's method: what an equation gives outright is put in its variable's place."""

from copy import copy

from uqlib.grid.ensemble import symbols as s
from uqlib.grid.ensemble.network import reduce_network
from uqlib.grid.ensemble.problem import Problem
from uqlib.grid.ensemble.symbols import Substitution, Symbol, Value


def reduced(whole: Problem) -> Problem:
    """The same dynamics, with the network. A variable that is no longer an unknown has the equation 0."""
    problem = copy(whole)
    problem.equations = list(whole.equations)
    definitions = _explicit_variables(problem)
    for k in definitions:
        problem.equations[k] = 0.0
    definitions |= reduce_network(problem)

    put = Substitution(problem.graph, [(problem.variables[k], value) for k, value in definitions.items()])
    problem.equations = [put(value) for value in problem.equations]
    problem.outputs = [put(value) for value in problem.outputs]
    problem.rotors = [put(value) for value in problem.rotors]
    problem.memory = [(leaf, put(value)) for leaf, value in problem.memory]
    problem.time_constants = {k: put(value) for k, value in problem.time_constants.items()}
    problem.bounds = {k: (put(lower), put(upper)) for k, (lower, upper) in problem.bounds.items()}
    return problem


def _explicit_variables(problem: Problem) -> dict[int, Value]:
    """The algebraic variables whose equation is `constant * variable + rest`, solved. None reads itself,
    even by way of others: one variable of each such loop stays an unknown."""
    buses, x = {*problem.angles, *problem.voltages}, problem.variables
    solved = {}
    for k, equation in enumerate(problem.equations):
        if s.is_zero(problem.time_constants.get(k, 0.0)) and k not in buses and k not in problem.bounds:
            coefficient, rest = _separate(equation, x[k])
            if coefficient != 0:
                solved[k] = -rest / coefficient
    numbers = {x[k].node: k for k in solved}
    visited: set[int] = set()

    def visit(k: int, path: set[int]) -> None:
        visited.add(k)
        read = sorted(numbers[node] for node in problem.graph.leaves([solved[k]]) if node in numbers)
        if not path.isdisjoint(read):
            del solved[k]
            return
        for other in read:
            if other not in visited:
                visit(other, path | {other})

    for k in list(solved):
        if k not in visited:
            visit(k, {k})
    return solved


def _separate(value: Value, variable: Symbol) -> tuple[float, Value]:
    """A sum as the constant on its term in this variable, and the rest."""
    if s.varies(value) and value.node == variable.node:
        return value.scale, 0.0
    if s.varies(value) and value.graph.nodes[value.node][0] == s.ADD:
        (a, first), (b, second) = (_separate(part, variable) for part in value.graph.operands(value.node))
        if a or b:
            return value.scale * (a + b), value.scale * (first + second)
    return 0.0, value
