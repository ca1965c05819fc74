"""Spreading batches of samples over this computer's cores, or over the user's executor.

The ensemble engine releases the GIL, so threads serve it and cost nothing to start. Stock ANDES needs
processes: loky's start afresh without importing __main__, so notebooks and bare scripts both work.
"""

import math
import os
import pickle
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache, partial
from numbers import Integral
from typing import Any, NamedTuple

import loky
import numpy as np

from uqlib.grid.cache import Recent, code_key
from uqlib.grid.engines import Runner
from uqlib.grid.job import Engine, Piece
from uqlib.threads import one_thread

# These are chosen, each for the reason beside it. None of them changes a result.
BATCH_SECONDS = 1.0  # long enough to hide a task's overhead, and little to lose in a kill
BYTES_IN_FLIGHT = 256e6  # of all the batches under way: a small part of a laptop's memory
BATCHES_PER_WORKER = 2  # one runs while the next waits, so that a worker is never idle
FEWEST_MEMORY_SHARES = 16  # so that one batch, and the copies made of it, take little of BYTES_IN_FLIGHT
START_SECONDS = 6.0  # stock ANDES runs here until it has cost this much: twice what starting workers does
IDLE_SECONDS = 600  # worker processes outlast a pause between two cells of a notebook
RESTARTS = 2  # of a pool whose worker died: enough for an accident, but not for a sample that kills each
MOST_WORKERS = 10_000  # more is taken for a slip
SHORTEST_SECONDS = 1e-6  # a coarse clock may time a batch at zero
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class TimedRuns(NamedTuple):
    trajectories: np.ndarray
    status: np.ndarray
    seconds: float


@dataclass
class _PoolHistory:
    running_until: float = 0.0  # when the idle worker processes will have ended
    serial_seconds: float = 0.0  # spent in this process on samples that a pool could have shared


_history = _PoolHistory()
_received: Recent[Engine | None] = Recent(4)  # in a worker: the engines that it has been sent


@dataclass
class Batches:
    """The rows still to run, handed out in batches that are sized by the engine's measured pace."""

    runner: Runner
    rows: np.ndarray
    values: Callable[[np.ndarray], np.ndarray]  # from rows to their parameter values

    def take(self, slots: int) -> np.ndarray:
        """The next batch, given that `slots` batches can run at once."""
        runner, job = self.runner, self.runner.job
        by_time = BATCH_SECONDS / runner.seconds_per_sample if runner.seconds_per_sample else 1
        sample_bytes = np.dtype(float).itemsize * (math.prod(job.shape) + len(job.parameters))
        by_memory = BYTES_IN_FLIGHT / max(BATCHES_PER_WORKER * slots, FEWEST_MEMORY_SHARES) / sample_bytes
        by_fair_share = len(self.rows) / slots
        size = self._in_whole_lanes(min(by_time, by_memory, by_fair_share))
        batch, self.rows = self.rows[:size], self.rows[size:]
        return batch

    def finished(self, rows: np.ndarray, runs: TimedRuns) -> Piece:
        self.runner.seconds_per_sample = max(runs.seconds, SHORTEST_SECONDS) / self._in_whole_lanes(len(rows))
        return Piece(rows, runs.trajectories, runs.status)

    def _in_whole_lanes(self, samples: float) -> int:
        return self.runner.lanes * math.ceil(samples / self.runner.lanes)


def check_resources(workers: int | None, executor: Any) -> None:
    if workers is not None and not (isinstance(workers, Integral) and 1 <= workers <= MOST_WORKERS):
        raise ValueError(f"workers is a whole number from 1 to {MOST_WORKERS:,}, or None, not {workers!r}.")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            f"executor is a dask.distributed Client or a concurrent.futures Executor, not {executor!r}."
        )


