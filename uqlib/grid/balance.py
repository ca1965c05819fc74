"""Which generators make up for the power that inputs and fixed changes add to a case or take from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from uqlib.choices import listing
from uqlib.grid.cases.case import Case, Found
from uqlib.grid.job import GENERATORS, Idx

INJECTION_SIGNS = {"PV": 1.0, "PQ": -1.0}
GOVERNOR_LIMITS = (("VMIN", "VMAX"), ("PMIN", "PMAX"), ("pmin", "pmax"))  # those that bound power itself
SLIGHT = 1e-9  # per unit: a mismatch this small is rounding

Setting = tuple[Found, str]  # a device, and one of its parameters
Columns = Mapping[Setting, np.ndarray]  # each setting's values over the rows of a batch


class Balance:
    """What the ways of balancing share: the surplus of each row over the case as its file gives it.

    `settings` lists what the balance itself sets. The slack is never among them: the power flow leaves it
    its share, and any change in the losses.
    """

    settings: list[Setting]
    start: dict[Found, float]  # its generators' power once they have made up for the fixed changes

    def __init__(self, case: Case, as_written: Case, inputs: Collection[Setting]) -> None:
        before, after = _injections(as_written), _injections(case)
        self.changed = [device for device in after if after[device] != before.get(device, 0.0)]
        self.fixed_surplus = sum(after.values()) - sum(before.values())
        varied = dict.fromkeys(device for device, name in inputs if device in after and name in ("p0", "u"))
        self.varied_power = {device: case.value(device, "p0") for device in varied}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"  # it enters the key of stored runs

    def _make_up_for_changes(self, case: Case, generators: Sequence[Found]) -> dict[Found, float]:
        """In proportion to their power. One whose own power was set by a change keeps that power."""
        power = {device: case.value(device, "p0") for device in generators}
        sharing = [device for device in power if device not in self.changed and power[device] > 0]
        total = sum(power[device] for device in sharing)
        return power | {device: power[device] * (1 - self.fixed_surplus / total) for device in sharing}

    def surplus(self, columns: Columns, rows: int) -> np.ndarray:
        """What the inputs inject beyond the case. Summed in a fixed order, so alike in any batch."""
        total = np.zeros(rows)
        for device, usual in self.varied_power.items():
            power = columns.get((device, "p0"), usual) * columns.get((device, "u"), 1.0)
            total += INJECTION_SIGNS[device.model] * (power - usual)
        return total

    def dispatch(self, columns: Columns, rows: int) -> dict[Setting, Any]:
        """The values of `settings`, given those that the inputs set."""
        raise NotImplementedError

    def why_no_dispatch(self, columns: Columns) -> list[str]:
        """For one row that `dispatch` cannot serve, the cause and the remedy. Nothing for any other row."""
        return []


def _injections(case: Case) -> dict[Found, float]:
    return {
        device: sign * case.value(device, "p0") * case.in_service(device)
        for model, sign in INJECTION_SIGNS.items()
        for device in case.members(model)
    }


class InProportion(Balance):
    """The chosen generators give up the surplus in proportion to their dispatch in the case."""

    def __init__(
        self, case: Case, as_written: Case, inputs: Collection[Setting], chosen: str | Sequence[Idx]
    ) -> None:
        super().__init__(case, as_written, inputs)
        if isinstance(chosen, str) and chosen != "all":
            raise ValueError(
                f"balance is None, 'all', a list of generators' idx or a MeritOrder, not {chosen!r}."
            )
        free = [
            device
            for device in case.members("StaticGen")
            if case.in_service(device) and case.value(device, "p0") > 0 and (device, "p0") not in inputs
        ]
        if isinstance(chosen, str):
            written = set(as_written.members("StaticGen"))  # an added plant follows the weather
            generators = [device for device in free if device in written]
        else:
            generators = [case.find("StaticGen", idx) for idx in chosen]
        if not generators or not set(generators) <= set(free):
            raise ValueError(
                "A balancing generator is in service, produces power in the case, and is not an input. "
                f"Choose from: {listing(repr(device.idx) for device in free) or 'none'}."
            )
        self.weights = {device: case.value(device, "p0") for device in generators}
        self.settings = [(device, "p0") for device in self.weights if device.model != "Slack"]
        self.start = self._make_up_for_changes(case, generators)
        self.varied_power |= {
            device: self.start[device] for device in generators if device in self.varied_power
        }

    def dispatch(self, columns: Columns, rows: int) -> dict[Setting, Any]:
        running = np.zeros(rows)
        for device, weight in self.weights.items():
            running += weight * columns.get((device, "u"), 1.0)
        share = np.divide(self.surplus(columns, rows), running, out=np.zeros(rows), where=running > 0)
        return {
            (device, name): self.start[device] - share * self.weights[device]
            for device, name in self.settings
        }


@dataclass(frozen=True)
class MeritOrder:
    """Commit and dispatch the generators `units`, cheapest first, to meet each row's demand.

    Those in `must_run`, and the slack, are always on. `minimum_mw` and `maximum_mw` map a unit's idx to its
    range of output; by default that is the range which its rating, its governor and the case allow. No unit
    runs below `minimum_share` of its maximum, and each keeps the share `reserve` of it in hand.
    """

    units: Sequence[Idx]
    must_run: Sequence[Idx] = ()
    minimum_mw: Mapping[Idx, float] | None = None
    maximum_mw: Mapping[Idx, float] | None = None
    minimum_share: float = 0.0
    reserve: float = 0.05


class _Unit(NamedTuple):
    generator: Found
    must_run: bool
    lowest: float  # per unit on the system base
    highest: float


class ByMeritOrder(Balance):
    """A priority list: units go on in order until they can meet the demand, and are loaded in that order."""

    def __init__(self, case: Case, as_written: Case, inputs: Collection[Setting], order: MeritOrder) -> None:
        super().__init__(case, as_written, inputs)
        if not (0 <= order.reserve < 1 and 0 <= order.minimum_share <= 1):
            raise ValueError("A merit order's reserve and minimum_share are shares, from 0 to 1.")
        generators = [case.find("StaticGen", idx) for idx in order.units]
        if len(set(generators)) < len(generators) or all(unit.model == "Slack" for unit in generators):
            raise ValueError("A merit order lists one or more generators besides the slack, each once.")
        for device in generators:
            if not case.in_service(device) or (device, "p0") in inputs or (device, "u") in inputs:
                raise ValueError(
                    f"Generator {device.idx!r} is out of service or an input, so no merit order can set it."
                )

        def listed(idx: Idx) -> Found:
            if (device := case.find("StaticGen", idx)) not in generators:
                raise ValueError(f"Generator {idx!r} is not among the merit order's units.")
            return device

        must_run = [listed(idx) for idx in order.must_run]
        minima = {listed(idx): mw / case.mva for idx, mw in (order.minimum_mw or {}).items()}
        maxima = {listed(idx): mw / case.mva for idx, mw in (order.maximum_mw or {}).items()}
        self.units = []
        for device in generators:
            lowest, highest = _range_of_output(case, device)
            highest = maxima.get(device, highest)
            lowest = minima.get(device, max(lowest, order.minimum_share * highest))
            if device.model == "Slack":  # it also takes up any fall in the losses
                lowest += order.reserve * highest
            if not 0 <= lowest <= highest * (1 - order.reserve) < np.inf:
                raise ValueError(
                    f"Generator {device.idx!r} cannot run between its minimum, {lowest * case.mva:g} MW, and "
                    f"its maximum less the reserve, {highest * (1 - order.reserve) * case.mva:g} MW."
                )
            always_on = device in must_run or device.model == "Slack"
            self.units.append(_Unit(device, always_on, lowest, highest * (1 - order.reserve)))
        self.mva, self.start = case.mva, self._make_up_for_changes(case, generators)
        self.usual_demand = sum(case.value(device, "p0") for device in generators) - self.fixed_surplus
        self.settings = [(device, "p0") for device in generators if device.model != "Slack"]
        self.settings += [(unit.generator, "u") for unit in self.units if not unit.must_run]

    def dispatch(self, columns: Columns, rows: int) -> dict[Setting, Any]:
        demand = self.usual_demand - self.surplus(columns, rows)
        values: dict[Setting, Any] = {}
        capacity = np.full(rows, sum(unit.highest for unit in self.units if unit.must_run), float)
        unmet = demand - sum(unit.lowest for unit in self.units if unit.must_run)
        for unit in self.units:
            if not unit.must_run:
                on = values[unit.generator, "u"] = (capacity < demand - SLIGHT).astype(float)
                capacity += on * unit.highest
                unmet -= on * unit.lowest
        for unit in self.units:
            on = values.get((unit.generator, "u"), 1.0)
            above_minimum = on * np.clip(unmet, 0.0, unit.highest - unit.lowest)
            values[unit.generator, "p0"] = on * unit.lowest + above_minimum
            unmet -= above_minimum
        for unit in self.units:  # no dispatch meets these rows, so they have no power flow
            values[unit.generator, "p0"][np.abs(unmet) > SLIGHT] = np.nan
        return {setting: values[setting] for setting in self.settings}

    def why_no_dispatch(self, columns: Columns) -> list[str]:
        values = self.dispatch(columns, 1)
        if np.isfinite(list(values.values())).all():
            return []
        (demand,) = self.mva * (self.usual_demand - self.surplus(columns, 1))
        on = [unit for unit in self.units if unit.must_run or values[unit.generator, "u"]]
        least, most = self.mva * np.sum([(unit.lowest, unit.highest) for unit in on], axis=0)
        if demand > most:
            cause = f"with all of them on they give at most {most:,.6g} MW"
            remedy = "List more units, raise maximum_mw, or lower the reserve."
        else:
            names = listing(repr(unit.generator.idx) for unit in on)
            cause = f"those that must be on ({names}) give at least {least:,.6g} MW"
            remedy = "Curtail the row's plants, or lower minimum_mw or minimum_share, or shorten must_run."
        return [
            f"The merit order is unmet: its units must give {demand:,.6g} MW, and {cause}.",
            f"  {remedy}",
        ]


def _range_of_output(case: Case, generator: Found) -> tuple[float, float]:
    """What pmin and pmax, the machines' ratings and their governors allow, per unit on the system base."""
    lowest, highest = 0.0, 0.0
    for machine in _linked_to(case, generator, "gen", GENERATORS) or [generator]:
        low, high = 0.0, case.value(machine, "Sn") / case.mva
        is_synchronous = case.models[machine.model]["group"] == "SynGen"
        for governor in _linked_to(case, machine, "syn", ["TurbineGov"]) if is_synchronous else []:
            for lower, upper in GOVERNOR_LIMITS:
                if upper in case.models[governor.model]["values"]:
                    low, high = max(low, case.value(governor, lower)), min(high, case.value(governor, upper))
        lowest, highest = lowest + low, highest + high
    return max(lowest, case.value(generator, "pmin")), min(highest, case.value(generator, "pmax"))


def _linked_to(case: Case, owner: Found, link: str, groups: Sequence[str]) -> list[Found]:
    """The devices of these groups, in service, whose `link` names the owner."""
    return [
        device
        for group in groups
        for device in case.members(group)
        if case.models[device.model]["links"][link][device.position] == owner.idx and case.in_service(device)
    ]
