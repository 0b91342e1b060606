"""In-place ops, writes through views, and the version checks that guard saved values."""

import numpy as np
import pytest

import minifw
from minifw import autograd

OVERWRITTEN = "modified by an inplace operation"


def two_derivatives(y, x):
    """The gradient of `y.sum()`, which both kinds of pass must agree on, and that of its sum."""
    (plain,) = autograd.grad(y.sum(), x, retain_graph=True)
    (recorded,) = autograd.grad(y.sum(), x, create_graph=True)
    assert plain.tolist() == recorded.tolist()
    return plain.tolist(), autograd.grad(recorded.sum(), x)[0].tolist()


def test_an_in_place_op_keeps_the_values_that_it_overwrites(leaf):
    x = leaf([1, 2])
    y = x.clone()
    assert y.mul_(y).mul_(x) is y
    assert two_derivatives(y, x) == ([3, 12], [6, 12])


def test_a_write_through_a_view_reaches_the_base_and_older_views(leaf):
    x = leaf([[1, 2], [3, 4]])
    base = x.clone()
    row = base[1]
    base.t()[0].mul_(base[0].clone())
    assert base.tolist() == [[1, 2], [6, 4]]
    assert two_derivatives(base, x) == ([[2, 4], [2, 1]], [[2, 1], [1, 0]])
    assert two_derivatives(row, x) == ([[0, 3], [2, 1]], [[0, 1], [1, 0]])


def test_a_write_makes_a_plain_buffer_and_its_views_require_grad(leaf):
    x = leaf(3)
    buffer = x.new_zeros(3)
    tail = buffer[1:]
    buffer[2] = x * x
    assert (tail.requires_grad, tail.is_leaf) == (True, False)
    assert two_derivatives(tail, x) == (6, 2)


@pytest.mark.parametrize(
    "memory",
    [
        lambda: np.ones((2, 3)),
        lambda: np.ones((3, 2)).T,
        lambda: np.ones((2, 3))[::-1, ::-1],
        lambda: np.ones((5, 9))[1::2, 7::-3],
        lambda: np.ones((7, 4, 2))[::-3, 1:3, 1].T,
    ],
    ids=["contiguous", "transposed", "reversed", "gaps", "all at once"],
)
def test_a_base_may_have_any_strides(leaf, memory):
    x, base = leaf([1, 2, 3]), minifw.from_numpy(memory())
    corners = base[:, ::2]
    base[1, ::-1].mul_(x * x)
    base[:, 0].mul_(x[:2])
    assert base.tolist() == [[1, 1, 1], [18, 4, 1]]
    assert two_derivatives(corners, x) == ([3, 9, 12], [2, 6, 10])


def test_views_of_a_0d_base(leaf):
    x = leaf(3)
    base = x.clone()
    stretched = base.expand(2)
    base.view(1, 1).mul_(x)
    assert two_derivatives(stretched, x) == (12, 4)


@pytest.mark.parametrize("key", [slice(1, None), [2, 1], minifw.tensor([False, True, True])])
def test_assignment_cuts_off_the_old_values(leaf, key):
    x = leaf([1, 2, 3])
    y = x.clone()
    y[key] = x[2] * x[2]
    assert two_derivatives(y, x) == ([1, 0, 12], [0, 0, 4])


def test_assignment_from_overlapping_memory(leaf):
    x = leaf([1, 2, 3])
    y = x * x
    y[1:] = y[:-1]
    assert (y.tolist(), two_derivatives(y, x)) == ([1, 1, 4], ([4, 4, 0], [4, 2, 0]))


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda y: y.zero_(),
        lambda y: y.fill_(2),
        lambda y: y.copy_(minifw.ones(2)),
        lambda y: y.expand(3, 2).zero_(),
        lambda y: y.expand(3, 2).__setitem__(0, 5),
        lambda y: y.expand(3, 2).__setitem__(0, minifw.ones(2)),
    ],
)
def test_overwritten_values_get_zero_gradient(leaf, overwrite):
    x = leaf([1, 2])
    y = x.clone()
    overwrite(y)
    y.sum().backward()
    assert x.grad.tolist() == [0, 0]


