"""The function under test, seen as a map from one flat float64 vector to another."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from minifw import autograd
from minifw._tensor import Tensor
from minifw.autograd.function import Function
from minifw.autograd.graph import is_tensor, tensors_in, wrap
from minifw.backends import arrays
from minifw.backends.arrays import COMPLEX128, FLOAT64, Array
from minifw.backends.dispatch import quietly
from minifw.core.layout import Size
from minifw.nn.module import Module
from minifw.testing.gradients.report import Fault, faults_of
from minifw.testing.gradients.sandbox import Sandbox, same_values

_NOTHING = np.empty(0)


class Input(NamedTuple):
    """A tensor whose gradient is checked, and where its elements lie in the flat vector."""

    name: str
    tensor: Tensor
    span: slice


def named_tensors(value: Any, name: str) -> Iterator[tuple[str, Tensor]]:
    """The tensors in nested containers and modules, each with the path to it."""
    if is_tensor(value):
        yield name, value
    elif isinstance(value, Module):
        yield from value.named_parameters(name)
        yield from value.named_buffers(name)
    elif isinstance(value, (Mapping, tuple, list)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from named_tensors(item, f"{name}[{key!r}]")


def bind(
    func: Callable[..., Any], inputs: Any, kwargs: Mapping[str, Any] | None
) -> tuple[Callable[[], Any], list[tuple[str, Tensor]]]:
    """The call as a function of nothing, and every tensor that it is given."""
    args = tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)
    keywords = dict(kwargs or {})
    if isinstance(inputs, Mapping) and _takes_keywords(func, {**inputs, **keywords}):
        args, keywords = (), {**inputs, **keywords}
    owner = getattr(func, "__self__", func)
    named = [*((f"input {k}", arg) for k, arg in enumerate(args)), *keywords.items(), ("", owner)]
    found = [pair for name, value in named for pair in named_tensors(value, name) if pair[0]]
    return lambda: func(*args, **keywords), found


def _takes_keywords(func: Callable[..., Any], keywords: dict[str, Any]) -> bool:
    try:
        inspect.signature(func.forward if isinstance(func, Module) else func).bind(**keywords)
    except (TypeError, ValueError):
        return False
    return True


def real_shape(tensor: Tensor) -> Size:
    """The shape of a tensor's part of a flat vector. A complex number takes two places."""
    return tensor.shape + (2,) * tensor.is_complex()


def flatten(tensors: Iterable[Tensor]) -> Array:
    """The tensors' elements, as one float64 vector on the host."""
    parts = [arrays.to_host(tensor.to_dense()._array) for tensor in tensors]
    if len(parts) == 1 and parts[0].dtype is FLOAT64:
        return parts[0].flatten()
    reals = [arrays.as_pairs(x.ravel()) if x.dtype.kind == "c" else x for x in parts]
    return np.concatenate([_NOTHING, *reals], None, dtype=FLOAT64, casting="unsafe")


def _like(values: Array, model: Array, dtype: Any) -> Array:
    """Flat values from the host, with the shape, the layout and the device of `model`."""
    if model.dtype.kind == "c":
        values = np.ascontiguousarray(values).view(COMPLEX128)
    values = values.astype(dtype).reshape(model.shape)
    if type(model) is np.ndarray and model.flags.c_contiguous:
        return values
    with arrays.making_on(arrays.device_of(model)) as xp:
        result = arrays.empty(model, model.shape, arrays.axis_order(model), dtype)
        result[...] = xp.asarray(values)
    return result


def shaped_like(flat: Array, models: list[Tensor]) -> list[Tensor]:
    """The inverse of `flatten`."""
    parts = [flat] if len(models) == 1 else [flat[span] for span in _spans(models)]
    return [wrap(_like(p, x._array, x._array.dtype)) for p, x in zip(parts, models, strict=True)]


def _spans(tensors: Iterable[Tensor]) -> Iterator[slice]:
    bounds = itertools.accumulate((x.numel() * (1 + x.is_complex()) for x in tensors), initial=0)
    return itertools.starmap(slice, itertools.pairwise(bounds))


