"""Multi-start search for the global optimum: there is a local one for every cycle that a fit can slip.

The thresholds decide only how long the search goes on. They were tuned on the tests' random machines.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from uqlib.inertia.diagnose import FALSE_ALARM, residual_structure, swing_evidence
from uqlib.inertia.guess import RoughAngle, first_guess, inertia_from_spectrum, starting_table
from uqlib.inertia.parameters import LOG_INERTIA, block, fastest_rate
from uqlib.inertia.problem import Linearised, Solution, SwingProblem, deviance
from uqlib.inertia.result import MODEL_ERROR

Solver = Callable[[SwingProblem, np.ndarray, RoughAngle], Solution]

CLOSE_FIT, FAIR_FIT = 0.3, 0.6  # residuals as a share of the swing
CLEAR_EVIDENCE, EVIDENCE_PER_TRAJECTORY = 3, 10  # of `swing_evidence`: for a close fit, and for any other
SMALL_MISFIT = 0.03
STARTS_AFTER_CLOSE_FIT, STARTS_AFTER_MISFIT = 2, 5
CONVERGENCE_BONUS = 0.1  # of deviance, which breaks a tie in favour of the finished fit
RATE_RATIO, MAX_RATES = 1.6, 14  # between the swing frequencies that are tried, and how many
STARTING_DAMPING = 0.1  # d / (m x frequency): a damping ratio of 5%
FIRST_HORIZON, SPECTRAL_HORIZON = 8, 30  # radians of swing; a spectral peak knows its period better
HORIZON_GROWTH, NEARLY_WHOLE = 2.5, 1.5
HOPELESS_DEVIANCE = 5  # behind the best fit, on the same rows
SHORTEST_HORIZON = 1e-4  # as a share of the record
SLOWEST_START, FASTEST_START_MARGIN = 2, 5  # radians in the whole record; a factor below the rate limit
HEAVIEST_START = 10  # times the inertia at which a machine alone would swing at the rate that is tried
PROFILE_FACTOR = 10  # by which a profile lowers an inertia
# Counts of measurements: so many for each unknown, and so many more.
ROWS_TO_START, ROWS_TO_CONCLUDE, ROWS_TO_STOP_EARLY = (2, 6), (6, 20), (10, 30)


def _rows(problem: SwingProblem, rule: tuple[int, int]) -> int:
    per_unknown, more = rule
    return per_unknown * problem.unknowns + more


def is_conclusive(solution: Solution) -> bool:
    """Whether so many measurements are explained so well that no other optimum could compete."""
    problem = solution.problem
    if not solution.converged or problem.record.seen.sum() < _rows(problem, ROWS_TO_CONCLUDE):
        return False
    close = solution.unexplained < CLOSE_FIT
    needed = CLEAR_EVIDENCE if close else EVIDENCE_PER_TRAJECTORY * len(solution.table)
    return swing_evidence(solution) > needed and residual_structure(solution).misfit < SMALL_MISFIT


def _most_starts(best: Solution) -> float:
    """A fit that follows many measurements closely has about the right period, so far starts are futile."""
    few_measurements = best.problem.record.seen.sum() < _rows(best.problem, ROWS_TO_STOP_EARLY)
    if few_measurements or best.unexplained > CLOSE_FIT or swing_evidence(best) < CLEAR_EVIDENCE:
        return np.inf
    return STARTS_AFTER_MISFIT if residual_structure(best).misfit else STARTS_AFTER_CLOSE_FIT


def multi_start(problem: SwingProblem, solve: Solver, thorough: bool = True) -> list[Solution]:
    """Local optima, the best first: from the first guess, then from other starts until one is conclusive."""
    rough = RoughAngle.of(problem)
    guess = first_guess(problem, rough)
    found: list[Solution] = []
    with suppress(np.linalg.LinAlgError):  # a start so wild that the equations are singular is no optimum
        found.append(solve(problem, guess, rough))
    if not thorough:
        return found
    for tried, (table, radians) in enumerate(_starts(problem, rough, guess)):
        best = found[0] if found else None
        if best and (is_conclusive(best) or tried >= _most_starts(best)):
            break
        with suppress(np.linalg.LinAlgError):
            if solution := _horizon_continuation(problem, solve, table, radians, best):
                found.append(solution)
        found.sort(key=lambda solution: solution.deviance - CONVERGENCE_BONUS * solution.converged)
    return found


def choose_initial_states(joint: SwingProblem, separate: SwingProblem, solve: Solver) -> list[Solution]:
    """One initial state for all trajectories, unless a likelihood-ratio test asks for one each."""
    count = joint.record.seen.sum()
    threshold = chdtri(separate.unknowns - joint.unknowns, FALSE_ALARM) / (1 - separate.unknowns / count)
    for thorough in (False, True):
        joint_fits = multi_start(joint, solve, thorough)
        if joint_fits and is_conclusive(best := joint_fits[0]):  # a score test can spare the second search
            freed = replace(joint, shared=separate.shared, separate=separate.separate)
            remaining = Linearised(freed, best.predicted, best.sensitivity(), best.noise).residual
            decrease = 1 - np.mean(remaining**2)
            if decrease < -np.expm1(-threshold / count) or decrease * best.unexplained**2 < MODEL_ERROR**2:
                return joint_fits
        separate_fits = multi_start(separate, solve, thorough)
        if separate_fits and is_conclusive(separate_fits[0]):
            typical = np.tile(np.median(separate_fits[0].table, axis=0), (len(separate.given), 1))
            with suppress(np.linalg.LinAlgError):
                joint_fits = [solve(joint, typical, RoughAngle.of(joint))]
            break
    if not (joint_fits and separate_fits):
        return joint_fits or separate_fits
    return joint_fits if joint_fits[0].deviance - separate_fits[0].deviance < threshold else separate_fits


def profile_at_low_inertia(best: Solution, machines: np.ndarray, solve: Solver) -> list[Solution]:
    """Points of the profile likelihood, with one of these machines held at a tenth of its inertia.

    When a swing falls between a few measurements, every lighter machine fits as well, which no curvature at
    the optimum can reveal.
    """
    problem, fits = best.problem, []
    for machine in machines:
        table, shared = best.table.copy(), problem.shared.copy()
        block(table, LOG_INERTIA)[:, machine] -= np.log(PROFILE_FACTOR)
        block(shared, LOG_INERTIA)[machine] = False
        if shared.any():
            with suppress(np.linalg.LinAlgError):
                fits.append(
                    solve(replace(problem, given=table, shared=shared), table, RoughAngle.of(problem))
                )
    return fits


def _starts(
    problem: SwingProblem, rough: RoughAngle, guess: np.ndarray
) -> Iterator[tuple[np.ndarray, float]]:
    """Tables and first horizons: the guess, the spectrum's peak, then a geometric series of periods."""
    yield guess, FIRST_HORIZON
    span, stiffness = problem.record.time.max(), problem.network.stiffness
    if not stiffness.all():
        return
    inertia, peaks = inertia_from_spectrum(problem, rough)
    yield starting_table(problem, rough, inertia, STARTING_DAMPING * inertia * peaks), SPECTRAL_HORIZON
    slowest, fastest = SLOWEST_START / span, problem.rate_limit / FASTEST_START_MARGIN
    rates = np.exp(np.arange(np.log(slowest), np.log(fastest), np.log(RATE_RATIO)))
    guessed = np.exp(block(guess[0], LOG_INERTIA))
    guessed_rate = np.sqrt(np.max(stiffness / guessed))
    for rate in sorted(rates, key=lambda rate: abs(np.log(rate / guessed_rate)))[:MAX_RATES]:
        inertia = np.minimum(guessed * (guessed_rate / rate) ** 2, HEAVIEST_START * stiffness / rate**2)
        yield starting_table(problem, rough, inertia, STARTING_DAMPING * inertia * rate), FIRST_HORIZON


