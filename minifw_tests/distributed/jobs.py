"""Running functions as the ranks of a real MPI job on this machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from minifw import distributed as dist
from minifw.distributed import launch

ROOT = Path(__file__).parents[2]

needs_mpi = pytest.mark.skipif(not dist.is_available(), reason="needs the extra `mpi`")


def mpiexec(ranks, *arguments):
    """A bare `mpiexec -n RANKS python ARGUMENTS`, in the environment as it is."""
    launcher = launch.command(ranks, [])[0][0]
    command = [launcher, "-n", str(ranks), sys.executable, *map(str, arguments)]
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL}
    return subprocess.run(command, cwd=ROOT, timeout=120, **options)


def outcomes(module, ranks, *arguments):
    """Run a module that calls `run_checks`, in one job. Gives what each check printed, by name."""
    done = mpiexec(ranks, "-m", module.__name__, *arguments)
    lines = done.stdout.splitlines()
    return {name: lines.count(f"{name} passed") for name in checks_of(vars(module))}, done.stderr


def checks_of(namespace):
    return [name for name in namespace if name.startswith("check_")]


def run_checks(namespace):
    """Each rank's part. An argument names the folder in which a simulated GPU keeps its kernels."""
    if len(sys.argv) > 1:
        from minifw_tests import cuda_on_host
        from minifw_tests.cuda_on_host import nccl

        cuda_on_host.install(Path(sys.argv[1]))
        nccl.install(available=sys.argv[2] == "nccl")
    dist.init_process_group("nccl")
    for name in checks_of(namespace):
        namespace[name](int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
        print(name, "passed")
    dist.destroy_process_group()
