"""The half of Tensor that is not ops: what it is, and where it stands on the tape."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

from minifw.autograd import accumulation, engine
from minifw.autograd.errors import check_like
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import AccumulateGrad, Counter, Node, SparseValue, TensorBase, wrap
from minifw.autograd.hooks import Hooks, RemovableHandle, refuse_within_vmap
from minifw.autograd.modes import handed_out
from minifw.autograd.views import history
from minifw.backends import arrays
from minifw.backends.cuda import runtime
from minifw.backends.stand_in import StandIn, real
from minifw.core import devices, dtypes
from minifw.core import layout as layouts
from minifw.core.layout import Size
from minifw.core.slips import warn
from minifw.ops.base.aliasing import detached_array
from minifw.ops.base.arguments import array_of, axis_of

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _dtype_of(op: str, value: Any) -> dtypes.dtype:
    """For a method that is also a function, and so may be given anything."""
    is_sparse = isinstance(value, SparseValue)
    return value.dtype if is_sparse else dtypes.of_array(array_of(op, value))


class TensorState(TensorBase):
    """The attributes of a Tensor, and its methods that deal with autograd."""

    __slots__ = ()

    @property
    def shape(self) -> Size:
        """The size of each axis."""
        return Size(self._array.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return dtypes.of_array(self._array)

    @property
    def device(self) -> devices.device:
        """Where the elements live."""
        return arrays.device_of(self._array)

    @property
    def is_cuda(self) -> bool:
        """Whether the tensor is on a GPU."""
        return runtime.holds(real(self._array))

    @property
    def is_meta(self) -> bool:
        """Whether the tensor is on the `meta` device, and so has no values."""
        return arrays.is_meta(real(self._array))

    @property
    def is_cpu(self) -> bool:
        """Whether the tensor is on the CPU."""
        return arrays.is_host(real(self._array))

    @property
    def nbytes(self) -> int:
        """The number of bytes in all the elements."""
        return self._array.nbytes

    @property
    def is_sparse(self) -> bool:
        """Whether only some of the elements are stored. See `minifw.sparse_coo_tensor`."""
        return False

    @property
    def layout(self) -> layouts.layout:
        """`minifw.strided`, unless the tensor is sparse."""
        return layouts.strided

    # Kinds of tensor that minifw does not have.
    is_mkldnn = is_mps = is_nested = is_quantized = is_sparse_csr = is_xla = is_xpu = False

    def sparse_dim(self) -> int:
        """How many of the leading axes are sparse."""
        return 0

    def dense_dim(self) -> int:
        """How many of the axes are not sparse."""
        return self.ndim - self.sparse_dim()

    def get_device(self) -> int:
        """The index of the tensor's GPU, or -1."""
        return -1 if self.device.index is None else self.device.index

    def is_signed(self) -> bool:
        """Whether the dtype has negative values."""
        return self.dtype.is_signed

    def to_dense(self) -> Self:
        """The tensor itself, so that dense and sparse gradients can be treated alike."""
        return self

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one axis."""
        return self.shape if dim is None else self._array.shape[axis_of("size", dim, self.ndim)]

    def stride(self, dim: int | None = None) -> Any:
        """For each axis, or for one: how many elements apart in memory its neighbours are."""
        strides = tuple(stride // self._array.itemsize for stride in self._array.strides)
        return strides if dim is None else strides[axis_of("stride", dim, self.ndim)]

    def dim(self) -> int:
        """The number of axes."""
        return self._array.ndim

    def numel(self) -> int:
        """The number of elements."""
        return array_of("numel", self).size

    def element_size(self) -> int:
        """The number of bytes in one element."""
        return self._array.itemsize

    itemsize = property(element_size)

    def is_floating_point(self) -> bool:
        """Whether the dtype is a floating-point one."""
        return _dtype_of("is_floating_point", self).is_floating_point

    def is_complex(self) -> bool:
        """Whether the dtype is a complex one."""
        return _dtype_of("is_complex", self).is_complex

    def pin_memory(self) -> Self:
        """The tensor itself: pinning is a hint for copies to a GPU, and has no effect."""
        return self

    def is_pinned(self) -> bool:
        """False: see `pin_memory`."""
        return False

    def data_ptr(self) -> int:
        """The address of the first element."""
        return arrays.address(handed_out(self))

    const_data_ptr = data_ptr

    @property
    def requires_grad(self) -> bool:
        """Whether the ops on this tensor are recorded, so that it can get a gradient."""
        return (self._node if self._view is None else history(self)) is not None

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.requires_grad_(value)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad` on a leaf, and return the tensor."""
        if not self.is_leaf and not requires_grad:
            raise RuntimeError(
                "you can only change requires_grad flags of leaf variables; to get this tensor "
                "without its history, use detach()"
            )
        if not requires_grad:
            self._node = None
        elif self._node is None:
            if not arrays.is_inexact(self._array):
                raise RuntimeError(
                    "only floating-point and complex tensors can require gradients, not "
                    + self.dtype._name
                )
            if self._counter[0] < 0 and not thread.inference:
                raise RuntimeError("an inference tensor cannot require grad; clone it first")
            earlier = getattr(self, "_leaf_node", None)
            self._node = self._leaf_node = earlier or AccumulateGrad(cast("Tensor", self))
            self._view = None  # its history starts here, whatever memory it shares
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether the tensor is not the result of a recorded op."""
        node = history(self)
        return node is None or isinstance(node, AccumulateGrad)

    @property
    def grad_fn(self) -> Node | None:
        """The node of the op that made this tensor, or None for a leaf."""
        return None if self.is_leaf or self._node is None else self._node._shown()[0]

    @property
    def grad(self) -> Tensor | None:
        """The gradients that `backward` has added up, for a leaf or after `retain_grad`."""
        if self._grad is None and not self.is_leaf and not self.retains_grad:
            warn(
                "the .grad of a Tensor that is not a leaf stays None, unless you call its "
                "retain_grad() before backward; did you mean the leaf that it was computed from?"
            )
        return self._grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is self:
            raise RuntimeError("can't assign a tensor as its own grad")
        if value is not None:
            check_like(value, cast("Tensor", self), "the assigned grad", "the tensor")
        self._grad = value

    @grad.deleter
    def grad(self) -> None:
        self._grad = None

    def _clear_grad(self, set_to_none: bool) -> None:
        """What `zero_grad` does to each parameter."""
        if set_to_none:
            self._grad = None
        elif self._grad is not None:
            if not self._grad.is_sparse:
                self._grad._node = None  # `detach_` would refuse a view of one flat buffer
            self._grad.zero_()

    @property
    def data(self) -> Tensor:
        """The same memory, hidden from autograd altogether. Assigning to it swaps the memory."""
        return wrap(detached_array(cast("Tensor", self)), None, self._new_counter())

    @data.setter
    def data(self, value: Tensor) -> None:
        array, node = array_of("data", value), history(self)
        if node is not None and not arrays.is_inexact(array):
            raise RuntimeError(f"data: a tensor that requires grad cannot hold {array.dtype}")
        if (array.shape, array.dtype) != (self._array.shape, self._array.dtype):
            if not self.is_leaf:
                raise RuntimeError("data: only a leaf can be given another shape or dtype")
            self._replace_leaf_node(array)
        if array is not self._array:
            self._array, self._view, self._counter = array, None, value._new_counter()

    def _new_counter(self) -> Counter:
        """A counter that has seen no writes. It keeps the mark of inference, and any ties."""
        return [min(self._counter[0], 0), None, *self._counter[2:]]

    def _replace_leaf_node(self, array: arrays.Array) -> None:
        """Tapes that hold the old node go on expecting the old shape and dtype."""
        old = getattr(self, "_leaf_node", None)
        if old is not None:
            new = self._leaf_node = copy.copy(old)
            Node.__init__(new, (), array)
            new.hooks, self._node = old.hooks, self._node and new

    def detach_(self) -> Self:
        """Take the tensor off the tape, in place."""
        if self._view is not None:
            raise RuntimeError("detach_: can't detach a view in place; use detach()")
        self._node, self._array = None, detached_array(cast("Tensor", self))
        return self

    def is_inference(self) -> bool:
        """Whether the tensor was made in `inference_mode`."""
        return self._counter[0] < 0

    @property
    def _version(self) -> int:
        return self._counter[0]

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf that it was computed from."""
        engine.backward(cast("Tensor", self), [gradient], retain_graph, create_graph, inputs)

    def _hooks(self, action: str) -> Hooks:
        node = history(self)
        if node is None:
            raise RuntimeError(f"cannot {action} on a tensor that doesn't require gradient")
        return Hooks.of(node)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Call `hook(grad)` whenever this tensor's gradient is known. It may return another."""
        handle = RemovableHandle(self._hooks("register a hook").functions, hook)
        if type(self._array) is StandIn:
            self._array.level.relay(self._array.whole, handle, hook)
        return handle

    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Call `hook(self)` once a backward pass has added to this leaf's `.grad`."""
        if not isinstance(self._node, AccumulateGrad):
            raise RuntimeError("a post-accumulate hook needs a leaf that requires gradient")
        return accumulation.watch(self._node, hook)

    def retain_grad(self) -> None:
        """Have `backward` fill `.grad`, although this tensor is not a leaf."""
        if not (self.requires_grad and self.is_leaf):
            refuse_within_vmap("retain_grad")
            self._hooks("retain_grad").retainer = weakref.ref(cast("Tensor", self))

    @property
    def retains_grad(self) -> bool:
        """Whether `retain_grad` is in effect."""
        node = history(self)
        return bool(node and node.hooks and node.hooks.retainer)