def _horizon_continuation(
    problem: SwingProblem, solve: Solver, table: np.ndarray, radians: float, best: Solution | None
) -> Solution | None:
    """Fit the first `radians` of swing, then ever more. Give up on trailing `best`, or on meeting it."""
    record, table, span = problem.record, table.copy(), problem.record.time.max()
    has_value = record.seen.any(axis=(1, 2))
    times = np.sort(record.time[has_value])
    enough_rows = times[min(_rows(problem, ROWS_TO_START), len(times) - 1)]
    horizon = max(
        radians / max(fastest_rate(problem.network, table), 1 / span),
        enough_rows,
        SHORTEST_HORIZON * times[-1],
    )
    while True:
        whole = horizon > times[-1] / NEARLY_WHOLE
        early = whole | (record.time <= horizon)
        begun = np.unique(record.trajectory[early & (whole | has_value)])
        early &= np.isin(record.trajectory, begun)
        part = replace(problem, record=record.take(early), given=problem.given[begun])
        solution = solve(part, table[begun], RoughAngle.of(part))
        if whole:
            return solution
        table[begun] = solution.table
        table[:, problem.shared] = solution.table[0, problem.shared]
        rate = max(fastest_rate(problem.network, table), 1e-9 / span)
        if rate > problem.rate_limit / 2:
            return None
        if best:
            behind = solution.deviance - deviance(part.record, best.predicted[early])
            in_phase = np.abs(block(table - best.table, LOG_INERTIA)).max() < 1 / (horizon * rate)
            no_better = behind > -2 * problem.unknowns - HOPELESS_DEVIANCE
            if behind > HOPELESS_DEVIANCE or (in_phase and no_better and best.unexplained < FAIR_FIT):
                return None
        horizon *= HORIZON_GROWTH
