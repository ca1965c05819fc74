"""A PSS/E power-flow file as ANDES's devices, under ANDES's usual idx and named as in PSS/E.

Everything is per unit on the system base.
"""

import cmath
import math
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from uqlib.grid.cases.builder import CaseBuilder
from uqlib.grid.cases.cells import Row
from uqlib.grid.cases.generators import Generators
from uqlib.grid.cases.raw import RawFile, RawRecord
from uqlib.grid.cases.solution import ISOLATED_BUS, SWING_BUS, TIE_REACTANCE, StoredSolution
from uqlib.grid.cases.transformers import Winding, correction_table, windings

# Sections whose devices we have no model for: the name to accept, and the field that is 0 out of service.
UNMODELLED = {
    "two-terminal dc": ("HVDC", "MDC"),
    "vsc dc": ("HVDC", "MDC"),
    "multi-terminal dc": ("HVDC", "MDC"),
    "facts": ("FACTS", "MODE"),
    "gne": ("GNE devices", "STAT"),
    "induction machine": ("induction machines", "STAT"),
}


def add_network(builder: CaseBuilder, raw: RawFile) -> None:
    network = _Network(builder, raw)
    for name, rows in network.rows.items():
        for row in rows:
            builder.add(name, row)
    for idx, record in enumerate(raw.sections["generator"], 1):
        builder.identities[idx] = record["I"], record["ID"]
    builder.check_voltages({bus["I"]: bus["VM"] or 1.0 for bus in raw.sections["bus"]}, network.unbalanced)


