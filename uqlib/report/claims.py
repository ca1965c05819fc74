"""Rules that turn a paper's statement and our measurements into a verdict."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from uqlib.report.papers import Published

VERDICTS = REPRODUCED, SAME_TREND, DEPENDS, NOT_REPRODUCED, NOT_CHECKABLE, TOO_FEW_SEEDS = (
    "reproduced",
    "same trend",
    "depends on the set-up",
    "not reproduced",
    "not checkable",
    "too few seeds",
)
FEWEST_SEEDS = 3  # the fewest whose median one stray seed cannot set
AGREEMENT = 0.8  # the share of set-ups that a verdict needs, for or against; a convention of this project

Condition = bool | np.bool | Callable[[np.ndarray], bool | np.bool]


@dataclass(frozen=True)
class Rule:
    """A rule in words, and the function that applies it to the paper's value and one set-up's seeds."""

    text: str
    judge: Callable[[Published, ArrayLike], str]
    precomputed: bool = False  # its answer ignores the values, so it cannot tell set-ups apart


def _verdict(reproduced: bool, trend: bool = False) -> str:
    if reproduced:
        return REPRODUCED
    return SAME_TREND if trend else NOT_REPRODUCED


def _median(ours: ArrayLike) -> float:
    return float(np.median(np.asarray(ours, dtype=float)))


def _ratio(paper: Published, ours: ArrayLike) -> float:
    return _median(ours) / float(paper)


def within(*, factor: float | None = None, percent: float | None = None) -> Rule:
    """For a value: reproduced if our median is close to the paper's, on either side."""
    if factor is not None and percent is None:
        low, high, distance = 1 / factor, factor, f"a factor of {factor:g}"
    elif percent is not None and factor is None:
        low, high, distance = 1 - percent / 100, 1 + percent / 100, f"{percent:g}%"
    else:
        raise ValueError("within() takes either factor= or percent=")
    return Rule(
        f"median within {distance} of the paper's",
        lambda paper, ours: _verdict(low <= _ratio(paper, ours) <= high),
    )


def at_most(factor: float = 2) -> Rule:
    """For an error or a cost, where lower than the paper's also bears the paper out."""
    bound = "the paper's" if factor == 1 else f"{factor:g} times the paper's"
    return Rule(f"median at most {bound}", lambda paper, ours: _verdict(_ratio(paper, ours) <= factor))


def same_direction(factor: float = 2) -> Rule:
    """For a ratio between two methods: the same one must win, and by about as much to be reproduced."""

    def judge(paper: Published, ours: ArrayLike) -> str:
        same_winner = (_median(ours) - 1) * (float(paper) - 1) > 0
        return _verdict(same_winner and 1 / factor <= _ratio(paper, ours) <= factor, same_winner)

    return Rule(
        f"median ratio on the paper's side of 1 (same trend) and within a factor of {factor:g} of it", judge
    )


def above(limit: float, *, trend: float = np.inf) -> Rule:
    """Reproduced if our median exceeds `limit`; the same trend if it exceeds only `trend`."""
    text = f"median above {limit:g}" + (f" (same trend: above {trend:g})" if np.isfinite(trend) else "")
    return holds(text, lambda ours: _median(ours) > limit, trend=lambda ours: _median(ours) > trend)


def below(limit: float, *, trend: float = -np.inf) -> Rule:
    """Reproduced if our median is under `limit`; the same trend if it is under only `trend`."""
    text = f"median below {limit:g}" + (f" (same trend: below {trend:g})" if np.isfinite(trend) else "")
    return holds(text, lambda ours: _median(ours) < limit, trend=lambda ours: _median(ours) < trend)


def holds(text: str, reproduced: Condition, *, trend: Condition = False) -> Rule:
    """Any other rule: its wording, and conditions that are truth values or functions of a set-up's seeds."""

    def met(condition: Condition, ours: ArrayLike) -> bool:
        return bool(condition(np.asarray(ours)) if callable(condition) else condition)

    return Rule(
        text,
        lambda paper, ours: _verdict(met(reproduced, ours), met(trend, ours)),
        precomputed=not callable(reproduced),
    )


def not_checkable(reason: str) -> Rule:
    """For a statement that the paper gives too little to test, or that rests on data we had to invent."""
    return Rule(reason, lambda paper, ours: NOT_CHECKABLE)


def judge_setup(rule: Rule, paper: Published, ours: ArrayLike, exact: bool) -> str:
    """The verdict on one set-up. Only a result that is `exact`, and so has no seed, may stand alone."""
    verdict = rule.judge(paper, ours)
    if verdict == NOT_CHECKABLE or exact or np.size(ours) >= FEWEST_SEEDS:
        return verdict
    return TOO_FEW_SEEDS


def overall(verdicts: Iterable[str], agreement: float = AGREEMENT) -> str:
    """One verdict from those of the set-ups. It takes as many to refute a claim as to confirm it."""
    counts = Counter(verdicts)
    if counts[TOO_FEW_SEEDS]:
        return TOO_FEW_SEEDS
    for verdict in (REPRODUCED, NOT_REPRODUCED, NOT_CHECKABLE):
        if counts[verdict] / counts.total() >= agreement:
            return verdict
    if (counts[REPRODUCED] + counts[SAME_TREND]) / counts.total() >= agreement:
        return SAME_TREND
    return DEPENDS
