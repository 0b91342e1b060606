"""Operators that users define."""

import pytest

import minifw as fw
from minifw import library
from minifw.library import ops


def weighted_sums(lib, seen):
    """An operator with lists, defaults and keywords on the way in, and a list on the way out."""
    schema = "(Tensor[] xs, float[] weights, Tensor? shift=None, *, float gain=1.0) -> Tensor[]"

    @lib.library.custom_op("tests::weighted", mutates_args=(), schema=schema)
    def weighted(xs, weights, shift=None, *, gain=1.0):
        terms = [x * weight * gain for x, weight in zip(xs, weights, strict=True)]
        seen.append(terms[0].requires_grad)
        return [sum(terms) + shift, xs[0] ** 2]

    def setup_context(ctx, inputs, keyword_only_inputs, output):
        ctx.factors = [weight * keyword_only_inputs["gain"] for weight in inputs[1]]
        ctx.save_for_backward(inputs[0][0])

    def backward(ctx, grads):
        seen.append(ctx.needs_input_grad)
        first = grads[0] * ctx.factors[0] + grads[1] * 2 * ctx.saved_tensors[0]
        return [first, None], None, grads[0]

    weighted.register_autograd(backward, setup_context=setup_context)
    return weighted


@pytest.mark.oracle
def test_lists_and_keywords_to_second_order(torch):
    def run(lib):
        seen = []
        x, shift = (lib.tensor([1.0, 2.0], requires_grad=True) for _ in range(2))
        a, b = weighted_sums(lib, seen)((x, lib.ones(2)), [2.0, 3.0], shift=shift, gain=2.0)
        grads = lib.autograd.grad((a * b).sum(), [x, shift], create_graph=True)
        grads[0].sum().backward()
        return seen, [tensor.tolist() for tensor in (a, b, *grads, x.grad)]

    assert run(fw) == run(torch)


def test_registrations_by_name_and_what_is_missing():
    double = library.custom_op("tests::double", lambda x: (x * 2, x.argmax()), mutates_args=())
    x = fw.ones(2, requires_grad=True)
    assert ops.tests.double.default is double
    with pytest.raises(RuntimeError, match="tests::double has no backward rule"):
        double(x)[0].sum().backward()
    with pytest.raises(TypeError, match="tests::double: missing"):
        double()
    library.register_autograd("tests::double", lambda ctx, grad, _: (grad, None))
    with pytest.raises(RuntimeError, match="2 gradients for 1 arguments"):
        double(x)[0].sum().backward()
    library.register_autograd(
        "tests::double",
        lambda c, grad, _: grad * c.n,
        setup_context=lambda c, i, o: setattr(c, "n", 2),
    )
    double(x=x)[0].sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_kernels_by_device():
    op = library.custom_op("tests::placed", lambda x: x + 1, mutates_args=(), device_types="cuda")
    with pytest.raises(NotImplementedError, match="no kernel for cpu"):
        op(fw.ones(1))
    op.register_kernel("cpu")(lambda x: x + 2)
    assert op(fw.ones(1)) == 3


def test_meta_tensors_take_the_fake():
    x = fw.ones(2, device="meta")
    op = library.custom_op("tests::faked", lambda x: x + 1, mutates_args=())
    with pytest.raises(NotImplementedError, match="register_fake"):
        op(x)
    library.register_fake("tests::faked")(lambda x: fw.empty(5))
    assert op(x).shape == (5,)


def test_a_subclass_takes_the_whole_call_over():
    class Recording(fw.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    seen = []
    op = library.custom_op("tests::taken", lambda x: fw.ones(1), mutates_args=())
    assert type(op(x=fw.ones(1).as_subclass(Recording))) is Recording
    assert seen == [op]


@pytest.mark.parametrize("schema", [None, "(float a, float[] b, Scalar c) -> Tensor"])
def test_a_float_argument_is_a_float(schema):
    def kinds(a: float, b: list[float], c: int | float):
        return fw.tensor([type(value) is float for value in (a, *b, c)])

    op = library.custom_op("tests::kinds", kinds, mutates_args=(), schema=schema)
    assert op(1, [2], 3).tolist() == [True, True, False]


def test_a_write_is_noticed():
    @library.custom_op("tests::clear", mutates_args=["x"])
    def clear(x):
        x.detach().numpy()[...] = 0

    x, weight = fw.ones(2), fw.ones(2, requires_grad=True)
    product = x * weight
    assert clear(x) is None
    assert x._version > 0
    with pytest.raises(RuntimeError, match="tests::clear"):
        product.sum().backward()
    clear(hidden := weight * 2)
    with pytest.raises(RuntimeError, match="no backward rule"):
        hidden.sum().backward()
    with pytest.raises(RuntimeError, match="writes to its arguments"):
        clear.register_autograd(print)


def test_a_library():
    lib = library.Library("tests", "FRAGMENT")
    lib.define("scale(Tensor x, int[] by=[2, 3], *, str how='a, b') -> Tensor")
    lib.impl("scale", lambda x, by, *, how: x * sum(by) * len(how))
    x = fw.ones(1, requires_grad=True)
    ops.tests.scale(x).backward()
    assert x.grad == 20
    library.define("tests::fill", "(Tensor(a!)[] xs, float value) -> ()")
    library.impl("tests::fill", "default", lambda xs, value: xs[0].numpy().fill(value))
    ops.tests.fill([y := fw.ones(1)], value=3)
    assert (y.item(), y._version) == (3, 1)
    with pytest.raises(RuntimeError, match="already defined"):
        lib.define("scale(Tensor x) -> Tensor")
    with pytest.raises(NotImplementedError, match="AutocastCPU"):
        lib.impl("scale", print, "AutocastCPU")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain", {}),
        ("aten::add", {}),
        ("tests::bad", {"mutates_args": ["y"]}),
        ("tests::bad", {"schema": "Tensor x"}),
        ("tests::bad", {"schema": "(Tensor(a!) x) -> ()"}),
    ],
)
def test_bad_definitions(name, options):
    with pytest.raises(ValueError, match=r"form|does not fit"):
        library.custom_op(name, lambda x: x, **{"mutates_args": (), **options})


def test_an_extension_that_cannot_load():
    with pytest.raises(OSError, match="compiled PyTorch extensions"):
        ops.load_library("_C.so")
    library.register_fake("extension::nms")(print)
    library.register_autograd("extension::nms", print)
    assert not hasattr(ops.extension, "nms")
