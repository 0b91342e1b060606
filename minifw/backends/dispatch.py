"""Picks the kernel for an array: the CUDA or native one if it serves the call, else the reference.

A faster kernel has the name and the arguments of its reference kernel. It returns `NotImplemented`
for a dtype or a layout that it does not serve.
"""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from minifw.backends import meta, native
from minifw.backends.arrays import FLOAT32, Array, is_half, is_meta
from minifw.backends.cuda import runtime
from minifw.backends.cuda.runtime import follow, holds, using
from minifw.backends.formulas import FORMULAS

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


_ON_HOST = (np.ndarray, float, int)


def kernel_for(name: str, first: Any) -> Callable[..., Any] | None:
    """The kernel of that name for an array that is not on the CPU, if there is one."""
    return meta.KERNELS.get(name) if is_meta(first) else runtime.kernel_for(name, first)


def fused(name: str, *args: Any) -> Any:
    """Run the faster kernel of that name for the first array's device, or give `NotImplemented`."""
    first = args[0]
    faster = native.kernels.get(name) if type(first) in _ON_HOST else kernel_for(name, first)
    return NotImplemented if faster is None else faster(*args)


def in_table(name: str, reference: Kernel) -> Kernel:
    """The reference, with any faster kernel of that name taking precedence."""

    @functools.wraps(reference)
    def dispatch(*args: Any) -> Any:
        first = args[0]  # `fused`, without the cost of a call
        faster = native.kernels.get(name) if type(first) in _ON_HOST else kernel_for(name, first)
        if faster is None or (result := faster(*args)) is NotImplemented:
            return reference(*args)
        return result

    return cast(Kernel, dispatch)


def kernel(reference: Kernel) -> Kernel:
    """Put a reference kernel in the table, under its own name."""
    return in_table(reference.__name__, reference)


@kernel
def converted(array: Array, dtype: np.dtype[Any]) -> Array:
    """A copy in that dtype."""
    return array.astype(dtype)


def float32_kernel(reference: Kernel) -> Kernel:
    """A `kernel` that computes half types in float32, and rounds its (first) result once."""

    @kernel
    @functools.wraps(reference)
    def dispatch(*args: Any) -> Any:
        if not is_half(args[0]):
            return reference(*args)
        result = dispatch(*(widen(arg) if hasattr(arg, "strides") else arg for arg in args))
        if isinstance(result, tuple):
            return converted(result[0], args[0].dtype), *result[1:]
        return converted(result, args[0].dtype)

    return cast(Kernel, dispatch)


def list_kernel(name: str, reference: Callable[..., None]) -> Callable[[list[Any]], None]:
    """A kernel for a list of calls of the reference. A faster one returns those it has left."""

    def run_all(calls: list[tuple[Any, ...]]) -> None:
        if faster := native.kernels.get(name):
            calls = faster(calls)
        if faster := kernel_for(name, next((call[0] for call in calls if holds(call[0])), None)):
            calls = faster(calls)
        for call in calls:
            follow(call[0])
            reference(*call)

    return run_all


def widens_halves(name: str, array: Array) -> bool:
    """Whether the array's kernel of that name takes half types, and computes them in float32."""
    if type(array) is np.ndarray:
        return name in FORMULAS and name in native.kernels and array.size > 0
    return kernel_for(name, array) is not None


def widen(array: Array) -> Array:
    """A half-precision array in float32; any other as it is."""
    return converted(array, FLOAT32) if is_half(array) else array


def kernel_context() -> contextvars.Context:
    """A copy of the caller's context, in which NumPy is silent and recycles large buffers.

    NumPy keeps its error state and its allocator in context variables. Running a kernel in a
    prepared context costs a tenth of entering `np.errstate`, and leaves the user's NumPy alone.
    """
    context = contextvars.copy_context()
    context.run(np.seterr, all="ignore")
    context.run(native.use_buffer_cache)
    return context


# A context cannot be entered twice at once, so each call runs in a copy, which takes O(1).
fresh_kernel_context = kernel_context().copy


def quietly(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function of arrays in the kernel context, and on the GPU of the first, if any."""
    if args and holds(args[0]):
        with using(args[0].device.id):
            return fresh_kernel_context().run(function, *args)
    return fresh_kernel_context().run(function, *args)
