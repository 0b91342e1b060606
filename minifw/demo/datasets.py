"""The demo's data: the digits in the package, or a folder of MNIST-format files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

import minifw
from minifw.backends.arrays import Array
from minifw.vision._idx import read_idx

_SMALLEST_SIDE = 4  # the network halves each side twice


class DatasetError(Exception):
    """A data file is missing, damaged, or does not go with the others."""


class Split(NamedTuple):
    """Images, float32 [count, 1, height, width] in [0, 1], and their labels, int64 [count]."""

    images: minifw.Tensor
    labels: minifw.Tensor


def _split(pixels: Array, labels: Array, brightest: int) -> Split:
    images = pixels[:, None].astype(np.float32) / brightest
    return Split(minifw.from_numpy(images), minifw.from_numpy(labels.astype(np.int64)))


def load_digits() -> tuple[Split, Split]:
    """The 1,797 UCI handwritten digits (E. Alpaydin and C. Kaynak, CC BY 4.0), 8 by 8 pixels.

    Returns the training split, and the test split, which is every fifth image.
    """
    table = np.loadtxt(Path(__file__).with_name("digits.csv.gz"), np.uint8, delimiter=",")
    held_out = np.arange(len(table)) % 5 == 0
    training, test = (
        _split(rows[:, :-1].reshape(-1, 8, 8), rows[:, -1], 16)
        for rows in (table[~held_out], table[held_out])
    )
    return training, test


def load_idx(folder: str | os.PathLike[str]) -> tuple[Split, Split]:
    """The training and the test split from MNIST's four IDX files, each gzipped or not."""
    if not Path(folder).is_dir():
        raise DatasetError(f"{folder}: no such folder")
    training, test = (_load_part(Path(folder), part) for part in ("train", "t10k"))
    sizes = [list(split.images.shape[2:]) for split in (training, test)]
    if sizes[0] != sizes[1]:
        raise DatasetError(f"{folder}: training images are {sizes[0]}, but test images {sizes[1]}")
    known, asked = (int(split.labels.max()) for split in (training, test))
    if asked > known:
        raise DatasetError(
            f"{folder}: test labels go up to {asked}, training labels only to {known}"
        )
    return training, test


def _load_part(folder: Path, part: str) -> Split:
    images_path, labels_path = (
        _find(folder, f"{part}-images", 3),
        _find(folder, f"{part}-labels", 1),
    )
    try:
        images, labels = read_idx(images_path, 3), read_idx(labels_path, 1)
    except RuntimeError as error:
        raise DatasetError(error) from None
    if len(images) != len(labels):
        raise DatasetError(
            f"{images_path} has {len(images)} images, but {labels_path} has {len(labels)} labels"
        )
    if not len(images) or min(images.shape[1:]) < _SMALLEST_SIDE:
        raise DatasetError(
            f"{images_path}: has shape {list(images.shape)}, but the demo needs images of at least "
            f"{_SMALLEST_SIDE} by {_SMALLEST_SIDE} pixels"
        )
    return _split(images, labels, 255)


def _find(folder: Path, stem: str, ndim: int) -> Path:
    # Copies of MNIST spell the name with either a dash or a dot.
    names = [f"{stem}{mark}idx{ndim}-ubyte{suffix}" for mark in "-." for suffix in ("", ".gz")]
    files = {path.name.lower(): path for path in folder.iterdir() if path.is_file()}
    for name in names:
        if name in files:
            return files[name]
    raise DatasetError(
        f"{folder / names[0]}: no such file, with or without .gz; the demo reads the folder that "
        "holds MNIST's four IDX files, and no pictures"
    )
