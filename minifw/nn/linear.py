"""Fully connected layers, and tables of embeddings."""

from __future__ import annotations

import math
from typing import Any, Self

from minifw import devices, dtypes
from minifw._tensor import Tensor
from minifw.nn import functional as F
from minifw.nn import init
from minifw.nn.module import Module
from minifw.nn.parameter import Parameter
from minifw.ops.creation import empty


class Affine(Module):
    """The base of layers with a weight and an optional bias."""

    weight: Parameter
    bias: Parameter | None

    def _add_parameters(
        self,
        shape: tuple[int, ...],
        biases: int | None,
        device: devices.DeviceLike | None,
        dtype: dtypes.dtype | None,
    ) -> None:
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        self.register_parameter(
            "bias", None if biases is None else Parameter(self.weight.new_empty(biases))
        )
        self.reset_parameters()

    def _fan_in(self) -> int:
        return math.prod(self.weight.shape[1:])

    def reset_parameters(self) -> None:
        """Draw the weight and the bias afresh, uniformly within 1 / sqrt(fan in) of zero."""
        bound = 1 / math.sqrt(self._fan_in()) if self._fan_in() else 0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)


class Linear(Affine):
    """y = x @ weight.T + bias, over the last axis of x."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._add_parameters(
            (out_features, in_features), out_features if bias else None, device, dtype
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class NonDynamicallyQuantizableLinear(Linear):
    """Attention's output projection. Programs that pick layers by exact type or name pass it by."""


class Bilinear(Affine):
    """y[o] = x1 @ weight[o] @ x2 + bias[o], over the last axes of x1 and x2."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self._add_parameters(
            (out_features, in1_features, in2_features),
            out_features if bias else None,
            device,
            dtype,
        )

    def _fan_in(self) -> int:
        return self.in1_features

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        inputs = f"in1_features={self.in1_features}, in2_features={self.in2_features}"
        return f"{inputs}, out_features={self.out_features}, bias={self.bias is not None}"


class Embedding(Module):
    """y = weight[x], for integer x. Row `padding_idx` starts as zeros and is not learned.

    With `sparse`, the weight's gradient is a `SelectedRows`.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        shape = (num_embeddings, embedding_dim)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(
                f"Embedding: padding_idx {padding_idx} is not among {num_embeddings} rows"
            )
        if _weight is not None and _weight.shape != shape:
            raise ValueError(f"Embedding: the weight is {list(_weight.shape)}, not {list(shape)}")
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        table = empty(shape, device=device, dtype=dtype) if _weight is None else _weight
        self.weight = Parameter(table, requires_grad=not _freeze)
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        *args: Any,
        **options: Any,
    ) -> Self:
        """A layer on the memory of that table. The further arguments are the constructor's."""
        if embeddings.ndim != 2:
            raise ValueError(f"Embedding: the table must be 2-D, but is {list(embeddings.shape)}")
        height, width = embeddings.shape
        options.update(_weight=embeddings, _freeze=freeze)
        return cls(height, width, padding_idx, *args, **options)

    def reset_parameters(self) -> None:
        """Draw the table afresh, from the standard normal distribution."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def forward(self, input: Tensor) -> Tensor:
        options = (self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse)
        return F.embedding(input, self.weight, self.padding_idx, *options)

    def extra_repr(self) -> str:
        usual = {
            "padding_idx": None,
            "max_norm": None,
            "norm_type": 2,
            "scale_grad_by_freq": False,
            "sparse": False,
        }
        return ", ".join([f"{self.num_embeddings}, {self.embedding_dim}", *self._unusual(usual)])
