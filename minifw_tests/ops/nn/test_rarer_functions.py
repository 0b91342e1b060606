"""Grids, CTC, bags, the rarer losses and poolings, and the top-level spellings, against PyTorch."""

import math
import tracemalloc
import warnings

import pytest

import minifw
from minifw import nn
from minifw.nn import functional as F
from minifw.testing import assert_close
from minifw_tests.comparing import assert_agree


def assert_values_and_gradients_agree(torch, call, *shapes, tolerance=1e-10):
    """`call(framework, F, *inputs)` on float64 inputs of those shapes, and what it leaves drawn."""

    def program(fw):
        inputs = [fw.randn(shape, dtype=fw.float64, requires_grad=True) for shape in shapes]
        with warnings.catch_warnings(action="ignore" if fw is torch else "error"):
            result = call(fw, fw.nn.functional, *inputs)
        outputs = [y for y in (result if isinstance(result, tuple) else [result]) if y is not None]
        total = sum((y * fw.randn(y.shape, dtype=fw.float64)).sum() for y in outputs)
        return outputs, [grad.to_dense() for grad in fw.autograd.grad(total, inputs)]

    assert_agree(torch, program, tolerance)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("align", [False, True])
def test_grid_sample(torch, mode, padding, align):
    def call(fw, F, x, grid):
        return F.grid_sample(x, 2 * grid, mode, padding, align)

    def on_the_pixels(fw, F, x, theta):
        identity = fw.eye(2, 3) + (theta - theta.detach())
        return call(fw, F, x, F.affine_grid(identity, x.shape, align))

    assert_values_and_gradients_agree(torch, call, (2, 3, 4, 5), (2, 6, 7, 2))
    assert_values_and_gradients_agree(torch, call, (2, 1, 1, 2), (2, 3, 3, 2))
    size = 5 if align else 4  # whose coordinates are exact
    assert_values_and_gradients_agree(torch, on_the_pixels, (1, 2, size, size), (1, 2, 3))
    if mode != "bicubic":
        assert_values_and_gradients_agree(torch, call, (2, 2, 3, 4, 5), (2, 3, 2, 4, 3))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_a_wild_point_of_a_grid_spoils_only_itself(padding):
    grid = minifw.tensor([[[[math.nan, 0], [math.inf, 0], [-1e30, 0], [0, 0]]]])
    values = F.grid_sample(minifw.ones(1, 1, 3, 3), grid, padding_mode=padding).flatten()
    assert values[0].isnan()
    assert values[2:].tolist() == [padding != "zeros", 1]


def test_zero_padding_is_zero_beside_an_infinite_border():
    image, grid = minifw.full((1, 1, 2, 2), math.inf), minifw.full((1, 1, 1, 2), 3.0)
    assert F.grid_sample(image, grid).item() == 0


def bag(fw, F, weight, offsets=(0, 2, 2, 6), **options):
    indices = fw.tensor([1, 1, 4, 0, 2, 4, 3], dtype=fw.int32)
    return F.embedding_bag(indices, weight, indices.new_tensor(offsets), **options)


def attention(F, x, memory, inward, outward, extra=None, **options):
    return F.multi_head_attention_forward(
        x, memory, memory, 4, 2, inward, None, extra, extra, True, 0.3, outward, None, **options
    )


def ctc(fw, F, x, targets, *lengths, **options):
    return F.ctc_loss(x, fw.tensor(targets), *lengths, **options)


def linear_loss(fw, F, x, matrix, target, **settings):
    """PyTorch takes the plain way, and minifw goes by chunks."""
    options = nn.LinearCrossEntropyOptions(chunking_method="aspect_ratio:2")
    options = options if fw is minifw else None
    return F.linear_cross_entropy(x, matrix, target, options=options, **settings)


