"""Operators that users define in Python: a name, kernels by device, and a backward rule.

`lib` and `tags` are accepted as in PyTorch. Here a registration lasts as long as the process, and
no compiler reads tags.
"""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import re
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature
from typing import Any

from minifw.autograd import views
from minifw.autograd.function import Function
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import tensors_in
from minifw.core.pytree import tree_flatten, tree_map, tree_map_only
from minifw.ops.base.overrides import hand_over, has_torch_function

__all__ = [
    "CustomOpDef",
    "Library",
    "custom_op",
    "define",
    "impl",
    "register_autograd",
    "register_fake",
    "register_kernel",
]

_Function = Callable[..., Any]
_Devices = str | Iterable[str] | None

# Besides device types, these two name kernels: the one for all devices that have data, and one
# that is recorded op by op, so that it needs neither a backward rule nor a fake.
_DEFAULT, _COMPOSITE = "compositeexplicitautograd", "compositeimplicitautograd"
_OPERATORS: dict[str, CustomOpDef] = {}


class CustomOpDef:
    """An operator. It can take registrations before it is defined, which gives it a signature."""

    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"(?!aten::)\w+::\w+", name):
            raise ValueError(
                f"{name!r} is not of the form 'namespace::name'; minifw has no overloads, and its "
                "own ops (aten) cannot be replaced"
            )
        self._name, self.default = name, self
        self.__name__ = self.__qualname__ = name.replace("::", ".")
        self._signature: Signature | None = None
        self._mutated: set[str] = set()
        self._kernels: dict[str, _Function] = {}
        self._backward: _Function | None = None
        self._setup_context: _Function | None = None
        self._function: Any = type(name, (_Call,), {})  # so that the tape's errors name it

    def register_kernel(self, device_types: _Devices, fn: _Function | None = None, /) -> Any:
        """Give the kernel for some device types, or with None for the rest. Also a decorator."""
        if fn is None:
            return functools.partial(self.register_kernel, device_types)
        for key in [device_types] if isinstance(device_types, str) else device_types or [_DEFAULT]:
            if key.startswith(("Auto", "Func", "ADInplace", "Sparse")):
                raise NotImplementedError(
                    f"{self._name}: minifw has no dispatch key {key}; register a kernel for a "
                    "device, and a gradient with register_autograd"
                )
            self._kernels[_DEFAULT if key == "default" else key.lower()] = fn
        return fn

    def register_fake(self, fn: _Function | None = None, /) -> Any:
        """Give the kernel for meta tensors, which finds only the results' shapes and dtypes."""
        return self.register_kernel("meta", fn)

    def register_autograd(
        self, backward: _Function, /, *, setup_context: _Function | None = None
    ) -> None:
        """Give `backward(ctx, *grads)` and `setup_context(ctx, inputs, output)`, as in a Function.

        A list of tensors has a list of gradients. If the operator has keyword-only arguments,
        `setup_context` gets them as `keyword_only_inputs`.
        """
        if self._mutated:
            raise RuntimeError(f"{self._name} writes to its arguments, so it can have no backward")
        self._backward, self._setup_context = backward, setup_context

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if has_torch_function((*args, *kwargs.values())):
            return hand_over(self, *args, **kwargs)
        try:
            bound = (self._signature or Signature()).bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}: {error}") from None
        bound.apply_defaults()
        for name, parameter in bound.signature.parameters.items():
            # An int in the place of a float would give the kernel's results another dtype.
            if re.findall(r"\b(?:float|int)\b", str(parameter.annotation)) == ["float"]:
                bound.arguments[name] = tree_map_only(int, float, bound.arguments[name])
        # An argument that is on the CPU may be a 0-d tensor, which goes with any device.
        places = {tensor.device.type for tensor in tensors_in(bound.arguments)} - {"cpu"}
        place = "meta" if "meta" in places else min(places, default="cpu")
        kernel = self._kernels.get(place, None if place == "meta" else self._kernels.get(_DEFAULT))
        if _COMPOSITE in self._kernels and kernel is None:
            return self._kernels[_COMPOSITE](*bound.args, **bound.kwargs)
        if kernel is None:
            way = "register_fake" if place == "meta" else "register_kernel"
            raise NotImplementedError(f"{self._name} has no kernel for {place} tensors; use {way}")
        if any(tensor.requires_grad for tensor in tensors_in(bound.kwargs)):
            raise NotImplementedError(f"{self._name}: a keyword-only tensor cannot require grad")
        call = self, kernel, bound, thread.recording
        *results, spec = self._function.apply(*tensors_in(bound.args), call)
        return spec.unflatten(results[: spec.num_leaves])


