"""Picks the kernel for an array: CUDA's or the native one if it serves the call, else the reference.

A faster kernel has the name and the arguments of its reference kernel. It returns `NotImplemented`
for a dtype or a layout that it does not serve.
"""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from minifw.backends import native
from minifw.backends.arrays import FLOAT32, Array, is_half

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def fused(name: str, first: Array, *rest: Any) -> Any:
    """Run the faster kernel of that name for the device of `first`, or return `NotImplemented`."""
    faster = native.kernels.get(name) if type(first) is np.ndarray else None
    return NotImplemented if faster is None else faster(first, *rest)


def kernel(reference: Kernel) -> Kernel:
    """Put a reference kernel in the table, where faster ones of the same name take precedence."""
    name = reference.__name__

    @functools.wraps(reference)
    def dispatch(*args: Any) -> Any:
        result = fused(name, *args)
        return reference(*args) if result is NotImplemented else result

    return cast(Kernel, dispatch)


def in_float32(function: Kernel) -> Kernel:
    """Make a kernel compute half types in float32, and round its (first) result once."""

    @functools.wraps(function)
    def widened(*args: Any) -> Any:
        if not is_half(args[0]):
            return function(*args)
        half = args[0].dtype
        result = function(*(widen(a) if hasattr(a, "strides") else a for a in args))
        if isinstance(result, tuple):
            return result[0].astype(half), *result[1:]
        return result.astype(half)

    return cast(Kernel, widened)


def widen(array: Array) -> Array:
    """A half-precision array in float32; any other as it is."""
    return array.astype(FLOAT32) if is_half(array) else array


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
    """Call a function of arrays in the kernel context."""
    return fresh_kernel_context().run(function, *args)
