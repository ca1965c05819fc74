"""The ensemble engine: ANDES's equations, recorded once and run on many samples at a time."""

from uqlib.grid.ensemble.engine import EnsembleEngine
from uqlib.grid.ensemble.lanes import LANES

__all__ = ["LANES", "EnsembleEngine"]
