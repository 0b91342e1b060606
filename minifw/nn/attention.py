"""Multi-head attention."""

from __future__ import annotations

import contextlib
import enum

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.nn import init
from minifw.nn.linear import NonDynamicallyQuantizableLinear
from minifw.nn.module import Module
from minifw.nn.parameter import Parameter
from minifw.ops.array.creation import empty
from minifw.ops.nn.multi_head_attention import attend, projected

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
        op, flipped = "MultiheadAttention", self.batch_first and query.ndim == 3
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        inputs = projected(
            op, (query, key, value), self.in_proj_weight, separate, self.in_proj_bias
        )
        heads, weights = attend(
            op,
            [x.transpose(0, 1) for x in inputs] if flipped else inputs,
            self.num_heads,
            bias_kv=(self.bias_k, self.bias_v),
            add_zero_attn=self.add_zero_attn,
            dropout_p=self.dropout if self.training else 0.0,
            key_padding_mask=key_padding_mask,
            attn_mask=attn_mask,
            is_causal=is_causal,
            need_weights=need_weights,
            average_attn_weights=average_attn_weights,
        )
        output = self.out_proj(heads)
        return output.transpose(0, 1) if flipped else output, weights
