"""Errors and special values of normalisation, attention, resizing, dropout and the losses."""

import math

import pytest

import minifw as fw
from minifw.nn import functional as F
from minifw.testing import assert_close

attend = F.scaled_dot_product_attention
ones = fw.ones

# fmt: off
REFUSALS = [
    (r"layer_norm.*\[2\].*\[2, 3\]", lambda: F.layer_norm(ones(2, 3), [2])),
    (r"layer_norm.*weight.*\[1\]", lambda: F.layer_norm(ones(2, 3), [3], ones(1))),
    ("layer_norm.*same dtype", lambda: F.layer_norm(ones(2, 3), [3], ones(3).double())),
    (r"rms_norm.*\[\]", lambda: F.rms_norm(ones(2, 3), [])),
    (r"group_norm.*2 groups.*\[2, 3\]", lambda: F.group_norm(ones(2, 3), 2)),
    ("instance_norm.*1 spatial", lambda: F.instance_norm(ones(2, 3, 1))),
    ("instance_norm.*running", lambda: F.instance_norm(ones(2, 3, 2), use_input_stats=False)),
    (r"cosine_similarity.*\[2\] and \[3\]", lambda: F.cosine_similarity(ones(2), ones(3), 0)),
    (r"attention.*key \[2, 4\]", lambda: attend(ones(2, 3), ones(2, 4), ones(2, 4))),
    ("attention.*enable_gqa", lambda: attend(ones(4, 1, 1), ones(2, 1, 1), ones(2, 1, 1))),
    ("attention.*divide", lambda: attend(ones(3, 1, 1), *ones(2, 2, 1, 1), enable_gqa=True)),
    (r"attention.*attn_mask \[3\]", lambda: attend(*ones(3, 2, 2), ones(3))),
    ("attention.*int64", lambda: attend(*ones(3, 2, 2), ones(2).long())),
    ("interpolate.*either", lambda: F.interpolate(ones(1, 1, 2))),
    (r"interpolate.*\[2\] to \[0\]", lambda: F.interpolate(ones(1, 1, 2), scale_factor=0.1)),
    (r"interpolate.*\[1, 1, 2\]", lambda: F.interpolate(ones(1, 1, 2), 3, mode="bilinear")),
    ("interpolate.*align_corners", lambda: F.interpolate(ones(1, 1, 2), 3, align_corners=True)),
    ("interpolate.*antialias", lambda: F.interpolate(ones(1, 1, 2), 3, antialias=True)),
    ("dropout2d.*1.5", lambda: F.dropout2d(ones(1, 1, 2, 2), 1.5)),
    (r"dropout1d.*\[3\]", lambda: F.dropout1d(ones(3))),
    ("entropy.*input should be between", lambda: F.binary_cross_entropy(ones(2) * 2, ones(2))),
    (r"logits.*\[2, 1\]", lambda: F.binary_cross_entropy_with_logits(ones(2), ones(2, 1))),
    (r"entropy.*weight \[2, 2\]", lambda: F.binary_cross_entropy(ones(2), ones(2), ones(2, 2))),
    ("huber_loss.*delta", lambda: F.huber_loss(ones(2), ones(2), delta=0)),
    ("smooth_l1_loss.*-1", lambda: F.smooth_l1_loss(ones(2), ones(2), beta=-1)),
    ("ranking.*dimensions", lambda: F.margin_ranking_loss(ones(2), ones(2), ones(2, 1))),
    ("batchmean", lambda: F.l1_loss(ones(2), ones(2), reduction="batchmean")),
]
# fmt: on


@pytest.mark.parametrize(("message", "call"), REFUSALS, ids=[message for message, _ in REFUSALS])
def test_bad_arguments_are_refused(message, call):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("mask", [[[True], [False]], [[0.0], [-math.inf]]])
def test_a_query_that_sees_no_key_gives_zeros_and_finite_gradients(mask):
    x = fw.tensor([[1.0, 2.0], [3.0, 5.0]], requires_grad=True)
    output = attend(x, x, x, fw.tensor(mask))
    (grad,) = fw.autograd.grad(output[1].sum(), x)
    assert output[1].tolist() == [0, 0]
    assert grad.tolist() == [[0, 0], [0, 0]]


