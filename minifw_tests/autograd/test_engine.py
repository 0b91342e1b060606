"""`backward` and `autograd.grad`, and the `.grad` that they leave."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minifw
from minifw import autograd
from minifw.autograd.op import Op


def test_gradients_add_up_over_paths_and_passes(leaf):
    x = leaf([1, 2])
    for _ in range(2):
        y = x * 3
        (y * y + y + x).sum().backward()
    assert x.grad.tolist() == [44, 80]


def test_backward_takes_several_outputs_and_their_gradients(leaf):
    x = leaf([1, 2])
    y = x * x
    autograd.backward([y, y.sum(), y], [minifw.tensor([1, 10]), None, minifw.ones(2)])
    assert x.grad.tolist() == [6, 48]


def test_backward_fills_only_its_inputs(leaf):
    x, w = leaf(2), leaf(3)
    y = x * w
    (y * w).backward(inputs=[x, y, x])
    assert (x.grad.item(), y.grad.item(), w.grad) == (9, 3, None)


def test_a_gradient_gets_the_shape_and_dtype_of_its_input(leaf):
    column, scalar = minifw.ones(2, 1, dtype=minifw.float16, requires_grad=True), leaf(2)
    (column * leaf([1, 2, 3]) * scalar).sum().backward()
    assert (column.grad.tolist(), column.grad.dtype) == ([[12], [12]], minifw.float16)
    assert scalar.grad.tolist() == 12


def test_grad_returns_gradients_and_leaves_dot_grad_alone(leaf):
    x, w = leaf(2), leaf(3)
    y = x * w
    assert [g.item() for g in autograd.grad(y * y, [x, y, w, x])] == [36, 12, 24, 36]
    with pytest.warns(UserWarning, match="not a leaf"):
        assert x.grad is w.grad is y.grad is None


def test_grad_takes_and_gives_a_dict(leaf):
    x, w = leaf(2), leaf(3)
    grads = autograd.grad(x * w, {"x": x, "w": w}, minifw.tensor(10.0))
    assert {name: g.item() for name, g in grads.items()} == {"x": 30, "w": 20}


def test_an_unused_input_is_an_error_none_or_zeros(leaf):
    x, unused = leaf(2), leaf([1, 1])
    with pytest.raises(RuntimeError, match="input 1 appears to not have been used"):
        autograd.grad(x + x, [x, unused])
    assert autograd.grad(x + x, [x, unused], allow_unused=True)[1] is None
    assert autograd.grad(x + x, [x, unused], materialize_grads=True)[1].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: x.backward(), RuntimeError, "only for scalar outputs"),
        (lambda x: x.backward(minifw.ones(3)), RuntimeError, r"gradient 0 is float32 \[3\]"),
        (lambda x: x.backward([1, 1]), TypeError, "not a Tensor"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "does not require grad"),
        (lambda x: x.sum().backward(inputs=[]), RuntimeError, "cannot be empty"),
        (lambda x: autograd.backward([x, x], [x]), RuntimeError, "2 outputs but 1 gradients"),
        (lambda x: autograd.grad(x.sum(), x.detach()), RuntimeError, "input 0 does not require"),
        (lambda x: autograd.grad(x.sum(), [1.0]), TypeError, "input 0 is float"),
        (lambda x: autograd.grad(x.sum(), x, only_inputs=False), ValueError, "only_inputs"),
        (
            lambda x: autograd.grad(x.sum(), x, allow_unused=False, materialize_grads=True),
            ValueError,
            "contradicts",
        ),
    ],
)
def test_bad_arguments(leaf, call, error, text):
    with pytest.raises(error, match=text):
        call(leaf([1, 2]))


def test_derivatives_of_any_order(leaf):
    x = leaf(0.5)
    y = (2 * x).sin()
    for order in range(1, 7):
        (y,) = autograd.grad(y, x, create_graph=True)
        assert y.item() == pytest.approx(2**order * math.sin(1 + order * math.pi / 2))


def test_higher_derivatives_through_indexing_and_broadcasting(leaf):
    x = leaf([1, 2])
    y = x[[0, 0, 1]] ** 3 + x[1] * x[:1]
    for expected in ([12, 15], [15, 15], [12, 6]):
        (y,) = autograd.grad(y.sum(), x, create_graph=True)
        assert y.tolist() == expected


def test_a_gradient_is_differentiable_in_its_seed(leaf):
    x, seed = leaf([1, 2]), leaf([0, 0])
    (pulled,) = autograd.grad(x * x, x, seed, create_graph=True)
    assert autograd.grad(pulled.sum(), seed)[0].tolist() == [2, 4]


def test_backward_with_create_graph_leaves_a_differentiable_grad(leaf):
    x = leaf(2)
    for _ in range(2):
        (x**3).backward(create_graph=True)
    assert (x.grad.item(), autograd.grad(x.grad, x)[0].item()) == (24, 24)


def test_a_graph_is_freed_unless_it_is_retained(leaf):
    x = leaf(3)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 12
    with pytest.raises(RuntimeError, match=r"a second time.*mul saved"):
        y.backward()
    assert minifw.is_grad_enabled()


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_gradient_that_nobody_needs_is_not_computed(leaf, create_graph):
    ran = []

    class Spy(Op):
        def forward(self, x, y):
            return x + y

        def backward_x(self, grad):
            ran.append("x")
            return grad

        def backward_y(self, grad):
            ran.append("y")
            return grad

    x, w = leaf(1), leaf(1)
    Spy.apply(x, w.detach()).backward(create_graph=create_graph)
    autograd.grad(Spy.apply(x, Spy.apply(w, w)), x, create_graph=create_graph)
    middle = Spy.apply(x, x)
    Spy.apply(w, middle).backward(inputs=middle, create_graph=create_graph)
    assert ran == ["x", "x", "y"]


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "combine", [minifw.add, lambda a, b: (a + b) * 2, lambda a, b: a.view(2) + b.clone()]
)
def test_grad_buffers_are_never_shared(leaf, combine, create_graph):
    a, b, seed = leaf([1, 2]), leaf([3, 4]), minifw.ones(2, dtype=minifw.float64)
    y = combine(a, b)
    y.retain_grad()
    y.backward(seed, retain_graph=True, create_graph=create_graph)
    returned = autograd.grad(y, [a, b, y], seed, create_graph=create_graph)
    buffers = [g.detach().numpy() for g in (seed, a.grad, b.grad, y.grad, *returned)]
    assert not any(np.shares_memory(*pair) for pair in itertools.combinations(buffers, 2))


def test_a_shared_gradient_is_not_added_into(leaf):
    a, b, seed = leaf([1]), leaf([1]), minifw.ones(1, dtype=minifw.float64)
    (a * 5 + (a + b) * 2 + a).backward(seed)
    assert (a.grad.item(), b.grad.item(), seed.item()) == (8, 2, 1)


def test_grad_is_laid_out_like_its_leaf_and_added_to_in_place():
    x = minifw.ones(3, 2).t().requires_grad_()
    x.sum().backward()
    first = x.grad
    x.sum().backward()
    assert x.grad is first
    assert (first.stride(), first.tolist()) == ((1, 2), [[2] * 3] * 2)


def test_an_expanded_grad_is_added_to_element_by_element(leaf):
    x = leaf([1, 2])
    x.grad = x.new_ones(1).expand(2)
    (x * x).sum().backward()
    assert x.grad.tolist() == [3, 5]


def test_threads_add_to_one_grad():
    x = minifw.ones(50_000, requires_grad=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: (x * 2).sum().backward(), range(200)))
    assert set(x.grad.tolist()) == {400}


def test_numpy_is_silent_in_the_backward_pass(leaf):
    x = leaf(0)
    x.log().backward()
    assert x.grad.item() == math.inf


def test_the_graph_can_be_walked(leaf):
    x = leaf(1)
    node = (x * 2).grad_fn
    (accumulate, _), constant = node.next_functions
    assert (node.name(), constant) == ("MulBackward0", (None, 0))
    assert accumulate.variable is x
