"""Keeping what the tape saves in another form or place. These are in `autograd.graph`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import no_grad, thread
from minifw.autograd.graph import Walk, is_tensor, wrap
from minifw.autograd.hooks import Hooks


class saved_tensors_hooks:
    """Within the block, the tape keeps `pack_hook(tensor)` in the place of each tensor it saves.

    Each backward pass gets the tensor back by `unpack_hook`. Of nested blocks, the inner one holds.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._outer: list[Any] = []

    def __enter__(self) -> None:
        self._outer.append(thread.on_save)
        thread.on_save = self._pack

    def __exit__(self, *exception: object) -> None:
        thread.on_save = self._outer.pop()

    @no_grad()
    def _pack(self, node: Any) -> None:
        packed = []
        for k, (slot, counter, version) in enumerate(node.versions):
            packed.append((self.pack_hook(wrap(node.saved[slot], None, counter)), counter, version))
            node.saved[slot], node.versions[k] = None, (slot, [0, None], 0)
        node.hooks = _Unpacking(node, self.unpack_hook, packed)


class _Unpacking(Hooks):
    """Fills a node's saved values just before its turn. It holds the node's lists, not the node."""

    def __init__(self, node: Any, unpack: Callable[[Any], Tensor], packed: list[Any]) -> None:
        super().__init__()
        self._saved, self._versions = node.saved, node.versions
        self._unpack, self._packed = unpack, packed

    def prepare(self, walk: Walk) -> None:
        for k, (kept, counter, version) in enumerate(self._packed):
            if not is_tensor(tensor := walk.call_user(self._unpack, kept)):
                raise TypeError(f"unpack_hook must return a Tensor, not {type(tensor).__name__}")
            slot = self._versions[k][0]
            self._saved[slot] = tensor._array
            if tensor._counter is counter:  # it is no copy, so a write since would spoil it
                self._versions[k] = slot, counter, version
        if not walk.retain_graph:
            self._packed, self._saved = [], None


class save_on_cpu(saved_tensors_hooks):
    """Within the block, the tape keeps its tensors on the CPU. `pin_memory` is a hint."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda x: (x.cpu(), x.device), lambda kept: kept[0].to(kept[1]))
