"""The demo's network and its training loop, written as a user would write them."""

from __future__ import annotations

import math

from tqdm import tqdm

import minifw
from minifw import nn
from minifw.demo.datasets import Split
from minifw.nn import functional as F

_BATCH_SIZE = 64
_PEAK_LEARNING_RATE = 3e-3


def make_network(height: int, width: int, classes: int) -> nn.Sequential:
    """Two blocks of convolution, batch norm and pooling, then two fully connected layers."""

    def block(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.MaxPool2d(2), nn.ReLU()]

    return nn.Sequential(
        *block(1, 16),
        *block(16, 32),
        nn.Flatten(),
        nn.Linear(32 * (height // 4) * (width // 4), 128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )


def train(network: nn.Module, data: Split, epochs: int) -> None:
    """Fit the network with AdamW, at a learning rate that falls to zero, showing progress."""
    optimizer = minifw.optim.AdamW(network.parameters(), lr=_PEAK_LEARNING_RATE)
    count, device = len(data.labels), data.labels.device
    steps, done = epochs * math.ceil(count / _BATCH_SIZE), 0
    network.train()
    with tqdm(total=steps, unit="batch") as progress:
        for epoch in range(1, epochs + 1):
            progress.set_description(f"epoch {epoch}/{epochs}", refresh=False)
            total_loss = minifw.zeros((), device=device)
            for batch in minifw.randperm(count).to(device).split(_BATCH_SIZE):
                optimizer.param_groups[0]["lr"] = _PEAK_LEARNING_RATE * (1 - done / steps)
                optimizer.zero_grad()
                loss = F.cross_entropy(network(data.images[batch]), data.labels[batch])
                loss.backward()
                optimizer.step()
                total_loss += loss.detach() * len(batch)
                done += 1
                progress.update()
            progress.set_postfix(loss=f"{total_loss.item() / count:.4f}", refresh=False)


def accuracy(network: nn.Module, data: Split) -> float:
    """The share of the images that the network, in evaluation mode, labels correctly."""
    network.eval()
    with minifw.no_grad():
        guesses = minifw.cat([network(images).argmax(1) for images in data.images.split(256)])
    return (guesses == data.labels).sum().item() / len(guesses)
