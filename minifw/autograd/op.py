"""Built-in ops: Functions on raw arrays, and the one `apply` that puts them on the tape."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from minifw.autograd import views
from minifw.autograd.function import Function
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import TensorBase, Value, is_tensor, next_rank, wrap
from minifw.autograd.modes import intercept
from minifw.autograd.op_node import ForkNode, OpNode
from minifw.autograd.plan import Plan, Plans, plans_of
from minifw.backends import arrays, meta, stand_in
from minifw.backends.dispatch import fresh_kernel_context
from minifw.backends.shape_only import NoValues
from minifw.core.devices import META, device
from minifw.core.dtypes import UNUSUAL

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_ndarray = np.ndarray
_new = object.__new__


class Op(Function):
    """A Function whose `forward` is a pure function of arrays and static arguments.

    The gradient for the first argument is `backward`. An op with several tensor arguments has a
    `backward_<argument>` for each, and only those that are needed run. After `grad`, a rule's
    parameters name what must be saved for it (see `plan.py`).

    A rule is written once, for arrays and for Tensors, which it gets if the pass is recorded or a
    mode asks for them. The two disagree on the meaning of many methods, so a rule keeps to
    operators, `.shape`, `.ndim`, `.mT`, `.reshape`, indexing, and other ops through `on`. The
    engine sums its result back over broadcast axes and casts it to the input's dtype.
    """

    # The names of forward's results. Several come as a tuple, in which one that is no array is a
    # memo: something to be handed on to another op, and not to be looked into.
    outputs: ClassVar[tuple[str, ...]] = ("output",)
    # How many of the first are differentiable. For several, `grad` is a list, with None if unused.
    differentiable: ClassVar[int] = 1

    shown_order: ClassVar[tuple[str, ...]] = ()  # of the arguments in `next_functions`, if another

    # Forward mode works from the backward rules. An op of a symmetric matrix has one of its own,
    # `pushed(tangent, *settings, *outputs)`, to give PyTorch's numbers for any tangent.
    pushed: ClassVar[Callable[..., Any] | None] = None

    # What a mode may rely on:
    writes: ClassVar[bool] = False  # into its `targets`, and nowhere else
    has_effect: ClassVar[bool] = False  # it draws, checks or sends, so it runs even if unused
    draws: ClassVar[bool] = False  # from its argument `stream`
    size_from_values: ClassVar[bool] = False  # else the arguments' shapes decide the results'
    linear: ClassVar[bool] = False  # in all its floating-point tensors together
    may_decline: ClassVar[bool] = False  # it may give `NotImplemented`, depending on values
    may_fail: ClassVar[bool] = False  # it may raise, depending on values, although it has no effect
    minds_addresses: ClassVar[bool] = False  # its static arguments depend on where a tensor lies
    may_alias: ClassVar[bool] = False  # the result may be a view of the first argument

    # A holomorphic op's rules are written as for real numbers: they get the conjugate of a complex
    # gradient, and their results are conjugated. Another that takes complex numbers sees to that.
    holomorphic: ClassVar[bool] = False
    takes_complex: ClassVar[bool] = False
    takes_any_dtype: ClassVar[bool] = False  # even those that are not for arithmetic

    # Whether its tensors may be on several devices. It then picks the current GPU itself.
    mixes_devices: ClassVar[bool] = False
    # Whether it has a `_forward_in_order`, for when some array is not row-major.
    minds_order: ClassVar[bool] = False

    name: ClassVar[str]  # in snake case, for error messages
    _forward: ClassVar[Callable[..., Any]]
    _forward_in_order: ClassVar[Callable[..., Any]]
    _plan: ClassVar[Plans]
    _complex_plan: ClassVar[Plans]

    def __init_subclass__(cls) -> None:
        cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
        op = cls()  # it has no state: it only binds the methods
        cls._forward = op.forward
        cls._plan = plans_of(op, conjugates=False)
        cls._complex_plan = plans_of(op, conjugates=True) if cls.holomorphic else cls._plan

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Run the op on tensors and static arguments, and record it if a gradient may be wanted."""
        if thread.modes:
            for arg in filter(is_tensor, args):
                views.history(arg)  # that may take an op, which all the modes have to see
            return intercept(cls, args)

        values, parents = [], []
        tracked = 1  # a leading one, then a bit for each argument: whether it requires grad
        forward, plans, elsewhere = cls._forward, cls._plan, False
        for arg in args:
            tracked += tracked
            if isinstance(arg, TensorBase):
                parent = arg._node if arg._view is None else views.history(arg)
                parents.append(parent)
                values.append(array := arg._array)
                if parent is not None:
                    tracked += 1
                if type(array) is not _ndarray:
                    elsewhere = True
                if array.dtype in UNUSUAL:
                    cls._check_takes(array)
                    plans = cls._complex_plan
                if cls.minds_order and array.ndim > 1 and not array.flags.c_contiguous:
                    forward = cls._forward_in_order
            else:
                parents.append(None)
                values.append(arg)

        try:
            if not elsewhere or cls.mixes_devices:
                result = fresh_kernel_context().run(forward, *values)
            elif (place := _common_device(cls, args)) is META:
                result = fresh_kernel_context().run(cls.outline, *values)
            else:
                with arrays.making_on(place):
                    result = forward(*values)
        except ValueError:
            cls.explain_failure(*values)
            raise

        plan = plans(tracked) if thread.recording else None
        if type(result) is not _ndarray:
            if result is NotImplemented:  # only fused kernels decline
                return result
            if type(result) is tuple:
                return cls._several(result, args, parents, plan)
            result = _as_array(result)
        output = wrap(result)
        if cls.may_alias:
            views.link(output, args[0])

        if plan is not None:
            node = output._node = _new(OpNode)  # `__init__` would cost a call
            node.plan = plan
            node.parents = parents
            node.rank = next_rank()
            node.shape = result.shape
            node.dtype = result.dtype
            node.hooks = None
            node.saved = node.versions = ()
            if plan.saves:
                node.save((*args, output))
        return output

    @classmethod
    def call_for(cls, args: Sequence[Any]) -> Sequence[Any]:
        """A function of arrays and its arguments: the shortest way to what `forward` does."""
        given = [arg._array for arg in args if isinstance(arg, TensorBase)]
        in_order = cls.minds_order and any(x.ndim > 1 and not x.flags.c_contiguous for x in given)
        return cls._forward_in_order if in_order else cls._forward, *args

    @classmethod
    def outline(cls, *values: Any) -> Any:
        """`forward` on the meta device, where only the results' shapes and dtypes count."""
        if cls.size_from_values:
            raise NoValues
        return meta.outline(cls.name, cls._forward, values)

    @classmethod
    def _check_takes(cls, array: arrays.Array) -> None:
        """Refuse an unusual dtype that the op does not take."""
        takes_complex = cls.holomorphic or cls.takes_complex
        if not (cls.takes_any_dtype or (takes_complex and arrays.is_complex(array))):
            raise RuntimeError(
                f"{cls.name}: is not defined for {array.dtype}; convert it with .to()"
            )

    @classmethod
    def record(cls, args: tuple[Any, ...], results: Sequence[Any]) -> tuple[Any, ...]:
        """The outputs of a call whose arrays a mode has come by in another way."""
        parents = [views.history(arg) if isinstance(arg, TensorBase) else None for arg in args]
        plan = cls.plan_for(args, parents) if thread.recording else None
        return cls._several(tuple(results), args, parents, plan)

    @classmethod
    def plan_for(cls, args: Sequence[Any], marks: Sequence[Any]) -> Plan | None:
        """The plan for the gradients of those arguments whose mark is not None."""
        is_complex = any(isinstance(x, TensorBase) and arrays.is_complex(x) for x in args)
        tracked = int("1" + "".join(["0" if mark is None else "1" for mark in marks]), 2)
        return (cls._complex_plan if is_complex else cls._plan)(tracked)

    @classmethod
    def _several(
        cls, results: tuple[Any, ...], args: tuple[Any, ...], parents: list[Any], plan: Plan | None
    ) -> tuple[Any, ...]:
        """The end of `apply`, for a tuple of results."""
        outputs = tuple([wrap(_as_array(x)) if hasattr(x, "strides") else x for x in results])
        if cls.may_alias:
            views.link(outputs[0], args[0])
        if plan is not None:
            node = (OpNode if cls.differentiable == 1 else ForkNode)(plan, parents, outputs)
            for index in range(cls.differentiable):
                outputs[index]._node = node.node_of(index)
            node.save(args + outputs)
        return outputs

    @classmethod
    def on(cls, *args: Any) -> Value:
        """Run the op inside a backward rule: recorded for Tensors, and directly for arrays."""
        for arg in args:
            if isinstance(arg, TensorBase):
                return cls.apply(*args)
        return cls._forward(*args)

    @classmethod
    def targets(cls, args: tuple[Any, ...]) -> Sequence[Tensor]:
        """The tensors that a call writes into."""
        return args[:1] if cls.writes else ()

    @classmethod
    def title(cls, args: tuple[Any, ...]) -> str:
        """What to call one call, in a profile or a report."""
        return cls.name

    @classmethod
    def explain_failure(cls, *values: Any) -> None:
        """Raise a better error than NumPy's, for arguments that are too costly to check first."""


