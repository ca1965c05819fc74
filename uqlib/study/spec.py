"""The study file: each TOML table is one of these classes, and each key one of its fields."""

import math
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from uqlib.choices import require_known
from uqlib.grid import Frequency, MeritOrder, Plant, Rocof, RotorAngle
from uqlib.grid.events import BusFault, Event, GeneratorTrip, LineTrip, Reclose
from uqlib.grid.job import SAME_INSTANT, Idx
from uqlib.propagation.limits import Limit
from uqlib.propagation.methods import MIN_BUDGET
from uqlib.propagation.runs import MAX_RUNS
from uqlib.study.parsing import Tagged, Variants, build, require
from uqlib.tables.reader import decode

VERSION = 1
MAX_BYTES = 5_000_000  # tens of thousands of contingencies, each written out


@dataclass(frozen=True)
class Change:
    model: str
    parameter: str
    value: float
    device: Idx | None = None
    base: Literal["machine", "system"] | None = None


@dataclass(frozen=True)
class GridSettings:
    case: str
    dynamics: str | None = None
    loads: str | dict[str, float] = "impedance"
    reactive_limits: bool | None = None
    raise_limits: bool = False
    balance: Literal["slack", "all"] | list[Idx] | MeritOrder = "slack"
    accept: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)


@dataclass(frozen=True)
class DataSettings:
    file: str
    model: Literal["rows", "copula", "flow"] = "rows"
    independent: bool = False
    time: str | None = None
    dayfirst: bool | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: int | bool | None = None
    missing: list[str | float] = field(default_factory=list)
    sheet: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class InputEntry:
    """A column of the data, and the generators or loads that it sets."""

    unit: Literal["MW", "pu", "p.u."]
    column: str | None = None
    generator: Idx | list[Idx] | None = None
    load: Idx | list[Idx] | None = None
    kind: Literal["output", "error"] = "output"
    forecast: str | None = None
    scale: float | None = None
    minimum: float | None = None
    shares: list[float] | None = None
    keep_power_factor: bool | None = None
    off_at_zero: bool = False

    def __post_init__(self) -> None:
        require(self.generator is None or self.load is None, "Give generator or load, not both.")
        require(not self.forecast or self.kind == "error", 'A forecast column needs kind = "error".')
        require(self.keep_power_factor is None or self.generator is None, "keep_power_factor is for loads.")
        require(self.load != "all" or not self.shares, 'load = "all" takes its shares from the case.')
        require(not self.off_at_zero or self.load is None, "off_at_zero is for generators.")
        require(self.scale != 0, "scale cannot be zero.")


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float

    def __post_init__(self) -> None:
        require(self.low < self.high, "low must be less than high.")


@dataclass(frozen=True)
class Triangular:
    low: float
    mode: float
    high: float

    def __post_init__(self) -> None:
        require(
            self.low <= self.mode <= self.high and self.low < self.high, "mode lies between low and high."
        )


@dataclass(frozen=True)
class Normal:
    """Cut off at `low` and `high`, where they are given."""

    mean: float
    std: float
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        require(self.std > 0 and self.low < self.high, "std must be positive, and low less than high.")


Distribution = Uniform | Triangular | Normal


@dataclass(frozen=True)
class Parameter:
    """An uncertain parameter of the grid: of some devices or, with no `model`, of the fault or the loads."""

    parameter: str
    distribution: Distribution
    model: str | None = None
    device: Idx | list[Idx] | None = None
    base: Literal["machine", "system"] | None = None


@dataclass(frozen=True)
class Voltage:
    bus: Idx | list[Idx]

    @property
    def is_many(self) -> bool:
        return self.bus == "all" or isinstance(self.bus, list)


@dataclass(frozen=True)
class Separation:
    """The largest difference between two machines' rotor angles."""


@dataclass(frozen=True)
class Damping:
    """The damping ratio of the least damped swing in another `output`, from `start` on."""

    output: str
    start: float


@dataclass(frozen=True)
class LoadLost:
    """The load on dead buses at the end of the run."""


@dataclass(frozen=True)
class Variable:
    model: str
    variable: str
    device: Idx


@dataclass(frozen=True)
class External:
    """An output that only another simulator records."""

    unit: str


Output = RotorAngle | Voltage | Frequency | Rocof | Separation | Damping | LoadLost | Variable | External


@dataclass(frozen=True)
class Channel:
    """Where an output is in another simulator's files: scale * (column - minus) + offset."""

    column: str
    minus: str | None = None
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class LimitEntry:
    output: str
    above: float | None = None
    below: float | None = None
    start: float | None = None
    end: float | None = None
    longer_than: float = 0.0
    relative: bool = False

    def __post_init__(self) -> None:
        require(self.limits, "Give above, below or both.")
        if self.above is not None and self.below is not None:
            require(self.below < self.above, "Every value would cross it: below must be less than above.")

    @property
    def limits(self) -> list[Limit]:
        sides = {"above": self.above, "below": self.below}
        window = (self.start, self.end)
        return [
            Limit(value, self.output, side, window, self.longer_than, self.relative)
            for side, value in sides.items()
            if value is not None
        ]


