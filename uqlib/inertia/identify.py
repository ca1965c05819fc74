"""`identify_swing`: inertia, damping and the angle from one noisy record."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from importlib import import_module

import numpy as np
from numpy.typing import ArrayLike

from uqlib.arguments import numbers
from uqlib.choices import require_known
from uqlib.inertia.diagnose import assess
from uqlib.inertia.parameters import ANGLE, BLOCKS, DAMPING, LOG_INERTIA, SPEED, block, columns, fastest_rate
from uqlib.inertia.problem import SwingProblem
from uqlib.inertia.record import (
    SPEED_UNITS,
    SwingRecord,
    by_machine,
    nominal_frequency,
    radians_a_second,
    read_record,
    start_of,
)
from uqlib.inertia.result import SwingFit, SwingWarning
from uqlib.inertia.search import Solver, choose_initial_states, multi_start, profile_at_low_inertia
from uqlib.swing.equations import Network
from uqlib.swing.estimate import Estimate
from uqlib.threads import one_thread
lazy from uqlib.inertia.metered import Terminals, identify  # these need numba
lazy from uqlib.inertia.terminal import machine_data, stator_loss

METHODS = ("collocation", "shooting")
SWING_RATES = (0.02, 2000.0)  # radians a second. Rotors swing at 1 to 15, and the paper's test systems at 0.7
PROFILE_ERROR = 0.06  # the relative standard error that calls for a profile; tuned on the tests' records
SPARE_MEASUREMENTS = 3  # beyond the unknowns, to estimate the noise; chosen


@one_thread()
def identify_swing(
    time: ArrayLike,
    angle: ArrayLike | None = None,
    power: ArrayLike | None = None,
    coupling: ArrayLike | Network | None = None,
    damping: ArrayLike | None = None,
    initial: ArrayLike | None = None,
    seed: int = 0,
    *,
    speed: ArrayLike | None = None,
    speed_unit: str | None = None,
    electrical_power: ArrayLike | None = None,
    terminal_angle: ArrayLike | None = None,
    terminal_frequency: ArrayLike | None = None,
    voltage: ArrayLike | None = None,
    reactive_power: ArrayLike | None = None,
    machine: Mapping[str, ArrayLike | None] | None = None,
    load: ArrayLike | None = None,
    trajectory: ArrayLike | None = None,
    start: float | datetime | np.datetime64 | None = None,
    method: str = "collocation",
) -> SwingFit:
    """Fit m a'' + d a' + Pe = P to a record with one row per measurement and one column per machine.

    Args:
        time: seconds or time stamps, in any order, with any gaps and repeats.
        angle, speed: the rotor's, in radians and radians per second off synchronous speed. NaN is missing.
        speed_unit: "rad/s" or "Hz". A metered speed needs it if the inertia leaves the unit in doubt.
        power: mechanical power P. Rows of equal power form one trajectory, unless `trajectory` names them
            or the power keeps changing along evenly spaced times.
        coupling: the network that gives Pe: one line's peak transfer, a matrix of them, or a `Network`.
        load: the local load that is part of Pe, with `coupling`.
        electrical_power: measured Pe, in place of `coupling`. `power` may then be left out.
        terminal_angle, terminal_frequency: a PMU's, in radians or in hertz, in place of `angle` and `speed`.
            They need `electrical_power`, `reactive_power` and `voltage`.
        machine: any of the q axis's ra, xl, xq, xq1, xq2, Tq10, Tq20 and S10, on the base of the powers.
            With a rotor's signal only ra is used, for the stator's loss.
        damping, initial: d, and (angle, speed) at `start`. What is left out or NaN is estimated.
        start: when `initial` holds. By default 0, or the first time stamp if the record begins far from 0.
        method: "collocation" or "shooting", with `coupling`.
        seed: has no effect, since no fit depends on chance.

    A `SwingWarning` says when a parameter is undetermined or the equation does not fit.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}")
    if speed_unit is not None:
        require_known(speed_unit, SPEED_UNITS, "speed_unit")
        speed = None if speed is None else radians_a_second(numbers("speed", speed), speed_unit)
    if coupling is None and electrical_power is None:
        raise ValueError("give coupling (a model of the network) or electrical_power (its measurement)")
    if electrical_power is not None:
        network_only = {"coupling": coupling, "load": load, "initial": initial, "start": start}
        if extra := [name for name, value in network_only.items() if value is not None]:
            raise ValueError(
                f"{' and '.join(extra)} cannot be used with electrical_power, which needs no network"
            )
    elif power is None:
        raise ValueError("power, the mechanical power, is needed with coupling")

    at_terminal = terminal_angle is not None or terminal_frequency is not None
    terminal_only = {"voltage": voltage, "reactive_power": reactive_power, "machine": machine}
    for_loss = electrical_power is not None and machine is not None and "ra" in machine
    if at_terminal:
        if angle is not None or speed is not None:
            raise ValueError(
                "give the rotor's angle or speed, or the terminal's angle or frequency, not both"
            )
        if electrical_power is None or voltage is None or reactive_power is None:
            raise ValueError(
                "a terminal's angle or frequency needs electrical_power, reactive_power and voltage"
            )
        angle = terminal_angle
        if angle is None:  # a PMU derives its frequency from its angle, so it adds nothing to that
            hertz = numbers("terminal_frequency", terminal_frequency)
            speed = 2 * np.pi * (hertz - nominal_frequency("terminal_frequency", hertz))
    elif (extra := [name for name, value in terminal_only.items() if value is not None]) and not for_loss:
        raise ValueError(
            f"{' and '.join(extra)} can only be used with terminal_angle or terminal_frequency, or with "
            "electrical_power and the machine's ra"
        )

    drawn = load if coupling is not None else electrical_power
    record = read_record(
        time, angle, speed, 0.0 if power is None else power, drawn, trajectory, coupling is None
    )
    dampings = _given("damping", damping, (record.machines,))
    if coupling is None:

        def in_order(name: str, values: ArrayLike | None) -> np.ndarray:
            return by_machine(name, values, len(np.asarray(time)), record.machines)[record.row]

        if method == "shooting":
            warnings.warn("method applies to coupling; a metered record has one", SwingWarning, stacklevel=3)
        electrical = in_order("electrical_power", electrical_power)
        data = machine_data(machine, record.machines)
        volts = np.ones_like(electrical) if voltage is None else in_order("voltage", voltage)
        reactive = 0 * electrical if reactive_power is None else in_order("reactive_power", reactive_power)
        terminals = Terminals(volts, reactive, data) if at_terminal else None
        if for_loss and not at_terminal:
            record = replace(
                record, power=record.power - stator_loss(data, volts, electrical + 1j * reactive)
            )
        unit_in_doubt = speed_unit is None and not at_terminal
        losses_known = for_loss or at_terminal  # a terminal's model holds ra, given or not
        power_known = power is not None
        fit = identify(record, electrical, terminals, dampings, power_known, unit_in_doubt, losses_known)
    else:
        solve = import_module(f"uqlib.inertia.{method}").solve  # only shooting needs numba
        begins = None if start is None else start_of(time, start)
        fit = _with_network(record, Network.of(coupling, record.machines), dampings, initial, begins, solve)
    for note in fit.notes:
        warnings.warn(note, SwingWarning, stacklevel=3)
    return _as_given(fit, record, np.asarray(angle if angle is not None else speed).shape)


