"""Calls that all ranks of a group make together. They write into their tensors, unseen by autograd.

`src` and `dst` are numbers in the job, and `group_src` and `group_dst` numbers in the group.
"""

from __future__ import annotations

import enum
import pickle
from collections.abc import Sequence
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd.graph import computed, widen
from minifw.backends.cuda import runtime
from minifw.core import devices, dtypes
from minifw.distributed.membership import ProcessGroup, for_members, world
from minifw.distributed.ordering import from_keys, to_keys
from minifw.distributed.point_to_point import OWN_TAG, Transfer
from minifw.distributed.sending import Receive, Send, packed, unpack
from minifw.ops.array.sparse import SelectedRows
from minifw.ops.base.arguments import array_of

_Group = ProcessGroup | None


class ReduceOp(enum.Enum):
    """How the ranks' values are combined. For booleans, a sum is `or` and a product is `and`.

    A NaN on any rank is the result of `MIN` and of `MAX`.
    """

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]

# The others are the bitwise ones.
_DEFINED_FOR = {
    **dict.fromkeys(("SUM", "PRODUCT"), dtypes.ANY),
    **dict.fromkeys(("MIN", "MAX"), dtypes.REAL),
    "AVG": dtypes.NUMBERS + dtypes.COMPLEX,
}


class Work:
    """What a call with `async_op=True` returns. The call has done its work by then."""

    def wait(self, timeout: Any = None) -> bool:
        """Returns at once."""
        return True

    def is_completed(self) -> bool:
        """Always true."""
        return True


def _collective(
    kind: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    group: _Group,
    async_op: bool,
    op: ReduceOp | None = None,
    root: int | None = None,
) -> Work | None:
    """The elements of the inputs, one after another, go in, and those of the outputs come out."""
    ranks, values = world(kind, group), packed(kind, inputs)
    _check(kind, values, [*inputs, *outputs], op)
    receives = root is None or (root == ranks.rank()) == (kind == "reduce")
    counts = [tensor.numel() for tensor in outputs]
    many = ranks.size()
    sent, received = {"all_gather": (many, 1), "reduce_scatter": (1, many)}.get(kind, (1, 1))
    if values.numel() * sent != sum(counts) * received:
        raise ValueError(
            f"{kind}: among {many} ranks, {values.numel()} elements of input do not go with "
            f"{sum(counts)} of output"
        )
    step = f"{kind} of {values.dtype._name} {list(inputs[0].shape)} on {values.device.type}"
    step += (f" by {op.name}" if op else "") + ("" if root is None else f" with root {root}")
    ranks._channel.announce(step)()

    if op is ReduceOp.AVG:
        values = widen(values)  # the sum may overflow where the mean does not
    name = op and {"AVG": "SUM", "PRODUCT": "PROD"}.get(op.name, op.name)
    by_keys = name in ("MAX", "MIN") and values.is_floating_point()
    if by_keys:
        values = computed(to_keys, widen(values).contiguous(), name == "MAX")
    result = Receive.apply(*Send.apply(values, ranks._channel, kind, name, root))
    if by_keys:
        result = computed(from_keys, result)
    if op is ReduceOp.AVG:
        result = result.div(many, rounding_mode=None if result.dtype._is_inexact else "trunc")
    if receives:
        unpack(result, outputs)
    return Work() if async_op else None


def _root(
    kind: str, group: _Group, rank: int | None, place: int | None, default: int | None = None
) -> tuple[int, bool]:
    """The root's number in the group, and whether it is this rank."""
    ranks = world(kind, group)
    root = ranks._place_of(kind, rank, place, default)
    return root, root == ranks.rank()


def _check(kind: str, values: Tensor, tensors: Sequence[Tensor], op: Any) -> None:
    if any(
        (array_of(kind, x).dtype, x.device) != (values._array.dtype, values.device) for x in tensors
    ):
        raise ValueError(f"{kind}: all tensors must have the same dtype and be on the same device")
    if kind in ("all_gather", "broadcast", "scatter"):
        return
    if not isinstance(op, ReduceOp):
        raise TypeError(f"{kind}: op must be a ReduceOp, not {op!r}")
    if values.dtype not in _DEFINED_FOR.get(op.name, dtypes.BITS):
        raise ValueError(f"{kind}: {op.name} is not defined for {values.dtype._name}")


def _one_for_each_rank(kind: str, tensors: Sequence[Tensor], like: Tensor, group: _Group) -> None:
    count, shapes = world(kind, group).size(), [list(array_of(kind, x).shape) for x in tensors]
    needed = list(array_of(kind, like).shape)
    if [shape or [1] for shape in shapes] != [needed or [1]] * count:
        raise ValueError(f"{kind}: needs a list of {count} tensors {needed}, but got {shapes}")


def _check_list_is_roots(kind: str, given: Any, is_root: bool) -> None:
    if is_root and given is None:
        raise ValueError(f"{kind}: this rank is the root, so it needs a list")
    if given and not is_root:
        raise ValueError(f"{kind}: only the root has a list; pass None on the others")


@for_members
def barrier(
    group: _Group = None, async_op: bool = False, device_ids: Sequence[int] | None = None
) -> Work | None:
    """Wait until every rank has come here.

    Except with `"gloo"`, each first lets the GPUs in `device_ids`, or else the `device_id` that it
    gave to `init_process_group`, finish their work.
    """
    ranks = world("barrier", group)
    bound = [ranks.bound_device_id] if ranks.bound_device_id else []
    gpus = [devices.device(index) for index in device_ids or ()] or bound
    for gpu in gpus if gpus and ranks._channel.may_use_nccl and runtime.device_count() else ():
        with runtime.using(runtime.device(gpu.index).index) as xp:
            xp.cuda.runtime.deviceSynchronize()
    ranks._channel.announce("barrier")()
    return Work() if async_op else None


