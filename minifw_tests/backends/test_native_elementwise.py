"""Holds the native formulas, copies, sums and optimizer steps to their references."""

import itertools
import math
import re

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import minifw as fw
from minifw.backends import formulas, kernels, native
from minifw.backends.dispatch import quietly
from minifw.backends.reference import mersenne
from minifw.core.layout import axis_order
from minifw.ops.math import arithmetic, floating_point, special, trigonometry, unary
from minifw.ops.math import clamping as selection
from minifw.ops.math import distribution_functions as normal_law
from minifw.ops.nn import activation, losses
from minifw_tests.backends.checking import (
    SPECIAL,
    assert_near,
    check,
    check_through,
    normal,
    scrambled,
    seeds,
    through_both,
    widened,
)

# For each formula: the op, how many tensors it takes, and its parameters.
FORMULAS = {
    op.name: (op, count, parameters)
    for op, count, *parameters in [
        *((op, 2) for op in (arithmetic.Add, arithmetic.Sub, arithmetic.Mul, arithmetic.Div)),
        *((op, 2) for op in (selection.Maximum, selection.Minimum, selection.ClampMin)),
        (arithmetic.AddScaled, 2, 0.5), (arithmetic.Addcmul, 3, 0.5), (arithmetic.Addcdiv, 3, 0.5),
        (selection.Clamp, 3), (activation.LeakyRelu, 2), (special.Erf, 1), (unary.Log1p, 1),
        *((op, 1) for op in (unary.Neg, unary.Exp, unary.Log, unary.Rsqrt, unary.Sqrt)),
        *((op, 1) for op in (unary.Abs, activation.Relu, activation.Tanh, activation.Sigmoid)),
        *((op, 1) for op in (activation.Gelu, activation.GeluTanh, activation.Silu)),
        (activation.Hardswish, 1), (activation.Hardtanh, 1, -1.0, 2.0), (activation.Elu, 1, 0.75),
        (activation.Softplus, 1, 2.0, 20.0), (activation.NormalCdf, 1), (trigonometry.Sin, 1),
        (trigonometry.Cos, 1), (arithmetic.TripleProduct, 3), (arithmetic.Lerp, 3),
        (special.Logaddexp, 2), (losses.SquaredDeviation, 2), (selection.ClampMax, 2),
        *((op, 1) for op in (unary.Exp2, unary.Expm1, unary.Log2, unary.Reciprocal, unary.Sign)),
        (floating_point.NanToNum, 1, 1.0, 2.0, 3.0), (activation.TanhSlope, 1),
        *((getattr(trigonometry, name), 1) for name in ("Tan", "Asin", "Acos", "Atan", "Sinh")),
        *((getattr(trigonometry, name), 1) for name in ("Cosh", "Asinh", "Acosh", "Atanh")),
        *((op, 1) for op in (unary.Floor, unary.Ceil, unary.Trunc, unary.Frac, unary.Log10)),
        *((op, 2) for op in (trigonometry.Atan2, trigonometry.Hypot, floating_point.Copysign)),
        *((op, 2) for op in (arithmetic.Fmod, arithmetic.Remainder, arithmetic.FloorDivide)),
        (arithmetic.TruncDivide, 2), (special.Xlogy, 2), (special.Erfc, 1), (special.Erfinv, 1),
        *((op, 2) for op in (selection.Fmax, selection.Fmin, special.Heaviside, special.Xlog1py)),
        *((op, 1) for op in (special.Lgamma, special.Digamma, special.Sinc, special.Erfcx)),
        *((op, 1) for op in (normal_law.Ndtr, normal_law.LogNdtr, normal_law.Ndtri, special.Entr)),
        (special.Logaddexp2, 2), (special.Logit, 1, -math.inf, math.inf), (unary.Round, 1),
        (activation.Celu, 1, 2.0, 0.5), (activation.Threshold, 1, 0.5, -2.0),
    ]
}  # fmt: skip


