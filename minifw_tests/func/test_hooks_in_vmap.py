"""Hooks and running statistics within `vmap`: it does what a loop does, or raises."""

import pytest

import minifw as fw
from minifw_tests.func.test_transforms import numbers


def looped(function):
    return lambda x: fw.stack([function(row) for row in x])


@pytest.mark.parametrize("depth", [1, 2])
def test_a_hook_within_vmap_runs_in_a_later_backward_pass(depth):
    def f(row):
        row.register_hook(lambda grad: grad * 3)
        hidden = row.sin()
        result = hidden * hidden
        hidden.register_hook(lambda grad: grad / grad.norm())
        hidden.register_hook(lambda grad: 0 * grad).remove()
        return result

    def gradient(mapping):
        x = numbers(fw, 2, 3, 4).requires_grad_()
        mapped = mapping(f) if depth == 1 else mapping(mapping(f))
        (mapped(x).sum() + x.exp().sum()).backward()
        return x.grad

    fw.testing.assert_close(gradient(fw.vmap), gradient(looped))


def test_a_hook_runs_once_in_a_backward_pass_within_vmap():
    def f(row):
        hidden = row.sin()
        hidden.register_hook(lambda grad: 2 * grad)
        return hidden.sum()

    x = numbers(fw, 2, 3).requires_grad_()
    fw.testing.assert_close(fw.vmap(fw.func.grad(f))(x), 2 * x.cos())


@pytest.mark.parametrize(
    "watch",
    [
        fw.Tensor.retain_grad,
        lambda y: y.grad_fn.register_hook(print),
        lambda y: y.grad_fn.register_prehook(print),
    ],
)
def test_what_would_miss_a_later_backward_pass_raises_within_vmap(watch):
    with pytest.raises(RuntimeError, match="cannot be used within it"):
        fw.vmap(lambda row: watch(row.sin()))(numbers(fw, 2, 3).requires_grad_())


def test_batch_norm_without_running_statistics_can_be_mapped():
    model, x = fw.nn.Sequential(fw.nn.BatchNorm1d(3)).double(), numbers(fw, 2, 5, 3)
    assert fw.func.replace_all_batch_norm_modules_(model) is model
    assert not list(model.buffers())
    fw.testing.assert_close(fw.vmap(model)(x), looped(model)(x))
