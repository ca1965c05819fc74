"""Inertia from simulated field records: a machine's from its meters, and a system's from its frequency."""

import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from _swing_records import JUDGING, JUDGING_SYSTEMS, Q_AXIS, SHAPING, stored
from harness import Benchmark, timed
from scipy.interpolate import CubicSpline

import uqlib as uq
from uqlib.swing import SwingWarning

METHOD = """
The ensemble engine simulates the disturbances. The methods' priors and thresholds were chosen on ten
*shaping* cases: Kundur's, three of 14 buses, the 39-bus, NPCC, WECC, Hawaii40, ACTIVSg200 and Nordic44. A
machine's inertia is judged on the 118-bus, Saudi and 240-bus WECC cases. The last two then showed faults in
the method for a system, so they count as shaping it, and it is judged on the 14-generator Australian, 68-bus
and ACTIVSg2000 cases. `UQLIB_REFERENCE_DATA` must hold all six. One change followed a method's scoring
on the grids that judge it: a rotor's interval now allows for stator losses, without which it covered 88%.
A run that does not end `ok`, as by a loss of synchronism, is counted and not scored.

**A machine.** Each grid has 8 s of a fault, a line trip and a generator trip. From each run we take the ten
round-rotor machines whose power moves most for their rating. Each gives two records, at a random one of 25,
30, 50, 60 and 120 frames a second, with 2% of frames lost, and with 0.3, 1 or 3 times this noise: 0.5 mrad on
angles, 1 mHz on a rotor's speed, 0.1% of the rating on powers and 0.03% on the voltage. The terminal's
frequency is the angle's backward difference. Errors and coverage are of the records with the status `ok`. A
record is *clear* if the power's range is over ten times its noise; the others mostly leave the inertia
undetermined. The peer is the usual RoCoF estimate: the mean change of power over the slope of a line through
the first 0.5 s of frequency. It is told when the event began, and is scored on trips only, as a fault has no
such window.

**A system.** In each grid up to eight of the 20 largest units trip, one at a time; none makes over 15% of the
demand, unless all do. Each trips under loads of constant impedance, and under two random mixes of constant
impedance, current and power. A run gives one trace of each kind, at a random one of 10, 25, 30, 50 and 60
frames a second, with 1 mHz of noise. The ten *places* are load buses, drawn in proportion to their load.
Their frequency is the angle's backward difference, and their voltage has 0.03% of noise. The truth is the
kinetic energy of the synchronous machines that remain. The peer is the same line, on the loss, and leaves out
a place's first frame, which holds its jump in phase. Both are scored on the traces to which uqlib gives a
value.
"""
RATES, NOISES, WINDOW = (25, 30, 50, 60, 120), (0.3, 1, 3), 0.5
TRACE_RATES, CLEAR = (10, 25, 30, 50, 60), 10


def sampled(run, rate, generator):
    """Frames at a random phase. Linear interpolation would smear the jumps, so each side has its spline."""
    time = np.arange(generator.uniform(0, 1 / rate), float(run.time[-1]), 1 / rate)
    exact = run.time.values
    jumps = np.flatnonzero(np.diff(np.searchsorted(run.switchings.values, exact))) + 1
    pieces = np.split(np.arange(len(exact)), jumps)
    piece = np.searchsorted(run.switchings.values, time)

    def at_frames(signal):
        splines = [CubicSpline(exact[rows], signal.values[rows]) for rows in pieces]
        return np.concatenate([spline(time[piece == k]) for k, spline in enumerate(splines)])

    return time, at_frames


def nominal(run):
    return round(float(run.frequency[0]))


def rocof(time, hertz, start):
    window = (time > start) & (time <= start + WINDOW) & np.isfinite(hertz)
    return np.polyfit(time[window], hertz[window], 1)[0], window


