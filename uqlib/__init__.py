"""Uncertainty quantification for power-system dynamics.

Names load on first use, so that importing the package does not pay for torch, ANDES or numba.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "grid": (
        "GridModel",
        "Input",
        "LineTrip",
        "Reclose",
        "BusFault",
        "GeneratorTrip",
        "RotorAngle",
        "Frequency",
        "Rocof",
        "describe_case",
    ),
    "inputs": ("fit_copula", "fit_flow", "load_input_model", "smoothest_flow", "read_table"),
    "swing": ("identify_swing",),
    "study": ("propagate", "load_result", "run_study"),
}
_HOME = {name: package for package, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'uqlib' has no attribute {name!r}")
    return getattr(import_module(f"uqlib.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
