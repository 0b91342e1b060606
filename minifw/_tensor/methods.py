"""The ops as methods. `methods.pyi` spells them out, for editors and type checkers."""

from typing import Any

from minifw.ops.families import NAMESPACES

_OPS = NAMESPACES["Tensor"]


class _Unloaded:
    """Holds a method's place until its first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, tensor: Any, kind: type) -> Any:
        setattr(Methods, self.name, method := _OPS.find(self.name))
        return method.__get__(tensor, kind)


Methods = type(
    "Methods",
    (),
    {"__slots__": (), "__module__": __name__} | {name: _Unloaded() for name in _OPS.family_of},
)
