"""Random tensors. Each function fills a tensor in place; the others are built on those."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from minifw.autograd.graph import is_tensor, widen
from minifw.autograd.op import Op
from minifw.backends import arrays
from minifw.backends.arrays import FLOAT32, FLOAT64, Array
from minifw.backends.dispatch import quietly
from minifw.backends.pieces import PIECE, by_lanes, is_large, pieces
from minifw.backends.reference.mersenne import BLOCK
from minifw.core import dtypes
from minifw.core.layout import axis_order
from minifw.ops.array.creation import Options, empty, empty_like, shape_of
from minifw.ops.base.arguments import (
    Operand,
    array_of,
    common_shape,
    floating,
    floats_of,
    number_of,
)
from minifw.ops.base.results import write_out
from minifw.ops.base.value_checks import require
from minifw.ops.base.writing import Assign, write
from minifw.ops.math.unary import Zeros
from minifw.ops.reduce.searching import Searchsorted
from minifw.ops.registry import op
from minifw.random import Generator, stream_for

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class RandomDraw(Op):
    """An array like `blank`, filled with `draw(stream, count)` in the order of its memory."""

    has_effect = draws = True

    def forward(self, blank: Array, stream: Any, draw: Callable[[Any, int], Array]) -> Array:
        values = draw(stream, blank.size).astype(blank.dtype, copy=False)
        if blank.flags.c_contiguous:
            return values.reshape(blank.shape)
        order = axis_order(blank)
        return arrays.restore_axes(values.reshape([blank.shape[axis] for axis in order]), order)

    @classmethod
    def outline(cls, *values: Any) -> Any:
        return arrays.copy(values[0])


def _fill_at_once(
    op: str, tensor: Tensor, generator: Generator | None, draw: Callable[[Any, int], Array]
) -> Tensor:
    values = RandomDraw.apply(tensor, stream_for(op, tensor.device, generator), draw)
    return write(op, Assign, tensor, values, ...)


def _parts(op: str, tensor: Tensor) -> Iterator[tuple[Any, Tensor]]:
    """The keys to the runs of a tensor's memory that are filled in turn, and their views."""
    if not is_large(array := array_of(op, tensor)) or arrays.has_repeats(array):
        yield ..., tensor
        return
    if tensor.requires_grad:  # one write for the tape, however many parts follow
        tensor = write(op, Assign, tensor, 0, ...).detach()
    for key in pieces(array, size=4 * PIECE):  # each takes three ops, which must not outweigh it
        yield key, tensor[key]


def fill_with(
    op: str, tensor: Tensor, generator: Generator | None, draw: Callable[[Any, int], Array]
) -> Tensor:
    """Overwrite a tensor with `draw(stream, count)`, part by part."""
    for _, part in _parts(op, tensor):
        _fill_at_once(op, part, generator, draw)
    return tensor


def _working_dtype(op: str, tensor: Tensor) -> Any:
    return FLOAT64 if floats_of(op, tensor).dtype == FLOAT64 else FLOAT32


