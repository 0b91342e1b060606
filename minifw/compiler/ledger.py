"""What a traced call does to tensors as objects: those that it makes, its writes, and `.grad`."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd import views
from minifw.autograd.graph import wrap
from minifw.compiler import Unreplayable
from minifw.compiler.calls import outline
from minifw.compiler.guards import Guards
from minifw.compiler.steps import Value
from minifw.compiler.tape import Tape
from minifw.compiler.tracing import Tracer
from minifw.ops.array.sparse import SelectedRows

_DEAD = object()


def _weakly(tensor: Any) -> Callable[[], Any]:
    """The traced call has to free its tensors as any other does."""
    reference = None if tensor is None else weakref.ref(tensor)
    return lambda: reference and (_DEAD if (found := reference()) is None else found)


def _fields(tensor: Any) -> tuple[int, ...]:
    node, sizes = tensor._node, (len(tensor._counter), len(vars(tensor)))
    return id(tensor._array), id(node), id(node and node.hooks), *sizes


class _Entry:
    """A tensor that the program has as an object, with how it was when last looked at."""

    def __init__(self, tensor: Tensor, value: Value) -> None:
        self.tensor, self.value, self.fields = weakref.ref(tensor), value, _fields(tensor)
        self.counter, self.version = tensor._counter, tensor._counter[0]
        self.grad = _weakly(tensor._grad)
        self.base = _weakly(tensor._view.base if tensor._view else tensor)


class Ledger:
    """It compares each tensor with how it was, and adds the steps that make the difference."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._entries: dict[int, _Entry] = {}
        self._made: list[Tensor] = []
        self._sparse: dict[int, tuple[SelectedRows, Guards, Value]] = {}  # by id

    def enter(self, tensor: Tensor, value: Value) -> None:
        """Have the value stand for the tensor, unless another does."""
        if self._find(tensor) is None:
            self._entries[id(tensor)] = _Entry(tensor, value)

    def _find(self, tensor: Any) -> Value | None:
        entry = self._entries.get(id(tensor))
        return entry.value if entry and entry.tensor() is tensor else None

    def _living(self) -> list[tuple[_Entry, Any]]:
        return [(x, tensor) for x in self._entries.values() if (tensor := x.tensor()) is not None]

    def check(self) -> None:
        """Refuse a change that no step could repeat."""
        if any(x.value.is_given and _fields(tensor) != x.fields for x, tensor in self._living()):
            raise Unreplayable("it changes the history or the memory of a tensor that it is given")
        if not all(guards.hold() for _, guards, _ in self._sparse.values()):
            raise Unreplayable("it changes a sparse gradient after an optimizer's step")

    def catch_up(self) -> None:
        """Add steps for the writes that have been counted, and the gradients that have been set."""
        add, changed = (
            self._tracer.add,
            [x for x in self._entries.values() if x.counter[0] != x.version],
        )
        for entry in {id(entry.counter): entry for entry in changed}.values():
            writes = entry.counter[0] - entry.version
            add("count", _count, entry.value, writes, entry.counter[1], is_final=True)
        self.overlook_writes()
        for entry, tensor in self._living():
            if tensor._grad is not entry.grad():
                grad = None if tensor._grad is None else self.value_of(tensor._grad)
                add("set_grad", setattr, entry.value, "_grad", grad, is_final=True)
                entry.grad = _weakly(tensor._grad)

    def overlook_writes(self) -> None:
        """The steps so far see to all the writes that have been counted."""
        for entry in self._entries.values():
            entry.version = entry.counter[0]

    def value_of(self, tensor: Any, may_have_history: bool = False) -> Value:
        """What stands for a tensor. If the call has made it, so does a step."""
        if value := self._find(tensor):
            return value
        if type(tensor) is SelectedRows:
            return self._value_of_rows(tensor)
        if type(tensor) is not Tensor or outline(tensor) is None or tensor._grad is not None:
            raise Unreplayable(f"it gives a {type(tensor).__name__} that is not plain")
        kin = [x for x in self._entries.values() if x.counter is tensor._counter]
        family = [tensor, *(x for x in self._made if x._counter is tensor._counter)]
        if any(x.requires_grad for x in family) and (kin or not may_have_history):
            raise Unreplayable("it gives a gradient that has a history, or a view that shares one")
        add, array, view = self._tracer.add, self._tracer.value_of(tensor), tensor._view
        if view and (source := next((x for x in kin if x.base() is view.base), None)):
            value = add("view", _view, array, source.value, view.cut_off, keeps=True)
        elif kin:
            value = add("alias", _alias, array, kin[0].value, keeps=True)
        else:
            value = add("tensor", _new, array, *tensor._counter, keeps=True)
        self._made.append(tensor)
        self.enter(tensor, value)
        return value

    def _value_of_rows(self, sparse: SelectedRows) -> Value:
        if id(sparse) not in self._sparse:
            (guards := Guards()).add_items("", vars(sparse).values())
            parts = self.value_of(sparse.rows), self.value_of(sparse.values), sparse.height
            value = self._tracer.add("rows", _selected_rows, *parts, keeps=True)
            self._sparse[id(sparse)] = sparse, guards, value
        return self._sparse[id(sparse)][2]

    def add_history(self) -> Tape | None:
        """Add the step that gives the new tensors their nodes, if any requires grad."""
        if not (recorded := [x for x in self._made if x.requires_grad]):
            return None
        ends = {t._node: x.value for x, t in self._living() if x.value.is_given and t._node}
        counters = {id(entry.counter): entry.value for entry in self._entries.values()}
        tape = Tape([views.history(x) for x in recorded], ends, counters, self._tracer)
        values = [*map(self.value_of, recorded), *tape.needs]
        self._tracer.add("tape", tape.attach, *values, keeps=True, is_final=True)
        return tape


def _count(tensor: Tensor, writes: int, op: str) -> None:
    tensor._counter[:2] = tensor._counter[0] + writes, op


def _new(array: Any, version: int, op: str | None) -> Tensor:
    return wrap(array, None, [version, op])


def _selected_rows(rows: Tensor, values: Tensor, height: int) -> SelectedRows:
    sparse = object.__new__(SelectedRows)  # the steps have checked the rows
    sparse.rows, sparse.values, sparse.height = rows, values, height
    return sparse


def _alias(array: Any, other: Tensor) -> Tensor:
    return wrap(array, None, other._counter)


def _view(array: Any, base: Tensor, cut_off: str | None) -> Tensor:
    return views.attach(wrap(array), base, cut_off)
