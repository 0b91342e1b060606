"""Every dtype, slices, tied weights, and a file whose tensors are not aligned."""

import json
import struct
from pathlib import Path

import torch
from reporting import report
from safetensors import safe_open
from safetensors.torch import load_file, load_model, save, save_file, save_model

DTYPES = """float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 complex64 bool
    int64 int32 int16 int8 uint64 uint32 uint16 uint8"""


def tied():
    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5))
    model[1].weight = model[0].weight
    return model


grids = {name: torch.arange(6).view(2, 3).to(getattr(torch, name)) for name in DTYPES.split()}
save_file(grids, "grids")
with safe_open("grids", "pt") as file:
    corners = {name: file.get_slice(name)[1:, 1:].contiguous() for name in grids}

torch.manual_seed(0)
save_model(tied(), "tied")
load_model(model := tied(), "tied")

header = json.dumps({"w": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]}})
header = header.ljust(len(header) | 1).encode()
Path("odd").write_bytes(struct.pack(f"<Q{len(header)}s4f", len(header), header, 1, 2, 3, 4))
odd = load_file("odd")["w"]

report(
    again=save(load_file("grids")).hex(),
    corners=save(corners).hex(),
    tied=[sorted(load_file("tied")), model(torch.arange(2))],
    squared=odd @ odd,
)
