"""A study's contingencies: those that it lists, and one for each line, generator or bus where it asks."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from uqlib.grid.cases.case import Case, Found
from uqlib.grid.events import Event, find_machine
from uqlib.grid.job import GENERATORS
from uqlib.study.parsing import require
from uqlib.study.spec import DEVICE_KEYS, ContingencyEntry

MAX_CONTINGENCIES = 20_000  # twice the branches of the largest public case
LABEL_LENGTH = 40  # keeps paths under Windows's limit


class Contingency(NamedTuple):
    """`label` names its files, safely on every system. With no `events`, the case's own apply."""

    name: str
    label: str
    events: list[Event] | None
    rate: float | None
    generated: bool


def expand(entries: list[ContingencyEntry], case: Case | None) -> list[Contingency]:
    contingencies: list[Contingency] = []
    for number, entry in enumerate(entries, 1):
        try:
            for name, devices in _members(entry, case):
                words = re.findall(r"[a-z0-9]+", name.lower())
                label = "-".join([str(len(contingencies) + 1), *words])[:LABEL_LENGTH].rstrip("-")
                events = entry.events and [_with_device(event, devices) for event in entry.events]
                contingencies.append(Contingency(name, label, events, entry.rate, bool(entry.each)))
                require(
                    len(contingencies) <= MAX_CONTINGENCIES, f"The limit is {MAX_CONTINGENCIES:,} in all."
                )
        except ValueError as error:
            raise ValueError(f"In contingencies[{number}]: {error}") from None
    name, count = Counter(each.name for each in contingencies).most_common(1)[0]
    require(count == 1, f"Two contingencies have the same name, {name!r}.")
    return contingencies


def _members(entry: ContingencyEntry, case: Case | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each contingency's name, and the bus, line or machine for the events that name none."""
    if not entry.each:
        yield str(entry.name), {}
        return
    if case is None:
        raise ValueError("each needs a [grid] to find the devices in.")
    devices = [device for device in _chosen(entry, case) if _passes(entry, case, device)]
    require(devices, f"No {entry.each} in service passes the filters.")
    idx_counts = Counter(device.idx for device in devices)
    for device in devices:
        given = {"bus": _bus_of(case, device)}
        if entry.each == "line":
            given["line"] = device.idx
        if entry.each == "generator":
            given["machine"] = device.model, device.idx
        shown = device.idx if idx_counts[device.idx] == 1 else f"{device.model} {device.idx}"
        kind = entry.name or entry.each.capitalize()
        name = str(shown) if str(shown).startswith(kind) else f"{kind} {shown}"  # not "Line Line_1"
        yield name + _described(case, device), given


def _chosen(entry: ContingencyEntry, case: Case) -> list[Found]:
    groups = GENERATORS if entry.each == "generator" else (str(entry.each).capitalize(),)

    def find(idx: Any) -> Found:
        return find_machine(case, idx, groups) if entry.each == "generator" else case.find(groups[0], idx)

    skipped = set(map(find, entry.skip))
    if entry.only is not None:
        return [device for device in map(find, entry.only) if device not in skipped]
    every = (device for group in groups for device in case.members(group))
    return [device for device in every if device not in skipped and case.in_service(device)]


def _passes(entry: ContingencyEntry, case: Case, device: Found) -> bool:
    links = case.models[device.model]["links"]
    if entry.min_kv is not None:
        buses = [_bus_of(case, device), *([links["bus2"][device.position]] if "bus2" in links else [])]
        if min(case.value(case.find("Bus", bus), "Vn") for bus in buses) < entry.min_kv:
            return False
    if entry.min_mw is not None:
        return (
            case.value(case.find("StaticGen", links["gen"][device.position]), "p0") * case.mva >= entry.min_mw
        )
    return True


def _bus_of(case: Case, device: Found) -> Any:
    """A line's is its first."""
    if device.model == "Bus":
        return device.idx
    return case.models[device.model]["links"]["bus1" if device.model == "Line" else "bus"][device.position]


def _described(case: Case, device: Found) -> str:
    """A line's ends, which say more than its idx."""
    if device.model != "Line":
        return ""
    return f" (bus {_bus_of(case, device)} to {case.models['Line']['links']['bus2'][device.position]})"


def _with_device(event: Event, devices: dict[str, Any]) -> Event:
    (key,) = vars(event).keys() & DEVICE_KEYS
    if getattr(event, key) is not None:
        return event
    require(key in devices, f"An event lacks the key {key!r}.")
    return replace(event, **{key: devices[key]})
