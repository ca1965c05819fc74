"""PVD1: many small inverters as one current source; and ANDES's batteries, vehicles and protection."""

from typing import Any

from andes.core import ExtAlgeb, ExtParam, ExtService, ModelData
from andes.core.service import DataSelect, DeviceFinder
from andes.core.var import AliasState
from andes.models.distributed.dgprct import DGPRCTBaseData
from andes.models.distributed.esd1 import ESD1Data
from andes.models.distributed.ev import EV1Data, EV2Data
from andes.models.distributed.pvd1 import PVD1Data

from uqlib.grid.devices.diagram import NO_ZERO_ROOT, dead_band, highest, lowest, ramp
from uqlib.grid.devices.renewable.control import LEAST_VOLTAGE, NARROWEST, ROUNDING, Control, current_left

SECONDS_PER_HOUR = 3600
# A protection's stages: each one's time, and the lower and upper edge of its band.
FREQUENCY_STAGES = ("Tfl1 fl3 fl1", "Tfl2 fl3 fl2", "Tfu1 fu1 fu3", "Tfu2 fu2 fu3")
VOLTAGE_STAGES = ("Tvl1 vl4 vl1", "Tvl2 vl4 vl2", "Tvl3 vl4 vl3", "Tvu1 vu1 vu3", "Tvu2 vu2 vu3")


class PVD1(Control, ModelData):
    """Distributed solar plants."""

    data = PVD1Data
    power_limits = ("0", "pmx")

    def __init__(self, system: Any, config: Any) -> None:
        self.data.__init__(self)
        Control.__init__(self, system, config, "DG")
        self._connect()
        self._orders()
        self._current_commands()
        self.variable("lock", "0", "1 for each protection that has tripped it")
        online = f"{highest('1 - lock', 0)} * (1 - recflag + recflag * {self._share_online()})"
        for axis, power in (("p", "P"), ("q", "Q")):
            command = self.signal(f"I{axis}cmd_y", f"{online} * I{axis}HL_y", "Current command")
            current = self.lag(f"I{axis}out", command, f"ti{axis}", info="Current")
            self.signal(f"{power}e", f"ue * v * {current}", "Power injected")

    def _connect(self) -> None:
        self.buss = DataSelect(self.igreg, self.bus)
        self.busfreq = DeviceFinder(self.busf, link=self.buss, idx_name="bus", default_model="BusFreq")
        self.f = ExtAlgeb("FreqMeasurement", "f", self.busfreq, info="Frequency at the controlled bus")
        self.vreg = ExtAlgeb("Bus", "v", self.buss, info="Voltage at the controlled bus")
        self.a = ExtAlgeb("Bus", "a", self.bus, e_str="-Pe", info="Bus voltage angle")
        self.v = ExtAlgeb("Bus", "v", self.bus, e_str="-Qe", info="Bus voltage magnitude")
        for power in "pq":
            setattr(self, f"{power}0s", ExtService("StaticGen", power, self.gen))
            self.constant(f"{power}ref0", f"gamma{power} * {power}0s")
        self.signal("fHz", "fn * f", "Frequency in Hz")

    def _orders(self) -> None:
        self.signal("Pext", self.constant("Pext0", "0"), "Power added from outside")
        self.signal("Pref", "pref0", "Active power reference")
        self.variable("DB_y", f"ddn * {lowest('fn * (1 - f) - fdbd', 0)}", "Answer to a high frequency")
        self.variable("Psum", "Pext + Pref + DB_y", "Active power order")

        current = f"sqrt(Ipout_y**2 + Iqout_y**2 + {NO_ZERO_ROOT})"
        start = self.constant("Vcomp0", f"vreg + xc * {self.constant('I0', 'sqrt(pref0**2 + qref0**2) / v')}")
        self.variable("Vcomp", f"vreg + xc * {current}", "Compensated voltage", start=start)
        slope = self.constant("slope", "-abs(dqdv)")  # programs differ on its sign
        self.variable("Qdrp", f"{slope} * {dead_band('Vcomp', 'v0', 'v1')}", "Answer to the voltage")
        at_start = self.constant("Qdrp0", f"{slope} * {dead_band(start, 'v0', 'v1')}")
        self.signal("Qref", f"qref0 - {at_start}", "Reactive power reference")
        self.variable("Qsum", "Qref + Qdrp", "Reactive power order")

    def _current_commands(self) -> None:
        self.must_admit("pref0", None, "pmx")
        self.must_admit(f"{1 + ROUNDING**2} * I0", None, "ialim")
        self.limited("vp", "v", lower=LEAST_VOLTAGE)
        active = self.limited("Plim", "Psum", *self.power_limits)
        # The power flow does not know these two limits, so they yield to the start.
        least, most = self.least_power("qmn", "qref0"), self.constant("qmx_used", highest("qmx", "qref0"))
        reactive = self.limited("Qlim", "Qsum", least, most)
        self.limited("Ip_limited", f"{active} / vp", *self._active_limits())
        self.limited("Iq_limited", f"{reactive} / vp", "-Iqmax", "Iqmax")
        self.constant("P_first", "Indicator(abs(pqflag) > 0)")
        for axis, other, first in (("p", "q", "P_first"), ("q", "p", "(1 - P_first)")):
            self.variable(f"I{axis}HL_y", f"I{axis}_limited", "Limited current", start=f"{axis}ref0 / v")
            self.variable(
                f"I{axis}max", current_left("ialim", f"I{other}HL_y", first), "Limit on the current"
            )

    def _active_limits(self) -> tuple[str, str]:
        return "0", "Ipmax"

    def _share_online(self) -> str:
        """Inverters trip in proportion between two thresholds. The share `recovery` of them come back."""
        shares = []
        for kind, x, recovery in (("v", "v", "vrflag"), ("f", "fn * f", "frflag")):
            for side, sign, first, last in (("l", "-", 1, 0), ("h", "", 2, 3)):
                name, threshold = f"F{kind}{side}", f"{sign}{kind}t{first}"
                width = self.constant(
                    f"{name}_width", highest(f"abs({kind}t{last} - {kind}t{first})", NARROWEST)
                )
                now = self.variable(
                    f"{name}_out", ramp(f"{sign}{x}", threshold, width), "Share past a threshold"
                )
                worst = self.latched(
                    f"{name}_worst", now, self.flag(f"{name}_worse", f"{now} > {name}_worst")
                )
                lost = f"{recovery} * {now} + (1 - {recovery}) * {highest(now, worst)}"
                shares.append(self.signal(name, f"1 - ({lost})", "Share that this threshold leaves online"))
        return " * ".join(shares)


