"""A write whose source lies in its target's memory reads all of the source first."""

import pytest

import minifw as fw

ORDER = [3, 0, 5, 1, 2, 4]

WRITES = {
    "shift up": lambda x, source, order: x.__setitem__(slice(1, None), source[:-1]),
    "shift down": lambda x, source, order: x[:-1].copy_(source[1:]),
    "spread": lambda x, source, order: x.__setitem__(slice(None, None, 2), source[:3]),
    "pack": lambda x, source, order: x.__setitem__(slice(1, 4), source[::2]),
    "reverse": lambda x, source, order: x.copy_(source[::-1]),
    "permute": lambda x, source, order: x.__setitem__(order, source),
    "by mask": lambda x, source, order: x.__setitem__(order != 3, source[:5]),
    "add_": lambda x, source, order: x[1:].add_(source[:-1]),
    "index_put_": lambda x, source, order: x.index_put_((order,), source),
    "accumulate": lambda x, source, order: x.index_put_((order,), source, accumulate=True),
    "index_add_": lambda x, source, order: x.index_add_(0, order, source),
    "index_copy_": lambda x, source, order: x.index_copy_(0, order, source),
    "index_fill_": lambda x, source, order: x.index_fill_(0, order, source[3]),
    "scatter_": lambda x, source, order: x.scatter_(0, order, source),
    "scatter_add_": lambda x, source, order: x.scatter_add_(0, order, source),
    "scatter_reduce_": lambda x, source, order: x.scatter_reduce_(
        0, order, source, "sum", include_self=False
    ),
    "masked_scatter_": lambda x, source, order: x.masked_scatter_(order != 3, source),
}
every_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
)


@every_device
@pytest.mark.parametrize("dtype", [fw.float32, fw.int16], ids=str)
@pytest.mark.parametrize("alias", [lambda x: x, lambda x: x.data], ids=["itself", "data"])
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_it_equals_the_write_of_a_copy(write, alias, dtype, device):
    expected = fw.arange(1, 7).to(dtype)
    x = expected.to(device, copy=True)
    write(expected, expected.clone(), fw.tensor(ORDER))
    write(x, alias(x), fw.tensor(ORDER, device=device))
    assert x.tolist() == expected.tolist()


@every_device
def test_gradients_follow_an_overlapping_write(device):
    leaf = fw.ones(4, device=device, requires_grad=True)
    x = leaf * 1
    x[1:] = x[:-1]
    x.backward(fw.tensor([1.0, 2, 4, 8], device=device))
    assert leaf.grad.tolist() == [3, 4, 8, 0]


@pytest.mark.cuda
def test_memory_that_came_back_from_another_library(cupy):
    x = fw.arange(6.0, device="cuda")
    tail = fw.from_dlpack(cupy.asarray(x)[1:])
    tail.copy_(x[:-1])
    assert x.tolist() == [0, 0, 1, 2, 3, 4]
