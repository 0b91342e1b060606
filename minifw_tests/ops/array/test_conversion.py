"""`.to()` and the other conversions."""

import pytest

import minifw
from minifw_tests.comparing import DTYPES, assert_agree


def test_to_copies_only_when_it_must_or_is_told_to():
    x = minifw.ones(2)
    assert x.to("cpu", minifw.float32) is x.to(x) is x.float() is x.cpu() is x.contiguous() is x
    for copied in (x.to(copy=True), x.to(minifw.float32, False, True)):
        assert copied.data_ptr() != x.data_ptr()


def test_gradients_flow_between_float_dtypes_only():
    x = minifw.ones(2, requires_grad=True)
    (x.to(minifw.float64) * 3).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (minifw.float32, [3, 3])
    assert not x.long().requires_grad


def test_a_cast_keeps_the_memory_format():
    x = minifw.ones(2, 3, 4, 5).to(memory_format=minifw.channels_last)
    assert x.stride() == x.double().stride() == (60, 1, 15, 3)
    assert x.contiguous().stride() == (60, 20, 5, 1)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.to(minifw.float64, minifw.int8),
        lambda x: x.type_as(minifw.float64),
        lambda x: x.clone(memory_format="channels_last"),
    ],
)
def test_bad_arguments(convert):
    with pytest.raises(TypeError):
        convert(minifw.ones(2))


@pytest.mark.parametrize("source", DTYPES)
def test_casts_match_pytorch(torch, source):
    def program(fw):
        x = fw.tensor([-1.5, 0, 0.3, 2.7, 300]).to(getattr(fw, source))
        return {name: x.to(getattr(fw, name)) for name in DTYPES}

    assert_agree(torch, program)


def test_python_numbers():
    x = minifw.tensor([2.5])
    assert (int(x), float(x), bool(x), f"{x[0]:.2f}", 2.5 in x) == (2, 2.5, True, "2.50", True)
    with pytest.raises(ValueError, match=r"\[2\]"):
        float(minifw.ones(2))
    with pytest.raises(RuntimeError, match="ambiguous"):
        bool(minifw.ones(2))
    with pytest.raises(TypeError):
        range(x)
