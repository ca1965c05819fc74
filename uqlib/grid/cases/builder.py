"""Hand a case's devices to ANDES, note whatever it would not take as given, and describe the result."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, Literal

import numpy as np
from andes.core.discrete import Limiter

from uqlib.choices import listing, unknown
from uqlib.grid.cases.cells import clean_row
from uqlib.grid.cases.summary import summarise
from uqlib.grid.cases.usage import describe_usage
from uqlib.grid.devices.inherited import SHARES, UNREAD, UNUSABLE
from uqlib.grid.job import GENERATORS, RAISED_LIMIT, DeviceRow, Idx
from uqlib.grid.stock.diagnosis import label, units_past_reactive_limits, why_no_power_flow, why_no_start
from uqlib.grid.stock.system import empty_system, initialise, let_limits_move, quiet, solve_power_flow

SAME_VOLTAGE = 1e-3  # per unit: ten times the rounding of four decimals
MOVED_LIMIT = "The file starts these beyond this limit, which moves to their start, as PowerWorld can move it"
MOST_NAMED = 6  # devices in one finding, so that it fits a line or two
UNDECLARED_OWNERS = {"DGProtection": ("DG", "dev")}  # ANDES does not say which group this link points to

Movable = list[list[Any]] | Literal["any"]  # limits that may move to admit the start: [model, parameter, idx]


class CaseBuilder:
    """A System under construction that keeps each row as given, and each departure from it.

    A departure has a short name, under which a user can accept it. A note needs no acceptance.
    """

    def __init__(
        self,
        config: dict[str, Any],
        defaults: dict[str, float] | None = None,
        needed: Collection[str] | None = None,
    ) -> None:
        self.config, self.defaults = config, defaults or {}
        self.devices: list[DeviceRow] = []
        self.identities: dict[Idx, tuple[Any, Any]] = {}  # each static generator's bus and ID in PSS/E
        self.movable: Movable = []
        self._stored_voltages: dict[Idx, float] = {}
        self._unbalanced: dict[int, float] = {}
        self._findings: dict[tuple[str, str, str, bool], list[Any]] = defaultdict(list)
        self.system = empty_system(config, needed)
        self._add_to_system = self.system.add
        self.system.add = self.add  # ANDES's readers, and its setup, add devices too

    def depart(self, name: str, what: str, where: Any, remedy: str = "") -> None:
        self._findings[name, what, remedy, True].append(where)

    def note(self, name: str, what: str, where: Any, remedy: str = "") -> None:
        self._findings[name, what, remedy, False].append(where)

    def check_voltages(self, voltages: dict[Idx, float], unbalanced: dict[int, float]) -> None:
        """Have the power flow compared with these, the file's. They leave these buses out of balance."""
        self._stored_voltages, self._unbalanced = voltages, unbalanced

    def _take_findings(self) -> list[tuple[str, str, bool]]:
        findings, self._findings = self._findings, defaultdict(list)
        return [
            (name, f"{what} ({listing(where, most=MOST_NAMED)})" + (f". {remedy}" if remedy else ""), stops)
            for (name, what, remedy, stops), where in findings.items()
        ]

    def add(self, name: str, row: dict[str, Any]) -> Idx | None:
        if name not in self.system.models and name not in self.system.model_aliases:
            self.depart(name, "ANDES has no such model, and would skip these devices", row.get("idx", "?"))
            return None
        model = getattr(self.system, name)
        defaults = {key: value for key, value in self.defaults.items() if key in model.params}
        name, row = model.class_name, defaults | clean_row(model, row, self.depart)
        if name == "TimeSeries" or (row.get("rand") and row.get("u", 1)):
            self.depart(
                name,
                "A device that reads a file or draws random numbers would be left out",
                row.get("idx", "?"),
            )
            return None
        if name in UNUSABLE:
            self.depart(name, f"{UNUSABLE[name]}, so these would be left out", row.get("idx", "?"))
            return None
        if name == "Output":  # it only narrows what ANDES itself would save
            return None
        if "idx" in row and row["idx"] in self.system.groups[model.group].uid:
            raise ValueError(f"Two {model.group} devices have the idx {row['idx']!r}. Give each its own.")
        machine_id = row.pop("subidx", 1)  # ANDES uses it only to read a dyr file, and fails on letters
        try:
            row["idx"] = self._add_to_system(name, dict(row))
        except ValueError as error:
            raise ValueError(f"{name} {row.get('idx', f'number {model.n}')}: {error}.") from None
        self.devices.append((name, row))
        if model.group == "StaticGen":
            self.identities[row["idx"]] = row["bus"], machine_id
        return row["idx"]

    def finish(self) -> dict[str, Any]:
        """Set the System up, and return everything that later steps need to know of it, as plain data."""
        system, in_files = self.system, self._take_findings()
        if not system.Bus.n:
            raise ValueError("The case has no buses.")
        for model in system.models.values():
            self._check_links(model)
            self._note_corrections(model)
            self._note_gaps(model)
        if not system.setup():
            raise ValueError("ANDES could not link the case's devices to each other.")
        if system.Bus.nosw_island:
            raise ValueError("Part of the network has no slack generator, so there is no power flow.")
        models = {name: summarise(model) for name, model in system.models.items() if model.n}
        describe_usage(system, models)
        at_setup = self._take_findings()
        solved = solve_power_flow(system) or self._solve_without_limits()
        if solved:
            self._compare_voltages()
        in_files += self._take_findings()
        if idle := self._idle_devices():
            working = [(name, row) for name, row in self.devices if (name, row["idx"]) not in idle]
            running = build_case(self.config, working, self.movable)
            at_setup, movable = running["found_at_setup"], running["movable"]
        else:
            movable = self._try_as_it_stands(models, solved)
            at_setup += self._take_findings()
        return {
            "config": self.config,
            "mva": float(system.config.mva),
            "devices": self.devices,
            "models": models,
            "found_in_files": in_files,
            "found_at_setup": at_setup,
            "idle": list(idle),
            "movable": movable if self.movable == "any" else self.movable,
        }

    def _solve_without_limits(self) -> bool:
        """An unsolved file's limits may never have been meant. Offer to drop them, if that is enough."""
        if not (self._unbalanced and self.system.PV.config.pv2pq):
            return False
        units = units_past_reactive_limits(self.system)
        for unit in units:
            self.depart("reactive limits", "There is no power flow within them, so they would be off", unit)
        self.system.PV.config.pv2pq = int(not units)
        self.system.PV.get_inputs(refresh=True)
        self.config = self.config | {"PV.pv2pq": int(not units)}
        return bool(units)

    def _compare_voltages(self) -> None:
        buses, stored = self.system.Bus, self._stored_voltages
        found = dict(zip(buses.idx.v, buses.v.v, strict=True))
        gaps = {bus: abs(found[bus] - stored[bus]) for bus in stored if buses.u.v[buses.uid[bus]]}
        if not gaps or max(gaps.values()) <= SAME_VOLTAGE:
            return
        worst = max(gaps, key=gaps.__getitem__)
        what = f"The power flow is up to {gaps[worst]:.2g} p.u. from the file's voltages"
        if self._unbalanced:
            bus = max(self._unbalanced, key=self._unbalanced.__getitem__)
            mva = self._unbalanced[bus] * self.system.config.mva
            what += f", which are no solution: they leave bus {bus} {mva:,.0f} MVA out of balance"
        self.note("stored voltages", what, f"bus {worst}: {found[worst]:.4f} for {stored[worst]:.4f}")

    def _idle_devices(self) -> dict[tuple[str, Idx], None]:
        """The machines and controls of generators that are out of service, which ANDES could not start."""
        models = self.system.models
        off = {
            (models[name].group, row["idx"])
            for name, row in self.devices
            if models[name].group in ("StaticGen", *GENERATORS) and not row.get("u", 1)
        }
        owners = {(name, row["idx"]): _owner(models[name], row) for name, row in self.devices}
        idle: dict[tuple[str, Idx], None] = {}  # an ordered set
        while found := [device for device, owner in owners.items() if owner in off and device not in idle]:
            idle |= dict.fromkeys(found)
            off = {(models[name].group, idx) for name, idx in found}
        return idle

    def _check_links(self, model: Any) -> None:
        if "dev" in model.idx_params and model.group == "TimedEvent":
            for idx, kind, device in zip(model.idx.v, model.model.v, model.dev.v, strict=True):
                devices = getattr(getattr(self.system, str(kind), None), "uid", [])
                if device not in devices:
                    raise ValueError(
                        f"{model.class_name} {idx}: {unknown(f'{kind} with idx', device, devices)}"
                    )
        for key, link in model.idx_params.items():
            target = getattr(self.system, link.model or "", None)
            if target is None or not (link.get_property("mandatory") or link.model in ("Bus", "ACNode")):
                continue
            for idx, other in zip(model.idx.v, link.v, strict=False):
                if other is not None and other not in target.uid:
                    error = unknown(link.model.replace("ACNode", "Bus"), other, target.uid)
                    raise ValueError(f"{key} of {model.class_name} {idx}: {error}")

    def _try_as_it_stands(self, models: dict[str, Any], solved: bool) -> list[list[Any]]:
        """Initialise the case, and see what is left static. Returns the limits that moved to let it start."""
        system = self.system
        if self.movable == "any":
            for model in system.models.values():
                model.config.adjust_lower = 1
        else:
            let_limits_move(system, [limit for limit in self.movable if limit[0] in models])
        if not (solved and initialise(system)):
            stage = "initialisation" if solved else "power flow"
            for what, devices, remedy in why_no_start(system) if solved else why_no_power_flow(system):
                for device in devices:
                    self.note(stage, f"The case fails as it stands. {what}", device, remedy)
            return []
        for model in system.StaticGen.models.values():
            for position in np.flatnonzero(model.u.v).tolist():  # a dynamic device has switched its own off
                what = "These static generators hold their voltage throughout"
                self.note("ideal sources", what, label(model, position))
        return [limit for name in models for limit in self._moved_limits(name, models[name]["values"])]

    def _moved_limits(self, name: str, given: dict[str, list[float]]) -> Iterator[list[Any]]:
        model = self.system.models[name]
        limiters = [part for part in model.discrete.values() if isinstance(part, Limiter)]
        limits = {getattr(limit, "name", None) for part in limiters for limit in (part.lower, part.upper)}
        for key in sorted(given.keys() & limits):
            for idx, move in _moves(model, key, given[key], model.params[key].v):
                if self.movable == "any" or [name, key, idx] in self.movable:
                    self.note(f"{name}.{key}", MOVED_LIMIT, move)
                    yield [name, key, idx]
                else:
                    self.depart(f"{name}.{key}", RAISED_LIMIT, move)

    def _note_corrections(self, model: Any) -> None:
        # Devices of the Calculation group only compute figures for display, and act on nothing.
        record = self.note if model.group == "Calculation" else self.depart
        for (key, rule), devices in model._param_corrections.items():
            fault = {"non_zero": "zero", "non_negative": "negative", "non_positive": "positive"}[rule]
            what = f"ANDES would replace a {fault} value by {model.params[key].default}"
            for idx in devices:
                record(f"{model.class_name}.{key}", what, label(model, model.idx2uid(idx)))

    def _note_gaps(self, model: Any) -> None:
        """What a workbook asks of one of ANDES's own models in vain."""
        name = model.class_name
        for key in UNREAD.get(name, ()):
            for k in np.flatnonzero(np.asarray(model.params[key].v) != model.params[key].default).tolist():
                self.depart(f"{name}.{key}", "This parameter would act on nothing", label(model, k))
        for keys in SHARES.get(name, ()):
            totals = np.sum([model.params[key].v for key in keys], axis=0)
            for k in np.flatnonzero(~np.isclose(totals, 100)).tolist():
                what = f"A load starts at rest only if {' + '.join(keys)} is 100"
                self.note(f"{name}.{keys[0]}", what, f"{label(model, k)} has {totals[k]:g}")


