"""A tracer. It shows that all computation passes the modes, and that ops declare their effects."""

from typing import NamedTuple

import numpy as np

import minifw as fw
from minifw.autograd.graph import tensors_in, wrap
from minifw.autograd.modes import Mode
from minifw.backends import arrays


class Slot(NamedTuple):
    """Stands for an input, or for a result of an earlier step."""

    number: int


class Step(NamedTuple):
    op: type
    args: list
    results: list  # a Slot for each that is not None
    shapes: list


def shapes_of(results):
    return [x.shape if fw.is_tensor(x) else None for x in results]


def as_tuple(result):
    return result if type(result) is tuple else (result,)


def contents(tensor):
    return arrays.to_host(tensor._array).tobytes()


def holds_values(static):
    if isinstance(static, (tuple, list)):
        return any(map(holds_values, static))
    return fw.is_tensor(static) or (hasattr(static, "strides") and not np.isscalar(static))


class Tracer(Mode):
    """Notes each op. A tensor that is neither an input nor a result has come by a bypass."""

    def __init__(self, inputs, keeps_fused_kernels=True):
        self.keeps_fused_kernels = keeps_fused_kernels
        self.steps, self.reads = [], []
        self._slots, self._held = {}, []
        self.inputs = [self._enter(x) for x in inputs]

    def _enter(self, value):
        # The tape saves arrays, and wraps them anew: so it is the array that identifies a value.
        self._held.append(key := value._array if fw.is_tensor(value) else value)
        slot = self._slots[id(key)] = Slot(len(self._held))
        return slot

    def slot(self, value, user="the result"):
        if fw.is_tensor(value):
            assert id(value._array) in self._slots, f"{user} has a tensor that no op made"
            return self._slots[id(value._array)]
        if id(value) in self._slots:  # a memo
            assert not hasattr(value, "strides"), f"{user} has a bare array"
            return self._slots[id(value)]
        assert not holds_values(value), f"{user} has values in a static argument"
        return value

    def op(self, op, args):
        slots, targets = [self.slot(arg, op.name) for arg in args], op.targets(args)
        kept = [
            (x, contents(x))
            for x in filter(fw.is_tensor, args)
            if not any(x.device == y.device and arrays.overlap(x._array, y._array) for y in targets)
        ]
        result = op.apply(*args)
        assert all(contents(x) == was for x, was in kept), f"{op.name} writes, undeclared"
        if result is not NotImplemented:
            results = as_tuple(result)
            entered = [None if x is None else self._enter(x) for x in results]
            self.steps.append(Step(op, slots, entered, shapes_of(results)))
        return result

    def read(self, tensor):
        self.reads.append((self.slot(tensor, "a read"), contents(tensor), tensor.dtype))

    def depends_on_values(self):
        """Whether the same steps might be the wrong ones for other values."""
        return bool(self.reads) or any(step.op.size_from_values for step in self.steps)

    def _needed_steps(self, outputs):
        """Without those that declare no effect, and whose results go unused."""
        wanted = {*outputs, *(slot for slot, _, _ in self.reads)}
        needed = []
        for step in reversed(self.steps):
            if step.op.writes or step.op.has_effect or not wanted.isdisjoint(step.results):
                needed.append(step)
                wanted.update(arg for arg in step.args if type(arg) is Slot)
        return needed[::-1]

    @fw.no_grad()
    def replay(self, inputs, outputs):
        """The values of those slots, from running the steps on other inputs."""
        values = dict(zip(self.inputs, inputs, strict=True))
        for step in self._needed_steps(outputs):
            args = [values[arg] if type(arg) is Slot else arg for arg in step.args]
            results = as_tuple(step.op.apply(*args))
            assert shapes_of(results) == step.shapes, f"the size of {step.op.name} has changed"
            values.update(zip(step.results, results, strict=True))
        for slot, was, _ in self.reads:
            assert contents(values[slot]) == was, "the host would have read something else"
        return [values[slot] for slot in outputs]


def copies(tensors):
    """New leaves with the same values."""
    return [x.detach().clone().requires_grad_(x.requires_grad) for x in tensors]


def traced(program, inputs, **options):
    """The tracer of a call on copies of the inputs, and the slots of its results and inputs."""
    inputs = copies(inputs)
    with Tracer(inputs, **options) as tracer:
        results = tensors_in([program(*inputs), inputs])
    return tracer, [tracer.slot(x) for x in results]


def assert_replays(program, inputs, others, trace=None, tolerance=0):
    """A trace on the inputs gives, for the others, what the program does. So do their writes."""
    tracer, slots = trace or traced(program, inputs)
    state, given = fw.get_rng_state(), copies(others)
    expected, state_after = tensors_in([program(*given), given]), fw.get_rng_state()
    fw.set_rng_state(state)
    replayed = tracer.replay([wrap(x._array) for x in copies(others)], slots)
    assert fw.equal(fw.get_rng_state(), state_after)
    for found, wanted in zip(replayed, expected, strict=True):
        fw.testing.assert_close(
            found, wanted.detach(), rtol=tolerance, atol=tolerance, equal_nan=True
        )
    return tracer
