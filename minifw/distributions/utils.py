"""What distributions are written with."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

import minifw
from minifw import Tensor

__all__ = [
    "broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits",
    "tril_matrix_to_vec", "vec_to_tril_matrix",
]  # fmt: skip

_LOG_2_PI = math.log(2 * math.pi)
_Value = TypeVar("_Value")


class lazy_property(functools.cached_property[_Value]):
    """An attribute that is computed on first use. Since it is kept, it records under `no_grad`."""

    def __init__(self, wrapped: Callable[[Any], _Value]) -> None:
        super().__init__(minifw.enable_grad()(wrapped))


def alias(path: str) -> Any:
    """A property that reads another attribute, such as `"base_dist.mean"`."""
    return property(operator.attrgetter(path), doc=f"The same as `{path}`.")


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """The values as tensors of one shape. Numbers become like the first tensor."""
    model = next((value for value in values if isinstance(value, Tensor)), None)
    like = minifw.zeros(()) if model is None else model

    def convert(value: Any) -> Tensor:
        if isinstance(value, str | None):
            raise ValueError(f"broadcast_all: needs tensors or numbers, but got {value!r}")
        # Beside a tensor of integers, 0.5 must not become 0.
        dtype = like.dtype if like.is_floating_point() else None
        return minifw.tensor(value, dtype=dtype, device=like.device)

    return minifw.broadcast_tensors(*(v if isinstance(v, Tensor) else convert(v) for v in values))


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities whose logarithms, and those of their complements, are finite."""
    gap = minifw.finfo(probs.dtype).eps
    return probs.clamp(gap, 1 - gap)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log-odds if `is_binary`, and else from log-weights along the last axis."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`. The result is finite."""
    return clamp_probs(probs).logit() if is_binary else clamp_probs(probs).log()


def _triangle(name: str, size: int, diag: int, like: Tensor) -> Tensor:
    """The flat positions of a square matrix's lower triangle."""
    if not -size <= diag < size:
        raise ValueError(f"{name}: diag must be in [{-size}, {size - 1}], but is {diag}")
    return minifw.as_tensor(np.flatnonzero(np.tri(size, k=diag)), device=like.device)


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements of square matrices on and below the diagonal `diag`, row by row."""
    return mat.flatten(-2)[..., _triangle("tril_matrix_to_vec", mat.shape[-1], diag, mat)]


def triangle_side(count: int, diag: int) -> int:
    """The size of the square matrix that has `count` elements on and below the diagonal `diag`."""
    for size in range(max(-diag, diag + 1), count + abs(diag) + 2):
        rows = size + diag if diag < 0 else size - diag - 1  # of the smaller triangle
        if count == (rows * (rows + 1) // 2 if diag < 0 else size**2 - rows * (rows + 1) // 2):
            return size
    raise ValueError(f"no square matrix has {count} elements on and below its diagonal {diag}")


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above the diagonal `diag`."""
    size = triangle_side(vec.shape[-1], diag)
    flat = vec.new_zeros(*vec.shape[:-1], size * size)
    flat[..., _triangle("vec_to_tril_matrix", size, diag, vec)] = vec
    return flat.unflatten(-1, (size, size))


def weighted(weight: Tensor, log: Tensor) -> Tensor:
    """weight * log, or zero where the weight is zero and the logarithm infinite."""
    return weight * log.where((weight != 0) | log.isfinite(), 0)


def weighted_log(weight: Tensor, x: Tensor) -> Tensor:
    """`xlogy`, with a finite gradient where both are zero."""
    return weight * x.where((weight != 0) | (x != 0), 1).log()


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    """The sum over the last `dim` axes."""
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _standard_normal(shape: Sequence[int], dtype: minifw.dtype, device: Any) -> Tensor:
    """Private in PyTorch too, but programs import it."""
    return minifw.randn(shape, dtype=dtype, device=device)
