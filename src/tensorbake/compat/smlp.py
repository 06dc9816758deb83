"""ImageNet validation to batch-NNNNN.bin, with labels.npy in the folder above."""

import argparse
import re
import sys
from pathlib import Path

from tensorbake.compat import Translation
from tensorbake.samples.names import is_image

IMAGENET_CLASSES = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--save_dir", required=True, type=Path, help="the folder for the batches")
    parser.add_argument(
        "--data_root",
        default=Path("/opt/npu/imagenet/"),
        type=Path,
        help="ImageNet's folder (default: the script's)",
    )
    parser.add_argument(
        "--batch_size", default=1, type=int, help="the images in one file (default: %(default)s)"
    )


def translate(arguments: argparse.Namespace) -> Translation:
    val = arguments.data_root / "val"
    classes = [path.name for path in val.glob("[!.]*/") if path.name != "__MACOSX"]
    if any(map(_holds_images, (val / name for name in classes))):
        dataset: dict[str, object] = {"kind": "folder", "path": str(val), "loose_images": "skip"}
        dataset["split_folders"] = False
        wnids = all(re.fullmatch(r"n\d{8}", name) for name in classes)
        if wnids and len(classes) < IMAGENET_CLASSES:
            print(
                f"warning: {val} has {len(classes)} of ImageNet's 1,000 classes. As in the script, "
                "labels number the folders present, and so are not a model's. The target "
                "imagenet_val_bin numbers all 1,000.",
                file=sys.stderr,
            )
    else:  # the flat folder, or the archives, on which the script crashes
        dataset = {"kind": "imagenet", "path": str(arguments.data_root)}
    target = {
        "dataset": "source",
        "split": "val",
        "recipe": "smlp",
        "format": "bin",
        "batch_size": arguments.batch_size,
        "tail": "drop",  # the script's scorer expects whole batches
    }
    routes = {"bin": arguments.save_dir, "labels.npy": arguments.save_dir.parent / "labels.npy"}
    return Translation(dataset, target, routes)


def _holds_images(folder: Path) -> bool:
    return any(is_image(path.name) for path in folder.rglob("[!.]*"))
