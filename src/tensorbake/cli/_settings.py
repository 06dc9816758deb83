"""The options by which a tool finds the same config as `snakemake` would."""

import argparse
import os
import re
from pathlib import Path
from typing import Any

import yaml

from tensorbake.config.loading import load_config, merge, read_config_file
from tensorbake.config.model import Config
from tensorbake.errors import UserError

PROJECT_CONFIG = Path("tensorbake.yaml")


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--configfile",
        "--configfiles",
        nargs="+",
        type=Path,
        metavar="FILE",
        help=f"merged over the defaults (default: {PROJECT_CONFIG}, if there is one)",
    )
    parser.add_argument("--directory", "-d", type=Path, metavar="DIR", help="work in this folder")
    parser.add_argument(
        "--config", "-C", nargs="+", default=[], metavar="KEY=VALUE", help="as in snakemake"
    )


def config_files(arguments: argparse.Namespace) -> list[Path]:
    default = (arguments.directory or Path()) / PROJECT_CONFIG
    files: list[Path] = arguments.configfile or [default] * default.is_file()
    return files


def read_config(arguments: argparse.Namespace) -> Config:
    """Also enters `--directory`, as the config's paths are relative to it."""
    config = load_config(overrides(arguments))
    if arguments.directory:
        os.chdir(arguments.directory)
    return config


def overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for path in config_files(arguments):
        settings = merge(settings, read_config_file(path))
    for entry in arguments.config:
        settings = merge(settings, _parse_entry(entry))
    return settings


def _parse_entry(entry: str) -> dict[str, Any]:
    key, equals, value = entry.partition("=")
    if not equals:
        raise UserError(f"--config {entry}: expected KEY=VALUE. Targets go before --config.")
    if not re.fullmatch(r"[A-Za-z_][\w-]*\w", key):
        raise UserError(
            f"--config {entry}: Snakemake takes plain keys of two or more letters. Set a dataset's "
            "path by its name (imagenet=PATH), and nested keys in a --configfile."
        )
    try:
        is_nested = value.startswith(("{", "["))
        return {key: yaml.load(value, yaml.BaseLoader) if is_nested else value}
    except yaml.YAMLError:
        return {key: value}
