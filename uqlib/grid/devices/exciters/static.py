"""Exciters that are controlled rectifiers."""

from andes.core.discrete import Switcher

from uqlib.grid.devices import saturation
from uqlib.grid.devices.diagram import NO_ZERO_ROOT, choose, clamp, highest, lowest, ramp
from uqlib.grid.devices.exciters.parts import Exciter, rectified

# Per unit of reversed field current, over which a crowbar takes over from the bridge. Chosen small beside
# the usual 2 p.u.; an abrupt switch would chatter, as the current stays near zero while the bridge blocks.
CROWBAR_BAND = 0.05
CUT_OFF_BAND = 0.05  # per unit squared, chosen likewise: IEEET3's forcing fades over it


class _Static(Exciter):
    properties = {"non_zero": "K KA KM"}  # noqa: RUF012

    def bridge_supply(self) -> str:
        """VB of types ST3A and ST4B. It starts at VB0."""
        source = self.compound_source("XL", "THETAP")
        self.constant("VB_unlimited0", rectified(self.constant("VE0", source)))
        self.constant("VB0", lowest("VB_unlimited0", "VBMAX"))
        self.variable("VB_x", rectified(self.variable("VE", source, "source's voltage")))
        return self.signal("VB_y", lowest("VB_x", "VBMAX"), "available field voltage")

    def field_feedback(self) -> str:
        """VG of types ST3A and ST4B. It starts at VG0."""
        self.constant("VG0", lowest("KG * vf0", "VGMAX"))
        return self.signal("VG_y", lowest("KG * vout", "VGMAX"), "field voltage feedback")


class SEXS(_Static):
    """A simplified system: gain reduction, and a lag with limits."""

    dyr_fields = "TATB=0.4 TB=5 K=20 TE=1 EMIN=-99 EMAX=99"

    def block_diagram(self) -> str:
        return self.regulator("vf0")

    def regulator(self, start: str) -> str:
        reduced = self.lead_lag("LL", self.error(f"{start} / K"), "TATB * TB", "TB")
        return self.lag("LAW", f"K * {reduced}", "TE", ("EMIN", "EMAX"), info="regulator's output")


class SCRX(SEXS):
    """A bridge fed from the terminals (CSWITCH = 0) or from a firm source (1).

    Where rcrfd is above 0, the bridge cannot carry a negative field current, and a crowbar resistor does.
    """

    dyr_fields = "TATB=0.1 TB=10 K=100 TE=0.05 EMIN=-4 EMAX=5 CSWITCH=0 rcrfd=0"

    def block_diagram(self) -> str:
        self.SW = Switcher(self.CSWITCH, options=(0, 1))
        supply = "(SW_s0 * vbus + SW_s1)"
        bridge = f"{supply} * {self.regulator(f'vf0 / {supply}')}"
        has_crowbar = self.constant("has_crowbar", choose("rcrfd > 0", "1", "0"))
        share = f"{has_crowbar} * {clamp(f'-XadIfd / {CROWBAR_BAND}', '0', '1')}"
        return f"(1 - {share}) * {bridge} - {share} * rcrfd * XadIfd"


class EXST1(_Static):
    """IEEE type ST1 of 1981."""

    dyr_fields = "TR=0.01 VIMAX=0.2 VIMIN=0 TC=1 TB=1 KA=80 TA=0.05 VRMAX=8 VRMIN=-3 KC=0.2 KF=0.1 TF=1"

    def block_diagram(self) -> str:
        error = self.error("vf0 / KA", self.derivative("WF", "LR_y", "KF", "TF"))
        shaped = self.lead_lag("LL", self.limit("HLI", error, ("VIMIN", "VIMAX")), "TC", "TB")
        amplified = self.lag("LR", f"KA * {shaped}", "TA", start="vf0", info="regulator's output")
        self.starts_within("(vf0 + KC * XadIfd) / vbus", ("VRMIN", "VRMAX"))
        return self.limit("HLR", amplified, ("VRMIN * vbus - KC * XadIfd", "VRMAX * vbus - KC * XadIfd"))