def test_every_formula_is_tested(build):
    in_normalization = {
        "blend",
        "deviation_times",
        "normalized",
        "over_spread",
    }
    elsewhere = {"where", "dropout", "power", "shifted_exp", *in_normalization}
    ops = {
        name if name in FORMULAS else re.sub("_(x|y|slope)$", "", name)
        for name in formulas.FORMULAS
    }
    assert ops == FORMULAS.keys() | elsewhere


@pytest.mark.parametrize("name", [name for name in FORMULAS if FORMULAS[name][1] == 1])
def test_functions_have_a_small_relative_error(build, name):
    op, _, parameters = FORMULAS[name]
    magnitudes = np.concatenate([np.geomspace(1e-6, 100, 50_001), np.geomspace(1e-44, 1e38, 999)])
    x = np.concatenate([magnitudes, -magnitudes, SPECIAL]).astype(np.float32)
    got = native.kernels[name](x, *parameters)
    with native.flags(enabled=False):
        want = quietly(op.on, x.astype(np.float64), *parameters)
    # In gelu's tail, the rounding of a power of x is magnified by exp.
    power = {"gelu": 2, "normal_cdf": 2, "gelu_tanh": 2.5}.get(name)
    tolerance = np.maximum(1, np.fmin(abs(x), 20) ** power / 3) * 6e-7 if power else 4e-7
    floor = 1.2e-7 if name == "logit" else 1e-36  # near its root, the rounding of the odds is left
    assert np.isclose(got, quietly(want.astype, np.float32), tolerance, floor, True).all()


@pytest.mark.parametrize("name", FORMULAS)
def test_float64_is_within_a_few_last_places(build, name):
    op, count, parameters = FORMULAS[name]
    sizes = np.concatenate([np.geomspace(1e-6, 750, 20_001), np.geomspace(1e-320, 1e308, 999)])
    sizes = sizes[sizes < 1e100] if count > 2 else sizes  # a fused product cannot overflow
    x = np.concatenate([sizes, -sizes, SPECIAL])
    operands = [x, *(np.roll(x, 7 * k) for k in range(1, count))]
    got = native.kernels[name](*operands, *parameters)
    with native.flags(enabled=False):
        want = quietly(op.on, *operands, *parameters)
    rounding = 1e-15 if count == 1 else 1e-12  # a sum may cancel
    if name in ("erfc", "normal_cdf", "gelu"):  # the reference is less accurate than the kernel
        tail = np.vectorize(math.erfc)(x if name == "erfc" else x * -math.sqrt(0.5))
        want = quietly(lambda: {"erfc": tail, "normal_cdf": tail / 2, "gelu": tail / 2 * x}[name])
    if name in ("erfinv", "lgamma"):  # and here its error can be as large, and of the other sign
        rounding = 1.5e-15
    if name in ("erfcx", "log_ndtr", "ndtr", "ndtri"):  # and here it is up to 12 places off
        rounding = 4e-15
    floor = 1e-300 if count == 1 else 1e-15
    if name in ("digamma", "lgamma"):  # both cancel near a root, most of all in the reflection
        floor = np.where(x < 0, 1e-14, 1.5e-15 * (name == "digamma"))
    if name == "gelu_tanh":  # as above
        rounding = rounding * np.maximum(1, np.fmin(abs(x), 25) ** 2.5 / 3)
    assert np.isclose(got, want, rounding, floor, True).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "name", ["atan2", "copysign", "floor_divide", "fmod", "hypot", "power", "remainder"]
)
def test_functions_of_two_floats_are_right_to_the_last_place_and_at_every_edge(build, name, dtype):
    sizes = [0, 1e-45, 1e-20, 0.1, 0.3, 0.5, 1, 2, 3, 7, 10, 1e5, 2**24 - 1, 1e20, 3e38, np.inf]
    spread = np.exp(6 * normal(1, 200, dtype=float))
    values = np.concatenate([sizes, np.negative(sizes), [np.nan], 9 * normal(0, 99), spread])
    x, y = values.astype(dtype)[:, None], values.astype(dtype)
    got, function = native.kernels[name](x, y), getattr(np, name)
    is_exact = name not in ("atan2", "hypot", "power")
    want = quietly(quietly(function, x, y if is_exact else y.astype(float)).astype, dtype)
    np.testing.assert_allclose(got, want, 0 if is_exact else max(np.finfo(dtype).eps, 5e-16))
    assert (np.signbit(got) == np.signbit(want))[want == want].all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_simple_values_are_exact(build, dtype):
    x = np.array([0.0, -0.0], dtype)
    for name in "sin", "tan", "asin", "atan", "sinh", "asinh", "atanh", "erf", "floor", "ceil":
        assert native.kernels[name](x).tobytes() == x.tobytes(), name
    for name in "cos", "cosh", "erfc", "exp2":
        assert native.kernels[name](x).tolist() == [1, 1], name
    powers = fw.tensor(10.0 ** np.arange(11).astype(dtype))
    assert powers.log10().tolist() == list(range(11))


