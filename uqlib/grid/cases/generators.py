"""The generators of a PSS/E power flow: which voltage each holds, within what limits, and with whom."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from uqlib.grid.cases.builder import SAME_VOLTAGE, CaseBuilder
from uqlib.grid.cases.cells import Row
from uqlib.grid.cases.raw import RawFile, RawRecord
from uqlib.grid.cases.solution import GENERATOR_BUS, LOAD_BUS, SWING_BUS, StoredSolution

SHARING_DROOP = 1e-6  # voltage given up for 1 p.u. from a group: under a file's last digit, over rounding
ON_LIMIT_MVAR = 0.01  # the public files tried round QG, QT and QB to two or three decimals
AT_SET_POINT = 1e-4  # per unit: the public files tried give voltages to at least four decimals
SOLVER_MISS = 5e-4  # per unit: a solved voltage this near VS stands for it. One public file misses by 4e-4.
# Of all units' reactive output. Chosen: two public files have a unit past its limit, by less.
SLIGHT_EXCESS = 0.01
MOST_NETTED = 0.25  # of all generation. Chosen: public cases net up to 14%; more suggests the wrong dyr file.


def net_generators(builder: CaseBuilder, units: dict[str, Row]) -> None:
    """Generators with no dynamic model become negative loads, as with PSS/E's GNET. A swing unit cannot."""

    def output(rows: Iterable[Row]) -> float:
        return sum(abs(row.get("p0", 0)) * row.get("u", 1) for row in rows)

    total = output(row for name, row in builder.devices if name in ("PV", "Slack"))
    netted = output(row for row in units.values() if row["idx"] in builder.system.PV.uid)
    portion = netted / total if total else 0.0
    for name, unit in units.items():
        if not unit.get("u", 1):
            continue
        if unit["idx"] in builder.system.Slack.uid:
            what = "A swing unit without a dynamic model would hold its voltage through any disturbance"
            builder.depart("static generators", what, name)
            continue
        builder.add("Netted", {"name": name, "bus": unit["bus"], "gen": unit["idx"]})
        what = f"Units with no dynamic model, {portion:.1%} of the generation, act as negative loads"
        if portion > MOST_NETTED:
            builder.depart("static generators", what, name)
        else:
            builder.note("netted generators", what, name)


def share(units: Sequence[Row], weights: Sequence[float]) -> None:
    """Let units that hold one voltage divide any change in their output in these proportions."""
    if len(units) > 1:
        for unit, weight in zip(units, weights, strict=True):
            unit["droop"] = SHARING_DROOP * sum(weights) / weight


