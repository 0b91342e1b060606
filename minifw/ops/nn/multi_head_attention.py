"""Multi-head attention, for `nn.MultiheadAttention` and as a function."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minifw.backends.arrays import Shape
from minifw.core import dtypes
from minifw.core.dtypes import FLOATS
from minifw.ops.array.joining import cat
from minifw.ops.array.padding import pad
from minifw.ops.base.arguments import check_tensors
from minifw.ops.base.autocast import HALF
from minifw.ops.nn.attention import scaled_dot_product_attention
from minifw.ops.nn.dropout import dropout
from minifw.ops.nn.linear import linear
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def projected(
    op: str,
    inputs: tuple[Tensor, Tensor, Tensor],
    joint: Tensor | None,
    separate: Sequence[Any],
    bias: Tensor | None,
) -> list[Tensor]:
    """The query, key and value through one joint weight, or without that through three."""
    query, key, value = inputs
    if (
        query.ndim not in (2, 3)
        or not query.ndim == key.ndim == value.ndim
        or key.shape[:-1] != value.shape[:-1]
    ):
        shapes = [list(x.shape) for x in inputs]
        raise RuntimeError(f"{op}: query, key and value of shapes {shapes} do not match")
    if joint is not None and query is key is value:
        return list(linear(query, joint, bias).chunk(3, -1))
    biases = (None,) * 3 if bias is None else bias.chunk(3)
    return list(map(linear, inputs, separate if joint is None else joint.chunk(3), biases))


def _joint_mask(
    op: str, attn_mask: Tensor | None, padding: Tensor | None, q: Tensor, keys: int
) -> Tensor | None:
    """Both masks as one, to add to scores [batch, heads, queries, keys]."""
    batch, heads, queries, _ = q.shape
    total, scores = None, (queries, keys)
    # For each mask: the shapes that it may have, each with the one to broadcast from.
    masks: list[tuple[str, Tensor | None, dict[Shape, Shape]]] = [
        (
            "attn_mask",
            attn_mask,
            {scores: scores, (batch * heads, *scores): (batch, heads, *scores)},
        ),
        ("key_padding_mask", padding, {(batch, keys): (batch, 1, 1, keys)}),
    ]
    for name, mask, layouts in masks:
        if mask is None:
            continue
        if mask.shape not in layouts or not (mask.is_floating_point() or mask.dtype is dtypes.bool):
            raise RuntimeError(
                f"{op}: {name} is {mask.dtype._name} {list(mask.shape)}, but must be bool or "
                f"float, of shape {' or '.join(str(list(s)) for s in layouts)}"
            )
        added = (
            mask.to(q.dtype)
            if mask.is_floating_point()
            else q.new_zeros(()).masked_fill(mask, -math.inf)
        )
        added = added.reshape(layouts[mask.shape])
        total = added if total is None else total + added
    return total


def _weights(q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    if mask is None:
        return scores.softmax(-1)
    # A row of nothing but -inf would give NaN, forward and backward.
    hopeless = (mask == -math.inf).all(-1, keepdim=True)
    return (scores + mask.masked_fill(hopeless, 0)).softmax(-1).masked_fill(hopeless, 0)


def attend(
    op: str,
    projections: Sequence[Tensor],
    num_heads: int,
    *,
    bias_kv: tuple[Any, Any],
    add_zero_attn: bool,
    dropout_p: float,
    key_padding_mask: Tensor | None,
    attn_mask: Tensor | None,
    is_causal: bool,
    need_weights: bool,
    average_attn_weights: bool,
) -> tuple[Tensor, Tensor | None]:
    """All between the projections, on [length, batch, features] or [length, features]."""
    if is_causal and attn_mask is None:
        raise RuntimeError(f"{op}: is_causal is only a hint; pass attn_mask too")
    shape, batched = projections[0].shape, projections[0].ndim == 3

    def in_heads(x: Tensor) -> Tensor:
        x = x if x.ndim == 3 else x[:, None]
        return x.unflatten(2, (num_heads, shape[-1] // num_heads)).permute(1, 2, 0, 3)

    q, k, v = map(in_heads, projections)
    if len(k) != len(q):
        raise RuntimeError(f"{op}: there are {len(q)} batches of queries, but {len(k)} of keys")
    if key_padding_mask is not None and not batched:
        key_padding_mask = key_padding_mask[None]
    mask = _joint_mask(op, attn_mask, key_padding_mask, q, k.shape[2])
    extras = [] if bias_kv[0] is None else [tuple(map(in_heads, bias_kv))]
    if add_zero_attn:
        extras.append((k.new_zeros(()), v.new_zeros(())))
    for pair in extras:
        k, v = (
            cat([x, extra.expand(len(q), num_heads, 1, q.shape[3])], 2)
            for x, extra in zip((k, v), pair, strict=True)
        )
        mask = None if mask is None else pad(mask, (0, 1))

    weights = None
    if need_weights:
        weights = dropout(_weights(q, k, mask), dropout_p)
        heads = weights @ v
        weights = weights.mean(1) if average_attn_weights else weights
        weights = weights if batched else weights[0]
    else:
        heads = scaled_dot_product_attention(q, k, v, mask, dropout_p)
    return heads.permute(2, 0, 1, 3).reshape(shape), weights


@op(FLOATS, home="F", autocast=HALF)
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, on inputs [length, batch, features].

    `static_k` and `static_v`, as [batch * heads, length, features of a head], stand in for the
    projected key and value.
    """
    op, width = "multi_head_attention_forward", embed_dim_to_check
    joint = None if use_separate_proj_weight else in_proj_weight
    separate = q_proj_weight, k_proj_weight, v_proj_weight
    check_tensors(op, query, key, value, *(separate if use_separate_proj_weight else [joint]))
    if query.shape[-1:] != (width,) or num_heads < 1 or width % num_heads:
        raise AssertionError(  # PyTorch's type for it
            f"{op}: the query {list(query.shape)} must have {width} features, which must be "
            f"divisible among {num_heads} heads"
        )
    if (bias_k is None) != (bias_v is None):
        raise AssertionError(f"{op}: needs both bias_k and bias_v, or neither")
    projections = projected(op, (query, key, value), joint, separate, in_proj_bias)
    for place, static in enumerate((static_k, static_v), 1):
        if static is not None:
            wanted = math.prod(query.shape[1:-1]) * num_heads, width // num_heads
            if static.ndim != 3 or static.shape[::2] != wanted:
                raise AssertionError(
                    f"{op}: a static key or value must be [{wanted[0]}, length, {wanted[1]}], but "
                    f"is {list(static.shape)}"
                )
            projections[place] = static.transpose(0, 1).reshape(static.shape[1], *query.shape[1:])
    heads, weights = attend(
        op,
        projections,
        num_heads,
        bias_kv=(bias_k, bias_v),
        add_zero_attn=add_zero_attn,
        dropout_p=dropout_p if training else 0.0,
        key_padding_mask=key_padding_mask,
        attn_mask=attn_mask,
        is_causal=is_causal,
        need_weights=need_weights,
        average_attn_weights=average_attn_weights,
    )
    return linear(heads, out_proj_weight, out_proj_bias), weights
