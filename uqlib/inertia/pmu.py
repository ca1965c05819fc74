"""A PMU's export, as the arguments of `identify_swing`."""

import csv
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqlib.inertia.channels import LABELS, PHASORS, ambiguity, find_columns, positive_sequence
from uqlib.inertia.record import nominal_frequency, seconds_of
from uqlib.tables import read_table

DEGREE = np.pi / 180
UNITS = {  # to radians, kV, kA, MW and Mvar
    "terminal_angle": {"deg": DEGREE, "degrees": DEGREE, "°": DEGREE, "rad": 1.0, "radians": 1.0},
    "current": {"a": 1e-3, "amp": 1e-3, "amps": 1e-3, "ka": 1.0},
    "electrical_power": {"w": 1e-6, "kw": 1e-3, "mw": 1.0},
    "reactive_power": {"var": 1e-6, "kvar": 1e-3, "mvar": 1.0},
}
UNITS["current_angle"] = UNITS["terminal_angle"]
FRAME_RATES = (10, 12, 15, 20, 25, 30, 50, 60, 100, 120)  # those of IEEE C37.118, and twice the highest
TIME_UNITS = (1, 1e-3, 1e-7, 1e-6, 1e-9, 86400)  # seconds, ms, .NET's ticks, µs, ns, a spreadsheet's days
BAD_STATUS = 0xE000  # the bits of C37.118's status word for invalid data and for a lost clock
PER_UNIT = ("pu", "p.u.")
JSIS_ROWS, JSIS_TYPES = 4, ("VPM", "VPA", "VM", "F")
# These tolerances were chosen, not derived.
FRAMES_PER_STAMP = 1.9  # more, on average, and the stamps are too coarse, or are of several PMUs
IN_VOLTS = 100  # times the rated kV: a voltage past this is in volts
STEP_TOLERANCE = 0.5  # a step within this share of the median skips no frame
RATE_TOLERANCE = 0.02  # as a share of a standard frame rate
STAMP_TOLERANCE = 0.2  # frames, by which a stamp may be rounded
VOLTAGE_TOLERANCE = 0.2  # as a share of the rated voltage
RESTING_FRAMES = 10  # so many equal frames at the start are a simulation at rest, whose repeats are real


