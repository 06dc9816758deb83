"""The options by which a tool finds the same config as `snakemake` would."""

import argparse
import os
from pathlib import Path
from typing import Any

from tensorbake.builder.outputs.folder import DESCRIPTIONS
from tensorbake.config.loading import load_config
from tensorbake.config.model import Config
from tensorbake.config.reading import PROJECT_CONFIG, read_settings
from tensorbake.errors import UserError, suggest


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--configfile",
        "--configfiles",
        nargs="+",
        type=Path,
        metavar="FILE",
        help=f"config files, merged over the defaults (default: {PROJECT_CONFIG}, if there is one)",
    )
    parser.add_argument("--directory", "-d", type=Path, metavar="DIR", help="work in this folder")
    parser.add_argument(
        "--config",
        "-C",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="set top-level config keys, as in snakemake",
    )


def config_files(arguments: argparse.Namespace) -> list[Path]:
    default = (arguments.directory or Path()) / PROJECT_CONFIG
    files: list[Path] = arguments.configfile or [default] * default.is_file()
    return files


def read_config(arguments: argparse.Namespace) -> Config:
    """Load the config, and change to `--directory`, which the config's paths are relative to."""
    config = load_config(overrides(arguments))
    if arguments.directory:
        os.chdir(arguments.directory)
    return config


def overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    return read_settings(config_files(arguments), arguments.config)


def built_folder(config: Config, name: str) -> Path:
    """The folder that a command's TARGET stands for, which is a target's name or a path."""
    built = Path(config.output_dir, name)
    if is_target(Path(name)):
        return Path(name)
    if built.is_dir() or name in config.targets:
        return built
    if Path(name).is_dir():
        return Path(name)
    raise UserError(f"`{name}` is neither a target nor a folder. {suggest(name, config.targets)}")


def dataset_of(config: Config, name: str) -> dict[str, Any] | None:
    """The config of TARGET's dataset, which says where its sources are now, or None."""
    target = config.targets.get(name)
    return config.datasets.get(str(target.dataset)) if target else None


def is_target(folder: Path) -> bool:
    return any((folder / name).is_file() for name in DESCRIPTIONS)