@for_members
def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: _Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Give every rank's tensor the values of rank `src`'s."""
    root, _ = _root("broadcast", group, src, group_src)
    return _collective("broadcast", [tensor], [tensor], group, async_op, root=root)


@for_members
def all_reduce(
    tensor: Tensor | SelectedRows,
    op: ReduceOp = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """Replace every rank's tensor by the combination of all. Half types are summed in float32."""
    if not isinstance(tensor, SelectedRows):
        return _collective("all_reduce", [tensor], [tensor], group, async_op, op)
    if op is not ReduceOp.SUM:
        raise ValueError(f"all_reduce: SelectedRows can only be summed, but got {op}")
    step = f"all_reduce of SelectedRows {list(tensor.shape)}"
    parts = gather_objects(step, tensor.detach().coalesce().to("cpu"), group)
    total = sum(parts[1:], parts[0]).coalesce().to(tensor.device)
    tensor.rows, tensor.values = total.rows, total.values
    return Work() if async_op else None


@for_members
def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """`all_reduce` for rank `dst` alone. The others' tensors stay as they are."""
    root, _ = _root("reduce", group, dst, group_dst)
    return _collective("reduce", [tensor], [tensor], group, async_op, op, root)


@for_members
def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: _Group = None, async_op: bool = False
) -> Work | None:
    """Fill the list's tensors with each rank's `tensor`."""
    _one_for_each_rank("all_gather", tensor_list, tensor, group)
    return _collective("all_gather", [tensor], tensor_list, group, async_op)


@for_members
def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: _Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """`all_gather` for rank `dst` alone. The others pass no list."""
    _, is_root = _root("gather", group, dst, group_dst, 0)
    _check_list_is_roots("gather", gather_list, is_root)
    if not is_root:
        gather_list = [tensor.new_empty(tensor.shape)] * world("gather", group).size()
    return all_gather(gather_list or [], tensor, group, async_op)


@for_members
def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int | None = None,
    group: _Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Fill rank k's tensor from rank `src`'s `scatter_list[k]`. The others pass no list."""
    ranks, (root, is_root) = world("scatter", group), _root("scatter", group, src, group_src, 0)
    _check_list_is_roots("scatter", scatter_list, is_root)
    parts = scatter_list or []
    if is_root:
        _one_for_each_rank("scatter", parts, tensor, group)
    _check("scatter", packed("scatter", [tensor]), parts, None)
    ranks._channel.announce(
        f"scatter of {tensor.dtype._name} {list(tensor.shape)} with root {root}"
    )()
    for place, part in enumerate(parts):
        if place != root:
            Transfer(ranks, part, True, place, OWN_TAG).wait()
    if is_root:
        unpack(packed("scatter", [parts[root]]), [tensor])
    else:
        Transfer(ranks, tensor, False, root, OWN_TAG).wait()
    return Work() if async_op else None


@for_members
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: _Group = None, async_op: bool = False
) -> Work | None:
    """`all_gather`, with the ranks' tensors one after another along the first axis."""
    return _collective("all_gather", [input_tensor], [output_tensor], group, async_op)


@for_members
def reduce_scatter(
    output: Tensor,
    input_list: list[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """Give rank k's `output` the combination of every rank's `input_list[k]`."""
    _one_for_each_rank("reduce_scatter", input_list, output, group)
    return _collective("reduce_scatter", input_list, [output], group, async_op, op)


@for_members
def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """`reduce_scatter`, with the parts one after another along the input's first axis."""
    return _collective("reduce_scatter", [input], [output], group, async_op, op)


def gather_objects(step: str, own: Any, group: _Group = None) -> list[Any]:
    """What each rank passes, by way of pickling."""
    channel, pickled = world(step, group)._channel, pickle.dumps(own)
    channel.announce(step)()
    return [pickle.loads(part) for part in channel.gather_bytes(pickled)]


@for_members
def all_gather_object(object_list: list[Any], obj: Any, group: _Group = None) -> None:
    """Fill the list with each rank's object, which has to be picklable."""
    object_list[:] = gather_objects("all_gather_object", obj, group)


@for_members
def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: _Group = None,
    group_dst: int | None = None,
) -> None:
    """`all_gather_object` for rank `dst` alone. The others pass no list."""
    root, is_root = _root("gather_object", group, dst, group_dst, 0)
    _check_list_is_roots("gather_object", object_gather_list, is_root)
    objects = gather_objects(f"gather_object to rank {root}", obj, group)
    if object_gather_list is not None and is_root:
        object_gather_list[:] = objects


@for_members
def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: _Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Give every rank's list the objects of rank `src`'s, which have to be picklable.

    `device` is a hint at the way that their bytes take, which is always through the host.
    """
    if device is not None:
        devices.device(device)
    root, is_root = _root("broadcast_object_list", group, src, group_src, 0)
    own = object_list if is_root else None
    objects = gather_objects(f"broadcast_object_list from rank {root}", own, group)[root]
    if not is_root:
        object_list[:] = objects


@for_members
def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: _Group = None,
    group_src: int | None = None,
) -> None:
    """Make item k of rank `src`'s input list the first of rank k's output list, by pickling."""
    name = "scatter_object_list"
    ranks, (root, is_root) = world(name, group), _root(name, group, src, group_src, 0)
    own = scatter_object_input_list if is_root else None
    objects = gather_objects(f"{name} from rank {root}", own, group)[root] or ()
    if len(objects) != ranks.size():
        raise ValueError(f"{name}: needs {ranks.size()} objects, but got {len(objects)}")
    scatter_object_output_list[:1] = [objects[ranks.rank()]]
