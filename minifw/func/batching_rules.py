"""How an op runs on all the examples of a vmap at once. One without a rule loops over them.

A rule gets the level, the op and the arguments as the examples have them. It gives the wholes of
the results, which have the examples along axis 0.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd import views
from minifw.autograd.graph import is_tensor
from minifw.autograd.op import Op
from minifw.backends import arrays
from minifw.core.layout import RANKS, contiguous_format
from minifw.ops.array.indexing import ALL, Index, steps
from minifw.ops.array.joining import stack
from minifw.ops.base.aliasing import Alias, BatchedLike, Unbatched, without_node
from minifw.ops.base.elementwise import Elementwise
from minifw.ops.base.writing import write
from minifw.ops.linalg.products import Mm

if TYPE_CHECKING:
    from minifw._tensor import Tensor
    from minifw.func.batching import Batching

_Rule = Callable[..., Any]
_RULES: dict[str, _Rule] = {}  # by the op's name, so that no family has to be loaded for it


def _rule_of(names: str) -> Callable[[_Rule], _Rule]:
    def enter(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return enter


def _parameters(op: type[Op]) -> Sequence[str]:
    code = op.forward.__code__
    return code.co_varnames[1 : code.co_argcount]


def stream_of(op: type[Op], args: Sequence[Any]) -> Any:
    """The stream that a call draws from, if any."""
    return args[_parameters(op).index("stream")] if op.draws else None


def apply(level: Batching, op: type[Op], args: Sequence[Any]) -> Sequence[Any]:
    """The wholes of an op's results."""
    if op.size_from_values and (op.name != "masked" or level.owns(args[1])):
        raise RuntimeError(
            f"vmap: {op.name} takes the size of its result from values, which differ among the "
            "examples; so do unique and indexing by a mask. Use where(), or multiply by the mask"
        )
    if op.writes and not all(
        _is_each_ones_own(level, target) for target in op.targets(tuple(args))
    ):
        raise Unbatched(
            level,
            "vmap: values that differ among the examples cannot be written into a tensor that "
            "they share; make it with new_zeros or zeros_like of a tensor that is mapped over, or "
            "use an op that is not in place. Batch norm in training writes its running statistics",
        )
    rule = _RULES.get(op.name, _aligned if issubclass(op, Elementwise) else _loop)
    results = rule(level, op, *args)
    return results if isinstance(results, (tuple, list)) else (results,)


def _is_each_ones_own(level: Batching, tensor: Tensor) -> bool:
    if not level.owns(tensor):
        return False
    return level.size == 1 or not tensor._array.size or level.whole(tensor)._array.strides[0] != 0


def _loop(level: Batching, op: type[Op], *args: Any) -> Any:
    if op.may_alias:
        raise NotImplementedError(f"vmap: cannot make the view {op.name} for each example")
    columns = [level.whole(x).unbind() if level.owns(x) else [x] * level.size for x in args]
    stream = stream_of(op, args)
    start = stream.get_state() if stream and level.randomness == "same" else None
    rows = []
    for example in zip(*columns, strict=True):
        if stream and start:
            stream.set_state(start)
        result = op.apply(*example)
        rows.append(result if type(result) is tuple else (result,))
        for target in op.targets(example):
            views.mark_written(op.name, target)
    return [stack(parts) if is_tensor(parts[0]) else parts[0] for parts in zip(*rows, strict=True)]


def _of_rank(level: Batching, value: Any, rank: int) -> Any:
    """The whole of a batched operand, with axes of size 1 so that each example has that many."""
    if not level.owns(value):
        return value
    whole = level.whole(value)
    return whole if value.ndim >= rank else whole[:, *[None] * (rank - value.ndim)]


