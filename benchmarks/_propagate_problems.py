"""Problems for benchmarks/propagate.py. Only those marked † had any part in building the method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

ROWS = 5000


class Problem(NamedTuple):
    name: str
    runs: int
    data: np.ndarray
    model: Callable[[np.ndarray], np.ndarray]


def borehole(u):
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    rw, r, tu, hu, tl, hl, length, kw = (low + u * (high - low)).T
    return 2 * np.pi * tu * (hu - hl) / (np.log(r / rw) * (1 + tu / tl) + 2 * length * tu / (rw**2 * kw))


def friedman(u):
    return 10 * np.sin(np.pi * u[:, 0] * u[:, 1]) + 20 * (u[:, 2] - 0.5) ** 2 + 10 * u[:, 3] + 5 * u[:, 4]


def wind_farms(speed):
    return np.clip((speed**3 - 3**3) / (12**3 - 3**3), 0, 1) @ [1.0, 0.7, 0.4]


def governor(x):
    imbalance = x @ [0.5, 0.4, 0.3, 0.2, 0.1]
    return 2 + np.sign(imbalance) * np.clip(np.abs(imbalance) - 0.3, 0, 1.2) + 0.1 * x[:, 0] ** 2


def line_losses(x):
    flows = np.cumsum(x - 0.4, axis=1)
    return np.sqrt(1 + (flows**2).sum(1) / x.shape[1])


def problems() -> list[Problem]:
    rng = np.random.default_rng(2)

    def normal(inputs, neighbours):
        correlation = neighbours ** np.abs(np.subtract.outer(*[np.arange(inputs)] * 2))
        return rng.multivariate_normal(np.zeros(inputs), correlation, ROWS)

    def uniform(inputs, neighbours):
        return stats.norm.cdf(normal(inputs, neighbours))

    return [
        Problem("smooth: borehole, 8 inputs", 80, uniform(8, 0.0), borehole),
        Problem(
            "smooth: corner peak, 4 inputs",
            60,
            uniform(4, 0.5),
            lambda u: (1 + u @ [0.8, 0.6, 0.4, 0.2]) ** -5,
        ),
        Problem(
            "kinks: wind power curves, 3 inputs",
            80,
            stats.weibull_min(2, scale=8).ppf(uniform(3, 0.7)),
            wind_farms,
        ),
        Problem("kinks: governor with a dead band, 5 inputs", 100, normal(5, 0.4), governor),
        Problem(
            "kinks: Genz's continuous peak †, 4 inputs",
            100,
            uniform(4, 0.2),
            lambda u: np.exp(-np.abs(u - [0.3, 0.5, 0.6, 0.4]) @ [2, 1.5, 1, 0.5]),
        ),
        Problem(
            "heavy tails: Student's t with 4 degrees, 3 inputs",
            80,
            stats.t(4).ppf(uniform(3, 0.5)),
            lambda x: np.hypot(2 + x[:, 0], 1 + 0.5 * x[:, 1]) + np.arctan(x[:, 2]),
        ),
        Problem(
            "heavy tails: Pareto, 4 inputs",
            80,
            stats.pareto(3).ppf(uniform(4, 0.3)),
            lambda x: x[:, 0] * x[:, 1] / (x[:, 0] + x[:, 2]) + np.log(x[:, 3]),
        ),
        Problem("20 inputs: Friedman's function", 150, uniform(20, 0.4), friedman),
        Problem("20 inputs: losses along a feeder", 200, uniform(20, 0.6), line_losses),
        Problem(
            "point masses at 0 and 1: power angle, 5 inputs",
            70,
            np.clip(1.6 * uniform(5, 0.7) - 0.4, 0, 1),
            lambda x: np.arcsin(x @ [0.3, 0.25, 0.2, 0.1, 0.1]) / (1 - 0.3 * x[:, 0] * x[:, 4]),
        ),
        Problem(
            "discontinuous: Genz's step †, 3 inputs",
            100,
            uniform(3, 0.3),
            lambda u: np.exp(u @ [1, 0.5, 0.3]) * (u[:, 0] < 0.7) * (u[:, 1] < 0.8),
        ),
        Problem(
            "discontinuous: load shedding in stages, 6 inputs",
            100,
            normal(6, 0.5),
            lambda x: 1 + np.digitize(x.mean(1), [0.2, 0.7, 1.2]) + 0.1 * x[:, 0],
        ),
        Problem(
            "kinks: the most loaded of three lines, 4 inputs",
            100,
            uniform(4, 0.4),
            lambda u: np.abs(
                (u - 0.45) @ [[0.7, 0.1, -0.3], [0.2, -0.6, 0.4], [-0.3, 0.3, 0.5], [0.1, 0.5, 0.2]]
            ).max(1),
        ),
    ]
