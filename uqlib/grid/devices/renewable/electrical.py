"""REEC_A, B and C: the electrical control, which turns references for power into commands for current."""

from typing import Any

from andes.core import AntiWindup, ExtAlgeb, ExtParam, ExtService, ExtState, IdxParam, NumParam
from andes.core.service import DataSelect, DeviceFinder, PostInitService
from andes.core.var import AliasState
from andes.models.renewable.reeca1 import REECA1Data
from andes.models.renewable.reecb1 import REECB1Data

from uqlib.grid.devices.diagram import choose, highest, lowest
from uqlib.grid.devices.record import DyrRecord
from uqlib.grid.devices.renewable.control import (
    LEAST_VOLTAGE,
    ROUNDING,
    UNLIMITED,
    Control,
    current_left,
    ordered,
)

TABLES = "Vq1 Iq1 Vq2 Iq2 Vq3 Iq3 Vq4 Iq4 Vp1 Ip1 Vp2 Ip2 Vp3 Ip3 Vp4 Ip4"
LIMIT_PAIRS = "Iql1<Iqh1 QMin<QMax VMIN<VMAX dPmin<dPmax PMIN<PMAX"


class ElectricalControl(Control):
    """What the three types share. Powers and currents are per unit on the system base."""

    properties = {"current": "Kqv Iqh1 Iql1 Kvp Kvi Iqfrz", "ipower": "Kqp Kqi"}  # noqa: RUF012

    def __init__(self, system: Any, config: Any) -> None:
        Control.__init__(self, system, config, "RenExciter")
        self._connect()
        for name in ("PFFLAG", "VFLAG", "QFLAG", "PQFLAG"):
            self.constant(f"{name}_on", f"Indicator(abs({name}) > 0)")
        self.voltage_dip()
        self.lag("s0", "v", "Trv", info="Filtered voltage")
        self.limited("vp", "s0_y", lower=LEAST_VOLTAGE)
        self._active_power()
        self._reactive_injection()
        self._reactive_power()
        self._current_commands()

    def _connect(self) -> None:
        self.bus = ExtParam("RenGen", "bus", self.reg, vtype=str, export=False)
        self.Sn = ExtParam("RenGen", "Sn", self.reg, export=False)
        self.buss = DataSelect(self.busr, self.bus)
        self.v = ExtAlgeb("Bus", "v", self.buss, info="Voltage at the controlled bus")
        self.Pe = ExtAlgeb("RenGen", "Pe", self.reg, info="Active power")
        self.Qe = ExtAlgeb("RenGen", "Qe", self.reg, info="Reactive power")
        self.Ipcmd = ExtAlgeb("RenGen", "Ipcmd", self.reg, e_str="ue * (IpHL_y - Ipcmd0)")
        self.Iqcmd = ExtAlgeb("RenGen", "Iqcmd", self.reg, e_str="ue * (-IqHL_y - Iqcmd0)")
        for name in ("p0", "q0", "Ipcmd0", "Iqcmd0"):
            setattr(self, name, ExtService("RenGen", name, self.reg))
        self.constant("rating", "Sn / sys_mva")

    def _active_power(self) -> None:
        self.constant("Pref0", "Ipcmd0 * v")
        self.variable("Pref", "Pref0", "Active power reference")
        # A wind turbine's models, any of which may be absent, meet here: each adds to these equations.
        self.variable("wg", "wg0", "Generator speed", start="1")
        self.wg0 = PostInitService("wg")
        self.variable("speed_error", "0", "Turbine speed less its reference")
        self.variable("dPm", "0", "Change in the turbine's mechanical power")
        self.variable("dPref", "0", "What the torque controller adds to the power reference")

        time, rate = self.floored_time("Tpord"), self._power_order_rate()
        self.integrator("s5_y", f"(1 - frozen) * ({rate})", "Pref0", time, info="Active power order")
        self.least_power("PMIN", "Pref0")
        self.s5_lim = self.s5_y.discrete = AntiWindup(self.s5_y, self.PMIN_used, self.PMAX)
        self.Pord = AliasState(self.s5_y)

    def _power_order_rate(self) -> str:
        """Tpord times the rate of the power order."""
        return self.limited("s5_rate", "Pref + dPref - s5_y", "Tpord_used * dPmin", "Tpord_used * dPmax")

    def _reactive_injection(self) -> None:
        self.constant("Vref0_used", choose("abs(Vref0) > 0", "Vref0", "v"))
        self.deadband("dbV_y", "Vref0_used - s0_y", "dbd1", "dbd2")
        self.limited("Iqv", "Kqv * dbV_y", "Iql1", "Iqh1")
        low, high = lowest("Vref0_used - v + abs(dbd1)", 0), highest("Vref0_used - v - abs(dbd2)", 0)
        self.constant("Iqv0_raw", f"Kqv * ({low} + {high})")
        self.constant("Iqv0", f"Iqv0_raw + {lowest('Iqh1 - Iqv0_raw', 0)} + {highest('Iql1 - Iqv0_raw', 0)}")
        injection, at_start = self._injected()
        self.signal("Iqinj", injection, "Reactive current added for the voltage's deviation")
        self.constant("Iq0", f"-Iqcmd0 - {at_start}")

    def _injected(self) -> tuple[str, str]:
        """The added reactive current, and its starting value."""
        return "Iqv", "Iqv0"

    def _voltage_bias(self) -> str:
        return "0"

    def _reactive_power(self) -> None:
        """With QFLAG = 1 and VFLAG = 0, `Qref / rating` is a voltage reference."""
        self.constant("sets_voltage", "QFLAG_on * (1 - VFLAG_on) * (1 - PFFLAG_on)")
        as_power = "QFLAG_on * q0 + (1 - QFLAG_on) * Iq0 * v"
        as_voltage = f"rating * (v - {self._voltage_bias()})"
        self.constant("Qref0", f"sets_voltage * {as_voltage} + (1 - sets_voltage) * ({as_power})")
        self.variable("Qref", "Qref0", "Reactive power reference")
        self.lag("S1", "Pe", "Tp", info="Filtered active power")
        self.constant("tan_phi", "safe_div(Qref0, p0)")
        self.signal("PFsel", "PFFLAG_on * (Qref0 + tan_phi * (S1_y - p0)) + (1 - PFFLAG_on) * Qref")

        rate = "(1 - frozen) * ((1 - QFLAG_on) * PFsel / vp - s4_y)"
        self.integrator(
            "s4_y", rate, "(1 - QFLAG_on) * Iq0", self.floored_time("Tiq"), info="Reactive current order"
        )

        self.constant("v0", "v")
        self.constant("regulates_Q", "QFLAG_on * VFLAG_on")
        self.must_admit("q0", "QMin", "QMax", "regulates_Q")
        self.must_admit("v0", "VMIN", "VMAX", "QFLAG_on")
        self.limited("Qlim", "PFsel", "QMin", "QMax")
        limits = ("VMIN", "VMAX")
        self.regulator("PIQ", "regulates_Q * (Qlim - Qe)", ("Kqp", "Kqi"), limits, "v0", "frozen")
        self.limited("Vdirect", "v0 + (PFsel - Qref0) / rating", *limits)
        self.signal("Vsel_y", "VFLAG_on * PIQ_y + (1 - VFLAG_on) * Vdirect", "Voltage reference")
        error, limits = "QFLAG_on * (Vsel_y - s0_y)", ("-Iqmax", "Iqmax")
        self.regulator("PIV", error, ("Kvp", "Kvi"), limits, "QFLAG_on * Iq0", "frozen")

    def _current_commands(self) -> None:
        self.constant("Imax_on", "Indicator(Imax > 0)")
        self.must_admit(f"{1 + ROUNDING**2} * sqrt(Ipcmd0**2 + Iqcmd0**2)", None, "Imax", "Imax_on")
        self.signal("Imax_used", f"Imax + (1 - Imax_on) * {UNLIMITED}")
        self.limited("Iq_limited", "PIV_y + s4_y + Iqinj", "-Iqmax", "Iqmax")
        self.limited("Ip_limited", "s5_y / vp", *self._active_limits())
        self.variable("IqHL_y", "Iq_limited", "Reactive current command", start="-Iqcmd0")
        self.variable("IpHL_y", "Ip_limited", "Active current command", start="Ipcmd0")
        for axis, other, first in (("q", "p", "(1 - PQFLAG_on)"), ("p", "q", "PQFLAG_on")):
            self._current_limit(axis, current_left("Imax_used", f"I{other}HL_y", first))

    def _active_limits(self) -> tuple[str, str]:
        """A plant that starts by drawing power, as an idle one may, can go on doing so."""
        return self.constant("Ipmin", lowest("Ipcmd0", 0)), "Ipmax"

    def _current_limit(self, axis: str, room: str) -> None:
        self.variable(f"I{axis}max", room, "Limit on the current command")

    def _within_table(self, axis: str, room: str) -> str:
        table = self.curve([(f"V{axis}{k}", f"I{axis}{k}") for k in range(1, 5)], "s0_y", UNLIMITED)
        self.variable(f"I{axis}table", table, "Voltage-dependent limit on the current")
        self.variable(f"I{axis}room", room, "What Imax leaves for the current")
        return lowest(f"I{axis}table", f"I{axis}room")


