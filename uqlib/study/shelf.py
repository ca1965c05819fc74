"""What a study has worked out from its runs, kept in its store under a hash of all that it depends on."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uqlib.cache import read_cached, write_cached
from uqlib.study.findings import from_json, to_json


@dataclass(frozen=True)
class Shelf:
    """With no `folder`, nothing is kept."""

    folder: Path | None = None
    key: str = ""

    def read(self, name: str) -> Any:
        """None if it is absent or damaged."""
        text = read_cached(self.folder, f"{self.key} {name}") if self.folder else None
        return None if text is None else json.loads(text)

    def write(self, name: str, content: Any) -> None:
        if self.folder:
            write_cached(self.folder, f"{self.key} {name}", json.dumps(content).encode())

    def table(self, name: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        if (content := self.read(name)) is None:
            self.write(name, content := to_json({name: make()}))
        return from_json(content)[name]

    @property
    def archive(self) -> Path:
        assert self.folder
        return self.folder / f"{self.key}.npz"
