"""A grid's equations as the engine sees them: expressions, with nothing of ANDES left."""

import numpy as np

from uqlib.grid.ensemble.symbols import Assignments, Complex, Graph, Symbol, Value

LOOSE = 1e-8  # on the diagonal of an equation that can vanish, as in ANDES

Admittances = dict[int, dict[int, Complex]]  # bus -> bus -> entry, by their positions


class Problem:
    """Variables are numbered states first. Equation k belongs to variable k."""

    def __init__(self, graph: Graph, nominal_start: np.ndarray, parameters: int) -> None:
        self.graph = graph
        self.time, self.rate = graph.leaf(), graph.leaf()  # the end of the step, and 2 / its length
        graph.never_negative.add(self.time.node)
        self.parameters = [graph.leaf() for _ in range(parameters)]
        self.commitments: list[int] = []  # the parameters that are a generator's status, 0 or 1
        self.variables = [graph.leaf() for _ in nominal_start]
        self.angles: list[int] = []  # of the buses
        self.voltages: list[int] = []
        self.loose: set[int] = set()  # variables whose equation can vanish; they then keep their value

        # ANDES's own answer at the case's own operating point.
        self.nominal_parameters: list[float] = []
        self.nominal_flow: dict[int, float] = {}
        self.nominal_start = nominal_start

        # The power flow: from `guess`, bring `flow` to 0.
        self.guess: Assignments = []
        self.flow: dict[int, Value] = {}
        self.limited_outputs: list[int] = []  # generators' reactive powers, if they may meet a limit

        # From the solved power flow to the state at time 0, where all `mismatches` should be 0.
        self.initial: Assignments = []
        self.mismatches: list[Value] = []

        # time_constant * dx/dt = equation for a state, and 0 = equation for the rest. A bus's equations leave
        # out the lines, until `reduction` adds them.
        self.equations: list[Value] = []
        self.admittances: Admittances = {}
        self.resonant: set[int] = set()  # buses at a series capacitor, whose admittances may add up to 0
        self.connect: Assignments = []  # what is worked out anew whenever a switch moves
        self.time_constants: dict[int, Value] = {}
        self.bounds: dict[int, tuple[Value | None, Value | None]] = {}  # states with anti-windup limits
        self.memory: Assignments = []  # what devices remember of each accepted step
        self.outputs: list[Value] = []  # NaN while dead
        self.rotors: list[Value] = []  # their angles

        # What events change, in the order of `schedule.default_switches`.
        self.switches: list[Symbol] = []
        self.nominal_switches: list[float] = []
        self.device_switches: list[int] = []  # those that are the status in a device's own equations
        self.dead: list[Symbol] = []  # for each bus
        self.running: dict[int, Value] = {}  # for each variable of a generating unit: 1 until it trips

    def dynamics(self) -> list[Value]:
        """Every expression that a step needs, but for the outputs."""
        limits = [bound for pair in self.bounds.values() for bound in pair]
        remembered = [value for _, value in self.memory]
        return [*self.equations, *self.time_constants.values(), *limits, *remembered, *self.rotors]
