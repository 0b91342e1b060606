"""The arrays of the `meta` device: a shape, strides and a dtype, with no memory behind them.

They follow NumPy's protocols, and have CuPy's pointers, so that most ops run on them unchanged.
Whatever needs a value raises `NoValues`.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from minifw.core import layout


class NoValues(NotImplementedError):
    """Something has asked for the elements of a meta tensor."""

    def __init__(self, *args: object) -> None:
        super().__init__(
            "a tensor on the meta device has a shape, but no values to read or to copy out; give "
            "a module memory with to_empty(device=...), or load_state_dict(..., assign=True)"
        )


class _Ghost(np.ndarray[Any, Any]):
    """It lets NumPy work out views. Its strides lead to no memory, so it must never be read."""

    def __repr__(self) -> str:
        return f"<{self.dtype} {list(self.shape)}>"

    __str__ = __repr__


class Pointer(NamedTuple):
    """A place in a block that starts at address 0."""

    mem: Any
    ptr: int

    def __add__(self, distance: Any) -> Any:
        return Pointer(self.mem, self.ptr + distance)


def _refuse(*args: Any, **kwargs: Any) -> Any:
    raise NoValues


def _sample(value: Any) -> Any:
    """One element of the same dtype and rank, from which NumPy can tell a result's."""
    return np.ones((1,) * value.ndim, value.dtype) if hasattr(value, "strides") else value


def _reduction(name: str) -> Callable[..., ShapeOnly]:
    def reduce(self: ShapeOnly, axis: Any = None, *args: Any, keepdims: bool = False) -> ShapeOnly:
        axes = range(self.ndim) if axis is None else np.atleast_1d(axis) % max(self.ndim, 1)
        sizes = [1 if k in axes else n for k, n in enumerate(self.shape)]
        shape = [n for k, n in enumerate(sizes) if keepdims or k not in axes]
        return empty(shape, getattr(_sample(self), name)(axis, *args).dtype)

    return reduce


def _viewing(name: str) -> Callable[..., ShapeOnly]:
    return lambda self, *args: self._viewed(getattr(self._ghost, name)(*args))


class ShapeOnly(np.lib.mixins.NDArrayOperatorsMixin):
    """An array without elements. Its arguments are those of `cupy.ndarray`."""

    def __init__(
        self, shape: Any, dtype: Any, memptr: Pointer | None = None, strides: Any = None
    ) -> None:
        anchor = np.empty(1, np.uint8 if np.dtype(dtype).itemsize == 1 else dtype).view(_Ghost)
        shape = tuple(np.atleast_1d(shape).tolist())
        if strides is None:
            strides = [n * anchor.itemsize for n in layout.dense_strides(shape, range(len(shape)))]
        self._ghost = np.lib.stride_tricks.as_strided(anchor, shape, strides, True).view(dtype)
        self.data = memptr or Pointer(SimpleNamespace(ptr=0, size=self.nbytes), 0)

    shape, strides, dtype, ndim, size, itemsize, nbytes, flags = (
        property(operator.attrgetter(f"_ghost.{name}"))
        for name in ("shape", "strides", "dtype", "ndim", "size", "itemsize", "nbytes", "flags")
    )
    transpose, swapaxes, squeeze, view = map(_viewing, ("transpose", "swapaxes", "squeeze", "view"))
    sum, prod, max, min, any, all, argmax, argmin = map(
        _reduction, ("sum", "prod", "max", "min", "any", "all", "argmax", "argmin")
    )
    T = property(transpose)
    __array__ = __bool__ = __int__ = __index__ = __float__ = __dlpack__ = item = _refuse

    def __len__(self) -> int:
        return len(self._ghost)

    def __repr__(self) -> str:
        return f"ShapeOnly({self.shape}, {self.dtype})"

    def _viewed(self, ghost: Any) -> ShapeOnly:
        after, before = (x.__array_interface__["data"][0] for x in (ghost, self._ghost))
        return ShapeOnly(ghost.shape, ghost.dtype, self.data + (after - before), ghost.strides)

    def reshape(self, *shape: Any) -> ShapeOnly:
        """A view if there is one, and else a copy."""
        with contextlib.suppress(ValueError):
            return self._viewed(self._ghost.reshape(*shape, copy=False))
        dense = self.copy()
        return dense._viewed(dense._ghost.reshape(*shape, copy=False))

    def astype(self, dtype: Any, order: str = "K", copy: bool = True) -> ShapeOnly:
        """A dense array of that dtype, with its axes in the same order in memory, unless "C"."""
        axes = range(self.ndim) if order == "C" else layout.axis_order(self)
        steps = [n * np.dtype(dtype).itemsize for n in layout.dense_strides(self.shape, axes)]
        return ShapeOnly(self.shape, dtype, None, steps) if copy or dtype != self.dtype else self

    def copy(self, order: str = "C") -> ShapeOnly:
        """A dense array of the same dtype."""
        return self.astype(self.dtype, order)

    def cumsum(self, axis: int, dtype: Any) -> ShapeOnly:
        """Like `cumprod`, it keeps the shape."""
        return empty(self.shape, dtype)

    cumprod = cumsum

    def take(self, positions: Any, axis: int) -> ShapeOnly:
        """self[positions], along one axis."""
        return self[*[slice(None)] * (axis % self.ndim), positions]

    def __getitem__(self, key: Any) -> ShapeOnly:
        items = key if type(key) is tuple else (key,)
        if all(type(item) in (int, slice) or item is None or item is ... for item in items):
            return self._viewed(self._ghost[items if ... in items else (*items, ...)])
        axes = [axis for axis, item in enumerate(items) if type(item) is not slice]
        if not all(hasattr(items[k], "strides") and items[k].dtype.kind == "i" for k in axes):
            raise NoValues
        whole = self[tuple(item if type(item) is slice else slice(None) for item in items)]
        shape = [n for axis, n in enumerate(whole.shape) if axis not in axes]
        start = axes[0] if axes[-1] - axes[0] < len(axes) else 0  # as they are neighbours or not
        shape[start:start] = np.broadcast_shapes(*(items[axis].shape for axis in axes))
        return empty(shape, self.dtype)

    def __setitem__(self, key: Any, value: Any) -> None:
        if hasattr(value, "strides"):
            _broadcast_to(value, self[key].shape)

    def __array_ufunc__(
        self, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any
    ) -> Any:
        if method == "at" or (out and isinstance(out[0], ShapeOnly)):
            return out and out[0]
        if out or method != "__call__" or options:
            raise NoValues
        return _product(*inputs) if ufunc is np.matmul else of_each(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _FUNCTIONS.get(function, _refuse)(*args, **kwargs)


def empty(shape: Any, dtype: Any = np.float64) -> ShapeOnly:
    """A dense array, on a block of its own."""
    return ShapeOnly(shape, dtype)


def of_each(function: Callable[..., Any], *values: Any) -> ShapeOnly:
    """The result of a function of each element. It lies as the first operand of its size does."""
    operands = [value for value in values if hasattr(value, "strides")]
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    lead = next((x for x in operands if x.shape == shape and type(x) is ShapeOnly), empty(shape))
    return lead.astype(function(*map(_sample, values)).dtype)


def _product(a: Any, b: Any) -> ShapeOnly:
    if min(a.ndim, b.ndim) < 2:
        raise NoValues
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"{a.shape} and {b.shape} cannot be multiplied")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return empty((*batch, a.shape[-2], b.shape[-1]), a.dtype)


