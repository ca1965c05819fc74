"""Uncertainty quantification for power-system dynamics."""

from uqlib.version import __version__ as __version__

# Lazy, so that an import does not pay for torch, ANDES or numba.
lazy from uqlib.grid import (
    BusFault,
    Frequency,
    GeneratorTrip,
    GridModel,
    Input,
    LineTrip,
    MeritOrder,
    Plant,
    Reclose,
    Rocof,
    RotorAngle,
    critical_clearing_time,
    describe_case,
)
lazy from uqlib.inertia import identify_swing, read_pmu, system_inertia
lazy from uqlib.inputs import fit_copula, fit_flow, load_input_model, smoothest_flow
lazy from uqlib.propagation import load_result, propagate
lazy from uqlib.study import run_study
lazy from uqlib.tables import read_table

__all__ = [
    "BusFault",
    "Frequency",
    "GeneratorTrip",
    "GridModel",
    "Input",
    "LineTrip",
    "MeritOrder",
    "Plant",
    "Reclose",
    "Rocof",
    "RotorAngle",
    "critical_clearing_time",
    "describe_case",
    "fit_copula",
    "fit_flow",
    "identify_swing",
    "load_input_model",
    "load_result",
    "propagate",
    "read_pmu",
    "read_table",
    "run_study",
    "smoothest_flow",
    "system_inertia",
]
