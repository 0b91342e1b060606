"""Everything there is to check on a real GPU, within ten minutes.

    python benchmarks/gpu.py [STAGE ...] [--logs FOLDER]

It needs the extras `test` and `cuda12` or `cuda13`, and for the `speed` stages a PyTorch with CUDA.
A stage that outlasts its share of the time is stopped, and counts as failed; stages that are named
run without a limit. Compiled kernels stay in CuPy's cache, so a second run gets further.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from minifw.backends.cuda import runtime

ROOT = Path(__file__).parents[1]
TESTS = ["-m", "pytest", "-q", "-m", "cuda", "-n", str(min(os.cpu_count(), 12))]
SPEED = ["benchmarks/compare.py", "train", "--device", "cuda", "--turns", "1", "--seconds", "0.5"]

# For each: its share in seconds, whether cuDNN is on, and the arguments for Python.
STAGES = {
    "demo": (30, False, ["-m", "minifw", "demo", "--device", "cuda"]),
    "tests": (170, False, TESTS),
    "speed": (160, False, SPEED),
    "tests-cudnn": (80, True, [*TESTS, "-k", "onv or ttention or ransformer or precision"]),
    "speed-cudnn": (140, True, SPEED),
}


def run(name, log, limited):
    """Run a stage with its output in a file, and say how it ended."""
    seconds, cudnn, arguments = STAGES[name]
    environment = os.environ | {"MINIFW_CUDNN": str(int(cudnn))}
    with log.open("w") as output:
        options = {"stdout": output, "stderr": output, "start_new_session": True}
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=ROOT, env=environment, **options
        )
        try:
            return "failed" if process.wait(seconds if limited else None) else "passed"
        except subprocess.TimeoutExpired:
            return "out of time"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stages", nargs="*", help=", ".join(STAGES))
    parser.add_argument("--logs", type=Path, default=ROOT / "build" / "gpu")
    args = parser.parse_args()
    if unknown := set(args.stages) - set(STAGES):
        parser.error(f"no such stage: {', '.join(sorted(unknown))}")
    if reason := runtime.why_unavailable():
        parser.error(reason)
    args.logs.mkdir(parents=True, exist_ok=True)
    outcomes = []
    for name in args.stages or STAGES:
        log, start = args.logs / f"{name}.log", time.monotonic()
        outcomes.append(run(name, log, limited=not args.stages))
        print(f"== {name}: {outcomes[-1]} after {time.monotonic() - start:.0f} s; see {log}")
        print(*log.read_text().splitlines()[-10:], sep="\n", flush=True)
    return int(set(outcomes) != {"passed"})


if __name__ == "__main__":
    sys.exit(main())
