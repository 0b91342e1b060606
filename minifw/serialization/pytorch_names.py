"""The names under which a PyTorch file knows minifw's classes and functions.

They are public paths, so a file does not depend on which of minifw's modules defines a class.
"""

from __future__ import annotations

import re
from types import FunctionType
from typing import Any

from minifw.core import dtypes
from minifw.core.layout import memory_format
from minifw.core.pytorch_paths import HOMES, contents, in_pytorch
from minifw.serialization.rebuilding import CheckpointError

STORAGE_TYPES = {
    dtypes.float64: "DoubleStorage", dtypes.float32: "FloatStorage", dtypes.float16: "HalfStorage",
    dtypes.bfloat16: "BFloat16Storage", dtypes.int64: "LongStorage", dtypes.int32: "IntStorage",
    dtypes.int16: "ShortStorage", dtypes.int8: "CharStorage", dtypes.uint8: "ByteStorage",
    dtypes.bool: "BoolStorage", dtypes.complex64: "ComplexFloatStorage",
    dtypes.complex128: "ComplexDoubleStorage",
}  # fmt: skip

# The paths under which things are written: the first one that has them.
_WRITTEN = (
    *("", "nn", "nn.functional", "nn.init", "nn.utils.rnn", "optim", "optim.lr_scheduler"),
    *("nn.utils.prune", "optim.swa_utils", "linalg", "special"),
    *("distributions", "utils.data", "vision.transforms", "vision.transforms.functional"),
)
_UNLISTED = {
    "NonDynamicallyQuantizableLinear": "nn.modules.linear",
    "_WrappedHook": "nn.modules.module",
    "WeightNorm": "nn.utils.weight_norm",
}
# Besides the paths that programs use, files name those where PyTorch's built-in functions live.
_READ = {in_pytorch(path): path for path in HOMES}
_READ |= {"torch._C": "", "torch._C._VariableFunctionsClass": "", "torch._C._nn": "nn.functional"}
_DTYPE = re.compile(r"(\w+)Storage|((?:u?int|float|complex|qu?int|bits)\d\w*)")


def path_of(value: Any) -> tuple[str, str] | None:
    """PyTorch's module and name for one of minifw's public classes, functions or constants."""
    if type(value) in (dtypes.dtype, memory_format):
        return "torch", repr(value).partition(".")[2]
    if issubclass(type(value), (type, FunctionType)) and str(value.__module__).startswith("minifw"):
        name = value.__name__
        for path in [_UNLISTED[name]] if name in _UNLISTED else _WRITTEN:
            if contents(path, name) is value:
                return in_pytorch(path), name
    return None


def find(path: str, name: str) -> Any:
    """What minifw has for a name in one of PyTorch's modules, or None."""
    is_offered = name[:1] != "_" or name in _UNLISTED
    if path in _READ and is_offered and (found := contents(_READ[path], name)) is not None:
        return found
    if path == "torch" and (dtype := _DTYPE.fullmatch(name)):
        raise CheckpointError(f"holds {dtype[1] or dtype[2]}, a dtype that minifw lacks")
    return None