class _Network:
    def __init__(self, builder: CaseBuilder, raw: RawFile) -> None:
        self._builder, self._raw, self._sections = builder, raw, raw.sections
        self._check_buses()
        self._types = {bus["I"]: bus["IDE"] for bus in self._sections["bus"]}
        self._base_kv = {bus["I"]: bus["BASKV"] for bus in self._sections["bus"]}
        self._buses = {bus["I"]: _bus(bus) for bus in self._sections["bus"]}
        self._last_number = max(self._buses)
        lines = [
            *map(self._branch, self._sections["branch"]),
            *self._transformers(),
            *map(self._branch, self._sections["switching device"]),
        ]
        self._switch_off_dead_buses(lines)
        loads, shunts = list(map(self._load, self._sections["load"])), list(self._shunts())
        for row in (*lines, *loads, *shunts):
            row["u"] *= all(self._buses[row[key]]["u"] for key in ("bus", "bus1", "bus2") if key in row)

        ties = [row for row in lines if row["u"] and row["x"] == TIE_REACTANCE and not row["trans"]]
        nodes = _connected(self._buses, ties)
        generators = Generators(builder, raw, self._buses, self._types, nodes)
        unmodelled = list(self._unmodelled())
        stored = StoredSolution(self._buses, nodes, lines, loads, shunts, raw.mva)
        generators.compare_with(stored, [bus for _, _, buses in unmodelled for bus in buses])
        loads += self._equivalent_loads(unmodelled, stored)
        self.unbalanced = stored.unbalanced
        units = generators.rows()
        for control in self._sections["voltage droop"]:
            if control["STAT"]:
                what = "The units under these controls would hold their VS instead"
                builder.depart("voltage droop", what, control["NAME"])
        for unit, record in zip(units, self._sections["generator"], strict=True):
            if record["RT"] or record["XT"]:
                lines.append(self._step_up(unit, record))

        self.rows = {
            "Bus": list(self._buses.values()),
            "PQ": loads,
            "Shunt": shunts,
            "PV": [unit for unit in units if "a0" not in unit],
            "Slack": [unit for unit in units if "a0" in unit],
            "Line": lines,
            "Area": [{"idx": area["I"], "name": area["NAME"]} for area in self._sections["area"]],
        }

    def _check_buses(self) -> None:
        defined: set[int] = set()
        for bus in self._sections["bus"]:
            if bus["I"] in defined:
                raise ValueError(f"Line {bus['line']} defines bus {bus['I']} a second time.")
            defined.add(bus["I"])
        if not defined:
            raise ValueError("The case has no buses.")
        for section, records in self._sections.items():
            if section in ("area", "impedance correction"):  # their numbers are not buses'
                continue
            for record in records:
                if section in ("branch", "switching device", "transformer") and not record["J"]:
                    raise ValueError(f"The {section} on line {record['line']} names no second bus.")
                if undefined := set(_terminals(record)) - defined:
                    raise ValueError(
                        f"The {section} on line {record['line']} names the undefined bus {min(undefined)}."
                    )

    def _line(self, name: str, bus1: int, bus2: int, impedance: complex, record: RawRecord) -> Row:
        return {
            "name": name,
            "bus1": bus1,
            "bus2": bus2,
            "Sn": self._raw.mva,
            "Vn1": self._buses[bus1]["Vn"],
            "Vn2": self._buses[bus2]["Vn"],
            "r": impedance.real,
            "x": _nonzero(impedance).imag,
            **{f"rate_{key.lower()}": record.get(f"RATE{key}", 0) for key in "ABC"},
        }

    def _branch(self, branch: RawRecord) -> Row:
        impedance = complex(branch.get("R", 0), branch["X"])
        if not impedance.real and abs(impedance) <= self._raw.zero_impedance_threshold:
            impedance = 0j
        name = f"{branch['I']}-{branch['J']} {branch['CKT']}"
        shunts = {"b": "B", "g1": "GI", "b1": "BI", "g2": "GJ", "b2": "BJ"}
        return (
            self._line(name, branch["I"], branch["J"], impedance, branch)
            | {"u": branch["STAT"], "trans": 0}
            | {key: branch[field] for key, field in shunts.items() if branch.get(field)}
        )

    def _transformers(self) -> Iterator[Row]:
        stars = 0
        for transformer in self._sections["transformer"]:
            name = "-".join(map(str, _terminals(transformer))) + f" {transformer['CKT']}"
            arms, far_bus = windings(transformer, self._raw, self._base_kv), transformer["J"]
            if transformer["K"]:
                stars += 1
                far_bus = self._star_point(transformer, arms, name, stars)
            for number, winding in enumerate(arms, 1):
                label = f"{name} winding {number}" if transformer["K"] else name
                magnetising = winding.magnetising * winding.ratio**2  # a Line's shunt stands behind its ratio
                yield self._line(label, winding.bus, far_bus, winding.impedance, winding.record) | {
                    "u": int(winding.in_service),
                    "trans": 1,
                    "tap": winding.ratio,
                    "phi": winding.shift,
                    "g1": magnetising.real,
                    "b1": magnetising.imag,
                }
                if winding.record["COD"] > 0:
                    self._note_locked(label)
                if winding.record["TAB"] and not correction_table(winding.record, self._raw):
                    what = "The file lacks the table that these transformers name, so none is applied"
                    self._builder.note("impedance correction", what, label)

    def _star_point(self, transformer: RawRecord, arms: list[Winding], name: str, count: int) -> int:
        """ANDES numbers it after the third winding's bus or, if that number is taken, after the last bus."""
        number = transformer["K"] + 1
        if number in self._buses:
            number = self._last_number + count
        # Exports often hold a stale VMSTAR, so take the voltage at which the windings' currents cancel.
        closed = [arm for arm in arms if arm.in_service and self._types[arm.bus] != ISOLATED_BUS] or arms
        ends = [self._buses[arm.bus] for arm in closed]
        inner = [
            cmath.rect(bus["v0"] / arm.ratio, bus["a0"] - arm.shift)
            for arm, bus in zip(closed, ends, strict=True)
        ]
        admittances = [1 / _nonzero(arm.impedance) for arm in closed]
        voltage = complex(np.average(inner, weights=admittances)) if sum(admittances) else inner[0]
        return self._add_bus(number, f"{name} star", 1.0, voltage, beside=transformer["I"])

    def _add_bus(self, number: int, name: str, base_kv: float, voltage: complex, beside: int) -> int:
        while number in self._buses:
            number += 1
        own = {"idx": number, "name": name, "Vn": base_kv, "v0": abs(voltage)}
        neighbour = self._buses[beside]
        own["a0"] = neighbour["a0"] + math.remainder(cmath.phase(voltage) - neighbour["a0"], math.tau)
        self._buses[number] = neighbour | own
        return number

    def _step_up(self, unit: Row, record: RawRecord) -> Row:
        """Move a unit behind the transformer in its record, whose PG, QG and limits are the grid side's."""
        bus, ratio = self._buses[unit["bus"]], record["GTAP"] or 1.0
        impedance = complex(record["RT"], record["XT"]) * self._raw.mva / unit["Sn"]
        inner = bus["v0"] / ratio

        def at_terminals(q: float) -> complex:
            power = complex(unit["p0"], q)
            return power + impedance * abs(power / inner) ** 2

        voltage = (inner + impedance * complex(unit["p0"], -unit["q0"]) / inner) * cmath.rect(1, bus["a0"])
        name = f"{unit['name']} terminals"
        terminals = self._add_bus(max(self._buses) + 1, name, bus["Vn"], voltage, beside=bus["idx"])
        self._buses[terminals]["u"] = unit["u"]
        line = self._line(f"{unit['name']} step-up", bus["idx"], terminals, impedance, {})
        # No more reactive power than this can reach the terminals, whatever the limit on the grid side.
        lowest = max(unit["qmin"], -(inner**2) / abs(2 * impedance))
        power = at_terminals(unit["q0"])
        unit |= {
            "bus": terminals,
            "p0": power.real,
            "q0": power.imag,
            "qmax": at_terminals(unit["qmax"]).imag,
            "qmin": at_terminals(lowest).imag,
        }
        if "a0" in unit:
            unit["a0"] = self._buses[terminals]["a0"]
        return line | {"u": unit["u"], "trans": 1, "tap": ratio}

    def _switch_off_dead_buses(self, lines: list[Row]) -> None:
        """Those of type 4, and those that no closed branch joins to a swing bus."""
        isolated = {number for number, kind in self._types.items() if kind == ISOLATED_BUS}
        closed = [row for row in lines if row["u"] and not {row["bus1"], row["bus2"]} & isolated]
        islands = _connected(self._buses, closed)
        running = [unit for unit in self._sections["generator"] if unit["STAT"]]
        swing_buses = {unit["I"] for unit in running if self._types[unit["I"]] == SWING_BUS}
        if not swing_buses:
            raise ValueError(
                "No generator in service stands on a swing bus, so there is no power flow. "
                "Give one generator's bus the type 3."
            )
        live = {islands[number] for number in swing_buses}
        supplied = {record["I"] for record in running + self._sections["load"] if record["STAT"]}
        for number, bus in self._buses.items():
            bus["u"] = int(islands[number] in live)
            if bus["u"] or number not in self._types:
                continue
            if number in supplied and number not in isolated:
                what = (
                    "No branch joins these buses to a swing bus, so their loads and units would be left out"
                )
                self._builder.depart("islands", what, number)
            else:
                self._builder.note(
                    "isolated buses", "These are out of service, with all that is on them", number
                )

    def _load(self, load: RawRecord) -> Row:
        """PSS/E gives the parts at 1 p.u., and YQ as a susceptance. We total them at the bus's VM."""
        bus, name = self._buses[load["I"]], f"{load['I']} {load['ID']}"
        row = {"name": name, "u": load["STAT"], "bus": bus["idx"], "Vn": bus["Vn"], "owner": load["OWNER"]}
        generated = complex(load["DGENP"], load["DGENQ"]) if load["DGENF"] else 0j
        if generated and load["STAT"]:
            self._builder.note("distributed generation", "It is taken off the power of these loads", name)
        current = complex(load["IP"], load["IQ"]) * bus["v0"]
        admittance = complex(load["YP"], -load["YQ"]) * bus["v0"] ** 2
        total = complex(load["PL"], load["QL"]) - generated + current + admittance
        for power, part in (("p", np.real), ("q", np.imag)):
            row[f"{power}0"] = part(total) / self._raw.mva
            if part(total) and (current or admittance):
                row["vload"] = bus["v0"]
                row[f"{power}_current"] = part(current) / part(total)
                row[f"{power}_admittance"] = part(admittance) / part(total)
        return row

    def _shunts(self) -> Iterator[Row]:
        def shunt(record: RawRecord, name: str, megawatts: float, megavars: float) -> Row:
            bus, mva = self._buses[record["I"]], self._raw.mva
            place = {"name": name, "u": record.get("STAT", 1), "bus": bus["idx"], "Vn": bus["Vn"]}
            return place | {"Sn": mva, "g": megawatts / mva, "b": megavars / mva}

        for record in self._sections["bus"] + self._sections["fixed shunt"]:
            if "ID" in record or record["GL"] or record["BL"]:  # until version 30, a bus holds its own
                yield shunt(record, f"{record['I']} {record.get('ID', 1)}", record["GL"], record["BL"])
        for record in self._sections["switched shunt"]:
            name = f"{record['I']} {record['ID']} switched"
            yield shunt(record, name, 0, record["BINIT"])
            if record["MODSW"] and record["STAT"]:
                self._note_locked(name)

    def _note_locked(self, name: str) -> None:
        what = "Switched shunts and transformer taps stay as the file has them"
        self._builder.note("locked controls", what, name)

    def _unmodelled(self) -> Iterator[tuple[str, str, list[int]]]:
        """For each such device in service: the name to accept, its own name, and its buses."""
        for section, (kind, status) in UNMODELLED.items():
            for record in self._sections[section]:
                buses = [bus for bus in _terminals(record) if self._buses[bus]["u"]]
                if record[status] and buses:
                    yield kind, record.get("NAME") or f"{buses[0]} {record.get('ID', '')}".strip(), buses

    def _equivalent_loads(
        self, devices: list[tuple[str, str, list[int]]], stored: StoredSolution
    ) -> list[Row]:
        """In a solved file, such a device draws whatever its bus's balance leaves over."""
        loads = []
        for kind, name, buses in devices:
            if not stored.is_solved:
                what = "These would be left out, as the file holds no solution to take their power from"
                self._builder.depart(kind, what, name)
                continue
            self._builder.depart(
                kind, "These would be loads that draw their power in the file's solution", name
            )
            for bus in buses:
                power = stored.take_surplus(bus)
                place = {"name": f"{bus} {name}", "bus": bus, "Vn": self._buses[bus]["Vn"]}
                loads.append(place | {"p0": power.real, "q0": power.imag})
        return loads


