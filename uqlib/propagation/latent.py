"""Algorithm 1 of arXiv 2603.20472 on a model with several outputs, and with runs that may fail."""

from dataclasses import dataclass, field, replace

import numpy as np

from uqlib.chaos import Basis, Expansion, fit_expansion, latent_chaos, latent_design
from uqlib.chaos.basis import require_memory
from uqlib.chaos.regression import FOLDS, METHODS
from uqlib.inputs import InputModel
from uqlib.propagation.evidence import Evidence
from uqlib.propagation.population import Population
from uqlib.propagation.runs import Runs, Simulator

# The paper's degrees: 4 on its three inputs, and 3 on its GB cases of up to 18.
FEW_INPUTS, DEGREE_FOR_FEW, DEGREE_FOR_MANY = 6, 4, 3
RUNS_PER_TERM = 2  # the usual rule for regression
COPIES_OF_DESIGN = 4  # that a fit holds at once
SURVIVOR_DRAWS = 2**13


@dataclass(frozen=True)
class LatentFit:
    """For each output: the mean and standard deviation, (2, T), and the expansion's held-out error."""

    method: str
    moments: dict[str, np.ndarray]
    held_out_error: dict[str, float]
    expansions: dict[str, Expansion] = field(default_factory=dict)


@dataclass(frozen=True)
class LatentChaos:
    """The settings of Algorithm 1, checked before any flow is trained or any run is made."""

    method: str
    basis: Basis
    budget: int
    regression: str
    correct_variance: bool

    @classmethod
    def of(
        cls,
        method: str,
        inputs: int,
        budget: int | None,
        degree: int | None,
        regression: str | None,
        correct_variance: bool,
    ) -> LatentChaos:
        regression = regression or "lasso"
        if regression not in METHODS:
            raise ValueError(f"unknown regression {regression!r}; choose from {', '.join(METHODS)}")
        if degree is None:
            degree = DEGREE_FOR_FEW if inputs <= FEW_INPUTS else DEGREE_FOR_MANY
        basis = Basis.hermite(inputs, degree)
        budget = budget or max(FOLDS, RUNS_PER_TERM * len(basis))
        require_memory(COPIES_OF_DESIGN * budget * len(basis), f"{budget:,} runs of {len(basis):,} terms")
        if regression == "ols" and budget <= len(basis):
            raise ValueError(f"least squares on {len(basis)} terms needs more runs than that, not {budget}")
        return cls(method, basis, budget, regression, correct_variance)

    def run(
        self, simulate: Simulator, input_model: InputModel, population: Population
    ) -> tuple[Runs, LatentFit]:
        seed = population.seed
        runs, expansions = latent_chaos(
            input_model.to_physical, simulate, self.basis, self.budget, seed=seed, regress=self._regress
        )
        if not expansions:
            unknown = dict.fromkeys(runs.values, np.full((2, len(runs.time)), np.nan))
            return runs, LatentFit(self.method, unknown, dict.fromkeys(runs.values, np.nan))
        survivors = None
        if runs.failed.any():  # the closed forms would also cover the latent points that fail
            draws = latent_design(SURVIVOR_DRAWS, self.basis.dim, "sobol", seed)
            survivors = draws[
                Evidence.of(replace(population, rows=input_model.to_physical(draws)), runs).survives
            ]
        moments = {name: self._moments(expansion, survivors) for name, expansion in expansions.items()}
        errors = {name: expansion.held_out_error for name, expansion in expansions.items()}
        return runs, LatentFit(self.method, moments, errors, expansions)

    def _regress(self, basis: Basis, latents: np.ndarray, runs: Runs) -> tuple[Runs, dict[str, Expansion]]:
        good = ~runs.failed
        if good.sum() < FOLDS:
            return runs, {}
        return runs, {
            name: fit_expansion(basis, latents[good], values[good], self.regression)
            for name, values in runs.values.items()
        }

    def _moments(self, expansion: Expansion, survivors: np.ndarray | None) -> np.ndarray:
        mean, variance = expansion.mean, expansion.variance
        if survivors is not None:
            values = expansion(survivors)
            mean, variance = values.mean(0), values.var(0)
        if self.correct_variance:
            variance = np.maximum(variance + expansion.missed_variance, 0)
        return np.array([mean, np.sqrt(variance)])