LINE, IMAGE, VOLUME = (2, 3, 7), (2, 4, 9, 8), (1, 2, 7, 8, 9)
ATTENTION = [(3, 2, 4), (5, 2, 4), (12, 4), (4, 4)]
# fmt: off
CALLS = {
    "affine_grid": (lambda fw, F, t: F.affine_grid(t, (2, 1, 3, 1, 4), False), (2, 3, 4)),
    "affine_grid aligned": (lambda fw, F, t: F.affine_grid(t, (2, 1, 1, 4), True), (2, 2, 3)),
    "ctc": (lambda fw, F, x: ctc(fw, F, x, [[1, 1, 2], [3, 0, 0]], (6, 4), (3, 1)), (7, 2, 4)),
    "ctc end to end": (lambda fw, F, x: ctc(fw, F, x, [0, 1, 1], fw.tensor([3, 0, 5]),
        fw.tensor([1, 0, 2]), blank=2, reduction="none"), (5, 3, 3)),
    "ctc unbatched": (lambda fw, F, x: ctc(fw, F, x, [1, 2], fw.tensor(4), fw.tensor(2),
        reduction="none"), (4, 3)),
    "ctc without labels": (lambda fw, F, x: ctc(fw, F, x, [[1]], (3,), (0,)), (3, 1, 2)),
    "ctc impossible": (lambda fw, F, x: ctc(fw, F, x, [[1, 1], [1, 2]], (2, 2), (2, 2),
        zero_infinity=True), (2, 2, 3)),
    "bag mean": (lambda fw, F, w: bag(fw, F, w, padding_idx=4), (5, 3)),
    "bag max": (lambda fw, F, w: bag(fw, F, w, mode="max", padding_idx=-2), (5, 3)),
    "bag sparse": (lambda fw, F, w: bag(fw, F, w, sparse=True, padding_idx=1), (5, 3)),
    "bag weighted": (lambda fw, F, w, s: bag(fw, F, w, (0, 3, 7), mode="sum", sparse=True,
        per_sample_weights=s, include_last_offset=True), (5, 3), (7,)),
    "gumbel": (lambda fw, F, x: F.gumbel_softmax(x, 0.5, dim=1), LINE),
    "gumbel hard": (lambda fw, F, x: F.gumbel_softmax(x, hard=True), LINE),
    "rrelu": (lambda fw, F, x: fw.rrelu(x, 0.1, 0.6, True), LINE),
    "rrelu_": (lambda fw, F, x: fw.rrelu_(F.rrelu_(x * 1, training=True) * 2), LINE),
    "rrelu inplace": (lambda fw, F, x: F.rrelu(x * 1, training=True, inplace=True), LINE),
    "alpha_dropout": (lambda fw, F, x: F.alpha_dropout(x * 1, 0.3, True, True), LINE),
    "feature_alpha_dropout": (lambda fw, F, x: F.feature_alpha_dropout(x, 0.4, True), IMAGE),
    "fractional 2d": (lambda fw, F, x: F.fractional_max_pool2d(x, (2, 3), None, (0.6, 0.5), True),
        IMAGE[1:]),
    "fractional 3d": (lambda fw, F, x: F.fractional_max_pool3d(x, 2, (4, 1, 5), None, True),
        VOLUME),
    "lp_pool 1": (lambda fw, F, x: F.lp_pool1d(x, 1, 2, ceil_mode=True), LINE),
    "lp_pool at zero": (lambda fw, F, x: F.lp_pool1d(x.relu(), 2, 2), LINE),
    "lp_pool inf": (lambda fw, F, x: (F.lp_pool2d(x, math.inf, 3, 2), F.lp_pool2d(x, -math.inf, 2)),
        IMAGE),
    "unpool overlapping": (lambda fw, F, x: F.max_unpool2d(
        *F.max_pool2d(x, 3, 2, 1, return_indices=True), 3, 2, 1, x.shape), IMAGE),
    "upsample": (lambda fw, F, x: (F.upsample(x, 5, mode="bicubic"), F.upsample_nearest(x, None, 2),
        F.upsample_bilinear(x, (3, 11))), IMAGE),
    "attention": (lambda fw, F, *xs: attention(F, *xs, average_attn_weights=False,
        key_padding_mask=fw.eye(2, 5) > 0), *ATTENTION, (1, 1, 4)),
    "attention static": (lambda fw, F, *xs: attention(F, *xs[:4], training=False,
        need_weights=False, static_k=xs[4], static_v=2 * xs[4])[0] + xs[1].sum(),
        *ATTENTION, (4, 6, 2)),
    "attention separate": (lambda fw, F, x, m, q, kv: attention(F, x, m, None, q,
        use_separate_proj_weight=True, q_proj_weight=q, k_proj_weight=kv, v_proj_weight=kv),
        (3, 4), (5, 6), (4, 4), (4, 6)),
    "linear_cross_entropy": (lambda fw, F, x, w: linear_loss(fw, F, x, w, fw.arange(5) % 3,
        weight=fw.rand(3).double(), ignore_index=1, label_smoothing=0.2), (5, 4), (3, 4)),
    "linear_cross_entropy soft": (lambda fw, F, x, w, y: linear_loss(fw, F, x, w, y.softmax(1)),
        (5, 4), (3, 2, 4), (5, 3, 2)),
    "triplet": (lambda fw, F, *xs: F.triplet_margin_with_distance_loss(*xs, swap=True,
        distance_function=fw.cosine_similarity), LINE, LINE, LINE),
    "multilabel_margin": (lambda fw, F, x: F.multilabel_margin_loss(x, fw.tensor([3, 3, 0, -1, 1])),
        (5,)),
    "gaussian": (lambda fw, F, x, v: (F.gaussian_nll_loss(x, -x, v.exp()),
        F.gaussian_nll_loss(x, -x, 0.5)), LINE, LINE[:2]),
    "poisson": (lambda fw, F, x: F.poisson_nll_loss(x.exp(), fw.arange(7).double(), False, True),
        LINE),

    "top-level pools": (lambda fw, F, x: (fw.avg_pool1d(x, 2), fw.adaptive_avg_pool1d(x, 3),
        fw.max_pool1d(x, 2), fw.max_pool2d(x, 2, 1, 1, 1, True), fw.max_pool3d(x[None], 2),
        *fw.adaptive_max_pool1d(x, 2)), LINE),
    "top-level distances": (lambda fw, F, x: (fw.pdist(x, 3), fw.pairwise_distance(x, x[0]),
        fw.hardshrink(x)), (4, 3)),
    "top-level norms": (lambda fw, F, x, w, b: (fw.layer_norm(x, [3], w, b, 1e-3, False),
        fw.rms_norm(x, [3], w), fw.group_norm(x, 1, w, b),
        fw.batch_norm(x, w, b, None, None, True, 0.1, 1e-5, False),
        fw.instance_norm(x, w, b, None, None, True, 0.1, 1e-5, False)), (2, 3, 3), (3,), (3,)),
    "top-level embedding": (lambda fw, F, w: (fw.embedding(w, fw.arange(3)),
        fw.embedding(w, fw.arange(3), 1)), (3, 2)),
    "top-level ctc": (lambda fw, F, x: fw.ctc_loss(x, fw.tensor([[1, 2]]), [4], [2], 0, 2),
        (4, 1, 3)),
}

