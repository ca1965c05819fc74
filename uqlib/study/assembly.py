"""From a study file to the observations and the models that it describes, checked before anything runs."""

import re
from functools import cached_property
from hashlib import sha256
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqlib.choices import require_known
from uqlib.grid import BusFault, GridModel, Input
from uqlib.grid.cases.case import Case, load_case, locate
from uqlib.grid.events import Event
from uqlib.grid.job import Idx
from uqlib.grid.parameters import apply_changes
from uqlib.grid.plants import add_plants
from uqlib.inputs import InputModel
from uqlib.propagation.methods import INPUT_MODELS
from uqlib.propagation.population import Population
from uqlib.study.contingencies import Contingency, expand
from uqlib.study.observations import Observations
from uqlib.study.outputs import Outputs
from uqlib.study.parsing import require
from uqlib.study.spec import GridSettings, InputEntry, Parameter, read_spec
from uqlib.tables.reader import decode

# Parameters of no device: of a contingency's first fault, by their names in ANDES, and shares of the loads.
OF_THE_FAULT = {"clear": "tc", "reactance": "xf"}
OF_THE_LOADS = {"constant power": "power", "constant current": "current"}

# A column this far from its devices' size, or from the grid's demand, is in another unit than it says.
# All four are chosen.
TIMES_SIZE, TIMES_DEMAND = 10, 2
CAPACITY_FACTOR, TIMES_SMALLER = 1.5, 20  # MW under the first, on devices so many times larger, are shares


