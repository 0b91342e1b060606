"""Makes an ordinary call, and of what it has done to tensors, a program."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd import views
from minifw.autograd.grad_mode import no_grad, thread, under_casting
from minifw.autograd.graph import Node, is_tensor, next_rank, wrap
from minifw.autograd.op import Op
from minifw.compiler import Unreplayable, passes
from minifw.compiler.calls import Call, outline
from minifw.compiler.guards import NUMBERS
from minifw.compiler.program import Program
from minifw.compiler.state import ATOMS, Snapshot
from minifw.compiler.steps import Value
from minifw.compiler.tape import Tape
from minifw.compiler.tracing import Tracer, Unsettled
from minifw.compiler.watching import Footprint, Watch
from minifw.core import devices, pytree, slips
from minifw.core.temporary import swapped
from minifw.optim.parameterwise import ParameterwiseOptimizer


class _Known:
    """A tensor that the program has as an object, with how it was when last looked at."""

    def __init__(self, tensor: Tensor, value: Value) -> None:
        self.tensor, self.value = weakref.ref(tensor), value
        self.counter, self.version = tensor._counter, tensor._counter[0]
        self.grad: Callable[[], Any] = _weakly(tensor._grad)
        self.fields = _fields(tensor)


def _weakly(tensor: Any) -> Callable[[], Any]:
    """If it has died, this gives a value that is no tensor's `.grad`."""
    reference = None if tensor is None else weakref.ref(tensor)
    return lambda: reference and (found if (found := reference()) is not None else False)


def _fields(tensor: Any) -> tuple[Any, ...]:
    node = tensor._node
    return (
        id(tensor._array),
        id(node),
        id(node and node.hooks),
        len(tensor._counter),
        len(vars(tensor)),
    )


