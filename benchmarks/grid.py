"""What GridModel adds around its engines, beside ANDES used directly.

With the argument `million`, it instead prints the peak memory of a million 14-bus runs.
"""

import os
import resource
import sys
import tempfile
from pathlib import Path

import andes
import numpy as np
from harness import Benchmark, timed

import uqlib as uq
from uqlib.grid.cache import Recent
from uqlib.grid.cases import case as cases
from uqlib.grid.engines import engines_for
from uqlib.report.grids import ieee14

METHOD = """
Loading compares `andes.load` with making a `GridModel`, which also audits the case: at first sight, and in
a later process, from the cache on disk. Simulation is the 14-bus study on one core; ANDES used directly
loads the case, solves it and integrates, for each sample, and its time is that of one sample times their
number (so this ratio includes loading, which the engine benchmark leaves out). Overheads are relative
to the bare engine on the same samples.

The default step of 1/30 s is compared with one of 1/480 s, over 10 s after a fault of 0.1 s in each of four
cases. A row gives the worst gap among the frequency and up to ten rotor angles, in percent of the swing.
"""
FAULTS = {  # each case's machines, and the bus of its fault
    "kundur/kundur_full.xlsx": ("GENROU", 8),
    "ieee14/ieee14_full.xlsx": ("GENROU", 4),
    "ieee39/ieee39_full.xlsx": ("GENROU", 16),
    "wecc/wecc_gencls.xlsx": ("GENCLS", 3),
}
REFINEMENT = 16
QUIET = {"workers": 1, "progress": False}


def andes_load(name):
    return andes.load(andes.get_case(name), default_config=True, no_output=True)


def andes_run():
    system = andes_load("ieee14/ieee14_solar.xlsx")
    system.PFlow.run()
    system.TDS.config.tf, system.TDS.config.no_tqdm = 10.0, 1
    system.TDS.run()


def loading(bench):
    for label, name in (("14-bus", "ieee14/ieee14_solar.xlsx"), ("GB", "GBnetwork/GBnetwork.xlsx")):

        def in_a_new_process(name=name):
            cases._loaded = Recent(1)
            return uq.GridModel(name, {}, {"frequency": uq.Frequency()})

        theirs, _ = timed(lambda name=name: andes_load(name))
        bench.speed(f"Load {label}, first sight", timed(in_a_new_process, repeat=1)[0], "andes.load", theirs)
        bench.speed(f"Load {label}, later", timed(in_a_new_process)[0], "andes.load", theirs)
        seconds, _ = timed(lambda name=name: repr(uq.describe_case(name)))
        bench.speed(f"describe_case, {label}, once loaded", seconds)


def simulating(bench, folder):
    model, rng = ieee14(), np.random.default_rng(0)
    model.simulate(rng.random((1, 3)), **QUIET)
    engine = engines_for(model.job).runners["ensemble"].engine
    one_run, _ = timed(andes_run, repeat=2, patience=5)
    for n in (64, 640, 6400):
        samples, store = rng.random((n, 3)), folder / str(n)
        bare, _ = timed(lambda x=samples: engine.run(model.parameter_values(x)))
        plain, _ = timed(lambda x=samples: model.simulate(x, **QUIET))
        storing, _ = timed(lambda x=samples, store=store: model.simulate(x, cache=store, **QUIET), repeat=1)
        reading, _ = timed(lambda x=samples, store=store: ieee14().simulate(x, cache=store, **QUIET))
        bench.speed(f"simulate, {n:,} samples", plain, "ANDES directly", n * one_run)
        bench.speed(f"simulate, {n:,} samples found in the store", reading, "simulating them", plain)
        bench.accuracy(f"Time of simulate over the engine's, {n:,} samples", plain / bare)
        bench.accuracy(f"The same while storing, {n:,} samples", storing / bare)
    seconds, _ = timed(lambda: sum(batch.sizes["sample"] for batch in model.stream(samples, **QUIET)))
    bench.speed(f"stream, {n:,} samples", seconds, "ANDES directly", n * one_run)


def step_errors(name, machine, bus):
    """The default step's error in the extremes, at any instant, and in the critical clearing time."""
    case = uq.describe_case(name)
    outputs = {f"angle {idx}": uq.RotorAngle(idx) for idx in case[machine].index[:10]}
    outputs["frequency"] = uq.Frequency()
    inputs, sample = {"power": ("PV", "p0", case["PV"].index[0])}, [[case["PV"]["p0"].iloc[0]]]
    events = [uq.BusFault(bus, start=1.0, clear=1.1, reactance=0.01)]
    values, extremes, clearing = [], [], []
    for parts in (1, REFINEMENT):
        model = uq.GridModel(name, inputs, outputs, events=events, step=1 / (30 * parts))
        run = model.simulate(sample, **QUIET).isel(sample=0)
        values.append(np.array([run[output][::parts] for output in outputs]))
        extremes.append(np.array([run["lowest"].min("time"), run["highest"].max("time")]))
        clearing.append(uq.critical_clearing_time(model, sample)[0])
    swing = np.ptp(extremes[1], axis=0)
    peaks, instants = np.ptp(extremes, axis=0) / swing, np.ptp(values, axis=0).T / swing
    return 100 * peaks.max(), 100 * instants.max(), 1000 * np.ptp(clearing)


def default_step(bench):
    peaks, instants, clearing = np.max([step_errors(name, *fault) for name, fault in FAULTS.items()], axis=0)
    bench.accuracy("Default step: peaks and nadirs, % of swing", peaks)
    bench.accuracy("Default step: at any instant, % of swing", instants)
    bench.accuracy("Default step: critical clearing time, ms", clearing)


def million():
    samples = np.random.default_rng(0).random((1_000_000, 3))
    with tempfile.TemporaryDirectory() as store:
        runs = ieee14().simulate(samples, cache=store)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    finished = int((runs["status"] == "ok").sum())
    print(f"{finished:,} runs ok; results {runs.nbytes / 1e9:.2f} GB; peak memory {peak / 1e9:.2f} GB")


def main():
    bench = Benchmark("grid", "Grid models", METHOD)
    # ANDES would generate its code in parallel, through dill, which fails on Python 3.15.
    andes.System(no_undill=True, default_config=True).prepare(quick=True, nomp=True)
    with tempfile.TemporaryDirectory() as folder:
        simulating(bench, Path(folder))
        default_step(bench)
        os.environ["UQLIB_CACHE"] = folder
        cases._loaded = Recent(1)
        loading(bench)
    bench.save()


if __name__ == "__main__":
    {"": main, "million": million}["".join(sys.argv[1:])]()
