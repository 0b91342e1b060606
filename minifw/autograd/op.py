"""Built-in ops: Functions on raw arrays, and the one `apply` that puts them on the tape."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from minifw.autograd import views
from minifw.autograd.errors import freed_error, inference_error, overwritten_error
from minifw.autograd.function import Function, intercept
from minifw.autograd.grad_mode import mode
from minifw.autograd.graph import Node, TensorBase, Value, Walk, ancestry, next_rank, wrap
from minifw.autograd.plan import Plan
from minifw.backends import arrays, kernels
from minifw.backends.dispatch import fresh_kernel_context, fused, quietly, widen
from minifw.devices import device
from minifw.layout import preserve_format

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_ndarray = np.ndarray
_new = object.__new__


class Op(Function):
    """A Function whose `forward` is a pure function of arrays and static arguments.

    The gradient for the first argument is `backward`. An op with several tensor arguments has a
    `backward_<argument>` for each, and only those that are needed run. After `grad`, a rule's
    parameters name what must be saved for it (see `plan.py`).

    A rule is written once, for arrays and for Tensors, which it gets under `create_graph=True`.
    The two disagree on the meaning of many methods, so a rule keeps to operators, `.shape`,
    `.ndim`, `.mT`, `.reshape`, indexing, and other ops through `on`. The engine sums its result
    back over broadcast axes and casts it to the input's dtype.
    """

    # The names of forward's results. Only the first is differentiable.
    outputs: ClassVar[tuple[str, ...]] = ("output",)
    # Whether the result may be a view of the first argument.
    may_alias: ClassVar[bool] = False
    # Whether it has a `_forward_in_order`, for when some array is not row-major.
    minds_order: ClassVar[bool] = False

    name: ClassVar[str]  # in snake case, for error messages
    _forward: ClassVar[Callable[..., Any]]
    _forward_in_order: ClassVar[Callable[..., Any]]
    _plan: ClassVar[Callable[[int], Plan | None]]

    def __init_subclass__(cls) -> None:
        cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
        op = cls()  # it has no state: it only binds the methods
        cls._forward = op.forward
        cls._plan = functools.lru_cache(maxsize=64)(functools.partial(Plan.make, op))

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Run the op on tensors and static arguments, and record it if a gradient may be wanted."""
        if mode.interceptor is not None:
            return intercept(cls, args)

        values, parents = [], []
        tracked = 1  # a leading one, then a bit for each argument: whether it requires grad
        forward, on_gpu = cls._forward, False
        for arg in args:
            tracked += tracked
            if isinstance(arg, TensorBase):
                parent = arg._node if arg._view is None else views.history(arg)
                parents.append(parent)
                values.append(array := arg._array)
                if parent is not None:
                    tracked += 1
                if type(array) is not _ndarray:
                    on_gpu = True
                if cls.minds_order and array.ndim > 1 and not array.flags.c_contiguous:
                    forward = cls._forward_in_order
            else:
                parents.append(None)
                values.append(arg)

        try:
            if on_gpu:
                with arrays.making_on(_common_device(cls, args)):
                    result = forward(*values)
            else:
                result = fresh_kernel_context().run(forward, *values)
        except ValueError:
            cls.explain_failure(*values)
            raise

        extras: tuple[Tensor, ...] = ()
        if type(result) is not _ndarray:
            if result is NotImplemented:  # only a `Fused` op declines
                return result
            result, *others = map(_as_array, result if type(result) is tuple else (result,))
            extras = tuple([wrap(x) if hasattr(x, "strides") else x for x in others])
        output = wrap(result)
        if cls.may_alias:
            views.link(output, args[0])

        if mode.recording and (plan := cls._plan(tracked)) is not None:
            node = output._node = _new(OpNode)  # `__init__` would cost a call
            node.plan = plan
            node.parents = parents
            node.rank = next_rank()
            node.shape = result.shape
            node.dtype = result.dtype
            node.hooks = None
            node.saved = node.versions = ()
            if plan.saves:
                node.save(args + (output,) + extras)
        return (output, *extras) if extras else output

    @classmethod
    def on(cls, *args: Any) -> Value:
        """Run the op inside a backward rule: recorded for Tensors, and directly for arrays."""
        for arg in args:
            if isinstance(arg, TensorBase):
                return cls.apply(*args)
        return cls._forward(*args)

    @classmethod
    def explain_failure(cls, *values: Any) -> None:
        """Raise a better error than NumPy's, for arguments that are too costly to check first."""


