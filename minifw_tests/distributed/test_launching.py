"""Starting a job, and how it ends when a rank fails."""

import pytest

from minifw_tests.distributed.jobs import mpiexec, needs_mpi
from minifw_tests.processes import all_end, output_of, python, script

pytestmark = needs_mpi

TORCHRUN_STYLE = """
    import os, sys, torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel as DDP
    from torch.utils.data import DataLoader, TensorDataset
    from torch.utils.data.distributed import DistributedSampler

    rank, local, size = (int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"))
    dist.init_process_group(backend="gloo")
    torch.manual_seed(rank)
    model = DDP(torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    data = TensorDataset(torch.arange(22.0).view(11, 2).sin())
    sampler = DistributedSampler(data)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for (x,) in DataLoader(data, 3, sampler=sampler):
            optimizer.zero_grad()
            loss = (model(x) - x[:, :1]).square().mean()
            loss.backward()
            optimizer.step()
    dist.all_reduce(loss)
    with torch.no_grad():
        result = model.eval()(torch.ones(1, 2)).sum()
    sys.stdout.write(f"{rank} {local} {size} {sys.argv[1:]} {loss:.4f} {result:.4f}\\n")
    dist.destroy_process_group()
"""


def run_with(tmp_path, *launcher):
    return sorted(output_of(*launcher, script(tmp_path, TORCHRUN_STYLE), "--lr", "1").splitlines())


def test_a_script_for_torchrun_runs_as_it_is(tmp_path):
    first, second = run_with(tmp_path, "-m", "minifw", "run", "--nproc", 2)
    assert first.startswith("0 0 2 ['--lr', '1'] ")
    assert second == first.replace("0 0 2", "1 1 2")


def test_it_prints_what_it_prints_under_torchrun(tmp_path, torch, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = (
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    )
    assert run_with(tmp_path, "-m", "minifw", "run", "--nproc", 2) == run_with(tmp_path, *torchrun)


def test_spawn_starts_the_ranks_of_a_job(tmp_path):
    source = """
        import torch, torch.distributed as dist, torch.multiprocessing as mp

        def work(rank, size, start):
            dist.init_process_group("gloo", rank=rank, world_size=size)
            dist.all_reduce(total := start + rank)
            print(total.item())
            assert start == 10

        if __name__ == "__main__":
            mp.spawn(work, args=(2, torch.tensor(10)), nprocs=2)
            mp.spawn(work, args=(2, torch.tensor(0)), nprocs=2)
    """
    done = python("-m", "minifw", "run", script(tmp_path, source))
    assert done.stdout.split()[:3] == ["21", "21", "1"]
    assert "assert start == 10" in done.stderr
    assert "spawn: a process failed" in done.stderr


def test_spawned_ranks_end_with_their_parent(tmp_path):
    source = """
        import os, signal, time, torch.distributed as dist, torch.multiprocessing as mp

        def work(rank, parent):
            dist.init_process_group()
            print(os.getpid())
            dist.barrier()
            if rank == 0:
                time.sleep(0.5)
                os.kill(parent, signal.SIGKILL)
            time.sleep(1000)

        if __name__ == "__main__":
            mp.spawn(work, args=(os.getpid(),), nprocs=2, daemon=False, start_method="spawn")
    """
    done = python("-m", "minifw", "run", script(tmp_path, source))
    assert all_end([int(line) for line in done.stdout.split()[:2]])


def test_a_rank_may_finish_saving_after_ctrl_c(tmp_path):
    source = """
        import time
        from minifw import distributed as dist

        dist.init_process_group()
        if dist.get_rank() == 0:
            time.sleep(1)
            print("saved")
        raise KeyboardInterrupt
    """
    done = mpiexec(2, script(tmp_path, source))
    assert done.returncode != 0
    assert "saved" in done.stdout


def test_a_process_by_itself_is_a_group_of_one_unless_it_was_told_otherwise(monkeypatch):
    code = "from minifw import distributed as d; d.init_process_group(); print(d.get_world_size())"
    assert output_of("-c", code) == "1\n"
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "world_size should be 2, but MPI says 1" in python("-c", code).stderr


@pytest.mark.parametrize("chosen", [None, 3])
def test_ranks_share_the_cores_unless_the_program_has_chosen(chosen, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    code = f"""if True:
        import minifw as fw
        alone = fw.get_num_threads()
        {chosen} and fw.set_num_threads({chosen})
        fw.distributed.init_process_group()
        print(alone, fw.get_num_threads())
    """
    lines = mpiexec(2, "-c", code).stdout.splitlines()
    alone = int(lines[0].split()[0])
    assert lines == [f"{alone} {chosen or max(1, alone // 2)}"] * 2


FAILING = """
    import datetime, os, pathlib, signal, sys, time
    import minifw as fw
    from minifw import distributed as dist

    class Numbers:
        def __len__(self): return 10**6
        def __getitem__(self, index): return os.getpid()

    def note(pid):
        pathlib.Path(sys.argv[1], f"{{pid}}.pid").touch()

    note(os.getpid())
    if os.environ["RANK"] == "1":
        {before}
    dist.init_process_group(timeout=datetime.timedelta(seconds={timeout}))
    try:
        model = fw.nn.parallel.DistributedDataParallel(fw.nn.Linear(1, 1))
        for step, worker in enumerate(fw.utils.data.DataLoader(Numbers(), num_workers=1)):
            note(worker.item())
            if step == 2 and dist.get_rank() == 1:
                {during}
            model(fw.ones(1)).backward()
    finally:
        dist.destroy_process_group()
"""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"during": "1 / 0"}, "[rank1]: ZeroDivisionError"),
        ({"before": "1 / 0"}, "[rank1]: ZeroDivisionError"),
        ({"during": "os.kill(os.getpid(), signal.SIGKILL)"}, ""),
        ({"during": "sys.exit(3)"}, "rank 1 has ended without taking part"),
        ({"during": "break"}, "rank 1 has ended without taking part"),
        ({"during": "dist.barrier()"}, "but rank 1 at barrier"),
        ({"during": "time.sleep(1000)", "timeout": 5}, "have not answered in 5 seconds"),
    ],
    ids=["exception", "before joining", "killed", "exit", "fewer batches", "other call", "stuck"],
)
def test_one_ranks_failure_ends_the_whole_job(tmp_path, fault, message):
    source = FAILING.format(**{"before": "pass", "during": "pass", "timeout": 1000} | fault)
    done = mpiexec(3, script(tmp_path, source), tmp_path)
    assert done.returncode != 0
    assert message in done.stderr
    assert all_end([int(path.stem) for path in tmp_path.glob("*.pid")])


def test_so_does_a_rank_that_minifw_started_and_that_exits_before_joining(tmp_path):
    source = FAILING.format(before="sys.exit(3)", during="pass", timeout=1000)
    done = python("-m", "minifw", "run", "--nproc", 2, script(tmp_path, source), tmp_path)
    assert done.returncode != 0
    assert "rank 1 has ended without taking part" in done.stderr
