"""propagate against OpenTURNS's sparse polynomial chaos and Monte Carlo at equal runs, and its own cost."""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import openturns as ot
from _propagate_problems import problems
from harness import Benchmark, timed
from scipy import stats

import uqlib as uq
from uqlib.chaos import nirmse
from uqlib.inputs.synthetic import bimodal_law, weather_law
from uqlib.study import analyse, design

DESIGNS = 10
VALIDATIONS = ot.CorrectedLeaveOneOut(), ot.KFold(5)
METHOD = """
    Errors are medians over ten designs of the NIRMSE against the model run on all 5,000 rows of the data.
    The method was built on other problems, but for the two marked †: those led to two more candidates (steps,
    and a fit of the logarithm), so they are left out of the summary rows.

    OpenTURNS's LARS is given hindsight: its settings are chosen for each problem by their true error, among
    two designs (random rows, and uqlib's), four bases (Legendre on the inputs' range or ranks, Hermite on
    standardised inputs or normal scores) and five or seven truncations. The ten that predict the rows best on
    one design go on to all ten, with corrected leave-one-out error; the best two also with five-fold
    cross-validation. Its statistics are taken over the rows, like ours, which suits dependent inputs.

    Times leave out the simulations: the model is a cheap function with 301 time steps.
"""


def coordinates(data):
    ranks = (stats.rankdata(data, axis=0) - 0.5) / len(data)
    return [
        (2 * (data - data.min(0)) / np.ptp(data, axis=0) - 1, ot.LegendreFactory()),
        (2 * ranks - 1, ot.LegendreFactory()),
        (stats.zscore(data), ot.HermiteFactory()),
        (stats.norm.ppf(ranks), ot.HermiteFactory()),
    ]


def sparse_chaos(points, family, degree, norm, rows, values, validation=VALIDATIONS[0]):
    """OpenTURNS's prediction at all `points` from the `values` at `rows`."""
    order = ot.HyperbolicAnisotropicEnumerateFunction(points.shape[1], norm)
    basis = ot.OrthogonalProductPolynomialFactory([family] * points.shape[1], order)
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), validation)
    algorithm = ot.FunctionalChaosAlgorithm(
        points[rows],
        values.reshape(len(rows), -1),
        basis.getMeasure(),
        ot.FixedStrategy(basis, order.getBasisSizeFromTotalDegree(degree)),
        ot.LeastSquaresStrategy(selection),
    )
    algorithm.run()
    return np.asarray(algorithm.getResult().getMetaModel()(points))


def compare(problem):
    """The median errors of uqlib, of OpenTURNS at its best, and of Monte Carlo."""
    data, truth = problem.data, problem.model(problem.data)
    row_of = {row.tobytes(): number for number, row in enumerate(data)}

    def error(mean, std):
        return nirmse(mean, std, truth.mean(), truth.std()).total

    results = [uq.propagate(problem.model, data, budget=problem.runs, seed=seed) for seed in range(DESIGNS)]
    spread = [[row_of[sample.tobytes()] for sample in result.runs.samples] for result in results]
    random = [np.random.default_rng(seed).choice(len(data), problem.runs, False) for seed in range(200)]

    few = data.shape[1] <= 8
    truncations = [(2, 1.0), (3, 1.0), (4, 0.6)]
    truncations += [(4, 1.0), (5, 0.75), (7, 0.6), (10, 0.5)] if few else [(1, 1.0), (6, 0.5)]
    settings = list(product((spread, random), coordinates(data), truncations))

    def predict(setting, seed, validation=VALIDATIONS[0]):
        designs, basis, truncation = setting
        return sparse_chaos(*basis, *truncation, designs[seed], truth[designs[seed]], validation).ravel()

    settings.sort(key=lambda setting: np.linalg.norm(predict(setting, 0) - truth))
    theirs = []
    finalists = [*product(settings[:10], VALIDATIONS[:1]), *product(settings[:2], VALIDATIONS[1:])]
    for setting, validation in finalists:
        predictions = [predict(setting, seed, validation) for seed in range(DESIGNS)]
        theirs.append(np.median([error(values.mean(), values.std()) for values in predictions]))
    return (
        np.median([error(result.mean, result.std) for result in results]),
        min(theirs),
        np.median([error(truth[rows].mean(), truth[rows].std(ddof=1)) for rows in random]),
    )


def swing(x):
    time, power = np.linspace(0, 10, 301), x.mean(1, keepdims=True)
    return np.arcsin(0.8 * power) + 0.3 * x[:, :1] * np.exp(-0.3 * time) * np.sin(
        (3 + x[:, 1:2] - power) * time
    )


def time_calls(bench, data, budget):
    size = f"{len(data):,} rows, {data.shape[1]} inputs, {budget} runs"

    def study():
        result = uq.propagate(swing, data, budget=budget)
        return result, result.mean_interval(), result.std_interval()

    seconds, (result, *_) = timed(study, patience=1)
    bench.speed(f"`propagate` with the moments' intervals, {size}", seconds)
    seconds, samples = timed(lambda: design(data, budget).to_numpy(), patience=0.5)
    bench.speed(f"`design`, {size}", seconds)
    runs = swing(samples)
    ours, _ = timed(lambda: analyse(data, samples, runs).std, patience=0.5)
    if len(data) <= 30_000 and data.shape[1] == 3:
        rows = np.arange(budget)
        points, family = coordinates(np.vstack([samples, data]))[0]
        theirs, _ = timed(lambda: sparse_chaos(points, family, 4, 1.0, rows, runs).std(0), repeat=1)
        bench.speed(f"`analyse`, {size}", ours, "OpenTURNS, degree 4", theirs)
    else:
        bench.speed(f"`analyse`, {size}", ours)

    limit = result.quantile(0.999).max()
    calls = {
        "`quantile`, 3 levels": lambda: result.quantile([0.05, 0.5, 0.95]),
        "`quantile_interval`": lambda: result.quantile_interval(0.95),
        "`shapley`": result.shapley,
        "`shapley_interval`": result.shapley_interval,
        "`exceedance`": lambda: result.exceedance(limit),
    }
    for name, call in calls.items():
        bench.speed(f"{name}, {size}", timed(call, repeat=1)[0])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.npz")
        bench.speed(
            f"`save` and `load_result`, {size}", timed(lambda: (result.save(path), uq.load_result(path)))[0]
        )


def main():
    ot.TBB.Disable()
    ot.Log.Show(ot.Log.NONE)
    bench = Benchmark("propagate", "Accuracy and cost of propagate", METHOD)
    errors = []
    for problem in problems():
        ours, theirs, monte_carlo = compare(problem)
        if "†" not in problem.name:
            errors.append((ours, theirs, monte_carlo))
        task = f"NIRMSE, {problem.name}, {problem.runs} runs (Monte Carlo: {monte_carlo:.2g})"
        bench.accuracy(task, ours, "OpenTURNS", theirs, at_most=theirs)
    ours, theirs, monte_carlo = np.transpose(errors)
    bench.accuracy("OpenTURNS's error over ours, geometric mean", stats.gmean(theirs / ours), at_least=2)
    bench.accuracy("Monte Carlo's error over ours, geometric mean", stats.gmean(monte_carlo / ours))
    bench.accuracy("Monte Carlo's error over ours, least", min(monte_carlo / ours), at_least=0.67)

    time_calls(bench, bimodal_law().sample(30_000, 0), 70)
    time_calls(bench, weather_law(18).sample(30_000, 0), 300)
    time_calls(bench, bimodal_law().sample(300_000, 0), 700)
    bench.save()


if __name__ == "__main__":
    main()
