"""Export a DETR of transformers to ONNX: `export_detr.py NAME FILE.onnx`."""

import sys

import torch
from transformers import DetrForObjectDetection

SIDE = 1333


class Detector(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.model = DetrForObjectDetection.from_pretrained(name)

    def forward(self, pixel_values, pixel_mask):
        output = self.model(pixel_values=pixel_values, pixel_mask=pixel_mask)
        return output.logits, output.pred_boxes


name, file = sys.argv[1:]
example = torch.zeros(1, 3, SIDE, SIDE), torch.ones(1, SIDE, SIDE, dtype=torch.int64)
example[1][:, SIDE // 2 :] = 0  # With no padding, the export may leave the mask out.
torch.onnx.export(
    Detector(name).eval(), example, file, output_names=["logits", "pred_boxes"], verbose=False
)
