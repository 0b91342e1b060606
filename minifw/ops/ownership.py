"""Results that are the caller's own, although the last step in making them was a view."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from minifw.autograd.graph import tensors_in
from minifw.autograd.views import history

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


def own(tensor: Tensor) -> Tensor:
    """A view of a temporary, as a tensor in its own right: it may be detached and written to."""
    tensor._node, tensor._view = history(tensor), None
    return tensor


def fresh(function: _Function) -> _Function:
    """A decorator for an op whose results are never views, whatever it is composed of."""

    @functools.wraps(function)
    def owning(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        for tensor in result if isinstance(result, tuple) else (result,):
            if tensor._view is not None:
                # A result that is an argument, as `out` is, or on the memory of one stays as it is.
                given = tensors_in([args, kwargs])
                if all(tensor._counter is not argument._counter for argument in given):
                    own(tensor)
        return result

    return cast(_Function, owning)
