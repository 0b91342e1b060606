"""Discrete Fourier transforms.

Integers and booleans become the default dtype first, and half types become float32.
"""

from minifw.core.lazy import loader as _loader
from minifw.ops.families import NAMESPACES as _NAMESPACES

__all__ = sorted(_NAMESPACES["fft"].family_of)
__getattr__ = _loader(__name__, ops=_NAMESPACES["fft"])
__dir__ = __all__.copy
