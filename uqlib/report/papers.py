"""The papers' published numbers, read from data/papers."""

import tomllib
from dataclasses import dataclass

lazy import pandas as pd

from uqlib.choices import require_known
from uqlib.report.settings import project_root


@dataclass(frozen=True)
class Published:
    """A place in a paper and, unless the statement there is qualitative, its number."""

    paper: str
    place: str
    value: float | None = None

    def __float__(self) -> float:
        if self.value is None:
            raise ValueError(f"{self.place} names no number; judge it with holds() or not_checkable()")
        return float(self.value)

    def __truediv__(self, other: Published) -> Published:
        place = self.place if self.place == other.place else f"{self.place}, {other.place}"
        return Published(self.paper, place, float(self) / float(other))


class Paper:
    """`paper["Table II", "Flow", "NIRMSE"]` is a number with its place; `paper["Figure 4"]` a place alone."""

    def __init__(self, name: str) -> None:
        folder = project_root() / "data" / "papers"
        require_known(name, sorted(path.stem for path in folder.glob("*.toml")), "paper")
        content = tomllib.loads((folder / f"{name}.toml").read_text(encoding="utf-8"))
        self.name = name
        self.exhibits: list[str] = content["exhibits"]
        self._values = content["values"]

    def __getitem__(self, path: str | tuple[str, ...]) -> Published:
        if isinstance(path, str):
            return Published(self.name, path)
        entry = self._values
        for key in path:
            require_known(key, entry if isinstance(entry, dict) else (), f"entry of {self.name}")
            entry = entry[key]
        if isinstance(entry, dict):
            raise ValueError(f"{path} holds several numbers; add one of: {', '.join(entry)}")
        return Published(self.name, path[0], entry)

    def table(self, place: str) -> pd.DataFrame:
        """A whole published table."""
        tables = [exhibit for exhibit in self.exhibits if exhibit in self._values]
        require_known(place, tables, f"table of {self.name}")
        return pd.DataFrame.from_dict(self._values[place], orient="index")
