"""Setting up a model's memory: without initial values, or in another order."""

from __future__ import annotations

import contextvars
from typing import Any

from minifw import random
from minifw.core import layout
from minifw.nn import init
from minifw.nn.conv import _ConvNd
from minifw.nn.module import Module, _Module
from minifw.ops.array.creation import empty


def skip_init(module_cls: type[_Module], *args: Any, **kwargs: Any) -> _Module:
    """Make a module whose tensors have arbitrary values. The random streams stay where they are."""
    if not issubclass(module_cls, Module):
        raise RuntimeError(f"skip_init: expected a Module, but got {module_cls}")
    context = contextvars.copy_context()
    context.run(init._skipping.set, True)
    # A constructor may also draw by itself, without `init`.
    with random.rewound(random.states_for([empty(0, device=kwargs.get("device"))])):
        return context.run(module_cls, *args, **kwargs)


def _convert_weights(module: _Module, rank: int, memory_format: layout.memory_format) -> _Module:
    for layer in module.modules():
        if isinstance(layer, _ConvNd) and layer._rank == rank:
            layer.weight.data = layer.weight.data.contiguous(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(
    module: _Module, memory_format: layout.memory_format
) -> _Module:
    """Give the weights of all 2-D convolutions that format, and leave the other tensors alone."""
    return _convert_weights(module, 2, memory_format)


def convert_conv3d_weight_memory_format(
    module: _Module, memory_format: layout.memory_format
) -> _Module:
    """Give the weights of all 3-D convolutions that format, and leave the other tensors alone."""
    return _convert_weights(module, 3, memory_format)
