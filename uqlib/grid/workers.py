"""Spreading batches of samples over this process, a pool of local processes, or the user's executor."""

import os
import pickle
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from functools import cache
from numbers import Integral
from typing import Any

import loky
import numpy as np

from uqlib.grid.cache import code_key
from uqlib.grid.engines import Runner
from uqlib.grid.job import Engine, Piece

BATCH_SECONDS = 1.0  # long enough to hide a task's overhead, and little to lose in a kill
BYTES_IN_FLIGHT = 256e6
COLD_START_SECONDS = 6.0  # about twice what workers need to import and load an engine
WARM_START_SECONDS = 0.05
IDLE_SECONDS = 600
RESTARTS = 2
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

Values = Callable[[np.ndarray], np.ndarray]  # from rows of the samples to their parameter values

_worker = threading.local()  # the threads of one worker must not share an engine's work arrays
_warm_until: dict[str, float] = {}  # for each engine's name: until when the pool has it imported
_seconds_alone: dict[str, float] = {}  # and the time spent here on calls that workers could have shared


class _Batches:
    """Hands out the rows still to run, in batches sized by the engine's measured pace."""

    def __init__(self, runner: Runner, rows: np.ndarray) -> None:
        self.runner, self.rows = runner, rows

    def take(self, slots: int) -> np.ndarray:
        runner, job = self.runner, self.runner.job
        by_time = BATCH_SECONDS / runner.seconds_per_sample if runner.seconds_per_sample else 1
        sample_bytes = 8 * (len(job.weights) * len(job.time) + len(job.parameters))
        by_memory = min(BYTES_IN_FLIGHT / (2 * slots), BYTES_IN_FLIGHT / 16) / sample_bytes
        size = runner.lanes * int(np.ceil(min(by_time, by_memory, len(self.rows) / slots) / runner.lanes))
        batch, self.rows = self.rows[:size], self.rows[size:]
        return batch

    def timed(self, rows: np.ndarray, seconds: float) -> None:
        lanes = self.runner.lanes
        self.runner.seconds_per_sample = max(seconds, 1e-6) / (lanes * np.ceil(len(rows) / lanes))


def check_resources(workers: int | None, executor: Any) -> None:
    if workers is not None and not (isinstance(workers, Integral) and 1 <= workers <= 10_000):
        raise ValueError(
            f"workers is a whole number from 1 to 10,000, or None for all cores, not {workers!r}."
        )
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            f"executor is a dask.distributed Client or a concurrent.futures Executor, not {executor!r}."
        )


def run_rows(
    runner: Runner, rows: np.ndarray, values: Values, workers: int | None, executor: Any
) -> Generator[Piece, None, None]:
    """Simulate these rows, and yield each batch as it finishes."""
    batches = _Batches(runner, rows)
    if hasattr(executor, "get_executor"):  # Dask, which reruns the tasks of a lost worker by itself

        def threads() -> int:
            return workers or max(sum(executor.nthreads().values()), 1)  # a cluster may grow as we wait

        yield from _on_executor(batches, values, executor.get_executor(pure=False), threads, code_key())
    elif executor is not None:
        slots = workers or getattr(executor, "_max_workers", None) or os.cpu_count() or 1
        yield from _on_executor(batches, values, executor, lambda: slots, code_key())
    else:
        cores = workers or _cores()
        while len(batches.rows) and (cores == 1 or not (workers or _repays_workers(batches))):
            yield _run_here(batches, values)
        yield from _on_local_pool(batches, values, cores)


@cache
def _cores() -> int:
    return loky.cpu_count()  # it heeds affinity and container quotas


def _repays_workers(batches: _Batches) -> bool:
    """Start workers for a long call, or once many short ones have together taken as long."""
    runner = batches.runner
    if runner.seconds_per_sample is None or len(batches.rows) <= runner.lanes:
        return False
    seconds = len(batches.rows) * runner.seconds_per_sample
    if time.monotonic() < _warm_until.get(runner.name, 0.0):
        return seconds > WARM_START_SECONDS
    return (
        seconds > WARM_START_SECONDS and seconds + _seconds_alone.get(runner.name, 0.0) > COLD_START_SECONDS
    )


def _run_here(batches: _Batches, values: Values) -> Piece:
    runner, rows = batches.runner, batches.take(1)
    engine = runner.engine
    start = time.perf_counter()
    with runner.in_use:
        trajectories, status = engine.run(values(rows))
    seconds = time.perf_counter() - start
    batches.timed(rows, seconds)
    if len(rows) + len(batches.rows) > runner.lanes:
        _seconds_alone[runner.name] = _seconds_alone.get(runner.name, 0.0) + seconds
    return Piece(rows, trajectories, status)


def _on_local_pool(batches: _Batches, values: Values, cores: int) -> Iterator[Piece]:
    """loky starts fresh interpreters without importing __main__, so notebooks and bare scripts both work."""
    name, restarts = batches.runner.name, 0
    while len(batches.rows):
        pool = loky.get_reusable_executor(cores, timeout=IDLE_SECONDS, env=ONE_THREAD)
        try:
            yield from _on_executor(batches, values, pool, lambda: cores, None)
        except BrokenExecutor:
            if (restarts := restarts + 1) > RESTARTS:
                raise
        _warm_until[name], _seconds_alone[name] = time.monotonic() + IDLE_SECONDS, 0.0


def _on_executor(
    batches: _Batches, values: Values, executor: Executor, slots: Callable[[], int], code: str | None
) -> Iterator[Piece]:
    """Keep two batches a slot under way. If this stops early, the unfinished rows go back to `batches`."""
    runner = batches.runner
    key = f"{runner.job.key} {runner.name}"
    pending: dict[Future, np.ndarray] = {}

    def submit(rows: np.ndarray, engine: bytes | None) -> None:
        try:
            pending[executor.submit(_run_batch, key, code, engine, values(rows))] = rows
        except BaseException:
            batches.rows = np.concatenate([rows, batches.rows])
            raise

    try:
        while len(batches.rows) or pending:
            count = slots()
            while len(batches.rows) and len(pending) < 2 * count:
                submit(batches.take(count), None)
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                answer, rows = future.result(), pending.pop(future)
                if answer is None:  # the engine can be megabytes, so only a worker that lacks it gets it
                    submit(rows, runner.pickled)
                else:
                    trajectories, status, seconds = answer
                    batches.timed(rows, seconds)
                    yield Piece(rows, trajectories, status)
    finally:
        for future in pending:
            future.cancel()
        batches.rows = np.concatenate([*pending.values(), batches.rows])


def _run_batch(
    key: str, code: str | None, pickled: bytes | None, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float] | None:
    """What a worker runs. It answers None if it has not been sent this engine yet."""
    if code not in (None, code_key()):
        raise RuntimeError(
            "A worker has another version of uqlib, ANDES, numba or NumPy. Install the client's."
        )
    engines: dict[str, Engine] = _worker.__dict__.setdefault("engines", {})
    if key not in engines:
        if pickled is None:
            return None
        if len(engines) >= 4:
            engines.pop(next(iter(engines)))
        engines[key] = pickle.loads(pickled)
    start = time.perf_counter()
    trajectories, status = engines[key].run(values)
    return trajectories, status, time.perf_counter() - start
