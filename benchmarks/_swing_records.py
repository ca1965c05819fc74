"""Simulated disturbances, as meters would see them. Runs are kept in build/swing_records."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import uqlib as uq

FOLDER = Path(os.environ.get("UQLIB_STORE", "build")) / "swing_records"
Q_AXIS = ("ra", "xl", "xq", "xq1", "xq2", "Tq10", "Tq20")
# A name with a slash is a case of ANDES's own. The others are in the folder that UQLIB_REFERENCE_DATA names.
SHAPING = (
    *("kundur/kundur_full.xlsx", "ieee14/ieee14_full.xlsx", "ieee14/ieee14_hygov.xlsx"),
    *("ieee39/ieee39_full.xlsx", "npcc/npcc.xlsx", "wecc/wecc_full.xlsx"),
    *("ieee14_ren", "hawaii40", "activsg200", "nordic44"),
)
JUDGING = ("ieee118", "saudi", "wecc240")  # for a machine's inertia; they have shaped a system's
JUDGING_SYSTEMS = ("au14", "ieee68", "activsg2000")
TRIPS, PLACES, MACHINES = 8, 10, 10
LARGEST_LOSS, CANDIDATES = 0.15, 20  # a trip is of one of the 20 largest units under this share of demand
QUIET = {"engine": "ensemble", "workers": 1, "progress": False, "extremes": False}
LOAD_MIX = {name: ("Loads", name, "all") for name in ("power", "current")}


def files_of(name):
    if "/" in name:
        return name, None
    folder = Path(os.environ["UQLIB_REFERENCE_DATA"], "grids", name)
    return tuple(next(p for p in folder.iterdir() if p.suffix.lower() == kind) for kind in (".raw", ".dyr"))


@cache
def described(name):
    """The case, and its synchronous machines in service, with their model and their output."""
    case = uq.describe_case(*files_of(name))
    kinds = [kind for kind in case.models if kind.startswith("GEN")]
    machines = pd.concat(case[kind].query("u == 1").assign(model=kind) for kind in kinds)
    dispatch = pd.concat([case["PV"], case["Slack"]]).p0
    return case, machines.assign(output=dispatch[machines.gen].to_numpy() * machines.gammap)


def model(name, inputs, outputs, event, **settings):
    path, dynamics = files_of(name)
    return uq.GridModel(path, inputs, outputs, dynamics=dynamics, events=[event], **settings)


def large_units(name):
    case, machines = described(name)
    limit = max(LARGEST_LOSS * case["PQ"].query("u == 1").p0.sum(), machines.output.min())
    return machines[(machines.output > 0) & (machines.output <= limit)].nlargest(CANDIDATES, "output")


def stacked(run, name, keys):
    return np.stack([run[f"{name} {key}"] for key in keys], axis=-1)


def simulate_trips(name):
    """Trips at 2 s, each under loads of constant impedance and under two random mixes of the three kinds."""
    (case, machines), generator = described(name), np.random.default_rng(0)
    loads = case["PQ"].query("u == 1 and p0 > 0").groupby("bus").p0.sum()
    places = generator.choice(loads.index, PLACES, p=loads / loads.sum()).tolist()
    units, runs = large_units(name), []
    units = units.sample(min(TRIPS, len(units)), random_state=generator)
    outputs = {"frequency": uq.Frequency()} | {f"{x} {bus}": ("Bus", x, bus) for x in "av" for bus in places}
    outputs |= {f"Pe {idx}": (kind, "Pe", idx) for idx, kind in units.model.items()}
    for idx, unit in units.iterrows():
        mixes = np.vstack([[0, 0], generator.dirichlet([1, 1, 1], 2)[:, :2]])
        grid = model(name, LOAD_MIX, outputs, uq.GeneratorTrip((unit.model, idx), 2.0), t_end=12, step=1 / 60)
        run = grid.simulate(mixes, **QUIET)
        signals = {x: (("sample", "time", "place"), stacked(run, x, places)) for x in "av"}
        totals = {
            "frequency": run.frequency,
            "ok": run.status == "ok",
            "exponent": ("sample", 2 - mixes @ [2, 1]),
            "loss": case.mva * run[f"Pe {idx}"].isel(time=0, drop=True),  # MW
            "energy": case.mva * (machines.M.sum() - unit.M) / 2,  # MW s
        }
        runs.append(xr.Dataset(signals | totals))
    trips = xr.concat(runs, "sample", data_vars="all").drop_vars("sample").drop_attrs()
    return trips.assign(demand=case.mva * loads.sum(), switchings=("switching", [2.0]))


def disturbance(name, kind):
    """A fault at the bus with most branches, or a trip of the most loaded meshed line or of a large unit."""
    case, machines = described(name)
    lines = case["Line"].query("u == 1")
    degree = pd.concat([lines.bus1, lines.bus2]).value_counts(sort=False)
    unit = large_units(name).iloc[len(large_units(name)) // 2]
    if kind == "generator":
        return uq.GeneratorTrip((unit.model, unit.name), 1.013)
    if kind == "fault":
        bus = degree.drop(machines.bus, errors="ignore").idxmax()
        return uq.BusFault(bus, 1.006, 1.089, 1 / machines.output.nlargest(MACHINES).sum())
    angle = case["Bus"].a0
    flow = np.abs(angle[lines.bus1].to_numpy() - angle[lines.bus2].to_numpy()) / lines.x
    meshed = (degree[lines.bus1].to_numpy() > 2) & (degree[lines.bus2].to_numpy() > 2) & (lines.x > 1e-3)
    return uq.LineTrip(flow[meshed].idxmax(), 1.0)


def simulate_machines(name, kind):
    """8 s of the round-rotor machines whose power moves most, 120 frames a second, on the system's base."""
    event, machines = disturbance(name, kind), described(name)[1].query("model == 'GENROU' and output > 0")
    outputs = {"frequency": uq.Frequency()}
    for idx, bus in machines.bus.items():
        outputs |= {f"{x} {idx}": ("GENROU", x, idx) for x in ("delta", "omega", "Pe", "Qe")}
        outputs |= {f"{x} {idx}": ("Bus", x, bus) for x in "av"}
    run = model(name, {}, outputs, event, t_end=8, step=1 / 120).simulate([[]], **QUIET).isel(sample=0)
    names = ("delta", "omega", "Pe", "Qe", "a", "v")
    signals = {x: (("time", "machine"), stacked(run, x, machines.index)) for x in names}
    data = {x: ("machine", machines[x].to_numpy(float)) for x in (*Q_AXIS, "M", "Sn")}
    switchings = [event.start, event.clear] if kind == "fault" else [event.time]
    totals = {"frequency": ("time", run.frequency.values), "switchings": ("switching", switchings)}
    found = xr.Dataset(signals | data | totals | {"ok": run.status.item() == "ok"}, {"time": run.time.values})
    movement = (found.Pe.max("time") - found.Pe.min("time")) / found.Sn
    stays = machines.index != (event.machine[1] if kind == "generator" else None)
    return found.isel(machine=[k for k in np.argsort(-movement.values) if stays[k]][:MACHINES])


def stored(name, kind):
    """`kind` is "trips" for a whole system's records, or else "fault", "line" or "generator"."""
    path = FOLDER / f"{Path(name).stem} {kind}.nc"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        run = simulate_trips(name) if kind == "trips" else simulate_machines(name, kind)
        run.to_netcdf(path, engine="scipy")
    return xr.load_dataset(path, engine="scipy")
