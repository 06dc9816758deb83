"""Find the recipe that made a tensor from an image.

Give a source image and the .bin or .npy that some script made from it; more pairs narrow what one
leaves open. Best give the two folders: it searches on a few telling pairs, and checks all. The
steps go to standard output as YAML. Without an exact match it prints the nearest, says how far off
that is, and exits with status 1.
"""

import argparse
import sys
from pathlib import Path

from tensorbake.diagnose import investigating
from tensorbake.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="IMAGE TENSOR", help="two files, or two folders"
    )
    parser.add_argument("--shape", metavar="C,H,W", help="a raw tensor's shape (default: inferred)")


@investigating()
def run(arguments: argparse.Namespace) -> int:
    from tensorbake.diagnose.match.many_pairs import survey
    from tensorbake.diagnose.match.verdict import describe
    from tensorbake.diagnose.pairing import pairs_of
    from tensorbake.diagnose.readings import parse_shape
    from tensorbake.recipes.text import recipe_yaml

    files = arguments.files
    if len(files) % 2:
        raise UserError(f"{files[-1]} has no partner: give IMAGE TENSOR [IMAGE TENSOR …]")
    shape, notes = parse_shape(arguments.shape), list[str]()
    given = zip(files[::2], files[1::2], strict=True)
    result = survey([pair for both in given for pair in pairs_of(*both, notes)], shape)
    print(recipe_yaml(result.found.steps), end="", flush=True)
    print(*notes, *describe(result), sep="\n", file=sys.stderr)
    return 0 if result.found.exact and not result.failures else 1
