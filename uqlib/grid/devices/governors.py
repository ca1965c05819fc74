"""Turbines and their governors. docs/cases.md says against what each was checked."""

from typing import Any

from andes.core import ExtAlgeb, ExtParam, ExtService, IdxParam
from andes.core.discrete import Switcher
from andes.core.service import FlagValue, NumSelect, ParamCalc
from andes.models import governor
from andes.models.governor.tgbase import TGBase, TGBaseData

from uqlib.grid.devices.diagram import SHORT_TIME, Diagram, choose, clamp, dead_band, lowest
from uqlib.grid.devices.record import DyrRecord

SPEED_DEVIATION = "(omega - wref)"
SHUT_GATE = 1e-3  # a hydro gate is taken to leak this much, as the head is flow over opening, squared


class Governor(Diagram, TGBaseData, TGBase):
    """`block_diagram` returns the mechanical power, which starts at `tm0`. `pref0` is its set point."""

    def __init__(self, system: Any, config: Any, add_sn: bool = True) -> None:
        TGBaseData.__init__(self)
        TGBase.__init__(self, system, config, add_sn=add_sn)
        self.add_parameters()
        self.pout.e_str = f"ue * ({self.block_diagram()}) - pout"

    def block_diagram(self) -> str:
        raise NotImplementedError


class TGOV1(governor.TGOV1):
    """A steam turbine with a reheater."""

    dyr_fields = "R T1 VMAX VMIN T2 T3 Dt"


class TG2(Governor):
    """A droop with a dead band, and a lead-lag. In ANDES it never answers the speed."""

    other_fields = "R=0.05 pmax=999 pmin=0 dbl=-0.0001 dbu=0.0001 dbc=0 T1=0.2 T2=10"
    properties = {"power": "pmax pmin", "ipower": "R", "non_zero": "R"}  # noqa: RUF012

    def block_diagram(self) -> str:
        shortfall = self.variable("w_dm", dead_band(f"-{SPEED_DEVIATION}", "dbl", "dbu"), "lack of speed")
        correction = self.lead_lag("ll", f"{shortfall} / R", "T1", "T2")
        return self.limit("pnl", f"pref0 + paux + {correction}", ("pmin", "pmax"))


class GAST(Governor):
    """A gas turbine, whose exhaust temperature limits its load to AT."""

    dyr_fields = "R=0.05 T1=0.1 T2=0.2 T3=10 AT=1 KT=5 VMAX=1.2 VMIN=0 Dt=0"
    properties = {"power": "AT VMAX VMIN Dt", "ipower": "R", "non_zero": "R"}  # noqa: RUF012

    def block_diagram(self) -> str:
        demand = self.variable("pd", f"pref0 + (paux - {SPEED_DEVIATION}) / R", "power asked for")
        # The low-value gate of demand and AT + KT (AT - exhaust), rearranged so that AT is a plain limit.
        gated = self.limit("LVG", f"({demand} + KT * LG3_y) / (1 + KT)", (None, "AT"))
        valve = self.lag("LAG", f"(1 + KT) * {gated} - KT * LG3_y", "T1", ("VMIN", "VMAX"), info="valve")
        fuel = self.lag("LG2", valve, "T2", info="fuel flow")
        self.lag("LG3", fuel, "T3", start="tm0", info="exhaust temperature")
        return f"{fuel} - Dt * {SPEED_DEVIATION}"


class IEESGO(Governor):
    """IEEE's standard governor of 1973, with three turbine stages."""

    dyr_fields = "T1=0.02 T2=1 T3=1 T4=0.5 T5=10 T6=0.5 K1=0.02 K2=1 K3=1 PMAX=5 PMIN=0"
    properties = {"power": "K1 PMAX PMIN"}  # noqa: RUF012

    def block_diagram(self) -> str:
        correction = self.second_order("F2", f"K1 * {SPEED_DEVIATION}", ("T2", "0"), ("T1 + T3", "T1 * T3"))
        valve = self.limit("HL", f"pref0 + paux - {correction}", ("PMIN", "PMAX"), "valve")
        high = self.lag("F3", valve, "T4")
        middle = self.lag("F4", f"K2 * {high}", "T5")
        low = self.lag("F5", f"K3 * {middle}", "T6")
        return f"(1 - K2) * {high} + (1 - K3) * {middle} + {low}"


