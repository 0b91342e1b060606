"""The loader's worker processes."""

import importlib
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import time
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import minifw
from minifw.utils import data
from minifw.utils.data import serving
from minifw_tests.comparing import assert_agree
from minifw_tests.processes import all_end, output_of, python, script

# Python 3.12 warns of forking a process that has threads, as pytest's own workers do.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork.*:DeprecationWarning", "ignore:This DataLoader will create"
)


class Calls:
    """A dataset whose sample is what a function gives for the index."""

    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


def loader_of(function, length=8, **options):
    options |= {"num_workers": 2, "multiprocessing_context": "fork"}
    return data.DataLoader(Calls(function, length), **options)


@pytest.fixture(autouse=True)
def _no_process_is_left():
    yield
    assert multiprocessing.active_children() == []


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr(serving, "GRACE_SECONDS", 0.2)


def test_order_is_kept_when_one_worker_is_slower():
    loader = loader_of(lambda k: time.sleep(0.02 * (k % 2 == 0)) or k)
    assert [batch.item() for batch in loader] == list(range(8))


def test_large_requests_and_answers_do_not_block_each_other():
    loader = loader_of(float, 1_200_000, batch_size=200_000, collate_fn=np.array)
    assert np.array_equal(np.concatenate(list(loader)), np.arange(1_200_000))


@pytest.mark.parametrize("persistent", [False, True])
def test_each_worker_and_epoch_has_its_own_random_numbers(persistent):
    def draws():
        minifw.manual_seed(1)
        sample = lambda k: (minifw.rand(()), np.random.rand(), random.random())  # noqa: E731
        loader = loader_of(sample, 4, persistent_workers=persistent)
        return [value.item() for _ in range(2) for batch in loader for value in batch]

    first = draws()
    assert len(set(first)) == 24
    assert draws() == first


def test_workers_draw_pytorchs_numbers(torch):
    def program(fw):
        d = importlib.import_module(f"{fw.__name__}.utils.data")

        def sample(index):
            return fw.rand(2), np.random.rand(), random.random(), d.get_worker_info().seed

        return list(d.DataLoader(Calls(sample), 2, num_workers=2))

    assert_agree(torch, program)


class Shards(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        assert worker.dataset is self
        return iter(range(self.start, self.start + 3 + 4 * worker.id))


def choose_shard(worker):
    data.get_worker_info().dataset.start = 100 * worker


@pytest.mark.parametrize("persistent", [False, True])
def test_streams_take_turns_until_each_has_ended(persistent):
    options = {"worker_init_fn": choose_shard, "multiprocessing_context": "fork"}
    loader = data.DataLoader(Shards(), 2, num_workers=2, persistent_workers=persistent, **options)
    next(iter(loader))  # an epoch that is left early must not leak into the next
    expected = [[0, 1], [100, 101], [2], [102, 103], [104, 105], [106]]
    assert [[batch.tolist() for batch in loader] for _ in range(2)] == [expected] * 2
    assert data.get_worker_info() is None


class Fussy(Exception):
    def __init__(self, first, second):
        super().__init__(first, second)


@pytest.mark.parametrize(
    ("error", "kind"), [(KeyError("lost"), KeyError), (Fussy("lost", 2), RuntimeError)]
)
def test_an_exception_arrives_with_its_traceback(error, kind):
    def read_sample(index):
        if index == 1:
            raise error
        return index

    with pytest.raises(kind, match=r"(?s)worker 1:\nTraceback.*in read_sample\n.*lost") as kept:
        list(loader_of(read_sample))
    assert kept.tb is not None
    assert multiprocessing.active_children() == []  # although the traceback is still held

    batches = iter(loader_of(read_sample, 3))
    assert next(batches).item() == 0
    with pytest.raises(kind):
        next(batches)
    assert [batch.item() for batch in batches] == [2]


def test_failures_in_set_up_and_in_sending_arrive_too():
    with pytest.raises(ZeroDivisionError, match="<lambda>"):
        list(loader_of(int, worker_init_fn=lambda worker: 1 / 0))
    with pytest.raises(TypeError, match="cannot pickle"):
        list(loader_of(int, collate_fn=lambda batch: (k for k in batch)))


@pytest.mark.parametrize(
    ("die", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), r"killed by signal 9 .*lack of memory"),
        (lambda: os._exit(3), "with status 3"),
    ],
)
@pytest.mark.usefixtures("short_grace")
def test_a_dead_worker_raises_even_while_another_is_awaited(die, message):
    with pytest.raises(RuntimeError, match=f"exited unexpectedly, {message}"):
        list(loader_of(lambda k: die() if k else time.sleep(60)))


