"""OpTest passes right ops however they are declared, and each of its checks can fail."""

from types import SimpleNamespace

import numpy as np
import pytest

import minifw as fw
from minifw.autograd import Function
from minifw.testing import GradcheckError, OpTest, distinct_values, supported_dtypes
from minifw.testing.op_test import Variant

X, Y = distinct_values(2, 3, seed=0), distinct_values(2, 3, seed=1)
COUNTS = np.array([3, 1, 2])


def square(forward=lambda x: x * x, backward=lambda x, grad: 2 * x * grad):
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, grad):
            return backward(*ctx.saved_tensors, grad)

    return Square


def case(parent=None, /, **attributes):
    """An instance of a new case, by default for x * x in float64."""
    usual = {"op": square(), "inputs": {"x": X}, "reference": np.square, "dtypes": [fw.float64]}
    if parent is None:
        return type("Case", (OpTest,), usual | attributes)()
    return type("Child", (type(parent),), attributes)()


def product(**attributes):
    usual = {"op": fw.mul, "inputs": {"x": X, "y": Y}, "reference": np.multiply}
    return case(**usual | attributes)


@pytest.mark.parametrize(
    "op", [square(), square().apply, lambda x: x * x, fw.square, fw.Tensor.square, "square"]
)
def test_a_right_op_passes_in_any_form(op):
    assert set(case(op=op).check_all().values()) == {"passed"}


def test_a_name_may_leave_out_its_prefix():
    case(op="silu", reference=lambda x: x / (1 + np.exp(-x))).check_output()


def test_a_reference_may_be_a_method():
    class Power(OpTest):
        op, inputs, exponent = "square", {"x": X}, 2

        def reference(self, x):
            return x**self.exponent

    Power().check_output()


def test_other_arguments_arrive_as_declared():
    def op(x, index, *, scale):
        return x[index] * scale

    inputs = {"x": X, "index": (slice(None), 1)}
    case(op=op, reference=op, inputs=inputs, attrs={"scale": 3}).check_all()


def test_every_dtype_and_kernel_set_is_run():
    seen = set()

    def op(x):
        seen.add((x.dtype, fw.backends.native.is_enabled()))
        return x * x

    case(op=op, dtypes=None).check_output()
    kernels = {False, fw.backends.native.is_available()}
    assert seen == {(dtype, native) for dtype in supported_dtypes("F.gelu") for native in kernels}


@pytest.mark.parametrize("op", ["square", square()])
def test_declared_outputs_serve_every_dtype(op):
    declared = case(op=op, reference=None, outputs=X * X, dtypes=None)
    declared.check_output()
    declared.test_non_contiguous()


def test_declared_outputs_serve_an_op_that_refuses_float64():
    def op(x):
        assert x.dtype is not fw.float64
        return x * x

    case(op=op, reference=None, outputs=X * X, dtypes=[fw.float16, fw.float32]).check_output()


def wrong_in_half(x):
    return x * x + (x.dtype is fw.float16) / 8


def in_memory_order(x):
    return fw.tensor(np.ravel(x.numpy(force=True), "K")).reshape(x.shape).to(x.device)


@pytest.mark.parametrize("expects", [{}, {"reference": None, "outputs": X * X}], ids=["ref", "out"])
@pytest.mark.parametrize(
    ("op", "test", "complaint"),
    [
        (lambda x: x * x * 1.000001, "test_output", "not close"),
        (wrong_in_half, "test_output", "not close"),
        (lambda x: (x * x)[None], "test_output", "shape"),
        (lambda x: (x * x, x), "test_output", "2 outputs"),
        (lambda x: (x * x).double(), "test_output", "for inputs of minifw.float16"),
        (lambda x: x.mul_(x.clone()), "test_output", "changed its input 'x'"),
        (square(forward=lambda x: in_memory_order(x) ** 2), "test_non_contiguous", "output 0"),
        (
            square(backward=lambda x, g: 2 * in_memory_order(x) * g),
            "test_non_contiguous",
            "gradient",
        ),
        (square(backward=lambda x, g: 2.001 * x * g), "test_gradient", "Square.backward"),
        (square(backward=lambda x, g: x.mul_(2) * g), "test_gradient", "in place"),
        (lambda x: x.detach() ** 2, "test_gradient", "disagrees"),
        (square(backward=lambda x, g: 2 * x.detach() * g), "test_second_derivative", "disagrees"),
    ],
)
def test_a_fault_is_caught(op, test, complaint, expects):
    with pytest.raises((AssertionError, GradcheckError), match=complaint):
        getattr(case(op=op, dtypes=[fw.float64, fw.float16], **expects), test)()


@pytest.mark.parametrize(
    ("op", "reference"),
    [(lambda x: x.floor().long(), np.floor), (lambda x: (x > 0).double(), lambda x: x > 0)],
)
def test_equal_values_of_another_kind_are_caught(op, reference):
    with pytest.raises(AssertionError, match="are expected"):
        case(op=op, reference=reference).check_output()
    case(op=op, reference=reference, keeps_dtype=False).check_output()


