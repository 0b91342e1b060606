"""Tensors between processes."""

import errno
import multiprocessing
import os
import pickle
import threading
from multiprocessing.reduction import ForkingPickler

import pytest

import minifw
from minifw import nn
from minifw._tensor import sharing
from minifw_tests.processes import output_of, script

HOGWILD = """
    import sys
    import minifw  # before multiprocessing, which it has to notice coming
    import multiprocessing

    def train(model, feature):
        optimizer = minifw.optim.SGD(model.parameters(), 0.25)
        for _ in range(30):
            optimizer.zero_grad()
            (model(minifw.eye(2)[feature]) - 3 - feature).square().sum().backward()
            optimizer.step()

    if __name__ == "__main__":
        model = minifw.nn.Linear(2, 1, bias=False).share_memory()
        for feature in range(2):  # in turn, as two steps at once may overwrite each other
            context = multiprocessing.get_context(sys.argv[1])
            worker = context.Process(target=train, args=[model, feature])
            worker.start(), worker.join()
        print(model.weight.round(decimals=3).tolist())
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_other_processes_train_a_shared_model(tmp_path, method):
    assert output_of(script(tmp_path, HOGWILD), method) == "[[3.0, 4.0]]\n"


def test_views_and_bases_move_into_shared_memory_together():
    base = minifw.arange(6.0).view(2, 3)
    row, hidden, other = base[1], base.data.T, minifw.ones(1)
    assert row.share_memory_() is row
    assert [t.is_shared() for t in (base, row, hidden, other)] == [True, True, True, False]
    row.neg_()
    assert base.tolist() == hidden.T.tolist() == [[0, 1, 2], [-3, -4, -5]]


def test_a_tensor_that_is_sent_is_shared_with_its_class_and_settings():
    parameter = nn.Parameter(minifw.zeros(2, 2).bfloat16())
    parameter.note = "kept"
    twin, column = pickle.loads(ForkingPickler.dumps([parameter, parameter.detach()[:, 1]]))
    column.fill_(2)
    assert parameter.tolist() == twin.tolist() == [[0, 2], [0, 2]]
    assert (type(twin), twin.note, twin.requires_grad) == (nn.Parameter, "kept", True)
    pickle.loads(pickle.dumps(column)).zero_()  # a plain pickle is a copy
    assert parameter.sum() == 4


def in_child(work, *args):
    child = multiprocessing.get_context("fork").Process(target=work, args=args)
    child.start()
    return child


def test_a_write_to_a_tensor_from_a_queue_is_seen_by_its_sender():
    jobs, results = multiprocessing.SimpleQueue(), minifw.zeros(2)
    child = in_child(lambda: jobs.get().add_(1))
    jobs.put(results[1:])
    child.join()
    assert results.tolist() == [0, 1]


def test_a_result_outlives_the_process_that_sent_it():
    results = multiprocessing.SimpleQueue()
    in_child(
        lambda: [results.put(t) for t in (minifw.ones(2), minifw.ones(1).share_memory_())]
    ).join()
    assert results.get().add_(1).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="its sender has ended"):
        results.get().add_(1)


def test_a_tensor_that_cannot_be_shared_arrives_but_refuses_writes(monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(sharing.heap, "Arena", full)
    copy = pickle.loads(ForkingPickler.dumps(minifw.ones(2)))
    for target in (copy, copy[0], copy.data):
        with pytest.raises(RuntimeError, match=r"No space left.*clone it first"):
            target.zero_()
    assert copy.clone().add_(1).tolist() == [2, 2]


@pytest.mark.cuda
def test_a_tensor_on_a_gpu_arrives_but_refuses_writes():
    copy = pickle.loads(ForkingPickler.dumps(minifw.ones(2, device="cuda")))
    assert (copy.is_cuda, copy.tolist()) == (True, [1, 1])
    with pytest.raises(RuntimeError, match="memory on a GPU is not shared"):
        copy.zero_()


MANY = """
    import multiprocessing, os, resource
    import minifw

    def make(k):
        return minifw.full((2,), k)

    def total(tensors):
        assert sum(tensors)[0] == 179700

    if __name__ == "__main__":
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, most))
        context = multiprocessing.get_context("forkserver")
        with context.Pool(1) as pool:
            tensors = pool.map(make, range(600))
        child = multiprocessing.get_context("spawn").Process(target=total, args=[tensors])
        child.start(), child.join()
        print(child.exitcode, len(os.listdir("/proc/self/fd")) > 600)
        del tensors, child
        print(len(os.listdir("/proc/self/fd")) < 100)
"""


def test_more_tensors_than_a_process_has_descriptors_for_come_and_go(tmp_path):
    assert output_of(script(tmp_path, MANY)) == "0 True\nTrue\n"


def test_a_fork_during_another_threads_backward_pass_can_run_its_own():
    inside, go_on = threading.Event(), threading.Event()
    x = minifw.ones(1, requires_grad=True)
    x.register_post_accumulate_grad_hook(lambda _: inside.set() or (go_on.wait(30) and None))
    (trainer := threading.Thread(target=x.sum().backward)).start()
    inside.wait(30)
    child = in_child(minifw.ones(1, requires_grad=True).sum().backward)
    child.join(20)
    go_on.set(), trainer.join()
    status = child.exitcode
    child.kill()
    assert status == 0


def test_sending_a_model_loses_none_of_the_steps_that_go_on_meanwhile():
    weight, sent = minifw.zeros(1 << 22, requires_grad=True), multiprocessing.Queue()
    optimizer, weight.grad = minifw.optim.SGD([weight], 1), minifw.ones_like(weight)
    sent.put(weight.detach())
    for _ in range(40):
        optimizer.step()
    assert sent.get().unique().tolist() == weight.detach().unique().tolist() == [-40]
    sent.close(), sent.join_thread()


def test_without_descriptors_to_spare_tensors_still_arrive(tmp_path):
    source = """
        import multiprocessing, resource
        import minifw

        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            tensors = pool.map(minifw.ones, range(1, 200))
            print(sum(pool.map(minifw.sum, tensors)).item(), tensors[0].is_shared())
    """
    assert output_of(script(tmp_path, source)) == "19900.0 True\n"
