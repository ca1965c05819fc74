"""Arithmetic that records itself.

A value is a plain number where all samples agree, and a `Symbol` where they may not. Running ordinary
Python on such values leaves a graph of just the work that differs between samples: constants fold, and
an expression that was built before is found again.
"""

from collections.abc import Callable, Iterable
from operator import add, mul
from typing import Any

import numpy as np

LEAF, ADD, MULTIPLY, RECIPROCAL, SQRT, SIN, COS, EXP, LOG, POSITIVE, SELECT, ARCTAN2, PEAK = range(13)
DOT = 13  # a sum of products. The tape has no such operation, as its ADD is one.
ONE = 0  # the node that holds 1, so that a constant c is the operand (c, ONE)

Value = Any  # a number, a Symbol or a Complex
Assignments = list[tuple["Symbol", Value]]  # new values for leaves, all taken from the old ones


class Graph:
    """Nodes `(operation, scale, node, scale, node, ...)`, each after its operands."""

    def __init__(self) -> None:
        self.nodes: list[tuple] = [(LEAF,)]
        self.numbers: dict[tuple, int] = {}
        self.never_negative: set[int] = set()

    def leaf(self) -> Symbol:
        """A stored quantity, with one value for each sample."""
        self.nodes.append((LEAF,))
        return Symbol(self, 1.0, len(self.nodes) - 1)

    def find(self, node: tuple, scale: float = 1.0) -> Symbol:
        number = self.numbers.setdefault(node, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
        return Symbol(self, scale, number)

    def inputs(self, number: int) -> tuple[int, ...]:
        """The nodes that a node is computed from."""
        return self.nodes[number][2::2]

    def scales(self, number: int) -> tuple[float, ...]:
        """The constant on each of its inputs."""
        return self.nodes[number][1::2]

    def operands(self, number: int) -> list[Value]:
        pairs = zip(self.scales(number), self.inputs(number), strict=True)
        return [scale if operand == ONE else Symbol(self, scale, operand) for scale, operand in pairs]

    def leaves(self, values: Iterable[Value]) -> set[int]:
        """The leaves that these values depend on, those behind a flag included."""
        seen, waiting = set(), [value.node for value in values if varies(value)]
        while waiting:
            if (node := waiting.pop()) not in seen:
                seen.add(node)
                waiting += self.inputs(node)
        return {node for node in seen if self.nodes[node][0] == LEAF}


class _Arithmetic:
    """What follows from addition, multiplication and the reciprocal."""

    __slots__ = ()
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to us

    def __radd__(self: Value, other: Value) -> Value:
        return self + other

    def __rmul__(self: Value, other: Value) -> Value:
        return self * other

    def __neg__(self: Value) -> Value:
        return self * -1.0

    def __sub__(self: Value, other: Value) -> Value:
        return self + -other

    def __rsub__(self: Value, other: Value) -> Value:
        return -self + other

    def __truediv__(self: Value, other: Value) -> Value:
        return self * reciprocal(other)

    def __rtruediv__(self: Value, other: Value) -> Value:
        return reciprocal(self) * other

    def __pow__(self: Value, power: Value) -> Value:
        if isinstance(power, Symbol) or not float(2 * power).is_integer():
            return exp(power * log(self))
        product = 1.0 if float(power).is_integer() else sqrt(self)
        for _ in range(int(abs(power))):
            product = product * self
        return product if power >= 0 else reciprocal(product)

    def __rpow__(self: Value, base: Value) -> Value:
        return exp(self * log(base))


class Symbol(_Arithmetic):
    """A constant times a node. Carrying the constant outside makes scaling free."""

    __slots__ = ("graph", "node", "scale")

    def __init__(self, graph: Graph, scale: float, node: int) -> None:
        self.graph, self.scale, self.node = graph, scale, node

    def __add__(self, other: Value) -> Value:
        if type(other) is Symbol:
            if other.node == self.node:
                return Symbol(self.graph, 1.0, self.node) * (self.scale + other.scale)
            first, second = (self, other) if self.node < other.node else (other, self)
            scale, node = first.scale, first.node
        elif isinstance(other, complex | Complex):
            return Complex(self, 0.0) + other
        elif other == 0:
            return self
        else:
            scale, node, second = float(other), ONE, self
        sign = -1.0 if scale < 0 else 1.0  # a - b and b - a share a node
        return self.graph.find((ADD, sign * scale, node, sign * second.scale, second.node), sign)

    def __mul__(self, other: Value) -> Value:
        if type(other) is Symbol:
            first, second = (self.node, other.node) if self.node < other.node else (other.node, self.node)
            return self.graph.find((MULTIPLY, 1.0, first, 1.0, second), self.scale * other.scale)
        if isinstance(other, complex | Complex):
            return Complex(self, 0.0) * other
        return Symbol(self.graph, self.scale * float(other), self.node) if other != 0 else np.float64(0)


class Complex(_Arithmetic):
    """A complex number whose parts are values."""

    __slots__ = ("imag", "real")

    def __init__(self, real: Value, imag: Value) -> None:
        self.real, self.imag = real, imag

    def __add__(self, other: Value) -> Complex:
        return Complex(self.real + real(other), self.imag + imag(other))

    def __mul__(self, other: Value) -> Complex:
        a, b, c, d = self.real, self.imag, real(other), imag(other)
        return Complex(a * c - b * d, a * d + b * c)


class Store:
    """Turns expressions into stored quantities, so that one routine works them out and others read them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._leaves: dict[int, Symbol] = {}

    def __call__(self, value: Value) -> Value:
        if type(value) is Complex:
            return Complex(self(value.real), self(value.imag))
        if not varies(value):
            return value
        if value.node not in self._leaves:
            self._leaves[value.node] = self._graph.leaf()
        return value.scale * self._leaves[value.node]

    def assignments(self) -> Assignments:
        return [(leaf, Symbol(self._graph, 1.0, node)) for node, leaf in self._leaves.items()]


class Substitution:
    """Rewrites values with each defined leaf replaced. A definition may read others, but not in a loop."""

    def __init__(self, graph: Graph, definitions: Assignments) -> None:
        self._graph = graph
        self._definitions = {leaf.node: value for leaf, value in definitions}
        self._rewritten: dict[int, Value] = {}

    def __call__(self, value: Value) -> Value:
        waiting = [value.node] if varies(value) else []
        while waiting:
            if (node := waiting.pop()) in self._rewritten:
                continue
            defined = node in self._definitions
            parts = [self._definitions[node]] if defined else self._graph.operands(node)
            if missing := [part.node for part in parts if varies(part) and part.node not in self._rewritten]:
                waiting += [node, *missing]
            elif parts:
                operation = _OPERATIONS[self._graph.nodes[node][0]]
                self._rewritten[node] = operation(*map(self._known, parts))
            else:
                self._rewritten[node] = Symbol(self._graph, 1.0, node)
        return self._known(value)

    def _known(self, value: Value) -> Value:
        return value.scale * self._rewritten[value.node] if varies(value) else value


def varies(value: Value) -> bool:
    return isinstance(value, _Arithmetic)


def operand(value: Value) -> tuple[float, int]:
    """A real value as (scale, node). Two values are the same expression if these agree."""
    return (value.scale, value.node) if type(value) is Symbol else (float(value), ONE)


def is_zero(value: Value) -> bool:
    return not varies(value) and value == 0


def _record(operation: int, on_numbers: Callable[..., Any], *values: Value) -> Value:
    graph = next((value.graph for value in values if varies(value)), None)
    if graph is None:
        return on_numbers(*values)
    return graph.find((operation, *(part for value in values for part in operand(value))))


def minus_products(start: Value, factors: list[Value]) -> Value:
    """start - factors[0] * factors[1] - factors[2] * factors[3] - ..., with no derivative.

    It is one node, since a node for each product and each sum would take gigabytes on a large grid.
    """
    graph = None
    parts: list[float] = []
    for first, second in zip(factors[::2], factors[1::2], strict=True):
        if not (varies(first) or varies(second)):
            start = start - first * second
        elif not (is_zero(first) or is_zero(second)):
            graph = first.graph if varies(first) else second.graph
            (first_scale, first_node), (second_scale, second_node) = operand(first), operand(second)
            parts += -first_scale * second_scale, first_node, 1.0, second_node
    if graph is None:
        return start
    if not is_zero(start):
        parts += *operand(start), 1.0, ONE
    graph.nodes.append((DOT, *parts))
    return Symbol(graph, 1.0, len(graph.nodes) - 1)


def real(z: Value) -> Value:
    return z if type(z) is Symbol else z.real


def imag(z: Value) -> Value:
    return np.float64(0) if type(z) is Symbol else z.imag


def conj(z: Value) -> Value:
    return Complex(real(z), -imag(z)) if varies(z) else np.conj(z)


def reciprocal(x: Value) -> Value:
    if type(x) is Complex:
        return conj(x) * reciprocal(x.real**2 + x.imag**2)
    return x.graph.find((RECIPROCAL, 1.0, x.node), 1 / x.scale) if varies(x) else np.divide(1.0, x)


def sqrt(z: Value) -> Value:
    return exp(log(z) / 2) if type(z) is Complex else _record(SQRT, np.sqrt, z)


def sin(x: Value) -> Value:
    return _record(SIN, np.sin, x)


def cos(x: Value) -> Value:
    return _record(COS, np.cos, x)


def exp(z: Value) -> Value:
    if type(z) is Complex:
        return Complex(cos(z.imag), sin(z.imag)) * exp(z.real)
    return _record(EXP, np.exp, z)


def log(z: Value) -> Value:
    if type(z) is Complex:
        return Complex(log(absolute(z)), arctan2(z.imag, z.real))
    return _record(LOG, np.log, z)


def arctan2(y: Value, x: Value) -> Value:
    return _record(ARCTAN2, np.arctan2, y, x)


def absolute(z: Value) -> Value:
    if type(z) is Complex:
        return sqrt(z.real**2 + z.imag**2)
    return where(less(z, 0), -z, z) if varies(z) else np.abs(z)


def peak(values: Iterable[Value]) -> Value:
    """The largest value, or NaN if any is not finite. It has no derivative."""
    return _record(PEAK, lambda *numbers: np.max(numbers), *values)


def less(a: Value, b: Value) -> Value:
    """1 where a < b, else 0."""
    if not varies(a) and not varies(b):
        return np.float64(a < b)
    if is_zero(b) and a.scale > 0 and a.node in a.graph.never_negative:
        return np.float64(0)
    return _record(POSITIVE, lambda gap: np.float64(gap > 0), b - a)


def less_equal(a: Value, b: Value) -> Value:
    return 1 - less(b, a) if varies(a) or varies(b) else np.float64(a <= b)


def equal(a: Value, b: Value) -> Value:
    return less_equal(a, b) * less_equal(b, a)


def either(a: Value, b: Value) -> Value:
    return a + b - a * b


def where(condition: Value, a: Value, b: Value) -> Value:
    """a where the condition is 1, b where it is 0. A NaN on the other side does no harm."""
    if not varies(condition):
        return a if condition else b
    return a if operand(a) == operand(b) else _record(SELECT, np.where, condition, a, b)


_OPERATIONS: dict[int, Callable[..., Value]] = {
    LEAF: lambda definition: definition,
    ADD: add,
    MULTIPLY: mul,
    RECIPROCAL: reciprocal,
    SQRT: sqrt,
    SIN: sin,
    COS: cos,
    EXP: exp,
    LOG: log,
    POSITIVE: lambda gap: less(0.0, gap),
    SELECT: where,
    ARCTAN2: arctan2,
}
