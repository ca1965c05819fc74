"""Whether propagate's 95% intervals cover the truth in repeated studies, and how wide they are."""

import warnings
from collections import defaultdict

import numpy as np
from harness import Benchmark
from scipy.signal import lfilter
from scipy.special import ndtr

import uqlib as uq
from uqlib.study import FailedRunsWarning

STUDIES = 30
ROWS, RUNS = 4000, 50
TRUTH_ROWS = 2_000_000
CORRELATION = np.array([[1, 0.5, 0.2], [0.5, 1, 0.4], [0.2, 0.4, 1]])
METHOD = f"""
    Each of {STUDIES} studies of each case draws a new record of {ROWS:,} rows in 3 dependent inputs, and
    spends {RUNS} runs, and up to {RUNS} more on a limit. The cases are a smooth response to independent rows,
    a kinked response to rows with a lag-one autocorrelation of 0.9, a discontinuous one, a jump and a cap
    along a weighted total, and one whose runs fail in a corner.
    "Both" is the default interval, judged against {TRUTH_ROWS:,} rows of the law.
    "Surrogate" is judged against the model run on all of the study's own rows. Width is the root mean square
    of the half-width over that of the error, in the median case; an exactly calibrated normal interval has
    1.96. Shapley effects are checked in the tests, against the closed form.
"""


def record(rows, persistence, seed):
    noise = np.random.default_rng(seed).multivariate_normal(np.zeros(3), CORRELATION, rows + 200)
    return ndtr(lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], noise, axis=0)[200:])


def smooth(u):
    return np.arcsin(u @ [0.5, 0.3, 0.15]) * np.exp(0.5 * u[:, 2]) + 0.2 * np.sin(5 * u[:, 1])


CASES = [
    (0.0, smooth),
    (0.9, lambda u: smooth(u) + 2 * np.maximum(u[:, 0] * u[:, 2] - 0.3, 0) + np.abs(u[:, 1] - u[:, 0])),
    (0.5, lambda u: smooth(u) + (np.hypot(u[:, 0], u[:, 1]) > 0.9)),
    (0.0, lambda u: (u @ [1, 0.8, -0.5] > 0.9).astype(float)),
    (0.0, lambda u: np.minimum(np.exp(u @ [1, 0.8, -0.5]), 3.6) + 0.1 * u[:, 2]),
    (0.8, lambda u: np.where(u[:, 0] ** 2 + u[:, 1] * u[:, 2] > 1.3, np.nan, smooth(u))),
]


def statistics(values, limit):
    good = values[np.isfinite(values)]
    known = {"mean": good.mean(), "standard deviation": good.std(), "0.95 quantile": np.quantile(good, 0.95)}
    known["exceedance of 0.02"] = (good > limit).mean()
    return known | ({"failed share": 1 - len(good) / len(values)} if len(good) < len(values) else {})


def repeat(persistence, model):
    """For each statistic and source, each study's estimate and interval, less the truth."""
    law = model(record(TRUTH_ROWS, 0.0, seed=10**6))
    limit = np.nanquantile(law, 0.98)
    truth, found = statistics(law, limit), defaultdict(list)
    for seed in range(STUDIES):
        data = record(ROWS, persistence, seed)
        result = uq.propagate(model, data, budget=RUNS, seed=seed)
        risk = result.exceedance(limit, runs=RUNS)
        for source, known in (("both", truth), ("surrogate", statistics(model(data), limit))):
            estimates = {
                "mean": (result.mean, *result.mean_interval(source=source)),
                "standard deviation": (result.std, *result.std_interval(source=source)),
                "0.95 quantile": (result.quantile(0.95), *result.quantile_interval(0.95, source=source)),
                "exceedance of 0.02": (risk, *risk.interval(source=source)),
                "failed share": (result.failure, *result.failure.interval(source=source)),
            }
            for name, value in known.items():
                found[name, source].append(np.array(estimates[name]) - value)
    return found


def main():
    warnings.simplefilter("ignore", FailedRunsWarning)
    bench = Benchmark("propagate_intervals", "Coverage of propagate's intervals", METHOD)
    cases = [repeat(*case) for case in CASES]
    for name, source in cases[-1]:
        error, low, high = np.array([case[name, source] for case in cases if (name, source) in case]).T
        covered = (low <= 1e-12) & (high >= -1e-12)
        width = np.sqrt(((high - low) ** 2 / 4).mean(0) / np.maximum((error**2).mean(0), 1e-300))
        bench.accuracy(f"Coverage: {name}, {source} ({covered.size} studies)", covered.mean(), at_least=0.9)
        bench.accuracy(f"The same in the worst case: {name}, {source}", covered.mean(0).min())
        bench.accuracy(f"Width: {name}, {source}", np.median(width))
    bench.save()


if __name__ == "__main__":
    main()
