"""Each fused CUDA kernel against its reference."""

import copy
import math

import numpy as np
import pytest

import minifw as fw
from minifw import nn
from minifw.backends import kernels
from minifw.backends.cuda import runtime
from minifw.backends.formulas import FORMULAS, ON_GPU
from minifw.nn import functional as F
from minifw.testing import assert_close
from minifw_tests.backends.checking import SPECIAL
from minifw_tests.cuda.checking import check, every_dtype, serving

pytestmark = pytest.mark.cuda


@pytest.fixture(params=[32, pytest.param(64, marks=pytest.mark.exhaustive)], autouse=True)
def _index_bits(request, monkeypatch):
    if request.param == 64:
        monkeypatch.setattr(runtime.part("launching"), "_MOST_FOR_32_BITS", 0)


def in_format(x, last):
    return x.contiguous(memory_format=fw.channels_last) if last and x.ndim == 4 else x


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ON_GPU)
def test_a_formula_gives_what_it_gives_on_the_cpu(name, cupy):
    if name not in fw.backends.native.kernels:
        pytest.skip("needs the native kernels")
    rng = np.random.default_rng(0)
    pool = np.array([*rng.standard_normal(40) * 3, *SPECIAL[:5], 20, -20], np.float32)
    operands = rng.choice(pool, (FORMULAS[name], 500))
    got = kernels.fused(name, *cupy.asarray(operands)).get()
    np.testing.assert_allclose(got, kernels.fused(name, *operands), rtol=2e-5, atol=2e-6)


@every_dtype
def test_an_activation_and_its_gradient_are_one_launch_each(watch, dtype):
    x = fw.randn(3, 5).to("cuda", dtype).requires_grad_()
    with watch() as activity:
        F.gelu(x).backward(x.detach())
    assert activity.launches == ["minifw_gelu", "minifw_gelu_x"]
    check(F.gelu, fw.randn(3, 5), dtype=dtype)


@pytest.mark.parametrize(
    "dtype", [fw.bfloat16, pytest.param(fw.float16, marks=pytest.mark.exhaustive)]
)
def test_a_recorded_gradient_of_a_half_type_is_computed_in_float32_too(dtype):
    grads = []
    for device in ("cpu", "cuda"):
        x = fw.tensor([-100, -4, -2.5, 0.1, 1000]).to(device, dtype).requires_grad_()
        grads += fw.autograd.grad(F.gelu(x, approximate="tanh").sum(), x, create_graph=True)
    assert_close(*grads, check_device=False)


@every_dtype
def test_arithmetic_broadcasts_and_keeps_layouts_and_large_numbers(dtype):
    x, y = in_format(fw.randn(2, 3, 4, 5), True), fw.randn(3, 1, 1)
    result, *_ = check(lambda x, y: x * y, x, y, dtype=dtype, served_by=["mul", "mul_y"])
    assert result.stride() == x.stride()
    small = (x / 1024).to(dtype)
    assert_close((small.cuda() * 1e5).cpu(), small * 1e5)


@every_dtype
@pytest.mark.parametrize(
    ("shape", "dim"), [((3, 7), 1), ((2, 700), 1), ((2, 5, 3), 1), ((9, 2), 0)]
)
@pytest.mark.parametrize("function", [F.softmax, F.log_softmax])
def test_softmax(function, shape, dim, dtype):
    names = ["softmax", "softmax_gradient"]
    check(lambda x: function(x, dim), fw.randn(shape) * 3, dtype=dtype, served_by=names, slack=4)


def test_softmax_of_values_that_are_not_finite():
    x = fw.tensor(
        [[0, -math.inf, 1], [math.inf, 0, 1], [0, math.nan, 1], [-math.inf] * 3, [1e4] * 3]
    )
    check(lambda x: x.softmax(1), x)


