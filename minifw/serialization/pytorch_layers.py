"""The attributes that PyTorch's layers read and minifw's lack, so that a whole model runs there."""

from __future__ import annotations

from typing import Any

from minifw import nn


def attributes_for(layer: nn.Module) -> dict[str, Any]:
    """What to add to the layer's state."""
    match layer:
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
