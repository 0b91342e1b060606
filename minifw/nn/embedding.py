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
