"""Multi-head attention."""

from __future__ import annotations

import contextlib
import enum
import math

from minifw._tensor import Tensor
from minifw.backends.arrays import Shape
from minifw.core import devices, dtypes
from minifw.nn import functional as F
from minifw.nn import init
from minifw.nn.linear import NonDynamicallyQuantizableLinear
from minifw.nn.module import Module
from minifw.nn.parameter import Parameter
from minifw.ops.array.creation import empty
from minifw.ops.array.joining import cat

SDPBackend = enum.Enum(
    "SDPBackend", ["MATH", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"], start=0
)


def sdpa_kernel(
    backends: SDPBackend | list[SDPBackend], set_priority: bool = False
) -> contextlib.nullcontext[None]:
    """A hint at which kernels attention should use within a `with` block. It has no effect."""
    return contextlib.nullcontext()


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in `num_heads` parts, and projects the result.

    Inputs are [length, batch, features], the batch first with `batch_first`, or have no batch axis.
    A mask is added to the scores; in a bool mask, True forbids. A query that may attend to nothing
    gets weights of zero.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads or not 0 <= dropout <= 1:
            raise ValueError(
                f"MultiheadAttention: embed_dim={embed_dim} must be divisible by "
                f"num_heads={num_heads}, and dropout={dropout} be in [0, 1]"
            )
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim = num_heads, embed_dim // num_heads
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        joint = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim
        for name, shape, present in [
            ("in_proj_weight", (3 * embed_dim, embed_dim), joint),
            ("q_proj_weight", (embed_dim, embed_dim), not joint),
            ("k_proj_weight", (embed_dim, self.kdim), not joint),
            ("v_proj_weight", (embed_dim, self.vdim), not joint),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ]:
            self.register_parameter(
                name, Parameter(empty(shape, device=device, dtype=dtype)) if present else None
            )
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        weights = (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        for fill, parameters in (
            (init.xavier_uniform_, weights),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if (
            query.ndim not in (2, 3)
            or not query.ndim == key.ndim == value.ndim
            or key.shape[:-1] != value.shape[:-1]
        ):
            shapes = [list(x.shape) for x in (query, key, value)]
            raise RuntimeError(
                f"MultiheadAttention: query, key and value of shapes {shapes} do not match"
            )
        if is_causal and attn_mask is None:
            raise RuntimeError("MultiheadAttention: is_causal is only a hint; pass attn_mask too")
        batched, flipped = query.ndim == 3, self.batch_first and query.ndim == 3
        q, k, v = (
            x.transpose(0, 1) if flipped else x if batched else x[:, None]
            for x in self._project(query, key, value)
        )
        length, batch, _ = q.shape
        if k.shape[1] != batch:
            raise RuntimeError(
                f"MultiheadAttention: there are {batch} batches of queries, but {k.shape[1]} of "
                "keys"
            )
        if key_padding_mask is not None and not batched:
            key_padding_mask = key_padding_mask[None]
        mask = self._mask(attn_mask, key_padding_mask, q, len(k))
        extras = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        for extra_k, extra_v in extras + [(k.new_zeros(()), v.new_zeros(()))] * self.add_zero_attn:
            k, v = (
                cat([x, extra.expand(1, batch, self.embed_dim)])
                for x, extra in ((k, extra_k), (v, extra_v))
            )
            mask = None if mask is None else F.pad(mask, (0, 1))

        q, k, v = (
            x.unflatten(2, (self.num_heads, self.head_dim)).permute(1, 2, 0, 3) for x in (q, k, v)
        )
        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            weights = F.dropout(_weights(q, k, mask), dropout)
            heads = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            heads = F.scaled_dot_product_attention(q, k, v, mask, dropout)
        output = self.out_proj(heads.permute(2, 0, 1, 3).reshape(length, batch, self.embed_dim))
        if not batched:
            return output[:, 0], None if weights is None else weights[0]
        return output.transpose(0, 1) if flipped else output, weights

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        joint, bias = self.in_proj_weight, self.in_proj_bias
        if joint is not None and query is key is value:
            return F.linear(query, joint, bias).chunk(3, -1)
        separate = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        biases = (None,) * 3 if bias is None else bias.chunk(3)
        return tuple(
            map(
                F.linear, (query, key, value), separate if joint is None else joint.chunk(3), biases
            )
        )

    def _mask(
        self, attn_mask: Tensor | None, padding: Tensor | None, q: Tensor, keys: int
    ) -> Tensor | None:
        """Both masks as one, to add to scores [batch, heads, queries, keys]."""
        queries, batch, _ = q.shape
        total = None
        heads, scores = self.num_heads, (queries, keys)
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
            if mask.shape not in layouts or not (
                mask.is_floating_point() or mask.dtype is dtypes.bool
            ):
                raise RuntimeError(
                    f"MultiheadAttention: {name} is {mask.dtype._name} {list(mask.shape)}, but "
                    "must "
                    f"be bool or float, of shape {' or '.join(str(list(s)) for s in layouts)}"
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
