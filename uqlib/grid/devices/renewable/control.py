"""The blocks of WECC's diagrams, written so that every step of an implicit method has a solution.

Whatever switches (a voltage dip, a frozen state, a timer) reads the last accepted step, never a Newton
iterate. Everything else is continuous in the unknowns.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from andes.core import Limiter, Model
from andes.core.service import VarService

from uqlib.grid.devices.diagram import Diagram, choose, highest, lowest, ramp
from uqlib.grid.devices.record import DyrRecord

SHORTEST_LAG = 0.005  # s, chosen: about the step of an explicit program, which delays a signal as much
LEAST_VOLTAGE = 0.01  # p.u.: WECC's floor on a voltage that divides
UNLIMITED = 1e6  # p.u.: stands for a limit that a record switches off
FREEZING = 0.1  # p.u., chosen: a jump this far into a dip freezes the states at once
ROUNDING = 0.01  # of a limit on current, chosen: its circle is rounded over this width, to have a slope
NARROWEST = 1e-3  # p.u., chosen: a curve's vertical segment gets this width


def current_left(most: str, other: str, has_priority: str) -> str:
    """The current that has priority may take all of `most`, and the other what is left of the circle."""
    square = f"{most}**2 - {other}**2"
    left = f"({square}) / sqrt({square} + ({ROUNDING} * {most})**2)"
    return f"{has_priority} * {most} + (1 - {has_priority}) * {choose(f'{square} > 0', left, '0')}"


def ordered(record: DyrRecord, model: str, pairs: str) -> dict[str, Any]:
    """A record's values. `pairs` names limits, as "lower<upper ...", which must be in that order."""
    values = dict(record.values)
    for lower, upper in (pair.split("<") for pair in pairs.split()):
        if values[lower] > values[upper]:
            record.depart(f"{model}.{upper}", f"{upper} is below {lower}, and the two would be swapped")
            values[lower], values[upper] = values[upper], values[lower]
    return values


class Previous(VarService):
    """The value that the model's quantity `source` had at the last accepted step."""

    def __init__(self, source: str) -> None:
        super().__init__(v_numeric=self.check)
        self.source, self.time = source, 0.0
        self.accepted = self.latest = np.zeros(0)

    def check(self, dae_t: float, **quantities: Any) -> np.ndarray:
        """ANDES evaluates a step's solution last, and moves on in time only once it has accepted it."""
        now = np.full(self.owner.n, dae_t if self.source == "dae_t" else quantities[self.source], float)
        if dae_t <= 0:
            self.accepted = now
        elif dae_t > self.time:
            self.accepted = self.latest
        self.latest, self.time = now, float(dae_t)
        return self.accepted


