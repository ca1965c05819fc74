"""The highest cap on some plants' total output that meets a chosen risk, and the energy that it costs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from uqlib.grid import Status
from uqlib.study.assembly import Study
from uqlib.study.outcome import Outcome
from uqlib.study.outputs import ReducedModel
from uqlib.study.spec import Cap

# These are chosen.
SCAN = 8  # caps tried from the top down, since a very low one may bring risks of its own
BISECTIONS = 5  # which leave the cap within 0.4% of the highest total
ROUNDS = 3  # of searching, and confirming on all rows
LEAST_BATCH = 128  # runs, after each of which a cap that has already failed is given up


class CapSearch:
    """Plants are turned down in proportion. A row that is not shown to be secure counts against a cap."""

    def __init__(
        self, study: Study, cap: Cap, models: Mapping[str, ReducedModel], options: dict[str, Any]
    ) -> None:
        self.study, self.cap, self.models, self.options = study, cap, models, options
        self.total = np.sum([study.in_megawatts(name) for name in cap.inputs], axis=0)
        self.runs, self.set_by = 0, ""

    def _insecure(self, contingency: str, rows: np.ndarray, level: float) -> np.ndarray:
        """Those of these rows, all above the cap, that are insecure under it."""
        if not len(rows):
            return rows
        capped = self.study.data.iloc[rows].copy()
        capped[self.cap.inputs] *= level / self.total[rows, None]
        runs = self.models[contingency].simulate(capped.to_numpy(), **self.options)
        self.runs += len(rows)
        crosses = [limit.worst(runs)[0] > limit.value for limit in self.study.outputs.reduced_limits]
        return rows[np.any([runs.failed, self.study.outputs.undecided(runs), *crosses], axis=0)]

    def _under(self, level: float, contingency: str, tried: np.ndarray, uncapped: np.ndarray) -> np.ndarray:
        """The insecure rows: those that were so and are not capped, and those `tried` that are so now."""
        capped = self._insecure(contingency, tried[self.total[tried] > level], level)
        return np.union1d(uncapped[self.total[uncapped] <= level], capped)

    def _fails(
        self, level: float, name: str, tried: np.ndarray, uncapped: np.ndarray, allowed: float
    ) -> bool:
        """Whether `_under` would give more rows than are allowed, from no more runs than it takes to tell."""
        count, rows = (self.total[uncapped] <= level).sum(), tried[self.total[tried] > level]
        size = max(LEAST_BATCH, int(allowed) + 1)
        while len(rows) and count <= allowed < count + len(rows):
            count, rows = count + len(self._insecure(name, rows[:size], level)), rows[size:]
        return count > allowed

    def result(self, insecure: Mapping[str, np.ndarray], starting_rows: np.ndarray) -> dict[str, Any]:
        """From each contingency's insecure rows with no cap, among those that can then start."""
        starting = len(starting_rows)
        allowed, suspects, top = self.cap.risk * starting, dict(insecure), float(self.total.max())

        def meets(level: float) -> bool:
            at_risk = sorted(
                (name for name in suspects if len(suspects[name]) > allowed),
                key=lambda name: -len(suspects[name]),
            )
            for name in at_risk:
                if self._fails(level, name, suspects[name], insecure[name], allowed):
                    self.set_by = name
                    return False
            return True

        row = {"inputs": ", ".join(self.cap.inputs), "target": self.cap.risk}
        row |= {"risk without": max(map(len, insecure.values())) / starting}
        for _ in range(ROUNDS):
            level = next((each for each in np.linspace(top, 0, SCAN + 1) if meets(each)), None)
            if level is None:
                break
            high = min(top, level + top / SCAN)
            bisections = BISECTIONS if high > level else 0  # none where the highest cap already suffices
            for _ in range(bisections):
                middle = (level + high) / 2
                level, high = (middle, high) if meets(middle) else (level, middle)
            confirmed = {name: self._under(level, name, starting_rows, insecure[name]) for name in insecure}
            if (worst := max(map(len, confirmed.values()))) <= allowed:
                return row | self._cost(level) | {"risk with": worst / starting} | self._search()
            suspects = {name: np.union1d(rows, confirmed[name]) for name, rows in suspects.items()}
            top = level
        return row | dict.fromkeys([*self._cost(0), "risk with"], np.nan) | self._search()

    def _search(self) -> dict[str, Any]:
        """`set by` is the contingency that refused the last cap to be refused."""
        return {"set by": self.set_by, "runs": self.runs}

    def _cost(self, level: float) -> dict[str, float]:
        lost = np.maximum(self.total - level, 0)
        return {
            "cap [MW]": float(level),
            "rows capped": float((lost > 0).mean()),
            "energy lost": float(lost.sum() / (self.total.sum() or np.nan)),
            "energy lost [MWh]": float(lost.sum() * self.study.observations.hours_per_row),
        }


def find_caps(
    study: Study,
    tables: Mapping[str, pd.DataFrame],
    outcomes: Mapping[str, Outcome],
    models: Mapping[str, ReducedModel],
    options: dict[str, Any],
) -> pd.DataFrame:
    cannot_start, table = study.observations.positions_of(tables["cannot_start"]["row"]), tables["insecure"]
    starting = np.delete(np.arange(len(study.data)), cannot_start)
    if not (study.spec.caps and models and len(starting)):
        return pd.DataFrame()
    rows = study.observations.positions_of(table["row"])
    # No dispatch helps a contingency that always cuts the grid apart, and it would hide the others' cap.
    ranking = tables["ranking"]
    always_cut = ranking["driven by"].isin([Status.SPLIT.label, Status.LOAD_LOST.label]) & (
        ranking["failing"] == 1
    )
    insecure = {
        name: np.union1d(rows[table["contingency"] == name], outcomes[name].open_rows)
        for name in ranking["contingency"][~always_cut]
    }
    if not insecure:
        return pd.DataFrame()
    caps = pd.DataFrame(
        CapSearch(study, cap, models, options).result(insecure, starting) for cap in study.spec.caps
    )
    return caps.assign(**{"left out": ", ".join(ranking["contingency"][always_cut])})
