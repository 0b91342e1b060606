"""Treating all of a model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from minifw._tensor import Tensor
from minifw.ops.array.joining import cat


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the parameters, flattened and joined."""
    return cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Give the parameters the memory of consecutive parts of the vector."""
    listed = list(parameters)
    sizes = [parameter.numel() for parameter in listed]
    if vec.shape != (sum(sizes),):
        raise ValueError(
            f"vector_to_parameters: the parameters have {sum(sizes)} elements, but the vector is "
            f"{list(vec.shape)}"
        )
    for parameter, part in zip(listed, vec.split(sizes), strict=True):
        parameter.data = part.view(parameter.shape)
