"""The record that a notebook keeps of its claims, findings and checks."""

import os
import re
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from IPython import get_ipython
from IPython.display import display
from numpy.typing import ArrayLike

from uqlib.choices import require_known
from uqlib.report import checks
from uqlib.report.claims import AGREEMENT, NOT_CHECKABLE, Rule, judge_setup, overall
from uqlib.report.markdown import (
    Entry,
    claims_table,
    findings_table,
    median_and_range,
    number,
    where_it_holds,
)
from uqlib.report.papers import Published
from uqlib.report.settings import assignments, claims_digest, claims_file, project_root, size, switch
from uqlib.report.theme import use_theme


class Report:
    """Made once, below the parameters cell. It also applies the theme.

    `leeway` is the share of set-ups by which another processor may move a vote. A vote that near to another
    verdict is marked as close, and validation accepts either.
    """

    def __init__(self, name: str, leeway: float = 0.0) -> None:
        root = project_root()
        require_known(name, sorted(path.stem for path in root.glob("notebooks/[0-9]*.py")), "notebook")
        self.name, self._leeway = name, leeway
        self.size = size("full", quick="quick")
        self.cache = Path(os.environ.get("UQLIB_STORE") or root / "build" / "store")
        self._source = root / "notebooks" / f"{name}.py"
        self._expected = root / "data" / "expected" / f"{name}.json"
        text = self._source.read_text(encoding="utf-8")
        self._headings = re.findall(r"^# #+ (.+?)\s*$", text, flags=re.MULTILINE)
        tag_lists = re.findall(r"^# %% .*tags=(.*)$", text, flags=re.MULTILINE)
        self._tags = re.findall(r'"(.+?)"', " ".join(tag_lists))
        self._changed_settings = sorted(_injected_parameters() - {"seed"})
        self._claims: dict[str, Entry] = {}
        self._possible: dict[str, set[str]] = {}  # each claim's verdicts within the leeway
        self._findings: dict[str, Entry] = {}
        self._checks: dict[str, checks.Check] = {}
        use_theme()

    def claim(
        self,
        statement: str,
        paper: Published,
        ours: Any,
        rule: Rule,
        *,
        section: str,
        over: str | Sequence[str] = (),
        exact: bool = False,
        shown: str = "",
        note: str = "",
        main: str = "",
        picture: str = "",
    ) -> str:
        """Judge a statement of a paper, and return the verdict.

        `ours` holds one number for each seed. Over choices that the paper leaves open, it is a dict from each
        set-up to its seeds' numbers, or a pandas Series whose index levels `over` are the choices. `exact`
        says that no seed bears on the result. `shown` replaces the median and range in the table. A main
        claim has a plain sentence, `main`, and a `picture`: the tag of the cell that draws it.
        """
        choices = [over] if isinstance(over, str) else list(over)
        setups = _by_setup(ours, choices)
        if len(setups) > 1 and rule.precomputed:
            raise ValueError(
                f"{statement!r} has several set-ups, so holds() needs a function of their values"
            )
        verdicts = {key: judge_setup(rule, paper, values, exact) for key, values in setups.items()}
        verdict, where = overall(verdicts.values()), ""
        possible = {overall(verdicts.values(), AGREEMENT + side * self._leeway) for side in (-1, 0, 1)}
        self._possible[f"{paper.place}: {statement}"] = possible
        if others := " or ".join(sorted(possible - {verdict})):
            note = f"{note} A close vote: another processor may give “{others}”.".strip()
        if len(setups) > 1:
            if verdict != NOT_CHECKABLE:
                where = where_it_holds(verdicts, choices or ["set-up"])
            medians = [np.median(values) for values in setups.values()]
            summary = median_and_range(medians).replace("n = ", "set-ups: ")
        else:
            summary = _in_words(*setups.values())
        entry = self._entry(statement, shown or summary, section, main, picture)
        self._claims[f"{paper.place}: {statement}"] = entry | {
            "paper": paper.paper,
            "place": paper.place,
            "published": "" if paper.value is None else number(paper.value),
            "verdict": verdict,
            "where": where,
            "rule": rule.text,
            "note": note,
        }
        return verdict

    def finding(
        self, statement: str, ours: ArrayLike, *, section: str, main: str = "", picture: str = ""
    ) -> None:
        """Record a result that goes beyond the papers. `main` and `picture` are as for a claim."""
        self._findings[statement] = self._entry(statement, _in_words(ours), section, main, picture)

    def check(
        self, name: str, value: ArrayLike, *, rtol: float = 0, atol: float = 0, factor: float = 1
    ) -> None:
        """Have `finish` compare a number or a short array with its stored value; by default, exactly."""
        result = np.array(value, dtype=float)
        if result.size == 0 or not np.isfinite(result).all():
            raise AssertionError(f"{name!r} must be finite, not {result}")
        self._checks[name] = checks.Check(result, rtol, atol, factor)

    def finish(self, variables: Mapping[str, Any] | None = None) -> None:
        """Show the results, then raise if a regression check fails or, in validation, a verdict differs.

        Given the notebook's `variables`, it first runs notebooks/claims/<name>.py on them.
        """
        if variables is not None:
            runpy.run_path(str(claims_file(self._source)), init_globals=dict(variables))
        self._show()
        if self._changed_settings:
            names = ", ".join(self._changed_settings)
            print(f"Checks skipped: the stored values are for the default {names}.")
            return

        verdicts = {name: claim["verdict"] for name, claim in self._claims.items()}
        if switch("UQLIB_RECORD"):
            checks.store_expected(self._checks, verdicts, self._expected, self.size)
        problems = checks.failures(self._checks, self._expected, self.size)
        changes = (
            checks.changed_verdicts(verdicts, self._possible, self._expected) if self.size == "full" else []
        )
        # Other seeds or another processor may tip a close vote, which must not stop a reader's run.
        if switch("UQLIB_VALIDATE"):
            problems += changes
        else:
            for change in changes:
                print(f"Unlike the stored run: {change}.")
        if problems:
            raise AssertionError(
                f"{self.name} at {self.size} size differs from its stored results:\n  "
                + "\n  ".join(problems)
                + "\nThat is to be expected after changing a setting. To store the new values: make record"
                + f" ONLY={self.name[:2]}"
            )
        print(f"Regression checks passed: {len(self._checks)}.")

    def _show(self) -> None:
        claims, findings = list(self._claims.values()), list(self._findings.values())
        parts = []
        if claims:
            parts.append(claims_table(claims))
        if findings:
            parts.append(findings_table(findings))
        if self.size == "quick":
            parts.append("*Quick size: a test of the code, not of the papers.*")
        # The summary notebook reads this metadata, so it cannot drift from what the reader sees here.
        results = {"size": self.size, "claims": claims, "findings": findings}
        results["claims_digest"] = claims_digest(self._source)
        display({"text/markdown": "\n\n".join(parts)}, metadata={"uqlib": results}, raw=True)

    def _entry(self, statement: str, ours: str, section: str, main: str, picture: str) -> Entry:
        require_known(section, self._headings, f"heading of {self.name}")
        if bool(main) != bool(picture):
            raise ValueError(f"{statement!r} needs both main= and picture=, or neither")
        if picture:
            require_known(picture, self._tags, f"cell tag of {self.name}")
        return {"statement": statement, "ours": ours, "section": section, "main": main, "picture": picture}


