"""The blocks from which control diagrams are drawn.

Signals are expressions, as text. Each block adds its variables to the model and returns the name of its
output. A block starts at rest from its input, so each feedback loop needs one state with a `start` of its
own. An output that needs no equation is an ANDES Observable, and may use only Observables made before it.
"""

import re
from typing import Any

from andes.core import Algeb, ConstService, Model, NumParam, State
from andes.core.discrete import AntiWindup, Limiter
from andes.core.observable import Observable
from andes.core.service import VarService

# Seconds. It stands in for a zero time constant under a derivative, and for the one step's delay by which
# explicit integrators close some loops. Chosen near half the default step, where the trapezoidal rule does
# not ring.
SHORT_TIME = 0.02
NO_ZERO_ROOT = 1e-12  # under a square root, whose slope would be infinite once a unit has tripped

Bounds = tuple[str | None, str | None]  # lower and upper: a parameter, an expression, or None for no limit


def choose(condition: str, then: str, otherwise: str) -> str:
    """A condition must not itself hold a choice: make that a variable first."""
    return f"Piecewise(({then}, {condition}), ({otherwise}, True))"


def clamp(x: str, lower: str, upper: str) -> str:
    """For rates and other signals that start at zero. `Diagram.limit` also reports a start out of bounds."""
    return f"Piecewise(({lower}, ({x}) < ({lower})), ({upper}, ({x}) > ({upper})), ({x}, True))"


def dead_band(x: str, lower: str, upper: str) -> str:
    return f"(({x}) - {clamp(x, lower, upper)})"


def lowest(first: object, *others: object) -> str:
    """A low-value gate, of constants and plain variables."""
    if not others:
        return str(first)
    return choose(" & ".join(f"(({first}) <= ({other}))" for other in others), str(first), lowest(*others))


def highest(a: object, b: object) -> str:
    """A high-value gate, of constants and plain variables."""
    return choose(f"({a}) > ({b})", str(a), str(b))


def ramp(x: str, start: object, width: object) -> str:
    """0 up to `start`, and 1 from `start + width` on."""
    return (
        f"Piecewise((0, {x} <= {start}), (({x} - ({start})) / {width}, {x} < {start} + {width}), (1, True))"
    )


