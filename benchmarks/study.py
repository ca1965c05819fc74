"""A whole study through the command line, beside simulating every row in stock ANDES; and start-up times."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

from harness import Benchmark, timed

from uqlib.study.assembly import Study
from uqlib.study.example import write_example

METHOD = """
The study is the one that ships with uqlib: two contingencies of the 14-bus system. "Ten times" repeats its
rows and multiplies its budget by ten. Our time is that of the command `uqlib run`, from starting Python to
the finished HTML report, on one core. The peer is the usual way to the same ranking: every row in stock
ANDES, with no report. Its time is **extrapolated** from one row of each contingency. "First use" starts
with an empty cache, so it includes reading the case, recording the engine's programs and checking them
against ANDES.
"""


def seconds_of(*arguments):
    start = perf_counter()  # the work is in a child process, which a processor clock would not count
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return perf_counter() - start


def example(folder, times):
    path = write_example(folder)
    path.write_text(path.read_text().replace("budget = 60", f"workers = 1\nbudget = {60 * times}"))
    table = path.with_suffix(".csv")
    title, header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([title, header, *rows * times]))
    return path


def main(folder):
    bench = Benchmark("study", "A whole study", METHOD)
    for statement in ("import uqlib", "import andes"):
        bench.speed(f"Start Python and `{statement}`", min(seconds_of("-c", statement) for _ in range(3)))

    os.environ["UQLIB_CACHE"] = str(folder / "cache")
    bench.speed("The example, first use", seconds_of("-m", "uqlib", "run", example(folder / "first", 1)))
    for name, times in ("The example", 1), ("Ten times", 10):
        study = Study(example(folder / name, times))
        one_row = [
            partial(m.simulate, study.data[:1], engine="andes", progress=False)
            for m in study.models().values()
        ]
        seconds, runs = zip(*(timed(run, repeat=2) for run in one_row), strict=True)
        assert all(run["status"] == "ok" for run in runs), "a failed run would shorten the peer's time"
        theirs = len(study.data) * sum(seconds)
        for task in (f"{name}, {len(study.data):,} rows", f"{name}, again from the stored runs"):
            bench.speed(task, seconds_of("-m", "uqlib", "run", study.path), "ANDES, extrapolated", theirs)
    bench.save()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
