"""Counting the floating-point operations of products and convolutions, from their shapes."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, Self

from minifw.autograd.graph import Node, Shares, Value
from minifw.autograd.op import Op
from minifw.core.temporary import swapped
from minifw.inspection.scopes import ScopedMode
from minifw.inspection.table import Table
from minifw.nn import Module
from minifw.ops.linalg.products import Addmm, Mm, SharedMm
from minifw.ops.nn.convolution import Convolution, TransposedConvolution, WeightGradient
from minifw.ops.nn.fused_convolution import Conv2dRelu

__all__ = ["FlopCounterMode"]


def _of_matrices(out: Value, a: Value, b: Value, flip_a: bool, flip_b: bool) -> int:
    return out.numel() * a.shape[-2 if flip_a else -1]


def _of_filters(out: Value, x: Value, weight: Value, *settings: Any) -> int:
    return out.numel() * math.prod(weight.shape[1:])


# The multiplications of an op, from its result and its arguments. Each comes with an addition.
_PRODUCTS: dict[type[Op], Callable[..., int]] = {
    Mm: _of_matrices,
    SharedMm: _of_matrices,
    Addmm: _of_filters,
    Convolution: _of_filters,
    Conv2dRelu: _of_filters,
    TransposedConvolution: lambda out, y, weight, *_: _of_filters(y, out, weight),
    # PyTorch counts this one as if there were no groups, and the totals are to be comparable.
    WeightGradient: lambda out, y, x, window, _: y.numel() * x.shape[1] * math.prod(window.size),
}


class FlopCounterMode(ScopedMode):
    """Counts FLOPs within a `with` block, forward and backward, for each module and op.

    With `display` it prints a table at the end, of the modules down to `depth`. The paths of
    modules start from `mods`, or else from the outermost one that is called.
    """

    keeps_fused_kernels = False  # attention and recurrent layers then show their products

    def __init__(
        self,
        mods: Module | list[Module] | None = None,
        depth: int = 2,
        display: bool = True,
        custom_mapping: dict[Any, Any] | None = None,
    ) -> None:
        if custom_mapping:
            raise NotImplementedError("FlopCounterMode: minifw has no ATen ops for custom_mapping")
        super().__init__(*([mods] if isinstance(mods, Module) else mods or ()))
        self.depth, self.display = depth, display
        self.flop_counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._scopes: dict[float, tuple[str, ...]] = {}  # where each node was made, by its rank

    def __enter__(self) -> Self:
        self.flop_counts.clear()
        self._scopes.clear()
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()
        if self.display:
            print(self.get_table())

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        """Run an op, and add its cost to each module that is running."""
        result = op.apply(*args)
        if op in _PRODUCTS:
            for name in dict.fromkeys(("Global", *self.scope)):
                self.flop_counts[name][op.name] += 2 * _PRODUCTS[op](result, *args)
            if result._node is not None:
                self._scopes[result._node.rank] = self.scope
        return result

    def backward(self, node: Node, grad: Value, run: Callable[[], Shares]) -> Shares:
        """Count a node's turn for the modules in which it was made."""
        with swapped(self, "scope", self._scopes.get(node.rank, self.scope)):
            return run()

    def get_total_flops(self) -> int:
        """The count for the whole block."""
        return sum(self.flop_counts.get("Global", {}).values())

    def get_flop_counts(self) -> dict[str, dict[str, int]]:
        """For each module's path, and for "Global": the count for each op's name."""
        return {name: dict(counts) for name, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """The counts as text, for the modules down to `depth`."""
        total, rows = self.get_total_flops(), []
        for name, counts in self.flop_counts.items():
            if name == "Global" or name.count(".") < (self.depth if depth is None else depth):
                parts = {name: counts.total()} | {f"- {op}": n for op, n in counts.items()}
                rows += [[part, f"{n:,}", f"{n / (total or 1):.2%}"] for part, n in parts.items()]
        return str(Table(["Module", "FLOP", "% Total"], rows, f"{total:,} FLOP in all", left=1))
