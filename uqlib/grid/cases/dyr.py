"""PSS/E dynamics files. Each model lists its own fields, and devices are linked by bus and machine ID."""

from collections import defaultdict
from functools import cache
from typing import Any

from andes.utils.misc import to_number

from uqlib.grid.cases.builder import CaseBuilder
from uqlib.grid.cases.cells import Row
from uqlib.grid.cases.generators import net_generators
from uqlib.grid.cases.raw import fields
from uqlib.grid.devices.catalogue import catalogue
from uqlib.grid.job import Idx

DevicesByGroup = dict[str, Row]  # one generator's devices, by ANDES's group

# ANDES's extension of the format, which names no generator.
EVENT_FIELDS = {"Toggle": "model dev t", "Fault": "bus tf tc xf rf"}
# An idx counts the devices of a group, so this order, which is that of ANDES's reader, gives ANDES's idx.
FIRST_IN_GROUP = ("GENCLS", "GENSAL", "GENROU", "GAST", "TGOV1", "GGOV1", "HYGOV", "IEESGO", "IEEEG1")
# PSS/E 32 and 33 supply these as user models, with six counts before the same fields.
USER_MODELS = {
    f"{name[:-1]}U1": name
    for name in (
        *("REGCA1", "REECA1", "REECB1", "REECC1", "REPCA1", "REPCTA1"),
        *("WTDTA1", "WTARA1", "WTPTA1", "WTTQA1"),
    )
}
USER_COUNTS = 6
# What a record may act on, by ANDES's group.
HOSTS = {
    "StaticGen": "generator in the power flow",
    "SynGen": "machine",
    "Exciter": "exciter",
    "RenGen": "converter",
    "RenExciter": "electrical control",
    "RenAerodynamics": "aerodynamic model",
}
LOAD_SHARES = {2: "impedance", 1: "current", 0: "power"}  # by the exponent of voltage


@cache
def _models() -> dict[str, type]:
    """The models that a file may name, each after those that it acts on."""
    groups = [group for _, group in catalogue() if group != "VoltComp"] + ["VoltComp"]  # it follows exciters
    names = [*FIRST_IN_GROUP, *(model.__name__ for model, _ in catalogue())]
    ordered = sorted(catalogue(), key=lambda entry: (groups.index(entry[1]), names.index(entry[0].__name__)))
    return {model.__name__: model for model, _ in ordered if "dyr_fields" in vars(model)}


def read_dyr(text: str) -> dict[str, list[list[Any]]]:
    """Each model's records, as lists of fields without the model's name."""
    spellings = {name.upper(): name for name in [*EVENT_FIELDS, *_models()]}
    records = defaultdict(list)
    record: list[Any] = []
    for number, line in enumerate(text.rstrip("\x1a").splitlines(), 1):  # DOS ends a file with Ctrl-Z
        if line.lstrip().startswith("@!"):
            continue
        more, ended = fields(line)
        record += [field for field in more if field is not None]
        if ended and record:
            if len(record) < 3 or not isinstance(record[1], str):
                raise ValueError(
                    f"The dynamics record that ends on line {number} names no model in its second field."
                )
            name = record.pop(1)
            if name.upper() == "USRMDL" and len(record) > 2 and str(record[2]).upper() in USER_MODELS:
                name = USER_MODELS[record[2].upper()]
                del record[2 : 3 + USER_COUNTS]
            records[spellings.get(name.upper(), name)].append(record)
            record = []
    if record:
        raise ValueError(f"The last dynamics record, {' '.join(map(str, record[:3]))}, has no closing /.")
    return records


def add_dynamics(builder: CaseBuilder, text: str) -> None:
    records, grid = read_dyr(text), _PowerFlow(builder)
    for name, columns in EVENT_FIELDS.items():
        for record in records.pop(name, []):
            builder.add(name, _named(columns, record, f"{name} {record[0]}"))
    for name in _models():
        for record in records.pop(name, []):
            _GeneratorRecord(grid, name, record).add()
    for record in records.pop("IEELAL", []):
        _compare_load_model(builder, record)
    for name, unknown in records.items():
        for record in unknown:
            identity = _identity(*record[:2])
            where = (
                f"{record[2]} at {identity}" if name.upper().startswith("USR") and record[2:] else identity
            )
            if grid.plants.get(identity, {}).get("StaticGen", {}).get("u", 1):
                builder.depart(name, "There is no such model, so it would be skipped", where)
            else:
                builder.note(name, "There is no such model, but its generator is out of service", where)
    bare = {name: plant["StaticGen"] for name, plant in grid.plants.items() if len(plant) == 1}
    net_generators(builder, bare)


def _identity(place: Any, label: Any) -> str:
    """A bus and an ID, or two buses and a circuit. '01' and 1 are the same label."""
    return f"{place} {to_number(str(label))}".upper()