@_rule_of("complex conj to_copy move _divide in_range detach alias huber binary_cross_entropy")
@_rule_of("view_as_real view_as_complex reinterpret sliding_windows diagonal")
@_rule_of("solve solve_triangular cholesky cholesky_solve inverse det cofactors slogdet")
@_rule_of("eigh eigenvalues eig svd singular_values qr lu")
def _aligned(level: Batching, op: type[Op], *args: Any) -> Any:
    """For an op that broadcasts the leading axes, and pays no heed to their number."""
    rank = max([x._array.ndim for x in args if is_tensor(x)])
    return op.apply(*[_of_rank(level, x, rank) for x in args])


@_rule_of("computed")
def _computed(level: Batching, op: type[Op], function: Any, *args: Any) -> Any:
    # The tape tells where a complex view lies by the address of its pairs, which a loop would copy.
    return (_aligned if function is arrays.as_pairs else _loop)(level, op, function, *args)


@_rule_of("random_draw")
def _draw(level: Batching, op: type[Op], blank: Tensor, *args: Any) -> Any:
    if not level.owns(blank):  # before anything is drawn, as the op will be given another try
        raise Unbatched(level, "vmap: a tensor that the examples share cannot get different draws")
    whole = level.whole(blank)
    if level.randomness == "same":
        return op.apply(whole[0], *args).expand(whole.shape)
    return op.apply(whole, *args)


def _next_axis(axis: int) -> int:
    return axis + (axis >= 0)


# What an argument of that name becomes, for that many examples.
_SHIFTS: dict[str, Callable[[Any, int], Any]] = {
    **dict.fromkeys(("axis", "first", "second"), lambda axis, size: _next_axis(axis)),
    "axes": lambda axes, size: tuple(map(_next_axis, axes)),
    **dict.fromkeys(("index", "interior"), lambda index, size: (ALL, *index)),
    "shape": lambda shape, size: (size, *shape),
}


@_rule_of("view slice constant_pad cat stack sum mean center var std amax amin any_or_all")
@_rule_of("sum_of_powers cumsum cumprod prod logcumsumexp recurrence resample fft rfft irfft")
@_rule_of("softmax log_softmax masked_softmax argsort")
def _shifted(level: Batching, op: type[Op], *args: Any) -> Any:
    """For an op that names its axes: each is one further on."""
    names = _parameters(op)
    if "axis" in names and op.name != "stack" and not next(filter(is_tensor, args)).ndim:
        return _loop(level, op, *args)  # axis 0 of a 0-d tensor is no axis of its whole
    settings = {
        k: _SHIFTS[name](args[k], level.size) for k, name in enumerate(names) if name in _SHIFTS
    }
    return op.apply(
        *[level.whole(x) if is_tensor(x) else settings.get(k, x) for k, x in enumerate(args)]
    )


@_rule_of("arg_extreme")
def _arg_extreme(
    level: Batching, op: type[Op], x: Tensor, method: str, axis: Any, keep: bool
) -> Any:
    return (_loop if axis is None else _shifted)(level, op, x, method, axis, keep)


@_rule_of("select")
def _select(level: Batching, op: type[Op], x: Tensor, axis: int, index: Tensor) -> Any:
    view, position = op.apply(level.whole(x), axis + 1, index)
    return view, level.whole(position)


@_rule_of("transpose")
def _transpose(level: Batching, op: type[Op], x: Tensor, *axes: int) -> Any:
    if x.ndim < 2:
        return Alias.apply(level.whole(x))
    return _shifted(level, op, x, *axes)


@_rule_of("permute")
def _permute(level: Batching, op: type[Op], x: Tensor, axes: Sequence[int]) -> Any:
    return op.apply(level.whole(x), (0, *map(_next_axis, axes)))


@_rule_of("expand")
def _expand(level: Batching, op: type[Op], x: Tensor, shape: Sequence[int]) -> Any:
    return op.apply(_of_rank(level, x, len(shape)), (level.size, *shape))


