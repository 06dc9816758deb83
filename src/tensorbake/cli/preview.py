"""Write a contact sheet of a built target: sources beside their tensors."""

import argparse
from pathlib import Path

from tensorbake.cli._settings import add_config_options, read_config
from tensorbake.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET")
    parser.add_argument("--count", type=int, default=12, help="how many samples (default: 12)")
    parser.add_argument(
        "-o", "--output", type=Path, help="a PNG or JPEG (default: <output_dir>/TARGET.preview.png)"
    )
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tensorbake.builder.plan.resolve import resolve
    from tensorbake.tools.preview import draw_preview

    if not 1 <= arguments.count <= 600:
        raise UserError("--count: expected 1 to 600")
    path = arguments.output and arguments.output.absolute()
    config = read_config(arguments)
    path = path or Path(config.output_dir, f"{arguments.target}.preview.png")
    draw_preview(config, resolve(config, arguments.target), path, arguments.count)
    print(path)
    return 0
