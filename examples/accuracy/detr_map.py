"""DETR's mAP on a built target: `detr_map.py FOLDER ANNOTATIONS.json`."""

import sys

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from transformers import DetrForObjectDetection

import tensorbake

target, truth = tensorbake.open_target(sys.argv[1]), COCO(sys.argv[2])
model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
detections = []
for index, line in enumerate(target.manifest):
    sample = {name: torch.from_numpy(array)[None] for name, array in target.sample(index).items()}
    with torch.no_grad():
        output = model(pixel_values=sample["image"], pixel_mask=sample["pixel_mask"])
    scores, categories = output.logits[0].softmax(-1)[:, :-1].max(-1)
    # DETR gives centres and sizes as shares of the picture, without its padding.
    height, width, _ = line["img_shape"]
    centres, sizes = (output.pred_boxes[0] * torch.tensor([width, height] * 2)).split(2, dim=1)
    boxes = target.boxes_to_source(index, torch.cat([centres - sizes / 2, centres + sizes / 2], 1))
    boxes[:, 2:] -= boxes[:, :2]  # COCO's boxes are x, y, width and height.
    for box, score, category in zip(boxes, scores.tolist(), categories.tolist(), strict=True):
        found = {"bbox": box.tolist(), "score": score, "category_id": category}
        detections.append({"image_id": line["image_id"], **found})

evaluation = COCOeval(truth, truth.loadRes(detections), "bbox")
evaluation.params.imgIds = [line["image_id"] for line in target.manifest]
evaluation.evaluate()
evaluation.accumulate()
evaluation.summarize()
print(f"mAP {evaluation.stats[0]:.3f}")
