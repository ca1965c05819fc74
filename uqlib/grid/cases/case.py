"""A case as plain data: its devices, their parameters and variables, and what ANDES would alter in it."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uqlib.choices import listing, unknown
from uqlib.grid.cache import Recent, recall, remember
from uqlib.grid.job import DeviceRow, Idx, digest
lazy from uqlib.grid.cases.builder import build_case
lazy from uqlib.grid.cases.formats import read_case

FORMATS = (".xlsx", ".json", ".raw")
MOST_BYTES = 100_000_000  # a raw file of the whole Eastern Interconnection is about half of this
STRUCTURAL = ("u", "Sn", "Vn", "Vn1", "Vn2")  # they decide what exists, and what per unit means

Finding = tuple[str, str, bool]  # a short name, a sentence, and whether it needs accepting
PathLike = str | os.PathLike[str]
_loaded: Recent[Case] = Recent(16)


class Found(NamedTuple):
    """One device: its model, its idx, and its place in that model's table."""

    model: str
    idx: Idx
    position: int


@dataclass(frozen=True, eq=False)
class Case:
    """`models` holds, for each model with devices: group, idx, names, values (per unit on the system
    base), scales (from the device's base), rules (on signs), usage, links, replaces, copies and variables.
    `idle` lists the [model, idx] that belong to a generator out of service, and are not simulated.
    `movable` lists the limits, as [model, parameter, idx], that move to admit a device's start."""

    config: dict[str, Any] = field(repr=False)
    mva: float
    devices: list[DeviceRow] = field(repr=False)
    models: dict[str, dict[str, Any]] = field(repr=False)
    found_in_files: list[Finding]
    found_at_setup: list[Finding]
    idle: list[list[Any]] = field(repr=False)
    movable: list[list[Any]] = field(repr=False)

    def findings(self, *, to_accept: bool) -> list[str]:
        """What ANDES would skip, substitute or correct; or else the notes. Each reads "name: what"."""
        found = self.found_in_files + self.found_at_setup
        return [f"{name}: {what}" for name, what, stops in found if stops == to_accept]

    @property
    def reactive_limits(self) -> bool:
        """Whether its power flow observes them, unless told otherwise."""
        return bool(self.config.get("PV.pv2pq"))

    def is_event(self, model: str) -> bool:
        return self.models[model]["group"] == "TimedEvent"

    @cached_property
    def without_events(self) -> bytes:
        devices = [
            (model, row)
            for model, row in self.devices
            if not (self.is_event(model) or (model, row["idx"]) in self._idle)
        ]
        movable = [limit for limit in self.movable if (limit[0], limit[2]) not in self._idle]
        return json.dumps({"config": self.config, "devices": devices, "movable": movable}).encode()

    @cached_property
    def _idle(self) -> set[tuple[str, Idx]]:
        return {(model, idx) for model, idx in self.idle}

    def members(self, kind: str) -> list[Found]:
        """The devices of a model, such as GENROU, or of a group, such as SynGen."""
        return [
            Found(name, idx, position)
            for name, model in self.models.items()
            if kind in (name, model["group"])
            for position, idx in enumerate(model["idx"])
        ]

    def find(self, kind: str, idx: Any) -> Found:
        """A device by its idx (2 and "2" are alike), or else by its name if no other has it."""
        if isinstance(idx, int | str) and (kind, idx) in self._by_idx:
            return self._by_idx[kind, idx]
        members = self.members(kind)
        if not members:
            raise unknown("model in this case named", kind, self.models)
        matches = (
            [device for device in members if device.idx == idx]
            or [device for device in members if str(device.idx) == str(idx)]
            or [device for device in members if self.models[device.model]["names"][device.position] == idx]
        )
        if len(matches) != 1:
            raise unknown(f"{kind} with idx", idx, [device.idx for device in members])
        return matches[0]

    @cached_property
    def _by_idx(self) -> dict[tuple[str, Idx], Found]:
        """So that naming every bus of a large grid takes no search."""
        return {(name, device.idx): device for name in self.models for device in self.members(name)}

    def value(self, device: Found, parameter: str) -> float:
        values = self.models[device.model]["values"]
        if parameter not in values:
            raise unknown(f"numeric parameter of {device.model} named", parameter, values)
        return values[parameter][device.position]

    def in_service(self, device: Found) -> bool:
        return bool(self.value(device, "u")) and not self.is_idle(device)

    def is_idle(self, device: Found) -> bool:
        return (device.model, device.idx) in self._idle

    @cached_property
    def replaced(self) -> set[tuple[str, Idx]]:
        """The (group, idx) of static generators and loads that a dynamic device takes over from."""
        return {
            (group.replace("PQ", "StaticLoad"), idx)
            for model in self.models.values()
            for group, link in model["replaces"]
            for idx, in_service in zip(model["links"][link], model["values"]["u"], strict=True)
            if in_service
        }

    def to_system_base(self, device: Found, parameter: str) -> float:
        """The factor from a value as the case's file gives it to the same value on the system base."""
        scales = self.models[device.model]["scales"]
        return scales[parameter][device.position] if parameter in scales else 1.0

    def changed(self, changes: Mapping[tuple[Found, str], float]) -> Case:
        """The case with these values of (device, parameter), per unit on the system base."""
        if not changes:
            return self
        rows = {(model, row["idx"]): dict(row) for model, row in self.devices}
        for (device, parameter), value in changes.items():
            rows[device.model, device.idx][parameter] = float(value) / self.to_system_base(device, parameter)
        return self.with_devices([(model, row) for (model, _), row in rows.items()])

    def with_devices(self, devices: list[DeviceRow]) -> Case:
        """The case with these devices in place of its own."""

        def build() -> dict[str, Any]:
            return build_case(self.config, devices, self.movable)

        case = _cached_case(digest(json.dumps([self.config, devices, self.movable]).encode()), build)
        return replace(case, found_in_files=self.found_in_files)


