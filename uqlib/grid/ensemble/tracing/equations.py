"""A case's power flow, initialisation and dynamics, as expressions in the sampled parameters."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from andes.core.discrete import AntiWindup, RateLimiter

from uqlib.grid.ensemble.network import add_flows
from uqlib.grid.ensemble.problem import Problem
from uqlib.grid.ensemble.symbols import Graph, Store, Value, where
from uqlib.grid.ensemble.tracing import flags
from uqlib.grid.ensemble.tracing.devices import Device
from uqlib.grid.ensemble.tracing.lines import admittance_matrix
from uqlib.grid.ensemble.tracing.starting import start_device
from uqlib.grid.ensemble.tracing.switching import Switchboard
from uqlib.grid.job import CENTRE, LOAD_MIX, LOAD_MODELS, Address, Job, Unsupported
from uqlib.grid.rotors import angle_address, centre_of_inertia
from uqlib.grid.stock.system import build_system, solve_power_flow
from uqlib.grid.wiring import Idx, Name

_HAND_WRITTEN = ("f_num", "g_num", "s_num", "sv_num")


def trace(job: Job) -> Problem:
    """ANDES solves the case once as it stands, for its addresses; then its steps are retraced."""
    tracer = _Tracer(job)
    tracer.power_flow()
    tracer.initialisation()
    tracer.dynamics()
    return tracer.problem


class _Tracer:
    def __init__(self, job: Job) -> None:
        self.job, self.system = job, build_system(replace(job, events=()))
        system = self.system
        self.models = {name: model for name, model in system.models.items() if model.n}
        for model in self.models.values():
            _refuse_hand_written(model)
        loaded = {name: _parameters_and_flags(model) for name, model in self.models.items()}
        if not solve_power_flow(system):
            raise Unsupported("the case has no power flow at its own operating point")
        solution = system.dae.x.copy(), system.dae.y.copy()
        # Without this, ANDES renumbers its variables as dynamic devices replace static ones.
        system.dae_compactor.compact_dae = system.dae_compactor._detect_replaced_devices
        system.TDS.init()

        self.graph, self.states = Graph(), system.dae.n
        self.devices = {name: self._devices(model, loaded[name]) for name, model in self.models.items()}
        self.lines = self.devices.get("Line", [])
        self.problem = problem = Problem(self.graph, system.dae.xy.copy(), len(job.device_columns))
        for start, part in zip((0, self.states), solution, strict=True):
            problem.nominal_flow |= dict(enumerate(part, start))
        problem.angles, problem.voltages = self._addresses(system.Bus.a), self._addresses(system.Bus.v)
        problem.limited_outputs = self._addresses(system.PV.q) if job.reactive_limits else []
        self.committed: dict[Idx | None, Value] = {}  # the status of each generator that samples switch
        self._vary(replace(job, parameters=tuple(job.parameters[k] for k in job.device_columns)))
        self.board = Switchboard(job, self.graph, system, self._device)
        self.owners = {  # of each variable
            address: device
            for device in self._all(self.models)
            for name, address in device.addresses.items()
            if name in device.model.cache.vars_int
        }
        self.units = {k: unit for k, device in self.owners.items() if (unit := self.board.unit_of(device))}
        for model in self.models.values():
            for variable in model.cache.all_vars.values():
                if variable.diag_eps:
                    problem.loose.update(self._addresses(variable))

    def _vary(self, job: Job) -> None:
        """Put a symbol in the place of each of the job's parameters."""
        problem = self.problem
        for position, (model, name, idx) in enumerate(job.parameters):
            if model == LOAD_MIX:
                problem.nominal_parameters.append(job.loads[LOAD_MODELS.index(name)])
                continue
            device = self._device(model, idx)
            problem.nominal_parameters.append(device[name])
            device[name] = problem.parameters[position]
            if name == "u":
                device["ue"] = self.committed[idx] = device[name]
                problem.commitments.append(position)
        settings = job.load_settings(problem.parameters)
        for load in self.devices.get("PQ", ()):
            load.update(settings)

    def _addresses(self, variable: Any) -> list[int]:
        return (variable.a + (0 if variable.v_code == "x" else self.states)).tolist()

    def _devices(self, model: Any, loaded: dict[str, Any]) -> list[Device]:
        table = model.get_inputs(refresh=True) | dict.fromkeys(model.cache.services_and_ext, 0.0) | loaded
        table |= dict.fromkeys(model.observables, 0.0)
        variables = {name: v for name, v in model.cache.all_vars.items() if v.v_code != "b"}
        addresses = {name: self._addresses(v) for name, v in variables.items() if len(v.a) == model.n}
        for name in variables.keys() - addresses.keys():
            if variables[name].e_str and len(variables[name].a):
                raise Unsupported(f"{model.class_name}.{name} reaches many devices at once")
        return [
            Device(model, k, table, {name: a[k] for name, a in addresses.items()}) for k in range(model.n)
        ]

    def _device(self, owner: str, idx: Any) -> Device:
        holder = getattr(self.system, owner)
        model = holder if owner in self.system.models else holder.idx2model(idx)
        return self.devices[model.class_name][model.idx2uid(idx)]

    def _all(self, models: dict[str, Any]) -> list[Device]:
        return [device for name in models for device in self.devices[name]]

    def power_flow(self) -> None:
        problem, models = self.problem, self.system.exist.pflow
        values: list[Value] = [np.float64(0)] * len(problem.variables)
        self._start(models, values, "pflow", time=-1.0)
        problem.guess = [(problem.variables[address], values[address]) for address in problem.nominal_flow]
        residuals, _ = self._evaluate(self._all(models), problem.variables, {})
        problem.admittances = admittance_matrix(self.lines, problem.angles)
        add_flows(problem, problem.admittances, problem.variables, residuals)
        for address in self._islanded():
            residuals[address] = 0.0
        problem.flow = {address: residuals[address] for address in problem.nominal_flow}

    def _islanded(self) -> list[int]:
        buses = self.system.Bus.islanded_buses
        return [part[bus] for part in (self.problem.angles, self.problem.voltages) for bus in buses]

    def initialisation(self) -> None:
        problem, system = self.problem, self.system
        values = [v if k in problem.nominal_flow else np.float64(0) for k, v in enumerate(problem.variables)]
        self._start(system.exist.tds, values, "tds", time=0.0)
        for name, model in self.models.items():  # static generators that were replaced are now off
            self.devices[name][0].table.update(u=model.u.v.copy(), ue=model.ue.v.copy())
        for idx in self.committed:
            if not (device := self._device("StaticGen", idx)).table["u"][device.position]:
                device["u"] = device["ue"] = np.float64(0)
        on = {name: self.committed.get(unit.generator, 1.0) for name, unit in self.board.units.items()}
        running = self._all(self._running())
        self._evaluate(running, values, on, hold=True)  # what depends on a state that this moves shows next
        residuals, _ = self._evaluate(running, values, on, hold=True)
        add_flows(problem, problem.admittances, values, residuals)
        for address, unit in self.units.items():
            residuals[address] = where(on[unit], residuals[address], 0.0)
        for address in [*system.no_check_init, *self._islanded()]:
            residuals[address] = 0.0
        problem.mismatches = residuals
        problem.initial = list(zip(problem.variables, values, strict=True))

    def _running(self) -> dict[str, Any]:
        return {name: model for name, model in self.system.exist.pflow_tds.items() if not model._all_replaced}

    def _start(self, models: dict[str, Any], values: list[Value], routine: str, time: float) -> None:
        """ANDES's `System.init`: model by model, services and then starting values."""
        for name, model in models.items():
            for device in self.devices[name]:
                device["dae_t"] = np.float64(time)
                device.load(values)
                for link in model.services_ext.values():
                    device[link.name] = self._linked(device, link, values)
                start_device(device, routine)
            for device in self.devices[name]:
                for variable, address in device.addresses.items():
                    source = getattr(model, variable)
                    if variable in model.cache.vars_int or (source.v_setter and source.v_str is not None):
                        values[address] = device[variable]
                    elif source.v_str is not None or source.v_iter is not None:
                        values[address] = values[address] + device[variable]
        for device in self._all(models):
            device.load(values)
            for name in device.model.services_post:
                device[name] = device.call(device.model.calls.s[name])

    def _linked(self, device: Device, link: Any, values: list[Value]) -> Value:
        if len(link.indexer.v) != device.model.n:
            raise flags.unsupported(link)
        if link.attr != "v":  # such as a ratio of bases, which no sample changes
            return np.float64(link.v[device.position])
        if (idx := link.indexer.v[device.position]) is None:
            return np.float64(link.default)
        source = self._device(link.model, idx)
        value = values[source.addresses[link.src]] if link.src in source.addresses else source[link.src]
        if source.model.group == "StaticGen" and idx in self.committed:
            # A unit that is off is started at the case's own output, where it can start, and has tripped.
            return where(self.committed[idx], value, np.float64(link.v[device.position]))
        return value

    def _evaluate(
        self, devices: list[Device], values: list[Value], on: dict[Name, Value], hold: bool = False
    ) -> tuple[list, dict]:
        """Each variable's equation, and the limits of states. With `hold`, states move onto their limits.

        A generating unit acts on the rest of the grid only while it is `on`.
        """
        residuals: list[Value] = [np.float64(0)] * len(values)
        bounds = {}
        for device in devices:
            if (model := device.model).class_name == "Line":  # they act through the admittance matrix
                continue
            device.load(values)
            flags.settle(device)
            slopes = _slopes(device)
            windups = [part for part in model.discrete.values() if isinstance(part, AntiWindup)]
            held = [flags.check_windup(device, part, slopes.get(part.u.name, 0.0)) for part in windups]
            if windups:
                slopes = _slopes(device)  # they may read the flags just set
            for part, (is_held, limited) in zip(windups, held, strict=True):
                name = part.u.name
                bounds[device.addresses[name]] = flags.limits(device, part)
                if hold:
                    slopes[name] = where(is_held, 0.0, slopes[name])
                    device[name] = values[device.addresses[name]] = limited
            balances = device.call(model.calls.g) if callable(model.calls.g) else []
            unit = self.board.unit_of(device)
            for name, term in [*slopes.items(), *zip(model.cache.algebs_and_ext, balances, strict=False)]:
                if (address := device.addresses.get(name)) is not None:
                    acts_outside = unit in on and self.units.get(address) != unit
                    residuals[address] += on[unit] * term if unit and acts_outside else term
        return residuals, bounds

    def dynamics(self) -> None:
        problem, everything = self.problem, self._all(self.models)
        running, store = self._all(self._running()), Store(self.graph)
        for device in everything:
            device.initial = dict(device)
            device.update({name: store(value) for name, value in device.items()})
            device["dae_t"], device.rate = problem.time, problem.rate
            device.load(problem.variables)
        problem.initial += store.assignments()  # what initialisation worked out is kept for the run
        board, switches = self.board, self.board.switches
        board.connect(everything)
        on = {name: switches["on", *name] for name in board.units}
        problem.switches, problem.nominal_switches = list(switches.values()), list(board.defaults.values())
        problem.device_switches = board.device_switches
        problem.running = {address: on[unit] for address, unit in self.units.items()}
        problem.equations, problem.bounds = self._evaluate(running, problem.variables, on)
        problem.admittances = admittance_matrix(self.lines, problem.angles)
        capacitors = [line for line in self.lines if line.table["x"][line.position] < 0]
        ends = {line.addresses[end] for line in capacitors for end in ("a1", "a2")}
        problem.resonant = {bus for bus, angle in enumerate(problem.angles) if angle in ends}
        for bus, (angle, voltage) in enumerate(zip(problem.angles, problem.voltages, strict=True)):
            square = problem.variables[voltage] ** 2
            problem.equations[angle] += switches.get(("conductance", bus), 0.0) * square
            problem.equations[voltage] -= switches["susceptance", bus] * square
            problem.dead.append(switches["dead", bus])
        for device in running:
            for name, state in device.model.states.items():
                time_constant = 1.0 if state.t_const is None else device.value(state.t_const)
                problem.time_constants[device.addresses[name]] = time_constant
            for name, leaf in device.past.items():
                problem.initial.append((leaf, device.initial.get(name, 0.0)))
                problem.memory.append((leaf, device[name]))
        problem.outputs = [self._output(row) for row in self.job.weights]
        problem.rotors = [self._read(angle_address(self.job.wiring, unit)) for unit in self.job.wiring.rotors]

    def _output(self, weights: np.ndarray) -> Value:
        terms = [(weights[k], self.job.variables[k]) for k in np.flatnonzero(weights)]
        live = prod(self._live(address) for _, address in terms)
        return where(live, sum(weight * self._read(address) for weight, address in terms), np.nan)

    def _read(self, address: Address) -> Value:
        model, name, idx = address
        if model == CENTRE:
            return centre_of_inertia(name, self.job.wiring, self.board.switches, self._read)
        return self._device(model, idx).observe(name)

    def _live(self, address: Address) -> Value:
        """A variable that a device only reads, such as its bus's voltage, lives as long as its owner."""
        model, name, idx = address
        if model == CENTRE:
            return 1.0
        device = self._device(model, idx)
        return self.board.live(self.owners[device.addresses[name]] if name in device.addresses else device)


