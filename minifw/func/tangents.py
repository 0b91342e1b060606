"""The mode of forward differentiation. It needs no rules of its own, but uses the backward ones.

A tangent belongs to an array, so that it is found again in what the tape has saved. A view's
tangent is the same view of its base's, and so a write reaches all that share the memory.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd import engine
from minifw.autograd.function import Function
from minifw.autograd.grad_mode import inference_mode, thread
from minifw.autograd.graph import ancestry, is_tensor, tensors_in, unwrap
from minifw.autograd.op import Op
from minifw.backends import allocations, arrays
from minifw.core import layout
from minifw.core.temporary import swapped
from minifw.func.batching import Batching
from minifw.func.levels import Level, tracked, untape
from minifw.ops.base.aliasing import Alias, BatchedLike, Detach
from minifw.ops.base.elementwise import Elementwise
from minifw.ops.base.fusion import Fused
from minifw.ops.base.writing import AddAt, Assign, write
from minifw.ops.math.complex_numbers import view_as_complex


class Tangents(Level):
    """One level of forward differentiation."""

    def __init__(self) -> None:
        self._by_array: dict[int, tuple[Any, Tensor | None]] = {}  # None if it was detached
        self._late: dict[int, Tensor] = {}  # by counter: the bases whose tangent a write brought
        self._is_paused = False

    def tangent_of(self, value: Any) -> Tensor | None:
        """The tangent of a tensor, if it has one."""
        if not is_tensor(value) or value.is_sparse:
            return None
        if entry := self._by_array.get(id(value._array)):
            return entry[1]
        base = self._late.get(id(value._counter))
        whole = self.tangent_of(base)
        if base is None or whole is None or value.dtype.to_real() is not base.dtype.to_real():
            return None
        # Places count in real numbers, as just one of the two may be complex.
        parts, own = (x._swap_parts() if x.is_complex() else x for x in (whole, value))
        offset = (arrays.address(own._array) - arrays.address(base._array)) // own.itemsize
        view = parts.as_strided(own.shape, own.stride(), parts.storage_offset() + offset)
        return view_as_complex(view) if value.is_complex() else view

    def has_tangent(self, tensor: Tensor) -> bool:
        if self._is_paused or not self._late:
            return not self._is_paused and self.tangent_of(tensor) is not None
        with self.beneath():
            return self.tangent_of(tensor) is not None

    def _note(self, tensor: Tensor, tangent: Tensor | None) -> None:
        table, key = self._by_array, id(tensor._array)
        table[key] = weakref.ref(tensor._array, lambda _: table.pop(key, None)), tangent

    def stop(self) -> None:
        super().stop()
        self._by_array.clear()

    def dual(self, primal: Tensor, tangent: Tensor) -> Tensor:
        """A view of the tensor that has that tangent."""
        # Any other way in which a tangent can require grad shows in its primal's history too.
        self.needs_tape |= tangent.requires_grad
        with self.beneath():
            result = Alias.apply(primal)
            self._note(result, _laid_like(result, tangent))
        return result

    def primal(self, tensor: Tensor) -> Tensor:
        """A view of the tensor that has no tangent at this level."""
        with self.beneath():
            self._note(result := Alias.apply(tensor), None)
        return result

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        tangents = [None] if self._is_paused else list(map(self.tangent_of, args))
        tangents = [tangents[0], None] if op is BatchedLike else tangents  # its model is no operand
        if op is Detach or all(tangent is None for tangent in tangents):
            result = op.apply(*args)
            is_detached = op is Detach or (op.may_alias and id(args[0]._array) in self._by_array)
            if is_detached and not self._is_paused:
                self._note(result[0] if type(result) is tuple else result, None)
            return result
        if issubclass(op, Fused):
            return NotImplemented
        if op.writes:
            self._write(op, args, tangents)
            return op.apply(*args)
        result = op.apply(*args) if _needs_no_tape(op, args, tangents) else None
        result, found = _pushed(op, args, tangents, result)
        for output, tangent in zip(
            result if type(result) is tuple else [result], found, strict=False
        ):
            if tangent is not None and output.dtype._is_inexact:
                if output._view is None:
                    others = {id(other._counter) for other in tangents if other is not None}
                    tangent = _laid_like(output, tangent, id(tangent._counter) not in others)
                self._note(output, tangent)
        return result

    def _write(self, op: type[Op], args: tuple[Any, ...], tangents: list[Any]) -> None:
        target, (old, new, *_) = args[0], tangents
        if op.name == "running_average" or (is_tensor(target) and not target.dtype._is_inexact):
            return
        if op.name not in ("assign", "add_at", "add_into"):
            raise NotImplementedError(f"{op.title(args)}: cannot carry a tangent")
        if old is None:
            base = target if target._view is None else target._view.base
            low, high = allocations.bounds(base._array)
            if high - low != base.nbytes:
                raise NotImplementedError("a tangent cannot be written into this view; clone it")
            self._note(base, _laid_like(base, base.new_zeros(())))
            self._late[id(base._counter)] = base
            self._by_array.pop(id(target._array) if target is not base else 0, None)
            old = self.tangent_of(target)
        if old is not None and (new is not None or op is Assign):
            how = Assign if op is Assign else AddAt
            write(op.name, how, old, 0 if new is None else new, *(args[2:] or [...]))

    def function(self, function: type[Function], args: Any, run: Callable[[], Any]) -> Any:
        if self.is_overtaken(args):  # that vmap goes on to show this level a call on the wholes
            with swapped(self, "_is_paused", True):
                return run()
        with self.beneath():
            tangents = [None] if self._is_paused else list(map(self.tangent_of, args))
        if all(tangent is None for tangent in tangents):
            return run()
        with swapped(self, "_is_paused", True):  # the ops of `forward` are not the derivative's
            result = None if function.jvp is Function.jvp else run()
        with self.beneath():
            if result is None:
                result, found = _by_backward(function.apply, args, tangents, function.__name__)
            else:
                seeds = _or_zeros(args, tangents) if args.ctx._materialize_grads else tangents
                found = list(function._tangents(args.ctx, seeds))
            outputs = result if isinstance(result, tuple) else (result,)
            for output, tangent in _paired(function.__name__, outputs, found):
                if any(x is not output and unwrap(x) is output._array for x in args):
                    output._array = Alias.apply(output)._array  # the input keeps its own tangent
                self._note(output, _laid_like(output, tangent))
        return result


def _paired(name: str, outputs: Sequence[Any], tangents: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Each of a Function's outputs that has a tangent, with that."""
    if len(tangents) != len(outputs):
        raise RuntimeError(
            f"{name}.jvp returned {len(tangents)} tangents for {len(outputs)} outputs; return "
            "None for those that have none"
        )
    pairs = [(y, t) for y, t in zip(outputs, tangents, strict=True) if t is not None]
    for y, t in pairs:
        if not is_tensor(y) or t.shape != y.shape:
            raise RuntimeError(f"{name}.jvp returned a tangent {list(t.shape)} for the output {y}")
    return [(y, t) for y, t in pairs if y.dtype._is_inexact]


