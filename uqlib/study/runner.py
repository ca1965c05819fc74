"""A study file, run from its data to its report."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from uqlib.grid.cache import code_key
from uqlib.grid.job import digest
from uqlib.propagation.evidence import Evidence
from uqlib.propagation.fits import Fits
from uqlib.propagation.runs import Simulator
from uqlib.study.assembly import Study, in_toml
from uqlib.study.caps import find_caps
from uqlib.study.exchange import read_runs
from uqlib.study.findings import Findings
from uqlib.study.outcome import Outcome
from uqlib.study.outputs import ReducedModel
from uqlib.study.screening import Screen, simulate_every_row, simulates_every_row, spread_runs
from uqlib.study.shelf import Shelf
from uqlib.study.tabulate import tabulate
from uqlib.threads import one_thread
from uqlib.version import __version__
lazy from uqlib.study.page import write_report  # the notebook tools take a second to load

STORE = "uqlib-store"
SOURCES = ("**/*.py", "../propagation/*.py", "../study/*.py")  # of an outcome, from the simulator's folder
STORED_VALUES = 2e7  # about 500 MB with their extremes. Past that, the store keeps outcomes in place of runs


@one_thread()
def run_study(
    path: str | Path,
    *,
    runs: str | Path | None = None,
    executor: Any = None,
    report: bool = True,
    progress: bool = True,
) -> Findings:
    """Run a TOML study file, and write its tables and its HTML report to the study's results folder.

    Finished simulations are stored, so the same call goes on after an interruption. `runs` names a folder of
    another simulator's results, made from `export_design`. `executor` replaces the file's scheduler.
    """

    def say(message: str) -> None:
        if progress:
            print(message, file=sys.stderr, flush=True)

    study = Study(path, simulated=runs is None)
    run, left_out = study.spec.run, sum(study.observations.left_out.values())
    grids = study.models() if runs is None else {}
    returned = {} if runs is None else read_runs(study, Path(runs))
    (study.results / "results").mkdir(parents=True, exist_ok=True)  # fail now if it cannot be written
    say(f"{len(study.data):,} rows of data; {left_out:,} left out")

    models = {name: ReducedModel(grid, study.outputs, list(study.data)) for name, grid in grids.items()}
    with ExitStack() as stack:
        if executor is None and run.scheduler and models:
            executor = stack.enter_context(_connect(run.scheduler))
        options: dict[str, Any] = {"engine": run.engine, "progress": progress}
        options |= {"workers": run.workers} if executor is None else {"executor": executor}
        outcomes = _simulate(study, models, options, say) if models else {}
        if returned:
            for contingency in study.contingencies:
                evidence = Evidence.of(study.population, study.outputs.reduce(returned[contingency.name]))
                outcomes[contingency.name] = Outcome.of(study, contingency, Fits(evidence), None)
        say("Working out statistics")
        tables = tabulate(study, outcomes, next(iter(grids.values()), None))
        tables["cannot_start"]["account"] = tables["cannot_start"]["account"].map(in_toml)
        shelves = [outcome.shelf for outcome in outcomes.values()]
        tables["caps"] = Shelf(
            shelves[0].folder, repr([study.spec.caps, *(each.key for each in shelves)])
        ).table("caps", lambda: find_caps(study, tables, outcomes, models, options))

    results = {name: outcome.result for name, outcome in outcomes.items()}
    findings = Findings(study.spec.title or study.path.stem, study.results, tables, results)
    findings.save()
    for contingency in study.contingencies:
        results[contingency.name].save(study.results / "results" / f"{contingency.label}.npz")
    if report:
        say("Writing the report")
        write_report(findings)
    return findings


def _simulate(
    study: Study, models: dict[str, ReducedModel], options: dict[str, Any], say: Callable[[str], None]
) -> dict[str, Outcome]:
    run, first = study.spec.run, next(iter(models.values()))
    store = study.beside(STORE if run.store is True else run.store) if run.store else None
    every_row = simulates_every_row(study, first, options)
    runs = len(study.data) if every_row else spread_runs(run)
    few = runs * len(first.grid.output_names) * len(first.grid.time) * len(models) <= STORED_VALUES
    stores_outcomes = store and not few
    simulating = options | {"cache": store if few else None}
    kept_options = {key: value for key, value in simulating.items() if key != "executor"}  # it may be closed

    screen, outcomes = Screen(study, first, options), {}
    for number, contingency in enumerate(study.contingencies, 1):
        say(f"Contingency {number} of {len(models)}: {contingency.name}")
        model = models[contingency.name]
        simulator = Simulator(model, model.input_names, kept_options, list(study.outputs.shown))
        shelf = Shelf(store / "outcomes", _key(study, model)) if store else Shelf()
        outcome = Outcome.stored(study, shelf, simulator) if stores_outcomes else None
        if outcome is None:
            fits = (
                simulate_every_row(study, model, simulating) if every_row else screen.run(model, simulating)
            )
            outcome = Outcome.of(study, contingency, fits, simulator)
            if stores_outcomes:
                outcome.store(shelf)
        outcomes[contingency.name] = replace(outcome, shelf=shelf)
    return outcomes


def _key(study: Study, model: ReducedModel) -> str:
    """A hash of all that a contingency's outcome depends on."""
    spec, run = study.spec, study.spec.run
    settings = run.budget, run.tolerance, run.limit_runs, run.seed, run.engine
    parts = spec.grid, spec.data, spec.inputs, spec.parameters, spec.outputs, spec.limits, settings
    versions = f"{__version__} {code_key(SOURCES)} {model.grid.job.key}"
    return digest(repr(parts).encode(), versions.encode(), study.hashes[spec.data.file].encode())


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('A scheduler needs Dask: pip install "dask[distributed]".') from None
    return Client(address, set_as_default=False)
