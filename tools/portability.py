"""Run the notebooks at quick size as another machine would: other seeds, threads and arithmetic."""

import os
import platform
import subprocess
import sys

from tools.jobs import THREAD_VARIABLES
from uqlib.report.settings import project_root

BLAS = (
    "import numpy, threadpoolctl\n"
    'print(*(f\'{pool.get("architecture")} kernel, {pool["num_threads"]} thread(s)\''
    " for pool in threadpoolctl.threadpool_info()))"
)
OLDER_PROCESSOR = {
    "OPENBLAS_CORETYPE": "Nehalem" if platform.machine() == "x86_64" else "ARMV8",
    "MKL_CBWR": "COMPATIBLE",  # torch's BLAS
    "ATEN_CPU_CAPABILITY": "default",  # torch's own kernels
}
ONE_THREAD, TWO_THREADS = (dict.fromkeys(THREAD_VARIABLES, count) for count in "12")
TRIALS = {
    "seed 1": (["run", "-p", "seed=1"], ONE_THREAD),
    "seed 2": (["run", "-p", "seed=2"], ONE_THREAD),
    "nbval, other threads and BLAS": (["validate", "--jobs", "1"], TWO_THREADS | OLDER_PROCESSOR),
}


def main(only: list[str]) -> None:
    outcomes = {}
    for name, (arguments, variables) in TRIALS.items():
        environment = os.environ | variables
        blas = subprocess.check_output([sys.executable, "-c", BLAS], env=environment, text=True).strip()
        print(f"== {name} ({blas})", flush=True)
        command = [sys.executable, "-m", "tools.notebooks", *arguments, "--quick", *only]
        outcomes[f"{name} ({blas})"] = subprocess.run(command, cwd=project_root(), env=environment).returncode
    for trial, code in outcomes.items():
        print(f"{'FAILED' if code else 'passed'}: {trial}")
    sys.exit(any(outcomes.values()))


if __name__ == "__main__":
    main(sys.argv[1:])
