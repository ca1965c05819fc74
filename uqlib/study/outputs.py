"""A study's outputs and limits: what the grid must record for them, and what is kept of each run."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from uqlib.choices import require_known
from uqlib.grid import Frequency, GridModel, Rocof, RotorAngle, Status
from uqlib.grid.cases.case import Case
from uqlib.grid.job import SAME_INSTANT
from uqlib.grid.schedule import TIMES, sampled_events
from uqlib.propagation.evidence import Evidence
from uqlib.propagation.kernels import nearest
from uqlib.propagation.limits import Limit
from uqlib.propagation.runs import OK, Runs
from uqlib.study.damping import LEAST_SAMPLES, damping_ratio, decimation
from uqlib.study.parsing import require
from uqlib.study.spec import Damping, External, LoadLost, Separation, Spec, Variable, Voltage

UNITS: dict[type, str] = {RotorAngle: "deg", Separation: "deg", Voltage: "pu", Frequency: "Hz", Rocof: "Hz/s"}
UNITS |= {LoadLost: "MW", Damping: "", Variable: ""}

# An output that is at its worst when the run ends is carried on, at its last rate, for half as long again.
# It is still on its way if that adds this share to how far it has come. Both shares are chosen.
EXTRAPOLATED_SHARE, STILL_MOVING = 0.5, 0.05
ENDED_EARLY, UNDECIDED = " ended early", " undecided"  # after a reduced limit's output, they name its labels


class Outputs:
    """With a `case`, `recorded` is what a GridModel must give. Without, another simulator gives each.

    An output of many buses or machines has `members`: their recorded names, each with its device's idx.
    A reduced run has the `shown` outputs, and for each limit one column, the peak of its severity, on
    which `reduced_limits` act.
    """

    def __init__(self, spec: Spec, case: Case | None) -> None:
        self.spec, self.simulated = spec, case is not None
        self.recorded: dict[str, Any] = {}
        self.members: dict[str, dict[str, Any]] = {}
        self.units = {
            name: o.unit if isinstance(o, External) else UNITS[type(o)] for name, o in spec.outputs.items()
        }
        if case is not None:
            for name, output in spec.outputs.items():
                try:
                    self._record(name, output, case)
                except ValueError as error:
                    raise ValueError(f"outputs.{name}: {error}") from None
        self.many_voltages = [name for name in self.members if isinstance(spec.outputs[name], Voltage)]
        self.limits = [limit for entry in spec.limits for limit in entry.limits]
        self.reduced_limits = [
            Limit(limit.sign * limit.value, f"severity of limit {k}")
            for k, limit in enumerate(self.limits, 1)
        ]

    def _record(self, name: str, output: Any, case: Any) -> None:
        require(
            not isinstance(output, External),
            "It is external, so it can only come from another simulator's runs.",
        )
        if isinstance(output, Voltage) and output.is_many:
            every = (bus.idx for bus in case.members("Bus") if case.in_service(bus))
            buses = output.bus if isinstance(output.bus, list) else every
            self.members[name] = {f"{name} at bus {bus}": bus for bus in buses}
            self.recorded |= {key: ("Bus", "v", bus) for key, bus in self.members[name].items()}
            require(self.members[name], "It lists no bus.")
        elif isinstance(output, Separation):
            machines = [machine for machine in case.members("SynGen") if case.in_service(machine)]
            self.members[name] = {f"{name} of {m.model} {m.idx}": (m.model, m.idx) for m in machines}
            self.recorded |= {key: RotorAngle(machine) for key, machine in self.members[name].items()}
            require(machines, "The case has no synchronous machine in service.")
        elif isinstance(output, Damping):
            self._check_damping(output)
        elif isinstance(output, Voltage):
            self.recorded[name] = "Bus", "v", output.bus
        elif isinstance(output, Variable):
            self.recorded[name] = output.model, output.variable, output.device
        elif not isinstance(output, LoadLost):
            self.recorded[name] = output

    def _check_damping(self, output: Damping) -> None:
        require_known(output.output, self.spec.outputs, "output")
        source, run = self.spec.outputs[output.output], self.spec.run
        single = isinstance(source, RotorAngle | Frequency | Variable) or (
            isinstance(source, Voltage) and not source.is_many
        )
        require(single, "Its output must be one angle, frequency, voltage or variable.")
        needed = LEAST_SAMPLES * decimation(run.step) * run.step
        require(output.start + needed <= run.duration, f"It needs {needed:.2g} s of the run after its start.")

    def check_events(self, grid: GridModel, data: pd.DataFrame) -> None:
        """A damping ratio is that of a free response, so no event may fall within it, in any row."""
        for name, output in self.spec.outputs.items():
            if (
                isinstance(output, Damping)
                and output.start < (last := _last_event(grid, data)) - SAME_INSTANT
            ):
                raise ValueError(f"outputs.{name} must start after the last event, which is at {last:g} s.")

    @property
    def shown(self) -> dict[str, str]:
        """The outputs of a result, with their units. Of many voltages, it has the lowest and highest."""
        shown: dict[str, str] = {}
        for name, unit in self.units.items():
            names = (f"lowest {name}", f"highest {name}") if name in self.many_voltages else (name,)
            shown |= dict.fromkeys(names, unit)
        return shown

    def describe(self, limit: Limit) -> str:
        """Such as "voltage below 0.8 pu for over 0.5 s"."""
        value = f"{limit.value:g} {self.units[str(limit.output)]}".strip()
        if limit.relative:
            value = f"{100 * limit.value:g}% of its first value"
        words = [f"{limit.output} {limit.direction} {value}"]
        start, end = limit.window or (None, None)
        for phrase, seconds in (("for over", limit.longer_than), ("from", start), ("until", end)):
            if seconds:
                words.append(f"{phrase} {seconds:g} s")
        return " ".join(words)

    def reduce(self, runs: Runs, load_lost: np.ndarray | None = None) -> Runs:
        """What is kept of a batch.

        A limit's labels say which member is worst, and whether a run `ENDED_EARLY` or is `UNDECIDED`.
        """
        if load_lost is not None:
            runs = self._with_derived(runs, load_lost)
        values, lowest, highest, labels = dict(runs.values), dict(runs.lowest), dict(runs.highest), {}
        for name in self.many_voltages:
            low, high = np.full((2, len(runs), len(runs.time)), np.nan)
            for key in self.members[name]:
                np.fmin(low, runs.lowest[key], out=low)
                np.fmax(high, runs.highest[key], out=high)
            lowest[f"lowest {name}"], highest[f"highest {name}"] = low, high
            for key, extreme in ((f"lowest {name}", low), (f"highest {name}", high)):
                # With every bus dead it reads 0; after a failure it is unknown.
                values[key] = np.where(runs.failed[:, None], extreme, np.nan_to_num(extreme))
        for limit, reduced in zip(self.limits, self.reduced_limits, strict=True):
            name = str(reduced.output)
            severity, labels[name] = self._severity(limit, runs)
            highest[name] = np.fmax.reduce(severity, axis=1, keepdims=True)
            values[name] = np.nan_to_num(highest[name])
            labels[name + ENDED_EARLY], labels[name + UNDECIDED] = self._endings(limit, runs, severity)
        kept = replace(runs, values=values, lowest=lowest, highest=highest, units=self.shown)
        return replace(
            kept.only([*self.shown, *(str(each.output) for each in self.reduced_limits)]), labels=labels
        )

    def undecided(self, runs: Runs) -> np.ndarray:
        """Which of these reduced runs ended too soon to tell, for some limit."""
        labels = [runs.labels[f"{limit.output}{UNDECIDED}"] for limit in self.reduced_limits]
        return np.any([np.zeros(len(runs), bool), *labels], axis=0)

    def _names(self, limit: Limit) -> list[str]:
        return (
            list(self.members[str(limit.output)])
            if limit.output in self.many_voltages
            else [str(limit.output)]
        )

    def _endings(self, limit: Limit, runs: Runs, severity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each run ended before its peak; and whether, had it gone on, it might yet have crossed."""
        times, threshold = limit.times_in(runs), limit.sign * limit.value
        # The last stretch over which a crossing can last begins that long before the run ends.
        final = len(runs.time) - limit.times_held(runs.time)
        first, before, last = severity[:, [times.start, max(final - 1, 0), final]].T
        peaks = np.fmax.reduce(severity, axis=1)
        further = (last - before) * EXTRAPOLATED_SHARE * (times.stop - times.start)
        ended_early = (last >= peaks) & (further > STILL_MOVING * (last - first))
        might_cross = ended_early & (last + further > threshold)
        # A crossing may have begun, and not yet lasted.
        if limit.longer_than and times.stop == len(runs.time):
            at_the_end = replace(
                limit, output=tuple(self._names(limit)), window=(runs.time[-1], None), longer_than=0
            )
            might_cross |= at_the_end.worst(runs)[0] > threshold
        return ended_early, might_cross & ~(peaks > threshold) & ~runs.failed

    def _severity(self, limit: Limit, runs: Runs) -> tuple[np.ndarray, np.ndarray]:
        """The worst member's at each time, or NaN with nothing to judge; and that member at the peak."""
        envelope, peaks = np.full((len(runs), len(runs.time)), -np.inf, order="F"), []
        first = limit.times_in(runs).start
        for name in self._names(limit):
            severity = limit.severity(runs, name)
            times = envelope[:, first : first + severity.shape[1]]
            np.maximum(times, severity, out=times)
            peaks.append(severity.max(1))
        return np.where(np.isfinite(envelope), envelope, np.nan), np.argmax(peaks, axis=0)

    def _with_derived(self, runs: Runs, load_lost: np.ndarray) -> Runs:
        """With angles in degrees, and the outputs that are worked out from others."""
        outputs, derived, status = self.spec.outputs, {}, runs.status
        runs = runs.in_units(
            {name: "deg" for name, output in outputs.items() if isinstance(output, RotorAngle)}
        )
        for name, output in outputs.items():
            if isinstance(output, Separation):
                live = [
                    np.where(np.isnan(runs.lowest[key]), np.nan, runs.values[key])
                    for key in self.members[name]
                ]
                # Their reference, at 0, is an ideal source, which counts; or a mean, which lies among them.
                reference = np.zeros_like(live[0])
                apart = reduce(np.fmax, live, reference) - reduce(np.fmin, live, reference)
                has_failed = np.isnan(runs.values[next(iter(self.members[name]))])
                derived[name] = np.where(has_failed, np.nan, np.degrees(apart))
            elif isinstance(output, Damping):
                # At an event's own instant an output still has its value from before.
                ringdown = runs.values[output.output][:, runs.time > output.start + SAME_INSTANT]
                derived[name] = damping_ratio(ringdown, runs.time[1] - runs.time[0])[:, None]
            elif isinstance(output, LoadLost):
                derived[name] = load_lost[:, None]
                if any(limit.output == name for limit in self.limits):  # it decides how much is too much
                    status = np.where(status == Status.LOAD_LOST.label, OK, status)
        shape = len(runs), len(runs.time)
        derived = {name: np.broadcast_to(values, shape) for name, values in derived.items()}
        return replace(runs, values=runs.values | derived, status=status)


