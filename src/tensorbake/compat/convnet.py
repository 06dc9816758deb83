"""The three ILSVRC2012 archives to cuda-convnet2 batches."""

import argparse
from pathlib import Path

from tensorbake.cache import index_folder
from tensorbake.compat import Translation
from tensorbake.config.loading import load_config
from tensorbake.datasets import Context, load_dataset
from tensorbake.errors import UserError

ARCHIVES = {"train": "ILSVRC2012_img_train.tar", "val": "ILSVRC2012_img_val.tar"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--src-dir", required=True, help="the folder with the three archives")
    parser.add_argument("--tgt-dir", required=True, type=Path, help="the folder for the batches")


def translate(arguments: argparse.Namespace) -> Translation:
    dataset = {"kind": "imagenet", "path": arguments.src_dir}
    context = Context(index_folder(load_config({}).cache_dir))
    present = load_dataset(dataset, "--src-dir").splits(context)
    if missing := [name for split, name in ARCHIVES.items() if split not in present]:
        raise UserError(f"{arguments.src_dir}: lacks {' and '.join(missing)}")
    target = {
        "dataset": "source",
        "recipe": "convnet",
        "format": "convnet",
        "label_order": "devkit",
    }
    return Translation(dataset, target, {"*": arguments.tgt_dir})
