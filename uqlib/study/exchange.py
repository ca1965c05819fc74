"""A study whose runs are made in another simulator: the design goes out as CSV, and the runs come back."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uqlib.grid import RotorAngle, Status
from uqlib.grid.extremes import with_extremes
from uqlib.grid.model import MOST_STEPS, STEP_ROUNDING
from uqlib.propagation.methods import design
from uqlib.propagation.runs import OK, Runs
from uqlib.study.assembly import Study
from uqlib.study.findings import as_text, write_csv
from uqlib.study.observations import read_numbers
from uqlib.study.screening import BUDGET
from uqlib.study.spec import Channel
from uqlib.tables.reader import read_table
from uqlib.threads import one_thread

DESIGN = "design.csv"
LOST = Status.LOST_SYNCHRONISM.label
_IF_FAILED = f"If it failed, give the cause as its status in {DESIGN}."


@one_thread()
def export_design(path: str | Path, folder: str | Path) -> Path:
    """Write `folder`/design.csv: a row for each run to make, with the name to save its results under."""
    study, target = Study(path, simulated=False), Path(folder) / DESIGN
    if target.exists():
        raise FileExistsError(f"{target} exists and may record runs already made. Name another folder.")
    run = study.spec.run
    samples = study.data
    if run.budget != "all":
        samples = design(study.data, run.budget or BUDGET, seed=run.seed, input_model=study.input_model)
    points = samples.set_axis(study.headings, axis=1)
    if study.spec.grid:  # what the inputs do to each device, after sharing and balancing
        model = next(iter(study.models().values()))
        units = {"p0": ("MW", model.mva), "q0": ("Mvar", model.mva), "u": ("1 is on", 1)}
        for (kind, key, idx), values in zip(
            model.job.parameters, model.parameter_values(samples).T, strict=True
        ):
            if kind in ("PV", "PQ") and key in units:
                device, (unit, scale) = idx, units[key]
                if model.case_path.suffix.lower() == ".raw":  # its users know a device by bus and ID
                    device = study.case.models[kind]["names"][study.case.find(kind, idx).position]
                points[f"{'generator' if kind == 'PV' else 'load'} {device} {key} [{unit}]"] = scale * values
    parts = []
    for contingency in study.contingencies:
        files = [f"{contingency.label}_{number:04}" for number in range(1, len(points) + 1)]
        parts.append(
            pd.DataFrame({"file": files, "contingency": contingency.name, "status": ""}).join(points)
        )
    write_csv(pd.concat(parts), target)
    return target


def read_runs(study: Study, folder: Path) -> dict[str, Runs]:
    """For each contingency, the runs made at the points that design.csv lists."""
    points = read_numbers(folder / DESIGN, [as_text(heading) for heading in study.headings])
    rows = read_table(folder / DESIGN, columns=["file", "status"])
    study.note_file(folder / DESIGN, DESIGN)
    if rows["status"].notna().any() and rows["status"].dtype == float:
        raise ValueError(f"In {DESIGN}, a status is 'ok', empty, or the cause of a failure in words.")
    rows = rows.astype(object).fillna({"file": "", "status": OK}).map(lambda cell: str(cell).lower())
    labels = {contingency.label: contingency.name for contingency in study.contingencies}
    owners = rows["file"].str.rpartition("_")[0].map(labels)
    problems = {
        "lacks an input's value": ~np.isfinite(points).all(axis=1),
        "belongs to none of the study's contingencies, in their present order": owners.isna(),
        "is listed twice": rows["file"].duplicated(),
    }
    for problem, found in problems.items():
        if found.any():
            raise ValueError(f"In {DESIGN}, the run {rows['file'][found.idxmax()]!r} {problem}.")
    files: dict[str, list[Path]] = {}
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx"):
            files.setdefault(file.stem.lower(), []).append(file)

    run = study.spec.run
    if run.duration / run.step > MOST_STEPS:
        raise ValueError(f"duration / step is over {MOST_STEPS:,}, the limit.")
    time = np.linspace(0, run.duration, math.ceil(run.duration / run.step - STEP_ROUNDING) + 1)
    returned = {}
    for name in labels.values():
        own = rows[owners == name]
        if own.empty:
            raise ValueError(f"{DESIGN} lists no run of the contingency {name!r}.")
        values = np.full((3, len(study.spec.outputs), len(own), len(time)), np.nan)
        status = own["status"].tolist()
        for n, stem in enumerate(own["file"]):
            if status[n] != OK:
                continue
            if len(matches := files.get(stem, [])) != 1:
                raise ValueError(
                    f"{folder} must hold one file {stem}.csv (or .tsv, .txt, .xlsx), not {len(matches)}. "
                    f"If that run was not made, delete its row in {DESIGN}. {_IF_FAILED}"
                )
            values[:, :, n], status[n] = _read_run(study, matches[0], time)
            study.note_file(matches[0], matches[0].name)
        trajectories, lowest, highest = (dict(zip(study.spec.outputs, part, strict=True)) for part in values)
        samples, names = points.loc[own.index].to_numpy(), list(study.data)
        runs = Runs(samples, np.array(status), trajectories, time, names, "dataset")
        returned[name] = replace(runs, lowest=lowest, highest=highest)
    return returned


def _read_run(study: Study, file: Path, time: np.ndarray) -> tuple[np.ndarray, str]:
    """(3, outputs, T): each on the study's time grid, with its lowest and highest; and the run's status."""
    channels = {name: study.spec.channels.get(name, Channel(name)) for name in ["time", *study.spec.outputs]}
    columns = [
        column for channel in channels.values() for column in (channel.column, channel.minus) if column
    ]
    table = read_numbers(file, columns)
    series = {}
    for name, channel in channels.items():
        stated, unit = table.attrs["units"].get(channel.column), study.outputs.units.get(name, "s")
        converted = (channel.scale, channel.offset) != (1, 0)
        if stated and unit and not converted and _spelling(stated) != _spelling(unit):
            raise ValueError(
                f"{file.name} gives {name} in {stated}, not {unit}. Convert it under [channels]."
            )
        difference = table[channel.column] - (table[channel.minus] if channel.minus else 0.0)
        series[name] = (channel.scale * difference + channel.offset).to_numpy()
    clock = series.pop("time")
    if not (np.diff(clock) >= 0).all():
        raise ValueError(f"In {file.name}, the times have a gap or go backwards.")
    for name, output in study.spec.outputs.items():
        if isinstance(output, RotorAngle):  # PowerFactory wraps angles at 180 degrees
            angle = np.unwrap(series[name], period=360)
            series[name] = angle - 360 * np.round(angle[0] / 360)
            if _has_slipped(series[name][clock <= time[-1]]):
                return np.full((3, len(series), len(time)), np.nan), LOST
    if gappy := [name for name, values in series.items() if not np.isfinite(values).all()]:
        raise ValueError(f"{file.name} lacks values of {gappy[0]}. {_IF_FAILED}")
    inside = (clock > 0) & (clock <= time[-1])
    if clock[0] > time[1] or clock[-1] < time[-2] or not inside.any():
        raise ValueError(
            f"{file.name} runs only from {clock[0]:g} to {clock[-1]:g} s, and the study from 0 to "
            f"{time[-1]:g} s. {_IF_FAILED}"
        )
    resampled = np.array([np.interp(time, clock, values) for values in series.values()])
    steps = np.column_stack(list(series.values()))[inside]
    return with_extremes(resampled, clock[inside], steps, time).reshape(3, len(series), -1), OK


def _has_slipped(degrees: np.ndarray) -> bool:
    """A whole turn, or an end on the way to one: a wide grid can swing past 180 degrees and return."""
    if len(degrees) < 2:
        return False
    leaving = abs(degrees[-1]) >= max(180, np.abs(degrees).max())
    return bool(leaving or np.abs(degrees - degrees[0]).max() >= 360)


def _spelling(unit: str) -> str:
    return unit.lower().replace(".", "").replace("°", "deg").replace("sec", "s")
