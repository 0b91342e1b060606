"""Starting a job, and how it ends when a rank fails."""

import signal
import subprocess
import sys
import time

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
        loader = fw.utils.data.DataLoader(Numbers(), num_workers=1, multiprocessing_context="fork")
        for step, worker in enumerate(loader):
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
        ({"during": "os._exit(0)"}, "rank 1 has ended abruptly"),
        ({"during": "from mpi4py import MPI; MPI.Finalize()"}, "rank 1 has ended without"),
        ({"before": "sys.exit(0)"}, "a rank has ended without taking part"),
        ({"before": "time.sleep(1000)", "timeout": 2}, "have not answered in 2 seconds"),
        ({"during": "break"}, "rank 1 has ended without taking part"),
        ({"during": "dist.barrier()"}, "but rank 1 at barrier"),
        ({"during": "time.sleep(1000)", "timeout": 5}, "have not answered in 5 seconds"),
    ],
    ids=lambda value: " ".join(map(str, value.items())) if isinstance(value, dict) else "",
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
    assert done.returncode == 3
    assert "rank 1 has ended without taking part" in done.stderr


def test_so_does_a_rank_that_fails_before_it_has_imported_minifw():
    code = """if True:
        import os
        assert os.environ["PMI_RANK"] == "0"
        import minifw
        minifw.distributed.init_process_group()
    """
    done = mpiexec(2, "-c", code)
    assert done.returncode != 0
    assert "a rank has ended without taking part" in done.stderr


def test_a_rank_that_has_left_fails_only_the_calls_that_need_it(tmp_path):
    source = """
        import sys, time
        import minifw as fw
        from minifw import distributed as dist

        dist.init_process_group()
        staying, mixed = dist.new_group([0, 1]), dist.new_group([1, 2])
        rank, x = dist.get_rank(), fw.ones(1)
        if rank == 2:
            sys.exit()
        time.sleep(0.3 * rank)
        dist.all_reduce(x, group=staying)
        calls = [lambda: dist.recv(x, 2)], [lambda: dist.barrier(mixed), lambda: dist.send(x, 2)]
        for call in calls[rank]:
            try:
                call()
            except RuntimeError as error:
                print(x.item(), error)
        if rank == 0:
            dist.recv(x)
    """
    done = mpiexec(3, script(tmp_path, source))
    assert done.stdout.count(": rank 2 has ended without taking part") == 3, done.stderr
    assert "recv: rank 1 has ended without taking part" in done.stderr
    assert done.returncode != 0


JOB = """
    import os, sys, time
    from minifw import distributed as dist

    def work(rank):
        {}

    if __name__ == "__main__" and "RANK" in os.environ:
        work(int(os.environ["RANK"]))
    elif __name__ == "__main__":
        import torch.multiprocessing
        torch.multiprocessing.spawn(work, nprocs=2)
"""
RUN = ("-m", "minifw", "run")
LAUNCHERS = {
    "mpiexec": lambda path: mpiexec(2, path),
    "nproc": lambda path: python(*RUN, "--nproc", 2, path),
    "spawn": lambda path: python(*RUN, path),
}


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize(
    "work",
    [
        "rank and os._exit(0); dist.init_process_group()",
        "dist.init_process_group(); rank and os._exit(0); time.sleep(1000)",
        "dist.init_process_group(); rank and os.execlp('true', 'true'); dist.barrier()",
        "dist.init_process_group(); dist.barrier(); time.sleep(rank / 2); os._exit(3 * rank)",
    ],
)
def test_leaving_without_a_word_fails_the_job(tmp_path, launcher, work):
    assert LAUNCHERS[launcher](script(tmp_path, JOB.format(work))).returncode != 0


@pytest.mark.parametrize("launcher", ["nproc", "spawn"])
def test_a_failure_stops_ranks_that_form_no_group(tmp_path, launcher):
    done = LAUNCHERS[launcher](
        script(tmp_path, JOB.format("rank and sys.exit(3); time.sleep(999)"))
    )
    assert done.returncode != 0
    assert "(exit status 3)" in done.stderr


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize(
    "work",
    [
        "rank and os._exit(0); time.sleep(1); print('done')",
        "time.sleep(3 * rank); dist.init_process_group(); rank and sys.exit(); print('done')",
        "dist.init_process_group(); rank or print('done'); dist.barrier(); os._exit(0)",
    ],
    ids=["no group", "one joins late", "all end abruptly"],
)
def test_a_job_succeeds_if_no_rank_is_cut_short(tmp_path, launcher, work):
    done = LAUNCHERS[launcher](script(tmp_path, JOB.format(work)))
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")


@pytest.mark.parametrize("joins", [False, True])
def test_ctrl_c_lets_a_rank_save_although_the_other_has_ended(tmp_path, joins):
    source = f"""
        import os, time, torch

        {joins} and torch.distributed.init_process_group()
        try:
            print("ready")
            os.environ["RANK"] == "1" and {joins} or time.sleep(1000)
        except KeyboardInterrupt:
            if os.environ["RANK"] == "0":
                time.sleep(4)
                print("saved")
            raise
    """
    command = [sys.executable, *RUN, "--nproc", "2", script(tmp_path, source)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
        time.sleep(0.5)
        job.send_signal(signal.SIGINT)
        assert "saved" in job.communicate(timeout=120)[0]
    assert job.returncode != 0


def test_spawn_hands_each_rank_its_own_copy_of_a_descriptor(tmp_path):
    source = """
        import torch.multiprocessing as mp

        def work(rank, pipe):
            pipe.send((rank, mp.current_process().daemon))

        if __name__ == "__main__":
            here, there = mp.Pipe()
            mp.spawn(work, (there,), nprocs=2, daemon=True, start_method="fork")
            print(sorted([here.recv(), here.recv()]))
    """
    done = python(*RUN, script(tmp_path, source))
    assert done.stdout == "[(0, True), (1, True)]\n"
    assert "start afresh, not by fork" in done.stderr
