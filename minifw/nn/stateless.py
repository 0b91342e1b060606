"""The base of the layers that are nothing but a function and its settings."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

from minifw._tensor import Tensor
from minifw.nn.module import Module

_SHOWN_IF_SET = ("inplace", "return_indices")
_SUPERSEDED = ("size_average", "reduce")  # the older way to spell a loss's `reduction`
_BUFFERS = ("weight", "pos_weight", "_random_samples")


@dataclass_transform(eq_default=False)
class Stateless(Module):
    """A subclass names a function, and declares that function's keywords as dataclass fields.

    The fields are the constructor's parameters and the layer's attributes.
    """

    _function: ClassVar[Callable[..., Any]]
    _settings: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if function is not None:
            cls._function = staticmethod(function)
        if cls.__module__.startswith("minifw.nn."):  # a user's subclass is left as it is written
            generated = "__init__" not in vars(cls)
            dataclasses.dataclass(init=generated, eq=False, repr=False, match_args=False)(cls)
            names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
            cls._settings = tuple(name for name in names if name not in _SUPERSEDED)
            for name in set(names) & set(vars(cls)):
                delattr(cls, name)  # the default would hide a buffer or a parameter of that name

    def __post_init__(self) -> None:
        super().__init__()
        for name in _BUFFERS:
            if name in vars(self):  # as a buffer, it moves with the module
                self.register_buffer(name, vars(self).pop(name))

    def _keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._settings}

    def forward(self, input: Tensor) -> Any:
        return self._function(input, **self._keywords())

    def extra_repr(self) -> str:
        settings = ((name, getattr(self, name)) for name in self._settings)
        shown = (pair for pair in settings if pair[1] or pair[0] not in _SHOWN_IF_SET)
        return ", ".join(f"{name}={value!r}" for name, value in shown if value is not None)
