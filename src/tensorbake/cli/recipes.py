"""List the built-in recipes, or print one as YAML.

A target can name any of them as its `recipe`.
"""

import argparse

from tensorbake.presets import preset_names, preset_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the recipe to print")


def run(arguments: argparse.Namespace) -> int:
    if arguments.name is not None:
        print(preset_text(arguments.name), end="")
        return 0
    names = preset_names()
    for name in names:
        summary = preset_text(name).partition("\n")[0].removeprefix("# ")
        print(f"{name:{max(map(len, names))}}  {summary}")
    return 0
