"""What is kept of one contingency once it is done, in memory and in the store."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from uqlib.propagation.archive import read_result
from uqlib.propagation.evidence import Evidence
from uqlib.propagation.fits import Fits
from uqlib.propagation.result import Result
from uqlib.propagation.runs import Simulator
from uqlib.propagation.sequential import space_filling
from uqlib.study.assembly import Study
from uqlib.study.contingencies import Contingency
from uqlib.study.findings import from_json, to_json
from uqlib.study.outputs import at_rows
from uqlib.study.shelf import Shelf
from uqlib.study.verdicts import Verdicts

QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)

# Where every row is run, the results of a study's listed contingencies share 400 MB, and so do all together.
# A result that does not fit keeps a design of the runs, and predicts the other rows from those.
KEPT_VALUES, KEPT_RUNS = 5e7, 100


@dataclass(frozen=True)
class Outcome:
    """`event` is each data row's probability of being insecure, and `surrogate_error` that of the risk.

    `open_rows` are the positions of those that are unsolved or undecided.
    """

    tables: dict[str, pd.DataFrame]
    result: Result
    event: np.ndarray
    open_rows: np.ndarray
    surrogate_error: float
    engines: dict[str, str]
    shelf: Shelf = Shelf()

    @classmethod
    def of(cls, study: Study, contingency: Contingency, fits: Fits, simulator: Simulator | None) -> Outcome:
        verdicts, runs = Verdicts(study, fits), fits.evidence.runs
        shown = Fits(replace(fits.evidence, runs=runs.only(list(study.outputs.shown))))
        result = Result(shown, simulator, study.input_model)
        tables = verdicts.tables() | {"statistics": _statistics(result), "accuracy": _accuracy(result)}
        if not shown.evidence.predicted.any() and not _keeps_all(study, contingency, result):
            design = shown.evidence.run_at[list(islice(space_filling(study.population), KEPT_RUNS))]
            result = Result(Fits(Evidence.of(study.population, result.runs.take(design))), simulator)
        event = verdicts.event[: len(study.data)].astype(np.float32)
        is_open = at_rows(fits.evidence, study.outputs.undecided(runs)) & fits.evidence.survives
        open_rows = np.flatnonzero((is_open | (fits.evidence.unsolved > 0.5))[: len(study.data)])
        return cls(tables, result, event, open_rows, float(verdicts.risk.errors.surrogate.size), runs.engines)

    def attribution(self) -> pd.DataFrame:
        return self.shelf.table("attribution", lambda: attribution(self.result))

    def store(self, shelf: Shelf) -> None:
        self.result.save(shelf.archive)
        content = {
            "tables": to_json(self.tables),
            "event": self.event.tolist(),
            "open": self.open_rows.tolist(),
        }
        content |= {"surrogate_error": self.surrogate_error, "engines": self.engines}
        shelf.write("outcome", content)

    @classmethod
    def stored(cls, study: Study, shelf: Shelf, simulator: Simulator) -> Outcome | None:
        """None if it is absent or damaged."""
        if (content := shelf.read("outcome")) is None:
            return None
        try:
            fits, _ = read_result(shelf.archive)
        except OSError, ValueError:
            return None
        result = Result(fits, simulator, study.input_model)
        rows = np.array(content["event"], np.float32), np.array(content["open"], int)
        return cls(
            from_json(content["tables"]), result, *rows, content["surrogate_error"], content["engines"]
        )


def _keeps_all(study: Study, contingency: Contingency, result: Result) -> bool:
    runs = result.runs
    size = sum(array.size for part in (runs.values, runs.lowest, runs.highest) for array in part.values())
    sharing = [each for each in study.contingencies if contingency.generated or not each.generated]
    return len(runs) <= KEPT_RUNS or size * len(sharing) <= KEPT_VALUES


def by_output(result: Result, axis: str, statistics: dict[str, Any]) -> pd.DataFrame:
    """Datasets over one `axis` as the columns of a long table."""
    first = next(iter(statistics.values()))
    parts = (
        pd.DataFrame(
            {"output": name, "unit": result.units.get(name, ""), axis: first[axis].to_numpy()}
            | {column: statistic[name].to_numpy() for column, statistic in statistics.items()}
            | {"conditional": result.conditional}
        )
        for name in result.output_names
    )
    return pd.concat(parts, ignore_index=True)


def _statistics(result: Result) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name, value, (low, high) in (
        ("mean", result.mean, result.mean_interval()),
        ("std", result.std, result.std_interval()),
    ):
        columns |= {name: value, f"{name} low": low, f"{name} high": high}
    quantiles = result.quantile(list(QUANTILES))
    return by_output(result, "time", columns | {f"{p:.0%}": quantiles.sel(quantile=p) for p in QUANTILES})


def _accuracy(result: Result) -> pd.DataFrame:
    table, std = pd.DataFrame({"output": result.output_names}), result.std
    table["held-out error"] = table["output"].map(result.held_out_error)
    for source in ("surrogate", "data"):
        low, high = result.mean_interval(source=source)
        table[f"mean's {source} error"] = [
            np.linalg.norm(high[name].values - low[name].values)
            / 2
            / (np.linalg.norm(std[name].values) or np.nan)
            for name in result.output_names
        ]
    return table


def attribution(result: Result) -> pd.DataFrame:
    low, high = result.shapley_interval()
    shares = {"share": result.shapley(), "share low": low, "share high": high}
    return by_output(result, "input", shares).drop(columns="unit")
