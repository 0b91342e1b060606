"""Keeping what the tape saves in another form or place. These are in `autograd.graph`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from minifw._tensor import Tensor
from minifw.autograd.errors import describe
from minifw.autograd.grad_mode import no_grad, thread
from minifw.autograd.graph import Counter, Walk, is_tensor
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
        tensors, packed = node.as_tensors(node.saved), []
        for k, (slot, counter, version) in enumerate(node.versions):
            x = tensors[slot]
            # Hooks tell weights from activations, so a leaf comes as itself.
            leaf = getattr(x._node, "variable", None) if x.is_leaf else None
            kept = self.pack_hook(leaf if leaf is not None and leaf._array is x._array else x)
            packed.append(_Packed(kept, describe(x), x.dim_order(), counter, version))
            node.saved[slot], node.versions[k] = None, (slot, [0, None], 0)
        node.hooks = _Unpacking(node, self.unpack_hook, packed)


class _Packed(NamedTuple):
    """What the hook made of a tensor, and what that was like."""

    kept: Any
    description: str
    order: tuple[int, ...]
    counter: Counter
    version: int


class _Unpacking(Hooks):
    """Fills a node's saved values just before its turn. It holds the node's lists, not the node."""

    def __init__(self, node: Any, unpack: Callable[[Any], Tensor], packed: list[_Packed]) -> None:
        super().__init__()
        self._saved, self._versions = node.saved, node.versions
        self._unpack, self._packed = unpack, packed

    def prepare(self, walk: Walk) -> None:
        for k, (kept, description, order, counter, version) in enumerate(self._packed):
            tensor, slot = walk.call_user(self._unpack, kept), self._versions[k][0]
            found = describe(tensor) if is_tensor(tensor) else type(tensor).__name__
            if found != description:
                raise RuntimeError(f"unpack_hook returned {found}, but {description} was packed")
            if tensor._counter is counter:  # it is no copy, so a write since would spoil it
                self._versions[k] = slot, counter, version
            else:  # a kernel may count on the layout that it saved
                dense = tensor.detach().permute(order).contiguous()
                tensor = dense.permute([order.index(axis) for axis in range(len(order))])
            self._saved[slot] = tensor._array
        if not walk.retain_graph:
            self._packed, self._saved = [], None


class save_on_cpu(saved_tensors_hooks):
    """Within the block, the tape keeps its tensors on the CPU. `pin_memory` is a hint."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda x: (x.detach().cpu(), x.device), lambda kept: kept[0].to(kept[1]))
