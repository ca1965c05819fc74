"""The compiled control of Newton's method on one step. Every decision is taken lane by lane.

The tuned constants were chosen on the cases of benchmarks/engine.py and benchmarks/faults.py.
"""

import numpy as np

from uqlib.grid.ensemble.interpreter import Tape, execute
from uqlib.grid.ensemble.lanes import LANES
from uqlib.grid.ensemble.layout import NETWORK_SIZE, SHARE, SIZE, Routine
from uqlib.jit import cached_jit

compiled = cached_jit(
    sources=("interpreter.py", "lanes.py", "layout.py", "solving.py", "symbols.py", "../rotors.py"),
    nogil=True,
    error_model="numpy",
)

TOLERANCE = 1e-5  # on the error left, per unit or relative to a larger nominal value; ANDES's is 1e-4
NEARLY_LINEAR = 1e-3  # a larger correction is always checked by another iteration
FAR = 0.5  # a correction of this share of a bus's voltage is beyond the chord method
CHORD_ITERATIONS = 14  # ANDES gives up after 15
ITERATIONS_ON_OLD_FACTORS = 4
POOR_CONTRACTION = 0.3  # of one correction to the next: new factors are then cheaper than more iterations
CONTRACTION_GROWTH, CONTRACTION_DRIFT = 1.1, 1e-4  # a contraction that is not measured again is trusted less
KINK = 3.0  # a prediction this much worse than the last has met a limit, past which the factors may be wrong
MANY_ITERATIONS = 8  # a smooth step never needs more
REPEATS = 1e-3  # corrections this close to each other, relatively, are a cycle
SMALL_CYCLE = 0.05  # share of a bus's voltage: a larger cycle is no limiter's doing but the network's
MOST_ITERATIONS = 52  # of the phasor method
UNDER_RELAXATION = 0.5  # the share of a correction that is taken after the first `full_iterations`
NARROWEST = 1e-3  # of a cycle: if no limiter is free over so much of it, a flag is taken to jump there


@compiled
def _cycles(sizes: np.ndarray, iteration: int) -> bool:
    """Whether this iteration's correction has the size of one before the last."""
    repeats = False
    for earlier in range(1, iteration - 1):
        repeats |= abs(sizes[iteration] - sizes[earlier]) < REPEATS * sizes[iteration]
    return repeats


@compiled
def chord_method(
    tape: Tape,
    memory: np.ndarray,
    lanes: np.ndarray,
    stale: np.ndarray,
    contractions: np.ndarray,
    first_sizes: np.ndarray,
) -> np.ndarray:
    """Solve a step from a good prediction. Returns the iterations that each lane took, or 0 if it failed.

    The Jacobian's factors are renewed only where they are `stale` or converge slowly. `contractions` holds
    each lane's last ratio of one correction to the one before, which often shows that one is enough; and
    `first_sizes` the first correction of its last step.
    """
    pending, iterations = lanes.copy(), np.zeros(LANES, np.int64)
    sizes = np.zeros((LANES, CHORD_ITERATIONS + 1))
    for iteration in range(1, CHORD_ITERATIONS + 1):
        execute(tape, Routine.FACTOR.value, memory, pending & stale)
        execute(tape, Routine.CORRECT.value, memory, pending)
        for lane in range(LANES):
            if not pending[lane]:
                continue
            size = sizes[lane, iteration] = np.sqrt(memory[SIZE, lane])
            if iteration > 1:
                contractions[lane] = size / sizes[lane, iteration - 1]
            else:
                trusted = min(CONTRACTION_GROWTH * contractions[lane] + CONTRACTION_DRIFT, 1.0)
                contractions[lane] = 1.0 if size > KINK * first_sizes[lane] else trusted
                first_sizes[lane] = size
            if size < TOLERANCE or (size < NEARLY_LINEAR and size * contractions[lane] < TOLERANCE):
                iterations[lane] = iteration
            promising = memory[NETWORK_SIZE, lane] < FAR**2 and np.isfinite(size)
            pending[lane] = iterations[lane] == 0 and promising and not _cycles(sizes[lane], iteration)
            slow = iteration > 1 and contractions[lane] > POOR_CONTRACTION
            stale[lane] = pending[lane] and (slow or iteration % ITERATIONS_ON_OLD_FACTORS == 0)
        if not pending.any():
            break
    return iterations


@compiled
def phasor_method(
    tape: Tape, memory: np.ndarray, lanes: np.ndarray, full_iterations: int
) -> tuple[np.ndarray, np.ndarray]:
    """Solve a step from any start, with new factors in each iteration.

    Returns the lanes that succeeded, and those that are stuck at a point with no solution on either side.

    Each bus's voltage moves along a straight line in the complex plane. Branches, faults, machines and
    impedance loads are linear there, so they are solved at once however far the voltages must go.

    Newton's method can leap to and fro over the narrow range in which a limiter is free. Its reach is then
    halved at each leap, which closes in on that range, or else on a flag's jump or a load's knee.
    """
    pending, cycling = lanes.copy(), np.zeros(LANES, np.bool_)
    solved, stuck = np.zeros(LANES, np.bool_), np.zeros(LANES, np.bool_)
    sizes, reaches, shares = np.zeros((LANES, MOST_ITERATIONS + 1)), np.full(LANES, np.inf), np.ones(LANES)
    for iteration in range(1, MOST_ITERATIONS + 1):
        if not pending.any():
            break
        for routine in (Routine.MARK.value, Routine.FACTOR.value, Routine.CORRECT.value):
            execute(tape, routine, memory, pending)
        for lane in range(LANES):
            if not pending[lane]:
                continue
            size = sizes[lane, iteration] = np.sqrt(memory[SIZE, lane])
            cycling[lane] |= _cycles(sizes[lane], iteration)
            cycling[lane] &= memory[NETWORK_SIZE, lane] < SMALL_CYCLE**2
            if cycling[lane]:
                if size > (1 - shares[lane] / 2) * sizes[lane, iteration - 1]:  # it has leapt over again
                    reaches[lane] = min(reaches[lane], size) / 2
                    stuck[lane] = reaches[lane] < NARROWEST * size
                shares[lane] = reaches[lane] / size if size > reaches[lane] else 1.0
            else:
                relaxed = iteration > full_iterations and size > NEARLY_LINEAR
                shares[lane] = UNDER_RELAXATION if relaxed else 1.0
            memory[SHARE, lane] = shares[lane]
            solved[lane] = size < TOLERANCE
        execute(tape, Routine.RETAKE.value, memory, pending)
        for lane in range(LANES):
            pending[lane] &= not (solved[lane] or stuck[lane]) and np.isfinite(sizes[lane, iteration])
    return solved, stuck
