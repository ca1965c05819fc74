"""The one contract of all input models, and the Gaussian copula that the flows build on.

    latent z  --flow layers, if any-->  white  --Cholesky factor-->  scores  --marginals-->  physical x

Without layers this is the Nataf map, eq. 15 of arXiv 2603.20472.
"""

import json
import os
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from uqlib.inputs.marginal import Marginal, log_normal
from uqlib.inputs.point_masses import DRAWS, correlation_of, log_integral, spread
from uqlib.inputs.rows import as_bounds, as_observations, as_points, held_out_blocks

if TYPE_CHECKING:
    from uqlib.inputs.layers import Network

FORMAT, VERSION = "uqlib input model", 1
KINDS = ("copula", "nsf", "maf", "nice")
HELD_OUT_SHARE = 0.15
CHUNK = 4096  # rows mapped at once: the work stays in cache, and memory does not grow with a network's width


@dataclass(eq=False, repr=False)
class InputModel:
    """An invertible map between independent standard normals and the inputs, with the density it implies.

    Points go in and come out as (n, M) arrays.
    """

    marginals: list[Marginal]
    correlation: np.ndarray
    names: list[str] | None = None
    network: "Network | None" = None
    history: list[tuple[int, float]] = field(default_factory=list)  # (step, held-out gain in nats per row)
    comparison: pd.DataFrame | None = None  # with the other candidates, if smoothest_flow chose this model

    @classmethod
    def fit(
        cls,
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
    ) -> "InputModel":
        """Fit a model to (N, M) observations, given in time order if they are a time series.

        kind: "copula", or the flow's layers: "nsf" (splines), "maf" (affine) or "nice" (additive).
        bounds: one (low, high) pair, one per input, or pairs by column name; None leaves a side open.
        layers, bins, hidden: the number of layers, of a spline's bins and of units in a hidden layer.
        gaussianise: start from the fitted copula. If False the data is only freed of its bounds and
            standardised, and the layers have to learn the marginals and the correlation too.
        steps, batch, learning_rate: of Adam, which stops earlier once held-out rows gain no more.
        block: rows in a held-out block; by default found from the data's autocorrelation.
        """
        if kind not in KINDS:
            raise ValueError(f"unknown kind {kind!r}; valid kinds are {', '.join(KINDS)}")
        values, names = as_observations(data)
        limits = as_bounds(bounds, values, names)
        marginals = [Marginal.fit(x, pair, gaussianise) for x, pair in zip(values.T, limits, strict=True)]
        model = cls(marginals, np.eye(len(marginals)), names)
        scores = spread(*model._scores(values)[:2], seed)
        if gaussianise:
            model = cls(marginals, correlation_of(scores), names)
        if kind == "copula":
            return model

        from uqlib.inputs.layers import Network
        from uqlib.inputs.training import train

        white = scores @ model._whitening.T
        # Constant columns and exact copies leave no spread, and an unbounded likelihood to chase.
        columns = np.flatnonzero(white.std(axis=0) > 0.1).tolist()
        held_out = held_out_blocks(values, HELD_OUT_SHARE, seed, block).ravel()
        if len(columns) > (kind == "nice"):  # a coupling needs two columns
            model.network = Network(kind, columns, layers, bins, hidden, seed)
            model.history = train(
                model.network, white[:, columns], held_out, steps, batch, learning_rate, seed
            )
        return model

    @property
    def dim(self) -> int:
        return len(self.marginals)

    @property
    def kind(self) -> str:
        return self.network.settings["kind"] if self.network else "copula"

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
        if self.network:
            return sum(weights.numel() for weights in self.network.parameters())
        return self.dim * (self.dim - 1) // 2

    def __repr__(self) -> str:
        return f"InputModel({self.kind}, {self.dim} inputs, {self.parameter_count:,} parameters)"

    def to_physical(self, z: Any) -> np.ndarray:
        """The inputs that latent points stand for."""
        return _in_chunks(lambda part: self.layer_by_layer(part)["marginals"], as_points(z, self.dim))

    def layer_by_layer(self, z: Any) -> dict[str, np.ndarray]:
        """The points after each step of to_physical: "latent", "layer 1", ..., "correlation", "marginals"."""
        white = as_points(z, self.dim)
        stages = {"latent": white}
        for number, white in enumerate(self.network.generate(white) if self.network else [], start=1):  # noqa: B020
            stages[f"layer {number}"] = white
        scores = self._factor @ white.T
        physical = [marginal.from_scores(row) for marginal, row in zip(self.marginals, scores, strict=True)]
        return stages | {"correlation": scores.T, "marginals": np.column_stack(physical)}

    def to_latent(self, x: Any, seed: int = 0) -> np.ndarray:
        """The inverse of to_physical. A value on a point mass has many latent points, and one is drawn."""
        x = as_points(x, self.dim, self.names)
        lower, upper, log_slopes = self._scores(x)
        if np.isinf(log_slopes).any():
            row, j = np.argwhere(np.isinf(log_slopes))[0]
            raise ValueError(
                f"{x[row, j]:g} in row {row} of column {self.names[j] if self.names else j} has no latent point: "
                f"it is outside the bounds {self.bounds[j].tolist()}, or none of a discrete input's values"
            )
        return _in_chunks(lambda part: self._normalise(part)[0], spread(lower, upper, seed, self.correlation))

    def log_prob(self, x: Any) -> np.ndarray:
        """Log density of each row in the data's units; -inf outside the bounds.

        Where inputs sit on point masses, it is their probability times the density of the other inputs.
        """
        x = as_points(x, self.dim, self.names)
        has_masses = any(len(marginal.atoms) for marginal in self.marginals)
        return _in_chunks(
            self._log_prob, x, min(CHUNK, CHUNK * DRAWS // (8 * self.dim)) if has_masses else CHUNK
        )

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        """n independent draws."""
        return self.to_physical(np.random.default_rng(seed).standard_normal((n, self.dim)))

    def save(self, path: str | os.PathLike) -> None:
        """Write a NumPy archive without pickle, atomically, to exactly this path."""
        settings = self.network.settings if self.network else None
        header = {"format": FORMAT, "version": VERSION, "names": self.names, "network": settings}
        arrays: dict[str, Any] = {"header": json.dumps(header | {"history": self.history})}
        arrays["correlation"] = self.correlation
        for j, marginal in enumerate(self.marginals):
            arrays |= {f"marginal.{j}.{part.name}": getattr(marginal, part.name) for part in fields(Marginal)}
        if self.network:
            arrays["weights"] = self.network.weights()
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
            np.savez(draft := Path(folder, "model.npz"), **arrays)
            draft.replace(path)

    @classmethod
    def load(cls, path: str | os.PathLike) -> "InputModel":
        """Read what save wrote."""
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].item())
                if header["format"] != FORMAT:
                    raise ValueError(f"it holds a {header['format']}")
                if header["version"] > VERSION:
                    raise ValueError(
                        f"its format version {header['version']} is newer than {VERSION}; update uqlib"
                    )
                marginals = [
                    Marginal(*(archive[f"marginal.{j}.{part.name}"] for part in fields(Marginal)))
                    for j in range(len(archive["correlation"]))
                ]
                model = cls(marginals, archive["correlation"], header["names"])
                model.history = [(step, gain) for step, gain in header["history"]]
                if header["network"]:
                    from uqlib.inputs.layers import Network

                    model.network = Network(**header["network"])
                    model.network.set_weights(archive["weights"])
        except (ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} cannot be read as a {FORMAT}: {error}") from error
        return model

    @cached_property
    def _factor(self) -> np.ndarray:
        return np.linalg.cholesky(self.correlation)

    @cached_property
    def _whitening(self) -> np.ndarray:
        return np.linalg.inv(self._factor)

    def _scores(self, x: np.ndarray) -> np.ndarray:
        """Lower scores, upper scores and log slopes, (3, n, M)."""
        columns = [marginal.to_scores(column) for marginal, column in zip(self.marginals, x.T, strict=True)]
        return np.array(columns).transpose(1, 2, 0)

    def _normalise(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latent points and the log density of scores."""
        white = scores @ self._whitening.T
        z, log_det = self.network.normalise(white) if self.network else (white, 0.0)
        return z, log_normal(z).sum(axis=1) + log_det - np.log(np.diag(self._factor)).sum()

    def _log_prob(self, x: np.ndarray) -> np.ndarray:
        lower, upper, log_slopes = self._scores(x)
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
    return np.concatenate(
        [function(points[start : start + size]) for start in range(0, len(points) or 1, size)]
    )


def fit_copula(data: Any, *, bounds: Any = None, seed: int = 0) -> InputModel:
    """Fit each input's marginal and a Gaussian copula. The arguments are those of InputModel.fit."""
    return InputModel.fit(data, kind="copula", bounds=bounds, seed=seed)


fit_flow = InputModel.fit
load_input_model = InputModel.load