def _in_words(ours: ArrayLike) -> str:
    return ours if isinstance(ours, str) else median_and_range(ours)


def _by_setup(ours: Any, choices: list[str]) -> dict[tuple, Any]:
    """Each set-up's results, under a key that holds its option for every open choice."""
    if isinstance(ours, Mapping):
        groups = list(ours.items())
    elif choices:
        groups = list(ours.groupby(choices, sort=False, observed=True, dropna=False))
    else:
        return {(): ours}
    setups = {key if isinstance(key, tuple) else (key,): np.asarray(values, float) for key, values in groups}
    if not setups:
        raise ValueError("a claim needs results from at least one set-up")
    for key, values in setups.items():
        if len(key) != max(len(choices), 1):
            raise ValueError(f"over= must name one choice for each part of the set-up {key}")
        if values.size == 0 or not np.isfinite(values).all():
            raise ValueError(f"a reported result must be finite, but the set-up {key} has {values}")
    return setups


def _injected_parameters() -> set[str]:
    """The parameters that papermill has set. It only warns of a mistyped one, so that is refused here."""
    shell = get_ipython()
    cells = shell.user_ns["In"] if shell else []
    for defaults, cell in zip(cells, cells[1:], strict=False):
        if cell.startswith("# Parameters\n"):
            for name in assignments(cell):
                require_known(name, assignments(defaults), "parameter")
            return set(assignments(cell))
    return set()
