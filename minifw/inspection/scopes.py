"""Following which modules are running, so that a mode can tell where each op belongs."""

from __future__ import annotations

from typing import Any, Self

from minifw.autograd.grad_mode import thread
from minifw.autograd.modes import Mode
from minifw.nn.module import Module, register_module_forward_hook, register_module_forward_pre_hook


class ScopedMode(Mode):
    """A mode whose `scope` names the modules that are running, from the outermost inwards.

    A module is named by its path from the first one that was seen to hold it: `Net.layers.0`.
    """

    scope: tuple[str, ...] = ()

    def __init__(self, *roots: Module) -> None:
        self._roots = roots

    def start(self) -> Self:
        self._names: dict[Module, str] = {}
        for root in self._roots:
            self._name(root)
        self._handles = (
            register_module_forward_pre_hook(self._enter),
            register_module_forward_hook(self._leave, always_call=True),
        )
        return super().start()

    def stop(self) -> None:
        super().stop()
        for handle in self._handles:
            handle.remove()

    def _name(self, module: Module) -> str:
        if module not in self._names:
            paths = module.named_modules(prefix=type(module).__name__)
            self._names = {part: path for path, part in paths} | self._names
        return self._names[module]

    def _enter(self, module: Module, args: Any) -> None:
        if self in thread.modes:  # the hooks run in all threads
            self.scope += (self._name(module),)

    def _leave(self, module: Module, args: Any, output: Any) -> None:
        if self in thread.modes:
            self.scope = self.scope[:-1]
