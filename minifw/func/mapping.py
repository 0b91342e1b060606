"""`vmap`: from a function of one example to a function of many."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd.graph import is_tensor
from minifw.core import pytree
from minifw.func.batching import Batching, spread_over
from minifw.ops.array.joining import cat


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that calls `func` on each slice of its arguments, and stacks the results.

    `in_dims` has the axis to map over for each argument, or None for one that the examples share,
    and `out_dims` says where that axis goes. Both may be nested as the values are. Keyword
    arguments are shared. If `func` draws random numbers, `randomness` must be "different" or
    "same". With `chunk_size`, that many examples run at a time, which saves memory.
    """
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(
            f"vmap: randomness is 'error', 'different' or 'same', not {randomness!r}"
        )
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size must be None or positive, but is {chunk_size}")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, spec = pytree.tree_flatten(args)
        dims = spread_over(
            "vmap", "in_dims", tuple(in_dims) if type(in_dims) is list else in_dims, spec
        )
        wholes = {
            k: _examples_first(leaves[k], dim) for k, dim in enumerate(dims) if dim is not None
        }
        size = _common_size(wholes)
        step, chunks = chunk_size or size, []
        for start in range(0, size, step):
            level = Batching(min(step, size - start), randomness)
            given = {
                k: level.example(whole if step >= size else whole[start : start + step])
                for k, whole in wholes.items()
            }
            with level:
                result = func(
                    *spec.unflatten([given.get(k, x) for k, x in enumerate(leaves)]), **kwargs
                )
            for stream, state in level.first_states.items() if start + step < size else ():
                stream.set_state(state)
            outputs, structure = pytree.tree_flatten(result)
            lone = structure.is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1
            places = spread_over("vmap", "out_dims", out_dims[0] if lone else out_dims, structure)
            chunks.append(
                [_handed_back(level, *pair) for pair in zip(outputs, places, strict=True)]
            )
        return structure.unflatten(
            [
                parts[0] if len(parts) == 1 or place is None else cat(parts, place)
                for place, *parts in zip(places, *chunks, strict=True)
            ]
        )

    return mapped


def _examples_first(value: Any, dim: int) -> Tensor:
    if not is_tensor(value) or not -value.ndim <= dim < value.ndim:
        got = f"a tensor {list(value.shape)}" if is_tensor(value) else type(value).__name__
        raise ValueError(f"vmap: in_dims names axis {dim} of {got}; give None for what is shared")
    # As a view it has a node of its own, so a hook on an example sees no use outside this call.
    return value.movedim(dim, 0) if dim or value.requires_grad else value


def _common_size(wholes: dict[int, Tensor]) -> int:
    sizes = [len(whole) for whole in wholes.values()]
    if len(set(sizes)) != 1 or not sizes[0]:
        raise ValueError(
            f"vmap: needs at least one example, and the same number in every tensor that is mapped "
            f"over, but got {sizes}"
        )
    return sizes[0]


def _handed_back(level: Batching, output: Any, dim: int | None) -> Any:
    if dim is None:
        if level.owns(output):
            raise ValueError("vmap: out_dims is None for a result that differs among the examples")
        return output
    if not is_tensor(output):
        raise ValueError(
            f"vmap: the function must return tensors, but returned {type(output).__name__}; give "
            "None in out_dims for a value that the examples share"
        )
    return level.whole(output).movedim(0, dim) if dim else level.whole(output)
