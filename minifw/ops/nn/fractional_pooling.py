"""Max pooling by a factor that need not be whole, with windows at random strides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minifw.autograd.graph import widen
from minifw.backends.arrays import Shape
from minifw.backends.window import Window
from minifw.core.dtypes import FLOATS
from minifw.ops.array.creation import arange
from minifw.ops.array.gathering import take_along
from minifw.ops.base.arguments import Ints, array_of, floating, per_axis
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.base.value_checks import require
from minifw.ops.nn.images import images_of, in_three_ranks, unbatched
from minifw.ops.nn.pooling import MaxPool

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _output_size(
    op: str, size: Shape, given: Ints | None, ratio: float | Sequence[float] | None
) -> Shape:
    if given is None:
        ratios: Any = ratio if isinstance(ratio, Sequence) else [ratio] * len(size)
        if ratio is None or len(ratios) != len(size):
            raise ValueError(
                f"{op}: needs output_size, or 1 or {len(size)} ratios, but got {ratio}"
            )
        given = [int(length * part) for length, part in zip(size, ratios, strict=True)]
    return per_axis(op, "output_size", given, len(size), 1)


def _starts(phases: Tensor, last: int, count: int) -> Tensor:
    """Where each of `count` windows starts, from 0 to `last`, for each channel's phase."""
    stride, windows = last / max(count - 1, 1), arange(count, device=phases.device)
    starts = ((windows + phases) * stride).long() - (phases * stride).long()
    return starts.masked_fill(windows == count - 1, last)


@in_three_ranks("fractional_max_pool", FLOATS, FULL_ON_CPU, ranks=(2, 3))
def _fractional_max_pool(
    op: str,
    rank: int,
    input: Tensor,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """The maxima of N-D windows at random strides, and on request their flat positions.

    There are `output_size` windows, or `output_ratio` times the input's size. `_random_samples`
    [batch, channels, axes], in [0, 1), stands in for the random numbers.
    """
    images = images_of(op, floating(op, input), rank)
    size, taps = images.shape[2:], per_axis(op, "kernel_size", kernel_size, rank, 1)
    counts = _output_size(op, size, output_size, output_ratio)
    if any(count + tap - 1 > length for count, tap, length in zip(counts, taps, size, strict=True)):
        raise RuntimeError(
            f"{op}: {list(counts)} windows of {list(taps)} do not fit in {list(size)}"
        )
    wanted = (*images.shape[:2], rank)
    samples = images.new_empty(wanted).uniform_() if _random_samples is None else _random_samples
    if array_of(op, samples).shape != wanted:
        raise RuntimeError(
            f"{op}: _random_samples must be {list(wanted)}, not {list(samples.shape)}"
        )
    require((samples >= 0) & (samples <= 1), f"{op}: _random_samples must lie in [0, 1)")
    phases = widen(samples.flip(2) if rank == 2 else samples)  # PyTorch's order of the axes
    # Of the windows at every place, each channel takes its own.
    everywhere = MaxPool.apply(images, Window(taps, *[(1,) * rank] * 2, *[(0,) * rank] * 2))
    chosen = images.new_zeros(*wanted[:2], 1).long()
    for axis, places in enumerate(everywhere[0].shape[2:]):
        starts = _starts(phases[..., axis, None], places - 1, counts[axis])
        chosen = (chosen[..., None] * places + starts[:, :, None]).flatten(2)
    values, positions = (
        unbatched(take_along(x.flatten(2), 2, chosen).unflatten(2, counts), input, rank)
        for x in everywhere
    )
    return (values, positions.long()) if return_indices else values
