"""A tensor's place on the tape: `requires_grad`, `.grad`, `.data` and `detach`."""

import copy
import pickle

import pytest

import minifw


def test_only_a_floating_point_leaf_can_change_requires_grad(leaf):
    with pytest.raises(RuntimeError, match="only floating-point"):
        minifw.arange(2).requires_grad_()
    with pytest.raises(RuntimeError, match="leaf variables"):
        (leaf(1) * 2).requires_grad = False


def test_a_leaf_frozen_after_the_forward_pass_gets_no_gradient(leaf):
    x, w = leaf(2), leaf(3)
    y = x * w
    w.requires_grad = False
    y.backward()
    assert (x.grad.item(), w.grad) == (3, None)


def test_an_assigned_grad_must_be_like_the_tensor(leaf):
    x = leaf([1, 2])
    for wrong in (x.new_ones(3), minifw.ones(2), x):
        with pytest.raises(RuntimeError, match="grad"):
            x.grad = wrong


def test_grads_may_be_views_of_one_flat_buffer():
    layer, flat = minifw.nn.Linear(2, 1), minifw.ones(3)
    layer.weight.grad, layer.bias.grad = flat[:2].view(1, 2), flat[2:]
    layer.zero_grad(set_to_none=False)
    layer(minifw.tensor([3.0, 4.0])).backward()
    assert flat.tolist() == [3, 4, 1]


def test_a_write_through_detach_is_noticed_and_one_through_data_is_not(leaf):
    x = leaf(2)
    y = x * x
    x.data.add_(1)
    y.backward(retain_graph=True)
    assert x.grad.item() == 6
    x.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_detach_in_place(leaf):
    y = leaf([1, 2]) * 2
    with pytest.raises(RuntimeError, match="can't detach a view"):
        y[0].detach_()
    assert y.detach_() is y
    assert (y.requires_grad, y.grad_fn, y.is_leaf) == (False, None, True)


def test_a_leaf_keeps_its_hooks_when_data_changes_its_shape_and_dtype(leaf):
    x = leaf([1, 2])
    x.register_hook(lambda grad: grad * 10)
    stale = x.sum()
    x.data = minifw.ones(3)
    x.sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([10] * 3, minifw.float32)
    with pytest.raises(RuntimeError, match=r"through its \.data"):
        stale.backward()


def test_assigning_data_parts_a_base_from_its_views(leaf):
    base, w = minifw.ones(2, dtype=minifw.float64), leaf(3)
    view = base[0]
    base.data = base.new_zeros(2)
    view.mul_(w).backward()
    assert (base.tolist(), base.requires_grad, w.grad.item()) == ([0, 0], False, 1)


def test_data_assigned_in_inference_mode_leaves_a_parameter_trainable(leaf):
    x, values = leaf(1), leaf(3).detach()
    with minifw.inference_mode():
        x.data = values
    (x * x).backward()
    assert x.grad.item() == 6


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_leaf_is_a_leaf_of_its_own(leaf, duplicate):
    x = leaf(3)
    x.note = "kept"
    twin = duplicate(x)
    (twin * twin).backward()
    assert (twin.grad.item(), twin.note, x.grad) == (6, "kept", None)
