"""Looking up rows by number."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minifw.autograd.grad_mode import no_grad
from minifw.autograd.graph import AccumulateGrad, Node, Value, as_tensor, widen
from minifw.autograd.op import LinearOp
from minifw.autograd.scatter import Scatter
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import ANY, FLOATS
from minifw.core.slips import warn
from minifw.ops.array.creation import arange
from minifw.ops.array.joining import cat
from minifw.ops.array.scattering import GroupExtreme, group_sizes
from minifw.ops.array.sparse import SelectedRows
from minifw.ops.base.arguments import array_of, check_choice, check_same_dtype, floating
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import choose
from minifw.ops.base.value_checks import in_range, require
from minifw.ops.linalg.sparse_products import WeightedRows
from minifw.ops.reduce.searching import searchsorted
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class RowScatter(Scatter):
    """A gradient that reaches a leaf as `SelectedRows`, if the leaf gets no other kind."""

    __slots__ = ()

    @staticmethod
    def combine(node: Node, dense: Value | None, parts: list[Scatter]) -> Value:
        all_sparse = dense is None and all(isinstance(part, RowScatter) for part in parts)
        if not (all_sparse and isinstance(node, AccumulateGrad)):
            return Scatter.combine(node, dense, parts)
        rows = cat([as_tensor(part.index[0]).reshape(-1) for part in parts])
        values = cat([as_tensor(part.values)[None].flatten(0, -2) for part in parts])
        return SelectedRows(rows, values, node.shape[0])


class Embedding(LinearOp):
    takes_any_dtype = True

    def forward(
        self, weight: Array, rows: Array, padding: int | None, counts: Any, sparse: bool
    ) -> Array:
        return kernels.take_rows(weight, rows)

    def backward(
        self, grad: Value, rows: Value, padding: int | None, counts: Value, sparse: bool
    ) -> Value:
        if padding is not None:
            grad = choose((rows == padding)[..., None], 0, grad)
        if counts is not None:
            grad = grad / counts
        return (RowScatter if sparse else Scatter)((rows,), grad)


def _check_integers(op: str, input: Tensor, *allowed: dtypes.dtype) -> None:
    if array_of(op, input).dtype not in [dtype._numpy for dtype in allowed]:
        names = " or ".join(dtype._name for dtype in allowed)
        raise RuntimeError(f"{op}: the indices must be {names}, but are {input.dtype._name}")


def _rows_to_read(
    op: str,
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
) -> Tensor:
    """The input, checked. The rows that it names are scaled down to `max_norm`, in place."""
    _check_integers(op, input, dtypes.int64, dtypes.int32)
    if array_of(op, weight).ndim != 2:
        raise RuntimeError(f"{op}: the weight must be 2-D, but is {list(weight.shape)}")
    height = len(weight)
    if padding_idx is not None and not -height <= padding_idx < height:
        raise IndexError(f"{op}: padding_idx {padding_idx} is not among {height} rows")
    rows = in_range(input, 0, height, f"{op}: index {{}} is out of bounds for {height} rows")
    if max_norm is not None:
        with no_grad():
            read = weight[rows]
            norms = read.norm(norm_type, -1, keepdim=True)
            weight[rows] = read.where(norms <= max_norm, read * (max_norm / (norms + 1e-7)))
    return rows


@op(ANY, home="F")
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. Row `padding_idx` gets no gradient.

    Rows that are read are first scaled down, in place, to a norm of at most `max_norm`. With
    `sparse`, the weight's `.grad` is a `SelectedRows`, whatever the table's height.
    """
    rows = _rows_to_read("embedding", input, weight, padding_idx, max_norm, norm_type)
    height = len(weight)
    counts = None
    if scale_grad_by_freq:
        counts = group_sizes(rows, height)[rows][..., None].to(weight.dtype)
    padding = None if padding_idx is None else padding_idx % height
    return Embedding.apply(weight, rows, padding, counts, sparse)