def test_powers_of_two_and_their_logarithms_are_exact(build):
    whole = np.arange(-149, 128, dtype=np.float32)
    powers = np.exp2(whole.astype(float)).astype(np.float32)
    assert np.array_equal(build.exp2(whole), powers)
    assert np.array_equal(build.log2(powers), whole)
    whole = np.arange(-1074.0, 1024)
    assert np.array_equal(build.exp2(whole), np.exp2(whole))
    assert np.array_equal(build.log2(np.exp2(whole)), whole)


@pytest.mark.parametrize("dtype", [fw.bfloat16, fw.float16])
@pytest.mark.parametrize("name", FORMULAS)
def test_half_types_are_computed_in_float32_and_rounded_once(build, name, dtype):
    _, count, parameters = FORMULAS[name]
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype._numpy)
    operands = [np.roll(every, 77 * k) for k in range(count)]
    got = native.kernels[name](*operands, *parameters)
    want = native.kernels[name](*(quietly(x.astype, np.float32) for x in operands), *parameters)
    assert got.dtype == every.dtype
    rounded = quietly(want.astype, every.dtype)
    np.testing.assert_array_equal(*(quietly(x.astype, np.float32) for x in (got, rounded)))


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("shape", [(), (1,), (7, 19), (3, 5, 67, 131)])
def test_values_and_gradients(build, name, shape):
    op, count, parameters = FORMULAS[name]
    # They have ties, and a quotient is never a rounding away from a whole number.
    operands = [np.asarray(np.round(24 * normal(k, *shape)) / 8).T for k in range(count)]
    if name == "erfcx":  # further out, it overflows in float32
        operands[0][operands[0] < -8] = -8
    for k, x in enumerate(operands if len(shape) > 1 else ()):
        x.flat[:125] = [SPECIAL[n // 5**k % 5] for n in range(125)]
    served = [
        known
        for known in formulas.FORMULAS
        if known == name or (re.fullmatch(f"{name}_(x|y|slope)", known) and known not in FORMULAS)
    ]
    for got, want in through_both(
        lambda *xs: op.apply(*xs, *parameters), *operands, served_by=served
    ):
        np.testing.assert_allclose(got, want, rtol=5e-6, atol=2e-6)


@st.composite
def broadcasts(draw, count):
    """Shapes that broadcast together, after the one that they broadcast to."""
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 9, 17, 70, 300]), max_size=5))
    assume(math.prod(shape) < 300_000)
    kept = st.sampled_from([True, True, False])
    stretched = [[n if draw(kept) else 1 for n in shape] for _ in range(count)]
    return [shape, *(sizes[draw(st.integers(0, 1)) :] for sizes in stretched)]


