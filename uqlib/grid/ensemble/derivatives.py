"""Exact sparse Jacobians of recorded expressions, by the chain rule."""

from uqlib.grid.ensemble import symbols as s
from uqlib.grid.ensemble.symbols import Graph, Symbol, Value

Gradient = dict[int, Value]  # a variable's number -> the partial derivative, where that is not 0

# Current limits take the root of exactly 0, where the slope is infinite. Chosen as ANDES's Newton tolerance.
SMALLEST_ROOT = 1e-4


class Differentiator:
    """Gradients with respect to the given leaves. Shared expressions are differentiated once."""

    def __init__(self, graph: Graph, variables: list[Symbol]) -> None:
        self.graph = graph
        self.known: dict[int, Gradient] = {leaf.node: {number: 1.0} for number, leaf in enumerate(variables)}

    def __call__(self, value: Value) -> Gradient:
        scale, root = s.operand(value)
        waiting = [root]
        while waiting:
            node = waiting.pop()
            if node in self.known:
                continue
            missing = [operand for operand in self.graph.inputs(node) if operand not in self.known]
            if missing:
                waiting += [node, *missing]
            else:
                self.known[node] = self._chain(node)
        return {variable: scale * slope for variable, slope in self.known[root].items()}

    def _chain(self, number: int) -> Gradient:
        operation, scales = self.graph.nodes[number][0], self.graph.scales(number)
        inner = [self.known[operand] for operand in self.graph.inputs(number)]
        if operation == s.POSITIVE or not any(inner):
            return {}
        operands = self.graph.operands(number)
        total: Gradient = {}
        if operation == s.SELECT:
            _, a, b = inner
            for variable in a | b:
                branches = scales[1] * a.get(variable, 0.0), scales[2] * b.get(variable, 0.0)
                total[variable] = s.where(operands[0], *branches)
        else:
            slopes = _slopes(operation, Symbol(self.graph, 1.0, number), operands)
            for slope, scale, gradient in zip(slopes, scales, inner, strict=True):
                factor = slope * scale
                for variable, partial in gradient.items():
                    term = factor * partial
                    total[variable] = total[variable] + term if variable in total else term
        return {variable: partial for variable, partial in total.items() if not s.is_zero(partial)}


def _slopes(operation: int, result: Symbol, operands: list[Value]) -> list[Value]:
    x, y = operands[0], operands[-1]
    match operation:
        case s.ADD:
            return [1.0, 1.0]
        case s.MULTIPLY:
            return [y, x]
        case s.RECIPROCAL:
            return [-result * result]
        case s.SQRT:
            return [0.5 / s.where(s.less(result, SMALLEST_ROOT), SMALLEST_ROOT, result)]
        case s.SIN:
            return [s.cos(x)]
        case s.COS:
            return [-s.sin(x)]
        case s.EXP:
            return [result]
        case s.LOG:
            return [1 / x]
        case s.ARCTAN2:
            return [y / (x * x + y * y), -x / (x * x + y * y)]
    raise ValueError(f"Operation {operation} has no derivative.")
