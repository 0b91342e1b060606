"""Holds every row of the op table to its reference, and checks its derivatives."""

import math

import numpy as np
import pytest

import minifw as fw
from minifw.autograd import gradcheck, gradgradcheck
from minifw.autograd.grad_mode import mode
from minifw.autograd.op import Op
from minifw_tests.ops.table import ROWS, Draw

TOLERANCES = {fw.float64: 1e-10, fw.float32: 1e-5, fw.float16: 2e-3, fw.bfloat16: 2e-2}

every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def draw(row, dtype):
    """The row's inputs as tensors. Floats are distinct, and keep clear of whole numbers."""
    rng, tensors = np.random.default_rng(0), []
    for spec in row.inputs:
        if not isinstance(spec, Draw):
            tensors.append(fw.tensor(spec))
            continue
        count = math.prod(spec.shape)
        spread = (rng.permutation(count) + rng.uniform(0.3, 0.7, count)) / count
        values = (spec.low + (spec.high - spec.low) * spread).reshape(spec.shape)
        tensors.append(fw.tensor(values if dtype.is_floating_point else np.ceil(values)).to(dtype))
        tensors[-1].requires_grad = dtype.is_floating_point
    return tensors


def listed(result):
    return list(result) if isinstance(result, tuple) else [result]


def to_numpy(tensor):
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy(force=True)


def assert_near(got, want, dtype):
    tolerance = TOLERANCES.get(dtype, 0) * np.abs(want * 1.0).max(initial=1)
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(to_numpy(got) * 1.0, want * 1.0, rtol=0, atol=tolerance)


def gradients(row, inputs, **options):
    outputs = [output for output in listed(row.op(*inputs)) if output.requires_grad]
    seeds = [fw.linspace(1, 3, y.numel()).bfloat16().to(y).view(y.shape) for y in outputs]
    wanted = [x for x in inputs if x.requires_grad]
    return fw.autograd.grad(outputs, wanted, seeds, **options) if outputs else ()


def dtypes_of(row):
    return [fw.int64] if row.name.startswith("bitwise") else list(TOLERANCES)


def is_differentiable(row):
    return fw.float64 in dtypes_of(row) and bool(gradients(row, draw(row, fw.float64)))


@every_row
def test_values(row, kernel_set):
    for dtype in dtypes_of(row):
        inputs = draw(row, dtype)
        expected = listed(row.reference(*map(to_numpy, inputs)))
        for got, want in zip(listed(row.op(*inputs)), expected, strict=True):
            assert got.dtype is dtype or not got.is_floating_point()
            assert_near(got, want, got.dtype)


DIFFERENTIABLE = [row for row in ROWS if is_differentiable(row)]
every_differentiable_row = pytest.mark.parametrize("row", DIFFERENTIABLE, ids=lambda row: row.name)


@every_differentiable_row
def test_first_and_second_derivatives(row):
    inputs = draw(row, fw.float64)
    assert gradcheck(row.op, inputs, atol=1e-7, rtol=1e-6)
    assert gradgradcheck(row.op, inputs, atol=1e-6, rtol=1e-6)


@every_differentiable_row
@pytest.mark.parametrize("create_graph", [False, True])
def test_gradients_in_every_dtype_agree_with_float64(row, kernel_set, create_graph):
    for dtype in TOLERANCES:
        inputs = draw(row, dtype)
        wide = [x.detach().double().requires_grad_() if x.requires_grad else x for x in inputs]
        found = gradients(row, inputs, create_graph=create_graph)
        for got, want in zip(found, gradients(row, wide), strict=True):
            assert got.dtype is dtype
            assert_near(got, to_numpy(want), dtype)


def test_the_table_reaches_every_op_that_has_a_rule(monkeypatch):
    def family(cls):
        return {cls}.union(*map(family, cls.__subclasses__()))

    reached = set()

    def note(op, args):
        reached.add(op)
        return op.apply(*args)

    monkeypatch.setattr(mode, "interceptor", note)
    for row in DIFFERENTIABLE:
        inputs = draw(row, fw.float16)
        squared = row._replace(op=lambda *xs, op=row.op: tuple(y * y for y in listed(op(*xs))))
        total = sum(grad.sum() for grad in gradients(squared, inputs, create_graph=True))
        if total.requires_grad:
            total.backward(create_graph=True)
    with_rules = {
        op
        for op in family(Op)
        if op.__module__.startswith("minifw.ops")
        and "forward" in vars(op)
        and any(name.startswith("backward") for name in vars(op))
    }
    assert {op.name for op in with_rules - reached} == {"move"}  # which takes two devices
