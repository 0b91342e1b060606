"""What `save` stores, what it refuses, and what a failure leaves."""

import argparse
import collections
import errno
import io
import os
import pathlib
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import minifw
from minifw import nn
from minifw_tests.processes import output_of, python, script
from minifw_tests.serialization.samples import (
    as_safetensors,
    assert_identical,
    everything,
    loaded,
    saved,
)

FIXTURES = pathlib.Path(__file__).with_name("fixtures")
SOURCES = {
    "zip": lambda: saved(everything()),
    "zip with protocol 5": lambda: saved(everything(), pickle_protocol=5),
    "stream": lambda: saved(everything(), _use_new_zipfile_serialization=False),
    "safetensors": lambda: as_safetensors(everything()),
    "stored in format 1": (FIXTURES / "format-1.safetensors").read_bytes,
    "stored in format 2": (FIXTURES / "format-2.pt").read_bytes,
}
both_formats = pytest.mark.parametrize("name", ["model.pt", "model.safetensors"])


@pytest.mark.parametrize("source", SOURCES)
def test_everything_comes_back_as_it_was(source):
    found = loaded(SOURCES[source]())
    assert_identical(found, everything())
    assert found["shapes"][2].is_contiguous(memory_format=minifw.channels_last)
    assert not found["numpy"][0].flags.c_contiguous

    expected = everything()["views"]
    for views in (found["views"], expected):
        views[1].mul_(2)
    assert_identical(found["views"], expected)
    assert {view._version for view in found["views"]} == {1}


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x[::2, 1:],
        lambda x: x[::-1],
        lambda x: x[0].expand(5, 4),
        lambda x: x[1, 2],
        lambda x: x.flatten().unfold(0, 3, 1),
    ],
)
@pytest.mark.parametrize("with_base", [False, True])
def test_other_tools_read_a_flat_dict_whatever_its_strides(make, with_base):
    base = minifw.arange(12.0).reshape(3, 4)
    state = {"a.weight": make(base), "b": minifw.tensor([True])}
    state |= {"base": base, "again": base} if with_base else {}
    theirs = safetensors.numpy.load(as_safetensors(state))
    assert {key: value.tolist() for key, value in theirs.items()} == {
        key: value.tolist() for key, value in state.items()
    }
    for data in (saved(state), as_safetensors(state)):
        assert_identical(loaded(data), state)


def test_every_file_is_valid_safetensors():
    awkward = {"a.b": minifw.ones(1), "a": {"b": minifw.zeros(1)}, "__metadata__": minifw.ones(2)}
    awkward |= {"\ud800": minifw.ones(3), "?": minifw.ones(4), "": minifw.ones(5)}
    for obj, count in ((awkward, 6), (minifw.ones(2), 1), (None, 0), (everything(), 23)):
        assert len(safetensors.deserialize(as_safetensors(obj))) == count
        assert_identical(loaded(as_safetensors(obj)), obj)


def test_another_tools_file_gives_a_dict_of_tensors():
    halves = minifw.tensor([1.5, -2]).bfloat16()
    data = safetensors.numpy.save({"h": halves.numpy(), "n": np.array(3)}, {"format": "pt"})
    assert_identical(dict(sorted(loaded(data).items())), {"h": halves, "n": minifw.tensor(3)})
    assert loaded(safetensors.numpy.save({"u": np.ones(1, np.uint32)}))["u"].dtype is minifw.uint32


@both_formats
def test_tied_weights_stay_tied_and_are_stored_once_where_keys_are_not_plain(name):
    net = nn.Sequential(nn.Embedding(300, 20), nn.Linear(20, 300, bias=False))
    net[1].weight = net[0].weight
    for data in (saved(net.state_dict(), name=name), saved([net.state_dict()], name=name)):
        first, second = (state[0] if isinstance(state := loaded(data), list) else state).values()
        assert first.data_ptr() == second.data_ptr()
    assert len(data) < 1.1 * net[0].weight.nbytes
    first, second = loaded(saved([net[0].weight, net[1].weight], name=name))
    assert first is second


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    "value", [nn.ReLU(), argparse.Namespace(), np.array([None]), np.ma.array([1], mask=[True]), len]
)
def test_what_safetensors_cannot_hold_is_refused_before_a_byte_is_written(tmp_path, value):
    with pytest.raises(TypeError, match=r"obj\['run'\]\[1\].*does not end in \.safetensors"):
        minifw.save({"weights": minifw.ones(2), "run": [0, value]}, tmp_path / "new.safetensors")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("value", [lambda: 0, threading.Lock()])