@pytest.mark.usefixtures("short_grace")
def test_a_timeout_raises():
    with pytest.raises(RuntimeError, match="timed out"):
        list(loader_of(lambda k: time.sleep(60), timeout=0.1))


@pytest.mark.usefixtures("short_grace")
def test_a_stuck_worker_is_interrupted_and_lets_go_of_its_lock(capfd):
    lock, busy = multiprocessing.Lock(), multiprocessing.Event()

    def sample(index):
        if index == 1:
            with lock:
                busy.set()
                time.sleep(600)
        return index

    for _ in loader_of(sample):
        assert busy.wait(30)
        break
    assert multiprocessing.active_children() == []
    assert lock.acquire(block=False)
    assert capfd.readouterr().err.count("was interrupted") == 1


@pytest.mark.usefixtures("short_grace")
def test_a_worker_that_never_returns_to_python_is_killed():
    busy = multiprocessing.Event()
    for _ in loader_of(lambda k: k and (busy.set() or sum(range(10**15))), 2):
        assert busy.wait(30)
        break
    assert multiprocessing.active_children() == []


def test_a_stream_is_closed_when_its_loop_is_left(tmp_path):
    class Logged(data.IterableDataset):
        def __iter__(self):
            with open(tmp_path / "log", "w") as log:
                log.write("begun")
                yield from range(100)

    next(iter(data.DataLoader(Logged(), num_workers=1, multiprocessing_context="fork")))
    assert (tmp_path / "log").read_text() == "begun"


@pytest.mark.parametrize(
    ("options", "leaving"),
    [
        ("", "del batches; print(open('4').read())"),
        ("", "pass"),
        ("", "raise KeyError"),
        ("", "os.killpg(0, signal.SIGINT); time.sleep(60)"),
        ("", "os.kill(os.getpid(), signal.SIGKILL)"),
        ("persistent_workers=True", "del batches, loader; print(open('4').read())"),
        ("persistent_workers=True", "del batches"),
        ("multiprocessing_context='spawn'", "pass"),
    ],
    ids=["deleted", "exit", "exception", "ctrl-c", "kill", "kept, deleted", "kept, exit", "spawn"],
)
def test_a_worker_finishes_its_sample_and_starts_no_other(tmp_path, options, leaving):
    source = f"""
        import os, signal, tempfile, time
        early = tempfile.TemporaryDirectory()  # its exit handler is older than multiprocessing's
        from minifw.utils.data import DataLoader, Subset

        class Caching:
            def __getitem__(self, index):
                with open(str(index), "w") as file:
                    time.sleep(1.5 * (index == 4))
                    file.write("whole")
                return index

        if __name__ == "__main__":
            signal.signal(signal.SIGINT, signal.default_int_handler)
            loader = DataLoader(Subset(Caching(), range(99)), 4, num_workers=1, {options})
            batches = iter(loader)
            next(batches)
            while not os.path.exists("4"):
                time.sleep(0.01)
            {leaving}
    """
    (cache := tmp_path / "cache").mkdir()
    # The worker shares the program's output, so this returns only when both have ended.
    done = python(script(tmp_path, source), cwd=cache, start_new_session=True)
    assert {path.name: path.read_text() for path in cache.iterdir()} == dict.fromkeys(
        "01234", "whole"
    )
    assert ("whole" in done.stdout) == ("print" in leaving)
    assert "interrupted" not in done.stderr


def test_kept_workers_draw_pytorchs_numbers_after_a_loop_was_left(torch):
    def program(fw):
        d = importlib.import_module(f"{fw.__name__}.utils.data")
        samples = Calls(lambda k: time.sleep(0.01) or fw.rand(()))
        loader = d.DataLoader(samples, num_workers=1, persistent_workers=True)
        return next(iter(loader)), list(loader)

    assert_agree(torch, program)


def test_out_of_order_batches_pass_a_slow_one():
    release = multiprocessing.Event()
    loader = loader_of(lambda k: k if k or release.wait(30) else -1, 12, in_order=False)
    batches = iter(loader)
    early = [next(batches).item() for _ in range(10)]
    release.set()
    assert early == [1, *range(3, 12)]
    assert [batch.item() for batch in batches] == [0, 2]


