"""Looking at a tensor's memory in any way, giving it other memory, and using that of others.

A tensor's storage is the whole block in which it and its views lie.
"""

from __future__ import annotations

import importlib
import mmap
import operator
from array import array as PythonArray
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from minifw.autograd import views
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import Value, computed, is_tensor
from minifw.autograd.op import LinearOp, ViewOp
from minifw.autograd.view_nodes import offsets
from minifw.backends import allocations, arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.backends.stand_in import real
from minifw.core import devices, dtypes, layout
from minifw.core.dtypes import ANY
from minifw.ops.array.creation import Options, as_tensor, empty, from_numpy, shape_of
from minifw.ops.array.reshaping import become
from minifw.ops.base.arguments import array_of, ints_of
from minifw.ops.base.relocating import relocate
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Geometry(NamedTuple):
    """Where a tensor's elements lie in its storage, in units of elements."""

    shape: Shape
    strides: Shape
    offset: int

    def places(self, xp: Any) -> Array:
        """The position in the storage of each element."""
        return offsets(xp, list(zip(self.shape, self.strides, strict=True))) + self.offset

    @property
    def end(self) -> int:
        """The position after the last that it reaches."""
        reach = allocations.reach(self.shape, self.strides)[1]
        return 0 if 0 in self.shape else self.offset + reach + 1


def _geometry(tensor: Tensor) -> Geometry:
    return Geometry(tuple(tensor.shape), tensor.stride(), storage_offset(tensor))


def storage_bytes(array: Array) -> Array:
    """All the bytes of an array's storage."""
    array = real(array)
    # Of the empty views, only those from `AsStrided` know where they lie. NumPy moves a slice.
    is_placed = arrays.is_host(array) and not isinstance(array.base, np.ndarray)
    if array.size or (is_placed and allocations.root(array).size):
        return allocations.block_of(array)
    return array.reshape(-1).view(np.uint8)


def _capacity(tensor: Tensor) -> int:
    return storage_bytes(tensor._array).size // tensor.element_size()


@op(home="Tensor")
def storage_offset(input: Tensor) -> int:
    """How many elements into its storage the tensor starts."""
    array = input._array
    return (arrays.address(array) - arrays.address(storage_bytes(array))) // array.itemsize


class AsStrided(ViewOp):
    minds_addresses = True

    def forward(self, x: Array, source: Geometry, target: Geometry) -> Array:
        storage, start = storage_bytes(x), target.offset * x.itemsize
        if start >= storage.size:
            return arrays.namespace(x).empty(target.shape, x.dtype)
        steps = [stride * x.itemsize for stride in target.strides]
        view = allocations.placed(storage, x.dtype, start, target.shape, steps)
        if arrays.is_host(view) and allocations.has_overlapping_axes(view):
            view.flags.writeable = False
        return view

    def backward(self, grad: Value, source: Geometry, target: Geometry) -> Value:
        # Elements of the input that are one place in memory share its gradient.
        return Relocate.on(grad, target, source) / computed(_repeats, grad, source)


class Relocate(LinearOp):
    """Adds x into a storage of zeros at one geometry, and reads the result at another."""

    def forward(self, x: Array, source: Geometry, target: Geometry) -> Array:
        xp = arrays.namespace(x)
        storage = xp.zeros(max(source.end, target.end), x.dtype)
        kernels.scatter_add(storage, (source.places(xp).reshape(-1),), x.reshape(-1))
        return storage[target.places(xp).reshape(-1)].reshape(target.shape)

    def backward(self, grad: Value, source: Geometry, target: Geometry) -> Value:
        return Relocate.on(grad, target, source)


def _repeats(like: Array, geometry: Geometry) -> Array:
    ones = arrays.namespace(like).ones(geometry.shape, like.real.dtype)
    return Relocate.on(ones, geometry, geometry)


def _requested(op: str, size: Sequence[int], stride: Sequence[int], offset: int) -> Geometry:
    wanted = Geometry(shape_of(op, (), size), ints_of(op, (stride,)), operator.index(offset))
    if len(wanted.strides) != len(wanted.shape) or min((*wanted.strides, wanted.offset)) < 0:
        raise RuntimeError(
            f"{op}: needs a stride for each size, and no stride or offset below 0, but got size "
            f"{list(size)}, stride {list(stride)} and offset {offset}"
        )
    return wanted


