"""What excitation systems share: the summing point, the rectifier, the compound source, the compensator."""

from typing import Any

from andes.core import ExtAlgeb, ExtParam
from andes.models import vcomp
from andes.models.exciter.excbase import ExcBase, ExcBaseData

from uqlib.grid.devices.diagram import NO_ZERO_ROOT, Diagram, choose

SATURATION = "E1=0 SE1=0 E2=1 SE2=1"  # a rotating exciter's fields for two points of its curve
TERMINAL_SCALED = ("VRMIN * vbus", "VRMAX * vbus")  # the limits of a regulator that the terminals feed


class Exciter(Diagram, ExcBaseData, ExcBase):
    """`block_diagram` returns the field voltage. It starts at `vf0`; `XadIfd` is the field current, `vbus`
    the terminal voltage, and `v` that voltage as a compensator may have altered it."""

    def __init__(self, system: Any, config: Any) -> None:
        ExcBaseData.__init__(self)
        ExcBase.__init__(self, system, config)
        self.add_parameters()
        # A compensator starts first, and leaves its correction in v.
        self.v.v_str, self.v.v_str_add = self.constant("v0", "vbus + v"), False
        self.vout.e_str = f"ue * ({self.block_diagram()}) - vout"

    def block_diagram(self) -> str:
        raise NotImplementedError

    def error(self, start: str, feedback: str = "0") -> str:
        """The summing point, to which a stabiliser adds its signal. The reference makes it start there."""
        self.constant("vref0", f"v0 + {start}")
        self.signal("vref", "vref0", "voltage reference")
        sensed = self.lag("LG", "v", "TR", info="sensed voltage") if "TR" in self.params else "v"
        return self.variable("vi", f"vref0 - {sensed} - {feedback}", "voltage error", start=start)

    def compound_source(self, reactance: str = "0", degrees: str = "0") -> str:
        """|KP V + j (KI + KP XL) I|, with KP turned by `degrees` and I on the machine's base."""
        for name in ("vd", "vq", "Id", "Iq"):
            setattr(self, name, ExtAlgeb(model="SynGen", src=name, indexer=self.syn))
        kp_real = self.constant("KP_real", f"KP * cos({degrees} * pi / 180)")
        kp_imag = self.constant("KP_imag", f"KP * sin({degrees} * pi / 180)")
        ki_real = self.constant("KI_real", f"-{kp_imag} * {reactance} * sys_mva / Sn")
        ki_imag = self.constant("KI_imag", f"(KI + {kp_real} * {reactance}) * sys_mva / Sn")
        real = f"{kp_real} * vd - {kp_imag} * vq + {ki_real} * Id - {ki_imag} * Iq"
        imag = f"{kp_real} * vq + {kp_imag} * vd + {ki_real} * Iq + {ki_imag} * Id"
        return f"sqrt(({real})**2 + ({imag})**2 + {NO_ZERO_ROOT})"


def rectified(source: str) -> str:
    """VE FEX(IN), with IN = KC IFD / VE: a bridge's output in its three modes of commutation.

    The standard's 0.433, 0.577 and 1.732 are rounded from √3; the exact values keep the curve continuous.
    """
    drop = "KC * XadIfd"
    modes = (
        (source, f"{drop} <= 0"),
        (f"{source} - {drop} / sqrt(3)", f"{drop} <= sqrt(3) / 4 * {source}"),
        (f"sqrt(0.75 * {source}**2 - ({drop})**2)", f"{drop} < 0.75 * {source}"),
        (f"sqrt(3) * ({source} - {drop})", f"{drop} <= {source}"),
        ("0", "True"),
    )
    return f"Piecewise({', '.join(f'({value}, {condition})' for value, condition in modes)})"


def source_for(output: str) -> str:
    """The inverse of `rectified`."""
    drop = "KC * XadIfd"
    second = f"sqrt(({output}**2 + ({drop})**2) / 0.75)"
    later = choose(f"{drop} < sqrt(3) * {output}", second, f"{output} / sqrt(3) + {drop}")
    return choose(f"sqrt(3) * {drop} <= {output}", f"{output} + {drop} / sqrt(3)", later)


class IEEEVC(vcomp.IEEEVC):
    """Load compensation: the exciter regulates |V + (rc + j xc) I|, with rc and xc on the machine's base."""

    dyr_fields = "rc xc"

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.Sn = ExtParam(model="SynGen", src="Sn", indexer=self.syn, export=False)
