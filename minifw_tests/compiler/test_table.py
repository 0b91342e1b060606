"""Each row of the op table gives the same under `compile`, and is replayed unless it cannot be."""

import itertools
import re
import sys

import pytest

import minifw as fw
from minifw.autograd.graph import tensors_in
from minifw.autograd.modes import Mode
from minifw.testing.op_test import Variant
from minifw_tests.compiler.checking import agree
from minifw_tests.ops.test_replay import call_of, other_values, with_gradients
from minifw_tests.ops.test_table import every_case, usual_dtype
from minifw_tests.tracing import copies

EXCUSED = re.compile("a view that shares|is not plain")  # the latter is a conjugate view

on_each_target = pytest.mark.parametrize(
    "target", ["native", pytest.param("cuda", marks=[pytest.mark.cuda, pytest.mark.exhaustive])]
)


def in_an_op(call):
    """The table's machinery is no program's, so it is kept out of the guards' sight."""
    scope = {"__name__": "minifw.ops.table", "call": call, "sys": sys}
    source = """def hidden(*inputs):
        profile = sys.getprofile()
        sys.setprofile(None)
        try:
            return call(*inputs)
        finally:
            sys.setprofile(profile)"""
    exec(source, scope)
    return scope["hidden"]


@every_case
@on_each_target
def test_a_row_with_its_backward_pass_inside_or_outside(case, target):
    call, inputs = call_of(case, Variant(target, usual_dtype(case)))
    others = inputs if case.row.size_from_values else list(map(other_values, inputs))

    def inside(compile):
        compiled = compile(in_an_op(with_gradients(call, 1)))
        for given in map(copies, (inputs, inputs, others)):
            yield compiled(*given), given

    def outside(compile):
        compiled = compile(in_an_op(lambda *inputs: tensors_in(call(*inputs))))
        for given, order in zip(
            map(copies, (inputs, inputs, others, inputs, others)), (0, 0, 0, 0, 2), strict=True
        ):
            results = with_gradients(compiled, order * (not case.skip_second_derivative))(*given)
            if not order and (recorded := [y.to_dense() for y in results if y.requires_grad]):
                fw.autograd.backward(recorded, [y.detach() for y in recorded])
            yield results, [x.grad for x in given]

    for scenario in inside, outside:
        report = agree(scenario, 2e-5)
        assert report.replays or case.row.size_from_values or EXCUSED.search(report.reason), (
            report.reason
        )


def column_major(x):
    axes = list(reversed(range(x.ndim)))
    return x.detach().permute(axes).contiguous().permute(axes).requires_grad_(x.requires_grad)


@every_case
@on_each_target
def test_a_trace_changes_the_strides_of_no_gradient(case, target):
    call, inputs = call_of(case, Variant(target, usual_dtype(case)))

    def strides(lay_input, lay_seed):
        given = list(map(lay_input, copies(inputs)))
        outputs = [y for y in tensors_in(call(*given)) if y.requires_grad]
        seeds = [lay_seed(y.new_ones(y.shape)) for y in outputs]
        leaves = [x for x in given if x.requires_grad]
        grads = fw.autograd.grad(outputs, leaves, seeds, allow_unused=True) if outputs else ()
        return [g.stride() for g in grads if fw.is_tensor(g) and not g.is_sparse]

    for layouts in itertools.product((lambda x: x, column_major), repeat=2):
        with Mode():  # it has the pass run on tensors, as a trace does
            traced = strides(*layouts)
        assert strides(*layouts) == traced
