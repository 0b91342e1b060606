"""The short cut for calls that keep coming: their kernels run without the checks that led to them.

On small tensors, reading the arguments takes most of a call's time, and gives the same answer for
as long as only the tensors' values change. So such a call is watched once, and its ops are written
down as a *recipe*, which `native/src/recall.h` finds again. The Python stays the definition: a call
that reads a value, warns, records several ops, or does anything but run ops never gets a recipe.
"""

from __future__ import annotations

import builtins
import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from types import CodeType, EllipsisType, FunctionType, NoneType
from typing import Any, NamedTuple

import numpy as np

from minifw import random
from minifw.autograd import locks, views
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import NeedsDense, TensorBase, is_tensor, next_rank, wrap
from minifw.autograd.modes import Mode
from minifw.autograd.op import Computed, New, Op
from minifw.autograd.op_node import OpNode
from minifw.backends import native
from minifw.backends.dispatch import kernel_context
from minifw.core import devices, dtypes, layout, slips
from minifw.core.trees import with_parts

_LARGEST = 1 << 15  # elements of a new array; a recipe frees none before its end

# Besides its arguments, a call may depend on these.
_SETTINGS = (
    (thread, "recording", "inference", "modes", "casting", "on_save"),
    (devices._defaults, "stack"),
    (dtypes, "_default"),
    (native, "kernels"),
    (random.default_generator, "_started"),
)
_ATOMS = (NoneType, bool, EllipsisType, dtypes.dtype, layout.memory_format, devices.device)


class _Step(NamedTuple):
    op: type[Op]
    args: tuple[Any, ...]
    results: tuple[Any, ...]


class _Watcher(Mode):
    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self.is_repeatable, self._warnings = True, slips.count

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        result = op.apply(*args)
        results = result if type(result) is tuple else (result,)
        if op is New and all(x._array.size <= _LARGEST for x in results):
            # It is the same every time, so a copy of it will do. Later ops may write into this one.
            self.steps += [_Step(Computed, (x._array.copy("K").copy, "K"), (x,)) for x in results]
        elif result is not NotImplemented:
            self.steps.append(_Step(op, args, results))
        self.is_repeatable &= not (op.size_from_values or op.minds_addresses)
        return result

    def read(self, tensor: Any) -> None:
        self.is_repeatable = False

    def stop(self) -> None:
        super().stop()
        self.is_repeatable &= self._warnings == slips.count


class _Unrepeatable(Exception):
    """The call has done something that a recipe could not."""


def _require(condition: Any) -> None:
    if not condition:
        raise _Unrepeatable


