"""The files from which TensorBoard's projector reads an embedding."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

from tensorboard.compat import tf
from tensorboard.plugins.projector import EmbeddingInfo

from minifw.inspection.table import printable
from minifw.utils.tensorboard._arrays import as_array, as_pixels, encoded, tiled


def _tsv(rows: Iterable[Iterable[Any]]) -> bytes:
    return "".join("\t".join(map(printable, row)) + "\n" for row in rows).encode()


def write_embedding(
    log_dir: str, tag: str, step: int, mat: Any, labels: Any, header: Any, images: Any
) -> EmbeddingInfo:
    """Write the vectors, and any labels and images. The result tells the projector where."""
    vectors = as_array(tag, mat)
    counts = [len(x) for x in (labels, images) if x is not None]
    if vectors.ndim != 2 or any(count != len(vectors) for count in counts):
        raise ValueError(
            f"{tag}: needs a matrix with a row for each label and image, but got "
            f"{list(vectors.shape)} and {counts} of those"
        )
    folder = f"{step:05}/" + re.sub(r"[%/\\]", lambda found: f"%{ord(found[0]):x}", tag)
    info = EmbeddingInfo(tensor_name=f"{tag}:{step:05}", tensor_path=f"{folder}/tensors.tsv")
    files = {info.tensor_path: _tsv(vectors.tolist())}
    if labels is not None:
        labels = labels.tolist() if hasattr(labels, "tolist") else labels
        rows = [[label] for label in labels] if header is None else [header, *labels]
        if any(len(row) != len(rows[0]) for row in rows):
            raise ValueError(f"{tag}: each row of metadata needs a value for each of {header}")
        info.metadata_path = f"{folder}/metadata.tsv"
        files[info.metadata_path] = _tsv(rows)
    if images is not None:
        pixels, side = as_pixels(tag, images, "NCHW"), math.ceil(len(images) ** 0.5)
        info.sprite.image_path = f"{folder}/sprite.png"
        info.sprite.single_image_dim[:] = pixels.shape[2], pixels.shape[1]
        files[info.sprite.image_path] = encoded(tiled(pixels, side, side))
    # TensorBoard's own file functions serve remote folders too.
    tf.io.gfile.makedirs(f"{log_dir}/{folder}")
    for path, contents in files.items():
        with tf.io.gfile.GFile(f"{log_dir}/{path}", "wb") as file:
            file.write(contents)
    return info
