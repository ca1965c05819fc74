"""Exciters that are direct-current generators."""

from typing import Any

from uqlib.grid.devices import saturation
from uqlib.grid.devices.diagram import Bounds, choose
from uqlib.grid.devices.exciters.parts import SATURATION, TERMINAL_SCALED, Exciter
from uqlib.grid.devices.record import DyrRecord

FIXED_LIMITS = ("VRMIN", "VRMAX")
STARTING_SHARE = 0.1  # of VRMAX: where PSS/E starts the regulator if it is left to choose KE


class _DirectCurrent(Exciter):
    properties = {"non_zero": "KA"}  # noqa: RUF012

    def add(self, **row: Any) -> None:
        """PSS/E reads VRMAX = 0 as: just enough to hold the field voltage at E2."""
        if row.get("VRMAX") == 0:
            ke, e2, se2 = (row.get(name, self.params[name].default) for name in ("KE", "E2", "SE2"))
            ceiling = (se2 + max(ke, 0)) * e2
            row |= {"VRMAX": ceiling, "VRMIN": -ceiling}
        super().add(**row)

    def generator(self, regulator: str, floor: str | None = None) -> str:
        """TE dE/dt = VR - (KE + S(E)) E. Also defines VR0, the regulator's output at rest."""
        extra = saturation.quadratic(self, "E1", "SE1", "E2", "SE2")
        extra0 = self.constant("Se0", extra("vf0"))
        ke = self.constant("KE0", choose("Eq(KE, 0)", f"({STARTING_SHARE} * VRMAX - {extra0}) / vf0", "KE"))
        self.constant("VR0", f"{ke} * vf0 + {extra0}")
        rate, bounds = f"{regulator} - {ke} * INT_y - {extra('INT_y')}", (floor, None) if floor else None
        return self.integrator("INT_y", rate, "vf0", "TE", bounds, "exciter's voltage")

    def amplifier(self, x: str, bounds: Bounds) -> str:
        if bounds == TERMINAL_SCALED:
            self.starts_within("VR0 / vbus", FIXED_LIMITS)
        return self.lag("LA", f"KA * {x}", "TA", bounds, start="VR0", info="regulator's output")

    def type_dc1(self, gain: str, bounds: Bounds, floor: str | None = None) -> str:
        field = self.generator("LA_y", floor)
        error = self.error("VR0 / KA", self.derivative("WF", field, gain, "TF1"))
        self.amplifier(self.lead_lag("LL", error, "TC", "TB"), bounds)
        return field


class IEEET1(_DirectCurrent):
    """IEEE type 1 of 1968."""

    dyr_fields = f"TR=0.02 KA=5 TA=0.04 VRMAX=7.3 VRMIN=-7.3 KE=1 TE=0.8 KF=0.1 TF=1 Switch=0 {SATURATION}"

    def block_diagram(self) -> str:
        field = self.generator("LA_y")
        self.amplifier(self.error("VR0 / KA", self.derivative("WF", field, "KF", "TF")), FIXED_LIMITS)
        return field


class IEEET2(_DirectCurrent):
    """IEEE type 2 of 1968: the rate feedback comes from the regulator."""

    dyr_fields = f"TR=0.02 KA=400 TA=0.04 VRMAX=7.3 VRMIN=-7.3 KE=1 TE=0.8 KF=0.03 TF1=1 TF2=0.8 {SATURATION}"

    def block_diagram(self) -> str:
        field = self.generator("LA_y")
        feedback = self.lag("LF", self.derivative("WF", "LA_y", "KF", "TF1"), "TF2")
        self.amplifier(self.error("VR0 / KA", feedback), FIXED_LIMITS)
        return field


class IEEEX1(_DirectCurrent):
    """IEEE type DC1 of 1981."""

    dyr_fields = (
        "TR=0.01 KA=40 TA=0.04 TB=1 TC=1 VRMAX=7.3 VRMIN=-7.3 KE=1 TE=0.8 KF1=0.03 TF1=1 Switch=0 "
        + SATURATION
    )

    def block_diagram(self) -> str:
        return self.type_dc1("KF1", FIXED_LIMITS)


class IEEEX2(_DirectCurrent):
    """IEEET2 with a lead-lag, as IEEE gave it in 1979."""

    dyr_fields = (
        f"TR=0.01 KA=40 TA=0.04 TB=1 TC=1 VRMAX=7.3 VRMIN=-7.3 KE=1 TE=0.8 KF=0.03 TF1=1 TF2=0.8 {SATURATION}"
    )

    def block_diagram(self) -> str:
        field = self.generator("LA_y")
        error = self.error("VR0 / KA", self.lag("LF", self.derivative("WF", "LA_y", "KF", "TF1"), "TF2"))
        self.amplifier(self.lead_lag("LL", error, "TC", "TB"), FIXED_LIMITS)
        return field


