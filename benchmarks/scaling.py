"""Samples per second of single-threaded ranks on the `resnet` workload, against one process.

    python benchmarks/scaling.py [--ranks 2] [--turns 5] [--seconds 3]

Each rank has the workload's whole batch. The jobs take turns, so that a drift in the machine's
speed hits all alike. `apart` is as many processes that never talk: the most that the machine gives.
"""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import time

import workloads

JOBS = ("one", "apart", "together")


def rank(framework, job, seconds):
    """Print the steps that this process takes in a second."""
    fw = importlib.import_module(framework)
    if job == "together":
        fw.distributed.init_process_group("gloo")
        seeded = workloads.seeded
        workloads.seeded = lambda *args: fw.nn.parallel.DistributedDataParallel(seeded(*args))
    step = workloads.resnet(fw, "cpu")
    step()
    start = time.perf_counter()
    step()
    count = fw.tensor(max(3, round(seconds / (time.perf_counter() - start))))
    if job == "together":
        fw.distributed.broadcast(count, 0)
    start = time.perf_counter()
    for _ in range(count):
        step()
    sys.stdout.write(f"{count.item() / (time.perf_counter() - start)}\n")


def steps_per_second(framework, job, args):
    """The sum over the job's processes."""
    program = [__file__, "--seconds", str(args.seconds), "--child", framework, job]
    launchers = {
        "minifw": ["-m", "minifw", "run", "--nproc", str(args.ranks)],
        "torch": ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={args.ranks}"],
    }
    command = [sys.executable, *(launchers[framework] if job == "together" else []), *program]
    options = {"env": os.environ | {"OMP_NUM_THREADS": "1"}, "stdout": subprocess.PIPE}
    processes = [
        subprocess.Popen(command, **options) for _ in range(args.ranks if job == "apart" else 1)
    ]
    rates = [float(word) for process in processes for word in process.communicate()[0].split()]
    if any(process.returncode for process in processes):
        sys.exit(f"{framework} failed on the job {job!r}")
    return sum(rates)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return rank(*args.child, args.seconds)
    runs = [*(("minifw", job) for job in JOBS), ("torch", "one"), ("torch", "together")]
    turns = [{run: steps_per_second(*run, args) for run in runs} for _ in range(args.turns)]
    print(f"{'':18}{'samples/s':>10}{'against one: median':>22}{'least':>8}{'most':>8}")
    for framework, job in runs:
        rate = (
            32 * workloads.BATCH_SCALE * statistics.median(turn[framework, job] for turn in turns)
        )
        ratios = [turn[framework, job] / turn[framework, "one"] for turn in turns]
        spread = f"{statistics.median(ratios):22.2f}{min(ratios):8.2f}{max(ratios):8.2f}"
        print(f"{framework:8}{job:10}{rate:10.0f}{spread}")
    return None


if __name__ == "__main__":
    main()