def _cached_case(key: str, build: Callable[[], dict[str, Any]]) -> Case:
    """The case with this content: from memory, else from disk, and only else through ANDES."""

    def load() -> Case:
        data = recall("cases", key)
        if data is None:
            data = json.loads(json.dumps(build(), default=np.generic.item))
            remember("cases", key, data)
        return Case(**data)

    return _loaded.get(key, load)


def locate(name: PathLike, folder: Path = Path()) -> Path:
    """A path from `folder`, or else one of ANDES's own cases, such as "kundur/kundur_full.xlsx"."""
    spec = find_spec("andes")
    shipped = Path(str(spec and spec.origin)).parent / "cases"
    for path in (folder / Path(name).expanduser(), shipped / name):
        if path.is_file():
            if path.stat().st_size > MOST_BYTES:
                raise ValueError(f"{name} is larger than the limit for a case, {MOST_BYTES / 1e6:.0f} MB.")
            return path.resolve()
    cases = [path for path in sorted(shipped.glob("*/*")) if path.suffix == Path(name).suffix.lower()]
    choices = [path.relative_to(shipped).as_posix() for path in cases]
    raise FileNotFoundError(str(unknown("file, nor a case that ships with ANDES, named", str(name), choices)))


def load_case(path: Path, dynamics: Path | None) -> Case:
    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(
            f"Cannot read {path.name}: a case is one of {listing(FORMATS)}, with a .dyr as dynamics=."
        )
    if dynamics and dynamics.suffix.lower() != ".dyr":
        raise ValueError(f"dynamics= takes a PSS/E .dyr file, not {dynamics.name}.")
    content, dyr = path.read_bytes(), dynamics.read_bytes() if dynamics else None

    def build() -> dict[str, Any]:
        try:
            return read_case(suffix, content, dyr)
        except OSError:
            raise
        except Exception as error:  # ANDES and the workbook reader raise many kinds, and name no file
            cause = error if isinstance(error, ValueError) else repr(error)
            raise ValueError(
                f"Cannot read {path.name}{f' with {dynamics.name}' if dynamics else ''}. {cause}"
            ) from error

    return _cached_case(digest(suffix.encode(), content, b"" if dyr is None else b"dyr" + dyr), build)
