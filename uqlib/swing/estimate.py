"""An estimate with its standard error."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit


@dataclass(frozen=True)
class Estimate:
    """A float or an array with its standard error. Where undetermined, they are NaN and infinite."""

    value: Any
    std: Any
    degrees_of_freedom: float = np.inf
    positive: bool = False  # intervals are then symmetric in the logarithm

    @property
    def determined(self) -> Any:
        return np.isfinite(self.std)

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """(low, high) of the confidence interval; unbounded where the record supports none."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {level}")
        centre = np.where(self.determined, self.value, 1.0)
        margin = stdtrit(self.degrees_of_freedom, (1 + level) / 2) * self.std
        if not self.positive:
            return (centre - margin)[()], (centre + margin)[()]
        with np.errstate(over="ignore"):
            return (centre * np.exp(-margin / centre))[()], (centre * np.exp(margin / centre))[()]

    def __getitem__(self, index: Any) -> Estimate:
        return replace(self, value=self.value[index], std=self.std[index])

    def __str__(self) -> str:
        if np.ndim(self.value):
            return "; ".join(str(self[index]) for index in range(len(self.value)))
        if np.isnan(self.value):
            return "undetermined"
        if self.std == 0:
            return f"{self.value:.6g} (given)"
        if not self.determined:
            return f"{self.value:.3g} (unreliable)"
        return "{:.6g} (95%: {:.6g} to {:.6g})".format(self.value, *self.interval())