class ESD1(PVD1):
    """A battery of En MWh."""

    data = ESD1Data
    power_limits = ("-pmx", "pmx")

    def _active_limits(self) -> tuple[str, str]:
        drawn = f"v * ({lowest('Ipout_y', 0)} * EtaC + {highest('Ipout_y', 0)} / EtaD)"
        rate = f"-ue * sys_mva / {SECONDS_PER_HOUR} / En * {drawn}"
        self.integrator("pIG_y", rate, "SOCinit", "Tf", info="State of charge")
        self.SOC = AliasState(self.pIG_y)
        return self.while_charged("pIG_y")


class EV1(ESD1):
    """Vehicles, which draw at most -pmn."""

    data = EV1Data
    power_limits = ("pmn", "pmx")


class EV2(ESD1):
    """Vehicles that give at most the share pcap of pmx."""

    data = EV2Data
    power_limits = ("pmn", "pcap * pmx")


class DGPRCT1(DGPRCTBaseData, Control):
    """It stops a distributed source once its frequency or voltage has stayed in a stage's band for that
    stage's time, and until it leaves the band."""

    def __init__(self, system: Any, config: Any) -> None:
        DGPRCTBaseData.__init__(self)
        Control.__init__(self, system, config, "DGProtection")
        self.bus = ExtParam("DG", "bus", self.dev, vtype=str, export=False)
        self.fn = ExtParam("DG", "fn", self.dev, export=False)
        self.meter = DeviceFinder(self.busfreq, link=self.bus, idx_name="bus", default_model="BusFreq")
        self.f = ExtAlgeb("FreqMeasurement", "f", self.meter, info="Frequency")
        self.v = ExtAlgeb("Bus", "v", self.bus, info="Bus voltage magnitude")
        self.previous("then", "dae_t")
        expired = [f"fen * {self._expired('fn * f', *stage.split())}" for stage in FREQUENCY_STAGES]
        expired += [f"Ven * {self._expired('v', *stage.split())}" for stage in VOLTAGE_STAGES]
        self.signal("fHz", "fn * f", "Frequency in Hz")
        self.signal("lock", f"ue * {self.flag('tripped', ' + '.join(expired) + ' > 0')}", "1 while tripped")
        self.source_lock = ExtAlgeb("DG", "lock", self.dev, e_str="lock")

    def _expired(self, x: str, time: str, lower: str, upper: str) -> str:
        outside = self.flag(f"{time}_outside", f"({x} - {lower}) * ({upper} - {x}) <= 0")
        return self.flag(
            f"{time}_expired", f"then - {self.latched(f'{time}_since', 'dae_t', outside)} > {time}"
        )