def build_case(config: dict[str, Any], devices: list[DeviceRow], movable: Movable) -> dict[str, Any]:
    with quiet():
        builder = CaseBuilder(config, needed={name for name, _ in devices})
        builder.movable = movable
        for name, row in devices:
            builder.add(name, row)
        return builder.finish()


def _moves(model: Any, key: str, given: list[float], used: np.ndarray) -> list[tuple[Idx, str]]:
    """The devices whose parameter is not used as given, with both values on the device's own base."""
    scales = np.broadcast_to(model.params[key].pu_coeff, model.n)
    return [
        (model.idx.v[k], f"{label(model, k)} from {given[k] / scales[k]:.4g} to {used[k] / scales[k]:.4g}")
        for k in np.flatnonzero(~np.isclose(used, given, rtol=1e-9)).tolist()
    ]


def _owner(model: Any, row: dict[str, Any]) -> tuple[str, Idx | None] | None:
    """The (group, idx) that a device belongs to. ANDES lists that link first, but for buses."""
    links = [(link.model, key) for key, link in model.idx_params.items()]
    for group, key in [UNDECLARED_OWNERS[model.group]] if model.group in UNDECLARED_OWNERS else links:
        if group not in (None, "Bus", "ACNode") and key in row:
            return group, row[key]
    return None