def _refuse_hand_written(model: Any) -> None:
    name = model.class_name
    if name == "TimeSeries" or (model.timer_params and any(model.u.v)):
        raise Unsupported(f"{name} changes parameters during the run")
    parts = [model, *model.blocks.values()]
    numeric = any(getattr(part.flags, flag) for part in parts for flag in _HAND_WRITTEN)
    if numeric or any(variable.e_setter for variable in model.cache.all_vars.values()):
        raise Unsupported(f"{name} has hand-written equations")


def _parameters_and_flags(model: Any) -> dict[str, np.ndarray]:
    """As the case was loaded: solving it changes some of them."""
    arrays = {name: parameter.v for name, parameter in model.num_params.items()}
    for part in model.discrete.values():
        arrays |= dict(zip(part.get_names(), part.get_values(), strict=True))
    return {name: np.array(array) for name, array in arrays.items()}


def _slopes(device: Device) -> dict[str, Value]:
    model = device.model
    if not callable(model.calls.f):
        return {}
    slopes = dict(zip(model.cache.states_and_ext, device.call(model.calls.f), strict=True))
    for part in model.discrete.values():
        if isinstance(part, RateLimiter):
            slopes[part.u.name] = flags.limit_rate(device, part, slopes[part.u.name])
    return slopes
