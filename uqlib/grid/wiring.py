"""Which buses a case's branches join, what stands at each, and the islands that switching leaves."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import coo_array, csgraph  # slow to import

Idx = int | str
Name = tuple[str, Idx]  # a device's model and idx


class Kind(Enum):
    """What a generating unit does for the voltage of its island."""

    MACHINE = "a synchronous machine"
    IDEAL = "a source of set angle: a slack without a dynamic model, or a recording played back"
    FORMING = "a converter that can hold up an island"
    FOLLOWING = "a converter that needs a voltage to follow"


class Unit(NamedTuple):
    name: Name
    kind: Kind
    bus: int  # a position in `Wiring.buses`, as everywhere in this file
    generator: Idx | None  # the static generator that stands for it in the power flow
    inertia: float


class Load(NamedTuple):
    idx: Idx
    bus: int
    power: float


@dataclass(frozen=True, eq=False)
class Wiring:
    """The branches, units and loads that are in service in a case, and the devices that are `off`."""

    buses: dict[Idx, int]
    branches: list[tuple[Name, int, int]]
    units: list[Unit]
    loads: list[Load]
    off: frozenset[Name]

    @cached_property
    def rotors(self) -> list[Unit]:
        """The units whose angles must stay in step."""
        return [unit for unit in self.units if unit.kind in (Kind.MACHINE, Kind.IDEAL)]

    @cached_property
    def isolated(self) -> np.ndarray:
        """For each bus, whether no branch reaches it. The power flow leaves such a bus out."""
        islands = self.islands(frozenset())
        return np.bincount(islands)[islands] == 1

    def islands(self, off: frozenset[Name]) -> np.ndarray:
        """The number of each bus's island, while these branches and buses are switched off."""
        buses_off = {self.buses[idx] for model, idx in off if model == "Bus"}
        closed = [ends for name, *ends in self.branches if name not in off and buses_off.isdisjoint(ends)]
        first, second = np.array(closed, int).reshape(-1, 2).T
        graph = coo_array((np.ones(len(closed)), (first, second)), shape=(len(self.buses),) * 2)
        return csgraph.connected_components(graph, directed=False)[1]
