"""COCO images to <name>.bin and <name>.pk."""

import argparse
from pathlib import Path

from tensorbake.compat import Translation
from tensorbake.config.loading import load_config


def configure(parser: argparse.ArgumentParser) -> None:
    # The original script has this default.
    parser.add_argument(
        "--image_src_path",
        default="/root/datasets/coco/val2017",
        help="the folder of images (default: the script's)",
    )
    parser.add_argument(
        "--bin_file_path",
        default=Path("val2017_bin"),
        type=Path,
        help="the folder for the tensors (default: %(default)s)",
    )
    parser.add_argument(
        "--meta_file_path",
        default=Path("val2017_bin_meta"),
        type=Path,
        help="the folder for the pickles (default: %(default)s)",
    )
    parser.add_argument(
        "--model_input_height",
        default=800,
        type=int,
        help="the tensor's height (default: %(default)s)",
    )
    parser.add_argument(
        "--model_input_width",
        default=1216,
        type=int,
        help="the tensor's width (default: %(default)s)",
    )


def translate(arguments: argparse.Namespace) -> Translation:
    size = {"height": arguments.model_input_height, "width": arguments.model_input_width}
    recipe = load_config({}).recipes["solov2"]
    for step in recipe:
        step.get("resize", {}).update(fit=size)
        step.get("pad", {}).update(size)
    target = {
        "dataset": "source",
        "recipe": recipe,
        "format": "bin",
        "naming": "prefix",
        "meta": True,
    }
    routes = {"bin": arguments.bin_file_path, "meta": arguments.meta_file_path}
    return Translation({"kind": "coco", "path": arguments.image_src_path}, target, routes)
