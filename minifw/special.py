"""The special functions, under the names that `torch.special` gives them."""

from minifw.core.lazy import loader as _loader
from minifw.ops.families import NAMESPACES as _NAMESPACES

__all__ = sorted(_NAMESPACES["special"].family_of)
__getattr__ = _loader(__name__, ops=_NAMESPACES["special"])
__dir__ = __all__.copy