def machine_records(run, generator):
    for index in np.repeat(range(run.sizes["machine"]), 2):
        machine = run.isel(machine=index)
        noise = generator.choice(NOISES)
        time, at_frames = sampled(machine, generator.choice(RATES), generator)
        sizes = {"delta": 5e-4, "a": 5e-4, "omega": 1e-3 / nominal(run), "v": 3e-4}
        sizes |= dict.fromkeys(("Pe", "Qe"), 1e-5 * float(machine.Sn))
        record = pd.DataFrame(
            {k: generator.normal(at_frames(machine[k]), noise * size) for k, size in sizes.items()}, time
        )
        record["f"] = nominal(run) + record.a.diff() / (time[1] - time[0]) / (2 * np.pi)
        clear = np.ptp(machine.Pe.values) > CLEAR * noise * sizes["Pe"]
        yield machine.assign(clear=clear), record[generator.random(len(time)) > 0.02]


def arguments(machine, record):
    meters = {"voltage": record.v, "reactive_power": record.Qe}
    data = {"machine": {name: float(machine[name]) for name in Q_AXIS}}
    return {
        "rotor angle": {"angle": record.delta},
        "rotor speed": {"speed": 2 * np.pi * nominal(machine) * (record.omega - 1), "speed_unit": "rad/s"},
        "terminal angle, q-axis data": {"terminal_angle": record.a} | meters | data,
        "terminal angle, no data": {"terminal_angle": record.a} | meters,
        "terminal frequency, q-axis data": {"terminal_frequency": record.f} | meters | data,
    }


def score(estimate, truth, ok, baseline):
    low, high = estimate.interval(0.95)
    error = abs(estimate.value / truth - 1)
    return {"ok": ok, "error": error, "covered": low < truth < high, "width": (high - low) / 2 / truth} | {
        "baseline": abs(baseline / truth - 1)
    }


def machine_scores(runs):
    generator, rows = np.random.default_rng(0), []
    for (_, kind), run in runs.items():
        for machine, record in machine_records(run, generator) if run.ok else ():
            time, start = record.index.to_numpy(), float(machine.switchings[0])
            for signal, given in arguments(machine, record).items():
                slope, window = rocof(
                    time, (nominal(machine) * record.omega if "rotor" in signal else record.f).values, start
                )
                change = record.Pe[window].mean() - record.Pe[time < start].mean()
                baseline = np.nan if kind == "fault" else -change / (2 * np.pi * slope)
                fit = uq.identify_swing(time, electrical_power=record.Pe, **given)
                truth = float(machine.M) / (2 * np.pi * nominal(machine))
                rows.append(
                    {"signal": signal, "clear": bool(machine.clear)}
                    | score(fit.inertia, truth, fit.status == "ok", baseline)
                )
    return pd.DataFrame(rows)


def traces(run, generator):
    """The times, and for each kind of trace its frequency and further arguments."""
    rate = generator.choice(TRACE_RATES)
    time, at_frames = sampled(run, rate, generator)
    centre, phase = generator.normal(at_frames(run.frequency), 1e-3), at_frames(run.a)
    places = generator.normal(
        nominal(run) + np.diff(phase, axis=0, prepend=phase[:1]) * rate / (2 * np.pi), 1e-3
    )
    voltages = {"voltage": generator.normal(at_frames(run.v), 3e-4), "demand": float(run.demand)}
    return time, {
        "centre of inertia": (centre, {}),
        "the same with ten places' voltages": (centre, voltages),
        "mean of ten places": (places.mean(axis=1), {}),
        "one place": (places[:, generator.integers(places.shape[1])], {}),
    }


def system_scores(grids, only=None):
    generator, rows = np.random.default_rng(0), []
    for name, trips in grids.items():
        for run in (trips.isel(sample=k) for k in np.flatnonzero(trips.ok)):
            (time, kinds), loss, start = traces(run, generator), float(run.loss), float(run.switchings[0])
            for signal in [only] if only else kinds:
                hertz, more = kinds[signal]
                found = uq.system_inertia(time, hertz, loss, **more)
                at_jump = (
                    (time > start)
                    & (time <= start + time[1] - time[0])
                    & signal.endswith(("place", "places"))
                )
                baseline = -loss * nominal(run) / 2 / rocof(time, np.where(at_jump, np.nan, hertz), start)[0]
                rows.append(
                    {"grid": Path(name).stem, "signal": signal}
                    | score(found, float(run.energy), found.determined, baseline)
                )
    return pd.DataFrame(rows)