class IEEEG1(Governor):
    """IEEE type 1 of 1981: four turbine stages on one shaft or two. With two, their ratings add up."""

    dyr_fields = (
        "BUS2 ID K=20 T1=1 T2=1 T3=0.1 UO=0.1 UC=-0.1 PMAX=5 PMIN=0 T4=0.4 K1=0.5 K2=0 T5=8 K3=0.5 K4=0 "
        "T6=0.5 K5=0 K6=0 T7=0.05 K7=0 K8=0"
    )
    properties = {"power": "K UO UC PMAX PMIN"}  # noqa: RUF012

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config, add_sn=False)

    @staticmethod
    def from_dyr(record: DyrRecord) -> dict[str, Any]:
        row = dict(record.values)
        bus, machine = row.pop("BUS2"), row.pop("ID")
        if not bus:
            return row
        if second := record.device("SynGen", bus, machine):
            return row | {"syn2": second["idx"]}
        record.depart("IEEEG1.syn2", f"The second shaft would be left out, as {bus} {machine} is no machine")
        return row

    def block_diagram(self) -> str:
        self.syn2 = IdxParam(model="SynGen", info="machine on the second shaft")
        second = {"model": "SynGen", "indexer": self.syn2, "allow_none": True}
        self.Sg2 = ExtParam(src="Sn", default=0.0, export=False, **second)
        self.Sg12 = ParamCalc(self.Sg, self.Sg2, func=lambda first, other: first + other)
        self.Sn = NumSelect(self.Tn, fallback=self.Sg12)
        self.zsyn2 = FlagValue(self.syn2, value=None)

        first_share = self.constant("first_share", "K1 + K3 + K5 + K7")
        start = self.constant("valve0", f"tm0 / {first_share}")
        correction = self.lead_lag("LL", f"K * {SPEED_DEVIATION}", "T2", "T1")
        servo = self.nonzero_time("servo_time", "T3")
        speed = self.variable("vs", f"(pref0 / {first_share} + paux - {correction} - IAW_y) / {servo}")
        steam = self.integrator(
            "IAW_y", clamp(speed, "UC", "UO"), start, bounds=("PMIN", "PMAX"), info="valve"
        )
        for stage in "4567":
            steam = self.lag(f"L{stage}", steam, f"T{stage}")
        self.signal("PLP", "K2 * L4_y + K4 * L5_y + K6 * L6_y + K8 * L7_y", "power of the second shaft")
        # The second machine follows the change, as its dispatch need not be the share that K2 to K8 give.
        change = f"zsyn2 * ue * (PLP - (K2 + K4 + K6 + K8) * {start})"
        self.tm2 = ExtAlgeb(src="tm", e_str=change, ename="tm2", tex_ename="tm2", **second)
        return self.signal("PHP", "K1 * L4_y + K3 * L5_y + K5 * L6_y + K7 * L7_y", "power of the first shaft")


class _Hydro(Governor):
    """Gate and flow are scaled, like power, to the system base, on which the turbine has the `rating`."""

    def water_column(self, gate: str, damping: str, dam: str = "1") -> str:
        """The power of a turbine under a rigid column, whose flow starts at q0."""
        opening = choose(f"{gate} > {SHUT_GATE} * rating", gate, f"{SHUT_GATE} * rating")
        head = self.variable("h", f"(q_y / {opening})**2", "head")
        flow = self.integrator("q_y", f"rating * ({dam} - {head})", "q0", "Tw", info="flow")
        return f"At * {head} * ({flow} - qNL) - {damping} * {gate} / rating * {SPEED_DEVIATION}"

    def dashpot_error(self, opening: str, permanent: str, temporary: str, time: str) -> str:
        """The speed error of a mechanical governor, whose droops feed back GATE_y. It asks for `opening`."""
        dashpot = self.derivative("WO", "GATE_y", f"{temporary} * {time}", time)
        error = f"{permanent} * ({opening} - GATE_y) + paux - {dashpot} - {SPEED_DEVIATION}"
        return self.variable("pd", error, "speed error")


class HYGOV(_Hydro):
    """A hydro turbine with a rigid water column."""

    dyr_fields = "R=0.05 r=1 Tr=1 Tf=0.05 Tg=0.05 VELM=0.3 GMAX=1 GMIN=0 Tw=1 At=1 Dt=0 qNL=0.1"
    properties = {"power": "VELM GMAX GMIN Dt qNL", "ipower": "R r", "non_zero": "r Tr At"}  # noqa: RUF012
    sensed_deviation = SPEED_DEVIATION

    def block_diagram(self) -> str:
        self.constant("rating", "Sn / sys_mva")
        start = self.constant("q0", "tm0 / At + qNL")
        error = self.variable(
            "pd", f"R * (pref0 / At + qNL - dg) + paux - {self.sensed_deviation}", "speed error"
        )
        filter_time = self.nonzero_time("filter_time", "Tf")
        filtered = self.lag("LG", error, filter_time)
        speed = f"(({error} - {filtered}) / {filter_time} + {filtered} / Tr) / r"  # of (1 + s Tr) / (s r Tr)
        self.integrator(
            "dg", clamp(speed, "-VELM", "VELM"), start, bounds=("GMIN", "GMAX"), info="gate asked"
        )
        return self.water_column(self.lag("LAG", "dg", "Tg", info="gate"), "Dt")


