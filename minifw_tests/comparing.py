"""Running one piece of code on minifw and on PyTorch, and comparing what comes out."""

import numpy as np

import minifw

FLOATS = ["float64", "float32", "float16", "bfloat16"]
DTYPES = [*FLOATS, "int64", "int32", "int16", "int8", "uint8", "bool"]


def dtype_name(tensor):
    return str(tensor.dtype).split(".")[1]


def assert_same(ours, theirs, tolerance=0.0, label=""):
    """Tensors, or lists and dicts of them, agree in dtype, shape and values."""
    if isinstance(theirs, dict):
        assert set(ours) == set(theirs), label
        for key in theirs:
            assert_same(ours[key], theirs[key], tolerance, f"{label} {key}")
    elif isinstance(theirs, (list, tuple)):
        for k, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, tolerance, f"{label} {k}")
    elif hasattr(theirs, "detach"):
        assert dtype_name(ours) == dtype_name(theirs), label
        assert tuple(ours.shape) == tuple(theirs.shape), label
        values = ours.tolist(), theirs.tolist()
        if ours.is_floating_point():
            np.testing.assert_allclose(*values, rtol=tolerance, atol=tolerance, err_msg=label)
        else:
            assert values[0] == values[1], label
    else:
        assert ours == theirs, label


def assert_agree(torch, program, tolerance=0.0, label=""):
    """`program(framework)` gives the same on both frameworks, from the same seed."""
    results = []
    for framework in (minifw, torch):
        framework.manual_seed(7)
        results.append(program(framework))
    assert_same(*results, tolerance, label)
