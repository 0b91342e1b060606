"""The functions behind the layers. Import this module as `F`."""

from minifw.core.lazy import loader as _loader
from minifw.ops.families import NAMESPACES as _NAMESPACES

__all__ = sorted(_NAMESPACES["F"].family_of)
__getattr__ = _loader(__name__, ops=_NAMESPACES["F"])
__dir__ = __all__.copy
