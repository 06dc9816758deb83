"""Build targets with Snakemake; all of them if none is named.

Every other option goes on to Snakemake, such as -n, --cores N, --config KEY=VALUE, --sdm conda
or --profile profiles/slurm. Put targets first. All cores are used unless you say otherwise.
"""

import argparse
import os

from tensorbake.cli._launch import launch
from tensorbake.cli._settings import add_project_options, config_files
from tensorbake.config.loading import read_config_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [TARGET ...] [snakemake options]"
    add_project_options(parser)
    parser.set_defaults(passed_on=[])


def run(arguments: argparse.Namespace) -> int:
    files = config_files(arguments)
    for path in files:
        read_config_file(path)  # Snakemake would answer a bad one with a traceback
    words = [f"--directory={arguments.directory}"] if arguments.directory else []
    after = ["--configfiles", *map(os.path.abspath, files)] if files else []
    launch([*words, *arguments.passed_on, *after])
