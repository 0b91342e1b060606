"""Looking up rows by number."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minifw.autograd.grad_mode import no_grad
from minifw.autograd.graph import AccumulateGrad, Node, Value, as_tensor
from minifw.autograd.op import LinearOp
from minifw.autograd.scatter import Scatter
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import ANY, COMPLEX
from minifw.ops.array.creation import arange
from minifw.ops.array.joining import cat
from minifw.ops.array.sparse import SelectedRows
from minifw.ops.base.arguments import array_of
from minifw.ops.base.elementwise import choose
from minifw.ops.base.value_checks import in_range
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


@op(ANY + COMPLEX, home="F")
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
    _check_integers("embedding", input, dtypes.int64, dtypes.int32)
    if array_of("embedding", weight).ndim != 2:
        raise RuntimeError(f"embedding: the weight must be 2-D, but is {list(weight.shape)}")
    height = len(weight)
    if padding_idx is not None and not -height <= padding_idx < height:
        raise IndexError(f"embedding: padding_idx {padding_idx} is not among {height} rows")
    rows = in_range(input, 0, height, f"embedding: index {{}} is out of bounds for {height} rows")
    if max_norm is not None:
        with no_grad():
            read = weight[rows]
            norms = read.norm(norm_type, -1, keepdim=True)
            weight[rows] = read.where(norms <= max_norm, read * (max_norm / (norms + 1e-7)))
    counts = None
    if scale_grad_by_freq:
        tally = rows.new_zeros(height)._add_at((rows,), rows.new_ones(rows.shape))
        counts = tally[rows][..., None].to(weight.dtype)
    padding = None if padding_idx is None else padding_idx % height
    return Embedding.apply(weight, rows, padding, counts, sparse)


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