class EXAC4(_Static):
    """IEEE type AC4 of 1981: an alternator that feeds a controlled rectifier."""

    dyr_fields = "TR=0.01 VIMAX=5 VIMIN=-0.1 TC=1 TB=1 KA=80 TA=0.04 VRMAX=8 VRMIN=0 KC=0"

    def block_diagram(self) -> str:
        error = self.limit("HLI", self.error("vf0 / KA"), ("VIMIN", "VIMAX"))
        shaped = self.lead_lag("LL", error, "TC", "TB")
        amplified = self.lag("LR", f"KA * {shaped}", "TA", info="regulator's output")
        self.starts_within("vf0 + KC * XadIfd", ("VRMIN", "VRMAX"))
        return self.limit("HLR", amplified, ("VRMIN - KC * XadIfd", "VRMAX - KC * XadIfd"))


class ESST1A(_Static):
    """IEEE type ST1A. A stabiliser acts on the voltage error (VOSc = 1) or on the regulator's output (2)."""

    dyr_fields = (
        "UELc=1 VOSc=1 TR=0.01 VIMAX=0.8 VIMIN=-0.1 TC=1 TB=1 TC1=1 TB1=1 KA=80 TA=0.04 VAMAX=999 "
        "VAMIN=-999 VRMAX=7.3 VRMIN=-7.3 KC=0.1 KF=0.1 TF=1 KLR=1 ILR=1"
    )

    def block_diagram(self) -> str:
        self.SW = Switcher(self.VOSc, options=(0, 1, 2))
        current_limiter = highest("KLR * (XadIfd - ILR)", 0)
        start = self.constant("VA0", f"vf0 + {current_limiter}")
        error = self.error(f"{start} / KA", self.derivative("WF", "vas", "KF", "TF"))
        late_stabiliser = f"SW_s2 * ({error} - (vref0 - LG_y - WF_y))"
        early = self.variable("vil_x", f"{error} - {late_stabiliser}", start=error)
        shaped = self.lead_lag("LL", self.limit("vil", early, ("VIMIN", "VIMAX")), "TC", "TB")
        shaped = self.lead_lag("LL1", shaped, "TC1", "TB1")
        amplified = self.lag("LA", f"KA * {shaped}", "TA", ("VAMIN", "VAMAX"), info="regulator's output")
        demand = self.variable("vas", f"{amplified} + {late_stabiliser} - {current_limiter}", start="vf0")
        self.starts_within("(vf0 + KC * XadIfd) / vbus", (None, "VRMAX"))
        return self.limit("vol", demand, ("VRMIN * vbus", "VRMAX * vbus - KC * XadIfd"))


class ESST3A(_Static):
    """IEEE type ST3A: a compound source, and an inner loop on the field voltage."""

    dyr_fields = (
        "TR=0.01 VIMAX=0.8 VIMIN=-0.1 KM=500 TC=3 TB=15 KA=50 TA=0.1 VRMAX=8 VRMIN=0 KG=1 KP=4 KI=0.1 "
        "VBMAX=18 KC=0.1 XL=0.01 VGMAX=4 THETAP=0 TM=0.1 VMMAX=1 VMMIN=0.1"
    )

    def block_diagram(self) -> str:
        supply, feedback = self.bridge_supply(), self.field_feedback()
        error = self.limit("HLI", self.error("(vf0 / VB0 / KM + VG0) / KA"), ("VIMIN", "VIMAX"))
        outer = self.lag("LAW1", f"KA * {self.lead_lag('LL', error, 'TC', 'TB')}", "TA", ("VRMIN", "VRMAX"))
        inner = self.lag("LAW2", f"KM * ({outer} - {feedback})", "TM", ("VMMIN", "VMMAX"))
        return f"{supply} * {inner}"


