"""Check outputs against their recorded digests.

TARGET is a target's name, its folder or its URL. Nothing else is needed on another machine. With
none, this checks the current folder if it is a target's, and else every target that was built.
"""

import argparse
import os
import sys
from pathlib import Path

from tensorbake.builder.outputs.checksums import faults, read_checksums
from tensorbake.builder.outputs.folder import CHECKSUMS, Folder
from tensorbake.builder.provenance import read_provenance
from tensorbake.cli._settings import add_config_options, built_folder, is_target, read_config
from tensorbake.config.model import Config
from tensorbake.errors import UserError, describe_os_error
from tensorbake.storage import as_path, is_url, names_in
from tensorbake.storage.urls import check_url, parse_url
from tensorbake.support.wording import counted, some_of, table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="TARGET")
    add_config_options(parser)
    parser.set_defaults(takes_urls=True)


def run(arguments: argparse.Namespace) -> int:
    config = read_config(arguments)
    folders = [_folder(config, name) for name in arguments.targets] or _built_folders(config)
    status = 0
    for folder in folders:
        try:
            print(f"{folder}: {counted(_verify(folder), 'file')} as recorded")
        except (UserError, OSError) as error:
            text = describe_os_error(error) if isinstance(error, OSError) else error
            print(f"error: {text}", file=sys.stderr)
            status = 1
    return status


def _folder(config: Config, name: str) -> Path:
    check_url(name, "TARGET")
    return as_path(name) if is_url(name) else built_folder(config, name)


def _built_folders(config: Config) -> list[Path]:
    if is_target(Path()):
        return [Path()]
    children = sorted(Path(config.output_dir).glob("*/"))
    if folders := [path for path in children if path.name in config.targets or is_target(path)]:
        return folders
    raise UserError(f"{config.output_dir}: no target has been built here")


def _verify(folder: Path) -> int:
    if not (folder / CHECKSUMS).is_file():
        raise UserError(f"{folder}: not a finished target, as {CHECKSUMS} is missing")
    digests = read_checksums(folder / CHECKSUMS)
    if is_url(folder):  # Fail before downloading anything if an upload is unfinished.
        read_provenance(folder)
    if bad := list(faults(Folder(str(folder)), digests)):
        raise UserError(
            f"{folder}: {len(bad):,} of {counted(len(digests), 'file')} not as recorded\n"
            f"{table(bad)}\nDelete them, and build the target again."
        )
    read_provenance(folder)
    subfolders = {os.path.dirname(name) for name in digests} - {""}
    if is_url(folder) and parse_url(folder).is_web:  # A web server's folders cannot be listed.
        subfolders = set()
    present = [f"{sub}/{name}" for sub in subfolders for name in names_in(folder / sub)]
    if foreign := sorted(set(present).difference(digests, subfolders)):
        print(f"warning: {folder}: not written by tensorbake: {some_of(foreign)}", file=sys.stderr)
    return len(digests)
