"""assert_close gives PyTorch's verdicts, and says where the difference is."""

import math

import numpy as np
import pytest

import minifw
from minifw.testing import assert_close

# Each takes the framework, and gives the two values and the keywords.
COMPARISONS = [
    lambda fw: (1.0, 1.0 + 1e-8, {}),
    lambda fw: (1.0, 1.0 + 1e-6, {}),
    lambda fw: (1, 1.0, {}),
    lambda fw: (1, 1.0, {"check_dtype": False}),
    lambda fw: (True, False, {}),
    lambda fw: (None, None, {}),
    lambda fw: (None, 1, {}),
    lambda fw: ("a", "a", {}),
    lambda fw: (math.inf, math.inf, {}),
    lambda fw: (math.inf, -math.inf, {}),
    lambda fw: (1.0, math.inf, {"rtol": 1, "atol": 1}),
    lambda fw: (math.nan, math.nan, {}),
    lambda fw: (math.nan, math.nan, {"equal_nan": True}),
    lambda fw: (1.0, 2.0, {"rtol": 0.5, "atol": 0}),
    lambda fw: (2.0, 1.0, {"rtol": 0.5, "atol": 0}),
    lambda fw: (1.0, 1.0, {"rtol": 0.5}),
    lambda fw: (np.ones(2), np.ones(2, np.float32), {}),
    lambda fw: (fw.tensor(2**60), fw.tensor(2**60 + 1), {}),
    lambda fw: (fw.tensor([5]), fw.tensor([6]), {"rtol": 0, "atol": 1}),
    lambda fw: (fw.ones(2), fw.ones(1), {}),
    lambda fw: (fw.ones(0, 2), fw.ones(0, 2), {}),
    lambda fw: (fw.ones(2), fw.ones(2).double(), {}),
    lambda fw: (fw.ones(2), fw.ones(2).double() + 1e-6, {"check_dtype": False}),
    lambda fw: (fw.ones(2, 3).T, fw.ones(3, 2), {}),
    lambda fw: (fw.ones(2, 3).T, fw.ones(3, 2), {"check_stride": True}),
    lambda fw: (fw.nn.Parameter(fw.ones(2)), fw.ones(2), {}),
    lambda fw: (fw.nn.Parameter(fw.ones(2)), fw.ones(2), {"allow_subclasses": False}),
    lambda fw: ([fw.ones(2), 1], (fw.ones(2), 1), {}),
    lambda fw: ([1, 2], [1], {}),
    lambda fw: ([1.0], fw.ones(1), {}),
    lambda fw: ({"a": 1, "b": [2]}, {"b": [2], "a": 1}, {}),
    lambda fw: ({"a": 1}, {"b": 1}, {}),
]


def verdict(fw, actual, expected, options):
    try:
        fw.testing.assert_close(actual, expected, **options)
    except (AssertionError, TypeError, ValueError) as error:
        return type(error)
    return None


@pytest.mark.parametrize("make", COMPARISONS, ids=range(len(COMPARISONS)))
def test_the_verdict_is_pytorchs(make, torch):
    assert verdict(minifw, *make(minifw)) == verdict(torch, *make(torch))


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_the_default_tolerances_are_pytorchs(dtype, torch):
    def verdicts(fw):
        return [
            verdict(fw, *fw.tensor([size + gap, size], dtype=getattr(fw, dtype)), {})
            for size in (0.0, 1.0, 300.0)
            for gap in np.geomspace(1.1e-8, 30, 40).tolist()
        ]

    assert verdicts(minifw) == verdicts(torch)


def test_a_tensor_may_be_compared_with_an_array_or_a_number():
    assert_close(minifw.ones(2), np.ones(2, np.float32))
    assert_close(minifw.tensor(3), 3)
    with pytest.raises(AssertionError, match="dtype"):
        assert_close(minifw.ones(2), np.ones(2))


def test_the_message_locates_the_difference():
    with pytest.raises(AssertionError) as caught:
        assert_close(
            {"w": [minifw.tensor([1.0, 2.0, 5.0])]}, {"w": [minifw.tensor([1.0, 2.0, 4.0])]}
        )
    for fact in ("1 / 3", "index (2,)", "5.0 is not 4.0", "0.25", "['w'][0]"):
        assert fact in str(caught.value)


@pytest.mark.parametrize(("msg", "pattern"), [("mine", "^mine$"), (str.upper, "MISMATCHED")])
def test_the_message_can_be_replaced(msg, pattern):
    with pytest.raises(AssertionError, match=pattern):
        assert_close(1, 2, msg=msg)