def at_rows(evidence: Evidence, labels: np.ndarray) -> np.ndarray:
    """From a label of each run to one of each row: its own run's, or else that of the nearest good run."""
    population, runs, predicted = evidence.population, evidence.runs, evidence.predicted
    of_rows, good = labels[evidence.run_at], ~runs.failed
    if good.any() and predicted.any():
        cells = nearest(population.points[predicted], population.standardise(runs.samples[good]))
        of_rows[predicted] = labels[good][cells]
    return of_rows


def _last_event(grid: GridModel, data: pd.DataFrame) -> float:
    """The latest time of any event within the run, over all rows, as a row may set a fault's clearing."""
    events = sampled_events(grid.job, grid.parameter_values(data).T)
    times = np.hstack([0.0, *(row[key] for model, row in events for key in TIMES[model] if key in row)])
    return times[times < grid.time[-1]].max()


@dataclass(frozen=True, eq=False)
class ReducedModel:
    """A GridModel whose runs are reduced as they come, so that a voltage at every bus is never held whole."""

    grid: GridModel
    outputs: Outputs
    input_names: list[str]  # the study's, of which a contingency may lack some

    def simulate(self, samples: np.ndarray, **options: Any) -> Runs:
        rows, batches = [], []
        for batch in self.grid.stream(pd.DataFrame(samples, columns=self.input_names), **options):
            rows.append(batch["sample"].to_numpy())
            runs = Runs.of(samples[rows[-1]], batch, self.input_names)
            # A copy, as a view of one output would keep the whole batch in memory.
            batches.append(
                self.outputs.reduce(runs, batch["load_lost"].to_numpy()).take(np.arange(len(runs)))
            )
        runs, order = Runs.joined(batches), np.concatenate(rows)
        return runs if (np.diff(order) > 0).all() else runs.take(np.argsort(order))
