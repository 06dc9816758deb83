"""Compare two tensor files or folders, and name the likely cause of a difference.

They may be anyone's .bin, .raw or .npy files. The exit status is 0 only if all bytes agree.
"""

import argparse
from pathlib import Path

from tensorbake.tools.forensics import limit_threads


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="A")
    parser.add_argument("second", type=Path, metavar="B")
    parser.add_argument("--shape", metavar="C,H,W", help="a raw tensor's shape (default: inferred)")


def run(arguments: argparse.Namespace) -> int:
    limit_threads()
    from tensorbake.tools.forensics.diff import compare
    from tensorbake.tools.forensics.readings import parse_shape

    report = compare(arguments.first, arguments.second, parse_shape(arguments.shape))
    print(*report.lines, sep="\n")
    return 0 if report.same else 1
