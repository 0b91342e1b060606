"""Sparse tensors in coordinate (COO) form. They are built on ops, through their values."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from minifw._tensor import Tensor
from minifw._tensor.printing import format_sparse
from minifw.autograd.graph import NeedsDense, SparseValue, is_tensor, widen
from minifw.core import devices, dtypes
from minifw.core.layout import Size, sparse_coo
from minifw.ops.array.creation import arange, as_tensor, shape_of
from minifw.ops.array.joining import cat, stack
from minifw.ops.array.sparse import summed_at
from minifw.ops.base.arguments import Dims, axes_of, axis_of, check_numeric, check_same_dtype
from minifw.ops.base.overrides import _disabled_torch_function_impl
from minifw.ops.base.value_checks import in_range
from minifw.ops.linalg.sparse_products import WeightedRows
from minifw.ops.registry import op


def _of_values(name: str) -> Any:
    return property(lambda self: getattr(self._entries, name), doc=f"The `{name}` of the values.")


def _on_values(name: str) -> Callable[..., Any]:
    def method(self: SparseTensor, *args: Any, **kwargs: Any) -> SparseTensor:
        return self._like(getattr(self._entries, name)(*args, **kwargs))

    method.__doc__ = f"`Tensor.{name}`, of the values."
    return method


class SparseTensor(Tensor, SparseValue):
    """Zeros, with `values[k]` added at the position `indices[:, k]`. See `sparse_coo_tensor`.

    An op that it does not define raises. Its gradient has entries just where it has.
    """

    __torch_function__: Any = _disabled_torch_function_impl
    _places: Tensor
    _entries: Tensor
    _shape: Size
    _is_coalesced: bool

    def __new__(cls, indices: Tensor, values: Tensor, shape: Any, is_coalesced: bool) -> Any:
        self = object.__new__(cls)
        self._places, self._entries, self._shape = indices.to(values.device), values, Size(shape)
        self._is_coalesced = is_coalesced or len(values) < 2
        self._view, self._counter = None, values._counter
        return self

    def _like(self, values: Tensor) -> SparseTensor:
        if values is self._entries:
            return self
        return SparseTensor(self._places.clone(), values, self._shape, self._is_coalesced)

    @property
    def _array(self) -> Any:
        raise NeedsDense(self)

    @property
    def _node(self) -> None:  # type: ignore[override]
        if self.requires_grad:
            raise NotImplementedError(
                "a Function or a hook cannot take a sparse tensor that requires grad; use its "
                ".coalesce().values()"
            )

    def _stand_in(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What an op gives that has stumbled on this tensor among its arguments."""
        if args and args[0] is self and name in vars(SparseTensor):
            return getattr(self, name)(*args[1:], **kwargs)
        if name not in _WITH_DENSE:
            raise NotImplementedError(f"{name}: does not take a sparse tensor; use .to_dense()")
        return _WITH_DENSE[name](*args, **kwargs)

    shape = property(lambda self: self._shape, doc="The shape of the dense tensor.")
    ndim = property(lambda self: len(self._shape), doc="The number of its axes.")
    is_sparse, layout = True, sparse_coo
    dtype, device, is_cuda, is_cpu = map(_of_values, ("dtype", "device", "is_cuda", "is_cpu"))
    is_meta, is_leaf, grad_fn = map(_of_values, ("is_meta", "is_leaf", "grad_fn"))
    is_floating_point, is_complex = map(_of_values, ("is_floating_point", "is_complex"))
    requires_grad = _of_values("requires_grad").setter(lambda self, on: self.requires_grad_(on))
    to, type_as, cpu, cuda = map(_on_values, ("to", "type_as", "cpu", "cuda"))
    clone, detach, neg = map(_on_values, ("clone", "detach", "neg"))
    double, float, half, bfloat16 = map(_on_values, ("double", "float", "half", "bfloat16"))
    long, conj = map(_on_values, ("long", "conj"))
    __neg__, data = neg, property(detach)
    retain_grad = _of_values("retain_grad")

    def size(self, dim: int | None = None) -> Any:
        return self._shape if dim is None else self._shape[axis_of("size", dim, self.ndim)]

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return self._shape.numel()

    ndimension, nelement = dim, numel

    def __len__(self) -> int:
        return self._shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not int:
            raise NotImplementedError("a sparse tensor takes one int as an index; use .to_dense()")
        return self.select(0, key)

    def select(self, dim: int, index: int) -> Any:
        """The slice at one position of a sparse axis. It is dense if no sparse axis is left."""
        axis = self._sparse_axis("select", dim, self.ndim)
        if not -self._shape[axis] <= index < self._shape[axis]:
            raise IndexError(f"select: no index {index} in dimension {dim} of {list(self._shape)}")
        chosen = self._places[axis] == index % self._shape[axis]
        if self.sparse_dim() == 1:
            return self._entries[chosen].sum(0, dtype=self.dtype)
        places = cat([self._places[:axis], self._places[axis + 1 :]])[:, chosen]
        shape = self._shape[:axis] + self._shape[axis + 1 :]
        return SparseTensor(places, self._entries[chosen], shape, self._is_coalesced)

    def _sparse_axis(self, op: str, dim: int, ndim: int) -> int:
        """An axis of a tensor that has `ndim` in all, and as many dense ones as this."""
        if (axis := axis_of(op, dim, ndim)) >= ndim - self.ndim + self.sparse_dim():
            raise RuntimeError(f"{op}: dimension {axis} is not a sparse one")
        return axis

    def sparse_dim(self) -> int:
        return len(self._places)

    def _nnz(self) -> int:
        return len(self._entries)

    def _indices(self) -> Tensor:
        return self._places

    def _values(self) -> Tensor:
        return self._entries.detach()

    def indices(self) -> Tensor:
        """The positions of a coalesced tensor's entries, one in each column."""
        return self._in_order("indices")._places

    def values(self) -> Tensor:
        """A coalesced tensor's entries, through which gradients flow."""
        return self._in_order("values")._entries

    def _in_order(self, op: str) -> Self:
        if not self._is_coalesced:
            raise RuntimeError(f"{op}: the tensor is uncoalesced; call .coalesce() first")
        return self

    def is_coalesced(self) -> bool:
        """Whether the positions are known to be in order, and each to be named once."""
        return self._is_coalesced

    def coalesce(self) -> SparseTensor:
        """The same tensor, with its positions in order and each named once."""
        if self._is_coalesced:
            return self
        sizes = self._shape[: self.sparse_dim()]
        if sizes.numel() >> 63:  # a flat position would overflow
            places, owners = self._places.unique(dim=1, return_inverse=True)
        else:
            steps = self._places.new_tensor(
                [[math.prod(sizes[k + 1 :])] for k in range(len(sizes))]
            )
            flat, owners = (self._places * steps).sum(0).unique(return_inverse=True)
            places = flat // steps % self._places.new_tensor(sizes)[:, None]
        values = summed_at(self._entries, (owners,), places.shape[1])
        return SparseTensor(places, values, self._shape, True)

    def to_dense(self) -> Any:
        """The whole tensor."""
        return summed_at(self._entries, self._places.unbind(), *self._shape[: self.sparse_dim()])

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self._entries.requires_grad_(requires_grad)
        return self

    def _as_gradient(self, grad: Tensor) -> SparseTensor:
        """From that of the values, in which a position that is named twice has its own twice."""
        counts = self._like(grad.new_ones(grad.shape)).coalesce()._entries
        total = self._like(grad).coalesce()
        return total._like(total._entries / counts)

    @property
    def grad(self) -> Any:
        return None if self._entries.grad is None else self._as_gradient(self._entries.grad)

    @grad.setter
    def grad(self, value: Any) -> None:
        self._entries.grad = value if value is None else value.to_dense()[self._places.unbind()]

    def copy_(self, src: Any, non_blocking: bool = False) -> Self:
        """Take the entries of another sparse tensor of the same shape."""
        if not isinstance(src, SparseTensor) or src.shape != self._shape or self.requires_grad:
            raise RuntimeError(
                f"copy_: a sparse {list(self._shape)} takes another, unless it requires grad"
            )
        vars(self).update(vars(src.to(self._entries, copy=True)))
        return self

    def transpose(self, dim0: int, dim1: int) -> SparseTensor:
        """Swap two sparse axes."""
        order = list(range(self.ndim))
        first, second = (self._sparse_axis("transpose", dim, self.ndim) for dim in (dim0, dim1))
        order[first], order[second] = second, first
        places = stack([self._places[axis] for axis in order[: self.sparse_dim()]])
        return SparseTensor(
            places, self._entries.clone(), [self._shape[axis] for axis in order], False
        )

    def t(self) -> SparseTensor:
        """The transpose of a matrix."""
        if self.ndim > 2:
            raise RuntimeError(f"t: takes at most 2 dimensions, but got shape {list(self._shape)}")
        return self.transpose(0, -1)

    T = property(t)

    def sum(self, dim: Dims = None, *, dtype: Any = None) -> Any:  # type: ignore[override]
        """The sum over `dim`, or of everything. It is dense if no sparse axis is left."""
        axes, count = axes_of("sum", dim, self.ndim), self.sparse_dim()
        left = [axis for axis in range(count) if axis not in axes]
        values = self._entries[..., None].sum(
            [-1, *(1 + k - count for k in axes if k >= count)], dtype=dtype
        )
        if not left:
            return values.sum(0, dtype=dtype)
        shape = [size for axis, size in enumerate(self._shape) if axis not in axes]
        return SparseTensor(self._places[left], values, shape, False).coalesce()

    def add(self, other: Any, *, alpha: Any = 1) -> Any:  # type: ignore[override]
        """The sum with a tensor of the same shape, which is sparse if that is."""
        if not is_tensor(other) or other.shape != self._shape:
            raise RuntimeError(f"add: a sparse {list(self._shape)} needs a tensor of that shape")
        if not isinstance(other, SparseTensor):
            return self.to_dense().add(other, alpha=alpha)
        places = cat([self._places, other._places], 1)
        values = cat([self._entries, other._entries if alpha == 1 else alpha * other._entries])
        return SparseTensor(places, values, self._shape, False).coalesce()

    def sub(self, other: Any, *, alpha: Any = 1) -> Any:  # type: ignore[override]
        """`add`, of the negative."""
        return self.add(other, alpha=-alpha)

    def _at_entries(self, other: Any) -> Any:
        """The elements of a dense operand that meet the entries."""
        if not is_tensor(other) or not other.ndim:
            return other
        if isinstance(other, SparseTensor):
            raise NotImplementedError("div: does not take a sparse divisor; use .to_dense()")
        return other.expand(self._shape)[self._places.unbind()]

    def mul(self, other: Any) -> SparseTensor:  # type: ignore[override]
        """The product with a number, a dense tensor that broadcasts, or a like sparse one."""
        if not isinstance(other, SparseTensor):
            return self._like(self._entries * self._at_entries(other))
        _check_alike("mul", [self, other])
        a, b = self.coalesce(), other.coalesce()
        _, owners = cat([a._places, b._places], 1).unique(dim=1, return_inverse=True)
        in_a, in_b = (owners.bincount() == 2)[owners].split([a._nnz(), b._nnz()])
        return SparseTensor(a._places[:, in_a], a._entries[in_a] * b._entries[in_b], a.shape, True)

    def div(self, other: Any) -> SparseTensor:  # type: ignore[override]
        """Each entry over a number, or over its element of a dense tensor."""
        return self._like(self._entries / self._at_entries(other))

    __add__ = __radd__ = add
    __mul__ = __rmul__ = mul
    __sub__, __truediv__ = sub, div

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def pow(self, exponent: Any) -> SparseTensor:  # type: ignore[override]
        """Each entry to a positive power."""
        if not exponent > 0:
            raise RuntimeError(f"pow: a sparse tensor takes a positive exponent, not {exponent}")
        return (ordered := self.coalesce())._like(ordered._entries**exponent)

    __pow__ = pow

    def __matmul__(self, other: Any) -> Any:
        return self.matmul(other)

    def __rmatmul__(self, other: Any) -> Any:
        return other.matmul(self)

    def _times(self, other: Any) -> Any:
        if (
            self.ndim != 2
            or self.sparse_dim() != 2
            or other.ndim not in (1, 2)
            or len(other) != self._shape[1]
        ):
            raise RuntimeError(
                f"matmul: a sparse matrix multiplies a matrix or a vector, and {list(self._shape)} "
                f"and {list(other.shape)} cannot be multiplied"
            )
        is_sparse = isinstance(other, SparseTensor)
        check_same_dtype(
            "matmul", input=self._entries, other=other._entries if is_sparse else other
        )
        check_numeric("matmul", self._entries)
        if is_sparse:
            return self._times_sparse(other.coalesce())
        table = (other[:, None] if other.ndim == 1 else other).contiguous()
        rows, columns = self._places.unbind()
        product = WeightedRows.apply(table, widen(self._entries), columns, rows, len(self))
        return (product[:, 0] if other.ndim == 1 else product).to(self.dtype)

    def _times_sparse(self, other: SparseTensor) -> SparseTensor:
        """Each entry meets the whole row of the other that its column names."""
        rows, columns = self._places.unbind()
        lengths = other._places[0].bincount(minlength=len(other))
        counts, ends = lengths[columns], lengths.cumsum(0)[columns]
        mine = arange(len(rows), device=self.device).repeat_interleave(counts)
        theirs = arange(len(mine), device=self.device) + (ends - counts.cumsum(0))[mine]
        places = stack([rows[mine], other._places[1][theirs]])
        values = self._entries[mine] * other._entries[theirs]
        return SparseTensor(places, values, (len(self), other.shape[1]), False).coalesce()

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTensor, (self._places, self._entries, tuple(self._shape), self._is_coalesced)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        return SparseTensor(*copy.deepcopy(self.__reduce__()[1], memo))

    __repr__ = format_sparse

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


