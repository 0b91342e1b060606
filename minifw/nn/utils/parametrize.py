"""Tensors of a module that are computed from others, by modules, each time that they are read."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd.errors import describe
from minifw.autograd.grad_mode import no_grad
from minifw.nn.containers import ModuleDict, ModuleList
from minifw.nn.module import Module, _Module
from minifw.nn.parameter import Parameter

__all__ = [
    "ParametrizationList", "cached", "is_parametrized", "register_parametrization",
    "remove_parametrizations", "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]  # fmt: skip


_caches: list[dict[Module, Tensor]] = []  # one for each `cached` block that is open


@contextmanager
def cached() -> Iterator[None]:
    """In this block each parametrized tensor is computed only once, as for a recurrent loop."""
    _caches.append({})
    try:
        yield
    finally:
        _caches.pop()


def _check_like(what: str, found: Any, expected: Tensor) -> None:
    is_tensor = isinstance(found, Tensor)
    if not is_tensor or (found.shape, found.dtype) != (expected.shape, expected.dtype):
        given = describe(found) if is_tensor else type(found).__name__
        raise ValueError(
            f"register_parametrization: {what} gives {given}, but the tensor is "
            f"{describe(expected)}; if that is intended, pass unsafe=True"
        )


def _store(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _new_like(original: Tensor, value: Tensor) -> Tensor:
    """A parameter or a buffer, as the original is, with that value."""
    is_parameter = isinstance(original, Parameter)
    return Parameter(value, original.requires_grad) if is_parameter else value.detach()


class ParametrizationList(ModuleList):
    """The parametrizations of one tensor, and their input: `original`, or `original0` and so on."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("ParametrizationList: needs one or more modules")
        super().__init__(modules)
        before, value = original.data, original.detach()
        for module in reversed(modules):
            with no_grad(), suppress(NotImplementedError):
                value = module.right_inverse(value) if hasattr(module, "right_inverse") else value
        self.unsafe, self.is_tensor = unsafe, isinstance(value, Tensor)
        self.ntensors = 1 if self.is_tensor else len(value)
        for name, part in zip(self._names(), self._parts(value), strict=True):
            # One tensor keeps its identity, so that optimizers and ties to it hold.
            _store(self, name, original if self.is_tensor else _new_like(original, part))
        try:
            if self.is_tensor:
                self._assign(value)
            if not unsafe:
                _check_like("the parametrization", self(), before)
        except Exception:
            original.data = before
            raise

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{k}" for k in range(self.ntensors)]

    def _originals(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names()]

    def _parts(self, value: Any) -> list[Tensor]:
        parts = list(value) if isinstance(value, Sequence) else [value]
        if [isinstance(part, Tensor) for part in parts] != [True] * self.ntensors:
            kinds = [type(part).__name__ for part in parts]
            raise ValueError(f"right_inverse: must give {self.ntensors} tensors, but gave {kinds}")
        return parts

    def _assign(self, value: Any) -> None:
        for original, part in zip(self._originals(), self._parts(value), strict=True):
            if part.dtype != original.dtype:
                raise ValueError(
                    f"right_inverse: must give {original.dtype}, but gave {part.dtype}"
                )
            original.data = part

    @no_grad()
    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that the tensor has that value. Assigning to it does this."""
        for module in reversed(list(self)):
            if not hasattr(module, "right_inverse"):
                raise RuntimeError(f"{type(module).__name__} does not implement right_inverse")
            value = module.right_inverse(value)
        self._assign(value)

    def forward(self) -> Tensor:
        first, *others = self
        return functools.reduce(lambda x, module: module(x), others, first(*self._originals()))


def _computed(name: str) -> property:
    def get(module: Module) -> Tensor:
        chain, cache = module.parametrizations[name], _caches[0] if _caches else {}
        if chain not in cache:
            cache[chain] = chain()
        return cache[chain]

    return property(get, lambda module, value: module.parametrizations[name].right_inverse(value))


def _class_with(base: type[Module], names: Sequence[str]) -> type[Module]:
    """A subclass with a property for each name. It never changes, so copies can share it."""
    if not names:
        return base
    members = {"__reduce_ex__": lambda self, _: (_blank, (base, names), self.__getstate__())}
    subclass = type(f"Parametrized{base.__name__}", (base,), members)
    for name in names:  # only now, as a base's `__init_subclass__` may take them for settings
        setattr(subclass, name, _computed(name))
    return subclass


def _blank(base: type[Module], names: Sequence[str]) -> Module:
    return object.__new__(_class_with(base, names))


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module has a parametrization, or without a name any of them."""
    chains = getattr(module, "parametrizations", None)
    if not isinstance(chains, ModuleDict):
        return False
    return len(chains) > 0 if tensor_name is None else tensor_name in chains


def type_before_parametrizations(module: Module) -> type[Module]:
    """The module's own class, of which a parametrized one has a subclass."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: _Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _Module:
    """From now on, reading the parameter or buffer gives `parametrization` of what it was.

    With a method `right_inverse`, which may give several tensors, its value is kept where that is
    possible, and can be assigned. Unless `unsafe`, the shape and the dtype have to stay the same.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            value = getattr(module, tensor_name)
            _check_like("the parametrization", result := parametrization(value), value)
            if hasattr(parametrization, "right_inverse"):
                with suppress(NotImplementedError):
                    _check_like("right_inverse", parametrization.right_inverse(result), value)
        module.parametrizations[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    if (original := (module._parameters | module._buffers).get(tensor_name)) is None:
        raise ValueError(
            f"register_parametrization: {type(module).__name__} has no parameter or buffer "
            f"{tensor_name!r}"
        )
    base = type_before_parametrizations(module)
    chain = ParametrizationList([parametrization], original, unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = chain
    module.__class__ = _class_with(base, list(module.parametrizations))  # type: ignore[assignment]
    return module


def remove_parametrizations(
    module: _Module, tensor_name: str, leave_parametrized: bool = True
) -> _Module:
    """Make it a plain tensor again: with its present value, or else with that of `original`."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization on {tensor_name!r}")
    chain, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    tensor = chain._originals()[0]
    if not (chain.is_tensor or leave_parametrized):
        raise ValueError(f"{tensor_name!r} has several originals, so needs leave_parametrized=True")
    if leave_parametrized:
        tensor = tensor if chain.is_tensor else _new_like(tensor, tensor)
        tensor.data = getattr(module, tensor_name)
    del module.parametrizations[tensor_name]
    module.__class__ = _class_with(base, list(module.parametrizations))  # type: ignore[assignment]
    if not module.parametrizations:
        del module.parametrizations
    _store(module, tensor_name, tensor)
    return module


def transfer_parametrizations_and_params(
    from_module: Module, to_module: _Module, tensor_name: str | None = None
) -> _Module:
    """Have `to_module` share the parametrizations and originals of one tensor, or of all."""
    chains = from_module.parametrizations if is_parametrized(from_module) else {}
    for name in chains if tensor_name is None or not chains else [tensor_name]:
        if not hasattr(to_module, name):
            setattr(to_module, name, Parameter(getattr(from_module, name)))
        for parametrization in chains[name]:
            register_parametrization(to_module, name, parametrization, unsafe=chains[name].unsafe)
        for part in chains[name]._names():
            setattr(to_module.parametrizations[name], part, getattr(chains[name], part))
    return to_module
