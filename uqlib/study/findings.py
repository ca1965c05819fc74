"""What a study found, as tables, and how they are kept on disk."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from uqlib.files import write_text

if TYPE_CHECKING:
    from uqlib.propagation.result import Result

FORMAT, VERSION = "uqlib findings", 1
RESULT_NAME = re.compile(r"[1-9]\d*(-[a-z0-9]+)*")  # a contingency's label; other files are the user's


@dataclass
class Findings:
    """`findings["ranking"]` is a table; `findings.results[contingency]` is what `propagate` would return."""

    title: str
    folder: Path
    tables: dict[str, pd.DataFrame]
    results: dict[str, Result] = field(default_factory=dict)

    def __getitem__(self, table: str) -> pd.DataFrame:
        if table not in self.tables:
            raise KeyError(f"there is no table {table!r}; the tables are {', '.join(self.tables)}")
        return self.tables[table]

    def __repr__(self) -> str:
        columns = ["rank", "contingency", "risk", "risk low", "risk high", "insecure per year", "driven by"]
        ranking = (
            self["ranking"].filter(columns).to_string(index=False, float_format="{:.3g}".format, max_rows=30)
        )
        return f"{self.title}\n\n{ranking}"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def save(self) -> None:
        for stale in (self.report, self.report.with_suffix(".ipynb")):  # they show the tables being replaced
            stale.unlink(missing_ok=True)
        if self.results:  # they are saved next, and a contingency may since have been renamed or removed
            for path in self.folder.glob("results/*.npz"):
                if RESULT_NAME.fullmatch(path.stem):
                    path.unlink()
        for name, table in self.tables.items():
            write_csv(table, self.folder / "tables" / f"{name}.csv")
        content = {"format": FORMAT, "version": VERSION, "title": self.title, "tables": to_json(self.tables)}
        write_text(json.dumps(content), self.folder / "findings.json")

    @classmethod
    def load(cls, folder: str | Path) -> Findings:
        """The tables of a finished study. Its results are beside them, for `load_result`."""
        content = json.loads((Path(folder) / "findings.json").read_bytes())
        if content["version"] > VERSION:
            raise ValueError(f"{folder} holds findings of version {content['version']}; update uqlib")
        return cls(content["title"], Path(folder), from_json(content["tables"]))


def to_json(tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    """Each table's `columns` and `data`. Its `dates`, if it has any, are the columns written as ISO 8601."""
    content = {}
    for name, table in tables.items():
        dates = list(table.select_dtypes(["datetime", "datetimetz"]))
        cells = table.astype(dict.fromkeys(dates, str)).to_numpy(object)
        content[name] = {"columns": list(table), "data": cells.tolist()}
        if dates:
            content[name]["dates"] = dates
    return content


def from_json(content: dict[str, Any]) -> dict[str, pd.DataFrame]:
    tables = {}
    for name, table in content.items():
        tables[name] = pd.DataFrame(table["data"], columns=table["columns"])
        for column in table.get("dates", ()):
            tables[name][column] = pd.to_datetime(tables[name][column], format="ISO8601")
    return tables


def as_text(cell: Any) -> Any:
    """A cell that no spreadsheet will take for a formula."""
    return "'" + cell if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    quoted = table.apply(lambda column: column if column.dtype.kind in "biufM" else column.map(as_text))
    text = quoted.rename(columns=as_text).to_csv(index=False, lineterminator="\r\n")
    write_text("\ufeff" + text, path)  # without the byte-order mark Excel does not read UTF-8
