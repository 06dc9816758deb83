"""MMOCR 0.x's own dataset and loader with SATRN's test pipeline: `mmocr_loader.py SOURCE OUT`."""

import sys
from pathlib import Path

from mmocr.datasets import build_dataloader, build_dataset

STEPS = [
    {"type": "ResizeOCR", "height": 32, "max_width": 100, "keep_aspect_ratio": False},
    {"type": "ToTensorOCR"},
    {"type": "NormalizeOCR", "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]},
    {"type": "Collect", "keys": ["img"], "meta_keys": ["filename"]},
]

if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    out.mkdir()
    words = {
        "type": "OCRDataset",
        "img_prefix": str(source / "imgs"),
        "ann_file": str(source / "label.txt"),
        "loader": {"type": "AnnFileLoader", "parser": {"type": "LineStrParser"}},
        "pipeline": [
            {"type": "LoadImageFromFile"},
            {"type": "MultiRotateAugOCR", "rotate_degrees": [0, 90, 270], "transforms": STEPS},
        ],
    }
    dataset = build_dataset(words, {"test_mode": True})
    for batch in build_dataloader(dataset, 1, workers_per_gpu=2, dist=False, shuffle=False):
        name = Path(batch["img_metas"][0].data[0][0]["filename"]).stem
        batch["img"][0].numpy().tofile(out / f"{name}.bin")
