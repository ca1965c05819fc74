"""A study's operating points: the columns of its data file, and a draw of each uncertain parameter."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy import stats  # slow to import

from uqlib.inputs.rows import MIN_ROWS
from uqlib.propagation.population import read_population
from uqlib.study.spec import Distribution, InputEntry, Spec, Triangular, Uniform
from uqlib.tables.reader import read_table

SENTINELS = (-999, -9999, -99999, 9999, 99999)  # the usual marks for "no value" in operators' files
APART = 0.5  # chosen: such a mark is taken for one if no other value reaches this share of it


class Observations:
    """`data` has a column for each input and parameter, in its unit, and no gaps.

    For each of its rows, `file_rows` is the position among the file's data rows, and `times` the date.
    """

    def __init__(self, spec: Spec, path: Path) -> None:
        options = asdict(spec.data)
        for key in ("file", "model", "independent", "time"):
            del options[key]
        table = _read_columns(spec, path, options)
        data = pd.DataFrame({name: _values(name, entry, table) for name, entry in spec.inputs.items()})
        gaps = ~np.isfinite(data)
        first_gaps = gaps[gaps.any(axis=1)].idxmax(axis=1).map("no value for {}".format)
        self.left_out = table.attrs["left_out"] | first_gaps.value_counts().to_dict()
        self.file_rows = np.flatnonzero(~gaps.any(axis=1))
        data = data.iloc[self.file_rows].reset_index(drop=True)
        if len(data) < MIN_ROWS:
            raise ValueError(
                f"{spec.data.file} has {len(data)} full rows, under {MIN_ROWS}. Left out: {self.left_out}."
            )

        minima = {name: entry.minimum for name, entry in spec.inputs.items() if entry.minimum is not None}
        self.raised = {name: int((data[name] < minimum).sum()) for name, minimum in minima.items()}
        given: Any = data.assign(**{name: data[name].clip(minimum) for name, minimum in minima.items()})
        if spec.parameters:
            given = dict(given.items()) | {
                name: _frozen(p.distribution) for name, p in spec.parameters.items()
            }
        self.population, names = read_population(given, None, spec.data.independent, spec.run.seed)
        self.data = pd.DataFrame(self.population.rows, columns=names)

        times, self.remarks = _read_times(spec, path, options)
        self.times = None if times is None else times.iloc[self.file_rows].reset_index(drop=True)

    def positions_of(self, file_rows: pd.Series) -> np.ndarray:
        """Where these rows of the file stand in `data`."""
        return np.searchsorted(self.file_rows, file_rows.to_numpy(int))

    @property
    def hours_between_times(self) -> float:
        if self.times is None or self.times.dtype.kind != "M":
            return np.nan
        return self.times.drop_duplicates().sort_values().diff().median() / pd.Timedelta(hours=1)

    @property
    def hours_per_row(self) -> float:
        """Rows with the same time share its hours, as where the date and the hour are in two columns."""
        if self.times is None:
            return np.nan
        return self.hours_between_times / self.times.value_counts().median()


def read_numbers(path: Path, columns: list[str], **options: Any) -> pd.DataFrame:
    table = read_table(path, columns=columns, **options)
    if not_numbers := list(table.select_dtypes(exclude="number")):
        name = not_numbers[0]
        raise ValueError(f"{path.name}: column {name!r} holds {table[name].dropna().iloc[0]!r}, not numbers.")
    return table


def _read_columns(spec: Spec, path: Path, options: dict[str, Any]) -> pd.DataFrame:
    columns = [entry.column or name for name, entry in spec.inputs.items()]
    columns += [entry.forecast for entry in spec.inputs.values() if entry.forecast]
    try:
        return read_numbers(path, columns, **options)
    except ValueError as error:
        raise ValueError(_with_advice(error)) from None


def _with_advice(error: ValueError) -> str:
    names_a_keyword = re.search(r"\w=", str(error))
    return f"{error} In a study file, such keywords go under [data]." if names_a_keyword else str(error)


def _read_times(spec: Spec, path: Path, options: dict[str, Any]) -> tuple[pd.Series | None, list[str]]:
    """The column that `time` names, or else the first of dates. It only labels the rows."""
    try:
        table = read_table(path, columns=[spec.data.time] if spec.data.time else None, **options)
    except ValueError as error:
        if spec.data.time:
            raise ValueError(_with_advice(error)) from None
        return None, [
            f"Rows are not dated, as the whole file cannot be read; name the dates as time. {error}"
        ]
    dates = table if spec.data.time else table.select_dtypes(["datetime", "datetimetz"])
    return (dates.iloc[:, 0] if dates.shape[1] else None), []


def _values(name: str, entry: InputEntry, table: pd.DataFrame) -> pd.Series:
    for column in filter(None, (entry.column or name, entry.forecast)):
        _check_column(name, entry, table[column], table.attrs["units"].get(column))
    forecast = table[entry.forecast] if entry.forecast else 0.0
    return (table[entry.column or name] - forecast) * (entry.scale or 1.0)


def _check_column(name: str, entry: InputEntry, values: pd.Series, stated: str | None) -> None:
    if (
        stated
        and entry.scale is None
        and stated.replace(".", "").lower() != entry.unit.replace(".", "").lower()
    ):
        raise ValueError(
            f"inputs.{name} has unit = {entry.unit!r}, but its column is headed {stated!r}. "
            "Correct the unit, or give the scale that converts the column."
        )
    for mark in values[values.isin(SENTINELS)].unique():
        if (values[~values.isin(SENTINELS)] / mark).max() < APART:
            raise ValueError(
                f"Column {values.name!r} holds {mark:g}, far from its other values. "
                f"If that stands for no value, add missing = [{mark:g}] under [data]."
            )


def _frozen(given: Distribution) -> Any:
    if isinstance(given, Uniform):
        return stats.uniform(given.low, given.high - given.low)
    if isinstance(given, Triangular):
        width = given.high - given.low
        return stats.triang((given.mode - given.low) / width, given.low, width)
    low, high = ((end - given.mean) / given.std for end in (given.low, given.high))
    return stats.truncnorm(low, high, given.mean, given.std)
