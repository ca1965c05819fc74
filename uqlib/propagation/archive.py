"""Results on disk: a NumPy archive with a JSON header, described in docs/propagate.md."""

import os
from typing import Any

import numpy as np

from uqlib.archive import read_archive, write_archive
from uqlib.propagation.evidence import Evidence
from uqlib.propagation.fits import Fits
from uqlib.propagation.latent import LatentFit
from uqlib.propagation.population import Population
from uqlib.propagation.response import Response
from uqlib.propagation.runs import Runs

FORMAT, VERSION = "uqlib result", 3
FIT = ("offset", "modes", "scores", "residuals")
EXTREMES = ("lowest", "highest")


def write_result(path: str | os.PathLike, method: str, fits: Fits, latent: LatentFit | None) -> None:
    """Of the outputs' fits, those that have been made."""
    evidence, population, runs = fits.evidence, fits.evidence.population, fits.evidence.runs
    header: dict[str, Any] = {"method": method, "layout": runs.layout, "seed": population.seed}
    header |= {"inputs": runs.input_names, "outputs": list(runs.values), "units": runs.units}
    header |= {
        "observed": population.observed,
        "independent": population.unordered,
        "stated": population.stated,
    }
    arrays: dict[str, Any] = {"rows": population.rows, "nodes": population.nodes}
    arrays |= {"run_at": evidence.run_at, "chance": evidence.not_ok}
    arrays |= {"samples": runs.samples, "status": runs.status, "time": runs.time}
    for k, name in enumerate(runs.values):
        parts: dict[str, Any] = {"values": runs.values[name]}
        for side in EXTREMES:
            if (extremes := getattr(runs, side).get(name)) is not None:
                differs = _differs(extremes, runs.values[name])
                parts |= {side: extremes[differs], f"{side}_differs": np.packbits(differs)}
        if (response := fits.responses.get(name)) and evidence.predicted.any():  # else nothing was fitted
            parts |= {part: getattr(response, part) for part in (*FIT, "control")}
        if latent:
            parts |= {"moments": latent.moments[name], "held_out_error": latent.held_out_error[name]}
        arrays |= {f"output.{k}.{part}": array for part, array in parts.items()}
    write_archive(path, FORMAT, VERSION, header, {key: a for key, a in arrays.items() if a is not None})


def _differs(extremes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """An extreme is mostly the value itself: it differs only where a step had instants within it."""
    return (extremes != values) & ~(np.isnan(extremes) & np.isnan(values))


def _whole(values: np.ndarray, packed: np.ndarray, differing: np.ndarray) -> np.ndarray:
    extremes = values.copy()
    extremes[np.unpackbits(packed, count=values.size).reshape(values.shape).astype(bool)] = differing
    return extremes


def read_result(path: str | os.PathLike) -> tuple[Fits, LatentFit | None]:
    """Each version only adds entries to the one before, so one reader serves both."""
    with read_archive(path, FORMAT, VERSION) as (header, arrays):

        def by_output(part: str) -> dict[str, np.ndarray]:
            keys = {name: f"output.{k}.{part}" for k, name in enumerate(header["outputs"])}
            return {name: arrays[key] for name, key in keys.items() if key in arrays or part == "values"}

        def extremes(side: str) -> dict[str, np.ndarray]:
            stored, masks = by_output(side), by_output(f"{side}_differs")
            return stored | {name: _whole(values[name], mask, stored[name]) for name, mask in masks.items()}

        values = by_output("values")
        runs = Runs(
            arrays["samples"],
            arrays["status"],
            values,
            arrays["time"],
            header["inputs"],
            header["layout"],
            header.get("units", {}),
            extremes("lowest"),
            extremes("highest"),
        )
        population = Population(
            arrays["rows"],
            header["observed"],
            header["independent"],
            header["seed"],
            header.get("stated", False),
            arrays.get("nodes"),
        )
        evidence = Evidence(population, runs, arrays["run_at"], arrays["chance"])
        offsets, modes, scores, residuals = map(by_output, FIT)
        controls = by_output("control")
        responses = {
            name: Response(
                evidence, values[name], offset, modes[name], scores[name], residuals[name], controls.get(name)
            )
            for name, offset in offsets.items()
        }
        latent = None
        if moments := by_output("moments"):
            errors = by_output("held_out_error")
            latent = LatentFit(
                header["method"], moments, {name: float(errors.get(name, np.nan)) for name in moments}
            )
        return Fits(evidence, responses), latent
