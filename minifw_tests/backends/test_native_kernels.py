"""Holds each native kernel to its reference, over random sizes and strides."""

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

import minifw as fw
from minifw.backends import kernels, native
from minifw.backends.dispatch import quietly
from minifw.backends.window import Window
from minifw.layout import axis_order
from minifw.nn import functional as F

seeds = st.integers(0, 2**16)
formats = st.sampled_from([fw.contiguous_format, fw.channels_last])
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-30, -1e-30, 88.5, -88.5, 200, -200, 3e38, -3e38]


def normal(seed, *shape, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def scrambled(seed, *shape, dtype=np.float32):
    """Random values whose axes lie in memory in a random order, with random steps."""
    rng = np.random.default_rng([seed, *shape])
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 1, 2, -1], len(shape))
    memory = normal(seed, *(shape[axis] * abs(steps[axis]) for axis in order), dtype=dtype)
    return memory.transpose(np.argsort(order))[*(slice(None, None, step) for step in steps), ...]


def widened(args):
    return [a.astype(np.float64) if getattr(a, "dtype", None) == np.float32 else a for a in args]


def assert_near(got, want, tolerance=2e-6):
    assert got.shape == want.shape
    scale = np.abs(want[np.isfinite(want)]).max(initial=1)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)


def check(name, *args, tolerance=2e-6):
    """The native kernel must serve the call, and agree with the reference run in float64."""
    got = native.kernels[name](*args)
    assert got is not NotImplemented
    with native.flags(enabled=False):
        want = quietly(getattr(kernels, name), *widened(args))
    for a, b in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        assert_near(a, np.asarray(b), tolerance)
    return got


sides = st.one_of(st.integers(1, 9), st.integers(1, 70))


@given(seeds, sides, sides, sides, st.sampled_from([np.float32, np.float64]), st.booleans())
@example(0, 301, 530, 415, np.float32, True)
@example(1, 301, 530, 415, np.float32, False)
@example(2, 130, 300, 210, np.float64, True)
@example(3, 1, 20_001, 2, np.float32, False)
def test_matmul(build, seed, rows, depth, columns, dtype, with_bias):
    a, b = (
        scrambled(seed, rows, depth, dtype=dtype),
        scrambled(seed + 1, depth, columns, dtype=dtype),
    )
    bias = normal(seed, columns, dtype=dtype) if with_bias else None
    for left in (a, np.ascontiguousarray(a), np.asfortranarray(a)):
        for right in (b, np.ascontiguousarray(b), np.asfortranarray(b)):
            check("matmul", left, right, bias, tolerance=2e-6 if dtype == np.float32 else 1e-14)


@given(seeds, sides, sides, sides)
def test_batched_matmul_broadcasts(build, seed, rows, depth, columns):
    check("matmul", scrambled(seed, 2, 1, rows, depth), scrambled(seed, 3, depth, columns))


@st.composite
def windows(draw):
    def pair(low, high):
        return draw(st.tuples(st.integers(low, high), st.integers(low, high)))

    return Window(pair(1, 5), pair(1, 3), pair(1, 3), pair(0, 4), pair(0, 4))


counts = st.integers(1, 3)
channels = st.integers(1, 14)
sizes = st.tuples(st.integers(1, 21), st.integers(1, 21))
slopes = st.sampled_from([0.0, 0.1, -0.5, 2.0])
PADDED_3X3 = Window((3, 3), (1, 1), (1, 1), (1, 1), (1, 1))


@given(seeds, counts, counts, channels, channels, sizes, windows(), formats)
@example(0, 5, 1, 41, 37, (33, 35), PADDED_3X3, fw.contiguous_format)
@example(0, 2, 2, 19, 23, (67, 61), PADDED_3X3._replace(stride=(2, 2)), fw.contiguous_format)
@example(0, 1, 1, 3, 7, (1, 5000), PADDED_3X3, fw.channels_last)
def test_convolution_and_its_gradients(build, seed, batch, groups, ins, outs, size, window, format):
    assume(min(window.output_size(size)) > 0)
    x = scrambled(seed, batch, groups * ins, *size)
    weight, bias = scrambled(seed, groups * outs, ins, *window.size), normal(seed, groups * outs)
    y = check("convolve", x, weight, bias, window, groups, format)
    assert fw.from_numpy(y).is_contiguous(format)
    grad = scrambled(seed + 1, *y.shape)
    check("convolve_input_gradient", grad, weight, x.shape, window, groups, format)
    check("convolve_weight_gradient", grad, x, window, groups)


