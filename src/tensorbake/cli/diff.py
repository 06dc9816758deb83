"""Compare two tensor files or folders, and name the likely cause of a difference.

They may be anyone's .bin, .raw or .npy files. The exit status is 0 only if all bytes agree.
"""

import argparse
import sys
from pathlib import Path

from tensorbake.diagnose import investigating


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="A")
    parser.add_argument("second", type=Path, metavar="B")
    parser.add_argument("--shape", metavar="C,H,W", help="a raw tensor's shape (default: inferred)")


@investigating()
def run(arguments: argparse.Namespace) -> int:
    from tensorbake.diagnose.diff import compare
    from tensorbake.diagnose.readings import parse_shape

    report = compare(arguments.first, arguments.second, parse_shape(arguments.shape))
    # A file's name need not be valid in the terminal's encoding.
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(report.lines).encode(encoding, "backslashreplace").decode(encoding))
    return 0 if report.same else 1