class LinearOp(Op):
    """An op that is linear. Its factors are real, so it treats the parts of a complex alike."""

    linear = takes_complex = True


class ViewOp(LinearOp):
    """An op that only looks at its first argument in another way."""

    may_alias = takes_any_dtype = True


class Computed(Op):
    """Carries any function of arrays that needs no gradient, such as a gradient kernel."""

    takes_any_dtype = True

    def forward(self, function: Callable[..., Any], *values: Any) -> Any:
        result = function(*values)
        return tuple(result) if type(result) is list else result

    @classmethod
    def title(cls, args: tuple[Any, ...]) -> str:
        return getattr(args[0], "__name__", "formula").lstrip("_")


class New(Op):
    """Makes what comes from no tensor, so that a mode can tell it from a captured weight."""

    def forward(self, name: str, device: device, build: Callable[[Any], Any]) -> Any:
        if device is META:
            return meta.outline(name, _built_on, (device, build))
        return _built_on(device, build)

    @classmethod
    def title(cls, args: tuple[Any, ...]) -> str:
        return args[0]


def _built_on(device: device, build: Callable[[Any], Any]) -> Any:
    with arrays.making_on(device) as xp:
        return build(xp)


def _as_array(result: Any) -> arrays.Array:
    """NumPy gives a scalar where a 0-d array is due."""
    return np.asarray(result) if isinstance(result, np.generic) else result


def _common_device(op: type[Op], args: Sequence[Any]) -> device:
    if any(type(getattr(arg, "_array", None)) is stand_in.StandIn for arg in args):
        stand_in.refuse()
    devices = {arrays.device_of(arg._array) for arg in args if isinstance(arg, TensorBase)}
    if len(devices) > 1:
        raise RuntimeError(
            f"{op.name}: expected all tensors to be on the same device, but found "
            f"{' and '.join(sorted(map(str, devices)))}; move them with .to(device)"
        )
    return devices.pop()