@_rule_of("as_strided")
def _as_strided(level: Batching, op: type[Op], x: Tensor, source: Any, target: Any) -> Any:
    whole = level.whole(x)
    shape, strides = (level.size, *target.shape), (whole.stride(0), *target.strides)
    if target.offset < source.offset or target.end > source.end:
        raise RuntimeError("vmap: as_strided reaches beyond the example, into the memory of others")
    return whole.as_strided(shape, strides, target.offset)


@_rule_of("clone")
def _clone(level: Batching, op: type[Op], x: Tensor, format: Any) -> Any:
    if format in RANKS:
        return op.apply(level.whole(x).flatten(0, 1), format).unflatten(0, (level.size, len(x)))
    # Examples that lie among each other would each keep gaps, which a tangent cannot follow.
    is_interleaved = 0 < level.whole(x).stride(0) < max(x.stride(), default=0)
    return op.apply(level.whole(x), contiguous_format if is_interleaved else format)


@_rule_of("batched_like")
def _batched_like(level: Batching, op: type[Op], x: Tensor, model: Tensor) -> Any:
    model = without_node(level.whole(model)) if level.owns(model) else model
    return BatchedLike.apply(level.whole(x), model)


@_rule_of("mm shared_mm")
def _product(
    level: Batching, op: type[Op], a: Tensor, b: Tensor, flip_a: bool, flip_b: bool
) -> Any:
    if level.owns(b) or b.ndim > 2 or flip_a:
        return _aligned(level, Mm, a, b, flip_a, flip_b)
    rows = (whole := level.whole(a)).flatten(0, -2)  # one large product
    return Mm.apply(rows, b, False, flip_b).unflatten(0, whole.shape[:-1])


