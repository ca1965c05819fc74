"""Models that keep ANDES's equations, with what is mended in them; and what ANDES's models lack."""

from typing import Any

from andes.models import motor, renewable

RUNNING_SLIP = 0.01  # a motor's first guess. From ANDES's 1, the power flow may find it stalled.
# Parameters that a workbook may give, and that act on nothing.
UNREAD = {
    "TG2": ("dbc",),
    "FLoad": ("Tf",),
    "DGPRCT1": ("Tres",),
    "Motor3": ("zb", "rr2", "xr2"),
    "Motor5": ("zb",),
    **dict.fromkeys(("REGF1", "REGF2", "REGF3"), ("Vdip", "Tfrz", "PQFLAG")),
}
# Percentages of the load that a device replaces.
SHARES = {"ZIP": (("kpp", "kpi", "kpz"), ("kqp", "kqi", "kqz")), "FLoad": (("kp",), ("kq",))}
UNUSABLE = {
    "WTARV1": "ANDES gives this model no equations",
    "DGPRCTExt": "This protection reads its voltage from another program",
}


class _OnOwnBase:
    """These parameters are converted to the system base as a power, or as its inverse."""

    power = ipower = ""

    def __init__(self: Any, system: Any, config: Any) -> None:
        super().__init__(system, config)  # type: ignore[call-arg]
        for kind, names in (("power", self.power), ("ipower", self.ipower)):
            for name in self.params.keys() & names.split():
                self.params[name].property |= {"power": False, "ipower": False, kind: True}


class _Motor(_OnOwnBase):
    """The load's torque is c1 + c2 ω + c3 ω², on the motor's base. ANDES has c2 for c3 in one term."""

    power = "c1 c2 c3"

    def __init__(self: Any, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.slip.v_str = f"u * {RUNNING_SLIP}"
        self.tm.v_str = "u * (aa + bb * slip + c3 * slip**2)"
        self.tm.e_str = "ue * (aa + bb * slip + c3 * slip**2) - tm"


class Motor3(_Motor, motor.Motor3):
    pass


class Motor5(_Motor, motor.Motor5):
    pass


class _VirtualMachine(_OnOwnBase):
    """ANDES converts these gains to the system base the wrong way round."""

    power, ipower = "kw", "kv KpId KiId KpIq KiIq"


class REGCV1(_VirtualMachine, renewable.REGCV1):
    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        for axis in "dq":  # without this drop, it starts at rest only if ra is 0
            self.algebs[f"u{axis}ref"].e_str += f" + ra * I{axis}ref"


class REGCV2(_VirtualMachine, renewable.REGCV2):
    pass


class _GridForming(_OnOwnBase):
    """ANDES takes these droops and gains to be on the system base, and the rest on the converter's."""

    power, ipower = "KPv KIv mf dd", "wdrp Qdrp KPi KIi"


class REGF1(_GridForming, renewable.REGF1):
    pass


class REGF2(_GridForming, renewable.REGF2):
    pass


class REGF3(_GridForming, renewable.REGF3):
    """The oscillator gives its rated reactive power at a voltage of 1 - Qdrp. ANDES misplaces a bracket."""

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        square = "(1 - Qdrp * Sn / sys_mva)**2"
        self.Kdvoc.v_str = f"wdrp * Sn / sys_mva / ({square} * (1 - {square}))"


MODELS = (Motor3, Motor5, REGCV1, REGCV2, REGF1, REGF2, REGF3)
