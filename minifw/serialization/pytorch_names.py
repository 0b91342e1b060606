"""The names under which a PyTorch file knows minifw's classes and functions.

They are public paths, so a file does not depend on which of minifw's modules defines a class.
"""

from __future__ import annotations

import importlib
import re
from types import FunctionType
from typing import Any

from minifw import dtypes
from minifw.layout import memory_format
from minifw.serialization.rebuilding import CheckpointError

STORAGE_TYPES = {
    dtypes.float64: "DoubleStorage", dtypes.float32: "FloatStorage", dtypes.float16: "HalfStorage",
    dtypes.bfloat16: "BFloat16Storage", dtypes.int64: "LongStorage", dtypes.int32: "IntStorage",
    dtypes.int16: "ShortStorage", dtypes.int8: "CharStorage", dtypes.uint8: "ByteStorage",
    dtypes.bool: "BoolStorage",
}  # fmt: skip

# Each of minifw's modules, with the path that is written for it and the others that are read.
_PATHS = {
    "minifw": ("torch", r"torch\._C(\._VariableFunctionsClass)?"),
    "minifw.nn": ("torch.nn", r"torch\.nn\.(parameter|modules\.\w+|parallel\.data_parallel)"),
    "minifw.nn.functional": ("torch.nn.functional", r"torch\._C\._nn"),
    "minifw.nn.init": ("torch.nn.init", ""),
    "minifw.nn.linear": ("torch.nn.modules.linear", ""),
    "minifw.nn.utils.reparametrizing": ("torch.nn.utils.weight_norm", ""),
    "minifw.nn.utils.rnn": ("torch.nn.utils.rnn", ""),
    "minifw.optim": ("torch.optim", r"torch\.optim\.\w+"),
    "minifw.optim.lr_scheduler": ("torch.optim.lr_scheduler", ""),
    "minifw.distributions": ("torch.distributions", r"torch\.distributions\.\w+"),
    "minifw.utils.data": ("torch.utils.data", r"torch\.utils\.data\.\w+"),
    "minifw.vision.transforms": ("torchvision.transforms", r"torchvision\.transforms\.\w+"),
}
_UNLISTED = {
    "minifw.nn.linear": ["NonDynamicallyQuantizableLinear"],
    "minifw.nn.utils.reparametrizing": ["WeightNorm"],
}
_DTYPE = re.compile(r"(\w+)Storage|((?:u?int|float|complex|qu?int|bits)\d\w*)")


def _public(module: str, name: str) -> Any:
    namespace = importlib.import_module(module)
    is_public = name in (_UNLISTED.get(module) or namespace.__all__)
    return getattr(namespace, name, None) if is_public else None


def path_of(value: Any) -> tuple[str, str] | None:
    """PyTorch's module and name for one of minifw's public classes, functions or constants."""
    if type(value) in (dtypes.dtype, memory_format):
        return "torch", repr(value).partition(".")[2]
    if issubclass(type(value), (type, FunctionType)) and str(value.__module__).startswith("minifw"):
        for module, (path, _) in _PATHS.items():
            if _public(module, value.__name__) is value:
                return path, value.__name__
    return None


def find(path: str, name: str) -> Any:
    """What minifw has for a name in one of PyTorch's modules, or None."""
    for module, (written, others) in _PATHS.items():
        is_here = path == written or re.fullmatch(others, path)
        if is_here and (found := _public(module, name)) is not None:
            return found
    if path == "torch" and (dtype := _DTYPE.fullmatch(name)):
        raise CheckpointError(f"holds {dtype[1] or dtype[2]}, a dtype that minifw lacks")
    return None
