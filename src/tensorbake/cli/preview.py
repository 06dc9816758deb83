"""Write a contact sheet of a built target: sources beside their tensors.

TARGET is a target's name or its folder. Where its sources are not at hand, the tensors are shown.
"""

import argparse
import sys
from pathlib import Path

from tensorbake.cli._settings import add_config_options, built_folder, dataset_of, read_config
from tensorbake.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET")
    parser.add_argument("--count", type=int, default=12, help="how many samples (default: 12)")
    parser.add_argument(
        "-o", "--output", type=Path, help="a PNG or JPEG (default: beside the target's folder)"
    )
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tensorbake.preview import draw_preview

    if not 1 <= arguments.count <= 600:
        raise UserError("--count: expected 1 to 600")
    path = arguments.output and arguments.output.absolute()
    config = read_config(arguments)
    folder = built_folder(config, arguments.target)
    named = folder if folder.name not in ("", "..") else folder.resolve()
    path = path or named.with_name(f"{named.name}.preview.png")
    dataset = dataset_of(config, arguments.target)
    for note in draw_preview(named, path, arguments.count, config, dataset):
        print(f"note: {note}", file=sys.stderr)
    print(path)
    return 0
