"""Many samples at once, through power flow, initialisation and integration."""

import gc
import io
import math
from typing import Any

import numpy as np

from uqlib.cache import cache_directory, read_cached, write_cached
from uqlib.grid.cache import Recent, code_key
from uqlib.grid.ensemble.interpreter import Tape, execute
from uqlib.grid.ensemble.lanes import LANES, allocate
from uqlib.grid.ensemble.layout import OUTPUTS, SIZE, Routine
from uqlib.grid.ensemble.planning import Planner, side_by_side
from uqlib.grid.ensemble.program import Program, record
from uqlib.grid.ensemble.stepping import integrate
from uqlib.grid.job import FLOW_ITERATIONS, FLOW_TOLERANCE, Job, Status, Unsupported
from uqlib.grid.schedule import default_switches, program_key, schedules
lazy from uqlib.grid.ensemble.tracing.equations import trace  # needs ANDES, unlike running a program
lazy from uqlib.grid.stock.system import quiet

INITIAL_TOLERANCE = 1e-4  # on any equation at time 0, as in ANDES

_programs: Recent[Program] = Recent(4)


class EnsembleEngine:
    """ANDES's equations on `LANES` samples at a time. A sample's result does not depend on its neighbours."""

    def __init__(self, job: Job) -> None:
        self.job, key = job, program_key(job)
        self.program = _programs.get(f"{key} {cache_directory()}", lambda: _stored_program(job, key))
        self._planner = Planner(job.time, default_switches(job))

    def run(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        job, tape, count = self.job, self.program.tape, len(values)
        padded = LANES * math.ceil(count / LANES)
        trajectories = np.full((padded, *job.shape), np.nan)
        status = np.full(padded, Status.NO_POWER_FLOW, np.int8)
        memory = allocate(tape.rows)
        parameters = memory[OUTPUTS + self.program.first_parameter :][: len(job.device_columns)]
        distinct, numbers = schedules(job, values)
        plans = [self._planner.plan(schedule) for schedule in distinct]
        for start in range(0, count, LANES):
            batch = slice(start, start + LANES)
            # Spare lanes repeat the last sample: with all lanes in use, the tape skips its masking.
            samples = np.minimum(np.arange(start, start + LANES), count - 1)
            parameters[:] = values[samples][:, job.device_columns].T
            solved = self._power_flow(memory)
            execute(tape, Routine.INITIALISE.value, memory, solved)
            steady = memory[SIZE] < INITIAL_TOLERANCE**2
            status[batch][solved] = np.where(steady, Status.OK, Status.INITIALISATION_FAILED)[solved]
            plan = plans[0] if len(plans) == 1 else side_by_side([plans[k] for k in numbers[samples]])
            integrate(
                tape, memory, plan, job.time, len(job.wiring.rotors), status[batch], trajectories[batch]
            )
        return trajectories[:count], status[:count]

    def _power_flow(self, memory: np.ndarray) -> np.ndarray:
        """Newton's method from ANDES's starting point. Returns which lanes have a solution."""
        tape, solved, pending = self.program.tape, np.zeros(LANES, bool), np.ones(LANES, bool)
        execute(tape, Routine.GUESS.value, memory, pending)
        for _ in range(FLOW_ITERATIONS):
            execute(tape, Routine.FACTOR_FLOW.value, memory, pending)
            execute(tape, Routine.CORRECT_FLOW.value, memory, pending)
            solved |= pending & (memory[SIZE] < FLOW_TOLERANCE**2)
            pending &= ~solved & np.isfinite(memory[SIZE])
            if not pending.any():
                break
        return solved


def _stored_program(job: Job, key: str) -> Program:
    """From the cache, or else recorded and put there."""
    folder, key = cache_directory() / "programs", f"{key} {code_key()}"
    if (content := read_cached(folder, key)) is None:
        program, file = _recorded_program(job), io.BytesIO()
        np.savez(file, *program.tape, *program[1:])
        write_cached(folder, key, content := file.getvalue())
    with np.load(io.BytesIO(content)) as arrays:
        fields: list[Any] = [array if array.ndim else int(array) for array in arrays.values()]
    return Program(Tape(*fields[: len(Tape._fields)]), *fields[len(Tape._fields) :])


def _recorded_program(job: Job) -> Program:
    collecting = gc.isenabled()
    gc.disable()  # scanning millions of nodes, none of them garbage, would double the time
    try:
        with quiet():
            return record(trace(job))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise Unsupported(f"its equations could not be recorded ({error!r})") from error
    finally:
        if collecting:
            gc.enable()
