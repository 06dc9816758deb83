"""torchvision's ImageFolder behind a DataLoader: `dataloader.py WORKERS SOURCE OUT`."""

import os
import sys

import numpy as np
import torch
from torchvision import datasets, transforms

if __name__ == "__main__":
    workers, source, out = sys.argv[1:]
    os.mkdir(out)
    steps = [
        transforms.Resize(256, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    images = datasets.ImageFolder(source, transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(images, num_workers=int(workers))
    for number, (tensor, _) in enumerate(loader):
        tensor.numpy().tofile(f"{out}/batch-{number:05d}.bin")
    np.save(f"{out}/labels.npy", images.targets)
