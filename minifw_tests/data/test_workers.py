"""The loader's worker processes."""

import importlib
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import minifw
from minifw.utils import data
from minifw_tests.comparing import assert_agree
from minifw_tests.processes import all_end, output_of, script

# Python 3.12 warns of forking a process that has threads, as pytest's own workers do.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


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
def test_a_dead_worker_raises_even_while_another_is_awaited(die, message):
    with pytest.raises(RuntimeError, match=f"exited unexpectedly, {message}"):
        list(loader_of(lambda k: die() if k else time.sleep(60)))


def test_a_timeout_raises():
    with pytest.raises(RuntimeError, match="timed out"):
        list(loader_of(lambda k: time.sleep(60), timeout=0.1))


def test_leaving_the_loop_ends_busy_workers():
    for _ in loader_of(lambda k: time.sleep(60 * k) or k):
        assert len(multiprocessing.active_children()) == 2
        break
    assert multiprocessing.active_children() == []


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
        from minifw.utils.data import DataLoader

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