X, LABELS = minifw.ones(2, 3), minifw.tensor([0, 1])
REFUSED = {
    "grid_sample: needs a mode": lambda: F.grid_sample(X, X, "cubic"),
    "grid_sample: needs an input": lambda: F.grid_sample(X[None, None], X[None, None]),
    "affine_grid: needs theta": lambda: F.affine_grid(X[None], (2, 1, 3, 3)),
    "ctc_loss: needs log_probs": lambda: F.ctc_loss(X, LABELS, [2], [2], blank=3),
    "ctc_loss: input_lengths": lambda: F.ctc_loss(X, LABELS, [3], [2]),
    "ctc_loss: target_lengths sum": lambda: F.ctc_loss(X[:, None], LABELS, [2], [1]),
    "ctc_loss: label 3": lambda: F.ctc_loss(X, LABELS + 2, [2], [2]),
    "embedding_bag: mode": lambda: F.embedding_bag(LABELS[None], X, mode="min"),
    "embedding_bag: needs a 2-D": lambda: F.embedding_bag(LABELS, X),
    "embedding_bag: offsets must rise": lambda: F.embedding_bag(LABELS, X, LABELS + 1),
    "embedding_bag: index 2": lambda: F.embedding_bag(LABELS[None] + 1, X),
    "embedding_bag: per_sample": lambda: F.embedding_bag(LABELS[None], X, per_sample_weights=X),
    "max_unpool1d: index 6": lambda: F.max_unpool1d(X, 6 * X.long(), 2),
    "max_unpool1d: the output size": lambda: F.max_unpool1d(X, X.long(), 2, output_size=[8]),
    "fractional_max_pool2d: needs output_size": lambda: F.fractional_max_pool2d(X[None], 2),
    "do not fit": lambda: F.fractional_max_pool2d(X[None], 2, 2),
    "FractionalMaxPool2d: needs either": lambda: nn.FractionalMaxPool2d(2, 2, 0.5),
    "lp_pool1d: norm_type": lambda: F.lp_pool1d(X, 0, 2),
    "rrelu: the lower bound": lambda: F.rrelu(X, 0.5, 0.1),
    "softshrink: lambd": lambda: F.softshrink(X, -1),
    "var has negative": lambda: F.gaussian_nll_loss(X, X, -X),
    "multilabel_margin_loss: 3 is no label": lambda: F.multilabel_margin_loss(X, 3 * X.long()),
    "linear_cross_entropy: needs": lambda: F.linear_cross_entropy(X, X, LABELS[:1]),
    "positive batch_chunk_size": lambda: nn.LinearCrossEntropyOptions(batch_chunk_size=0),
    "cutoffs must be rising": lambda: nn.AdaptiveLogSoftmaxWithLoss(3, 5, [2, 5]),
    "targets must be in": lambda: nn.AdaptiveLogSoftmaxWithLoss(3, 5, [2], 1)(X, LABELS + 4),
}
# fmt: on


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients(torch, name):
    assert_values_and_gradients_agree(torch, *CALLS[name])