@given(seeds, counts, channels, channels, sizes, windows(), formats, slopes)
@example(0, 1, 41, 37, (33, 35), PADDED_3X3, fw.contiguous_format, 0.0)
def test_convolution_with_leaky_relu(build, seed, groups, ins, outs, size, window, format, slope):
    assume(min(window.output_size(size)) > 0)
    x = scrambled(seed, 2, groups * ins, *size)
    weight = scrambled(seed, groups * outs, ins, *window.size)
    for bias in (None, normal(seed, groups * outs)):
        check("convolve", x, weight, bias, window, groups, format, slope, tolerance=5e-6)


@given(seeds, counts, counts, channels, channels, st.integers(1, 70), windows())
def test_signals_reach_the_kernels_for_images(
    build, seed, batch, groups, ins, outs, length, window
):
    window, format = Window(*(field[1:] for field in window)), fw.contiguous_format
    assume(window.output_size((length,))[0] > 0)
    x = scrambled(seed, batch, groups * ins, length)
    weight, bias = scrambled(seed, groups * outs, ins, *window.size), normal(seed, groups * outs)
    grad = scrambled(seed + 1, *check("convolve", x, weight, bias, window, groups, format).shape)
    bias = scrambled(seed, groups * ins)
    check("convolve_input_gradient", grad, weight, x.shape, window, groups, format, bias)
    check("convolve_weight_gradient", grad, x, window, groups)
    check("max_pool", x, window, tolerance=0)


