"""Stock ANDES, one sample at a time: the reference, and the engine for any case."""

import io
import logging

import andes
import numpy as np
from scipy.interpolate import CubicSpline

from uqlib.grid.extremes import with_extremes
from uqlib.grid.job import CENTRE, LOAD_MIX, SAME_INSTANT, Address, Job, Status
from uqlib.grid.rotors import angle_address, centre_of_inertia, has_slipped
from uqlib.grid.schedule import TIMES, Stretch, sampled_events, schedule_of, uncommitted
from uqlib.grid.stock.system import (
    build_system,
    initialise,
    quiet,
    set_parameters,
    solve_power_flow,
)
from uqlib.grid.wiring import Name

USUAL_TOLERANCE, FINE_TOLERANCE = 1e-4, 1e-6  # of Newton's method: ANDES's default, and one for references
NEGLIGIBLE_SHARE = 1e-6  # of the tolerance: ANDES takes a smaller correction for 0
# Per unit, chosen: a bus under the first beside a neighbour over the second is on the false root at 0 V.
SHORTED, ENERGISED = 1e-5, 0.05
TINY_STEP = 0.05  # of the step before: chosen to tell the step that ANDES adds before each event


class StockEngine:
    """ANDES's own power flow, initialisation and trapezoidal rule, on a fresh System for each sample.

    `step` sets a finer integration step than the job's, for references. Newton's `tolerance` then
    tightens, as it would otherwise bound the accuracy.
    """

    def __init__(self, job: Job, step: float | None = None, tolerance: float | None = None) -> None:
        self.job = job
        self.step = step or job.step
        self.errors = io.StringIO()  # what ANDES said of the last run
        self.tolerance = tolerance or (FINE_TOLERANCE if step else USUAL_TOLERANCE)

    def run(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        trajectories = np.empty((len(values), *self.job.shape))
        status = np.empty(len(values), np.int8)
        for row, sample in enumerate(values):
            # A System cannot be used twice: initialisation replaces its static generators.
            trajectories[row], status[row] = self.solve(build_system(self.job), sample)
            if status[row] == Status.UNSOLVED:  # with many converters, ANDES's line search rejects good steps
                system = build_system(self.job)
                system.TDS.config.linesearch = 0
                retried, retried_status = self.solve(system, sample)
                if retried_status != Status.UNSOLVED:
                    trajectories[row], status[row] = retried, retried_status
        return trajectories, status

    def solve(self, system: andes.System, sample: np.ndarray) -> tuple[np.ndarray, Status]:
        """One run on a System fresh from `build_system`: the work that a benchmark should time."""
        job, tds = self.job, system.TDS
        nothing = np.full(job.shape, np.nan)
        with quiet() as self.errors:
            _give_sample(system, job, sample)
            if not solve_power_flow(system):
                return nothing, Status.NO_POWER_FLOW
            tds.config.tf, tds.config.tstep = job.t_end, self.step
            tds.config.no_tqdm, tds.config.save_every = 1, 0
            off = uncommitted(job, sample)
            _start_without(system, [unit.name for unit in job.wiring.units if unit.generator in off])
            if not initialise(system):
                return nothing, Status.INITIALISATION_FAILED
            tds.config.tol, tds.tol_zero = self.tolerance, NEGLIGIBLE_SHARE * self.tolerance
            switcher = _Switcher(system, job, schedule_of(job, sample).stretches)
            recorder = _Recorder(system, job, switcher)
            tds.check_criteria = recorder.after_step  # ANDES calls this once a step, before it switches
            tds.load_plotter = lambda: None  # in a notebook, it would import matplotlib
            tds.run(no_summary=True)
        # What TDS.run returns is no guide: it is False when rounding ends a healthy run 1e-14 s early.
        finished = recorder.times[-1] >= job.t_end - SAME_INSTANT
        status = Status.OK if finished else Status.UNSOLVED
        if recorder.slipped:
            status = Status.LOST_SYNCHRONISM
        times, rows = np.array(recorder.times), np.array(recorder.rows)
        values = resample(times, rows, switcher.events, job.time)
        return with_extremes(values, times, rows, job.time), status


def _give_sample(system: andes.System, job: Job, sample: np.ndarray) -> None:
    """A generator that is off keeps the case's own output, at which its machine can start."""
    kept = {("PV", "p0", idx) for idx in uncommitted(job, sample)}
    settings = dict(zip(job.parameters, sample, strict=True))
    settings = {key: value for key, value in settings.items() if key[0] != LOAD_MIX and key not in kept}
    for model, row in sampled_events(job, sample):
        settings |= {(model, key, row["idx"]): row[key] for key in TIMES[model] if key in row}
    set_parameters(system, settings, settings.values())
    system.PQ.config.update(job.load_settings(sample))
    system.PQ.get_inputs(refresh=True)


def _start_without(system: andes.System, units: list[Name]) -> None:
    """ANDES cannot start a unit that is off. So these start, and trip before it tests that all is at rest."""
    own_test = system.TDS.test_init

    def test() -> bool:
        for name in units:
            system.set_status(*name, 0.0)
        system.TDS.fg_update(system.exist.tds)
        for kind, address in _out_of_service(system):
            if kind != "b":  # an observable has no equation
                (system.dae.f if kind == "x" else system.dae.g)[address] = 0.0
        return own_test()

    if units:
        system.TDS.test_init = test


def _out_of_service(system: andes.System) -> set[tuple[str, int]]:
    """The variables of the devices that ANDES has out of service, each as its kind and address."""
    return {
        (variable.v_code, address)
        for model in system.exist.pflow_tds.values()
        if not model._all_replaced  # such a model's addresses have since been given to others
        for variable in (*model.cache.vars_int.values(), *model.observables.values())
        if len(variable.a) == model.n and not model.ue.v.all()
        for address in variable.a[model.ue.v == 0]
    }


class _Switcher:
    """ANDES works the events. This adds what follows from them: dead buses, and the units that stop there."""

    def __init__(self, system: andes.System, job: Job, stretches: list[Stretch]) -> None:
        self._system, self._buses, self._stretches = system, list(job.wiring.buses), stretches
        self.events = np.array([stretch.start for stretch in stretches[1:]])
        self._own_switching, self._dead = system.TDS.do_switch, set[int]()
        system.TDS.do_switch = self._switch
        system.TDS.config.check_conn = 0  # ANDES would freeze any bus without a line, even one with a machine
        self._apply(stretches[0])

    def _switch(self) -> bool:
        if switched := self._own_switching():
            self._apply(self._stretches[np.searchsorted(self.events, self._system.dae.t, "right")])
        return switched

    def _apply(self, stretch: Stretch) -> None:
        system, self.switches = self._system, stretch.switches
        dead = {switch[1] for switch in self.switches if switch[0] == "dead"}
        for bus in dead ^ self._dead:
            system.set_status("Bus", self._buses[bus], float(bus not in dead))
        for (role, *name), value in self.switches.items():
            if role == "on" and not value:
                system.set_status(*name, 0.0)
        self._dead, buses = dead, system.Bus
        buses.islanded_a = np.array(sorted(dead), int)  # ANDES leaves these buses' variables as they are
        buses.islanded_v, buses.n_islanded_buses = buses.n + buses.islanded_a, len(dead)


class _Recorder:
    """Keeps the job's outputs at each accepted step, NaN where they are dead, and watches the rotors."""

    def __init__(self, system: andes.System, job: Job, switcher: _Switcher) -> None:
        self.system, self._job, self._switcher = system, job, switcher
        self._rotors = [angle_address(job.wiring, unit) for unit in job.wiring.rotors]
        self._first_angles = np.array([self._read(address) for address in self._rotors])
        self._switches: dict | None = None
        self.times: list[float] = []
        self.rows: list[np.ndarray] = []
        self.slipped = False
        self.after_step()

    def _read(self, address: Address) -> float:
        model, name, idx = address
        if model == CENTRE:
            return centre_of_inertia(name, self._job.wiring, self._switcher.switches, self._read)
        dae, owner = self.system.dae, self.system.models[model]
        quantity, position = getattr(owner, name), owner.idx2uid(idx)
        if name in owner.num_params:
            return quantity.v[position]
        return getattr(dae, quantity.v_code)[quantity.a[position]]

    def _dead_outputs(self) -> np.ndarray:
        """A variable is dead while ANDES has the device that owns it out of service."""
        off = _out_of_service(self.system)
        dead = np.zeros(len(self._job.variables))
        for column, (model, name, idx) in enumerate(self._job.variables):
            if model != CENTRE:
                variable = getattr(owner := self.system.models[model], name)
                dead[column] = (variable.v_code, variable.a[owner.idx2uid(idx)]) in off
        return np.abs(self._job.weights) @ dead > 0

    def after_step(self) -> bool:
        dae, job = self.system.dae, self._job
        if self.times and self._falsely_shorted():
            logging.getLogger("andes").error("At %.4g s, a live bus fell to 0 V with no fault on.", dae.t)
            return False
        if self._switches is not self._switcher.switches:
            self._switches, self._dead = self._switcher.switches, self._dead_outputs()
            self._in_step = np.array(
                [("in step", *unit.name) in self._switches for unit in job.wiring.rotors]
            )
        angles = np.array([self._read(address) for address in self._rotors])
        self.slipped = has_slipped(angles, self._first_angles, self._in_step)
        if not self.slipped:
            variables = np.array([self._read(address) for address in job.variables])
            missing = np.isnan(variables)  # the centre of inertia, once no machine is left
            dead = self._dead | job.weights[:, missing].any(axis=1)
            self.times.append(float(dae.t))
            self.rows.append(np.where(dead, np.nan, job.weights @ np.where(missing, 0.0, variables)))
        return not self.slipped

    def _falsely_shorted(self) -> bool:
        """Power balances at any bus at 0 V, whatever current flows in. After a deep fault, Newton's method
        can settle on that root, and ANDES would go on as if the fault had never cleared."""
        system, voltages = self.system, self.system.dae.y
        if system.Bus.v.v.min() > SHORTED or np.any(system.Fault.uf.v):
            return False
        ends = np.sort([voltages[system.Line.v1.a], voltages[system.Line.v2.a]], axis=0)
        return bool(
            np.any((system.Line.ue.v > 0) & (ends[0] <= SHORTED) & (np.abs(ends).max(axis=0) > ENERGISED))
        )


def resample(times: np.ndarray, rows: np.ndarray, events: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(R, T) values on the grid from (steps, R) values at ANDES's own times; NaN after the last step.

    Each stretch between events has its own cubic spline, so that no jump is smeared. What is dead reads 0.
    """
    values = np.full((len(grid), rows.shape[1]), np.nan)
    step_stretch = np.searchsorted(events, times)
    grid_stretch = np.searchsorted(events, grid - SAME_INSTANT)
    for stretch in np.unique(step_stretch):
        t, y = times[step_stretch == stretch], np.nan_to_num(rows[step_stretch == stretch])
        wanted = (grid_stretch == stretch) & (grid <= t[-1] + SAME_INSTANT)
        # Two steps a hair apart, as before each event, would turn Newton's noise into a steep slope.
        gaps = np.diff(t)
        apart = np.ones(len(t), bool)
        apart[1:-1] = gaps[1:] > TINY_STEP * gaps[:-1]
        values[wanted] = CubicSpline(t[apart], y[apart])(grid[wanted]) if len(t) > 1 else y[0]
    return values.T
