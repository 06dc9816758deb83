"""Export a timm classifier to ONNX: `export_timm.py NAME FILE.onnx`."""

import sys

import timm
import torch

name, file = sys.argv[1:]
model = timm.create_model(name, pretrained=True).eval()
example = torch.zeros(1, *model.pretrained_cfg["input_size"])
torch.onnx.export(
    model, (example,), file, input_names=["input"], external_data=False, verbose=False
)