class Generators:
    """`nodes` maps each bus to the first of those that zero impedances tie it to."""

    def __init__(
        self,
        builder: CaseBuilder,
        raw: RawFile,
        buses: dict[int, Row],
        types: dict[int, int],
        nodes: dict[int, int],
    ) -> None:
        self._builder, self._mva, self._buses, self._types, self._nodes = (
            builder,
            raw.mva,
            buses,
            types,
            nodes,
        )
        self._records, self._limits_ignored = raw.sections["generator"], raw.limits_ignored
        self._units = [self._unit(idx, record) for idx, record in enumerate(self._records, 1)]
        self._plants: dict[int, list[Row]] = defaultdict(list)  # the units in service on each bus
        names: set[str] = set()
        for unit, record in zip(self._units, self._records, strict=True):
            if unit["name"] in names:
                raise ValueError(f"Line {record['line']} defines generator {unit['name']} a second time.")
            names.add(unit["name"])
            if unit["u"]:
                self._plants[unit["bus"]].append(unit)

    def _unit(self, idx: int, record: RawRecord) -> Row:
        bus, name = self._buses[record["I"]], f"{record['I']} {record['ID']}"
        lowest, highest = _reactive_limits(record)
        if highest < lowest and record["STAT"]:
            raise ValueError(f"Generator {name} on line {record['line']} has QT below QB.")
        powers = {"p0": "PG", "q0": "QG", "pmax": "PT", "pmin": "PB"}
        unit = {key: record[field] / self._mva for key, field in powers.items()} | {
            "idx": idx,
            "name": name,
            "u": record["STAT"] * bus["u"],
            "bus": bus["idx"],
            "busr": bus["idx"],
            "Sn": record["MBASE"] or self._mva,
            "Vn": bus["Vn"],
            "v0": record["VS"] or 1.0,
            "qmax": highest / self._mva,
            "qmin": lowest / self._mva,
            "ra": record["ZR"],
            "xs": record["ZX"],
            "wmod": record["WMOD"],
        }
        if self._types[bus["idx"]] == SWING_BUS:
            unit["a0"] = bus["a0"]
        return unit

    def compare_with(self, stored: StoredSolution, unmodelled: list[int]) -> None:
        """Judge whether the file is solved. Devices that we have no model for stand on the buses given."""
        self._stored = stored
        for bus, units in list(self._plants.items()):
            output = sum(complex(unit["p0"], unit["q0"]) for unit in units)
            if self._types[bus] == LOAD_BUS:
                self._settle_load_bus(bus, output)
            if bus in self._plants:
                stored.inject(bus, output)
        swing_buses = [bus for bus in self._plants if self._types[bus] == SWING_BUS]
        regulating = [bus for bus in self._plants if self._types[bus] != LOAD_BUS]
        stored.judge(swing_buses + unmodelled, regulating + unmodelled)

    def _settle_load_bus(self, bus: int, output: complex) -> None:
        """PSS/E leaves out the units on a bus of type 1; other programs run them at a fixed output."""
        units, without = self._plants[bus], self._stored.imbalance(bus)
        self._stored.inject(bus, output)
        counted = bool(without) and not self._stored.imbalance(bus)
        self._stored.inject(bus, -output)
        for unit in units:
            if counted:
                unit["qmax"] = unit["qmin"] = unit["q0"]
                what = "PSS/E leaves out units on a bus of type 1, but these would give their solved output"
                remedy = "Give the bus the type 2, or the units the status 0"
                self._builder.depart("bus types", what, unit["name"], remedy)
            else:
                unit["u"] = 0
                what = "These stand on a bus of type 1, so are out of service, as in PSS/E"
                self._builder.note("bus types", what, unit["name"])
        if not counted:
            del self._plants[bus]

    def rows(self) -> list[Row]:
        """One for each record. A row with an angle `a0` is a Slack's."""
        groups: dict[int, list[int]] = defaultdict(list)  # the plants that hold each node's voltage
        for bus, units in self._plants.items():
            regulated = self._regulated_bus(bus)
            groups[self._nodes[regulated]].append(bus)
            for unit in units:
                unit["busr"] = regulated
        if self._stored.is_solved:
            self._take_solved_outputs()
        for plants in groups.values():
            units = [unit for bus in plants for unit in self._plants[bus]]
            share(units, [weight for bus in plants for weight in self._weights(bus)])
            self._agree_on_set_point(units)
        for unit in self._units:
            if not unit["u"] and (plant := self._plants.get(unit["bus"])):
                self._join(unit, plant)
        return self._units

    @staticmethod
    def _join(unit: Row, plant: list[Row]) -> None:
        """A unit that is out of service will work with its plant, should a user switch it on."""
        first = plant[0]
        droop = first.setdefault("droop", SHARING_DROOP)
        unit |= {"busr": first["busr"], "v0": first["v0"], "droop": droop * first["Sn"] / unit["Sn"]}

    def _record(self, unit: Row) -> RawRecord:
        return self._records[unit["idx"] - 1]

    def _leader(self, units: list[Row]) -> Row:
        """The unit whose settings count: a swing unit, else the first that can vary its output."""
        return min(units, key=lambda unit: ("a0" not in unit, unit["qmax"] == unit["qmin"]))

    def _regulated_bus(self, bus: int) -> int:
        """As in PSS/E, a plant holds its own voltage unless it names a live bus of type 1 or 2."""
        remote = self._record(self._leader(self._plants[bus]))["IREG"]
        allowed = self._types.get(remote) in (LOAD_BUS, GENERATOR_BUS) and self._buses[remote]["u"]
        return int(remote) if allowed and self._types[bus] == GENERATOR_BUS else bus

    def _weights(self, bus: int) -> list[float]:
        """Plants share by RMPCT, and the units of a plant by their ratings."""
        units = self._plants[bus]
        percent = self._record(self._leader(units))["RMPCT"]
        rating = sum(unit["Sn"] for unit in units)
        return [(percent if percent > 0 else 100) * unit["Sn"] / rating for unit in units]

    def _take_solved_outputs(self) -> None:
        """A QG past its limit means that the file was solved without limits, or that the limit was edited."""
        units = [unit for plant in self._plants.values() for unit in plant]
        past = [unit for unit in units if self._excess(unit) > ON_LIMIT_MVAR / self._mva]
        is_slight = sum(map(self._excess, past)) < SLIGHT_EXCESS * sum(abs(unit["q0"]) for unit in units)
        if any(map(self._held_by_limits, self._plants.values())):
            past = []  # the solver observed limits, so these were edited since
        for bus, plant in self._plants.items():  # some programs store solved voltages beside an older QG
            if self._stored.imbalance(bus).imag:
                surplus, rating = self._stored.take_surplus(bus).imag, sum(unit["Sn"] for unit in plant)
                for unit in plant:
                    unit["q0"] -= surplus * unit["Sn"] / rating
        what = "The file's solution has these past QT or QB, so the limit moves to their output"
        remedy = "To keep the limit, bring the record's QG within it"
        report = self._builder.note if is_slight or self._limits_ignored else self._builder.depart
        for unit in past:
            limit = unit["qmax"] if unit["q0"] > unit["qmax"] else unit["qmin"]
            where = f"{unit['name']} from {limit * self._mva:g} to {unit['q0'] * self._mva:.4g} Mvar"
            report("reactive limits", what, where, remedy)
            unit["qmin"], unit["qmax"] = min(unit["qmin"], unit["q0"]), max(unit["qmax"], unit["q0"])

    @staticmethod
    def _excess(unit: Row) -> float:
        """How far its reactive power is past a limit, or else minus its reserve. A swing unit has none."""
        return -math.inf if "a0" in unit else max(unit["q0"] - unit["qmax"], unit["qmin"] - unit["q0"])

    def _held_by_limits(self, plant: list[Row]) -> bool:
        """Whether the file's solution stops this plant on its limits, short of its set point."""
        leader = self._leader(plant)
        is_short = abs(leader["v0"] - self._buses[leader["busr"]]["v0"]) > SAME_VOLTAGE
        on_limits = all(abs(self._excess(unit)) <= ON_LIMIT_MVAR / self._mva for unit in plant)
        return is_short and on_limits and leader["qmax"] > leader["qmin"]

    def _agree_on_set_point(self, units: list[Row]) -> None:
        leader = self._leader(units)
        wanted, stored = leader["v0"], self._buses[leader["busr"]]["v0"]
        is_regulating = any(self._excess(unit) < -ON_LIMIT_MVAR / self._mva for unit in units)
        is_met = self._stored.is_solved and is_regulating and abs(wanted - stored) < SOLVER_MISS
        for unit in units:
            if abs(unit["v0"] - wanted) > AT_SET_POINT and unit["qmax"] > unit["qmin"]:
                what = "These hold one voltage with other units, so would take the VS of the first"
                self._builder.depart("set points", what, unit["name"], "Give them all one VS")
            unit["v0"], unit["busr"] = stored if is_met else wanted, leader["busr"]


def _reactive_limits(record: RawRecord) -> tuple[float, float]:
    """In Mvar. A wind machine's follow from its power factor: either way if WMOD is 2, and fixed if 3."""
    if record["WMOD"] not in (2, 3) or not 0 < abs(record["WPF"]) <= 1:
        return record["QB"], record["QT"]
    reactive = record["PG"] * math.tan(math.acos(record["WPF"]))
    return (-abs(reactive), abs(reactive)) if record["WMOD"] == 2 else (reactive, reactive)
