"""Elementwise ops: special values, accuracy, errors, and what the op table cannot express."""

import math
import tracemalloc

import numpy as np
import pytest

import minifw as fw
from minifw.backends import native
from minifw.core.dtypes import FLOATS
from minifw.nn import functional as F
from minifw.testing import assert_close

INF, NAN = math.inf, math.nan
TUNED = [F.relu, F.leaky_relu, fw.tanh, fw.sqrt, fw.abs]


def assert_same(tensor, expected):
    np.testing.assert_array_equal(tensor.detach().double().numpy(), expected)


@pytest.mark.parametrize("shape", [(11, 17), (2, 4, 3, 5)])
@pytest.mark.parametrize("op", TUNED)
def test_both_kernel_sets_give_the_same_on_every_backward_pass(op, shape):
    x = (fw.rand(shape) + 0.1 if op is fw.sqrt else fw.randn(shape)).requires_grad_()
    seed = fw.randn(shape)
    found = []
    for enabled in (False, native.is_available()):
        with native.flags(enabled=enabled):
            y = op(x)
            first, retained, rebuilt = (
                fw.autograd.grad(output, x, seed, retain_graph=True)[0] for output in (y, y, op(x))
            )
        assert fw.equal(first, retained)
        assert fw.equal(first, rebuilt)
        found.append((y, first))
    assert_close(*found)


@pytest.mark.parametrize(
    ("op", "given", "expected"),
    [
        (fw.erfc, [-INF, 0, 30, INF, NAN], [2, 1, 0, 0, NAN]),
        (fw.erfinv, [-1, 0, 1, 1.5, -INF, NAN], [-INF, 0, INF, NAN, NAN, NAN]),
        (fw.lgamma, [1, 2, 0, -3, INF, -INF, NAN], [0, 0, INF, INF, INF, INF, NAN]),
        (fw.digamma, [0.0, -0.0, -2, INF, -INF, NAN], [-INF, INF, NAN, INF, NAN, NAN]),
        (lambda x: x.polygamma(1), [0, -1, INF], [INF, INF, 0]),
        (fw.logit, [0, 0.5, 1, 2], [-INF, 0, INF, NAN]),
        (lambda y: fw.xlogy(0, y), [0, -1, INF, NAN], [0, 0, 0, NAN]),
        (lambda x: x.nan_to_num(1, 2, 3), [NAN, INF, -INF, 4], [1, 2, 3, 4]),
        (lambda x: x.fmax(x.flip(0)), [NAN, 1, NAN, 2, 3], [3, 2, NAN, 2, 3]),
        (lambda x: x.logaddexp(x), [-INF, INF], [-INF, INF]),
        (lambda x: x.copysign(-0.0), [1, -2], [-1, -2]),
        (fw.signbit, [0.0, -0.0, -INF], [0, 1, 1]),
        (fw.isposinf, [INF, -INF, NAN], [1, 0, 0]),
        (fw.isneginf, [INF, -INF, NAN], [0, 1, 0]),
        (lambda x: F.threshold(x, 1, 9), [1, 2, NAN], [9, 2, NAN]),
    ],
)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_values(op, given, expected, dtype):
    assert_close(
        op(fw.tensor(given, dtype=dtype)).double(), fw.tensor(expected).double(), equal_nan=True
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("op", "exact", "points"),
    [
        (fw.erfc, math.erfc, np.linspace(-5, 9, 999)),
        (fw.lgamma, math.lgamma, np.geomspace(1e-30, 0.7, 99)),
        (fw.lgamma, math.lgamma, np.geomspace(3, 1e30, 999)),
        (fw.lgamma, math.lgamma, np.arange(-40, -6) + 0.3),
    ],
)
def test_the_relative_error_is_small(op, exact, points, dtype):
    x = points.astype(dtype)
    found = op(fw.tensor(x)).numpy()
    np.testing.assert_allclose(found, [exact(v) for v in x], rtol=50 * np.finfo(dtype).eps)


def test_erfinv_is_accurate_at_both_ends():
    tiny, tails = np.geomspace(1e-300, 0.9, 99), 2.0 ** -np.arange(1, 54)
    np.testing.assert_allclose(
        [math.erf(y) for y in fw.tensor(tiny).erfinv().tolist()], tiny, 1e-15
    )
    found = [math.erfc(y) for y in fw.tensor(1 - tails).erfinv().tolist()]
    np.testing.assert_allclose(found, tails, 1e-13)


@pytest.mark.parametrize("order", range(5))
def test_polygamma_obeys_its_recurrence_on_both_sides_of_zero(order):
    x = fw.arange(-12, 15, dtype=fw.float64) + 0.375
    step = (-1) ** order * math.factorial(order) / x ** (order + 1)
    assert_close(fw.polygamma(order, x + 1), fw.polygamma(order, x) + step, rtol=1e-12, atol=0)


def test_lgamma_has_derivatives_of_any_order():
    x = fw.tensor(1.0, dtype=fw.float64, requires_grad=True)
    y = x.lgamma()
    for expected in (-np.euler_gamma, math.pi**2 / 6, -2.404113806319188, math.pi**4 / 15):
        (y,) = fw.autograd.grad(y, x, create_graph=True)
        assert y.item() == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nextafter_takes_one_step(dtype):
    values = fw.tensor([-INF, -1.5, -0.0, 0.0, 1, INF, NAN], dtype=dtype)
    x, y = (np.array(v.tolist(), dtype._numpy) for v in (values[:, None], values))
    with np.errstate(all="ignore"):
        assert_same(fw.nextafter(values[:, None], values), np.nextafter(x, y).astype(float))


