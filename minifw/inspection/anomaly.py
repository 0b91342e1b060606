"""Finding the op that first makes a NaN."""

from __future__ import annotations

import contextlib
import functools
import linecache
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from minifw.autograd.accumulation import receiver
from minifw.autograd.errors import describe
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import (
    Deferred,
    Node,
    Shares,
    SparseValue,
    Value,
    is_tensor,
    tensors_in,
    unwrap,
)
from minifw.autograd.op import New
from minifw.backends import arrays
from minifw.backends.dispatch import widen
from minifw.inspection.watcher import Watcher
from minifw.ops import registry
from minifw.ops.base.elementwise import Elementwise, promoted

_ABOUT_WHERE = [
    "The branch that `where` does not choose still gets a gradient, of 0, and 0 times an infinite",
    "or undefined slope is NaN. Make that branch's input safe: where(c, f(where(c, x, 1)), y)",
]


class _Origin(NamedTuple):
    """What is known of the call that made a node."""

    op: str
    inputs: list[str]
    line: str
    was_given: list[str]  # what is looked for, and was in an input already

    def facts(self) -> list[str]:
        return [*(f"input {k}: {x}" for k, x in enumerate(self.inputs)), self.line]


def _alarm(headline: str, details: list[str]) -> RuntimeError:
    return RuntimeError("\n  ".join([f"detect_anomaly: {headline}", *details]))


def _values(value: Any) -> list[Any]:
    """The floats in an argument, a result or a gradient of any kind, as arrays on the host."""
    if isinstance(value, (Deferred, SparseValue)):
        return _values(value.values)  # type: ignore[union-attr]
    if isinstance(value, (dict, list, tuple)):
        items = value.values() if isinstance(value, dict) else value
        return [array for item in items for array in _values(item)]
    array = np.array(value) if isinstance(value, float) else unwrap(value)
    floats = hasattr(array, "strides") and arrays.is_inexact(array)
    return [widen(arrays.to_host(array))] if floats else []


def _range(value: Any) -> str:
    """A number as it is, and a tensor's or an array's type, extremes and odd elements."""
    if isinstance(value, (int, float)):
        return f"the number {value:g}"
    array = unwrap(value)
    values = widen(arrays.to_host(array))
    values = arrays.as_pairs(np.asarray(values)) if arrays.is_complex(values) else values
    finite = values[np.isfinite(values)].astype(float)
    facts = [f"from {finite.min():.4g} to {finite.max():.4g}"] if finite.size else []
    odd = {"NaN": np.isnan(values), "infinite": np.isinf(values), "zero": values == 0}
    facts += [f"{np.count_nonzero(mask)} {name}" for name, mask in odd.items() if mask.any()]
    return ", ".join([f"{array.dtype.name} {list(array.shape)}", *facts])


def _public_op(frame: Any) -> str:
    """The op that a frame is running, if users know it by that name."""
    if frame.f_code is promoted.__code__:  # an operator has no wrapper
        return frame.f_locals["op"].name
    return registry.running_in(frame).rpartition(".")[2]


def _users_line() -> tuple[str, str]:
    """The function of minifw that the program called, and where it did."""
    frame: Any = sys._getframe()
    called = ""
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("minifw.", "contextlib")
    ):
        called = _public_op(frame) or called
        frame = frame.f_back
    file, number = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, number, frame.f_globals).strip()
    # A notebook's cell has a file too, but its name tells the user nothing.
    in_file = "__file__" in frame.f_globals
    place = f"{file}:{number}" if in_file else f"line {number} in {frame.f_code.co_name}"
    return called, f"called at {place}" + (f": {source}" if source else "")


