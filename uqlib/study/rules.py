"""A short rule for when a limit is crossed: one or two thresholds, chosen for their F1 score."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

DIGITS = 3  # significant, of a threshold
WORTH_A_CONDITION = 0.05  # chosen: the gain in F1 score for which a rule may be twice as long


class RuleCondition(NamedTuple):
    quantity: str  # a heading, such as "wind [% of load]"
    direction: str
    threshold: float

    def holds(self, features: pd.DataFrame) -> np.ndarray:
        values = features[self.quantity].to_numpy()
        return values > self.threshold if self.direction == "above" else values < self.threshold

    def __str__(self) -> str:
        name, _, unit = self.quantity.removesuffix("]").rpartition(" [")
        return re.sub(r" %", "%", f"{name} {self.direction} {self.threshold:,g} {unit}")


class ThresholdRule(NamedTuple):
    """`hit_rate` is the share of crossings that meet it; `precision`, of the rows meeting it that cross."""

    conditions: list[RuleCondition]
    hit_rate: float
    precision: float

    @classmethod
    def of(
        cls, conditions: list[RuleCondition], features: pd.DataFrame, crosses: np.ndarray
    ) -> ThresholdRule:
        meets = np.all([condition.holds(features) for condition in conditions], axis=0)
        hits = (meets & crosses).sum()
        return cls(conditions, float(hits / crosses.sum()), float(hits / max(1, meets.sum())))

    @property
    def score(self) -> float:
        return 2 * self.hit_rate * self.precision / (self.hit_rate + self.precision or 1)

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))


def find_rule(features: pd.DataFrame, crosses: np.ndarray) -> ThresholdRule:
    """Some rows must cross, and some not."""
    first = _best_condition(features, crosses, crosses.sum())
    short, within = ThresholdRule.of([first], features, crosses), first.holds(features)
    if within.sum() < 2:
        return short
    second = _best_condition(features[within], crosses[within], crosses.sum())
    # The first threshold was loose enough to stand alone; beside the second, another may suit better.
    others = second.holds(features)
    if others.sum() >= 2:
        first = _best_condition(features[others], crosses[others], crosses.sum())
    long = ThresholdRule.of([first, second], features, crosses)
    return long if long.score > short.score + WORTH_A_CONDITION else short


def _best_condition(features: pd.DataFrame, crosses: np.ndarray, all_crossings: int) -> RuleCondition:
    candidates = []
    for quantity, column in features.items():
        for direction, sign in (("above", -1), ("below", 1)):
            order = np.argsort(sign * column.to_numpy(), kind="stable")
            values = column.to_numpy()[order]
            # The score of taking the first k rows, wherever a threshold can part them from the rest.
            scores = 2 * np.cumsum(crosses[order])[:-1] / (np.arange(1, len(order)) + all_crossings)
            scores[values[:-1] == values[1:]] = 0
            k = scores.argmax()
            candidates.append((scores[k], RuleCondition(str(quantity), direction, _rounded(values, k))))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _rounded(ordered: np.ndarray, k: int) -> float:
    """A threshold after the k-th value, to a few digits of the values' range."""
    decimals = DIGITS - 1 - int(np.floor(np.log10(np.ptp(ordered) or 1)))
    return round(float(ordered[k] + ordered[k + 1]) / 2, decimals)
