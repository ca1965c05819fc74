"""The compiled control of time. Every decision is taken lane by lane."""

from typing import NamedTuple

import numpy as np

from uqlib.grid.ensemble.interpreter import Tape, execute
from uqlib.grid.ensemble.lanes import LANES
from uqlib.grid.ensemble.layout import (
    HISTORY,
    NETWORK_SIZE,
    OUTPUTS,
    RATE,
    SHARE,
    SIZE,
    TIME,
    WEIGHTS,
    Routine,
)
from uqlib.grid.ensemble.planning import Plan
from uqlib.grid.ensemble.solving import MANY_ITERATIONS, NEARLY_LINEAR, chord_method, compiled, phasor_method
from uqlib.grid.job import Status
from uqlib.grid.rotors import has_slipped

SHORTEST = 1 / 500  # of the planned step, as in ANDES: a sample that needs less is unsolved
SHRINK, GROW = 0.25, 2.0  # chosen: a step's length after a failure, and after a success
SLIVER = 0.1  # of a step, chosen: a shorter rest is taken with it
# Tuned for speed on the cases of benchmarks/engine.py. Factors are renewed when the step changes by more than
# this share; and, if a step took more than these iterations, at the next multiple of this many steps, as
# lanes share the cost when they renew together.
STEP_CHANGE, QUICK_ITERATIONS, RENEWAL_PERIOD = 0.05, 2, 4
# In steps. The small errors that old factors leave all lean one way, and add up in the angles.
LONGEST_PERIOD = 16
# After a prediction that was off by this much, per unit, the next step starts from the last point. Exciters
# that swing between their limits from step to step make extrapolation worse than none. Chosen on ACTIVSg2000.
WILD_PREDICTION = 1.0
# Shares of the last voltages from which Newton's method is started in turn. Where a recovery has removed the
# lower solution, the upper is found from above, where loads draw little current. Where a collapse has removed
# the upper, the lower is found from below, where every load is an impedance. Chosen on the WECC case.
# Each share comes with the iterations that are taken whole: from above, more than one can overshoot.
STARTS = ((1.0, 12), (100.0, 1), (0.3, 12), (0.01, 12))
# A lane whose variables move by less than this, per unit, in each of its first steps stays as it is until its
# first event. Chosen: above rounding, and far under Newton's tolerance however long the wait.
AT_REST, STEPS_TO_PROVE_REST = 1e-9, 2

_has_slipped = compiled(has_slipped)


class _Past(NamedTuple):
    """Each lane's accepted points."""

    now: np.ndarray
    times: np.ndarray  # (LANES, HISTORY), a ring
    newest: np.ndarray  # the place of `now` in it
    smooth_since: np.ndarray  # nothing older helps to predict


@compiled
def _predict(tape: Tape, memory: np.ndarray, lanes: np.ndarray, past: _Past) -> None:
    """Extrapolate the accepted points since the last break to the end of the step, by Lagrange's formula."""
    for lane in range(LANES):
        if not lanes[lane]:
            continue
        times, oldest = past.times[lane], past.smooth_since[lane]
        for j in range(HISTORY):
            weight = 1.0 if times[j] >= oldest else 0.0
            for k in range(HISTORY):
                if k != j and min(times[j], times[k]) >= oldest:
                    weight *= (memory[TIME, lane] - times[k]) / (times[j] - times[k])
            memory[WEIGHTS + j, lane] = weight
    execute(tape, Routine.PREDICT.value, memory, lanes)


@compiled
def _solve_afresh(
    tape: Tape, memory: np.ndarray, lanes: np.ndarray, cleared: np.ndarray, last_try: np.ndarray, past: _Past
) -> np.ndarray:
    """Solve a step from the last accepted point, or from before a fault that has just `cleared`."""
    for lane in range(LANES):
        if lanes[lane]:
            past.smooth_since[lane] = past.now[lane]
    pending, solved = lanes.copy(), np.zeros(LANES, np.bool_)
    for share, full_iterations in STARTS:
        _predict(tape, memory, pending, past)
        execute(tape, Routine.RECALL.value, memory, pending & cleared)
        memory[SHARE] = share
        execute(tape, Routine.RESTART.value, memory, pending)
        found, stuck = phasor_method(tape, memory, pending, full_iterations)
        for lane in range(LANES):
            # Voltages also get stuck at a load's knee, when the solution is far above it.
            doubtful = stuck[lane] and share == 1 and memory[NETWORK_SIZE, lane] > NEARLY_LINEAR**2
            solved[lane] |= found[lane] or (stuck[lane] and not doubtful)
            # A shorter step may yet keep the solution that the lane is on.
            pending[lane] &= not solved[lane] and (last_try[lane] or doubtful)
    return solved


