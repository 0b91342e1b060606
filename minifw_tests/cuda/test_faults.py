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