@dataclass(frozen=True)
class ContingencyEntry:
    """One contingency or, with `each`, one for every device of a kind that passes the filters."""

    name: str | None = None
    events: list[Event] | None = None
    rate: float | None = None
    each: Literal["line", "generator", "bus"] | None = None
    only: list[Idx] | None = None
    skip: list[Idx] = field(default_factory=list)
    min_kv: float | None = None
    min_mw: float | None = None

    def __post_init__(self) -> None:
        require(self.name or self.each, "Give a name, or each.")
        require(self.events or not self.each, "each needs events.")
        filtered = self.only is not None or self.skip or self.min_kv or self.min_mw
        require(self.each or not filtered, "only, skip, min_kv and min_mw need each.")
        require(self.min_mw is None or self.each == "generator", "min_mw is for generators.")
        require(self.rate is None or self.rate >= 0, "rate is a number of times a year, 0 or more.")


@dataclass(frozen=True)
class Cap:
    """Find the highest total of these inputs at which no contingency's risk passes `risk`."""

    inputs: list[str]
    risk: float

    def __post_init__(self) -> None:
        require(self.inputs and 0 <= self.risk < 1, "Name some inputs, and a risk such as 0.01 for 1%.")


@dataclass(frozen=True)
class RunSettings:
    duration: float = 10.0
    step: float = 1 / 30
    budget: int | Literal["all"] | None = None
    tolerance: float | None = None
    limit_runs: int | None = None
    seed: int = 0
    engine: Literal["ensemble", "andes"] | None = None
    workers: int | None = None
    scheduler: str | None = None
    store: str | bool = True
    results: str | None = None

    def __post_init__(self) -> None:
        require(0 < self.step <= self.duration, "step and duration must satisfy 0 < step <= duration.")
        if isinstance(self.budget, int):
            require(
                MIN_BUDGET <= self.budget <= MAX_RUNS, f"budget is from {MIN_BUDGET} to {MAX_RUNS:,} runs."
            )
        require(0 <= (self.limit_runs or 0) <= MAX_RUNS, f"limit_runs is from 0 to {MAX_RUNS:,}.")
        require(self.seed >= 0, "seed cannot be negative.")
        for key in ("tolerance", "workers"):
            require(getattr(self, key) is None or getattr(self, key) > 0, f"{key} must be positive.")
        require(not (self.workers and self.scheduler), "Give workers or scheduler, not both.")


@dataclass(frozen=True)
class Spec:
    data: DataSettings
    inputs: dict[str, InputEntry]
    outputs: dict[str, Output]
    grid: GridSettings | None = None
    contingencies: list[ContingencyEntry] = field(
        default_factory=lambda: [ContingencyEntry("The case's own events")]
    )
    limits: list[LimitEntry] = field(default_factory=list)
    plants: dict[str, Plant] = field(default_factory=dict)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    caps: list[Cap] = field(default_factory=list)
    channels: dict[str, Channel] = field(default_factory=dict)
    run: RunSettings = RunSettings()
    title: str | None = None
    version: int = VERSION

    def __post_init__(self) -> None:
        for key in ("inputs", "outputs", "contingencies"):
            require(getattr(self, key), f"{key} is empty.")
        require(
            not {"sample", "time", "status"} & set(self.outputs), "sample, time and status name no output."
        )
        for name in [*(limit.output for limit in self.limits), *self.channels.keys() - {"time"}]:
            require_known(name, self.outputs, "output")
        for limit in self.limits:
            end = self.run.duration if limit.end is None else min(limit.end, self.run.duration)
            require(
                max(limit.start or 0, 0) + max(self.run.step, limit.longer_than) <= end + SAME_INSTANT,
                f"The window of the limit on {limit.output!r} must span a step, and longer_than, "
                "within the run's duration.",
            )
        if both := sorted(self.inputs.keys() & self.parameters.keys()):
            raise ValueError(f"{both[0]!r} names both an input and a parameter.")
        for name in (name for cap in self.caps for name in cap.inputs):
            require_known(name, self.inputs, "input")
            entry = self.inputs[name]
            require(
                entry.load is None and entry.kind == "output",
                f"Only a plant's output can be capped, not {name}.",
            )
        rates = [entry.rate is None for entry in self.contingencies]
        require(len(set(rates)) == 1, "Give a rate for every contingency, or for none.")
        require(self.run.budget != "all" or self.data.model == "rows", 'budget = "all" needs model = "rows".')


DEVICE_KEYS = ("bus", "line", "machine")  # an event may leave its device to a contingency's `each`
EVENTS = {"bus fault": BusFault, "line trip": LineTrip, "reclose": Reclose, "generator trip": GeneratorTrip}
OUTPUTS = {
    "angle": RotorAngle,
    "voltage": Voltage,
    "frequency": Frequency,
    "rocof": Rocof,
    "separation": Separation,
    "damping": Damping,
    "load lost": LoadLost,
    "variable": Variable,
    "external": External,
}
TYPES: Tagged = {
    Event: Variants(EVENTS, may_omit=DEVICE_KEYS),
    Distribution: Variants({"uniform": Uniform, "triangular": Triangular, "normal": Normal}),
    Output: Variants(OUTPUTS),
}


def read_spec(path: Path) -> Spec:
    """Parse and check a study file, without opening its case or data."""
    try:
        require(path.stat().st_size <= MAX_BYTES, f"It is over {MAX_BYTES:,} bytes, the limit for a study.")
        content = tomllib.loads(text := decode(path.read_bytes()))
        version = content.get("version")
        require(
            not isinstance(version, int) or version <= VERSION, f"Its version is {version}: update uqlib."
        )
        return build(Spec, content, TYPES)
    except tomllib.TOMLDecodeError as error:
        hint = " Write paths with / in place of \\." if "\\" in text else ""
        raise ValueError(f"{path.name} is not valid TOML: {error}.{hint}") from None
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None
