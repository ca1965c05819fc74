"""Run commands side by side, saying what each is doing and how long is left."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

SECONDS_BETWEEN_REPORTS = 30
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass
class Job:
    name: str
    command: list[str]
    log: Path
    expected_seconds: float
    environment: dict[str, str] = field(default_factory=dict)
    doing: Callable[[str], str] = lambda log: "running"
    on_success: Callable[[float], None] = lambda seconds: None


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02d}"


def seconds_left(running: list[float], waiting: list[float], slots: int) -> float:
    """When the last job ends, if each waiting one takes the first free slot."""
    ends = [max(seconds, 0) for seconds in running] + [0.0] * (slots - len(running))
    for seconds in waiting:
        ends[ends.index(min(ends))] += seconds
    return max(ends)


def run_jobs(jobs: list[Job], slots: int, folder: Path) -> list[str]:
    """Run the longest jobs first, and return the names of those that failed."""
    waiting = sorted(jobs, key=lambda job: -job.expected_seconds)
    slots = max(1, min(slots, len(jobs)))
    threads = dict.fromkeys(THREAD_VARIABLES, str(max(1, (os.cpu_count() or 1) // slots)))
    running: dict[subprocess.Popen[bytes], tuple[Job, float]] = {}
    failed: list[str] = []
    began = last_report = time.monotonic()

    def say(message: str) -> None:
        nonlocal last_report
        last_report = now = time.monotonic()
        under_way = [start + job.expected_seconds - now for job, start in running.values()]
        left = seconds_left(under_way, [job.expected_seconds for job in waiting], slots)
        outlook = f"about {clock(left)} left" if left else "overdue" if running else "finished"
        print(f"[{clock(now - began)}, {outlook}] {message}", flush=True)

    try:
        while waiting or running:
            while waiting and len(running) < slots:
                job = waiting.pop(0)
                with job.log.open("wb") as log:
                    environment = threads | os.environ | job.environment
                    process = subprocess.Popen(
                        job.command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT
                    )
                running[process] = job, time.monotonic()
                say(f"{job.name}: started")
            time.sleep(0.1)
            for process in [process for process in running if process.poll() is not None]:
                job, start = running.pop(process)
                seconds = time.monotonic() - start
                if process.returncode == 0:
                    job.on_success(seconds)
                    say(f"{job.name}: done in {clock(seconds)}")
                else:
                    failed.append(job.name)
                    print("\n".join(_read(job.log).splitlines()[-40:]))
                    say(f"{job.name}: FAILED; the whole log is {job.log}")
            if time.monotonic() - last_report > SECONDS_BETWEEN_REPORTS:
                say("; ".join(f"{job.name}: {job.doing(_read(job.log))}" for job, _ in running.values()))
    finally:
        for process in running:
            process.send_signal(signal.SIGTERM)
        for process in running:
            process.wait()
    return failed


def _read(log: Path) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", log.read_text(encoding="utf-8", errors="replace"))
