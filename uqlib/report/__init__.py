"""What the notebooks share: their look, the papers' numbers, claims and regression checks."""

from uqlib.report.claims import at_most, holds, not_checkable, same_direction, spread, within
from uqlib.report.notebook import Report
from uqlib.report.papers import Paper
from uqlib.report.settings import is_quick, project_root, size
from uqlib.report.theme import COLOURS, use_theme

__all__ = [
    "COLOURS",
    "Paper",
    "Report",
    "at_most",
    "holds",
    "is_quick",
    "not_checkable",
    "project_root",
    "same_direction",
    "size",
    "spread",
    "use_theme",
    "within",
]
