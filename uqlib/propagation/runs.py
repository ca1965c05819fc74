"""Simulations in one form, whether they come from a GridModel, a function or another simulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy import xarray as xr

MAX_RUNS = 100_000
OK, NOT_FINITE, UNSOLVED = "ok", "not finite", "unsolved"
ONLY_OUTPUT = "output"
CONVERSIONS = {("rad", "deg"): 180 / np.pi, ("deg", "rad"): np.pi / 180}
CONVERSIONS |= {("p.u.", "pu"): 1.0}  # ANDES's spelling, and a study's


class FailedRunsWarning(UserWarning):
    """Some runs failed, so statistics describe only the operating points that do not."""


@dataclass(frozen=True, eq=False)
class Runs:
    """The points simulated, each one's status, and each output as (run, time).

    `layout` is how the model answers, and so how statistics are given: "scalar", "array" or "dataset".
    `lowest` and `highest` hold an output's extremes since the time before, where the model gives them; they
    are NaN where its device is dead. `units` holds those that the model states, and `engines` each
    engine of a GridModel that made runs, with its note.
    """

    samples: np.ndarray
    status: np.ndarray
    values: dict[str, np.ndarray]
    time: np.ndarray
    input_names: list[str]
    layout: str
    units: dict[str, str] = field(default_factory=dict)
    lowest: dict[str, np.ndarray] = field(default_factory=dict)
    highest: dict[str, np.ndarray] = field(default_factory=dict)
    engines: dict[str, str] = field(default_factory=dict)
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # anything else that is known of each run

    @classmethod
    def of(cls, samples: np.ndarray, answer: Any, input_names: list[str]) -> Runs:
        """From a model's answer at `samples`: an (n,) or (n, T) array, or a Dataset as GridModel gives."""
        if isinstance(answer, Runs):
            return answer
        if hasattr(answer, "data_vars"):
            runs = cls._of_dataset(samples, answer, input_names)
        else:
            values = _as_trajectories(answer, len(samples)).copy()  # a function may use its array again
            layout = "scalar" if np.ndim(answer) == 1 else "array"
            status, time = np.full(len(samples), OK), np.arange(values.shape[1])
            runs = cls(samples, status, {ONLY_OUTPUT: values}, time, input_names, layout)
        finite = np.all([np.isfinite(values).all(1) for values in runs.values.values()], axis=0)
        return replace(runs, status=np.where((runs.status == OK) & ~finite, NOT_FINITE, runs.status))

    @classmethod
    def _of_dataset(cls, samples: np.ndarray, answer: Any, input_names: list[str]) -> Runs:
        variables = {name: answer.variables[name] for name in answer.data_vars}
        outputs = {name: v for name, v in variables.items() if set(v.dims) == {"sample", "time"}}
        if not outputs:
            raise ValueError(f"no variable has the dimensions (sample, time); found {list(variables)}")
        values = {
            name: _as_trajectories(v.values if v.dims[0] == "sample" else v.values.T, len(samples))
            for name, v in outputs.items()
        }
        units = {name: v.attrs["units"] for name, v in outputs.items() if v.attrs.get("units")}
        status = answer["status"].values.astype(str) if "status" in answer else np.full(len(samples), OK)
        runs = cls(samples, status, values, answer["time"].to_numpy(), input_names, "dataset", units)
        if "engine" in answer.attrs:
            runs = replace(runs, engines={answer.attrs["engine"]: answer.attrs.get("engine_note", "")})
        if "lowest" not in answer.coords:
            return runs
        places = {name: k for k, name in enumerate(answer["output_name"].values.tolist()) if name in values}
        lowest, highest = answer["lowest"].values, answer["highest"].values
        return replace(
            runs,
            lowest={name: lowest[k] for name, k in places.items()},
            highest={name: highest[k] for name, k in places.items()},
        )

    @classmethod
    def joined(cls, batches: list[Runs]) -> Runs:
        first = batches[0]
        for other in batches[1:]:
            if list(first.values) != list(other.values) or not np.array_equal(first.time, other.time):
                raise ValueError(
                    f"the model gave {list(first.values)} at {len(first.time)} times, and then "
                    f"{list(other.values)} at {len(other.time)}; every run needs the same outputs and times"
                )

        def stack(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
            """Runs that lack their extremes, as those of an older file do, have their values for them."""
            names = dict.fromkeys(name for part in parts for name in part)
            pairs = list(zip(parts, batches, strict=True))
            return {name: np.vstack([p.get(name, runs.values[name]) for p, runs in pairs]) for name in names}

        return replace(
            first,
            samples=np.vstack([runs.samples for runs in batches]),
            status=np.concatenate([runs.status for runs in batches]),
            values=stack([runs.values for runs in batches]),
            lowest=stack([runs.lowest for runs in batches]),
            highest=stack([runs.highest for runs in batches]),
            labels={name: np.concatenate([runs.labels[name] for runs in batches]) for name in first.labels},
            engines={engine: note for runs in batches for engine, note in runs.engines.items()},
        )

    def __len__(self) -> int:
        return len(self.samples)

    def __add__(self, more: Runs) -> Runs:
        return Runs.joined([self, more])

    def take(self, numbers: np.ndarray) -> Runs:
        values, lowest, highest, labels = (
            {name: array[numbers] for name, array in part.items()}
            for part in (self.values, self.lowest, self.highest, self.labels)
        )
        taken = replace(self, samples=self.samples[numbers], status=self.status[numbers])
        return replace(taken, values=values, lowest=lowest, highest=highest, labels=labels)

    def only(self, outputs: Sequence[str]) -> Runs:
        """With these outputs, and no labels."""
        values, lowest, highest = (
            {name: part[name] for name in outputs if name in part}
            for part in (self.values, self.lowest, self.highest)
        )
        units = {name: unit for name, unit in self.units.items() if name in outputs}
        return replace(self, values=values, lowest=lowest, highest=highest, units=units, labels={})

    @property
    def failed(self) -> np.ndarray:
        """The runs that statistics leave out: those that the grid failed, and those left unsolved."""
        return self.status != OK

    def in_units(self, units: Mapping[str, str]) -> Runs:
        """With these outputs converted. One that states no unit is taken to be in the one wanted."""
        factors = {}
        for name, wanted in units.items():
            if (own := self.units.get(name, wanted)) != wanted:
                if (own, wanted) not in CONVERSIONS:
                    raise ValueError(f"the output {name!r} is in {own}, which cannot be turned into {wanted}")
                factors[name] = CONVERSIONS[own, wanted]
        values, lowest, highest = (
            part | {name: factor * part[name] for name, factor in factors.items() if name in part}
            for part in (self.values, self.lowest, self.highest)
        )
        return replace(self, values=values, lowest=lowest, highest=highest, units=self.units | dict(units))

    def to_dataset(self) -> Any:
        """The outputs, "status" and "inputs" as an xarray Dataset."""
        variables: dict[str, Any] = {
            name: (("sample", "time"), values, self._unit_of(name)) for name, values in self.values.items()
        }
        variables |= {"status": ("sample", self.status), "inputs": (("sample", "input"), self.samples)}
        return xr.Dataset(variables, {"time": self.time, "input": self.input_names})

    def label(self, arrays: dict[str, np.ndarray], coordinates: dict[str, Any], conditional: bool) -> Any:
        """A statistic of each output, in the form in which the model answers. One by input is a share."""
        if self.layout != "dataset":
            array = arrays[ONLY_OUTPUT].copy()
            if self.layout == "scalar" and "time" in coordinates:
                return np.take(array, 0, axis=-1)
            return array

        notes, variables = {"conditional": conditional}, {}
        for name, array in arrays.items():
            unit = {} if "input" in coordinates else self._unit_of(name)
            variables[name] = tuple(coordinates), array.copy(), notes | unit
        return xr.Dataset(variables, coordinates, notes)

    def _unit_of(self, name: str) -> dict[str, Any]:
        return {"units": self.units[name]} if name in self.units else {}


def _as_trajectories(answer: Any, runs: int) -> np.ndarray:
    """(n, T) floats, with NaN where the answer is masked."""
    values = np.asanyarray(answer)
    if values.ndim not in (1, 2) or len(values) != runs or not values.size:
        raise ValueError(
            f"for {runs} samples the model must give an array of shape ({runs},) or ({runs}, T), "
            f"with one row for each, not {values.shape}"
        )
    if values.dtype.kind not in "biuf":
        raise ValueError(f"the model must give real numbers, not {values.dtype}")
    return np.asarray(np.ma.filled(values.astype(float, copy=False), np.nan)).reshape(runs, -1)


@dataclass(frozen=True, eq=False)
class Simulator:
    """A model with the keywords of its `simulate`, as a function from samples to `Runs`.

    They hold only these `outputs`, if any are named, and are turned into these `units`.
    """

    model: Any
    input_names: list[str]
    keywords: dict[str, Any]
    outputs: Sequence[str] = ()
    units: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if hasattr(self.model, "simulate"):
            return
        if not callable(self.model):
            raise TypeError(f"the model must be a GridModel or a function, not a {type(self.model).__name__}")
        if self.keywords:
            raise TypeError(
                f"unknown keywords {list(self.keywords)}; only a GridModel takes those of simulate"
            )

    def __call__(self, samples: np.ndarray) -> Runs:
        answer = getattr(self.model, "simulate", self.model)(samples.copy(), **self.keywords)
        runs = Runs.of(samples, answer, self.input_names)
        return (runs.only(self.outputs) if self.outputs else runs).in_units(self.units)