def read_pmu(
    path: str | Path,
    *,
    rated_kv: float | None = None,
    mva: float | None = None,
    station: str | int | None = None,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read one machine's PMU record, for `identify_swing(**record)`.

    Args:
        rated_kv: the line-to-line voltage, to give the voltage in per unit and to form powers from phasors.
        mva: the base for the powers. Without it they are in MW and Mvar.
        station: in a file of several PMUs, a word in this one's headings, or its ID in a column of IDs.
        columns, units: a heading or a unit for any quantity that the file leaves in doubt.
        options: for `read_table`.

    `attrs["left_out"]` counts, by cause, the frames that were dropped.
    """
    table = _read(Path(path), options)
    try:
        names = find_columns(table, columns or {}, None if station is None else str(station))
        table = _of_station(table, names, station)
        if "current" in names and not names.keys() >= {"electrical_power", "reactive_power"}:
            names = {quantity: found for quantity, found in names.items() if "power" not in quantity}
        stated = {quantity: _unit(table, found[0]) for quantity, found in names.items()} | dict(units or {})
        labels = {quantity: table[names[quantity][0]] for quantity in LABELS if quantity in names}
        time, values = _seconds(labels), _signals(table, names, stated, rated_kv)
        frames = pd.DataFrame(values).assign(time=time).sort_values("time", kind="stable")
        bad = _bad_frames(frames, labels.get("status"))
        frames = frames[~bad.any(axis=1)].reset_index(drop=True)
        record = _terminal_quantities(frames, rated_kv, mva, stated)
    except ValueError as error:
        raise ValueError(f"{Path(path).name}: {error}") from None
    counts = bad.idxmax(axis=1)[bad.any(axis=1)].value_counts().to_dict()
    headings = {quantity: ", ".join(found) for quantity, found in names.items()}
    record.attrs = {"left_out": table.attrs["left_out"] | counts, "columns": headings}
    return record


def _read(path: Path, options: dict[str, Any]) -> pd.DataFrame:
    """WECC's JSIS layout has four rows of headings: names, types, units and descriptions."""
    with path.open(encoding="latin-1", newline="") as file:
        head = list(csv.reader(islice(file, JSIS_ROWS))) if path.suffix.lower() == ".csv" else []
    rows = pd.DataFrame(head).fillna("").map(str.strip)
    if len(rows) < JSIS_ROWS or not rows.iloc[1].isin(JSIS_TYPES).any():
        return read_table(path, **options)
    options = options | {"header": JSIS_ROWS}
    table = read_table(path, **options).iloc[:, : rows.shape[1]]
    table.columns = ["time", *(rows.iloc[0] + " " + rows.iloc[1])[1 : table.shape[1]]]
    table.attrs["units"] = dict(zip(table.columns, rows.iloc[2], strict=False))
    return table


def _of_station(table: pd.DataFrame, names: dict[str, list[str]], station: str | int | None) -> pd.DataFrame:
    """The rows of one PMU, where several take turns."""
    if "station" not in names:
        if station is not None and str(station).lower() not in str(list(names.values())).lower():
            raise ValueError(f"no heading names the station {station!r}")
        return table
    ids = table[names["station"][0]].dropna().map(lambda name: str(name).removesuffix(".0"))
    if station is None and ids.nunique() < 2:
        return table
    if str(station) not in set(ids):
        raise ValueError(f"pass station= with one of {ids.unique().tolist()}")
    return table.loc[ids.index[ids == str(station)]]


def _signals(
    table: pd.DataFrame, names: dict[str, list[str]], units: dict[str, str], rated_kv: float | None
) -> dict[str, pd.Series]:
    """In our units, with each phasor as one size and one angle."""
    signals: dict[str, pd.DataFrame] = {}
    for quantity, found in names.items():
        if quantity not in LABELS:
            unit = units[quantity].lower()
            if quantity == "current" and unit not in (*UNITS[quantity], *PER_UNIT) and "voltage" in signals:
                # C37.118 sends volts and amperes, and an export that keeps the first keeps the second.
                in_volts = rated_kv and signals["voltage"].abs().max(axis=1).median() > IN_VOLTS * rated_kv
                unit = "a" if in_volts else unit
            signals[quantity] = table[found].apply(
                lambda column, q=quantity, u=unit: _in_our_unit(q, column, u)
            )
    values = {quantity: columns.iloc[:, 0] for quantity, columns in signals.items()}
    for size, angle in PHASORS.items():
        if size in signals and (parts := signals[size].to_numpy()).shape[1] > 1:
            if angle in signals:
                phasor = positive_sequence(parts * np.exp(1j * signals[angle].to_numpy()))
            else:
                phasor = parts @ [1, 1j]
            if phasor is None:
                raise ambiguity(size, names[size])
            values[size], values[angle] = (pd.Series(f(phasor), table.index) for f in (np.abs, np.angle))
    if not values.keys() & {"terminal_angle", "terminal_frequency"}:
        raise ValueError(f"no angle or frequency is among {list(table.columns)}. Pass columns=")
    return values


def _unit(table: pd.DataFrame, name: str) -> str:
    words = re.findall(r"p\.u\.|[a-zA-Z°]+", name)
    last_word = words[-1] if words else ""
    return str(table.attrs["units"].get(name) or last_word)


def _seconds(labels: dict[str, pd.Series]) -> np.ndarray:
    """Seconds from the first frame, with rounded stamps put back on their frames."""
    stamps = labels["time"]
    if stamps.dtype.kind not in "fM":  # a time of day
        if stamps.str.fullmatch(r"\d+:\d+[.,]\d").any():
            raise ValueError(
                "a spreadsheet has cut the time to minutes and tenths of a second. Use the original file"
            )
        stamps = pd.to_timedelta(stamps.str.replace(",", "."))
        if "date" in labels and labels["date"].dtype.kind == "M":
            stamps = labels["date"] + stamps
    time = seconds_of(stamps)
    time = time - np.nanmin(time)
    if "fraction" in labels:  # a count, of a time base that the file does not state
        fraction = labels["fraction"].to_numpy(float)
        ticks = np.nanmedian(np.abs(np.diff(fraction)))
        time = time + fraction / ticks / np.unique(time, return_counts=True)[1].max()
    steps = np.diff(np.unique(time[np.isfinite(time)]))
    if len(steps) < len(time) / FRAMES_PER_STAMP:
        raise ValueError(
            "most frames share a time stamp. Export one PMU, with the time to a millisecond or better"
        )
    # Milliseconds round a step unevenly, so take the mean of those that skip no frame.
    step = steps[np.abs(steps / np.median(steps) - 1) < STEP_TOLERANCE].mean()
    for unit in TIME_UNITS:
        rate = min(FRAME_RATES, key=lambda rate: abs(rate * step * unit - 1))
        if abs(rate * step * unit - 1) < RATE_TOLERANCE:
            frames = (time - np.nanmin(time)) * unit * rate
            if np.nanmax(np.abs(frames - np.round(frames))) < STAMP_TOLERANCE:
                frames = np.round(frames)
            return frames / rate
    return time


def _in_our_unit(quantity: str, column: pd.Series, unit: str) -> pd.Series:
    if column.dtype.kind != "f":
        raise ValueError(f"the {quantity} in column {column.name!r} is not all numbers")
    column = column.mask(np.isinf(column))
    if quantity not in UNITS or unit in PER_UNIT:
        return column
    if unit in UNITS[quantity]:
        return column * UNITS[quantity][unit]
    if quantity.endswith("angle") and column.abs().max() > 2 * np.pi and column.abs().max() <= 360:
        return column * DEGREE
    raise ValueError(
        f"column {column.name!r} states no unit. Pass units={{{quantity!r}: ...}}: {[*UNITS[quantity]]}"
    )


def _bad_frames(frames: pd.DataFrame, status: pd.Series | None) -> pd.DataFrame:
    """By cause. A concentrator fills a lost frame with zeros or with the last one."""
    signals = frames.drop(columns="time")
    held = (signals.diff() == 0).all(axis=1)
    bad = {
        "no value": frames.time.isna() | signals.isna().all(axis=1),
        "zeros": (signals.filter(["voltage", "terminal_frequency"]) == 0).any(axis=1),
        "repeated": frames.duplicated() | (held & (not held.iloc[1:RESTING_FRAMES].all())),
    }
    if status is not None and status.dtype.kind == "f":
        # Words such as 8000 are hexadecimal: no combination of the bits that are in use is a round number.
        base = 16 if (status.dropna() % 100 == 0).all() else 10
        bad["status"] = status.fillna(0).map(lambda word: int(f"{word:.0f}", base) & BAD_STATUS > 0)
    elif status is not None:
        bad["status"] = status.fillna("0").map(_is_bad_word)
    return pd.DataFrame(bad, frames.index)


def _is_bad_word(word: str) -> bool:
    try:
        return int(word.replace(" ", ""), 16) & BAD_STATUS > 0 or word.lower() == "bad"
    except ValueError:
        return word.lower() not in ("good", "ok", "valid", "normal")


def _terminal_quantities(
    frames: pd.DataFrame, rated_kv: float | None, mva: float | None, units: dict[str, str]
) -> pd.DataFrame:
    if frames.empty:
        raise ValueError("no frame is valid")
    if "terminal_frequency" in frames:
        nominal_frequency("the frequency", frames.terminal_frequency.to_numpy())
    if rated_kv and "voltage" in frames and units["voltage"].lower() not in PER_UNIT:
        # It may be in kV or in volts, between lines or to neutral. The four are far apart.
        bases = np.outer([rated_kv, 1e3 * rated_kv], [1, 3**-0.5]).ravel()
        ratios = frames.voltage.median() / bases
        if np.abs(ratios - 1).min() > VOLTAGE_TOLERANCE:
            raise ValueError(f"the voltage is near {frames.voltage.median():.4g}, not that of {rated_kv} kV")
        frames["voltage"] /= bases[np.abs(ratios - 1).argmin()]
    per_unit = units.get("electrical_power", units.get("current", "")).lower() in PER_UNIT
    phasors = {"voltage", "terminal_angle", "current", "current_angle"} <= set(frames)
    if phasors and not {"electrical_power", "reactive_power"} <= set(frames):
        per_unit = units["current"].lower() in PER_UNIT
        if not (per_unit or rated_kv):
            raise ValueError("pass rated_kv=, which tells a voltage between lines from one to neutral")
        power = frames.voltage * frames.current * np.exp(1j * (frames.terminal_angle - frames.current_angle))
        power = power.to_numpy() * (1.0 if per_unit else 3**0.5 * (rated_kv or 0))
        frames["electrical_power"], frames["reactive_power"] = power.real, power.imag
    if mva and not per_unit:
        frames[frames.filter(like="power").columns] /= mva
    wanted = ["time", "terminal_angle", "terminal_frequency", "voltage", "electrical_power", "reactive_power"]
    return frames.filter(wanted)
