"""The voltages stored in a PSS/E file: whether they solve its network, and what they leave over."""

import cmath
from collections import defaultdict
from typing import Any

LOAD_BUS, GENERATOR_BUS, SWING_BUS, ISOLATED_BUS = 1, 2, 3, 4  # PSS/E's IDE
TIE_REACTANCE = 1e-6  # per unit, in place of zero: 10 p.u. through it move a voltage by a file's last digit
BALANCE_MVA = 1.0  # a bus balances within this (ten times PSS/E's default tolerance) and the rounding
VOLTAGE_ROUNDING = 1e-4  # per unit or radians: covers four decimals, and hundredths of a degree
MOST_UNBALANCED = 0.05  # of the nodes. Chosen: public files have under 2% if solved, and over 10% if not.
EDITED_NODES = 2  # so many may be out of balance in a small file too, as after the edit of one record


class StoredSolution:
    """The balance of power at each node, which is a bus with any that zero impedances tie to it."""

    def __init__(
        self,
        buses: dict[int, dict[str, Any]],
        nodes: dict[int, int],
        lines: list[dict[str, Any]],
        loads: list[dict[str, Any]],
        shunts: list[dict[str, Any]],
        mva: float,
    ) -> None:
        self.unbalanced: dict[int, float] = {}  # by how much, once judged
        self._nodes = nodes
        self._is_flat = len({bus["a0"] for bus in buses.values()}) == 1  # a first guess, even if it balances
        self._surplus: dict[int, complex] = defaultdict(complex)
        self._tolerance: dict[int, float] = defaultdict(lambda: BALANCE_MVA / mva)
        voltages = {number: cmath.rect(bus["v0"], bus["a0"]) for number, bus in buses.items()}
        for load in loads:
            self.inject(load["bus"], -load["u"] * complex(load["p0"], load["q0"]))
        for shunt in shunts:
            admittance = shunt["u"] * complex(shunt["g"], shunt["b"])
            self.inject(shunt["bus"], -(abs(voltages[shunt["bus"]]) ** 2) * admittance.conjugate())
        for line in lines:
            if line["u"]:
                self._add_line(line, voltages)

    def _add_line(self, line: dict[str, Any], voltages: dict[int, complex]) -> None:
        first, second = line["bus1"], line["bus2"]
        inner = voltages[first] / cmath.rect(line.get("tap", 1.0), line.get("phi", 0.0))
        is_tie = self._nodes[first] == self._nodes[second] and not line["trans"]
        series = 0j if is_tie else 1 / complex(line["r"], line["x"])
        for end, bus, near, far in (
            (1, first, inner, voltages[second]),
            (2, second, voltages[second], inner),
        ):
            shunt = complex(line.get(f"g{end}", 0), line.get(f"b{end}", 0) + line.get("b", 0) / 2)
            self.inject(bus, -near * (shunt * near + series * (near - far)).conjugate())
            self._tolerance[self._nodes[bus]] += VOLTAGE_ROUNDING * abs(series)

    def inject(self, bus: int, power: complex) -> None:
        self._surplus[self._nodes[bus]] += power

    def imbalance(self, bus: int) -> complex:
        """The power that enters the bus's node and does not leave it; or 0, if rounding explains it."""
        node = self._nodes[bus]
        surplus, tolerance = self._surplus[node], self._tolerance[node]
        return complex(*(part if abs(part) > tolerance else 0.0 for part in (surplus.real, surplus.imag)))

    def take_surplus(self, bus: int) -> complex:
        return self._surplus.pop(self._nodes[bus], 0j)

    def judge(self, free_active: list[int], free_reactive: list[int]) -> None:
        """Find the nodes out of balance. At these buses, the power flow is free to find the power."""
        active, reactive = ({self._nodes[bus] for bus in buses} for buses in (free_active, free_reactive))
        for node in list(self._surplus):
            left = self.imbalance(node)
            if size := abs(complex(0 if node in active else left.real, 0 if node in reactive else left.imag)):
                self.unbalanced[node] = size

    @property
    def is_solved(self) -> bool:
        """Or nearly: files often hold a few records that were edited after the solution."""
        nodes = len(self._tolerance)
        allowed = max(MOST_UNBALANCED * nodes, min(EDITED_NODES, nodes / 2))
        return not self._is_flat and len(self.unbalanced) <= allowed
