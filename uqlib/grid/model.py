"""A grid as a function from uncertain inputs to trajectories."""

import math
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from tqdm import tqdm

from uqlib.choices import unknown
from uqlib.grid.balance import MeritOrder
from uqlib.grid.cache import cache_directory, code_key
from uqlib.grid.cases.case import PathLike, load_case, locate
from uqlib.grid.cases.connections import wiring_of
from uqlib.grid.conditions import check_sampled_events, with_conditions
from uqlib.grid.engines import Runner, engines_for
from uqlib.grid.events import Event, as_devices, case_events
from uqlib.grid.inputs import InputMap
from uqlib.grid.job import LOAD_MODELS, RAISED_LIMIT, Idx, Job, Piece, Status, digest
from uqlib.grid.outputs import OutputMap
from uqlib.grid.parameters import apply_changes
from uqlib.grid.plants import Plant, add_plants
from uqlib.grid.results import Collector
from uqlib.grid.schedule import island_outcomes
from uqlib.grid.store import Store
from uqlib.grid.workers import Batches, check_resources, run_batches
from uqlib.threads import one_thread
lazy from uqlib.grid.stock.diagnosis import account
lazy from uqlib.grid.stock.engine import StockEngine
lazy from uqlib.grid.stock.system import build_system, quiet

MOST_DEPARTURES_SHOWN = 8  # so that a refusal has at most ten lines
# Both limits are chosen, so that a slip in t_end or step is refused before it takes all the memory.
MOST_STEPS = 100_000
MOST_VALUES_PER_RUN = 5_000_000  # outputs times steps
STEP_ROUNDING = 1e-6  # of a step: t_end / step may pass a whole number by rounding alone
SPARE_TRIAL_POINTS = 14  # samples for the check against ANDES: with its own two, one batch of lanes
LABELS = np.array([status.label for status in Status])

Cache = PathLike | bool | None