def test_what_cannot_be_pickled_is_refused_before_a_byte_is_written(tmp_path, value):
    for target in (file := io.BytesIO(), tmp_path / "new.pt"):
        with pytest.raises((TypeError, pickle.PicklingError), match=r"obj\['run'\]\[1\]\.part, "):
            minifw.save({"w": minifw.ones(2), "run": [0, argparse.Namespace(part=value)]}, target)
    assert (file.getvalue(), os.listdir(tmp_path)) == (b"", [])


def test_a_view_is_stored_without_the_rest_of_its_base():
    base = minifw.full((1000, 100), 7.0)
    for view in (base[3], base[:, 3], base[::-1, 3], base[3].expand(1000, 100)):
        data = saved([view, view.detach()])
        assert len(data) < 6000
        assert_identical(loaded(data), [view, view])


def test_views_that_overlap_in_part_go_on_doing_so():
    base = minifw.arange(10.0)
    first, second = loaded(saved([base[:6], base[4:]]))
    first.zero_()
    assert second.tolist() == [0, 0, 6, 7, 8, 9]


@both_formats
def test_a_state_dict_keeps_its_versions(name):
    state = nn.Sequential(nn.BatchNorm1d(2)).state_dict()
    found = loaded(saved([collections.OrderedDict(), {"model": state}], name=name))
    assert found[1]["model"]._metadata == {"": {"version": 1}, "0": {"version": 2}}


@both_formats
def test_a_file_that_takes_a_little_at_a_time_gets_it_all_or_is_an_error(name):
    class Narrow(io.RawIOBase):
        data, room = b"", 10_000

        def write(self, data):
            self.data += (part := bytes(data[: min(100, self.room - len(self.data))]))
            return len(part)

    Narrow.name = name
    minifw.save(minifw.arange(500), file := Narrow())
    assert loaded(file.data).tolist() == list(range(500))
    with pytest.raises(OSError, match="stopped taking bytes"):
        minifw.save(minifw.arange(5000), Narrow())


@pytest.mark.parametrize("make", [lambda x: x, lambda x: x.T, lambda x: x[:, ::2]])
def test_saving_needs_no_copy_of_a_tensor(tmp_path, make):
    tensor = make(minifw.ones(4000, 4000))
    tracemalloc.start()
    try:
        minifw.save(tensor, tmp_path / "large.pt")
        assert tracemalloc.get_traced_memory()[1] < tensor.nbytes / 2
    finally:
        tracemalloc.stop()
    assert minifw.load(tmp_path / "large.pt").equal(tensor)


def test_nesting_in_safetensors_has_a_limit():
    assert loaded(as_safetensors(nested(100))) == nested(100)
    (cycle := []).append(cycle)
    for obj in (nested(101), cycle):
        with pytest.raises(ValueError, match="contains itself, or is nested over 100 deep"):
            as_safetensors(obj)


@both_formats
def test_a_tensor_that_changes_while_it_is_saved_is_noticed(name):
    tensor = minifw.zeros(3)

    class Meddling(io.BytesIO):
        def write(self, data):
            tensor.add_(1)

    Meddling.name = name

    with pytest.raises(RuntimeError, match="changed a tensor meanwhile"):
        minifw.save(tensor, Meddling())


def test_saving_keeps_permissions_and_links(tmp_path):
    (tmp_path / "plain").touch()
    minifw.save(1, target := tmp_path / "target.pt")
    assert target.stat().st_mode == (tmp_path / "plain").stat().st_mode
    target.chmod(0o640)
    (link := tmp_path / "latest.pt").symlink_to(target)
    minifw.save(2, str(link))
    assert (link.is_symlink(), minifw.load(target), target.stat().st_mode & 0o777) == (
        True,
        2,
        0o640,
    )
    with pytest.raises(FileNotFoundError, match=r"absent/new\.pt'"):
        minifw.save(3, tmp_path / "absent" / "new.pt")


# A limit on a file's size stops a write after just so many bytes: with an error, as a full disk
# does, or, if the signal is not ignored, with the death of the process.
CUT_SHORT = """
    import os, resource, signal, sys
    import minifw

    path, is_kill = sys.argv[1], sys.argv[2] == "kill"
    minifw.save("old", path)
    for room in (0, 5, 100, 2_000_000, 4_000_000):
        if not (child := os.fork()):
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_kill else signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
            try:
                minifw.save(minifw.ones(1_000_000), path)
            except OSError as error:
                os._exit(error.errno)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), minifw.load(path))
"""


@pytest.mark.parametrize(("fate", "status"), [("kill", -signal.SIGXFSZ), ("full", errno.EFBIG)])
def test_a_kill_or_a_full_disk_leaves_the_old_file(tmp_path, fate, status):
    output = output_of(script(tmp_path, CUT_SHORT), tmp_path / "state.pt", fate)
    assert output == f"{status} old\n" * 5
    assert fate == "kill" or sorted(os.listdir(tmp_path)) == ["program.py", "state.pt"]


