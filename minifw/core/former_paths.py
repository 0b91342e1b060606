"""The modules of 0.1.0 that have moved, as a plain pickle from that release still names them."""

from __future__ import annotations

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_OPS = """
    activation adaptive_pooling arithmetic attention blocks broadcasting cdist conversion
    convolution creation diagonals dropout einsum embedding floats fused_convolution grouping
    indexing interpolation joining likelihood linalg_norms logic losses moments named_activation
    norm normalization ordering padding patches picking pooling probabilities products promotion
    quantiles rearranging reduction sampling scans scattering selection shape similarity solving
    sparse special splitting tensor_types trigonometry unary writing
"""
_OTHERS = """
    devices dtypes exchange layout legacy limits printing tensor_state testing.checks testing.report
"""

# A name is looked for in these places in turn. After a colon comes an object within the module.
_PLACES = (
    *("nn.functional:", "linalg:", ":", ":Tensor", "autograd:", "testing:", "core.layout:"),
    *("ops.reduce.sorting:", "ops.linalg.factorizations:", "ops.linalg.solving:"),
)
# What would not be found that way, or as something else.
_EXCEPTIONS = {
    "ops.blocks.unfold": ":Tensor.unfold",
    "ops.diagonals.diagonal": ":diagonal",
    "ops.dropout.plain_dropout": ":dropout",
    "ops.norm.norm": ":norm",
    "ops.products.cross": ":cross",
    "ops.products.linalg_cross": "linalg:cross",
    "ops.special.polygamma_method": ":Tensor.polygamma",
    "ops.tensor_types.with_type": ":Tensor.type",
    "layout.layout": "core.layout:layout",
    "tensor_state.TensorState": ":Tensor",
}


def find(module: str, name: str) -> Any:
    """What has become of a name in one of those modules."""
    exception = _EXCEPTIONS.get(f"{module}.{name}")
    for place in [exception] if exception else (f"{place}.{name}" for place in _PLACES):
        home, _, attributes = place.partition(":")
        found: Any = name[0] != "_" and importlib.import_module(f".{home}", "minifw")
        for attribute in filter(None, attributes.split(".")):
            found = getattr(found, attribute, None)
        if found is not None and not isinstance(found, ModuleType):
            return found
    raise AttributeError(f"module 'minifw.{module}' has no attribute {name!r}")


def offer() -> None:
    """Enter the old paths in `sys.modules`, where `pickle` looks first."""
    for path in (*(f"ops.{name}" for name in _OPS.split()), *_OTHERS.split()):
        module = sys.modules[f"minifw.{path}"] = ModuleType(f"minifw.{path}")
        module.__spec__ = ModuleSpec(module.__name__, None)
        vars(module)["__getattr__"] = functools.partial(find, path)
