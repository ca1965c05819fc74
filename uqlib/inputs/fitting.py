"""Fit the Gaussian copula, and flows that start from it."""

from dataclasses import replace
from typing import Any

import numpy as np

from uqlib.inputs.marginal import Marginal, score_table
from uqlib.inputs.model import InputModel
from uqlib.inputs.point_masses import correlation_of, impute_scores
from uqlib.inputs.rows import as_bounds, as_observations, held_out_blocks
from uqlib.threads import one_thread
lazy from uqlib.inputs.layers import FlowLayers
lazy from uqlib.inputs.training import train

KINDS = ("nsf", "maf", "nice", "copula")
DEEP_VALLEY = 0.04  # share of a marginal's mass that would fill the gaps between its modes; a choice
COMPARED_ROWS = 2000  # held-out rows that decide between two starts; chosen for speed
LEAST_STD = 0.1  # whitened scores have a deviation near 1, or near 0 if a column is constant or a copy
PAPER_FLOW: dict[str, Any] = {"kind": "nsf", "layers": 5, "gaussianise": False}  # its section V-C


@one_thread()
def fit_copula(data: Any, *, bounds: Any = None, seed: int = 0) -> InputModel:
    """Fit each input's marginal and a Gaussian copula. The arguments are those of fit_flow."""
    return fit_flow(data, kind="copula", bounds=bounds, seed=seed)


def fit_paper_flow(data: Any, **keywords: Any) -> InputModel:
    """The flow of arXiv 2603.20472: five spline layers and no fitted marginals. Keywords are fit_flow's."""
    return fit_flow(data, **PAPER_FLOW | keywords)


@one_thread()
def fit_flow(
    data: Any,
    *,
    kind: str = "nsf",
    bounds: Any = None,
    seed: int = 0,
    layers: int | None = None,
    bins: int = 8,
    hidden: int | None = None,
    gaussianise: bool = True,
    steps: int = 3000,
    batch: int = 512,
    learning_rate: float | None = None,
    block: int | None = None,
) -> InputModel:
    """Fit a normalising flow to (N, M) observations, given in time order if they are a time series.

    kind: the layers, "nsf" (splines), "maf" (affine) or "nice" (additive); "copula" has none.
    bounds: one (low, high) pair, one per input, or pairs by column name; None leaves a side open.
    layers, bins, hidden: the number of layers, of a spline's bins and of units in a hidden layer.
    gaussianise: build on fitted marginals. If False the data is only freed of its bounds and
        standardised, and the layers have to learn everything else, as in the paper.
    steps, batch, learning_rate: of Adam, which stops earlier once held-out rows gain no more.
    block: rows in a held-out block; by default found from the data's autocorrelation.
    """
    if kind not in KINDS:
        raise ValueError(f"unknown kind {kind!r}; valid kinds are {', '.join(KINDS)}")
    values, names = as_observations(data)
    limits = as_bounds(bounds, values, names)

    def start_from(marginals: list[Marginal], whiten: bool) -> tuple[InputModel, np.ndarray]:
        lower, upper, _ = score_table(marginals, values)
        scores = impute_scores(lower, upper, seed)
        correlation = correlation_of(scores)
        factor = np.linalg.cholesky(correlation) if whiten else np.eye(len(marginals))
        model = InputModel(marginals, correlation, factor, names)
        return model, scores @ model.whitening.T

    marginals = [Marginal.fit(x, pair, gaussianise) for x, pair in zip(values.T, limits, strict=True)]
    start, white = start_from(marginals, whiten=gaussianise or kind == "copula")
    if kind == "copula":
        return start

    blocks = held_out_blocks(values, seed=seed, block=block)
    held_out = np.random.default_rng(seed).permutation(blocks.ravel())

    def with_layers(model: InputModel, white: np.ndarray) -> InputModel:
        columns = np.flatnonzero(white.std(axis=0) > LEAST_STD).tolist()  # others' likelihood is unbounded
        if len(columns) < (2 if kind == "nice" else 1):  # a coupling needs two columns
            return model
        stack = FlowLayers(kind, columns, layers, bins, hidden, seed)
        history = train(stack, white[:, columns], held_out, steps, batch, learning_rate, seed)
        return replace(model, layers=stack, history=history)

    # The copula presses separate modes together, and layers that must part them again fit worse and less
    # smoothly. So such data is first tried with its modes left apart.
    apart, valleys = zip(*(marginal.with_valleys_filled() for marginal in marginals), strict=True)
    if max(valleys) > DEEP_VALLEY:
        flow, rows = with_layers(*start_from(list(apart), whiten=False)), values[held_out[:COMPARED_ROWS]]
        if flow.log_prob(rows).mean() > start.log_prob(rows).mean():
            return flow
    return with_layers(start, white)


InputModel.fit = staticmethod(fit_flow)