def _bags(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """The bag that each index is in, and the number of bags. One that is in none gets that."""
    op = "embedding_bag"
    if input.ndim != (2 if offsets is None else 1):
        raise ValueError(
            f"{op}: needs a 2-D input without offsets, or a 1-D one with them, but got "
            f"{list(input.shape)} {'without' if offsets is None else 'with'}"
        )
    places = arange(input.numel(), device=input.device)
    if offsets is None:
        return places // max(input.shape[1], 1), len(input)
    _check_integers(op, offsets, dtypes.int64, dtypes.int32)
    if offsets.ndim != 1 or len(offsets) < include_last_offset:
        raise ValueError(f"{op}: offsets must be a vector of starts, but is {list(offsets.shape)}")
    rising = (offsets <= len(input)) & (offsets >= cat([offsets[:1], offsets[:-1]]))
    require(rising & (offsets[:1] == 0), f"{op}: offsets must rise from 0 to {len(input)} at most")
    bags = searchsorted(offsets.long(), places, right=True) - 1
    return bags.clamp_min(0), len(offsets) - include_last_offset


def _maxima(vectors: Tensor, bags: Tensor, count: int) -> Tensor:
    width = vectors.shape[1]
    groups = bags[:, None] * width + arange(width, device=bags.device)
    maxima = GroupExtreme.apply(widen(vectors).flatten(), groups.flatten(), count * width, True)
    return maxima.reshape(count, width)


@op(FLOATS, home="F")
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or max of the rows of `weight` in each bag. An empty bag gives zeros.

    The bags are the rows of a 2-D input, or the runs of a 1-D one that start at `offsets`, of which
    the last is an end if `include_last_offset`. `padding_idx` counts as absent. A sum may be
    weighted by `per_sample_weights`. The other arguments are those of `embedding`.
    """
    op, shares = "embedding_bag", per_sample_weights
    if arrays.is_float(array_of(op, input)) and not arrays.is_float(array_of(op, weight)):
        warn(f"{op}: the input comes first now, and then the weight; swap the two")
        input, weight = weight, input
    check_choice(op, "mode", mode, ("sum", "mean", "max"), ValueError)
    check_same_dtype(op, weight=floating(op, weight), per_sample_weights=shares)
    if shares is not None and (mode != "sum" or shares.shape != array_of(op, input).shape):
        raise (ValueError if mode == "sum" else NotImplementedError)(
            f"{op}: per_sample_weights needs mode 'sum' and the input's shape {list(input.shape)}, "
            f"but got {mode!r} and {list(shares.shape)}"
        )
    rows = _rows_to_read(op, input, weight, padding_idx, max_norm, norm_type).flatten()
    bags, count = _bags(input, offsets, include_last_offset)
    if padding_idx is not None:  # it goes into one more bag, which is then dropped
        bags = bags.masked_fill(rows == padding_idx % len(weight), count)
    table = weight
    if sparse or scale_grad_by_freq or mode == "max":  # each needs a row for each index
        table = embedding(rows, weight, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)
        rows = arange(len(rows), device=rows.device)
    if mode == "max":
        return cast(_maxima(table, bags, count + 1)[:count], weight.dtype)
    shares = widen(weight.new_ones(len(rows)) if shares is None else shares.flatten())
    result = WeightedRows.apply(table, shares, rows, bags, count + 1)
    if mode == "mean":
        result = result / group_sizes(bags, count + 1).clamp_min(1)[:, None]
    return cast(result[:count], weight.dtype)


@op(home="F")
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """For each label, an int64 vector with a one at that place. -1 classes means enough for all."""
    _check_integers("one_hot", tensor, dtypes.int64)
    if num_classes == -1:
        if not tensor.numel():
            raise RuntimeError("one_hot: cannot infer the number of classes from an empty tensor")
        num_classes = max(int(tensor.max()) + 1, 1)
    try:
        complaint = f"one_hot: label {{}} is out of bounds for {num_classes} classes"
        labels = in_range(tensor, 0, num_classes, complaint)
    except IndexError as error:  # PyTorch's type for it
        raise RuntimeError(*error.args) from None
    return (labels[..., None] == arange(num_classes, device=tensor.device)).long()


@op(name="embedding")
def plain_embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`nn.functional.embedding` with the weight first. A negative `padding_idx` means none."""
    padding = None if padding_idx < 0 else padding_idx
    return embedding(indices, weight, padding, None, 2.0, scale_grad_by_freq, sparse)