class REECB1(REECB1Data, ElectricalControl):
    """Electrical control of a photovoltaic plant."""

    dyr_fields = (
        "busr PFFLAG VFLAG QFLAG PQFLAG Vdip Vup Trv dbd1 dbd2 Kqv Iqh1 Iql1 Vref0 Tp QMax QMin VMAX VMIN"
        " Kqp Kqi Kvp Kvi Tiq dPmax dPmin PMAX PMIN Imax Tpord"
    )

    @staticmethod
    def from_dyr(record: DyrRecord) -> dict[str, Any]:
        return ordered(record, "REECB1", LIMIT_PAIRS) | {"busr": record.values["busr"] or None}

    def __init__(self, system: Any, config: Any) -> None:
        REECB1Data.__init__(self)
        ElectricalControl.__init__(self, system, config)


class REECC1(REECB1Data, ElectricalControl):
    """Electrical control of a battery. To type B it adds tables of limits, and the state of charge."""

    dyr_fields = f"{REECB1.dyr_fields} {TABLES} T SOCini SOCmax SOCmin"

    @staticmethod
    def from_dyr(record: DyrRecord) -> dict[str, Any]:
        return ordered(record, "REECC1", LIMIT_PAIRS) | {"busr": record.values["busr"] or None}

    def __init__(self, system: Any, config: Any) -> None:
        REECB1Data.__init__(self)
        for name in TABLES.split():
            setattr(self, name, NumParam(0.0, current=name.startswith("I"), info="Point of a current limit"))
        self.T = NumParam(3600.0, unit="s", non_zero=True, info="Time to discharge at rated power")
        self.SOCini = NumParam(0.5, info="State of charge at the start")
        self.SOCmax = NumParam(1.0, info="State of charge at which charging stops")
        self.SOCmin = NumParam(0.0, info="State of charge at which discharging stops")
        ElectricalControl.__init__(self, system, config)

    def _active_limits(self) -> tuple[str, str]:
        self.integrator("SOC", "-Pe / (rating * T)", "SOCini", info="State of charge")
        return self.while_charged("SOC")

    def _current_limit(self, axis: str, room: str) -> None:
        super()._current_limit(axis, self._within_table(axis, room))


