"""Batches of sequences of unequal lengths: padded, or packed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from minifw._tensor import Tensor
from minifw.ops.array.creation import as_tensor, tensor
from minifw.ops.array.joining import cat, stack

__all__ = [
    "PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
    "pad_sequence", "unpack_sequence", "unpad_sequence",
]  # fmt: skip


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """The sequences' first steps, longest sequence first, then their second steps, and so on.

    `batch_sizes`, on the CPU, says how many sequences reach each step. The indices, if any, lead
    from the caller's order of the sequences to this one, and back.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Any,
        batch_sizes: Tensor | None = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if batch_sizes is None:  # code that rebuilds any tuple passes the fields as one
            if isinstance(data, Tensor):
                raise TypeError("PackedSequence: batch_sizes is missing")
            return cls(*data)
        if batch_sizes.is_cuda:
            raise ValueError("PackedSequence: batch_sizes must be on the CPU")
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same on another device or in another dtype."""
        data = self.data.to(*args, **kwargs)
        indices = (None if index is None else index.to(data.device) for index in self[2:])
        return PackedSequence(data, self.batch_sizes, *indices)


def pad_sequence(
    sequences: Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack tensors [length, ...] into [longest, batch, ...], filling up the shorter ones."""
    if padding_side not in ("left", "right") or not len(sequences):
        raise RuntimeError("pad_sequence: needs some sequences, and the side 'left' or 'right'")
    longest, padded = max(map(len, sequences)), []
    for steps in sequences:
        filler = steps.new_full((longest - len(steps), *steps.shape[1:]), padding_value)
        padded.append(cat([steps, filler] if padding_side == "right" else [filler, steps]))
    return stack(padded, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Any, batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence`."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [
        steps[:length] for steps, length in zip(sequences, as_tensor(lengths).tolist(), strict=True)
    ]


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack a padded batch. Unless `enforce_sorted` is False, the longest must come first."""
    padded, counts = (
        input.transpose(0, 1) if batch_first else input,
        np.array(as_tensor(lengths).long().tolist()),
    )
    if (
        counts.shape != padded.shape[1:2]
        or not counts.size
        or not 0 < counts.min() <= counts.max() <= len(padded)
    ):
        raise RuntimeError(
            f"pack_padded_sequence: {padded.shape[1]} sequences of 1 to {len(padded)} steps cannot "
            f"have the lengths {counts.tolist()}"
        )
    order = np.argsort(-counts, kind="stable")
    if enforce_sorted and (np.diff(counts) > 0).any():
        raise RuntimeError(
            "pack_padded_sequence: lengths must be sorted in decreasing order, or pass "
            "enforce_sorted=False"
        )
    steps, places = np.nonzero(np.arange(counts.max())[:, None] < counts[order])
    indices = () if enforce_sorted else (order, order.argsort())
    return PackedSequence(
        padded[steps, order[places]],
        tensor(np.bincount(steps)),
        *(tensor(index, device=input.device) for index in indices),
    )


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: the padded batch, and the lengths."""
    data, sizes = sequence.data, sequence.batch_sizes.numpy()
    length = len(sizes) if total_length is None else total_length
    if length < len(sizes):
        raise ValueError(
            f"pad_packed_sequence: total_length {length} is below the longest, {len(sizes)}"
        )
    present = np.arange(sizes[0]) < sizes[:, None]
    padded, lengths = (
        data.new_full((length, sizes[0], *data.shape[1:]), padding_value),
        tensor(present.sum(0)),
    )
    padded[np.nonzero(present)] = data
    padded = padded.transpose(0, 1) if batch_first else padded
    if (back := sequence.unsorted_indices) is not None:
        return padded.index_select(0 if batch_first else 1, back), lengths[back.cpu()]
    return padded, lengths


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of tensors [length, ...]."""
    return pack_padded_sequence(
        pad_sequence(sequences), list(map(len, sequences)), False, enforce_sorted
    )


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
