"""Choosing an engine: the ensemble engine where it applies and agrees with stock ANDES, else stock ANDES."""

import logging
import pickle
from functools import cached_property

import numpy as np

from uqlib.choices import unknown
from uqlib.grid.cache import Recent, recall, remember
from uqlib.grid.comparison import disagreement
from uqlib.grid.job import Engine, Job, Unsupported
from uqlib.grid.schedule import program_key
lazy from uqlib.grid.ensemble.engine import EnsembleEngine
lazy from uqlib.grid.ensemble.lanes import LANES
lazy from uqlib.grid.stock.engine import StockEngine

ENGINES = ("ensemble", "andes")

logger = logging.getLogger("uqlib")


class Runner:
    """One engine for one job: built when first needed, and with what is known of its pace."""

    def __init__(self, job: Job, name: str) -> None:
        self.job, self.name, self.key = job, name, f"{job.key} {name}"
        self.seconds_per_sample: float | None = None

    @cached_property
    def engine(self) -> Engine:
        if self.name == "andes":
            return StockEngine(self.job)

        return EnsembleEngine(self.job)

    @cached_property
    def pickled(self) -> bytes:
        return pickle.dumps(self.engine)

    @cached_property
    def lanes(self) -> int:
        """The number of samples that cost no more than one."""
        if self.name == "andes":
            return 1

        return LANES


class EngineChoice:
    """Both engines of a job, and which of them serves it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.runners = {name: Runner(job, name) for name in ENGINES}
        self._fallback_reason: str | None = None  # until known; "" if the ensemble engine may be used
        self._announced = False

    def choose(self, engine: str | None, values: np.ndarray) -> tuple[Runner, str]:
        """The runner for a call whose first samples are `values`, and why, if it is not the one preferred."""
        if engine is not None and engine not in ENGINES:
            raise unknown("engine", engine, ENGINES)
        if engine == "andes":
            return self.runners["andes"], ""
        if self._fallback_reason is None and len(values):
            self._fallback_reason = self._checked(values)
        if not (reason := self._fallback_reason):
            return self.runners["ensemble"], ""
        if engine == "ensemble":
            raise Unsupported(f"The ensemble engine cannot run this case: {reason}. Leave engine= out.")
        note = f"Running on stock ANDES, as the ensemble engine cannot run this case: {reason}."
        if not self._announced:
            logger.warning(note)
            self._announced = True
        return self.runners["andes"], note

    def _checked(self, values: np.ndarray) -> str | None:
        """The verdict on the job's program, which all contingencies on its case share."""
        key = program_key(self.job)
        if (reason := recall("checks", key)) is None:
            try:
                reason = disagreement(self.job, values)
            except Unsupported as error:
                reason = " ".join(str(error).split()).rstrip(".")
            if reason is not None:
                remember("checks", key, reason)
        return reason


_choices: Recent[EngineChoice] = Recent(8)


def engines_for(job: Job) -> EngineChoice:
    """Equal models share their engines, so that making a model again costs nothing."""
    return _choices.get(job.key, lambda: EngineChoice(job))