def _given(name: str, value: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    array = numbers(name, np.nan if value is None else value)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} has the shape {array.shape}, which does not fit {shape}") from None


def _with_network(
    record: SwingRecord,
    network: Network,
    damping: np.ndarray,
    initial: ArrayLike | None,
    start: float | None,
    solve: Solver,
) -> SwingFit:
    machines, count = record.machines, len(record.first)
    zero = (record.rms(record.measured).sum(axis=0) == 0) & record.seen.any(axis=(0, 1))
    if zero.any() and record.swing.any() and network.stiffness[zero].any():
        raise ValueError(
            f"column {zero.argmax()} is 0 throughout while others swing. Measure against a synchronous "
            "reference, not against one machine; an infinite bus belongs on the diagonal of coupling"
        )
    table = np.zeros((count, BLOCKS * machines + 1))
    block(table, LOG_INERTIA)[:], block(table, DAMPING)[:] = np.nan, damping
    states = columns(machines, ANGLE, SPEED)
    table[:, states] = _initial_states(initial, count, machines)
    unknown = np.isnan(table.sum(axis=0))
    table = np.nan_to_num(table)

    earliest, span = record.time.min(), np.ptp(record.time)
    if start is None:
        # Several trajectories may share an unknown state at 0, a little before their first measurements.
        reach = span / 4 if count > 1 else 0.0
        if initial is not None:
            reach = span
        start = 0.0 if 0 <= earliest <= reach else earliest
    if not start <= earliest:
        raise ValueError(f"start is {start}, but the record begins before it, at {earliest}")
    joint = SwingProblem(record.from_time(start), network, table, unknown, np.zeros_like(unknown))
    separate = SwingProblem(
        record.from_time(record.time[record.first]), network, table, unknown & ~states, states
    )
    if record.seen.sum() < joint.unknowns + SPARE_MEASUREMENTS or span == 0:
        raise ValueError(
            f"{record.seen.sum()} measurements at {len(np.unique(record.time))} times cannot determine "
            f"{joint.unknowns} unknown(s) and the noise"
        )

    if initial is not None or count == 1 or record.seen.sum() < 2 * separate.unknowns:
        found = multi_start(joint, solve)
    elif np.median(separate.record.time[record.last]) <= span / 2:  # one after another, not side by side
        found = multi_start(separate, solve)
    else:
        found = choose_initial_states(joint, separate, solve)
    if not found:
        raise ValueError(
            "no fit could be computed: check that the angle is in radians, and power and coupling in one unit"
        )
    advice = "Check the units, the given values, and that the record holds no switching event."
    if count > 1:
        advice += f" The rows were read as {count} trajectories; trajectory= can say otherwise."
    fit = assess(found[0], found[1:], advice)
    weak = np.flatnonzero(fit.inertia.std > PROFILE_ERROR * fit.inertia.value)
    rivals = profile_at_low_inertia(found[0], weak, solve) if fit.status != "misfit" else []
    if rivals:
        fit = assess(found[0], found[1:] + rivals, advice)
    rate = fastest_rate(network, found[0].table)
    if fit.inertia.determined.any() and network.transfer.any() and not SWING_RATES[0] < rate < SWING_RATES[1]:
        note = f"No rotor swings once in {2 * np.pi / rate:.3g} s. Is time in milliseconds or days?"
        return replace(fit, notes=(note, *fit.notes), flawed=True)
    return fit


