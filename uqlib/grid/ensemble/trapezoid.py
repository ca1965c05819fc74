"""The trapezoidal rule, and the routines that keep accepted points and start each step from them."""

from collections import defaultdict

from uqlib.grid.ensemble import symbols as s
from uqlib.grid.ensemble.elimination import Matrix
from uqlib.grid.ensemble.layout import Routine
from uqlib.grid.ensemble.problem import LOOSE, Problem
from uqlib.grid.ensemble.symbols import Assignments, Symbol, Value

# Per unit. A dead bus is tied to a voltage of 1 through this admittance, far above any load's, so that its
# devices' equations stay regular and no pivot changes. Its outputs are masked.
DEAD_BUS_TIE = 1e4


class Trapezoid:
    """The equations of one step, from the last accepted point to `problem.time`."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.last = [problem.graph.leaf() for _ in problem.variables]
        self.initial: Assignments = []
        self.slopes: Assignments = []
        self.residuals = {k: self._residual(k, equation) for k, equation in enumerate(problem.equations)}
        x = problem.variables
        for angle, voltage, dead in zip(problem.angles, problem.voltages, problem.dead, strict=True):
            tie = DEAD_BUS_TIE * dead
            self.residuals[angle] += tie * x[angle] - tie * self.last[angle]
            self.residuals[voltage] += tie * x[voltage] - tie

    def _residual(self, k: int, equation: Value) -> Value:
        problem = self.problem
        if k not in problem.time_constants:
            return equation
        x, step_gain = problem.variables[k], problem.rate * problem.time_constants[k]  # 2 T / h
        last_slope, instant = problem.graph.leaf(), s.is_zero(step_gain)
        slope = step_gain * (x - self.last[k]) - (0.0 if instant else last_slope)
        residual = free = slope - equation
        # A state is held where the free step would end past its limit. Unlike a test of the iterate alone,
        # that keeps the residual continuous, so Newton's method does not chatter.
        for bound, outward in zip(problem.bounds.get(k, (None, None)), (-1, 1), strict=True):
            if bound is not None:
                gap = (step_gain + 1) * (x - bound)
                held = s.less_equal(outward * free, outward * gap)
                held *= 1.0 if instant else s.less_equal(0.0, outward * equation)
                residual, slope = s.where(held, gap, residual), s.where(held, 0.0, slope)
        self.initial.append((last_slope, 0.0))
        self.slopes.append((last_slope, slope))
        return residual

    def history(
        self, unknowns: list[int], matrix: Matrix, weights: list[Symbol], share: Symbol
    ) -> dict[int, Assignments]:
        """The routines that keep accepted points, and start each step from them."""
        problem, angles = self.problem, set(self.problem.angles)
        routines: dict[int, Assignments] = defaultdict(list)
        begin, accept = routines[Routine.BEGIN], routines[Routine.ACCEPT]
        accept += [*problem.memory, *self.slopes]
        for k in unknowns:
            x, past = problem.variables[k], [problem.graph.leaf() for _ in weights]
            guess = sum(weight * point for weight, point in zip(weights, past, strict=True))
            if k in problem.loose and s.varies(diagonal := matrix.get(k, {}).get(k)):
                frozen = problem.graph.leaf()  # nothing would correct an extrapolation
                begin.append((frozen, 0.0))
                accept.append((frozen, s.less(s.absolute(diagonal), 2 * LOOSE)))
                guess = s.where(frozen, self.last[k], guess)
            begin += [(point, x) for point in (*past, self.last[k])]
            routines[Routine.PREDICT].append((x, guess))
            accept.append((self.last[k], x))
            for number, point in enumerate(past, Routine.KEEP):
                routines[number].append((point, x))
            if k not in problem.time_constants and k not in angles:
                # Constant-power loads can have a second solution at low voltage, nearer to the fault's.
                routines[Routine.REMEMBER].append((before_fault := problem.graph.leaf(), x))
                routines[Routine.RECALL].append((x, before_fault))
        for voltage, dead in zip(problem.voltages, problem.dead, strict=True):
            x = problem.variables[voltage]
            routines[Routine.RESTART].append((x, s.where(dead, 1.0, share * x)))
        return routines
