"""Swing equations, and inertia from measurements. Only `ensemble`, the paper's method, needs torch."""

from uqlib.swing.equations import Network
from uqlib.swing.identify import identify_swing
from uqlib.swing.result import Estimate, SwingFit, SwingWarning
from uqlib.swing.systems import SwingSystem, noisy_record, one_bus, two_bus

__all__ = [
    "Estimate",
    "Network",
    "SwingFit",
    "SwingSystem",
    "SwingWarning",
    "identify_swing",
    "noisy_record",
    "one_bus",
    "two_bus",
]