@pytest.mark.parametrize(
    "op",
    [
        lambda x: x * x + 0 * x[0],
        lambda x: x * x if x.numel() else x.flatten(),
        square(backward=lambda x, grad: 2 * x * grad + 0 * grad[0]),
    ],
)
def test_a_fault_with_empty_inputs_is_caught(op):
    with pytest.raises((AssertionError, IndexError)):
        case(op=op).test_empty()


def test_refusing_an_empty_input_passes_only_if_the_reference_agrees():
    case(op=fw.max, reference=np.max).test_empty()
    with pytest.raises(pytest.skip.Exception, match="only a reference"):
        case(op=fw.max, reference=None, outputs=X.max()).test_empty()


def with_rules(jvp=1, vmap=1):
    """x * x, with a `jvp` and a `vmap` that are off by these factors."""

    class Square(Function):
        forward = staticmethod(lambda x: x * x)
        backward = staticmethod(lambda ctx, grad: 2 * ctx.saved_tensors[0] * grad)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(*inputs)

    Square.jvp = staticmethod(lambda ctx, tangent: 2 * jvp * ctx.saved_tensors[0] * tangent)
    Square.vmap = staticmethod(lambda info, dims, x: (vmap * x * x, dims[0]))
    return Square


def test_forward_mode_and_vmap_can_fail():
    assert set(case(op=with_rules(), dtypes=None).check_all().values()) == {"passed"}
    with pytest.raises(GradcheckError, match=r"Square\.jvp"):
        case(op=with_rules(jvp=1.0001), dtypes=None).test_forward_mode()
    with pytest.raises(AssertionError, match="vmap's output or gradient 0"):
        case(op=with_rules(vmap=1.0001), dtypes=None).test_vmap()


def test_a_wrong_gradient_for_each_example_is_caught():
    inner = with_rules(vmap=1.0001)
    with pytest.raises(AssertionError, match="vmap's output or gradient 1"):
        case(op=square(backward=lambda x, g: 2 * g * inner.apply(x) / x)).test_vmap()


def test_vmap_must_refuse_just_the_ops_whose_size_comes_from_values():
    case(op=lambda x: x[x > 0], size_from_values=True).test_vmap()
    with pytest.raises(RuntimeError, match="size of its result from values"):
        case(op=lambda x: x[x > -9]).test_vmap()
    with pytest.raises(AssertionError, match="did not refuse"):
        case(size_from_values=True).test_vmap()


def test_a_random_op_gets_the_same_draws_for_each_example():
    case(op=fw.nn.functional.dropout).test_vmap()


def test_an_op_in_numpy_can_leave_out_the_transforms():
    op = square(backward=lambda x, g: fw.tensor(2 * x.numpy(force=True) * g.numpy(force=True)))
    reasons = dict.fromkeys(["skip_second_derivative", "skip_forward_mode", "skip_vmap"], "NumPy")
    outcomes = case(op=op, skip_empty="not of interest", **reasons)
    outcomes.variant = Variant("reference", fw.float64)
    assert outcomes.check_all()["test_vmap"] == "skipped: NumPy"


def test_a_gradient_that_depends_on_which_others_are_wanted_is_caught():
    def op(x, y):
        return x * y if y.requires_grad else x.detach() * y

    with pytest.raises(AssertionError, match="only 'x'"):
        product(op=op).test_gradient()


def test_outputs_with_keys_are_matched_by_key():
    named = case(op=lambda x: {"a": x + 1, "b": -x}, reference=None, outputs={"b": -X, "a": X + 1})
    named.check_output()
    with pytest.raises(AssertionError, match="output 'a'"):
        case(named, outputs={"b": X + 1, "a": -X}).check_output()


def test_the_nearest_expectation_counts():
    with pytest.raises(AssertionError, match="not close"):
        case(case(), outputs=X).check_output()
    stale = case(reference=None, outputs=X * X)
    case(stale, inputs={"x": Y}, reference=np.square).check_output()
    case(case(reference=None, error=ValueError), outputs=X * X).check_output()


@pytest.mark.parametrize("expects", [{}, {"reference": None, "outputs": X * X}])
def test_output_tolerances_are_obeyed(expects):
    rough = case(op=lambda x: x * x * 1.0001, dtypes=None, **expects)
    rough.check_output(rtol=2e-4)
    case(rough, rtol=2e-4).test_non_contiguous()
    with pytest.raises(AssertionError):
        rough.check_output(rtol=5e-5)


@pytest.mark.parametrize(("scale", "dtypes"), [(1, None), (1e-9, [fw.float64])])
def test_max_relative_error_is_obeyed(scale, dtypes):
    rule = square(backward=lambda x, grad: 2.004 * x * grad)
    rough = case(op=lambda x: rule.apply(x) * scale, dtypes=dtypes)
    rough.check_grad(["x"], max_relative_error=0.005)
    with pytest.raises(GradcheckError):
        rough.check_grad(["x"], max_relative_error=0.001)