def test_an_ambiguous_write_to_an_expanded_tensor_is_refused(leaf):
    expanded = leaf([1, 2]).clone().expand(3, 2)
    for write in (
        lambda: expanded.add_(1),
        lambda: expanded.copy_(minifw.ones(3, 2)),
        lambda: expanded.__setitem__([0], 5),
    ):
        with pytest.raises(RuntimeError, match="single memory location"):
            write()
    assert expanded.tolist() == [[1, 2]] * 3


def test_a_leaf_is_written_to_only_under_no_grad(leaf):
    x = leaf([1, 2])
    for write in (lambda: x.add_(1), lambda: x[0].zero_(), lambda: x.__setitem__(0, 1)):
        with pytest.raises(RuntimeError, match="a leaf Variable that requires grad"):
            write()
    with minifw.no_grad():
        x[0] += 10
    assert (x.tolist(), x.is_leaf, x.requires_grad) == ([11, 2], True, True)


def test_a_view_made_under_no_grad_is_not_written_to_on_the_tape(leaf):
    base = leaf([1, 2]).clone()
    with minifw.no_grad():
        view = base[:1]
    with pytest.raises(RuntimeError, match="made under no_grad"):
        view[0].mul_(2)


def test_a_read_only_array_is_not_written_to():
    array = np.ones(2)
    array.flags.writeable = False
    with pytest.raises(RuntimeError, match="read-only"):
        minifw.from_numpy(array)[0].add_(1)


def test_out_is_refused_on_the_tape(leaf):
    with pytest.raises(RuntimeError, match="out="):
        minifw.add(leaf([1]), 1, out=minifw.empty(1, dtype=minifw.float64))


@pytest.mark.parametrize(
    "write",
    [
        lambda y: y.add_(1),
        lambda y: y[1:].zero_(),
        lambda y: y.__setitem__([0], 1),
        lambda y: minifw.neg(y.detach(), out=y.detach()),
    ],
)
@pytest.mark.parametrize("saves", ["input", "view", "output", "in-place output"])
def test_a_write_to_a_saved_value_is_noticed(leaf, saves, write):
    y = leaf([1, 2]).clone()
    if saves == "output":
        y = result = y.exp()
    elif saves == "in-place output":
        result = y.exp_()
    else:
        result = (y[:1] if saves == "view" else y).sin()
    loss = result.sum()
    write(y)
    with pytest.raises(RuntimeError, match=OVERWRITTEN):
        loss.backward()


def test_the_error_names_both_ops(leaf):
    y = leaf([1, 2]).exp().relu_()
    with pytest.raises(RuntimeError, match=r"exp saved float64 \[2\] at version 0, and relu_ left"):
        y.sum().backward()


def test_a_write_to_an_index_is_noticed(leaf):
    index = minifw.tensor([0])
    y = leaf([1, 2])[index]
    index += 1
    with pytest.raises(RuntimeError, match=OVERWRITTEN):
        y.backward()


def test_a_write_to_a_value_that_no_rule_reads_is_harmless(leaf):
    x = leaf([1, 2])
    y = x.clone()
    product = y * minifw.tensor([3, 4])
    y.zero_()
    product.sum().backward()
    assert x.grad.tolist() == [3, 4]


@pytest.mark.parametrize(
    "write",
    [
        lambda x, y: x.add_(y, alpha=2),
        lambda x, y: x.mul_(x.T),
        lambda x, y: x.sub_(x[0]),
        lambda x, y: x.T.clamp_(0.2, 0.7),
        lambda x, y: x.addcmul_(y, x, value=3),
        lambda x, y: x.div_(y, rounding_mode="floor"),
        lambda x, y: x.square_().sqrt_().sub_(1).relu_(),
    ],
)
def test_an_op_that_writes_without_a_temporary_gives_what_it_would_with_one(write, kernel_set):
    x, y = minifw.rand(2, 70, 70)
    expected = write(x.double(), y.double())
    result = write(x, y)
    assert (result._counter is x._counter, x._version > 0) == (True, True)
    minifw.testing.assert_close(result, expected.float())
