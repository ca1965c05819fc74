"""What is known of every row before any contingency: its inputs, the units that are on, its power flow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from uqlib.grid import GridModel, Status
from uqlib.propagation.runs import OK
from uqlib.study.assembly import Study

CANNOT_START = (Status.NO_POWER_FLOW.label, Status.INITIALISATION_FAILED.label)

# These are chosen.
COMPONENTS = 4  # of the units that are on, and as many of the outputs before any event
SKETCH = 64  # random sums of more columns than this, which keep their leading components in bounded memory
ROWS_AT_ONCE = 4096
ROUNDING = 1e-7  # of the largest column: a component that varies less is the solver's noise


@dataclass(frozen=True, eq=False)
class Survey:
    """For each row, standardised `features`; and in `starts`, why it cannot start, or else "ok".

    Unless it is `solved`, no power flow was run, and every row is taken to start.
    """

    features: np.ndarray
    starts: np.ndarray
    solved: bool

    @classmethod
    def of(cls, study: Study, options: dict[str, Any], solved: bool) -> Survey:
        grid, rows = study.undisturbed(), pd.DataFrame(study.population.rows, columns=list(study.data))
        switches = [name == "u" for _, name, _ in grid.job.parameters]
        blocks = (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))
        commitment = np.vstack([_sketched(grid.parameter_values(block)[:, switches]) for block in blocks])
        features, starts = [study.population.points, _components(commitment)], np.full(len(rows), OK)
        if solved:
            starts, state, extremes = _before_any_event(study, grid, rows, options)
            features += [_components(_filled(state)), _filled(extremes)]
        return cls(standardised(np.hstack(features)), starts, solved)


def _before_any_event(
    study: Study, grid: GridModel, rows: pd.DataFrame, options: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's start, a sketch of its recorded outputs, and the lowest and highest of many voltages."""
    groups, batches = [study.outputs.members[name] for name in study.outputs.many_voltages], []
    for batch in grid.stream(rows, extremes=False, **options):
        first = {name: batch.variables[name].values[:, 0] for name in grid.output_names}
        ends = [end([first[name] for name in group], axis=0) for group in groups for end in (np.min, np.max)]
        status, extremes = batch["status"].to_numpy(), np.reshape(ends, (len(ends), batch.sizes["sample"])).T
        starts = np.where(np.isin(status, CANNOT_START), status, OK)
        batches.append(
            (batch["sample"].to_numpy(), starts, _sketched(np.column_stack(list(first.values()))), extremes)
        )
    positions, starts, state, extremes = map(np.concatenate, zip(*batches, strict=True))
    order = np.argsort(positions)
    return starts[order], state[order], extremes[order]


def _sketched(columns: np.ndarray) -> np.ndarray:
    if columns.shape[1] <= SKETCH:
        return columns
    weights = np.random.default_rng(0).standard_normal((columns.shape[1], SKETCH))
    return np.einsum("rc,cs->rs", columns, weights)  # BLAS would round by the batch's size


def _filled(columns: np.ndarray) -> np.ndarray:
    """With the others' mean in the rows that cannot start."""
    known = np.isfinite(columns).all(1, keepdims=True)
    return np.where(known, columns, columns.sum(0, where=known) / max(1, known.sum()))


def _components(columns: np.ndarray) -> np.ndarray:
    """The leading principal components."""
    centred = columns - columns.mean(0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    real = variances > (ROUNDING * np.abs(columns).max(initial=0)) ** 2
    return centred @ directions[:, real][:, -COMPONENTS:]


def standardised(columns: np.ndarray) -> np.ndarray:
    """Without those that are constant."""
    columns = columns[:, columns.std(0) > ROUNDING * np.abs(columns).max(0)]
    return (columns - columns.mean(0)) / columns.std(0)
