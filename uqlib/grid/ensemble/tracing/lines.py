"""The lines as an admittance matrix, read off ANDES's own equations."""

from collections import defaultdict

from uqlib.grid.ensemble.problem import Admittances
from uqlib.grid.ensemble.symbols import Complex
from uqlib.grid.ensemble.tracing.devices import Device


def admittance_matrix(lines: list[Device], angles: list[int]) -> Admittances:
    """By the buses' positions among `angles`. Every bus has an entry on the diagonal."""
    positions = {address: bus for bus, address in enumerate(angles)}
    matrix: Admittances = {bus: defaultdict(lambda: Complex(0.0, 0.0)) for bus in positions.values()}
    for line in lines:
        i, j = positions[line.addresses["a1"]], positions[line.addresses["a2"]]
        (first, _), (_, second), both = (_currents(line, *at) for at in ((1.0, 0.0), (0.0, 1.0), (1.0, 1.0)))
        entries = (i, i, first), (i, j, both[0] - first), (j, i, both[1] - second), (j, j, second)
        for row, column, entry in entries:
            matrix[row][column] += entry * line["ue"]
    return {bus: {bus: Complex(0.0, 0.0), **row} for bus, row in matrix.items()}


def _currents(line: Device, v1: float, v2: float) -> tuple[Complex, Complex]:
    """P - jQ into each end, with both angles at 0. At an end with 1 p.u., that is the current."""
    probe = {"ue": 1.0, "v1": v1, "v2": v2, "a1": 0.0, "a2": 0.0}
    actual = {name: line[name] for name in probe}
    line.update(probe)
    powers = dict(zip(line.model.cache.algebs_and_ext, line.call(line.model.calls.g), strict=True))
    line.update(actual)
    return Complex(powers["a1"], -powers["v1"]), Complex(powers["a2"], -powers["v2"])
