"""How a job hands over its results: as JSON, on its last line."""

import json

import torch


def _plain(value):
    if not isinstance(value, torch.Tensor):
        return value.tolist()
    if value.numel() <= 16 or not value.is_floating_point():
        return value.tolist()
    flat = value.detach().double().flatten()
    return [list(value.shape), flat.abs().mean().item(), *flat[:: len(flat) // 8].tolist()]


def report(**results):
    """A large tensor of floats is summed up by its shape, its mean magnitude and some elements."""
    print(json.dumps(results, default=_plain))