@compiled
def _accept(tape: Tape, memory: np.ndarray, lanes: np.ndarray, past: _Past) -> None:
    execute(tape, Routine.OBSERVE.value, memory, lanes)
    execute(tape, Routine.ACCEPT.value, memory, lanes)
    for lane in range(LANES):
        if lanes[lane]:
            past.newest[lane] = (past.newest[lane] + 1) % HISTORY
            past.times[lane, past.newest[lane]] = past.now[lane] = memory[TIME, lane]
    for place in range(HISTORY):
        execute(tape, Routine.KEEP.value + place, memory, lanes & (past.newest == place))


@compiled
def _widen(extremes: np.ndarray, observed: np.ndarray, lanes: np.ndarray) -> None:
    """Take an instant's outputs into the lowest and highest so far. NaN stands for none, and for dead."""
    for output in range(len(observed)):
        for lane in range(LANES):
            value = observed[output, lane] if lanes[lane] else np.nan
            lowest, highest = extremes[0, output, lane], extremes[1, output, lane]
            extremes[0, output, lane] = value if value < lowest or np.isnan(lowest) else lowest
            extremes[1, output, lane] = value if value > highest or np.isnan(highest) else highest


@compiled
def _write(
    out: np.ndarray, lane: int, column: int, observed: np.ndarray, extremes: np.ndarray, reached: bool
) -> None:
    """End one lane's output interval. Its values are written only if it has `reached` the output time."""
    count = len(observed)
    for output in range(count):
        if reached:
            out[lane, output, column] = 0.0 if np.isnan(observed[output, lane]) else observed[output, lane]
        out[lane, count + output, column] = extremes[0, output, lane]
        out[lane, 2 * count + output, column] = extremes[1, output, lane]
        extremes[0, output, lane] = extremes[1, output, lane] = np.nan


