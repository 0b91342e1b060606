"""What convolution and pooling share: their three ranks, and their checks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from minifw.backends.arrays import Shape
from minifw.backends.window import Window
from minifw.core.dtypes import DTypes
from minifw.ops.base.arguments import array_of
from minifw.ops.base.autocast import Rules
from minifw.ops.registry import op, variant

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


def in_three_ranks(
    name: str,
    dtypes: DTypes,
    autocast: Rules | None = None,
    for_volumes: Rules | None = None,
    ranks: tuple[int, ...] = (1, 2, 3),
    at_top: tuple[int, ...] = (),
) -> Callable[[_Function], _Function]:
    """Declare `conv1d`, `conv2d` and `conv3d`, say, from one function of the name and the rank.

    They are in `nn.functional`, and those of the ranks `at_top` in `minifw` too.
    """

    def declare(function: _Function) -> _Function:
        for rank in ranks:
            rules = for_volumes if rank == 3 and for_volumes else autocast
            doc = str(function.__doc__).replace("N-D", f"{rank}-D")
            own = f"{name}{rank}d"
            aliases = f"minifw.{own}" if rank in at_top else ""
            declared = op(dtypes, home="F", aliases=aliases, autocast=rules)
            variant(declared, own, rank, doc=doc)(function)
        return function

    return declare


def images_of(op: str, input: Tensor, rank: int) -> Tensor:
    """An input [batch, channels, *size] as it is, and [channels, *size] as a batch of one."""
    shape = array_of(op, input).shape
    if len(shape) - rank not in (1, 2) or 0 in shape[-rank - 1 :]:
        raise RuntimeError(
            f"{op}: expected a {rank + 1}D (unbatched) or {rank + 2}D (batched) input, empty in "
            f"its batch at most, but got shape {list(shape)}"
        )
    return input if len(shape) == rank + 2 else input[None]


def unbatched(result: Tensor, input: Tensor, rank: int) -> Tensor:
    """The result, without the batch axis if `images_of` had to give the input one."""
    return result if input._array.ndim == rank + 2 else result[0]


def check_window_fits(op: str, window: Window, size: Shape) -> None:
    """Refuse a window that is larger than the padded input."""
    if min(window.output_size(size)) < 1:
        padded = list(map(sum, zip(size, window.before, window.after, strict=True)))
        raise RuntimeError(
            f"{op}: kernel size {list(window.size)} with dilation {list(window.dilation)} can't "
            f"be greater than the padded input size {padded}"
        )