def _or_zeros(args: Sequence[Any], tangents: Sequence[Any]) -> list[Any]:
    """The tangents, with zeros for each other tensor that could have had one."""
    return [
        x.new_zeros(x.shape) if t is None and is_tensor(x) and x.dtype._is_inexact else t
        for x, t in zip(args, tangents, strict=True)
    ]


def _laid_like(primal: Tensor, tangent: Tensor, is_own: bool = False) -> Tensor:
    """The tangent in memory of its own, of which the same views can be taken as of the primal."""
    tangent = tangent.to(primal.dtype)
    for level in thread.modes:  # a write may bring it values that differ among a vmap's examples
        if isinstance(level, Batching) and not level.reaches(tangent):
            tangent, is_own = tangent._batched_like(level.model()), False
    if is_own and tangent._array.strides == primal._array.strides and tangent.shape == primal.shape:
        return tangent
    order = layout.axis_order(primal._array)
    dense = (
        tangent.expand(primal.shape).permute(order).clone(memory_format=layout.contiguous_format)
    )
    return dense.permute(sorted(range(len(order)), key=order.__getitem__))


def _needs_no_tape(op: type[Op], args: Sequence[Any], tangents: Sequence[Any]) -> bool:
    """Whether the op's tangent can be had without putting it on a tape."""
    if op.linear or op.pushed or (plan := op.plan_for(args, tangents)) is None:
        return True
    is_real = not any(is_tensor(x) and x.is_complex() for x in args)
    return issubclass(op, Elementwise) and is_real and plan.rules[0][0] is not None