def test_nan_to_num_keeps_to_the_range_of_the_dtype():
    x = fw.tensor([INF, -INF, NAN, 1], dtype=fw.float16, requires_grad=True)
    y = x.nan_to_num()
    y.backward(fw.ones_like(y))
    assert_same(y, [65504, -65504, 0, 1])
    assert_same(x.grad, [0, 0, 0, 1])


def test_addcmul_does_not_overflow_in_the_product_of_halves():
    x = fw.tensor([512], dtype=fw.float16)
    assert_same(fw.addcmul(x, x, x, value=2**-9), [1024])


def test_a_comparison_in_place_keeps_the_dtype():
    x = fw.tensor([1.0, 2.0, 3.0])
    assert x.ge_(2) is x
    assert_close(x, fw.tensor([0.0, 1.0, 1.0]))


@pytest.mark.parametrize("op", [F.selu, F.celu, F.mish, F.hardsigmoid, F.hardswish])
def test_an_activation_in_place_has_the_same_gradient(op):
    x = fw.linspace(-4, 4, 12, requires_grad=True)
    written = x.clone()
    assert op(written, inplace=True) is written
    assert_close(*((y, fw.autograd.grad(y.sum(), x)) for y in (written, op(x))))


def test_axis_on_methods_and_from_the_end():
    x, y = fw.randn(2, 3, 4), fw.randn(3)
    assert_close(x.maximum(y, axis=-2), x.maximum(y[:, None]))
    assert_close(x.clone().sub_(y, alpha=2, axis=1), x - 2 * y[:, None])
    assert_close(x.mul(2, axis=0), x * 2)


@pytest.mark.parametrize(
    "name", ["identity", "not", "tanh", "leaky_relu", "clamp", "linear", "elu"]
)
def test_activation_writes_into_a_padded_buffer_with_no_full_size_temporary(name):
    x, a, b = fw.randn(8, 4, 256, 256), -fw.rand(4), fw.rand(4)
    buffer = fw.full((8, 4, 258, 258), 7.0)
    interior = buffer[:, :, 1:-1, 1:-1]
    tracemalloc.start()
    try:
        assert F.activation(x, name, a, b, out=interior) is interior
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.numel() * 4 / 2
    assert fw.equal(buffer, F.pad(F.activation(x, name, a, b), (1, 1, 1, 1), value=7.0))


def test_activation_has_defaults_and_mixes_numbers_with_tensors():
    x, a = fw.randn(2, 3), fw.randn(3)
    assert_close(F.activation(x, "leaky_relu"), F.leaky_relu(x))
    assert_close(F.activation(x, "elu"), F.elu(x))
    assert_close(F.activation(x, "linear", b=a), x + a)
    assert_close(F.activation(x, "clamp", b=a), x.minimum(a))
    assert_close(F.activation(x, "clamp", -9, a), x.minimum(a))
    assert_close(F.activation(x, "sin", fw.ones(7)), x.sin())


def test_special_has_the_names_of_pytorch():
    assert fw.special.gammaln is fw.lgamma
    assert fw.special.expit is fw.sigmoid


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda x: x.add(fw.ones(4), axis=1),
            RuntimeError,
            r"add: shape \[4\].*\[2, 3, 4\].*axis 1",
        ),
        (lambda x: x.div(fw.ones(4, 1), axis=2), RuntimeError, "div: .* does not line up"),
        (lambda x: x.minimum(fw.ones(4), axis=3), IndexError, "minimum: dimension out of range"),
        (lambda x: F.activation(x, "swish"), ValueError, "'swish' is not one of identity"),
        (lambda x: F.activation(x, "elu", fw.ones(4)), RuntimeError, r"a must have shape \[3\]"),
        (lambda x: F.activation(x, "linear", 1, [1, 2, 3]), TypeError, "b must be a number"),
        (lambda x: F.activation(x, "clamp"), RuntimeError, "at least one"),
        (lambda x: F.prelu(x, fw.ones(3, 1)), RuntimeError, r"prelu: weight .* \[3, 1\]"),
        (lambda x: F.prelu(x, fw.ones(3).double()), RuntimeError, "prelu: .* same dtype"),
        (lambda x: F.glu(x, 1), RuntimeError, r"glu: dimension 1 of shape \[2, 3, 4\]"),
        (lambda x: F.celu(x, 0), RuntimeError, "celu: .* alpha cannot be 0"),
        (lambda x: F.threshold(x.to(fw.int8), 0, 300), RuntimeError, "threshold: 300"),
        (lambda x: fw.polygamma(-1, x), RuntimeError, "polygamma: .* -1"),
        (lambda x: x.long().fmod(0), RuntimeError, "fmod: ZeroDivisionError"),
        (lambda x: x.hypot(2.0), TypeError, "hypot: expected a Tensor"),
    ],
)
def test_errors_name_the_op_and_the_values(call, error, message):
    with pytest.raises(error, match=message):
        call(fw.ones(2, 3, 4))
