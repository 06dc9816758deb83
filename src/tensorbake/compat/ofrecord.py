"""myData/<name>/{train,test}.json to OneFlow records in ofData/<name>."""

import argparse
from pathlib import Path

from tensorbake.compat import Translation


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dataName",
        default="randomData1",
        help="the name in the paths above (default: %(default)s)",
    )


def translate(arguments: argparse.Namespace) -> Translation:
    dataset = {"kind": "arrays", "path": f"myData/{arguments.dataName}"}
    target = {"dataset": "source", "format": "ofrecord"}
    return Translation(dataset, target, {"*": Path(f"ofData/{arguments.dataName}")})
