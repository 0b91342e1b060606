"""Inputs at which the obvious formula goes wrong, and which random draws do not reach."""

import math

import pytest

import minifw as fw
from minifw import nn
from minifw.nn import functional as F
from minifw.testing import assert_close

INF, NAN = math.inf, math.nan


def leaf(values):
    return fw.tensor(values, requires_grad=True)


def test_a_power_has_finite_gradients_at_a_base_of_zero_or_below():
    base, exponent = leaf([0.0, 0.0, 0.0]), leaf([0.0, 1.0, 3.0])
    (base**exponent).sum().backward()
    assert (base.grad.tolist(), exponent.grad.tolist()) == ([0, 1, 0], [0, 0, 0])
    x = leaf([0.0, -2.0])
    (x**0 + x**3).sum().backward()
    assert x.grad.tolist() == [0, 12]


def test_a_value_with_two_users_is_visited_once():
    y = x = leaf(3.0)
    for _ in range(80):  # there are 2 ** 80 paths
        y = (y + y) / 2
    y.backward()
    assert x.grad.item() == 1


def test_what_a_mask_leaves_out_does_not_leak():
    x, hidden = leaf([NAN, 5.0, -INF]), fw.tensor([True, False, True])
    for y in (x.masked_fill(hidden, 0), fw.where(hidden, 0.0, x)):
        (grad,) = fw.autograd.grad(y, x, fw.tensor([INF, 2.0, NAN]))
        assert (y.tolist(), grad.tolist()) == ([0, 5, 0], [0, 2, 0])
    x = leaf([-4.0, 4.0])
    x.relu().backward(fw.tensor([INF, 2.0]))
    assert x.grad.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("op", "values", "slopes"),
    [
        (fw.sigmoid, [0, 1], [0, 0]),
        (fw.tanh, [-1, 1], [0, 0]),
        (F.logsigmoid, [-800, 0], [1, 0]),
        (F.elu, [-1, 800], [0, 1]),
        *((op, [0, 800], [0, 1]) for op in (F.softplus, F.silu, F.gelu)),
    ],
)
def test_an_activation_reaches_its_limits_without_overflow(op, values, slopes):
    y = op(x := leaf([-800.0, 800.0]))
    y.sum().backward()
    assert_close([y.detach(), x.grad], [fw.tensor(v).float() for v in (values, slopes)])


def test_a_sum_down_a_long_column_does_not_drift():
    x = fw.full((400_000, 3), 0.7)
    assert_close(x.sum(0), fw.full((3,), 280_000.0), rtol=1e-5, atol=0)
    assert_close(x.mean(0), x[0], rtol=1e-5, atol=0)


def test_an_empty_batch_leaves_gradients_of_zero():
    net = nn.Sequential(nn.Conv1d(3, 4, 2), nn.AvgPool1d(2), nn.Flatten(), nn.Linear(16, 5))
    y = net(fw.zeros(0, 3, 9)).log_softmax(1)
    y.sum().backward()
    assert y.shape == (0, 5)
    assert all(fw.equal(p.grad, fw.zeros_like(p)) for p in net.parameters())


def test_ceil_mode_makes_no_window_of_padding_alone():
    x = fw.arange(1.0, 6.0).view(1, 1, 5)
    assert F.max_pool1d(x, 2, 2, 1, ceil_mode=True).flatten().tolist() == [1, 3, 5]
    assert F.avg_pool1d(x, 3, ceil_mode=True).flatten().tolist() == [2, 4.5]


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("labels", [[2, -3, 0], [2, 4, 0], [2], [[2], [1], [0]]], ids=str)
def test_labels_are_neither_wrapped_nor_stretched(loss, labels):
    with pytest.raises((IndexError, RuntimeError, ValueError)):
        loss(fw.zeros(3, 4), fw.tensor(labels))


def test_einsum_stretches_a_named_axis_of_one():
    row, matrix = leaf([[1.0, 2.0]]), leaf([[3.0, 4.0], [5.0, 6.0]])
    fw.einsum("ij,ij->i", row, matrix).backward(fw.tensor([1.0, 10.0]))
    assert (row.grad.tolist(), matrix.grad.tolist()) == ([[53, 64]], [[1, 2], [10, 20]])


def test_linspace_has_pytorchs_last_bit(torch):
    for bounds in (255.0, 0.0, 31), (0.1, 0.9, 7), (-3, 3, 14), (1e-4, 0.02, 1), (1, 2, 2):
        assert fw.linspace(*bounds).tolist() == torch.linspace(*bounds).tolist()
