"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import widen
from minifw.autograd.modes import may_fuse
from minifw.backends import kernels
from minifw.backends.arrays import Array, is_half
from minifw.backends.attention import is_grouped
from minifw.backends.dispatch import widens_halves
from minifw.core import dtypes
from minifw.core.dtypes import FLOATS
from minifw.ops.array.creation import arange
from minifw.ops.base.arguments import array_of, check_same_dtype, floats_of, number_of, stretches_to
from minifw.ops.base.autocast import HALF
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import unary
from minifw.ops.base.fusion import Fused
from minifw.ops.nn.dropout import Dropout, dropout, survivors
from minifw.ops.nn.softmax import Softmax
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


_OP = "scaled_dot_product_attention"


class MaskedSoftmax(Softmax):
    """A row that is all -inf gives zeros rather than NaN, and so passes no gradient back."""

    def forward(self, x: Array, axis: int) -> Array:
        weights = kernels.softmax(x, axis, False)
        if x.size:
            np.copyto(weights, 0, where=x.max(axis, keepdims=True) == -math.inf)
        return weights


def _check_shapes(query: Tensor, key: Tensor, value: Tensor, grouped: bool) -> None:
    q, k, v = (array_of(_OP, tensor).shape for tensor in (query, key, value))
    if min(len(q), len(k), len(v)) < 2 + grouped or q[-1] != k[-1] or k[-2] != v[-2]:
        problem = "are not [..., heads, L, E], [..., heads, S, E] and [..., heads, S, Ev]"
    elif grouped and any(not heads or q[-3] % heads for heads in (k[-3], v[-3])):
        problem = "need heads of the key and the value that divide those of the query"
    else:
        try:
            if not q[:-2] == k[:-2] == v[:-2]:
                np.broadcast_shapes(*(shape[: -2 - grouped] for shape in (q, k, v)))
            return
        except ValueError:
            problem = "have batches or heads that do not broadcast; grouped heads need enable_gqa"
    raise RuntimeError(f"{_OP}: query {list(q)}, key {list(k)} and value {list(v)} {problem}")


def _with_heads(x: Tensor, heads: int) -> Tensor:
    """Each head repeated for all the query's heads in its group."""
    *batch, groups, length, width = x.shape
    return x.unsqueeze(-3).expand(*batch, groups, heads // groups, length, width).flatten(-4, -3)


def _scores_shape(query: Tensor, key: Tensor) -> tuple[int, ...]:
    q, k = query.shape, key.shape
    batch = q[:-2] if is_grouped(query, key) else np.broadcast_shapes(q[:-2], k[:-2])
    return *batch, q[-2], k[-2]


def _check_mask(mask: Tensor, query: Tensor, key: Tensor) -> None:
    scores = _scores_shape(query, key)
    if not stretches_to(mask.shape, scores):
        raise RuntimeError(
            f"{_OP}: attn_mask {list(mask.shape)} does not broadcast to the scores' shape "
            f"{list(scores)}"
        )


def _private(mask: Tensor) -> Tensor:
    """A copy to save for backward, so that a decoder can go on updating its one mask."""
    once = tuple(slice(None if stride else 1) for stride in mask.stride())
    return mask[once].clone()


def _masked(scores: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype is dtypes.bool:  # added rather than selected, which costs backward nothing
        mask = scores.new_zeros(mask.shape).masked_fill(~mask, -math.inf)
    return scores + cast(mask, scores.dtype)


class AttentionWeights(Fused):
    @staticmethod
    def composed(q: Tensor, k: Tensor, mask: Tensor | None, causal: bool, scale: float) -> Tensor:
        scores = (widen(q) * scale) @ widen(k).mT
        if causal:
            queries, keys = (arange(size, device=q.device) for size in scores.shape[-2:])
            scores = _masked(scores, keys <= queries[:, None])
        if mask is None:
            return cast(Softmax.apply(scores, scores.ndim - 1), q.dtype)
        return cast(MaskedSoftmax.apply(_masked(scores, mask), scores.ndim - 1), q.dtype)


class Attention(Fused):
    """On the CPU the heads may be grouped, and dropout's coins and factor may follow the scale."""

    @staticmethod
    def composed(q: Tensor, k: Tensor, v: Tensor, *settings: Any) -> Tensor:
        if is_half(q._array):
            return cast(Attention.run(*(widen(x) for x in (q, k, v)), *settings), q.dtype)
        if is_grouped(q, k):
            k, v = _with_heads(k, q.shape[1]), _with_heads(v, q.shape[1])
        weights = AttentionWeights.composed(q, k, *settings[:3])
        return (unary(Dropout, weights, *settings[3:]) if settings[3:] else weights) @ v


@op(FLOATS, home="F", autocast=HALF)
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """dropout(softmax(scale * query @ key.mT + attn_mask)) @ value.

    A bool mask is True where a query may attend; with `is_causal`, query i sees keys 0 to i only.
    A query that sees no key gives zeros. `scale` defaults to 1 / sqrt(E), for E features. With
    `enable_gqa`, each head (axis -3) of the key and the value serves several of the query's.
    """
    check_same_dtype(_OP, query=query, key=key, value=value)
    _check_shapes(query, key, value, enable_gqa)
    if attn_mask is not None:
        given = array_of(_OP, attn_mask).dtype
        if attn_mask.dtype not in (dtypes.bool, dtypes.float32, query.dtype):
            raise RuntimeError(
                f"{_OP}: attn_mask must be bool, float32 or {query.dtype._name}, but is {given}"
            )
    floats_of(_OP, query)
    q, k, v = query, key, value
    whole = q.is_cpu and may_fuse() and 0 <= dropout_p < 1 and q.dtype is not dtypes.float64
    if enable_gqa and not (
        whole and is_grouped(q, k) and len(q) == len(k) and k.shape[:-1] == v.shape[:-1]
    ):
        k, v = _with_heads(k, q.shape[-3]), _with_heads(v, q.shape[-3])
    if attn_mask is not None:
        _check_mask(attn_mask, q, k)
    factor = max(q.shape[-1], 1) ** -0.5 if scale is None else number_of(_OP, "scale", scale)
    if attn_mask is not None and attn_mask.dtype is dtypes.bool and thread.recording:
        attn_mask = _private(attn_mask)
    settings = attn_mask, bool(is_causal), factor
    if not dropout_p:
        return Attention.run(q, k, v, *settings)
    if whole and (is_grouped(q, k) or q.shape[:-2] == k.shape[:-2] == v.shape[:-2]):
        keep = survivors("dropout", q.new_empty(_scores_shape(q, k), dtype=dtypes.bool), dropout_p)
        return Attention.run(q, k, v, *settings, keep, float(1 / np.float32(1 - dropout_p)))
    if not widens_halves(AttentionWeights.name, q._array):
        q, k, v = (widen(x) for x in (q, k, v))
    return cast(dropout(AttentionWeights.run(q, k, *settings), dropout_p) @ v, query.dtype)
