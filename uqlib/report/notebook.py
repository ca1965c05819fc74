"""The record that a notebook keeps of its claims, findings and checks."""

import os
import re
from pathlib import Path

import numpy as np
from IPython import get_ipython
from IPython.display import display
from numpy.typing import ArrayLike

from uqlib.choices import require_known
from uqlib.report import checks
from uqlib.report.claims import Rule, claims_table, findings_table, number, spread
from uqlib.report.papers import Published
from uqlib.report.settings import assignments, project_root, size, switch
from uqlib.report.theme import use_theme


class Report:
    """Made once, below the parameters cell. It also applies the theme."""

    def __init__(self, name: str) -> None:
        root = project_root()
        require_known(name, sorted(path.stem for path in root.glob("notebooks/[0-9]*.py")), "notebook")
        source = (root / "notebooks" / f"{name}.py").read_text(encoding="utf-8")
        self.name = name
        self.size = size("full", quick="quick")
        self.cache = Path(os.environ.get("UQLIB_STORE") or root / "build" / "store")
        self._expected = root / "data" / "expected" / f"{name}.json"
        self._headings = re.findall(r"^# #+ (.+?)\s*$", source, flags=re.MULTILINE)
        self._changed_settings = sorted(_injected_parameters() - {"seed"})
        self._claims: dict[tuple[str, str], dict[str, str]] = {}
        self._findings: dict[str, dict[str, str]] = {}
        self._checks: dict[str, checks.Check] = {}
        use_theme()

    def claim(
        self, statement: str, paper: Published, ours: ArrayLike, rule: Rule, *, section: str, note: str = ""
    ) -> None:
        """Judge a statement of a paper. `ours` is a number, one number per seed, or words."""
        self._claims[paper.place, statement] = self._entry(statement, ours, section) | {
            "paper": paper.paper,
            "place": paper.place,
            "published": "" if paper.value is None else number(paper.value),
            "verdict": rule.judge(paper, ours),
            "rule": rule.text,
            "note": note,
        }

    def finding(self, statement: str, ours: ArrayLike, *, section: str) -> None:
        """Record a result that goes beyond the papers."""
        self._findings[statement] = self._entry(statement, ours, section)

    def check(
        self, name: str, value: ArrayLike, *, rtol: float = 0, atol: float = 0, factor: float = 1
    ) -> None:
        """Have `finish` compare a number or a short array with its stored value; by default, exactly."""
        result = np.array(value, dtype=float)
        if result.size == 0 or not np.isfinite(result).all():
            raise AssertionError(f"{name!r} must be finite, not {result}")
        self._checks[name] = checks.Check(result, rtol, atol, factor)

    def finish(self) -> None:
        """Show the claims and findings, then raise if any regression check fails."""
        claims, findings = list(self._claims.values()), list(self._findings.values())
        parts = [claims_table(claims)] if claims else []
        parts += [findings_table(findings)] if findings else []
        parts += ["*Quick size: a test of the code, not of the papers.*"] if self.size == "quick" else []
        # The summary notebook reads this metadata, so it cannot drift from what the reader sees here.
        results = {"size": self.size, "claims": claims, "findings": findings}
        display({"text/markdown": "\n\n".join(parts)}, metadata={"uqlib": results}, raw=True)

        if self._changed_settings:
            print(
                f"Checks skipped: the stored values are for the default {', '.join(self._changed_settings)}."
            )
            return
        if switch("UQLIB_RECORD"):
            checks.record(self._checks, self._expected, self.size)
        if problems := checks.failures(self._checks, self._expected, self.size):
            raise AssertionError(
                f"{self.name} at {self.size} size differs from its stored results:\n  "
                + "\n  ".join(problems)
                + "\nThat is to be expected after changing a setting. To store the new values: make record"
                + f" ONLY={self.name[:2]}"
            )
        print(f"Regression checks passed: {len(self._checks)}.")

    def _entry(self, statement: str, ours: ArrayLike, section: str) -> dict[str, str]:
        require_known(section, self._headings, f"heading of {self.name}")
        shown = ours if isinstance(ours, str) else spread(ours)
        return {"statement": statement, "ours": shown, "section": section}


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