def test_out_of_order_streams_lose_nothing():
    options = {"worker_init_fn": choose_shard, "multiprocessing_context": "fork"}
    loader = data.DataLoader(Shards(), None, num_workers=2, in_order=False, **options)
    assert sorted(loader) == [0, 1, 2, *range(100, 107)]


def test_every_worker_is_prepared_though_it_gets_no_work(tmp_path):
    list(loader_of(int, 1, worker_init_fn=lambda worker: (tmp_path / str(worker)).touch()))
    assert sorted(os.listdir(tmp_path)) == ["0", "1"]


def test_stop_iteration_in_set_up_is_not_an_empty_epoch():
    with pytest.raises(RuntimeError, match="StopIteration in DataLoader worker 0"):
        list(loader_of(int, worker_init_fn=lambda worker: next(iter(()))))


def test_settings_that_change_reach_kept_workers():
    loader = loader_of(lambda k: data.get_worker_info().num_workers, 1, persistent_workers=True)
    assert [batch.item() for batch in loader] == [2]
    loader.num_workers, loader.collate_fn = 1, tuple
    assert list(loader) == [(1,)]
    assert len(multiprocessing.active_children()) == 1


def test_tensors_travel_by_value(monkeypatch):
    def refuse(tensor):
        raise AssertionError("this would move the tensor into shared memory")

    monkeypatch.setitem(ForkingPickler._extra_reducers, minifw.Tensor, refuse)
    loader = loader_of(lambda k: 2 * k, sampler=minifw.arange(3))
    assert [batch.item() for batch in loader] == [0, 2, 4]


def test_a_batch_cannot_lose_its_history():
    weight = minifw.ones(1, requires_grad=True)
    with pytest.raises(RuntimeError, match="gradients cannot flow back"):
        list(loader_of(lambda k: weight * k))


def test_what_a_spawned_worker_cannot_get_is_explained():
    loader = data.DataLoader([1], num_workers=1, multiprocessing_context="spawn")
    loader.collate_fn = lambda batch: batch
    with pytest.raises((AttributeError, pickle.PicklingError), match="top level of a module"):
        iter(loader)


def test_more_workers_than_cores_get_a_warning():
    with pytest.warns(UserWarning, match="will create 100000 worker processes"):
        data.DataLoader([1], num_workers=100_000)


def test_a_stream_that_each_worker_repeats_gets_a_warning():
    class Unshared(data.IterableDataset):
        def __iter__(self):
            return iter(range(3))

        def __len__(self):
            return 3

    loader = data.DataLoader(Unshared(), num_workers=2, multiprocessing_context="fork")
    assert len(loader) == 3
    with pytest.warns(UserWarning, match="Unshared was reported to be 3.*get_worker_info"):
        assert len(list(loader)) == 6
    loader.num_workers = 0
    assert len(list(loader)) == 3


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_compute_after_the_thread_pool_has_been_used(tmp_path, method):
    source = f"""
        import minifw
        from minifw.utils.data import DataLoader

        def work(batch):
            minifw.set_num_threads(2)
            return (minifw.ones(300, 300) @ minifw.ones(300, 300)).mean().item() + batch[0]

        if __name__ == "__main__":
            work([0])
            options = dict(num_workers=2, collate_fn=work, multiprocessing_context="{method}")
            print(list(DataLoader(range(3), **options)))
    """
    assert output_of(script(tmp_path, source)) == "[300.0, 301.0, 302.0]\n"


@pytest.mark.skipif(sys.platform != "linux", reason="processes are looked up in /proc")
@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_no_worker_outlives_the_program(tmp_path, ending):
    source = """
        import os, signal, time
        from minifw.utils.data import DataLoader, serving

        serving.GRACE_SECONDS = 0.2

        def work(batch):
            time.sleep(100 * (batch[0] > 1))
            return os.getpid()

        if __name__ == "__main__":
            signal.signal(signal.SIGINT, signal.default_int_handler)
            for pid in DataLoader(range(9), num_workers=2, collate_fn=work):
                print(pid, flush=True)
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, script(tmp_path, source)]
    with subprocess.Popen(command, start_new_session=True, **pipes) as program:
        workers = [int(program.stdout.readline()) for _ in range(2)]
        if ending == "kill":
            program.kill()
        else:
            os.killpg(program.pid, signal.SIGINT)  # a terminal signals the whole group
        errors = program.communicate(timeout=30)[1]
    assert all_end(workers)
    assert errors.count("KeyboardInterrupt") == (ending == "ctrl-c")
