"""The ops as methods. `methods.pyi` spells them out, for editors and type checkers."""

from minifw._tensor import legacy  # noqa: F401  (it declares two)
from minifw.ops import families  # noqa: F401
from minifw.ops.registry import EXPORTS

Methods = type("Methods", (), {"__slots__": (), "__module__": __name__, **EXPORTS["Tensor"]})
