"""The mode that writes the ops of an ordinary call down as steps."""

from __future__ import annotations

import functools
import math
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from minifw import random
from minifw._tensor import Tensor
from minifw.autograd import engine
from minifw.autograd.graph import Node, Shares, is_tensor
from minifw.autograd.modes import Mode
from minifw.autograd.op import Computed, New, Op
from minifw.backends import arrays, native
from minifw.backends.arrays import Array
from minifw.backends.dispatch import kernel_for
from minifw.backends.formulas import FORMULAS
from minifw.compiler import Unreplayable
from minifw.compiler.steps import Miss, Step, Value, on_device
from minifw.compiler.watching import users_line
from minifw.core import devices


class Unsettled(Unreplayable):
    """What is usual in a first call, such as new code or changed state. The next may do better."""


class Tracer(Mode):
    """It holds no array, so that a traced call takes no more memory than another."""

    def __init__(self, generators: list[random.Generator] | None = None) -> None:
        self.steps: list[Step] = []
        self.obstacle: Unreplayable | None = None
        self.allows_reads = True
        self.since = math.inf  # the rank beyond which a node is older than the call
        self.has_gone_backward = False
        self._generators = generators or []
        self._streams: dict[Any, Value] = {}
        self._values: dict[int, tuple[Any, Value]] = {}  # by id, with what keeps that id valid

    def refuse(self, reason: str, kind: type[Unreplayable] = Unreplayable) -> None:
        """Note why the call cannot be replayed. The rest of it is left alone."""
        self.obstacle = self.obstacle or kind(reason, users_line())
        self.sees_every_op = False

    @contextmanager
    def minding(self) -> Iterator[None]:
        """A block of the compiler's own, whose error is noted, and does not disturb the call."""
        try:
            yield
        except Unreplayable as error:
            self.refuse(error.reason, type(error))
        except Exception as error:
            self.refuse(f"the compiler has failed with {error!r}")

    def enter(self, thing: Any, value: Value) -> Value:
        """Have the value stand for an array, or for a memo."""
        forget = functools.partial(_forget, weakref.ref(self), id(thing))
        self._values[id(thing)] = weakref.ref(thing, forget) if value.is_array else thing, value
        return value

    def find(self, thing: Any) -> Value | None:
        """The value that stands for an array or a memo, if any."""
        return self._values.get(id(thing), (None, None))[1]

    def given(self, tensor: Tensor, **facts: Any) -> Value:
        """The value for the array of a tensor that is older than the call."""
        if tensor.is_meta:
            raise Unreplayable("a tensor is on the meta device")
        array = tensor._array
        return self.find(array) or self.enter(array, Value.of(array, is_given=True, **facts))

    def value_of(self, arg: Any) -> Any:
        """What stands for an argument in a step."""
        value = self.find(arg._array if is_tensor(arg) else arg)
        if value is None and is_tensor(arg):
            raise Unsettled("it uses a tensor that comes from NumPy, or from an unknown place")
        return arg if value is None else value

    def add(self, title: str, kernel: Callable[..., Any], *args: Any, **facts: Any) -> Value:
        """A step that is no op. It gives an object, unless its `results` say otherwise."""
        self.steps.append(
            step := Step(title, kernel, list(args), **{"results": [Value()], **facts})
        )
        return step.outputs[0]

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        try:
            result = op.apply(*args)
        except Exception:  # the function may catch it, and other values may not raise it
            self.refuse(f"{op.title(args)} has raised an error", Unsettled)
            raise
        if self.obstacle is None and result is not NotImplemented:
            with self.minding():
                self._note(op, args, result)
        return result

    def _note(self, op: type[Op], args: tuple[Any, ...], result: Any) -> None:
        results = result if type(result) is tuple else (result,)
        tensors, title = list(filter(is_tensor, (*args, *results))), op.title(args)
        place = next((x.device for x in tensors if not x.is_cpu), devices.CPU)
        if op.size_from_values:
            raise Unreplayable(f"the size of what {title} gives depends on values")
        if place is devices.META or op.__module__.startswith(("minifw.random", "minifw.distrib")):
            raise Unreplayable(f"{title} does more than compute values")
        if op.minds_addresses and self.value_of(args[0]).memory.is_given:
            raise Unreplayable(f"{title} depends on where in memory a tensor lies")
        kernel, *given = op.call_for(args) if place is devices.CPU else (op._forward, *args)
        if op is Computed:
            kernel, given = (kernel, given) if type(result) is tuple else (args[0], given[1:])
        step = Step(title, kernel, list(map(self.value_of, given)), unpacks=type(result) is tuple)
        step.op = op if len(given) == len(args) else None
        step.writes = [self.value_of(target) for target in op.targets(args)]
        step.checks = op.has_effect and not op.draws
        # A GPU reports a failure later, at the host's next read.
        step.may_fail = place is devices.CPU and (step.checks or op.may_decline or op.may_fail)
        step.results = [self._new_value(x, tensors) for x in results]
        step.keeps = not all(value.is_array for value in step.outputs)
        step.formula = _formula_of(op, args, kernel, place)
        if op is Computed:
            owner = getattr(args[0], "__self__", None)
            step.title = step.formula or (
                f"{owner.name}_backward" if isinstance(owner, Op) else title
            )
        if kernel is engine._ones:  # only the shape counts, so what is summed may go unused
            like, step.args = step.args[0], ["ones", place, None]
            step.kernel, step.args[2] = New._forward, lambda xp: xp.ones(like.shape, like.dtype)
        if op.draws:
            position = op.forward.__code__.co_varnames.index("stream") - 1
            step.args[position], step.draws = self._stream(args[position], place), True
        if place is not devices.CPU and not op.mixes_devices:
            in_order = op.minds_order and not all(x._array.flags.c_contiguous for x in tensors)
            step.kernel = on_device(place, op._forward_in_order if in_order else step.kernel)
        self.steps.append(step)

    def _new_value(self, result: Any, tensors: list[Tensor]) -> Value | None:
        """None for a result that is nothing, or one of the arguments again."""
        if not is_tensor(result):
            return None if result is None else self.enter(result, Value())
        if self.find(array := result._array):
            return None
        kin = [x._array for x in tensors if x.device is result.device and self.find(x._array)]
        base = next((self.find(other) for other in kin if arrays.overlap(array, other)), None)
        return self.enter(array, Value.of(array, base=base))

    def _stream(self, stream: Any, place: devices.device) -> Value:
        """Seeding gives a generator a new stream, so that is looked up for each run."""
        if stream is random.default_for(place)._started:
            generator = None
        elif not (generator := next((g for g in self._generators if g._started is stream), None)):
            raise Unsettled("it draws from a generator that it has made itself")
        if (place, generator) not in self._streams:
            value = self._streams[place, generator] = Value(device=place)
            self.add("stream", random.stream_for, "compile", place, generator, results=[value])
        return self._streams[place, generator]

    def read(self, tensor: Tensor) -> None:
        """A flag or a count may well be the same next time, which a step then checks."""
        is_copy = sys._getframe(2).f_code.co_name in ("item", "tolist")
        if self.obstacle is not None:
            return
        if not (self.allows_reads and is_copy) or tensor.dtype._is_inexact or tensor.numel() > 64:
            return self.refuse("it reads a tensor's values into Python")
        with self.minding():
            known = arrays.to_host(tensor._array).tolist()
            self.add("check", _check_equal, self.value_of(tensor), known, may_fail=True)

    def backward(self, node: Node, grad: Any, run: Callable[[], Shares]) -> Shares:
        if node.rank > self.since:
            self.refuse("its backward pass goes on into the history of an argument")
        return run()

    def deliver(self, node: Node, grad: Any, run: Callable[[], None]) -> None:
        self.has_gone_backward = True
        run()


def _forget(owner: weakref.ref[Tracer], key: int, _: object) -> None:
    """The owner is held weakly, since a cycle would keep the arrays that its values hold."""
    if tracer := owner():
        tracer._values.pop(key, None)


def _check_equal(array: Array, known: Any) -> None:
    if arrays.to_host(array).tolist() != known:
        raise Miss


def _formula_of(op: type[Op], args: Any, kernel: Any, place: devices.device) -> str | None:
    name: str = getattr(args[0], "formula", "") if op is Computed else op.name
    if name not in FORMULAS:
        return None
    if place is not devices.CPU:
        return name if kernel_for(name, next(filter(is_tensor, args))._array) else None
    return name if op is Computed or kernel is native.kernels.get(name) else None
