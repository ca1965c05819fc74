"""The two grids of arXiv 2603.20472, as the notebooks share them. Their inputs lie in [0, 1]."""

from typing import Any

import numpy as np

from uqlib.grid import BusFault, GridModel, Input, LineTrip, RotorAngle

# The GB case has no map, but its power flows from north to south, so a bus's voltage angle stands in for its
# latitude. These are evenly spaced, in falling order of that angle, among the generators that are rated at
# 600 MVA or more and produce at least 250 MW.
GB_UNITS = (
    112, 135, 138, 167, 67, 126, 24, 57, 146, 128, 38, 158, 33, 120, 13, 166, 61, 159,
    50, 150, 251, 101, 163, 160, 91, 118, 102, 132, 196, 139, 152, 20, 2, 35, 368, 170,
)  # fmt: skip
GB_UNIT_CAPACITY = 3.0  # per unit on 100 MVA


def ieee14(capacity: float = 0.6, **overrides: Any) -> GridModel:
    """The 14-bus system of section V-A. Line 1-2 opens at 1.0 s and recloses at 1.1 s.

    The inputs set the machines at buses 2 and 3 and the solar plant at bus 8 to `capacity * xi` per unit.
    "angle" is machine 2's rotor angle, and "relative_angle" its lead over machine 1. `overrides` replace
    keywords of GridModel, such as `events` or `outputs`.
    """
    settings: dict[str, Any] = {
        "inputs": {f"xi{i}": Input("PV", "p0", idx, capacity) for i, idx in enumerate((2, 3, 5), start=1)},
        "outputs": {
            "angle": ("GENROU", "delta", "GENROU_2"),
            "relative_angle": RotorAngle("GENROU_2", reference="GENROU_1"),
        },
        "changes": {
            # The case's limits suit its one dispatch; elsewhere in the cube, governors could not initialise.
            ("TGOV1", "VMIN", None): -0.2,
            ("TGOV1", "VMAX", None): 2.5,
            # The solar plant's voltage stays under its 1.1 p.u. threshold, but ANDES's Newton iterates
            # pass it as the line recloses, and latch two seconds of ride-through that never happened.
            ("REECA1", "Vup", None): 2.0,
        },
    }
    return GridModel("ieee14/ieee14_solar.xlsx", **settings | overrides)


def gb(sites: int, **overrides: Any) -> GridModel:
    """The 2224-bus GB network of section V-E, whose dynamic data are synthetic.

    Each input is a site's capacity factor, listed from north to south. Its output is added to that of a
    group of `GB_UNITS`, and all other generators back off. A fault at bus 341 is cleared after 0.1 s by
    tripping a line; "angle" is that of the machine which swings most, relative to the centre of inertia.
    """
    if sites not in range(1, len(GB_UNITS) + 1):
        raise ValueError(f"sites must be a whole number from 1 to {len(GB_UNITS)}, not {sites!r}")
    settings: dict[str, Any] = {
        "inputs": {
            f"site {i}": Input("PV", "p0", units.tolist(), GB_UNIT_CAPACITY * len(units), added=True)
            for i, units in enumerate(np.array_split(GB_UNITS, sites), start=1)
        },
        "outputs": {"angle": RotorAngle(39, reference="coi")},
        "events": [BusFault(341, 1.0, 1.1, 0.005), LineTrip("Line_305", 1.1)],
        "balance": "all",
        # With the case's 1.7 p.u., the internal voltage of these two idle machines nears or passes zero as
        # they absorb reactive power, and their angle flips by half a turn before anything has happened.
        "changes": {("GENCLS", "xd1", machine): 0.3 for machine in (365, 378)},
    }
    return GridModel("GBnetwork/GBnetwork.xlsx", **settings | overrides)
