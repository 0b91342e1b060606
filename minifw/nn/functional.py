"""The functions behind the layers. Import this module as `F`."""

from minifw.ops.registry import EXPORTS as _EXPORTS

globals().update(_EXPORTS["F"])
__all__ = sorted(_EXPORTS["F"])
