"""The Transformer, its two stacks, and their layers. Masks are those of `MultiheadAttention`."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.nn import functional as F
from minifw.nn import init
from minifw.nn.attention import MultiheadAttention
from minifw.nn.containers import ModuleList
from minifw.nn.dropout import Dropout
from minifw.nn.linear import Linear
from minifw.nn.module import Module
from minifw.nn.normalization import LayerNorm
from minifw.ops.array.creation import full

_Device = devices.DeviceLike | None
_Mask = Tensor | None
_Block = Callable[[Tensor], Tensor]


def _get_activation_fn(activation: str) -> _Block:
    if activation not in ("relu", "gelu"):
        raise RuntimeError(f"the activation is 'relu', 'gelu' or a function, not {activation!r}")
    return getattr(F, activation)


class _Layer(Module):
    """Blocks of attention and then a feed-forward one, each with a residual path and a norm."""

    _attentions: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Block = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: _Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        shared: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            self.add_module(
                name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **shared)
            )
        self.linear1 = Linear(d_model, dim_feedforward, **shared)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **shared)
        blocks = range(1, len(self._attentions) + 2)
        for block in blocks:
            self.add_module(f"norm{block}", LayerNorm(d_model, layer_norm_eps, **shared))
        for block in blocks:
            self.add_module(f"dropout{block}", Dropout(dropout))
        self.norm_first = norm_first
        self.activation = (
            _get_activation_fn(activation) if isinstance(activation, str) else activation
        )

    def _through(self, x: Tensor, *blocks: tuple[Module, _Block]) -> Tensor:
        for norm, block in blocks:
            x = x + block(norm(x)) if self.norm_first else norm(x + block(x))
        return x

    def _sa_block(
        self, x: Tensor, attn_mask: _Mask, key_padding_mask: _Mask, is_causal: bool = False
    ) -> Tensor:
        masks = {
            "attn_mask": attn_mask,
            "key_padding_mask": key_padding_mask,
            "is_causal": is_causal,
        }
        return self.dropout1(self.self_attn(x, x, x, need_weights=False, **masks)[0])

    def _ff_block(self, x: Tensor) -> Tensor:
        last_dropout = getattr(self, f"dropout{len(self._attentions) + 1}")
        return last_dropout(self.linear2(self.dropout(self.activation(self.linear1(x)))))


class TransformerEncoderLayer(_Layer):
    """Self-attention, then a feed-forward network. `norm_first` puts each norm before its block."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: _Mask = None,
        src_key_padding_mask: _Mask = None,
        is_causal: bool = False,
    ) -> Tensor:
        return self._through(
            src,
            (self.norm1, lambda x: self._sa_block(x, src_mask, src_key_padding_mask, is_causal)),
            (self.norm2, self._ff_block),
        )


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's memory, then a feed-forward network."""

    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        tgt_key_padding_mask: _Mask = None,
        memory_key_padding_mask: _Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        recall = memory, memory_mask, memory_key_padding_mask, memory_is_causal
        return self._through(
            tgt,
            (
                self.norm1,
                lambda x: self._sa_block(x, tgt_mask, tgt_key_padding_mask, tgt_is_causal),
            ),
            (self.norm2, lambda x: self._mha_block(x, *recall)),
            (self.norm3, self._ff_block),
        )

    def _mha_block(
        self,
        x: Tensor,
        mem: Tensor,
        attn_mask: _Mask,
        key_padding_mask: _Mask,
        is_causal: bool = False,
    ) -> Tensor:
        masks = {
            "attn_mask": attn_mask,
            "key_padding_mask": key_padding_mask,
            "is_causal": is_causal,
        }
        return self.dropout2(self.multihead_attn(x, mem, mem, need_weights=False, **masks)[0])


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _through(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of one encoder layer in turn, then an optional norm. The two flags are hints."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        mask: _Mask = None,
        src_key_padding_mask: _Mask = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        return self._through(
            src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
        )


class TransformerDecoder(_Stack):
    """Copies of one decoder layer in turn, then an optional norm."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        tgt_key_padding_mask: _Mask = None,
        memory_key_padding_mask: _Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        return self._through(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """An encoder of the source, and a decoder of the target that attends to its output."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Block = F.relu,
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: _Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()

        def built(stack: Callable[..., Module], layer: type[_Layer], count: int) -> Module:
            sizes = (d_model, nhead, dim_feedforward)
            first = layer(
                *sizes,
                dropout,
                activation,
                layer_norm_eps,
                batch_first,
                norm_first,
                bias,
                device,
                dtype,
            )
            return stack(
                first, count, LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            )

        self.encoder = (
            built(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
            if custom_encoder is None
            else custom_encoder
        )
        self.decoder = (
            built(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
            if custom_decoder is None
            else custom_decoder
        )
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: _Mask = None,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        src_key_padding_mask: _Mask = None,
        tgt_key_padding_mask: _Mask = None,
        memory_key_padding_mask: _Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        masks = (tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask)
        return self.decoder(tgt, memory, *masks, tgt_is_causal, memory_is_causal)

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: _Device = None, dtype: dtypes.dtype | None = None
    ) -> Tensor:
        """A float mask [sz, sz] that lets each position attend to itself and to those before it."""
        return full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
