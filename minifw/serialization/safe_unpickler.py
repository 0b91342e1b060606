"""Reading a pickle as data.

Python's own unpickler lets even an allowed name be changed or misused, and trusts the sizes that
it reads. This one knows only the opcodes that build values, and calls only the functions given.
"""

from __future__ import annotations

import _compat_pickle
import pickletools
import re
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from minifw.serialization import plain_values
from minifw.serialization.plain_values import TRUST, Unbuilt, key, listed
from minifw.serialization.rebuilding import MAX_DEPTH, CheckpointError

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set, "EMPTY_TUPLE": tuple}
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|UNICODE|BYTES|BYTEARRAY)\d?")
_TAKES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2, "POP": 1}  # items


class Rules:
    """What a pickle may name, and what becomes of its calls. These allow the plain values."""

    encoding = "latin-1"  # of Python 2's strings
    way_out = ""  # for a name that is refused, which goes in place of {}
    functions: Mapping[str, Callable[..., Any]] = plain_values.FUNCTIONS
    classes: Mapping[Any, Callable[..., Any] | None] = plain_values.CLASSES

    def is_trusted(self, value: Any) -> bool:
        """Whether the program has allowed this class or function to run its own code."""
        return False

    def persistent_load(self, reference: Any) -> Any:
        """The object that the pickle refers to outside itself."""
        raise CheckpointError("refers to data outside itself")

    def find(self, module: str, name: str) -> Any:
        """The object of that name."""
        path = f"{module.replace('numpy.core', 'numpy._core').removesuffix('._local')}.{name}"
        if (found := self.functions.get(path) or plain_values.VALUES.get(path)) is None:
            raise CheckpointError(
                f"holds {module}.{name}, which is not rebuilt, as it could run code"
                + self.way_out.format(name)
            )
        return found

    def call(self, opcode: str, function: Any, args: Any, kwargs: Mapping[str, Any] = {}) -> Any:
        """The result of REDUCE, NEWOBJ or NEWOBJ_EX."""
        if any(function is known for known in self.functions.values()):
            return function(*listed(args))
        if isinstance(function, type) and (guarded := self.classes.get(function)):
            return guarded(*listed(args))
        if not self.is_trusted(function):
            raise CheckpointError(f"calls {function!r:.80}, which no plain value needs; {TRUST}")
        if opcode == "REDUCE":
            return function(*listed(args))
        return function.__new__(function, *listed(args), **kwargs)

    def build(self, target: Any, state: Any) -> Any:
        """The result of BUILD."""
        if isinstance(target, Unbuilt):
            target.value = target.fill(*listed(state))
            return target.value
        if type(target) not in plain_values.WITH_STATE and not self.is_trusted(type(target)):
            raise CheckpointError(f"is corrupt: it sets the state of a {type(target).__name__}")
        set_state(target, state)
        return target


def set_state(target: Any, state: Any) -> None:
    """What pickle does with the state of a new object."""
    if hasattr(type(target), "__setstate__"):
        type(target).__setstate__(target, state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(target).update(listed(attributes))
    for name, value in listed(slots):
        setattr(target, name, value)


def modern(module: str, name: str) -> tuple[str, str]:
    """A name as Python 3 has it. Protocol 2 writes those of Python 2."""
    renamed = _compat_pickle.IMPORT_MAPPING.get(module, module), name
    return _compat_pickle.NAME_MAPPING.get((module, name), renamed)


def unpickle(data: Any, rules: Rules | None = None) -> Any:
    """The value in a pickle, given as bytes or as a file, if the rules allow all its parts."""
    rules = rules or Rules()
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
            case "PROTO" | "FRAME" | "STOP" | "POP" | "POP_MARK":
                pass
            case "MARK":
                below_marks.append(stack)
                stack = []
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                known = memo[argument]
                stack.append(known.value if isinstance(known, Unbuilt) else known)
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(items))
            case "FROZENSET":
                stack.append(frozenset(map(key, items)))
            case "APPEND" | "APPENDS" if isinstance(stack[-1], (list, deque)):
                stack[-1].extend(items)
            case "ADDITEMS":
                set.update(stack[-1], map(key, items))
            case "SETITEM" | "SETITEMS" if isinstance(stack[-1], dict):
                for item_key, value in zip(items[::2], items[1::2], strict=True):
                    stack[-1][key(item_key)] = value
            case "GLOBAL":
                stack.append(rules.find(*modern(*argument.split(" ", 1))))
            case "STACK_GLOBAL":
                stack[-2:] = [rules.find(*map(str.__str__, stack[-2:]))]
            case "REDUCE" | "NEWOBJ":
                stack[-2:] = [rules.call(name, *stack[-2:])]
            case "NEWOBJ_EX":
                stack[-3:] = [rules.call(name, *stack[-3:])]
            case "BUILD":
                stack[-2:] = [rules.build(*stack[-2:])]
            case "BINPERSID":
                stack[-1] = rules.persistent_load(stack[-1])
            case "BINSTRING" | "SHORT_BINSTRING":
                raw = argument.encode("latin-1")
                stack.append(raw if rules.encoding == "bytes" else raw.decode(rules.encoding))
            case _ if name in _CONSTANTS or _LITERAL.fullmatch(name):
                stack.append(_CONSTANTS.get(name, argument))
            case _ if name in _EMPTY:
                stack.append(_EMPTY[name]())
            case _:
                raise CheckpointError(
                    f"has the pickle opcode {name} where no plain value needs it; {TRUST}"
                )
    (result,) = stack
    _height(result, 1, {})
    return result


def _height(value: Any, depth: int, known: dict[int, int]) -> int:
    """How many containers deep a value goes, without going round where one holds itself."""
    if not isinstance(value, (list, tuple, dict, set, frozenset, deque)):
        return 0
    if depth + known.get(id(value), 1) - 1 > MAX_DEPTH:
        raise CheckpointError(f"has containers nested more than {MAX_DEPTH} deep; {TRUST}")
    if id(value) not in known:
        known[id(value)] = 0
        parts = [*dict.keys(value), *dict.values(value)] if isinstance(value, dict) else value
        known[id(value)] = 1 + max((_height(part, depth + 1, known) for part in parts), default=0)
    return known[id(value)]
