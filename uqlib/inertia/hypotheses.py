"""Bayesian model averaging over what a metered record may hold besides inertia.

A governor of some speed, or a late or a smoothed channel, is a hypothesis: a prior on the coefficients of
regression.py's columns, by their names. The hypotheses' posteriors are averaged by their evidence. The
constants were chosen on the same grids as that file's.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.special import log_ndtr, softmax

# Prior standard deviations. A gain is per unit of inertia, in 1/s: a droop of 5% at H = 4 s is 2.5.
DAMPING_PRIOR = 0.2
SLOW_GAINS = {0.25: 0.2, 0.5: 0.6, 1.5: 1.5, 5.0: 2.5}  # by time constant in seconds
WEAK_SHARE = 0.4  # of those gains, for a governor that hardly acts; a stiff one has its inverse
FAST_LAGS, FAST_GAIN = (0.0, 0.022, 0.033, 0.05, 0.075, 0.11, 0.17, 0.25), 1.5  # at most one of them acts
SPREAD_GAIN = FAST_GAIN / 3  # of each fast lag, where all of them may act at once
SERIES_LAGS = (0.075, 0.11, 0.17)  # of a valve before a turbine: in partial fractions its gain is negative
SKEW, DELAY = 0.001, 0.03  # seconds between two channels: on one clock, and otherwise
FREQUENCY_DELAY = 0.06  # seconds, of the filter with which a PMU derives its frequency
SMOOTHING = 0.005  # s^2: a moving average over w seconds adds w^2 / 24 times the second derivative

GOVERNOR_PROBABILITY = 0.7  # a priori, of more than a weak governor
FLAW_PROBABILITY = 0.01  # a priori, of a delay, of smoothing, and of a given power that is wrong


@dataclass(frozen=True)
class Hypothesis:
    name: str
    probability: float
    deviations: dict[str, float]  # of the coefficients that it adds or widens
    signed: str = ""  # a coefficient whose sign is known, as the damping's always is
    sign: int = 1


@dataclass
class Posterior:
    """A Gaussian for the coefficients, which are in the order of the regression's columns."""

    mean: np.ndarray
    covariance: np.ndarray
    log_evidence: float
    probabilities: dict[str, float] = field(default_factory=dict)


def gaussian_posterior(triangle: np.ndarray, deviations: np.ndarray) -> Posterior:
    """From the R factor of whitened (columns, target), under independent priors; infinity is a flat one."""
    used = np.flatnonzero(deviations > 0)
    prior = np.column_stack([np.diag(1 / deviations[used]), np.zeros(len(used))])
    factor = qr(np.vstack([triangle[:, [*used, -1]], prior]), mode="r", check_finite=False)[0]
    root = solve_triangular(factor[: len(used), :-1], np.eye(len(used)), check_finite=False)
    mean, covariance = np.zeros(len(deviations)), np.zeros((len(deviations),) * 2)
    mean[used], covariance[np.ix_(used, used)] = root @ factor[: len(used), -1], root @ root.T
    proper = deviations[used][np.isfinite(deviations[used])]
    log_volume = np.log(np.abs(np.diag(root))).sum() - np.log(proper).sum()
    return Posterior(mean, covariance, log_volume - factor[len(used), -1] ** 2 / 2)


def slow_governor(swing: float, rate: float) -> dict[str, float]:
    """Prior deviations of the slow lags' gains, and of their first states, for a swing of this amplitude."""
    gains = {f"lag {lag}": gain for lag, gain in SLOW_GAINS.items()}
    return gains | {f"start {lag}": gain * swing * rate for lag, gain in SLOW_GAINS.items()}


def governor_hypotheses(slow: dict[str, float], power_known: bool, damping_known: bool) -> list[Hypothesis]:
    """A strong governor is slow or stiff in a sixth of cases each, and has a fast part in the rest."""
    # A faint governor can leave no trace and still shift the inertia, so none is ruled out unless given.
    weak = {} if power_known else {name: WEAK_SHARE * gain for name, gain in slow.items()}
    stiff = {name: gain / WEAK_SHARE for name, gain in slow.items()}
    strong = FLAW_PROBABILITY if power_known else GOVERNOR_PROBABILITY
    found = [
        Hypothesis("weak", 1 - strong, weak),
        Hypothesis("slow", strong / 6, slow),
        Hypothesis("stiff", strong / 6, stiff),
    ]
    share = strong * 2 / 3 / (len(FAST_LAGS) + len(SERIES_LAGS))
    for lag in FAST_LAGS[1:]:  # a lag of 0 is damping
        name = f"lag {lag}"
        found.append(Hypothesis(name, share, slow | {name: FAST_GAIN}, signed=name))
    for lag in SERIES_LAGS:
        name = f"lag {lag}"
        both = dict.fromkeys((name, "lag 0.25", "lag 0.5"), FAST_GAIN)
        found.append(Hypothesis(f"series {name}", share, slow | both, signed=name, sign=-1))
    if not damping_known:
        found.append(Hypothesis("damped", share, slow | {"damping": FAST_GAIN}))
        found.append(Hypothesis("only damped", (1 - strong) / 4, weak | {"damping": FAST_GAIN}))
    return found


def flaw_hypotheses(slow: dict[str, float], smoothing_shows: bool) -> list[Hypothesis]:
    """A smoothed channel, a terminal's signal in place of the rotor's, or a delay, under any governor."""
    governor = slow | {f"lag {lag}": SPREAD_GAIN for lag in FAST_LAGS[1:]}
    delayed, smoothed = governor | {"delay": DELAY}, {"smoothing": SMOOTHING}
    if not smoothing_shows:
        return [Hypothesis("delay", FLAW_PROBABILITY, delayed)]
    return [
        Hypothesis("smoothing", FLAW_PROBABILITY, governor | smoothed, signed="smoothing"),
        # The load angle follows the power: at once, which is negative smoothing, and then with a lag.
        Hypothesis("terminal", FLAW_PROBABILITY, delayed | smoothed, signed="smoothing", sign=-1),
        Hypothesis("delay", FLAW_PROBABILITY, delayed | {"smoothing": DELAY**2}),  # its second-order term
    ]


def model_average(hypotheses: list[Hypothesis], parts: list[Posterior], index: dict[str, int]) -> Posterior:
    """The mean and covariance of the mixture of the hypotheses' posteriors. `index` numbers the columns."""
    log_weights = np.log([h.probability for h in hypotheses]) + [part.log_evidence for part in parts]
    for k, (hypothesis, part) in enumerate(zip(hypotheses, parts, strict=True)):
        for name, sign in (("damping", 1), (hypothesis.signed, hypothesis.sign)):
            j = index.get(name)
            if j is not None and part.covariance[j, j] > 0:  # the prior is then half a Gaussian
                log_weights[k] += np.log(2) + log_ndtr(sign * part.mean[j] / np.sqrt(part.covariance[j, j]))
    weights = softmax(log_weights)
    mean = weights @ [part.mean for part in parts]
    scatter = [part.covariance + np.outer(part.mean - mean, part.mean - mean) for part in parts]
    probabilities = dict(zip((h.name for h in hypotheses), weights, strict=True))
    return Posterior(mean, np.tensordot(weights, scatter, 1), float(log_weights.max()), probabilities)
