"""The special functions, under the names that `torch.special` gives them."""

from minifw.ops.registry import EXPORTS as _EXPORTS

globals().update(_EXPORTS["special"])
__all__ = sorted(_EXPORTS["special"])