def _named(columns: str, values: list[Any], device: str) -> Row:
    names = [column.partition("=")[0] for column in columns.split()]
    if len(values) != len(names):
        raise ValueError(
            f"{device} has {len(values)} values where {len(names)} are needed. "
            f"Give it these, and then a /: {', '.join(names)}."
        )
    return dict(zip(names, values, strict=True))


def _numbers(columns: str, values: list[Any], device: str) -> Row:
    row = _named(columns, values, device)
    for column, value in row.items():
        if isinstance(value, str) and not column.endswith("ID"):
            raise ValueError(f"{column} of {device} is {value!r}, which is not a number.")
    return row


def _compare_load_model(builder: CaseBuilder, record: list[Any]) -> None:
    """IEELAL gives all loads three terms a v^n for P, three for Q, and factors a7 and a8 on frequency."""
    row = _numbers("a1 a2 a3 a4 a5 a6 a7 a8 n1 n2 n3 n4 n5 n6", record[2:], "IEELAL")
    kinds = {LOAD_SHARES.get(row[f"n{term}"], "other") for term in range(1, 7) if row[f"a{term}"]}
    if kinds == {"impedance"} and row["a7"] == row["a8"] == 0:
        builder.note(
            "IEELAL", "The file asks for constant impedances, as loads= does by default", "all loads"
        )
    else:
        builder.depart("IEELAL", "Loads would follow loads=, and not this record", "all loads")


class _PowerFlow:
    """The power flow's devices, by PSS/E's identifiers."""

    def __init__(self, builder: CaseBuilder) -> None:
        self.builder = builder
        self.plants: dict[str, DevicesByGroup] = {}
        self.buses: dict[Idx, Row] = {}
        self.branches: dict[str, Idx] = {}
        for name, row in builder.devices:
            if name in ("PV", "Slack"):
                self.plants[_identity(*builder.identities[row["idx"]])] = {"StaticGen": row}
            elif name == "Bus":
                self.buses[row["idx"]] = row
            elif name == "Line":
                ends, _, circuit = str(row.get("name")).partition(" ")
                self.branches[_identity(ends, circuit)] = row["idx"]


class _GeneratorRecord:
    """One record of a generator's device: see `uqlib.grid.devices.record`."""

    def __init__(self, grid: _PowerFlow, name: str, record: list[Any]) -> None:
        self._grid, self._model = grid, grid.builder.system.models[name]
        self._identity = _identity(*record[:2])
        self._plant = grid.plants.get(self._identity, {})
        self.values = _numbers(self._model.dyr_fields, record[2:], f"{name} {self._identity}")
        self.generator = self._plant.get("StaticGen", {})
        self.bus = grid.buses[self.generator["bus"]] if self.generator else {}

    def device(self, group: str, bus: Any = None, machine: Any = None) -> Row | None:
        plant = self._plant if bus is None else self._grid.plants.get(_identity(bus, machine), {})
        return plant.get(group)

    def branch(self, bus1: Any, bus2: Any, circuit: Any) -> Idx | None:
        branches = self._grid.branches
        backward = branches.get(_identity(f"{bus2}-{bus1}", circuit))
        return branches.get(_identity(f"{bus1}-{bus2}", circuit), backward)

    def note(self, name: str, what: str) -> None:
        self._grid.builder.note(name, what, self._identity)

    def depart(self, name: str, what: str) -> None:
        self._grid.builder.depart(name, what, self._identity)

    def skip(self, lacking: str) -> None:
        report = self.depart if self.generator.get("u", 1) else self.note
        what = f"The record would be skipped, as it has no {HOSTS.get(lacking, lacking)} to act on"
        report(self._model.class_name, what)

    def add(self) -> None:
        model, name = self._model, self._model.class_name
        if model.group in self._plant:
            raise ValueError(
                f"Generator {self._identity} has two {model.group} records; the second is {name}. Keep one."
            )
        links = self._links()
        if links is None:
            return
        if model.group == "Exciter" and self._plant["SynGen"]["idx"] in self._grid.builder.system.GENCLS.uid:
            self.skip("field winding in a GENCLS")
            return
        values = model.from_dyr(self) if hasattr(model, "from_dyr") else self.values
        if values is not None:  # else the model has said why the record would be skipped
            row = {"name": self._identity} | links | values
            self._plant[model.group] = row | {"idx": self._grid.builder.add(name, row)}

    def _links(self) -> Row | None:
        """The generator's bus and other devices, as far as the model needs them; None if one is missing."""
        links = {}
        for key, link in self._model.idx_params.items():
            if link.model is None or not link.get_property("mandatory"):
                continue
            group, column = ("StaticGen", "bus") if link.model in ("Bus", "ACNode") else (link.model, "idx")
            if group not in self._plant:
                self.skip(group)
                return None
            links[key] = self._plant[group][column]
        return links
