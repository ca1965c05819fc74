"""The lines as an admittance matrix, read off ANDES's own equations."""

from collections import defaultdict

from uqlib.grid.ensemble.problem import Admittances
from uqlib.grid.ensemble.symbols import Complex
from uqlib.grid.ensemble.tracing.devices import Device

# With this voltage at one end and its reciprocal at the other, each end's power shows one admittance to the
# last bit. A line's two mutual admittances then come out equal, and share their work and their storage.
OUTWEIGHS = 2.0**60


def admittance_matrix(lines: list[Device], angles: list[int]) -> Admittances:
    """By the buses' positions among `angles`. Every bus has an entry on the diagonal."""
    positions = {address: bus for bus, address in enumerate(angles)}
    matrix: Admittances = {bus: defaultdict(lambda: Complex(0.0, 0.0)) for bus in positions.values()}
    for line in lines:
        i, j = positions[line.addresses["a1"]], positions[line.addresses["a2"]]
        mutual, own = _powers(line, 1 / OUTWEIGHS, OUTWEIGHS)
        entries = [(i, j, mutual), (j, j, own / OUTWEIGHS**2)]
        own, mutual = _powers(line, OUTWEIGHS, 1 / OUTWEIGHS)
        for row, column, entry in [*entries, (j, i, mutual), (i, i, own / OUTWEIGHS**2)]:
            matrix[row][column] += entry * line["ue"]
    return {bus: {bus: Complex(0.0, 0.0), **row} for bus, row in matrix.items()}


def _powers(line: Device, v1: float, v2: float) -> tuple[Complex, Complex]:
    """P - jQ into each end with both angles at 0, which at the first is Y11 v1^2 + Y12 v1 v2."""
    probe = {"ue": 1.0, "v1": v1, "v2": v2, "a1": 0.0, "a2": 0.0}
    actual = {name: line[name] for name in probe}
    line.update(probe)
    powers = dict(zip(line.model.cache.algebs_and_ext, line.call(line.model.calls.g), strict=True))
    line.update(actual)
    return Complex(powers["a1"], -powers["v1"]), Complex(powers["a2"], -powers["v2"])
