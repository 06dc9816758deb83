"""An MMOCR config's test set to <name>.bin."""

import argparse
from pathlib import Path

from tensorbake.compat import Translation


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cfg-path", required=True, help="the MMOCR config")
    parser.add_argument("--save-dir", required=True, type=Path, help="the folder for the tensors")


def translate(arguments: argparse.Namespace) -> Translation:
    target = {"mmocr_config": arguments.cfg_path, "format": "bin", "naming": "stem"}
    return Translation(None, target, {"bin": arguments.save_dir})
