"""Regression checks: a notebook's results and verdicts against the values stored in data/expected."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqlib.files import write_text


@dataclass(frozen=True)
class Check:
    """A result, and how far it may lie from the stored value."""

    value: NDArray[np.float64]
    rtol: float
    atol: float
    factor: float

    def failure(self, stored: float | list[float]) -> str | None:
        expected = np.asarray(stored, dtype=float)
        if expected.shape != self.value.shape:
            return f"has shape {self.value.shape}, but the stored value has {expected.shape}"
        margin = self.atol + self.rtol * np.abs(expected)
        ends = np.array([expected / self.factor, expected * self.factor])
        low, high = ends.min(axis=0) - margin, ends.max(axis=0) + margin
        outside = np.flatnonzero(~((low <= self.value) & (self.value <= high)))
        if outside.size == 0:
            return None
        found, least, most = (np.ravel(array)[outside[0]] for array in (self.value, low, high))
        where = f" at position {outside[0]}" if expected.ndim else ""
        return f"is {found:.6g}{where}, outside {least:.6g} to {most:.6g}"


def _read(path: Path) -> dict[str, dict[str, Any]]:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def store_expected(checks: dict[str, Check], verdicts: dict[str, str], path: Path, size: str) -> None:
    """Store these results as the expected values for this size. Only full-size verdicts mean anything."""
    stored = _read(path) | {size: {name: check.value.tolist() for name, check in checks.items()}}
    if size == "full":
        stored["verdicts"] = verdicts
    write_text(json.dumps(dict(sorted(stored.items())), indent=1) + "\n", path)


def changed_verdicts(verdicts: dict[str, str], possible: dict[str, set[str]], path: Path) -> list[str]:
    """Every claim whose stored verdict is not a `possible` one, and those that are new or have vanished."""
    stored = _read(path).get("verdicts", {})
    return [
        f"the verdict on {name!r} was {stored.get(name, 'absent')!r} and is {verdicts.get(name, 'absent')!r}"
        for name in stored | verdicts
        if stored.get(name) not in possible.get(name, ())
    ]


def failures(checks: dict[str, Check], path: Path, size: str) -> list[str]:
    """Every way in which the results differ from the stored ones. A check that has vanished is one."""
    stored = _read(path).get(size, {})
    problems = [f"{name!r} is stored but was not checked" for name in stored if name not in checks]
    for name, check in checks.items():
        problem = check.failure(stored[name]) if name in stored else "has no stored value"
        if problem:
            problems.append(f"{name!r} {problem}")
    return problems