class _Writer:
    """Writes a recipe: a function of the call's tensors, in which a name stands for each array."""

    def __init__(self, tensors: list[Any], before: list[tuple[Any, ...]]) -> None:
        self.tensors, self.before, self.lines = tensors, before, list[str]()
        self.names = {id(x._array): f"t{k}._array" for k, x in enumerate(tensors)}
        self.constants: dict[str, Any] = {
            "new": object.__new__,
            "link": views.attach,
            "array": np.asarray,
        }
        self.constants |= {"__builtins__": builtins, "__name__": __name__}
        self._has_had_effect = False
        self.fixed: set[int] = set()  # the arrays that are the same in every call

    def name_of(self, value: Any) -> str:
        if is_tensor(value):
            _require(id(value._array) in self.names)
            return self.names[id(value._array)]
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def add_steps(self, steps: list[_Step], outputs: list[Any]) -> None:
        changing = {id(x._counter) for x in outputs}
        changing |= {id(x._counter) for step in steps for x in step.op.targets(step.args)}
        for op, args, results in steps:
            made = [x for x in results if is_tensor(x)]
            _require(all(type(x._array) is np.ndarray for x in made))
            _require(op.may_alias or op.writes or all(x._array.size <= _LARGEST for x in made))
            are_fixed = [id(x._array) in self.fixed for x in args if is_tensor(x)]
            is_fixed = all(are_fixed) if are_fixed else op is Computed
            if is_fixed and not op.has_effect and changing.isdisjoint(id(x._counter) for x in made):
                self.names |= {id(x._array): self.name_of(x._array) for x in made}
                self.fixed |= {id(x._array) for x in made}
            else:
                self._add_call(op, args, results)

    def _add_call(self, op: type[Op], args: tuple[Any, ...], results: tuple[Any, ...]) -> None:
        kernel, *given = op.call_for(args)
        call = f"{self.name_of(kernel)}({', '.join(map(self.name_of, given))})"
        self.lines.append(f"{(name := f'v{len(self.lines)}')} = {call}")
        if op.may_decline:  # on other values, although it did not on these
            _require(not self._has_had_effect)
            self.lines.append(f"if {name} is NotImplemented: return {name}")
        self._has_had_effect |= op.writes or op.draws
        for k, x in enumerate(results):
            if is_tensor(x) and id(x._array) not in self.names:
                item = f"{name}[{k}]" if len(op.outputs) > 1 or len(results) > 1 else name
                if not x._array.ndim:  # NumPy gives a scalar
                    self.lines.append(f"{name}_{k} = array({item})")
                self.names[id(x._array)] = item if x._array.ndim else f"{name}_{k}"

    def add_writes(self) -> None:
        """What a write leaves in the counters. All else about the tensors must be as it was."""
        counted = set()
        for k, (x, (*fields, version)) in enumerate(zip(self.tensors, self.before, strict=True)):
            _require(all(a is b for a, b in zip(_fields(x), fields, strict=True)))
            _require(len(x._counter) == 2)
            if x._counter[0] != version and id(x._counter) not in counted:
                counted.add(id(x._counter))
                self.lines.append(f"c = t{k}._counter; c[0] += {x._counter[0] - version}")
                self.lines.append(f"c[1] = {x._counter[1]!r}")
        if counted:  # where two arguments overlap is not in the key
            pairs = itertools.combinations((x._array for x in self.tensors), 2)
            _require(all(a is b or not np.may_share_memory(a, b) for a, b in pairs))
            self.lines = [f"with {self.name_of(locks)}.memory:", *(f" {x}" for x in self.lines)]

    def output(self, value: Any, others: list[Any]) -> str:
        sources = [k for k, x in enumerate(self.tensors) if x._counter is value._counter]
        if given := [k for k in sources if self.tensors[k] is value]:
            return f"t{given[0]}"
        _require(type(value) is type(wrap(None)) and len(value._counter) == 2)
        _require(value._array.flags.writeable and not vars(value))
        if not sources:
            _require(sum(x._counter is value._counter for x in others) == 1 and value._view is None)
            _require(value._node is None or len(others) == 1)
            if value._node:
                return self._recorded(value)
            return self._wrapped(value, "None", value._counter)
        _require(value._node is None)
        _require(len(sources) == 1 and value._view is not None)
        return f"link({self._wrapped(value, 'None', f't{sources[0]}._counter')}, t{sources[0]})"

    def _wrapped(self, value: Any, node: str, counter: Any) -> str:
        """Write out what `wrap` does, which spares a call."""
        y = f"y{len(self.lines)}"
        self.lines += [
            f"{y} = new({self.name_of(type(value))}); {y}._array = {self.name_of(value)}",
            f"{y}._node = {node}; {y}._counter = {counter}; {y}._view = {y}._grad = None",
        ]
        return y

    def _recorded(self, value: Any) -> str:
        """The result of the call's only op, with its node."""
        node, name_of = value._node, self.name_of
        _require(type(node) is OpNode and len(self.steps) == 1 and not self._has_had_effect)
        _, args, results = self.steps[0]
        y = self._wrapped(value, f"n = new({name_of(OpNode)})", value._counter)
        names = {id(x): f"t{k}" for k, x in enumerate(self.tensors)} | {id(value): y}
        _require(all(id(x) in names for x in args if is_tensor(x)))
        parents = [f"{names[id(x)]}._node" if is_tensor(x) else "None" for x in args]
        kept = [(*args, *results)[position] for position in node.plan.kept]
        _require(all(is_tensor(x) or x is None or any(x is arg for arg in args) for x in kept))
        saved = [*map(name_of, kept), *map(name_of, node.saved[len(kept) :])]
        owners = [(k, names[id(x)]) for k, x in enumerate(kept) if id(x) in names]
        versions = [f"({k}, {x}._counter, {x}._counter[0])" for k, x in owners]
        memos = [k for k, x in enumerate(kept) if is_tensor(x) and id(x) not in names]
        versions += [f"({k}, [0, None], 0)" for k in memos]
        self.lines += [
            f"n.plan, n.rank, n.hooks = {name_of(node.plan)}, {name_of(next_rank)}(), None",
            f"n.shape, n.dtype = {name_of(node.shape)}, {name_of(node.dtype)}",
            f"n.parents, n.saved = [{', '.join(parents)}], [{', '.join(saved)}]",
            f"n.versions = [{', '.join(versions)}]",
        ]
        return y

    def recipe(self, steps: list[_Step], result: Any) -> Callable[..., Any]:
        outputs = [] if result is None else list(result) if isinstance(result, tuple) else [result]
        _require(all(map(is_tensor, outputs)))
        self.steps = steps
        # Whether a write is allowed, and what it does to the tape, depends on the kinds of node.
        is_recorded = thread.recording and any(x._node for x in self.tensors)
        _require(not (is_recorded and any(step.op.writes for step in steps)))
        self.add_steps(steps, outputs)
        self.add_writes()
        values = ", ".join(self.output(x, outputs) for x in outputs)
        if isinstance(result, tuple):
            make = self.name_of(getattr(type(result), "_make", tuple))
            values = f"{make}([{values}])"
        parameters = ", ".join(f"t{k}" for k in range(len(self.tensors)))
        body = [*self.lines, f"return {values}"]
        if not self._has_had_effect:  # the Python then raises the error in its own words
            body = [
                "try:",
                *(f" {line}" for line in body),
                "except Exception: return NotImplemented",
            ]
        source = "\n ".join([f"def recipe({parameters}):", *body])
        return FunctionType(_compiled(source), self.constants)