@every_dtype
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(("rows", "classes"), [(5, 3), (150, 140)])
def test_cross_entropy(rows, classes, reduction, dtype):
    def loss(x, labels):
        weight = (fw.arange(classes) % 4 + 1).to(x)
        return F.cross_entropy(x, labels, weight, ignore_index=1, reduction=reduction)

    names = ["cross_entropy", "cross_entropy_gradients"]
    check(loss, fw.randn(rows, classes), fw.arange(rows) % classes, dtype=dtype, served_by=names)


def test_cross_entropy_with_every_label_ignored_or_one_out_of_bounds():
    check(F.cross_entropy, fw.randn(2, 3), fw.full((2,), -100))
    check(
        lambda *x: F.cross_entropy(*x, reduction="none").sqrt(),
        fw.randn(2, 3),
        fw.tensor([1, -100]),
    )
    loss = F.cross_entropy(fw.randn(2, 3).cuda(), fw.tensor([0, 3]).cuda())
    with pytest.raises(IndexError, match="target 3 is out of bounds for 3 classes"):
        loss.item()


@every_dtype
@pytest.mark.parametrize("shape", [(3, 5), (2, 3, 300), (600, 4)])
def test_layer_norm_and_rms_norm(shape, dtype):
    x, (weight, bias) = fw.randn(shape) + 3, fw.randn(2, shape[-1])
    options = {"dtype": dtype, "served_by": ["layer_norm", "layer_norm_gradients"], "slack": 4}
    check(lambda x, w, b: F.layer_norm(x, shape[-1:], w, b), x, weight, bias, **options)
    check(lambda x: F.layer_norm(x, shape[-2:]), x, **options)
    check(lambda x, w: F.rms_norm(x, shape[-1:], w, 1e-5), x, weight, **options)


@every_dtype
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("shape", "last"),
    [((6, 3), 0), ((700, 35), 0), ((2, 3, 4, 5), 0), ((2, 3, 4, 5), 1), ((2, 2, 9000), 0)],
)
def test_batch_norm(shape, last, training, dtype):
    statistics = []

    def normalize(x, weight, bias):
        statistics.append([x.new_full(shape[1:2], value) for value in (2, 0.5)])
        return F.batch_norm(x, *statistics[-1], weight, bias, training)

    x, names = in_format(fw.randn(shape) + 3, last), ["batch_norm", "batch_norm_gradients"]
    result, *_ = check(normalize, x, *fw.randn(2, shape[1]), dtype=dtype, served_by=names, slack=4)
    assert result.stride() == x.stride()
    assert_close(statistics[1], [x.to("cuda", dtype) for x in statistics[0]])


CONVOLUTIONS = {
    "plain": ((3, 2, 6, 5), (4, 2, 3, 3), {"padding": 1}),
    "strided": ((2, 4, 7, 8), (6, 2, 3, 2), {"stride": (2, 3), "dilation": (1, 2), "groups": 2}),
    "depthwise": ((2, 3, 6, 7), (3, 1, 3, 3), {"stride": 2, "padding": 2, "groups": 3}),
    "signal": ((2, 3, 9), (2, 3, 4), {"stride": 2, "padding": 3}),
    "volume": ((2, 2, 4, 5, 3), (3, 2, 2, 3, 2), {"stride": (1, 2, 1), "padding": (1, 0, 1)}),
}
PASSES = ["convolve", "convolve_input_gradient", "convolve_weight_gradient"]


@every_dtype
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution_and_its_transpose(case, last, dtype, convolver):
    images, filters, options = CONVOLUTIONS[case]
    x, weight, rank = in_format(fw.randn(images), last), fw.randn(filters), len(images) - 2
    conv, transposed = (getattr(F, f"{name}{rank}d") for name in ("conv", "conv_transpose"))
    common = {"dtype": dtype, "served_by": PASSES}
    y, *_ = check(lambda *t: conv(*t, **options), x, weight, fw.randn(filters[0]), **common)
    assert y.stride() == conv(x, weight, **options).stride()
    operands = y.detach().cpu().float(), weight, fw.randn(images[1])
    check(lambda *t: transposed(*t, **options), *operands, **common)


