"""A year against every line, with every row simulated: a study beside the bare engine."""

import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Benchmark, clock
from scipy.signal import lfilter
from scipy.special import ndtr

import uqlib as uq
from uqlib.study.assembly import Study

HOURS = 8760
METHOD = f"""
    The data is a synthetic year of {HOURS:,} hours: three dependent, persistent wind farms and a daily load.

    The grid is the 39-bus case with 1,800 MW of added wind, with a five-cycle fault and trip on each of its
    branches, 5 s runs, and all voltages judged. The study's time runs from reading its file to the finished
    report. The bare engine is `GridModel.stream` on the same runs, with its results thrown away. Both are on
    one core, with the engine's program already recorded.
"""
STUDY = """
grid = { case = "ieee39/ieee39_full.xlsx", balance = "all", raise_limits = true }
data.file = "year.csv"
inputs.load = { unit = "MW", load = "all", kind = "error", scale = 600 }
outputs.frequency = { type = "frequency" }
outputs.voltage = { type = "voltage", bus = "all" }
limits = [{ output = "frequency", below = 59.7 }, { output = "voltage", below = 0.9, longer_than = 0.5 }]
run = { duration = 5, workers = 1, store = false }
"""
LINES = """
[[contingencies]]
each = "line"
events = [{ type = "bus fault", start = 1.0, clear = 1.083 }, { type = "line trip", time = 1.083 }]
"""
FARM = """
plants.wind{k} = {{ bus = {bus}, rating = {rating} }}
inputs.wind{k} = {{ unit = "MW", generator = "wind{k}", scale = {rating} }}
"""


def write_year(folder, seed=0):
    rng, hours = np.random.default_rng(seed), np.arange(HOURS)
    shocks = rng.multivariate_normal(np.zeros(4), 0.5 + 0.5 * np.eye(4), HOURS)
    weather = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], shocks, axis=0)
    table = pd.DataFrame(ndtr(weather[:, :3]) ** 1.5, columns=["wind1", "wind2", "wind3"])
    table["load"] = -0.5 - 0.35 * np.cos(2 * np.pi * hours / 24) + 0.05 * weather[:, 3]
    table["time"] = pd.date_range("2030-01-01", periods=HOURS, freq="h")
    table.round(dict.fromkeys(table.columns[:4], 4)).to_csv(folder / "year.csv", index=False)


def every_row(bench, folder):
    path = folder / "study.toml"
    farms = "".join(FARM.format(k=k, bus=bus, rating=600) for k, bus in enumerate((16, 26, 4), 1))
    path.write_text(STUDY + farms + LINES)
    study = Study(path)
    next(iter(study.models().values())).simulate(study.data[:1])

    start = clock()
    models = Study(path).models()
    for model in models.values():
        model.simulate(study.data[:1])
    bench.accuracy("Seconds to set up a further contingency", (clock() - start) / len(models), at_most=0.2)

    start = clock()
    findings = uq.run_study(path, progress=False)
    ours = clock() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    assert (findings["ranking"]["runs"] == HOURS).all() and findings["cannot_start"].empty

    start = clock()
    for model in models.values():
        for _ in model.stream(study.data, workers=1, progress=False):
            pass
    bare = clock() - start
    bench.speed(f"{len(models)} branches by {HOURS:,} hours, with the report", ours, "The bare engine", bare)
    bench.accuracy("The study's time over the bare engine's", ours / bare, at_most=1.3)
    bench.accuracy("The study's peak memory, GB", gigabytes, at_most=2)


if __name__ == "__main__":
    benchmark = Benchmark("screen", "A year against every contingency", METHOD)
    with tempfile.TemporaryDirectory() as scratch:
        write_year(Path(scratch))
        every_row(benchmark, Path(scratch))
    benchmark.save()