class Study:
    """A study file and its `data`. If not `simulated`, its runs are another simulator's."""

    def __init__(self, path: str | Path, *, simulated: bool = True) -> None:
        self.path = Path(path).expanduser().absolute()
        self.spec = spec = read_spec(self.path)
        self.simulated, self.text = simulated, decode(self.path.read_bytes())
        self.results = self.beside(spec.run.results or f"{self.path.stem}-results")
        self.hashes: dict[str, str] = {}
        self.note_file(self.path, self.path.name)
        self.observations = Observations(spec, self.beside(spec.data.file))
        self.note_file(self.beside(spec.data.file), spec.data.file)
        self.data = self.observations.data
        self._forecast_errors = [name for name, entry in spec.inputs.items() if entry.kind == "error"]
        self.input_units = {name: entry.unit.replace(".", "") for name, entry in spec.inputs.items()}
        self.input_units |= {name: _unit_of(parameter) for name, parameter in spec.parameters.items()}

    def beside(self, name: str) -> Path:
        """Paths in a study file are relative to its folder."""
        return self.path.parent / Path(name).expanduser()

    def note_file(self, path: Path, label: str) -> None:
        self.hashes[label] = sha256(path.read_bytes()).hexdigest()

    @cached_property
    def headings(self) -> list[str]:
        """Each input's name with its unit, and whether it is a forecast error."""
        return [
            f"{name} error [{unit}]" if name in self._forecast_errors else f"{name} [{unit}]"
            for name, unit in self.input_units.items()
        ]

    def fit(self, kind: str) -> InputModel:
        """A model of the data. All but forecast errors stay within the range observed."""
        bounded = self.data.drop(columns=self._forecast_errors)
        bounds = {name: (column.min(), column.max()) for name, column in bounded.items()}
        return INPUT_MODELS[kind](self.data, bounds=bounds, seed=self.spec.run.seed)

    @cached_property
    def input_model(self) -> InputModel | None:
        return None if self.spec.data.model == "rows" else self.fit(self.spec.data.model)

    @cached_property
    def population(self) -> Population:
        observed = self.observations.population
        return observed.with_draws(self.input_model) if self.input_model else observed

    @property
    def grid(self) -> GridSettings:
        if self.spec.grid is None:
            raise ValueError(f"{self.path.name} has no [grid]. Add one, or use another simulator's runs.")
        return self.spec.grid

    @cached_property
    def _files(self) -> tuple[Path, Path | None]:
        def located(name: str) -> Path:
            self.note_file(path := locate(name, self.path.parent), name)
            return path

        return located(self.grid.case), located(self.grid.dynamics) if self.grid.dynamics else None

    @cached_property
    def case(self) -> Case:
        return apply_changes(add_plants(load_case(*self._files), self.spec.plants), self._changes)

    @property
    def _changes(self) -> dict[Any, float]:
        return {
            (change.model, change.parameter, change.device, change.base): change.value
            for change in self.grid.changes
        }

    @cached_property
    def contingencies(self) -> list[Contingency]:
        entries = self.spec.contingencies
        return expand(entries, self.case if self.spec.grid and any(entry.each for entry in entries) else None)

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.spec, self.case if self.simulated else None)

    def in_megawatts(self, name: str) -> pd.Series:
        return self.data[name] * (1.0 if self.input_units[name] == "MW" else self.case.mva)

    @property
    def demand(self) -> float:
        """The case's own, per unit."""
        loads = [load for load in self.case.members("PQ") if self.case.in_service(load)]
        return sum(abs(self.case.value(load, "p0")) for load in loads) or np.inf

    @cached_property
    def features(self) -> pd.DataFrame:
        """What a rule may speak of: each input, and the plants' total in MW and as a share of load."""
        features = self.data.set_axis(self.headings, axis=1)
        entries = self.spec.inputs
        plants = [
            name for name, entry in entries.items() if entry.generator is not None and entry.kind == "output"
        ]
        if not (plants and self.simulated):
            return features
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*plants, strict=False))
        prefix = "".join(letters[0] for letters in shared)
        stem = re.sub(r"[\W\d_]+$", "", prefix)  # "wind", of "wind 1" and "wind 2"
        name = stem if len(plants) > 1 and len(stem) > 2 and stem not in entries else " + ".join(plants)
        features[f"{name} [MW]"] = output = sum(map(self.in_megawatts, plants))
        load = self.demand * self.case.mva
        for input_name, entry in entries.items():
            if entry.load is not None:
                own = [self.case.value(self.case.find("PQ", idx), "p0") for idx in self._loads(entry)]
                replaced = 0.0 if entry.kind == "error" else sum(own) * self.case.mva
                load += self.in_megawatts(input_name) - replaced
        features[f"{name} [% of load]"] = 100 * output / load
        return features

    def _loads(self, entry: InputEntry) -> list[Idx]:
        if entry.load == "all":
            return [load.idx for load in self.case.members("PQ") if self.case.in_service(load)]
        if entry.load is None:
            return []
        return entry.load if isinstance(entry.load, list) else [entry.load]

    def _as_input(self, name: str, entry: InputEntry) -> Input:
        scale, added = 1 / self.case.mva if entry.unit == "MW" else 1.0, entry.kind == "error"
        if entry.generator is not None:
            return Input(
                "PV", "p0", entry.generator, scale, added, entry.shares, off_at_zero=entry.off_at_zero
            )
        require(entry.load is not None, f"inputs.{name} needs a generator or a load.")
        loads, shares = self._loads(entry), entry.shares
        if entry.load == "all":  # each keeps its share of the case's demand; one that draws nothing has none
            powers = {idx: self.case.value(self.case.find("PQ", idx), "p0") for idx in loads}
            loads, shares = [idx for idx in loads if powers[idx]], list(filter(None, powers.values()))
        return Input("PQ", "p0", loads, scale, added, shares, entry.keep_power_factor is not False)

    @cached_property
    def _inputs(self) -> dict[str, Input]:
        return {name: self._as_input(name, entry) for name, entry in self.spec.inputs.items()}

    def _model(self, events: list[Event] | None, duration: float) -> GridModel:
        grid = self.grid
        return GridModel(
            self._files[0],
            self._inputs | self._parameters(events or []),
            self.outputs.recorded or {"any": ("Bus", "v", self.case.members("Bus")[0].idx)},
            duration,
            step=self.spec.run.step,
            dynamics=self._files[1],
            events=events,
            plants=self.spec.plants,
            changes=self._changes,
            balance=None if grid.balance == "slack" else grid.balance,
            loads=grid.loads,
            reactive_limits=grid.reactive_limits,
            raise_limits=grid.raise_limits,
            accept=grid.accept,
        )

    def undisturbed(self) -> GridModel:
        """The model of one step with no event: it gives each row's power flow, and whether it can start."""
        return self._model([], self.spec.run.step)

    def models(self) -> dict[str, GridModel]:
        """One model for each contingency, taking `data` as it is."""
        grid, inputs, models = self.grid, self._inputs, {}
        for contingency in self.contingencies:
            try:
                models[contingency.name] = model = self._model(contingency.events, self.spec.run.duration)
                self.outputs.check_events(model, self.data)
            except ValueError as error:
                raise ValueError(f"{self.path.name}, contingency {contingency.name!r}: {error}") from None
            if contingency.events is None and not model.job.events:
                raise ValueError(
                    f"{grid.case} has no events of its own, so list some under [[contingencies]]."
                )
        for j, (name, entry) in enumerate(self.spec.inputs.items()):
            size = np.fmax(abs(model.base_sample[j]), model.ratings[j]) * inputs[name].scale
            _check_size(name, entry, self.data[name].abs().max(), size, self.demand, model.mva)
        for name in self.spec.parameters:
            used = any(name in each.input_names for each in models.values())
            require(used, f"parameters.{name} is a fault's, and no contingency lists a fault.")
        units = self.outputs.units
        units.update({name: model.units[name] for name in units if not units[name] and name in model.units})
        return models

    def _parameters(self, events: list[Event]) -> dict[str, Input]:
        """A contingency with no fault has none of a fault's parameters."""
        inputs = {}
        faults = [place for place, event in enumerate(events, 1) if isinstance(event, BusFault)]
        for name, given in self.spec.parameters.items():
            if given.model is not None:
                inputs[name] = self._of_devices(name, given.model, given)
                continue
            require_known(given.parameter, OF_THE_FAULT | OF_THE_LOADS, "parameter without a model named")
            if given.parameter in OF_THE_LOADS:
                inputs[name] = Input("Loads", OF_THE_LOADS[given.parameter], "all")
            elif faults:
                inputs[name] = Input("Fault", OF_THE_FAULT[given.parameter], faults[0])
        return inputs

    def _of_devices(self, name: str, model: str, given: Parameter) -> Input:
        devices = given.device
        if devices is None:
            devices = [each.idx for each in self.case.members(model) if self.case.in_service(each)]
            require(devices, f"parameters.{name}: the case has no {model} in service.")
        # Each device gets the whole value, which an Input would otherwise divide among them.
        is_whole = given.base == "machine" or given.parameter in ("H", "droop")
        count = len(devices) if isinstance(devices, list) and not is_whole else 1
        return Input(model, given.parameter, devices, scale=count, base=given.base)


