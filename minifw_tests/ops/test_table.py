"""Runs every row of the op table as an `OpTest`, and holds the table of dtypes to the ops."""

from contextlib import suppress

import pytest

import minifw as fw
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import tensors_in
from minifw.autograd.modes import Mode
from minifw.autograd.op import Op
from minifw.core.dtypes import COMPLEX, REAL
from minifw.testing import OpTest, supported_dtypes, supported_ops
from minifw.testing.op_test import Variant
from minifw_tests.ops.table import ROWS

CASES = {
    row.name: type(
        row.name, (OpTest,), {"dtypes": supported_dtypes(row.op_name), "row": row, **row.attributes}
    )
    for row in ROWS
}
assert len(CASES) == len(ROWS), "two rows have the same name"

every_case = pytest.mark.parametrize("case", CASES.values(), ids=lambda case: case.row.name)
on_each_device = pytest.mark.parametrize(
    "target", ["reference", pytest.param("cuda", marks=[pytest.mark.cuda, pytest.mark.exhaustive])]
)


def tracked(case, variant):
    return case()._tracked(variant, () if case.skip_gradient else case.inputs)


def on(case, target, dtype):
    instance = case()
    instance.variant = Variant(target, dtype)
    return instance


def usual_dtype(case):
    return fw.float32 if fw.float32 in case.dtypes else case.dtypes[0]


# Collecting each check in each dtype as a test of its own would take longer than running it.
@every_case
def test_on_the_cpu(case, kernel_set):
    for dtype in case.dtypes:
        assert on(case, kernel_set, dtype).check_all()["test_output"] == "passed"


@pytest.mark.cuda
@pytest.mark.exhaustive
@every_case
def test_on_the_gpu(case):
    for dtype in case.dtypes:
        assert on(case, "cuda", dtype).check_all()["test_output"] == "passed"


def test_each_op_is_tested_in_every_dtype_that_it_is_said_to_support():
    tested = {name: set() for name in supported_ops()}
    for case in CASES.values():
        tested[case.row.op_name].update(case.dtypes)
    assert tested == {name: set(supported_dtypes(name)) for name in supported_ops()}


@on_each_device
@pytest.mark.parametrize("name", supported_ops())
def test_every_other_dtype_is_refused(name, target):
    # The op's first row: a later one may bring in a number, to whose dtype the input is promoted.
    case = next(case for case in CASES.values() if case.row.op_name == name)
    for dtype in {*REAL, *COMPLEX} - set(supported_dtypes(name)):
        inputs = case().make_inputs(Variant(target, dtype))
        with pytest.raises((RuntimeError, ValueError)):
            case().call(*inputs.values())


@pytest.mark.cuda
@every_case
def test_value_and_gradient_on_the_gpu_with_no_copy_to_the_host(case, watch):
    instance = on(case, "cuda", usual_dtype(case))
    instance.test_output()
    with suppress(pytest.skip.Exception):  # it has none
        instance.test_gradient()
    inputs = tracked(case, instance.variant)
    with watch() as activity:
        instance._gradients(inputs)
    waits = case.row.size_from_values or "host_waits" in case.row.attributes
    assert bool(activity.copies_to_host) == waits


def test_the_table_reaches_every_op_that_has_a_rule(monkeypatch):
    def family(cls):
        return {cls}.union(*map(family, cls.__subclasses__()))

    reached = set()

    class Noting(Mode):
        keeps_fused_kernels = False

        def op(self, op, args):
            reached.add(op)
            return op.apply(*args)

    monkeypatch.setattr(thread, "modes", (Noting(),))
    for case in CASES.values():
        for dtype in {fw.float64, fw.float16, fw.complex128} & set(case.dtypes):
            inputs = tracked(case, Variant("reference", dtype))
            outputs = tensors_in(case().call(*inputs.values()))
            total = sum((y * y).real.sum() for y in outputs)
            wanted = [x for x in tensors_in(inputs) if x.requires_grad]
            for _ in range(1 if case.skip_second_derivative else 2):
                if fw.is_tensor(total) and total.requires_grad:
                    grads = fw.autograd.grad(
                        total, wanted, create_graph=True, materialize_grads=True
                    )
                    total = sum(grad.real.sum() for grad in grads)
    with_rules = {
        op
        for op in family(Op)
        if op.__module__.startswith("minifw.ops")
        and "forward" in vars(op)
        and any(name.startswith("backward") for name in vars(op))
    }
    # One takes two devices, one stands aside for a mode such as this, and one serves transforms.
    assert {op.name for op in with_rules - reached} == {"move", "fused", "alias"}


@every_case
def test_a_result_is_a_view_only_of_an_input(case):
    """A view of a temporary would refuse `detach_`, and writes after `no_grad`."""
    if case.row.name in ("ravel", "mul/in place through a view"):
        pytest.skip("the row itself takes a view of a temporary")
    inputs = tracked(case, Variant("reference", usual_dtype(case)))
    given = {id(x._counter) for x in tensors_in(inputs)}
    for result in tensors_in(case().call(*inputs.values())):
        assert result._view is None or id(result._counter) in given
