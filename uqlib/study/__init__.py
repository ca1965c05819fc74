"""From a study file to a report."""

lazy from uqlib.propagation import (
    FailedRunsWarning,
    Limit,
    Probability,
    Result,
    Runs,
    analyse,
    design,
    load_result,
    propagate,
)
lazy from uqlib.study.runner import run_study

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
