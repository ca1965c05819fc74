"""The measurements of swing.py, on two coupled machines."""

from swing import measure

from uqlib.swing import two_bus

if __name__ == "__main__":
    measure("swing_two_bus", "Inertia on two buses: accuracy and coverage", two_bus())
