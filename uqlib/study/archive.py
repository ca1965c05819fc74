"""Results on disk: a NumPy archive with a JSON header, described in docs/propagate.md."""

import os
from typing import Any

import numpy as np

from uqlib.inputs.archive import read_archive, write_archive
from uqlib.study.population import Population, Survey
from uqlib.study.response import Response
from uqlib.study.result import Result
from uqlib.study.runs import Runs, Simulator

FORMAT, VERSION = "uqlib result", 1
RESPONSE = ("values", "offset", "modes", "scores", "residuals")


def save_result(result: Result, path: str | os.PathLike) -> None:
    survey, population, runs = result._survey, result._survey.population, result.runs
    header: dict[str, Any] = {"method": result.method, "layout": runs.layout}
    header |= {"inputs": runs.input_names, "outputs": result.output_names, "seed": population.seed}
    header |= {"observed": population.observed, "independent": population.independent}
    arrays: dict[str, Any] = {"rows": population.rows, "run_at": survey.run_at, "chance": survey.chance}
    arrays |= {"samples": runs.samples, "status": runs.status, "time": runs.time}
    for k, (name, response) in enumerate(result._responses.items()):
        arrays |= {f"output.{k}.{part}": getattr(response, part) for part in RESPONSE}
        if result._expansion_moments:
            arrays[f"output.{k}.moments"] = result._expansion_moments[name]
    write_archive(path, FORMAT, VERSION, header, arrays)


def load_result(path: str | os.PathLike, model: Any = None, **keywords: Any) -> Result:
    """Read what `Result.save` wrote. With the `model` (and simulate's keywords), `exceedance` can run it."""
    with read_archive(path, FORMAT, VERSION) as (header, arrays):
        result = _restore(header, dict(arrays))
    if model is not None:
        if list(getattr(model, "input_names", result.input_names)) != result.input_names:
            raise ValueError(
                f"the model has the inputs {model.input_names}, and the result {result.input_names}"
            )
        result._simulator = Simulator(model, result.input_names, keywords)
    return result


def _restore(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Result:
    outputs = {name: f"output.{k}." for k, name in enumerate(header["outputs"])}
    values = {name: arrays[key + "values"] for name, key in outputs.items()}
    runs = Runs(
        arrays["samples"], arrays["status"], values, arrays["time"], header["inputs"], header["layout"]
    )
    population = Population(arrays["rows"], header["observed"], header["independent"], header["seed"])
    survey = Survey(population, runs, arrays["run_at"], arrays["chance"])
    result = Result(survey, method=header["method"])
    for name, key in outputs.items():
        if key + "moments" in arrays:
            result._expansion_moments[name] = arrays[key + "moments"]
    result._responses = {
        name: Response(survey, *(arrays[key + part] for part in RESPONSE)) for name, key in outputs.items()
    }
    return result
