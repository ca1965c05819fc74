"""The one contract of all input models.

    latent z  --flow layers, if any-->  white  --Cholesky factor-->  scores  --marginals-->  physical x

Without layers this is the Nataf map, eq. 15 of arXiv 2603.20472.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from uqlib.archive import read_archive, write_archive
from uqlib.inputs.marginal import Marginal, log_normal, score_table
from uqlib.inputs.point_masses import impute_scores, log_integral
from uqlib.inputs.rows import as_points
from uqlib.threads import one_thread

if TYPE_CHECKING:
    from uqlib.inputs.layers import FlowLayers

FORMAT, VERSION = "uqlib input model", 1
CHUNK = 4096  # rows mapped at once: the work stays in cache, and memory does not grow with a network's width
INTEGRATED_VALUES = 2**14  # likewise for rows on point masses, each of which takes many draws


@dataclass(eq=False, repr=False)
class InputModel:
    """An invertible map between independent standard normals and the inputs, with the density it implies.

    Points go in and come out as (n, M) arrays.
    """

    marginals: list[Marginal]
    correlation: np.ndarray  # of the scores
    factor: np.ndarray  # its Cholesky factor, or the identity where the layers learn all dependence
    names: list[str] | None = None
    layers: FlowLayers | None = None
    history: list[tuple[int, float]] = field(default_factory=list)  # (step, held-out log density gained)
    comparison: pd.DataFrame | None = None  # with the other candidates, if smoothest_flow chose this model
    fit: ClassVar[Callable[..., InputModel]]  # another name for fit_flow, beside which it is set

    @property
    def dim(self) -> int:
        return len(self.marginals)

    @property
    def kind(self) -> str:
        return self.layers.settings["kind"] if self.layers else "copula"

    @property
    def bounds(self) -> np.ndarray:
        """(M, 2) limits that no sample crosses: those stated, and point masses at the data's extremes."""
        return np.array([marginal.bounds for marginal in self.marginals])

    @property
    def point_masses(self) -> list[dict[float, float]]:
        """For each input, the values that hold a point mass, with their share of the data."""
        return [dict(zip(m.atoms.tolist(), m.masses.tolist(), strict=False)) for m in self.marginals]

    @property
    def parameter_count(self) -> int:
        """Counted as in the paper's Table IV: a flow's network weights, or a copula's correlations."""
        if self.layers:
            return sum(weights.numel() for weights in self.layers.parameters())
        return self.dim * (self.dim - 1) // 2

    def __repr__(self) -> str:
        return f"InputModel({self.kind}, {self.dim} inputs, {self.parameter_count:,} parameters)"

    @one_thread()
    def to_physical(self, z: Any) -> np.ndarray:
        """The inputs that latent points stand for."""
        return _in_chunks(lambda part: self.layer_by_layer(part)["marginals"], as_points(z, self.dim))

    @one_thread()
    def layer_by_layer(self, z: Any) -> dict[str, np.ndarray]:
        """The points after each step of to_physical: "latent", "layer 1", ..., "correlation", "marginals"."""
        z = as_points(z, self.dim)
        path = [z, *(self.layers.generate(z) if self.layers else [])]
        stages = {f"layer {number}" if number else "latent": points for number, points in enumerate(path)}
        scores = self.factor @ path[-1].T
        physical = [marginal.from_scores(row) for marginal, row in zip(self.marginals, scores, strict=True)]
        return stages | {"correlation": scores.T, "marginals": np.column_stack(physical)}

    @one_thread()
    def to_latent(self, x: Any, seed: int = 0) -> np.ndarray:
        """The inverse of to_physical. A value on a point mass has many latent points, and one is drawn."""
        x = as_points(x, self.dim, self.names)
        lower, upper, log_slopes = score_table(self.marginals, x)
        if np.isinf(log_slopes).any():
            row, j = np.argwhere(np.isinf(log_slopes))[0]
            raise ValueError(
                f"{x[row, j]:g} in row {row} of column {self.names[j] if self.names else j} is outside the "
                f"bounds {self.bounds[j].tolist()}, or is none of a discrete input's values"
            )
        scores = impute_scores(lower, upper, seed, self.correlation)
        return _in_chunks(lambda part: self._normalise(part)[0], scores)

    @one_thread()
    def log_prob(self, x: Any) -> np.ndarray:
        """Log density of each row in the data's units; -inf outside the bounds.

        Where inputs sit on point masses, it is their probability times the density of the other inputs.
        """
        x = as_points(x, self.dim, self.names)
        has_masses = any(len(marginal.atoms) for marginal in self.marginals)
        size = min(CHUNK, INTEGRATED_VALUES // self.dim) if has_masses else CHUNK
        return _in_chunks(self._log_prob, x, size)

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        """n independent draws."""
        return self.to_physical(np.random.default_rng(seed).standard_normal((n, self.dim)))

    def save(self, path: str | os.PathLike) -> None:
        """Write a NumPy archive without pickle, atomically, to exactly this path."""
        settings = self.layers.settings if self.layers else None
        header = {"names": self.names, "network": settings, "history": self.history}
        arrays = {"correlation": self.correlation, "factor": self.factor}
        for j, marginal in enumerate(self.marginals):
            arrays |= {f"marginal.{j}.{part.name}": getattr(marginal, part.name) for part in fields(Marginal)}
        if self.layers:
            arrays["weights"] = self.layers.weights()
        write_archive(path, FORMAT, VERSION, header, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike) -> InputModel:
        """Read what save wrote."""
        with read_archive(path, FORMAT, VERSION) as (header, arrays):
            marginals = [
                Marginal(*(arrays[f"marginal.{j}.{part.name}"] for part in fields(Marginal)))
                for j in range(len(arrays["correlation"]))
            ]
            model = cls(marginals, arrays["correlation"], arrays["factor"], header["names"])
            model.history = [(step, gain) for step, gain in header["history"]]
            if header["network"]:
                from uqlib.inputs.layers import FlowLayers

                model.layers = FlowLayers(**header["network"])
                model.layers.set_weights(arrays["weights"])
        return model

    @cached_property
    def whitening(self) -> np.ndarray:
        return np.linalg.inv(self.factor)

    def _normalise(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latent points and the log density of scores."""
        white = scores @ self.whitening.T
        z, log_det = self.layers.normalise(white) if self.layers else (white, 0.0)
        return z, log_normal(z).sum(axis=1) + log_det - np.log(np.diag(self.factor)).sum()

    def _log_prob(self, x: np.ndarray) -> np.ndarray:
        lower, upper, log_slopes = score_table(self.marginals, x)
        log_prob, on_mass = log_slopes.sum(axis=1), (lower < upper).any(axis=1)
        log_prob[~on_mass] += self._normalise(lower[~on_mass])[1]
        if on_mass.any():
            log_prob[on_mass] += log_integral(
                lambda scores: _in_chunks(lambda part: self._normalise(part)[1], scores),
                lower[on_mass],
                upper[on_mass],
                self.correlation,
            )
        return log_prob


def _in_chunks(
    function: Callable[[np.ndarray], np.ndarray], points: np.ndarray, size: int = CHUNK
) -> np.ndarray:
    return np.concatenate([function(part) for part in np.split(points, range(size, len(points), size))])


load_input_model = InputModel.load
