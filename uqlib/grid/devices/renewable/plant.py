"""REPC_A: the plant controller, which moves the electrical control's references for P and Q."""

from typing import Any

import numpy as np
from andes.core import ExtAlgeb, ExtParam, ExtService, IdxParam
from andes.core.service import ApplyFunc, DataSelect, DeviceFinder, PostInitService
from andes.models.renewable.repca1 import REPCA1Data

from uqlib.grid.devices.diagram import choose, highest
from uqlib.grid.devices.record import DyrRecord
from uqlib.grid.devices.renewable.control import LEAST_VOLTAGE, UNLIMITED, Control, ordered


class REPCA1(REPCA1Data, Control):
    """It measures the flow into `line` at the end `busm`, or with no line, the converter's own output.

    The reactive path carries a voltage or a power, as the flags decide, so it stays on the machine's base.
    """

    dyr_fields = (
        "busr busm far_bus circuitID VCFlag RefFlag Fflag Tfltr Kp Ki Tft Tfv Vfrz Rc Xc Kc emax emin"
        " dbd1 dbd2 Qmax Qmin Kpg Kig Tp fdbd1 fdbd2 femax femin Pmax Pmin Tg Ddn Dup"
    )
    properties = {"power": "femax femin Ddn Dup", "ipower": "Kc", "z": "Rc Xc"}  # noqa: RUF012

    @staticmethod
    def from_dyr(record: DyrRecord) -> dict[str, Any]:
        row = ordered(record, "REPCA1", "emin<emax Qmin<Qmax femin<femax Pmin<Pmax")
        near, far, circuit = row.pop("busm"), row.pop("far_bus"), row.pop("circuitID")
        line = record.branch(near, far, circuit) if near and far else None
        if near and far and line is None:
            what = f"There is no branch {near}-{far} {circuit}, and the plant's own power would be measured"
            record.depart("REPCA1.line", what)
        return row | {"busr": row["busr"] or None, "line": line, "busm": None if line is None else near}

    def __init__(self, system: Any, config: Any) -> None:
        REPCA1Data.__init__(self)
        self.busm = IdxParam(model="Bus", info="End of the line that is metered; by default, the plant's")
        self.line.status_parent = True  # so `ue` is 0 while the line is open
        Control.__init__(self, system, config, "RenPlant")
        self._connect()
        for name in ("VCFlag", "RefFlag", "Fflag", "PLflag"):
            self.constant(f"{name}_on", f"Indicator(abs({name}) > 0)")
        self._measure_flow()
        self._reactive_power()
        self._active_power()

    def _connect(self) -> None:
        self.reg = ExtParam("RenExciter", "reg", self.ree, vtype=str, export=False)
        self.bus = ExtParam("RenGen", "bus", self.reg, vtype=str, export=False)
        self.Sn = ExtParam("RenGen", "Sn", self.reg, export=False)
        self.buss = DataSelect(self.busr, self.bus)
        self.busfreq = DeviceFinder(self.busf, link=self.buss, idx_name="bus", default_model="BusFreq")
        self.f = ExtAlgeb("FreqMeasurement", "f", self.busfreq, info="Frequency at the controlled bus")
        self.v = ExtAlgeb("Bus", "v", self.buss, info="Voltage at the controlled bus")
        self.a = ExtAlgeb("Bus", "a", self.buss, info="Angle at the controlled bus")
        for name, source in (("Pe", "Pe"), ("Qe", "Qe"), ("vt", "v"), ("at", "a")):
            setattr(self, name, ExtAlgeb("RenGen", source, self.reg))
        for name in ("Pref0", "Qref0", "rating"):
            setattr(self, name, ExtService("RenExciter", name, self.ree))
        self.Pext = ExtAlgeb("RenExciter", "Pref", self.ree, e_str="u * (s6_y - Pref0)")
        self.Qext = ExtAlgeb("RenExciter", "Qref", self.ree, e_str="u * (rating * s3_y - Qref0)")

    def _metered_ends(self, lines: list[Any]) -> np.ndarray:
        """For each device 1 or 2, as ANDES numbers a line's ends, or 0 where it has no line."""
        ends = np.zeros(self.n)
        for k, line in enumerate(lines):
            if line is not None:
                metered = self.bus.v[k] if self.busm.v[k] is None else self.busm.v[k]
                ends[k] = 2 if metered == self.system.ACLine.get("bus2", line) else 1
        return ends

    def _measure_flow(self) -> None:
        self.end = ApplyFunc(self.line, self._metered_ends)
        for end in range(3):
            self.constant(f"end{end}", f"Indicator(abs(end - {end}) < 0.5)")
        for name in ("v1", "v2", "a1", "a2"):
            setattr(self, name, ExtAlgeb("ACLine", name, self.line, allow_none=True))
        for name in ("r", "x", "g", "b", "g1", "b1", "g2", "b2", "tap", "phi"):
            default = 1 if name in ("x", "tap") else 0  # with no line, anything that may divide
            setattr(self, name, ExtService("ACLine", name, self.line, allow_none=True, default=default))
        self.constant("gs", "safe_div(r, r**2 + x**2)")
        self.constant("bs", "safe_div(-x, r**2 + x**2)")
        active, reactive = "end0 * Pe", "end0 * Qe"
        for end, near, angle in ((1, "v1 / tap", "a1 - a2 - phi"), (2, "v2", "a2 - a1 + phi")):
            through_p = f"v1 / tap * v2 * (gs * cos({angle}) + bs * sin({angle}))"
            through_q = f"v1 / tap * v2 * (gs * sin({angle}) - bs * cos({angle}))"
            active += f" + ue * end{end} * (({near})**2 * (gs + g{end} + g / 2) - {through_p})"
            reactive += f" - ue * end{end} * (({near})**2 * (bs + b{end} + b / 2) + {through_q})"
        self.variable("Pline", active, "Measured active power")
        self.variable("Qline", reactive, "Measured reactive power")

    def _compensated_voltage(self) -> str:
        """|V - (Rc + j Xc) I|. A workbook's empty Rc or Xc, which fails any comparison, is the line's own."""
        self.constant("Rc_used", choose(f"Rc > -{UNLIMITED}", "Rc", "r"))
        self.constant("Xc_used", choose(f"Xc > -{UNLIMITED}", "Xc", "(1 - end0) * x"))
        metered = highest("end0 * vt + end1 * v1 + end2 * v2", LEAST_VOLTAGE)
        lead = "a - end0 * at - end1 * a1 - end2 * a2"
        along = f"v * cos({lead}) - (Rc_used * Pline + Xc_used * Qline) / {metered}"
        across = f"v * sin({lead}) - (Xc_used * Pline - Rc_used * Qline) / {metered}"
        return f"sqrt(({along})**2 + ({across})**2)"

    def _reactive_power(self) -> None:
        voltage = f"VCFlag_on * {self._compensated_voltage()} + (1 - VCFlag_on) * (v + Kc * Qline)"
        self.lag("s0", voltage, "Tfltr", info="Filtered voltage")
        self.lag("s1", "Qline", "Tfltr", info="Filtered reactive power")
        self.Vref0, self.Qline0 = PostInitService("s0_y"), PostInitService("s1_y")
        error = "RefFlag_on * (Vref0 - s0_y) + (1 - RefFlag_on) * (Qline0 - s1_y) / rating"
        self.limited("enf", self.deadband("dbd_y", error, "dbd1", "dbd2"), "emin", "emax")
        start = self.constant("Qext0", "Qref0 / rating")
        frozen = self.flag("frozen", f"{self.previous('v_before', 'v')} < Vfrz")
        self.must_admit(start, "Qmin", "Qmax")
        self.regulator("s2", "enf", ("Kp", "Ki"), ("Qmin", "Qmax"), start, frozen)
        self.lag("lagged", "s2_y", "Tfv", start=start)
        self.constant("lead", "safe_div(Tft, Tfv)")
        self.signal(
            "s3_y", "lagged_y + lead * (s2_y - lagged_y)", "Reactive reference, on the machine's base"
        )

    def _active_power(self) -> None:
        self.lag("s4", "Pline", "Tp", info="Filtered active power")
        self.Pline0 = PostInitService("s4_y")
        self.deadband("fdbd_y", "1 - f", "fdbd1", "fdbd2")
        droop = "(Ddn * fdbd_y_zl + Dup * fdbd_y_zu) * fdbd_y"
        self.limited("Perr", f"Fflag_on * (PLflag_on * (Pline0 - s4_y) + {droop})", "femin", "femax")
        self.must_admit("Pref0", None, "Pmax", "Fflag_on")
        self.regulator("s5", "Perr", ("Kpg", "Kig"), (self.least_power("Pmin", "Pref0"), "Pmax"), "Pref0")
        self.lag(
            "s6", "Pref0 + Fflag_on * (s5_y - Pref0)", "Tg", start="Pref0", info="Active power reference"
        )


class REPCTA1(REPCA1):
    """PSS/E's name for REPCA1 in a plant with a torque controller."""

    dyr_fields = REPCA1.dyr_fields