@compiled
def integrate(
    tape: Tape,
    memory: np.ndarray,
    plan: Plan,
    time: np.ndarray,
    rotors: int,
    status: np.ndarray,
    out: np.ndarray,
) -> None:
    """Follow the plan from time 0, filling `out` (lanes, *job.shape) for as long as each lane is OK."""
    # Lanes share one plan or have one each, so a lane's is number `lane % len(plan.ends)`.
    first_rotor = OUTPUTS + out.shape[1] // 3
    first_switch = first_rotor + rotors
    observed, angles = memory[OUTPUTS:first_rotor], memory[first_rotor:first_switch]
    switches, in_step = memory[first_switch:], memory[first_switch : first_switch + rotors]

    alive, stale, slow = status == Status.OK.value, np.ones(LANES, np.bool_), np.zeros(LANES, np.bool_)
    past = _Past(np.zeros(LANES), np.full((LANES, HISTORY), -1.0), np.zeros(LANES, np.int64), np.zeros(LANES))
    contractions, goals, lengths, shortest = np.ones(LANES), np.zeros(LANES), np.zeros(LANES), np.zeros(LANES)
    switched, faulted, cleared = (
        np.zeros(LANES, np.bool_),
        np.zeros(LANES, np.bool_),
        np.zeros(LANES, np.bool_),
    )
    for lane in range(LANES):
        past.times[lane, 0] = memory[TIME, lane] = memory[RATE, lane] = 0.0
        for switch in range(plan.switches.shape[2]):
            switches[switch, lane] = plan.switches[lane % len(plan.ends), 0, switch]
    execute(tape, Routine.CONNECT.value, memory, alive)
    execute(tape, Routine.BEGIN.value, memory, alive)
    execute(tape, Routine.OBSERVE.value, memory, alive)
    first_sizes = np.zeros(LANES)
    first_angles, stepping = angles.copy(), alive.copy()
    extremes, resting = np.full((2, len(observed), LANES), np.nan), alive.copy()
    _widen(extremes, observed, alive)
    for lane in range(LANES):
        if alive[lane]:
            _write(out, lane, 0, observed, extremes, alive[lane])

    for number in range(1, plan.ends.shape[1]):
        for lane in range(LANES):
            own = lane % len(plan.ends)
            before, stretch = plan.stretches[own, number - 1], plan.stretches[own, number]
            switched[lane] = stretch != before
            faulted[lane] = plan.faults[own, before] == 0 and plan.faults[own, stretch] > 0
            cleared[lane] = plan.faults[own, stretch] < plan.faults[own, before]
            if switched[lane]:
                for switch in range(plan.switches.shape[2]):
                    switches[switch, lane] = plan.switches[own, stretch, switch]
            goals[lane] = plan.ends[own, number]
            # The step before an event is solved, so that devices which count time are up to date.
            resting[lane] &= plan.stretches[own, min(number + 1, plan.ends.shape[1] - 1)] == 0
            stepping[lane] = alive[lane] and past.now[lane] < goals[lane]
            if resting[lane] and number > STEPS_TO_PROVE_REST:
                past.now[lane] = past.smooth_since[lane] = past.times[lane, past.newest[lane]] = goals[lane]
            lengths[lane] = goals[lane] - past.now[lane]
            shortest[lane] = SHORTEST * lengths[lane]
        execute(tape, Routine.CONNECT.value, memory, alive & switched)
        execute(tape, Routine.REMEMBER.value, memory, alive & faulted)

        behind = alive & (past.now < goals)
        while behind.any():  # once, unless a lane needs shorter steps
            for lane in range(LANES):
                if behind[lane]:
                    end = past.now[lane] + lengths[lane]
                    end = goals[lane] if end > goals[lane] - SLIVER * lengths[lane] else end
                    rate = 2 / (end - past.now[lane])
                    stale[lane] |= abs(rate - memory[RATE, lane]) > STEP_CHANGE * rate
                    stale[lane] |= number % (RENEWAL_PERIOD if slow[lane] else LONGEST_PERIOD) == 0
                    slow[lane] &= not stale[lane]
                    memory[TIME, lane], memory[RATE, lane] = end, rate
            smooth = behind & ~switched
            _predict(tape, memory, smooth, past)
            iterations = chord_method(tape, memory, smooth, stale, contractions, first_sizes)
            solved = iterations > 0
            rough = behind & ~solved
            if rough.any():
                last_try = switched | (SHRINK * lengths < shortest)
                solved |= _solve_afresh(tape, memory, rough, cleared, last_try, past)
            _accept(tape, memory, solved, past)

            for lane in range(LANES):
                if solved[lane]:
                    if rough[lane] or iterations[lane] > MANY_ITERATIONS:
                        past.smooth_since[lane], contractions[lane] = past.now[lane], 1.0
                    elif first_sizes[lane] > WILD_PREDICTION:
                        past.smooth_since[lane] = past.now[lane]
                    slow[lane] |= iterations[lane] > QUICK_ITERATIONS
                    resting[lane] &= iterations[lane] == 1 and memory[SIZE, lane] < AT_REST**2
                    lengths[lane] *= GROW
                    if _has_slipped(angles[:, lane], first_angles[:, lane], in_step[:, lane]):
                        status[lane] = Status.LOST_SYNCHRONISM.value
                elif behind[lane]:
                    lengths[lane], stale[lane] = SHRINK * lengths[lane], True
                    if switched[lane] or lengths[lane] < shortest[lane]:
                        status[lane] = Status.UNSOLVED.value
                alive[lane] = status[lane] == Status.OK.value
                behind[lane] = alive[lane] and past.now[lane] < goals[lane]
            _widen(extremes, observed, solved & alive)

        _widen(extremes, observed, stepping & resting)
        for lane in range(LANES):
            column = plan.columns[lane % len(plan.ends), number]
            if stepping[lane] and (goals[lane] == time[column] or not alive[lane]):
                _write(out, lane, column, observed, extremes, alive[lane])
        if not alive.any():
            break
