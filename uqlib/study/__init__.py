"""From a model and data to statistics with error bars, and from a study file to a report."""

from typing import Any

from uqlib.study.archive import load_result
from uqlib.study.intervals import Probability
from uqlib.study.propagation import analyse, design, propagate
from uqlib.study.result import Result
from uqlib.study.risk import Limit
from uqlib.study.runs import FailedRunsWarning, Runs

__all__ = [
    "FailedRunsWarning",
    "Limit",
    "Probability",
    "Result",
    "Runs",
    "analyse",
    "design",
    "load_result",
    "propagate",
    "run_study",
]


def __getattr__(name: str) -> Any:
    if name != "run_study":
        raise AttributeError(f"module 'uqlib.study' has no attribute {name!r}")
    from uqlib.study.runner import run_study  # it loads the grid and the notebook tools

    return run_study