@op(ANY, method=True)
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Any view of the input's storage. One whose elements overlap in part refuses writes."""
    array_of("as_strided", input)
    source = _geometry(input)
    offset = source.offset if storage_offset is None else storage_offset
    target = _requested("as_strided", size, stride, offset)
    if target.end > _capacity(input):
        raise RuntimeError(
            f"as_strided: size {list(size)}, stride {list(stride)} and offset {offset} are out of "
            f"bounds: they need {target.end} elements, and the storage has {_capacity(input)}"
        )
    result = AsStrided.apply(input, source, target)
    result._counter = input._counter
    if not _lies_within(target, input):  # a write would lose the gradient of the rest
        base = input if input._view is None else input._view.base
        result._view = views.ViewRecord(base, base._node, "by as_strided, beyond its input")
    return result


def _lies_within(geometry: Geometry, tensor: Tensor) -> bool:
    whole = _geometry(tensor)
    is_dense = whole.end - whole.offset == tensor.numel()
    return is_dense and whole.offset <= geometry.offset and geometry.end <= whole.end


@op(method=True)
def as_strided_(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """`as_strided`, in place. The tensor must not require grad."""
    _check_off_tape("as_strided_", input)
    return become("as_strided_", input, lambda x: as_strided(x, size, stride, storage_offset))


@op(ANY, method=True)
def as_strided_scatter(
    input: Tensor,
    src: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Tensor:
    """A copy of the input, with `src` in the place of that `as_strided` view of it."""
    if array_of("as_strided_scatter", src).shape != tuple(size):
        raise RuntimeError(f"as_strided_scatter: src {list(src.shape)} is not of size {list(size)}")
    own = _geometry(input)
    storage = as_strided(input, [_capacity(input)], [1], 0).clone()
    offset = own.offset if storage_offset is None else storage_offset
    as_strided(storage, size, stride, offset).copy_(src)
    return as_strided(storage, *own)


def _check_off_tape(op: str, tensor: Tensor) -> None:
    array_of(op, tensor)
    if tensor.requires_grad:
        raise RuntimeError(f"{op}: cannot resize a tensor that requires grad; detach() it first")


@op(home="Tensor")
def resize_(
    input: Tensor, *sizes: Any, memory_format: layout.memory_format = layout.contiguous_format
) -> Tensor:
    """Lay a new shape over the storage. If that is too small, it grows, for its views too."""
    shape, offset = shape_of("resize_", sizes), storage_offset(input)
    if shape == input.shape and memory_format is layout.contiguous_format:
        return input
    _check_off_tape("resize_", input)
    order = layout.axis_order(arrays.broadcast(np.empty(()), shape), memory_format)
    wanted = Geometry(shape, layout.dense_strides(shape, order), offset)
    memory = as_strided(input, [_capacity(input)], [1], 0).detach()
    if len(memory) < wanted.end:
        memory = _grown(memory, wanted.end)
    return _take_over("resize_", input, as_strided(memory, *wanted))


def _grown(memory: Tensor, size: int) -> Tensor:
    """A longer copy of a whole storage, to which all the tensors on that have moved."""
    longer = memory.new_empty(size)
    longer[: len(memory)], longer._counter = memory, memory._counter
    if len(memory):
        relocate(memory, storage_bytes(longer._array))
    return longer


@op(method=True)
def resize_as_(
    input: Tensor,
    the_template: Tensor,
    *,
    memory_format: layout.memory_format = layout.contiguous_format,
) -> Tensor:
    """`resize_` to the shape of another tensor."""
    return resize_(input, array_of("resize_as_", the_template).shape, memory_format=memory_format)


def _take_over(op: str, tensor: Tensor, source: Tensor) -> Tensor:
    """Put the tensor on the memory of another, whose writes it is to notice from now on."""
    views.mark_written(op, tensor)
    tensor.data, tensor._counter = source, source._counter
    return tensor


@op(home="Tensor")
def set_(
    input: Tensor,
    source: Any = None,
    storage_offset: int = 0,
    size: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
) -> Tensor:
    """Make the tensor a view of another, or of a storage; by default, of all of that."""
    views.check_writable("set_", input, source_requires_grad=False)
    if source is None or not is_tensor(source):
        source = input.new_empty(0) if source is None else source._as_tensor(input.dtype)
    if (source.dtype, source.device) != (input.dtype, input.device):
        raise RuntimeError(
            f"set_: the source is {source.dtype._name} on {source.device}, but the tensor is "
            f"{input.dtype._name} on {input.device}"
        )
    if thread.recording and (source.requires_grad or input.requires_grad):
        raise RuntimeError("set_: is not differentiable; call it under minifw.no_grad()")
    if size is not None:
        stride = stride or layout.dense_strides(tuple(size), range(len(size)))
        source = as_strided(source, size, stride, source.storage_offset() + storage_offset)
    return _take_over("set_", input, source)


@op(home="Tensor")
def is_set_to(input: Tensor, tensor: Tensor) -> bool:
    """Whether the two look at the same memory in the same way."""
    array_of("is_set_to", tensor)
    return input.data_ptr() == tensor.data_ptr() and _geometry(input) == _geometry(tensor)


@op(home="Tensor")
def dim_order(input: Tensor) -> Shape:
    """The axes as they lie in memory, from the outermost."""
    return layout.axis_order(input._array)


@op()
def empty_strided(size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]) -> Tensor:
    """A tensor of that size and those strides, not initialised."""
    wanted = _requested("empty_strided", size, stride, 0)
    memory = empty(wanted.end, **options | {"requires_grad": False})
    return as_strided(memory, *wanted).detach().requires_grad_(options.get("requires_grad", False))


@op(home="Tensor")
def new_empty_strided(
    self: Tensor, size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]
) -> Tensor:
    """`empty_strided`, with this tensor's dtype and device."""
    defaults: Options = {"dtype": self.dtype, "device": self.device}
    return empty_strided(size, stride, **defaults | options)


