"""REGC_A: the converter, a current source that follows its bus's voltage."""

from typing import Any

from andes.core import AntiWindup, ExtAlgeb, ExtParam, ExtService, ExtState, IdxParam
from andes.core.service import FlagValue, VarService
from andes.models.renewable.regca1 import REGCA1Data

from uqlib.grid.devices.diagram import choose, highest, ramp
from uqlib.grid.devices.record import DyrRecord
from uqlib.grid.devices.renewable.control import NARROWEST, UNLIMITED, Control

# A current at a set angle to its own bus's voltage has no solution once a fault cuts that bus off from the
# grid. So in a deep dip the angle comes from a phase-locked loop, which stands still at zero voltage.
# These numbers are chosen, on bolted faults in ANDES's 14-bus solar and wind cases.
DEEP_DIP = 0.7  # p.u.: at the instant of a fault, the loop's share grows from 0 here to 1 at half of this
LOOP_TIME = 0.01  # s, at 1 p.u.
LOOP_HOLD = 0.1  # s for which the loop stays in charge after a deep dip


class REGCA1(REGCA1Data, Control):
    """Renewable generator and converter, type A. `Iqcmd` is negative while it supplies reactive power."""

    dyr_fields = "Lvplsw Tg Rrpwr Brkpt Zerox Lvpl1 Volim Lvpnt1 Lvpnt0 Iolim Tfltr Khv Iqrmax Iqrmin Accel"
    properties = {"current": "Rrpwr Lvpl1 Khv"}  # noqa: RUF012

    @staticmethod
    def from_dyr(record: DyrRecord) -> dict[str, Any]:
        return record.values | {"Sn": record.generator["Sn"], "u": record.generator.get("u", 1)}

    def __init__(self, system: Any, config: Any) -> None:
        REGCA1Data.__init__(self)
        Control.__init__(self, system, config, "RenGen")
        self.a = ExtAlgeb("Bus", "a", self.bus, e_str="-Pe", info="Bus voltage angle")
        self.v = ExtAlgeb("Bus", "v", self.bus, e_str="-Qe", info="Bus voltage magnitude")
        for name in ("ra", "xs"):  # unread, but columns of ANDES's workbooks
            setattr(self, name, ExtParam("StaticGen", name, self.gen, export=False))
        self.p0s = ExtService("StaticGen", "p", self.gen)
        self.q0s = ExtService("StaticGen", "q", self.gen)
        self.constant("p0", "p0s * gammap")
        self.constant("q0", "q0s * gammaq")
        self.floored_time("Tg")
        self._active_current()
        self._reactive_current()
        cosine, sine = self._direction()
        self.variable(
            "Pe", f"ue * v * (Ipout * {cosine} - Iqout_y * {sine})", "Active power", start="ue * p0"
        )
        self.variable(
            "Qe", f"ue * v * (Iqout_y * {cosine} + Ipout * {sine})", "Reactive power", start="ue * q0"
        )

    def _rate_limit(self, name: str, applies: str = "1") -> str:
        """A limit on Tg times a current's rate. A limit of zero, as some programs export, is none."""
        limit = f"Piecewise((abs({name}), {applies} * abs({name}) > 0), ({UNLIMITED}, True))"
        return self.constant(f"{name}_Tg", f"Tg_used * {limit}")

    def _active_current(self) -> None:
        gain = ramp("v", "Lvpnt0", self.constant("LVG_width", highest("Lvpnt1 - Lvpnt0", NARROWEST)))
        self.signal("LVG_y", gain, "Gain of the low-voltage active current management")
        self.constant("Ipcmd0", "safe_div(p0 / v, LVG_y)")
        self.variable("Ipcmd", "Ipcmd0", "Active current command")

        self.lag("S2", "v", "Tfltr", info="Filtered voltage")
        self.constant("LVPL_slope", f"Lvpl1 / {highest('Brkpt - Zerox', NARROWEST)}")
        self.constant("LVPL_below", choose("abs(Lvplsw) > 0", "Brkpt", f"-{UNLIMITED}"))
        acts = self.flag("LVPL_on", f"{self.previous('S2_before', 'S2_y')} < LVPL_below")
        line = f"LVPL_slope * {highest('S2_y - Zerox', 0)}"
        self.LVPL_y = VarService(f"{acts} * {line} + (1 - {acts}) * {UNLIMITED}")

        self.limited("S0_rate", "Ipcmd - S0_y", upper=self._rate_limit("Rrpwr"))
        self.integrator(
            "S0_y", "S0_rate", "Ipcmd0", "Tg_used", info="Active current, before the low-voltage gain"
        )
        self.S0_lim = AntiWindup(self.S0_y, 0, self.LVPL_y, no_lower=True, allow_adjust=False)
        self.signal("Ipout", f"{self.limited('Ip', 'S0_y', upper='LVPL_y')} * LVG_y", "Active current")

    def _reactive_current(self) -> None:
        self.constant("Iqcmd0", f"-q0 / v - Khv * {highest('v - Volim', 0)}")
        self.variable("Iqcmd", "Iqcmd0", "Reactive current command")
        self.constant("supplies", "Indicator(q0 > 0)")
        self.constant("absorbs", "Indicator(q0 < 0)")
        falling, rising = self._rate_limit("Iqrmin", "absorbs"), self._rate_limit("Iqrmax", "supplies")
        self.limited("S1_rate", "-Iqcmd - S1_y", f"-{falling}", rising)
        self.integrator(
            "S1_y", "S1_rate", "-Iqcmd0", "Tg_used", info="Reactive current, before the high-voltage logic"
        )
        self.limited("HVG_y", "Khv * (v - Volim)", lower=0)
        self.limited("Iqout_y", "S1_y - HVG_y", lower="Iolim", info="Reactive current")

    def _direction(self) -> tuple[str, str]:
        """The cosine and sine of the angle by which the bus's voltage leads the converter's reference."""
        self.constant("loop_time", f"{LOOP_TIME}")
        self.integrator("loop", "v * sin(a - loop)", "a", "loop_time", info="Angle of the phase-locked loop")
        until = self.latched("loop_until", f"dae_t + {LOOP_HOLD}", self.flag("deep", f"v < {DEEP_DIP}"))
        in_charge = self.flag("loop_on", f"dae_t < {until}")
        share = self.signal("loop_share", f"1 - (1 - {in_charge}) * {ramp('v', DEEP_DIP / 2, DEEP_DIP / 2)}")
        return f"(1 - {share} + {share} * cos(a - loop))", f"({share} * sin(a - loop))"


class REGCP1(REGCA1):
    """ANDES's variant of REGCA1, whose reference is the angle of the device `pll`, if one is named."""

    def _direction(self) -> tuple[str, str]:
        cosine, sine = super()._direction()
        self.pll = IdxParam(model="PLL", info="Phase-locked loop")
        self.am = ExtState("PLL", "am", self.pll, allow_none=True, info="Measured angle")
        self.has_pll = FlagValue(self.pll, value=None, flag=0)
        return (
            f"(has_pll * cos(a - am) + (1 - has_pll) * {cosine})",
            f"(has_pll * sin(a - am) + (1 - has_pll) * {sine})",
        )
