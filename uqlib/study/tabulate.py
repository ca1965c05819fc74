"""The tables of a study's report, gathered from its contingencies."""

import platform
from importlib.metadata import version

import numpy as np
import pandas as pd

from uqlib.grid import GridModel
from uqlib.grid.cache import code_key
from uqlib.inputs.metrics import wasserstein
from uqlib.propagation.intervals import StandardError, tail_of
from uqlib.study.assembly import Study
from uqlib.study.outcome import Outcome
from uqlib.study.selection import drawn_contingencies
from uqlib.study.spec import Separation
from uqlib.version import __version__

LIBRARIES = ("andes", "numba", "numpy", "scipy", "pandas", "torch", "nflows")
POINTS_SHOWN = 1000  # of the data and of its model, in the figure
POINTS_COMPARED = 20_000  # at most, in their distance
MOST_ATTRIBUTED = 15  # of the listed contingencies, beside those drawn, since Shapley effects are slow
EXPLAINED = 3  # of the rows that cannot start for one cause; each takes a run on stock ANDES


def tabulate(study: Study, outcomes: dict[str, Outcome], grid: GridModel | None) -> dict[str, pd.DataFrame]:
    """`grid` is the first contingency's model, if the study made its own runs."""
    ranking = _ranking(study, outcomes)
    ranked = {name: outcomes[name] for name in ranking["contingency"]}
    tables = {"ranking": ranking}
    for table in (
        "insecure",
        "limits",
        "rules",
        "conditions",
        "failures",
        "failed_runs",
        "statistics",
        "accuracy",
    ):
        tables[table] = _stacked({name: outcome.tables[table] for name, outcome in ranked.items()})
    tables["insecure"] = _dated(study, tables["insecure"])
    tables["cannot_start"] = _dated(study, _cannot_start(study, outcomes, grid))
    if len(tables["rules"]):  # points are drawn only for the contingency that crosses each limit most often
        commonest = tables["rules"].loc[tables["rules"].groupby("criterion")["rows crossing"].idxmax()]
        tables["conditions"] = tables["conditions"].merge(commonest[["contingency", "criterion"]])
    generated = {each.name for each in study.contingencies if each.generated}
    listed = [name for name in ranked if name not in generated][:MOST_ATTRIBUTED]
    drawn = drawn_contingencies(ranking, tables["statistics"])
    explained = {*listed, *drawn} or {next(iter(ranked))}  # one at least, for the table's columns
    tables["attribution"] = _stacked(
        {name: ranked[name].attribution() for name in ranked if name in explained}
    )
    return tables | _data_tables(study) | {"record": _record(study, outcomes, grid)}