def _bus(bus: RawRecord) -> Row:
    return {
        "idx": bus["I"],
        "name": bus["NAME"] or str(bus["I"]),
        "Vn": bus["BASKV"] or 1.0,  # per-unit data need no base voltage, and many files give none
        "v0": bus["VM"] or 1.0,
        "a0": math.radians(bus["VA"]),
        "area": bus["AREA"],
        "zone": bus["ZONE"],
        "owner": bus["OWNER"],
    }


def _nonzero(impedance: complex) -> complex:
    return impedance if abs(impedance.imag) > TIE_REACTANCE else complex(impedance.real, TIE_REACTANCE)


def _terminals(record: RawRecord) -> list[int]:
    return record.get("buses") or [record[key] for key in "IJK" if record.get(key)]


def _connected(buses: Iterable[int], lines: list[Row]) -> dict[int, int]:
    """For each bus, the first bus of the part that these lines join it to."""
    position = {number: k for k, number in enumerate(buses)}
    ends = np.array([[position[row[key]] for row in lines] for key in ("bus1", "bus2")], int)
    graph = coo_array((np.ones(len(lines)), tuple(ends)), shape=(len(position), len(position)))
    _, parts = connected_components(graph, directed=False)
    first: dict[int, int] = {}
    return {number: first.setdefault(part, number) for number, part in zip(position, parts, strict=True)}
