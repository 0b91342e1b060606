"""A plain PyTorch program that classifies MNIST-format images."""

import argparse

import torch
import torch.nn.functional as F
from torch import nn, optim
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.2)
        )
        self.head = nn.Linear(8 * 13 * 13, 10)

    def forward(self, images):
        return F.log_softmax(self.head(torch.flatten(self.features(images), 1)), dim=1)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("root")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--start-method", default="fork")
    parser.add_argument("--output", default="classifier.pt")
    args = parser.parse_args()

    torch.manual_seed(1)
    torch.backends.cudnn.benchmark = True
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    prepare = [transforms.ToTensor(), transforms.Normalize((0.13,), (0.31,))]
    augment = transforms.Compose([transforms.RandomCrop(28, padding=1), *prepare])
    training = DataLoader(
        datasets.MNIST(args.root, train=True, transform=augment),
        batch_size=32,
        shuffle=True,
        num_workers=2,
        pin_memory=True,
        multiprocessing_context=args.start_method,
    )
    test = DataLoader(datasets.MNIST(args.root, False, transforms.Compose(prepare)), 100)

    model = Classifier().to(device)
    optimizer = optim.SGD(model.parameters(), lr=0.02, momentum=0.5)
    scheduler = StepLR(optimizer, step_size=1, gamma=0.7)
    for epoch in range(args.epochs):
        for images, labels in training:
            optimizer.zero_grad()
            loss = F.nll_loss(model(images.to(device, non_blocking=True)), labels.to(device))
            loss.backward()
            optimizer.step()
        scheduler.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")

    model.eval()
    with torch.no_grad():
        right = sum((model(x.to(device)).argmax(1).cpu() == y).sum().item() for x, y in test)
    print(f"accuracy {right / len(test.dataset):.2f}")
    torch.save({"model": model.state_dict(), "args": vars(args)}, args.output)


if __name__ == "__main__":
    main()
