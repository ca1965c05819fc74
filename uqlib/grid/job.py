"""What an engine is asked to do, and how it answers. Nothing here needs ANDES."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from uqlib.grid.wiring import Idx as Idx
from uqlib.grid.wiring import Wiring

Address = tuple[str, str, Idx]  # ANDES's (model, parameter or variable, idx)
DeviceRow = tuple[str, dict[str, Any]]  # a model's name and one row of its table

SAME_INSTANT = 1e-9  # seconds: 33 / 30 and 1.1 are one time, though not one float
BOLTED = 1e-4  # per unit: ANDES's default reactance of a fault
FLOW_TOLERANCE = 1e-7  # on a power flow's last correction, which leaves an error near its square
FLOW_ITERATIONS = 25  # as in ANDES
GENERATORS = ("SynGen", "RenGen", "DG")  # ANDES's groups of machines and converters
EVENT_MODELS = ("Toggle", "Fault", "Alter")  # ANDES's timed events
LOAD_MODELS = ("impedance", "current", "power")
LOAD_MIX = "Loads"  # stands for a model in an address; its parameters are the shares "current" and "power"
CENTRE = "centre of inertia"  # stands for a model in an address; its variables are "angle" and "frequency"
DIGEST_LENGTH = 32  # hexadecimal digits: 128 bits, which never collide by chance
RAISED_LIMIT = "ANDES would raise this limit, which the case's operating point exceeds"


class Status(IntEnum):
    """How a run ended. The codes are stored with runs, so they never change."""

    OK = 0
    NO_POWER_FLOW = 1
    INITIALISATION_FAILED = 2
    DIVERGED = 3  # the equations have no solution: only in stored runs and those of other simulators
    LOST_SYNCHRONISM = 4
    UNSOLVED = 5  # the solver gave up, which says nothing of the grid
    LOAD_LOST = 6
    SPLIT = 7

    @property
    def finished(self) -> bool:
        """Whether the run reached its end, and so has whole trajectories."""
        return self in (Status.OK, Status.LOAD_LOST, Status.SPLIT)

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


class Unsupported(Exception):
    """An engine cannot serve this job. The message says why."""


@dataclass(frozen=True, eq=False)
class Job:
    """Everything about a simulation but the samples. A worker needs no file beside it.

    `case` is JSON: {"config": {"Section.key": value}, "devices": [[model, row], ...]}, with any fixed
    changes made and without timed events, which stand in `events`. A sample gives one value to each of
    `parameters`, per unit on the system base. An engine returns `weights @ variables` at each `time`.
    `wiring` is read from the case.
    """

    case: bytes = field(repr=False)
    wiring: Wiring = field(repr=False)
    events: tuple[DeviceRow, ...]
    parameters: tuple[Address, ...]
    variables: tuple[Address, ...]
    weights: np.ndarray = field(repr=False)
    t_end: float = 10.0
    step: float = 1 / 30
    loads: tuple[float, float, float] = (1.0, 0.0, 0.0)  # shares of constant impedance, current, power
    reactive_limits: bool = False
    raise_limits: bool = False  # a controller that starts above its upper limit has the limit moved there
    follow_clearing: bool = False  # events from a fault's clearing on move with it, if a sample sets its time
    output_names: tuple[str, ...] = ()  # of the sums, for messages

    @cached_property
    def time(self) -> np.ndarray:
        """The output times. At an event's own instant, an output holds its value just before the event."""
        return np.linspace(0.0, self.t_end, round(self.t_end / self.step) + 1)

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and times of one run: the R sums, then the lowest of each, then the highest.

        The extremes are over every computed instant since the output time before. A sum that reads something
        dead is 0, and has no extremes while that lasts: they are NaN.
        """
        return 3 * len(self.weights), len(self.time)

    @cached_property
    def device_columns(self) -> list[int]:
        """The positions of the parameters that are not an event's."""
        return [k for k, (model, _, _) in enumerate(self.parameters) if model not in EVENT_MODELS]

    def load_settings(self, sample: Iterable[Any]) -> dict[str, Any]:
        """ANDES's settings for the shares of the load models, with any that a sample (K,) gives."""
        given = dict(zip(self.parameters, sample, strict=True))
        current = given.get((LOAD_MIX, "current", "all"), self.loads[1])
        power = given.get((LOAD_MIX, "power", "all"), self.loads[2])
        impedance = self.loads[0] + (self.loads[1] - current) + (self.loads[2] - power)
        return {
            "p2z": impedance,
            "q2z": impedance,
            "p2i": current,
            "q2i": current,
            "p2p": power,
            "q2q": power,
        }

    @cached_property
    def equations_key(self) -> str:
        """A hash of all but the events and the times, which the contingencies of one study share."""
        parameters = [self.parameters[k] for k in self.device_columns]
        places = np.nonzero(self.weights)
        sums = [array.tolist() for array in (*places, self.weights[places])], len(self.weights)
        settings = self.loads, self.reactive_limits, self.raise_limits
        return digest(self.case, json.dumps([parameters, self.variables, sums, settings]).encode())

    @cached_property
    def key(self) -> str:
        """A hash of the content: two jobs with one key ask for the same thing."""
        rest = json.dumps([self.events, self.parameters, self.t_end, self.step, self.follow_clearing])
        return digest(self.equations_key.encode(), rest.encode())


class Engine(Protocol):
    """Built from a job, once; then run on any number of batches."""

    def run(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, K) parameter values -> runs (n, *job.shape), NaN after a failure, and statuses (n,) int8."""
        ...


class Piece(NamedTuple):
    """Some of a call's runs: their rows among its samples, and what an engine returned for them."""

    rows: np.ndarray
    trajectories: np.ndarray
    status: np.ndarray


def digest(*parts: bytes) -> str:
    """A hash of a sequence of byte strings."""
    hashes = b"".join(hashlib.sha256(part).digest() for part in parts)
    return hashlib.sha256(hashes).hexdigest()[:DIGEST_LENGTH]
