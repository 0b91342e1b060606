"""What an `OpTest` declares, and how that becomes tensors and calls. The checks build on it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from minifw import autograd
from minifw._tensor import Tensor
from minifw.autograd.function import Function
from minifw.autograd.graph import is_tensor, tensors_in
from minifw.backends import arrays, native
from minifw.backends.cuda import runtime
from minifw.backends.precision import without_tf32
from minifw.core import dtypes
from minifw.core.dtypes import dtype
from minifw.ops.array.creation import tensor
from minifw.testing import support

Inputs = dict[str, Any]


class Variant(NamedTuple):
    """Where and in what a case runs. A dtype of None leaves the inputs as they are declared."""

    target: str  # "native", "reference" or "cuda"
    dtype: dtypes.dtype | None

    @property
    def is_integral(self) -> bool:
        """Whether the inputs are converted to integers or booleans."""
        return self.dtype is not None and not self.dtype._is_inexact

    @contextmanager
    def kernels(self) -> Iterator[None]:
        """A block in which the variant's set of kernels runs, and float32 has all its digits."""
        with native.flags(enabled=self.target == "native"), without_tf32():
            yield

    def __str__(self) -> str:
        return self.target if self.dtype is None else f"{self.target}-{self.dtype._name}"


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The same nested tuples, lists and dicts, with the function of each array or tensor."""
    if isinstance(value, Mapping):
        return {key: mapped(function, item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(mapped(function, item) for item in value)
    is_array = is_tensor(value) or isinstance(value, (np.ndarray, np.generic))
    return function(value) if is_array else value


class OpCase:
    """One op with its arguments, and what must come of them."""

    op: Any = None
    """A function, a `Function` subclass, or the name of a built-in op."""
    inputs: Mapping[str, Any] = {}
    """The positional arguments, by name. Arrays become tensors, and floats take each dtype."""
    attrs: Mapping[str, Any] = {}
    """The keyword arguments, which are passed as they are."""
    outputs: Any = None
    """The expected result for the inputs as they are declared: an array, or a list or dict."""
    reference: Any = None
    """In place of `outputs`: a function that is called like the op, on NumPy arrays."""
    error: Any = None
    """In place of either: the exception that the op must raise, or (exception, pattern)."""
    dtypes: Sequence[dtype] | None = None
    """By default the real ones of a built-in op, or the floats; for complex inputs, the complex."""
    keeps_dtype = True
    """Whether the dtypes of the results are checked."""
    rtol: float | None = None
    atol: float | None = None
    """The defaults for `check_output`."""
    no_grad_set: Collection[str] = ()
    max_relative_error: float | None = None
    """The defaults for `check_grad`."""
    skip_gradient: str | None = None
    skip_second_derivative: str | None = None
    skip_forward_mode: str | None = None
    skip_vmap: str | None = None
    skip_empty: str | None = None
    """Each is the written reason to leave out a generated test."""
    size_from_values = False
    """Whether the inputs' values decide the shape of a result. Then `vmap` must refuse the op."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _check_reasons(cls, cls.__name__)

    def _validate(self) -> None:
        name = type(self).__name__
        _check_reasons(self, name)
        if self.op is None or not (self.inputs or self.attrs):
            raise TypeError(
                f"{name} needs an op and its inputs; if it is only a base, set __test__ = False"
            )
        if not isinstance(self.inputs, Mapping):
            raise TypeError(f"{name}.inputs must be a dict from names to arguments")
        self._callable()  # so that a misspelled name is not taken for the expected error

    def _function(self, name: str) -> Any:
        """An attribute that holds a function. It is a method only if the class wrote it as one."""
        value = inspect.getattr_static(self, name)
        binds = isinstance(value, (staticmethod, classmethod, property))
        if inspect.isfunction(value) and value.__code__.co_varnames[:1] == ("self",):
            scope = value.__qualname__.split(".")[-2:-1]  # `Tensor.add` takes a `self` too
            binds = any([cls.__name__] == scope for cls in type(self).__mro__)
        return getattr(self, name) if binds else value

    def _callable(self) -> Callable[..., Any]:
        op = self._function("op")
        if isinstance(op, str):
            known = support.supported_ops()
            return support.resolve(
                next((n for n in (op, f"F.{op}", f"Tensor.{op}") if n in known), op)
            )
        return op.apply if isinstance(op, type) and issubclass(op, Function) else op

    def _expectations(self) -> set[str]:
        """Which of the three count: those of the nearest class, so that one overrides another."""
        for owner in (self, *type(self).__mro__):
            names = {"outputs", "reference", "error"} & vars(owner).keys()
            if declared := {name for name in names if getattr(self, name) is not None}:
                return declared
        return set()

    def _declared(self) -> Inputs:
        return mapped(lambda x: x.detach() if is_tensor(x) else tensor(x), self.inputs)

    def _dtypes(self) -> Sequence[dtype | None]:
        if self.dtypes:
            return self.dtypes
        if "error" in self._expectations() or (self.inputs and not has_floats(self._declared())):
            return [None]
        if any(x.is_complex() for x in tensors_in(self._declared())):
            return dtypes.COMPLEX
        try:
            return [d for d in support.supported_dtypes(self._function("op")) if not d.is_complex]
        except KeyError:
            return dtypes.FLOATS

    def _variants(self) -> list[Variant]:
        available = {
            "native": native.is_available(),
            "reference": True,
            "cuda": not runtime.why_unavailable(),
        }
        targets, supported = filter(available.get, available), self._dtypes()
        return [Variant(target, each) for target in targets for each in supported]

    def make_inputs(self, variant: Variant) -> Inputs:
        """The inputs as new tensors, on the variant's device.

        The floats take its dtype, rounded up if that is integral. Only in a case without floats do
        the integers take it, since beside floats they are indices or labels. A real input that
        becomes complex gets a quarter of its elements, in reverse order, as imaginary parts.
        """
        declared = self._declared()
        varies = is_inexact if has_floats(declared) else _is_integer

        def convert(x: Tensor) -> Tensor:
            target = variant.dtype if variant.dtype and varies(x) else x.dtype
            if target.is_complex and not x.is_complex():
                x = x + 0.25j * x.double().flip(tuple(range(x.ndim)))
            elif x.is_floating_point() and not target.is_floating_point:
                x = x.ceil() if target.is_signed else x.ceil().abs()
            return x.to(target, copy=True).to("cuda" if variant.target == "cuda" else "cpu")

        return mapped(convert, declared)

    def call(self, *args: Any) -> Any:
        """Run the op on its positional arguments."""
        return self._callable()(*args, **self.attrs)

    def _run_reference(self, inputs: Inputs) -> Any:
        with np.errstate(all="ignore"):
            return self._function("reference")(*mapped(_wide_array, inputs).values(), **self.attrs)

    def _tracked(self, variant: Variant, names: Collection[str]) -> Inputs:
        """New inputs, of which the floats under these names require grad."""
        inputs = self.make_inputs(variant)
        for x in tensors_in([inputs[name] for name in names]):
            x.requires_grad_(is_inexact(x))
        return inputs

    def _gradients(self, inputs: Inputs, create_graph: bool = False) -> list[Tensor]:
        """The gradients of the inputs that require one, for an uneven upstream gradient."""
        return gradients_of(self.call(*inputs.values()), inputs, create_graph)


