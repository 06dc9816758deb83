"""Build targets and evaluations with Snakemake; all of them if none is named.

Every other option goes on to Snakemake, such as --cores N, --config KEY=VALUE, --sdm conda or
--profile profiles/slurm. Put targets first. All cores are used unless you say otherwise.
"""

import argparse
import json
import os
import re
from itertools import takewhile
from pathlib import Path

import yaml

from tensorbake.cli._launch import launch
from tensorbake.cli._settings import add_config_options, config_files, overrides, read_config
from tensorbake.config.loading import check_goal, load_config, rule_names
from tensorbake.config.reading import read_config_file
from tensorbake.driver.engine import NEEDS_SHARED_FILES
from tensorbake.errors import UserError
from tensorbake.support.digests import digest
from tensorbake.support.files import write_atomically

VERBOSE_VARIABLE = "TENSORBAKE_VERBOSE"  # Our logger plugin reads it.
# The options that `plan` understands. With any other, a dry run needs Snakemake.
PLAN_KNOWS = re.compile(r"( (-c|--cores|-j|--jobs)[ =]?\w+| (--sdm[ =]conda|--use-conda))*")
# Refuse both options here: Snakemake's own error for the second would suggest the first.
UNSHARED = re.compile(r"--default-storage-provider|--shared-fs-usage(?!.*input-output)")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [TARGET ...] [-n] [-v] [snakemake options]"
    add_config_options(parser)
    parser.add_argument("-v", action="store_true", help="also show Snakemake's own messages")
    parser.epilog = "-n shows the plan, and builds nothing. With -v it is Snakemake's dry run."
    parser.set_defaults(passed_on=[])


def run(arguments: argparse.Namespace) -> int:
    # Check the config first, as Snakemake would answer some mistakes with a traceback.
    config = load_config(overrides(arguments))
    words = list(arguments.passed_on)
    if UNSHARED.search(" ".join(words)):
        raise UserError(NEEDS_SHARED_FILES)
    rest = [word for word in words if word not in ("-n", "--dry-run", "--dryrun")]
    names = list(takewhile(lambda word: not word.startswith("-"), rest))
    for name in names:
        if name not in rule_names(config):
            check_goal(config, name)
    options = "".join(f" {word}" for word in rest[len(names) :])
    only_targets = rule_names(config).isdisjoint(set(names) - {"all"})
    if rest != words and not arguments.v and only_targets and PLAN_KNOWS.fullmatch(options):
        from tensorbake.cli.plan import show_plan

        return show_plan(
            read_config(arguments), [] if "all" in names else names, "conda" in options
        )
    if arguments.v:
        os.environ[VERBOSE_VARIABLE] = "1"
    if arguments.directory:
        words.append(f"--directory={arguments.directory}")
    if files := config_files(arguments):
        words += ["--configfiles", *(_for_snakemake(file, arguments.directory) for file in files)]
    if arguments.config:
        words += ["--config", *arguments.config]
    launch(words)


def _for_snakemake(file: Path, directory: Path | None) -> str:
    """The file, or a copy as JSON if Snakemake would fail on it, as on the path `2026-25-12`."""
    try:
        yaml.safe_load(file.read_bytes())
    except (ValueError, yaml.YAMLError):
        text = json.dumps(read_config_file(file)).encode()
        file = (directory or Path()) / ".snakemake" / "tensorbake" / f"{digest(text)[:16]}.json"
        write_atomically(file, text)
    return os.path.abspath(file)
