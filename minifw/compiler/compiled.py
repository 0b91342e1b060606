"""A compiled function: one unit for the whole of it, and others for the modules that it calls."""

from __future__ import annotations

import functools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from minifw.compiler.parts import Parts
from minifw.compiler.stance import must_run_python
from minifw.compiler.unit import Lesson, Unit

_everything: weakref.WeakSet[Compiled] = weakref.WeakSet()


class Compiled:
    """What `compile` makes of a function. Where that runs in Python, its modules are tried."""

    def __init__(self, function: Callable[..., Any], fullgraph: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__, self._fullgraph = function, fullgraph
        self.reset()
        _everything.add(self)

    def reset(self) -> None:
        """Forget all that has been traced."""
        self.whole = Unit(Lesson(), self._fullgraph)
        self.parts = Parts(self.__wrapped__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if must_run_python():
            return self.__wrapped__(*args, **kwargs)
        return self.whole.call(self.__wrapped__, args, kwargs, self.parts.run)

    def __get__(self, instance: Any, kind: type | None = None) -> Any:
        is_method = instance is not None and isinstance(self.__wrapped__, types.FunctionType)
        return types.MethodType(self, instance) if is_method else self

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        is_global = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_global else (Compiled, (self.__wrapped__, self._fullgraph))


def reset() -> None:
    """Forget all that has been traced, and free the tensors that it holds."""
    for compiled in _everything:
        compiled.reset()
