"""Reading a pickle as data.

Python's own unpickler lets even an allowed name be changed or misused, and trusts the sizes that
it reads. This one knows only the opcodes that build values, and calls only the functions given.
"""

from __future__ import annotations

import pickletools
import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from minifw.serialization.rebuilding import CheckpointError, check_depth

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set, "EMPTY_TUPLE": tuple}
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|UNICODE|STRING|BYTES)\d?")
_TAKES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}  # from the stack
_MOST_KEY_PARTS = 500


def _key(key: Any) -> Any:
    """Hashing recurses without a limit, and visits a tuple that is shared once for each use."""
    parts = [key]
    for part in parts:
        parts += part if isinstance(part, tuple) else ()
        if len(parts) > _MOST_KEY_PARTS:
            raise CheckpointError(f"has a key of more than {_MOST_KEY_PARTS} parts")
    return key


def _listed(items: Any) -> Iterable[Any]:
    """Only a container that the file spelled out is iterated: a tensor's size costs it nothing."""
    if not isinstance(items, (list, tuple, dict)):
        raise CheckpointError(f"is corrupt: it builds a container from a {type(items).__name__}")
    return items.items() if isinstance(items, dict) else items


def _mapping(kind: type) -> Callable[..., Any]:
    return lambda pairs=(): kind({_key(key): value for key, value in _listed(pairs)})


def _numpy_dtype(code: str, *flags: Any) -> np.dtype[Any]:
    if not re.fullmatch(r"[biufc]\d+", code):
        raise CheckpointError(f"holds NumPy values of dtype {code!r}, which are not numbers")
    return np.dtype(code)


def _as_bytes(data: Any) -> bytes:
    return data if type(data) is bytes else data.encode("latin-1")  # as Python 2's strings are read


class _UnbuiltArray:
    """NumPy pickles an array as an empty one, which the BUILD opcode then fills."""

    array: Any = None

    def __init__(self, *placeholders: Any) -> None:
        pass


_ALWAYS_ALLOWED: dict[str, Any] = {
    "collections.OrderedDict": _mapping(OrderedDict),
    "collections.Counter": _mapping(Counter),
    "builtins.set": lambda items=(): set(map(_key, _listed(items))),
    "builtins.frozenset": lambda items=(): frozenset(map(_key, _listed(items))),
    "builtins.complex": complex,
    "builtins.bytes": lambda: b"",
    "_codecs.encode": lambda text, encoding: _as_bytes(text),
    "numpy.dtype": _numpy_dtype,
    "numpy.ndarray": "numpy.ndarray",  # it is only ever passed to `_reconstruct`
    "numpy._core.multiarray._reconstruct": _UnbuiltArray,
    "numpy._core.multiarray.scalar": lambda dtype, data: _numbers(dtype, data).reshape(())[()],
}


def _numbers(dtype: Any, data: Any) -> Any:
    return np.frombuffer(_as_bytes(data), _numpy_dtype(dtype.str[1:]))


def _built(target: Any, state: Any) -> Any:
    if isinstance(target, _UnbuiltArray):
        _, shape, dtype, is_fortran, data = state
        target.array = _numbers(dtype, data).reshape(shape, order="CF"[is_fortran]).copy("K")
        return target.array
    if isinstance(target, np.dtype) and state[1] == ">":
        raise CheckpointError("holds big-endian NumPy values")
    if not isinstance(target, (np.dtype, OrderedDict)):  # a state_dict's `_metadata` is dropped
        raise CheckpointError(f"is corrupt: it sets the state of a {type(target).__name__}")
    return target


def _look_up(module: str, name: str, allowed: Mapping[str, Any]) -> Any:
    current = module.replace("__builtin__", "builtins").replace("numpy.core", "numpy._core")
    if f"{current}.{name}" not in allowed:
        raise CheckpointError(
            f"holds {module}.{name}, which is not among the tensor and container types that are "
            "rebuilt; save only a state_dict and plain values"
        )
    return allowed[f"{current}.{name}"]


def unpickle(
    data: bytes,
    allowed: Mapping[str, Any] | None = None,
    load_persistent: Callable[[Any], Any] | None = None,
) -> Any:
    """Plain values, containers and numeric NumPy arrays, and what `allowed` has by dotted name."""
    names = _ALWAYS_ALLOWED | dict(allowed or {})
    stack: list[Any] = []
    below_marks: list[list[Any]] = []
    memo: dict[int, Any] = {}
    argument: Any
    for opcode, argument, _ in pickletools.genops(data):
        name, items = opcode.name, []
        if pickletools.markobject in opcode.stack_before:
            items, stack = stack, below_marks.pop()
        elif name in _TAKES:
            items = [stack.pop() for _ in range(_TAKES[name])][::-1]
        match name:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                below_marks.append(stack)
                stack = []
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                known = memo[argument]
                stack.append(known.array if isinstance(known, _UnbuiltArray) else known)
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(items))
            case "FROZENSET":
                stack.append(frozenset(map(_key, items)))
            case "APPEND" | "APPENDS":
                list.extend(stack[-1], items)
            case "ADDITEMS":
                set.update(stack[-1], map(_key, items))
            case "SETITEM" | "SETITEMS" if isinstance(stack[-1], dict):
                for key, value in zip(items[::2], items[1::2], strict=True):
                    stack[-1][_key(key)] = value
            case "GLOBAL":
                stack.append(_look_up(*argument.split(" ", 1), allowed=names))  # type: ignore[misc]
            case "STACK_GLOBAL":
                stack[-2:] = [_look_up(stack[-2], stack[-1], names)]
            case "REDUCE" | "NEWOBJ":
                stack[-2:] = [stack[-2](*_listed(stack[-1]))]
            case "BUILD":
                stack[-2:] = [_built(*stack[-2:])]
            case "BINPERSID" if load_persistent:
                stack[-1] = load_persistent(stack[-1])
            case _ if name in _CONSTANTS or _LITERAL.fullmatch(name):
                stack.append(_CONSTANTS.get(name, argument))
            case _ if name in _EMPTY:
                stack.append(_EMPTY[name]())
            case _:
                raise CheckpointError(f"has the pickle opcode {name} where no plain value needs it")
    (result,) = stack
    _height(result, 1, {})
    return result


def _height(value: Any, depth: int, known: dict[int, int]) -> int:
    """How many containers deep a value goes. One that contains itself goes too deep."""
    if not isinstance(value, (list, tuple, dict, set, frozenset)):
        return 0
    check_depth(depth + known.get(id(value), 1) - 1)
    if id(value) not in known:
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        known[id(value)] = 1 + max((_height(part, depth + 1, known) for part in parts), default=0)
    return known[id(value)]
