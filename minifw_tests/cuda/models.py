"""The layers of three benchmark workloads, at sizes that a simulated GPU gets through quickly."""

import minifw as fw
from minifw import nn
from minifw.nn import functional as F


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        parts = self.qkv(self.first_norm(x)).chunk(3, 2)
        q, k, v = (part.unflatten(2, (2, -1)).transpose(1, 2) for part in parts)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(y.transpose(1, 2).flatten(2))
        return x + self.mlp(self.second_norm(x))


def build(kind):
    """A model that tells ten classes apart, a batch for it, and the batch's labels."""
    fw.manual_seed(0)
    if kind == "gpt":
        layers = nn.Embedding(10, 16), *(Block(16) for _ in range(4)), nn.LayerNorm(16)
        model = nn.Sequential(*layers, nn.Linear(16, 10), nn.Flatten(0, 1))
        return model, fw.randint(10, (2, 6)), fw.randint(10, (12,))
    if kind == "convnet":
        model = nn.Sequential(
            *(nn.Conv2d(1, 4, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(4, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 10)),
        )
        return model, fw.randn(4, 1, 8, 8), fw.randint(10, (4,))
    layers = nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 10)
    return nn.Sequential(*layers), fw.randn(4, 8), fw.randint(10, (4,))


def stepper(kind, device):
    """A function that trains that model for one step, and returns the loss."""
    model, x, labels = (part.to(device) for part in build(kind))
    optimizer = fw.optim.AdamW(model.parameters(), lr=1e-3)

    def step():
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step
