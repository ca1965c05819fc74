"""What a case offers, for a person choosing inputs, outputs and events."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from uqlib.choices import listing, unknown
from uqlib.grid.cases.case import Case, PathLike, load_case, locate
from uqlib.grid.plants import Plant, add_plants


class CaseDescription:
    """What a case offers. Print it for an overview; index it by a model's name for that model's table."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self.mva = case.mva
        self.departures = case.findings(to_accept=True)
        self.notes = case.findings(to_accept=False)
        self.models = list(case.models)

    def __getitem__(self, name: str) -> pd.DataFrame:
        """One row for each device: its name, links and parameters, per unit on the system base."""
        model = self._model(name)
        columns = {"name": model["names"]} | model["links"] | model["values"]
        return pd.DataFrame(columns, index=pd.Index(model["idx"], name="idx"))

    def variables(self, name: str) -> pd.DataFrame:
        return pd.DataFrame.from_dict(
            self._model(name)["variables"], orient="index", columns=["unit", "meaning"]
        )

    def _model(self, name: str) -> dict[str, Any]:
        if name not in self._case.models:
            raise unknown("model in this case named", name, self.models)
        return self._case.models[name]

    def __repr__(self) -> str:
        lines = [f"System base: {self.mva:g} MVA"]
        for name, model in self._case.models.items():
            devices = [
                repr(idx) if label == str(idx) else f"{idx!r} ({label})"
                for idx, label in zip(model["idx"], model["names"], strict=True)
            ]
            lines += ["", f"{name} ({model['group']}), {len(devices)} of them", f"  idx: {listing(devices)}"]
            for title, names in (("parameters", model["values"]), ("variables", model["variables"])):
                if names:
                    lines.append(f"  {title}: {', '.join(names)}")
        for title, items in (("To be accepted by name", self.departures), ("Notes", self.notes)):
            if items:
                lines += ["", f"{title}:", *(f"  {item}" for item in items)]
        return "\n".join(lines)


def describe_case(
    case: PathLike, dynamics: PathLike | None = None, plants: Mapping[str, Plant] | None = None
) -> CaseDescription:
    """List a case's devices, parameters and variables, with any added `plants`, and its departures."""
    as_written = load_case(locate(case), None if dynamics is None else locate(dynamics))
    return CaseDescription(add_plants(as_written, plants or {}))
