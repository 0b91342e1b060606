"""The attributes that PyTorch's layers read and minifw's lack, so that a whole model runs there."""

from __future__ import annotations

from typing import Any

from minifw import nn
from minifw.nn.hooks import WithKeywords


def attributes_for(layer: nn.Module) -> dict[str, Any]:
    """What to add to the layer's state."""
    return _of_hooks(layer) | _of_kind(layer)


def _of_hooks(layer: nn.Module) -> dict[str, Any]:
    found: dict[str, Any] = {"_is_full_backward_hook": True} if layer._backward_hooks else {}
    for name in ("_forward_pre_hooks", "_forward_hooks"):
        table = getattr(layer, name)
        if wrapped := {k: hook.hook for k, hook in table.items() if type(hook) is WithKeywords}:
            found |= {name: table | wrapped, f"{name}_with_kwargs": dict.fromkeys(wrapped, True)}
    return found


def _of_kind(layer: nn.Module) -> dict[str, Any]:
    match layer:
        case nn.ParameterList():
            return {"_size": len(layer)}
        case nn.ParameterDict():
            return {"_keys": dict.fromkeys(layer)}
        case nn.Conv1d() | nn.Conv2d() | nn.Conv3d():
            return {"_reversed_padding_repeated_twice": layer._padding_amounts()}
        case nn.RNNBase():
            return {"_all_weights": [[None]]}  # PyTorch lists them anew unless it finds names here
        case nn.TransformerEncoderLayer():
            return {"activation_relu_or_gelu": 0}  # which keeps it off its fused path
        case nn.ZeroPad1d() | nn.ZeroPad2d() | nn.ZeroPad3d():
            return {"value": 0.0}
        case nn.ReLU6():
            return {"min_val": 0.0, "max_val": 6.0}
        case nn.PairwiseDistance():
            return {"norm": layer.p}
    return {}