@settings(max_examples=200)
@given(seeds, broadcasts(2))
@example(0, [[3, 5000], [5000], [3, 1]])
@example(0, [[300, 3, 70], [3, 1], [300, 1, 70]])
def test_operands_broadcast_with_any_strides_and_gradients_are_summed_back(build, seed, shapes):
    x, y, z = (scrambled(seed + k, *shape) for k, shape in enumerate(shapes))
    check_through(lambda x, y, z: y * x * z, x, y, z, served_by=["mul", "mul_x", "mul_y"])
    mask = np.asarray(z > 0)
    chosen = native.kernels["where"](y, 2.5, mask)
    np.testing.assert_array_equal(chosen, np.where(mask, y, 2.5), strict=True)
    assert axis_order(native.kernels["add"](y, x).squeeze()) == axis_order(
        (y if y.size == x.size else x).squeeze()
    )


@settings(max_examples=200)
@given(seeds, broadcasts(1))
def test_writing_into_a_view_leaves_the_rest_alone(build, seed, shapes):
    target, value = (scrambled(seed + k, *shape) for k, shape in enumerate(shapes))
    memory = target if target.base is None else target.base
    for name, operand in (
        ("add_into", value),
        ("assign", value),
        ("assign", np.asarray(value > 0)),
        ("assign", 3),
    ):
        before = memory.copy()
        with native.flags(enabled=False):
            getattr(kernels, name)(target, operand)
        expected, memory[...] = memory.copy(), before
        assert native.kernels[name](target, operand) is None
        np.testing.assert_array_equal(memory, expected)


@settings(max_examples=100)
@given(seeds, broadcasts(1))
def test_a_formula_writes_over_its_own_operand(build, seed, shapes):
    x, y = (scrambled(seed + k, *shape) for k, shape in enumerate(shapes))
    expected = x - y
    assert native.kernels["sub"](x, y, x) is x
    np.testing.assert_array_equal(x, expected)


def test_an_out_that_does_not_fit_or_overlaps_is_declined(build):
    x, y = normal(0, 6, 6), normal(1, 6, 6)
    for operands in [(x, y, x.T), (x, x[0], x), (x, y, y[:1].copy()), (x, y, x.astype(float))]:
        assert native.kernels["add"](*operands) is NotImplemented
    assert native.kernels["where"](x, y, x.view(bool)[:, :6], x) is NotImplemented


def test_what_the_loop_cannot_do_is_declined(build):
    x, table = normal(0, 4, 6), native.kernels
    read_only = np.broadcast_to(x.copy(), x.shape)
    repeated = np.lib.stride_tricks.as_strided(x.copy(), (4, 6), (0, 4))
    misaligned = np.frombuffer(bytearray(100), np.float32, 24, offset=1)
    for target, value in [
        (x[1:], x[:-1]),
        (read_only, x),
        (repeated, x),
        (x[:1], x.copy()),
        (x, x[:0]),
    ]:
        assert table["assign"](target, value) is NotImplemented
    for operands in [
        (x, x.T),
        (x, x.astype(float)),
        (x, None),
        (1.0, 2.0),
        (misaligned, 1),
        (x, x, (5,)),
    ]:
        assert table["add"](*operands) is NotImplemented
    with pytest.raises(ValueError, match="number of operands"):
        table["add"](x)


@settings(max_examples=200)
@given(seeds, broadcasts(1), st.booleans())
@example(0, [[250_000], [1]], False)
@example(0, [[70_000, 3], [1, 3]], False)
def test_total(build, seed, shapes, keepdim):
    x = scrambled(seed, *shapes[0])
    kept = [1] * (x.ndim - len(shapes[1])) + shapes[1]
    axes = tuple(axis for axis, size in enumerate(kept) if size == 1)
    assume(any(x.shape[axis] > 1 for axis in axes))
    for operand in (x, np.ascontiguousarray(x) + 1, np.broadcast_to(x[..., :1] + 1, x.shape)):
        check("total", operand, axes, keepdim, tolerance=1e-5 if operand is x else 2e-6)


