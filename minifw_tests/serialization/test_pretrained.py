"""Published weights, in models that are written here once and run on both frameworks.

They take a download of 400 MB, so only `pytest --pretrained` runs them.
"""

import importlib

import numpy as np
import pytest

import minifw

pytestmark = pytest.mark.pretrained


def gpt2_logits(fw, weights):
    F, heads = fw.nn.functional, 12
    tokens = fw.tensor([[464, 3139, 286, 4881, 318], [40, 588, 284, 4483, 257]])

    def layer(name):
        return weights[f"transformer.{name}.weight"], weights[f"transformer.{name}.bias"]

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], *layer(name))

    def project(x, name):
        weight, bias = layer(name)
        return x @ weight + bias

    table = weights["transformer.wte.weight"]
    x = F.embedding(tokens, table) + weights["transformer.wpe.weight"][: tokens.shape[1]]
    for block in (f"h.{k}" for k in range(6)):
        parts = project(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn").chunk(3, -1)
        by_head = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(*by_head, is_causal=True)
        x = x + project(attended.transpose(1, 2).flatten(2), f"{block}.attn.c_proj")
        hidden = project(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        x = x + project(F.gelu(hidden, approximate="tanh"), f"{block}.mlp.c_proj")
    return F.linear(norm(x, "ln_f"), table)


def resnet18_logits(fw, weights):
    nn = fw.nn

    class Block(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            stride = outputs // inputs
            self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
            self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            self.downsample = nn.Sequential(*shortcut if stride > 1 else ())

        def forward(self, x):
            y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
            return (y + self.downsample(x)).relu()

    net = nn.Sequential()
    net.conv1, net.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    net.act, net.pool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for k, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        net.add_module(f"layer{k}", nn.Sequential(Block(inputs, outputs), Block(outputs, outputs)))
    net.average, net.flatten, net.fc = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    net.load_state_dict(weights)
    images = np.random.default_rng(0).standard_normal((2, 3, 224, 224), np.float32)
    return net.eval()(fw.from_numpy(images)).detach()


@pytest.mark.parametrize(
    ("repository", "logits_of"),
    [("distilbert/distilgpt2", gpt2_logits), ("timm/resnet18.a1_in1k", resnet18_logits)],
)
def test_published_weights_give_pytorchs_logits(torch, tmp_path, repository, logits_of):
    hub, reader = map(importlib.import_module, ("huggingface_hub", "safetensors.torch"))
    published = hub.hf_hub_download(repository, "model.safetensors")
    torch.save(weights := reader.load_file(published), resaved := tmp_path / "model.pt")
    expected = logits_of(torch, weights).numpy()
    for path in (published, resaved):
        error = np.abs(logits_of(minifw, minifw.load(path)).numpy() - expected).max()
        print(f"{repository}: logits differ by up to {error:.1e}")
        assert error < 1e-3