def by_grid(bench, scores):
    for grid, rows in scores[scores.signal == "centre of inertia"].groupby("grid", sort=False):
        ok = rows[rows.ok]
        if ok.empty:
            bench.accuracy(f"{grid}: traces with a value, of {len(rows)}", 0)
            continue
        task = f"{grid}, {len(ok)} of {len(rows)} traces, {ok.covered.sum()} covered: median error, %"
        bench.accuracy(task, 100 * ok.error.median(), "RoCoF", 100 * ok.baseline.median())


def tabulate(bench, what, scores, error_target):
    for signal, rows in scores.groupby("signal", sort=False):
        task, ok = f"{what}, {signal}", rows[rows.ok]
        bench.accuracy(f"{task}: records with a value, of {len(rows)}", len(ok))
        if "clear" in rows:
            bench.accuracy(f"{task}: clear records with a value, of {rows.clear.sum()}", int(ok.clear.sum()))
        errors = 100 * ok.error.median(), "RoCoF", 100 * ok.baseline.median()
        bench.accuracy(f"{task}: median error, %", *errors, at_most=error_target(signal))
        bench.accuracy(f"{task}: coverage, %", 100 * ok.covered.mean(), at_least=92, at_most=98)
        bench.accuracy(f"{task}: median half-width, %", 100 * ok.width.median())


def speeds(bench):
    run, generator = stored(JUDGING[0], "fault"), np.random.default_rng(0)
    machine, record = next(machine_records(run, generator))
    for signal, given in arguments(machine, record).items():
        call = partial(uq.identify_swing, record.index, electrical_power=record.Pe, **given)
        bench.speed(f"{len(record)} frames, {signal}", timed(call)[0])
    time = np.arange(60_000) / 50
    angle = 0.1 * np.sin(7 * time) * np.sin(time / 9)
    power = 0.8 - 0.03 * CubicSpline(time, angle)(time, 2)
    angle, power = generator.normal([angle, power], 1e-3)
    bench.speed(
        "60,000 frames, rotor angle",
        timed(partial(uq.identify_swing, time, angle, electrical_power=power))[0],
    )
    run = stored(JUDGING[-1], "trips").isel(sample=0)
    time, kinds = traces(run, generator)
    call = partial(uq.system_inertia, time, kinds["centre of inertia"][0], float(run.loss))
    bench.speed(f"{len(time)} frames, a system", timed(call)[0])


def main():
    warnings.simplefilter("ignore", SwingWarning)
    bench = Benchmark("swing_field", "Inertia from field records", METHOD)
    runs = {key: stored(*key) for key in product(JUDGING, ("fault", "line", "generator"))}
    bench.accuracy(f"Machine: runs that end ok, of {len(runs)}", sum(bool(run.ok) for run in runs.values()))
    tabulate(bench, "Machine", machine_scores(runs), lambda signal: None if "no data" in signal else 3)
    shaping = ("Shaping system", SHAPING + JUDGING[1:], "centre of inertia")
    for what, names, only in [("System", JUDGING_SYSTEMS, None), shaping]:
        grids = {name: stored(name, "trips") for name in names}
        ok = np.concatenate([trips.ok for trips in grids.values()])
        bench.accuracy(f"{what}: runs that end ok, of {len(ok)}", int(ok.sum()))
        scores = system_scores(grids, only)
        tabulate(bench, what, scores, lambda signal: 10 if "centre" in signal else None)
        by_grid(bench, scores)
    speeds(bench)
    bench.save()


if __name__ == "__main__":
    main()
