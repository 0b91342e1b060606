"""One of everything that a checkpoint can hold, and a strict comparison of such things."""

import collections
import io
import math

import numpy as np

import minifw
from minifw_tests.comparing import DTYPES


def everything():
    """What `fixtures/format-1.safetensors` holds. Neither may ever change."""
    base = minifw.arange(24.0).reshape(2, 3, 4)
    image = (minifw.arange(24.0) / 7).reshape(1, 2, 3, 4).to(memory_format=minifw.channels_last)
    return {
        "dtypes": {name: minifw.tensor([0, 1, 3]).to(getattr(minifw, name)) for name in DTYPES},
        "shapes": (minifw.tensor(2.5), minifw.zeros(0, 3), image),
        "views": [base[1, ::2], base, base.detach(), base.permute(2, 0, 1), base[:, ::-1]],
        "parameter": minifw.nn.Parameter(minifw.tensor([math.inf, -0.0, math.nan])),
        "tracked": minifw.ones(2, requires_grad=True),
        "rows": minifw.SelectedRows([4, 1], minifw.eye(2), 6),
        "numpy": [np.arange(6, dtype=np.uint32).reshape(2, 3).T, np.float64(0.1), np.array(True)],
        "numbers": [0, -(2**100), True, 0.1, -0.0, math.inf, -math.inf, math.nan, 1 - 2j, None],
        "text": ["", "naïve \U0001f600 \ud800", b"", b"\x00\xff"],
        "keys": {1: "int", "1": "str", (1, "a"): "tuple", None: "none", 1.5: "float"},
        "containers": [(), {3}, frozenset("a"), collections.Counter([30, 30, 80]), {}],
        "ordered": collections.OrderedDict(z=1, a=2),
        "descriptions": [minifw.Size([2, 3]), minifw.bfloat16, minifw.device("cuda:1")],
    }


def assert_identical(found, expected, path="obj"):
    assert type(found) is type(expected), path
    if isinstance(expected, minifw.SelectedRows):
        assert_identical(vars(found), vars(expected), path)
    elif isinstance(expected, minifw.Tensor):
        assert found.requires_grad == expected.requires_grad, path
        assert_identical(found.detach().numpy(), expected.detach().numpy(), path)
    elif isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), path
        assert found.tobytes() == expected.tobytes(), path
        assert found.flags.writeable, path
    elif isinstance(expected, dict):
        assert_identical(list(found.items()), list(expected.items()), path)
    elif isinstance(expected, (list, tuple)):
        for k, pair in enumerate(zip(found, expected, strict=True)):
            assert_identical(*pair, f"{path}[{k}]")
    else:
        assert repr(found) == repr(expected), path


def doubled(module, args, kwargs, output):
    """A hook that `fixtures/release-0.1.pickle.gz` refers to."""
    return 2 * output


def saved(obj, fw=minifw, name="", **options):
    file = io.BytesIO()
    file.name = name
    fw.save(obj, file, **options)
    return file.getvalue()


def as_safetensors(obj):
    return saved(obj, name="model.safetensors")


def loaded(data, fw=minifw, **options):
    return fw.load(io.BytesIO(data), **options)