@_rule_of("addmm")
def _linear(level: Batching, op: type[Op], x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if not level.owns(weight):
        if not level.owns(bias):
            return op.apply(level.whole(x), weight, bias)
        product = op.apply(level.whole(x), weight, None)
    else:
        rows = level.whole(x).reshape(level.size, x.shape[:-1].numel(), x.shape[-1])
        product = Mm.apply(rows, level.whole(weight), False, True)
        product = product.reshape(level.size, *x.shape[:-1], len(weight))
    return product if bias is None else product + _of_rank(level, bias, x.ndim)


@_rule_of("sum_pool spread max_pool adaptive_max_pool unpool repool image_to_columns")
@_rule_of("columns_to_image one_hot")
def _as_more_samples(level: Batching, op: type[Op], *args: Any, shared: int = 0) -> Any:
    """For an op whose axis 0 is a batch already. `shared` tensors after the first have none."""
    count, names = len(args[0]), _parameters(op)
    merged = [
        level.whole(x).flatten(0, 1) if is_tensor(x) and not 0 < k <= shared else x
        for k, x in enumerate(args)
    ]
    if "shape" in names:
        merged[names.index("shape")] = (level.size * count, *args[names.index("shape")][1:])
    results = op.apply(*merged)
    results = results if type(results) is tuple else (results,)
    return [y.unflatten(0, (level.size, count)) for y in results]


def _side_by_side(level: Batching, images: Tensor) -> Tensor:
    """The examples' channels one after another."""
    return level.whole(images).transpose(0, 1).flatten(1, 2)


def _apart(level: Batching, images: Tensor) -> Tensor:
    return images.unflatten(1, (level.size, images.shape[1] // level.size)).transpose(0, 1)


def _end_to_end(level: Batching, tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else level.whole(tensor).flatten(0, 1)


@_rule_of("convolution transposed_convolution")
def _convolution(
    level: Batching, op: type[Op], x: Tensor, weight: Any, bias: Any, *rest: Any
) -> Any:
    """Examples with weights of their own are the groups of one convolution."""
    if not (level.owns(weight) or level.owns(bias)):
        return _as_more_samples(level, op, x, weight, bias, *rest, shared=2)
    *shapes, window, groups = rest
    shapes = [(count, channels * level.size, *size) for count, channels, *size in shapes]
    operands = _side_by_side(level, x), _end_to_end(level, weight), _end_to_end(level, bias)
    return _apart(level, op.apply(*operands, *shapes, window, groups * level.size))


@_rule_of("weight_gradient")
def _weight_gradient(
    level: Batching, op: type[Op], y: Tensor, x: Tensor, window: Any, groups: int
) -> Any:
    joined = op.apply(_side_by_side(level, y), _side_by_side(level, x), window, groups * level.size)
    return joined.unflatten(0, (level.size, y.shape[1]))


@_rule_of("batch_norm")
def _batch_norm(level: Batching, op: type[Op], x: Tensor, *rest: Any) -> Any:
    per_channel = [_end_to_end(level, tensor) for tensor in rest[:4]]
    output, *moments = op.apply(_side_by_side(level, x), *per_channel, *rest[4:])
    return _apart(level, output), *(each.unflatten(0, (level.size, x.shape[1])) for each in moments)


@_rule_of("nll_loss")
def _nll_loss(level: Batching, op: type[Op], x: Tensor, target: Tensor, *settings: Any) -> Any:
    weight, ignore_index, reduction = settings
    if level.owns(weight):
        return _loop(level, op, x, target, *settings)
    flat = (_end_to_end(level, tensor) for tensor in (x, target))
    results = op.apply(*flat, weight, ignore_index, "none")
    losses, labels, shares = (y.unflatten(0, (level.size, len(x))) for y in results)
    if reduction != "mean":
        return losses if reduction == "none" else losses.sum(1), labels, shares
    total = shares.sum(1)
    means = (losses.sum(1, dtype=total.dtype) / total).to(x.dtype)
    return means, labels, (shares / total[:, None]).where(shares != 0, 0)


@_rule_of("embedding")
def _embedding(level: Batching, op: type[Op], weight: Tensor, rows: Tensor, *rest: Any) -> Any:
    if any(is_tensor(setting) for setting in rest) or (level.owns(weight) and rest[0] is not None):
        return _loop(level, op, weight, rows, *rest)
    if level.owns(weight):
        return _index(level, Index, weight, rows)
    return op.apply(weight, level.whole(rows), *rest)


def _positions(level: Batching, like: Tensor, index: Sequence[Any]) -> tuple[list[Any], Any]:
    """An index into wholes, by which the examples' axis and then the indexed ones come first.

    With it come the places of those indexed axes, and where an example's own selection has them.
    """
    axes = [axis for axis, item in enumerate(index) if is_tensor(item)]
    rank = max(index[axis].ndim for axis in axes)
    examples = steps(like, level.size).reshape(level.size, *[1] * rank)
    start = axes[0] if axes[-1] - axes[0] < len(axes) else 0  # as they are neighbours or not
    moves = [[1 + first + k for k in range(rank)] for first in (0, start)]
    return [examples, *(_of_rank(level, item, rank) for item in index)], moves


@_rule_of("index")
def _index(level: Batching, op: type[Op], x: Tensor, *index: Any) -> Any:
    positions, (front, own) = _positions(level, x, index)
    picked = op.apply(level.whole(x), *positions)
    return picked if front == own else picked.movedim(front, own).contiguous()


@_rule_of("masked")
def _masked(level: Batching, op: type[Op], x: Tensor, mask: Tensor) -> Any:
    return _index(level, Index, x, *mask.nonzero(as_tuple=True))


@_rule_of("assign add_at")
def _write(level: Batching, op: type[Op], target: Tensor, value: Any, *index: Any) -> Any:
    whole = level.whole(target)
    if not any(map(is_tensor, index)):
        rank = np.broadcast_to(0, target.shape)[index].ndim
        return write(op.name, op, whole, _of_rank(level, value, rank), ALL, *index)
    positions, (front, own) = _positions(level, target, index)
    if is_tensor(value):
        rank = target.ndim - sum(map(is_tensor, index)) + len(front)
        value = level.whole(value)[:, *[None] * (rank - value.ndim)].movedim(own, front)
    return write(op.name, op, whole, value, *positions)
