"""Tiny timm models, trained with its transforms, mixup, optimizers and averaging."""

import random

import numpy as np
import timm.data
import timm.loss
import timm.optim
import timm.utils
import torch
from PIL import Image
from reporting import report

random.seed(0)
np.random.seed(0)
torch.manual_seed(0)
image = Image.fromarray(np.random.randint(0, 256, (40, 50, 3), dtype=np.uint8))
transform = timm.data.create_transform(32, is_training=True, auto_augment="rand-m9", re_prob=0.5)
mixup = timm.data.Mixup(mixup_alpha=1.0, cutmix_alpha=1.0, num_classes=4)
images, targets = mixup(torch.stack([transform(image) for _ in range(4)]), torch.arange(4))


def trained(name, optimizer_name, **options):
    model = timm.create_model(name, num_classes=4, **options)
    optimizer = timm.optim.create_optimizer_v2(model, optimizer_name, lr=1e-3, foreach=True)
    average = timm.utils.ModelEmaV3(model, decay=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        timm.loss.SoftTargetCrossEntropy()(model(images), targets).backward()
        optimizer.step()
        average.update(model)
    return average(images)


report(
    images=images,
    resnet=trained("test_resnet", "sgdw"),
    vit=trained("test_vit", "adopt", img_size=32),
    features=timm.create_model("test_convnext", features_only=True)(images),
)
