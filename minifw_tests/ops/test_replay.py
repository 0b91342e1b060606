"""A trace of each row of the op table, forward and backward, replays on other values."""

import contextlib
import sys

import pytest

import minifw as fw
from minifw.autograd.graph import tensors_in
from minifw.autograd.modes import Mode
from minifw.ops import families, registry
from minifw.testing.op_test import Variant
from minifw.testing.op_test.case import mapped
from minifw_tests.autograd.test_modes import IN_PLACE_WITHOUT_A_ROW, READS
from minifw_tests.ops.test_table import CASES, every_case, tracked, usual_dtype
from minifw_tests.tracing import as_tuple, assert_replays, traced


def other_values(x):
    """Values that are still in the op's domain. A positive-definite matrix stays one."""
    turned = x.detach().flip(list(range(x.ndim)))
    if x.is_floating_point():
        turned = 0.75 * turned + 0.25 * x.detach() if x.numel() > 1 else 0.9 * turned
    return turned.requires_grad_(x.requires_grad)


def with_gradients(call, order):
    """The program that makes a call, and then backward passes up to that order."""

    def program(*inputs):
        results = outputs = tensors_in(call(*inputs))
        leaves = [x for x in inputs if x.requires_grad]
        for last in reversed(range(order)):
            if outputs := [y for y in outputs if y.requires_grad]:
                seeds = [fw.linspace(1, 2, y.numel()).view(y.shape).to(y) * y for y in outputs]
                outputs = fw.autograd.grad(outputs, leaves, seeds, None, bool(last), True, True)
                results = [*results, *(outputs := [g.to_dense() for g in outputs if g is not None])]
        return results

    return program


def call_of(case, variant):
    """The row's call as a function of its tensors alone, and those tensors."""
    inputs = tracked(case, variant)

    def call(*tensors):
        rest = iter(tensors)
        return case().call(*mapped(lambda _: next(rest), inputs).values())

    return call, tensors_in(inputs)


def check(case, call, inputs, order, tolerance=0, **options):
    program = with_gradients(call, order)
    trace = traced(program, inputs, **options)
    assert trace[0].depends_on_values() == case.row.size_from_values
    others = inputs if case.row.size_from_values else list(map(other_values, inputs))
    assert_replays(program, inputs, others, trace, tolerance)


@every_case
def test_a_row_replays_exactly(case, kernel_set):
    halves_and_integers = {fw.bfloat16, fw.int32} & set(case.dtypes)
    for dtype in {usual_dtype(case), *halves_and_integers}:
        call, inputs = call_of(case, Variant(kernel_set, dtype))
        check(case, call, inputs, order=1)


@every_case
def test_a_row_replays_to_second_order_and_without_fused_kernels(case):
    call, inputs = call_of(case, Variant("native", usual_dtype(case)))
    # A sum of gradients may lie otherwise in memory, and so be rounded otherwise in a later sum.
    check(case, call, inputs, order=1 if case.skip_second_derivative else 2, tolerance=1e-6)
    check(case, call, inputs, order=1, tolerance=1e-4, keeps_fused_kernels=False)


@pytest.mark.cuda
@pytest.mark.exhaustive
@every_case
def test_a_row_replays_on_the_gpu(case):
    check(case, *call_of(case, Variant("cuda", usual_dtype(case))), order=1, tolerance=1e-5)


def own_calls(case, call, inputs):
    """The arguments with which a row calls its op, and the result, for each time."""
    name, found = case.row.op_name.rpartition(".")[2], []

    def note(frame, event, result):
        if event == "return" and registry.running_in(frame) == name:
            found.append((frame.f_locals["args"], frame.f_locals["kwargs"], result))

    with contextlib.ExitStack() as undo:
        undo.callback(sys.setprofile, sys.getprofile())
        sys.setprofile(note)
        call(*inputs)
    return found


def in_place_form(case):
    """The function that does in place what a row does, if there is one."""
    name = case.row.op_name.rpartition(".")[2] + "_"
    families.load_all()
    return registry.EXPORTS["Tensor"].get(name) or registry.EXPORTS["F"].get(name)


def test_the_in_place_form_of_each_row_replays():
    covered = {*IN_PLACE_WITHOUT_A_ROW, *READS}
    for case in CASES.values():
        if (form := in_place_form(case)) is None or form.__name__ in IN_PLACE_WITHOUT_A_ROW:
            continue
        call, inputs = call_of(case, Variant("native", usual_dtype(case)))

        if not own_calls(case, call, inputs):  # it uses an operator
            continue

        def in_place(*tensors, case=case, call=call, form=form):
            args, kwargs, result = own_calls(case, call, tensors)[-1]
            args = sorted(args, key=lambda x: not fw.is_tensor(x)) if len(args) == 2 else args
            return form(args[0].expand(result.shape).clone(), *args[1:], **kwargs)

        check(case, in_place, inputs, order=1)
        check(case, fw.no_grad(in_place), inputs, order=0)
        covered.add(form.__name__)
    names = {**registry.EXPORTS["F"], **registry.EXPORTS["Tensor"]}
    assert {form.__name__ for name, form in names.items() if name[-1] == "_"} <= covered


class Superposing(Mode):
    """Calls each op that is said to be linear again, on other values and on a blend of both."""

    def __init__(self):
        self.checked = set()

    def op(self, op, args):
        varied = [k for k, x in enumerate(args) if fw.is_tensor(x) and x.is_floating_point()]
        numbers = op.writes and not fw.is_tensor(args[1])  # which count among its operands
        if op.linear and varied and not numbers and all(args[k].isfinite().all() for k in varied):
            others = {k: fw.randn_like(args[k]) for k in varied}

            def at(own, other):
                blends = {k: own * args[k].detach() + other * others[k] for k in varied}
                return as_tuple(op.apply(*(blends.get(k, x) for k, x in enumerate(args))))[0]

            if {at(1, 0).dtype, *(args[k].dtype for k in varied)} == {fw.float64}:
                fw.testing.assert_close(at(2, -3), 2 * at(1, 0) - 3 * at(0, 1))
                self.checked.add(op)
        return op.apply(*args)


def test_the_ops_that_are_said_to_be_linear_are():
    with Superposing() as superposing:
        for case in CASES.values():
            if fw.float64 in case.dtypes:
                call, inputs = call_of(case, Variant("native", fw.float64))
                with_gradients(call, 1 if case.skip_second_derivative else 2)(*inputs)
    assert {"sum", "view", "cat", "index", "assign", "resample"} < {
        op.name for op in superposing.checked
    }