@op()
def empty_permuted(
    size: Sequence[int], physical_layout: Sequence[int], **options: Unpack[Options]
) -> Tensor:
    """A tensor that is not initialised, with its axes in memory in that order."""
    if sorted(physical_layout) != list(range(len(size))):
        raise RuntimeError(f"empty_permuted: {physical_layout} does not order the axes of {size}")
    return empty_strided(size, layout.dense_strides(tuple(size), physical_layout), **options)


@op()
def frombuffer(
    buffer: Any,
    *,
    dtype: dtypes.dtype,
    count: int = -1,
    offset: int = 0,
    requires_grad: bool = False,
) -> Tensor:
    """A vector on the memory of a buffer, from that byte. A read-only one refuses writes."""
    try:
        array = np.frombuffer(buffer, dtypes.resolve(dtype)._numpy, count, offset)
    except ValueError as error:
        raise ValueError(f"frombuffer: {error}, for {dtype=}, {count=} and {offset=}") from None
    return from_numpy(array).requires_grad_(requires_grad)


@op()
def from_file(
    filename: str, shared: bool = False, size: int = 0, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """A vector of `size` elements that maps a file. Writes reach the file only if `shared`."""
    if shared:
        open(filename, "ab").close()
    kind = dtypes.resolve(dtype)._numpy
    return from_numpy(np.memmap(filename, kind, "r+" if shared else "c", shape=(size,)))


@op()
def asarray(
    obj: Any,
    *,
    dtype: dtypes.dtype | None = None,
    device: devices.DeviceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor`, which also takes buffers and DLPack. `copy` demands or forbids a copy."""
    if hasattr(obj, "_as_tensor"):  # a storage
        obj = obj._as_tensor(dtypes.resolve(dtype))
    elif not (is_tensor(obj) or isinstance(obj, (np.ndarray, np.generic))):
        if hasattr(obj, "__dlpack__") or type(obj).__name__ == "PyCapsule":
            obj = importlib.import_module("minifw").from_dlpack(obj)
        elif isinstance(obj, (bytes, bytearray, memoryview, PythonArray, mmap.mmap)):
            obj = frombuffer(obj, dtype=dtypes.resolve(dtype))
    given = from_numpy(obj) if isinstance(obj, np.ndarray) else obj
    result = as_tensor(given, dtype, device)
    if copy is False and result is not given:
        raise ValueError(f"asarray: copy=False, but this {type(obj).__name__} has to be copied")
    result = result.clone() if copy and result is given else result
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.detach().requires_grad_(requires_grad)
