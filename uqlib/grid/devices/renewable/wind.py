"""A wind turbine's drive train, aerodynamics, pitch control and torque control.

Each acts through the plant's electrical control, so that any of the others may be absent. Without a drive
train the speed keeps its starting value. Pitch angles are in degrees.
"""

from typing import Any

from andes.core import ExtAlgeb, ExtParam, ExtService, ExtState, IdxParam
from andes.core.service import PostInitService
from andes.models.renewable.wtara1 import WTARA1Data
from andes.models.renewable.wtds import WTDSData
from andes.models.renewable.wtdta1 import WTDTA1Data
from andes.models.renewable.wtpta1 import WTPTA1Data
from andes.models.renewable.wttqa1 import WTTQA1Data

from uqlib.grid.devices.record import DyrRecord
from uqlib.grid.devices.renewable.control import Control, ordered


class TurbinePart(Control):
    """ANDES's workbooks chain these models, each naming the one before by a `link` to the group `parent`."""

    def __init__(self, system: Any, config: Any, group: str, link: str = "ree", parent: str = "") -> None:
        Control.__init__(self, system, config, group)
        self._link_name = link
        if parent:
            chain = self.params[link]
            chain.model, chain.status_parent, chain.property["mandatory"] = parent, True, False
            self.ree = IdxParam(model="RenExciter", status_parent=True, info="Electrical control")
        self.Sn = ExtParam("RenExciter", "Sn", self.ree, export=False)

    def list2array(self) -> None:
        """ANDES calls this, model by model, before it links them."""
        super().list2array()
        link = self.params[self._link_name]
        for k, parent in enumerate(link.v):
            if self.ree.v[k] is None:
                if parent not in self.system.groups[link.model].uid:
                    raise ValueError(f"{link.name} of {self.class_name} {self.idx.v[k]} names no device.")
                owner = self.system.groups[link.model].idx2model(parent)
                self.ree.v[k] = owner.ree.v[owner.idx2uid(parent)]

    def shared(self, name: str, source: str, adds: str | None = None, start: str | None = None) -> None:
        """A variable of the electrical control. This model `adds` to it, and may set its `start`."""
        equation = None if adds is None else f"ue * ({adds})"
        part = ExtAlgeb("RenExciter", source, self.ree, e_str=equation, v_str=start, v_setter=bool(start))
        setattr(self, name, part)


class DriveTrain(TurbinePart):
    """The states are changes from the start, as a torque controller sets the starting speed afterwards."""

    def __init__(self, system: Any, config: Any) -> None:
        TurbinePart.__init__(self, system, config, "RenGovernor")
        self.shared("wge", "wg", adds="dwg", start="w0")
        self.shared("speed_error", "speed_error", adds="wt - wr0")
        self.shared("dPm", "dPm")
        self.shared("Pe", "Pe")
        self.Pe0 = ExtService("RenExciter", "p0", self.ree)
        self.wr0 = PostInitService("wge")
        self.signal("Pm", "Pe0 + dPm", "Mechanical power")
        self.signal("wg", "wr0 + dwg", "Generator speed")


class WTDS(WTDSData, DriveTrain):
    """ANDES's drive train of one mass."""

    def __init__(self, system: Any, config: Any) -> None:
        WTDSData.__init__(self)
        DriveTrain.__init__(self, system, config)
        self.signal("wt", "wg", "Turbine speed")
        self.integrator("dwg", "ue * ((Pm - Pe) / wg - D * dwg)", "0", self.constant("M", "2 * H"))


class WTDTA1(WTDTA1Data, DriveTrain):
    """Two masses whose shaft resonates at `Freq1` hertz, or one mass if `Htfrac` or `Freq1` is zero."""

    dyr_fields = "H DAMP Htfrac Freq1 Dshaft"

    def __init__(self, system: Any, config: Any) -> None:
        WTDTA1Data.__init__(self)
        self.Freq1.unit, self.Freq1.info = "Hz", "First torsional frequency of the shaft"
        DriveTrain.__init__(self, system, config)
        self.constant("two_masses", "Indicator(Htfrac * (1 - Htfrac) * Freq1 > 0)")
        self.constant("Mt", "2 * H * (two_masses * Htfrac + 1 - two_masses)")
        self.constant("Mg", "2 * H * (1 - two_masses * Htfrac)")
        self.constant("Kshaft", "two_masses * Mt * Mg / (2 * H) * (2 * pi * Freq1)**2")
        self.signal("wt", "wr0 + two_masses * dwt + (1 - two_masses) * dwg", "Turbine speed")
        self.integrator("dTshaft", "Kshaft * (dwt - dwg)", "0", info="Change in the shaft's elastic torque")
        self.signal("Tshaft", "Pe0 / wr0 + dTshaft + Dshaft * (dwt - dwg)", "Shaft torque")
        driving = "two_masses * Tshaft + (1 - two_masses) * Pm / wt"
        self.integrator(
            "dwt", "ue * two_masses * (Pm / wt - Tshaft)", "0", "Mt", info="Change in the turbine's speed"
        )
        self.integrator(
            "dwg", f"ue * ({driving} - Pe / wg - DAMP * dwg)", "0", "Mg", info="Change in generator speed"
        )


