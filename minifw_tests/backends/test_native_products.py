"""Holds the native products, convolutions and pooling to their references."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import minifw as fw
from minifw.backends import native
from minifw.backends.formulas import POSITIONS
from minifw.backends.window import Window
from minifw.nn import functional as F
from minifw_tests.backends.checking import (
    assert_near,
    channels,
    check,
    counts,
    normal,
    scrambled,
    seeds,
    through_both,
)

formats = st.sampled_from([fw.contiguous_format, fw.channels_last])
sides = st.one_of(st.integers(1, 9), st.integers(1, 70))


@given(seeds, sides, sides, sides, st.sampled_from([np.float32, np.float64]), st.booleans())
@example(0, 301, 530, 415, np.float32, True)
@example(1, 301, 530, 415, np.float32, False)
@example(2, 130, 300, 210, np.float64, True)
@example(3, 1, 20_001, 2, np.float32, False)
@example(4, 2, 1100, 13_000, np.float32, True)
@example(6, 45, 1700, 403, np.float32, True)
@example(7, 32, 70, 131, np.float64, False)
@example(5, 77, 8300, 7, np.float32, True)
@example(8, 23, 300, 96, np.float32, True)
@example(9, 96, 7, 32, np.float64, False)
def test_matmul(build, seed, rows, depth, columns, dtype, with_bias):
    a, b = (
        scrambled(seed, rows, depth, dtype=dtype),
        scrambled(seed + 1, depth, columns, dtype=dtype),
    )
    bias = normal(seed, columns, dtype=dtype) if with_bias else None
    for left in (a, np.ascontiguousarray(a), np.asfortranarray(a)):
        for right in (b, np.ascontiguousarray(b), np.asfortranarray(b)):
            check("matmul", left, right, bias, tolerance=2e-6 if dtype == np.float32 else 1e-14)


def test_a_product_refuses_a_formula_that_is_no_activation(build):
    a = np.ones((2, 2), np.float32)
    for formula in -2, POSITIONS["add"], len(POSITIONS):
        with pytest.raises(ValueError, match="invalid formula"):
            build.matmul(a, a, None, formula)


@given(seeds, sides, sides, sides)
def test_batched_matmul_broadcasts(build, seed, rows, depth, columns):
    check("matmul", scrambled(seed, 2, 1, rows, depth), scrambled(seed, 3, depth, columns))


halves = st.sampled_from([fw.bfloat16, fw.float16])


@given(seeds, sides, sides, sides, halves, st.booleans())
@example(0, 401, 300, 530, fw.bfloat16, True)
@example(4, 30, 1100, 131, fw.bfloat16, True)
@example(1, 2, 8200, 9, fw.float16, True)
@example(2, 3, 20, 13_000, fw.bfloat16, False)
@example(3, 13_000, 20, 3, fw.float16, True)
def test_half_products_are_rounded_once(build, seed, rows, depth, columns, dtype, with_bias):
    def whole_numbers(seed, *shape):  # whose sums are exact in float32, in any order
        values = scrambled(seed, *shape, dtype=dtype._numpy)
        values[...] = np.round(4 * values.astype(np.float32))
        return values

    a, b = whole_numbers(seed, rows, depth), whole_numbers(seed + 1, depth, columns)
    bias = whole_numbers(seed, columns).copy() if with_bias else None
    want = a.astype(np.float32) @ b.astype(np.float32) + (bias if with_bias else 0)
    for left in (a, np.ascontiguousarray(a), np.asfortranarray(a)):
        for right in (b, np.ascontiguousarray(b), np.asfortranarray(b)):
            got = build.matmul(left, right, bias)
            assert got.dtype == a.dtype
            assert np.array_equal(got, want.astype(a.dtype))


@pytest.mark.parametrize("dtype", [fw.bfloat16, fw.float16])
@pytest.mark.parametrize("factor", [1, 1.5, 2**-7, 1 + 2**-7, 3])
def test_every_half_value_is_widened_and_rounded_as_numpy_does(build, dtype, factor):
    values = np.arange(1 << 16, dtype=np.uint16).view(dtype._numpy)[None]
    got = build.matmul(np.full((1, 1), factor, values.dtype), values)
    with np.errstate(all="ignore"):
        want = (values.astype(np.float32) * np.float32(factor)).astype(values.dtype)
        np.testing.assert_array_equal(got.astype(np.float32), want.astype(np.float32))


def test_products_of_other_two_byte_types_are_declined(build):
    half = np.ones((2, 2), np.float16)
    for other in (np.int16, np.uint16, ">f2", "V2", fw.bfloat16._numpy):
        assert build.matmul(half, half.view(other)) is NotImplemented
        assert build.matmul(half, half, half[0].view(other)) is NotImplemented


@pytest.mark.parametrize("dtype", [fw.bfloat16, fw.float16])
def test_a_half_weight_is_not_widened_whole(build, dtype):
    weight, x = fw.ones(512, 512, dtype=dtype), fw.ones(1, 512, dtype=dtype)
    for product in (lambda: F.linear(x, weight), lambda: fw.addmm(x[0], x, weight)):
        product()
        tracemalloc.start()
        product()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < weight.nbytes / 4


@st.composite
def windows(draw):
    def pair(low, high):
        return draw(st.tuples(st.integers(low, high), st.integers(low, high)))

    return Window(pair(1, 5), pair(1, 3), pair(1, 3), pair(0, 4), pair(0, 4))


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


@pytest.mark.parametrize("batch", [1, 3])
def test_the_weight_gradient_of_a_pointwise_convolution(build, batch):
    x, grad = normal(0, batch, 5, 13, 11), normal(1, batch, 7, 13, 11)
    window = Window((1, 1), (1, 1), (1, 1), (0, 0), (0, 0))
    assert check("convolve_weight_gradient", grad, x, window, 1).base is None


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


@given(seeds, counts, channels, st.integers(4, 8), counts, counts, st.integers(0, 1))
def test_max_pool_of_volumes(build, seed, batch, count, depth, taps, stride, padding):
    sides = (min(padding, taps // 2), 1, 0)
    window = Window((taps, 3, 2), (stride, 2, 1), (1, 1, 2), sides, sides)
    check("max_pool", np.round(scrambled(seed, batch, count, depth, 6, 7)), window, tolerance=0)


@given(seeds, counts, sizes, sizes, st.sampled_from(["nearest", "bilinear", "bicubic"]))
def test_interpolation(build, seed, count, size, new_size, mode):
    assume(size != new_size)
    x = scrambled(seed, 2, count, *size)
    resized = lambda x: F.interpolate(x, new_size, mode=mode)  # noqa: E731
    # The positions are worked out in the input's dtype, so float32 is its own reference.
    with native.flags(enabled=False):
        expected = through_both(resized, x)
    found = through_both(resized, x, served_by=["sparse_product"])
    for (got, _), (want, _) in zip(found, expected, strict=True):
        assert_near(got, want)


def test_a_window_that_meets_only_padding_gives_minus_infinity(build):
    window = Window((2, 2), (1, 1), (3, 3), (1, 1), (1, 1))
    maxima, _ = check("max_pool", normal(0, 1, 1, 2, 2), window, tolerance=0)
    assert maxima.item() == -np.inf


def check_all_three(seed, batch, groups, ins, outs, size, window, format, tolerance, slope=1.0):
    x = scrambled(seed, batch, groups * ins, *size)
    weight, bias = normal(seed, groups * outs, ins, *window.size), normal(seed, groups * outs)
    y = check("convolve", x, weight, bias, window, groups, format, slope, tolerance=tolerance)
    grad = scrambled(seed + 1, *y.shape)
    check(
        "convolve_input_gradient",
        grad,
        weight,
        x.shape,
        window,
        groups,
        format,
        tolerance=tolerance,
    )
    check("convolve_weight_gradient", grad, x, window, groups, tolerance=tolerance)
    return x, weight, bias, y


wide = st.integers(12, 70)
pads = st.tuples(st.integers(0, 4), st.integers(0, 4))


@settings(max_examples=40)
@given(
    seeds,
    counts,
    st.integers(1, 2),
    wide,
    wide,
    sizes,
    pads,
    pads,
    st.tuples(counts, counts),
    formats,
    slopes,
)
@example(0, 1, 1, 150, 131, (7, 7), (1, 1), (1, 1), (1, 1), fw.contiguous_format, 1.0)
@example(0, 9, 1, 32, 32, (32, 32), (1, 1), (1, 1), (1, 1), fw.contiguous_format, 1.0)
@example(0, 1, 1, 24, 24, (5, 700), (1, 1), (1, 1), (1, 2), fw.channels_last, 0.0)
def test_3x3_convolution(
    build, seed, batch, groups, ins, outs, size, before, after, dilation, format, slope
):
    window = Window((3, 3), (1, 1), dilation, before, after)
    assume(min(window.output_size(size)) > 0)
    check_all_three(seed, batch, groups, ins, outs, size, window, format, 1e-5, slope)


def test_an_infinity_stays_in_its_windows(build):
    x, weight = np.ones((2, 32, 16, 16), np.float32), np.ones((32, 32, 3, 3), np.float32)
    x[1, 3, 5, 6] = np.inf
    result = check("convolve", x, weight, None, PADDED_3X3, 1, fw.contiguous_format, 1.0)
    assert np.isinf(result).sum() == 32 * 9
    check("convolve_input_gradient", x, weight, x.shape, PADDED_3X3, 1, fw.contiguous_format)
    check("convolve_weight_gradient", np.ones_like(x), x, PADDED_3X3, 1)


@given(seeds, counts, st.integers(4, 37), sizes, windows(), formats, slopes)
@example(0, 5, 19, (61, 67), PADDED_3X3, fw.contiguous_format, 1.0)
def test_depthwise_convolution_and_sum_pooling(
    build, seed, batch, groups, size, window, format, slope
):
    assume(min(window.output_size(size)) > 0)
    x, *_, y = check_all_three(seed, batch, groups, 1, 1, size, window, format, 5e-6, slope)
    check("sum_pool", x, window)
    check("spread", y, size, window)


@settings(max_examples=20)
@given(seeds, counts, wide, wide, st.tuples(st.integers(9, 21), st.integers(15, 21)))
def test_1x1_convolution(build, seed, batch, ins, outs, size):
    window, format = Window((1, 1), (1, 1), (1, 1), (0, 0), (0, 0)), fw.contiguous_format
    x, weight, bias, y = check_all_three(seed, batch, 1, ins, outs, size, window, format, 2e-6)
    check("convolve", np.ascontiguousarray(x), weight, bias, window, 1, format)
    check("convolve_input_gradient", y, weight, x.shape, window, 1, format)
    check("convolve_weight_gradient", y, np.ascontiguousarray(x), window, 1)


@settings(max_examples=40)
@given(seeds, counts, counts, counts, counts, st.integers(1, 8), sizes, windows(), windows())
def test_volumes_reach_the_kernels_for_images(
    build, seed, batch, groups, ins, outs, depth, size, window, other
):
    window = Window(*((first[0], *rest) for first, rest in zip(other, window, strict=True)))
    assume(min(window.output_size((depth, *size))) > 0)
    check_all_three(
        seed, batch, groups, ins, outs, (depth, *size), window, fw.contiguous_format, 2e-6
    )


@given(seeds, counts, channels, channels, sizes, windows(), formats, slopes, st.data())
def test_integer_convolution_is_exact(
    build, seed, groups, ins, outs, size, window, format, slope, data
):
    assume(min(window.output_size(size)) > 0)
    rng, dtypes = np.random.default_rng(seed), [np.uint8, np.int8]
    x = rng.integers(0, 256, (2, groups * ins, *size)).astype(data.draw(st.sampled_from(dtypes)))
    weight = rng.integers(-128, 128, (groups * outs, ins, *window.size), np.int8)
    bias = rng.choice([0, 500, 2**31 - 1, -(2**31)], groups * outs).astype(np.int32)
    dtype = np.dtype(data.draw(st.sampled_from([*dtypes, np.int32])))
    operands = x, weight, bias, window, groups, format, slope, dtype
    assert check("convolve_integers", *operands, tolerance=0).dtype == dtype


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
            build.convolve(*arguments, 1.0, True)
    with pytest.raises(ValueError, match="out of range"):
        build.unpool(x, np.full(x.shape, 16, np.int32), x.copy())
    with pytest.raises(ValueError, match="do not match"):
        build.matmul(normal(0, 2, 3), normal(0, 2, 3))
