"""The variables of launchers and of users. Slurm and Open MPI are present only as variables."""

import os
from unittest import mock

import pytest

from minifw.distributed import environment
from minifw_tests.distributed.jobs import mpiexec, needs_mpi
from minifw_tests.processes import output_of, python, script


def slurm(rank, size):
    return {"SLURM_PROCID": f"{rank}", "SLURM_STEP_NUM_TASKS": f"{size}", "SLURM_LOCALID": "0"}


def own(rank, size):
    return {"RANK": f"{rank}", "WORLD_SIZE": f"{size}", "LOCAL_RANK": "7"}


PMI = {"PMI_RANK": "1", "PMI_SIZE": "2"}
MPICH = PMI | {"MPI_LOCALRANKID": "1", "MPI_LOCALNRANKS": "2"}
OPEN_MPI = {
    f"OMPI_COMM_WORLD_{name}": value
    for name, value in {"RANK": "2", "SIZE": "3", "LOCAL_RANK": "0", "LOCAL_SIZE": "1"}.items()
}


@pytest.mark.parametrize(
    ("variables", "want"),
    [
        ({}, "- - - -"),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURM_LOCALID": "0"}, "- - - -"),  # sbatch
        (slurm(1, 2), "1 2 0 -"),
        (slurm(1, 2) | PMI, "1 2 0 -"),
        (slurm(1, 2) | {"PMIX_RANK": "1"}, "1 2 0 -"),
        (slurm(0, 1) | own(3, 4), "3 4 7 -"),
        (slurm(1, 2) | own(0, 1), "0 1 7 -"),
        (slurm(0, 1) | MPICH, "1 2 1 2"),
        (slurm(0, 1) | PMI | OPEN_MPI, "2 3 0 1"),
        (MPICH | own(0, 1), "1 2 1 2"),
        (MPICH | own(1, 2), "1 2 7 2"),
        (MPICH | own(5, 8), "5 8 7 2"),
    ],
)
def test_a_launcher_does_not_hide_the_job_that_another_has_described(variables, want):
    with mock.patch.dict(os.environ, variables, clear=True):
        environment.fill_in()
        assert " ".join(os.environ.get(name, "-") for name in environment.NAMES) == want


JOIN = """if True:
    from minifw import nn, distributed as dist
    dist.init_process_group({})
    print(dist.get_rank(), dist.get_world_size())
"""


@needs_mpi
@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (slurm(0, 1) | own(0, 2), "world_size should be 2"),
        (slurm(0, 2), "world_size should be 2"),
        (slurm(0, 2) | own(0, 1), "has started 2 processes, but MPI says 1"),
        (OPEN_MPI, "world_size should be 3"),
    ],
)
def test_processes_never_train_apart_unasked(variables, message):
    done = python("-c", JOIN.format(""), env=os.environ | variables)
    assert done.returncode != 0
    assert message in done.stderr


@needs_mpi
def test_they_may_ask_for_it():
    code = JOIN.format("world_size=1, rank=0")
    assert output_of("-c", code, env=os.environ | slurm(1, 2)) == "0 1\n"


@needs_mpi
def test_a_new_job_does_not_inherit_a_place_in_another(tmp_path):
    path = script(tmp_path, JOIN.format(""))
    with mock.patch.dict(os.environ, slurm(0, 1) | own(0, 1)):
        assert sorted(mpiexec(2, path).stdout.splitlines()) == ["0 2", "1 2"]
    outer = os.environ | slurm(3, 4) | OPEN_MPI | own(3, 4)
    output = output_of("-m", "minifw", "run", "--nproc", 2, path, env=outer)
    assert sorted(output.splitlines()) == ["0 2", "1 2"]


@needs_mpi
def test_spawned_ranks_that_are_meant_for_a_larger_job_do_not_train_by_themselves(tmp_path):
    source = """
        import os, torch.distributed as dist, torch.multiprocessing as mp

        def work(rank):
            dist.init_process_group()

        if __name__ == "__main__":
            os.environ["WORLD_SIZE"] = "4"
            mp.spawn(work, nprocs=2)
    """
    done = python("-m", "minifw", "run", script(tmp_path, source))
    assert "world_size should be 4, but MPI says 2" in done.stderr