class Diagram(Model):
    """A model drawn from blocks.

    Its parameters are any of ANDES's, and those of `dyr_fields` and `other_fields` that have a default, as
    in "KA=80". `properties` lists them under ANDES's properties, such as "power" for its own base.
    """

    dyr_fields = ""
    other_fields = ""
    properties: dict[str, str] = {}  # noqa: RUF012

    def add_parameters(self) -> None:
        for field in f"{self.dyr_fields} {self.other_fields}".split():
            name, _, default = field.partition("=")
            if default:
                setattr(self, name, NumParam(default=float(default)))
        for kind, names in self.properties.items():
            for name in self.params.keys() & names.split():
                self.params[name].property[kind] = True

    def constant(self, name: str, value: str) -> str:
        """A value worked out once, from parameters, earlier constants and other devices' starting values."""
        setattr(self, name, ConstService(v_str=value))
        return name

    def signal(self, name: str, value: str, info: str = "") -> str:
        setattr(self, name, Observable(e_str=value, info=info))
        return name

    def variable(self, name: str, value: str, info: str = "", start: str | None = None) -> str:
        """A signal with an equation of its own, as limiters, conditions and other devices need."""
        setattr(self, name, Algeb(v_str=start or value, e_str=f"{value} - {name}", info=info))
        return name

    def integrator(
        self, name: str, rate: str, start: str, time: str = "1", bounds: Bounds | None = None, info: str = ""
    ) -> str:
        """time * dy/dt = rate, with non-windup bounds. A zero `time` leaves the equation rate = 0."""
        if time in self.num_params:
            self.num_params[time].property["non_negative"] = True
        elif time != "1" and time not in self.services:
            time = self.constant(f"{name}_T", time)
        state = State(v_str=start, e_str=rate, t_const=getattr(self, time, None), info=info)
        setattr(self, name, state)
        if bounds:
            self._add_limiter(AntiWindup, name, state, bounds)
        return name

    def lag(
        self, name: str, x: str, time: str, bounds: Bounds | None = None, start: str = "", info: str = ""
    ) -> str:
        """1 / (1 + s time), with non-windup bounds."""
        return self.integrator(f"{name}_y", f"{x} - {name}_y", start or x, time, bounds, info)

    def lead_lag(self, name: str, x: str, lead: str, lag: str) -> str:
        """(1 + s lead) / (1 + s lag). As in PSS/E, a zero `lag` bypasses the block."""
        ratio = self.constant(f"{name}_ratio", choose(f"{lag} > 0", f"({lead}) / ({lag})", "1"))
        lagged = self.integrator(f"{name}_x", f"{x} - {name}_x", x, lag)
        return self.signal(f"{name}_y", f"{ratio} * ({x}) + (1 - {ratio}) * {lagged}")

    def washout(self, name: str, x: str, time: str) -> str:
        """s time / (1 + s time). As in PSS/E, a zero `time` bypasses the block."""
        active = self.constant(f"{name}_active", choose(f"{time} > 0", "1", "0"))
        lagged = self.integrator(f"{name}_x", f"{x} - {name}_x", x, time)
        return self.signal(f"{name}_y", f"{x} - {active} * {lagged}")

    def derivative(self, name: str, x: str, gain: str, time: str, info: str = "") -> str:
        """s gain / (1 + s time)."""
        time = self.nonzero_time(f"{name}_T", time)
        lagged = self.integrator(f"{name}_x", f"{x} - {name}_x", x, time)
        return self.signal(f"{name}_y", f"({gain}) / {time} * ({x} - {lagged})", info)

    def nonzero_time(self, name: str, time: str) -> str:
        return self.constant(name, choose(f"{time} > 0", time, str(SHORT_TIME)))

    def second_order(self, name: str, x: str, above: tuple[str, str], below: tuple[str, str]) -> str:
        """(1 + b1 s + b2 s²) / (1 + a1 s + a2 s²), less the terms of `above` that outrank `below`."""
        (b1, b2), (a1, a2) = above, below
        active = self.constant(f"{name}_active", choose(f"({a1})**2 + ({a2})**2 > 0", "1", "0"))
        direct = self.constant(f"{name}_direct", choose(f"{a2} > 0", f"({b2}) / ({a2})", "0"))
        level, slope = f"{name}_x", f"{name}_slope"
        self.integrator(level, f"{active} * {slope} + (1 - {active}) * ({x} - {level})", x, active)
        curvature = f"({x} - {level} - ({a1}) * {slope})"  # times a2
        self.integrator(slope, f"{active} * {curvature} - (1 - {active}) * {slope}", "0", a2)
        return self.signal(f"{name}_y", f"{level} + ({b1}) * {slope} + {direct} * {curvature}")

    def limit(self, name: str, x: str, bounds: Bounds, info: str = "") -> str:
        """A windup limit. Should the bounds cross, the lower one holds."""
        if x not in self.states and x not in self.algebs:
            x = self.variable(f"{name}_x", x)
        flags = self._add_limiter(Limiter, name, getattr(self, x), bounds, equal=False)
        for bound, flag in ((bounds[1], f"{flags}_zu"), (bounds[0], f"{flags}_zl")):
            if bound is not None:
                x = f"{flag} * ({bound}) + (1 - {flag}) * ({x})"
        return self.signal(f"{name}_y", x, info)

    def starts_within(self, value: str, bounds: Bounds) -> None:
        """Where a limit's parameters are scaled or shifted, compare them with the start in their own terms.
        A start out of bounds is then reported by their names, and `raise_limits` can move the upper one."""
        name = self.constant(f"{bounds[1] or bounds[0]}_needed", value)
        limiter = self._add_limiter(Limiter, name, getattr(self, name), bounds)
        first = next(iter(self.algebs.values()))  # ANDES checks a limiter as it starts a variable
        first.discrete = [*(first.discrete or []), getattr(self, limiter)]

    def pi_start(self, name: str, output: str, kp: str, ki: str) -> str:
        """The input at which a PI controller rests: without an integrator, an error must hold the output."""
        return self.constant(f"{name}_input0", choose(f"Eq({ki}, 0)", f"({output}) / ({kp})", "0"))

    def pi(
        self, name: str, x: str, kp: str, ki: str, bounds: tuple[str, str], start: str, added: str = "0"
    ) -> str:
        """kp + ki / s, plus a signal `added`, with the non-windup limit of IEEE Std 421.5: the integrator
        stops while the output is on a limit. It slows over the last `SHORT_TIME` seconds, so its rate is
        continuous and Newton's method does not chatter. `start` is the output's.
        """
        integral = f"{name}_integral"
        output = self.limit(name, f"({kp}) * ({x}) + {integral} + {added}", bounds)
        slowest, fastest = (f"({bound} - {output}) / {SHORT_TIME}" for bound in bounds)
        integral0 = self.constant(f"{integral}0", choose(f"Eq({ki}, 0)", "0", start))
        self.integrator(integral, clamp(f"({ki}) * ({x})", slowest, fastest), integral0)
        return output

    def _add_limiter(self, kind: type, name: str, variable: Any, bounds: Bounds, **options: Any) -> str:
        lower, upper = (self._bound(name, side, bound) for side, bound in zip(_SIDES, bounds, strict=True))
        reported_elsewhere = hasattr(self, f"{getattr(upper, 'name', '').removesuffix('_upper')}_needed_lim")
        limiter = kind(
            variable,
            lower or upper,
            upper or lower,
            no_lower=lower is None,
            no_upper=upper is None,
            allow_adjust=isinstance(upper, NumParam),  # only a parameter that was moved can be reported
            no_warn=reported_elsewhere,
            **options,
        )
        variable.discrete = limiter  # so it is checked before anything starts from its output
        name = f"{name.removesuffix('_y')}_lim"
        setattr(self, name, limiter)
        return name

    def _bound(self, block: str, side: str, bound: str | None) -> Any:
        """A parameter, or a service that is named after the first parameter in the expression."""
        if bound is None:
            return None
        if bound in self.num_params:
            return self.num_params[bound]
        parameters = [word for word in re.findall(r"\w+", bound) if word in self.num_params]
        name = f"{parameters[0] if parameters else block}_{side}"
        setattr(self, name, VarService(v_str=bound, info=bound))
        return getattr(self, name)


_SIDES = ("lower", "upper")
