"""List the recipes that a target can name, or print one as YAML.

They are those of your config, the default ones, and the presets.
"""

import argparse

from tensorbake.cli._settings import add_config_options, read_config
from tensorbake.config.loading import load_config, recipe_steps
from tensorbake.presets import preset_names, preset_text
from tensorbake.recipes.text import recipe_yaml


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the recipe to print")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    config, defaults = read_config(arguments), load_config({})
    if (name := arguments.name) is not None:
        steps = recipe_steps(config, name, "recipes")
        print(recipe_yaml(steps) if name in config.recipes else preset_text(name), end="")
        return 0
    lines = {}
    for name, steps in config.recipes.items():
        users = [key for key, target in defaults.targets.items() if target.recipe == name]
        is_default = steps == defaults.recipes.get(name)
        kind = f"The default of {', '.join(users)}" if is_default else "From your config"
        lines[name] = f"{kind}: {', '.join(next(iter(step)) for step in steps)}"
    for name in preset_names():
        lines.setdefault(name, preset_text(name).partition("\n")[0].removeprefix("# "))
    width = max(map(len, lines))
    print(*(f"{name:{width}}  {text}" for name, text in lines.items()), sep="\n")
    return 0