class _Call(Function):
    """A Function takes and gives flat tensors. The call follows them in, and a TreeSpec out."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Any:
        operator, kernel, bound, is_recording = inputs[-1]
        args = tuple(list(arg) if isinstance(arg, tuple) else arg for arg in bound.args)
        output = kernel(*args, **bound.kwargs)
        written = tensors_in([bound.arguments[name] for name in operator._mutated])
        for tensor in written:  # the kernel may have gone round the counter, through NumPy
            views.mark_written(operator._name, tensor)
        # Their history no longer explains their values, so a backward pass has to stop here.
        ctx.mark_dirty(*(stale := [tensor for tensor in written if not tensor.is_leaf]))
        results, spec = tree_flatten(output)
        if is_recording and any(ctx.needs_input_grad):
            needs = tree_map(lambda leaf: getattr(leaf, "requires_grad", False), args)
            ctx.needs_input_grad = tuple(
                need if tensors_in(arg) else False for arg, need in zip(args, needs, strict=True)
            )
            ctx._call = operator, tree_map(lambda leaf: bool(tensors_in(leaf)), args), spec
            if (setup_context := operator._setup_context) and bound.kwargs:
                setup_context(ctx, args, keyword_only_inputs=bound.kwargs, output=output)
            elif setup_context:
                setup_context(ctx, args, output)
        return *results, *stale, spec

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        operator, are_tensors, spec = ctx._call
        if operator._backward is None:
            raise RuntimeError(f"{operator._name} has no backward rule; use register_autograd")
        given = spec.unflatten(grads[:-1])
        shares = operator._backward(ctx, *(given if isinstance(given, tuple) else [given]))
        shares = shares if isinstance(shares, tuple) else (shares,)
        if len(shares) != len(are_tensors):
            raise RuntimeError(
                f"{operator._name}: backward returned {len(shares)} gradients for "
                f"{len(are_tensors)} arguments; return None for those that need none"
            )
        flat: list[Any] = []
        for share, marks in zip(shares, are_tensors, strict=True):
            leaves, structure = tree_flatten(marks)
            parts = [None] * len(leaves) if share is None else structure.flatten_up_to(share)
            flat += itertools.compress(parts, leaves)
        return *flat, None


class _StandIn(CustomOpDef):
    """A compiled operator, written in Python. It is recorded op by op, and sees to autocast itself.

    What its library registers for the compiled one, such as a backward rule, is thus not needed.
    """

    def register_kernel(self, device_types: _Devices, fn: _Function | None = None, /) -> Any:
        return fn or functools.partial(self.register_kernel, device_types)


def stand_in(name: str, fn: _Function) -> None:
    """Put a function in the place of the compiled operator `namespace::name`."""
    operator = _OPERATORS[name] = _StandIn(name)
    operator._signature, operator._kernels[_COMPOSITE] = inspect.signature(fn), fn


def _operator(op: str | CustomOpDef) -> CustomOpDef:
    return op if isinstance(op, CustomOpDef) else _OPERATORS.setdefault(op, CustomOpDef(op))


def _parse(schema: str) -> tuple[Signature, set[str]]:
    """The signature in `(Tensor(a!) x, *, int n=1) -> ()`, and the arguments marked as written."""
    if not (whole := re.fullmatch(r"\s*\((.*?)\)\s*->.+", schema, re.DOTALL)):
        raise ValueError(f"the schema {schema!r} is not of the form '(arguments) -> results'")
    parameters: list[Parameter] = []
    mutated = set()
    # The type, with any alias annotation; the name; and the default, which may be a list.
    argument = r"""(\w+(?:\(.*?\))?\S*)\s+(\w+)\s*(?:=\s*(\[.*?]|".*?"|'.*?'|[^,\s]+))?"""
    kinds = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
    for kind, part in zip(kinds, re.split(r"(?:^|,)\s*\*\s*,", whole[1]), strict=False):
        for annotation, name, text in re.findall(argument, part):
            default = ast.literal_eval(text) if text else Parameter.empty
            parameters.append(Parameter(name, kind, default=default, annotation=annotation))
            mutated |= {name} if "!" in annotation else set()
    return Signature(parameters), mutated


def custom_op(
    name: str,
    fn: _Function | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: _Devices = None,
    schema: str | None = None,
    tags: Any = None,
) -> Any:
    """Make a function the operator `namespace::name`, whose body is not recorded. Also a decorator.

    `mutates_args` names the arguments that it writes to, or is "unknown" for all of them.
    """

    def declare(fn: _Function) -> CustomOpDef:
        operator = CustomOpDef(name)
        signature, marked = _parse(schema) if schema else (inspect.signature(fn), None)
        mutated = set(signature.parameters if mutates_args == "unknown" else mutates_args)
        if not mutated <= set(signature.parameters) or marked not in (None, mutated):
            raise ValueError(
                f"{name}: mutates_args={mutates_args!r} does not fit {schema or signature}"
            )
        operator._signature, operator._mutated = signature, mutated
        operator.register_kernel(device_types, fn)
        _OPERATORS[name] = operator  # running a notebook's cell again starts afresh
        return operator

    return declare if fn is None else declare(fn)


def define(qualname: str, schema: str, *, lib: Library | None = None, tags: Any = ()) -> None:
    """Define the operator `namespace::name` by a schema, whose types are not checked."""
    if (operator := _operator(qualname))._signature is not None:
        raise RuntimeError(f"define: {qualname} is already defined")
    operator._signature, operator._mutated = _parse(schema)


def register_kernel(
    op: str | CustomOpDef,
    device_types: _Devices,
    func: _Function | None = None,
    /,
    *,
    lib: Library | None = None,
) -> Any:
    """`CustomOpDef.register_kernel`, for an operator or its name."""
    return _operator(op).register_kernel(device_types, func)


def impl(
    qualname: str, types: _Devices, func: _Function | None = None, *, lib: Library | None = None
) -> Any:
    """The older name of `register_kernel`."""
    return register_kernel(qualname, types, func)


def register_fake(
    op: str | CustomOpDef, func: _Function | None = None, /, *, lib: Library | None = None
) -> Any:
    """`CustomOpDef.register_fake`, for an operator or its name."""
    return _operator(op).register_fake(func)


def register_autograd(
    op: str | CustomOpDef,
    backward: _Function,
    /,
    *,
    setup_context: _Function | None = None,
    lib: Library | None = None,
) -> None:
    """`CustomOpDef.register_autograd`, for an operator or its name."""
    _operator(op).register_autograd(backward, setup_context=setup_context)


class Library:
    """Defines and implements operators in the namespace `ns`. Kind "IMPL" only implements."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f"Library: kind must be 'DEF', 'FRAGMENT' or 'IMPL', not {kind!r}")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key

    def define(self, schema: str, alias_analysis: str = "", *, tags: Any = ()) -> str:
        """Define an operator by a schema that starts with its name, and return that name."""
        if self.kind == "IMPL":
            raise RuntimeError("Library: one of kind 'IMPL' cannot define; use 'FRAGMENT'")
        name = schema.partition("(")[0]
        define(self._qualified(name), schema.removeprefix(name))
        return name.strip()

    def impl(self, op_name: str | CustomOpDef, fn: _Function, dispatch_key: str = "") -> None:
        """Give a kernel, such as for "CPU". One without a key is recorded op by op."""
        op = self._qualified(op_name) if isinstance(op_name, str) else op_name
        register_kernel(op, dispatch_key or self.dispatch_key or _COMPOSITE, fn)

    def _qualified(self, name: str) -> str:
        return f"{self.ns}::{name.strip().removeprefix(f'{self.ns}::')}"


class _Namespace:
    """The operators of one namespace, as attributes."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> CustomOpDef:
        qualified = f"{vars(self).get('_name')}::{name}"  # a copy is asked before it has a name
        if qualified in _OPERATORS and _OPERATORS[qualified]._signature is not None:
            return _OPERATORS[qualified]
        raise AttributeError(
            f"the operator {qualified} is not defined; minifw has those that Python code defines "
            "through `library`, but neither ATen's nor those of compiled extensions"
        )


class _Namespaces:
    """PyTorch's `ops`. Every namespace exists, so that `hasattr(ops.some, "name")` can be asked."""

    def __getattr__(self, name: str) -> _Namespace:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Namespace(name)

    def load_library(self, path: Any) -> None:
        """Raise OSError, which libraries take as the sign to do without their extension."""
        raise OSError(f"cannot load {path}: compiled PyTorch extensions cannot run on minifw")


ops = _Namespaces()