class _Detector(Watcher):
    def __init__(self, check_nan: bool, check_inf: bool) -> None:
        tests = {"NaN": check_nan and np.isnan, "an infinity": check_inf and np.isinf}
        self._tests: dict[str, Any] = {name: test for name, test in tests.items() if test}
        self._behind_where: dict[float, _Origin | None] = {}  # by the ranks of waiting nodes

    def _found(self, value: Any) -> list[str]:
        values = _values(value)
        return [name for name, test in self._tests.items() if any(test(x).any() for x in values)]

    def _made_by_element(self, args: Any, result: Any) -> list[str]:
        """What an elementwise op's result has at a place where no operand has it."""
        made = []
        for name, test in self._tests.items():
            given = functools.reduce(np.logical_or, map(test, _values(args)), np.False_)
            if any((test(values) & ~given).any() for values in _values(result)):
                made.append(name)
        return made

    def _new(self, value: Any, given: list[str]) -> list[str]:
        return [name for name in self._found(value) if name not in given]

    def op(self, op: Any, args: tuple[Any, ...]) -> Any:
        run = functools.partial(op.apply, *args)
        if op is New:  # its values are the program's own, or are yet to be written
            return run()
        return self._checked(op.title(args), issubclass(op, Elementwise), args, run)

    def function(self, function: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        return self._checked(function.__name__, False, args, self.taking_whole()(run))

    def _checked(
        self, op: str, elementwise: bool, args: tuple[Any, ...], run: Callable[[], Any]
    ) -> Any:
        called, line = _users_line()
        op += f" within {called}" if called not in ("", op) else ""
        numbers = (int, float) if elementwise else (float,)  # other ops' integers are settings
        inputs = [_range(x) for x in args if is_tensor(x) or type(x) in numbers]
        origin = _Origin(op, inputs, line, self._found(args))
        outputs = tensors_in(result := run())
        nodes = [output._node._shown()[0] for output in outputs if output._node]
        for node in nodes:
            node.origin = getattr(node, "origin", origin)
        if elementwise and origin.was_given:
            made = self._made_by_element(args, outputs)
        else:
            made = self._new(outputs, origin.was_given)
        if made and not self.is_within:
            may_be_a_branch = nodes and elementwise and made[0] == "NaN"
            hint = ["If `where` is meant to discard it, that is no cure.", *_ABOUT_WHERE]
            raise _alarm(f"{op} made {made[0]}", origin.facts() + hint * bool(may_be_a_branch))
        return result

    def _check_arrival(self, node: Node, grad: Value) -> _Origin | None:
        """Refuse a bad gradient that no rule has made, and return the node's origin."""
        shown, leaf = node._shown()[0], receiver(node)
        origin: _Origin | None = getattr(shown, "origin", None)
        if arrived := self._found(grad):
            place = shown.name() if leaf is None or node.parents else f"a leaf, {describe(leaf)},"
            source = "the starting gradient, a hook, or adding up its parts"
            headline = f"the gradient that reached {place} has {arrived[0]}, from {source}"
            raise _alarm(headline, origin.facts() if origin else [_users_line()[1]])
        return origin

    def deliver(self, node: Node, grad: Value, run: Callable[[], None]) -> None:
        self._check_arrival(node, grad)
        tensor = receiver(node)
        if tensor is None or tensor._grad is None:
            return run()
        earlier = _values(tensor._grad)
        given, facts = self._found(earlier), [f".grad before: {_range(x)}" for x in earlier]
        run()
        if made := self._new(tensor._grad, given):
            facts += [f"added: {_range(values)}" for values in _values(grad)]
            raise _alarm(f"adding to .grad made {made[0]}", [*facts, _users_line()[1]])

    @contextlib.contextmanager
    def span(self, name: str, phase: str, written: Any = ()) -> Iterator[None]:
        before = [(x, self._found(x), _range(x)) for x in tensors_in(written)]
        with self.taking_whole(phase == "update"):
            yield
        for position, (tensor, given, extent) in enumerate(before):
            if made := self._new(tensor, given):
                facts = [f"parameter {position} before: {extent}"]
                facts += [f"its gradient: {_range(x)}" for x in _values(tensor._grad)]
                raise _alarm(f"{name} made {made[0]}", [*facts, _users_line()[1]])

    def backward(self, node: Node, grad: Value, run: Callable[[], Shares]) -> Shares:
        origin = self._check_arrival(node, grad)
        try:
            shares = self.taking_whole()(run)()
        except Exception as error:
            if origin:
                error.add_note(f"in the gradient of {origin.op}, {origin.line}")
            raise
        where = self._behind_where.pop(node.rank, None)
        for parent, share in shares:
            if made := self._found(share):
                raise _explain(node, origin, made[0], grad, share, where)
            discards = node.name() == "WhereBackward0" and not _values(share)[0].all()
            if parent.parents and (cause := origin if discards else where):
                self._behind_where[parent.rank] = cause
        return shares


def _explain(
    node: Node, origin: _Origin | None, made: str, grad: Value, share: Value, where: _Origin | None
) -> RuntimeError:
    """The error for a backward rule that has turned a sound `grad` into this `share`."""
    incoming = _values(grad)
    details = origin.facts() if origin else ["its forward pass ran outside detect_anomaly"]
    details += [f"incoming gradient: {_range(values)}" for values in incoming]
    bad, zero = np.isnan(_values(share)[0]), incoming[0] == 0
    if where and made == "NaN" and (zero[bad].all() if bad.shape == zero.shape else zero.any()):
        details += [f"Its result went into `{where.op.split()[-1]}`, {where.line}", *_ABOUT_WHERE]
    elif origin and made in origin.was_given:
        details += [f"An input had {made} that no op in the block made: check data and weights."]
    what = f"the gradient of {origin.op} ({node.name()})" if origin else node.name()
    return _alarm(f"{what} made {made}", details)


def _swap(detector: _Detector | None) -> _Detector | None:
    previous = next((x for x in thread.modes if isinstance(x, _Detector)), None)
    if previous:
        previous.stop()
    if detector:
        detector.start()
    return previous


class detect_anomaly(contextlib.ContextDecorator):
    """Within the block, raise at the first op that makes a NaN, forward or backward.

    The error gives the op, the ranges of its inputs, and the line that called it. An op that only
    passes a NaN on does not count. `check_inf` does the same for infinities. This is slow.
    """

    def __init__(self, check_nan: bool = True, *, check_inf: bool = False) -> None:
        self._checks = check_nan, check_inf
        self._outer: list[_Detector | None] = []

    def __enter__(self) -> None:
        self._outer.append(_swap(_Detector(*self._checks)))

    def __exit__(self, *exception: object) -> None:
        _swap(self._outer.pop())


class set_detect_anomaly:
    """Turn `detect_anomaly` on or off: from now on if simply called, else for a block."""

    def __init__(self, mode: bool, check_nan: bool = True, *, check_inf: bool = False) -> None:
        self._previous = _swap(_Detector(check_nan, check_inf) if mode else None)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _swap(self._previous)


def is_anomaly_enabled() -> bool:
    """Whether this thread is within `detect_anomaly`."""
    return any(isinstance(mode, _Detector) for mode in thread.modes)
