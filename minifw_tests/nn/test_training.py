"""A whole network, trained."""

import minifw
from minifw_tests.comparing import assert_agree


def losses_of_a_convnet(fw, steps=12):
    nn = fw.nn
    model = nn.Sequential(
        *(nn.Conv2d(1, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 5, 3), nn.ReLU(), nn.Flatten(), nn.Dropout(0.2), nn.Linear(20, 3)),
    )
    optimizer = fw.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    labels = fw.randint(3, (48,))
    images = fw.randn(48, 1, 8, 8) + labels.reshape(-1, 1, 1, 1)
    losses = []
    for _ in range(steps):
        batch = fw.randperm(48)[:16]
        loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return fw.stack([*losses, nn.functional.cross_entropy(model.eval()(images), labels)])


def test_the_losses_are_pytorchs(torch, kernel_set):
    assert_agree(torch, losses_of_a_convnet, 1e-5)


def test_the_loss_falls(kernel_set):
    losses = losses_of_a_convnet(minifw, steps=60)
    assert losses[-1] < losses[0] / 4