@pytest.mark.parametrize("count", [3, 4])
def test_a_few_terms_are_added_from_the_left(build, count):
    x = normal(0, 500, count)
    np.testing.assert_array_equal(native.kernels["total"](x, (1,), False), sum(x.T))


@given(
    seeds,
    st.lists(st.integers(1, 20), min_size=1, max_size=3),
    st.integers(1, 2),
    st.integers(1, 900),
)
def test_scatter_add(build, seed, shape, indexed, count):
    rng = np.random.default_rng(seed)
    index = tuple(rng.integers(-size, size, (count, 2)) for size in shape[:indexed])
    target, values = normal(seed, *shape), scrambled(seed, count, 2, *shape[indexed:])
    np.add.at(expected := target.copy(), index, values)
    assert native.kernels["scatter_add"](target, index, values) is None
    np.testing.assert_array_equal(target, expected)


@pytest.mark.parametrize(
    ("name", "states", "settings"),
    [
        ("sgd_steps", [False], (0.1, 0.0, 0.0, 1.0, False)),
        ("sgd_steps", [True], (0.1, 0.01, 0.9, 0.7, False)),
        ("sgd_steps", [True], (0.1, 0.0, 0.9, 1.0, True)),
        ("adam_steps", [True, True, False], (0.1, 0.9, 0.999, 1.5, 1e-8, 0.01, 1.0)),
        ("adam_steps", [True, True, True], (0.1, 0.8, 0.9, 1.5, 1e-3, 0.0, 0.99)),
    ],
)
@pytest.mark.parametrize("repeats", [False, True])
def test_optimizer_steps(build, name, states, settings, repeats):
    def operands(shape):
        state = [
            np.asarray(0.1 + normal(k, *shape) ** 2) if kept else None
            for k, kept in enumerate(states)
        ]
        return [normal(8, *shape), scrambled(9, *shape), *state]

    ours = [operands(shape) for shape in [(), (257, 259), (13,), (0,), (70, 500)]]
    theirs = [widened(arrays) for arrays in ours]
    for group in (ours, theirs):
        calls = [(*arrays, *settings) for arrays in group + group[1:2] * repeats]
        assert (
            native.kernels[name](calls) == []
            if group is ours
            else getattr(kernels, name)(calls) is None
        )
    for got, want in zip(itertools.chain(*ours), itertools.chain(*theirs), strict=True):
        if got is not None:
            assert_near(got, want)


@pytest.mark.parametrize("name", ["mersenne_words", "mersenne_coins", "mersenne_permutation"])
def test_the_twister_gives_numpys_words(build, name):
    ours = np.append(np.random.RandomState(5).get_state()[1], np.uint32(624))
    theirs, more = ours.copy(), [0.3] * ("coins" in name)
    for count in (0, 1, 7, 616, 624, 5001):
        with native.flags(enabled=False):
            expected = getattr(mersenne, name)(theirs, count, *more)
        np.testing.assert_array_equal(
            native.kernels[name](ours, count, *more), expected, strict=True
        )
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("dim", [0, 1, (0, 2), (0, 1, 2)])
def test_logsumexp_sums_its_terms_as_they_come(build, dim):
    x = 9 * scrambled(0, 40, 30, 50)
    check_through(
        lambda x: x.logsumexp(dim), x, served_by=["total_of_exp", "total_of_exp_gradients"]
    )


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("odd", [0.5, np.nan, np.inf])
@pytest.mark.parametrize("dim", [0, 1])
def test_topk_by_selection_is_the_start_of_a_stable_sort(largest, odd, dim):
    x = fw.tensor(normal(0, 200, 300).astype(float))
    for count in 1, 2, 150:  # the last makes ties at the bound
        x[:count, :count] = odd
        order = x.argsort(dim=dim, descending=largest, stable=True)
        assert fw.equal(x.topk(5, dim, largest).indices, order.narrow(dim, 0, 5))
