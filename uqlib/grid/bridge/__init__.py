"""Every touch of ANDES's internals. Importing this package imports ANDES, which takes seconds."""

from uqlib.grid.bridge.system import build_system, quiet, set_parameters, synchronous_machines

__all__ = ["build_system", "quiet", "set_parameters", "synchronous_machines"]