def _stacked(parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    filled = {name: part for name, part in parts.items() if len(part)}
    if not filled:  # one empty table still gives the columns
        first = next(iter(parts))
        filled = {first: parts[first]}
    return pd.concat(filled, names=["contingency"]).reset_index(0).reset_index(drop=True)


def _ranking(study: Study, outcomes: dict[str, Outcome]) -> pd.DataFrame:
    """By risk or, where contingencies have rates, by how often one strikes at an insecure operating point."""
    table = _stacked({name: outcome.tables["ranking"] for name, outcome in outcomes.items()})
    rates = {each.name: each.rate for each in study.contingencies}
    weights = {name: 1.0 if rate is None else rate for name, rate in rates.items()}
    weighted = table["risk"] * table["contingency"].map(weights)
    if None not in rates.values():
        after_risk = list(table).index("risk high") + 1
        table.insert(after_risk, "rate per year", table["contingency"].map(rates))
        table.insert(after_risk + 1, "insecure per year", weighted)
    table = table.loc[weighted.sort_values(ascending=False, kind="stable").index].reset_index(drop=True)
    rows = table.to_dict("records")
    settled = [
        all(_leads(study, outcomes, weights, row, lower) for lower in rows[rank:])
        for rank, row in enumerate(rows[:-1], 1)
    ]
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    # The last has nothing to lead: its place is as sure as that of the one before it.
    return table.assign(settled=[*settled, settled[-1] if settled else True])


def _leads(
    study: Study, outcomes: dict[str, Outcome], weights: dict[str, float], first: dict, second: dict
) -> bool:
    """Whether one's lead over another is beyond its 95% interval, which is paired as they share rows."""
    (a, weight_a), (b, weight_b) = (
        (outcomes[row["contingency"]], weights[row["contingency"]]) for row in (first, second)
    )
    if weight_a * first["risk low"] > weight_b * second["risk high"]:
        return True  # intervals that are apart need no finer test, and most pairs of a long list are so
    lead = weight_a * first["risk"] - weight_b * (second["risk"] + second["unsolved"] + second["undecided"])
    difference = weight_a * a.event.astype(float) - weight_b * b.event
    sampling = study.population.sampling_error(difference, np.ones(len(difference), bool))
    size = np.linalg.norm([sampling.size, weight_a * a.surrogate_error, weight_b * b.surrogate_error])
    low, _ = StandardError(size, sampling.degrees_of_freedom).around(lead, tail_of(0.95, "both"))
    return bool(low > 0)


def _dated(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    observations = study.observations
    times = pd.Series(pd.NaT, range(len(study.data))) if observations.times is None else observations.times
    positions = observations.positions_of(table["row"])
    table.insert(table.columns.get_loc("row") + 1, "time", times.iloc[positions].reset_index(drop=True))
    return table


def _cannot_start(study: Study, outcomes: dict[str, Outcome], grid: GridModel | None) -> pd.DataFrame:
    """Each such row once. Those that ANDES is not asked about take the account of the nearest that it is."""
    table = _stacked({name: outcome.tables["cannot_start"] for name, outcome in outcomes.items()})
    table = table.sort_values(["row", "source"]).groupby("row").tail(1)  # "simulated" comes last
    table = table.drop(columns="contingency").reset_index(drop=True).assign(account="")
    if grid is None:
        return table
    shelf = next(iter(outcomes.values())).shelf
    for _, rows in table.groupby("cause"):
        positions = study.observations.positions_of(rows["row"])
        points, simulated = study.population.points[positions], (rows["source"] == "simulated").to_numpy()
        distances = np.full(len(rows), np.inf)
        for _ in range(min(EXPLAINED, simulated.sum())):
            asked = np.where(simulated, distances, -1).argmax()  # the furthest from those asked about so far
            sample = study.data[grid.input_names].to_numpy()[positions[asked]]
            if (account := shelf.read(name := f"account of row {positions[asked]}")) is None:
                shelf.write(name, account := " ".join(grid.explain(sample).splitlines()[1:]))
            new = np.linalg.norm(points - points[asked], axis=1)
            table.loc[rows.index[new < distances], "account"] = f"As row {rows['row'].iloc[asked]}: {account}"
            table.loc[rows.index[asked], "account"] = account
            distances = np.minimum(distances, new)
    return table


def _data_tables(study: Study) -> dict[str, pd.DataFrame]:
    data, spec, observations = study.data, study.spec, study.observations
    sources: dict[str, tuple[str, str]] = {
        name: (entry.column or name, entry.kind) for name, entry in spec.inputs.items()
    }
    sources |= dict.fromkeys(spec.parameters, ("", "parameter"))
    inputs = pd.DataFrame(
        {"input": name, "column": column, "kind": kind, "unit": study.input_units[name]}
        | data[name].agg(["mean", "std", "min", "max"]).to_dict()
        for name, (column, kind) in sources.items()
    )
    counts = {
        "used": len(data),
        "independent rows that those are worth": round(study.population.effective_rows),
    }
    counts |= {f"left out: {cause}": count for cause, count in observations.left_out.items()}
    counts |= {f"raised to the minimum of {name}": count for name, count in observations.raised.items()}

    models = {"copula": study.input_model if spec.data.model == "copula" else study.fit("copula")}
    if study.input_model:
        models[spec.data.model] = study.input_model
    points = {"data": data.sample(min(len(data), POINTS_SHOWN), random_state=spec.run.seed).to_numpy()}
    scores, scale = [], data.std().replace(0, 1).to_numpy()
    for kind, model in models.items():
        assert model is not None
        draws = model.sample(int(np.clip(len(data), POINTS_SHOWN, POINTS_COMPARED)), spec.run.seed)
        points[kind] = draws[: len(points["data"])]
        distance = wasserstein(draws / scale, data.to_numpy() / scale, seed=spec.run.seed, sliced=True)
        scores.append((kind, *distance, kind == spec.data.model))
    drawn = (pd.DataFrame(rows, columns=study.headings).assign(source=kind) for kind, rows in points.items())
    return {
        "inputs": inputs,
        "rows": pd.DataFrame(counts.items(), columns=["rows", "count"]),
        "fit": pd.DataFrame(scores, columns=["model", "distance", "floor", "used for statistics"]),
        "points": pd.concat(drawn, ignore_index=True),
    }


def _record(study: Study, outcomes: dict[str, Outcome], grid: GridModel | None) -> pd.DataFrame:
    run, remarks = study.spec.run, list(study.observations.remarks)
    if grid:
        remarks += [f"Accepted change to the case: {text}" for text in grid.accepted]
        # A separation records every machine, but leaves out one that trips.
        separates = any(isinstance(output, Separation) for output in study.spec.outputs.values())
        remarks += [note for note in grid.notes if not (separates and note.startswith("tripped machine"))]
    remarks += [note for outcome in outcomes.values() for note in outcome.engines.values() if note]
    for name, outcome in outcomes.items():
        if run.tolerance and not (error := outcome.result.error) <= run.tolerance:
            remarks.append(f"The tolerance was not met within the budget: an error of {name} is {error:.2g}.")
    versions = {
        "uqlib": __version__,
        "simulation code": code_key(),
        "Python": platform.python_version(),
    }
    versions |= {name: version(name) for name in LIBRARIES}
    settings = {key: getattr(run, key) for key in ("seed", "budget", "limit_runs")}
    if (times := study.observations.times) is not None and times.dtype.kind == "M":
        settings |= {"first time": times.min(), "last time": times.max()}
        settings["hours between times"] = study.observations.hours_between_times
        settings["hours per row"] = study.observations.hours_per_row

    rows = [("remark", "", remark) for remark in dict.fromkeys(remarks)]
    rows += [("setting", key, "by size" if value is None else str(value)) for key, value in settings.items()]
    rows += [("version", name, number) for name, number in versions.items()]
    rows += [("SHA-256", name, checksum) for name, checksum in study.hashes.items()]
    for name, outcome in outcomes.items():
        rows.append(
            ("engine", name, " and ".join(sorted(outcome.engines, reverse=True)) or "another simulator")
        )
    rows += [("study file", study.path.name, study.text)]
    return pd.DataFrame(rows, columns=["kind", "name", "value"])
