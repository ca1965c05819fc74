"""The share of insecure hours that a screen finds on WECC 179, checked against all runs of some hours."""

import tempfile
from pathlib import Path

import pandas as pd
from harness import Benchmark, clock
from screen import FARM, HOURS, write_year

import uqlib as uq

SEED = 2  # of the year: those of seeds 0 and 1 shaped the screen
CHECKED_EVERY = 5  # hours, which goes through every hour of the day
METHOD = f"""
    WECC 179 with 4,500 MW of added wind, over a synthetic year of {HOURS:,} hours. A merit order switches
    machines on and off, so the response jumps between hours. One study judges three generator trips and a
    fault by a frequency nadir, and by any voltage that stays low for 0.5 s. Another judges two slowly cleared
    faults with no limit on voltage, so that little warns of their loss of synchronism. Runs last 7 s.

    Each is screened with no budget, and checked against all runs of every {CHECKED_EVERY}th hour. Limits and
    clearing times were set from plain runs, so that each cause occurs. The screen was developed with other
    sites, merit order and limits. Its classifier of failures was then mended once, after false alarms on
    these contingencies in another year; this year had no part in it. The screen also solves each hour's
    power flow, once for a study; that is in its time, and is no run. The time of all runs is
    **extrapolated** from the checked hours.
"""
STUDY = """
grid.case = "wecc/wecc_full.xlsx"
grid.raise_limits = true
grid.balance.units = [22, 24, 27, 26, 13, 20, 23, 25, 19, 21, 12]
grid.balance.must_run = [22, 24, 27]
grid.balance.minimum_share = 0.3
grid.balance.reserve = 0.44  # the case's machines run at half their rating
inputs.load = { unit = "MW", load = "all", kind = "error", scale = 1500 }
outputs.frequency = { type = "frequency" }
outputs.voltage = { type = "voltage", bus = "all" }
run.duration = 7
run.workers = 1
run.store = false
""" + "".join(FARM.format(k=k, bus=bus, rating=1500) for k, bus in enumerate((138, 106, 150), 1))
FREQUENCY = """
[[limits]]
output = "frequency"
below = 59.931
"""
VOLTAGE = """
[[limits]]
output = "voltage"
below = 0.832
longer_than = 0.5
"""
TRIPS = """
[[contingencies]]
each = "generator"
only = ["GENROU_3", "GENROU_4", "GENROU_27"]
events = [{ type = "generator trip", time = 1.0 }]
"""
FAULT = """
[[contingencies]]
each = "line"
only = ["{0}"]
events = [{{ type = "bus fault", start = 1.0, clear = {1} }}, {{ type = "line trip", time = {1} }}]
"""
PROBLEMS = (
    FREQUENCY + FAULT.format("Line_16", 1.29) + FAULT.format("Line_150", 1.294),
    FREQUENCY + VOLTAGE + TRIPS + FAULT.format("Line_90", 1.083),
)
CAUSES = ("frequency", "voltage", "lost synchronism")
PAIR = ["contingency", "time"]


def run(folder, problem, settings):
    """The insecure pairs, the number of runs, and the seconds taken."""
    (folder / "study.toml").write_text(STUDY + settings + problem)
    start = clock()
    findings = uq.run_study(folder / "study.toml", report=False, progress=False)
    print(
        findings["ranking"][
            ["contingency", "risk", "risk low", "risk high", "driven by", "unsolved", "runs"]
        ].to_string(),
        flush=True,
    )
    return findings["insecure"], findings["ranking"]["runs"], clock() - start


def compare(folder, problem):
    """All runs of the checked hours, and then the screen of the year."""
    truth, _, theirs = run(folder, problem, 'data.file = "checked.csv"\nrun.budget = "all"')
    return truth, theirs, *run(folder, problem, 'data.file = "year.csv"')


def main(folder):
    bench = Benchmark("screen_wecc", "Screening a year on WECC 179", METHOD)
    write_year(folder, SEED)
    pd.read_csv(folder / "year.csv")[::CHECKED_EVERY].to_csv(folder / "checked.csv", index=False)
    truth, theirs, called, runs, ours = zip(*(compare(folder, problem) for problem in PROBLEMS), strict=True)
    truth, called, runs = map(pd.concat, (truth, called, runs))
    called = called[called["row"] % CHECKED_EVERY == 0]
    found = truth.set_index(PAIR).index.isin(called.set_index(PAIR).index)

    pairs = f"{len(truth):,} insecure pairs of hour and contingency, under {truth['contingency'].nunique()}"
    bench.accuracy(f"Share found of {pairs} contingencies", found.mean(), at_least=0.99)
    for cause in CAUSES:
        among = truth["cause"].str.contains(cause)
        bench.accuracy(f"Share found of the {among.sum():,} through {cause}", found[among].mean())
    bench.accuracy("Pairs wrongly called insecure", len(called) - found.sum())
    bench.accuracy("Share of the runs made", runs.mean() / HOURS, at_most=0.1)
    bench.speed(
        "Both studies, to their tables", sum(ours), "Every row, extrapolated", CHECKED_EVERY * sum(theirs)
    )
    bench.save()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
