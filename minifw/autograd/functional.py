"""Derivatives of functions: Jacobians, Hessians, and their products with vectors.

`inputs` is a tensor or a tuple of them, and so is what `func` returns; the results are nested to
match. With `create_graph=True` they can be differentiated in turn. Where an output does not depend
on an input the derivative is zero, or with `strict=True` an error.
"""

import typing as _typing

from minifw.core.lazy import loader as _loader

if _typing.TYPE_CHECKING:
    from minifw.func.jacobians import hessian, hvp, jacobian, jvp, vhp, vjp

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

__getattr__ = _loader(__name__, {"func.jacobians": " ".join(__all__)})