def in_toml(advice: str) -> str:
    """The simulator's advice, with its Python keywords as the keys of a study file."""
    change = r'changes = [{ model = "\1", parameter = "\2", device = \3, value = \4 }] under [grid]'
    advice = re.sub(r"changes=\{\('(\w+)', '(\w+)', (.+?)\): (\S+?)\}", change, advice)
    return re.sub(
        r"pass (\w+)=(True|False)", lambda found: f"set {found[1]} = {found[2].lower()} under [grid]", advice
    )


def _unit_of(given: Parameter) -> str:
    return "s" if given.parameter in ("H", "M", "clear") or given.parameter.startswith("T") else "pu"


def _check_size(name: str, entry: InputEntry, peak: float, size: float, demand: float, mva: float) -> None:
    """`size` is the devices' rating or their power in the case; it and the total `demand` are per unit."""
    if entry.unit != "MW":
        require(
            not peak > min(TIMES_SIZE * size or np.inf, TIMES_DEMAND * demand),
            f"inputs.{name} reaches {peak:g} per unit, which is {peak * mva:,.0f} MW in a grid that draws "
            f'{demand * mva:,.0f} MW. These look like MW: write unit = "MW". If they are per unit on the '
            f"system base, add scale = {mva:g} as well.",
        )
    elif peak > TIMES_DEMAND * demand * mva:
        raise ValueError(
            f"inputs.{name} reaches {peak:,.0f} MW in a grid that draws {demand * mva:,.0f} MW. "
            "Give the scale that fits the column to this grid (0.001 for kW)."
        )
    elif entry.scale is None and peak <= CAPACITY_FACTOR and size * mva > TIMES_SMALLER * peak:
        raise ValueError(
            f"inputs.{name} never passes {peak:g} MW, on devices of {size * mva:,.0f} MW. For capacity "
            'factors give the capacity as scale; for per unit write unit = "pu"; for MW add scale = 1.'
        )
