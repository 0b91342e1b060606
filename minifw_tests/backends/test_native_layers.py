"""Holds the native layers, with their gradients, to the ops that define them."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

import minifw as fw
from minifw.backends import native
from minifw.nn import functional as F
from minifw.ops.nn.recurrence import GATES, scan
from minifw_tests.backends.checking import (
    SPECIAL,
    assert_near,
    channels,
    check,
    check_through,
    counts,
    normal,
    scrambled,
    seeds,
)

widths = st.one_of(st.integers(1, 20), st.integers(1, 150))


@given(seeds, st.lists(widths, min_size=1, max_size=3), st.integers(0, 2), st.booleans())
@example(0, [37, 3001], 1, False)
def test_softmax(build, seed, shape, axis, logarithm):
    assume(np.prod(shape) < 200_000)
    function, x = F.log_softmax if logarithm else F.softmax, 5 * scrambled(seed, *shape)
    served = ["softmax", "softmax_gradient"]
    check_through(lambda x: function(x, axis % len(shape)), np.asarray(x), served_by=served)


@pytest.mark.parametrize("function", [F.softmax, F.log_softmax])
def test_softmax_at_infinities_and_nan(build, function):
    x = np.array(
        [[a, b, 1] for a in SPECIAL[:5] for b in SPECIAL[:5]] + [[-np.inf] * 3], np.float32
    )
    check_through(lambda x: function(x, 1), x, served_by=["softmax"])
    check_through(lambda x: function(x, 0), np.tile(x.T, 3).copy(), served_by=["softmax"])


@pytest.mark.parametrize("function", [F.softmax, F.log_softmax])
@pytest.mark.parametrize(
    "shape", [(3, 21, 9, 11), (2, 1, 64), (1, 3000, 70), (2, 3, *[1] * 11, 64), (2, 5, 3, 4)]
)
def test_softmax_over_channels(build, function, shape):
    x = 5 * np.random.default_rng(0).standard_normal(shape, np.float32)
    check_through(lambda x: function(x, 1), x, served_by=["softmax", "softmax_gradient"])
    assert function(fw.from_numpy(x), 1).is_contiguous()


@given(seeds, widths, widths, st.sampled_from(["none", "mean", "sum"]), st.booleans())
def test_cross_entropy(build, seed, rows, classes, reduction, weighted):
    labels = fw.from_numpy(np.random.default_rng(seed).integers(-1, classes, rows))

    def loss(x):
        weight = fw.linspace(0.5, 2, classes).to(x.dtype) if weighted else None
        return F.cross_entropy(x, labels, weight, ignore_index=-1, reduction=reduction)

    served = ["cross_entropy", "cross_entropy_gradients"]
    check_through(loss, 5 * scrambled(seed, rows, classes), served_by=served)


@given(seeds, counts, channels, st.integers(2, 90), st.booleans(), st.booleans())
@example(0, 16, 11, 1031, True, True)
def test_batch_norm(build, seed, batch, count, length, training, contiguous):
    def normalize(x, weight, bias):
        running = weight.new_full([count], 2), weight.new_full([count], 3)
        return F.batch_norm(x, *running, weight, bias, training, eps=0.1)

    x = (normal if contiguous else scrambled)(seed, batch, count, length)
    x += 5
    check("channel_moments", x)
    served = ["batch_norm", "batch_norm_gradients"]
    check_through(
        normalize, x, normal(seed, count), normal(seed + 1, count), served_by=served, tolerance=1e-5
    )


@given(seeds, widths, counts, widths, st.integers(0, 2), st.booleans())
@example(0, 700, 1, 130, 2, True)
def test_layer_and_rms_norm(build, seed, rows, height, width, parameters, centers):
    last = (height, width)
    operands = [scrambled(seed + k, *last) for k in range(min(parameters, 1 + centers))]
    function, served = (
        F.layer_norm if centers else F.rms_norm,
        ["layer_norm", "layer_norm_gradients"],
    )
    x = scrambled(seed, rows, *last)
    check_through(
        lambda x, *rest: function(x, last, *rest, eps=0.1), x, *operands, served_by=served
    )


MASKS = st.sampled_from([None, "float", "bool", "keys", "queries", "turned"])


@given(
    seeds,
    counts,
    widths,
    widths,
    st.integers(1, 40),
    st.integers(1, 40),
    MASKS,
    st.booleans(),
    st.booleans(),
)
@example(0, 1, 300, 290, 8, 8, None, True, False)
def test_attention(
    build, seed, heads, queries, keys, width, value_width, masking, causal, shares_keys
):
    scores = normal(seed, queries, keys)
    scores[scores > 0.8] = scores[queries // 2] = -np.inf
    masks = {"float": scores, "bool": scores > 0, "keys": scores[:1], "queries": scores[:, :1]}
    mask = (masks | {"turned": np.asfortranarray(scores)}).get(masking)

    def attend(q, k, v):
        given = None if mask is None else fw.from_numpy(mask)
        return F.scaled_dot_product_attention(q, k, v, given, is_causal=causal)

    batch = (heads,) if shares_keys else (2, heads)
    q = scrambled(seed, 2, heads, queries, width)
    k, v = scrambled(seed + 1, *batch, keys, width), scrambled(seed + 2, *batch, keys, value_width)
    check_through(attend, q, k, v, served_by=["attention", "attention_gradients"])


@given(
    seeds,
    st.tuples(counts, counts, counts),
    st.sampled_from([1, 1, 2, 5, 50]),
    widths,
    st.integers(1, 40),
    st.booleans(),
    st.booleans(),
    st.sampled_from([0, 0.3]),
    st.sampled_from([1, 2, 5]),
)
@example(0, (1, 2, 3), 100, 700, 64, True, False, 0.3, 5)
def test_attention_with_groups_and_dropout(
    build, seed, heads, queries, keys, width, masked, causal, p, threads
):
    batch, groups, members = heads
    mask = fw.from_numpy(scrambled(seed, groups * members, queries, keys) < 1) if masked else None

    def attend(q, k, v):  # float64 takes the way through `dropout`, and must get the same coins
        fw.manual_seed(seed)
        return F.scaled_dot_product_attention(q, k, v, mask, p, causal, enable_gqa=True)

    q = scrambled(seed, batch, groups * members, queries, width)
    k, v = (scrambled(seed + n, batch, groups, keys, width + n) for n in (0, 1))
    with mock.patch.object(native, "get_num_threads", return_value=threads):
        check_through(attend, q, k, v, served_by=["attention", "attention_gradients"])


@pytest.mark.parametrize("dtype", [fw.bfloat16, fw.float16])
@pytest.mark.parametrize("queries", [1, 2, 50])
@pytest.mark.parametrize("p", [0, 0.3])
def test_half_attention_is_that_of_float32_rounded_once(build, dtype, queries, p):
    shapes = (2, 4, queries, 19), (2, 2, 37, 19), (2, 2, 37, 21)
    halves = [fw.from_numpy(normal(1, *shape)).to(dtype) for shape in shapes]
    results = []
    for working in (dtype, fw.float32):
        fw.manual_seed(0)
        inputs = [x.to(working).requires_grad_() for x in map(fw.detach, halves)]
        y = F.scaled_dot_product_attention(*inputs, dropout_p=p, enable_gqa=True)
        results.append([y, *fw.autograd.grad(y.sum(), inputs)])
    for got, want in zip(*results, strict=True):
        assert got.dtype is dtype
        assert got.equal(want.to(dtype))


def test_grouped_attention_with_dropout_has_its_composition_for_a_reference(build):
    def second_derivative():
        fw.manual_seed(0)
        q, k = (fw.from_numpy(normal(0, 2, n, 5, 8)).requires_grad_() for n in (4, 2))
        y = F.scaled_dot_product_attention(q, k, k, dropout_p=0.4, enable_gqa=True)
        (grad,) = fw.autograd.grad(y.square().sum(), q, create_graph=True)
        return fw.autograd.grad(grad.square().sum(), k)[0].numpy()

    got = second_derivative()
    with native.flags(enabled=False):
        assert_near(got, second_derivative(), 1e-5)


MODES = st.sampled_from(sorted(GATES))


@given(
    seeds,
    MODES,
    st.lists(st.integers(1, 14), min_size=1, max_size=6),
    st.integers(1, 50),
    st.booleans(),
    st.booleans(),
)
@example(0, "LSTM", [33, 30, 30], 131, True, True)
@example(0, "GRU", [20, 20], 300, False, True)
def test_recurrence(build, seed, mode, sizes, units, reverse, biased):
    sizes, gates = sorted(sizes, reverse=True), GATES[mode] * units
    state = [scrambled(seed + k, sizes[0], units) for k in range(1 + (mode == "LSTM"))]
    weights = [scrambled(seed, gates, 5), scrambled(seed + 1, gates, units)]
    weights[1] /= units**0.5
    biases = [scrambled(seed + k, gates) for k in range(2 * biased)]

    def run(x, for_input, for_state, *rest):
        first, second = rest[len(state) :] or (None, None)
        parameters = for_input, first, for_state, second, None
        output, last = scan(mode, x, sizes, rest[: len(state)], parameters, reverse)
        return fw.cat([output, *last])

    served = ["recurrence_layer", "recurrence_layer_gradients"]
    check_through(
        run,
        scrambled(seed, sum(sizes), 5),
        *weights,
        *state,
        *biases,
        served_by=served,
        tolerance=1e-5,
    )


def fused_layers(x):
    """Each `Fused` op, with one tensor in several roles."""
    y = F.layer_norm(x, (4,), x[0], x[0])
    y = F.scaled_dot_product_attention(y, y, x, x)
    y, _ = scan("RNN_TANH", y, [2, 2], (x[:2],), (x, x[1], x, None, None), False)
    return F.cross_entropy(y, fw.arange(4))


def test_fused_ops_have_derivatives_of_higher_order(build):
    def gradient(x):
        return fw.autograd.grad(fused_layers(x), x, create_graph=True)[0]

    served = ["layer_norm", "attention", "recurrence_layer", "cross_entropy"]
    check_through(gradient, normal(0, 4, 4), served_by=served, tolerance=2e-5)


def test_fused_ops_go_back_without_their_kernels_and_more_than_once(build):
    x = fw.from_numpy(normal(0, 4, 4)).requires_grad_()
    loss = fused_layers(x)
    first, second = (fw.autograd.grad(loss, x, retain_graph=True)[0] for _ in range(2))
    with native.flags(enabled=False):
        assert_near(fw.autograd.grad(loss, x)[0].numpy(), first.numpy(), 1e-5)
    assert first.equal(second)


def test_the_bindings_refuse_arrays_that_do_not_fit(build):
    x, vector, heads = normal(0, 4, 6), normal(0, 6), normal(0, 1, 2, 4, 6)
    plain = False, 1, None, 1  # not causal, and without dropout
    for call in [
        lambda: build.layer_norm(x, vector[:5], None, x.copy(), normal(0, 4, 2), 0.1, True),
        lambda: build.layer_norm(x, None, None, x.copy(), normal(0, 3, 2), 0.1, True),
        lambda: build.layer_norm_gradients(x, x, None, normal(0, 4, 2), x.copy(), x.copy(), True),
        lambda: build.attend(heads, heads[:, :1], heads, None, *plain, heads.copy()),
        lambda: build.attend(heads, heads, heads, heads, *plain, heads.copy()),
        lambda: build.attend(heads, *[normal(0, 1, 3, 4, 6)] * 2, None, *plain, heads.copy()),
        lambda: build.attend(heads, heads.astype("f2"), heads, None, *plain, heads.copy()),
        lambda: build.attend(*[heads] * 3, None, False, 1, heads > 0, 2, heads.copy()),
        lambda: build.attend_backward(
            *[heads] * 3, None, *plain, heads, *[heads[..., :5].copy()] * 3
        ),
        lambda: build.recur("GRU", [4], False, normal(0, 6, 2), x, x, x, None, x),
        lambda: build.recur("GRU", [1, 3], False, normal(0, 6, 2), x, x, x, None, x),
        lambda: build.add_rows(x.copy(), np.array([4]), x[:1], None),
        lambda: build.add_rows(x.copy(), np.array([0]), x[:1], np.array([1])),
        lambda: build.add_rows(x.copy(), np.array([0, 0]), x[:1], np.array([0])),
        lambda: build.mersenne_words(np.full(625, 625, np.uint32), 1),
    ]:
        with pytest.raises(ValueError):
            call()


def test_fused_ops_lay_out_their_results_as_pytorch_does(torch):
    def strides(fw):
        attend, heads = (
            fw.nn.functional.scaled_dot_product_attention,
            fw.ones(2, 5, 3, 8).transpose(1, 2),
        )
        image = fw.ones(2, 8, 5, 6).to(memory_format=fw.channels_last)
        results = [
            attend(q, q, v)
            for q, v in [(heads, heads), (heads[0], heads[0]), (heads, heads[..., :4])]
        ]
        many = fw.ones(2, 5, 6, 8).transpose(1, 2)
        results += [attend(many, heads, v, enable_gqa=True) for v in (heads, heads[..., :4])]
        results += [
            norm(image, [6]) for norm in (fw.nn.functional.rms_norm, fw.nn.functional.layer_norm)
        ]
        return [result.stride() for result in results]

    assert not native.is_enabled() or strides(fw) == strides(torch)


def test_bad_arguments_get_the_same_errors_from_every_kernel_set(kernel_set):
    logits, labels = fw.ones(3, 5), fw.arange(3)
    with pytest.raises(RuntimeError, match="not differentiable with respect to weight"):
        F.cross_entropy(logits, labels, fw.ones(5, requires_grad=True))
    with pytest.raises(TypeError, match="cross_entropy"):
        F.cross_entropy(logits, labels, ignore_index=None)
    with pytest.raises(OverflowError):
        logits * 10**400


@pytest.mark.parametrize("shape", [(1, 3), (70, 19)])
@pytest.mark.parametrize("norm", [F.layer_norm, F.rms_norm])
def test_norms_in_float64(build, norm, shape):
    def results():
        x, weight = (
            fw.from_numpy(normal(0, *sizes, dtype=float)).requires_grad_()
            for sizes in (shape, shape[1:])
        )
        y = norm(x, shape[1:], weight)
        return y, fw.autograd.grad(y.sin().sum(), (x, weight))

    got = results()
    assert got[0].grad_fn.name() == "LayerNormBackward0"
    with native.flags(enabled=False):
        fw.testing.assert_close(got, results(), rtol=1e-12, atol=1e-13)
