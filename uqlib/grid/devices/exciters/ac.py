"""Exciters that are alternators, with a diode rectifier."""

from uqlib.grid.devices import saturation
from uqlib.grid.devices.diagram import Bounds, clamp, highest
from uqlib.grid.devices.exciters.parts import SATURATION, TERMINAL_SCALED, Exciter, rectified, source_for


class _Alternator(Exciter):
    properties = {"non_zero": "KA KB KL"}  # noqa: RUF012

    def alternator(self, regulator: str, floor: str = "0", most_current: str | None = None) -> str:
        """TE dVE/dt = VR - VFE, where VFE, the exciter's own field current, starts at VFE0."""
        extra = saturation.quadratic(self, "E1", "SE1", "E2", "SE2")
        self.constant("VE0", source_for("vf0"))
        self.constant("VFE0", f"KE * VE0 + {extra('VE0')} + KD * XadIfd")
        self.variable("VFE", f"KE * INT_y + {extra('INT_y')} + KD * XadIfd", "exciter's field current")
        ceiling = None
        if most_current:  # the VE at which VFE reaches it, as the root of a quadratic
            self.starts_within("VFE0", (None, most_current))
            spare = f"({most_current} - KD * XadIfd - KE * SAT_A)"
            ceiling = f"2 * {spare} / (KE + sqrt(KE**2 + 4 * SAT_B * {highest(spare, 0)})) + SAT_A"
        self.integrator("INT_y", f"{regulator} - VFE", "VE0", "TE", (floor, ceiling), "alternator's voltage")
        return rectified("INT_y")

    def amplifier(self, start: str, bounds: Bounds, fed_back: str = "VFE") -> str:
        """The regulator of types AC1 and AC2, with its rate feedback."""
        error = self.error(f"({start}) / KA", self.derivative("WF", fed_back, "KF", "TF"))
        return self.lag("LA", f"KA * {self.lead_lag('LL', error, 'TC', 'TB')}", "TA", bounds)


class EXAC1(_Alternator):
    """IEEE type AC1 of 1981."""

    dyr_fields = (
        f"TR=0.01 TB=1 TC=1 KA=80 TA=0.04 VRMAX=8 VRMIN=0 TE=0.8 KF=0.1 TF=1 KC=0.1 KD=0 KE=1 {SATURATION}"
    )

    def block_diagram(self) -> str:
        field = self.alternator("LA_y")
        self.amplifier("VFE0", ("VRMIN", "VRMAX"))
        return field


class EXAC1A(_Alternator):
    """EXAC1 with the rate feedback taken from the field voltage."""

    dyr_fields = EXAC1.dyr_fields

    def block_diagram(self) -> str:
        field = self.alternator("LA_y")
        self.amplifier("VFE0", ("VRMIN", "VRMAX"), fed_back="vout")
        return field


class ESAC1A(_Alternator):
    """IEEE type AC1A."""

    dyr_fields = (
        "TR=0.01 TB=1 TC=1 KA=80 TA=0.04 VAMAX=999 VAMIN=-999 TE=0.8 KF=0.1 TF=1 KC=0.1 KD=0 KE=1 "
        f"{SATURATION} VRMAX=7.3 VRMIN=-7.3"
    )
    other_fields = "Switch=0"

    def block_diagram(self) -> str:
        field = self.alternator("VR_y")
        amplified = self.amplifier("VFE0", ("VAMIN", "VAMAX"))
        self.limit("VR", self.variable("VR_x", amplified), ("VRMIN", "VRMAX"), "regulator's output")
        return field