@every_dtype
@pytest.mark.parametrize("slope", [0, 0.2])
def test_convolution_with_its_activation(slope, dtype, convolver):
    def function(x, weight, bias):
        return F.conv2d_relu(x.flip(2)[..., ::2], weight, bias, 1, ((0, 2), (1, 0)), 1, 1, slope)

    operands = (fw.randint(-4, 5, shape) / 4 for shape in ((2, 2, 5, 9), (3, 2, 2, 3), (3,)))
    check(function, *operands, dtype=dtype, served_by=PASSES)


@pytest.mark.parametrize("elements", [1, 22 * 7, 22 * 45, 22 * 65])
def test_the_workspace_is_bounded_even_within_one_image(elements, monkeypatch):
    windows, sizes = runtime.part("windows"), []
    gather = windows._columns
    monkeypatch.setattr(windows, "_WORKSPACE_ELEMENTS", elements)
    monkeypatch.setattr(windows, "_columns", lambda *a: sizes.append((c := gather(*a)).size) or c)
    x, weight = fw.randn(3, 2, 6, 5), fw.randn(4, 2, 3, 3)
    check(lambda *t: F.conv2d(*t, padding=1), x, weight, fw.randn(4))
    check(lambda *t: F.conv_transpose2d(*t, padding=1), fw.randn(3, 4, 6, 5), weight, fw.randn(2))
    assert max(sizes) <= max(elements, 2 * 3 * 3)


@every_dtype
@pytest.mark.parametrize(
    ("shape", "last"), [((2, 3, 9), 0), ((2, 3, 7, 6), 1), ((1, 2, 4, 5, 4), 0)]
)
def test_pooling(shape, last, dtype):
    x, rank = in_format(fw.randn(shape), last), len(shape) - 2
    largest, mean = (getattr(F, f"{name}_pool{rank}d") for name in ("max", "avg"))
    check(lambda x: mean(x, 3, 2, 1, True), x, dtype=dtype, served_by=["sum_pool", "spread"])
    x[0, 0, 1], x[0, 1] = math.nan, -math.inf
    check(lambda x: largest(x, 3, 2, 1, 1, True), x, dtype=dtype, served_by=["max_pool", "unpool"])


@every_dtype
def test_dropout_is_three_launches_and_its_gradient_one(watch, dtype):
    x = fw.ones(2000, dtype=dtype, device="cuda", requires_grad=True)
    F.dropout(x)  # which makes the generator
    with watch() as activity:
        y = F.dropout(x, 0.75)
        y.backward(x.detach())
    assert len(activity.launches) == 4
    assert set(y.tolist()) == {0, 4}
    assert 400 < y.count_nonzero().item() < 600
    assert_close(x.grad, y)


@every_dtype
def test_the_gradient_of_an_embedding_adds_up_repeated_rows(dtype):
    rows = fw.tensor([[0, 3, 3], [3, 1, 0]])
    check(F.embedding, rows, fw.randn(5, 4), dtype=dtype, served_by=["scatter_add"])
    check(lambda table, rows: table[rows - 2], fw.randn(5, 2, 3), rows, dtype=dtype)


ATTENTION = ["attention", "attention_gradients"]


@every_dtype
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 5, 3, 8), (2, 7, 3, 8), (2, 7, 3, 8)],
        [(2, 4, 3, 4), (1, 150, 1, 4), (1, 150, 1, 6)],
    ],
)
def test_attention(shapes, causal, dtype, convolver):
    def attend(*tensors):
        return F.scaled_dot_product_attention(
            *(x.transpose(1, 2) for x in tensors), is_causal=causal
        )

    inputs = [fw.randn(shape) for shape in shapes]
    result, *_ = check(attend, *inputs, dtype=dtype, served_by=ATTENTION, slack=2)
    assert result.stride() == attend(*inputs).stride()


@every_dtype
def test_attention_with_dropout_or_with_more_batches_of_values(dtype):
    def attend(q, k, v, p):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=p, is_causal=True)

    names, (q, k) = ["attention_weights", "attention_weights_gradients"], fw.randn(2, 2, 5, 4)
    check(lambda *x: attend(*x, 1e-9), q, k, fw.randn(5, 3), dtype=dtype, served_by=names, slack=2)
    check(lambda *x: attend(*x, 0), q, k, fw.randn(3, 2, 5, 3), dtype=dtype, slack=2)


