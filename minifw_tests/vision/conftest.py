"""Small files in the formats of the real datasets."""

import pickle
import struct

import numpy as np
import pytest


@pytest.fixture
def mnist_files():
    """Five training and three test images. Image k is filled with 10 k, and is labelled k."""
    files = {}
    for part, count in (("train", 5), ("t10k", 3)):
        labels = np.arange(count, dtype=np.uint8)
        pixels = np.repeat(10 * labels, 4 * 6).tobytes()
        files[f"{part}-images-idx3-ubyte"] = struct.pack(">4I", 0x803, count, 4, 6) + pixels
        files[f"{part}-labels-idx1-ubyte"] = struct.pack(">2I", 0x801, count) + labels.tobytes()
    return files


@pytest.fixture
def cifar_files():
    """Two images a batch. Those of batch k have the colour (k, k + 10, k + 20)."""
    contents = {"batches.meta": {"label_names": ["cat", "dog"]}}
    for k, name in enumerate(["test_batch", *(f"data_batch_{k}" for k in range(1, 6))]):
        row = np.repeat(np.array([k, k + 10, k + 20], np.uint8), 1024)
        contents[name] = {"data": np.stack([row, row]), "labels": [1, 0]}
    return {name: pickle.dumps(fields, protocol=4) for name, fields in contents.items()}