class Recording(Tracer):
    """One traced call. The snapshot is taken before it, by the footprint of the call before."""

    def __init__(self, roots: list[Any], call: Call, footprint: Footprint) -> None:
        self.call, self.footprint, self.watch = call, footprint, Watch()
        self.snapshot = Snapshot.of(
            [*roots, Tensor, *call.objects, *map(type, call.tensors)], footprint
        )
        super().__init__(self.snapshot.generators)
        self.known: dict[int, _Known] = {}
        self.inputs: list[Value] = []  # the arguments' tensors, and then the old gradients
        self.grad_owners: list[int] = []  # for each of the latter, a place in `owners`
        self.owners = [*call.tensors, *(tensor for tensor, _ in self.snapshot.tensors)]
        self.grads = [x._grad for x in self.owners] if footprint.uses_grads() else []
        self._made: list[Tensor] = []
        self._warnings = slips.count
        with self.minding():
            self._take_inputs()

    def _take_inputs(self) -> None:
        for tensor, name in self.snapshot.tensors:
            self.given_array(tensor, held=tensor._array, name=name)
            self.known[id(tensor)] = _Known(tensor, Value(is_given=True, held=tensor))
        owned = [(k, x) for k, x in enumerate(self.grads) if x is not None and not x.is_sparse]
        self.grad_owners = [k for k, _ in owned]
        fresh = [*self.call.tensors, *(grad for _, grad in owned)]
        self.program = Program(self.snapshot, self.call, fresh, self.grads, self.grad_owners)
        self.grads = []  # they must be free to die
        for tensor in fresh:
            if outline(tensor) == (None,):
                raise Unreplayable("a tensor is sparse, or has attributes, or is a conjugate")
            self.inputs.append(value := Value(is_given=True))
            self.known.setdefault(id(tensor), _Known(tensor, value))
            if not self.find(tensor._array):
                array = self.given_array(tensor, name="input")
                self.add("array", operator.attrgetter("_array"), value, results=[array])

    def given_array(self, tensor: Tensor, **facts: Any) -> Value:
        """The value for the array of a tensor that is older than the call."""
        if tensor.is_meta:
            raise Unreplayable("a tensor is on the meta device")
        return self.given(tensor._array, **facts)

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Make the call. Then there is either an `obstacle`, or a finished `program`."""
        # What `autocast` has converted before the call would be tensors from an unknown place.
        casting = thread.casting and thread.casting._replace(cache=thread.casting.cache and {})
        self.since = next_rank()
        with swapped(thread, "pieces", None), self:
            result = under_casting(casting, self.watch.run, function, args, kwargs)
        try:
            self._check(Call(args, kwargs))
            self._finish(result)
        except Unreplayable as obstacle:
            self.obstacle = obstacle.with_traceback(None)
        return result

    def _check(self, after: Call) -> None:
        if self.watch.obstacle:
            raise self.watch.obstacle
        if not self.footprint.covers(self.watch.footprint):
            raise self.obstacle or Unsettled("it runs other code each time")
        if obstacle := self.snapshot.obstacle or self.obstacle:
            raise obstacle
        if self._warnings != slips.count:
            raise Unsettled("it gives a warning")
        if not self.snapshot.guards.hold():
            name = self.snapshot.guards.first_change()
            raise Unsettled(f"it changes {name or 'an argument'}", self.footprint.place_of(name))
        same = map(
            operator.is_, (*after.tensors, *after.objects), (*self.call.tensors, *self.call.objects)
        )
        if after.key != self.call.key or not all(same):
            raise Unreplayable("it changes one of its arguments, or a setting")
        for known in self.known.values():
            tensor = known.tensor()
            if known.value.is_given and tensor is not None and _fields(tensor) != known.fields:
                raise Unreplayable(
                    "it changes the history or the memory of a tensor that it is given"
                )

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        was_paused, self.watch.is_paused = self.watch.is_paused, True
        count, self.watch.has_met_check = len(self.steps), False
        try:
            result = super().op(op, args)
        finally:
            self.watch.is_paused = was_paused
        if self.watch.has_met_check and len(self.steps) > count:
            self.steps[-1].checks = True
            self.steps[-1].may_fail |= all(x.device is devices.CPU for x in self.steps[-1].inputs)
        return result

    @contextmanager
    def span(self, name: str, phase: str, written: Any = ()) -> Iterator[None]:
        """An optimizer's update is one step, which runs its Python. So its settings are inputs."""
        if phase != "update":
            yield
            return
        with self.minding():
            found = [x for x in self.snapshot.optimizers if x.param_groups is written]
            if not (found and isinstance(found[0], ParameterwiseOptimizer)):
                raise Unsettled("it steps an optimizer from an unknown place")
            self._catch_up()
            self.add(name, _update, found[0], name, is_final=True)
        others = tuple(mode for mode in thread.modes if mode is not self)
        with swapped(self.watch, "is_paused", True), swapped(thread, "modes", others):
            obstacle, self.obstacle = self.obstacle, Unsettled(f"{name} has raised an error")
            yield
            self.obstacle = obstacle
        for known in self.known.values():
            known.version = known.counter[0]

    def _catch_up(self) -> None:
        """Add steps for the writes that have been counted, and the gradients that have been set."""
        counted = set()
        for known in list(self.known.values()):
            counter, tensor = known.counter, known.tensor()
            if counter[0] != known.version and id(counter) not in counted:
                counted.add(id(counter))
                writes = counter[0] - known.version
                self.add("count", _count, known.value, writes, counter[1], is_final=True)
            known.version = counter[0]
            if tensor is not None and tensor._grad is not known.grad():
                grad = None if tensor._grad is None else self._tensor(tensor._grad)
                self.add("set_grad", setattr, known.value, "_grad", grad, is_final=True)
                known.grad = _weakly(tensor._grad)

    def _tensor(self, tensor: Any, may_have_history: bool = False) -> Value:
        """The value for a tensor as an object. If the call has made it, so does a step."""
        if (known := self.known.get(id(tensor))) and known.tensor() is tensor:
            return known.value
        if type(tensor) is not Tensor or outline(tensor) == (None,) or tensor._grad is not None:
            raise Unreplayable(f"it gives a {type(tensor).__name__} that is not plain")
        kin = [k for k in self.known.values() if k.counter is tensor._counter]
        has_history = tensor.requires_grad or any(
            x.requires_grad for x in self._made if x._counter is tensor._counter
        )
        if (tensor.requires_grad and not may_have_history) or (kin and has_history):
            raise Unreplayable("it gives a gradient that has a history, or a view that shares one")
        array, base = self.value_of(tensor), tensor._view and self.known.get(id(tensor._view.base))
        if base and base.tensor() is tensor._view.base:
            value = self.add("view", _view, array, base.value, tensor._view.cut_off, keeps=True)
        elif kin:
            value = self.add("alias", _alias, array, kin[0].value, keeps=True)
        else:
            value = self.add("tensor", _fresh, array, *tensor._counter, keeps=True)
        self._made.append(tensor)
        self.known[id(tensor)] = _Known(tensor, value)
        return value

    def _finish(self, result: Any) -> None:
        self._catch_up()
        leaves, spec = pytree.tree_flatten(result, self._is_whole)
        parts = list(map(self._part_of_result, leaves))
        if recorded := [x for x in self._made if x.requires_grad]:
            self._add_tape(recorded)
        self.add(
            "result",
            (lambda x: x) if spec.is_leaf() else lambda *x: spec.unflatten(x),
            *parts,
            keeps=True,
        )
        nodes = [x._node for x in self.owners if x._node] if self.has_gone_backward else []
        if any(node.hooks or getattr(node, "watchers", None) for node in nodes):
            raise Unreplayable("a tensor has a hook, or retains its gradient")
        self.program.build(passes.improved(self.steps), self.inputs, self.has_gone_backward)

    def _is_whole(self, part: Any) -> bool:
        is_argument = any(part is x for x in self.call.containers) and type(part) is not tuple
        return is_argument or id(part) in self.snapshot.objects

    def _part_of_result(self, part: Any) -> Any:
        if is_tensor(part):
            return self._tensor(part, may_have_history=True)
        is_plain = type(part) in NUMBERS or isinstance(part, ATOMS) or type(part).__name__ == "Size"
        if not (is_plain or id(part) in self.snapshot.objects):
            raise Unreplayable(f"it returns a {type(part).__name__}")
        return part

    def _add_tape(self, recorded: list[Tensor]) -> None:
        tensors = [(known, known.tensor()) for known in self.known.values()]
        ends: dict[Node, Value] = {
            x._node: k.value for k, x in tensors if k.value.is_given and x is not None and x._node
        }
        counters = {id(known.counter): known.value for known, _ in tensors}
        tape = Tape([views.history(x) for x in recorded], ends, counters, self)
        results = [self.known[id(x)].value for x in recorded]
        self.add("tape", tape.attach, *results, *tape.needs, keeps=True, is_final=True)
        self.program.tape = tape


def _update(optimizer: ParameterwiseOptimizer, name: str) -> None:
    with no_grad():
        optimizer._update_all(name)


def _count(tensor: Tensor, writes: int, op: str) -> None:
    tensor._counter[:2] = tensor._counter[0] + writes, op


def _fresh(array: Any, version: int, op: str | None) -> Tensor:
    return wrap(array, None, [version, op])


def _alias(array: Any, other: Tensor) -> Tensor:
    return wrap(array, None, other._counter)


def _view(array: Any, base: Tensor, cut_off: str | None) -> Tensor:
    return views.attach(wrap(array), base, cut_off)
