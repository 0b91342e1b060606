"""Each row of the op table gives, on the meta device, results like those on the CPU."""

import pytest

from minifw.backends.shape_only import NoValues
from minifw.testing.op_test import Variant
from minifw_tests.ops.test_replay import call_of, with_gradients
from minifw_tests.ops.test_table import every_case, usual_dtype


@every_case
def test_a_row_gives_its_shapes_forward_and_backward(case):
    call, inputs = call_of(case, Variant("native", usual_dtype(case)))
    hollow = [x.detach().to("meta").requires_grad_(x.requires_grad) for x in inputs]
    program = with_gradients(call, order=1)
    if case.row.size_from_values:
        with pytest.raises(NoValues):
            program(*hollow)
        return
    got, expected = program(*hollow), program(*inputs)
    assert [(y.shape, y.dtype) for y in got] == [(y.shape, y.dtype) for y in expected]
    assert all(y.is_meta for y in got) or not inputs
