"""The layers of einops with their gradient, and its functions."""

import einops
import torch
from einops.layers.torch import EinMix, Rearrange, Reduce
from reporting import report

torch.manual_seed(0)
x = torch.randn(2, 4, 6, requires_grad=True)
mixed = torch.nn.Sequential(
    Rearrange("b c (t two) -> b t (c two)", two=2),
    EinMix("b t c -> b t d", weight_shape="c d", bias_shape="d", c=8, d=3),
    Reduce("b t d -> b d", "max"),
)(x)
packed, shapes = einops.pack([x, x[:, 0]], "b * t")
report(
    mixed=[mixed, torch.autograd.grad(mixed.sum(), x)],
    unpacked=einops.unpack(einops.repeat(packed, "b c t -> b c (t 2)"), shapes, "b * t"),
    products=einops.einsum(x, x, "b i t, b j t -> i j"),
)
