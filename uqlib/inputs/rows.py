"""Checks on rows of observations, and the split that keeps held-out rows apart from their neighbours."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import fft

from uqlib.choices import match_columns

MAX_ROWS = 10_000_000
MAX_INPUTS = 200
MAX_VALUES = 50_000_000
MIN_ROWS = 20
CORRELATED_ROWS = 100_000  # the most that are read for a correlation time; chosen for speed
HELD_OUT_SHARE = 0.15  # a customary share; the next three lines are chosen, not derived
BLOCK_TIMES, MIN_BLOCKS = 5, 4  # a held-out block's length in correlation times, and the fewest blocks
FADED = 0.05  # autocorrelations are summed up to the first lag that falls below this
FADING_DROP, FADING_LAGS = 0.15, 50  # persistence in time drops by this much within 1/50 of the record


def as_points(points: Any, dim: int, names: list[str] | None = None) -> np.ndarray:
    """Finite floats of shape (n, dim). A DataFrame's columns are found by name where names are known."""
    if isinstance(points, pd.DataFrame):
        points = (points.iloc[:, match_columns(points.columns, names)] if names else points).to_numpy()
    points = np.ma.asarray(points)
    if points.dtype.kind in "cmM":
        raise ValueError(f"inputs must be real numbers, not {points.dtype}")
    if points.dtype == object:
        points = np.ma.where(pd.isna(points.data), np.nan, points)
    values = np.asarray(points.astype(float, copy=False).filled(np.nan))
    if values.ndim != 2 or values.shape[1] != dim:
        raise ValueError(f"expected one row per point, of shape (n, {dim}), but got {values.shape}")
    if not (finite := np.isfinite(values)).all():
        row, column = np.argwhere(~finite)[0]
        raise ValueError(
            f"missing or infinite values in {(~finite).any(axis=1).sum()} of {len(values)} rows, first in "
            f"row {row} of column {names[column] if names else column}; drop or fill those rows"
        )
    return values


def as_observations(data: Any) -> tuple[np.ndarray, list[str] | None]:
    """The (N, M) values of an array or a DataFrame that is fit to learn from, and its column names if any."""
    shape = np.shape(data)
    if len(shape) not in (1, 2) or 0 in shape:
        raise ValueError(f"data must have one row per observation and a column per input, not shape {shape}")
    rows, dim = shape[0], shape[1] if len(shape) == 2 else 1
    if rows < max(MIN_ROWS, dim + 2):
        raise ValueError(
            f"{rows} rows are too few for {dim} inputs: at least {max(MIN_ROWS, dim + 2)} are needed, "
            "one row per observation"
        )
    if rows > MAX_ROWS or dim > MAX_INPUTS or rows * dim > MAX_VALUES:
        raise ValueError(
            f"data of {rows:,} rows and {dim:,} inputs is past the limit of {MAX_ROWS:,} rows, "
            f"{MAX_INPUTS} inputs or {MAX_VALUES:,} values"
        )
    if not isinstance(data, pd.DataFrame):
        return as_points(np.reshape(data, (rows, dim)), dim), None
    names = [str(name) for name in data.columns]
    if len(set(names)) < dim:
        raise ValueError(f"column names must differ from each other, but they are {names}")
    if text := [name for name, kind in data.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
        raise ValueError(f"the columns {text} are not numeric; keep only the inputs' columns")
    return as_points(data, dim, names), names


def as_bounds(bounds: Any, values: np.ndarray, names: list[str] | None) -> np.ndarray:
    """(M, 2) limits that hold the data, from one pair for all, a pair per input, or pairs by column name."""
    labels: list = names or list(range(values.shape[1]))
    if isinstance(bounds, Mapping):
        bounds = {str(name) if names else name: pair for name, pair in bounds.items()}
        if unknown := [name for name in bounds if name not in labels]:
            raise ValueError(f"bounds name the unknown columns {unknown}; valid columns are {labels}")
        bounds = [bounds.get(label, (None, None)) for label in labels]
    try:
        limits = np.array((None, None) if bounds is None else bounds, dtype=float)
    except TypeError, ValueError:
        limits = np.empty(0)
    if limits.shape not in ((2,), (len(labels), 2)):
        raise ValueError(f"bounds must be one (low, high) pair or {len(labels)} of them, not {bounds!r}")
    limits = np.broadcast_to(np.where(np.isnan(limits), [-np.inf, np.inf], limits), (len(labels), 2))
    with np.errstate(over="ignore"):  # single precision may have rounded a value on a bound to just past it
        rounded = limits.astype(np.float32)
    extremes = np.column_stack([values.min(0), values.max(0)])
    limits = np.where((extremes == rounded) & ((extremes - limits) * [-1, 1] > 0), extremes, limits)
    for label, column, (low, high) in zip(labels, values.T, limits, strict=True):
        if outside := np.count_nonzero((column < low) | (column > high)):
            raise ValueError(
                f"column {label} runs from {column.min():g} to {column.max():g}, with {outside} values "
                f"outside its bounds ({low:g}, {high:g}); check the units, widen the bounds or clip the data"
            )
    return limits


def correlation_time(values: np.ndarray) -> float:
    """How many consecutive rows are worth one independent row, in the most persistent column."""
    longest, is_sorted, fades = 1.0, False, False
    for column in values[:CORRELATED_ROWS].T:
        steps = np.diff(column)
        if steps.min() >= 0 or steps.max() <= 0:
            is_sorted |= bool(np.count_nonzero(steps) >= MIN_ROWS - 1)
            continue
        ranks = pd.Series(column).rank().to_numpy() - (len(column) + 1) / 2
        power = np.abs(fft.rfft(ranks, 2 * fft.next_fast_len(len(ranks)))) ** 2
        correlation = fft.irfft(power)[: len(ranks)] / (ranks @ ranks)
        longest = max(longest, 2 * correlation[: np.argmax(correlation < FADED)].sum() - 1)
        fades |= bool(correlation[1] - correlation[2 + len(ranks) // FADING_LAGS] > FADING_DROP)
    # Sorting by one column gives the others a trend, which unlike persistence in time does not soon fade.
    return 1.0 if is_sorted and not fades else longest


def held_out_blocks(
    values: np.ndarray, share: float = HELD_OUT_SHARE, seed: int = 0, block: int | None = None
) -> np.ndarray:
    """Indices of held-out rows, (blocks, rows per block): one run of rows from each stretch of the record.

    A shuffled split would leave each held-out row of a time series next to its near copy, and so reward
    memorising. Blocks are five correlation times long where the record allows, and at least four.
    """
    wanted = max(MIN_BLOCKS, int(share * len(values)))
    if block is None:
        block = min(round(BLOCK_TIMES * correlation_time(values)), wanted // MIN_BLOCKS)
    if not 1 <= block <= wanted // 2:
        raise ValueError(f"block must be between 1 and {wanted // 2} rows for this data, not {block}")
    count = wanted // block
    stretch = len(values) // count
    offsets = np.random.default_rng(seed).integers(stretch - block + 1, size=count)
    return (stretch * np.arange(count) + offsets)[:, None] + np.arange(block)
