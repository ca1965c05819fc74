"""The paper's advice as a function: of the flows that fit about as well as the best, take the smoothest."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqlib.inputs.fitting import fit_flow
from uqlib.inputs.metrics import msi
from uqlib.inputs.model import InputModel
from uqlib.inputs.rows import as_observations, held_out_blocks
from uqlib.threads import one_thread

CANDIDATES = ({"kind": "copula"}, {"bins": 4}, {"bins": 8}, {"kind": "maf"}, {"kind": "nice"})
BATCHES = 8  # runs of consecutive rows in the batch-means standard error; a choice


@one_thread()
def compare_models(models: Mapping[str, InputModel], held_out: Any, tolerance: float = 0.01) -> pd.DataFrame:
    """Fit and smoothness of each model, on rows that none of them has seen, in time order.

    A model "fits" if its shortfall from the best mean log density is within `tolerance` plus one
    standard error. The error comes from runs of consecutive rows, so it allows for autocorrelation. The
    "chosen" model is the one that fits with the lowest MSI, standardised so that units do not decide.
    """
    if not models or not tolerance >= 0:
        raise ValueError("at least one model and a tolerance of 0 or more are needed")
    log_prob = np.array([model.log_prob(held_out) for model in models.values()])
    possible = np.isfinite(log_prob).any(axis=0)  # a row outside every model's bounds favours none
    log_prob = log_prob[:, possible]
    if log_prob.shape[1] < 2 or not np.isfinite(log_prob).all(axis=1).any():
        raise ValueError("too few held-out rows lie within the models' bounds to compare them")
    mean = log_prob.mean(axis=1)
    runs = np.array_split(log_prob[mean.argmax()] - log_prob, min(BATCHES, log_prob.shape[1]), axis=1)
    shortfalls = pd.DataFrame([run.mean(axis=1) for run in runs]).replace(np.inf, np.nan)
    table = pd.DataFrame({"log density": mean, "shortfall": mean.max() - mean}, index=list(models))
    table["standard error"] = shortfalls.sem().to_numpy()
    table["standardised MSI"] = [msi(model, standardise=True).value for model in models.values()]
    table["fits"] = table["shortfall"] <= tolerance + table["standard error"]
    table["chosen"] = table.index == table.loc[table["fits"], "standardised MSI"].idxmin()
    return table


@one_thread()
def smoothest_flow(
    data: Any,
    candidates: Sequence[Mapping[str, Any]] = CANDIDATES,
    *,
    bounds: Any = None,
    tolerance: float = 0.01,
    seed: int = 0,
) -> InputModel:
    """Fit each candidate (keywords of fit_flow), and return the one that compare_models chooses.

    The candidates are fitted without the blocks of rows that judge them, and the winner again on all rows.
    The table is kept as its `comparison`. The copula is a default candidate, as the flow with no layers.
    """
    if not all(isinstance(keywords, Mapping) for keywords in candidates):
        raise ValueError(f"candidates must be dictionaries of fit_flow's keywords, not {candidates!r}")
    values, names = as_observations(data)
    held_out = held_out_blocks(values, seed=seed + 1).ravel()
    training = np.delete(values, held_out, axis=0)

    def fit(rows: np.ndarray, keywords: Mapping[str, Any]) -> InputModel:
        named = pd.DataFrame(rows, columns=names) if names else rows
        return fit_flow(named, **{"bounds": bounds, "seed": seed, **keywords})

    labelled = {", ".join(f"{k}={v}" for k, v in each.items()) or "default": each for each in candidates}
    models = {label: fit(training, keywords) for label, keywords in labelled.items()}
    table = compare_models(models, values[held_out], tolerance)
    chosen = fit(values, labelled[table["chosen"].idxmax()])
    chosen.comparison = table
    return chosen