@functools.lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    return next(x for x in compile(source, "<recipe>", "exec").co_consts if type(x) is CodeType)


def _fields(tensor: Any) -> tuple[Any, ...]:
    return tensor._array, tensor._node, tensor._view, tensor._counter


def _walked(value: Any) -> Iterator[Any]:
    """The arguments and all within them, in the order in which `recall.h` comes to them."""
    yield value
    if isinstance(value, (tuple, list)):
        for item in value:
            yield from _walked(item)
    elif type(value) is slice:
        yield from _walked((value.start, value.stop, value.step))


def _with_own_lists(value: Any) -> Any:
    """An op may keep a list that it is given, and the caller may go on to change that."""
    if not isinstance(value, (tuple, list)):
        return value
    items = list(map(_with_own_lists, value))
    return items if type(value) is list else with_parts(value, dict(enumerate(items)))


def _settings() -> list[Any]:
    return [getattr(owner, name) for owner, *names in _SETTINGS for name in names]


def _learn(function: Any, recipes: dict[bytes, Any], key: bytes, args: Any, kwargs: Any) -> Any:
    """Make the call, and leave its recipe under the key, or None if it can have none."""
    recipes[key] = None
    if thread.modes or thread.casting or thread.on_save or not native.is_enabled():
        return NotImplemented
    args, kwargs = _with_own_lists(args), {k: _with_own_lists(v) for k, v in (kwargs or {}).items()}
    given = list(_walked([args, *kwargs.values()]))
    tensors = list(filter(is_tensor, given))
    before = [(*_fields(x), x._counter[0]) for x in tensors]
    # The key has the addresses of these.
    held = [type(x) if is_tensor(x) else x for x in given if not isinstance(x, (tuple, list))]
    settings = _settings()
    with _Watcher() as watcher:
        result = function(*args, **kwargs)
    try:
        _require(watcher.is_repeatable and all(map(operator.is_, settings, _settings())))
        (writer := _Writer(tensors, before)).name_of([held, settings])
        recipes[key] = writer.recipe(watcher.steps, result)
    except (_Unrepeatable, NeedsDense):
        pass
    return result


recall = native.recall(TensorBase, _ATOMS, _SETTINGS, kernel_context(), _learn)