class REECA1(REECA1Data, ElectricalControl):
    """Electrical control of a wind plant. To type B it adds timers, and limits that fall with the voltage."""

    dyr_fields = (
        "busr PFFLAG VFLAG QFLAG PFLAG PQFLAG Vdip Vup Trv dbd1 dbd2 Kqv Iqh1 Iql1 Vref0 Iqfrz Thld Thld2 Tp"
        " QMax QMin VMAX VMIN Kqp Kqi Kvp Kvi Vref1 Tiq dPmax dPmin PMAX PMIN Imax Tpord"
        f" {TABLES}"
    )

    @staticmethod
    def from_dyr(record: DyrRecord) -> dict[str, Any]:
        return ordered(record, "REECA1", LIMIT_PAIRS) | {"busr": record.values["busr"] or None}

    def __init__(self, system: Any, config: Any) -> None:
        REECA1Data.__init__(self)
        self.Vref1.property["non_zero"] = False
        ElectricalControl.__init__(self, system, config)

    def _after_dip(self, name: str, duration: str) -> str:
        """1 from the end of a dip until the time `duration` has passed."""
        end = self.latched(f"{name}_end", f"dae_t + {duration}", "outside")
        return self.flag(name, f"(1 - Volt_dip) * ({end} - dae_t) > 0")

    def _power_order_rate(self) -> str:
        before, step = self.previous("pfilt_before", "pfilt_y"), f"(dae_t - {self.previous('then', 'dae_t')})"
        self.limited("Pramp", "Pref + dPref", f"{before} + dPmin * {step}", f"{before} + dPmax * {step}")
        self.variable("pfilt_y", "Pramp", "Power reference after the limit on its rate", start="Pref0")
        self.constant("PFLAG_on", "Indicator(abs(PFLAG) > 0)")
        return "pfilt_y * (PFLAG_on * wg / wg0 + 1 - PFLAG_on) - s5_y"

    def _injected(self) -> tuple[str, str]:
        self.constant("Thld_positive", "Indicator(Thld > 0)")
        afterwards = "Thld_positive * Iqfrz + (1 - Thld_positive) * Iqv"
        return f"Volt_dip * Iqv + {self._after_dip('fThld', 'abs(Thld)')} * ({afterwards})", "outside * Iqv0"

    def _voltage_bias(self) -> str:
        return "Vref1"

    def _current_limit(self, axis: str, room: str) -> None:
        limit = start = self._within_table(axis, room)
        if axis == "p":
            holds, held = self._after_dip("fThld2", "Thld2"), self.latched("Ipmax_held", "Ipmax", "outside")
            limit = f"{holds} * {held} + (1 - {holds}) * {limit}"
        self.variable(f"I{axis}max", limit, "Limit on the current command", start=start)


class REECA1E(REECA1):
    """ANDES's variant of REECA1 that answers its bus's frequency, and that frequency's rate of change."""

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.Kf = NumParam(0.0, info="Gain on the frequency's deviation")
        self.Kdf = NumParam(0.0, info="Gain on the frequency's rate of change")
        self.busroc = IdxParam(model="BusROCOF", info="Frequency meter")
        self.busrocof = DeviceFinder(self.busroc, link=self.bus, idx_name="bus", default_model="BusROCOF")
        self.df = ExtAlgeb("FreqMeasurement", "WO_y", self.busrocof)
        self.dfdt = ExtAlgeb("FreqMeasurement", "Wf_y", self.busrocof)
        self.Pref.e_str += " - Kdf * dfdt - Kf * df"


class REECA1G(REECA1):
    """ANDES's variant of REECA1 that answers the speed of the machine `sg`."""

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.Kf = NumParam(0.0, info="Gain on the speed's deviation")
        self.sg = IdxParam(model="SynGen", mandatory=True, info="Synchronous machine")
        self.omega = ExtState("SynGen", "omega", self.sg)
        self.Pref.e_str += " - Kf * (omega - 1)"
