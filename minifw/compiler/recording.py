"""Makes an ordinary call, judges whether it could be replayed, and if so makes its program."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import thread, under_casting
from minifw.autograd.graph import is_tensor, next_rank
from minifw.autograd.op import Op
from minifw.compiler import Unreplayable, passes
from minifw.compiler.calls import Call, outline
from minifw.compiler.guards import NUMBERS, Guards
from minifw.compiler.ledger import Ledger
from minifw.compiler.program import Fresh, Program, has_hooks, parts_of
from minifw.compiler.state import ATOMS, Snapshot
from minifw.compiler.steps import Value
from minifw.compiler.tracing import Tracer, Unsettled
from minifw.compiler.undoing import undoable
from minifw.compiler.updating import Update
from minifw.compiler.watching import Footprint, Watch
from minifw.core import devices, layout, pytree, slips
from minifw.core.temporary import swapped
from minifw.nn import Module
from minifw.optim.parameterwise import ParameterwiseOptimizer


class Recording(Tracer):
    """One traced call. The snapshot is taken before it, by the footprint of the call before."""

    def __init__(self, function: Callable[..., Any], call: Call, footprint: Footprint) -> None:
        roots = [function, *call.objects, Tensor, *map(type, call.tensors)]
        self._snapshot = Snapshot.of(roots, footprint)
        super().__init__(self._snapshot.generators)
        self.watch, self._ledger = Watch(), Ledger(self)
        self._function, self._call, self._footprint = function, call, footprint
        self._met, self._settings = call.containers.copy(), Guards()
        for group in (group for x in self._snapshot.optimizers for group in x.param_groups):
            self._settings.add_items("", group.values())
        self._catches = False
        self._owners = call.tensors + self._snapshot.tensors
        grads = [x._grad for x in self._owners] if footprint.uses_grads() else []
        self._grad_types, self._warnings = list(map(type, grads)), slips.count
        with self.minding():
            self._fresh = self._take_inputs(grads)

    def _take_inputs(self, grads: list[Any]) -> list[Fresh]:
        for tensor in self._snapshot.tensors:
            self.given(tensor, held=tensor._array)
            self._ledger.enter(tensor, Value(is_given=True, held=tensor))
        arguments = [self._take_fresh(x, None) for x in self._call.tensors]
        dense = [(x, k) for k, x in enumerate(grads) if x is not None and not x.is_sparse]
        # No guard tells its size. An op on it is refused, as its parts come from an unknown place.
        if any(x is not None and x.is_sparse for x in grads) and self._footprint.may_name("grad"):
            raise Unreplayable("it may look at a sparse gradient from before the call")
        return arguments + [self._take_fresh(*pair) for pair in dense]

    def _take_fresh(self, tensor: Tensor, owner: int | None) -> Fresh:
        if (form := outline(tensor)) is None:
            raise Unreplayable("a tensor is sparse, or has attributes, or is a conjugate")
        self._ledger.enter(tensor, value := Value(is_given=True))
        if (array := self.find(tensor._array)) is None:
            array = self.given(tensor)
            self.add("array", operator.attrgetter("_array"), value, results=[array])
        return Fresh(value, array, form, parts_of(tensor), owner)

    def run(self, args: Any, kwargs: Any) -> tuple[Any, Program | Unreplayable]:
        """The call's result, with its program or with the reason that it has none."""
        # What `autocast` has converted before the call would be tensors from an unknown place.
        casting = thread.casting and thread.casting._replace(cache=thread.casting.cache and {})
        self.since = next_rank()
        with swapped(thread, "forward_of", None), self:
            result = under_casting(casting, self.watch.run, self._function, args, kwargs)
        try:
            self._check(Call(args, kwargs))
            return result, self._program(result)
        except Unreplayable as obstacle:
            return result, obstacle.with_traceback(None)
        except Exception as error:  # the call has been made, and its result must not be lost
            return result, Unreplayable(f"the compiler has failed with {error!r}")
        finally:
            del self._ledger  # that cycle would keep the call's tensors alive

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        if self.watch.obstacle:
            self.refuse(self.watch.obstacle.reason)
        was_paused, self.watch.is_paused = self.watch.is_paused, True
        count, self.watch.has_met_check = len(self.steps), False
        if self.obstacle is None and self.watch.may_catch():
            self._catches = True  # any op may run out of memory
            if any(step.is_final for step in self.steps):
                self.refuse("it has a `try` after an optimizer's step")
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
        """An optimizer's update is one step, which reads its settings and its state afresh."""
        if phase != "update":
            yield
            return
        with self.minding():
            found = [x for x in self._snapshot.optimizers if x.param_groups is written]
            if not (found and isinstance(found[0], ParameterwiseOptimizer)):
                raise Unsettled("it steps an optimizer from an unknown place")
            if self.watch.may_catch():
                raise Unreplayable("it steps an optimizer within a `try`")
            # A replay's update would not see a change that is undone after it.
            if not self._settings.hold():
                raise Unsettled("it changes the settings of an optimizer")
            self._ledger.check()
            self._ledger.catch_up()
            self.add(name, Update(found[0], name), is_final=True, is_update=True)
        others = tuple(mode for mode in thread.modes if mode is not self)
        obstacle, self.obstacle = self.obstacle, Unsettled(f"{name} has raised an error")
        with swapped(self.watch, "is_paused", True), swapped(thread, "modes", others):
            yield
        self.obstacle = obstacle
        self._ledger.overlook_writes()

    def _check(self, after: Call) -> None:
        if self.watch.obstacle:
            raise self.watch.obstacle
        if not self._footprint.covers(self.watch.footprint):
            raise self.obstacle or Unsettled("it runs other code each time")
        self._snapshot.mind_caches()
        if obstacle := self._snapshot.obstacle or self.obstacle:
            if not self.watch.footprint.covers(self._footprint):  # as after a first call's setup
                raise Unsettled(obstacle.reason, obstacle.place)
            raise obstacle
        if self._warnings != slips.count:
            raise Unsettled("it gives a warning")
        if not self._snapshot.guards.hold():
            name = self._snapshot.guards.first_change()
            raise Unsettled(f"it changes {name or 'an argument'}", self._footprint.place_of(name))
        are_same = map(operator.is_, after.tensors, self._call.tensors)
        if after.key != self._call.key or not all(are_same):
            raise Unreplayable("it changes one of its arguments, or a setting")
        if self.has_gone_backward and has_hooks(self._owners):
            raise Unreplayable("a tensor has a hook, or retains its gradient")
        self._ledger.check()

    def _program(self, result: Any) -> Program:
        self._ledger.catch_up()
        leaves, spec = pytree.tree_flatten(result, self._has_identity)
        for base in (x for x in leaves if is_tensor(x) and x._view is None):
            self._part_of_result(base)  # before its views, so that those are made as views of it
        parts = list(map(self._part_of_result, leaves))
        tape = self._ledger.add_history()
        build = (lambda x: x) if spec.is_leaf() else lambda *x: spec.unflatten(x)
        self.add("result", build, *parts, keeps=True)
        trains = tape or self.has_gone_backward or any(step.is_update for step in self.steps)
        steps = passes.improved(self.steps, () if trains else self._weights())
        program = Program(
            undoable(steps, self._catches),
            self._fresh,
            self._snapshot,
            self._grad_types,
            self.has_gone_backward,
        )
        program.tape, program.traced = tape, (self._function, *self._call.objects)
        return program

    def _weights(self) -> set[Value]:
        modules = (x for x in self._snapshot.objects.values() if issubclass(type(x), Module))
        tables = (vars(x).get(name, {}) for x in modules for name in ("_parameters", "_buffers"))
        values = (self.find(x._array) for table in tables for x in table.values() if is_tensor(x))
        return {x for x in values if x and x.held is not None}

    def _has_identity(self, part: Any) -> bool:
        """Whether a container has been met before, so that a new one would not do for it."""
        is_met = id(part) in self._met or id(part) in self._snapshot.objects
        if not isinstance(part, tuple):
            self._met[id(part)] = part
        return is_met

    def _part_of_result(self, part: Any) -> Any:
        if is_tensor(part):
            return self._ledger.value_of(part, may_have_history=True)
        is_plain = type(part) in NUMBERS or isinstance(part, (*ATOMS, layout.Size))
        if not (is_plain or id(part) in self._snapshot.objects):
            raise Unreplayable(f"it returns a {type(part).__name__}")
        return part