def _broadcast_to(x: Any, shape: Any) -> ShapeOnly:
    if np.broadcast_shapes(x.shape, shape) != tuple(shape):
        raise ValueError(f"{x.shape} does not broadcast to {shape}")
    steps = [step * (n != 1) for n, step in zip(x.shape, x.strides, strict=True)]
    return ShapeOnly(shape, x.dtype, x.data, [0] * (len(shape) - x.ndim) + steps)


def _concatenate(parts: Sequence[Any], axis: int = 0) -> ShapeOnly:
    shapes = [list(part.shape) for part in parts]
    length = sum(shape.pop(axis) for shape in shapes)
    if any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"{[part.shape for part in parts]} cannot be joined")
    return empty(np.insert(shapes[0], axis % parts[0].ndim, length).astype(int), parts[0].dtype)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.broadcast_to: _broadcast_to,
    np.concatenate: _concatenate,
    np.stack: lambda parts, axis: _concatenate([part[..., None] for part in parts], -1).transpose(
        np.insert(range(parts[0].ndim), axis, parts[0].ndim).astype(int)
    ),
    np.copyto: lambda *args, **kwargs: None,
    np.shape: operator.attrgetter("shape"),
    np.take: ShapeOnly.take,
    np.where: functools.partial(of_each, np.where),
    np.zeros_like: lambda x, dtype=None: x.astype(dtype or x.dtype),
}

# What stands for `numpy` or `cupy`, where arrays are made.
xp = SimpleNamespace(
    **dict.fromkeys(("empty", "zeros", "ones"), empty),
    arange=lambda *bounds, dtype=np.int64: empty(len(range(*bounds)), dtype),
    eye=lambda n, m, dtype: empty((n, m), dtype),
    full=lambda shape, value, dtype: empty(shape, dtype),
    tri=lambda n, m, k, dtype: empty((n, m), dtype),
    ndarray=ShapeOnly,
    lib=SimpleNamespace(
        stride_tricks=SimpleNamespace(
            as_strided=lambda x, shape, strides: ShapeOnly(shape, x.dtype, x.data, strides)
        )
    ),
)
