"""Reference statistics: many real simulations of a known input law, kept in data/references."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from uqlib.chaos import Nirmse, nirmse
from uqlib.choices import require_known
from uqlib.files import write_text
from uqlib.grid import GridModel
from uqlib.inputs.synthetic import Law, bimodal_law, copula_law, weather_law
from uqlib.report.grids import gb, ieee14
from uqlib.report.settings import project_root

VERSION = 1
SCRAMBLES = 8
FIRST_SEED = 1_000_000  # far from the notebooks' seeds, so that no design shares the reference's points
PROBES = 3  # runs kept whole, to be simulated again
PROBE_TOLERANCE = 1e-4  # rad: above the solver's tolerance, and far below any change of set-up

# Each reference's grid, input law and number of Sobol points per scramble.
STUDIES: dict[str, tuple[Callable[[], GridModel], Callable[[], Law], int]] = {
    "ieee14_copula": (ieee14, copula_law, 2048),
    "ieee14_bimodal": (ieee14, bimodal_law, 2048),
    **{f"gb_{sites}": (partial(gb, sites), partial(weather_law, sites), 256) for sites in (6, 12, 18)},
}


@dataclass(frozen=True, eq=False)
class Reference:
    """One output's mean and standard deviation over time. `standard_error` is theirs, as an NIRMSE."""

    time: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    standard_error: float
    runs: int

    def error(self, mean: ArrayLike, std: ArrayLike) -> Nirmse:
        """The NIRMSE of an estimate against this reference."""
        return nirmse(mean, std, self.mean, self.std)


def simulate_all(grid: GridModel, samples: np.ndarray, **keywords: Any) -> xr.Dataset:
    """`grid.simulate`, quietly, for studies whose statistics hold only if every run succeeds."""
    keywords.setdefault("progress", False)
    runs = grid.simulate(samples, **keywords)
    failed = np.flatnonzero(runs["status"] != "ok")
    if failed.size:
        cause, inputs = runs["status"].values[failed[0]], samples[failed[0]].round(3)
        raise RuntimeError(f"{failed.size} of {len(samples)} runs failed; the first ({cause}) at {inputs}")
    return runs


def load_reference(name: str, grid: GridModel, law: Law, output: str = "angle") -> Reference:
    """A stored reference, after checking that this grid and this law still give its first few runs."""
    stored = json.loads(_path(name).read_text(encoding="utf-8"))
    if stored["version"] != VERSION:
        raise ValueError(f"reference {name} has format {stored['version']}, and this uqlib reads {VERSION}")
    require_known(output, stored["outputs"], f"output of reference {name}")
    entry, probes = stored["outputs"][output], law.sobol(stored["points"], FIRST_SEED)[:PROBES]
    again, before = simulate_all(grid, probes)[output].values, np.array(entry["probes"])
    gap = np.abs(again - before).max() if again.shape == before.shape else np.inf
    if not gap <= PROBE_TOLERANCE:
        raise AssertionError(
            f"reference {name} is stale: its runs, simulated again, differ by {gap:.2g}. If the grid, the "
            f"law or the engine was meant to change, run: make references ONLY={name}"
        )
    mean, std, runs = np.array(entry["mean"]), np.array(entry["std"]), stored["scrambles"] * stored["points"]
    return Reference(np.asarray(grid.time), mean, std, entry["standard_error"], runs)


def compute_reference(grid: GridModel, law: Law, points: int, **keywords: Any) -> dict[str, Any]:
    """A reference file's content. Independent scrambles of the Sobol points give its standard error."""
    samples = np.concatenate([law.sobol(points, FIRST_SEED + scramble) for scramble in range(SCRAMBLES)])
    runs, outputs = simulate_all(grid, samples, **keywords), {}
    for output in grid.output_names:
        values = runs[output].values
        mean, std = values.mean(axis=0), values.std(axis=0)
        errors = [
            nirmse(part.mean(axis=0), part.std(axis=0), mean, std) for part in np.split(values, SCRAMBLES)
        ]
        outputs[output] = {
            "standard_error": float(np.sqrt(np.mean([error.total**2 for error in errors]) / (SCRAMBLES - 1))),
            "mean": mean.round(9).tolist(),
            "std": std.round(9).tolist(),
            "probes": values[:PROBES].round(7).tolist(),
        }
    return {"version": VERSION, "scrambles": SCRAMBLES, "points": points, "outputs": outputs}


def save_reference(name: str, content: dict[str, Any]) -> None:
    write_text(json.dumps(content, separators=(",", ":")) + "\n", _path(name))


def _path(name: str) -> Path:
    require_known(name, STUDIES, "reference")
    return project_root() / "data" / "references" / f"{name}.json"