@pytest.mark.parametrize(("moment", "left"), [("fsync", "old"), ("replace", "new")])
def test_a_kill_around_the_last_steps_leaves_a_whole_file(tmp_path, moment, left):
    source = f"""
        import os, signal, sys
        import minifw

        minifw.save("old", sys.argv[1])
        step = os.{moment}
        os.{moment} = lambda *args: (step(*args), os.kill(os.getpid(), signal.SIGKILL))
        minifw.save("new", sys.argv[1])
    """
    assert python(script(tmp_path, source), tmp_path / "state.pt").returncode == -signal.SIGKILL
    assert minifw.load(tmp_path / "state.pt") == left


TRAINING = """
    import os, sys
    import minifw
    from minifw import nn, optim
    from minifw.utils.data import DataLoader, TensorDataset

    path, last_epoch = sys.argv[1], int(sys.argv[2])
    minifw.manual_seed(0)
    samples = TensorDataset(minifw.randint(9, (24, 6)), minifw.randn(24, 2))
    minifw.manual_seed(int(os.path.exists(path)))  # a resumed run starts from other numbers
    table = nn.Embedding(9, 4, sparse=True)
    head = nn.Sequential(
        nn.Conv1d(6, 5, 3), nn.BatchNorm1d(5), nn.Dropout(0.3), nn.Flatten(), nn.Linear(10, 2)
    )
    adam, sgd = optim.AdamW(head.parameters(), 0.05), optim.SGD(table.parameters(), 0.1, 0.9)
    steps = optim.lr_scheduler.MultiStepLR(adam, [1, 3])
    plateau = optim.lr_scheduler.ReduceLROnPlateau(sgd, patience=0)
    parts = table, head, adam, sgd, steps, plateau
    if os.path.exists(path):
        *states, rng = minifw.load(path)
        for part, state in zip(parts, states):
            part.load_state_dict(state)
        minifw.set_rng_state(rng)
    for epoch in range(steps.last_epoch, last_epoch):
        for x, y in DataLoader(samples, 8, shuffle=True):
            adam.zero_grad(), sgd.zero_grad()
            loss = nn.functional.mse_loss(head(table(x)), y + minifw.randn(1))
            loss.backward()
            adam.step(), sgd.step()
        steps.step(), plateau.step(loss.item())
    minifw.save([*(part.state_dict() for part in parts), minifw.get_rng_state()], path)
"""


def test_training_resumes_bit_for_bit_in_a_new_process(tmp_path):
    program = script(tmp_path, TRAINING)
    for name, last_epoch in (("straight", 5), ("resumed", 1), ("resumed", 5)):
        output_of(program, tmp_path / name, last_epoch)
    resumed, straight = minifw.load(tmp_path / "resumed"), minifw.load(tmp_path / "straight")
    for k in (2, 3):  # loading may change the order of an optimizer's settings
        assert resumed[k].pop("param_groups") == straight[k].pop("param_groups")
    assert_identical(resumed, straight)


@pytest.mark.cuda
def test_tensors_go_back_to_their_gpu_unless_told_otherwise():
    base = minifw.arange(6.0, device="cuda").reshape(2, 3)
    data = saved([base, base.T, minifw.ones(1)])
    whole, transposed, other = loaded(data)
    whole.add_(1)
    assert (transposed.is_cuda, other.is_cuda) == (True, False)
    assert transposed.tolist() == (base.T + 1).tolist()
    for place in ("cpu", {"cuda:0": "cpu"}, lambda memory, device: memory):
        assert not any(tensor.is_cuda for tensor in loaded(data, map_location=place))
    assert all(tensor.is_cuda for tensor in loaded(data, map_location="cuda"))


def test_a_path_with_a_write_method_is_still_a_path(tmpdir):
    minifw.save({"w": minifw.ones(3)}, tmpdir / "a.pt")  # each `write` of it starts the file anew
    assert minifw.load(tmpdir / "a.pt")["w"].tolist() == [1, 1, 1]


def test_the_name_of_a_folder_does_not_become_a_file(tmp_path):
    with pytest.raises(OSError, match="runs"):
        minifw.save(1, f"{tmp_path}/runs/")
    assert not list(tmp_path.iterdir())


def test_a_write_protected_checkpoint_is_kept(tmp_path):
    minifw.save("best", path := tmp_path / "best.pt")
    path.chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("this user may write to any file")
    with pytest.raises(PermissionError, match=r"best\.pt"):
        minifw.save("worse", path)
    assert (minifw.load(path), list(tmp_path.iterdir())) == ("best", [path])