def _initial_states(initial: ArrayLike | None, count: int, machines: int) -> np.ndarray:
    """(angle, speed), each a number or one per machine; or a list of such pairs, one per trajectory."""
    if initial is None:
        return np.full(2 * machines, np.nan)
    if isinstance(initial, tuple) and len(initial) == 2:
        initial = [_given("initial", part, (machines,)) for part in initial]
    array = numbers("initial", initial)
    if array.shape == (2,) or (machines == 1 and array.shape == (count, 2)):
        array = array[..., None]
    if array.shape[-2:-1] != (2,):
        raise ValueError(
            f"initial must be (angle, speed), or one such pair per trajectory, not of shape {array.shape}"
        )
    return _given("initial", array, (count, 2, machines)).reshape(count, -1)


def _as_given(fit: SwingFit, record: SwingRecord, shape: tuple[int, ...]) -> SwingFit:
    """Put the angle back in the user's order of rows, and drop the machines' axis if the record had none."""
    value, std = np.full((shape[0], record.machines), np.nan), np.full((shape[0], record.machines), np.inf)
    real = record.row >= 0
    value[record.row[real]], std[record.row[real]] = fit.angle.value[real], fit.angle.std[real]
    fit = replace(fit, angle=replace(fit.angle, value=value, std=std))
    if len(shape) == 2:
        return fit

    def only(part: Estimate) -> Estimate:
        return replace(part, value=part.value[..., 0][()], std=part.std[..., 0][()])

    inertia, damping, initial, angle = map(only, (fit.inertia, fit.damping, fit.initial, fit.angle))
    return replace(fit, inertia=inertia, damping=damping, initial=initial, angle=angle, noise=fit.noise[:, 0])
