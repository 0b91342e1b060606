"""Errors, aliasing and special values of the shape and index ops."""

import math

import pytest

import minifw as fw
from minifw.nn import functional as F
from minifw_tests.comparing import DTYPES

on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
)


def grid():
    return fw.arange(6.0).reshape(2, 3)


def at(*positions):
    return fw.tensor(positions)


BAD_CALLS = [
    (lambda x: x.diagonal(0, 1, -1), RuntimeError, "diagonal: dims"),
    (lambda x: x[0].tril(), RuntimeError, r"tril: .*\[3\]"),
    (lambda x: x[None].trace(), RuntimeError, r"trace: .*\[1, 2, 3\]"),
    (lambda x: x.unfold(1, 4, 1), RuntimeError, "unfold: .*size 4"),
    (lambda x: x.roll((1, 2), 0), RuntimeError, r"roll: shifts \[1, 2\]"),
    (lambda x: x.rot90(1, (0, 0)), RuntimeError, "rot90: dims"),
    (lambda x: x.tensor_split(0), RuntimeError, "tensor_split: .*0"),
    (lambda x: fw.meshgrid(x[0], x[0].long()), RuntimeError, "meshgrid: .*int64"),
    (lambda x: fw.broadcast_tensors(x, x.T), RuntimeError, r"broadcast_tensors: .*\[3, 2\]"),
    (lambda x: F.pad(x, (-2, -2)), RuntimeError, "pad: .*crops"),
    (lambda x: F.pad(x, (3, 0), "reflect"), RuntimeError, "pad: reflect padding of 3"),
    (lambda x: F.pad(x.char(), (1, 0), value=300), RuntimeError, "pad: 300"),
    (lambda x: F.pixel_shuffle(x[None], 2), RuntimeError, "pixel_shuffle: 1 channels"),
    (lambda x: F.pixel_unshuffle(x[None], 2), RuntimeError, "pixel_unshuffle: size 2x3"),
    (lambda x: x.take(at(6)), IndexError, "take: index 6"),
    (lambda x: x.masked_select(x), RuntimeError, "masked_select: the mask must be bool"),
    (lambda x: x.masked_scatter(x > 1, x[0]), RuntimeError, "masked_scatter: .* 3 of the source"),
    (lambda x: x.repeat_interleave(at(1, -1), 0), RuntimeError, "repeat_interleave: .*negative"),
    (lambda x: x.repeat_interleave(at(1, 2), 0, output_size=4), RuntimeError, "add up to 4"),
    (lambda x: x.scatter_(1, at([-1]), 0.0), RuntimeError, "scatter: index -1"),
    (lambda x: x.scatter_add_(1, at([0]), x.double()), RuntimeError, "scatter_add: .*float64"),
    (lambda x: x.scatter_reduce_(1, at([0]), x, "max"), RuntimeError, "not 'max'"),
    (lambda x: x.index_add_(0, at(0), x), RuntimeError, r"index_add: .*shape \[1, 3\]"),
    (lambda x: x.index_copy_(0, at(0, 2), x), IndexError, "index_copy: index 2"),
    (lambda x: x.index_put_((at(0),), x[0, :2], True), RuntimeError, r"shape \[2\] .*\[1, 3\]"),
    (lambda x: x[:1].expand(2, 3).index_add_(0, at(0, 1), x), RuntimeError, "single memory"),
    (lambda x: x.requires_grad_().t_(), RuntimeError, "t_: a leaf"),
]


@pytest.mark.parametrize(("call", "error", "text"), BAD_CALLS)
def test_a_bad_call_is_named_and_changes_nothing(call, error, text):
    x = grid()
    with pytest.raises(error, match=text):
        call(x)
    assert x.tolist() == grid().tolist()


def test_a_diagonal_is_a_writable_view():
    weights = fw.tensor([2.0, 3.0], requires_grad=True)
    x = grid()
    x.diagonal(1).mul_(weights)
    x.sum().backward()
    assert x.tolist() == [[0, 2, 2], [3, 4, 15]]
    assert weights.grad.tolist() == [1, 5]


@on_each_device
def test_overlapping_windows_refuse_a_recorded_write(device):
    x = fw.ones(4, device=device, requires_grad=True).clone()
    with pytest.raises(RuntimeError, match="clone it first"):
        x.unfold(0, 2, 1).mul_(2)
    x.unfold(0, 2, 2)[1].mul_(2)
    assert x.tolist() == [1, 1, 2, 2]


def test_overlapping_windows_are_read_only_and_follow_their_base():
    x = fw.zeros(3)
    windows = x.unfold(0, 2, 1)
    with pytest.raises(RuntimeError, match="read-only"):
        windows.add_(1)
    x[1] = 5
    assert windows.tolist() == [[0, 5], [5, 0]]