def _as_array(result: Any) -> arrays.Array:
    """NumPy gives a scalar where a 0-d array is due."""
    return np.asarray(result) if isinstance(result, np.generic) else result


def _common_device(op: type[Op], args: Sequence[Any]) -> device:
    devices = {arrays.device_of(arg._array) for arg in args if isinstance(arg, TensorBase)}
    if len(devices) > 1:
        raise RuntimeError(
            f"{op.name}: expected all tensors to be on the same device, but found "
            f"{' and '.join(sorted(map(str, devices)))}; move them with .to(device)"
        )
    return devices.pop()


class OpNode(Node):
    """One call of a built-in op."""

    __slots__ = ("plan", "saved", "versions")
    plan: Plan
    saved: Any  # laid out as the plan says; None once freed
    versions: Any  # for each saved tensor: its slot in `saved`, its counter, and its version

    makes_private_gradients = True

    def name(self) -> str:
        return f"{type(self.plan.op).__name__}Backward0"

    def save(self, values: tuple[Any, ...]) -> None:
        """Keep what the needed rules read, out of forward's arguments and results."""
        saved: list[Any] = []
        versions = []
        for position in self.plan.kept:
            value = values[position]
            if isinstance(value, TensorBase):
                counter = value._counter
                if counter[0] < 0:
                    raise inference_error(self.plan.op.name)
                versions.append((len(saved), counter, counter[0]))
                value = value._array
            saved.append(value)
        for position in self.plan.measured:
            saved.append(values[position]._array.shape)
        self.saved = saved
        self.versions = versions
        if versions and mode.on_save:
            mode.on_save(self)

    def backward(self, grad: Value, walk: Walk) -> Iterable[tuple[Any, Value]]:
        plan, saved = self.plan, self.saved
        parents: Any = self.parents
        if saved is None:
            raise freed_error(plan.op.name)
        if self.versions:
            for slot, counter, version in self.versions:
                if counter[0] != version:
                    raise overwritten_error(plan.op.name, saved[slot], counter, version)
            if walk.create_graph:
                saved = self._as_tensors(saved)
            if not walk.retain_graph:
                self.saved = None

        shares: list[Any] = []
        wanted = walk.wanted
        for position, rule, pick, formula in plan.rules:
            if position is None:  # one rule for all the arguments
                needs = walk.needs(parents)
                grads = rule(grad, needs, *pick(saved))
                return [(parents[k], share) for k, share in enumerate(grads) if needs[k]]
            parent = parents[position]
            if wanted is None or parent in wanted:
                values = pick(saved) if saved else ()
                if (
                    formula is None
                    or walk.create_graph
                    or (share := fused(formula, grad, *values, parent.shape)) is NotImplemented
                ):
                    if formula is None or self.dtype.itemsize > 2:
                        share = rule(grad, *values)
                    else:  # the formula would have computed in float32
                        share = rule(*map(_widened, (grad, *values)))
                shares.append((parent, share))
        return shares

    def _as_tensors(self, saved: list[Any]) -> list[Any]:
        """The saved values with their places on the tape, so that the rules are recorded too."""
        nodes = [*self.parents, self, *(None for _ in self.plan.op.outputs)]
        values = saved.copy()
        for slot, counter, _ in self.versions:
            values[slot] = wrap(saved[slot], nodes[self.plan.kept[slot]], counter)
        return values


def _widened(value: Any) -> Any:
    if isinstance(value, TensorBase):
        return value.float() if arrays.is_half(value._array) else value  # type: ignore[attr-defined]
    return widen(value) if hasattr(value, "strides") else value


def protect_saved(result: Tensor, target: Tensor, since: int) -> None:
    """Prepare the ops that made `result` after rank `since` for its being written into `target`.

    What they saved of the target is about to be lost, so they get a copy of it. What the last one
    saved of the result becomes the target, whose later changes must be noticed.
    """
    for node in ancestry([result._node], since):
        if not isinstance(node, OpNode) or node.saved is None:
            continue
        for k, (slot, counter, _) in enumerate(node.versions):
            if counter is target._counter:
                node.saved[slot] = quietly(kernels.copy, node.saved[slot], preserve_format)
                node.versions[k] = slot, [0, None], 0
            elif node.saved[slot] is result._array:
                node.saved[slot] = target._array
                node.versions[k] = slot, target._counter, target._counter[0] + 1
