"""Which dataset a target's files were made from, so that demo data never replaces real outputs."""

import contextlib
import os
import shlex
from pathlib import Path
from typing import Any

from msgspec import Struct

from tensorbake.builder.outputs.folder import Folder
from tensorbake.builder.outputs.ownership import all_files
from tensorbake.builder.provenance import read_provenance
from tensorbake.builder.records import Build
from tensorbake.builder.state import State
from tensorbake.errors import UserError
from tensorbake.storage import is_url
from tensorbake.support.files import read_record, write_record


class Origin(Struct):
    """The dataset that a target was built from.

    The last run's `Build` record also decodes as an `Origin`, which is used if no build has
    finished.
    """

    dataset: dict[str, Any]
    directory: bytes = b"."  # where the dataset's relative paths start

    @property
    def path(self) -> str | None:
        if not (path := self.dataset.get("path")):
            return None
        if is_url(path):
            return str(path)
        return os.path.abspath(os.path.join(os.fsdecode(self.directory), os.path.expanduser(path)))


class DemoOverReal(UserError):
    pass


def record_origin(state: State, build: Build) -> None:
    write_record(state.origin, Origin(build.dataset, os.getcwdb()))


def read_origin(state: State) -> Origin | None:
    """The origin of the target's outputs, if they are known to come from real data."""
    origins = (read_record(path, Origin) for path in (state.origin, state.build))
    return next((origin for origin in origins if origin and origin.path), None)


def refuse_demo_over_real(dataset: str, state: State, folder: Folder) -> None:
    origin = read_origin(state)
    is_real = None
    with contextlib.suppress(UserError, LookupError):
        is_real = not read_provenance(Path(folder.root))["dataset"]["demo"]
    if is_real is None and origin:  # The build is unfinished, or has lost its provenance.
        is_real = any(os.path.lexists(folder.path(file)) for file in all_files(state, folder))
    if is_real:
        path = origin.path if origin else None
        setting = shlex.quote(f"{dataset}={path or 'PATH'}")
        raise DemoOverReal(
            f"{folder.shown} was built from {path or 'real data'}, and no path is set now, so demo "
            f"data would replace it. Add `--config {setting}`. For the demo, set another "
            f"`output_dir`, or delete {folder.shown}."
        )
