"""Copy the example configs, and the scripts that the manual uses, into a new folder."""

import argparse
import shutil
from pathlib import Path

from tensorbake.errors import UserError
from tensorbake.support.installation import workflow_root

# Files that running the examples in a clone leaves behind, and that are not copied.
GENERATED = shutil.ignore_patterns(".*", "__pycache__", "data", "results", "*.onnx*")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default="examples",
        metavar="FOLDER",
        help="the folder to create (default: examples)",
    )


def run(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.folder
    if folder.exists():
        raise UserError(f"{folder} exists already. Name another folder.")
    shutil.copytree(workflow_root() / "examples", folder, ignore=GENERATED)
    print(f"Wrote {folder}. {folder / 'README.md'} says how to run the examples.")
    return 0