@pytest.mark.parametrize("shape", [(4, 3), (2, 4, 3), (2, 1, 2, 4, 3)])
def test_attention_with_a_mask_that_may_hide_every_key(shape):
    mask, inputs = fw.rand(4, 4) < 0.6, fw.randn(3, *shape)
    mask[2] = False
    check(F.scaled_dot_product_attention, *inputs, mask.T.contiguous().T, served_by=ATTENTION)
    check(F.scaled_dot_product_attention, *inputs, fw.randn(4), served_by=["attention"])


@pytest.mark.parametrize(
    ("kind", "options"),
    [("LSTM", {}), ("GRU", {}), ("RNN", {"bias": False}), ("RNN", {"nonlinearity": "relu"})],
)
def test_recurrent_layers_on_packed_sequences(kind, options):
    start, x, results = (
        getattr(nn, kind)(3, 5, bidirectional=True, **options),
        fw.randn(4, 3, 3),
        [],
    )
    for place in (fw.float64, "cuda"):
        layer, data = copy.deepcopy(start).to(place), x.to(place).requires_grad_()
        with serving() as served:
            output, state = layer(nn.utils.rnn.pack_padded_sequence(data, [4, 2, 1]))
            y = fw.cat([y.flatten() for y in (output.data, *state)])
            results.append([y, *fw.autograd.grad(y.sin().sum(), [data, *layer.parameters()])])
    assert served >= {"recurrence_layer", "recurrence_layer_gradients"}
    assert_close(*results, rtol=1e-5, atol=2e-6, check_device=False, check_dtype=False)


def test_a_second_derivative_goes_through_the_composition():
    x = fw.randn(3, 4)

    def penalty(x):
        (grad,) = fw.autograd.grad(F.layer_norm(x, (4,))[:, 0].sum(), x, create_graph=True)
        return grad * grad

    check(penalty, x, served_by=["layer_norm"], slack=4)


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_one_launch_steps_all_parameters_of_all_groups(kind, watch):
    start = [fw.randn(size) for size in (1, 5000, 0, 9000, *[3] * 100)]
    start.append(in_format(fw.randn(2, 3, 4, 5), True))
    results = []
    for device in ("cpu", "cuda"):
        params = [x.to(device, copy=True).requires_grad_() for x in start]
        groups = [{"params": params[:3], "weight_decay": 0.1}, {"params": params[3:], "lr": 0.5}]
        optimizer = getattr(fw.optim, kind)(groups, 0.1)
        for param in params:
            param.grad = param.detach().sin()
        optimizer.step()
        with watch() as activity:
            optimizer.step()
        results.append(params)
    assert activity.launches == [f"minifw_{kind.lower()}_steps"]
    assert_close(*results, check_device=False)


def test_parameters_that_overlap_or_have_gaps_still_take_their_steps():
    results = []
    for device in ("cpu", "cuda"):
        memory = fw.zeros(20, device=device)
        params = [part.requires_grad_() for part in (memory[:6], memory[4:10], memory[10::2])]
        for param in params:
            param.grad = fw.ones_like(param)
        fw.optim.SGD(params, 1).step()
        results.append(memory.cpu())
    assert_close(*results)


def test_sparse_adam_steps_its_rows_in_one_kernel():
    start, results = nn.Embedding(6, 3, sparse=True), []
    for device in ("cpu", "cuda"):
        table = copy.deepcopy(start).to(device)
        optimizer = fw.optim.SparseAdam(list(table.parameters()), 0.1)
        with serving() as served:
            for rows in ([1, 4, 1], [4, 5]):
                optimizer.zero_grad()
                table(fw.tensor(rows, device=device)).square().sum().backward()
                optimizer.step()
        results.append(table.weight.cpu())
    assert "adam_rows_step" in served
    assert_close(*results)