def gradients_of(results: Any, inputs: Any, create_graph: bool = False) -> list[Tensor]:
    """The results' gradients for the inputs that require one, for an uneven upstream gradient."""
    outputs = [y for y in tensors_in(results) if y.requires_grad]
    wanted = [x for x in tensors_in(inputs) if x.requires_grad]
    if not (outputs and wanted):
        return [x.new_zeros(x.shape) for x in wanted]
    steps = [np.arange(y.numel()).reshape(y.shape) % 7 / 4 for y in outputs]
    seeds = [
        y.new_tensor(1 + step * (1 - 2j if y.is_complex() else 1))
        for y, step in zip(outputs, steps, strict=True)
    ]
    # It is a second pass through the graph that counts, so that no variant goes without one.
    autograd.grad(outputs, wanted, seeds, retain_graph=True, allow_unused=True)
    grads = autograd.grad(outputs, wanted, seeds, True, create_graph, materialize_grads=True)
    return [grad.to_dense() for grad in grads]


def has_floats(value: Any) -> bool:
    """Whether there is an inexact tensor in nested tuples, lists and dicts."""
    return any(map(is_inexact, tensors_in(value)))


def is_inexact(x: Tensor) -> bool:
    """Whether the tensor is floating-point or complex."""
    return x.dtype._is_inexact


def _is_integer(x: Tensor) -> bool:
    return x.dtype in dtypes.INTEGERS


def _wide_array(x: Tensor) -> Any:
    wide = np.bool if x.dtype is dtypes.bool else arrays.widest(x._array)
    return x.numpy(force=True).astype(wide, order="C")


def _check_reasons(case: object, owner: str) -> None:
    for name in (name for name in vars(OpCase) if name.startswith("skip_")):
        reason = getattr(case, name)
        if reason is not None and not (isinstance(reason, str) and reason.strip()):
            raise TypeError(f"{owner}.{name} must be a written reason, not {reason!r}")
