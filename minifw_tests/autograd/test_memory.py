"""What the tape allocates and holds on to, with the garbage collector off."""

import gc
import weakref

import numpy as np
import pytest

import minifw
from minifw import autograd
from minifw.autograd.scatter import Scatter


@pytest.fixture(autouse=True)
def _no_collector():
    gc.disable()
    yield
    gc.enable()


class Copy(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad


class Exp(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(x, y)
        return y

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[1]


@pytest.mark.parametrize(
    "step", [lambda y: y * 1.0, lambda y: y.t(), Copy.apply], ids=["ops", "views", "functions"]
)
def test_a_long_chain_runs_backward_and_is_freed(leaf, step):
    x, factor = leaf([1]), np.full(1, 3.0)
    y = x * minifw.from_numpy(factor)
    oldest_saved = weakref.ref(factor)
    del factor
    for _ in range(100_000):
        y = step(y)
    y.backward(retain_graph=True)
    assert x.grad.item() == 3
    assert oldest_saved() is not None
    del y
    assert oldest_saved() is None


def test_backward_frees_saved_values(leaf):
    hidden = leaf([1, 2]).exp()
    saved, loss = weakref.ref(hidden._array), hidden.sum()
    del hidden
    assert saved() is not None
    loss.backward()
    assert saved() is None


def test_a_value_that_no_rule_reads_is_not_kept(leaf):
    hidden = leaf([1, 2]) + 1
    array, loss = weakref.ref(hidden._array), (hidden * 2).sum()
    del hidden
    assert (array(), loss.requires_grad) == (None, True)


def test_the_tape_has_no_reference_cycles(leaf):
    def program():
        x = leaf([1, 2])
        y = Exp.apply(x) + Exp.apply(x.tanh()).clone()
        y.retain_grad()
        y.register_hook(lambda grad: grad * 2)
        y[1:].mul_(x[0]).sigmoid_()
        y[[0, 1]].sum().backward(create_graph=True)
        autograd.grad(x.grad.sum(), x, retain_graph=True)

    program()  # fills the caches of plans
    gc.collect()
    program()
    assert gc.collect() == 0


@pytest.mark.parametrize("create_graph", [False, True])
def test_indexing_in_a_loop_fills_one_buffer(leaf, monkeypatch, create_graph):
    parts_per_buffer, combine = [], Scatter.combine

    def counting(node, dense, parts):
        parts_per_buffer.append(len(parts))
        return combine(node, dense, parts)

    monkeypatch.setattr(Scatter, "combine", staticmethod(counting))
    x = leaf([[1, 1]] * 50)
    (grad,) = autograd.grad(sum(x[t] * t for t in range(50)).sum(), x, create_graph=create_graph)
    assert parts_per_buffer == [50]
    assert grad.tolist() == [[t, t] for t in range(50)]
