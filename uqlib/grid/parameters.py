"""Parameters as data sheets give them, on a machine's own base, and their conversion to the system base."""

from collections.abc import Mapping
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np

from uqlib.choices import require_known
from uqlib.grid.cases.case import STRUCTURAL, Case, Found

Base = Literal["machine", "system"] | None
DROOPS = ("R", "Rperm")  # a governor's permanent droop, as its models name it
DROOP_GAINS = {"IEEEG1": "K", "IEESGO": "K1"}  # these models hold 1 / droop

# A value is taken for a machine-base one if it lies between these multiples of the case's own machine-base
# value. They are chosen to cover the spread of H, droop and reactances among real machines,
LIKE_MACHINE_BASE = (1 / 3, 2.0)
UNLIKE_SYSTEM_BASE = 3.0  # and if, on the system base, it is this factor away from the case's value.
# A typical value is also taken for one if it is nearer to the case's machine-base value than to its other.
# Chosen: with bases closer than this factor, that would often refuse a right value.
LEAST_TOLD_APART = 1.5


class Conversion(NamedTuple):
    """A value x sets ANDES's `parameter` to `factor * x` on the system base, or to its reciprocal."""

    parameter: str
    factor: float = 1.0
    reciprocal: bool = False


def conversion(case: Case, device: Found, name: str, base: Base) -> Conversion:
    """H and droop are on the machine's base, and all else on the system's, unless `base` says otherwise."""
    require_known(base, ("machine", "system", None), "base")
    model = case.models[device.model]
    parameter, factor, reciprocal = name, 1.0, False
    if name not in model["values"]:
        if name == "H" and model["group"] == "SynGen":
            parameter, factor = "M", 2.0
        elif name == "droop" and model["group"] == "TurbineGov":
            parameter, reciprocal = _droop_of(case, device) or name, device.model in DROOP_GAINS
        base = base or "machine"
    case.value(device, parameter)  # an unknown name is refused here
    if base == "machine":
        if model["group"] in ("StaticGen", "StaticLoad"):
            raise ValueError(f"{device.model} has no base of its own. Convert {name} by scale= instead.")
        scale = case.to_system_base(device, parameter)
        factor *= 1 / scale if reciprocal else scale
    return Conversion(parameter, factor, reciprocal)


def _droop_of(case: Case, governor: Found) -> str | None:
    names = (DROOP_GAINS.get(governor.model), *DROOPS)
    return next((name for name in names if name in case.models[governor.model]["values"]), None)


def refuse_machine_base(case: Case, device: Found, parameter: str, values: np.ndarray, typical: bool) -> None:
    """Refuse a system-base inertia, droop or reactance that looks like a data sheet's.

    The values are `typical` if their median stands for all that will be given.
    """
    group, scale = case.models[device.model]["group"], case.to_system_base(device, parameter)
    is_droop = group == "TurbineGov" and parameter == _droop_of(case, device)
    if not (is_droop or (group == "SynGen" and (parameter == "M" or parameter.startswith("x")))):
        return
    own = case.value(device, parameter) / scale
    if np.isclose(scale, 1.0) or own <= 0:
        return
    # Measured towards the system-base value, which then lies at `distance` > 1.
    with np.errstate(divide="ignore"):
        ratios, distance = (values / own, scale) if scale > 1 else (own / values, 1 / scale)
    suspect = np.isclose(ratios, 1.0)
    low, high = LIKE_MACHINE_BASE
    if typical and distance >= LEAST_TOLD_APART:
        middle = np.argsort(ratios)[len(ratios) // 2]
        suspect[middle] |= low < ratios[middle] < min(high, np.sqrt(distance))
    if distance >= UNLIKE_SYSTEM_BASE:
        suspect |= (low < ratios) & (ratios < min(high, distance / UNLIKE_SYSTEM_BASE))
    if suspect.any():
        alias = ", or give 'H'" if parameter == "M" else ", or give 'droop'" if is_droop else ""
        raise ValueError(
            f"{parameter} = {values[suspect.argmax()]:g} of {device.model} {device.idx} looks like a value "
            f"on the machine's base: the case has {own:g} there, and {own * scale:g} on the system base. "
            f"State the base, as in {(device.model, parameter, device.idx, 'machine')}{alias}. "
            "If you do mean the system base, write 'system' there."
        )


def apply_changes(case: Case, changes: Mapping[tuple, float]) -> Case:
    """The case with fixed values, each keyed by (model, parameter, idx or None) and perhaps by a base."""
    for address, value in changes.items():
        if not (isinstance(address, tuple) and len(address) in (3, 4)):
            raise ValueError(f"A change is keyed by (model, parameter, idx or None), not by {address!r}.")
        if not (isinstance(value, Real) and np.isfinite(value)):
            raise ValueError(f"The change to {address} is {value!r}, which is not a finite number.")
    ratings = {address: value for address, value in changes.items() if address[1] in (*STRUCTURAL, "Tn")}
    others = {address: value for address, value in changes.items() if address not in ratings}
    case = case.changed(_on_system_base(case, ratings))  # first, as they set the bases of the others
    return case.changed(_on_system_base(case, others))


def _on_system_base(case: Case, changes: Mapping[tuple, float]) -> dict[tuple[Found, str], float]:
    converted = {}
    for address in sorted(changes, key=lambda address: address[2] is not None):  # one device overrides all
        kind, name, idx = address[:3]
        base = address[3] if len(address) == 4 else None
        for device in (case.members(kind) if idx is None else []) or [case.find(kind, idx)]:
            parameter, factor, reciprocal = conversion(case, device, name, base)
            value = factor * changes[address]
            if reciprocal and value <= 0:
                raise ValueError(f"The change to {address} is {changes[address]}; it must be positive.")
            if base is None and parameter == name:
                refuse_machine_base(case, device, parameter, np.array([value]), typical=True)
            converted[device, parameter] = 1 / value if reciprocal else value
    return converted