class Subject:
    """A call, as a function of those of its tensors that require grad.

    The tensors themselves are given other values for each run, so it does not matter whether the
    function takes them as arguments or has captured them.
    """

    def __init__(self, call: Callable[[], Any], tensors: list[tuple[str, Tensor]]) -> None:
        distinct = {id(tensor): (name, tensor) for name, tensor in reversed(tensors)}
        ordered = [pair for pair in tensors if distinct.pop(id(pair[1]), None)]
        checked = [(name, tensor) for name, tensor in ordered if tensor.requires_grad]
        if not checked:
            raise ValueError("gradcheck expects at least one input tensor to require gradient")
        self.tensors = [tensor for _, tensor in checked]
        spans = _spans(self.tensors)
        self.inputs = [Input(*pair, span) for pair, span in zip(checked, spans, strict=True)]
        self.point = flatten(self.tensors)
        self._call = call
        self._constants = [tensor for _, tensor in ordered if not tensor.requires_grad]
        self.functions: set[type[Function]] = set()  # the users' ones that a run has called
        self._draws: list[Array] = []

    def owner(self, position: int) -> Input:
        """The input that an element of the flat vector belongs to."""
        return next(item for item in self.inputs if position < item.span.stop)

    def sandbox(self, widen: bool, disturb: Callable[[Array], None] | None = None) -> Sandbox:
        """A sandbox for one run."""
        return Sandbox(self._draws, widen, disturb, self.functions)

    def place(self, sandbox: Sandbox, point: Array | None) -> None:
        """Give the tensors their values for one run: in float64 at a point, or else their own."""
        self._guard_constants(sandbox)
        for _, tensor, span in self.inputs:
            array = tensor._array
            if point is None:
                sandbox.protect(array)
            else:
                array = _like(point[span], array, arrays.widest(array))
            sandbox.lend(tensor, array, requires_grad=True)

    def move(self, sandbox: Sandbox, point: Array) -> None:
        """After `place`, other values on the same leaves: enough for a run without a tape."""
        self._guard_constants(sandbox)
        for _, tensor, span in self.inputs:
            tensor._array = _like(point[span], tensor._array, tensor._array.dtype)

    def _guard_constants(self, sandbox: Sandbox) -> None:
        for tensor in self._constants:
            sandbox.protect(tensor._array)
            sandbox.lend(tensor, tensor._array, requires_grad=False)

    def outputs(self) -> list[Tensor]:
        """Make the call, within a sandbox, and keep the results that can have a derivative."""
        results = tensors_in(self._call())
        if not results:
            raise Fault.undecided("the function returns no tensor")
        return [y for y in results if y.dtype._is_inexact]

    def run(self) -> Run:
        """`outputs`, with the means for backward passes."""
        return Run(self.tensors, self._constants, self.outputs())

    @contextmanager
    def running(self, point: Array | None = None, sandbox: Sandbox | None = None) -> Iterator[Run]:
        """Run the call: in float64 at a point, or without one just as the user would."""
        with sandbox or self.sandbox(widen=point is not None) as active:
            self.place(active, point)
            yield self.run()

    def gradient(self, point: Array, upstream: Array, sandbox: Sandbox | None = None) -> Array:
        """What the backward pass makes of an upstream gradient at a point, in float64."""
        with self.running(point, sandbox) as run:
            return run.gradient(upstream)


class Run(NamedTuple):
    """One forward pass, whose tape is still there."""

    inputs: list[Tensor]
    constants: list[Tensor]
    outputs: list[Tensor]

    def pull(self, seeds: Sequence[Tensor], only: int | None = None) -> list[Tensor]:
        """The inputs' gradients. With `only`, the other outputs are left unused."""
        used = [k for k, y in enumerate(self.outputs) if y.requires_grad and only in (None, k)]
        if not used:
            return [x.new_zeros(x.shape) for x in self.inputs]
        outputs, seeds = [self.outputs[k] for k in used], [seeds[k] for k in used]
        with faults_of("the backward pass"):
            grads = autograd.grad(outputs, self.inputs, seeds, True, materialize_grads=True)
        return [grad.to_dense() for grad in grads]

    def gradient(self, upstream: Array, only: int | None = None) -> Array:
        """`pull`, on flat vectors."""
        return flatten(self.pull(shaped_like(upstream, self.outputs), only))

    def guarded_gradients(self, upstreams: Iterable[Array]) -> list[Array]:
        """`gradient` for each, which must leave the function's inputs as they are."""
        watched = [*self.inputs, *self.constants]
        before = [quietly(arrays.copy, tensor._array) for tensor in watched]
        result = list(map(self.gradient, upstreams))
        if not all(same_values(old, new._array) for old, new in zip(before, watched, strict=True)):
            raise Fault("the backward pass changes one of the function's inputs in place")
        return result