class GridModel:
    """A case, its disturbance, the parameters that are uncertain, and the outputs to record.

    `inputs` maps names to (model, parameter, idx) or to an `Input`; `outputs` maps names to
    (model, variable, idx), a `RotorAngle`, a `Frequency` or a `Rocof`. `events` replace the case's own.
    `changes` maps (model, parameter, idx or None for all) to a fixed value. Values are per unit on the system
    base, but for a machine's "H", a governor's "droop", and where "machine" follows the idx. The slack makes
    up for what the inputs and changes inject, unless `balance` is generators, "all" or a `MeritOrder`.
    `plants` maps names to wind or solar plants to add, each a `Plant`; its devices have that name as idx.
    `loads` behave as constant "impedance", "current" or "power", or as a mapping of these to shares.
    The power flow observes `reactive_limits` by default in a PSS/E case, and not in ANDES's formats.
    A sample that starts a governor or exciter above its upper limit fails to initialise; with
    `raise_limits` it runs with the limit moved there, as in ANDES.
    Whatever ANDES would skip, substitute or correct in the case is an error, unless named in `accept`.
    """

    @one_thread()
    def __init__(
        self,
        case: PathLike,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        t_end: float = 10.0,
        *,
        dynamics: PathLike | None = None,
        events: Iterable[Event] | None = None,
        plants: Mapping[str, Plant] | None = None,
        changes: Mapping[tuple, float] | None = None,
        balance: str | Sequence[Idx] | MeritOrder | None = None,
        loads: str | Mapping[str, float] = "impedance",
        reactive_limits: bool | None = None,
        raise_limits: bool = False,
        accept: Iterable[str] = (),
        step: float = 1 / 30,
    ) -> None:
        steps, shares = _count_steps(t_end, step), _load_shares(loads)
        self.case_path, self.dynamics_path = locate(case), None if dynamics is None else locate(dynamics)
        as_written = load_case(self.case_path, self.dynamics_path)
        grid = apply_changes(add_plants(as_written, plants or {}), changes or {})
        if self.dynamics_path is None and self.case_path.suffix.lower() == ".raw":
            raise ValueError(
                f"{self.case_path.name} holds only a power flow. Give its .dyr file as dynamics=."
            )
        self.mva = grid.mva

        timed = case_events(grid) if events is None else as_devices(events, grid, t_end)
        settable = with_conditions(grid, None if events is None else timed, shares)
        self._inputs = InputMap(settable, inputs, balance, as_written)
        grid = self._inputs.balanced(grid)
        self.accepted = _accepted(grid.findings(to_accept=True), accept, bool(raise_limits))
        self._outputs = OutputMap(grid, outputs, timed)
        self.notes = grid.findings(to_accept=False) + list(dict.fromkeys(self._outputs.notes))
        if len(self._outputs.weights) * steps > MOST_VALUES_PER_RUN:
            raise ValueError(
                f"{len(outputs):,} outputs at {steps:,} steps pass the limit of {MOST_VALUES_PER_RUN:,}."
            )
        self.job = Job(
            grid.without_events,
            wiring_of(grid),
            timed,
            self._inputs.parameters,
            self._outputs.variables,
            self._outputs.weights,
            float(t_end),
            float(t_end) / steps,
            shares,
            grid.reactive_limits if reactive_limits is None else bool(reactive_limits),
            bool(raise_limits) or any(RAISED_LIMIT in departure for departure in self.accepted),
            follow_clearing=events is not None,
            output_names=tuple(outputs),
        )
        self.input_names, self.output_names = list(inputs), list(outputs)
        self.time, self.units = self.job.time, self._outputs.units
        self.base_sample, self.ratings = self._inputs.base, self._inputs.ratings
        self._stores: dict[tuple[Path, str], Store] = {}

    def __repr__(self) -> str:
        return f"GridModel({self.case_path.name!r}, inputs={self.input_names}, outputs={self.output_names})"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_stores": {}}

    def parameter_values(self, samples: Any) -> np.ndarray:
        """The (n, K) values that these samples give to `job.parameters`."""
        return self._inputs.values(self._checked(samples))

    @one_thread()
    def simulate(
        self,
        samples: Any,
        *,
        workers: int | None = None,
        engine: str | None = None,
        executor: Any = None,
        cache: Cache = None,
        progress: bool = True,
        extremes: bool = True,
    ) -> xr.Dataset:
        """Run each row of `samples`: an (n, M) array, or a DataFrame with a column for each input.

        Returns each output over (sample, time), NaN once its run has failed, and each run's "status".
        "sample" holds a DataFrame's index, or else the rows' positions.
        Coordinates give each run's "load_lost" in MW and, with `extremes`, the "lowest" and "highest" of
        each output over every computed instant since the output time before.
        `workers` is the number of this computer's cores to use (default: all, if the call repays it);
        `executor` is a Dask client or any concurrent.futures executor. `engine` is "ensemble" or "andes"
        (default: the first where it applies). With a folder as `cache`, runs are stored and reused.
        """
        index = samples.index if isinstance(samples, pd.DataFrame | pd.Series) else None
        samples = self._checked(samples)
        labels = np.arange(len(samples)) if index is None else index.to_flat_index().rename("sample")
        check_resources(workers, executor)
        layers, outputs = 3 if extremes else 1, len(self.output_names)
        collector = Collector((layers * outputs, len(samples), len(self.time)))
        status, load_lost = np.empty(len(samples), np.int8), np.empty(len(samples))
        runner, note = self._choose(samples, engine)
        with closing(self._pieces(samples, runner, workers, executor, cache, progress)) as pieces:
            for piece in pieces:
                values, status[piece.rows], load_lost[piece.rows] = self._finish(samples, piece, extremes)
                for position, output in enumerate(chain.from_iterable(values)):
                    collector.put(position, piece.rows, output)
        values = collector.array().reshape(layers, outputs, len(samples), len(self.time))
        return self._dataset(labels, values, status, load_lost, runner, note)

    def stream(
        self,
        samples: Any,
        *,
        workers: int | None = None,
        engine: str | None = None,
        executor: Any = None,
        cache: Cache = None,
        progress: bool = True,
        extremes: bool = True,
    ) -> Iterator[xr.Dataset]:
        """As `simulate`, but batch by batch, as they finish. A batch's "sample" holds its rows' positions."""
        samples = self._checked(samples)
        check_resources(workers, executor)
        runner, note = self._choose(samples, engine)
        return (
            self._dataset(piece.rows, *self._finish(samples, piece, extremes), runner, note)
            for piece in self._pieces(samples, runner, workers, executor, cache, progress)
        )

    @one_thread()
    def explain(self, sample: Any) -> str:
        """Run one sample, of shape (M,), on stock ANDES. Returns its status, and any cause and remedy."""
        (values,) = self.parameter_values(np.reshape(sample, (1, -1)))
        if lines := self._inputs.why_no_dispatch(values):
            return "\n".join([Status.NO_POWER_FLOW.label, *lines])
        engine, system = StockEngine(self.job), build_system(self.job)
        _, status = engine.solve(system, values)
        (outcome,), _ = island_outcomes(self.job, values[None], np.array([status]))
        with quiet():
            return account(system, Status(outcome), engine.errors.getvalue())

    @one_thread()
    def _choose(self, samples: np.ndarray, engine: str | None) -> tuple[Runner, str]:
        return engines_for(self.job).choose(engine, self._inputs.values(samples[:SPARE_TRIAL_POINTS]))

    def _pieces(
        self,
        samples: np.ndarray,
        runner: Runner,
        workers: int | None,
        executor: Any,
        cache: Cache,
        progress: bool,
    ) -> Generator[Piece]:
        """Stored runs first, then new ones, each stored before anything else is done with it."""
        store = self._store(cache, runner.name) if cache else None
        missing = np.ones(len(samples), bool)
        hidden = not progress or bool(os.environ.get("TQDM_DISABLE"))
        with tqdm(
            total=len(samples), desc="Simulating", unit="run", delay=2, leave=False, disable=hidden
        ) as bar:
            for piece in store.find(samples) if store else ():
                missing[piece.rows] = False
                bar.update(len(piece.rows))
                yield piece
            if not missing.any():
                return
            batches = Batches(
                runner, np.flatnonzero(missing), lambda rows: self._inputs.values(samples[rows])
            )
            with closing(run_batches(batches, workers, executor)) as new:
                for piece in new:
                    if store:
                        store.add(samples[piece.rows], piece.trajectories, piece.status)
                    bar.update(len(piece.rows))
                    yield piece

    def _checked(self, samples: Any) -> np.ndarray:
        samples = self._inputs.checked(samples)
        if len(self.job.device_columns) < len(self.job.parameters):
            check_sampled_events(self.job, self._inputs.values(samples))
        return samples

    def _store(self, cache: PathLike | bool, engine: str) -> Store:
        root = cache_directory() / "runs" if isinstance(cache, bool) else Path(cache).expanduser().absolute()
        if (root, engine) not in self._stores:
            simulation = f"{self.job.key} {engine} {code_key()}".encode()
            key = digest(simulation, self._inputs.key.encode())
            self._stores[root, engine] = Store(root, key, self.job.shape)
        return self._stores[root, engine]

    @one_thread()
    def _finish(
        self, samples: np.ndarray, piece: Piece, extremes: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A batch's outputs, with their extremes if wanted; its statuses; and the load lost, in MW."""
        outputs = self._outputs.outputs(piece.trajectories, self.time)
        status, load_lost = island_outcomes(self.job, self._inputs.values(samples[piece.rows]), piece.status)
        return outputs if extremes else outputs[:1], status, self.mva * load_lost

    def _dataset(
        self,
        rows: np.ndarray,
        outputs: np.ndarray,
        status: np.ndarray,
        load_lost: np.ndarray,
        runner: Runner,
        note: str,
    ) -> xr.Dataset:
        variables = {
            name: xr.Variable(("sample", "time"), values, {"units": self.units[name]})
            for name, values in zip(self.output_names, outputs[0], strict=True)
        }
        variables["status"] = xr.Variable("sample", LABELS[status])
        coordinates: dict[str, Any] = {"sample": rows, "time": ("time", self.time, {"units": "s"})}
        coordinates["load_lost"] = "sample", load_lost, {"units": "MW"}
        for name, extreme in zip(("lowest", "highest"), outputs[1:], strict=False):
            coordinates |= {
                "output_name": self.output_names,
                name: (("output_name", "sample", "time"), extreme),
            }
        return xr.Dataset(variables, coordinates, {"engine": runner.name, "engine_note": note})


def _count_steps(t_end: float, step: float) -> int:
    """The step shrinks, if it must, so that a whole number of them ends at t_end."""
    if not (0 < t_end < math.inf and 0 < step < math.inf):
        raise ValueError(f"t_end and step are positive numbers of seconds, not {t_end!r} and {step!r}.")
    if t_end / step > MOST_STEPS:
        raise ValueError(f"t_end / step is {t_end / step:,.0f} steps; the limit is {MOST_STEPS:,}.")
    return max(math.ceil(t_end / step - STEP_ROUNDING), 1)


def _load_shares(loads: str | Mapping[str, float]) -> tuple[float, float, float]:
    shares = dict(loads) if isinstance(loads, Mapping) else {loads: 1.0}
    for name in shares:
        if name not in LOAD_MODELS:
            raise unknown("load model", name, LOAD_MODELS)
    impedance, current, power = (float(shares.get(name, 0.0)) for name in LOAD_MODELS)
    if not math.isclose(impedance + current + power, 1.0):
        raise ValueError(f"The shares of the load models must sum to 1, and {shares} do not.")
    return impedance, current, power


def _accepted(departures: list[str], accept: Iterable[str], raise_limits: bool) -> list[str]:
    """The departures, if each is accepted by its name, or is a limit that was asked to be raised."""
    accepted = {name.lower() for name in ([accept] if isinstance(accept, str) else accept)}
    names = [departure.partition(":")[0] for departure in departures]
    if raise_limits:
        accepted |= {
            departure.partition(":")[0].lower() for departure in departures if RAISED_LIMIT in departure
        }
    if refused := [
        text for text, name in zip(departures, names, strict=True) if name.lower() not in accepted
    ]:
        if len(refused) > MOST_DEPARTURES_SHOWN:
            rest = len(refused) - MOST_DEPARTURES_SHOWN + 1
            refused[-rest:] = [f"and {rest} more, which describe_case lists"]
        lines = ["This case would not be simulated as written:", *refused]
        raise ValueError("\n  ".join(lines) + f"\nTo go on regardless: accept={list(dict.fromkeys(names))}")
    return departures
