"""Tensor hooks and `retain_grad`."""

import pytest

import minifw
from minifw import autograd


def test_hooks_run_in_order_on_the_whole_gradient(leaf):
    x, seen = leaf([1, 1]), []
    y = x * 2
    y.register_hook(lambda grad: seen.append(grad.tolist()))
    y.register_hook(lambda grad: grad + 1)
    y.register_hook(lambda grad: grad * 10)
    (y.sum() + y[0]).backward()
    assert (seen, x.grad.tolist()) == ([[2, 1]], [60, 40])


def test_a_hook_on_a_leaf_runs_until_it_is_removed(leaf):
    x = leaf(1)
    with x.register_hook(lambda grad: grad * 10):
        x.requires_grad_(False).requires_grad_()
        (x + x).backward()
        assert autograd.grad(x + x, x)[0].item() == 20
    (x + x).backward()
    assert x.grad.item() == 22


def test_a_hook_may_write_into_its_gradient(leaf):
    a, b = leaf([1]), leaf([1])
    b.register_hook(lambda grad: grad.mul_(10))
    (a + b).backward()
    assert (a.grad.item(), b.grad.item()) == (1, 10)


def test_what_a_hook_returns_is_not_written_to(leaf):
    x, constant = leaf(1), leaf(5).detach()
    x.register_hook(lambda grad: constant)
    x.backward()
    x.backward()
    assert (x.grad.item(), constant.item()) == (10, 5)


def test_a_hook_is_differentiated_under_create_graph(leaf):
    x, w = leaf(3), leaf(5)
    y = x * 2
    y.register_hook(lambda grad: grad * w)
    (slope,) = autograd.grad(y, x, create_graph=True)
    assert (slope.item(), autograd.grad(slope, w)[0].item()) == (10, 2)


@pytest.mark.parametrize(
    ("hook", "error"),
    [(minifw.sum, RuntimeError), (minifw.Tensor.float, RuntimeError), (len, TypeError)],
)
def test_a_hook_must_return_a_tensor_like_its_gradient(leaf, hook, error):
    x = leaf([1, 2])
    x.register_hook(hook)
    with pytest.raises(error, match="a hook's result"):
        x.sum().backward()


def test_after_a_write_hooks_see_the_old_value_and_retain_grad_the_new(leaf):
    y, seen = leaf(1) * 1, []
    y.register_hook(lambda grad: seen.append(grad.item()))
    y.retain_grad()
    y.mul_(5).backward()
    assert (seen, y.grad.item(), y.retains_grad) == ([5], 1, True)


def test_retain_grad_follows_a_view_whose_base_is_written_to(leaf):
    base = leaf([1, 2]) * 1
    view = base[1]
    view.retain_grad()
    base.mul_(5)
    (view * 3).backward()
    assert view.grad.item() == 3


def test_retain_grad_adds_up_every_kind_of_pass(leaf):
    x = leaf(1)
    y = x + x
    y.retain_grad()
    (y * 1).backward()
    (y * 10).backward(inputs=x)
    (y * 100).backward(inputs=y)
    autograd.grad(y * 1000, x)
    assert (y.grad.item(), x.grad.item()) == (1111, 22)


def test_watching_needs_requires_grad():
    with pytest.raises(RuntimeError, match="cannot register a hook"):
        minifw.ones(1).register_hook(print)
    with pytest.raises(RuntimeError, match="cannot retain_grad"):
        minifw.ones(1).retain_grad()


def test_a_post_accumulate_hook_runs_once_as_soon_as_the_gradient_is_whole():
    first, last, events = minifw.ones(1, requires_grad=True), minifw.ones(1, requires_grad=True), []
    handle = last.register_post_accumulate_grad_hook(lambda leaf: events.append(leaf.grad.item()))
    middle = first * 2
    middle.register_hook(lambda grad: events.append("middle"))
    loss = (middle * last + last).sum()
    autograd.grad(loss, last, retain_graph=True)
    loss.backward(retain_graph=True)
    handle.remove()
    loss.backward()
    assert events == [3, "middle", "middle"]
    with pytest.raises(RuntimeError, match="needs a leaf"):
        middle.register_post_accumulate_grad_hook(print)