class HYGOVDB(HYGOV):
    """ANDES's HYGOV with a dead band on speed."""

    other_fields = "dbL=0 dbU=0"
    sensed_deviation = dead_band(SPEED_DEVIATION, "dbL", "dbU")


class HYGOV4(_Hydro):
    """HYGOV's turbine, at the head Hdam, under a governor with a pilot valve and a dashpot."""

    other_fields = (
        "Rperm=0.5 Rtemp=1 UO=1 UC=0 PMAX=1 PMIN=0 Tp=0.05 Tg=0.05 Tr=0.05 Tw=1 At=1 Dturb=0 Hdam=1 qNL=0.1"
    )
    properties = {  # noqa: RUF012
        "power": "UO UC PMAX PMIN Dturb qNL",
        "ipower": "Rperm Rtemp",
        "non_zero": "Tg At Hdam",
    }

    def block_diagram(self) -> str:
        self.constant("rating", "Sn / sys_mva")
        self.constant("q0", "tm0 / (At * Hdam) + qNL")
        error = self.dashpot_error("(pref0 / (At * Hdam) + qNL) / sqrt(Hdam)", "Rperm", "Rtemp", "Tr")
        speed = clamp(f"rating * {self.lag('LAG', error, 'Tp')} / Tg", "UC", "UO")
        gate = self.integrator("GATE_y", speed, "q0 / sqrt(Hdam)", bounds=("PMIN", "PMAX"), info="gate")
        return self.water_column(gate, "Dturb", "Hdam")


class IEEEG3(_Hydro):
    """IEEE type 3 of 1981: a governor with a pilot valve and a dashpot, on a linear hydro turbine."""

    dyr_fields = (
        "TG=0.2 TP=0.04 UO=0.2 UC=-0.2 PMAX=1 PMIN=0 Rperm=0.05 Rtemp=0.3 TR=5 TW=1 "
        "a11=0.5 a13=1 a21=1.5 a23=1"
    )
    properties = {"power": "UO UC PMAX PMIN", "ipower": "Rperm Rtemp", "non_zero": "TG a23"}  # noqa: RUF012

    def block_diagram(self) -> str:
        error = self.dashpot_error("pref0 / a23", "Rperm", "Rtemp", "TR")
        speed = self.lag("pilot", f"Sn / sys_mva * {error} / TG", "TP", ("UC", "UO"), start="0")
        gate = self.integrator("GATE_y", speed, "tm0 / a23", bounds=("PMIN", "PMAX"), info="gate")
        return f"a23 * {self.lead_lag('turbine', gate, '(a11 - a13 * a21 / a23) * TW', 'a11 * TW')}"