def _check_alike(op: str, tensors: Sequence[Tensor]) -> None:
    if len(kinds := {(tuple(tensor.shape), tensor.sparse_dim()) for tensor in tensors}) > 1:
        raise RuntimeError(f"{op}: the shapes and numbers of sparse axes differ: {sorted(kinds)}")


def _stack(tensors: Sequence[Any], dim: int = 0) -> Tensor:
    _check_alike("stack", tensors)
    shape = tensors[0].shape
    axis = tensors[0]._sparse_axis("stack", dim, len(shape) + 1)
    old = cat([tensor._places for tensor in tensors], 1)
    new = cat([old.new_full((1, tensor._nnz()), k) for k, tensor in enumerate(tensors)], 1)
    places, values = cat([old[:axis], new, old[axis:]]), cat([part._entries for part in tensors])
    return SparseTensor(places, values, (*shape[:axis], len(tensors), *shape[axis:]), False)


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = input @ weight.t()
    return product if bias is None else product + bias


def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * mat + alpha * mm(mat1, mat2)."""
    return (beta * mat if beta else mat.new_zeros(())).add(mat1.mm(mat2), alpha=alpha)


def _densely(name: str) -> Callable[..., Tensor]:
    return lambda input, other, **options: getattr(input, name)(other.to_dense(), **options)


# The ops that take a sparse tensor elsewhere than first, or that are no methods.
_WITH_DENSE: dict[str, Callable[..., Tensor]] = {
    **{name: _densely(name) for name in ("add", "add_", "sub", "sub_")},
    "addmm": addmm,
    "linear": _linear,
    "mul": lambda input, other: other.mul(input),
    "stack": _stack,
    "unsqueeze": lambda input, dim: _stack([input], dim),
}


@op()
def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    device: devices.DeviceLike | None = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """Zeros, with `values[k]` added at `indices[:, k]`. The indices are always checked.

    The size defaults to the least that holds them. A size alone gives a tensor with no entries.
    """
    name = "sparse_coo_tensor"
    if values is None:
        size = indices if size is None else size
        indices, values = [[]] * len(size), []
    values = as_tensor(values, dtype, device)
    places = as_tensor(indices, dtypes.int64, values.device)
    if places.ndim != 2 or not len(places) or places.shape[1:] != values.shape[:1]:
        raise RuntimeError(
            f"{name}: needs indices [sparse dims, entries] and values [entries, ...], but got "
            f"{list(places.shape)} and {list(values.shape)}"
        )
    if size is None:
        least = (places.amax(1) + 1).tolist() if len(values) else [0] * len(places)
        size = *least, *values.shape[1:]
    shape = shape_of(name, (), size)
    if len(shape) < len(places) or shape[len(places) :] != values.shape[1:]:
        raise RuntimeError(
            f"{name}: size {list(shape)} does not go with {len(places)} sparse dimensions and "
            f"values {list(values.shape)}"
        )
    complaint = f"{name}: index {{}} is out of range for size {list(shape)}"
    places = stack([in_range(row, 0, n, complaint) for row, n in zip(places, shape, strict=False)])
    # The view shares the memory, but has a place of its own on the tape.
    result = SparseTensor(places, values[...], shape, bool(is_coalesced))
    return result.requires_grad_() if requires_grad else result


@op(home="Tensor", aliases="to_sparse_coo")
def to_sparse(input: Tensor, sparse_dim: int | None = None, *, layout: Any = sparse_coo) -> Tensor:
    """The nonzero elements as a sparse tensor; or, with `sparse_dim`, the nonzero slices."""
    count = input.sparse_dim() or input.ndim if sparse_dim is None else sparse_dim
    if (
        layout is not sparse_coo
        or not 0 < count <= input.ndim
        or input.sparse_dim() not in (0, count)
    ):
        raise RuntimeError(
            f"to_sparse: cannot make {layout} of {list(input.shape)} with {count} sparse dimensions"
        )
    if input.is_sparse:
        return input
    places = (input != 0)[..., None].flatten(count).any(-1).nonzero().T.contiguous()
    return SparseTensor(places, input[places.unbind()], input.shape, True)


@op(home="Tensor")
def sparse_mask(input: Tensor, mask: Tensor) -> Tensor:
    """The elements of a dense tensor where a sparse one of its shape has entries."""
    if not isinstance(mask, SparseTensor) or mask.shape != input.shape:
        raise RuntimeError(f"sparse_mask: the mask must be a sparse tensor {list(input.shape)}")
    pattern = mask.coalesce()
    return pattern._like(pattern._at_entries(input))