def _pushed(op: type[Op], args: Sequence[Any], tangents: Sequence[Any], result: Any) -> Any:
    """The op's result, and the tangents of its leading outputs."""
    if result is None:
        return _by_backward(op.apply, args, tangents)
    if op.pushed:
        return result, op.pushed(tangents[0], *args[1:], *tensors_in(result))
    if op.name == "as_strided":
        return result, [_strided_like(tangents[0], *args)]
    if op.linear:
        pairs = zip(args, tangents if op.may_alias else _or_zeros(args, tangents), strict=True)
        found = op.apply(*[x if t is None else t for x, t in pairs])
        return result, found[:1] if type(found) is tuple else [found]
    plan = op.plan_for(args, tangents)
    if plan is None:
        return result, []
    # An elementwise op's Jacobian is diagonal, and so its own transpose.
    values = [*args, result]
    saved = [*(values[k] for k in plan.kept), *(values[k].shape for k in plan.measured)]
    parts = [
        rule(tangents[position].expand(result.shape), *pick(saved))
        for position, rule, pick, _ in plan.rules
        if position is not None
    ]
    return result, [sum(parts[1:], parts[0])]


def _strided_like(tangent: Tensor, primal: Tensor, source: Any, target: Any) -> Tensor:
    """A tangent lies at another offset than its primal, and without the gaps that that may have."""
    axes = zip(primal.shape, primal.stride(), tangent.stride(), strict=True)
    if any(n > 1 and a != b for n, a, b in axes):
        raise NotImplementedError("as_strided: forward mode needs an input without gaps; clone it")
    offset = tangent.storage_offset() + target.offset - source.offset
    return tangent.as_strided(target.shape, target.strides, offset)


def _by_backward(
    apply: Callable[..., Any], args: Sequence[Any], tangents: Sequence[Any], name: str = ""
) -> tuple[Any, list[Any]]:
    """The gradient is linear in the output's, so its own gradient for that gives the tangent."""
    given = [x for x in (*args, *tangents) if is_tensor(x)]
    is_recorded = thread.recording and any(x.requires_grad for x in given)
    with inference_mode(False):
        inputs = [tracked(x, t is not None) for x, t in zip(args, tangents, strict=True)]
        result = apply(*inputs)
        outputs = list(result) if isinstance(result, tuple) else [result]
        xs, ts = zip(
            *[(x, t) for x, t in zip(inputs, tangents, strict=True) if t is not None], strict=True
        )
        found = transposed(outputs, xs, name)(ts, is_recorded)
    if not is_recorded:
        untape(outputs)
    return result, found


def transposed(ys: Sequence[Any], xs: Sequence[Tensor], name: str = "") -> Callable[..., list[Any]]:
    """The function from tangents of the xs to those of the ys, which the tape leads to."""
    live = [k for k, y in enumerate(ys) if is_tensor(y) and y.requires_grad]
    probes = [ys[k].new_zeros(ys[k].shape).requires_grad_() for k in live]
    pulled = (
        engine.grad([ys[k] for k in live], xs, probes, True, True, allow_unused=True)
        if live
        else ()
    )
    used = [k for k, grad in enumerate(pulled) if grad is not None and grad.requires_grad]
    ends = {probe._node for probe in probes}
    if name and any(g is not None and ends.isdisjoint(ancestry([g._node])) for g in pulled):
        raise NotImplementedError(
            f"{name}: forward mode needs its jvp, or a backward that is made of tensor ops"
        )

    def push(tangents: Sequence[Tensor], create_graph: bool) -> list[Any]:
        outputs, seeds = [pulled[k] for k in used], [tangents[k] for k in used]
        found = (
            engine.grad(outputs, probes, seeds, True, create_graph, allow_unused=True)
            if used
            else ()
        )
        return [dict(zip(live, found, strict=False)).get(k) for k in range(len(ys))]

    return push
