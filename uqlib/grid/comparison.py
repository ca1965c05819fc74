"""The check of a recorded program against stock ANDES, once for each case with its inputs and outputs.

Both engines run one trial that depends on the case alone, so the verdict is the same whichever contingency
and samples come first.
"""

from dataclasses import replace

import numpy as np

from uqlib.grid.job import Job, Status
from uqlib.grid.schedule import NEVER, TIMES
lazy from uqlib.grid.ensemble.engine import EnsembleEngine
lazy from uqlib.grid.stock.engine import FINE_TOLERANCE, StockEngine

# The trial was chosen mild enough for ANDES's Newton method, and with steps short enough that the engines'
# errors in time are far under the allowance, on ANDES's shipped cases.
FAULT = {"tf": 0.05, "tc": 0.15}  # seconds
FAULT_REACTANCES = (0.2, 2.0)  # per unit: the second if ANDES cannot solve the first
DURATION, STEP = 0.5, 1 / 100  # seconds
NUDGE = 0.01  # each parameter moves by up to this share, so that ignoring one would show
SHARE_OF_SWING, ROUNDING = 0.02, 2e-5  # allowed; the second per unit of the output's size
FINER = (4, 20)  # times as many steps, for references that decide a close case. Stiff stabilisers need 20.
AS_ACCURATE = 1.5  # times ANDES's own error against that reference


def disagreement(job: Job, samples: np.ndarray) -> str | None:
    """How the ensemble engine departs from stock ANDES, "" if it does not, or None if no point would start.

    The trial faults the buses of the largest load and of the median machine, near the case's own operating
    point. Only if that cannot start is one of `samples`, (n, K) parameter values, taken in its place.
    """
    for reactance in FAULT_REACTANCES:
        trial = _trial(job, reactance)
        engine = EnsembleEngine(trial)
        points = _points(trial, engine.program.nominal_parameters, samples[:, job.device_columns])
        runs, statuses = engine.run(points)
        started = ~np.isin(statuses, (Status.NO_POWER_FLOW, Status.INITIALISATION_FAILED))
        row = int(np.argmax(started))
        (stock,), (stock_status,) = StockEngine(trial, tolerance=FINE_TOLERANCE).run(points[[row]])
        if stock_status != Status.UNSOLVED:
            break
    if statuses[row] != stock_status != Status.UNSOLVED:
        ours, theirs = Status(statuses[row]).label, Status(stock_status).label
        return f"a trial ends as '{ours}' on it, and as '{theirs}' on ANDES"
    if not started[row]:
        return None
    return _worst_gap(trial, points[[row]], runs[row, : len(job.weights)], stock[: len(job.weights)])


def _trial(job: Job, reactance: float) -> Job:
    """The job's own events stay, since the program may depend on them, but they never happen."""
    wiring = job.wiring
    rotors = sorted(wiring.rotors, key=lambda unit: unit.inertia or np.inf)
    places = {rotors[(len(rotors) - 1) // 2].bus} if rotors else set()
    if wiring.loads:
        places.add(max(wiring.loads, key=lambda load: load.power).bus)
    buses = [idx for idx, position in wiring.buses.items() if position in places]
    idle = [(model, row | dict.fromkeys(TIMES[model], NEVER)) for model, row in job.events]
    faults = [("Fault", FAULT | {"idx": f"trial {bus}", "bus": bus, "xf": reactance}) for bus in buses]
    parameters = tuple(job.parameters[k] for k in job.device_columns)
    return replace(job, events=(*idle, *faults), parameters=parameters, t_end=DURATION, step=STEP)


def _points(trial: Job, nominal: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Parameter values to try, in the order of preference."""
    nudges = np.random.default_rng(0).uniform(-NUDGE, NUDGE, len(nominal))
    nudges[[name == "u" for _, name, _ in trial.parameters]] = 0.0
    return np.vstack([nominal * (1 + nudges), nominal, samples])


def _worst_gap(trial: Job, point: np.ndarray, ours: np.ndarray, stock: np.ndarray) -> str:
    """Each output must be near stock ANDES's for as long as that runs, or else as near the truth."""
    reached = np.isfinite(stock).all(axis=0)
    ours, stock = ours[:, reached], stock[:, reached]
    allowed = SHARE_OF_SWING * np.ptp(stock, axis=1) + ROUNDING * (1 + np.abs(stock).max(axis=1))
    gaps = np.abs(ours - stock)
    wrong = ~(gaps.max(axis=1) <= allowed)
    for finer in FINER:
        if not wrong.any():
            break
        fine = StockEngine(trial, step=trial.step / finer).run(point)[0][0, : len(ours)][:, reached]
        wrong &= ~(np.abs(ours - fine).max(axis=1) <= AS_ACCURATE * np.abs(stock - fine).max(axis=1))
    if not wrong.any():
        return ""
    row = int(np.argmax(np.where(wrong, gaps.max(axis=1) / allowed, 0.0)))
    column = int(np.argmax(gaps[row]))
    return (
        f"in a trial fault, output {trial.output_names[row]!r} is {ours[row, column]:.6g} at "
        f"{trial.time[column]:.2f} s, where ANDES has {stock[row, column]:.6g}"
    )
