"""Linear algebra on matrices, and on batches of them along any leading axes.

Factorisations take float32, float64 and the complex dtypes. A singular or indefinite matrix
raises `LinAlgError`: at once on the CPU, and on a GPU at the next read of a value.
"""

from minifw.backends.reference.linalg import LinAlgError
from minifw.core.lazy import loader as _loader
from minifw.ops.families import NAMESPACES as _NAMESPACES

__all__ = ["LinAlgError", *sorted(_NAMESPACES["linalg"].family_of)]
__getattr__ = _loader(__name__, ops=_NAMESPACES["linalg"])
__dir__ = __all__.copy
