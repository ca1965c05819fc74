"""Limits on an output, and how far a run goes towards one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uqlib.propagation.runs import Runs

SIGNS = {"above": 1, "below": -1}
EVEN_STEPS = 1e-5  # the share of a step by which times may be off through rounding
SAME_INSTANT = 1e-9  # 33 / 30 and 1.1 are one time, though not one float


@dataclass(frozen=True)
class Limit:
    """An `output`'s peak going "above" `value`, or its nadir going "below", within a `window` of time.

    Of several outputs, any may cross it. With `longer_than`, a crossing counts only if it lasts that long
    without a break. If `relative`, `value` is a share of the output's own value at the first time.
    """

    value: float
    output: str | tuple[str, ...] | None = None
    direction: str = "above"
    window: tuple[float | None, float | None] | None = None
    longer_than: float = 0.0
    relative: bool = False

    def __post_init__(self) -> None:
        if np.ndim(self.value) or isinstance(self.value, str | None) or not np.isfinite(self.value):
            raise ValueError(f"a limit must be one finite number, not {self.value!r}")
        if self.direction not in SIGNS:
            raise ValueError(f"unknown direction {self.direction!r}; choose from {', '.join(SIGNS)}")
        if self.window is not None and np.array(self.window, object).shape != (2,):
            raise ValueError(f"window must be a pair (start, end), not {self.window!r}")
        if not 0 <= self.longer_than < np.inf:
            raise ValueError(f"longer_than must be a time of 0 or more, not {self.longer_than!r}")

    @property
    def sign(self) -> int:
        return SIGNS[self.direction]

    def outputs_in(self, runs: Runs) -> list[str]:
        names = list(runs.values)
        if self.output is None and len(names) == 1:
            return names
        wanted = [self.output] if isinstance(self.output, str | None) else list(self.output)
        if not wanted or not set(wanted) <= set(names):
            raise ValueError(f"output must be one of {names}, not {self.output!r}")
        return [str(name) for name in wanted]

    def times_in(self, runs: Runs) -> slice:
        start, end = (None, None) if self.window is None else self.window
        start, end = -np.inf if start is None else start, np.inf if end is None else end
        inside = np.flatnonzero((runs.time >= start - SAME_INSTANT) & (runs.time <= end + SAME_INSTANT))
        if not len(inside):
            raise ValueError(
                f"the window {self.window} holds none of the times {runs.time[0]} to {runs.time[-1]}"
            )
        return slice(inside[0], inside[-1] + 1)

    def severity(self, runs: Runs, output: str) -> np.ndarray:
        """(runs, times): the output as the limit sees it, signed so that passing `sign * value` crosses it.

        It is minus infinity where there is nothing to judge: at a dead device, or after a failure.
        """
        times, values = self.times_in(runs), runs.values[output]
        extremes = (runs.highest if self.direction == "above" else runs.lowest).get(output, values)
        if self.longer_than:
            seen = values[:, times].copy(order="F")  # a shift in time then moves whole blocks of memory
            seen[np.isnan(extremes[:, times])] = np.nan
        else:
            seen = extremes[:, times].copy()
            # The first extreme reaches back to before the window.
            seen[:, 0] = np.where(np.isnan(seen[:, 0]), np.nan, values[:, times.start])
        if self.relative:
            if (values[:, 0] == 0).any() and not np.isnan(extremes[values[:, 0] == 0, 0]).all():
                raise ValueError(f"{output!r} starts at 0, so a limit cannot be a share of its first value")
            seen /= np.where(values[:, :1] == 0, np.nan, values[:, :1])
        seen *= self.sign
        severity = np.fmax(seen, -np.inf, out=seen)  # fmax turns NaN into the other operand
        return self._sustained(severity, runs.time[times]) if self.longer_than else severity

    def times_held(self, time: np.ndarray) -> int:
        """How many of these evenly spaced times in a row a crossing must cover."""
        return int(self.longer_than / (time[1] - time[0]) + SAME_INSTANT) + 1

    def _sustained(self, severity: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The level that is held through each stretch of `longer_than`, to within one step of time."""
        steps = np.diff(time)
        if len(steps) and np.abs(steps - steps[0]).max() > EVEN_STEPS * steps[0]:
            raise ValueError("a limit that must last for a time needs evenly spaced times")
        if time[-1] - time[0] < self.longer_than - SAME_INSTANT:
            raise ValueError(f"no crossing can last {self.longer_than} between {time[0]} and {time[-1]}")
        count = self.times_held(time)
        covered = 1
        while covered < count:  # two overlapping stretches make one of up to twice the length
            shift = min(covered, count - covered)
            severity, covered = np.minimum(severity[:, :-shift], severity[:, shift:]), covered + shift
        return severity

    def worst(self, runs: Runs) -> tuple[np.ndarray, np.ndarray]:
        """Each run's highest severity, and the position of the output that has it among the limit's own."""
        peaks = np.array([self.severity(runs, output).max(1) for output in self.outputs_in(runs)])
        return peaks.max(0), peaks.argmax(0)


def require_limits(limits: Sequence[Limit]) -> list[Limit]:
    if isinstance(limits, Limit) or not limits or not all(isinstance(limit, Limit) for limit in limits):
        raise ValueError(f"limits must be a list of at least one Limit, not {limits!r}")
    return list(limits)