class ESST4B(_Static):
    """IEEE type ST4B: ST3A with a PI controller in each loop."""

    dyr_fields = (
        "TR=0.01 KPR=1 KIR=0 VRMAX=8 VRMIN=0 TA=0.1 KPM=1 KIM=0 VMMAX=8 VMMIN=0 KG=1 KP=4 KI=0.1 VBMAX=18 "
        "KC=0.1 XL=0.01 THETAP=0"
    )
    other_fields = "VGMAX=20"

    def block_diagram(self) -> str:
        supply, feedback = self.bridge_supply(), self.field_feedback()
        start = self.constant("VR0", f"VG0 + {self.pi_start('PI2', 'vf0 / VB0', 'KPM', 'KIM')}")
        error = self.error(self.pi_start("PI1", start, "KPR", "KIR"))
        outer = self.lag("LA", self.pi("PI1", error, "KPR", "KIR", ("VRMIN", "VRMAX"), start), "TA")
        inner_error = self.variable("vrs", f"{outer} - {feedback}")
        return f"{supply} * {self.pi('PI2', inner_error, 'KPM', 'KIM', ('VMMIN', 'VMMAX'), 'vf0 / VB0')}"


class EXPIC1(_Static):
    """A PI regulator. KP = KI = 0 means a firm supply, and TE = 0 that no rotating exciter follows."""

    dyr_fields = (
        "TR=0 KA=3.5 TA1=1 VR1=1 VR2=-0.87 TA2=0 TA3=0 TA4=0 VRMAX=1 VRMIN=-0.87 KF=0 TF1=1 TF2=0 EFDMAX=8 "
        "EFDMIN=0 KE=0 TE=0 E1=0 SE1=0 E2=0 SE2=0 KP=6 KI=0 KC=0.08"
    )

    def block_diagram(self) -> str:
        source, firm = self.compound_source(), self.constant("firm", choose("KP**2 + KI**2 > 0", "0", "1"))
        supply0 = f"({firm} + (1 - {firm}) * {rectified(self.constant('VE0', source))})"
        supply = f"({firm} + (1 - {firm}) * {rectified(self.variable('VE', source))})"
        extra = saturation.quadratic(self, "E1", "SE1", "E2", "SE2")
        rotating = self.constant("rotating", choose("TE > 0", "1", "0"))

        def needed(field: str) -> str:
            return f"({rotating} * (KE * {field} + {extra(field)}) + (1 - {rotating}) * {field})"

        start = self.constant("VR0", f"{needed('vf0')} / {supply0}")
        pi = self.pi("PI", self.error("0", "LF_y"), "KA * TA1", "KA", ("VR2", "VR1"), start)
        shaped = self.second_order("LL", pi, ("TA3", "0"), ("TA2 + TA4", "TA2 * TA4"))
        regulator = self.limit("VR", shaped, ("VRMIN", "VRMAX"), "regulator's output")
        self.lag("LF", self.derivative("WF", regulator, "KF", "TF1"), "TF2", start="0")
        forcing = self.limit("E0", f"{supply} * {regulator}", ("EFDMIN", "EFDMAX"))
        return self.integrator("INT_y", f"{forcing} - {needed('INT_y')}", "vf0", "TE")


class IEEET3(_Static):
    """IEEE type 3 of 1968: a compound source, to which the regulator's output is added."""

    dyr_fields = "TR=0.02 KA=5 TA=0.04 VRMAX=7.3 VRMIN=-7.3 TE=1 KF=0.1 TF=1 KP=4 KI=0.1 VBMAX=18 KE=1"

    def block_diagram(self) -> str:
        # 0.78 is the diagram's own. Where the square is negative, its A > 1 cuts off the regulator too.
        square = f"{self.compound_source()}**2 - (0.78 * XadIfd)**2"
        supply = f"sqrt({highest(square, 0)} + {NO_ZERO_ROOT})"
        start = self.constant("VR0", f"KE * vf0 - {supply}")
        error = self.error(f"{start} / KA", self.derivative("WF", "LA1_y", "KF", "TF"))
        regulator = self.lag("LA3", f"KA * {error}", "TA", ("VRMIN", "VRMAX"), info="regulator's output")
        forcing = self.limit("VB", f"{regulator} + {supply}", ("0", "VBMAX"))
        conducts = ramp(square, 0, CUT_OFF_BAND)
        return self.integrator("LA1_y", f"{conducts} * {forcing} - KE * LA1_y", "vf0", "TE")


MODELS = (SEXS, SCRX, EXST1, EXAC4, ESST1A, ESST3A, ESST4B, EXPIC1, IEEET3)