@pytest.mark.parametrize("recorded", [True, False])
def test_transposing_a_base_in_place_keeps_its_views_right(recorded):
    leaf = grid().requires_grad_()
    x = leaf * 1
    row, squares = x[1], x * x
    with fw.set_grad_enabled(recorded):
        assert x.t_().unsqueeze_(0).shape == (1, 3, 2)
    row.mul_(2)
    ((x[0] * fw.tensor([1.0, 10.0])).sum() + row.sum()).backward()
    assert leaf.grad.tolist() == [[1, 1, 1], [22, 22, 22]]
    assert squares.shape == (2, 3)


def test_reshaping_a_view_in_place_leaves_its_base_alone():
    leaf = grid().requires_grad_()
    x = leaf * 1
    column = x[:, 1:2].squeeze_(1)
    column.mul_(fw.tensor([2.0, 3.0]))
    x.sum().backward()
    assert (x.shape, column.shape) == ((2, 3), (2,))
    assert leaf.grad.tolist() == [[1, 2, 1], [1, 3, 1]]


def test_a_leaf_transposed_in_place_takes_its_gradient_along():
    leaf = grid().requires_grad_()
    (leaf * grid()).sum().backward()
    with fw.no_grad():
        leaf.transpose_(0, 1)
    leaf.sum().backward()
    assert leaf.grad.tolist() == (grid().T + 1).tolist()


@on_each_device
def test_a_source_may_overlap_its_target(device):
    x = fw.arange(4.0, device=device)
    assert x.index_add_(0, at(1, 2, 3), x[:3]).tolist() == [0, 1, 3, 5]


@on_each_device
@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_accumulates_and_rounds_once(name, device):
    dtype = getattr(fw, name)
    ones = fw.ones(2100, dtype=dtype, device=device)
    total = ones.new_zeros(2).index_add_(0, fw.ones(2100, dtype=fw.int64), ones)
    assert total.tolist() == at(0, 2100).to(dtype).tolist()


@on_each_device
@pytest.mark.parametrize("reduce", ["amax", "amin"])
def test_an_extreme_is_nan_if_any_member_is(reduce, device):
    src = fw.tensor([1, math.nan, 2, 3], device=device)
    result = src.new_zeros(2).scatter_reduce(0, at(0, 0, 0, 1), src, reduce, include_self=False)
    assert result.isnan().tolist() == [True, False]


@pytest.mark.parametrize(
    ("reduce", "values", "expected"),
    [
        ("prod", [0, 2, 3], [6, 0, 0]),
        ("prod", [0, 0, 3], [0, 0, 0]),
        ("amax", [1, 0, 1], [0.5, 0, 0.5]),
    ],
)
def test_gradients_at_zeros_and_ties(reduce, values, expected):
    src = fw.tensor(values, dtype=fw.float32, requires_grad=True)
    fw.ones(1).scatter_reduce(0, at(0, 0, 0), src, reduce, include_self=False).backward()
    assert src.grad.tolist() == expected


def test_triangles_drop_what_is_not_finite():
    assert fw.full((2, 2), math.nan).tril_(-1).triu_().tolist() == [[0, 0], [0, 0]]


def test_image_ops_keep_channels_last():
    x = fw.ones(1, 8, 2, 2).contiguous(memory_format=fw.channels_last)
    for result in (F.pad(x, (1, 1)), F.pad(x, (1, 1, 1, 1), "reflect"), F.pixel_shuffle(x, 2)):
        assert result.is_contiguous(memory_format=fw.channels_last)


@pytest.mark.cuda
def test_overlapping_windows_refuse_writes_on_a_gpu_too():
    x = fw.ones(2, 6, device="cuda")
    with pytest.raises(RuntimeError, match="share memory"):
        x.unfold(1, 3, 2).mul_(2)
    assert x.unfold(1, 2, 3).mul_(2).sum() == 16


def test_swapping_in_place_takes_the_names_of_the_plain_form():
    assert fw.ones(2, 3).swapdims_(dim0=0, dim1=1).shape == (3, 2)
    assert fw.ones(2, 3).swapaxes_(axis0=0, axis1=1).shape == (3, 2)


@pytest.mark.parametrize(
    ("method", "keyword"),
    [("expand", "size"), ("view", "size"), ("sum_to_size", "size"), ("repeat", "repeats")],
)
def test_sizes_may_be_given_by_name_but_not_twice(method, keyword):
    call = getattr(grid(), method)
    assert call(**{keyword: (2, 3)}).equal(call(2, 3))
    with pytest.raises(TypeError, match="expected integers"):
        call(1, **{keyword: (2, 3)})
