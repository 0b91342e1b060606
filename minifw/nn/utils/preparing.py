"""Setting up a model's memory: without initial values, or in another order."""

from __future__ import annotations

from typing import Any

from minifw.backends import arrays
from minifw.core import devices, layout
from minifw.nn.conv import _ConvNd
from minifw.nn.module import Module, _Module


def skip_init(module_cls: type[_Module], *args: Any, **kwargs: Any) -> _Module:
    """Make a module whose tensors have arbitrary values. The random streams stay where they are."""
    if not issubclass(module_cls, Module):
        raise RuntimeError(f"skip_init: expected a Module, but got {module_cls}")
    device = kwargs.pop("device", None) or arrays.get_default_device()
    with devices.META:
        module = module_cls(*args, **kwargs)
    return module.to_empty(device=device)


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