@op(home="Tensor")
def uniform_(
    input: Tensor, from_: float = 0, to: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with numbers that are uniform in [from_, to)."""
    if arrays.is_complex(array_of("uniform_", input)):
        uniform_(input._swap_parts(), from_, to, generator=generator)
        return input
    working, dtype = _working_dtype("uniform_", input), input._array.dtype
    start, stop = (float(number_of("uniform_", "a bound", bound)) for bound in (from_, to))
    if not (start <= stop and math.isfinite(quietly(dtype.type, max(-start, stop, stop - start)))):
        raise RuntimeError(f"uniform_: [{from_}, {to}) is not a finite range in {dtype}")
    low, high = working.type(start), working.type(stop)
    is_standard = (start, stop, dtype) == (0, 1, working)

    def draw(stream: Any, count: int) -> Array:
        if is_standard:
            return stream.uniform(count, working)
        # Computing in float64 rounds once, as PyTorch's fused multiply-add does.
        unit = stream.uniform(count, working).astype(FLOAT64, copy=False)
        values = (unit * float(high - low) + float(low)).astype(working).astype(dtype, copy=False)
        rounded_up_to_the_end = values == dtype.type(high)
        return np.where(rounded_up_to_the_end, dtype.type(low), values)

    return fill_with("uniform_", input, generator, draw)


@op(home="Tensor")
def normal_(
    input: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with numbers from a normal distribution."""
    if arrays.is_complex(array_of("normal_", input)):  # each part has half the variance
        normal_(input._swap_parts(), mean, std / math.sqrt(2), generator=generator)
        return input
    array = floats_of("normal_", input)
    mean, std = number_of("normal_", "mean", mean), number_of("normal_", "std", std)
    if not std >= 0:
        raise RuntimeError(f"normal_: expects std >= 0, but got {std}")

    def draw(stream: Any, count: int) -> Array:
        values = stream.normal(count, dtype, is_contiguous)
        return values if (mean, std) == (0, 1) else values * std + mean

    dtype, is_contiguous = array.dtype, array.flags.c_contiguous
    if not (is_large(array) and is_contiguous):
        return fill_with("normal_", input, generator, draw)
    # The stream makes these in blocks, so every part but the last has to be whole ones.
    flat, last = input.view(-1), BLOCK + array.size % BLOCK
    for part in flat[:-last], flat[-last:]:
        fill_with("normal_", part, generator, draw)
    return input


@op(home="Tensor")
def exponential_(input: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with numbers from an exponential distribution of rate `lambd`."""
    floats_of("exponential_", input)
    if not lambd > 0:
        raise RuntimeError(f"exponential_: expects lambd > 0, but got {lambd}")
    return fill_with(
        "exponential_", input, generator, lambda s, n: -np.log1p(-s.uniform(n, FLOAT64)) / lambd
    )


@op(home="Tensor")
def bernoulli_(input: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones, each with probability `p`, and zeros."""
    if not is_tensor(p):
        if not 0 <= p <= 1:
            raise RuntimeError(f"bernoulli_: expects p to be in [0, 1], but got {p}")
        return fill_with(
            "bernoulli_", input, generator, lambda stream, count: stream.coins(count, p)
        )
    working = _working_dtype("bernoulli_", p)
    chances = (p.clone() if p._counter is input._counter else p).detach().to(input.device)
    require((chances >= 0) & (chances <= 1), "bernoulli: expects all p to be in [0, 1]")
    chances = chances.expand(input.shape)

    stream = stream_for("bernoulli_", input.device, generator)
    for key, part in _parts("bernoulli_", input):
        blank = empty_like(part, dtype=dtypes.BY_NAME[working.name])
        marks = RandomDraw.apply(
            blank, stream, lambda stream, count: stream.uniform(count, working)
        )
        write("bernoulli_", Assign, part, marks < chances[key], ...)
    return input


@op(home="Tensor")
def random_(
    input: Tensor, *bounds: int | None, to: int | None = None, generator: Generator | None = None
) -> Tensor:
    """Fill with whole numbers: `random_(from, to)`, `random_(to)` or `random_()`.

    They start at 0 and stop before `to`. Without it, or with None, they end where the dtype does.
    """
    given = bounds if to is None else (*bounds, to)
    if len(given) > 2:
        raise TypeError(f"random_: takes at most two bounds, but got {len(given)}")
    start, stop = (None, None, *given)[-2:]
    least, most = _whole_range(input.dtype)
    low = 0 if start is None else operator.index(start)
    high = most + 1 if stop is None else operator.index(stop)
    if not least <= low < high <= most + 1:
        raise RuntimeError(
            f"random_: [{low}, {high}) is not a range of values that {input.dtype._name} holds"
        )
    wide = high - low >= 1 << 28 if given else input.element_size() == 8
    # The full range of int64 is the random bits themselves.
    offset = 0 if high - low == 1 << 64 else low

    def draw(stream: Any, count: int) -> Array:
        return stream.integers(count, high - low, wide).view(np.int64) + offset

    return fill_with("random_", input, generator, draw)


def _whole_range(dtype: dtypes.dtype) -> tuple[int, int]:
    """The ends of the run of whole numbers that a dtype holds exactly."""
    if dtype is dtypes.bool:
        return 0, 1
    if dtype.is_floating_point:
        most = 1 << {"float64": 53, "float32": 24, "float16": 11, "bfloat16": 8}[dtype._name]
        return -most, most
    limits = np.iinfo(dtype._numpy)
    return limits.min, limits.max


def _drawn(
    fill: Callable[[Tensor], Tensor], blank: Callable[..., Tensor], of: Any, options: Options
) -> Tensor:
    """A new tensor, filled before it is made to require grad."""
    result = fill(blank(of, **(options | {"requires_grad": False})))
    return result.requires_grad_() if options.get("requires_grad") else result


@op()
def rand(
    *sizes: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor of that size, uniform in [0, 1)."""
    return _drawn(
        lambda t: uniform_(t, generator=generator), empty, shape_of("rand", sizes, size), options
    )


@op()
def randn(
    *sizes: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor of that size, from the standard normal distribution."""
    return _drawn(
        lambda t: normal_(t, generator=generator), empty, shape_of("randn", sizes, size), options
    )


@op()
def rand_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """A tensor like the input, uniform in [0, 1)."""
    return _drawn(lambda t: uniform_(t, generator=generator), empty_like, input, options)


@op()
def randn_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """A tensor like the input, from the standard normal distribution."""
    return _drawn(lambda t: normal_(t, generator=generator), empty_like, input, options)


def _whole_by_default(options: Options) -> Options:
    decided = options.get("dtype") is not None or options.get("out") is not None
    return options if decided else options | {"dtype": dtypes.int64}


def _bounds(op: str, low: int | None, high: int | None) -> list[int]:
    if low is None and high is None:
        raise TypeError(f"{op}: needs `high`, the bound that the numbers stay below")
    return [bound for bound in (low, high) if bound is not None]


@op()
def randint(
    low: Any = None,
    high: Any = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Whole numbers in [low, high), as `randint(high, size)` or `randint(low, high, size)`."""
    if size is None:
        high, size = None, high
    if not isinstance(size, Sequence):
        raise TypeError(f"randint: size must be a tuple of integers, but is {size!r}")
    bounds = _bounds("randint", low, high)
    return _drawn(
        lambda t: random_(t, *bounds, generator=generator), empty, size, _whole_by_default(options)
    )


@op()
def randint_like(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor like the input, of whole numbers in [low, high). One bound alone is `high`."""
    bounds = _bounds("randint_like", low, high)
    return _drawn(lambda t: random_(t, *bounds, generator=generator), empty_like, input, options)


@op()
def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The numbers from 0 to n - 1, in random order."""

    def shuffle(tensor: Tensor) -> Tensor:
        if n - 1 > _whole_range(tensor.dtype)[1]:
            raise RuntimeError(f"randperm: {tensor.dtype._name} cannot hold all numbers below {n}")
        stream = stream_for("randperm", tensor.device, generator)
        order = RandomDraw.apply(tensor, stream, lambda stream, count: stream.permutation(count))
        return write_out("randperm", order, options.get("out"))

    return _drawn(shuffle, empty, shape_of("randperm", (n,)), _whole_by_default(options))


@op(method=True)
def bernoulli(
    input: Tensor,
    p: float | None = None,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Ones with the input's probabilities (or with probability `p`), and zeros."""
    array_of("bernoulli", input)
    # The coins take the dtype of `out`, and the order of its memory.
    if out is not None and array_of("bernoulli", out).shape == input.shape:
        blank = empty_like(out, device=input.device)
    else:
        blank = input.new_empty(input.shape, dtype=None if out is None else out.dtype)
    result = bernoulli_(blank, input if p is None else p, generator=generator)
    return write_out("bernoulli", result, out)


@op()
def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal numbers, in the shape that mean and std broadcast to; for two numbers, in `size`.

    As in PyTorch, the gradient is zero. To learn them, use `mean + std * randn_like(std)`.
    """
    if size is not None or not (is_tensor(mean) or is_tensor(std)):
        centre, spread = number_of("normal", "mean", mean), number_of("normal", "std", std)
        shape = shape_of("normal", (), size)
        return _drawn(
            lambda t: normal_(t, centre, spread, generator=generator), empty, shape, options
        )
    if unknown := options.keys() - {"out"}:
        raise TypeError(f"normal: takes no {unknown.pop()!r} when mean or std is a tensor")
    tensors = [operand for operand in (mean, std) if is_tensor(operand)]
    shapes = [floats_of("normal", tensor).shape for tensor in tensors]
    result = tensors[0].new_empty(common_shape("normal", *shapes))
    if is_tensor(std):
        require(std >= 0, "normal: expects all elements of std >= 0")
        normal_(result, generator=generator).mul_(std.detach())
    else:
        normal_(result, 0, number_of("normal", "std", std), generator=generator)
    result += mean.detach() if is_tensor(mean) else mean
    for tensor in tensors:
        if tensor.requires_grad:
            result += Zeros.apply(tensor)
    return write_out("normal", result, options.get("out"))


class Categorize(Op):
    """Where marks in [0, 1) fall, if each row's weights are laid end to end over that range."""

    def forward(self, weights: Array, marks: Array) -> Array:
        def locate(rows: Array, own_marks: Array) -> Array:
            totals = rows.cumsum(-1, FLOAT64)
            totals /= totals[..., -1:].copy()
            return Searchsorted.on(totals, own_marks, True)

        return by_lanes(locate, (weights.ndim - 1,), weights, marks)


@op(method=True, out=True)
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Positions drawn from a vector, or from each row, in proportion to the weights there."""
    weights = widen(floating("multinomial", input)).detach()
    if weights.ndim not in (1, 2) or not weights.shape[-1]:
        raise RuntimeError(
            f"multinomial: needs a vector or rows of weights, but got shape {list(input.shape)}"
        )
    if operator.index(num_samples) <= 0 or (num_samples > weights.shape[-1] and not replacement):
        raise RuntimeError(
            f"multinomial: cannot draw {num_samples} samples from {weights.shape[-1]} categories "
            f"with replacement={replacement}"
        )
    peak = weights.amax(-1)
    require(
        (weights.amin(-1) >= 0) & (peak > 0) & (peak < math.inf),
        "multinomial: a row of probabilities contains inf, nan or an element < 0, or sums to 0",
    )
    if replacement and num_samples > 1:
        marks = weights.new_empty(*peak.shape, num_samples, dtype=dtypes.float64)
        drawn = Categorize.apply(weights, uniform_(marks, generator=generator))
    else:
        # Each category waits an exponential time at its own rate, and the earliest are taken.
        speeds = weights / exponential_(empty_like(weights), generator=generator)
        drawn = speeds.argmax(-1, True) if num_samples == 1 else speeds.topk(num_samples).indices
    return drawn
