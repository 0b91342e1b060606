"""Sharing memory with NumPy and through DLPack."""

import operator

import numpy as np
import pytest

import minifw
from minifw_tests.comparing import DTYPES


@pytest.mark.parametrize("take", [minifw.from_numpy, minifw.as_tensor, minifw.from_dlpack])
@pytest.mark.parametrize("give", [minifw.Tensor.numpy, np.asarray, np.from_dlpack])
def test_a_round_trip_copies_nothing(take, give):
    array = np.arange(12.0).reshape(3, 4)[:, ::2]
    back = give(take(array))
    array += 1
    np.testing.assert_array_equal(back, array, strict=True)


def test_writes_reach_a_negative_stride_array():
    array = np.zeros(3)
    minifw.from_numpy(array[::-1]).add_(minifw.arange(3))
    assert array.tolist() == [2, 1, 0]


def test_negative_strides_are_exported_as_a_copy():
    x = minifw.arange(3)[::-1]
    exported = np.from_dlpack(x)
    assert (exported.tolist(), exported.strides) == ([2, 1, 0], (8,))
    with pytest.raises(BufferError):
        x.__dlpack__(copy=False)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.add_(1),
        lambda x: x[1:].fill_(1),
        lambda x: x.__setitem__([0], 1),
        lambda x: x.data.normal_(),
        lambda x: minifw.exp(x, out=x),
    ],
)
def test_a_read_only_array_is_never_written_to(write):
    array = np.zeros(3, np.float32)
    array.flags.writeable = False
    with pytest.raises(RuntimeError, match="read-only"):
        write(minifw.from_numpy(array))
    assert not array.any()


@pytest.mark.parametrize(
    ("array", "error"),
    [([1.0], TypeError), (np.ones(1, "m8[s]"), TypeError), (np.ones(1, ">f4"), ValueError)],
)
def test_what_from_numpy_refuses(array, error):
    with pytest.raises(error):
        minifw.from_numpy(array)


@pytest.mark.parametrize("name", DTYPES)
def test_dlpack_with_pytorch(torch, name):
    theirs = torch.zeros(2, 3, dtype=getattr(torch, name)).T
    ours = minifw.from_dlpack(theirs)
    ours[0, 1] = 1
    assert theirs[0, 1] == 1
    for offered in (ours, minifw.to_dlpack(ours)):
        back = torch.from_dlpack(offered)
        assert (back.data_ptr(), back.dtype) == (theirs.data_ptr(), theirs.dtype)
    minifw.from_dlpack(torch.to_dlpack(theirs)).zero_()
    assert not theirs.any()
    ours[0, 1] = 1
    assert torch.from_dlpack(ours[::-1]).tolist() == theirs.flip(0).tolist()


@pytest.mark.parametrize("op", [operator.mul, operator.imul, operator.matmul])
def test_an_array_on_the_left_gives_a_tensor_on_the_tape(op):
    x = minifw.ones(2, requires_grad=True)
    op(np.array([2, 3], np.float32), x).sum().backward()
    assert x.grad.tolist() == [2, 3]


@pytest.mark.parametrize(
    "function",
    [
        *(np.asarray, np.array, np.sin, np.sum, np.mean, np.std, np.cumsum, np.sort, np.squeeze),
        *(np.transpose, np.ravel, np.flip, np.linalg.norm, np.from_dlpack, np.max, np.diff),
        lambda x: np.add(np.ones(2), x),
        lambda x: np.dot(x, x),
        lambda x: np.concatenate([x, x]),
        lambda x: np.array([x[0], x[1]]),
        lambda x: np.where([True, False], x, 0),
        lambda x: np.clip(x, 0, 1),
        lambda x: np.reshape(x, (2, 1)),
        lambda x: np.einsum("i->", x),
    ],
)
def test_numpy_keeps_a_gradient_or_refuses(function):
    try:
        outcome = function(minifw.ones(2, requires_grad=True)).requires_grad
    except (RuntimeError, TypeError, BufferError):
        outcome = "refused"
    assert outcome in (True, "refused")


def test_a_tensor_that_requires_grad_is_handed_over_on_request():
    x = minifw.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="detach"):
        x.numpy()
    assert x.numpy(force=True).tolist() == np.abs(x.detach()).tolist() == [1, 1]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("dtype", [minifw.float32, minifw.bfloat16])
def test_dlpack_takes_a_capsule_once_and_copies_on_request(dtype, device):
    x = minifw.zeros(2, dtype=dtype, device=device)
    capsule = minifw.utils.dlpack.to_dlpack(x)
    minifw.from_dlpack(capsule, device=device, copy=False).add_(1.5)
    minifw.from_dlpack(x, copy=True).add_(1)
    minifw.from_dlpack(x.__dlpack__(copy=True)).add_(1)
    assert x.tolist() == minifw.from_dlpack(x, device="cpu").tolist() == [1.5, 1.5]
    with pytest.raises(RuntimeError, match="used already"):
        minifw.from_dlpack(capsule)


@pytest.mark.cuda
def test_dlpack_changes_device_only_by_a_copy():
    assert np.from_dlpack(minifw.ones(1, device="cuda"), device="cpu") == [1]
    with pytest.raises(ValueError, match="needs a copy"):
        minifw.from_dlpack(np.ones(1), device="cuda", copy=False)
