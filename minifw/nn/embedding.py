"""A table of vectors that are looked up by number."""

from __future__ import annotations

from typing import Any, Self

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.nn import functional as F
from minifw.nn import init
from minifw.nn.module import Module
from minifw.nn.parameter import Parameter
from minifw.ops.array.creation import empty


class _Table(Module):
    """A weight with a row for each number. Row `padding_idx` starts as zeros."""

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
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        layer, shape = type(self).__name__, (num_embeddings, embedding_dim)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(
                f"{layer}: padding_idx {padding_idx} is not among {num_embeddings} rows"
            )
        if _weight is not None and _weight.shape != shape:
            raise ValueError(f"{layer}: the weight is {list(_weight.shape)}, not {list(shape)}")
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        table = empty(shape, device=device, dtype=dtype) if _weight is None else _weight
        self.weight = Parameter(table, requires_grad=not _freeze)
        if _weight is None:
            self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the table afresh, from the standard normal distribution."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])


class Embedding(_Table):
    """y = weight[x], for integer x. Row `padding_idx` starts as zeros and is not learned.

    With `sparse`, the weight's gradient is a `SelectedRows`.
    """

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


class EmbeddingBag(_Table):
    """The sum, mean or max of the rows of `weight` in each bag. See `functional.embedding_bag`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        options = max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(
            num_embeddings,
            embedding_dim,
            padding_idx,
            *options,
            _weight,
            device=device,
            dtype=dtype,
        )
        self.mode, self.include_last_offset = mode, include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A layer on the memory of that table."""
        if embeddings.ndim != 2:
            raise ValueError(
                f"EmbeddingBag: the table must be 2-D, but is {list(embeddings.shape)}"
            )
        height, width = embeddings.shape
        options = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        layer = cls(height, width, *options, embeddings, include_last_offset, padding_idx)
        return layer.requires_grad_(not freeze)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        bagging = per_sample_weights, self.include_last_offset, self.padding_idx
        return F.embedding_bag(input, self.weight, offsets, *options, *bagging)

    def extra_repr(self) -> str:
        before = self._unusual({"max_norm": None, "norm_type": 2, "scale_grad_by_freq": False})
        settings = [*before, f"mode={self.mode!r}", *self._unusual({"padding_idx": None})]
        return ", ".join([f"{self.num_embeddings}, {self.embedding_dim}", *settings])