class EXAC2(_Alternator):
    """IEEE type AC2 of 1981: a fast exciter, whose own field current is fed back and limited."""

    dyr_fields = (
        "TR=0.01 TB=1 TC=1 KA=80 TA=0.04 VAMAX=8 VAMIN=0 KB=1 VRMAX=8 VRMIN=0 TE=0.8 KL=1 KH=1 KF=0.1 TF=1 "
        f"KC=0.1 KD=0 KE=1 VLR=0 {SATURATION}"
    )

    def block_diagram(self) -> str:
        field = self.alternator("VR_y")
        demand = f"{self.amplifier('VFE0 / KB + KH * VFE0', ('VAMIN', 'VAMAX'))} - KH * VFE"
        # The low-value gate of demand and KL (VLR - VFE), rearranged so that VLR is a plain limit.
        gated = self.limit("LVG", f"({demand}) / KL + VFE", (None, "VLR"))
        self.limit("VR", f"KB * KL * ({gated} - VFE)", ("VRMIN", "VRMAX"), "regulator's output")
        return field


class ESAC2A(_Alternator):
    """IEEE type AC2A."""

    dyr_fields = (
        "TR=0.01 TB=1 TC=1 KA=400 TA=0.01 VAMAX=8 VAMIN=-8 KB=25 VRMAX=105 VRMIN=-95 TE=0.6 VFEMAX=999 KH=1 "
        f"KF=0.03 TF=1 KC=0.28 KD=0.35 KE=1 {SATURATION}"
    )

    def block_diagram(self) -> str:
        field = self.alternator("VR_y", most_current="VFEMAX")
        amplified = self.amplifier("VFE0 / KB + KH * VFE0", ("VAMIN", "VAMAX"))
        self.limit("VR", f"KB * ({amplified} - KH * VFE)", ("VRMIN", "VRMAX"), "regulator's output")
        return field


class ESAC6A(_Alternator):
    """IEEE type AC6A: a regulator fed from the terminals, and a limiter of the exciter's field current."""

    dyr_fields = (
        "TR=0.02 KA=536 TA=9 TK=3 TB=0.086 TC=0.18 VAMAX=75 VAMIN=-75 VRMAX=44 VRMIN=-36 TE=1 VFELIM=19 "
        f"KH=92 VHMAX=75 TH=0.08 TJ=0.02 KC=0.173 KD=1.91 KE=1.6 {SATURATION}"
    )

    def block_diagram(self) -> str:
        field = self.alternator("VR_y")
        start = self.constant("VA0", f"VFE0 + {clamp('KH * (VFE0 - VFELIM)', '0', 'VHMAX')}")
        excess = self.signal("VH", clamp("KH * (VFE - VFELIM)", "0", "VHMAX"), "field current limiter")
        amplified = self.lead_lag("LA", f"KA * {self.error(f'{start} / KA')}", "TK", "TA")
        limited = self.limit("VA", self.lead_lag("LL", amplified, "TC", "TB"), ("VAMIN", "VAMAX"))
        feedback = self.lead_lag("LH", excess, "TJ", "TH")
        self.starts_within("VFE0 / vbus", ("VRMIN", "VRMAX"))
        self.limit("VR", f"{limited} - {feedback}", TERMINAL_SCALED, "regulator's output")
        return field


class AC8B(_Alternator):
    """IEEE type AC8B: a PID regulator."""

    dyr_fields = (
        "TR=0.01 kP=10 kI=10 kD=10 Td=0.2 VPMAX=999 VPMIN=-999 KA=40 TA=0.04 VRMAX=7.3 VRMIN=1 KC=0.1 KD=0 "
        f"KE=1 TE=0.8 VFEMAX=999 VEMIN=-999 {SATURATION}"
    )

    def block_diagram(self) -> str:
        field = self.alternator("LA_y", floor="VEMIN", most_current="VFEMAX")
        error = self.error(self.pi_start("PID", "VFE0 / KA", "kP", "kI"))
        derivative = self.derivative("PIDD", error, "kD", "Td")
        pid = self.pi("PID", error, "kP", "kI", ("VPMIN", "VPMAX"), "VFE0 / KA", derivative)
        self.lag("LA", f"KA * {pid}", "TA", ("VRMIN", "VRMAX"), info="regulator's output")
        return field


MODELS = (EXAC1, EXAC1A, ESAC1A, EXAC2, ESAC2A, ESAC6A, AC8B)