class EXDC2(_DirectCurrent):
    """IEEE type DC2 of 1981. In ANDES's files the output is multiplied by speed; in PSS/E's it is not."""

    dyr_fields = IEEEX1.dyr_fields
    other_fields = "times_speed=1"

    @staticmethod
    def from_dyr(record: DyrRecord) -> dict[str, Any]:
        return record.values | {"times_speed": 0}

    def block_diagram(self) -> str:
        return f"(1 + times_speed * (omega - 1)) * {self.type_dc1('KF1', TERMINAL_SCALED)}"


class ESDC1A(_DirectCurrent):
    """IEEE type DC1A."""

    dyr_fields = (
        "TR=0.01 KA=80 TA=0.04 TB=1 TC=1 VRMAX=7.3 VRMIN=-7.3 KE=1 TE=0.8 KF=0.1 TF1=1 Switch=0 "
        "E1=0 SE1=0 E2=0 SE2=0"
    )

    def block_diagram(self) -> str:
        return self.type_dc1("KF", FIXED_LIMITS, floor="0")


class ESDC2A(_DirectCurrent):
    """IEEE type DC2A."""

    dyr_fields = ESDC1A.dyr_fields

    def block_diagram(self) -> str:
        return self.type_dc1("KF", TERMINAL_SCALED, floor="0")


class DC4B(_DirectCurrent):
    """IEEE type DC4B: a PID regulator, fed from the terminals."""

    dyr_fields = (
        "OEL=1 UEL=1 TR=0.01 KP=80 KI=20 KD=20 TD=0.01 VRMAX=10 VRMIN=-10 KA=1 TA=0.02 KE=1 TE=0.8 KF=0 "
        f"TF=1 VEMIN=0 {SATURATION}"
    )

    def block_diagram(self) -> str:
        field = self.generator("LA_y", floor="VEMIN")
        # KA is taken into the PID, whose limits are then VRMIN and VRMAX themselves.
        kp, ki, start = "KA * KP", "KA * KI", self.constant("PID0", "VR0 / vbus")
        error = self.error(self.pi_start("PID", start, kp, ki), self.derivative("WF", field, "KF", "TF"))
        pid = self.pi(
            "PID", error, kp, ki, FIXED_LIMITS, start, self.derivative("PIDD", error, "KA * KD", "TD")
        )
        self.starts_within("VR0 / vbus", FIXED_LIMITS)
        self.lag("LA", f"vbus * {pid}", "TA", TERMINAL_SCALED, start="VR0", info="regulator's output")
        return field


class ESAC5A(_DirectCurrent):
    """IEEE type AC5A: a brushless exciter, simplified to the equations of a direct-current one."""

    dyr_fields = (
        f"TR=0.01 KA=80 TA=0.04 VRMAX=7.3 VRMIN=-7.3 KE=1 TE=0.8 KF=0.03 TF1=1 TF2=0.8 TF3=1 {SATURATION}"
    )

    def block_diagram(self) -> str:
        field = self.generator("LA_y", floor="0")
        feedback = self.derivative("WF", self.lead_lag("LL", "LA_y", "TF3", "TF2"), "KF", "TF1")
        self.amplifier(self.error("VR0 / KA", feedback), FIXED_LIMITS)
        return field


class ESAC8B(_DirectCurrent):
    """Basler's digital PID regulator, on a brushless exciter that is simplified as in ESAC5A."""

    dyr_fields = f"TR=0 KP=170 KI=130 KD=60 TD=0.03 KA=1 TA=0 VRMAX=10 VRMIN=0 TE=1 KE=1 {SATURATION}"

    def block_diagram(self) -> str:
        field = self.generator("LA_y", floor="0")
        error = self.error(self.pi_start("PID", "VR0 / KA", "KP", "KI"))
        # The limits are the amplifier's alone, so this integrator winds up.
        integral = self.integrator("PID_integral", f"KI * {error}", "VR0 / KA - KP * PID_input0")
        derivative = self.derivative("PIDD", error, "KD", "TD")
        self.amplifier(f"(KP * {error} + {integral} + {derivative})", FIXED_LIMITS)
        return field


MODELS = (IEEET1, IEEET2, IEEEX1, IEEEX2, EXDC2, ESDC1A, ESDC2A, DC4B, ESAC5A, ESAC8B)