def run_batches(batches: Batches, workers: int | None, executor: Any) -> Generator[Piece]:
    """Simulate the rows, and yield each batch as it finishes."""
    runner, cores = batches.runner, workers or _cores()
    if executor is not None:
        yield from _on_cluster(batches, workers, executor)
    elif cores == 1 or len(batches.rows) <= runner.lanes:
        while len(batches.rows):
            yield _run_here(batches)
    elif runner.name == "ensemble":
        with ThreadPoolExecutor(cores) as threads:
            yield from _keep_busy(batches, threads, lambda: cores, partial(_timed, runner.engine))
    else:
        while len(batches.rows) and not (workers or _repays_processes(batches)):
            start = time.monotonic()
            piece = _run_here(batches)
            _history.serial_seconds += time.monotonic() - start
            yield piece
        yield from _on_processes(batches, cores)


@cache
def _cores() -> int:
    return loky.cpu_count()  # it heeds affinity and container quotas


def _run_here(batches: Batches) -> Piece:
    rows = batches.take(1)
    return batches.finished(rows, _timed(batches.runner.engine, batches.values(rows)))


def _repays_processes(batches: Batches) -> bool:
    if len(batches.rows) <= 1:
        return False
    if time.monotonic() < _history.running_until:
        return True
    seconds_ahead = len(batches.rows) * (batches.runner.seconds_per_sample or 0.0)
    return _history.serial_seconds + seconds_ahead > START_SECONDS


def _on_processes(batches: Batches, cores: int) -> Iterator[Piece]:
    task, restarts = partial(_run_remotely, batches.runner.key, None), 0
    while len(batches.rows):
        pool = loky.get_reusable_executor(cores, timeout=IDLE_SECONDS, env=ONE_THREAD)
        try:
            yield from _keep_busy(batches, pool, lambda: cores, task)
        except BrokenExecutor:
            restarts += 1
            if restarts > RESTARTS:
                raise
        _history.running_until, _history.serial_seconds = time.monotonic() + IDLE_SECONDS, 0.0


def _on_cluster(batches: Batches, workers: int | None, executor: Any) -> Iterator[Piece]:
    task = partial(_run_remotely, batches.runner.key, code_key())
    if hasattr(executor, "get_executor"):  # Dask, which may grow as we wait, and reruns a lost worker's tasks
        pool = executor.get_executor(pure=False)
        return _keep_busy(batches, pool, lambda: workers or sum(executor.nthreads().values()) or 1, task)
    slots = workers or getattr(executor, "_max_workers", None) or os.cpu_count() or 1
    return _keep_busy(batches, executor, lambda: slots, task)


def _keep_busy(
    batches: Batches, executor: Executor, slots: Callable[[], int], task: Callable[..., TimedRuns | None]
) -> Iterator[Piece]:
    """Keep every slot supplied. If this stops early, the unfinished rows go back to `batches`."""
    pending: dict[Future, np.ndarray] = {}

    def submit(rows: np.ndarray, *engine: bytes) -> None:
        try:
            pending[executor.submit(task, batches.values(rows), *engine)] = rows
        except BrokenExecutor:
            batches.rows = np.concatenate([rows, batches.rows])
            raise

    try:
        while len(batches.rows) or pending:
            count = slots()
            while len(batches.rows) and len(pending) < BATCHES_PER_WORKER * count:
                submit(batches.take(count))
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                runs = future.result()  # first: if it raises, the rows are still pending
                rows = pending.pop(future)
                if runs is None:  # an engine can be megabytes, so only a worker that lacks it is sent it
                    submit(rows, batches.runner.pickled)
                else:
                    yield batches.finished(rows, runs)
    finally:
        for future in pending:
            future.cancel()
        batches.rows = np.concatenate([*pending.values(), batches.rows])


def _run_remotely(
    key: str, code: str | None, values: np.ndarray, pickled: bytes | None = None
) -> TimedRuns | None:
    """What a worker process runs. It answers None if it has not yet been sent this engine."""
    if code not in (None, code_key()):
        raise RuntimeError(
            "A worker has another version of uqlib, ANDES, numba or NumPy. Install the client's."
        )
    engine = _received.get(key, lambda: pickle.loads(pickled) if pickled else None)
    return _timed(engine, values) if engine else None


@one_thread()
def _timed(engine: Engine, values: np.ndarray) -> TimedRuns:
    start = time.perf_counter()
    trajectories, status = engine.run(values)
    return TimedRuns(trajectories, status, time.perf_counter() - start)
