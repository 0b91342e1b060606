"""Linear algebra on matrices, and on batches of them along any leading axes.

Factorisations take float32 and float64. A singular or indefinite matrix raises `LinAlgError`:
at once on the CPU, and on a GPU at the next read of a value.
"""

from minifw.backends.reference.linalg import LinAlgError
from minifw.ops.registry import EXPORTS as _EXPORTS

globals().update(_EXPORTS["linalg"])
__all__ = ["LinAlgError", *sorted(_EXPORTS["linalg"])]
