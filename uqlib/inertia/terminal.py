"""The load angle, by which a rotor leads its terminal voltage, from what a PMU measures there.

The q axis of a round-rotor machine (GENROU) has no field winding, so its two fluxes follow from the stator's
current alone. The stator's d-axis equation then gives the load angle at each frame.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from uqlib.arguments import numbers
from uqlib.choices import require_known
from uqlib.inertia.frames import Frames
from uqlib.jit import cached_jit

MACHINE_DATA = ("ra", "xl", "xq", "xq1", "xq2", "Tq10", "Tq20", "S10")
# Priors for what is not given: mean and standard deviation, per unit on the machine's rating. They were
# chosen to span round-rotor, salient-pole and classical machines. Each reactance is a step above the last.
RESISTANCE = (0.003, 0.01)
SATURATION = (0.05, 1.5)  # the deviation is of the logarithm, since cases hold anything from 0 to 2
REACTANCE_STEPS = {"xq2": (0.23, 0.12), "xq1": (0.3, 0.2), "xq": (1.1, 0.6)}
TIME_CONSTANTS = {"Tq10": (0.7, 0.7), "Tq20": (0.06, 0.6)}  # seconds; the deviation is of the logarithm
LEAKAGE_STEP = 0.08  # xq2 - xl, which hardly matters
RATING_PER_INERTIA, RATING_ERROR = 40.0, 0.6  # pi f / H for H near 4.5 s; the deviation of its logarithm
DATA_ERROR = 0.03  # the relative standard deviation that we allow a given value
SATURATION_EXPONENT = 8  # chosen; it makes S12 about four times S10
JUMP_TIME = (0.5, 0.35)  # as a share of its interval
TIMED_JUMPS = 4  # the largest; any other is put in the middle of its interval
SUBSTEP = 0.004  # seconds: a fifth of the subtransient time constant under load
MAX_SUBSTEPS = 100  # between two frames, which bounds the cost of a long gap
PER_UNIT_VOLTAGES = (0.5, 1.5)  # chosen: a median outside them is in some other unit
LARGEST_LOSS = 0.05  # of a stator, as a share of the apparent power; real ones lose under 1%
SHORTEST_LAG = 1e-3  # seconds, in place of the 0 that marks an absent winding


def machine_data(machine: Mapping[str, ArrayLike | None] | None, machines: int) -> list[dict[str, float]]:
    """The values that are given for each machine. None and NaN are left out."""
    data: list[dict[str, float]] = [{} for _ in range(machines)]
    for name, given in dict(machine if machine is not None else {}).items():
        require_known(name, MACHINE_DATA, "entry of machine")
        values = numbers(f"machine[{name!r}]", np.nan if given is None else given)
        if values.shape not in ((), (machines,)) or (values < 0).any():
            raise ValueError(
                f"machine[{name!r}] must be one number, or one for each machine, and not negative"
            )
        for one, value in zip(data, np.broadcast_to(values, machines), strict=True):
            if np.isfinite(value):
                one[name] = float(value)
    for one in data:
        if one.get("xq1", np.inf) <= one.get("xl", 0) or one.get("xq", np.inf) < one.get("xq2", 0):
            raise ValueError(f"machine needs xl < xq1 and xq2 <= xq, not {one}")
    return data


def stator_loss(data: list[dict[str, float]], voltage: np.ndarray, power: np.ndarray) -> np.ndarray:
    """What the rotors supply on top of the complex `power`, which has a column for each machine."""
    apparent = np.abs(power)
    share = (
        np.array([one.get("ra", 0.0) for one in data])
        * apparent
        / np.where(voltage > 0, voltage, np.nan) ** 2
    )
    if (np.nanmedian(share, axis=0) > LARGEST_LOSS).any():
        raise ValueError(
            "with this ra the stator would lose over 5% of the power. Give both per unit on one base"
        )
    return share * apparent


class Terminal:
    """One machine's terminal. Its uncertain data are functions of `unknowns` standard normal scores."""

    def __init__(
        self, frames: Frames, voltage: np.ndarray, power: np.ndarray, given: dict[str, float]
    ) -> None:
        """`power` is complex."""
        lowest, highest = PER_UNIT_VOLTAGES
        if given.keys() & {"xq", "xq1", "xq2"} and not lowest < np.median(voltage) < highest:
            raise ValueError(
                f"with machine data, voltage must be in per unit, not near {np.median(voltage):.4g}"
            )
        self.frames, self.voltage, self.given = frames, voltage, given
        self.current = power.conj() / voltage
        sizes = np.where(frames.jumps, np.abs(np.diff(self.current)), 0)
        self.timed = np.argsort(-sizes)[: min(TIMED_JUMPS, np.count_nonzero(sizes))]
        self.names = ["base", "ra", "S10", *REACTANCE_STEPS, *TIME_CONSTANTS]
        self.unknowns = len(self.names) + len(self.timed)
        self.complete = given.keys() >= {*REACTANCE_STEPS, *TIME_CONSTANTS}
        self.impedance = 1.0  # the machine's own base, in the record's units

    def guess_base(self, inertia: float) -> None:
        """From the given reactances, or failing those from a rough inertia."""
        typical = dict(zip(REACTANCE_STEPS, np.cumsum([m for m, _ in REACTANCE_STEPS.values()]), strict=True))
        ratios = [self.given[name] / value for name, value in typical.items() if self.given.get(name)]
        from_inertia = np.median(self.voltage) ** 2 / (RATING_PER_INERTIA * inertia)
        self.impedance = float(max(ratios) if ratios else from_inertia)

    def feasible(self, scores: np.ndarray) -> np.ndarray:
        """The nearest scores with no negative step of reactance, and each jump in its interval."""
        low, high = np.full(self.unknowns, -np.inf), np.full(self.unknowns, np.inf)
        for name, (mean, deviation) in REACTANCE_STEPS.items():
            if name not in self.given:
                low[self.names.index(name)] = -mean / deviation
        high[len(self.names) :] = JUMP_TIME[0] / JUMP_TIME[1]
        low[len(self.names) :] = -JUMP_TIME[0] / JUMP_TIME[1]
        return scores.clip(low, high)

    def data(self, scores: np.ndarray) -> dict[str, float]:
        score = dict(zip(self.names, scores, strict=False))
        base = self.impedance * np.exp(RATING_ERROR * score["base"])
        data = {name: value * (1 + DATA_ERROR * score.get(name, 0)) for name, value in self.given.items()}
        data.setdefault("ra", base * (RESISTANCE[0] + RESISTANCE[1] * score["ra"]))
        data.setdefault("S10", SATURATION[0] * np.exp(SATURATION[1] * score["S10"]))
        below = 0.0
        for name, (mean, deviation) in REACTANCE_STEPS.items():
            below = data.setdefault(name, below + base * (mean + deviation * score[name]))
        for name, (mean, deviation) in TIME_CONSTANTS.items():
            data[name] = max(data.get(name, mean * np.exp(deviation * score[name])), SHORTEST_LAG)
        if "xl" not in data or "xq1" not in self.given:  # it must stay below xq1
            data["xl"] = min(data.get("xl", np.inf), min(data["xq2"], data["xq1"]) - base * LEAKAGE_STEP)
        return data

    def load_angle_and_loss(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The load angle, and the stator's loss, which the rotor supplies on top of the metered power."""
        data, frames = self.data(scores), self.frames
        jump_at = np.where(frames.jumps, JUMP_TIME[0], np.nan)
        jump_at[self.timed] += JUMP_TIME[1] * scores[len(self.names) :]
        flux = np.abs(self.voltage + (data["ra"] + 1j * data["xq2"]) * self.current)
        saturation = data["S10"] * (flux / np.median(self.voltage)) ** SATURATION_EXPONENT
        constants = tuple(float(data[name]) for name in MACHINE_DATA[:-1])
        angle = _load_angle(frames.steps, jump_at, self.voltage, self.current, saturation, constants)
        return angle, data["ra"] * np.abs(self.current) ** 2


@cached_jit(error_model="numpy")
def _load_angle(
    steps: np.ndarray,
    jump_at: np.ndarray,
    voltage: np.ndarray,
    current: np.ndarray,
    saturation: np.ndarray,
    constants: tuple[float, ...],
) -> np.ndarray:
    """The trapezoidal rule from rest, with phasors taken against the terminal voltage.

    With the flux psi = g e1 + (1 - g) e2, c = (xq - xq1) (xq1 - xq2) / (xq1 - xl)^2 and saturation S:
        Tq10 e1' = -e1 - c (e1 - e2) + (xq - xq1) g iq - S psi
        Tq20 e2' = -e2 + e1 + (xq1 - xl) iq
        vd + ra id - xq2 iq = psi
    """
    ra, xl, xq, xq1, xq2, slow, fast = constants
    g, c = (xq2 - xl) / (xq1 - xl), (xq - xq1) * (xq1 - xq2) / (xq1 - xl) ** 2
    b1, b2, a21, a22 = (xq - xq1) * g / slow, (xq1 - xl) / fast, 1 / fast, -1 / fast

    psi_per_iq = (xq - xq2) / (1 + saturation[0])
    angle = np.full(len(voltage), np.angle(voltage[0] + (ra + 1j * (xq2 + psi_per_iq)) * current[0]))
    iq = (current[0] * np.exp(-1j * angle[0])).real
    e1 = (psi_per_iq - (1 - g) * (xq1 - xl)) * iq
    e2 = e1 + (xq1 - xl) * iq
    for k in range(len(steps)):
        a11, a12 = -(1 + c + saturation[k] * g) / slow, (c - saturation[k] * (1 - g)) / slow
        # Each piece runs for a time, between two shares of the way from this frame's values to the next's.
        pieces = [(steps[k], 0.0, 1.0)]
        if not np.isnan(jump_at[k]):
            pieces = [
                (jump_at[k] * steps[k], 0.0, 0.0),
                (0.0, 1.0, 1.0),
                ((1 - jump_at[k]) * steps[k], 1.0, 1.0),
            ]
        count = min(int(steps[k] / SUBSTEP) + 1, MAX_SUBSTEPS)
        for duration, first, last in pieces:
            half = duration / count / 2
            m11, m12, m21, m22 = 1 - half * a11, -half * a12, -half * a21, 1 - half * a22
            determinant = m11 * m22 - m12 * m21
            # The new fluxes are linear in the new current: free + driven x iq.
            driven1 = half * (m22 * b1 - m12 * b2) / determinant
            driven2 = half * (m11 * b2 - m21 * b1) / determinant
            impedance = ra + 1j * (xq2 + g * driven1 + (1 - g) * driven2)
            for done in range(1, count + 1):
                r1 = e1 + half * (a11 * e1 + a12 * e2 + b1 * iq)
                r2 = e2 + half * (a21 * e1 + a22 * e2 + b2 * iq)
                free1, free2 = (m22 * r1 - m12 * r2) / determinant, (m11 * r2 - m21 * r1) / determinant
                share = first + (last - first) * done / count
                phasor = current[k] + share * (current[k + 1] - current[k])
                behind = voltage[k] + share * (voltage[k + 1] - voltage[k]) + impedance * phasor
                sine = min(max((g * free1 + (1 - g) * free2) / abs(behind), -1.0), 1.0)
                q_axis = behind / abs(behind) * complex(np.sqrt(1 - sine**2), sine)
                iq = (phasor * q_axis.conjugate()).real
                e1, e2 = free1 + driven1 * iq, free2 + driven2 * iq
        angle[k + 1] = np.angle(q_axis)
    return angle
