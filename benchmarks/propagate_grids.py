"""propagate's default on the GB network with 18 sites, against a real simulation of every row of the data."""

import numpy as np
from harness import Benchmark, timed

import uqlib as uq
from uqlib.chaos import nirmse
from uqlib.inputs.synthetic import weather_law
from uqlib.report.grids import gb
from uqlib.report.references import simulate_all

SITES, ROWS, RUNS, DESIGNS = 18, 2400, 300, 10
METHOD = f"""
    The output of notebook 05 with {SITES} sites. All {ROWS:,} rows of the data are simulated once, on all
    cores, as the reference; as runs are rows of the data, each of {DESIGNS} designs looks its {RUNS} runs up
    there. Figures are medians. The 14-bus case is measured in notebook 08.
"""


def main():
    data = weather_law(SITES).sample(ROWS, seed=0)
    truth = simulate_all(gb(SITES), data)["angle"].values
    row_of = {row.tobytes(): number for number, row in enumerate(data)}

    def model(samples):
        return truth[[row_of[sample.tobytes()] for sample in samples]]

    def error(mean, std):
        return nirmse(mean, std, truth.mean(0), truth.std(0)).total

    def study(seed):
        result = uq.propagate(model, data, budget=RUNS, seed=seed)
        return error(result.mean, result.std), result.error

    bench = Benchmark("propagate_grids", "propagate on the GB network", METHOD)
    seconds, found = zip(*(timed(lambda s=seed: study(s), repeat=1) for seed in range(DESIGNS)), strict=True)
    errors, bounds = np.transpose(found)
    drawn = (np.random.default_rng(seed).permutation(truth)[:RUNS] for seed in range(100))
    monte_carlo = np.median([error(runs.mean(0), runs.std(0, ddof=1)) for runs in drawn])
    bench.accuracy(f"NIRMSE from {RUNS} runs", np.median(errors), "Monte Carlo", monte_carlo, at_most=1e-2)
    bench.accuracy("Its own 95% bound, `result.error`", np.median(bounds))
    bench.accuracy(
        "Share of designs whose error is within that bound", (errors <= bounds).mean(), at_least=0.9
    )
    bench.speed("`propagate`, without the simulations", np.median(seconds))
    bench.save()


if __name__ == "__main__":
    main()
