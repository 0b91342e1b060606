"""Functions that users write."""

import pytest

import minifw
from minifw import autograd
from minifw.autograd import Function
from minifw.autograd.function import once_differentiable


def function(forward, backward=lambda ctx, grad: grad):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (Function,), methods).apply


class Scale(Function):
    @staticmethod
    def forward(x, factor=2):
        return x * factor

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.factor = inputs[1]

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.factor, None


class Powers(Function):
    """x ** 2, a label, and x ** 3, whose rule reads the first output."""

    @staticmethod
    def forward(ctx, x):
        square = x * x
        ctx.save_for_backward(x, None, square)
        return square, "label", square * x

    @staticmethod
    def backward(ctx, grad_square, _, grad_cube):
        x, _, square = ctx.saved_tensors
        return 2 * x * grad_square + 3 * square * grad_cube


class Triple(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(3)

    @staticmethod
    def backward(ctx, grad):
        return grad * 3


def test_setup_context_gets_defaults_and_keywords(leaf):
    x = leaf(1)
    y = Scale.apply(Scale.apply(x), factor=5)
    y.backward()
    assert (x.grad.item(), y.grad_fn.name(), y.grad_fn.factor) == (10, "ScaleBackward", 5)


def test_several_outputs(leaf):
    x = leaf(2)
    square, label, cube = Powers.apply(x)
    (square + cube + square).backward()
    assert (label, x.grad.item()) == ("label", 20)
    assert square.grad_fn is cube.grad_fn


def test_higher_derivatives_go_through_a_saved_output_that_was_dropped(leaf):
    x = leaf(3)
    y = Powers.apply(x)[2]
    for expected in (27, 18, 6):
        (y,) = autograd.grad(y, x, create_graph=True)
        assert y.item() == expected


@pytest.mark.parametrize(("materialize", "expected"), [(True, [0, 0]), (False, None)])
def test_the_gradient_of_an_unused_output(leaf, materialize, expected):
    seen = []

    def forward(ctx, x):
        ctx.set_materialize_grads(materialize)
        return x * 1, x * 2

    def backward(ctx, used, unused):
        seen.append(None if unused is None else unused.tolist())
        return used

    function(forward, backward)(leaf([1, 2]))[0].sum().backward()
    assert seen == [expected]


def test_needs_input_grad_names_the_inputs_that_require_grad(leaf):
    seen = []

    def forward(ctx, a, b, constant, number):
        seen.append((minifw.is_grad_enabled(), ctx.needs_input_grad))
        return a + b

    def backward(ctx, grad):
        seen.append((minifw.is_grad_enabled(), ctx.needs_input_grad))
        return grad, grad, None, None

    a = leaf(1)
    y = function(forward, backward)(a, leaf(1), minifw.ones(1), 2)
    y.backward()
    autograd.grad(y, a, create_graph=True)
    both = (True, True, False, False)
    assert seen == [(False, both), (False, both), (True, both)]


def test_saved_tensors_are_checked_and_freed(leaf):
    x = leaf(2).clone()
    first, second = Powers.apply(x)[0], Powers.apply(x)[0]
    first.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        first.backward()
    x.add_(1)
    with pytest.raises(RuntimeError, match=r"Powers saved.*add_ left"):
        second.backward()


def test_only_tensors_can_be_saved(leaf):
    with pytest.raises(TypeError, match="argument 1 is int"):
        function(lambda ctx, x: ctx.save_for_backward(x, 2))(leaf(1))


def test_a_function_may_keep_a_tape_of_its_own(leaf):
    def forward(ctx, x):
        with minifw.enable_grad():
            inner = x.detach().requires_grad_()
            square = inner * inner
        ctx.save_for_backward(inner, square)
        return square.detach()

    def backward(ctx, grad):
        inner, square = ctx.saved_tensors
        square.backward(grad)
        return inner.grad

    x = leaf(3)
    function(forward, backward)(x).backward()
    assert x.grad.item() == 6


def test_mark_dirty_on_a_tensor_and_on_a_view(leaf):
    x = leaf([1, 2])
    y = x.clone()
    assert Triple.apply(y) is y
    Triple.apply(y[1:])
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([3, 18], [3, 9])


def test_mark_dirty_is_refused_for_a_leaf_and_for_what_is_not_returned(leaf):
    with pytest.raises(RuntimeError, match="a leaf Variable"):
        Triple.apply(leaf(1))
    with pytest.raises(RuntimeError, match="mark_dirty takes inputs that forward returns"):
        function(lambda ctx, x: ctx.mark_dirty(x) or x * 2)(leaf(1).clone())


def test_marked_and_integer_outputs_do_not_require_grad(leaf):
    def forward(ctx, x):
        signs = x.sign()
        ctx.mark_non_differentiable(signs, x)
        return x * 2, signs, x, x.long()

    x = leaf(1)
    outputs = function(forward, lambda ctx, grad, *rest: grad * 2 + sum(rest))(x)
    outputs[0].backward()
    assert [output.requires_grad for output in outputs] == [True, False, False, False]
    assert x.grad.item() == 2


def test_a_returned_input_gets_the_rule_and_is_itself_unchanged(leaf):
    x, reverse = leaf(1), function(lambda ctx, x: x, lambda ctx, grad: -grad)
    reverse(x).backward()
    assert (x.grad.item(), x.is_leaf) == (-1, True)
    with minifw.no_grad():
        assert not reverse(x).requires_grad


@pytest.mark.parametrize("forward", [lambda ctx, x: x, lambda ctx, x: x[:1]])
def test_a_write_cannot_go_round_the_rule(leaf, forward):
    y = leaf([1, 2]).clone()
    alias = function(forward)(y)
    with pytest.raises(RuntimeError, match="made by the custom Function Custom"):
        alias.mul_(2)
    y.mul_(2)
    with pytest.raises(RuntimeError, match="its base has since been modified"):
        alias.sum()


def test_a_write_to_one_output_does_not_silently_change_another(leaf):
    first, second = function(lambda ctx, x: (y := x * 2, y[...]))(leaf(1))
    first.mul_(5)
    with pytest.raises(RuntimeError, match="its base has since been modified"):
        second.backward()


def test_a_detached_input_may_be_returned_and_written_to(leaf):
    x = leaf(1)
    function(lambda ctx, x: x.detach())(x.clone()).mul_(5).backward()
    assert x.grad.item() == 5


def test_backward_may_write_into_its_gradient(leaf):
    a, b = leaf(1), leaf(1)
    (a + function(lambda ctx, x: x * 5, lambda ctx, grad: grad.mul_(5))(b)).backward()
    assert (a.grad.item(), b.grad.item()) == (1, 5)


def test_once_differentiable(leaf):
    x = leaf(3)
    rule = once_differentiable(lambda ctx, grad: grad * 2 * x)
    (slope,) = autograd.grad(function(lambda ctx, x: x * x, rule)(x), x, create_graph=True)
    assert slope.item() == 6
    with pytest.raises(RuntimeError, match="differentiate twice"):
        autograd.grad(slope * x, x)


def test_a_gradient_is_summed_and_cast_to_fit(leaf):
    x = leaf([1, 2])
    function(lambda ctx, x: x.sum(), lambda ctx, grad: (minifw.ones(3, 2), None))(x).backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([3, 3], minifw.float64)


def test_none_is_no_gradient(leaf):
    x = leaf(1)
    function(lambda ctx, x: x * 2, lambda ctx, grad: None)(x * 2).backward()
    assert x.grad is None


@pytest.mark.parametrize(
    ("backward", "error", "text"),
    [
        (lambda ctx, g: g, RuntimeError, "incorrect number of gradients: 1"),
        (lambda ctx, g: (g, None, g), RuntimeError, "incorrect number of gradients: 3"),
        (lambda ctx, g: (g, g), RuntimeError, "argument 1, which was not a Tensor"),
        (lambda ctx, g: (g.numpy(), None), TypeError, "returned ndarray for argument 0"),
        (lambda ctx, g: (g[:1], None), RuntimeError, r"CustomBackward.*\[1\].*\[2\]"),
        (lambda ctx, g: (g.sum(), None), RuntimeError, "invalid gradient"),
        (Function.backward, NotImplementedError, "must define backward"),
    ],
)
def test_wrong_results_of_backward(leaf, backward, error, text):
    y = function(lambda ctx, x, number: x * number, backward)(leaf([1, 2]), 2)
    with pytest.raises(error, match=text):
        y.sum().backward()


def test_a_tensor_that_is_returned_twice_stays_one(leaf):
    x = leaf([1, 2])
    left, right = function(lambda ctx, x: (x + 1,) * 2, lambda ctx, g, h: g + h)(x)
    (left.mul_(3) + right).sum().backward()
    assert (left is right, x.grad.tolist()) == (True, [6, 6])


def test_vjp_and_the_class_options_are_obeyed(leaf):
    class Triple(Function):
        boxed_grads_call = clear_saved_tensors_on_access = True

        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x + 2)
            return 3 * x

        @staticmethod
        def vjp(ctx, grads):
            (factor,) = ctx.saved_tensors
            with pytest.raises(RuntimeError, match="freed"):
                _ = ctx.saved_tensors
            return grads.pop() * factor

    Triple.apply(x := leaf(1)).backward()
    assert x.grad == 3
    with pytest.raises(RuntimeError, match="backward or vjp"):
        type("Both", (Function,), {"vjp": print, "backward": print})
