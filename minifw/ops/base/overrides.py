"""`__torch_function__`: classes and modes that take over the calls of public functions."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self, TypeVar, cast

from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import is_tensor
from minifw.core.temporary import swapped

__all__ = [
    "TorchFunctionMode", "handle_torch_function", "has_torch_function", "has_torch_function_unary",
    "has_torch_function_variadic", "is_tensor_like", "resolve_name", "wrap_torch_function",
]  # fmt: skip

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The types of argument that call for a closer look. Each op tests first whether there are any.
WATCHED: set[type] = set()


class _Thread(threading.local):
    heeds_subclasses = heeds_any = True


_thread = _Thread()


def watch(*kinds: type) -> None:
    """Have the ops look for overrides from now on, and in arguments of those types."""
    WATCHED.update((list, tuple, *kinds))


def DisableTorchFunctionSubclass() -> AbstractContextManager[Any]:
    """A block in which no class's `__torch_function__` is called. That of a mode still is."""
    return swapped(_thread, "heeds_subclasses", False)


def DisableTorchFunction() -> AbstractContextManager[Any]:
    """A block in which no `__torch_function__` is called."""
    return swapped(_thread, "heeds_any", False)


def _disabled_torch_function_impl(
    func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    """As the `__torch_function__` of a subclass of Tensor, it leaves the ops' results plain."""
    with DisableTorchFunctionSubclass():
        return func(*args, **(kwargs or {}))


def overrides(kind: type) -> bool:
    """Whether the class has a `__torch_function__` that is not turned off."""
    off = _disabled_torch_function_impl
    return getattr(kind, "__torch_function__", off) is not off


def _overriders(values: Iterable[Any]) -> list[Any]:
    """One value of each overriding class, from left to right, but each before its bases."""
    found: list[Any] = []
    for value in values if _thread.heeds_subclasses and _thread.heeds_any else ():
        for item in value if type(value) in (list, tuple) else (value,):
            kind = type(item)
            is_new = all(kind is not type(other) for other in found)
            if is_new and (kind in WATCHED or not is_tensor(item)) and overrides(kind):
                bases = (k for k, other in enumerate(found) if isinstance(item, type(other)))
                found.insert(next(bases, len(found)), item)
    return found


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a mode, or the class of one of the arguments, would take over a call."""
    return bool((thread.function_modes and _thread.heeds_any) or _overriders(relevant_args))


def has_torch_function_variadic(*args: Any) -> bool:
    """`has_torch_function`, of the arguments themselves."""
    return has_torch_function(args)


has_torch_function_unary = has_torch_function_variadic


def is_taken_over(*values: Any) -> bool:
    """A quicker `has_torch_function`, which misses a class that is no Tensor's until it is met."""
    if WATCHED.isdisjoint(map(type, values)):
        return bool(thread.function_modes) and _thread.heeds_any
    return has_torch_function(values)


def meets_stranger(*values: Any) -> bool:
    """After a call has failed: whether that was on an overriding class that is not yet watched."""
    if strangers := {type(value) for value in _overriders(values)} - WATCHED:
        watch(*strangers)
    return bool(strangers)


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Offer a call to the innermost mode, and then to each overriding class among the arguments."""
    takers = _overriders(relevant_args)
    types = tuple(map(type, takers))
    if thread.function_modes and _thread.heeds_any:
        *outer, mode = thread.function_modes
        with swapped(thread, "function_modes", tuple(outer)):
            result = mode.__torch_function__(public_api, types, args, kwargs)
            if result is not NotImplemented or not takers:
                return result
            return handle_torch_function(public_api, takers, *args, **kwargs)
    for taker in takers:
        result = taker.__torch_function__(public_api, types, args, kwargs)
        if result is not NotImplemented:
            return result
    if public_api.__name__.startswith("__"):  # Python has its own ways for an operator
        return NotImplemented
    raise TypeError(
        f"no implementation found for {resolve_name(public_api)!r}: the __torch_function__ of "
        f"{' and of '.join(kind.__name__ for kind in types)} returned NotImplemented"
    )


def hand_over(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`handle_torch_function`, where all the arguments are relevant."""
    return handle_torch_function(function, (*args, *kwargs.values()), *args, **kwargs)


def wrap_torch_function(
    dispatcher: Callable[..., Sequence[Any]],
) -> Callable[[_Function], _Function]:
    """A decorator that makes a function overridable by the arguments that `dispatcher` picks."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def offered(*args: Any, **kwargs: Any) -> Any:
            if has_torch_function(relevant := dispatcher(*args, **kwargs)):
                return handle_torch_function(offered, relevant, *args, **kwargs)
            return function(*args, **kwargs)

        return cast(_Function, offered)

    return decorate


def is_tensor_like(inp: Any) -> bool:
    """Whether the value is a tensor, or its class has a `__torch_function__`."""
    return hasattr(type(inp), "__torch_function__")


def resolve_name(f: Any) -> str:
    """The full name of a function, as PyTorch has it."""
    module = getattr(f, "__module__", "minifw").replace("minifw", "torch")
    return f"{module}.{f.__qualname__}"


class TorchFunctionMode:
    """Within a `with` block, its `__torch_function__` gets this thread's calls of all ops."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    def __enter__(self) -> Self:
        watch()
        thread.function_modes += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        thread.function_modes = thread.function_modes[:-1]