class Control(Diagram):
    """A diagram whose limits nest many deep. Each is a pair of flags, worked out in order, and adds no
    unknown. The flags are set only after the start, so no starting value may read a limited signal.
    """

    def __init__(self, system: Any, config: Any, group: str) -> None:
        Model.__init__(self, system, config)
        self.group, self.flags.tds = group, True
        self.add_parameters()

    def s_update_var(self) -> None:
        """ANDES would update what is remembered only after the flags that read it."""
        for part in self.services_var.values():
            if isinstance(part, Previous):
                part.v[:] = part.check(**self.get_inputs())
        super().s_update_var()

    def flag(self, name: str, condition: str) -> str:
        setattr(self, name, VarService(f"Indicator({condition})"))
        return name

    def previous(self, name: str, source: str) -> str:
        setattr(self, name, Previous(source))
        return name

    def latched(self, name: str, expression: str, flag: str) -> str:
        """The expression's value at the last accepted step at which `flag` was 1; 0 before the first."""
        self.previous(name, f"{name}_next")
        setattr(self, f"{name}_next", VarService(f"{flag} * ({expression}) + (1 - {flag}) * {name}"))
        return name

    def floored_time(self, time: str) -> str:
        """A lag that freezes, or whose rate is limited, needs a time constant above zero."""
        return self.constant(f"{time}_used", highest(time, SHORTEST_LAG))

    def must_admit(self, start: str, lower: str | None, upper: str, in_use: str = "1") -> None:
        """Tell ANDES what these limits bound at the start, so that it reports a breach or moves them."""
        name = self.variable(f"{upper}_start", f"{in_use} * ({start}) + (1 - {in_use}) * {upper}")
        variable, limits = self.algebs[name], (self.params[lower or upper], self.params[upper])
        variable.discrete = Limiter(variable, *limits, no_lower=lower is None)
        setattr(self, f"{upper}_lim", variable.discrete)

    def least_power(self, limit: str, start: str) -> str:
        """A lower limit on power or torque. It yields to a lower start, as hours without wind are common."""
        return self.constant(f"{limit}_used", lowest(limit, start))

    def limited(self, name: str, x: str, lower: object = None, upper: object = None, info: str = "") -> str:
        above = "0" if upper is None else self.flag(f"{name}_zu", f"{x} > {upper}")
        below = "0" if lower is None else self.flag(f"{name}_zl", f"{x} < {lower}")
        inside = f"(1 - {above} - {below}) * ({x})"
        return self.signal(name, f"{inside} + {above} * ({upper or 0}) + {below} * ({lower or 0})", info)

    def deadband(self, name: str, x: str, lower: str, upper: str) -> str:
        """Files give the band's edges with either sign."""
        above = self.flag(f"{name}_zu", f"{x} > abs({upper})")
        below = self.flag(f"{name}_zl", f"{x} < -abs({lower})")
        return self.signal(name, f"{above} * ({x} - abs({upper})) + {below} * ({x} + abs({lower}))")

    def slowed(self, name: str, rate: str, output: str, limits: Sequence[str]) -> str:
        """A non-windup limit: the rate falls to 0, within `SHORTEST_LAG`, as `output` nears a limit."""
        slowest, fastest = (f"({limit} - {output}) / {SHORTEST_LAG}" for limit in limits)
        return self.limited(name, rate, slowest, fastest)

    def regulator(
        self,
        name: str,
        error: str,
        gains: Sequence[str],
        limits: Sequence[str],
        start: str,
        frozen: str = "0",
    ) -> str:
        """A proportional-integral regulator whose integrator stops once the output is on a limit."""
        (proportional, integral), (lower, upper) = gains, limits
        output = self.limited(f"{name}_y", f"{proportional} * ({error}) + {name}_xi", lower, upper)
        rate = self.slowed(f"{name}_rate", f"{integral} * ({error})", output, limits)
        self.integrator(f"{name}_xi", f"(1 - {frozen}) * {rate}", start, info="Integrator")
        return output

    def curve(self, points: Sequence[tuple[str, str]], x: str, default: object) -> str:
        """An expression for the broken line through the points, level beyond them. Zeros at the table's end
        are unused points, and a table whose ordinates are all zero gives `default`."""
        first = points[0][1]
        if not hasattr(self, f"{first}_used"):
            given = " + ".join(f"abs({y})" for _, y in points)
            self.constant(f"{first}_used", f"Piecewise(({first}, {given} > 0), ({default}, True))")
            for k, ((x0, y0), (x1, y1)) in enumerate(pairwise(points), 1):
                rest = " + ".join(f"abs({number})" for point in points[k:] for number in point)
                self.constant(f"{y1}_rise", f"Indicator({rest} > 0) * ({y1} - {y0})")
                self.constant(f"{y1}_width", highest(f"{x1} - {x0}", NARROWEST))
        segments = [f"{y1}_rise * {ramp(x, x0, f'{y1}_width')}" for (x0, _), (_, y1) in pairwise(points)]
        return " + ".join([f"{first}_used", *segments])

    def while_charged(self, state: str) -> tuple[str, str]:
        """A battery's limits on its active current, as its state of charge lies between SOCmin and SOCmax."""
        self.states[state].check_init = False  # it moves while the rest stands still
        charge = self.previous("SOC_before", state)
        has_room = self.flag("has_room", f"{charge} < SOCmax")
        has_charge = self.flag("has_charge", f"{charge} > SOCmin")
        return f"-{has_room} * Ipmax", f"{has_charge} * Ipmax"

    def voltage_dip(self) -> str:
        """`Volt_dip` is 1 after a step that ended with `v` below `Vdip` or above `Vup`.

        Returns the signal that freezes states. It also rises within the step in which the voltage jumps, as
        a rate that divides by a fault's voltage would otherwise be integrated for that step.
        """
        self.outside = VarService("1 - Indicator(v >= Vdip) * Indicator(v <= Vup)")
        self.previous("Volt_dip", "outside")
        below, above = ramp("-v", "-Vdip", FREEZING), ramp("v", "Vup", FREEZING)
        return self.signal("frozen", f"1 - (1 - Volt_dip) * (1 - {below}) * (1 - {above})")