def test_no_grad_set():
    product().check_grad(["x"], no_grad_set={"y"})
    with pytest.raises(AssertionError, match="'y' got a gradient"):
        product(op=lambda x, y: x * y.requires_grad_()).check_grad(["x"], no_grad_set={"y"})
    constant = product(op=lambda x, y: x * y.detach())
    with pytest.raises(GradcheckError):
        constant.test_gradient()
    case(constant, no_grad_set={"y"}).check_all()


@pytest.mark.parametrize(
    ("checked", "excluded"),
    [(["z"], ()), (["x"], {"z"}), (["x"], {"x"}), ([], ()), (["x", "y"], ())],
)
def test_check_grad_refuses_names_that_it_cannot_check(checked, excluded):
    with pytest.raises(ValueError, match="check_grad"):
        product(inputs={"x": X, "y": COUNTS}).check_grad(checked, no_grad_set=excluded)


def test_integers_take_the_dtype_only_where_there_are_no_floats():
    mixed = product(inputs={"x": X, "y": COUNTS}).make_inputs(Variant("reference", fw.int8))
    assert (mixed["x"].dtype, mixed["y"].dtype) == (fw.int8, fw.int64)
    alone = case(op="square", inputs={"x": COUNTS}, dtypes=None)
    assert alone.make_inputs(Variant("reference", fw.int8))["x"].dtype is fw.int8
    outcomes = alone.check_all()
    assert outcomes["test_output"] == "passed"
    assert outcomes["test_gradient"].startswith("skipped")


def test_an_expected_error():
    refused = product(inputs={"x": X, "y": Y.T}, reference=None, error=(RuntimeError, "size"))
    refused.check_output()
    with pytest.raises(AssertionError, match="does not match"):
        case(refused, error=(RuntimeError, "something else")).check_output()
    with pytest.raises(AssertionError, match="did not raise"):
        case(refused, inputs={"x": X, "y": Y}).check_output()
    with pytest.raises(RuntimeError):
        case(refused, error=KeyError).check_output()


@pytest.mark.parametrize("reason", [True, "", " "])
def test_a_skip_needs_a_written_reason(reason):
    with pytest.raises(TypeError, match="written reason"):
        case(skip_gradient=reason)
    with pytest.raises(TypeError, match="written reason"):
        case(setUp=lambda self: setattr(self, "skip_gradient", reason)).test_gradient()
    assert case(skip_gradient="noisy").check_all()["test_gradient"] == "skipped: noisy"


@pytest.mark.parametrize(
    "lacking", [{"op": None, "error": TypeError}, {"inputs": {}}, {"reference": None}]
)
def test_an_incomplete_case_fails(lacking):
    with pytest.raises(TypeError, match="needs"):
        case(**lacking).check_output()


OUTSIDE_SUITE = """
import unittest
import numpy as np
import minifw
from minifw.testing import OpTest

X = np.array([0.3, -1.2])

class Base(OpTest):
    op, reference, dtypes = "mul", np.multiply, [minifw.float64, minifw.int32]

class TestOwn(Base):
    inputs = {"x": X, "y": X + 1}
    def test_own(self):
        self.check_grad(["x"], no_grad_set={"y"}, max_relative_error=0.005)

class TestSetUp(OpTest):
    def setUp(self):
        self.op, self.inputs, self.outputs = "neg", {"x": np.arange(2)}, -np.arange(2)

class TestSetupMethod(OpTest):
    def setup_method(self, method):
        self.op, self.inputs, self.error = "mm", {"x": X, "y": X}, RuntimeError

class TestUnittest(Base, unittest.TestCase):
    def setUp(self):
        self.inputs = {"x": X, "y": X}

class TestMisspelled(Base):
    input = {"x": X, "y": X}
"""


def test_in_a_suite_of_its_own(tmp_path, monkeypatch):
    outcomes = {}

    def note(report):
        if report.when == "call" or report.failed:
            outcomes[report.nodeid.partition("::")[2]] = report.outcome

    (tmp_path / "test_outside.py").write_text(OUTSIDE_SUITE)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    options = ["--import-mode=importlib", "--assert=plain", "--tb=native", "-k", "not native"]
    pytest.main([str(tmp_path), *options], [SimpleNamespace(pytest_runtest_logreport=note)])
    expected = {
        "TestOwn::test_own[reference-float64]": "passed",
        "TestOwn::test_own[reference-int32]": "skipped",
        "TestSetUp::test_output[reference]": "passed",
        "TestSetupMethod::test_output[reference]": "passed",
        "TestUnittest::test_gradient": "passed",
    }
    assert expected.items() <= outcomes.items()
    failing = {name.split("::")[0] for name in outcomes if outcomes[name] == "failed"}
    assert failing == {"TestMisspelled"}
