"""A bad index or label on the GPU is reported at the next read, and never wraps round."""

import pytest

import minifw as fw
from minifw.nn import functional as F

pytestmark = pytest.mark.cuda


def assign(x, index):
    x[index] = 0


@pytest.mark.parametrize(
    ("use", "bad"),
    [
        (lambda x, index: x[index], 2),
        (lambda x, index: x[:, index], -4),
        (assign, 7),
        (lambda x, index: x.index_select(0, index), -1),
        (lambda x, index: x.gather(1, index[:, None]), 3),
        (F.cross_entropy, 3),
        (F.nll_loss, -1),
    ],
)
def test_a_bad_index_is_raised_once_by_the_next_read(use, bad):
    x = fw.ones(2, 3, device="cuda")
    use(x, fw.tensor([0, bad], device="cuda"))
    with pytest.raises(IndexError, match=f" {bad} is out of bounds"):
        x.sum().item()
    assert fw.ones(2, device="cuda").tolist() == [1, 1]


@pytest.mark.parametrize(
    "read", [fw.Tensor.tolist, fw.Tensor.cpu, repr, bool, lambda x: fw.cuda.synchronize()]
)
def test_every_kind_of_read_raises_the_first_fault(read):
    x = fw.ones(2, device="cuda")
    x[fw.tensor([5], device="cuda")]
    result = x[fw.tensor([6], device="cuda")]
    with pytest.raises(IndexError, match="index 5 "):
        read(result)


@pytest.mark.parametrize("dtype", [fw.float32, fw.bfloat16, fw.int64], ids=str)
@pytest.mark.parametrize(
    ("write", "bad"),
    [
        (assign, 3),
        (assign, -4),
        (lambda x, i: x.__setitem__((slice(None), i), x.new_ones(2)), 3),
        (lambda x, i: x.__setitem__((i.new_tensor([0, 1]), i), 7), 3),
        (lambda x, i: x.index_put_((i,), x.new_ones(3), accumulate=True), 3),
        (lambda x, i: x.index_add_(0, i, x.new_ones(2, 3)), -1),
        (lambda x, i: x.index_copy_(1, i, x.new_ones(3, 2)), -1),
        (lambda x, i: x.index_fill_(0, i, 1), 9),
        (lambda x, i: x.scatter_(1, i[None], 1), -1),
        (lambda x, i: x.scatter_add_(1, i[None], x.new_ones(1, 2)), 3),
        (lambda x, i: x.scatter_reduce_(1, i[None], x.new_ones(1, 2), "amin"), 3),
        (lambda x, i: x.scatter_reduce_(1, i[None], x.new_ones(1, 2), "prod"), 3),
        (lambda x, i: x.scatter_reduce_(1, i[None], x[:1], "sum", include_self=False), 3),
    ],
)
def test_a_write_with_a_bad_index_changes_nothing(write, bad, dtype):
    start = fw.arange(2, 11).view(3, 3).to(dtype)
    x, other = start.cuda(), fw.zeros(3, device="cuda")
    write(x, fw.tensor([1, bad], device="cuda"))
    other[fw.tensor([1], device="cuda")] = 5
    with pytest.raises(IndexError, match=f" {bad} is out of bounds"):
        fw.cuda.synchronize()
    assert x.tolist() == start.tolist()
    assert other.tolist() == [0, 5, 0]


def test_masked_scatter_with_too_short_a_source_changes_nothing():
    x = fw.zeros(3, device="cuda")
    x.masked_scatter_(x == 0, x.new_ones(2))
    with pytest.raises(RuntimeError, match="more true elements"):
        fw.cuda.synchronize()
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("kind", "sparse"),
    [("SGD", False), ("SGD", True), ("SparseAdam", True), ("Adagrad", True)],
)
def test_a_bad_index_trains_no_other_row(kind, sparse):
    table = fw.nn.Embedding(3, 2, sparse=sparse).cuda()
    start, optimizer = table.weight.tolist(), getattr(fw.optim, kind)(table.parameters(), 0.1)
    table(fw.tensor([3], device="cuda")).sum().backward()
    with pytest.raises(IndexError, match="index 3 "):
        fw.cuda.synchronize()
    optimizer.step()
    assert table.weight.tolist() == start


def test_a_fault_on_one_gpu_is_raised_by_a_read_from_another(two_gpus):
    result = fw.ones(2, device="cuda:1")[fw.tensor([5], device="cuda:1")].to("cuda:0")
    with pytest.raises(IndexError, match=r"index 5 .* on cuda:1"):
        result.item()


def test_an_empty_axis_has_no_valid_index():
    with pytest.raises(IndexError, match="size 0"):
        fw.ones(0, device="cuda")[fw.tensor([0], device="cuda")]


def test_integer_division_by_zero_is_reported():
    x = fw.arange(3, device="cuda")
    with pytest.raises(RuntimeError, match="division by zero"):
        (1 // x).tolist()
    with pytest.raises(RuntimeError, match="division by zero"):
        x % 0


def test_checking_costs_no_copy_to_the_host(watch):
    x, index = fw.ones(4, device="cuda"), fw.arange(2, device="cuda")
    with watch() as activity:
        x[index]
    assert "minifw_check_index" in activity.launches
    assert (activity.copies_to_host, activity.copies_to_device) == (0, 0)