@pytest.mark.parametrize("complaint", REFUSED)
def test_bad_arguments(complaint):
    with pytest.raises((RuntimeError, ValueError, IndexError), match=complaint):
        REFUSED[complaint]()


def test_ctc_keeps_its_digits_over_a_long_input(torch):
    def program(fw):
        x = fw.randn(300, 2, 9).log_softmax(2)
        x = (x if fw is minifw else x.double()).requires_grad_()
        targets = fw.randint(1, 9, (2, 40))
        fw.nn.functional.ctc_loss(x, targets, (300, 250), (40, 7), reduction="sum").backward()
        return x.grad.float()

    assert_agree(torch, program, 5e-6)


def test_ctc_has_no_nan_from_masked_classes_padding_or_impossible_targets():
    x = minifw.randn(4, 2, 3)
    x[0, :, 1], x[3] = -math.inf, math.nan
    targets = minifw.tensor([[2, 1], [1, 1]])
    losses = F.ctc_loss(x.requires_grad_(), targets, (3, 3), (2, 2), reduction="none")
    losses.sum().backward()
    assert losses.isfinite().tolist() == [True, False]
    assert x.grad.isfinite().all()
    assert not x.grad[:, 1].any()


def test_a_bags_gradient_is_sparse_or_scaled_on_request():
    table = nn.EmbeddingBag.from_pretrained(minifw.ones(4, 1), False, mode="sum", sparse=True)
    table(minifw.tensor([[2, 2, 1]])).sum().backward()
    assert table.weight.grad.is_sparse
    assert table.weight.grad.to_dense().flatten().tolist() == [0, 1, 2, 0]
    table = nn.EmbeddingBag(4, 1, scale_grad_by_freq=True, mode="sum")
    table(minifw.tensor([[2, 2, 1]])).sum().backward()
    assert table.weight.grad.flatten().tolist() == [0, 1, 1, 0]
    assert not nn.EmbeddingBag.from_pretrained(minifw.ones(4, 1)).weight.requires_grad


def peak_bytes(compute_loss):
    tracemalloc.start()
    try:
        compute_loss().backward()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_bags_never_hold_all_their_rows():
    table, indices = nn.EmbeddingBag(10, 256), minifw.randint(10, (8, 2048))
    assert peak_bytes(lambda: table(indices).sum()) < indices.numel() * 256 * 4 / 4
    assert_close(table(indices), table.weight[indices].mean(1), rtol=1e-4, atol=1e-4)


def test_chunks_never_hold_all_the_logits():
    options = nn.LinearCrossEntropyOptions(batch_chunk_size=32)
    loss = nn.LinearCrossEntropyLoss(4, 2048, options=options)
    x, labels = minifw.randn(2048, 4), minifw.arange(2048)
    assert peak_bytes(lambda: loss(x, labels)) < 2048 * 2048 * 4 / 4


def test_adaptive_softmax_for_all_classes(torch):
    def program(fw):
        layer, x = fw.nn.AdaptiveLogSoftmaxWithLoss(8, 9, [2, 5], 2.0), 4 * fw.randn(20, 8)
        layer.reset_parameters()
        one = layer(x[0], fw.tensor(3))
        one.loss.backward()
        unused = [parameter.grad is None for parameter in layer.parameters()]
        return layer.log_prob(x), layer.predict(x), layer.predict(x[:0]), one.output, unused

    assert_agree(torch, program, 1e-5)


def test_adaptive_softmax_under_autocast():
    layer, x = nn.AdaptiveLogSoftmaxWithLoss(8, 9, [2, 5], 2.0), minifw.randn(9, 8)
    with minifw.autocast("cpu"):
        output = layer(x, minifw.arange(9)).output
    assert_close(output, layer.log_prob(x).diagonal(), rtol=0, atol=0.02)


def test_the_layers_print_as_in_pytorch(torch):
    def program(fw):
        nn = fw.nn
        return repr([
            nn.Hardshrink(), nn.Softshrink(0.2), nn.RReLU(), nn.Softmax2d(), nn.AlphaDropout(),
            nn.LPPool2d(2, 3), nn.MaxUnpool1d(2), nn.MaxUnpool3d(2, 1), nn.ChannelShuffle(2),
            nn.FractionalMaxPool2d(2, 3), nn.LocalResponseNorm(2), nn.UpsamplingNearest2d(3),
            nn.UpsamplingBilinear2d(scale_factor=2), nn.CTCLoss(), nn.GaussianNLLLoss(),
            nn.EmbeddingBag(5, 3, 2, sparse=True, padding_idx=-1), nn.LinearCrossEntropyLoss(4, 3),
            nn.modules.adaptive.AdaptiveLogSoftmaxWithLoss(8, 9, [2]),
            nn.modules.channelshuffle.ChannelShuffle(1),
        ])  # fmt: skip

    assert_agree(torch, program)