def _linked(record: DyrRecord, model: str, pairs: str, **links: str) -> dict[str, Any] | None:
    """The record's row with these links, each to a group; or None if the generator lacks such a device."""
    row = ordered(record, model, pairs)
    for link, group in links.items():
        if (device := record.device(group)) is None:
            record.skip(group)
            return None
        row[link] = device["idx"]
    return row


class WTARA1(WTARA1Data, TurbinePart):
    """Mechanical power as a function of the pitch angle, at constant wind."""

    dyr_fields = "Ka theta0"
    properties = {"power": "Ka"}  # noqa: RUF012

    @staticmethod
    def from_dyr(record: DyrRecord) -> dict[str, Any] | None:
        return _linked(record, "WTARA1", "", ree="RenExciter")

    def __init__(self, system: Any, config: Any) -> None:
        WTARA1Data.__init__(self)
        TurbinePart.__init__(self, system, config, "RenAerodynamics", "rego", "RenGovernor")
        self.variable("theta", "theta0", "Pitch angle")
        self.theta.unit = "deg"
        self.shared("dPm", "dPm", adds="-Ka * theta * (theta - theta0)")


class WTPTA1(WTPTA1Data, TurbinePart):
    """Pitch control: one regulator on the speed, and one on the power order."""

    dyr_fields = "Kiw Kpw Kic Kpc Kcc Tp thmax thmin dthmax dthmin"
    properties = {"ipower": "Kic Kpc Kcc"}  # noqa: RUF012

    @staticmethod
    def from_dyr(record: DyrRecord) -> dict[str, Any] | None:
        return _linked(record, "WTPTA1", "thmin<thmax dthmin<dthmax", rea="RenAerodynamics")

    def __init__(self, system: Any, config: Any) -> None:
        WTPTA1Data.__init__(self)
        TurbinePart.__init__(self, system, config, "RenPitch", "rea", "RenAerodynamics")
        self.shared("speed_error", "speed_error")
        self.shared("Pref", "Pref")
        self.Pord = ExtState("RenExciter", "s5_y", self.ree)
        self.theta0 = ExtService("RenAerodynamics", "theta0", self.rea)
        self.theta = ExtAlgeb("RenAerodynamics", "theta", self.rea, e_str="ue * (LG_y - theta0)")
        lower, upper = "thmin", "thmax"
        self.must_admit("theta0", lower, upper)
        self.regulator("PIw", "speed_error + Kcc * (Pord - Pref)", ("Kpw", "Kiw"), (lower, upper), "theta0")
        self.constant("PIc_min", f"Indicator({lower} < 0) * {lower}")  # this regulator starts at 0
        self.regulator("PIc", "Pord - Pref", ("Kpc", "Kic"), ("PIc_min", upper), "0")
        time = self.floored_time("Tp")
        self.limited("LG_ramp", "PIw_y + PIc_y - LG_y", f"{time} * dthmin", f"{time} * dthmax")
        rate = self.slowed("LG_rate", f"LG_ramp / {time}", "LG_y", (lower, upper))
        self.integrator("LG_y", rate, "theta0", info="Pitch angle")


class WTTQA1(WTTQA1Data, TurbinePart):
    """Torque control, on the error in power (`Tflag` other than 0) or in speed. `Tn` is its base in MVA."""

    dyr_fields = "Tflag Kpp Kip Tp Twref Temax Temin p1 sp1 p2 sp2 p3 sp3 p4 sp4 Tn"

    @staticmethod
    def from_dyr(record: DyrRecord) -> dict[str, Any] | None:
        return _linked(record, "WTTQA1", "Temin<Temax", ree="RenExciter")

    def __init__(self, system: Any, config: Any) -> None:
        WTTQA1Data.__init__(self)
        self.Tn.default = None
        TurbinePart.__init__(self, system, config, "RenTorque", "rep", "RenPitch")
        for name in ("Pe", "Pref", "v"):
            self.shared(name, name)
        for name in ("p0", "Pref0", "rating", "Vdip", "Vup"):
            setattr(self, name, ExtService("RenExciter", name, self.ree))
        # Powers and torques are divided by this, as the parameters were converted from the converter's base.
        self.constant("scale", "Piecewise((Tn / Sn, Tn > 0), (1, True))")
        points = [(f"p{k}", f"sp{k}") for k in range(1, 5)]
        self.constant("wref0", self.curve(points, "p0 / scale", 1))
        self.lag("s1", "Pe", "Tp", info="Filtered active power")
        self.lag("s2", self.curve(points, "s1_y / scale", 1), "Twref", start="wref0", info="Speed reference")
        self.shared("wg", "wg", start="wref0")
        self.shared("speed_error", "speed_error", adds="wref0 - s2_y")

        self.constant("on_power", "Indicator(abs(Tflag) > 0)")
        power_error = "(Pref - Pref0 + p0 - s1_y) / (scale * wg)"
        self.signal("Tsel", f"on_power * {power_error} + (1 - on_power) * rating * (wg - s2_y)")
        start = self.constant("Te0", "Pref0 / (scale * wref0)")
        self.must_admit(start, None, "Temax")
        limits = self.least_power("Temin", start), "Temax"
        self.regulator("PI", "Tsel", ("Kpp", "Kip"), limits, start, self.voltage_dip())
        self.shared("dPref", "dPref", adds="scale * PI_y * wg - Pref")
