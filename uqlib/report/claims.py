"""Rules that turn a paper's statement and our measurement into a verdict."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from uqlib.report.papers import Published

VERDICTS = REPRODUCED, SAME_TREND, NOT_REPRODUCED, NOT_CHECKABLE = (
    "reproduced",
    "same trend",
    "not reproduced",
    "not checkable",
)


@dataclass(frozen=True)
class Rule:
    """A rule in words, and the function that applies it to the paper's value and ours."""

    text: str
    judge: Callable[[Published, ArrayLike], str]


def _verdict(reproduced: bool, trend: bool = False) -> str:
    return REPRODUCED if reproduced else SAME_TREND if trend else NOT_REPRODUCED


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


def holds(text: str, reproduced: bool, *, trend: bool = False) -> Rule:
    """Any other rule: its wording, and the conditions that the notebook has computed."""
    return Rule(text, lambda paper, ours: _verdict(reproduced, trend))


def not_checkable(reason: str) -> Rule:
    """For a statement that the paper gives too little to test."""
    return Rule(reason, lambda paper, ours: NOT_CHECKABLE)


def number(value: float) -> str:
    """Three significant digits, with large numbers written out."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def spread(values: ArrayLike) -> str:
    """One value, or the median of several with their range and count."""
    repeats = np.asarray(values, dtype=float).ravel()
    if repeats.size == 0 or not np.isfinite(repeats).all():
        raise ValueError(f"a reported result must be finite, not {repeats}")
    if repeats.size == 1:
        return number(repeats[0])
    low, middle, high = map(number, np.quantile(repeats, [0, 0.5, 1]))
    return f"{middle} ({low} to {high}, n = {repeats.size})"


def link(text: str, section: str, page: str = "") -> str:
    """A Markdown link to a heading, by the anchor that Jupyter gives it."""
    return f"[{text}]({page}#{quote(section.replace(' ', '-'))})"


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    """Tables are Markdown so that their links and mathematics work in Jupyter, on GitHub and on the site."""
    lines = [header, [":--"] * len(header), *rows]
    cells = [[re.sub(r"\||<(?=[a-zA-Z/])", r"\\\g<0>", cell) for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def claims_table(claims: list[dict[str, str]], page: str = "") -> str:
    """Claims as a table, each linked to the section of `page` that holds its evidence."""
    rows = [
        [
            link(claim["statement"], claim["section"], page),
            claim["place"] + (f": {claim['published']}" if claim["published"] else ""),
            claim["ours"],
            f"**{claim['verdict']}**",
            claim["rule"] + (f". *{claim['note']}*" if claim["note"] else ""),
        ]
        for claim in claims
    ]
    return markdown_table(["Claim", "Paper", "Ours: median (range)", "Verdict", "Rule"], rows)


def findings_table(findings: list[dict[str, str]], page: str = "") -> str:
    """Results that go beyond the papers, as a table."""
    rows = [[link(found["statement"], found["section"], page), found["ours"]] for found in findings]
    return markdown_table(["Beyond the paper", "Ours: median (range)"], rows)
