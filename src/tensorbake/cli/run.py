"""Build targets with Snakemake; all of them if none is named.

Every other option goes on to Snakemake, such as -n, --cores N, --config KEY=VALUE, --sdm conda
or --profile profiles/slurm. Put targets first. All cores are used unless you say otherwise.
"""

import argparse
import os
from itertools import takewhile

from tensorbake.cli._launch import launch
from tensorbake.cli._settings import add_config_options, config_files, overrides
from tensorbake.config.loading import RULE_NAMES, find_target, load_config


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [TARGET ...] [snakemake options]"
    add_config_options(parser)
    parser.set_defaults(passed_on=[])


def run(arguments: argparse.Namespace) -> int:
    # Snakemake would answer some mistakes in these with a traceback.
    config = load_config(overrides(arguments))
    words = list(arguments.passed_on)
    for name in takewhile(lambda word: not word.startswith("-"), words):
        if name not in RULE_NAMES:
            find_target(config, name)
    if arguments.directory:
        words.append(f"--directory={arguments.directory}")
    if files := config_files(arguments):
        words += ["--configfiles", *map(os.path.abspath, files)]
    if arguments.config:
        words += ["--config", *arguments.config]
    launch(words)
