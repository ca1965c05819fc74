"""What `identify_swing` returns."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from uqlib.swing.estimate import Estimate

# Chosen as what an engineer would call useless, negligible and gross.
UNDETERMINED = 0.25  # the relative standard error past which no number is given
TOLERATED_MISFIT = 0.01  # a systematic residual under this share of the swing only widens the intervals
MODEL_ERROR = 0.005  # the least relative standard error of an inertia, once any misfit shows
GROSS_MISFIT = 0.2  # past this share no interval can be defended
USUAL_H = (0.5, 25.0)  # seconds on a machine's own rating, with room to spare at both ends


class SwingWarning(UserWarning):
    """The record does not determine a parameter, the swing equation does not fit it, or H is absurd."""


@dataclass(frozen=True)
class SwingFit:
    """Estimates from one record. With one column per machine, each has a last axis of machines."""

    inertia: Estimate
    damping: Estimate
    initial: Estimate  # angle and speed; with a first axis of trajectories if each has its own
    angle: Estimate  # at each of the record's rows
    noise: np.ndarray  # standard deviations of the angle's and the speed's noise; NaN if not measured
    misfit: float  # the residuals' systematic part as a share of the swing; 0 if they look like noise
    notes: tuple[str, ...]  # what is wrong, in words
    flawed: bool = False  # a note names a flaw of the record, such as a late channel or a wrong unit

    @property
    def status(self) -> str:
        """One of "ok", "misfit" and "undetermined"."""
        if self.flawed or self.misfit > TOLERATED_MISFIT:
            return "misfit"
        return "undetermined" if self.notes else "ok"

    def inertia_constant(self, frequency: float, rating: ArrayLike = 1.0) -> Estimate:
        """H in seconds, at `frequency` in hertz, on a base of `rating` units of the record's power.

        With a rating other than 1, an H that no machine has gives a `SwingWarning`.
        """
        if not (frequency > 0 and np.all(np.asarray(rating) > 0)):
            raise ValueError(f"frequency and rating must be positive, not {frequency} and {rating!r}")
        factor = np.pi * frequency / np.asarray(rating)
        value = self.inertia.value * factor
        if np.any(((value < USUAL_H[0]) | (value > USUAL_H[1])) & (np.asarray(rating) != 1)):
            warnings.warn(
                f"H = {np.round(value, 3)} s, but machines have 2 to 10 s on their own rating. Degrees make "
                "H 57 times too small, and a speed in hertz or per unit makes it too large.",
                SwingWarning,
                stacklevel=2,
            )
        return replace(self.inertia, value=value, std=self.inertia.std * factor)

    def __repr__(self) -> str:
        lines = [f"status   {self.status}", f"inertia  {self.inertia}", f"damping  {self.damping}"]
        return "\n".join([*lines, *self.notes])


def estimate(value: ArrayLike, std: ArrayLike, limit: ArrayLike, misfit: float, freedom: float) -> Estimate:
    """An estimate that gives no value where `std` passes `limit`, and no interval under a gross misfit."""
    value, std = np.asarray(value, float), np.asarray(std, float)
    known = (std <= np.asarray(limit)) | (std == 0)
    trusted = known & ((misfit <= GROSS_MISFIT) | (std == 0))
    return Estimate(np.where(known, value, np.nan), np.where(trusted, std, np.inf), freedom)


def inertia_estimate(value: ArrayLike, relative_std: ArrayLike, misfit: float, freedom: float) -> Estimate:
    """An inertia's estimate. Any misfit at all sets a floor under its error.

    An error of the model that only shifts the swing's frequency leaves no residual, so once the model is seen
    to be inexact, the residuals' size no longer bounds the bias.
    """
    floor = np.clip(misfit, MODEL_ERROR, GROSS_MISFIT) if misfit > 0 else 0.0
    std = np.maximum(relative_std, floor) * np.asarray(value)
    return replace(estimate(value, std, UNDETERMINED * np.asarray(value), misfit, freedom), positive=True)


def notes_on(misfit: float, advice: str, **estimates: Estimate) -> tuple[str, ...]:
    """Sentences on a misfit and on undetermined parameters."""
    notes = []
    if misfit > TOLERATED_MISFIT:
        effect = (
            "No interval is given" if misfit > GROSS_MISFIT else "Intervals are widened, but may miss a bias"
        )
        notes.append(
            f"The swing equation does not fit: the residuals have a systematic part of {misfit:.1%} of the "
            f"swing. {effect}. {advice}"
        )
    for name, quantity in estimates.items():
        missing = np.isnan(quantity.value).reshape(-1, quantity.value.shape[-1]).any(axis=0)
        if missing.any():
            which = f" in column(s) {np.flatnonzero(missing).tolist()}" if len(missing) > 1 else ""
            notes.append(
                f"The record does not determine the {name.replace('_', ' ')}{which}: it shows too little "
                "of a swing for its noise, other values fit as well, or its units are not radians."
            )
    return tuple(notes)