@given(seeds, counts, channels, sizes, windows())
@example(0, 9, 13, (40, 41), PADDED_3X3)
def test_max_pool_and_its_gradient(build, seed, batch, count, size, window):
    window = window._replace(
        dilation=tuple(map(min, window.dilation, size)),
        before=tuple(
            min(pad, taps // 2) for pad, taps in zip(window.before, window.size, strict=True)
        ),
        after=tuple(
            min(pad, taps // 2) for pad, taps in zip(window.after, window.size, strict=True)
        ),
    )
    assume(min(window.output_size(size)) > 0)
    x = scrambled(seed, batch, count, *size)
    np.round(x, out=x)  # ties
    x[x == 2], x[x <= -1] = np.nan, -np.inf
    maxima, positions = check("max_pool", x, window, tolerance=0)
    check("unpool", scrambled(seed, *maxima.shape), positions, x.shape)


def test_a_window_that_meets_only_padding_gives_minus_infinity(build):
    window = Window((2, 2), (1, 1), (3, 3), (1, 1), (1, 1))
    maxima, _ = check("max_pool", normal(0, 1, 1, 2, 2), window, tolerance=0)
    assert maxima.item() == -np.inf


@given(seeds, st.integers(1, 70), channels, st.sampled_from([1, 16, 17, 45, 1500]), st.booleans())
def test_total(build, seed, outer, count, inner, keepdim):
    check("total", normal(seed, outer, count, inner), (0, 2), keepdim)


def through_both(function, *arrays):
    """The values and gradients on the native kernels, each with the same in float64."""
    results = []
    for values in (arrays, widened(arrays)):
        inputs = [fw.from_numpy(array).requires_grad_() for array in values]
        output = function(*inputs)
        grads = fw.autograd.grad(output, inputs, fw.from_numpy(scrambled(1, *output.shape)))
        results.append([tensor.numpy(force=True) for tensor in (output, *grads)])
    return zip(*results, strict=True)


@given(seeds, counts, channels, st.integers(16, 90), st.booleans())
@example(0, 16, 11, 1031, True)
def test_batch_norm_and_its_gradients(build, seed, batch, count, length, training):
    def normalize(x, weight, bias):
        running = weight.new_full([count], 2), weight.new_full([count], 3)
        return F.batch_norm(x, *running, weight, bias, training)

    x = 5 + normal(seed, batch, count, length)
    check("channel_moments", x)
    for got, want in through_both(normalize, x, normal(seed, count), normal(seed + 1, count)):
        assert_near(got, want, 1e-5)


ACTIVATIONS = {
    "abs": (fw.abs, ()),
    "elu": (F.elu, (0.75,)),
    "gelu": (F.gelu, ()),
    "hardtanh": (F.hardtanh, (-1.0, 2.0)),
    "leaky_relu": (F.leaky_relu, (0.25,)),
    "relu": (F.relu, ()),
    "sigmoid": (fw.sigmoid, ()),
    "silu": (F.silu, ()),
    "softplus": (F.softplus, (2.0, 20.0)),
    "sqrt": (fw.sqrt, ()),
    "tanh": (fw.tanh, ()),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_have_a_small_relative_error(build, name):
    magnitudes = np.geomspace(1e-6, 100, 50_001)
    x = np.concatenate([magnitudes, -magnitudes, SPECIAL]).astype(np.float32)
    parameters = ACTIVATIONS[name][1]
    got = native.kernels["activation"](x, name, *parameters)
    with native.flags(enabled=False):
        want = quietly(kernels.activation, x.astype(np.float64), name, *parameters)
    # In gelu's tail, the rounding of x * x is magnified by exp.
    tolerance = np.maximum(1, np.fmin(abs(x), 20) ** 2 / 3) * 6e-7 if name == "gelu" else 4e-7
    assert np.isclose(got, want, rtol=tolerance, atol=1e-36, equal_nan=True).all()


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("shape", [(), (1,), (7, 19), (3, 5, 67, 131)])
def test_activation_gradients(build, name, shape):
    function, parameters = ACTIVATIONS[name]
    x = np.asarray(3 * normal(0, *shape)).T
    if x.size > 100:
        x.flat[:5] = SPECIAL[:5]
    for got, want in through_both(lambda x: function(x, *parameters), x):
        assert_near(got, want)


@given(seeds, st.lists(st.integers(1, 9), min_size=1, max_size=4))
def test_activations_take_any_strides(build, seed, shape):
    grad, stepped = scrambled(seed, *shape), scrambled(seed + 1, *shape)
    for x in (stepped, np.broadcast_to(stepped[:1], shape)):
        before = x.copy()
        y = check("activation", x, "leaky_relu", 0.25)
        got = native.kernels["activation_gradient"](grad, x, "leaky_relu", 0.25)
        assert_near(got, np.where(x > 0, grad, grad / 4))
        np.testing.assert_array_equal(x, before)
        assert axis_order(y.squeeze()) == axis_order(x.squeeze())


@pytest.mark.parametrize("shape", [(), (13,), (257, 259)])
@pytest.mark.parametrize(
    ("name", "states", "settings"),
    [
        ("sgd_step", [False], (0.1, 0.0, 0.0, 1.0, False)),
        ("sgd_step", [True], (0.1, 0.01, 0.9, 0.7, False)),
        ("sgd_step", [True], (0.1, 0.0, 0.9, 1.0, True)),
        ("adam_step", [True, True, False], (0.1, 0.9, 0.999, 1.5, 1e-8, 0.01, 1.0)),
        ("adam_step", [True, True, True], (0.1, 0.8, 0.9, 1.5, 1e-3, 0.0, 0.99)),
    ],
)
def test_optimizer_steps(build, shape, name, states, settings):
    state = [
        np.asarray(0.1 + normal(k, *shape) ** 2) if kept else None for k, kept in enumerate(states)
    ]
    ours = [normal(8, *shape), scrambled(9, *shape), *state]
    theirs = widened(ours)
    assert native.kernels[name](*ours, *settings) is None
    getattr(kernels, name)(*theirs, *settings)
    for got, want in zip(ours, theirs, strict=True):
        if got is not None:
            assert_near(got, want)


def test_the_bindings_refuse_arrays_that_do_not_fit(build):
    x, weight, y = normal(0, 1, 2, 4, 4), normal(0, 3, 2, 3, 3), normal(0, 1, 3, 4, 4)
    read_only = y.copy()
    read_only.flags.writeable = False
    for arguments in [
        (x, weight, None, y[:, :2].copy(), PADDED_3X3, 1),
        (x, weight, None, y, PADDED_3X3._replace(stride=(2, 1)), 1),
        (x, weight, None, y, PADDED_3X3._replace(stride=(0, 1)), 1),
        (x, weight, None, y, PADDED_3X3, 2),
        (x, weight, normal(0, 2), y, PADDED_3X3, 1),
        (x.astype(np.float64), weight, None, y, PADDED_3X3, 1),
        (x, weight, None, read_only, PADDED_3X3, 1),
    ]:
        with pytest.raises(ValueError):
            build.convolve(*arguments)
    with pytest.raises(ValueError, match="out of range"):
        build.unpool(x, np.full(x.shape, 16), x.copy())
    with pytest.raises(ValueError, match="do not match"):
        build.matmul(normal(0, 2, 3), normal(0, 2, 3))