class GGOV1(Governor):
    """GE's general governor: the lowest of a speed, an acceleration and a load controller sets the fuel.

    Its parameters and signals are per unit of the turbine: of Trate, or of the machine where that is 0.
    """

    dyr_fields = (
        "Rselect=1 Flag=1 R=0.04 Tpelec=1 maxerr=0.05 minerr=-0.05 Kpgov=10 Kigov=2 Kdgov=0 Tdgov=1 Vmax=1 "
        "Vmin=0.15 Tact=0.5 Kturb=1.5 Wfnl=0.2 Tb=0.1 Tc=0 Teng=0 Tfload=3 Kpload=2 Kiload=0.67 Ldref=1 Dm=0 "
        "Ropen=0.1 Rclose=-0.1 Kimw=0 Aset=0.01 Ka=10 Ta=0.1 Trate=0 db=0 Tsa=4 Tsb=5 Rup=99 Rdown=-99"
    )
    properties = {"non_zero": "Kturb"}  # noqa: RUF012

    def block_diagram(self) -> str:
        rating = self.constant("rating", f"{choose('Trate > 0', 'Trate', 'Sn')} / sys_mva")
        self.constant("fsr0", f"tm0 / {rating} / Kturb + Wfnl")
        self.FLAG = Switcher(self.Flag, options=(0, 1))
        fuel = self.signal("fuel", "valve * (FLAG_s0 + FLAG_s1 * omega)", "fuel flow")
        requests = self._speed_control(), self._acceleration_control(), *self._load_control(fuel)
        self.limit("fsr", self.variable("lowest_request", lowest(*requests)), ("Vmin", "Vmax"), "fuel asked")
        self.lag("recent", "fsr_y", str(SHORT_TIME), start="fsr0", info="fuel asked a moment ago")
        stroke = f"(fsr_y - valve) / {self.nonzero_time('stroke_time', 'Tact')}"
        self.integrator("valve", clamp(stroke, "Rclose", "Ropen"), "fsr0", info="valve")

        # A diesel engine's delay, by Padé's approximation of second order.
        square = "Teng**2 / 12"
        burnt = self.second_order(
            "delay", f"Kturb * ({fuel} - Wfnl)", ("-Teng / 2", square), ("Teng / 2", square)
        )
        damping = self.constant("damping", choose("Dm > 0", "Dm", "0"))
        return f"{rating} * ({self.lead_lag('turbine', burnt, 'Tc', 'Tb')} - {damping} * {SPEED_DEVIATION})"

    def _speed_control(self) -> str:
        self.Pe = ExtAlgeb(model="SynGen", src="Pe", indexer=self.syn)
        self.Pe0 = ExtService(model="SynGen", src="Pe", indexer=self.syn)
        power = self.lag("power", "(Pe - Pe0) / rating", "Tpelec", info="change of electrical power")
        asked = "(pref0 - tm0) / rating"
        reset = self.integrator("reset", f"Kimw * ({asked} - {power})", "0", bounds=("-1.1 * R", "1.1 * R"))
        self.DROOP = Switcher(self.Rselect, options=(0, 1, -1, -2))  # none, power, valve, fuel asked
        droop = f"DROOP_s1 * {power} + DROOP_s2 * (valve - fsr0) + DROOP_s3 * (recent_y - fsr0)"
        raw = f"R * ({asked} - ({droop})) + {reset} + paux - {SPEED_DEVIATION}"
        self.variable("error_x", dead_band(raw, "-db", "db"))
        error = self.signal("error", clamp("error_x", "minerr", "maxerr"), "speed error")
        derivative = self.derivative("derivative_term", error, "Kdgov", "Tdgov")
        request = self.variable("fsrn", f"Kpgov * {error} + {derivative} + integral", "speed control")
        # While another controller or a limit sets the fuel, the integrator follows that and does not wind up.
        tracking = self.constant("tracking", choose("Kpgov > 0", "Kigov / Kpgov", f"1 / {SHORT_TIME}"))
        self.integrator("integral", f"Kigov * {error} + {tracking} * (fsr_y - {request})", "fsr0")
        return request

    def _acceleration_control(self) -> str:
        """The diagram adds Ka (Aset - acceleration) Δt to the last step's request: a limit on its rate."""
        acceleration = self.derivative("acceleration", SPEED_DEVIATION, "1", "Ta", "acceleration")
        unused = self.constant("no_acceleration_control", choose("Ka > 0", "0", "1"))
        request = f"recent_y + {SHORT_TIME} * Ka * (Aset - {acceleration}) + {unused}"
        return self.signal("fsra", request, "acceleration control")

    def _load_control(self, fuel: str) -> tuple[str, str]:
        """The load limiter's request, and the ceiling on it."""
        exponent = self.constant("speed_exponent", choose("Dm < 0", "Dm", "0"))
        heat = self.lead_lag("heat", f"{fuel} * exp({exponent} * log(omega))", "Tsa", "Tsb")
        load = self.lag("load", f"Kturb * ({heat} - Wfnl)", "Tfload", info="load that the temperature shows")
        self.starts_within("tm0 / rating", (None, "Ldref"))
        margin = f"(Ldref - {load}) / Kturb"
        ceiling = self.constant("ceiling", choose("fsr0 > 1", "fsr0", "1"))
        tracking = "Kiload / Kpload * (fsr_y - load_integral)"
        alone = lowest(f"Kiload * {margin}", f"({ceiling} - load_integral) / {SHORT_TIME}")
        start = self.constant("load_integral0", choose("Kpload > 0", "fsr0", ceiling))
        self.integrator("load_integral", choose("Kpload > 0", tracking, alone), start)
        return self.signal("fsrt", f"Kpload * {margin} + load_integral", "load control"), ceiling


MODELS = (TG2, TGOV1, GAST, IEESGO, IEEEG1, HYGOV, HYGOVDB, HYGOV4, IEEEG3, GGOV1)