def test_attention_drops_weights():
    q, values = ones(4, 2), fw.eye(4)
    fw.manual_seed(0)
    expected = F.dropout(ones(4, 4) / 4, 0.5)
    fw.manual_seed(0)
    assert_close(attend(q, q, values, dropout_p=0.5), expected)


def test_instance_norm_tracks_the_mean_of_the_samples_moments():
    mean, var = fw.zeros(1), ones(1)
    F.instance_norm(fw.tensor([[[0.0, 2.0]], [[1.0, 5.0]]]), mean, var, momentum=0.5)
    assert (mean.item(), var.item()) == (1, 3)


def test_layer_norm_is_accurate_far_from_zero():
    x = fw.arange(64.0)
    assert_close(F.layer_norm(x + 1e6, [64]), F.layer_norm(x, [64]))


@pytest.mark.parametrize(
    ("drop", "shape", "axes"),
    [
        (F.dropout1d, (4, 8, 3), 2),
        (F.dropout1d, (32, 3), 1),
        (F.dropout2d, (4, 8, 3, 2), 2),
        (F.dropout3d, (4, 8, 2, 2, 2), 2),
        (F.dropout3d, (32, 2, 2, 2), 1),
    ],
)
def test_channels_are_dropped_whole(drop, shape, axes):
    fw.manual_seed(0)
    expected = fw.dropout(ones(32), 0.5, True)
    fw.manual_seed(0)
    channels = drop(ones(shape)).flatten(axes).flatten(0, axes - 1)
    assert set(expected.tolist()) == {0, 2}
    assert fw.equal(channels, expected[:, None].expand_as(channels))


def test_a_confident_mistake_has_a_finite_cross_entropy():
    p = fw.tensor([0.0, 1.0, 1.0], requires_grad=True)
    losses = F.binary_cross_entropy(p, fw.tensor([1.0, 0.0, 1.0]), reduction="none")
    losses.sum().backward()
    assert losses.tolist() == [100, 100, 0]
    assert_close(p.grad, fw.tensor([-1e12, 1e12, 0]))


def test_extreme_logits_keep_their_small_losses():
    x = fw.tensor([-30.0, 1e4], requires_grad=True)
    losses = F.binary_cross_entropy_with_logits(x, fw.zeros(2), reduction="none")
    losses.sum().backward()
    assert losses.tolist() == pytest.approx([math.exp(-30), 1e4], rel=1e-5, abs=0)
    assert x.grad.tolist() == pytest.approx([math.exp(-30), 1], rel=1e-5, abs=0)


def test_an_impossible_class_adds_nothing_to_the_divergence():
    assert F.kl_div(fw.tensor([-1.0, -2.0]), fw.tensor([0.0, 1.0]), reduction="sum").item() == 2


def test_a_zero_vector_has_no_direction():
    x = fw.zeros(1, 2, requires_grad=True)
    cosine = F.cosine_similarity(x, ones(1, 2))
    (cosine + F.normalize(x)).sum().backward()
    assert cosine.item() == 0
    assert x.grad.isfinite().all()


def test_resizing_keeps_an_infinity_local():
    x = fw.tensor([[[math.inf, 1.0, 1.0, 1.0]]])
    assert F.interpolate(x, 8, mode="linear")[0, 0].tolist() == [math.inf] * 3 + [1] * 5


def test_resizing_copies_and_keeps_the_memory_format():
    x = ones(1, 2, 3, 3).contiguous(memory_format=fw.channels_last)
    for size in (3, 5):
        resized = F.interpolate(x, size).zero_()
        assert resized.is_contiguous(memory_format=fw.channels_last)
    assert x.all()


@pytest.mark.parametrize(
    ("mode", "expected"), [("nearest", [0, 0, 255, 255]), ("bicubic", [0, 58, 197, 255])]
)
def test_bytes_are_resized_without_wrapping_round(mode, expected):
    resized = F.interpolate(fw.tensor([[[[0, 255]]]], dtype=fw.uint8), (1, 4), mode=mode)
    assert (resized.dtype, resized.flatten().tolist()) == (fw.uint8, expected)


def test_an_ignored_label_gets_no_gradient_even_from_one_that_is_not_finite(kernel_set):
    x = fw.zeros(2, 2, requires_grad=True)
    losses = F.cross_entropy(x, fw.tensor([0, -100]), reduction="none")
    losses.backward(fw.tensor([1, float("nan")]))
    assert x.grad.tolist() == [[-0.5, 0.5], [0, 0]]
