"""Jacobians, Hessians and their products with vectors, against ones that are known."""

import pytest

import minifw as fw
from minifw.autograd import functional, gradcheck
from minifw.testing import assert_close

M = fw.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 7.0]])
X, Y = fw.tensor([1.0, -2.0]), fw.tensor([0.5, 3.0, -1.0])


def pair(x, y):
    return x * (M @ y), y.exp()


def number(x, y):
    return x @ M @ y + (x**3).sum()


def test_jacobian_has_a_block_for_each_output_and_input():
    expected = ((M @ Y).diag(), X[:, None] * M), (fw.zeros(3, 2), Y.exp().diag())
    assert_close(functional.jacobian(pair, (X, Y)), expected)
    assert functional.jacobian(fw.sin, M).shape == (2, 3, 2, 3)
    assert functional.jacobian(lambda x: x[:0], X).shape == (0, 2)


def test_hessian():
    expected = ((6 * X).diag(), M), (M.T, fw.zeros(3, 3))
    assert_close(functional.hessian(number, (X, Y)), expected)


def test_products_with_the_jacobian():
    (a, b), (c, d) = functional.jacobian(pair, (X, Y))
    u, v = X + 1, Y - 2
    assert_close(functional.vjp(pair, (X, Y), (u, v)), (pair(X, Y), (u @ a + v @ c, u @ b + v @ d)))
    assert_close(functional.jvp(pair, (X, Y), (u, v)), (pair(X, Y), (a @ u + b @ v, c @ u + d @ v)))


@pytest.mark.parametrize("product", [functional.hvp, functional.vhp])
def test_products_with_the_hessian(product):
    with fw.no_grad():
        result = product(number, (X, Y), (X, Y))
    assert_close(result, (number(X, Y), (6 * X * X + M @ Y, X @ M)))
    assert_close(product(fw.sum, X, X)[1], fw.zeros(2))


@pytest.mark.parametrize("name", functional.__all__)
def test_results_are_differentiable_only_with_create_graph(name):
    def call(x, create_graph=True):
        v = [x.detach().new_ones(x.shape if name != "vjp" else ())] if name.endswith("p") else []
        result = getattr(functional, name)(lambda x: x.sin().sum() ** 2, x, *v, create_graph)
        return result[1] if v else result

    x = X.double().requires_grad_()
    assert gradcheck(call, x)
    assert not call(x, False).requires_grad
    assert x.grad is None


def test_a_tensor_that_is_passed_twice_counts_as_two_inputs():
    x = X.clone().requires_grad_()
    grads = functional.vjp(lambda a, b: (a + 2 * b).sum(), (x, x), create_graph=True)[1]
    assert_close(grads, (fw.ones(2), fw.full((2,), 2.0)))


def test_constant_outputs_give_zeros_unless_strict():
    def partly_constant(x):
        return Y, 2 * x

    assert_close(functional.jvp(partly_constant, X, X)[1], (fw.zeros(3), 2 * X))
    with pytest.raises(RuntimeError, match=r"jvp: .* independent"):
        functional.jvp(partly_constant, X, X, strict=True)
    with pytest.raises(RuntimeError, match=r"jacobian: .* independent"):
        functional.jacobian(pair, (X, Y), strict=True)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: functional.vjp(fw.sin, X), RuntimeError, "v can be left out only"),
        (lambda: functional.jvp(fw.sin, X, Y), RuntimeError, r"\[\[2\]\], but has \[\[3\]\]"),
        (lambda: functional.hessian(fw.sin, X), RuntimeError, "a single element"),
        (lambda: functional.jacobian(fw.sin, [X]), TypeError, "inputs must be a Tensor"),
        (lambda: functional.jacobian(fw.sin, X, strategy="up"), ValueError, "'reverse-mode' or"),
    ],
)
def test_bad_arguments_are_refused(call, error, text):
    with pytest.raises(error, match=text):
        call()
